"""The naive Bayes models of recursive elimination, which need only each class's moments."""

import math
from itertools import combinations

from gpusel.core.moments import column_statistics, refuse_where
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.elimination import Model
from gpusel_kernels import statistics
from gpusel_kernels.compiler import Array
from gpusel_kernels.vectors import TIE_TOLERANCE

SMOOTHING = 1e-9
"""The share of a feature's variance that is added to each class's."""


def _class_moments(sets: TrainingSets) -> tuple[Array, Array, Array]:
    """Counts, means and sums of squared deviations, each classes × T × features."""
    codes, n_classes = sets.class_codes("naive Bayes"), sets.n_classes
    planes = column_statistics(sets.matrix, codes, n_classes, statistics.MOMENTS, 3 * n_classes)
    return planes[0::3, ...], planes[1::3, ...], planes[2::3, ...]


class GaussianModel(Model):
    """The symmetric Kullback–Leibler divergence between the classes' Gaussians, summed over pairs."""

    refits = False

    def importance(self, z: Standardized) -> Array:
        xp = z.sets.device.xp
        counts, means, squares = _class_moments(z.sets)
        spread = xp.where(z.scale > 0.0, z.variance, 1.0) / xp.where(z.scale > 0.0, z.scale, 1.0) ** 2
        variances = squares / xp.clip(counts, min=1.0) + SMOOTHING * spread
        result = xp.full_like(spread, -math.inf)
        for a, b in combinations(range(z.sets.n_classes), 2):
            first, second = variances[a, ...], variances[b, ...]
            gap, excess = means[a, ...] - means[b, ...], first - second
            divergence = 0.5 * (excess / first * excess / second + gap * gap * (1 / first + 1 / second))
            testable = (counts[a, ...] > 1.0) & (counts[b, ...] > 1.0)
            result = xp.where(testable, xp.clip(result, min=0.0) + divergence, result)
        return result


class MultinomialModel(Model):
    """The squared log-probabilities of `MultinomialNB`, which were its `coef_` in scikit-learn 0.19.

    Of two classes only the second counts, so its most abundant feature goes first.
    """

    def __init__(self, sets: TrainingSets) -> None:
        message = (
            'nb_rule="multinomial" needs non-negative values, but {} has a negative one. Use "gaussian".'
        )
        refuse_where(sets.matrix, lambda values: values < 0, message)
        self.refits = sets.n_classes > 2

    def _totals(self, z: Standardized) -> Array:
        """Classes × T × features sums, smoothed by one; zero for a feature that has no values."""
        xp = z.sets.device.xp
        counts, means, _ = _class_moments(z.sets)
        totals = xp.where(counts > 0.0, counts * means, 0.0) + 1.0
        return xp.where(xp.any(counts > 0.0, axis=0), totals, 0.0)[(0 if self.refits else 1) :, ...]

    def _squared_logs(self, z: Standardized, totals: Array) -> Array:
        xp = z.sets.device.xp
        logs = xp.log(xp.clip(totals, min=1.0) / xp.clip(xp.sum(totals, axis=2, keepdims=True), min=1.0))
        return xp.sum(logs * logs, axis=0)

    def importance(self, z: Standardized) -> Array:
        return self._squared_logs(z, self._totals(z))

    def one_by_one(self, z: Standardized, order: Array) -> None:
        device, xp, totals = z.sets.device, z.sets.device.xp, self._totals(z)
        columns, active = device.arange(order.shape[1]), device.full(order.shape, True, "bool")
        for last in reversed(range(order.shape[1])):
            scores = xp.where(z.scale > 0.0, self._squared_logs(z, xp.where(active, totals, 0.0)), 0.0)
            scores = xp.where(active, scores, math.inf)
            tied = scores <= xp.min(scores, axis=1, keepdims=True) * (1.0 + TIE_TOLERANCE)
            gone = xp.max(xp.where(tied, columns, -1), axis=1)
            order[:, last] = gone
            active = active & (columns != gone[:, None])
