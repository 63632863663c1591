"""Choosing a panel size from cross-validated predictions."""

from dataclasses import dataclass

import numpy as np

from gpusel.evaluation.metrics import Predictions

SIZE_RULES = {"1se": 1.0, "best": 0.0}
"""How many standard errors below the best size's score a smaller panel may fall."""


def _find_first_within(scores: np.ndarray, margins: np.ndarray | float = 0.0) -> np.ndarray:
    return np.argmax(scores >= (scores.max(axis=-1) - margins - 1e-12)[..., None], axis=-1)


def first_within(scores: np.ndarray, margin: float = 0.0) -> int:
    return int(_find_first_within(scores, margin))


def _score_folds(hit_counts: np.ndarray, class_counts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Folds × sizes balanced accuracies, from folds × classes × sizes and folds × classes counts.

    `parents` gives the cross-validation that each fold belongs to, ascending from 0. A fold that lacks a
    class is taken to be average in it, and the others count for more, so that the mean over a parent's
    folds is still the mean recall.
    """
    fold_counts = np.bincount(parents)
    starts = np.cumsum(fold_counts) - fold_counts
    is_tested = class_counts > 0
    weights = (is_tested / np.add.reduceat(is_tested, starts, dtype=int).clip(1)[parents])[:, :, None]
    recall = hit_counts / class_counts.clip(1)[:, :, None]
    class_recall = np.add.reduceat(recall * weights, starts)[parents]
    return (class_recall + (recall - class_recall) * (fold_counts[parents, None, None] * weights)).mean(
        axis=1
    )


def _average_folds(by_fold: np.ndarray, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Parents × sizes mean scores, and each parent's standard error over folds at its best size."""
    fold_counts = np.bincount(parents)
    scores = np.add.reduceat(by_fold, np.cumsum(fold_counts) - fold_counts) / fold_counts[:, None]
    best_sizes = _find_first_within(scores)[parents]
    deviations = by_fold[np.arange(len(parents)), best_sizes] - scores[parents, best_sizes]
    variances = np.bincount(parents, deviations**2) / fold_counts
    return scores, np.sqrt(variances / np.maximum(fold_counts - 1, 1))


def fold_scores(predictions: Predictions) -> np.ndarray:
    """Sizes × folds balanced accuracies of one cross-validation."""
    size_count, _, class_count = predictions.scores.shape
    fold_count = int(predictions.fold[-1]) + 1
    cells = predictions.fold * class_count + predictions.truth
    class_counts = np.bincount(cells, minlength=fold_count * class_count).reshape(fold_count, class_count)
    hit_cells = (cells * size_count + np.arange(size_count)[:, None])[
        predictions.predicted == predictions.truth
    ]
    hit_counts = np.bincount(hit_cells, minlength=class_counts.size * size_count)
    parents = np.zeros(fold_count, int)
    return _score_folds(hit_counts.reshape(fold_count, class_count, size_count), class_counts, parents).T


def choose_sizes(
    hit_counts: np.ndarray, class_counts: np.ndarray, parents: np.ndarray, standard_errors: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each parent's best candidate, and the index of its size, as `InnerCurve` chooses them one by one.

    `hit_counts` is candidates × folds × classes × sizes; the other arrays are as for `_score_folds`.
    """
    curves = [_average_folds(_score_folds(counts, class_counts, parents), parents) for counts in hit_counts]
    winners = _find_first_within(np.stack([scores.max(axis=1) for scores, _ in curves], axis=1))
    size_indices = np.stack(
        [_find_first_within(scores, standard_errors * errors) for scores, errors in curves]
    )
    return winners, size_indices[winners, np.arange(len(winners))]


@dataclass(frozen=True)
class InnerCurve:
    """Balanced accuracy by size, and the standard error over folds at the best size."""

    scores: np.ndarray
    error: float

    @classmethod
    def of(cls, predictions: Predictions) -> "InnerCurve":
        if len(predictions.fold) == 0:
            return cls(np.zeros(1), 0.0)
        by_fold = fold_scores(predictions).T
        scores, errors = _average_folds(by_fold, np.zeros(len(by_fold), int))
        return cls(scores[0], errors[0])

    def choose(self, standard_errors: float) -> int:
        """The index of the smallest size whose score is within reach of the best."""
        return first_within(self.scores, standard_errors * self.error)

    def still_rising(self, sizes: np.ndarray) -> bool:
        """Whether the best size is among the largest, and clearly beats all of up to half the largest."""
        small = sizes <= sizes[-1] / 2
        near_the_end = sizes[first_within(self.scores)] >= 0.8 * sizes[-1]
        return bool(
            small.any() and near_the_end and self.scores.max() > self.scores[small].max() + self.error
        )
