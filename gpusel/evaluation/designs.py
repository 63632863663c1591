"""The resampling designs that have names. Each turns labels and groups into a mask of test rows per fold."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gpusel.core.errors import InputError, check_count, check_number
from gpusel.core.limits import MAX_REPEATS, MAX_SPLITS
from gpusel.core.specs import build
from gpusel.evaluation.k_fold import KFold, compute_class_fractions


@dataclass(frozen=True)
class Rows:
    """The rows to be split."""

    codes: np.ndarray
    units: np.ndarray
    """Group codes, from zero."""
    cohorts: np.ndarray | None = None


Design = Callable[[Rows, int], np.ndarray]


def _masks(folds: np.ndarray) -> np.ndarray:
    return folds == np.unique(folds)[:, None]


def k_fold(folds: int = 10, repeats: int = 1) -> KFold:
    return KFold(
        check_count("The number of folds", folds, 2), check_count("repeats", repeats, maximum=MAX_REPEATS)
    )


def leave_one_out() -> Design:
    return lambda rows, seed: _masks(rows.units)


def monte_carlo(splits: int = 100, test: float = 0.2) -> Design:
    """Each split tests a random share of each class's units, and at least one."""
    check_count("splits", splits, maximum=MAX_SPLITS)
    check_number("The test share", test, 0, 0.9, closed=False)

    def design(rows: Rows, seed: int) -> np.ndarray:
        # A mixed group counts towards the class of which it holds the largest share.
        strata = compute_class_fractions(rows.codes[None], rows.units, rows.codes.max() + 1)[0].argmax(axis=1)
        rng = np.random.default_rng(seed)
        tested = np.zeros((splits, len(strata)), bool)
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            count = min(max(round(test * len(members)), 1), len(members) - 1)
            tested[:, members] = rng.permuted(np.tile(np.arange(len(members)) < count, (splits, 1)), axis=1)
        return tested[:, rows.units]

    return design


def holdout(test: float = 0.2) -> Design:
    return monte_carlo(1, test)


def leave_one_cohort_out() -> Design:
    def design(rows: Rows, seed: int) -> np.ndarray:
        if rows.cohorts is None or len(np.unique(rows.cohorts)) < 2:
            raise InputError(
                "cv='cohort' needs two or more cohorts; name each sample's with cohorts (--cohorts)."
            )
        return _masks(rows.cohorts)

    return design


DESIGNS: dict[str, Callable[..., Design | KFold]] = {
    "k-fold": k_fold,
    "loo": leave_one_out,
    "monte-carlo": monte_carlo,
    "holdout": holdout,
    "cohort": leave_one_cohort_out,
}


def named_design(cv: Any) -> Design | KFold | None:
    """None for what is not a number or a name, such as a scikit-learn splitter."""
    if isinstance(cv, Integral):
        return k_fold(int(cv))
    if not isinstance(cv, str):
        return None
    if shorthand := re.fullmatch(r"\s*(\d+)\s*(?:[x×]\s*(\d+)\s*)?", cv):
        return k_fold(int(shorthand[1]), int(shorthand[2] or 1))
    return build(DESIGNS, cv, "cv")


def three_way(cv: Any) -> tuple[str, str] | None:
    """The outer and inner designs of a train/validation/test split written as "60/20/20"."""
    shares = re.fullmatch(r"\s*([1-9]\d*)/([1-9]\d*)/([1-9]\d*)\s*", cv) if isinstance(cv, str) else None
    if shares is None:
        return None
    train, validation, test = map(int, shares.groups())
    return f"holdout:{test / (train + validation + test)}", f"holdout:{validation / (train + validation)}"
