"""The screen for the F test of classes."""

import math
from collections.abc import Callable

import numpy as np

from gpusel.core.device import Scratch, ceil_divide
from gpusel.core.screening import CenteredBlock, ClassSums, compute_bound_tile, compute_product_error
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import best_tests, bound_evidence, class_statistics, evidence
from gpusel.selectors.screen import ExactRanking, Screen, can_screen_sets
from gpusel_kernels import bounds, statistics
from gpusel_kernels.compiler import Array

USER = "The F test"


def can_screen_f_test(sets: TrainingSets, k: int) -> bool:
    return sets.codes is not None and sets.covariates is None and can_screen_sets(sets, k)


class FScreen(Screen):
    """Scores are F statistics, and features are ordered by their p-values."""

    exact_bytes_per_feature = 32

    def _compute_tolerances(self) -> np.ndarray:
        """The tolerances of `bound_f_statistics`.

        With Q the sum of squares, a class sum errs by at most γ √(class size · its part of Q). The root of
        the between-class sum of squares B is the length of a projection of the sums, and so errs by at
        most γ √Q; and 2γ √(BQ) ≤ ηB + γ²Q/η for any η. Evaluating the formulas adds an error of εQ.
        """
        sample_count = self.sets.whole.n_samples
        gamma = compute_product_error(self.sets.device, sample_count)
        eta = gamma * math.sqrt(sample_count) / 3
        epsilon = (self.sets.n_classes + 8) * 2.0**-22
        between_error = 1.1 * (epsilon * (1 + eta) + gamma**2 * (1 + 1 / eta))
        return np.array([1 + eta + epsilon, between_error, 4 * gamma + epsilon], np.float32)

    def create_bounder(self) -> Callable[[CenteredBlock], Array]:
        sets, device = self.sets, self.sets.device
        set_count = len(sets)
        class_sums = ClassSums(sets.matrix, sets.class_codes(USER), sets.n_classes)
        tolerances = device.asarray(self._compute_tolerances())
        none_missing = device.empty((0, 0, 0), "float32")
        tile = compute_bound_tile(device)

        def compute_bounds(block: CenteredBlock) -> Array:
            sums, squares = class_sums.sum_values_and_squares(block.deviations)
            device.launch(
                bounds.bound_f_statistics,
                set_count * ceil_divide(block.width, tile),
                sums,
                class_sums.class_sizes,
                none_missing if block.missing_mask is None else class_sums.sum_values(block.missing_mask),
                tolerances,
                Scratch((4, tile), "float32"),
                squares,
            )
            return squares

        return compute_bounds

    def count_planes(self) -> int:
        return self.sets.n_classes + 1

    def rank_exactly(self, sets: TrainingSets) -> ExactRanking:
        device = sets.device
        result = class_statistics(sets, statistics.FISHER, False, USER)
        order = best_tests(sets, result, self.k, is_chi2=False)
        last_statistic = device.take(result.strength, order[:, -1:])
        last_evidence = evidence(device, last_statistic, result.df1, device.take(result.df2, order[:, -1:]))
        return ExactRanking(order, result.strength, last_evidence)

    def bound_merits(self, cutoffs: Array) -> Array:
        return bound_evidence(self.sets, cutoffs, self.sets.n_classes - 1)
