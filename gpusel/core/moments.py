"""Runs the moments kernel over a matrix, after planning which training sets can share their sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from gpusel.core.device import Device, Scratch
from gpusel.core.errors import InputError
from gpusel.core.matrix import Block, Matrix
from gpusel.core.sets import find_true_columns
from gpusel_kernels import moments, statistics
from gpusel_kernels.compiler import Array

# The cost of finishing a cell, and of merging one, where adding a row costs 1.
CELL_COST = 4
MERGE_COST = 2


def _starts(counts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.concatenate(counts))])


def _family(labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, int]:
    """Take leading sets for as long as that lowers the cost of each; return each row's cell, and how many."""
    cells, best = np.zeros(labels.shape[1], np.int64), np.inf
    for size in range(1, len(labels) + 1):
        _, examples, finer = np.unique(cells * (n_classes + 1) + labels[size - 1] + 1, True, True)
        used = labels[:size, examples] >= 0
        rows = np.bincount(finer) @ used.any(axis=0)
        cost = float(rows + CELL_COST * len(examples) + MERGE_COST * used.sum()) / size
        if cost >= best:
            return cells, size - 1
        cells, best = finer, cost
    return cells, len(labels)


@dataclass(frozen=True)
class Plan:
    """The index arrays of `column_statistics`, on the device."""

    n_sets: int
    n_classes: int
    n_families: int
    most_cells: int
    arrays: tuple[Array, ...]

    @classmethod
    def of(cls, matrix: Matrix, labels: np.ndarray, n_classes: int) -> "Plan":
        """`labels` is T × n: each row's class in each set, or −1."""
        if matrix.n_copies > 1 or len(labels) == 1:
            return cls._from_separate_sets(matrix.device, labels, n_classes)
        bounds, cell_sizes, cell_rows, member_counts, members = [(0, 0)], [], [], [], []
        while (first := bounds[-1][0]) < len(labels):
            cells, size = labels[first], 1
            if first + 1 < len(labels):
                cells, size = _family(labels[first:], n_classes)
            family = labels[first : first + size]
            rows = np.flatnonzero((family >= 0).any(axis=0))
            rows = rows[np.argsort(cells[rows], kind="stable")]
            _, examples, sizes = np.unique(cells[rows], return_index=True, return_counts=True)
            belongs = family[:, None, rows[examples]] == np.arange(n_classes)[:, None]
            bounds.append((first + size, bounds[-1][1] + len(sizes)))
            cell_sizes.append(sizes)
            cell_rows.append(rows)
            member_counts.append(belongs.sum(axis=2).ravel())
            members.append(np.nonzero(belongs)[2])
        arrays = (
            bounds,
            _starts(cell_sizes),
            np.concatenate(cell_rows),
            _starts(member_counts),
            np.concatenate(members),
        )
        on_device = tuple(matrix.device.asarray(array, "int64") for array in arrays)
        return cls(len(labels), n_classes, len(cell_sizes), max(map(len, cell_sizes)), on_device)

    @classmethod
    def _from_separate_sets(cls, device: Device, labels: np.ndarray, n_classes: int) -> "Plan":
        """Each set is a family, and each of its classes a cell."""
        set_count = len(labels)
        membership = labels[:, None, :] == np.arange(n_classes, dtype=labels.dtype)[:, None]
        arrays = (
            np.arange(set_count + 1)[:, None] * [1, n_classes],
            _starts([np.count_nonzero(membership, axis=2).ravel()]),
            find_true_columns(membership),
            np.arange(set_count * n_classes + 1),
            np.tile(np.arange(n_classes), set_count),
        )
        on_device = tuple(device.asarray(array, "int64") for array in arrays)
        return cls(set_count, n_classes, set_count, n_classes, on_device)


def _refuse(matrix: Matrix, block: Block, bad: Array, message: str) -> NoReturn:
    column, copy = np.argwhere(matrix.device.to_host(matrix.device.xp.any(bad, axis=1)).T)[0]
    raise InputError(message.format(matrix.name(block.start + int(column), int(copy))))


def refuse_where(matrix: Matrix, is_bad: Callable[[Array], Array], message: str) -> None:
    """Raise `message`, with {} replaced by the feature's name, for the first value that `is_bad`."""

    def check(block: Block) -> Array:
        if bool(matrix.device.xp.any(bad := is_bad(block.view))):
            _refuse(matrix, block, bad, message)
        return matrix.device.full((1,), 0.0)

    matrix.sum_blocks(check, matrix.n_copies * matrix.n_samples)


def refuse_infinities(matrix: Matrix, block: Block) -> NoReturn:
    xp = matrix.device.xp
    _refuse(
        matrix,
        block,
        xp.abs(xp.astype(block.view, xp.float64)) > 1e140,
        "X holds an infinite or absurdly large value in {}. If it is the logarithm of zero, add a small "
        "offset before taking logarithms; if it is missing, make it NaN.",
    )


def _tile(device: Device, plan: Plan) -> int:
    """Columns per job: one for each lane of a GPU; on the CPU, as many as keep the cells in cache."""
    return device.lanes if device.lanes > 1 else max(64, min(2048, 24_576 // plan.most_cells // 64 * 64))


def block_statistics(matrix: Matrix, block: Block, plan: Plan, kind: int, planes: int) -> Array:
    device, tile = matrix.device, _tile(matrix.device, plan)
    out, faults = device.empty((planes, plan.n_sets, block.width)), device.full((2,), 0, "int64")
    jobs = plan.n_families * -(-block.width // tile)
    device.launch(
        moments.column_statistics,
        min(jobs, plan.n_sets * block.width * matrix.n_samples // 65_536),
        block.values,
        block.first,
        *plan.arrays,
        kind,
        Scratch((plan.most_cells, 4, tile)),
        Scratch((plan.n_classes, 4, tile)),
        Scratch((statistics.POOL_ROWS, tile)),
        faults,
        out,
    )
    found = device.to_host(faults)
    if found[moments.INFINITE]:
        refuse_infinities(matrix, block)
    if found[moments.NEGATIVE] and kind == statistics.CHI2:
        message = "chi2 needs non-negative values, but {} has a negative one. Use anova or ttest instead."
        _refuse(matrix, block, block.view < 0, "Negative values in data: " + message)
    return out


def column_statistics(matrix: Matrix, labels: np.ndarray, n_classes: int, kind: int, planes: int) -> Array:
    """planes × T × features; the kernel of the same name says what the planes hold."""
    plan = Plan.of(matrix, labels, n_classes)
    return matrix.map_columns(lambda block: block_statistics(matrix, block, plan, kind, planes))


def column_moments(matrix: Matrix, train: np.ndarray) -> Array:
    """3 × T × features: the count, mean and sum of squared deviations of each set's observed values."""
    return column_statistics(matrix, train.astype(np.int8) - 1, 1, statistics.MOMENTS, 3)
