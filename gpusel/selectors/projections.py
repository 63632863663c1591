"""One run of Monte Carlo feature selection: trees on random projections, and what they say of features."""

import math
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import add

import numpy as np
import pandas as pd
import scipy.sparse

from gpusel.classifiers.growing import presorted, room
from gpusel.core.device import Scratch
from gpusel.core.sets import TrainingSets, by_rows
from gpusel.selectors.tree_pools import Candidates, Splits
from gpusel_kernels.cuts import LOG_UNIT
from gpusel_kernels.tree_splits import projection_splits

TRAINING_PERCENT = 66
MOST_ROWS = 500
"""A tree is trained and tested on about this many rows at most."""
GRAPH_REACH = 5
"""A split depends on the splits up to this many levels above it."""

# The rarer the smallest class is against the largest, the higher the root by which class sizes are evened.
RARITIES = (0.001, 0.0025, 0.005, 0.0075, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2)
ROOTS = (4, 3.75, 3.5, 3.25, 3, 2.5, 2, 1.75, 1.5, 1.2, 1)


@cache
def _logarithms(n: int) -> np.ndarray:
    """Whole-number log₂ of 0 to n. They are summed over prime factors, so log ab = log a + log b exactly."""
    logs = np.zeros(n + 1, np.int64)
    for prime in range(2, n + 1):
        if logs[prime] == 0:
            power = prime
            while power <= n:
                logs[power::power] += round(math.log2(prime) * LOG_UNIT)
                power *= prime
    return logs


def stratified(labels: np.ndarray, groups: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit, and for each stratum how many units it has, a tree uses, and a tree trains on.

    A unit is a group. Each class is a stratum, and the groups that span classes are one more.
    """
    units = pd.factorize(groups)[0]
    stratum = np.zeros(units.max() + 1, int)
    stratum[units] = labels
    stratum[units[stratum[units] != labels]] = n_classes
    sizes = np.bincount(stratum, minlength=n_classes + 1)
    in_class = np.bincount(labels, minlength=n_classes)
    fewest = in_class[in_class > 0].min()
    root = np.interp(fewest / in_class.max(), RARITIES, ROOTS)
    shares = np.append((in_class.clip(fewest) / fewest) ** (1 / root - 1), 1)
    used = np.ceil(sizes * shares - 1e-9)
    n_rows = used @ (np.bincount(stratum[units], minlength=n_classes + 1) / sizes.clip(1))
    used = np.floor(used * min(1, MOST_ROWS / n_rows)).astype(int).clip(np.minimum(sizes, 2))
    trained = (used * TRAINING_PERCENT // 100).clip(np.minimum(sizes, 1))
    renumbered = np.argsort(np.argsort(stratum, kind="stable"))
    return renumbered[units], np.column_stack([sizes, used, trained])


def _edges(splits: Splits, size: int) -> scipy.sparse.csr_array:
    """From each split's ancestors to it: its gain ratio, times its share of the ancestor's rows."""
    lower, upper, parts = np.arange(len(splits.parent)), splits.parent, []
    for _ in range(GRAPH_REACH):
        lower, upper = lower[upper >= 0], upper[upper >= 0]
        weights = splits.merit[lower] * splits.weight[lower] / splits.weight[upper]
        parts.append((weights, splits.cell[upper], splits.cell[lower]))
        upper = splits.parent[upper]
    weights, sources, targets = map(np.concatenate, zip(*parts, strict=True))
    apart = sources != targets
    return scipy.sparse.csr_array((weights[apart], (sources[apart], targets[apart])), shape=(size, size))


@dataclass(frozen=True)
class Projections:
    """The settings of a run. `count` and `size` have an element for each training set."""

    candidates: Candidates
    count: np.ndarray
    size: np.ndarray
    n_splits: int
    u: float
    v: float
    seed: int

    def run(self, sets: TrainingSets, with_graph: bool) -> tuple[np.ndarray, scipy.sparse.csr_array]:
        """T × features relative importances under the labels of `sets`, and for one set its graph."""
        n_shares = sets.whole.n_workers()
        shares = sets.whole.spread(partial(self._tally, sets, with_graph, n_shares), range(n_shares))
        credit, appearances, graph = (reduce(add, parts) for parts in zip(*shares, strict=True))
        return (credit / (self.n_splits * appearances.clip(1))).reshape(len(sets), sets.n_features), graph

    def _tally(
        self, sets: TrainingSets, with_graph: bool, n_shares: int, share: int
    ) -> tuple[np.ndarray, np.ndarray, scipy.sparse.csr_array]:
        """For a share of the projections: what each feature earned, how often it was drawn, and the graph."""
        device, labels = sets.device, by_rows(sets.class_codes("MCFS"), sets.rows, -1)
        (n_sets, m), n_features, widest = labels.shape, sets.n_features, int(self.size.max())
        units, strata = np.full((n_sets, m), -1), np.zeros((n_sets, sets.n_classes + 1, 3), int)
        for t, n in enumerate(sets.n_rows):
            groups = np.arange(n) if sets.groups is None else sets.groups[sets.train[t]]
            units[t, :n], strata[t] = stratified(labels[t, :n], groups, sets.n_classes)
        design = (
            device.asarray(labels.clip(0), "uint32"),
            *(device.asarray(array, "int64") for array in (units, strata, _logarithms(m))),
            self.seed,
        )
        credit, appearances = np.zeros((2, n_sets * n_features))
        graph = scipy.sparse.csr_array((n_features, n_features))
        for pool in self.candidates.pools(self.count, self.size, self.seed, share, n_shares):
            features = pool.values, presorted(device, pool.values)
            scratch = *room(sets, pool.values.shape[1], widest), Scratch((2, m), "int64")
            # A leaf has at least two rows.
            for launch in pool.launches(self.n_splits, m // 2):
                recalls = device.full(launch.counts.shape, 0.0)
                drawn = device.full((*launch.counts.shape[:2], widest), -1, "int32")
                results = launch.splits, launch.counts, recalls, drawn
                device.launch(
                    projection_splits, launch.jobs, *features, *design, *scratch, launch.plan, *results
                )
                splits, members = launch.collect(), device.to_host(drawn).reshape(n_sets, -1)
                trust = device.to_host(recalls).ravel()[splits.tree] ** self.u
                reach = (splits.weight / splits.root_weight) ** self.v
                np.add.at(credit, splits.cell, trust * splits.merit * reach)
                np.add.at(appearances, np.take_along_axis(pool.cells, members, axis=1)[members >= 0], 1.0)
                if with_graph:
                    graph += _edges(splits, n_features)
        return credit, appearances, graph
