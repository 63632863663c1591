"""A test's statistics under many shuffles of the rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusel.core.device import Device, Scratch
from gpusel.core.matrix import Block, Matrix
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics, best_tests, evidence
from gpusel.selectors.linear_model import Fit, LinearModel
from gpusel_kernels import permuted
from gpusel_kernels.compiler import Array


class Null(ABC):
    """One set's test under N shuffles of its rows, given as N × n orders."""

    def __init__(self, sets: TrainingSets, found: Statistics) -> None:
        self.sets, self.found, self.device = sets, found, sets.device
        self.terms = max(sets.n_classes, 1)
        """What a shuffle's memory grows with."""

    @abstractmethod
    def nominees(self, orders: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        """The column with the most evidence under each shuffle, among the `eligible` ones."""

    @abstractmethod
    def shuffled(self, orders: np.ndarray) -> Callable[[Matrix, Array], tuple[Array, Array]]:
        """A function of some columns' values and positions: their statistics and df2, as columns × N."""


@dataclass(frozen=True)
class _Peaks:
    """The largest statistics and their columns. To add two is to keep the larger."""

    device: Device
    values: Array
    holders: Array

    def __add__(self, other: "_Peaks") -> "_Peaks":
        xp, larger = self.device.xp, other.values > self.values
        holders = xp.where(larger, other.holders, self.holders)
        return _Peaks(self.device, xp.maximum(self.values, other.values), holders)


class FreedmanLane(Null):
    """Shuffles the design against the residuals that the blocks and covariates leave: a matrix product.

    Without covariates, that is the same as shuffling the labels.
    """

    def __init__(self, sets: TrainingSets, found: Statistics, model: LinearModel) -> None:
        super().__init__(sets, found)
        self.model, self.terms = model, model.design.shape[1]

    def _peaks(self, orders: np.ndarray, dtype: str) -> Callable[[Matrix, Block, Array, int, int], _Peaks]:
        device, model, prior = self.device, self.model, self.found.prior
        rows, (_, w, n_units), count = model.rows[0], model.design.shape, len(orders)
        by_row = np.zeros((orders.shape[1], w))
        by_row[rows] = model.design[0].T
        design = by_row[orders.T[rows]].transpose(0, 2, 1)
        exact, flat = device.asarray(design), device.asarray(design.reshape(n_units, -1), dtype)
        fixed = device.asarray(model.norms[0]), model.n_covariates, device.asarray(model.block_starts[0])
        prior_df, prior_variance = (0.0, 0.0) if prior is None else map(float, prior[0])
        # Where df2 is infinite the statistic is χ², which is not divided by df1.
        divisor = 1 if self.found.df1 > 1 and prior_df == math.inf else self.found.df1
        tile = device.lanes if device.lanes > 1 else 512

        def of_block(matrix: Matrix, block: Block, slots: Array, n_slots: int, shares: int) -> _Peaks:
            device, xp = matrix.device, matrix.device.xp
            planes, residuals, missing = model.of_block(matrix, block, dtype)
            fit = Fit.of_planes(planes[:, 0, :], model.df1)
            weights = 1.0 / xp.where(fit.df > 0.0, fit.df + prior_df, math.inf)
            squares = xp.where(fit.explained < 0.0, 1.0, fit.explained + fit.residual)
            shape = shares, n_slots, count
            peaks, holders = device.full(shape, 0.0), device.full(shape, -1, "int64")
            device.launch(
                permuted.permuted_peaks,
                shares * -(-count // tile),
                xp.reshape(residuals.mT @ flat, (block.width, w, count)),
                exact,
                *fixed,
                missing,
                xp.any(missing, axis=0),
                divisor * prior_variance * (1.0 - fit.df * weights) / squares,
                divisor * weights,
                slots,
                block.start,
                Scratch((w + 2, w + 1, tile)),
                Scratch((4, tile)),
                peaks,
                holders,
            )
            return _Peaks(device, peaks, holders)

        return of_block

    def nominees(self, orders: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        device, matrix, count = self.device, self.sets.matrix, len(orders)
        # Features with the same degrees of freedom compete by F, which spares a p-value for each.
        df2 = device.to_host(self.found.df2)[0]
        distinct = np.unique(df2[eligible])
        slots = device.asarray(np.where(eligible, np.searchsorted(distinct, df2), -1))
        # Single precision is twice as fast, and is enough to find a winner, whose F is computed again.
        peaks_of, shares = self._peaks(orders, "float32"), max(1, device.lanes // 2)
        peaks = matrix.sum_blocks(
            lambda block: peaks_of(matrix, block, slots[block.start : block.stop], len(distinct), shares),
            4 * count * self.terms + 5 * matrix.n_samples,
        )
        df2 = device.asarray(np.broadcast_to(distinct[:, None], peaks.values.shape))
        scores = device.to_host(evidence(device, peaks.values, self.found.df1, df2)).reshape(-1, count)
        return device.to_host(peaks.holders).reshape(-1, count)[scores.argmax(axis=0), np.arange(count)]

    def shuffled(self, orders: np.ndarray) -> Callable[[Matrix, Array], tuple[Array, Array]]:
        device, xp, peaks_of = self.device, self.device.xp, self._peaks(orders, "float64")

        def of_columns(values: Matrix, columns: Array) -> tuple[Array, Array]:
            k = values.n_features
            strength = peaks_of(values, values.block(0, k), device.arange(k), k, 1).values[0, ...]
            observed, df2 = (
                xp.take(a[0, :], columns)[:, None] for a in (self.found.strength, self.found.df2)
            )
            # A shuffle that falls short of its own feature reaches no better one, and needs no p-value.
            strength = xp.where(strength >= observed * (1.0 - 1e-4), strength, 0.0)
            return strength, xp.broadcast_to(df2, strength.shape)

        return of_columns


class Relabelled(Null):
    """For a test that is no linear model: each shuffle of the labels is a training set of its own."""

    def __init__(
        self, sets: TrainingSets, found: Statistics, test: Callable[[TrainingSets], Statistics], is_chi2: bool
    ) -> None:
        super().__init__(sets, found)
        self.test, self.is_chi2 = test, is_chi2

    def _relabelled(self, matrix: Matrix, orders: np.ndarray) -> TrainingSets:
        train, codes = np.ones(orders.shape, bool), np.asarray(self.sets.codes)[0, orders]
        return replace(self.sets, whole=matrix, columns=None, train=train, codes=codes, numbers=None)

    def nominees(self, orders: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        device, xp, allowed = self.device, self.device.xp, self.device.asarray(eligible)
        step, winners = max(1, device.batch_bytes // (40 * len(eligible))), []
        for start in range(0, len(orders), step):
            sets = self._relabelled(self.sets.matrix, orders[start : start + step])
            found = self.test(sets)
            found = replace(found, strength=xp.where(allowed, found.strength, -math.inf))
            winners.append(best_tests(sets, found, 1, self.is_chi2)[:, 0])
        return device.to_host(xp.concat(winners))

    def shuffled(self, orders: np.ndarray) -> Callable[[Matrix, Array], tuple[Array, Array]]:
        def of_columns(values: Matrix, columns: Array) -> tuple[Array, Array]:
            found = self.test(self._relabelled(values, orders))
            return self.device.xp.clip(found.strength, min=0.0).mT, found.df2.mT

        return of_columns
