"""The float32 factors and sums that a screen starts from."""

import numpy as np

from gpusel_kernels.compiler import Array, Crew, Float, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.vectors import fill

ZERO = np.float32(0.0)
MIN_DEVIATION = np.float32(1e-15)
"""Smaller deviations are raised to this, so that a sum of squares is zero only if they all are."""


@inlined
def _choose_center(a: Float, b: Float, c: Float) -> Float:
    """The median of three values; if any is missing, one that is not, or else 0."""
    a = a if a == a else b
    a = a if a == a else c
    a = a if a == a else ZERO
    b = b if b == b else a
    c = c if c == c else a
    low = a if a < b else b
    high = b if a < b else a
    return low if c < low else (high if c > high else c)


@Kernel
def center_columns(
    crew: Crew,
    values: Array,  # 1 × samples × columns
    first: int,  # the column of `values` that is column 0 of the outputs
    column_count: int,
    tile: int,
    centers: Array,  # padded columns, of the type of `values`
    has_missing: Array,  # 1: set to 1 if a value is missing
    deviations: Array,  # padded samples × padded columns, float32
) -> None:
    """Subtract a typical value from each column. Missing values and padding become zero.

    The center is one of the column's values, so that the zeros of a sparse column stay exact.
    """
    source = values[0]
    sample_count = source.shape[0]
    for start in range(worker(crew) * tile, deviations.shape[1], workers(crew) * tile):
        padded_count = min(tile, deviations.shape[1] - start)
        n = max(min(tile, column_count - start), 0)
        top = source[0, first + start :]
        middle = source[sample_count // 2, first + start :]
        bottom = source[sample_count - 1, first + start :]
        center = centers[start:]
        for j in range(lane(), n, width()):
            center[j] = _choose_center(top[j], middle[j], bottom[j])
        is_missing = False
        for i in range(deviations.shape[0]):
            target = deviations[i, start:]
            written_count = 0
            if i < sample_count:
                row = source[i, first + start :]
                for j in range(lane(), n, width()):
                    is_missing |= row[j] != row[j]
                    deviation = row[j] - center[j] if row[j] == row[j] else ZERO
                    is_tiny = (abs(deviation) < MIN_DEVIATION) & (deviation != ZERO)
                    target[j] = MIN_DEVIATION if is_tiny else deviation
                written_count = n
            fill(target[written_count:], 0.0, padded_count - written_count)
        if is_missing:
            has_missing[0] = 1


@inlined
def _get_index(indices: Array, position: int, padding: int) -> int:
    return indices[position] if position < indices.shape[0] else padding


@routine
def _sum_cell(values: Array, start: int, n: int, rows: Array, sums: Array, squares: Array) -> None:
    """Sum `rows` of `values`, whose last row is zero, and their squares."""
    padding = values.shape[0] - 1
    for r in range(0, max(rows.shape[0], 1), 5):
        a = values[_get_index(rows, r, padding), start:]
        b = values[_get_index(rows, r + 1, padding), start:]
        c = values[_get_index(rows, r + 2, padding), start:]
        d = values[_get_index(rows, r + 3, padding), start:]
        e = values[_get_index(rows, r + 4, padding), start:]
        for j in range(lane(), n, width()):
            row_sum = a[j] + b[j] + c[j] + d[j] + e[j]
            square_sum = a[j] * a[j] + b[j] * b[j] + c[j] * c[j] + d[j] * d[j] + e[j] * e[j]
            sums[j] = row_sum + sums[j] if r > 0 else row_sum
            squares[j] = square_sum + squares[j] if r > 0 else square_sum


@routine
def _sum_members(cells: Array, members: Array, n: int, out: Array) -> None:
    """Sum the `members` of `cells`, whose last row is zero."""
    padding = cells.shape[0] - 1
    for r in range(0, max(members.shape[0], 1), 5):
        a = cells[_get_index(members, r, padding)]
        b = cells[_get_index(members, r + 1, padding)]
        c = cells[_get_index(members, r + 2, padding)]
        d = cells[_get_index(members, r + 3, padding)]
        e = cells[_get_index(members, r + 4, padding)]
        for j in range(lane(), n, width()):
            cell_sum = a[j] + b[j] + c[j] + d[j] + e[j]
            out[j] = cell_sum + out[j] if r > 0 else cell_sum


@Kernel
def sum_classes(
    crew: Crew,
    values: Array,  # padded samples × columns, float32; the last row is zero
    families: Array,  # these five are as in `moments.column_statistics`
    cell_starts: Array,
    cell_rows: Array,
    member_starts: Array,
    members: Array,
    cell_scratch: Array,  # workers × 2 × (cells + 1) × tile, float32
    sums: Array,  # T × K × columns
    squares: Array,  # T × columns
) -> None:
    """The product of the sets' 0/1 membership matrix with `values`, factorised through cells."""
    cell_sums = cell_scratch[worker(crew), 0]
    cell_squares = cell_scratch[worker(crew), 1]
    class_count = sums.shape[1]
    family_count = families.shape[0] - 1
    tile = cell_sums.shape[1]
    fill(cell_sums[cell_sums.shape[0] - 1], 0.0, tile)
    fill(cell_squares[cell_sums.shape[0] - 1], 0.0, tile)
    for job in range(worker(crew), family_count * ((values.shape[1] + tile - 1) // tile), workers(crew)):
        family = job % family_count
        start = job // family_count * tile
        n = min(tile, values.shape[1] - start)
        first_cell = families[family, 1]
        for cell in range(first_cell, families[family + 1, 1]):
            rows = cell_rows[cell_starts[cell] : cell_starts[cell + 1]]
            _sum_cell(values, start, n, rows, cell_sums[cell - first_cell], cell_squares[cell - first_cell])
        for t in range(families[family, 0], families[family + 1, 0]):
            starts = member_starts[t * class_count :]
            for c in range(class_count):
                _sum_members(cell_sums, members[starts[c] : starts[c + 1]], n, sums[t, c, start:])
            _sum_members(cell_squares, members[starts[0] : starts[class_count]], n, squares[t, start:])
