from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.device import Device, Scratch, as_numpy
from gpusel.core.errors import InputError, check_count, check_number, some, warn_unconverged
from gpusel.core.matrix import Matrix, compose
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.lasso import Lasso
from gpusel.selectors.working_sets import GROWTH, Solution, tolerances, working_set_bytes
from gpusel_kernels import group_lasso
from gpusel_kernels.compiler import Array

TOLERANCE = 1e-6
"""On every group's optimality condition, as a share of its penalty."""

LARGEST_GROUP = 5000


def _by_id(groups: pd.Series, matrix: Matrix) -> np.ndarray:
    """The label of each column of a matrix that has feature ids; missing where `groups` lacks the id."""
    if groups.index.has_duplicates:
        twice = groups.index[groups.index.duplicated()].unique()
        raise InputError(f"feature_groups names {some(twice)} more than once; groups cannot overlap.")
    found = groups.index.astype(str).get_indexer(pd.Index(matrix.ids).astype(str))
    if found.max() < 0:
        raise InputError(
            f"feature_groups is indexed by {some(groups.index, 3)}, none of which is a feature id of X. "
            "Index it by feature id, or pass feature_groups.to_numpy() to match by position."
        )
    return np.append(groups.to_numpy(dtype=object), [np.nan])[found]


def _group_codes(groups: Any, matrix: Matrix) -> np.ndarray:
    """Each column's group, numbered as they first appear. A column without a label is its own group."""
    if groups is None:
        return np.arange(matrix.n_features)
    if isinstance(groups, pd.Series) and matrix.ids is not None:
        labels = _by_id(groups, matrix)
    else:
        labels = as_numpy(groups) if hasattr(groups, "shape") else np.array(groups, object)
    if labels.shape != (matrix.n_features,):
        raise InputError(
            f"feature_groups must hold one label for each of the {matrix.n_features:,} columns of X, "
            f"but its shape is {labels.shape}."
        )
    codes, names = pd.factorize(labels)
    blank = np.array([isinstance(name, str) and not name.strip() for name in names] + [True])
    sizes = np.bincount(codes[~blank[codes]], minlength=1)
    if sizes.max() > LARGEST_GROUP:
        raise InputError(
            f"Group {str(names[sizes.argmax()])!r} has {sizes.max():,} features, and GroupLasso takes "
            f"at most {LARGEST_GROUP:,} in one. Split it, or leave its labels out to make each its own group."
        )
    return pd.factorize(np.where(blank[codes], -1 - np.arange(len(codes)), codes))[0]


@dataclass(frozen=True)
class _Groups:
    """Each set's surviving features, group by group. The arrays are T × features."""

    device: Device
    members: Array
    labels: Array
    """Of `members`."""

    @classmethod
    def of(cls, sets: TrainingSets, codes: np.ndarray) -> "_Groups":
        device, xp = sets.device, sets.device.xp
        labels = xp.broadcast_to(device.asarray(codes, "int64"), (len(sets), len(codes)))
        labels = labels if sets.columns is None else compose(device, labels, sets.columns)
        members = device.contiguous(xp.argsort(labels, axis=1, stable=True))
        return cls(device, members, device.contiguous(device.take(labels, members)))

    def totals(self, values: Array) -> Array:
        """For each feature, the sum of `values` over its group."""
        device, out = self.device, self.device.empty(values.shape)
        jobs = values.shape[0] * -(-values.shape[1] // group_lasso.TILE)
        values = device.contiguous(device.xp.astype(values, device.xp.float64))
        device.launch(group_lasso.group_totals, jobs, values, self.members, self.labels, out)
        return out

    def listed(self, chosen: Array) -> tuple[Array, Array]:
        """The chosen columns, group by group, and their labels. Others, labelled −1, fill up the rows."""
        device, xp = self.device, self.device.xp
        left_out = xp.astype(~device.take(chosen, self.members), xp.int8)
        size = max(1, int(xp.max(xp.count_nonzero(chosen, axis=1))))
        places = xp.argsort(left_out, axis=1, stable=True)[:, :size]
        labels = xp.where(device.take(left_out, places) == 0, device.take(self.labels, places), -1)
        return device.take(self.members, places), device.contiguous(labels)


class GroupLasso(Selector):
    """The size of the group lasso's coefficients, which are zero or not for a whole group at once.

    It minimises ‖Y − ZW‖²/2n + α Σ √(size of g) · ‖W_g‖ (Yuan and Lin 2006), with targets as for `Ridge`.
    `feature_groups` is a label for each column of X, such as a probe's gene, or a Series indexed by
    feature id; a feature without a label is its own group, as all are by default. α is `alpha_ratio`
    times the smallest that zeroes every coefficient, and is `alpha_` after `fit`. Without `k`, the
    features that have a coefficient are kept. The rest follow by how near their group is to getting one.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        feature_groups: Any = None,
        alpha_ratio: float = 0.05,
        standardize: bool = True,
        max_iter: int = 1000,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.feature_groups = feature_groups
        self.alpha_ratio = alpha_ratio
        self.standardize = standardize
        self.max_iter = max_iter

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 2 * working_set_bytes(sets) + 16 * sets.n_classes * sets.n_features

    def passes(self, n_samples: int) -> float:
        return 10

    def _codes(self, matrix: Matrix) -> np.ndarray:
        return _group_codes(self.feature_groups, matrix)

    def _solve_within(
        self,
        z: Standardized,
        targets: Array,
        columns: Array,
        labels: Array,
        penalties: Array,
        coef: Array,
        tolerance: float,
    ) -> tuple[Array, Array, Array]:
        """Improve `coef` on the working set. Return its weights there, the residuals and the rounds."""
        device, xp = z.sets.device, z.sets.device.xp
        (n_sets, q, m), size = targets.shape, columns.shape[1]
        start = xp.stack([device.take(coef[:, c, :], columns) for c in range(q)], axis=2)
        states, rounds = device.full((n_sets, q * (size + m)), 0.0), device.empty((n_sets,), "int64")
        states[:, : q * size] = xp.reshape(start, (n_sets, -1))
        features = z.by_feature(columns)
        features *= xp.astype(labels >= 0, xp.float64)[:, :, None]
        device.launch(
            group_lasso.group_lasso,
            n_sets,
            features,
            targets,
            labels,
            device.contiguous(device.take(penalties, columns)),
            tolerance,
            check_count("max_iter", self.max_iter),
            Scratch((group_lasso.DEPTH + 3, q * (size + m))),
            Scratch((3, size)),
            Scratch((size + 1,), "int64"),
            Scratch((group_lasso.DEPTH + 1, group_lasso.DEPTH)),
            states,
            rounds,
        )
        weights = xp.reshape(states[:, : q * size], (n_sets, size, q)).mT
        for c in range(q):
            device.scatter(coef[:, c, :], columns, weights[:, c, :])
        return weights, xp.reshape(states[:, q * size :], (n_sets, q, m)), rounds

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp = sets.device, sets.device.xp
        ratio = check_number("alpha_ratio", self.alpha_ratio, 0, 1, closed=False)
        if self.feature_groups is None and sets.n_classes <= 2:
            return Lasso(alpha_ratio=ratio, standardize=self.standardize, max_iter=self.max_iter).select(
                sets, k
            )
        groups = _Groups.of(sets, sets.whole.remembered(self._codes))
        z = Standardized.fit(replace(sets, whole=sets.whole.cached()), self.standardize)
        targets, varies = device.asarray(sets.targets()), z.scale > 0.0
        root_sizes = xp.sqrt(xp.clip(groups.totals(varies), min=1.0))

        def pull(residuals: Array) -> Array:
            squares = groups.totals(xp.sum(z.products(residuals) ** 2, axis=1))
            return xp.where(varies, xp.sqrt(squares) / root_sizes, 0.0)

        first = pull(targets)
        l1 = ratio * xp.clip(xp.max(first, axis=1, keepdims=True), min=1e-300)
        coef = device.full((*targets.shape[:2], sets.n_features), 0.0)
        inside, waiting, size = xp.zeros_like(varies), first / l1, 0
        for tolerance in tolerances(targets.shape[2], TOLERANCE):
            grow = size == 0
            while True:
                if grow:
                    wanted = xp.astype(inside, xp.float64)
                    added = best_first(device, waiting, min(max(GROWTH, size // 4), sets.n_features))
                    device.scatter(wanted, added, 1.0)
                    inside = (groups.totals(wanted) > 0.0) & varies
                    columns, labels = groups.listed(inside)
                weights, residuals, rounds = self._solve_within(
                    z, targets, columns, labels, l1 * root_sizes, coef, tolerance
                )
                pressure = pull(residuals) / l1
                waiting, size = xp.where(inside, -1.0, pressure), columns.shape[1]
                if not (grow := float(xp.max(waiting)) > 1.0 + tolerance):
                    break
        failed = len(sets) - int(xp.count_nonzero(rounds))
        warn_unconverged("The group lasso", failed, len(sets), "raise max_iter or alpha_ratio")
        alpha = l1[:, 0] / device.asarray(sets.n_rows, "float64")
        return Solution(z, columns, weights, pressure).ranking(k, alpha_=alpha, n_iter_=rounds)
