import numpy as np

from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, Selector


class FixedOrder(Selector):
    """The user's own order of columns, less any that an earlier filter removed."""

    supervised = False
    models_covariates = True

    def __init__(self, columns: np.ndarray) -> None:
        super().__init__(len(columns))
        self.columns = columns

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"a list of {len(self.columns):,} feature{'s' * (len(self.columns) != 1)}"

    def passes(self, n_samples: int) -> float:
        return 0

    def _scores(self, n_features: int) -> np.ndarray:
        """The extra last score is the one that padding, −1, picks."""
        scores = np.full(n_features + 1, -np.inf)
        scores[self.columns] = len(self.columns) - np.arange(len(self.columns))
        return scores

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp, scores = sets.device, sets.device.xp, self._scores(sets.whole.n_features)
        if sets.columns is None:
            shared = xp.broadcast_to(device.asarray(scores[:-1]), (len(sets), sets.n_features))
            return Ranking(device.asarray(np.tile(self.columns[:k], (len(sets), 1))), shared)
        surviving = device.asarray(scores[device.to_host(sets.columns)])
        order = xp.argsort(-surviving, axis=1)[:, :k]
        return Ranking(xp.where(device.take(surviving, order) > -np.inf, order, -1), surviving)
