"""The benchmarks' data: W is a simulated methylome, N its 1,000 best features, and S a small set."""

from functools import cache

import numpy as np

import gpusel


@cache
def simulated(n_samples, n_features, **options):
    data = gpusel.simulate(n_samples, n_features, **options)
    return data.X.to_numpy(), np.unique(data.y, return_inverse=True)[1]


def wide():
    return simulated(158, 485_577)


@cache
def narrow():
    X, y = wide()
    return np.ascontiguousarray(X[:, gpusel.rank(X, y, device="cpu").index[:1000]]), y


def small():
    X, y = simulated(62, 2000)
    return X.astype(np.float64), y
