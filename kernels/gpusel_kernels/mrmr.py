"""Greedy mRMR. A feature's quotient is its relevance over the sum of its correlations with the picks so far.

The sum only grows, so a part of it bounds the quotient, and most correlations are never computed.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width, worker, workers
from gpusel_kernels.vectors import NO_KEY, TIE_TOLERANCE, copy, fill, largest, lone_dot

LEAST_CORRELATION = 0.001
"""Smaller correlations count as this, or a useless feature could win by being unrelated to a pick."""

TILE = 128
SUM, DEPTH, RELEVANCE = range(3)


@inlined
def _overlap(correlation: float) -> float:
    return max(abs(correlation), LEAST_CORRELATION)


@routine
def _best_quotient(features: Array, n_rows: float, places: Array, step: int, state: Array) -> float:
    """Bring up to date the sums of the features that could still win this step."""
    best = 0.0
    for j in range(lane(), features.shape[0], width()):
        relevance, overlap, depth = state[RELEVANCE, j], state[SUM, j], int(state[DEPTH, j])
        while depth < step and relevance >= best * (1.0 - TIE_TOLERANCE) * overlap:
            overlap += _overlap(lone_dot(features[j], features[places[depth]], features.shape[1]) / n_rows)
            depth += 1
        state[SUM, j], state[DEPTH, j] = overlap, depth
        if depth == step:
            best = max(best, relevance / overlap if step else relevance)
    return largest(best)


@Kernel
def pick_greedily(
    crew: Crew,
    features: Array,  # T × G × m, standardised
    n_rows: Array,
    relevance: Array,  # T × G, negative if untestable
    columns: Array,  # T × G: the lower wins a tie
    scratch: Array,  # workers × 3 × G
    places: Array,  # T × k, filled with −1: the picks, as positions among the G
    quotients: Array,  # T × k: the best quotient at each step; at the first, the best relevance
) -> None:
    state, size = scratch[worker(crew)], features.shape[1]
    for t in range(worker(crew), features.shape[0], workers(crew)):
        fill(state[SUM], 0.0, size)
        fill(state[DEPTH], 0.0, size)
        copy(state[RELEVANCE], relevance[t], size)
        for step in range(places.shape[1]):
            best, key = _best_quotient(features[t], n_rows[t], places[t], step, state), NO_KEY
            for j in range(lane(), size, width()):
                bar = best * (1.0 - TIE_TOLERANCE) * (state[SUM, j] if step else 1.0)
                if state[DEPTH, j] == step and state[RELEVANCE, j] >= bar:
                    key = max(key, -(columns[t, j] * size + j))
            key = highest(key)
            if key == NO_KEY:
                break
            if lane() == 0:
                places[t, step], quotients[t, step] = -key % size, best
                state[RELEVANCE, -key % size] = -math.inf
            barrier()


@routine
def _load(tile: Array, values: Array, start: int, n: int) -> None:
    """Copy `n` columns to the rows of `tile`, four samples at a time to spare cache misses."""
    last = values.shape[0] - 1
    barrier()
    for i in range(4 * lane(), last + 1, 4 * width()):
        a, b = values[i, start:], values[min(i + 1, last), start:]
        c, d = values[min(i + 2, last), start:], values[min(i + 3, last), start:]
        for j in range(n):
            target = tile[j, i:]
            target[0], target[1], target[2], target[3] = a[j], b[j], c[j], d[j]
    barrier()


@inlined
def _threat(column: Array, centre: float, scale: float, relevance: float, picks: Array, bars: Array) -> float:
    last = picks.shape[0] - 1
    overlap, threat, step = 0.0, 0.0, 0
    while step <= last and relevance >= bars[last] * overlap:
        second, third, fourth = min(step + 1, last), min(step + 2, last), min(step + 3, last)
        a, b, c, d = picks[step], picks[second], picks[third], picks[fourth]
        with_a = with_b = with_c = with_d = 0.0
        for i in range(lane(), column.shape[0], width()):
            value = column[i] - centre if column[i] == column[i] else 0.0
            with_a += value * a[i]
            with_b += value * b[i]
            with_c += value * c[i]
            with_d += value * d[i]
        # Past the last pick the sum is too large, which raises no threat.
        after_a = overlap + _overlap(total(with_a) * scale)
        after_b = after_a + _overlap(total(with_b) * scale)
        after_c = after_b + _overlap(total(with_c) * scale)
        overlap = after_c + _overlap(total(with_d) * scale)
        needed = min(
            min(after_a * bars[step], after_b * bars[second]),
            min(after_c * bars[third], overlap * bars[fourth]),
        )
        threat = max(threat, relevance / needed if relevance < needed * 1e12 else 1e12)
        step += 4
    return threat


@Kernel
def challenge_picks(
    crew: Crew,
    values: Array,  # 1 or T × samples × columns
    first: int,  # the column of `values` that is column 0 of `out`
    centre: Array,  # T × features, like `scale` and `relevance`
    scale: Array,
    relevance: Array,
    offset: int,  # the column of those three that is column 0 of `out`
    picks: Array,  # T × k × samples padded to a multiple of 4: Z / rows, and zero outside the set
    bars: Array,  # T × k, falling: the quotient that won the step after each pick
    hopeless: Array,  # T: below this relevance a feature can reach no bar
    scratch: Array,  # workers × TILE × padded samples
    out: Array,  # T × columns
) -> None:
    """Each feature's highest quotient as a share of that step's bar, over the steps that it could win."""
    tile, n_sets = scratch[worker(crew)], out.shape[0]
    for j in range(TILE):
        fill(tile[j], 0.0, tile.shape[1])
    for job in range(worker(crew), (out.shape[1] + TILE - 1) // TILE, workers(crew)):
        start = job * TILE
        n = min(TILE, out.shape[1] - start)
        for t in range(n_sets):
            if t < values.shape[0]:
                _load(tile, values[t], first + start, n)
            for j in range(n):
                at, threat = offset + start + j, 0.0
                if relevance[t, at] >= hopeless[t]:
                    threat = _threat(
                        tile[j], centre[t, at], scale[t, at], relevance[t, at], picks[t], bars[t]
                    )
                if lane() == 0:
                    out[t, start + j] = threat
