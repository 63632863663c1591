"""Metrics of out-of-fold predictions, for all panel sizes at once."""

from dataclasses import dataclass

import numpy as np

METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "mcc", "auc", "average_precision")


@dataclass(frozen=True)
class Predictions:
    """N predictions, ordered by fold, each made at S panel sizes."""

    fold: np.ndarray
    row: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    """S × N"""
    scores: np.ndarray
    """S × N × classes"""

    @classmethod
    def joined(cls, parts: list["Predictions"]) -> "Predictions":
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("fold", "row", "truth")),
            *(
                np.concatenate([getattr(part, name) for part in parts], axis=1)
                for name in ("predicted", "scores")
            ),
        )

    def where(self, chosen: np.ndarray | slice) -> "Predictions":
        return Predictions(
            self.fold[chosen],
            self.row[chosen],
            self.truth[chosen],
            self.predicted[:, chosen],
            self.scores[:, chosen],
        )

    def of_folds(self, start: int, stop: int) -> "Predictions":
        """Folds `start` to `stop`, renumbered from zero."""
        part = self.where(slice(*np.searchsorted(self.fold, [start, stop])))
        return Predictions(part.fold - start, part.row, part.truth, part.predicted, part.scores)

    def at(self, size_of_fold: np.ndarray) -> "Predictions":
        """Each fold's predictions at its own size, given as an index; S becomes 1."""
        picked = size_of_fold[self.fold], np.arange(len(self.fold))
        return Predictions(
            self.fold, self.row, self.truth, self.predicted[picked][None], self.scores[picked][None]
        )


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom > 0)


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    return _ratio(np.nansum(values, axis=axis), np.sum(~np.isnan(values), axis=axis))


def compute_balanced_accuracy(hit_counts: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """The mean recall of the classes that were tested. The classes are the last axis."""
    return mean_of_known(_ratio(hit_counts, class_counts), -1)


def confusion(predictions: Predictions) -> np.ndarray:
    """S × true class × predicted class counts."""
    n_sizes, _, k = predictions.scores.shape
    cells = (np.arange(n_sizes)[:, None] * k + predictions.truth) * k + predictions.predicted
    return np.bincount(cells.ravel(), minlength=n_sizes * k * k).reshape(n_sizes, k, k).astype(float)


def _threshold_counts(scores: np.ndarray, is_case: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cases and controls at or above each threshold, S × N + 1. Within a tie the counts do not move."""
    order = np.argsort(-scores, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1)
    ends_tie = np.append(ranked[:, 1:] != ranked[:, :-1], np.ones((len(scores), 1), bool), axis=1)
    counts = np.zeros((2, len(scores), scores.shape[1] + 1))
    cases = np.cumsum(is_case[order], axis=1)
    counts[0, :, 1:], counts[1, :, 1:] = cases * ends_tie, (np.arange(1, len(is_case) + 1) - cases) * ends_tie
    cases, controls = np.maximum.accumulate(counts, axis=2)
    return cases, controls


def _auc(scores: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    if is_case.all() or not is_case.any():
        return np.full(len(scores), np.nan)
    cases, controls = _threshold_counts(scores, is_case)
    return np.trapezoid(cases, controls, axis=1) / (cases[:, -1] * controls[:, -1])


def _average_precision(scores: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    cases, controls = _threshold_counts(scores, is_case)
    precision = cases[:, 1:] / np.maximum(cases + controls, 1)[:, 1:]
    return _ratio((np.diff(cases, axis=1) * precision).sum(axis=1), cases[:, -1])


def _pooled(predictions: Predictions, cases: list[int]) -> dict[str, np.ndarray]:
    counts, n = confusion(predictions), len(predictions.truth)
    hits, actual, called = np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2), counts.sum(axis=1)
    recall, specificity = _ratio(hits, actual), _ratio(n - actual - called + hits, n - actual)
    spread = np.sqrt((n**2 - (actual**2).sum(axis=1)) * (n**2 - (called**2).sum(axis=1)))
    precisions = [_average_precision(predictions.scores[:, :, c], predictions.truth == c) for c in cases]
    return {
        "accuracy": hits.sum(axis=1) / n,
        "balanced_accuracy": compute_balanced_accuracy(hits, actual),
        "sensitivity": mean_of_known(recall[:, cases], 1),
        "specificity": mean_of_known(specificity[:, cases], 1),
        "mcc": _ratio(n * hits.sum(axis=1) - (actual * called).sum(axis=1), spread, 0.0),
        "average_precision": mean_of_known(np.array(precisions), 0),
    }


def measure(predictions: Predictions, repeats: np.ndarray, positive: int | None) -> dict[str, np.ndarray]:
    """Each metric at each size; NaN if the design cannot give it, as leave-one-out cannot give an AUC.

    Counts and average precision are pooled within a repeat, and AUC is averaged over folds. Without
    a `positive` class, one-against-the-rest figures are averaged over the classes.
    """
    cases = list(range(predictions.scores.shape[2])) if positive is None else [positive]
    pooled = [_pooled(predictions.where(repeats[predictions.fold] == r), cases) for r in np.unique(repeats)]
    values = {name: mean_of_known(np.array([one[name] for one in pooled]), 0) for name in pooled[0]}
    folds = [predictions.of_folds(fold, fold + 1) for fold in range(len(repeats))]
    areas = np.array([[_auc(fold.scores[:, :, c], fold.truth == c) for c in cases] for fold in folds])
    values["auc"] = mean_of_known(mean_of_known(areas, 0), 0)
    return {name: values[name] for name in METRICS}
