"""The linear model behind the tests with covariates or blocks, fitted to each feature's observed rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.core.device import Scratch
from gpusel.core.matrix import Block, Matrix
from gpusel.core.moments import refuse_infinities
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics
from gpusel.selectors.subjects import outcome_levels
from gpusel_kernels import linear_model
from gpusel_kernels.compiler import Array

DEPENDENT = 1e-7
"""A term is dropped if the earlier ones leave less than this share of its length, as in R's lm."""


@dataclass(frozen=True)
class Fit:
    """T × features sums of squares. `explained` is what the outcome adds; −∞ if it cannot be tested."""

    explained: Array
    df: Array
    direction: Array
    residual: Array
    df1: int

    @classmethod
    def of_planes(cls, planes: Array, df1: int) -> "Fit":
        explained, df, direction, residual = (planes[plane, ...] for plane in range(4))
        return cls(explained, df, direction, residual, df1)

    def against(self, xp: Any, variance: Array, df2: Array) -> Array:
        """F for these error variances."""
        with np.errstate(divide="ignore", invalid="ignore"):
            f = xp.where(variance > 0.0, self.explained / (variance * self.df1), math.inf)
        return xp.where((self.explained < 0.0) | (df2 <= 0.0), -math.inf, f)

    def statistics(self, xp: Any) -> Statistics:
        f = self.against(xp, self.residual / xp.clip(self.df, min=1.0), self.df)
        return Statistics(f, self.df1, self.df, self.direction)


def _layout(blocks: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one set: the blocks' starts among the units, the units' starts among the rows, and the rows."""
    rows = np.lexsort((units, blocks))[np.count_nonzero(blocks < 0) :]
    unit_starts = np.flatnonzero(np.diff(units[rows], prepend=-1))
    block_starts = np.flatnonzero(np.diff(blocks[rows[unit_starts]], prepend=-1))
    return np.append(block_starts, len(unit_starts)), np.append(unit_starts, len(rows)), rows


def _run_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, starts[:-1], axis=1) / np.diff(starts)


def _basis(terms: np.ndarray, block_starts: np.ndarray, unit_starts: np.ndarray) -> np.ndarray:
    """Terms × rows as terms × units: centred in each block and made orthonormal in turn, or else zero."""
    basis = _run_means(terms - terms[:, :1], unit_starts)
    lengths = np.linalg.norm(basis, axis=1)
    basis -= np.repeat(_run_means(basis, block_starts), np.diff(block_starts), axis=1)
    for a, term in enumerate(basis):
        # The second round removes what rounding left of the first.
        for _ in range(2):
            term -= basis[:a] @ term @ basis[:a]
        left = np.linalg.norm(term)
        term *= 1 / left if left > DEPENDENT * lengths[a] else 0.0
    return basis


def _stacked(arrays: Any, mode: Any) -> np.ndarray:
    """One array of all the sets', padded along the last axis."""
    if len(arrays) == 1:
        return arrays[0][None]
    longest = max(a.shape[-1] for a in arrays)
    return np.stack([np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, longest - a.shape[-1])], mode) for a in arrays])


class LinearModel:
    """Each set's design: an intercept for each block, the covariates, and the outcome.

    `blocks` is T × n, and −1 for a row to leave out. With them, rows that share a group and an outcome are
    averaged; without them, each training row counts alone.
    """

    def __init__(self, sets: TrainingSets, blocks: np.ndarray | None, against_numbers: bool) -> None:
        n = sets.train.shape[1]
        if blocks is None:
            blocks, units = np.where(sets.train, 0, -1), np.broadcast_to(np.arange(n), sets.train.shape)
        else:
            units = np.asarray(sets.groups) * n + outcome_levels(sets)
        if against_numbers:
            outcomes = np.asarray(sets.numbers)[:, None, :]
        else:
            outcomes = np.asarray(sets.codes)[:, None, :] == np.arange(1, sets.n_classes)[:, None]
        covariates = np.empty((0, n)) if sets.covariates is None else sets.covariates.T
        layouts = list(map(_layout, blocks, units))
        bases = [
            _basis(np.vstack([covariates[:, rows], outcome[:, rows]]), block_starts, unit_starts)
            for outcome, (block_starts, unit_starts, rows) in zip(outcomes, layouts, strict=True)
        ]
        self.n_covariates, self.df1 = len(covariates), outcomes.shape[1]
        self.block_starts, self.unit_starts, self.rows = (
            _stacked(part, "edge") for part in zip(*layouts, strict=True)
        )
        self.design = _stacked(bases, "constant")
        self.norms: Array = self.design.any(axis=2).astype(np.float64)
        arrays = self.block_starts, self.unit_starts, self.rows, self.design, self.norms
        self._arrays = [sets.device.asarray(array) for array in arrays]

    @property
    def confounded(self) -> bool:
        """Whether the blocks and covariates leave some part of the outcome nothing to be tested by."""
        return not self.norms[:, self.n_covariates :].all()

    def of_block(self, matrix: Matrix, block: Block, dtype: str | None = None) -> tuple[Array, Array, Array]:
        """The planes of a `Fit`; given a `dtype`, also one set's residuals, and which are missing."""
        device, (n_sets, w, n_units), tile = matrix.device, self.design.shape, linear_model.TILE
        shape = (n_units if dtype else 0, block.width)
        planes = device.empty((4, n_sets, block.width))
        residuals, missing = device.empty(shape, dtype or "float32"), device.empty(shape, "bool")
        device.launch(
            linear_model.fit_columns,
            min(n_sets * block.width // tile, n_sets * block.width * n_units // 131_072),
            block.values,
            block.first,
            *self._arrays,
            self.n_covariates,
            Scratch((n_units, tile)),
            Scratch((w + 2, w + 1, tile)),
            Scratch((linear_model.STATE_ROWS, tile)),
            planes,
            residuals,
            missing,
        )
        if bool(device.xp.any(device.xp.isnan(planes[0, ...]))):
            refuse_infinities(matrix, block)
        return planes, residuals, missing

    def fit(self, matrix: Matrix) -> Fit:
        return Fit.of_planes(matrix.map_columns(lambda block: self.of_block(matrix, block)[0]), self.df1)
