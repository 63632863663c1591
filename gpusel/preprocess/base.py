"""What all transforms share: a lazy view for a batch of training sets, and the scikit-learn face."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.fitted import table_as_fitted, table_to_fit
from gpusel.core.inputs import Table
from gpusel.core.matrix import Block, Matrix, rows_of
from gpusel.core.sets import Batches
from gpusel.core.threads import single_threaded_blas
from gpusel_kernels.compiler import Array

Learnt = dict[str, Array]
"""What a transform took from the training rows. Each array's first axis is the training set."""


class Transformed(Matrix):
    """`function(values, **arrays)` of each block of `parent`, where `values` is S × samples × columns.

    The first axis of every array is 1, or one for each training set. Those in `by_feature` are cut
    down to the block's columns along their last.
    """

    parent: Matrix

    def __init__(
        self,
        parent: Matrix,
        function: Callable[..., Array],
        by_set: Learnt | None = None,
        by_feature: Learnt | None = None,
    ) -> None:
        self.parent, self.function = parent, function
        self.by_set, self.by_feature = by_set or {}, by_feature or {}
        copies = [array.shape[0] for array in (*self.by_set.values(), *self.by_feature.values())]
        super().__init__(
            parent.device, (max([parent.n_copies, *copies]), parent.n_samples, parent.n_features), parent.ids
        )

    def name(self, column: int, copy: int = 0) -> str:
        return self.parent.name(column, min(copy, self.parent.n_copies - 1))

    def bytes_per_column(self) -> int:
        return self.parent.bytes_per_column() + 12 * self.n_copies * self.n_samples

    def of_sets(self, which: np.ndarray) -> Matrix:
        if self.n_copies == 1:
            return self
        by_set, by_feature = (
            {name: rows_of(self.device, array, which) for name, array in arrays.items()}
            for arrays in (self.by_set, self.by_feature)
        )
        return Transformed(self.parent.of_sets(which), self.function, by_set, by_feature)

    def block(self, start: int, stop: int) -> Block:
        cut = {name: array[..., start:stop] for name, array in self.by_feature.items()}
        values = self.function(self.parent.block(start, stop).view, **self.by_set, **cut)
        return Block(self.device.read_only(self.device.contiguous(values)), 0, start, stop)

    def gather(self, columns: Array) -> Array:
        device, xp, count = self.device, self.device.xp, columns.shape[0]
        real = xp.where(columns < 0, 0, columns)

        def for_each_set(array: Array) -> Array:
            return xp.broadcast_to(array, (count, *array.shape[1:]))

        def of_columns(array: Array) -> Array:
            if array.ndim == 2:
                return device.take(for_each_set(array), real)
            places = xp.broadcast_to(real[:, None, :], (count, array.shape[1], real.shape[1]))
            return xp.take_along_axis(for_each_set(array), places, axis=2)

        cut = {name: of_columns(array) for name, array in self.by_feature.items()}
        by_set = {name: for_each_set(array) for name, array in self.by_set.items()}
        values = self.function(self.parent.gather(real), **by_set, **cut)
        return device.contiguous(xp.where(columns[:, None, :] < 0, np.nan, values))


class Transform(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Changes the values of all features. A subclass supplies `view`, and `learn` if it needs to."""

    learns: ClassVar[bool] = False
    """False if each sample is treated alone, so that all training sets can share the result."""

    def __init__(self, *, device: str | Device = "auto") -> None:
        self.device = device

    def given(self, batches: Batches | None) -> Self:
        """The transform for samples that were measured in these batches."""
        return self

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        """Fit to the rows of each of T training sets, given as a T × n mask."""
        return {}

    @abstractmethod
    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        """The transformed matrix, computed block by block when asked for."""

    def bytes_per_set(self, matrix: Matrix) -> int:
        return 40 * matrix.n_features if self.learns or matrix.n_copies > 1 else 1

    @single_threaded_blas()
    @fall_back_to_cpu
    def fit(self, X: Any, y: Any = None) -> Self:
        matrix = table_to_fit(self, X).open(self.device)
        learnt = self.learn(matrix, np.ones((1, matrix.n_samples), bool))
        self.learnt_ = {name: matrix.device.to_host(array) for name, array in learnt.items()}
        self._keep_samples(matrix)
        return self

    def _keep_samples(self, matrix: Matrix) -> None:
        """For a transform that needs the training samples themselves."""

    def _view_of_new(self, matrix: Matrix) -> Matrix:
        return self.view(matrix, {name: matrix.device.asarray(array) for name, array in self.learnt_.items()})

    @fall_back_to_cpu
    def _values_of(self, table: Table) -> np.ndarray:
        matrix = table.open(self.device)
        values = matrix.device.to_host(self._view_of_new(matrix).map_columns(lambda block: block.view))
        return np.array(values[0, -matrix.n_samples :], copy=None if values.flags.writeable else True)

    @single_threaded_blas()
    def transform(self, X: Any) -> Any:
        """The transformed values of new samples, on the host. A DataFrame keeps its ids."""
        check_is_fitted(self, "learnt_")
        values = self._values_of(table_as_fitted(self, X))
        return pd.DataFrame(values, X.index, X.columns, copy=False) if isinstance(X, pd.DataFrame) else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
