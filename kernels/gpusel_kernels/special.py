"""Special functions: an exponential that vectorises, and tail probabilities that never underflow."""

import math

import numpy as np

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers

TILE = 2048
MAX_TERMS = 100_000
PRECISION = 1e-13
LN2 = math.log(2.0)
LN10 = math.log(10.0)


@inlined
def decay(x: float) -> float:
    """exp(−x) for x ≥ 0, to 1e-13. A call to the C library would stop the loop from vectorising."""
    x = x if x < 700.0 else 700.0
    halvings = int(x * (1 / LN2) + 0.5)
    r = halvings * LN2 - x
    tail = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r / 39916800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * tail)))))
    return series * np.int64((1023 - halvings) << 52).view(np.float64)


@routine
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction (DLMF 8.17.22), by forward recurrence."""
    top_before, bottom_before = 1.0, 1.0
    top, bottom = 1.0, 1.0 - (a + b) * x / (a + 1.0)
    m = 1.0
    while m < MAX_TERMS:
        middle = a + 2.0 * m
        shared = x / ((middle - 1.0) * middle * (middle + 1.0))
        even = m * (b - m) * (middle + 1.0) * shared
        odd = -(a + m) * (a + b + m) * (middle - 1.0) * shared
        top_before, bottom_before = top + even * top_before, bottom + even * bottom_before
        top, bottom = top_before + odd * top, bottom_before + odd * bottom
        if abs(top * bottom_before - top_before * bottom) <= PRECISION * abs(top * bottom_before):
            break
        if abs(bottom) < 1e-100:
            top, top_before = top * 1e100, top_before * 1e100
            bottom, bottom_before = bottom * 1e100, bottom_before * 1e100
        m += 1.0
    return top / bottom


@routine
def _log_f_tail(f: float, df1: float, df2: float, log_beta: float) -> float:
    a, b = 0.5 * df2, 0.5 * df1
    ratio = f * df1 / df2
    x = 1.0 / (1.0 + ratio)
    log_front = b * math.log(ratio) + (a + b) * math.log(x) - log_beta
    if x * (a + b + 2.0) < a + 1.0:
        return log_front + math.log(_beta_fraction(a, b, x) / a)
    return math.log1p(-math.exp(log_front) * _beta_fraction(b, a, ratio * x) / b)


@routine
def _log_chi2_tail(chi2: float, df: float) -> float:
    """From the incomplete gamma function's series (DLMF 8.7.1) or continued fraction (8.9.2)."""
    a, x = 0.5 * df, 0.5 * chi2
    log_front = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1.0:
        term = series = 1.0 / a
        while term > PRECISION * series:
            a += 1.0
            term *= x / a
            series += term
        return math.log1p(-math.exp(log_front) * series)
    fraction = 0.0
    for m in range(int(20.0 + 100.0 / math.sqrt(x) + a), 0, -1):
        fraction = m * (a - m) / (x + 2.0 * m + 1.0 - a + fraction)
    return log_front - math.log(x + 1.0 - a + fraction)


@Kernel
def tail_evidence(crew: Crew, statistic: Array, df1: float, df2: Array, out: Array) -> None:
    """out = −log₁₀ P(F ≥ statistic), or that of χ² on `df1` where `df2` is infinite.

    Zero, infinite and negative (untestable) statistics pass through.
    """
    known_df2, log_beta = -1.0, 0.0
    for start in range(worker(crew) * TILE, out.shape[0], workers(crew) * TILE):
        for i in range(start + lane(), min(start + TILE, out.shape[0]), width()):
            value, df = statistic[i], df2[i]
            if not 0.0 < value < math.inf:
                out[i] = value
            elif df == math.inf:
                out[i] = -_log_chi2_tail(value, df1) / LN10
            else:
                if df != known_df2:
                    known_df2 = df
                    log_beta = math.lgamma(0.5 * df) + math.lgamma(0.5 * df1) - math.lgamma(0.5 * (df + df1))
                out[i] = -_log_f_tail(value, df1, df, log_beta) / LN10
