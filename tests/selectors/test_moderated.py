"""Against limma's stored answers, which data/limma.R made."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.selectors import Moderated

DATA = Path(__file__).parent / "data"
ANSWERS = pd.read_csv(DATA / "limma_answers.csv")
SAMPLES = pd.read_csv(DATA / "limma_samples.csv")


@pytest.mark.parametrize("design", ANSWERS["design"].unique())
def test_equals_limma(design, device):
    values, outcome, covariates, paired = design.split("/")
    X, y = pd.read_csv(DATA / f"limma_{values}.csv").to_numpy(), SAMPLES[outcome]
    given = {
        "covariates": SAMPLES[covariates.split("+")] if covariates else None,
        "groups": SAMPLES["pair"] if paired else None,
    }
    table = gpusel.rank(X, y, "moderated", device=device, **given).sort_index()
    expected = ANSWERS[ANSWERS["design"] == design].reset_index()
    # limma gives a constant feature a statistic of rounding errors.
    varies = (pd.DataFrame(X).nunique() > 1).to_numpy()
    assert table["p_value"][~varies].isna().all()
    for column in "statistic", "p_value":
        np.testing.assert_allclose(table[column][varies], expected[column][varies], rtol=1e-6, atol=1e-12)
    fitted = Moderated(device=device).fit(X, y, **given)
    assert fitted.prior_df_ == pytest.approx(expected["prior_df"][0], rel=1e-6)
    assert fitted.prior_variance_ == pytest.approx(expected["prior_variance"][0], rel=1e-6)


def test_two_features_are_not_moderated():
    X, y = np.random.default_rng(0).random((12, 2)), np.arange(12) % 2
    pd.testing.assert_frame_equal(gpusel.rank(X, y, "moderated"), gpusel.rank(X, y, "ttest"))
