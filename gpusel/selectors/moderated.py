"""The moderated t and F tests of Smyth (2004), as limma computes them without trend or robustness."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from gpusel.core.device import Device
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics
from gpusel.selectors.ttest import TTest
from gpusel_kernels.compiler import Array

FEWEST_FEATURES = 3
FLOOR = 1e-5
"""For the prior alone, variances are raised to this share of their median."""


def _trigamma_inverse(x: np.ndarray) -> np.ndarray:
    """Newton's method on 1/ψ′, which is nearly straight."""
    y = 0.5 + 1 / x
    for _ in range(50):
        trigamma = polygamma(1, y)
        step = trigamma * (1 - trigamma / x) / polygamma(2, y)
        y += step
        if np.all(np.abs(step) < 1e-10 * y):
            break
    return y


def _prior(device: Device, variances: Array, df: Array, most_df: int) -> np.ndarray:
    """T × 2: each set's prior degrees of freedom and variance, from the moments of its log variances."""
    xp, informs = device.xp, df > 0.0
    counts = xp.count_nonzero(informs, axis=1, keepdims=True)
    ascending = xp.sort(xp.where(informs, variances, math.inf), axis=1, stable=False)
    middle = xp.concat([xp.clip(counts - 1, min=0) // 2, counts // 2], axis=1)
    median = xp.mean(device.take(ascending, middle), axis=1, keepdims=True)
    floored = xp.maximum(variances, FLOOR * xp.where((median > 0.0) & (counts > 0), median, 1.0))
    weights = xp.astype(informs, xp.float64) / xp.astype(xp.clip(counts, min=1), xp.float64)
    half, index = np.arange(most_df + 1).clip(1) / 2, xp.reshape(xp.astype(df, xp.int64), (-1,))

    def at_df(table: np.ndarray) -> Array:
        return xp.reshape(xp.take(device.asarray(table), index), df.shape)

    logs = xp.log(floored) - at_df(digamma(half) - np.log(half))
    centre = xp.vecdot(weights, logs)
    logs -= centre[:, None]
    means = [xp.vecdot(weights, values) for values in (logs * logs, at_df(polygamma(1, half)), floored)]
    summary = xp.stack([xp.astype(counts[:, 0], xp.float64), centre, *means])
    count, centre, spread, sampling, mean = device.to_host(summary)
    excess = spread * count / (count - 1).clip(1) - sampling
    half = _trigamma_inverse(np.where(excess > 0, excess, 1.0))
    finite = 2 * half, np.exp(centre + digamma(half) - np.log(half))
    prior = np.where(excess > 0, finite, [np.full_like(mean, np.inf), mean])
    return np.where(count < FEWEST_FEATURES, 0.0, prior).T


class Moderated(TTest):
    """limma's moderated t: each feature's variance is shrunk towards a prior fitted to all the features.

    For more than two classes it is the moderated F. After `fit`, `prior_df_` and `prior_variance_` hold the
    prior.
    """

    def passes(self, n_samples: int) -> float:
        return 2 + super().passes(n_samples)

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 112 * sets.n_features

    def customary(self, xp: Any, strength: Array, df1: int, df2: Array, sign: Array | float) -> Array:
        return super().customary(xp, xp.where(df2 == math.inf, strength / df1, strength), df1, df2, sign)

    def statistics(
        self, sets: TrainingSets, signed: bool = False, blocks: np.ndarray | None = None
    ) -> Statistics:
        device, xp = sets.device, sets.device.xp
        fit = self.model(sets, blocks).fit(sets.matrix)
        variances = fit.residual / xp.clip(fit.df, min=1.0)
        prior = _prior(device, variances, fit.df, sets.matrix.n_samples)
        prior_df, prior_variance = (device.asarray(part[:, None]) for part in prior.T)
        df2 = fit.df + prior_df
        posterior = prior_variance + (variances - prior_variance) * (fit.df / xp.where(df2 > 0.0, df2, 1.0))
        if fit.df1 == 1:
            # limma caps the t test's degrees of freedom at those of all features, but not the F test's.
            df2 = xp.minimum(df2, xp.sum(fit.df, axis=1, keepdims=True))
        f = fit.against(xp, posterior, df2)
        return Statistics(xp.where(df2 == math.inf, f * fit.df1, f), fit.df1, df2, fit.direction, prior)
