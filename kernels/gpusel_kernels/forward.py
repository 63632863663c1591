"""Forward selection for weighted ridge regression, as a Cholesky factorisation that chooses its pivots."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.lanes import barrier, highest, lane, width, worker, workers
from gpusel_kernels.vectors import (
    NO_KEY,
    add_rows,
    add_scaled,
    copy,
    dot,
    dot_table,
    fill,
    index_of,
    keyed,
    lone_dot,
)

RUN = 65_536
AHEAD = 8
"""A pass over the features serves this many likely picks."""
HELD = 8 * AHEAD
ANY_TURN = 1 << 60


@routine
def _weigh(out: Array, weights: Array, values: Array) -> None:
    """Make the vector whose dot product with a feature is its weighted covariance with `values`."""
    mean = dot(weights, values, len(weights))
    for i in range(lane(), len(weights), width()):
        out[i] = weights[i] * (values[i] - mean)
    barrier()


@routine
def _variance(values: Array, weights: Array) -> float:
    mean, result = lone_dot(weights, values, len(values)), 0.0
    for i in range(len(values)):
        result += weights[i] * (values[i] - mean) ** 2
    return result


@routine
def _most_gainful(cross: Array, pivots: Array, turns: Array, before: int) -> int:
    """Of the features whose turn is `before`, the one that would lower the penalised loss most, or −1."""
    best = NO_KEY
    for j in range(lane(), len(pivots), width()):
        if pivots[j] > 0.0 and turns[j] < before:
            gain = 0.0
            for q in range(cross.shape[0]):
                gain += cross[q, j] ** 2
            best = max(best, keyed(gain / pivots[j], j))
    best = highest(best)
    return -1 if best == NO_KEY else index_of(best)


@routine
def _look_ahead(
    own: Array,
    weights: Array,
    cross: Array,
    pivots: Array,
    turns: Array,
    turn: int,
    held: Array,
    vectors: Array,
) -> None:
    """Hold the covariances of the likeliest picks that are not held yet, in place of the oldest."""
    count = 0
    while count < AHEAD:
        likely = _most_gainful(cross, pivots, turns, turn - HELD)
        if likely < 0:
            break
        if lane() == 0:
            turns[likely] = turn + count
        _weigh(vectors[count], weights, own[likely])
        count += 1
    dot_table(held[turn % HELD :], own, own.shape[0], vectors[:count], own.shape[1])


@Kernel
def add_greedily(
    crew: Crew,
    features: Array,
    usable: Array,
    weights: Array,
    targets: Array,
    penalties: Array,
    factor_room: Array,  # workers × k × p
    cross_room: Array,  # workers × Q × p
    pivot_room: Array,  # workers × p
    held_room: Array,  # workers × HELD × p
    turn_room: Array,  # workers × p integers
    vector_room: Array,  # workers × max(Q, AHEAD) × max(m, k)
    picks: Array,
) -> None:
    """Write the order of entry of T × p × m `features` to `picks` (T × k, holding −1).

    Each set's `weights` add up to 1. With the picks so far projected out, `cross` holds the features'
    covariances with the T × Q × m `targets`, and `pivots` their variances plus the penalty. A feature's
    covariances with all others are in row `turns` % HELD of `held`, for the last HELD turns.
    """
    me, p, m = worker(crew), features.shape[1], features.shape[2]
    factor, cross, pivots, vectors = factor_room[me], cross_room[me], pivot_room[me], vector_room[me]
    held, turns, shares = held_room[me], turn_room[me], vectors[0]
    for t in range(me, features.shape[0], workers(crew)):
        own, turn = features[t], HELD
        for q in range(cross.shape[0]):
            _weigh(vectors[q], weights[t], targets[t, q])
        dot_table(cross, own, p, vectors[: cross.shape[0]], m)
        fill(turns, -1, p)
        for j in range(lane(), p, width()):
            pivots[j] = _variance(own[j], weights[t]) + penalties[t] if usable[t, j] else 0.0
        for step in range(picks.shape[1]):
            pick = _most_gainful(cross, pivots, turns, ANY_TURN)
            if pick < 0:
                break
            if turns[pick] < turn - HELD:
                _look_ahead(own, weights[t], cross, pivots, turns, turn, held, vectors)
                turn += AHEAD
            row, root = factor[step], math.sqrt(pivots[pick])
            copy(row, held[turns[pick] % HELD], p)
            for earlier in range(lane(), step, width()):
                shares[earlier] = -factor[earlier, pick]
            barrier()
            add_rows(row, shares, factor, 0, step, p)
            for j in range(lane(), p, width()):
                row[j] /= root
                pivots[j] = 0.0 if j == pick else pivots[j] - row[j] ** 2
            for q in range(cross.shape[0]):
                share = cross[q, pick] / root
                barrier()
                add_scaled(cross[q], -share, row, p)
            if lane() == 0:
                picks[t, step] = pick
        barrier()


@Kernel
def bounded_scores(crew: Crew, strength: Array, out: Array) -> None:
    """F/(1 + F) of T × p statistics, with −∞ kept."""
    runs = (strength.shape[1] + RUN - 1) // RUN
    for job in range(worker(crew), strength.shape[0] * runs, workers(crew)):
        t, start = job // runs, job % runs * RUN
        source, target = strength[t, start : start + RUN], out[t, start:]
        for j in range(lane(), len(source), width()):
            target[j] = 1.0 - 1.0 / (1.0 + source[j]) if source[j] >= 0.0 else -math.inf
