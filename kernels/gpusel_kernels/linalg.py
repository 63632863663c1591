"""Dense linear algebra within one job, on the leading n × n corner of a scratch matrix."""

import math

from gpusel_kernels.compiler import Array, routine
from gpusel_kernels.lanes import barrier, lane, width
from gpusel_kernels.vectors import add_rows, add_scaled, copy, dot, dot_rows

PIVOTS = 16


@routine
def add_outer(matrix: Array, factor: float, vector: Array, n: int) -> None:
    barrier()
    for i in range(n):
        add_scaled(matrix[i], factor * vector[i], vector, n)
    barrier()


@routine
def _eliminate(matrix: Array, i: int, first: int, last: int, n: int, factors: Array) -> None:
    """Take the finished pivot rows `first` to `last` out of row i."""
    row = matrix[i]
    barrier()
    for k in range(first + lane(), last, width()):
        factors[k], row[k] = -row[k], 0.0
    barrier()
    add_rows(row, factors, matrix, first, last, n)


@routine
def invert(matrix: Array, n: int, spare: Array) -> None:
    """Invert a positive definite matrix in place by Gauss and Jordan, a few pivots to a pass over it."""
    for first in range(0, n, PIVOTS):
        last = min(first + PIVOTS, n)
        for k in range(first, last):
            barrier()
            row, factor = matrix[k], 1.0 / matrix[k, k]
            barrier()
            for j in range(lane(), n, width()):
                row[j] = factor * (row[j] if j != k else 1.0)
            for i in range(first, last):
                if i != k:
                    _eliminate(matrix, i, k, k + 1, n, spare)
        for i in range(n):
            if not first <= i < last:
                _eliminate(matrix, i, first, last, n, spare)
    barrier()
    # The rank-one updates that follow rely on exact symmetry.
    for i in range(n):
        for j in range(lane(), i, width()):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])
    barrier()


@routine
def drop_from_inverse(inverse: Array, n: int, gone: int, spare: Array) -> None:
    """Turn `inverse` into that of the matrix without variable `gone`, whose place the last one takes."""
    barrier()
    pivot = inverse[gone, gone]
    copy(spare, inverse[gone], n)
    add_outer(inverse, -1.0 / pivot, spare, n)
    copy(inverse[gone], inverse[n - 1], n)
    barrier()
    for i in range(lane(), n, width()):
        inverse[i, gone] = inverse[i, n - 1]
    barrier()


@routine
def update_inverse(inverse: Array, n: int, sign: float, vector: Array, solved: Array, least: float) -> float:
    """Follow the addition of sign · vector · vectorᵀ to the matrix, and return its determinant's factor.

    If that is below `least`, nothing is changed. `solved` gets the old inverse times the vector.
    """
    barrier()
    dot_rows(solved, inverse, n, vector, n)
    factor = 1.0 + sign * dot(vector, solved, n)
    if factor >= least:
        add_outer(inverse, -sign / factor, solved, n)
    return factor


@routine
def extend_inverse(inverse: Array, n: int, column: Array, own: float, spare: Array, least: float) -> float:
    """Add a variable, given its products with the others and itself. Its pivot is raised to `least`."""
    barrier()
    dot_rows(spare, inverse, n, column, n)
    pivot = max(own - dot(column, spare, n), least)
    for a in range(lane(), n + 1, width()):
        inverse[a, n] = inverse[n, a] = 0.0
    if lane() == 0:
        spare[n] = -1.0
    add_outer(inverse, 1.0 / pivot, spare, n + 1)
    return pivot


@routine
def _rotate(first: Array, second: Array, cosine: float, sine: float) -> None:
    for i in range(first.shape[0]):
        first[i], second[i] = cosine * first[i] - sine * second[i], sine * first[i] + cosine * second[i]


@routine
def lone_eigen(matrix: Array, vectors: Array) -> None:
    """Diagonalise a small symmetric matrix by Jacobi rotations, in one lane. `vectors` gets them as rows."""
    n = matrix.shape[0]
    for a in range(n):
        for b in range(n):
            vectors[a, b] = 1.0 if a == b else 0.0
    for _ in range(60):
        settled = True
        for a in range(n):
            for b in range(a):
                if abs(matrix[a, b]) <= 1e-16 * (abs(matrix[a, a]) + abs(matrix[b, b])):
                    continue
                settled = False
                ratio = (matrix[b, b] - matrix[a, a]) / (2.0 * matrix[a, b])
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1.0 + ratio * ratio))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                _rotate(matrix[a], matrix[b], cosine, cosine * tangent)
                _rotate(matrix[:, a], matrix[:, b], cosine, cosine * tangent)
                _rotate(vectors[a], vectors[b], cosine, cosine * tangent)
                matrix[a, b] = matrix[b, a] = 0.0
        if settled:
            return
