import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import gpusel


def test_betas_are_bimodal_float32_and_repeatable():
    data = gpusel.simulate(30, 9000)
    counts = np.histogram(data.X, bins=5, range=(0, 1))[0]
    assert set(data.X.dtypes) == {np.dtype("float32")}
    assert counts.sum() == data.X.size
    assert min(counts[0], counts[4]) > 3 * counts[2]
    assert data.X.equals(gpusel.simulate(30, 9000).X)
    assert not data.X.equals(gpusel.simulate(30, 9000, seed=1).X)


def test_blocks_are_correlated_within_and_not_between():
    r = np.corrcoef(logit(gpusel.simulate(2000, 16, n_markers=0, correlation=0.6).X).T)
    assert r[:8, :8][np.triu_indices(8, 1)].mean() == pytest.approx(0.6, abs=0.04)
    assert r[:8, 8:].mean() == pytest.approx(0, abs=0.05)


def test_markers_move_up_and_down_by_the_effect():
    data = gpusel.simulate(4000, 40, n_markers=4, effect=1.0, class_shares=[3, 1])
    M, case = logit(data.X), data.y == "case"
    shift = (M[case].mean() - M[~case].mean()) / M[~case].std()
    assert case.sum() == 1000
    np.testing.assert_allclose(shift[data.markers], [1, -1, 1, -1], atol=0.15)
    assert shift.drop(data.markers).abs().max() < 0.15


def test_pairs_batches_and_missing_values():
    data = gpusel.simulate(400, 300, n_markers=0, paired=True, missing_rate=0.1)
    assert (pd.crosstab(data.samples["subject"], data.y) == 1).all(axis=None)
    assert data.X.isna().mean(axis=None) == pytest.approx(0.1, abs=0.01)
    M = logit(data.X).reset_index(drop=True)
    assert M[::2].reset_index(drop=True).corrwith(M[1::2].reset_index(drop=True)).mean() == pytest.approx(
        0.5, abs=0.05
    )
    data = gpusel.simulate(200, 300, n_markers=0, n_batches=3)
    assert (gpusel.rank(data.X, data.samples["batch"], "anova")["q_value"] < 0.05).mean() > 0.5
