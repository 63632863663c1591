"""Exact rankings of many training sets, from the candidates of a float32 screen."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gpusel.core.matrix import Columns, Resident, compose
from gpusel.core.screening import CenteredBlock, can_screen, count_candidates, screen_columns
from gpusel.core.sets import TrainingSets
from gpusel_kernels.compiler import Array
from gpusel_kernels.leaders import compute_capacity

SCREEN_PASSES = 0.1
"""The cost of screening one more set, in float64 passes over the matrix."""
RETRY_FACTOR = 4
"""A set that its first candidates do not settle is screened for this many times as many."""
MIN_LEAD = 1e-6
"""The relative lead over the cutoff that rules out a tie."""


def can_screen_sets(sets: TrainingSets, k: int) -> bool:
    """Whether a screen pays for finding the best `k` features of each set."""
    return sets.columns is None and can_screen(sets.whole, len(sets), count_candidates(sets.whole, k))


def estimate_screen_bytes(sets: TrainingSets, k: int) -> int:
    """The memory that `Screen.find_best` needs for each set."""
    count = count_candidates(sets.whole, k)
    buffer_bytes = 16 * compute_capacity(count) * (sets.device.concurrency() + 1)
    return max(sets.whole.estimate_gather_bytes(count) + 100 * count, buffer_bytes)


def gather_sets(sets: TrainingSets, columns: Array) -> TrainingSets:
    """The sets over copies of their T × k `columns`."""
    values = Resident(sets.device, sets.matrix.gather(columns), Columns(sets.matrix, columns))
    return replace(sets, whole=values, columns=None)


@dataclass(frozen=True)
class ExactRanking:
    order: Array
    """T × k positions, best first."""
    scores: Array
    """T × features; −∞ for an untestable feature."""
    last_merits: Array
    """T × 1: what the k-th best feature is ordered by."""


@dataclass(frozen=True)
class Candidates:
    """The gathered candidates of T sets, and their exact ranking."""

    sets: TrainingSets
    columns: Array
    """T × candidates: their positions in the wide matrix, ascending, padded with −1."""
    ranking: ExactRanking

    def get_best_columns(self) -> Array:
        return compose(self.sets.device, self.columns, self.ranking.order)

    def get_best_scores(self) -> Array:
        return self.sets.device.take(self.ranking.scores, self.ranking.order)


@dataclass(frozen=True)
class Screen(ABC):
    """Finds the best `k` features of each set. A subclass supplies the score and its upper bound."""

    exact_bytes_per_feature: ClassVar[int]

    sets: TrainingSets
    k: int

    @abstractmethod
    def create_bounder(self) -> Callable[[CenteredBlock], Array]:
        """A function that bounds a block's scores from above. It may run on another machine."""

    @abstractmethod
    def count_planes(self) -> int:
        """How many T × columns float32 arrays that function allocates."""

    @abstractmethod
    def rank_exactly(self, sets: TrainingSets) -> ExactRanking:
        """Rank every feature in float64. `sets` are the screen's own, perhaps with fewer features."""

    def bound_merits(self, cutoffs: Array) -> Array:
        """T × 1: the highest merit of a feature that scores at most `cutoffs`."""
        return cutoffs

    def take_sets(self, indices: np.ndarray) -> Self:
        return replace(self, sets=self.sets.take(indices))

    def find_candidates(self, count: int) -> tuple[Array, Array]:
        """T × `count` columns, ascending and padded with −1, and T bounds on all other columns."""
        return screen_columns(
            self.sets.matrix, len(self.sets), count, self.create_bounder(), self.count_planes()
        )

    def rank_candidates(self, columns: Array) -> Candidates:
        narrow = gather_sets(self.sets, columns)
        return Candidates(narrow, columns, self.rank_exactly(narrow))

    def _split_into_batches(self, bytes_per_set: int) -> list[Self]:
        indices = np.arange(len(self.sets))
        return [self.take_sets(indices[which]) for which, _ in self.sets.batches(bytes_per_set)]

    def _find_best_columns(self, attempt: int) -> Array:
        """T × k columns, for sets that `attempt` screens have not settled."""
        sets = self.sets
        count = RETRY_FACTOR * count_candidates(sets.whole, self.k)
        parts = []
        for batch in self._split_into_batches(RETRY_FACTOR * estimate_screen_bytes(sets, self.k)):
            if attempt == 1 and can_screen(sets.whole, len(batch.sets), count):
                parts.append(batch._screen_and_verify(count, attempt + 1).get_best_columns())
            else:
                exact_batches = batch._split_into_batches(self.exact_bytes_per_feature * sets.n_features)
                parts += [one.rank_exactly(one.sets).order for one in exact_batches]
        return sets.device.xp.concat(parts)

    def _screen_and_verify(self, count: int, attempt: int) -> Candidates:
        device = self.sets.device
        columns, cutoffs = self.find_candidates(count)
        candidates = self.rank_candidates(columns)
        is_settled = candidates.ranking.last_merits > self.bound_merits(cutoffs[:, None]) * (1 + MIN_LEAD)
        unsettled = np.flatnonzero(~device.to_host(is_settled))
        if not len(unsettled):
            return candidates
        del candidates
        replacement = device.full((len(unsettled), count), -1, "int64")
        replacement[:, : self.k] = device.xp.sort(
            self.take_sets(unsettled)._find_best_columns(attempt), axis=1
        )
        device.set_rows(columns, unsettled, replacement)
        return self.rank_candidates(columns)

    def find_best(self) -> Candidates:
        """Candidates whose best `k` are those of an exact ranking of every feature."""
        return self._screen_and_verify(count_candidates(self.sets.whole, self.k), 1)
