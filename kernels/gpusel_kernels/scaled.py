"""Columns as one training set sees them: centred, scaled, and zero where a value is missing.

`values` is 1 or T × samples × columns, and its column `first` is column 0 of `out`. `centre` and
`scale` are T × features, and their column `offset` is column 0 of `out`. `rows` is T × m, padded with −1.
"""

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.layout import STRIP, count_tiles, locate_tile
from gpusel_kernels.vectors import fill

TILE = 1024


@inlined
def _centred(value: float, centre: float) -> float:
    return value - centre if value == value else 0.0


@Kernel
def standardize(
    crew: Crew, values: Array, first: int, rows: Array, centre: Array, scale: Array, offset: int, out: Array
) -> None:
    """Write the standardised rows to `out` (T × m × columns); padding rows are zero."""
    m, n = out.shape[1], out.shape[2]
    for job in range(worker(crew), out.shape[0] * m, workers(crew)):
        t, i = job // m, job % m
        target = out[t, i]
        if rows[t, i] < 0:
            fill(target, 0.0, n)
            continue
        row = values[t if values.shape[0] > 1 else 0, rows[t, i], first:]
        centres, scales = centre[t, offset:], scale[t, offset:]
        for j in range(lane(), n, width()):
            target[j] = _centred(row[j], centres[j]) * scales[j]


@Kernel
def standardized_features(
    crew: Crew, values: Array, columns: Array, rows: Array, centre: Array, scale: Array, out: Array
) -> None:
    """Write `columns` to `out` (T × k × m), tile by tile. They, `centre` and `scale` are T × k."""
    n_sets, k, m = out.shape
    for job in range(worker(crew), count_tiles(n_sets, m, k), workers(crew)):
        t, start, left = locate_tile(job, m, k)
        source, strip = values[t if values.shape[0] > 1 else 0], rows[t, start : start + STRIP]
        for j in range(left, min(left + STRIP, k)):
            column, mean, factor, target = columns[t, j], centre[t, j], scale[t, j], out[t, j, start:]
            for i in range(lane(), strip.shape[0], width()):
                value = source[max(strip[i], 0), max(column, 0)]
                target[i] = _centred(value, mean) * factor if min(strip[i], column) >= 0 else 0.0


@routine
def _weighted_sums(
    values: Array, start: int, n: int, rows: Array, weights: Array, centre: Array, sums: Array
) -> None:
    fill(sums, 0.0, n)
    for r in range(0, rows.shape[0], 4):
        if rows[r] < 0:
            break
        # Padding has weight zero, and borrows a training row so that no held-out value is read.
        a = values[rows[r], start:]
        b = values[rows[r + 1 if rows[r + 1] >= 0 else r], start:]
        c = values[rows[r + 2 if rows[r + 2] >= 0 else r], start:]
        d = values[rows[r + 3 if rows[r + 3] >= 0 else r], start:]
        for_a, for_b, for_c, for_d = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for j in range(lane(), n, width()):
            mean = centre[j]
            sums[j] += (
                for_a * _centred(a[j], mean)
                + for_b * _centred(b[j], mean)
                + for_c * _centred(c[j], mean)
                + for_d * _centred(d[j], mean)
            )


@Kernel
def column_products(
    crew: Crew,
    values: Array,
    first: int,
    rows: Array,  # m is a multiple of 4
    centre: Array,
    scale: Array,
    offset: int,
    vectors: Array,  # T × R × m, zero on padding
    peak: bool,
    scratch: Array,  # workers × TILE
    out: Array,  # T × R × columns, or T × 1 × columns for `peak`
) -> None:
    """Zᵀv for each vector v without forming Z; with `peak`, only the largest magnitude over the vectors."""
    sums, n_sets = scratch[worker(crew)], out.shape[0]
    for job in range(worker(crew), n_sets * ((out.shape[2] + TILE - 1) // TILE), workers(crew)):
        t, start = job % n_sets, job // n_sets * TILE
        n = min(TILE, out.shape[2] - start)
        source = values[t if values.shape[0] > 1 else 0]
        centres, scales = centre[t, offset + start :], scale[t, offset + start :]
        for v in range(vectors.shape[1]):
            _weighted_sums(source, first + start, n, rows[t], vectors[t, v], centres, sums)
            target = out[t, 0 if peak else v, start:]
            for j in range(lane(), n, width()):
                product = sums[j] * scales[j]
                if peak:
                    product = abs(product)
                    product = target[j] if v > 0 and target[j] > product else product
                target[j] = product
