"""Stratified k-fold assignments for a batch of B problems, each with its own labels and rows.

`codes` is B × n: each row's class, or −1 if it is not to be split. An assignment is B × n too: each row's
fold, or −1. A problem's assignment does not depend on the others in its batch.
"""

from dataclasses import dataclass

import numpy as np


def _order_by_first_row(keys: np.ndarray, key_count: int) -> np.ndarray:
    """B × `key_count`: each problem's keys in order of appearance, then absent ones. Key −1 is ignored."""
    problem_count, row_count = keys.shape
    first_rows = np.full(problem_count * (key_count + 1), row_count)
    cells = np.arange(problem_count)[:, None] * (key_count + 1) + keys + 1
    np.minimum.at(first_rows, cells.ravel(), np.tile(np.arange(row_count), problem_count))
    return np.argsort(first_rows.reshape(problem_count, -1)[:, 1:], axis=1, kind="stable")


def _count_classes(codes: np.ndarray, class_count: int) -> np.ndarray:
    cells = np.arange(len(codes))[:, None] * (class_count + 1) + codes + 1
    return np.bincount(cells.ravel(), minlength=len(codes) * (class_count + 1)).reshape(len(codes), -1)[:, 1:]


def compute_class_fractions(codes: np.ndarray, units: np.ndarray, class_count: int) -> np.ndarray:
    """B × units × classes: the fraction of each class's rows that a unit holds."""
    problems, rows = np.nonzero(codes >= 0)
    classes = codes[problems, rows]
    shape = len(codes), int(units.max()) + 1, class_count
    cells = np.ravel_multi_index((problems, units[rows], classes), shape)
    weights = 1 / _count_classes(codes, class_count)[problems, classes]
    return np.bincount(cells, weights, np.prod(shape)).reshape(shape)


def _assign_rows(codes: np.ndarray, class_count: int, fold_counts: np.ndarray, seed: int) -> np.ndarray:
    """The folds of scikit-learn's `StratifiedKFold(shuffle=True, random_state=seed)`.

    They depend only on the classes' sizes in order of appearance, which most problems share.
    """
    class_order = _order_by_first_row(codes, class_count)
    class_sizes = np.take_along_axis(_count_classes(codes, class_count), class_order, axis=1)
    class_ranks = np.take_along_axis(np.argsort(class_order, axis=1), codes.clip(0), axis=1)
    sort_keys = np.where(codes < 0, class_count, class_ranks).astype(np.min_scalar_type(class_count))
    patterns, pattern_indices = np.unique(
        np.column_stack([fold_counts, class_sizes]), return_inverse=True, axis=0
    )
    sorted_folds = np.full((len(patterns), codes.shape[1]), -1)
    generator = np.random.RandomState(seed)
    for folds, (fold_count, *sizes) in zip(sorted_folds, patterns.tolist(), strict=True):
        generator.seed(seed)
        start = 0
        for size in sizes:
            class_folds = folds[start : start + size]
            class_folds[:] = np.sort(np.arange(start, start + size) % fold_count)
            generator.shuffle(class_folds)
            start += size
    assignment = np.empty(codes.shape, int)
    row_order = np.argsort(sort_keys, axis=1, kind="stable")
    np.put_along_axis(assignment, row_order, sorted_folds[pattern_indices], axis=1)
    return assignment


def _assign_units(
    codes: np.ndarray, units: np.ndarray, fractions: np.ndarray, fold_counts: np.ndarray, seed: int
) -> np.ndarray:
    """Assign whole units, largest class fraction first, to the fold that has least of their classes."""
    problem_count, unit_count, class_count = fractions.shape
    problems = np.arange(problem_count)
    unit_order = _order_by_first_row(np.where(codes < 0, -1, units), unit_count)
    largest_fractions = fractions.max(axis=2)
    present_counts = np.count_nonzero(largest_fractions, axis=1)
    for count in np.unique(present_counts).tolist():
        permutation = np.random.default_rng(seed).permutation(count)
        has_count = present_counts == count
        unit_order[has_count, :count] = unit_order[has_count][:, permutation]
    by_fraction = np.argsort(
        -np.take_along_axis(largest_fractions, unit_order, axis=1), axis=1, kind="stable"
    )
    unit_order = np.take_along_axis(unit_order, by_fraction, axis=1)

    # The problems are the last axis, so that each step is a few long vector operations.
    fold_fractions = np.zeros((class_count, fold_counts.max(), problem_count))
    exclusions = np.where(np.arange(fold_counts.max())[:, None] < fold_counts, 0.0, -np.inf)
    unit_folds = np.zeros((problem_count, unit_count), int)
    ordered_units = unit_order.T[: present_counts.max()]
    ordered_fractions = np.ascontiguousarray(fractions[problems, ordered_units].mT)
    for unit, unit_fractions in zip(ordered_units, ordered_fractions, strict=True):
        # A fold that lacks a class comes first, so that every fold gets every class if it can.
        filled = ((fold_fractions == 0) * unit_fractions[:, None]).sum(axis=0) + exclusions
        overlaps = (fold_fractions * unit_fractions[:, None]).sum(axis=0).round(12)
        # A fold that fills fewer classes loses, since no overlap exceeds the number of classes.
        overlaps += (class_count + 1.0) * (filled < filled.max(axis=0))
        folds = np.where(overlaps == overlaps.min(axis=0), fold_fractions.sum(axis=0), np.inf).argmin(axis=0)
        unit_folds[problems, unit] = folds
        fold_fractions[:, folds, problems] += unit_fractions
    return np.where(codes < 0, -1, unit_folds[:, units])


@dataclass(frozen=True)
class KFold:
    """Repeated stratified k-fold cross-validation, with fewer folds if a class has fewer units."""

    fold_count: int
    repeat_count: int

    def make_test_masks(
        self, codes: np.ndarray, units: np.ndarray | None, class_count: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Folds × n test masks, and the problem that each fold belongs to, ascending.

        `units` holds the n group codes, if there are groups. A problem that cannot be split gets no folds.
        """
        unit_counts = _count_classes(codes, class_count)
        is_grouped = np.zeros(len(codes), bool)
        if units is not None:
            fractions = compute_class_fractions(codes, units, class_count)
            is_grouped = np.count_nonzero(fractions.any(axis=2), axis=1) < unit_counts.sum(axis=1)
            unit_counts = np.count_nonzero(fractions, axis=1)
        fold_counts = np.minimum(unit_counts.min(axis=1), min(self.fold_count, codes.shape[1]))
        by_rows = (fold_counts > 1) & ~is_grouped
        by_units = (fold_counts > 1) & is_grouped
        seeds = [seed, *np.random.default_rng(seed).integers(2**32, size=self.repeat_count - 1).tolist()]
        assignments = np.full((len(codes), len(seeds), codes.shape[1]), -1)
        for repeat, repeat_seed in enumerate(seeds):
            if by_rows.any():
                assignments[by_rows, repeat] = _assign_rows(
                    codes[by_rows], class_count, fold_counts[by_rows], repeat_seed
                )
            if units is not None and by_units.any():
                assignments[by_units, repeat] = _assign_units(
                    codes[by_units], units, fractions[by_units], fold_counts[by_units], repeat_seed
                )
        masks = assignments[:, :, None, :] == np.arange(fold_counts.max())[:, None]
        is_fold = masks.any(axis=3)
        return masks[is_fold], np.nonzero(is_fold)[0]
