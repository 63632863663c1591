"""Univariate statistics from class moments, for one tile of columns.

`classes[c]` holds class c's rows COUNT, MEAN and SQUARES (the sum of squared deviations). A statistic
is left in `pool[STRENGTH]`, −∞ where the column is untestable, with its error degrees of freedom
in `pool[FREEDOM]`.
"""

import math

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.lanes import lane, width
from gpusel_kernels.vectors import fill

MOMENTS, FISHER, WELCH, CHI2, VARIANCE = range(5)

COUNT, MEAN, SQUARES, SHIFT = range(4)
WITHIN, FEWEST, STRENGTH, FREEDOM = range(3, 7)
POOL_ROWS = 7


@inlined
def merge_into(pool: Array, j: int, weight: float, mean: float, squares: float) -> None:
    """Chan's update, in which no large terms cancel."""
    merged = pool[COUNT, j] + weight
    share = weight / (merged if merged > 0.0 else 1.0)
    gap = mean - pool[MEAN, j]
    pool[SQUARES, j] += squares + gap * gap * pool[COUNT, j] * share
    pool[MEAN, j] += gap * share
    pool[COUNT, j] = merged


@routine
def clear(pool: Array, n: int) -> None:
    for j in range(lane(), n, width()):
        pool[COUNT, j] = pool[MEAN, j] = pool[SQUARES, j] = 0.0


@routine
def _pool_classes(classes: Array, pool: Array, n: int) -> None:
    """Leave the between-class sum of squares in SQUARES, and the smallest class count in FEWEST."""
    clear(pool, n)
    fill(pool[WITHIN], 0.0, n)
    fill(pool[FEWEST], math.inf, n)
    for c in range(classes.shape[0]):
        one = classes[c]
        for j in range(lane(), n, width()):
            count = one[COUNT, j]
            merge_into(pool, j, count, one[MEAN, j], 0.0)
            pool[WITHIN, j] += one[SQUARES, j]
            pool[FEWEST, j] = count if count < pool[FEWEST, j] else pool[FEWEST, j]


@routine
def _welch(classes: Array, pool: Array, n: int) -> None:
    """Welch's (1951) F, which for two classes is the square of his t."""
    k = classes.shape[0]
    for j in range(lane(), n, width()):
        # A floor on class variances keeps a constant class's weight finite.
        pool[STRENGTH, j] = 1e-100 * (pool[SQUARES, j] + pool[WITHIN, j])
        pool[FREEDOM, j] = 0.0
    clear(pool, n)
    for c in range(k):
        one = classes[c]
        for j in range(lane(), n, width()):
            count, squares = one[COUNT, j], one[SQUARES, j] + pool[STRENGTH, j]
            one[SHIFT, j] = count * (count - 1.0) / squares
            merge_into(pool, j, one[SHIFT, j], one[MEAN, j], 0.0)
    for c in range(k):
        one = classes[c]
        for j in range(lane(), n, width()):
            rest = 1.0 - one[SHIFT, j] / pool[COUNT, j]
            pool[FREEDOM, j] += rest * rest / (one[COUNT, j] - 1.0)
    for j in range(lane(), n, width()):
        spread = pool[FREEDOM, j] / (k * k - 1.0)
        f = pool[SQUARES, j] / ((k - 1.0) * (1.0 + 2.0 * (k - 2.0) * spread))
        f = f if pool[WITHIN, j] > 0.0 else math.inf
        testable = (pool[FEWEST, j] > 1.0) & (pool[STRENGTH, j] > 0.0)
        pool[STRENGTH, j] = f if testable else -math.inf
        pool[FREEDOM, j] = 1.0 / (3.0 * spread)


@routine
def compute_statistic(kind: int, classes: Array, pool: Array, n: int) -> None:
    _pool_classes(classes, pool, n)
    if kind == WELCH:
        _welch(classes, pool, n)
        return
    k = classes.shape[0]
    for j in range(lane(), n, width()):
        between, within, df = pool[SQUARES, j], pool[WITHIN, j], pool[COUNT, j] - k
        if kind == FISHER:
            top, bottom = between * df, within * (k - 1.0)
        elif kind == CHI2:
            top, bottom = between, pool[MEAN, j]
        else:
            top, bottom = within, df
        testable = (pool[FEWEST, j] > 0.0) & (between + within > 0.0) & ((df > 0.0) | (kind == CHI2))
        strength = top / bottom
        pool[STRENGTH, j] = strength if testable else -math.inf
        pool[FREEDOM, j] = math.inf if kind == CHI2 else df
