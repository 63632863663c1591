"""Any selector, run on repeated subsamples of each training set."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gpusel.classifiers import as_classifier
from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count, check_number, look_up
from gpusel.core.limits import MAX_REPEATS, MAX_SPLITS
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.metrics import METRICS
from gpusel.selectors.base import Ranking
from gpusel.selectors.panels import panel_performance
from gpusel.selectors.resampling import Resampling, shuffled_units, tally
from gpusel_kernels.compiler import Array

LARGEST_SCORED_SUBSET = 2000


def subsample_rows(sets: TrainingSets, count: int, fraction: float, seed: int) -> np.ndarray:
    """T × count × n masks, each with `fraction` of every stratum."""
    masks = np.zeros((len(sets), count, sets.train.shape[1]), bool)
    for t, train in enumerate(sets.train):
        places, strata = shuffled_units(sets, t, count, seed)
        sizes = np.floor(fraction * np.bincount(strata) + 1e-9).clip(2)
        drawn = np.arange(len(strata)) - np.searchsorted(strata, strata) < sizes[strata]
        masks[t][:, train] = drawn[places]
    return masks


class Subsampled(Resampling):
    """Runs `selector` on `n_subsamples` subsamples, and keeps the features that it chooses most often.

    A subsample has `fraction` of each class's samples, or of its groups. With `n_best`, only that many
    subsets count: those with the best `metric` when `classifier` is cross-validated on the whole
    training set, in `cv` folds `repeats` times. Features chosen fewer than `min_count` times are
    dropped, but the first is always kept.

    `counts_` is how often each feature was chosen. Its score adds half of its mean reciprocal rank in
    those subsets, which settles ties.
    """

    def __init__(
        self,
        selector: Any,
        k: int | None = None,
        *,
        n_subsamples: int = 100,
        fraction: float = 0.7,
        min_count: int = 1,
        n_best: int | None = None,
        classifier: Any = "svm",
        metric: str = "average_precision",
        cv: int = 5,
        repeats: int = 3,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.selector = selector
        self.n_subsamples = n_subsamples
        self.fraction = fraction
        self.min_count = min_count
        self.n_best = n_best
        self.classifier = classifier
        self.metric = metric
        self.cv = cv
        self.repeats = repeats

    def _n_runs(self) -> int:
        return check_count("n_subsamples", self.n_subsamples, maximum=MAX_SPLITS)

    def _quality(self, sets: TrainingSets, subsets: Array) -> np.ndarray:
        if subsets.shape[1] > LARGEST_SCORED_SUBSET:
            raise InputError(
                f"n_best scores subsets of at most {LARGEST_SCORED_SUBSET:,} features, but the selector kept "
                f"{subsets.shape[1]:,}. Give it a k."
            )
        metric = look_up({name.replace("_", "-"): name for name in METRICS}, self.metric, "metric")
        model, folds = as_classifier(self.classifier, self._seed()), check_count("cv", self.cv, 2)
        sizes = np.array([subsets.shape[1]])
        seeds = [
            (self._seed() + repeat) % 2**32
            for repeat in range(check_count("repeats", self.repeats, maximum=MAX_REPEATS))
        ]
        scores = [panel_performance(sets, subsets, sizes, model, metric, folds, seed) for seed in seeds]
        return np.mean(scores, axis=0)[:, 0].round(10)

    def _subsets(self, sets: TrainingSets, count: int) -> Iterator[tuple[np.ndarray, float]]:
        """Each subsample's features in rank order, with their quality if it is needed; set by set."""
        fraction = check_number("fraction", self.fraction, 0, 1, closed=False)
        masks = subsample_rows(sets, count, fraction, self._seed())
        for owners, subsets, _ in self._runs(sets, masks, None):
            qualities = np.zeros(len(owners))
            if self.n_best is not None:
                qualities = self._quality(replace(sets, columns=None).take(owners), subsets)
            for subset, quality in zip(sets.device.to_host(subsets), qualities, strict=True):
                yield subset[subset >= 0], quality

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, count = sets.device, self._n_runs()
        counted = count if self.n_best is None else min(count, check_count("n_best", self.n_best))
        if check_count("min_count", self.min_count) > counted:
            raise InputError(f"min_count is {self.min_count}, but only {counted} subsets are counted.")
        counts, merits = np.zeros((len(sets), sets.n_features), int), np.zeros((len(sets), sets.n_features))
        subsets = self._subsets(sets, count)
        for t in range(len(sets)):
            own = islice(subsets, count)
            best = own if counted == count else sorted(own, key=lambda one: -one[1])[:counted]
            counts[t], merits[t] = tally(sets, t, (subset for subset, _ in best))
        scores = device.asarray(merits)
        frequent = (counts >= self.min_count).sum(axis=1).clip(1)
        order = best_first(device, scores, k or int(frequent.max()))
        order = device.xp.where(device.asarray(np.arange(order.shape[1]) < frequent[:, None]), order, -1)
        return Ranking(order, scores, {"counts_": device.asarray(counts)})
