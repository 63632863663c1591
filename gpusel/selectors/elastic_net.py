from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import check_count, check_number
from gpusel.core.inputs import as_table
from gpusel.core.limits import MAX_PATH_LENGTH
from gpusel.core.sets import TrainingSets
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking, ScreenedRanking, Selector, labelled
from gpusel.selectors.screen import SCREEN_PASSES
from gpusel.selectors.screened_lasso import can_screen_lasso, select_by_screening
from gpusel.selectors.working_sets import WorkingSet, working_set_bytes

SCOUTED_PENALTIES = 6


@dataclass(frozen=True)
class Path:
    """`coef` is penalties × targets × features, for the `columns` that ever have a weight."""

    alphas: np.ndarray
    columns: np.ndarray
    coef: np.ndarray


class ElasticNet(Selector):
    """The size of the elastic net's coefficients, with scikit-learn's objective.

    Its α is `alpha_ratio` times the smallest that zeroes every coefficient, and is `alpha_` after
    `fit`. Targets, scores and `coef_` are as for `Ridge`. Without `k`, the features that have a
    coefficient are kept. Those that have none rank below them, by how near they are to getting one.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        alpha_ratio: float = 0.05,
        l1_ratio: float = 0.5,
        standardize: bool = True,
        max_iter: int = 1000,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.alpha_ratio = alpha_ratio
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.max_iter = max_iter

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return working_set_bytes(sets, can_screen_lasso(sets, self.kept(sets.n_features)))

    def passes(self, n_samples: int) -> float:
        return 6

    def _start(self, sets: TrainingSets) -> WorkingSet:
        check_number("alpha_ratio", self.alpha_ratio, 0, 1, closed=False)
        l1_ratio = check_number("l1_ratio", self.l1_ratio, 0, 1, closed=False)
        z = Standardized.fit(replace(sets, whole=sets.whole.cached()), self.standardize)
        targets = sets.device.asarray(sets.targets())
        return WorkingSet.start(z, targets, l1_ratio, check_count("max_iter", self.max_iter))

    def _largest_alpha(self, work: WorkingSet) -> Any:
        sets = work.z.sets
        return work.largest_l1 / sets.device.asarray(sets.n_rows * self.l1_ratio, "float64")

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        if not can_screen_lasso(sets, k):
            return self._rank_all(sets, k)
        ratio = check_number("alpha_ratio", self.alpha_ratio, 0, 1, closed=False)
        order, scores = select_by_screening(sets, k, self._start, ratio, self.standardize)
        return ScreenedRanking(order, scores, partial(self._rank_all, sets, k))

    def estimate_batch_passes(self, n_samples: int) -> float:
        return 6 * SCREEN_PASSES

    def _rank_all(self, sets: TrainingSets, k: int | None) -> Ranking:
        work = self._start(sets)
        work.solve(work.largest_l1[:, None] * float(self.alpha_ratio), warm=False)
        alpha, n_iter = (
            self._largest_alpha(work) * self.alpha_ratio,
            sets.device.xp.max(work.rounds, axis=(1, 2)),
        )
        return work.solution().ranking(k, alpha_=alpha, n_iter_=n_iter)

    @fall_back_to_cpu
    def path(self, X: Any, y: Any, n_alphas: int = 100) -> Path:
        """Coefficients for `n_alphas` values of α, falling geometrically from the largest to this one's."""
        table = as_table(X)
        matrix = table.open(self.device, check_count("n_alphas", n_alphas, maximum=MAX_PATH_LENGTH) / 4)
        with single_threaded_blas():
            work = self._start(TrainingSets.of(matrix, labelled(table, y, None)[0]))
            # A few penalties find nearly all the features that the whole path needs, in cheap passes.
            scouts = np.geomspace(1, self.alpha_ratio, SCOUTED_PENALTIES + 1)[1:]
            ratios = np.geomspace(1, self.alpha_ratio, n_alphas)
            for shares in scouts, ratios:
                work.solve(work.largest_l1[:, None] * matrix.device.asarray(shares), warm=False)
        return Path(matrix.device.to_host(self._largest_alpha(work))[0] * ratios, *work.path())
