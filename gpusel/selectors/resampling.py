"""What selectors that run another selector on parts of each training set share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.core.errors import check_count
from gpusel.core.matrix import compose
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Selector
from gpusel_kernels.compiler import Array

if TYPE_CHECKING:
    from gpusel.selectors.chain import Chain


def shuffled_units(sets: TrainingSets, t: int, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` random queues of set t's groups, or else rows, in strata of those that have the same classes.

    Returns each training row's place in each queue (count × rows), and the stratum of each place.
    """
    rows = np.flatnonzero(sets.train[t])
    units = np.arange(len(rows)) if sets.groups is None else pd.factorize(sets.groups[rows])[0]
    classes = np.zeros((units.max() + 1, max(sets.n_classes, 1)), bool)
    classes[units, 0 if sets.codes is None else sets.codes[t, rows]] = True
    strata = np.unique(classes, axis=0, return_inverse=True)[1].ravel()
    lots = np.random.default_rng(seed).random((count, len(strata)))
    return np.argsort(np.argsort(strata + lots, axis=1), axis=1)[:, units], np.sort(strata)


def tally(sets: TrainingSets, t: int, subsets: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """How many of the subsets hold each of set t's features, and that plus half its mean reciprocal rank."""
    # A spare last column stands for padding.
    counts, credit = np.zeros(sets.whole.n_features + 1, int), np.zeros(sets.whole.n_features + 1)
    for subset in subsets:
        counts[subset] += 1
        credit[subset] += 0.5 / np.arange(1, len(subset) + 1)
    own = slice(-1) if sets.columns is None else sets.device.to_host(sets.columns[t, :])
    return counts[own], counts[own] + credit[own] / counts[own].clip(1)


class Resampling(Selector):
    """`selector` is given as `method` is, and so may be a chain."""

    draws_at_random = True
    selector: Any

    @abstractmethod
    def _n_runs(self) -> int: ...

    def _seed(self) -> int:
        return 0 if self.random_state is None else check_count("random_state", self.random_state, 0)

    def _chain(self) -> "Chain":
        from gpusel.selectors.chain import Chain  # It imports the table of methods, and so this module.

        return Chain.of(self.selector, self._seed())

    def bytes_per_set(self, sets: TrainingSets) -> int:
        # The runs' own batches come on top, so this claims twice what it needs.
        return 128 * sets.n_features + 2 * self._n_runs() * sets.train.shape[1]

    def passes(self, n_samples: int) -> float:
        return self._n_runs() * self._chain().passes(n_samples)

    def _runs(
        self, sets: TrainingSets, masks: np.ndarray, k: int | None
    ) -> Iterator[tuple[np.ndarray, Array, Array]]:
        """Run the selector on T × runs × n `masks`, set by set, keeping `k` features unless it has its own k.

        Each batch gives its runs' sets, the columns of the whole matrix that they chose in rank order
        (−1 for padding and for untestable features), and those columns' scores.
        """
        device, xp, chain = sets.device, sets.device.xp, self._chain()
        owners, masks = np.repeat(np.arange(len(sets)), masks.shape[1]), masks.reshape(-1, masks.shape[2])
        # Sets with their own columns or values copy them for each run, so batch before taking.
        shared = sets.columns is None and sets.whole.n_copies == 1
        copied = 0 if shared else 8 * masks.shape[1] * sets.n_features
        step = max(1, device.batch_bytes // (chain.selectors[0].bytes_per_set(sets) + copied))
        for start in range(0, len(masks), step):
            parts = replace(sets.take(owners[start : start + step]), train=masks[start : start + step])
            done = start
            for batch in chain.prepared(parts):
                count = chain.last.kept(batch.n_features) or (k and min(k, batch.n_features))
                ranking = chain.last.select(batch, count)
                scores = ranking.get_ordered_scores(device)
                chosen = compose(device, batch.columns, xp.where(scores == -np.inf, -1, ranking.order))
                yield owners[done : done + len(batch)], chosen, scores
                done += len(batch)
