"""Growing many trees over a wide matrix, and collecting their splits on the host.

Trees need their features at hand. If there are too many, they are dealt at random into pools, and so are
the jobs. What a job draws from its pool is still a uniform sample of all features.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpusel.core.device import Device
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel_kernels.compiler import Array
from gpusel_kernels.tree_splits import SPLIT_FIELDS

POOL_VALUES = 1 << 23
"""Rows × features of a pool. It is fixed, so that no result depends on the device or the batch."""
FEWEST_JOBS = 64
"""A launch takes at least this many jobs of each set."""


def pool_bytes(sets: TrainingSets, trees_per_job: int) -> int:
    """The memory that one set needs."""
    m = sets.rows.shape[1]
    pool = 40 * min(m * sets.n_features, POOL_VALUES)
    return pool + 80 * sets.n_features + 8 * SPLIT_FIELDS * FEWEST_JOBS * trees_per_job * m


@dataclass(frozen=True)
class Splits:
    """The splits of some trees, on the host. Each array has an element for each split."""

    tree: np.ndarray
    """The position of its tree in the launch's T × jobs × trees."""
    cell: np.ndarray
    """The position of its set and feature in T × features."""
    parent: np.ndarray
    """The position of the split above it in these arrays; −1 for a root."""
    merit: np.ndarray
    weight: np.ndarray
    """Of the training rows that reach it."""
    root_weight: np.ndarray


@dataclass(frozen=True)
class Launch:
    """Some of the jobs of each set in a pool: the `plan` of a kernel in `tree_splits`, and its results."""

    device: Device
    cells: np.ndarray
    """T × pool width: the features' positions in T × features."""
    plan: Array
    splits: Array
    counts: Array

    @property
    def jobs(self) -> int:
        return self.counts.shape[0] * self.counts.shape[1]

    def collect(self) -> Splits:
        counts = self.device.to_host(self.counts).ravel()
        longest = max(1, int(counts.max()))
        listed = self.device.to_host(self.splits[:, :, :, :longest, :]).reshape(len(counts), longest, -1)
        tree, place = np.nonzero(np.arange(longest) < counts[:, None])
        feature, above, merit, weight = listed[tree, place].T
        root = np.arange(len(tree)) - place
        cell = self.cells[tree // (len(counts) // len(self.cells)), feature.astype(int)]
        return Splits(
            tree, cell, np.where(above < 0, -1, root + above.astype(int)), merit, weight, weight[root]
        )


@dataclass(frozen=True)
class Pool:
    device: Device
    cells: np.ndarray
    values: Array
    """T × pool width × m."""
    plan: np.ndarray

    def launches(self, trees_per_job: int, most_splits: int) -> Iterator[Launch]:
        device, n_sets = self.device, len(self.plan)
        first, count, n_features, tries = self.plan.T
        job_bytes = 8 * n_sets * (SPLIT_FIELDS * trees_per_job * most_splits + int(tries.max()))
        step = max(FEWEST_JOBS, device.batch_bytes // (4 * job_bytes))
        for done in range(0, count.max(), step):
            jobs = (count - done).clip(0, step)
            shape = (n_sets, int(jobs.max()), trees_per_job)
            plan = device.asarray(np.column_stack([first + done, jobs, n_features, tries]), "int64")
            splits = device.empty((*shape, most_splits, SPLIT_FIELDS))
            yield Launch(device, self.cells, plan, splits, device.full(shape, 0, "int64"))


@dataclass(frozen=True)
class Candidates:
    """The features that vary on each set's training rows. No tree draws any other."""

    z: Standardized
    usable: np.ndarray
    """T × features."""

    @classmethod
    def of(cls, sets: TrainingSets) -> "Candidates":
        z = Standardized.fit(sets)
        return cls(z, sets.device.to_host(z.scale > 0.0))

    @property
    def counts(self) -> np.ndarray:
        return self.usable.sum(axis=1)

    def pools(
        self, n_jobs: np.ndarray, tries: np.ndarray, seed: int, share: int = 0, n_shares: int = 1
    ) -> Iterator[Pool]:
        """For each set's number of jobs, and of the features that a job draws at a time.

        Only the jobs in one of `n_shares` even runs are planned.
        """
        sets, counts = self.z.sets, self.counts
        widest = np.maximum(POOL_VALUES // sets.n_rows, 4 * tries)
        n_pools = (-(-counts // widest)).clip(1, n_jobs)
        decks = [np.flatnonzero(usable) for usable in self.usable]
        for deck in (deck for deck, count in zip(decks, n_pools, strict=True) if count > 1):
            np.random.default_rng(seed).shuffle(deck)
        # With fewer jobs than pools, the rest of the deck stays unused.
        widths = np.minimum(-(-counts // n_pools), widest)
        for pool in range(n_pools.max()):
            columns = np.zeros((len(sets), max(1, widths.max())), np.int64)
            plan = np.zeros((len(sets), 4), np.int64)
            for t in np.flatnonzero((pool < n_pools) & (counts > 0)):
                own = np.sort(decks[t][pool :: n_pools[t]][: widths[t]])
                first, stop = n_jobs[t] * np.array([pool, pool + 1]) // n_pools[t]
                first, stop = np.clip([first, stop], *(n_jobs[t] * np.array([share, share + 1]) // n_shares))
                columns[t, : len(own)], plan[t] = own, (first, stop - first, len(own), tries[t])
            if not plan[:, 1].any():
                continue
            cells = columns + sets.n_features * np.arange(len(sets))[:, None]
            yield Pool(sets.device, cells, self.z.by_feature(sets.device.asarray(columns)), plan)

    def scores(self, importance: np.ndarray) -> np.ndarray:
        """T × features, −∞ where unusable. Copies of a column differ only by luck, so get their mean."""
        sets = self.z.sets
        probes = np.random.default_rng(0).random((sets.rows.shape[1], 2)).T * (sets.rows >= 0)[:, None, :]
        prints = sets.device.to_host(self.z.products(sets.device.asarray(probes))).round(7)
        scores = np.full(self.usable.shape, -np.inf)
        for t, usable in enumerate(self.usable):
            kinds = np.unique((prints[t, 0] + 1j * prints[t, 1])[usable], return_inverse=True)[1]
            scores[t, usable] = (np.bincount(kinds, importance[t, usable]) / np.bincount(kinds))[kinds]
        return scores
