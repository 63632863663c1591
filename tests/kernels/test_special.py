import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusel.core.device import CPU
from gpusel.selectors.significance import evidence
from gpusel_kernels.special import decay

mpmath.mp.dps = 60
statistics = st.floats(-8, 7).map(lambda exponent: 10.0**exponent)


def minus_log10_p(statistic, df1, df2):
    return evidence(CPU, np.array([statistic]), df1, np.array([df2], float))[0]


@given(statistics, st.integers(1, 30), st.floats(1, 3000))
def test_f_tail_equals_high_precision(f, df1, df2):
    x = mpmath.mpf(df2) / (mpmath.mpf(df2) + mpmath.mpf(f) * df1)
    exact = mpmath.betainc(df2 / 2, df1 / 2, 0, x, regularized=True)
    assert minus_log10_p(f, df1, df2) == pytest.approx(float(-mpmath.log10(exact)), rel=1e-9, abs=1e-40)


@pytest.mark.parametrize("df", [1, 2, 3, 8, 45])
def test_chi2_tail_equals_high_precision(df):
    for chi2 in [*np.geomspace(1e-6, 1e7, 30), df + 1.99, df + 2.01]:
        exact = mpmath.gammainc(df / 2, chi2 / 2, mpmath.inf, regularized=True)
        assert minus_log10_p(chi2, df, np.inf) == pytest.approx(
            float(-mpmath.log10(exact)), rel=1e-10, abs=1e-40
        )


@given(statistics, st.integers(1, 30), st.floats(1, 500), st.floats(1.01, 20))
def test_more_degrees_of_freedom_never_give_less_evidence(f, df1, df2, factor):
    # Ranking relies on this to skip the p-values of weak features.
    f = max(f, 1.0) if df1 > 2 else f
    assert minus_log10_p(f, df1, df2) <= minus_log10_p(f, df1, df2 * factor) * (1 + 1e-11)


@given(st.floats(0, 700))
def test_decay_is_the_exponential(x):
    assert decay(x) == pytest.approx(np.exp(-x), rel=2e-13, abs=0)
