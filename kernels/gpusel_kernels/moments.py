"""Class moments of every column for many training sets in one pass, in float64.

Training sets come in families. A family's rows fall into cells, such as one fold's share of one
class. Each cell is summed once, shifted by one of its own values, and a set's class is a merge of
whole cells. Nothing is subtracted, so a held-out row cannot even touch the rounding.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.statistics import (
    COUNT,
    FREEDOM,
    MEAN,
    MOMENTS,
    SHIFT,
    SQUARES,
    STRENGTH,
    clear,
    compute_statistic,
    merge_into,
)
from gpusel_kernels.vectors import copy, fill

NEGATIVE, INFINITE = range(2)


@inlined
def _deviation(value: float, shift: float, live: bool) -> tuple[float, float]:
    """A value's weight, and its distance from the shift: zeros if it is missing."""
    seen = live & (value == value)
    return (1.0 if seen else 0.0), (value - shift if seen else 0.0)


@routine
def _choose_shift(values: Array, start: int, n: int, rows: Array, shift: Array) -> None:
    fill(shift, math.nan, n)
    for r in range(rows.shape[0]):
        row = values[rows[r], start:]
        gaps = 0
        for j in range(lane(), n, width()):
            known = shift[j]
            chosen = known if known == known else row[j]
            shift[j] = chosen
            gaps += 0 if chosen == chosen else 1
        if gaps == 0:
            break


@routine
def _sum_cell(values: Array, start: int, n: int, rows: Array, cell: Array, faults: Array) -> None:
    _choose_shift(values, start, n, rows, cell[SHIFT])
    clear(cell, n)
    last = rows.shape[0] - 1
    negative = infinite = False
    for r in range(0, last + 1, 4):
        a, b = values[rows[r], start:], values[rows[min(r + 1, last)], start:]
        c, d = values[rows[min(r + 2, last)], start:], values[rows[min(r + 3, last)], start:]
        for j in range(lane(), n, width()):
            shift = cell[SHIFT, j]
            weight_a, gap_a = _deviation(a[j], shift, True)
            weight_b, gap_b = _deviation(b[j], shift, r + 1 <= last)
            weight_c, gap_c = _deviation(c[j], shift, r + 2 <= last)
            weight_d, gap_d = _deviation(d[j], shift, r + 3 <= last)
            negative |= (a[j] < 0) | (b[j] < 0) | (c[j] < 0) | (d[j] < 0)
            cell[COUNT, j] += weight_a + weight_b + weight_c + weight_d
            cell[MEAN, j] += gap_a + gap_b + gap_c + gap_d
            cell[SQUARES, j] += gap_a * gap_a + gap_b * gap_b + gap_c * gap_c + gap_d * gap_d
    for j in range(lane(), n, width()):
        count, gaps, squares = cell[COUNT, j], cell[MEAN, j], cell[SQUARES, j]
        infinite |= not squares < math.inf
        offset = gaps / (count if count > 0.0 else 1.0)
        mean = cell[SHIFT, j] + offset
        cell[MEAN, j] = mean if count > 0.0 else 0.0
        cell[SQUARES, j] = squares - gaps * offset
    if negative:
        faults[NEGATIVE] = 1
    if infinite:
        faults[INFINITE] = 1


@routine
def _merge_cells(cells: Array, members: Array, out: Array, n: int) -> None:
    clear(out, n)
    for m in range(members.shape[0]):
        cell = cells[members[m]]
        for j in range(lane(), n, width()):
            merge_into(out, j, cell[COUNT, j], cell[MEAN, j], cell[SQUARES, j])


@Kernel
def column_statistics(
    crew: Crew,
    values: Array,  # 1 or T × samples × columns
    first: int,  # the column of `values` that is column 0 of `out`
    families: Array,  # F + 1 × 2: where each family's sets and cells start
    cell_starts: Array,
    cell_rows: Array,
    member_starts: Array,  # T·K + 1: where each class of each set starts in `members`
    members: Array,  # cells, numbered within their family
    kind: int,
    cell_scratch: Array,  # workers × cells × 4 × tile
    class_scratch: Array,  # workers × K × 4 × tile
    pool_scratch: Array,  # workers × POOL_ROWS × tile
    faults: Array,  # set to 1 at NEGATIVE or INFINITE if such a value was met
    out: Array,  # planes × T × columns
) -> None:
    """Write strength, then (as far as `out` has planes) degrees of freedom and last minus first class mean.

    For MOMENTS, write each class's count, mean and sum of squared deviations instead.
    """
    me = worker(crew)
    cells, classes, pool = cell_scratch[me], class_scratch[me], pool_scratch[me]
    n_classes, tile, n_families = classes.shape[0], pool.shape[1], families.shape[0] - 1
    for job in range(me, n_families * ((out.shape[2] + tile - 1) // tile), workers(crew)):
        family, start = job % n_families, job // n_families * tile
        n = min(tile, out.shape[2] - start)
        source = values[families[family, 0] if values.shape[0] > 1 else 0]
        first_cell = families[family, 1]
        for cell in range(first_cell, families[family + 1, 1]):
            rows = cell_rows[cell_starts[cell] : cell_starts[cell + 1]]
            _sum_cell(source, first + start, n, rows, cells[cell - first_cell], faults)
        for t in range(families[family, 0], families[family + 1, 0]):
            for c in range(n_classes):
                at = t * n_classes + c
                _merge_cells(cells, members[member_starts[at] : member_starts[at + 1]], classes[c], n)
            if kind == MOMENTS:
                for plane in range(3 * n_classes):
                    copy(out[plane, t, start:], classes[plane // 3, plane % 3], n)
                continue
            compute_statistic(kind, classes, pool, n)
            copy(out[0, t, start:], pool[STRENGTH], n)
            if out.shape[0] > 1:
                copy(out[1, t, start:], pool[FREEDOM], n)
            if out.shape[0] > 2:
                gap = out[2, t, start:]
                for j in range(lane(), n, width()):
                    gap[j] = classes[n_classes - 1, MEAN, j] - classes[0, MEAN, j]
