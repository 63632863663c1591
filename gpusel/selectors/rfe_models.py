"""The linear models of recursive elimination. A feature's importance is its sum of squared weights."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from gpusel.core.device import Device, Scratch
from gpusel.core.errors import warn_unconverged
from gpusel.core.matrix import positions
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors import working_sets
from gpusel.selectors.elimination import Model
from gpusel.selectors.ridge import ridge_weights
from gpusel_kernels import logistic, rfe, sir, svm, svm_newton
from gpusel_kernels.compiler import Array

# Far below the classifiers', since the order turns on the gap between the two smallest weights.
SVM_TOLERANCE = 1e-9
LOGISTIC_TOLERANCE = 1e-8

SVM_INVERSE_VALUES = 4_000_000
"""What the inverses of all pairs of classes may hold between them."""

MOST_HESSIAN_ROWS = 3000
MOST_SMO_STEPS = 10_000_000
MOST_NEWTON_STEPS = 100
MOST_LASSO_ROUNDS = 1000


def _squares(device: Device, weights: Array) -> Array:
    return device.xp.sum(weights * weights, axis=1)


def _report(device: Device, solver: str, failures: Array, fits: int, remedy: str) -> None:
    warn_unconverged(solver, int(device.xp.sum(failures)), failures.shape[0] * fits, remedy)


@dataclass
class RidgeModel(Model):
    targets: Array
    penalty: Array
    sliced = False

    def importance(self, z: Standardized) -> Array:
        return _squares(z.sets.device, ridge_weights(z, self.targets, self.penalty)[0])

    def one_by_one(self, z: Standardized, order: Array) -> None:
        device, (n_sets, q, m), size = z.sets.device, self.targets.shape, order.shape[1]
        device.launch(
            sir.ridge_elimination,
            n_sets,
            z.by_feature(),
            device.asarray(z.sets.n_rows),
            self.targets,
            self.penalty,
            self.sliced,
            Scratch((min(size, m), min(size, m))),
            Scratch((2 * q, size)),
            Scratch((2, q, q)),
            Scratch((2, max(size, m))),
            order,
        )


@dataclass
class LassoModel(Model):
    """Features without a weight are ordered by how near they are to getting one."""

    targets: Array
    penalty: Array

    def importance(self, z: Standardized) -> Array:
        work = working_sets.WorkingSet.start(z, self.targets, 1.0, MOST_LASSO_ROUNDS)
        work.solve(self.penalty[:, None], warm=False)
        return work.solution().merits()

    def one_by_one(self, z: Standardized, order: Array) -> None:
        device, (n_sets, q, m), size = z.sets.device, self.targets.shape, order.shape[1]
        failures = device.empty((n_sets,), "int64")
        device.launch(
            rfe.lasso_elimination,
            n_sets,
            z.by_feature(),
            self.targets,
            self.penalty,
            working_sets.TOLERANCE,
            MOST_LASSO_ROUNDS,
            *working_sets.solver_scratch(size, m),
            Scratch((m,)),
            Scratch((2 + 2 * q, size)),
            order,
            failures,
        )
        _report(device, "The lasso", failures, size - 1, "raise alpha or alpha_ratio")


class _DualModel(Model):
    """A model whose weights are Zᵀa for duals `a`, which one kernel finds with or without removals."""

    @abstractmethod
    def _fit(self, z: Standardized, order: Array) -> Array:
        """Eliminate into `order`, or fit once if it has one column. Return the duals of the last fit."""

    def importance(self, z: Standardized) -> Array:
        device = z.sets.device
        return _squares(device, z.products(self._fit(z, positions(device, len(z.sets), 1))))

    def one_by_one(self, z: Standardized, order: Array) -> None:
        self._fit(z, order)


@dataclass
class SVMModel(_DualModel):
    costs: Array
    """T × pairs of classes × m"""
    C: float

    def _fit(self, z: Standardized, order: Array) -> Array:
        device, (n_sets, n_pairs, m), removals = z.sets.device, self.costs.shape, order.shape[1] - 1
        side = min(m, math.isqrt(SVM_INVERSE_VALUES // n_pairs))
        duals, failures = device.empty((n_sets, n_pairs, m)), device.empty((n_sets,), "int64")
        device.launch(
            rfe.svm_elimination,
            n_sets,
            z.by_feature() if removals else device.full((n_sets, 1, m), 0.0),
            device.xp.reshape(z.gram(), (n_sets, 1, m, m)),
            self.costs,
            removals,
            SVM_TOLERANCE * min(self.C, 1.0),
            MOST_SMO_STEPS,
            Scratch((n_pairs, svm.STATE_ROWS, m)),
            Scratch((m,), "int64"),
            Scratch((n_pairs, side, side)),
            Scratch((n_pairs, side), "int64"),
            Scratch((n_pairs,), "int64"),
            Scratch((svm_newton.WORK_ROWS, m)),
            Scratch((1 + n_pairs, removals + 1)),
            duals,
            order,
            failures,
        )
        _report(device, "The SVM", failures, max(removals, 1), "lower C, or standardise")
        return duals


@dataclass
class LogisticModel(_DualModel):
    labels: Array
    costs: Array
    """T × m"""
    C: float

    def _fit(self, z: Standardized, order: Array) -> Array:
        device, (n_sets, m), removals = z.sets.device, self.costs.shape, order.shape[1] - 1
        size, q = z.sets.n_features, 1 if z.sets.n_classes == 2 else z.sets.n_classes
        duals, failures = device.empty((n_sets, q, m)), device.empty((n_sets,), "int64")
        # An inverse Hessian with more rows than the samples costs more to apply than it saves.
        side = min(q * (min(removals, m // 2) + 1), m, MOST_HESSIAN_ROWS)
        unread = device.full((n_sets, 1, m), 0.0)
        device.launch(
            rfe.logistic_elimination,
            n_sets,
            z.by_feature() if removals or 2 * size <= m else unread,
            z.gram() if 2 * size > m else unread,
            self.labels,
            self.costs,
            size,
            removals,
            LOGISTIC_TOLERANCE * min(self.C, 1.0),
            MOST_NEWTON_STEPS,
            Scratch((logistic.VECTORS, 3, q, m)),
            Scratch((2, q, m)),
            Scratch((2, m)),
            Scratch((side + 1, side)),
            Scratch((1 + q, removals + 1)),
            duals,
            order,
            failures,
        )
        _report(device, "Logistic regression", failures, max(removals, 1), "lower C, or standardise")
        return duals
