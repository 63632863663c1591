"""Elimination by ridge regression or sliced inverse regression, one feature a step.

With Z the active features (one a row) and H an orthonormal basis of class contrasts, the ridge weights
W = Z (ZᵀZ + λI)⁻¹ H span the SIR directions, and a feature's importance is w (HᵀZᵀW)⁺ wᵀ for its row w.
For ridge regression H holds the targets, and the importance is w wᵀ.
The inverse is kept on the smaller side, and each removal updates it and W at rank one.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.elimination import retire, sum_squares, weakest
from gpusel_kernels.lanes import barrier, lane, width, worker, workers
from gpusel_kernels.linalg import add_outer, drop_from_inverse, invert, lone_eigen
from gpusel_kernels.vectors import add_rows, add_scaled, dot, dot_rows, fill

RANK_TOLERANCE = 1e-10
"""Directions whose eigenvalue is below this share of the largest do not exist."""

# Each update magnifies rounding errors by the inverse of its denominator. Start afresh at this total.
WEAR_LIMIT = 1e4


@routine
def _factorise(
    z: Array, active: int, n: int, basis: Array, penalty: float, inverse: Array, weights: Array, work: Array
) -> None:
    side = min(active, n)
    for i in range(side):
        if active > n:
            fill(inverse[i], 0.0, n)
            add_rows(inverse[i], z[:, i], z, 0, active, n)
        else:
            dot_rows(inverse[i], z, active, z[i], n)
    for i in range(lane(), side, width()):
        inverse[i, i] += penalty
    invert(inverse, side, work[0])
    for c in range(basis.shape[0]):
        dot_rows(work[0], inverse if active > n else z, side, basis[c], n)
        barrier()
        dot_rows(weights[c], z if active > n else inverse, active, work[0], side)
        barrier()


@routine
def _sir_importance(weights: Array, contrasts: Array, active: int, small: Array, work: Array) -> None:
    """Leave each feature's importance in work[0]."""
    q = weights.shape[0]
    between, directions, importance, direction = small[0], small[1], work[0], work[1]
    for a in range(q):
        for b in range(a + 1):
            product = dot(contrasts[a], weights[b], active)
            if lane() == 0:
                between[a, b] = between[b, a] = product
    if lane() == 0:
        lone_eigen(between, directions)
    barrier()
    strongest = 0.0
    for a in range(q):
        strongest = max(strongest, between[a, a])
    fill(importance, 0.0, active)
    for a in range(q):
        if between[a, a] > RANK_TOLERANCE * strongest:
            fill(direction, 0.0, active)
            add_rows(direction, directions[a], weights, 0, q, active)
            reciprocal = 1.0 / between[a, a]
            for g in range(lane(), active, width()):
                importance[g] += direction[g] * direction[g] * reciprocal


@routine
def _remove(z: Array, active: int, n: int, gone: int, inverse: Array, weights: Array, work: Array) -> float:
    """Update the inverse and the weights for the loss of row `gone`; return the wear."""
    effect = work[0]
    if active > n:
        solved = work[1]
        dot_rows(solved, inverse, n, z[gone], n)
        denominator = 1.0 - dot(solved, z[gone], n)
        dot_rows(effect, z, active, solved, n)
        add_outer(inverse, 1.0 / denominator, solved, n)
        factor = wear = 1.0 / denominator
    else:
        factor, wear = -1.0 / inverse[gone, gone], 1.0
        drop_from_inverse(inverse, active, gone, effect)
    for c in range(weights.shape[0]):
        lost = weights[c, gone]
        barrier()
        add_scaled(weights[c], factor * lost, effect, active)
    barrier()
    return abs(wear)


@Kernel
def ridge_elimination(
    crew: Crew,
    features: Array,  # T × G × m, centred; overwritten
    n_rows: Array,  # T
    bases: Array,  # T × q × m
    penalties: Array,  # T
    sliced: bool,  # whether the importance is that of SIR
    inverse_scratch: Array,  # workers × min(G, m) × min(G, m)
    weight_scratch: Array,  # workers × 2q × G
    small_scratch: Array,  # workers × 2 × q × q
    work_scratch: Array,  # workers × 2 × max(G, m)
    order: Array,  # T × G, holding 0 … G − 1; left best first
) -> None:
    me = worker(crew)
    inverse, small, work = inverse_scratch[me], small_scratch[me], work_scratch[me]
    figures, q = weight_scratch[me], bases.shape[1]
    weights, contrasts = figures[:q], figures[q:]
    for t in range(me, features.shape[0], workers(crew)):
        z, n, basis, ids = features[t], n_rows[t], bases[t], order[t]
        for c in range(basis.shape[0]):
            dot_rows(contrasts[c], z, z.shape[0], basis[c], n)
        wear = math.inf
        for active in range(z.shape[0], 1, -1):
            if wear > WEAR_LIMIT or active == n:
                _factorise(z, active, n, basis, penalties[t], inverse, weights, work)
                wear = 0.0
            if sliced:
                _sir_importance(weights, contrasts, active, small, work)
            else:
                sum_squares(work[0], weights, active)
            gone = weakest(work[0], active, ids)
            wear += _remove(z, active, n, gone, inverse, weights, work)
            retire(z, figures, ids, gone, active - 1)
