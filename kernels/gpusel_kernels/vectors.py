"""Vector operations shared by the solvers. Each acts on the first `n` elements."""

import numpy as np

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.lanes import barrier, get_group_size, highest, lane, sum_group, total, width

TIE_TOLERANCE = 1e-10
"""Scores that differ by less than this share are tied."""

INDEX_MASK = (1 << 20) - 1
NO_KEY = -(1 << 63) + 1
MAGNITUDE_MASK = (1 << 63) - 1


@inlined
def fill(out: Array, value: float, n: int) -> None:
    for i in range(lane(), n, width()):
        out[i] = value


@inlined
def copy(out: Array, source: Array, n: int) -> None:
    for i in range(lane(), n, width()):
        out[i] = source[i]


@inlined
def add_scaled(out: Array, factor: float, source: Array, n: int) -> None:
    for i in range(lane(), n, width()):
        out[i] += factor * source[i]


@inlined
def dot(left: Array, right: Array, n: int) -> float:
    part = 0.0
    for i in range(lane(), n, width()):
        part += left[i] * right[i]
    return total(part)


@inlined
def lone_dot(left: Array, right: Array, n: int) -> float:
    """A dot product that one lane computes by itself."""
    result = 0.0
    for i in range(n):
        result += left[i] * right[i]
    return result


@inlined
def _sum_four_by_two(
    rows: Array, first: int, count: int, left: Array, right: Array, start: int, stop: int, step: int
) -> tuple[float, ...]:
    """The terms of `four_by_two` in range(start, stop, step)."""
    row_a, row_b = rows[min(first, count - 1)], rows[min(first + 1, count - 1)]
    row_c, row_d = rows[min(first + 2, count - 1)], rows[min(first + 3, count - 1)]
    a = b = c = d = e = f = g = h = 0.0
    for i in range(start, stop, step):
        a, b, c, d = (
            a + row_a[i] * left[i],
            b + row_b[i] * left[i],
            c + row_c[i] * left[i],
            d + row_d[i] * left[i],
        )
        e, f, g, h = (
            e + row_a[i] * right[i],
            f + row_b[i] * right[i],
            g + row_c[i] * right[i],
            h + row_d[i] * right[i],
        )
    return a, b, c, d, e, f, g, h


@inlined
def four_by_two(rows: Array, first: int, count: int, left: Array, right: Array, n: int) -> tuple[float, ...]:
    """Four rows' dot products with `left`, then with `right`. The last row stands in for any past `count`."""
    return _sum_four_by_two(rows, first, count, left, right, 0, n, 1)


@routine
def add_rows(out: Array, factors: Array, rows: Array, first: int, last: int, n: int) -> None:
    """out += Σ factors[r] · rows[r] for first ≤ r < last, four rows at a time to spare stores."""
    rest = last - (last - first) % 4
    for r in range(first, rest, 4):
        a, b, c, d = factors[r], factors[r + 1], factors[r + 2], factors[r + 3]
        row_a, row_b, row_c, row_d = rows[r], rows[r + 1], rows[r + 2], rows[r + 3]
        for i in range(lane(), n, width()):
            out[i] += a * row_a[i] + b * row_b[i] + c * row_c[i] + d * row_d[i]
    for r in range(rest, last):
        add_scaled(out, factors[r], rows[r], n)


@routine
def dot_rows(out: Array, rows: Array, count: int, vector: Array, n: int) -> None:
    """out[r] = rows[r] · vector for r < count. Each group of lanes takes whole rows. Also a barrier."""
    member = lane() % get_group_size()
    barrier()
    for start in range(0, count, width() // get_group_size()):
        r = start + lane() // get_group_size()
        row = rows[min(r, count - 1)]
        product = 0.0
        for i in range(member, n, get_group_size()):
            product += row[i] * vector[i]
        product = sum_group(product)
        if member == 0 and r < count:
            out[r] = product
    barrier()


@inlined
def _store_product(out: Array, v: int, r: int, count: int, partial_sum: float) -> None:
    product = sum_group(partial_sum)
    if lane() % get_group_size() == 0 and r < count:
        out[v, r] = product


@routine
def dot_table(out: Array, rows: Array, count: int, vectors: Array, n: int) -> None:
    """out[v, r] = rows[r] · vectors[v] for r < count, in one pass over the rows. Ends with a barrier."""
    member = lane() % get_group_size()
    for start in range(0, count, 4 * (width() // get_group_size())):
        r = start + 4 * (lane() // get_group_size())
        for v in range(0, vectors.shape[0], 2):
            right = vectors[min(v + 1, vectors.shape[0] - 1)]
            products = _sum_four_by_two(rows, r, count, vectors[v], right, member, n, get_group_size())
            _store_product(out, v, r, count, products[0])
            _store_product(out, v, r + 1, count, products[1])
            _store_product(out, v, r + 2, count, products[2])
            _store_product(out, v, r + 3, count, products[3])
            if v + 1 < vectors.shape[0]:
                _store_product(out, v + 1, r, count, products[4])
                _store_product(out, v + 1, r + 1, count, products[5])
                _store_product(out, v + 1, r + 2, count, products[6])
                _store_product(out, v + 1, r + 3, count, products[7])
    barrier()


@inlined
def as_integer(value: float) -> int:
    """An integer that sorts as `value` does. Integer maxima vectorise; NaN-safe float maxima do not."""
    bits = np.float64(value).view(np.int64)
    return int(bits ^ ((bits >> 63) & MAGNITUDE_MASK))


@inlined
def as_float(key: int) -> float:
    return np.int64(key ^ ((key >> 63) & MAGNITUDE_MASK)).view(np.float64)


@inlined
def largest(value: float) -> float:
    """The largest of the lanes' values, for every lane."""
    return as_float(highest(as_integer(value)))


@inlined
def keyed(value: float, index: int) -> int:
    """`value` with `index` in place of its last 20 bits: the highest key is an arg-max, first on ties."""
    return (as_integer(value) | INDEX_MASK) - index


@inlined
def index_of(key: int) -> int:
    return INDEX_MASK - (key & INDEX_MASK)
