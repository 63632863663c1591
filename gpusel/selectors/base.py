"""What all selectors share: the batched interface, and the scikit-learn face built on it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import InputError, check_count
from gpusel.core.fitted import table_as_fitted, table_to_fit
from gpusel.core.inputs import Table
from gpusel.core.outcome import Outcome, as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess.covariates import Covariates
from gpusel.preprocess.residuals import residuals
from gpusel_kernels.compiler import Array


class Ranking:
    """A selector's result for T training sets, on their device."""

    def __init__(self, order: Array, scores: Array, details: dict[str, Array] | None = None) -> None:
        self.order = order
        """T × k positions among the sets' surviving columns, best first, padded with −1."""
        self.scores = scores
        """T × features, higher for better; −∞ for an untestable feature."""
        self.details = details or {}
        """Further arrays with T first. `fit` exposes each as an attribute."""

    def get_ordered_scores(self, device: Device) -> Array:
        """T × k scores of the features in `order`; undefined on its padding."""
        return device.take(self.scores, device.xp.where(self.order < 0, 0, self.order))


class ScreenedRanking(Ranking):
    """A ranking that scored only its leaders. `scores` and `details` cost a full ranking, on first use."""

    def __init__(self, order: Array, ordered_scores: Array, rank_all: Callable[[], Ranking]) -> None:
        self.order = order
        self._ordered_scores = ordered_scores
        self._rank_all = cache(rank_all)

    @property
    def scores(self) -> Array:
        return self._rank_all().scores

    @property
    def details(self) -> dict[str, Array]:  # type: ignore[override]
        return self._rank_all().details

    def get_ordered_scores(self, device: Device) -> Array:
        return self._ordered_scores


def labelled(
    table: Table, y: Any, groups: Any, positive: object = None, required: bool = True
) -> tuple[Outcome, np.ndarray | None]:
    """The checked outcome, and the groups as codes. Labels that are not `required` are ignored."""
    if not required:
        return Outcome(None, None, None), None
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    outcome = as_outcome(y, table.per_sample(y, "y"), positive)
    return outcome, None if groups is None else pd.factorize(table.per_sample(groups, "groups"))[0]


class Selector(SelectorMixin, BaseEstimator):
    """Ranks features and keeps the best `k`. A subclass supplies `select`.

    After `fit`, `order_` holds the kept columns' positions, best first, and `scores_` every
    feature's score (NaN if it is untestable). `transform` keeps the columns' original order.
    """

    supervised: ClassVar[bool] = True
    draws_at_random: ClassVar[bool] = False
    models_covariates: ClassVar[bool] = False
    """Whether `select` fits `sets.covariates` itself. The other selectors are given residuals."""

    def __init__(
        self, k: int | None = None, *, device: str | Device = "auto", random_state: int | None = None
    ) -> None:
        self.k = k
        self.device = device
        self.random_state = random_state

    @abstractmethod
    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        """Rank each set's best `k` features, from its training rows alone. None leaves k to the method."""

    def adjusted(self, sets: TrainingSets) -> TrainingSets:
        """The sets as `select` is to be given them."""
        if sets.covariates is None or self.models_covariates:
            return sets
        non_negative = self.__sklearn_tags__().input_tags.positive_only
        whole = residuals(sets.whole, sets.train, sets.covariates, non_negative)
        return replace(sets, whole=whole, covariates=None)

    def survivors(self, sets: TrainingSets) -> Array:
        """What a later step gets: the kept positions in column order, which settles ties, padded with −1."""
        xp, order = sets.device.xp, self.select(sets, self.kept(sets.n_features)).order
        ascending = xp.sort(xp.where(order < 0, sets.n_features, order), axis=1)
        return xp.where(ascending == sets.n_features, -1, ascending)

    def select_alone(self, sets: TrainingSets, k: int | None) -> Ranking:
        """`select` for the single set of `fit`, whose results the user reads directly."""
        return self.select(sets, k)

    def bytes_per_set(self, sets: TrainingSets) -> int:
        """The memory that `select` needs for each training set; it sizes the batches."""
        return 20 * sets.n_features

    def passes(self, n_samples: int) -> float:
        """The cost of one fit in passes over the matrix, for choosing a device."""
        return 1

    def estimate_batch_passes(self, n_samples: int) -> float:
        """The least cost of one more training set in a batch, whose sets share their sums."""
        return self.passes(n_samples) / 2

    def kept(self, available: int) -> int | None:
        return None if self.k is None else min(check_count("k", self.k), available)

    def table(self, sets: TrainingSets, k: int, n_tests: int | None) -> dict[str, Array]:
        """For one set, the best `k` features' "position", "score" and any further columns of `rank`.

        `n_tests` is how many features there were before earlier selectors saw the labels, if any did.
        """
        ranking = self.select(sets, k)
        return {
            "position": ranking.order[0, :],
            "score": sets.device.take(ranking.scores, ranking.order)[0, :],
        }

    @fall_back_to_cpu
    def fit(self, X: Any, y: Any = None, groups: Any = None, covariates: Any = None) -> Self:
        table = table_to_fit(self, X)
        outcome, groups = labelled(table, y, groups, required=self.supervised)
        matrix = table.open(self.device, self.passes(table.shape[0]))
        with single_threaded_blas():
            sets = TrainingSets.of(matrix, outcome, groups=groups)
            if known := Covariates.of(covariates, table):
                known.check(outcome)
                sets = self.adjusted(replace(sets, covariates=known.design))
            ranking = self.select_alone(sets, self.kept(table.shape[1]))
        to_host = matrix.device.to_host
        order = to_host(ranking.order)[0]
        self.order_ = order[order >= 0]
        self._scores = to_host(ranking.scores)[0]
        for name, values in ranking.details.items():
            setattr(self, name, to_host(values)[0])
        return self

    @property
    def scores_(self) -> np.ndarray:
        return np.where(self._scores == -np.inf, np.nan, self._scores)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "order_")
        mask = np.zeros(self.n_features_in_, bool)
        mask[self.order_] = True
        return mask

    def transform(self, X: Any) -> Any:
        """The kept columns. CuPy, Dask and sparse inputs stay what they are."""
        kept = self.get_support(indices=True)
        table = table_as_fitted(self, X)
        columns = table.source[:, kept]
        return columns.tocsr() if scipy.sparse.issparse(columns) else columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self.supervised
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
