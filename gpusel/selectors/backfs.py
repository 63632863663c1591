"""BackFS: backward elimination by cross-validated performance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.classifiers import Classifier, as_classifier
from gpusel.classifiers.base import Folds
from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count, look_up
from gpusel.core.matrix import Resident
from gpusel.core.sets import TrainingSets, by_rows
from gpusel.evaluation.splits import split_each
from gpusel.selectors.anova import Anova
from gpusel.selectors.base import Ranking, Selector
from gpusel_kernels.compiler import Array

MOST_POOL = 500
"""A pool of this size already takes 125,000 fits in each fold."""

TIE = 1e-9
"""Accuracies and margins lie within ±1, and are tied when they differ by less than this."""


@dataclass(frozen=True)
class _Prepared(Folds):
    """Folds whose standardised features are already known."""

    values: Array

    def features(self) -> Array:
        return self.values


@dataclass(frozen=True)
class _Judge:
    """Cross-validates subsets of each training set's pool. `owner` is the set that each fold came from."""

    classifier: Classifier
    folds: Folds
    owner: np.ndarray

    @classmethod
    def of(cls, classifier: Classifier, sets: TrainingSets, pools: Array, cv: Any, seed: int) -> "_Judge":
        device, xp, (n_sets, size) = sets.device, sets.device.xp, pools.shape
        # Side by side in one matrix, the pools need no copy for each fold and candidate.
        values = xp.permute_dims(sets.matrix.gather(pools), (1, 0, 2))
        matrix = Resident(device, device.contiguous(xp.reshape(values, (1, -1, n_sets * size))))
        columns = xp.reshape(device.arange(n_sets * size), (n_sets, size))
        pooled = TrainingSets(matrix, sets.train, sets.codes, None, sets.outcome, sets.groups, columns)
        inner, test, owner = split_each(pooled, cv, seed, "BackFS")
        return cls(classifier, Folds(inner, test, True), owner)

    @cached_property
    def _features(self) -> Array:
        return self.folds.features()

    @cached_property
    def _truth(self) -> np.ndarray:
        """Folds × h × classes; all false on padding."""
        codes = by_rows(np.asarray(self.folds.sets.codes), self.folds.test_rows, -1)
        return codes[:, :, None] == np.arange(self.folds.sets.n_classes)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Folds × h: each prediction's weight in its set's balanced mean."""
        tested = self._by_set(self._truth.sum(axis=1))[self.owner]
        return (self._truth / tested.clip(1)[:, None, :]).sum(axis=2) / (tested > 0).sum(axis=1)[:, None]

    def _by_set(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.owner, prepend=-1)), axis=0)

    def _batch(self, subsets: np.ndarray) -> np.ndarray:
        sets, (n_folds, pool, rows) = self.folds.sets, self._features.shape
        device, xp, (_, count, size) = sets.device, sets.device.xp, subsets.shape
        fold = np.repeat(np.arange(n_folds), count)
        places = subsets[self.owner].reshape(-1, size)
        wanted = device.asarray((fold[:, None] * pool + places).ravel())
        values = xp.take(xp.reshape(self._features, (-1, rows)), wanted, axis=0)
        panels = sets.take(fold).keeping(device.asarray(self.owner[fold, None] * pool + places))
        prepared = _Prepared(panels, self.folds.test[fold], True, xp.reshape(values, (-1, size, rows)))
        decisions = self.classifier.decide(prepared, np.array([size]))

        truth, shares = self._truth[:, None], self._shares[:, None]
        right = decisions.predicted.reshape(n_folds, count, -1) == truth.argmax(axis=3)
        scores = decisions.scores.reshape(n_folds, count, -1, sets.n_classes)
        leads = np.where(truth, scores, 0.0).sum(axis=3) - np.where(truth, -np.inf, scores).max(axis=3)
        # Bounded, so that one outlying row cannot settle a tie.
        margins = np.arctan(np.where(shares > 0, leads, 0.0)) * (2 / np.pi)
        return np.stack([self._by_set((figure * shares).sum(axis=2)) for figure in (right, margins)])

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        """2 × T × C balanced accuracies and mean margins, for T × C × size positions in the pools."""
        n_folds, _, rows = self._features.shape
        needed = 8 * n_folds * rows * (3 * subsets.shape[2] + 8 * self.folds.sets.n_classes)
        step = max(1, self.folds.sets.device.batch_bytes // needed)
        parts = [self._batch(subsets[:, first : first + step]) for first in range(0, subsets.shape[1], step)]
        return np.concatenate(parts, axis=2)


def _eliminate(judge: _Judge, testable: np.ndarray, margin_first: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each pool's positions in the reverse order of removal, and the accuracy of each leading part."""
    n_sets, pool = testable.shape
    each, order = np.arange(n_sets), np.tile(np.arange(pool), (n_sets, 1))
    curve = np.empty(order.shape)
    curve[:, -1] = judge(order[:, None, :])[0, :, 0]
    for size in range(pool, 1, -1):
        left, places = order[:, :size], np.arange(size - 1)
        without = left[:, places + (places >= np.arange(size)[:, None])]
        figures = judge(without)
        tied = np.ones(left.shape, bool)
        for figure in figures[::-1] if margin_first else figures:
            contenders = np.where(tied, figure, -np.inf)
            tied = contenders >= contenders.max(axis=1, keepdims=True) - TIE
        untestable = ~np.take_along_axis(testable, left, axis=1)
        tied = np.where(untestable.any(axis=1, keepdims=True), untestable, tied)
        gone = size - 1 - tied[:, ::-1].argmax(axis=1)
        order[:, :size] = np.column_stack([without[each, gone], left[each, gone]])
        curve[:, size - 2] = figures[0, each, gone]
    return order, curve


class BackFS(Selector):
    """Drops, one at a time, the feature without which `classifier` has the best balanced accuracy in `cv`.

    Ties go by the mean margin of the true class; `criterion="margin"` puts that first, which is less
    swayed by single samples. The cost grows with the square of the number of features, so only the
    `pool` best by ANOVA take part (None: all), and the rest follow in ANOVA's order.

    After `fit`, `accuracies_[i]` is the balanced accuracy of the best i + 1 features. The same folds
    chose them, so it is apparent. Scores count down through the pool to 1; the rest score F/(1 + F).
    """

    draws_at_random = True

    def __init__(
        self,
        k: int | None = None,
        *,
        classifier: Any = "lda",
        pool: int | None = 30,
        cv: Any = 5,
        criterion: str = "accuracy",
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.classifier = classifier
        self.pool = pool
        self.cv = cv
        self.criterion = criterion

    def _pool_size(self, available: int) -> int:
        size = available if self.pool is None else min(check_count("pool", self.pool), available)
        if size > MOST_POOL:
            raise InputError(
                f"BackFS takes a pool of at most {MOST_POOL} features, as its number of fits grows with "
                f"their square; there are {size:,}. Lower pool, or filter first."
            )
        return size

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 64 * sets.n_features + 320 * sets.whole.n_samples * self._pool_size(sets.n_features)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp = sets.device, sets.device.xp
        sets.outcome.require_classes("BackFS")
        size, count = self._pool_size(sets.n_features), k or sets.n_features
        seed = check_count("random_state", self.random_state or 0, 0)
        classifier = as_classifier(self.classifier, seed)
        margin_first = look_up({"accuracy": False, "margin": True}, self.criterion, "criterion")
        screen = Anova().rank_all(sets, max(size, count))
        # Column order settles the last ties.
        pools = xp.sort(screen.order[:, :size], axis=1)
        testable = screen.scores > -math.inf
        judge = _Judge.of(classifier, sets, pools, self.cv, seed)
        places, curve = _eliminate(judge, device.to_host(device.take(testable, pools)), margin_first)

        best = device.take(pools, device.asarray(places))
        scores = 1.0 - 1.0 / (1.0 + xp.abs(screen.scores))
        device.scatter(scores, best, device.asarray(np.arange(size, 0, -1)[None, :], "float64"))
        order = xp.concat([best, screen.order[:, size:]], axis=1) if count > size else best[:, :count]
        return Ranking(order, xp.where(testable, scores, -math.inf), {"accuracies_": device.asarray(curve)})
