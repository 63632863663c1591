"""Subjects as the unit of a test: replicates are averaged, and a subject that spans classes is a block."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from gpusel.core.matrix import Block, Matrix, Resident
from gpusel.core.moments import Plan, block_statistics
from gpusel.core.sets import TrainingSets
from gpusel_kernels import statistics
from gpusel_kernels.compiler import Array


class Averaged(Matrix):
    """One row for each unit: the mean of its rows' observed values."""

    parent: Matrix

    def __init__(self, parent: Matrix, units: np.ndarray) -> None:
        super().__init__(parent.device, (1, int(units.max()) + 1, parent.n_features), None)
        self.parent = parent
        self.plan = Plan.of(parent, units[None], self.n_samples)

    def name(self, column: int, copy: int = 0) -> str:
        return self.parent.name(column)

    def bytes_per_column(self) -> int:
        return self.parent.bytes_per_column() + 32 * self.n_samples

    def _means(self, source: Matrix, block: Block) -> Array:
        moments = block_statistics(source, block, self.plan, statistics.MOMENTS, 3 * self.n_samples)
        return self.device.xp.where(moments[0::3, 0, :] > 0.0, moments[1::3, 0, :], math.nan)[None, ...]

    def block(self, start: int, stop: int) -> Block:
        means = self._means(self.parent, self.parent.block(start, stop))
        return Block(self.device.read_only(means), 0, start, stop)

    def gather(self, columns: Array) -> Array:
        gathered = Resident(self.device, self.parent.gather(columns))
        return self._means(gathered, gathered.block(0, columns.shape[1]))


def outcome_levels(sets: TrainingSets) -> np.ndarray:
    """T × n: the outcome as integers below n."""
    if sets.codes is not None:
        return sets.codes
    return np.array([np.unique(numbers, return_inverse=True)[1] for numbers in np.asarray(sets.numbers)])


def subject_means(sets: TrainingSets) -> TrainingSets:
    """One set of all rows, with the rows that share a group and an outcome averaged."""
    groups = np.asarray(sets.groups)
    _, examples, units = np.unique(
        groups * len(groups) + outcome_levels(sets)[0], return_index=True, return_inverse=True
    )
    if len(examples) == len(groups):
        return sets
    covariates = sets.covariates
    if covariates is not None:
        # After the shift, a constant covariate has exactly equal means.
        covariates = pd.DataFrame(covariates - covariates[0]).groupby(units).mean().to_numpy()
    return replace(
        sets,
        whole=Averaged(sets.matrix, units),
        columns=None,
        train=sets.train[:, examples],
        codes=None if sets.codes is None else sets.codes[:, examples],
        numbers=None if sets.numbers is None else sets.numbers[:, examples],
        groups=groups[examples],
        covariates=covariates,
    )


def spanning_blocks(subjects: TrainingSets) -> np.ndarray | None:
    """Each row's block, or −1 if it tells nothing of the outcome; None if no subject has two outcomes.

    Subjects with one outcome form one further block, so that a partly paired design keeps them.
    """
    groups = np.asarray(subjects.groups)
    spans = np.bincount(groups)[groups] > 1
    if not spans.any():
        return None
    informative = len(np.unique(outcome_levels(subjects)[0, ~spans])) > 1
    return np.where(spans, groups, groups.max() + 1 if informative else -1)
