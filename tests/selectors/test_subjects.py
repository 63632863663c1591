"""With groups, subjects are the unit of a test."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusel
from gpusel.selectors import TTest
from samples import classes


def linear_model_f(x, terms, blocks):
    seen = ~np.isnan(x)
    reduced = pd.get_dummies(blocks[seen]).to_numpy(float)
    full = np.hstack([reduced, terms[seen]])
    small, large = (((x[seen] - A @ np.linalg.lstsq(A, x[seen])[0]) ** 2).sum() for A in (reduced, full))
    df = seen.sum() - np.linalg.matrix_rank(full)
    f = (small - large) / terms.shape[1] / (large / df)
    return f, stats.f.sf(f, terms.shape[1], df)


@pytest.mark.parametrize("method", ["ttest", "welch"])
def test_pairs_give_the_paired_t(method, device):
    X, y, pairs = np.array([[10.0, 11, 20, 22, 30, 31, 40, 42]]).T, [0, 1] * 4, np.arange(8) // 2
    row = gpusel.rank(X, y, method, groups=pairs, device=device).iloc[0]
    assert row["statistic"] == pytest.approx(5.196, abs=1e-3)
    assert row["p_value"] == pytest.approx(0.013847, abs=1e-6)
    assert TTest(device=device).fit(X, y, groups=pairs).pvalues_[0] == pytest.approx(0.013847, abs=1e-6)


def test_replicates_are_averaged(device):
    X, _ = classes(60, 30, missing=0.1)
    subjects = np.arange(60) % 20
    means = pd.DataFrame(X).groupby(subjects).mean()
    found = gpusel.rank(X, subjects % 2, groups=subjects, device=device)
    pd.testing.assert_frame_equal(found, gpusel.rank(means.to_numpy(), np.arange(20) % 2))


def test_near_copies_give_no_false_discoveries():
    rng, subjects = np.random.default_rng(0), np.arange(60) // 3
    X = rng.standard_normal((20, 5000))[subjects] + 0.1 * rng.standard_normal((60, 5000))
    assert (gpusel.rank(X, subjects % 2)["q_value"] < 0.05).sum() > 400
    assert (gpusel.rank(X, subjects % 2, groups=subjects)["q_value"] < 0.05).sum() <= 1


@pytest.mark.parametrize("continuous", [False, True])
def test_subjects_that_span_classes_are_blocks_and_the_rest_are_one_more(continuous, device):
    X, _ = classes(42, 20, missing=0.1)
    rows = np.arange(42)
    y, subjects = np.sin(rows) if continuous else rows % 3, np.where(rows < 24, rows // 3, rows)
    terms = y[:, None] if continuous else np.eye(3)[y][:, 1:]
    expected = [linear_model_f(x, terms, subjects.clip(max=24)) for x in X.T]
    table = gpusel.rank(X, y, "anova", groups=subjects, device=device).sort_index()
    np.testing.assert_allclose(table[["statistic", "p_value"]], expected, rtol=1e-8)


def test_unpaired_samples_of_one_class_leave_the_paired_t_alone():
    X, _ = classes(30, 20)
    y, subjects = np.r_[np.zeros(10, int), np.ones(20, int)], np.r_[0:10, 0:20]
    table = gpusel.rank(X, y, groups=subjects).sort_index()
    np.testing.assert_allclose(table["statistic"], stats.ttest_rel(X[10:20], X[:10]).statistic)
