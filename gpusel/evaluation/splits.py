"""Resampling designs, as masks over the rows. No group ever straddles a split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError
from gpusel.core.outcome import Outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.designs import Rows, named_design
from gpusel.evaluation.k_fold import KFold


@dataclass(frozen=True)
class Splits:
    """`train` and `test` are folds × rows."""

    train: np.ndarray
    test: np.ndarray

    def __len__(self) -> int:
        return len(self.train)

    def repeats(self) -> np.ndarray:
        """Each fold's repeat. A new one starts when a row is tested again."""
        repeats, seen, current = np.zeros(len(self), int), np.zeros(self.test.shape[1], bool), 0
        for fold, test in enumerate(self.test):
            if (seen & test).any():
                seen, current = np.zeros_like(seen), current + 1
            seen |= test
            repeats[fold] = current
        return repeats


def _from_splitter(cv: Any, labels: np.ndarray, groups: np.ndarray | None) -> Splits:
    if hasattr(cv, "split") and not isinstance(cv, type):
        takes_groups = "Group" in type(cv).__name__ or not type(cv).__module__.startswith("sklearn.")
        try:
            cv = list(cv.split(np.zeros((len(labels), 1)), labels, groups if takes_groups else None))
        except ValueError as error:
            raise InputError(f"{cv!r} cannot split these samples: {error}") from error
    elif not hasattr(cv, "__iter__"):
        raise InputError(f"cv must be a number of folds, a name or a scikit-learn splitter; got {cv!r}.")
    pairs = list(cv)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 and np.ndim(pair[0]) == 1 for pair in pairs):
        raise InputError(
            "A list for cv must hold (train rows, test rows) pairs; for fold ids, see PredefinedSplit."
        )
    train, test = np.zeros((2, len(pairs), len(labels)), bool)
    for fold, (train_rows, test_rows) in enumerate(pairs):
        try:
            train[fold, train_rows], test[fold, test_rows] = True, True
        except IndexError as error:
            raise InputError(f"cv must give row numbers below {len(labels):,}: {error}.") from error
    return Splits(train, test)


def _check(splits: Splits, classes: np.ndarray, codes: np.ndarray) -> None:
    if not (len(splits) and splits.test.any(axis=1).all()):
        raise InputError("cv gave no splits, or one with no test rows. Use fewer folds.")
    lacking = (splits.train @ (codes[:, None] == np.arange(len(classes)))).all(axis=0) == 0
    if lacking.any():
        raise InputError(
            f"A split leaves no sample of class {str(classes[lacking.argmax()])!r} to train on. Use "
            "stratified folds, or leave that class out."
        )


def _tested_units(splits: Splits, units: np.ndarray) -> np.ndarray:
    """Folds × rows: whether any row of this row's unit is tested."""
    tested = np.zeros((len(splits), units.max() + 1), bool)
    fold, row = np.nonzero(splits.test)
    tested[fold, units[row]] = True
    return tested[:, units]


def make_splits(
    cv: Any,
    outcome: Outcome,
    groups: np.ndarray | None,
    seed: int,
    within: np.ndarray | None = None,
    merged: np.ndarray | None = None,
    cohorts: np.ndarray | None = None,
) -> Splits:
    """Split the rows where `within` is true (by default all), looking at no other row.

    `merged` joins groups further. Where the design cannot keep a group on one side, as when it spans
    cohorts or is unknown to a user's splitter, its rows are left out of the training set.
    """
    classes, all_codes = outcome.require_classes("cross-validation")
    rows = np.arange(len(all_codes)) if within is None else np.flatnonzero(within)
    codes = all_codes[rows]
    declared = np.arange(len(rows)) if groups is None else pd.factorize(groups[rows])[0]
    units = declared if merged is None else pd.factorize(merged[rows])[0]
    grouping = units if units.max() + 1 < len(rows) else None
    try:
        Outcome(classes, codes, None).require_class_size(2, grouping, "cross-validation")
    except InputError as error:
        if len(rows) == len(all_codes):
            raise
        raise InputError(
            f"Use more folds, since one has too few training rows to split again. {error}"
        ) from None
    if design := named_design(cv):
        if isinstance(design, KFold):
            test, _ = design.make_test_masks(codes[None], grouping, len(classes), seed)
        else:
            test = design(Rows(codes, units, None if cohorts is None else cohorts[rows]), seed)
        local = Splits(~test, test)
    else:
        local = _from_splitter(cv, classes[codes], None if groups is None else declared)
        if (local.train & _tested_units(local, declared)).any():
            raise InputError(
                "cv puts a sample or a group on both sides of a split, which would leak. Give a number of "
                "folds, or a splitter that respects groups, such as StratifiedGroupKFold."
            )
    if grouping is not None:
        local = Splits(local.train & ~_tested_units(local, units), local.test)
    _check(local, classes, codes)
    train, test = np.zeros((2, len(local), len(all_codes)), bool)
    train[:, rows], test[:, rows] = local.train, local.test
    return Splits(train, test)


def split_in_batch(
    cv: Any,
    outcome: Outcome,
    codes: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
    within: np.ndarray | None = None,
    merged: np.ndarray | None = None,
    cohorts: np.ndarray | None = None,
) -> tuple[Splits, np.ndarray]:
    """`make_splits` for each row of the B × n `codes` and `within`: all folds, and each fold's row."""
    within = np.ones(codes.shape, bool) if within is None else within
    class_count = len(outcome.require_classes("cross-validation")[0])
    if isinstance(design := named_design(cv), KFold):
        units = groups if merged is None else merged
        test, problems = design.make_test_masks(np.where(within, codes, -1), units, class_count, seed)
        train = within[problems] & ~test
        # Without groups, each fold leaves every class something to train on.
        has_classes = units is None or all(
            (train & (codes == code)[problems]).any(axis=1).all() for code in range(class_count)
        )
        if has_classes and np.bincount(problems, minlength=len(codes)).all():
            return Splits(train, test), problems
    # For k-fold designs, this names the problem that cannot be split.
    parts = [
        make_splits(cv, replace(outcome, codes=problem_codes), groups, seed, rows, merged, cohorts)
        for problem_codes, rows in zip(codes, within, strict=True)
    ]
    splits = Splits(np.vstack([part.train for part in parts]), np.vstack([part.test for part in parts]))
    return splits, np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def split_each(
    sets: TrainingSets, cv: Any, seed: int, user: str = "The selector"
) -> tuple[TrainingSets, np.ndarray, np.ndarray]:
    """Cross-validation within each training set, for selectors that need their own.

    Returns the folds as one batch, the rows that each fold tests, and the set that each came from.
    """
    try:
        codes = sets.class_codes("cross-validation")
        splits, owner = split_in_batch(cv, sets.outcome, codes, sets.groups, seed, sets.train)
    except InputError as error:
        raise InputError(
            f"{user} cross-validates within each training set, and cannot split one: {error}"
        ) from error
    return replace(sets.take(owner), train=splits.train), splits.test, owner
