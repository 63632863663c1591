"""Sparse models on a wide matrix: solve on a few features, check the rest in one pass, and repeat."""

import math
from dataclasses import dataclass

import numpy as np

from gpusel.core.device import Scratch
from gpusel.core.errors import warn_unconverged
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking
from gpusel_kernels import lasso
from gpusel_kernels.compiler import Array

TOLERANCE = 1e-7
"""On every feature's optimality condition, as a share of the L1 penalty."""

ROUGH_TOLERANCE = 0.03
MANY_SAMPLES = 400
"""From here on a solve costs more than a pass, so it stays rough for as long as the working set grows."""

GROWTH = 1024
LARGEST_NEWTON_STEP = 4000
FEWEST_CHECKS = 10
MOST_SLACK = 0.2


def working_set_bytes(sets: TrainingSets, is_screened: bool = False) -> int:
    if is_screened:
        # Each further batch costs passes over the whole matrix, so only the usual working set counts.
        return 8 * (8 + sets.n_classes + sets.rows.shape[1]) * 4 * GROWTH
    working_set = 16 * sets.rows.shape[1] * min(6 * GROWTH, sets.n_features)
    return 8 * (8 + sets.n_classes) * sets.n_features + working_set


def tolerances(m: int, tight: float, final: bool = True) -> list[float]:
    """With many rows a rough solve comes first, and is all that is done unless `final`."""
    if m < MANY_SAMPLES:
        return [tight]
    return [ROUGH_TOLERANCE, tight] if final else [ROUGH_TOLERANCE]


def solver_scratch(size: int, m: int) -> tuple[Scratch, ...]:
    """What the kernels' elastic net needs for `size` features and m rows."""
    newton = min(size, 2 * m, LARGEST_NEWTON_STEP)
    return Scratch((newton, newton)), Scratch((lasso.WORK_ROWS, size + m)), Scratch((2, size), "int64")


@dataclass(frozen=True)
class Solution:
    """T × Q × G weights of T × G columns, and every feature's pressure, which is at most 1."""

    z: Standardized
    columns: Array
    weights: Array
    pressure: Array

    def merits(self) -> Array:
        """The length of each feature's weights; if it has none, below zero by how far it is from one."""
        device, xp = self.z.sets.device, self.z.sets.device.xp
        sizes, merits = xp.linalg.vector_norm(self.weights, axis=1), self.pressure - 2.0
        device.scatter(merits, self.columns, xp.where(sizes > 0.0, sizes, device.take(merits, self.columns)))
        return xp.where(self.z.scale > 0.0, merits, -math.inf)

    def ranking(self, k: int | None, **details: Array) -> Ranking:
        """Without `k`, the features that have a weight."""
        sets, weights = self.z.sets, self.weights
        device, xp, merits = sets.device, sets.device.xp, self.merits()
        count = k or max(1, int(xp.max(xp.count_nonzero(xp.any(weights != 0.0, axis=1), axis=1))))
        order = best_first(device, merits, count)
        if k is None:
            order = xp.where(device.take(merits, order) > 0.0, order, -1)
        scores = xp.where(self.z.scale > 0.0, xp.maximum(merits, xp.zeros_like(merits[:, :1])), -math.inf)
        coef = device.full((*weights.shape[:2], sets.n_features), 0.0)
        for target in range(weights.shape[1]):
            device.scatter(coef[:, target, :], self.columns, weights[:, target, :])
        return Ranking(order, scores, {"coef_": coef, **details})


@dataclass
class WorkingSet:
    """The features that may have a weight, for each of T sets, and the solution on them.

    The model is the elastic net, or with `hinge` the L1 SVM. That has an intercept, which is penalised
    like any weight, and so comes first among `features` and `weights` as a feature of ones.
    """

    z: Standardized
    targets: Array
    l1_ratio: float
    hinge: bool
    max_rounds: int
    columns: Array
    """T × G"""
    features: Array
    """T × G × m"""
    weights: Array
    """T × Q × penalties × G"""
    pressure: Array
    """T × features: the gradient as a share of the L1 penalty. Above 1, a feature wants a weight."""
    largest_l1: Array
    """T: the smallest L1 penalty, in sum-of-squares units, that zeroes every weight."""
    rounds: Array = None
    """T × Q × penalties: the solver's rounds on the last working set, or 0 if it did not converge."""
    residuals: Array = None
    """T × Q × penalties × m, of the last solution."""

    @classmethod
    def start(
        cls, z: Standardized, targets: Array, l1_ratio: float, max_rounds: int, hinge: bool = False
    ) -> "WorkingSet":
        device, xp = z.sets.device, z.sets.device.xp
        pressure = z.products(targets, peak=True)[:, 0, :]
        columns = best_first(device, pressure, min(GROWTH, z.sets.n_features))
        features = z.by_feature(columns)
        if hinge:
            features = xp.concat([xp.abs(targets[:, :1, :]), features], axis=1)
        weights = device.full((*targets.shape[:2], 1, features.shape[1]), 0.0)
        largest_l1 = xp.clip(xp.max(pressure, axis=1), min=1e-300)
        return cls(z, targets, l1_ratio, hinge, max_rounds, columns, features, weights, pressure, largest_l1)

    def solution(self) -> Solution:
        """For the first penalty."""
        return Solution(self.z, self.columns, self.weights[:, :, 0, int(self.hinge) :], self.pressure)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """For one set, the columns that ever have a weight, and penalties × Q × columns weights."""
        to_host = self.z.sets.device.to_host
        columns, weights = to_host(self.columns)[0], to_host(self.weights)[0, :, :, int(self.hinge) :]
        used = np.flatnonzero(weights.any(axis=(0, 1)))
        used = used[np.argsort(columns[used])]
        return columns[used], weights[:, :, used].swapaxes(0, 1)

    def solve(self, l1: Array, warm: bool, final: bool = True) -> None:
        """Solve on the whole matrix, for T × penalties falling L1 penalties; see `tolerances`."""
        xp = self.z.sets.device.xp
        penalties = xp.stack([l1, l1 * (1 / self.l1_ratio - 1)], axis=2)
        for tolerance in tolerances(self.targets.shape[2], TOLERANCE, final):
            grew = True
            while grew:
                self.residuals = self._solve_within(penalties, warm, tolerance)
                self.pressure = self._pressure_bound(self.residuals / l1[:, None, :, None])
                grew, warm = self._grow(tolerance), True
        fits = math.prod(self.rounds.shape)
        failed = fits - int(xp.count_nonzero(self.rounds))
        if self.hinge:
            warn_unconverged("The L1 SVM", failed, fits, "raise max_iter, or lower C")
        else:
            warn_unconverged("The elastic net", failed, fits, "raise max_iter or alpha_ratio")

    def _solve_within(self, penalties: Array, warm: bool, tolerance: float) -> Array:
        """Solve on the working set alone, and return the residuals."""
        device = self.z.sets.device
        (n_sets, n_targets, m), count, size = self.targets.shape, penalties.shape[1], self.features.shape[1]
        weights = device.full((n_sets, n_targets, count, size), 0.0)
        if warm:
            weights[:, :, 0, : self.weights.shape[3]] = self.weights[:, :, 0, :]
        residuals = device.empty((n_sets, n_targets, count, m))
        self.rounds = device.empty((n_sets, n_targets, count), "int64")
        device.launch(
            lasso.elastic_net_path,
            n_sets * n_targets,
            self.features,
            self.targets,
            penalties,
            self.hinge,
            tolerance,
            self.max_rounds,
            *solver_scratch(size, m),
            weights,
            residuals,
            self.rounds,
        )
        self.weights = weights
        return residuals

    def _pressure_bound(self, duals: Array) -> Array:
        """At least each feature's highest pressure over T × Q × penalties × m scaled residuals.

        Along a fine path, only some are checked. Each other lies near the chord between two of those,
        and no feature's pressure can exceed theirs by more than its length times that distance.
        """
        device, xp, (n_sets, _, count, m) = self.z.sets.device, self.z.sets.device.xp, duals.shape
        stride, slack = count // FEWEST_CHECKS, 0.0
        while stride > 1:
            before = np.arange(count) // stride * stride
            after = np.minimum(before + stride, count - 1)
            start, end = (xp.take(duals, device.asarray(a), axis=2) for a in (before, after))
            chord, offset = end - start, duals - start
            along = xp.vecdot(offset, chord) / xp.clip(xp.vecdot(chord, chord), min=1e-300)
            gaps = xp.linalg.vector_norm(offset - xp.clip(along, 0.0, 1.0)[..., None] * chord, axis=3)
            reach = xp.max(gaps, axis=(1, 2)) * device.asarray(np.sqrt(self.z.sets.n_rows))
            bound = reach[:, None] * xp.sqrt(self.z.variance)
            if float(xp.max(bound)) <= MOST_SLACK:
                duals, slack = xp.take(duals, device.asarray(np.union1d(before, after)), axis=2), bound
                break
            stride = stride * 2 // 3
        pressure = self.z.products(xp.reshape(duals, (n_sets, -1, m)), peak=True)[:, 0, :]
        pressure += slack
        return pressure

    def _grow(self, tolerance: float) -> bool:
        """Admit the features under most pressure, unless none of those left out needs a weight."""
        device, xp = self.z.sets.device, self.z.sets.device.xp
        size, inside = self.columns.shape[1], device.take(self.pressure, self.columns)
        device.scatter(self.pressure, self.columns, -1.0)
        needed = float(xp.max(self.pressure)) > 1.0 + tolerance
        if needed:
            added = best_first(
                device, self.pressure, min(max(GROWTH, size // 4), self.z.sets.n_features - size)
            )
            self.columns = xp.concat([self.columns, added], axis=1)
            self.features = xp.concat([self.features, self.z.by_feature(added)], axis=1)
        else:
            device.scatter(self.pressure, self.columns, inside)
        return needed
