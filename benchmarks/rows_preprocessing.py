from functools import partial

import numpy as np
from scipy import stats
from sklearn import impute

from gpusel.preprocess import KNNImputer, MeanImputer, QuantileNormalizer, SampleZScore
from inputs import simulated, wide
from timing import Race, row

close = partial(np.allclose, atol=1e-4)


@row("Quantile normalisation, W", 2)
def quantile():
    X, _ = wide()

    target = np.sort(X, axis=1).mean(axis=0, dtype=float)

    def with_scipy():
        np.sort(X[:8], axis=1).mean(axis=0, dtype=float)
        return np.array([np.interp(stats.rankdata(x) - 1, np.arange(len(x)), target) for x in X[:8]])

    return Race(
        lambda: QuantileNormalizer(device="cpu").fit_transform(X),
        {"NumPy and SciPy": with_scipy},
        lambda ours, theirs: close(ours[:8], theirs),
        scale=len(X) / 8,
    )


@row("kNN imputation, 158 × 20,000, 1% missing", 2, KNNImputer, impute.KNNImputer, 20_000)
@row("Mean imputation, W, 1% missing", 2, MeanImputer, impute.SimpleImputer, 485_577)
def imputation(ours, theirs, n_features):
    X, _ = simulated(158, n_features, missing_rate=0.01)
    return Race(
        lambda: ours(device="cpu").fit_transform(X),
        {"scikit-learn": lambda: theirs().fit_transform(X)},
        # The peer's float32 distances swap a few near-tied neighbours.
        lambda a, b: np.isclose(a, b, atol=1e-4).mean() > 0.9999,
    )


@row("Z-score per sample, W", 2)
def zscore():
    X, _ = wide()
    return Race(
        lambda: SampleZScore(device="cpu").fit_transform(X), {"SciPy": lambda: stats.zscore(X, axis=1)}, close
    )
