"""The two halves of quantile normalisation: each value's place in its sample, and the value at a place."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined
from gpusel_kernels.lanes import lane, width, worker, workers


@inlined
def first_at_least(ascending: Array, low: int, high: int, value: float) -> int:
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def first_above(ascending: Array, low: int, high: int, value: float) -> int:
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def interpolated(row: Array, count: int, place: float) -> float:
    below = min(int(place), count - 1)
    return row[below] + (place - below) * (row[min(below + 1, count - 1)] - row[below])


@Kernel
def average_ranks(crew: Crew, ascending: Array, order: Array, out: Array) -> None:
    """Rank each row from 0, with ties at their mean. Missing is +∞ in `ascending`, and NaN in `out`."""
    n = ascending.shape[1]
    for r in range(worker(crew), ascending.shape[0], workers(crew)):
        row = ascending[r]
        for i in range(lane(), n, width()):
            value, first, last = row[i], i, i
            if i > 0 and row[i - 1] == value:
                first = first_at_least(row, 0, i, value)
            if i + 1 < n and row[i + 1] == value:
                last = first_above(row, i, n, value) - 1
            out[r, order[r, i]] = 0.5 * (first + last) if value < math.inf else math.nan


@Kernel
def stretch_rows(crew: Crew, ascending: Array, out: Array) -> None:
    """Interpolate each row's finite values to the row's full length; zeros if it has none."""
    n = ascending.shape[1]
    for r in range(worker(crew), ascending.shape[0], workers(crew)):
        row = ascending[r]
        count = first_at_least(row, 0, n, math.inf)
        step = (count - 1) / max(n - 1, 1)
        for i in range(lane(), n, width()):
            out[r, i] = interpolated(row, count, i * step) if count > 0 else 0.0


@Kernel
def look_up_quantiles(
    crew: Crew,
    ranks: Array,  # 1 or T × samples × columns
    counts: Array,  # 1 or T × samples: how many values each sample has in all
    targets: Array,  # T × features
    out: Array,  # T × samples × columns
) -> None:
    n_samples, length = out.shape[1], targets.shape[1]
    for job in range(worker(crew), out.shape[0] * n_samples, workers(crew)):
        t, i = job // n_samples, job % n_samples
        source = t if ranks.shape[0] > 1 else 0
        row, target, count = ranks[source, i], targets[t], counts[source, i]
        # A sample's only value has no rank to speak of, and gets the median.
        start, step = (0.0, (length - 1) / (count - 1)) if count > 1 else (0.5 * (length - 1), 0.0)
        for j in range(lane(), out.shape[2], width()):
            rank = row[j]
            out[t, i, j] = interpolated(target, length, start + rank * step) if rank == rank else math.nan
