from typing import Any

import numpy as np

from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics
from gpusel.selectors.significance import SignificanceTest
from gpusel_kernels import statistics


class Chi2(SignificanceTest):
    """scikit-learn's χ² of class sums, which treats values as counts.

    It needs classes and non-negative values, and its p-values depend on the data's units.
    """

    kind = statistics.CHI2
    models_covariates = False

    def against_numbers(self, sets: TrainingSets) -> bool:
        return False

    def statistics(
        self, sets: TrainingSets, signed: bool = False, blocks: np.ndarray | None = None
    ) -> Statistics:
        # Class sums have no blocked form.
        return super().statistics(sets, signed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
