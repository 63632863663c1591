"""Small inputs that other tools get wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusel
from gpusel.selectors import SIRRFE, Anova, Ridge
from samples import HALVES, UNPAIRED, B, classes

NAN = np.nan
LABEL_AWARE = [name for name in UNPAIRED if name != "variance"]


@pytest.mark.parametrize("x", [B + 10_000, 0.9375 + B / 16_384])
def test_float32_far_from_zero(x, device):
    X = x.astype(np.float32)[:, None]
    row = gpusel.rank(X, HALVES, "anova", device=device).iloc[0]
    assert row["statistic"] == pytest.approx(4.8, rel=1e-12)
    assert row["p_value"] == pytest.approx(0.070988, abs=1e-6)
    assert gpusel.rank(X, HALVES, "pearson", device=device)["statistic"].iloc[0] == pytest.approx(2 / 3)


def test_tight_float32_noise_has_the_float64_order(device):
    X = np.random.default_rng(0).normal(0.95, 0.002, (300, 2000)).astype(np.float32)
    y = np.arange(300) % 2
    table = gpusel.rank(X, y, "anova", device=device)
    t = stats.ttest_ind(X[y == 0].astype(float), X[y == 1].astype(float)).statistic
    assert table["statistic"].min() >= 0
    assert table.index.tolist() == np.argsort(-np.abs(t), kind="stable").tolist()


@pytest.mark.parametrize("method", UNPAIRED)
def test_constant_and_empty_columns_rank_last(method, device):
    X = np.column_stack([np.full(8, 0.9), np.full(8, NAN), B, B[::-1] ** 2]).astype(np.float32)
    assert gpusel.rank(X, HALVES, method, device=device).index[2:].tolist() == [0, 1]


@pytest.mark.parametrize("method", LABEL_AWARE)
def test_a_copy_of_the_label_ranks_first(method, device):
    assert gpusel.rank(np.column_stack([B, HALVES]), HALVES, method, device=device).index[0] == 1


def test_p_values_keep_their_order_past_underflow(device):
    y, residuals = np.repeat([0, 1], 200), np.tile([-1.0, 1.0], 200)
    table = gpusel.rank(np.column_stack([residuals + 20 * y, residuals + 40 * y]), y, "anova", device=device)
    assert table.index.tolist() == [1, 0]
    np.testing.assert_allclose(table["statistic"], [159_200, 39_800])
    np.testing.assert_allclose(table["log10_p"], [-519.423, -400.256], atol=1e-3)


@pytest.mark.parametrize("method", UNPAIRED)
@pytest.mark.parametrize("k", [1, 2])
def test_ties_go_to_the_earlier_column(method, k, device):
    selector = UNPAIRED[method](k=k, device=device).fit(np.column_stack([B, B, B]), HALVES)
    assert selector.order_.tolist() == list(range(k))


def test_chi2_refuses_negative_values(device):
    with pytest.raises(gpusel.InputError, match=r"feature 'low'.*anova"):
        gpusel.rank(pd.DataFrame({"fine": B, "low": B - 3}), HALVES, "chi2", device=device)


@pytest.mark.parametrize(("method", "t", "p"), [("ttest", 3.87298, 0.011725), ("welch", 4.04145, 0.010077)])
def test_a_missing_value_is_skipped(method, t, p, device):
    row = gpusel.rank(np.array([[1, 2, 3, NAN, 4, 5, 6, 7]]).T, HALVES, method, device=device).iloc[0]
    assert (row["statistic"], row["p_value"]) == pytest.approx((t, p), rel=1e-4)


@pytest.mark.parametrize("method", ["ttest", "welch", "anova", "chi2", "pearson"])
def test_untestable_probes_are_last_and_leave_q_values_alone(method, device):
    good = np.column_stack([B, B**2, B[::-1] % 4])
    bad = np.column_stack([np.full(8, NAN), np.where(HALVES, B, NAN), np.r_[1, np.full(7, NAN)]])
    table = gpusel.rank(np.hstack([bad, good]), HALVES, method, device=device)
    assert table.index[3:].tolist() == [0, 1, 2]
    assert table.iloc[3:].drop(columns="rank").isna().all(axis=None)
    np.testing.assert_allclose(table["q_value"][:3], gpusel.rank(good, HALVES, method)["q_value"])


def test_welch_with_one_constant_class():
    x = np.array([3.0, 3, 3, 3, 2, 5, 6, 9])
    row = gpusel.rank(x[:, None], HALVES, "welch").iloc[0]
    assert (row["statistic"], row["p_value"]) == pytest.approx(tuple(stats.ttest_1samp(x[4:], 3)))


@pytest.mark.parametrize("p", [10, 200])
@pytest.mark.parametrize("selector", [Ridge(alpha=0), SIRRFE()], ids=str)
def test_duplicate_samples_leave_no_nan(selector, p, device):
    X, y = classes(20, p)
    table = gpusel.rank(np.vstack([X, X[:5]]), np.r_[y, 1 - y[:5]], selector, device=device)
    assert np.isfinite(table["score"]).all()
    assert sorted(table.index) == list(range(p))


def test_a_class_of_one_is_named_early():
    with pytest.raises(gpusel.InputError, match="Class 'rare' has only 1 sample"):
        gpusel.rank(np.eye(6), ["common"] * 5 + ["rare"], Anova())
