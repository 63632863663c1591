"""Forward selection for a heavily penalised ridge regression, after a univariate screen."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.classifiers.base import Folds
from gpusel.core.device import Device, Scratch
from gpusel.core.errors import check_count, check_number
from gpusel.core.matrix import compose, positions
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.anova import Anova
from gpusel.selectors.base import Ranking, ScreenedRanking, Selector
from gpusel.selectors.f_screen import FScreen, can_screen_f_test
from gpusel.selectors.picks import DEFAULT_PICKS, picks_first
from gpusel.selectors.screen import SCREEN_PASSES, estimate_screen_bytes
from gpusel_kernels import forward
from gpusel_kernels.compiler import Array
from gpusel_kernels.vectors import INDEX_MASK

ALPHA_PER_ROOT_SAMPLE = 50.0
"""Chosen by measurement; see docs/default.md."""

LEAST_ALPHA = 1e-6
"""With less, rounding errors would decide the order once the picks outnumber the samples."""


def _row_weights(sets: TrainingSets) -> np.ndarray:
    """T × m, adding up to 1, with an equal share for each class."""
    weights = sets.rows >= 0 if sets.codes is None else Folds(sets, ~sets.train, True).row_weights("balanced")
    return weights / weights.sum(axis=1, keepdims=True)


class ForwardRidge(Selector):
    """Adds, one at a time, the feature that most lowers a ridge regression's penalised loss.

    It chooses among the `candidates` best by ANOVA, which it standardises. Each class has an indicator
    and the same total weight. `alpha` is as in scikit-learn, and by default 50 √samples: the larger it
    is, the more a feature counts for its own strength, and the less for what it adds to the others.

    It makes `k` picks, or else 100; when more features are asked for, the rest follow by F.
    The pick at rank r scores 1 + 1/r, and every other feature F/(1 + F).
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        alpha: float | None = None,
        candidates: int = 1000,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.alpha = alpha
        self.candidates = candidates

    def _n_candidates(self, sets: TrainingSets) -> int:
        check_number("candidates", check_count("candidates", self.candidates), 1, INDEX_MASK)
        return min(self.candidates, sets.n_features)

    def bytes_per_set(self, sets: TrainingSets) -> int:
        size = self._n_candidates(sets)
        if can_screen_f_test(sets, size):
            return estimate_screen_bytes(sets, size)
        # Only the gathered values count: each further batch would cost passes over the whole matrix.
        return max(32 * sets.n_features, 4 * sets.whole.n_samples * size)

    def passes(self, n_samples: int) -> float:
        return 2

    def estimate_batch_passes(self, n_samples: int) -> float:
        return SCREEN_PASSES

    def _penalties(self, sets: TrainingSets) -> np.ndarray:
        """For the mean loss."""
        if self.alpha is None:
            return ALPHA_PER_ROOT_SAMPLE / np.sqrt(sets.n_rows)
        return check_number("alpha", self.alpha, LEAST_ALPHA) / sets.n_rows

    def _pick(self, sets: TrainingSets, pool: Array, testable: Array, k: int) -> Array:
        """T × k positions in the `pool` of the sets' features, padded with −1."""
        device, p, z, targets = sets.device, pool.shape[1], Standardized.fit(sets), sets.targets()
        picks = device.full((len(sets), k), -1, "int64")
        device.launch(
            forward.add_greedily,
            len(sets),
            z.by_feature(pool),
            device.contiguous(testable),
            device.asarray(_row_weights(sets)),
            device.asarray(targets),
            device.asarray(self._penalties(sets)),
            Scratch((k, p)),
            Scratch((targets.shape[1], p)),
            Scratch((p,)),
            Scratch((forward.HELD, p)),
            Scratch((p,), "int64"),
            Scratch((max(targets.shape[1], forward.AHEAD), max(targets.shape[2], k))),
            picks,
            lanes=512,
        )
        return picks

    def _pick_in_batches(self, narrow: TrainingSets, pool: Array, testable: Array, k: int) -> Array:
        """T × k features of `narrow`, from among its ascending `pool`, whose order settles ties."""
        batches = narrow.batches(12 * narrow.rows.shape[1] * pool.shape[1])
        picks = [self._pick(batch, pool[which, :], testable[which, :], k) for which, batch in batches]
        return compose(narrow.device, pool, narrow.device.xp.concat(picks))

    def _count_picks(self, sets: TrainingSets, k: int | None) -> int:
        max_count = self.kept(sets.n_features) or DEFAULT_PICKS
        return min(k or max_count, max_count, self._n_candidates(sets))

    def _rank_all(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp, size = sets.device, sets.device.xp, self._n_candidates(sets)
        count = self._count_picks(sets, k)
        tests = Anova().rank_all(sets, size)
        pool = xp.sort(tests.order, axis=1)
        testable = device.take(tests.scores, pool) > -math.inf
        gathered = sets.keeping(compose(device, sets.columns, pool)).matrix
        narrow = replace(sets, whole=gathered, columns=None)
        picks = self._pick_in_batches(narrow, positions(device, len(sets), size), testable, count)
        return Ranking(*picks_first(device, compose(device, pool, picks), tests.scores, k or count))

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp, size = sets.device, sets.device.xp, self._n_candidates(sets)
        if not can_screen_f_test(sets, max(size, k or size)):
            return self._rank_all(sets, k)
        count = self._count_picks(sets, k)
        candidates = FScreen(sets, max(size, k or count)).find_best()
        pool = xp.sort(candidates.ranking.order[:, :size], axis=1)
        testable = device.take(candidates.ranking.scores, pool) > -math.inf
        picks = self._pick_in_batches(candidates.sets, pool, testable, count)
        order, scores = picks_first(device, picks, candidates.ranking.scores, k or count)
        ordered_scores = device.take(scores, order)
        return ScreenedRanking(
            compose(device, candidates.columns, order), ordered_scores, partial(self._rank_all, sets, k)
        )
