"""What all classifiers share: they fit every training set at every panel size in one call."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from gpusel.core.errors import InputError
from gpusel.core.sets import TrainingSets, by_rows, padded_rows
from gpusel.preprocess.scaling import Standardized
from gpusel_kernels.compiler import Array

MOST_SAMPLES = 20_000


@dataclass(frozen=True)
class Folds:
    """Training sets whose `columns` are their panels in rank order, with the rows that each must predict."""

    sets: TrainingSets
    test: np.ndarray
    """T × n: whether a row is to be predicted."""
    standardize: bool

    @cached_property
    def test_rows(self) -> np.ndarray:
        """T × h, padded with −1."""
        return padded_rows(self.test, multiple=1)

    @cached_property
    def labels(self) -> np.ndarray:
        """T × m class codes of the training rows; −1 on padding."""
        self.sets.outcome.require_classes("a classifier")
        return by_rows(np.asarray(self.sets.codes), self.sets.rows, -1)

    @cached_property
    def scaling(self) -> Standardized:
        return Standardized.fit(self.sets, self.standardize)

    def features(self) -> Array:
        """T × k × rows: the m training rows, then the h test rows, each padded with zeros."""
        rows = np.hstack([self.sets.rows, padded_rows(self.test)])
        return self.scaling.by_feature(rows=self.sets.device.asarray(rows))

    def row_weights(self, class_weight: str | None) -> np.ndarray:
        """T × m; zero on padding."""
        if class_weight not in ("balanced", None):
            raise InputError(f'class_weight must be "balanced" or None; got {class_weight!r}.')
        if class_weight is None:
            return (self.labels >= 0).astype(float)
        class_count = self.sets.n_classes
        # Cell 0 of each set takes its padding.
        cells = self.labels + (np.arange(len(self.labels))[:, None] * (class_count + 1) + 1)
        counts = np.bincount(cells.ravel(), minlength=len(cells) * (class_count + 1)).reshape(len(cells), -1)
        weights = self.sets.n_rows[:, None] / (class_count * counts.clip(1))
        weights[:, 0] = 0.0
        return weights.ravel()[cells]


@dataclass(frozen=True)
class Decisions:
    """Predictions for T sets × S sizes × h test rows, on the host."""

    predicted: np.ndarray
    scores: np.ndarray
    """T × S × h × classes: higher where a class is more likely."""

    @classmethod
    def of_margins(cls, margins: np.ndarray) -> "Decisions":
        """From T × S × h × Q decision values, where Q is 1 for two classes."""
        if margins.shape[3] > 1:
            return cls(margins.argmax(axis=3), margins)
        return cls((margins[..., 0] > 0).astype(np.intp), np.concatenate([-margins, margins], axis=3))


class Classifier(BaseEstimator, ABC):
    """The settings of a batched classifier, for `ifs` and `discover`."""

    @abstractmethod
    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        """Fit each set on the first `size` of its columns, for each of the ascending `sizes`, and predict."""

    def predict_classes(self, folds: Folds, sizes: np.ndarray) -> np.ndarray:
        """The `predicted` classes of `decide`, for a caller that needs no scores."""
        return self.decide(folds, sizes).predicted

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " ".join(super().__repr__(N_CHAR_MAX).split())
