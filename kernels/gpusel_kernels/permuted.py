"""F statistics under many permutations of a linear model's design, from their products with the residuals.

Every inner loop runs across a tile of permutations, and a lane never reads what another wrote.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.linear_model import EXPLAINED, FREEDOM, NEGLIGIBLE, RESIDUAL, eliminate
from gpusel_kernels.vectors import add_scaled, copy, fill


@routine
def _subtract_outer(gram: Array, vectors: Array, start: int, weight: float, n: int) -> None:
    for a in range(gram.shape[1] - 1):
        for b in range(a + 1):
            target, left, right = gram[a, b], vectors[a, start:], vectors[b, start:]
            for i in range(lane(), n, width()):
                target[i] -= weight * left[i] * right[i]


@routine
def _observed_gram(
    missing: Array, j: int, starts: Array, design: Array, start: int, gram: Array, n: int
) -> None:
    """Take column j's missing units out of the Gram matrices, and centre their blocks anew."""
    w = design.shape[1]
    for block in range(starts.shape[0] - 1):
        seen = size = starts[block + 1] - starts[block]
        for unit in range(starts[block], starts[block + 1]):
            if missing[unit, j]:
                _subtract_outer(gram, design[unit], start, 1.0, n)
                for a in range(w):
                    if seen == size:
                        fill(gram[w + 1, a], 0.0, n)
                    add_scaled(gram[w + 1, a], 1.0, design[unit, a, start:], n)
                seen -= 1
        if 0 < seen < size:
            _subtract_outer(gram, gram[w + 1], 0, 1.0 / seen, n)


@inlined
def _ratio(explained: float, residual: float, offset: float, weight: float) -> float:
    variance = offset + (weight * residual if residual > NEGLIGIBLE else 0.0)
    return explained / variance if variance > 0.0 else (math.inf if explained > NEGLIGIBLE else 0.0)


@Kernel
def permuted_peaks(
    crew: Crew,
    products: Array,  # columns × w × permutations, for residuals of length 1
    design: Array,  # units × w × permutations
    norms: Array,  # w
    n_covariates: int,
    block_starts: Array,
    missing: Array,  # units × columns
    incomplete: Array,  # columns
    offsets: Array,  # columns: F is explained / (offset + weight · residual)
    weights: Array,
    slots: Array,  # columns: the row of `peaks` that each competes for, or −1
    first: int,  # the number that column 0 has in `holders`
    gram_scratch: Array,  # workers × w + 2 × w + 1 × tile
    state_scratch: Array,  # workers × 4 × tile
    peaks: Array,  # S × slots × permutations: raised to the largest F of the columns s, s + S, …
    holders: Array,  # of the same shape: which column that was
) -> None:
    gram, state = gram_scratch[worker(crew)], state_scratch[worker(crew)]
    w, tile, n_shares = design.shape[1], state.shape[1], peaks.shape[0]
    for job in range(worker(crew), n_shares * ((peaks.shape[2] + tile - 1) // tile), workers(crew)):
        share, start = job % n_shares, job // n_shares * tile
        n = min(tile, peaks.shape[2] - start)
        for j in range(share, products.shape[0], n_shares):
            if slots[j] < 0:
                continue
            peak, holder = peaks[share, slots[j], start:], holders[share, slots[j], start:]
            offset, weight, explained, residual = offsets[j], weights[j], state[EXPLAINED], state[RESIDUAL]
            if incomplete[j]:
                for a in range(w):
                    copy(gram[w, a], products[j, a, start:], n)
                    for b in range(a + 1):
                        fill(gram[a, b], norms[a] if a == b else 0.0, n)
                residual = gram[w, w]
                fill(residual, 1.0, n)
                fill(state[FREEDOM], 0.0, n)
                _observed_gram(missing, j, block_starts, design, start, gram, n)
                eliminate(gram, n_covariates, False, state, n)
            else:
                for a in range(w):
                    product = products[j, a, start:]
                    for i in range(lane(), n, width()):
                        square = (1.0 * product[i]) ** 2
                        residual[i] = (residual[i] if a > 0 else 1.0) - square
                        explained[i] = (explained[i] if a > n_covariates else 0.0) + square
            for i in range(lane(), n, width()):
                f, best, held = _ratio(explained[i], residual[i], offset, weight), peak[i], holder[i]
                peak[i], holder[i] = (f if f > best else best), (first + j if f > best else held)
