"""Sliced inverse regression (Li 1991) as a projection."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import InputError, check_count, check_number
from gpusel.core.fitted import table_as_fitted, table_to_fit
from gpusel.core.matrix import Block
from gpusel.core.moments import refuse_infinities
from gpusel.core.outcome import Outcome
from gpusel.core.sets import TrainingSets
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import labelled
from gpusel.selectors.ridge import ridge_weights
from gpusel.selectors.sirrfe import contrasts
from gpusel_kernels.compiler import Array
from gpusel_kernels.sir import RANK_TOLERANCE


def _sliced(outcome: Outcome, count: int) -> Outcome:
    """A continuous outcome as classes of about equal size, with at least two samples. Ties stay together."""
    if outcome.codes is not None:
        return outcome
    numbers = np.asarray(outcome.numbers)
    ascending = np.sort(numbers)
    twice_middle = np.searchsorted(ascending, numbers) + np.searchsorted(ascending, numbers, side="right")
    slices = twice_middle * max(2, min(count, len(numbers) // 2)) // (2 * len(numbers))
    classes, codes = np.unique(slices, return_inverse=True)
    return replace(outcome, classes=classes, codes=codes)


class SIR(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Projects samples onto the directions along which the classes' means differ most for the variance.

    It solves Γβ = μ(Σ + λI)β for the between-class and total covariances, where λ is `regularization`
    times the features' mean variance. A continuous outcome is cut into `n_slices` classes. K classes
    give at most K − 1 directions, and by default all are kept.

    After `fit`, `components_` (directions × features) applies to X − `mean_`, and `eigenvalues_` holds μ.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_slices: int = 10,
        regularization: float = 1e-4,
        standardize: bool = True,
        device: str | Device = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.regularization = regularization
        self.standardize = standardize
        self.device = device

    @fall_back_to_cpu
    def fit(self, X: Any, y: Any = None) -> Self:
        table = table_to_fit(self, X)
        share = check_number("regularization", self.regularization, 0, closed=False)
        outcome = _sliced(labelled(table, y, None)[0], check_count("n_slices", self.n_slices, 2))
        (n, p), matrix = table.shape, table.open(self.device, 3 + table.shape[0] / 20)
        device, sets = matrix.device, TrainingSets.of(matrix, outcome)
        most = min(sets.n_classes - 1, p)
        count = most if self.n_components is None else check_count("n_components", self.n_components)
        if count > most:
            raise InputError(
                f"n_components is {count}, but {sets.n_classes} classes or slices and {p:,} features give "
                f"at most {most}."
            )
        with single_threaded_blas():
            z, bases = Standardized.fit(sets, self.standardize), device.asarray(contrasts(sets))
            penalty = device.full((1,), share * n * (float(device.xp.mean(z.variance)) or 1.0))
            weights, fit = ridge_weights(z, bases, penalty)
            values, vectors = np.linalg.eigh(device.to_host(fit() @ bases.mT)[0])
        values, vectors = values[::-1][:count], vectors.T[::-1][:count]
        vectors = vectors * np.sign(vectors[np.arange(count), np.abs(vectors).argmax(axis=1)])[:, None]
        exists = values > RANK_TOLERANCE * values[0]
        lengths = np.sqrt(n / np.where(exists, values, np.inf))[:, None]
        self.components_ = (lengths * vectors) @ device.to_host(weights * z.scale[:, None, :])[0]
        self.eigenvalues_, self.mean_ = np.where(exists, values, 0.0), device.to_host(z.centre)[0]
        self._n_features_out = count
        return self

    @fall_back_to_cpu
    def transform(self, X: Any) -> np.ndarray:
        """Samples × directions, on the host. Missing values count as the training mean."""
        check_is_fitted(self, "components_")
        table = table_as_fitted(self, X)
        matrix = table.open(self.device, 1)
        device, xp = matrix.device, matrix.device.xp
        mean, directions = device.asarray(self.mean_), device.asarray(self.components_.T)

        def of_block(block: Block) -> Array:
            centred = xp.astype(block.view[0, ...], xp.float64) - mean[block.start : block.stop]
            if bool(xp.any(xp.isinf(centred))):
                refuse_infinities(matrix, block)
            return xp.where(xp.isnan(centred), 0.0, centred) @ directions[block.start : block.stop, :]

        with single_threaded_blas():
            return device.to_host(matrix.sum_blocks(of_block, 24 * matrix.n_samples))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags
