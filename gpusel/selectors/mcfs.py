import math
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import stdtrit

from gpusel.classifiers.growing import key_of
from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count, check_number, look_up
from gpusel.core.limits import MAX_PERMUTATIONS, MAX_PROJECTIONS, MAX_REPEATS
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.projections import Projections
from gpusel.selectors.tree_pools import Candidates, pool_bytes
from gpusel_kernels.compiler import Array
from gpusel_kernels.vectors import TIE_TOLERANCE

APPEARANCES = 100
"""By default each feature is expected in this many projections, as far as MOST_PROJECTIONS allows."""
MOST_PROJECTIONS = 20_000
WIDEST_PROJECTION = 1000


def _shuffled(sets: TrainingSets, seed: int, job: int) -> TrainingSets:
    codes = np.array(sets.codes)
    for own, train in zip(codes, sets.train, strict=True):
        groups = None if sets.groups is None else pd.factorize(sets.groups[train])[0]
        own[train] = shuffled_codes(own[train], groups, seed, job)
    return replace(sets, codes=codes)


class MCFS(Selector):
    """Monte Carlo feature selection: relative importance in pruned C4.5 trees on random feature subsets.

    Each of `n_projections` subsets of `projection_size` features (by default √p) gets `n_splits` trees. A
    split earns its feature its gain ratio, times its tree's mean test recall to the power `u`, times its
    share of the rows to the power `v`. The score is a feature's mean earning per tree that was offered it.

    With `permutations`, the run is repeated on shuffled labels, and without `k` only the features above
    `cutoff_` are kept. `cutoff="p-value"` holds the chance of keeping any noise to `alpha`. "published" takes
    the upper confidence limit of the shuffled runs' mean top score, which pure noise beats one time in three.

    After `fit`, `interdependencies_` is a sparse p × p array: what each column's feature earned below each
    row's. With `permutations` there are also `p_values_`, `cutoff_` and, for that graph, `edge_cutoff_`.
    """

    draws_at_random = True

    def __init__(
        self,
        k: int | None = None,
        *,
        n_projections: int | None = None,
        projection_size: int | None = None,
        n_splits: int = 5,
        u: float = 1.0,
        v: float = 1.0,
        permutations: int = 0,
        cutoff: str = "p-value",
        alpha: float = 0.05,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.n_projections = n_projections
        self.projection_size = projection_size
        self.n_splits = n_splits
        self.u = u
        self.v = v
        self.permutations = permutations
        self.cutoff = cutoff
        self.alpha = alpha

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return pool_bytes(sets, check_count("n_splits", self.n_splits, maximum=MAX_REPEATS))

    def passes(self, n_samples: int) -> float:
        return (
            20
            * APPEARANCES
            * (1 + check_count("permutations", self.permutations, 0, maximum=MAX_PERMUTATIONS))
        )

    def _is_published(self) -> bool:
        return look_up({"p-value": False, "published": True}, self.cutoff, "cutoff")

    def _check_cutoff(self) -> None:
        alpha = check_number("alpha", self.alpha, 0, 0.5, closed=False)
        fewest = 2 if self._is_published() else math.ceil(1 / alpha - 1e-9) - 1
        if 0 < check_count("permutations", self.permutations, 0, maximum=MAX_PERMUTATIONS) < fewest:
            raise InputError(
                f"This cutoff needs at least {fewest:,} permutations at alpha = {alpha:g}; "
                f"got {self.permutations}."
            )

    def _projections(self, sets: TrainingSets) -> Projections:
        self._check_cutoff()
        sets.outcome.require_classes("MCFS")
        candidates = Candidates.of(sets)
        available = candidates.counts.clip(1)
        if self.projection_size is None:
            size = np.sqrt(available).round().astype(int).clip(1, WIDEST_PROJECTION)
        else:
            size = available.clip(1, check_count("projection_size", self.projection_size))
        if self.n_projections is None:
            count = (APPEARANCES * available / size).round().astype(int).clip(1, MOST_PROJECTIONS)
        else:
            count = np.full(
                len(sets), check_count("n_projections", self.n_projections, maximum=MAX_PROJECTIONS)
            )
        powers = check_number("u", self.u, 0), check_number("v", self.v, 0)
        n_splits = check_count("n_splits", self.n_splits, maximum=MAX_REPEATS)
        return Projections(candidates, count, size, n_splits, *powers, key_of(self.random_state))

    def _threshold(self, maxima: np.ndarray) -> np.ndarray:
        """What a score must exceed, from the largest of each shuffled run, which are along the first axis."""
        count = len(maxima)
        if self._is_published():
            error = maxima.std(axis=0, ddof=1) / math.sqrt(count)
            return maxima.mean(axis=0) + stdtrit(count - 1, 1 - self.alpha / 2) * error
        return np.sort(maxima, axis=0)[count - int(self.alpha * (count + 1) + 1e-9)]

    def _ranking(
        self, sets: TrainingSets, k: int | None, shuffle: bool, with_graph: bool
    ) -> tuple[Ranking, scipy.sparse.csr_array]:
        device, projections = sets.device, self._projections(sets)

        def run(labelled: TrainingSets) -> tuple[np.ndarray, scipy.sparse.csr_array]:
            importance, graph = projections.run(labelled, with_graph)
            return projections.candidates.scores(importance), graph

        scores, graph = run(sets)
        on_device = device.asarray(scores)
        order = best_first(device, on_device, k or sets.n_features)
        if not (shuffle and self.permutations):
            return Ranking(order, on_device), graph
        runs = (run(_shuffled(sets, projections.seed, job)) for job in range(self.permutations))
        peaks = [(null.max(axis=1).clip(0), edges.max()) for null, edges in runs]
        maxima, heaviest = (np.array(column) for column in zip(*peaks, strict=True))
        cutoff, lowered = self._threshold(maxima), scores * (1 - TIE_TOLERANCE)
        reached = sum(peak[:, None] >= lowered for peak in maxima)
        details = {
            "p_values_": np.where(scores == -np.inf, np.nan, (1 + reached) / (1 + len(maxima))),
            "cutoff_": cutoff,
            "edge_cutoff_": np.full(len(sets), self._threshold(heaviest)),
        }
        if k is None:
            kept = (lowered > cutoff[:, None]).sum(axis=1, keepdims=True)
            most = max(1, int(kept.max()))
            order = device.xp.where(device.asarray(np.arange(most) < kept), order[:, :most], -1)
        return Ranking(order, on_device, {name: device.asarray(a) for name, a in details.items()}), graph

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        # Shuffles cannot change the best k.
        return self._ranking(sets, k, shuffle=k is None, with_graph=False)[0]

    def select_alone(self, sets: TrainingSets, k: int | None) -> Ranking:
        ranking, self.interdependencies_ = self._ranking(sets, k, shuffle=True, with_graph=True)
        return ranking

    def table(self, sets: TrainingSets, k: int, n_tests: int | None) -> dict[str, Array]:
        # Features that an earlier selector chose by these labels would beat any shuffle.
        ranking, _ = self._ranking(sets, k, shuffle=n_tests is None, with_graph=False)
        figures = {"score": ranking.scores, "p_value": ranking.details.get("p_values_")}
        return {"position": ranking.order[0, :]} | {
            name: sets.device.take(values, ranking.order)[0, :]
            for name, values in figures.items()
            if values is not None
        }
