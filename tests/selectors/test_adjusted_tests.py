"""Tests with covariates and family-wise p-values, against plain least squares and a plain loop."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gpusel
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.selectors import TTest
from samples import HALVES, classes


def residual(x, design):
    return x - design @ np.linalg.lstsq(design, x)[0]


def f_test(x, reduced, added):
    seen = ~np.isnan(x)
    designs = reduced[seen], np.column_stack([reduced, added])[seen]
    (before, after), ranks = (
        [np.sum(residual(x[seen], d) ** 2) for d in designs],
        [np.linalg.matrix_rank(d) for d in designs],
    )
    df = ranks[1] - ranks[0], seen.sum() - ranks[1]
    return stats.f.sf((before - after) / df[0] / (after / df[1]), *df)


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([0, 0.1]), st.booleans())
def test_covariates_enter_a_linear_model(seed, k, missing, continuous):
    X, y = classes(48, 12, k, seed, missing=missing)
    rng = np.random.default_rng(seed + 1)
    sheet = pd.DataFrame({"age": 1e4 + rng.normal(y), "site": rng.permutation(list("abc") * 16)})
    reduced = pd.get_dummies(sheet.assign(age=sheet["age"] - 1e4)).to_numpy(float)
    y = y + rng.random(48) if continuous else y
    added = y if continuous else np.eye(k)[y]
    found = gpusel.rank(X, y, "anova", covariates=sheet).sort_index()
    np.testing.assert_allclose(found["p_value"], [f_test(x, reduced, added) for x in X.T], rtol=1e-7)


def test_a_batch_effect_is_no_class_effect():
    batch = np.array([0, 0, 0, 1, 0, 1, 1, 1])
    X = (5 * batch + np.array([1.0, -1, 0, 0, 0, 1, -1, 0]))[:, None]
    assert gpusel.rank(X, HALVES)["statistic"].iloc[0] > 1
    assert gpusel.rank(X, HALVES, covariates=batch)["statistic"].iloc[0] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("method", ["welch", "chi2", "wilcoxon"])
def test_a_test_that_is_no_linear_model_gets_residuals(method):
    (X, y), age = classes(), np.sin(np.arange(40))
    adjusted = residual(X, np.column_stack([np.ones(40), age])) + X.mean(axis=0)
    pd.testing.assert_frame_equal(gpusel.rank(X, y, method, covariates=age), gpusel.rank(adjusted, y, method))


def step_down(observed, shuffled):
    order = np.argsort(observed, kind="stable")
    best = np.minimum.accumulate(shuffled[:, order[::-1]], axis=1)[:, ::-1]
    counts = (best <= observed[order] * (1 + 1e-9)).sum(axis=0)
    return np.maximum.accumulate((1 + counts) / (1 + len(shuffled)))[np.argsort(order)]


@pytest.mark.parametrize(
    ("method", "k", "missing", "paired"),
    [
        ("ttest", 2, 0, False),
        ("ttest", 2, 0.1, False),
        ("anova", 3, 0.05, False),
        ("ttest", 2, 0, True),
        ("paired-t", 2, 0.05, True),
        ("welch", 2, 0.05, False),
        ("chi2", 3, 0, False),
        ("wilcoxon", 2, 0, False),
    ],
)
def test_family_wise_p_values_equal_a_plain_loop(method, k, missing, paired, device):
    X, y = classes(24, 700, k, missing=missing, effect=2)
    rows, groups = np.arange(24), np.arange(24) // 2 if paired else None
    y = rows % 2 if paired else y

    def p_values(labels):
        return gpusel.rank(X, labels, method, groups=groups).sort_index()["p_value"].to_numpy()

    shuffled = np.array([p_values(y[shuffled_codes(rows, groups, 3, job)]) for job in range(60)])
    found = gpusel.rank(X, y, method, groups=groups, permutations=60, seed=3, device=device).sort_index()
    np.testing.assert_allclose(found["fwer_p"], step_down(p_values(y), shuffled))
    assert found["fwer_p"].min() < 1


@pytest.mark.parametrize("method", ["ttest", "moderated"])
def test_the_family_wise_error_holds_under_confounding(method):
    y, errors = np.arange(30) % 2, {"adjusted": 0, "not": 0}
    for seed in range(150):
        rng = np.random.default_rng(seed)
        age = rng.normal(1.5 * y)
        X = rng.standard_normal((30, 200)) + np.outer(age, rng.standard_normal(200))
        for name, covariates in ("adjusted", age), ("not", None):
            table = gpusel.rank(X, y, method, covariates=covariates, permutations=39, seed=seed)
            errors[name] += table["fwer_p"].min() <= 0.1
    # 15 are expected, with an SD of 3.7.
    assert 5 <= errors["adjusted"] <= 25
    assert errors["not"] > 100


def test_a_fitted_test_has_them_too():
    X, y = classes()
    expected = gpusel.rank(X, y, permutations=50, seed=2).sort_index()["fwer_p"]
    np.testing.assert_array_equal(TTest(permutations=50, random_state=2).fit(X, y).fwer_pvalues_, expected)
    assert "fwer_p" not in gpusel.rank(X, y, "anova:10,ttest", permutations=50)
    with pytest.raises(gpusel.InputError, match="needs a test"):
        gpusel.rank(X, y, "ridge", permutations=50)
