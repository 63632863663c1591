"""Elimination by an SVM, logistic regression or the lasso. Each fit starts from the one before.

The first two work on the samples' Gram matrix, which loses a feature at rank one. Asked for no
removals, they fit once and leave the duals, from which a wide matrix's weights follow in one pass.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.elimination import drop_from_gram, retire, sum_squares, trace, weakest
from gpusel_kernels.lanes import barrier, lane, width, worker, workers
from gpusel_kernels.lasso import solve_net
from gpusel_kernels.logistic import (
    POINT,
    PROBABILITY,
    STEP,
    UNKNOWN,
    clear,
    set_duals,
    set_image,
    solve_logistic,
)
from gpusel_kernels.logistic_hessian import drop_weights, inversion_cost, invert_hessian
from gpusel_kernels.svm import BETA, DIAGONAL, GRADIENT, HIGH, LOW
from gpusel_kernels.svm_newton import lose_feature, refit_svm
from gpusel_kernels.vectors import copy, dot, dot_table, fill, largest, lone_dot

# An SVM's optimum can be no weights at all. Margins within this many tolerances of that are noise.
NULL_MARGIN = 1000.0
# No logistic weight is further from its optimum than about the norm of the gradient. So a fit is close
# enough once the weakest feature's lead over the next is this many times that norm.
SAFETY = 5.0
# An inverse Hessian ages slowly. It is renewed once the fits have cost this many times as much as it.
PATIENCE = 4.0


@routine
def _weakest_by_duals(z: Array, active: int, duals: Array, figures: Array, ids: Array) -> int:
    """`figures` gets the importance, then the weights for each row of `duals`."""
    barrier()
    dot_table(figures[1:], z, active, duals, z.shape[1])
    sum_squares(figures[0], figures[1:], active)
    return weakest(figures[0], active, ids)


@routine
def _lead(importance: Array, active: int, weakest: int) -> float:
    """How much longer the next shortest weights are than those of the weakest feature."""
    least = math.inf
    for g in range(lane(), active, width()):
        least = min(least, importance[g] if g != weakest else math.inf)
    return math.sqrt(-largest(-least)) - math.sqrt(importance[weakest])


@routine
def _copy_duals(dual: Array, state: Array, cost: Array, tolerance: float) -> None:
    m, reach = cost.shape[0], 0.0
    for r in range(lane(), m, width()):
        reach = max(reach, abs((1.0 if cost[r] > 0.0 else -1.0) - state[GRADIENT, r]))
    null = largest(reach) <= NULL_MARGIN * tolerance
    for r in range(lane(), m, width()):
        dual[r] = 0.0 if null else state[BETA, r]


@Kernel
def svm_elimination(
    crew: Crew,
    features: Array,  # T × G × m; overwritten, and not read if there are no removals
    grams: Array,  # T × 1 × m × m; overwritten
    costs: Array,  # T × P × m: C times the row's weight, signed by class; zero outside the pair of classes
    removals: int,  # 0 or G − 1
    tolerance: float,
    max_steps: int,
    state_scratch: Array,  # workers × P × STATE_ROWS × m
    included_scratch: Array,  # workers × m integers
    inverse_scratch: Array,  # workers × P × s × s; the Newton step covers at most s rows
    member_scratch: Array,  # workers × P × s integers
    count_scratch: Array,  # workers × P integers
    work_scratch: Array,  # workers × WORK_ROWS × m
    figure_scratch: Array,  # workers × (1 + P) × G
    duals: Array,  # T × P × m, of the last fit
    order: Array,  # T × G, holding 0 … G − 1; left best first
    failures: Array,  # T: how many fits did not converge
) -> None:
    me = worker(crew)
    states, included, figures = state_scratch[me], included_scratch[me], figure_scratch[me]
    inverses, members, counts, work = (
        inverse_scratch[me],
        member_scratch[me],
        count_scratch[me],
        work_scratch[me],
    )
    size, n_pairs, m = features.shape[1], costs.shape[1], costs.shape[2]
    for t in range(me, features.shape[0], workers(crew)):
        z, gram, ids = features[t], grams[t], order[t]
        for pair in range(n_pairs):
            state, cost = states[pair], costs[t, pair]
            for r in range(lane(), m, width()):
                state[BETA, r], included[r] = 0.0, 0
                state[LOW, r], state[HIGH, r] = min(cost[r], 0.0), max(cost[r], 0.0)
        fill(counts, 0, n_pairs)
        built, failed = trace(gram[0]), 0
        for active in range(size, size - max(removals, 1), -1):
            solved = True
            for pair in range(n_pairs):
                state, cost = states[pair], costs[t, pair]
                for r in range(lane(), m, width()):
                    state[DIAGONAL, r] = gram[0, r, r]
                # No row lags behind a panel of size 0, so the solver takes the Gram matrix as it is.
                _, met, count = refit_svm(
                    0,
                    0.0,
                    z,
                    gram,
                    built / m + 1e-100,
                    cost,
                    tolerance,
                    0,
                    max_steps,
                    state,
                    included,
                    inverses[pair],
                    members[pair],
                    counts[pair],
                    work,
                )
                _copy_duals(duals[t, pair], state, cost, tolerance)
                solved &= met
                if lane() == 0:
                    counts[pair] = count
            failed += 0 if solved else 1
            if removals > 0:
                gone, before = _weakest_by_duals(z, active, duals[t], figures, ids), built
                built = drop_from_gram(gram[0], z, active, gone, built)
                for pair in range(n_pairs):
                    count = lose_feature(z[gone], inverses[pair], members[pair], counts[pair], work)
                    if lane() == 0:
                        counts[pair] = count if built == before else 0
                retire(z, figures, ids, gone, active - 1)
        if lane() == 0:
            failures[t] = failed
        barrier()


@Kernel
def logistic_elimination(
    crew: Crew,
    features: Array,  # T × G × m; overwritten, and not read if there are no removals and 2·size > m
    grams: Array,  # T × m × m; overwritten, and not read once 2·size ≤ m
    labels: Array,  # T × m
    costs: Array,  # T × m: C times the row's weight; zero on padding
    size: int,  # how many features there are
    removals: int,  # 0 or G − 1
    tolerance: float,  # on the norm of the gradient
    max_steps: int,
    vector_scratch: Array,  # workers × VECTORS × 3 × Q × m
    fit_scratch: Array,  # workers × 2 × Q × m
    work_scratch: Array,  # workers × 2 × m
    inverse_scratch: Array,  # workers × (s + 1) × s; fits with more than s unknowns get no preconditioner
    figure_scratch: Array,  # workers × (1 + Q) × G
    duals: Array,  # T × Q × m, of the last fit
    order: Array,  # T × G, holding 0 … G − 1; left best first
    failures: Array,  # T: how many fits did not converge
) -> None:
    me = worker(crew)
    vectors, fit, work, figures = vector_scratch[me], fit_scratch[me], work_scratch[me], figure_scratch[me]
    point, m, q = vectors[POINT], costs.shape[1], fit.shape[1]
    inverse, flat = inverse_scratch[me, 1:], inverse_scratch[me, 0]
    for t in range(me, features.shape[0], workers(crew)):
        z, ids = features[t], order[t]
        clear(point, m)
        built, failed, gone, aim = trace(grams[t]), 0, 0, tolerance
        known, spent = inverse[:0], 0
        for active in range(size, size - max(removals, 1), -1):
            in_duals = 2 * active > m
            gram = grams[t, : (m if in_duals else 0)]
            squares = trace(gram)
            for g in range(active if gram.shape[0] == 0 else 0):
                squares += dot(z[g], z[g], m)
            gain, solved = max(1.0, squares / (m * min(active, m))), False
            for c in range(q if active < size else 0):
                copy(
                    point[UNKNOWN, c], duals[t, c] if in_duals else figures[1 + c], m if in_duals else active
                )
            due = inversion_cost(active, q, m) * (PATIENCE if known.shape[0] > 0 else 0.5)
            if spent > due and q * (active + 1) <= inverse.shape[0]:
                invert_hessian(inverse, z, active, costs[t], fit[PROBABILITY], vectors[STEP], flat)
                known, spent = inverse, 0
            aim, restarts = max(aim, tolerance), 1 if in_duals else 0
            while True:
                set_image(point, m, z, active, gram)
                solved, steps = solve_logistic(
                    z,
                    active,
                    gram,
                    labels[t],
                    costs[t],
                    vectors,
                    fit,
                    work,
                    gain,
                    known,
                    flat,
                    aim,
                    max_steps,
                )
                spent += 0 if in_duals else steps
                barrier()
                set_duals(duals[t], fit)
                if not solved and restarts > 0:
                    # A part of the duals that gives no weights can hide the last digits. Restarting sheds it.
                    set_duals(point[UNKNOWN], fit)
                    restarts -= 1
                    continue
                enough = 0.0
                if removals > 0:
                    gone = _weakest_by_duals(z, active, duals[t], figures, ids)
                    enough = _lead(figures[0], active, gone) / SAFETY
                settled, aim = aim <= max(enough, tolerance), max(enough / 2, aim / 100, tolerance)
                if settled or not solved:
                    break
            failed += 0 if solved else 1
            if removals > 0:
                if gram.shape[0] > 0:
                    built = drop_from_gram(gram, z, active, gone, built)
                else:
                    for c in range(q):
                        copy(figures[1 + c], point[UNKNOWN, c], active)
                if known.shape[0] > 0:
                    drop_weights(known, active, q, gone, flat)
                retire(z, figures, ids, gone, active - 1)
        if lane() == 0:
            failures[t] = failed
        barrier()


@Kernel
def lasso_elimination(
    crew: Crew,
    features: Array,  # T × G × m, centred; overwritten
    targets: Array,  # T × Q × m, centred
    penalties: Array,  # T
    tolerance: float,  # on the optimality conditions, as a share of the penalty
    max_rounds: int,
    inverse_scratch: Array,  # workers × s × s; supports above s get no Newton step
    work_scratch: Array,  # workers × WORK_ROWS × (G + m)
    list_scratch: Array,  # workers × 2 × G integers
    residual_scratch: Array,  # workers × m
    figure_scratch: Array,  # workers × (2 + 2Q) × G
    order: Array,  # T × G, holding 0 … G − 1; left best first
    failures: Array,  # T: how many fits did not converge
) -> None:
    """Features without a weight go first, by their pull on the residual; their loss needs no new fit."""
    me = worker(crew)
    inverse, work, listed, residual = (
        inverse_scratch[me],
        work_scratch[me],
        list_scratch[me],
        residual_scratch[me],
    )
    figures, size, m, q = figure_scratch[me], features.shape[1], features.shape[2], targets.shape[1]
    importance, norms, weights, gradients = figures[0], figures[1], figures[2 : 2 + q], figures[2 + q :]
    for t in range(me, features.shape[0], workers(crew)):
        z, ids, l1 = features[t], order[t], penalties[t]
        for g in range(lane(), size, width()):
            norms[g] = lone_dot(z[g], z[g], m)
            for c in range(q):
                weights[c, g] = 0.0
        stale, failed = True, 0
        for active in range(size, 1, -1):
            solved = True
            for c in range(q if stale else 0):
                w, gradient = weights[c, :active], gradients[c]
                rounds = solve_net(
                    z,
                    norms,
                    targets[t, c],
                    l1,
                    0.0,
                    False,
                    tolerance,
                    max_rounds,
                    w,
                    residual,
                    gradient,
                    inverse,
                    work,
                    listed,
                )
                solved &= rounds > 0
            failed += 0 if solved else 1
            sum_squares(importance, weights, active)
            for g in range(lane(), active, width()):
                pull = 0.0
                for c in range(q):
                    pull = max(pull, abs(gradients[c, g]))
                importance[g] = importance[g] if importance[g] > 0.0 else pull / l1 - 2.0
            gone = weakest(importance, active, ids)
            stale = importance[gone] > 0.0
            retire(z, figures, ids, gone, active - 1)
        if lane() == 0:
            failures[t] = failed
        barrier()
