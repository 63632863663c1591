"""Sorted columns, and the rank sums of many training sets from one sort.

Every inner loop runs across a tile of columns, which all take the same steps: there is no branch to
mispredict on the CPU, and on a GPU a lane keeps its own column and never waits for another.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.vectors import fill

TILE = 128


@inlined
def _exchange(low: Array, high: Array, low_rows: Array, high_rows: Array, n: int) -> None:
    for j in range(lane(), n, width()):
        a, b, row_a, row_b = low[j], high[j], low_rows[j], high_rows[j]
        swap = b < a
        low[j], high[j] = (b if swap else a), (a if swap else b)
        low_rows[j], high_rows[j] = (row_b if swap else row_a), (row_a if swap else row_b)


@routine
def _merge_exchange(keys: Array, rows: Array, n: int) -> None:
    """Batcher's sorting network for any length (Knuth, TAOCP 5.2.2, algorithm M)."""
    length, top = keys.shape[0], 1
    while 2 * top < length:
        top *= 2
    bit = top
    while bit > 0:
        span, reach, wanted = 2 * top, bit, 0
        while span > bit:
            for i in range(length - reach):
                if i & bit == wanted:
                    _exchange(keys[i], keys[i + reach], rows[i], rows[i + reach], n)
            span //= 2
            reach, wanted = span - bit, bit
        bit //= 2


@Kernel
def sort_columns(
    crew: Crew,
    values: Array,  # S × samples × columns
    first: int,
    n_columns: int,
    faults: Array,  # set to 1 if a value is infinite
    ascending: Array,  # S × tiles × samples × tile; missing values come last, as +∞
    origins: Array,  # the same shape: each value's row, or the number of samples if it is missing
) -> None:
    n_tiles, n_samples, tile = ascending.shape[1], ascending.shape[2], ascending.shape[3]
    for job in range(worker(crew), values.shape[0] * n_tiles, workers(crew)):
        s, at = job // n_tiles, job % n_tiles
        keys, rows, n = ascending[s, at], origins[s, at], min(tile, n_columns - at * tile)
        infinite = False
        for i in range(n_samples):
            source, key, row = values[s, i, first + at * tile :], keys[i], rows[i]
            for j in range(lane(), n, width()):
                value = source[j]
                infinite |= abs(value) == math.inf
                key[j] = value if value == value else math.inf
                row[j] = i if value == value else n_samples
        if infinite:
            faults[0] = 1
        _merge_exchange(keys, rows, n)


@routine
def label_sorted(codes: Array, origins: Array, labels: Array, n: int) -> None:
    for i in range(origins.shape[0]):
        rows, out = origins[i], labels[i]
        for j in range(lane(), n, width()):
            out[j] = codes[rows[j]]


@routine
def _add_outranked(keys: Array, labels: Array, sign: int, state: Array, ranks: Array, n: int) -> None:
    """Add the number of the set's values strictly below each, or with `sign` −1 take off those above."""
    length, passed, beaten = keys.shape[0], state[0], state[1]
    fill(passed, 0, n)
    fill(beaten, 0, n)
    for step in range(length):
        i = step if sign > 0 else length - 1 - step
        key, before, label, rank = keys[i], keys[i - sign if step else i], labels[i], ranks[i]
        for j in range(lane(), n, width()):
            so_far, known, earlier = passed[j], beaten[j], rank[j]
            count = known if key[j] == before[j] else so_far
            beaten[j] = count
            passed[j] = so_far + (1 if label[j] >= 0 else 0)
            rank[j] = count if sign > 0 else earlier - count


@Kernel
def rank_sums(
    crew: Crew,
    ascending: Array,  # 1 or T × tiles × samples × tile
    origins: Array,
    codes: Array,  # T × samples + 1: classes, −1 outside the set and in the last place
    scratch: Array,  # workers × 2 × samples × tile integers
    state_scratch: Array,  # workers × 2 × tile integers
    out: Array,  # T × classes × 3 × columns: the count, sum and sum of squares of a class's centred midranks
) -> None:
    labels, ranks, state = scratch[worker(crew), 0], scratch[worker(crew), 1], state_scratch[worker(crew)]
    n_sets, tile = out.shape[0], ascending.shape[3]
    for job in range(worker(crew), n_sets * ascending.shape[1], workers(crew)):
        t, at = job % n_sets, job // n_sets
        s, start = t if ascending.shape[0] > 1 else 0, at * tile
        n = min(tile, out.shape[3] - start)
        label_sorted(codes[t], origins[s, at], labels, n)
        _add_outranked(ascending[s, at], labels, 1, state, ranks, n)
        _add_outranked(ascending[s, at], labels, -1, state, ranks, n)
        for c in range(out.shape[1]):
            counts, sums, squares = out[t, c, 0, start:], out[t, c, 1, start:], out[t, c, 2, start:]
            for j in range(lane(), n, width()):
                counts[j] = sums[j] = squares[j] = 0.0
            for i in range(labels.shape[0]):
                label, twice = labels[i], ranks[i]
                for j in range(lane(), n, width()):
                    member = 1.0 if label[j] == c else 0.0
                    rank = 0.5 * member * twice[j]
                    counts[j] += member
                    sums[j] += rank
                    squares[j] += rank * rank
