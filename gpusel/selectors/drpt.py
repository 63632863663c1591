"""Dimension reduction based on perturbation theory (Afshar and Usefi 2020)."""

import math

import numpy as np

from gpusel.classifiers import SVM
from gpusel.core.device import CPU, Device
from gpusel.core.errors import check_count, check_number, look_up
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets, by_rows, padded_rows
from gpusel.preprocess.scaling import Standardized, compute_weight_sizes
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.drpt_published import UnitNorm, published_leaders, relevant_count
from gpusel.selectors.panels import panel_performance
from gpusel.selectors.ridge import ridge_bytes, ridge_weights
from gpusel_kernels.compiler import Array

CLUSTERS = 8
SUB_CLUSTERS = 4


def sensitivity(device: Device, features: Array, targets: Array) -> Array:
    """How far each ridge weight moves, to first order, when every value gets independent noise of SD 1.

    `features` is features × n, `targets` is Q × n, and the penalty is n. The result is the root mean
    square over all such perturbations, so none has to be drawn.
    """
    xp, (count, n) = device.xp, features.shape
    ridge = n * xp.eye(min(count, n), dtype=xp.float64, device=device.placement)
    if count < n:
        inverse = xp.linalg.solve(features @ features.mT + ridge, features)
    else:
        inverse = features @ xp.linalg.inv(features.mT @ features + ridge)
    weights = inverse @ targets.mT
    duals = (targets.mT - features.mT @ weights) / n
    leverage, squares = xp.sum(inverse * features, axis=1), xp.sum(inverse * inverse, axis=1)
    variance = (
        xp.sum(duals * duals) * (1.0 - leverage - n * squares)
        + xp.sum(weights * weights) * squares
        - 2.0 * n * xp.sum((inverse @ duals) ** 2, axis=1)
    )
    return xp.sqrt(xp.clip(variance, min=0.0))


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Intervals of equal width; values that differ only by rounding share one."""
    span = np.ptp(values) + 1e-6 * np.abs(values).max() + 1e-300
    return (count * (values - values.min()) / span).astype(int)


def _distinct(device: Device, features: Array, targets: Array, sizes: np.ndarray, limit: float) -> np.ndarray:
    """Those of the standardised `features` that no weightier one in their sub-cluster stands for."""
    xp, n = device.xp, features.shape[1]
    shares = features * features / n
    entropy = device.to_host(-xp.sum(shares * xp.log(xp.where(shares > 0.0, shares, 1.0)), axis=1))
    clusters = _bins(device.to_host(sensitivity(device, features, targets)), CLUSTERS)
    cells = clusters * SUB_CLUSTERS + _bins(entropy, SUB_CLUSTERS)
    by_weight, keep = best_first(CPU, sizes[None], len(sizes))[0], np.ones(len(sizes), bool)
    for cell in np.flatnonzero(np.bincount(cells) > 1):
        members = by_weight[cells[by_weight] == cell]
        own = xp.take(features, device.asarray(members), axis=0)
        keep[members] = ~device.to_host(xp.any(xp.triu(xp.abs(own @ own.mT), k=1) > limit * n, axis=0))
    return by_weight[keep[by_weight]]


class DRPT(Selector):
    """Keeps the features with outlying least-squares weights, and thins out the redundant ones.

    Those are clustered by how their weights respond to a perturbation of the matrix, and then by
    entropy. In the default variant a feature gives way to a weightier one of its cluster if their
    correlation exceeds `max_correlation` in size. `variant="published"` follows the authors' program,
    whose result depends on the label coding and the column order.

    The clusters' representatives score above 1, and the other features follow by weight. Without `k`,
    it keeps as many representatives, at most `max_size`, as a linear SVM does best with in `cv` folds.
    """

    draws_at_random = True

    def __init__(
        self,
        k: int | None = None,
        *,
        variant: str = "default",
        max_correlation: float = 0.9,
        max_size: int = 50,
        cv: int = 5,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.variant = variant
        self.max_correlation = max_correlation
        self.max_size = max_size
        self.cv = cv

    def bytes_per_set(self, sets: TrainingSets) -> int:
        relevant = min(
            sets.n_features, max(sets.n_features // 25, 2 * check_count("max_size", self.max_size))
        )
        return ridge_bytes(sets) + 24 * sets.n_features + 32 * relevant * sets.matrix.n_samples

    def passes(self, n_samples: int) -> float:
        return 5 + n_samples / 20

    def _relevant(self, sizes: np.ndarray, least: int) -> np.ndarray:
        testable = sizes[sizes > -math.inf]
        relevant = np.zeros(len(sizes), bool)
        if len(testable):
            count = min(max(relevant_count(testable), least), len(testable))
            relevant[best_first(CPU, sizes[None], count)[0]] = True
        return relevant

    def _subsets(
        self, sets: TrainingSets, order: Array, counts: np.ndarray, seed: int, smallest: bool
    ) -> Array:
        """Cut each order at the `smallest`, or else the largest, size with the best balanced accuracy."""
        sizes = np.arange(min(2, order.shape[1]), order.shape[1] + 1)
        if sets.codes is not None:
            folds = check_count("cv", self.cv, 2)
            curves = panel_performance(sets, order, sizes, SVM(), "balanced_accuracy", folds, seed)
            curves = np.where(sizes <= counts[:, None], curves.round(10), -1.0)
            # The ranking has seen these rows, so a few features often score perfectly by luck.
            best = curves.argmax(axis=1) if smallest else -1 - curves[:, ::-1].argmax(axis=1)
            counts = np.minimum(sizes[best], counts)
        kept = np.arange(min(counts.max(), order.shape[1])) < counts[:, None]
        return sets.device.xp.where(sets.device.asarray(kept), order[:, : kept.shape[1]], -1)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device = sets.device
        published = look_up({"default": False, "published": True}, self.variant, "variant")
        limit = check_number("max_correlation", self.max_correlation, 0, 1)
        most = check_count("max_size", self.max_size)
        seed = 0 if self.random_state is None else check_count("random_state", self.random_state, 0)
        if published:
            z: Standardized = UnitNorm.of(sets)
            outcome = np.asarray(sets.codes if sets.numbers is None else sets.numbers)
            targets = device.asarray(by_rows(outcome, sets.rows, 0.0)[:, None, :], "float64")
        else:
            z, targets = Standardized.fit(sets), device.asarray(sets.targets())
        # Beside the Gram matrix of a wide set this penalty is slight; near p = n it stops the noise.
        penalty = device.asarray(sets.n_rows * (not published), "float64")
        weights, _ = ridge_weights(z, targets, penalty)
        sizes = device.to_host(compute_weight_sizes(z, weights))
        relevant = np.array([self._relevant(row, 1 if published else 2 * most) for row in sizes])
        scores = sizes / sizes.max(axis=1, keepdims=True).clip(1e-300)
        columns = padded_rows(relevant, multiple=1)
        features = z.by_feature(device.asarray(columns.clip(0))) if relevant.any() else None

        def promote_leaders(t: int) -> int:
            own, n = columns[t, columns[t] >= 0], int(sets.n_rows[t])
            if features is None or len(own) == 0:
                return 1
            values, target = features[t, : len(own), :n], targets[t, :, :n]
            if published:
                scale = device.xp.take(z.scale[t, :], device.asarray(own))
                leaders = own[published_leaders(device, values, scale, target, seed)]
                scores[t, leaders] = 2.0 - np.arange(len(leaders)) / len(leaders)
            else:
                leaders = own[_distinct(device, values, target, sizes[t, own], limit)]
                scores[t, leaders] += 1.0
            return len(leaders)

        counts = np.array(device.map(promote_leaders, range(len(sets))))
        merits = device.asarray(scores)
        order = best_first(device, merits, k or min(most, sets.n_features))
        return Ranking(
            order if k else self._subsets(sets, order, counts, seed, published), merits, {"coef_": weights}
        )
