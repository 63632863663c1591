"""The univariate tests against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_selection import chi2

import gpusel
from gpusel.selectors import METHODS, Anova, TTest
from samples import classes


def by_class(test, **options):
    return lambda x, y: test(*(x[y == c] for c in np.unique(y)[::-1]), **options)


def slope_t(x, y):
    fit = stats.linregress(y, x)
    return fit.slope / fit.stderr, fit.pvalue


def welch_anova(x, y):
    n, mean, variance = pd.Series(x).groupby(y).agg(["count", "mean", "var"]).to_numpy().T
    k, w = len(n), n / variance
    spread = ((1 - w / w.sum()) ** 2 / (n - 1)).sum() / (k * k - 1)
    f = (w * (mean - np.average(mean, weights=w)) ** 2).sum() / (k - 1) / (1 + 2 * (k - 2) * spread)
    return f, stats.f.sf(f, k - 1, 1 / (3 * spread))


REFERENCES = [
    ("ttest", 2, by_class(stats.ttest_ind)),
    ("welch", 2, by_class(stats.ttest_ind, equal_var=False)),
    ("welch", 4, welch_anova),
    ("anova", 2, by_class(stats.f_oneway)),
    ("anova", 4, by_class(stats.f_oneway)),
    ("ttest", 3, by_class(stats.f_oneway)),
    ("pearson", 2, stats.pearsonr),
    ("pearson", 3, stats.pearsonr),
    ("chi2", 2, lambda x, y: np.ravel(chi2(x[:, None], y))),
    ("chi2", 4, lambda x, y: np.ravel(chi2(x[:, None], y))),
    ("pearson", None, stats.pearsonr),
    ("ttest", None, slope_t),
]


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(("method", "k", "reference"), REFERENCES)
def test_statistics_equal_the_reference(method, k, reference, missing, device):
    X, y = classes(50, 40, k or 2, missing=missing)
    y = y if k else y + np.random.default_rng(1).random(50)
    statistic, p = np.array([tuple(reference(x[~np.isnan(x)], y[~np.isnan(x)])) for x in X.T]).T
    table = gpusel.rank(X, y, method, device=device)
    assert table.index.tolist() == np.argsort(p).tolist()
    assert table["rank"].tolist() == list(range(1, 41))
    expected = [statistic, p, np.log10(p), stats.false_discovery_control(p), -np.log10(p)]
    found = table.sort_index()[["statistic", "p_value", "log10_p", "q_value", "score"]]
    np.testing.assert_allclose(found.T, expected, rtol=1e-8)
    selector = METHODS[method](k=7, device=device).fit(X, y)
    assert selector.order_.tolist() == table.index[:7].tolist()
    np.testing.assert_allclose([selector.scores_, selector.pvalues_], [np.abs(statistic), p], rtol=1e-8)


def test_variance_skips_missing_values_and_needs_no_labels(device):
    X, _ = classes(missing=0.1)
    table = gpusel.rank(X, method="variance", device=device)
    np.testing.assert_allclose(table["score"], np.sort(np.nanvar(X, axis=0, ddof=1))[::-1])


def test_pearson_of_named_classes_is_the_correlation_ratio():
    X, y = classes(k=3)
    fitted = pd.DataFrame(X).groupby(y).transform("mean")
    table = gpusel.rank(X, np.array(["a", "b", "c"])[y], "pearson").sort_index()
    np.testing.assert_allclose(table["statistic"], np.sqrt(fitted.var(ddof=0) / X.var(axis=0)))


def test_the_sign_is_the_positive_class_minus_the_other():
    X, y = classes()
    expected = stats.ttest_ind(X[y == 1], X[y == 0]).statistic
    labels = np.array(["control", "case"])[y]
    np.testing.assert_allclose(gpusel.rank(X, labels).sort_index()["statistic"], expected)
    np.testing.assert_allclose(
        gpusel.rank(X, labels, positive="control").sort_index()["statistic"], -expected
    )


@given(
    st.integers(0, 10**6), st.sampled_from(["ttest", "welch", "chi2"]), st.integers(2, 5), st.integers(1, 200)
)
def test_the_best_k_lead_the_whole_table_when_degrees_of_freedom_vary(seed, method, n_classes, k):
    X, y = classes(24, 1500, n_classes, seed, missing=0.3)
    assert METHODS[method](k=k).fit(X, y).order_.tolist() == gpusel.rank(X, y, method).index[:k].tolist()


def test_q_values_count_the_features_that_an_earlier_test_removed():
    X, y = classes(40, 500, effect=0)
    chained, alone = gpusel.rank(X, y, [Anova(k=10), TTest()]), gpusel.rank(X, y, TTest(k=10))
    assert chained.index.equals(alone.index)
    assert (chained["q_value"] >= alone["q_value"] - 1e-12).all()
