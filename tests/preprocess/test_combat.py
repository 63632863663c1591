"""Against sva's stored answers, which data/combat.R made."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.preprocess import ComBat

ANSWERS = pd.read_csv(Path(__file__).parent / "data/combat.csv")


@pytest.mark.parametrize("case", ["whole", "gappy", "lone"])
def test_equals_sva(case, device):
    rows = ANSWERS[ANSWERS["case"] == case]
    found = ComBat(device=device).fit_transform(rows.filter(like="given").to_numpy(), batch=rows["batch"])
    np.testing.assert_allclose(found, rows.filter(like="corrected"), rtol=1e-7)


def batches():
    rng, batch = np.random.default_rng(0), np.arange(120) % 3
    return rng.standard_normal((120, 200)) * (1 + batch[:, None]) + rng.normal(0, 4, (3, 200))[batch], batch


def test_a_new_sample_of_a_known_batch_is_corrected_alone():
    X, batch = batches()
    fitted = ComBat().fit(X[:90], batch=batch[:90])
    together = fitted.transform(X[90:], batch[90:])
    np.testing.assert_allclose(fitted.transform(X[95:96], batch[95:96]), together[5:6])
    assert np.std(together[::3].mean(axis=0) - together[1::3].mean(axis=0)) < 1.5


def test_a_new_batch_moves_to_the_training_means(caplog):
    X, batch = batches()
    old, new = batch < 2, batch == 2
    found = ComBat().fit(X[old], batch=batch[old]).transform(X[new], batch[new])
    assert np.abs(found.mean(axis=0) - X[old].mean(axis=0)).max() < 0.3
    assert "same mix of classes" in caplog.text


@pytest.mark.parametrize(
    ("batch", "message"), [(None, "needs each sample's batch"), ([1] * 120, "two batches")]
)
def test_it_needs_batches(batch, message):
    with pytest.raises(gpusel.InputError, match=message):
        ComBat().fit(batches()[0], batch=batch)
