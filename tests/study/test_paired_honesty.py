"""The leak test for the selectors that need pairs, or that have no name of their own."""

import numpy as np
import pytest

import gpusel
from gpusel.selectors import DRPT, Anova, Subsampled
from samples import classes

ROWS = np.arange(36)
SPLITS = [(ROWS[fold != ROWS // 2 % 3], ROWS[fold == ROWS // 2 % 3]) for fold in range(3)]


@pytest.mark.parametrize(
    "method",
    [
        "paired-t",
        Subsampled(DRPT(variant="published", cv=2), n_subsamples=3),
        Subsampled(Anova(k=5), n_subsamples=4, n_best=2, repeats=1),
    ],
    ids=["paired-t", "frequent", "best"],
)
def test_changing_a_test_fold_leaves_its_panel_unchanged(method, device):
    X, y, test = classes(36, 80, missing=0.03)[0], ROWS % 2, SPLITS[1][1]
    changed_X, changed_y = X.copy(), y.copy()
    changed_y[test] = 1 - y[test]
    changed_X[test] = np.random.default_rng(0).random((12, 80)) * 1e6 * (1 + changed_y[test, None])
    options = {"cv": SPLITS, "inner_cv": 2, "max_size": 5, "groups": ROWS // 2, "device": device}
    before, after = (gpusel.discover(A, b, method, **options) for A, b in ((X, y), (changed_X, changed_y)))
    assert before.fold_panels[1] == after.fold_panels[1]
    assert before.fold_panels[0] != after.fold_panels[0]
