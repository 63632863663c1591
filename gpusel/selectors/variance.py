import numpy as np

from gpusel.core.moments import column_statistics
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, Selector
from gpusel_kernels import statistics


class Variance(Selector):
    """The variance of the observed values (divisor n − 1). It never sees the labels."""

    supervised = False

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        scores = column_statistics(sets.matrix, np.where(sets.train, 0, -1), 1, statistics.VARIANCE, 1)[
            0, ...
        ]
        return Ranking(best_first(sets.device, scores, k or sets.n_features), scores)
