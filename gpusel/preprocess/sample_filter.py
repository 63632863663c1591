from dataclasses import dataclass

import numpy as np

from gpusel.core.errors import check_number
from gpusel.core.matrix import Matrix
from gpusel.preprocess.per_sample import observed_counts


@dataclass(frozen=True)
class CompleteSamples:
    """Leaves out samples that lack more than `max_missing` of the features, before anything else is done."""

    max_missing: float = 0.2

    def keeps(self, matrix: Matrix) -> np.ndarray:
        limit = check_number("max_missing", self.max_missing, 0, 1)
        gaps = matrix.n_features - matrix.device.to_host(observed_counts(matrix))[0]
        return gaps / matrix.n_features <= limit
