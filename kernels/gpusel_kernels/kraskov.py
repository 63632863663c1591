"""Mutual information with a number (Kraskov, Stögbauer and Grassberger 2004), on tiles of sorted columns.

A point's outcome is NaN if it is outside the set or its value is missing, so that no comparison with it
holds. Distances are the larger of the two standardised gaps.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.information import CONSTANT, ROUNDING
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.ranks import label_sorted
from gpusel_kernels.vectors import fill

OBSERVED, X_SCALE, Y_SCALE, SPARE, NEAR_X, NEAR_Y, NEAR_BOTH = range(7)
STATE_ROWS = 7


@routine
def _find_scale(values: Array, outcomes: Array, state: Array, scale: Array, n: int) -> None:
    """One over the root of the sum of squared deviations, which is infinite for a constant."""
    observed, mean = state[OBSERVED], state[SPARE]
    for j in range(lane(), n, width()):
        observed[j] = mean[j] = scale[j] = 0.0
    for i in range(values.shape[0]):
        x, y = values[i], outcomes[i]
        for j in range(lane(), n, width()):
            if y[j] == y[j]:
                observed[j] += 1.0
                gap = x[j] - mean[j]
                mean[j] += gap / observed[j]
                scale[j] += gap * gap * (1.0 - 1.0 / observed[j])
    for j in range(lane(), n, width()):
        scale[j] = 1.0 / math.sqrt(scale[j]) if scale[j] > 0.0 else math.inf


@routine
def _meet_side(keys: Array, outcomes: Array, i: int, step: int, state: Array, nearest: Array, n: int) -> None:
    """Insert the distances to one side's points into the ascending `nearest`, until none can be nearer."""
    x, y, x_scale, y_scale, carried = keys[i], outcomes[i], state[X_SCALE], state[Y_SCALE], state[SPARE]
    radius = nearest[nearest.shape[0] - 1]
    for d in range(1, keys.shape[0] - i if step > 0 else i + 1):
        other_x, other_y = keys[i + step * d], outcomes[i + step * d]
        unfinished = False
        for j in range(lane(), n, width()):
            across, up = abs(other_x[j] - x[j]) * x_scale[j], abs(other_y[j] - y[j]) * y_scale[j]
            carried[j] = across if across > up else up
            unfinished |= (across < radius[j]) & (y[j] == y[j])
        if not unfinished:
            break
        for r in range(nearest.shape[0]):
            place = nearest[r]
            for j in range(lane(), n, width()):
                new, held = carried[j], place[j]
                place[j], carried[j] = (new if new < held else held), (held if new < held else new)


@routine
def _count_within(keys: Array, outcomes: Array, i: int, radius: Array, state: Array, n: int) -> None:
    """The points strictly within the radius, or else equal, along each axis and along both; i is one."""
    x, y, x_scale, y_scale = keys[i], outcomes[i], state[X_SCALE], state[Y_SCALE]
    near_x, near_y, near_both = state[NEAR_X], state[NEAR_Y], state[NEAR_BOTH]
    for j in range(lane(), n, width()):
        near_x[j] = near_y[j] = near_both[j] = 0.0
    for other in range(keys.shape[0]):
        other_x, other_y = keys[other], outcomes[other]
        for j in range(lane(), n, width()):
            across, up = abs(other_x[j] - x[j]) * x_scale[j], abs(other_y[j] - y[j]) * y_scale[j]
            in_x, in_y = ((across < radius[j]) | (across == 0.0)) & (up == up), (up < radius[j]) | (up == 0.0)
            near_x[j] += 1.0 if in_x else 0.0
            near_y[j] += 1.0 if in_y else 0.0
            near_both[j] += 1.0 if in_x & in_y else 0.0


@Kernel
def number_information(
    crew: Crew,
    ascending: Array,  # 1 or T × tiles × samples × tile
    origins: Array,
    numbers: Array,  # T × samples + 1: the outcome, NaN outside the set and in the last place
    digamma: Array,  # at 0 (unused) to the number of samples
    outcome_scratch: Array,  # workers × samples × tile
    state_scratch: Array,  # workers × STATE_ROWS × tile
    nearest_scratch: Array,  # workers × k × tile
    out: Array,  # T × columns: nats, CONSTANT, or −∞ if there are no more than k values
) -> None:
    me, n_sets, tile, k = worker(crew), out.shape[0], ascending.shape[3], nearest_scratch.shape[1]
    outcomes, state, nearest = outcome_scratch[me], state_scratch[me], nearest_scratch[me]
    for job in range(me, n_sets * ascending.shape[1], workers(crew)):
        t, at = job % n_sets, job // n_sets
        s, n = t if ascending.shape[0] > 1 else 0, min(tile, out.shape[1] - at * tile)
        keys, sums = ascending[s, at], out[t, at * tile :]
        label_sorted(numbers[t], origins[s, at], outcomes, n)
        _find_scale(keys, outcomes, state, state[X_SCALE], n)
        _find_scale(outcomes, outcomes, state, state[Y_SCALE], n)
        fill(sums, 0.0, n)
        for i in range(keys.shape[0]):
            for r in range(k):
                fill(nearest[r], math.inf, n)
            _meet_side(keys, outcomes, i, 1, state, nearest, n)
            _meet_side(keys, outcomes, i, -1, state, nearest, n)
            _count_within(keys, outcomes, i, nearest[k - 1], state, n)
            for j in range(lane(), n, width()):
                if outcomes[i, j] == outcomes[i, j]:
                    margins = digamma[int(state[NEAR_X, j])] + digamma[int(state[NEAR_Y, j])]
                    sums[j] += digamma[int(state[NEAR_BOTH, j])] - margins
        for j in range(lane(), n, width()):
            observed = state[OBSERVED, j]
            if observed <= k or state[Y_SCALE, j] == math.inf:
                sums[j] = -math.inf
            elif state[X_SCALE, j] == math.inf:
                sums[j] = CONSTANT
            else:
                nats = digamma[int(observed)] + sums[j] / observed
                sums[j] = nats if nats > ROUNDING else 0.0
