"""Predictions of each training set's leading features, at every panel size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gpusel.classifiers.base import Classifier, Folds
from gpusel.core.errors import InputError, check_count
from gpusel.core.limits import MAX_SIZE_COUNT
from gpusel.core.progress import Advance, notice, unwatched
from gpusel.core.sets import TrainingSets, by_rows
from gpusel.evaluation.metrics import Predictions


def panel_sizes(sizes: Any, max_size: int, available: int) -> np.ndarray:
    """The ascending sizes to try: those given, or else 1 to `max_size`, as far as the features go."""
    if sizes is None:
        return np.arange(1, min(check_count("max_size", max_size), available) + 1)
    listed = list(islice(sizes, MAX_SIZE_COUNT + 1)) if isinstance(sizes, Iterable) else [sizes]
    if len(listed) > MAX_SIZE_COUNT:
        raise InputError(
            f"sizes must hold at most {MAX_SIZE_COUNT:,} values. Use a coarser range, or max_size."
        )
    wanted = np.unique([check_count("Each panel size", size) for size in listed])
    if not np.any(wanted <= available):
        raise InputError(
            f"sizes must include one that is at most {available:,}, the number of features to hand."
        )
    if wanted[-1] > available:
        notice(f"Panel sizes above {available:,} are left out: there are no more features to choose from.")
    return wanted[wanted <= available]


def _iterate_batches(
    panels: TrainingSets, test: np.ndarray, sizes: np.ndarray, standardize: bool, advance: Advance
) -> Iterator[Folds]:
    n, k = test.shape[1], panels.n_classes
    if panels.columns is None and sizes[-1] < panels.n_features:
        panels = panels.keeping(panels.device.asarray(np.tile(np.arange(sizes[-1]), (len(panels), 1))))
    per_set = 16 * (n + 16) * panels.n_features + 16 * k * k * len(sizes) * int(test.sum(axis=1).max())
    for which, batch in panels.batches(per_set):
        yield Folds(batch, test[which], standardize)
        advance(len(batch))


def count_hits(
    classifier: Classifier,
    panels: TrainingSets,
    test: np.ndarray,
    sizes: np.ndarray,
    standardize: bool,
    advance: Advance = unwatched,
) -> np.ndarray:
    """T × classes × sizes: how many of each set's `test` rows of a class `predict_sizes` gets right."""
    hit_counts = []
    for folds in _iterate_batches(panels, test, sizes, standardize, advance):
        predicted = classifier.predict_classes(folds, sizes)
        truth = by_rows(np.asarray(folds.sets.codes), folds.test_rows, -1)
        is_correct = predicted == truth.astype(predicted.dtype)[:, None, :]
        is_of_class = truth[:, None, :] == np.arange(panels.n_classes)[:, None]
        hit_counts.append(is_of_class.astype(np.float32) @ is_correct.astype(np.float32).mT)
    return np.concatenate(hit_counts).astype(np.int64)


def predict_sizes(
    classifier: Classifier,
    panels: TrainingSets,
    test: np.ndarray,
    sizes: np.ndarray,
    standardize: bool,
    advance: Advance = unwatched,
) -> Predictions:
    """Predict each set's `test` rows. The sets' features are in rank order."""
    predicted, scores = [], []
    for folds in _iterate_batches(panels, test, sizes, standardize, advance):
        decisions, real = classifier.decide(folds, sizes), folds.test_rows >= 0
        predicted.append(decisions.predicted.swapaxes(0, 1)[:, real])
        scores.append(decisions.scores.swapaxes(0, 1)[:, real])
    fold, row = np.nonzero(test)
    truth = np.asarray(panels.codes)[fold, row]
    return Predictions(fold, row, truth, np.concatenate(predicted, axis=1), np.concatenate(scores, axis=1))


def curve_table(metrics: dict[str, np.ndarray], sizes: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(metrics, index=pd.Index(sizes, name="size"))
