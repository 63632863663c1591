"""The screen for the products Zᵀv behind ridge regression and the lasso."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpusel.core.device import Scratch, ceil_divide
from gpusel.core.ordering import best_first
from gpusel.core.screening import (
    CenteredBlock,
    ClassSums,
    compute_bound_tile,
    compute_product_error,
    pad_samples,
)
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized, compute_weight_sizes
from gpusel.selectors.screen import ExactRanking, Screen
from gpusel_kernels import bounds
from gpusel_kernels.compiler import Array


@dataclass(frozen=True)
class ProductScreen(Screen):
    """A feature's score is the size of its products with its set's vectors; −∞ if it is constant."""

    exact_bytes_per_feature = 64

    vectors: np.ndarray
    """T × R × m, in the order of `sets.rows` and zero on its padding."""
    standardize: bool
    takes_maximum: bool
    """Whether the size is the largest magnitude of the R products, or else their Euclidean length."""

    def take_sets(self, indices: np.ndarray) -> Self:
        sets = self.sets.take(indices)
        return replace(self, sets=sets, vectors=self.vectors[indices, :, : sets.rows.shape[1]])

    def _compute_units(self) -> np.ndarray:
        """T × 1: the longest vector of each set. Dividing by it keeps float32 from overflowing."""
        return np.linalg.norm(self.vectors, axis=2).max(axis=1, keepdims=True).clip(1e-300)

    def create_bounder(self) -> Callable[[CenteredBlock], Array]:
        sets, device, xp = self.sets, self.sets.device, self.sets.device.xp
        set_count, vector_count, _ = self.vectors.shape
        sample_count = sets.whole.n_samples
        # The padding of `sets.rows`, −1, lands in a spare last column.
        by_sample = np.zeros((set_count, vector_count, sample_count + 1))
        np.put_along_axis(
            by_sample, sets.rows[:, None, :], self.vectors / self._compute_units()[..., None], 2
        )
        weights = device.asarray(pad_samples(by_sample[:, :, :-1].reshape(-1, sample_count)))
        vector_sums = device.asarray(by_sample.sum(axis=2), "float32")
        vector_norms = device.asarray(np.linalg.norm(by_sample, axis=2) + 1e-9, "float32")
        row_sums = ClassSums(sets.matrix, np.where(sets.train, 0, -1), 1)
        gamma = compute_product_error(device, sample_count)
        tolerances = device.asarray(
            [1.05 * (gamma + device.product_input_error), 4 * gamma + 2.0**-19], "float32"
        )
        none_missing = device.empty((0, 0, 0), "float32")
        tile = compute_bound_tile(device)
        standardize, takes_maximum = self.standardize, self.takes_maximum

        def multiply_vectors(values: Array) -> Array:
            return xp.reshape(device.multiply_approximately(weights, values), (set_count, vector_count, -1))

        def compute_bounds(block: CenteredBlock) -> Array:
            sums, squares = row_sums.sum_values_and_squares(block.deviations)
            mask = block.missing_mask
            device.launch(
                bounds.bound_products,
                set_count * ceil_divide(block.width, tile),
                multiply_vectors(block.deviations),
                none_missing if mask is None else multiply_vectors(mask),
                vector_sums,
                vector_norms,
                sums,
                row_sums.class_sizes,
                none_missing if mask is None else row_sums.sum_values(mask),
                tolerances,
                standardize,
                takes_maximum,
                Scratch((tile,), "float32"),
                squares,
            )
            return squares

        return compute_bounds

    def count_planes(self) -> int:
        return self.vectors.shape[1] + 2

    def rank_exactly(self, sets: TrainingSets) -> ExactRanking:
        device = sets.device
        z = Standardized.fit(sets, self.standardize)
        products = z.products(device.asarray(self.vectors), peak=self.takes_maximum)
        scores = compute_weight_sizes(z, products)
        order = best_first(device, scores, self.k)
        return ExactRanking(order, scores, device.take(scores, order[:, -1:]))

    def bound_merits(self, cutoffs: Array) -> Array:
        return cutoffs * self.sets.device.asarray(self._compute_units())
