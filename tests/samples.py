"""Seeded inputs that several test files use."""

import numpy as np
import pandas as pd

from gpusel.selectors import METHODS

UNPAIRED = {name: make for name, make in METHODS.items() if name != "paired-t"}
"""The methods that need no groups. The paired t has its own tests of leaks and devices."""

B = np.array([0.0, 1, 2, 3, 2, 3, 4, 5])
"""One feature with F = 4.8, p = 0.070988 and r = 2/3 against HALVES."""
HALVES = np.repeat([0, 1], 4)


def classes(n=40, p=60, k=2, seed=0, effect=1.0, missing=0.0):
    """Columns of varied location and scale, of which the first eight differ between `k` unequal classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (k + 1) % k)
    X = rng.standard_normal((n, p))
    X[:, :8] += effect * rng.standard_normal((k, min(p, 8)))[y]
    X = X * rng.uniform(0.5, 3, p) + rng.uniform(20, 30, p)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def standardized(X, by=None):
    """Mean imputation and then scaling, both fitted on `by`."""
    by = X if by is None else by
    mean = np.nanmean(by, axis=0)
    return np.nan_to_num(X - mean) / np.nan_to_num(by - mean).std(axis=0)


def assert_same_study(found, expected):
    assert found.fold_panels == expected.fold_panels
    assert found.panel == expected.panel
    assert found.summary["permutation"] == expected.summary["permutation"]
    for table in "curves", "ranking", "predictions":
        pd.testing.assert_frame_equal(getattr(found, table), getattr(expected, table), atol=1e-5)
