"""The array API check for the selectors that need groups, or that have no name of their own."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpu.test_strict import Strict, assert_same_study
from gpusel.selectors import DRPT, SIR, Anova, Subsampled
from samples import classes


@pytest.mark.parametrize("holds", [True, False], ids=["resident", "streamed"])
@pytest.mark.parametrize(
    "method",
    [
        "paired-t",
        Subsampled(DRPT(variant="published", cv=2), n_subsamples=2),
        Subsampled(Anova(k=5), n_subsamples=3, n_best=2, repeats=1),
    ],
    ids=["paired-t", "frequent", "best"],
)
def test_studies_use_only_the_adapter(method, holds):
    X, _ = classes(32, 60, missing=0.02)
    assert_same_study(X, np.arange(32) % 2, Strict(holds), method=method, groups=np.arange(32) // 2)


@pytest.mark.parametrize(("method", "continuous"), [("wilcoxon", False), ("mi", True), ("paired-t", True)])
def test_rank_with_subjects_uses_only_the_adapter(method, continuous):
    X, y = classes(24, 300, missing=0.05)
    y, groups = y + np.linspace(0, 1, 24) * continuous, np.arange(24) // 3
    found, expected = (gpusel.rank(X, y, method, groups=groups, device=d) for d in (Strict(), "cpu"))
    pd.testing.assert_frame_equal(found, expected)


def test_sir_uses_only_the_adapter():
    X, y = classes(k=3, missing=0.02)
    found, expected = (SIR(device=d).fit_transform(X, y) for d in (Strict(), "cpu"))
    np.testing.assert_allclose(found, expected)
