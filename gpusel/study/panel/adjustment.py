"""The covariates' effects on a panel's features, and their removal from new samples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpusel.core.errors import InputError, some
from gpusel.core.fields import Fields
from gpusel.core.inputs import Table
from gpusel.core.progress import notice
from gpusel.io.names import plain
from gpusel.preprocess.covariates import Covariate, Covariates, checked, named_columns
from gpusel.preprocess.residuals import residuals
from gpusel.study.panel.preparation import moments, resident


def read_covariate(fields: Fields) -> Covariate:
    levels = None if fields.value("levels", list, optional=True) is None else fields.items("levels", str)
    if levels is not None and not 1 < len(set(levels)) == len(levels):
        raise fields.wrong("levels", "two or more different names")
    return Covariate(fields.value("name", str), None if levels is None else tuple(levels))


def _check_range(name: str, values: np.ndarray, known: np.ndarray, table: Table) -> None:
    """A quantity in another unit, such as months for years, would shift every feature that it adjusts."""
    low, high = known
    far = (values < low - (high - low)) | (values > high + (high - low))
    # A larger unit brings values towards zero, which may be less than a range away.
    far |= (low > high / 10) & (values < low / 3)
    trained = f"In training, the covariate {name!r} ran from {low:g} to {high:g}"
    if far.mean() > 0.5:
        raise InputError(
            f"{trained}, but its median here is {np.median(values):g}. Give it in the same unit. If the unit "
            "is right, turn this check off (--no-check-scale, or check_scale=False)."
        )
    if far.any():
        notice(f"{trained}, and samples {some(table.samples(np.flatnonzero(far)))} lie far outside that.")


@dataclass(frozen=True)
class Adjustment:
    covariates: list[Covariate]
    centre: np.ndarray
    """The training mean of each quantity, and the share of each level."""
    coefficients: np.ndarray
    """Quantities and levels × features."""
    sds: np.ndarray
    """Of the training features, before adjustment."""
    ranges: np.ndarray | None
    """Quantities and levels × 2: the least and the most in training. A file need not have them."""

    @classmethod
    def fit(cls, values: np.ndarray, covariates: Covariates) -> Self:
        """A coefficient is what a held-out sample loses if it lies one step from the centre."""
        coded = np.hstack(covariates.coded)
        (n, width), centre = coded.shape, coded.mean(axis=0)
        steps = np.ptp(coded, axis=0)
        design = np.vstack([coded, centre + np.diag(steps)]) @ covariates.contrasts
        extended = resident(np.vstack([values, np.zeros((width, values.shape[1]))]), [])
        left = residuals(extended, np.arange(n + width)[None] < n, design).block(0, values.shape[1]).view
        sds, ranges = np.nan_to_num(moments(values)[1]), np.column_stack([coded.min(0), coded.max(0)])
        return cls(list(covariates.terms), centre, -left[0, n:] / steps[:, None], sds, ranges)

    @classmethod
    def read(cls, fields: Fields, k: int) -> Self:
        covariates = [read_covariate(part) for part in fields.parts("covariates")]
        width = sum(one.width for one in covariates)
        centre, coefficients = fields.array("centre", width), fields.array("coefficients", width, k)
        ranges = None if fields.content.get("ranges") is None else fields.array("ranges", width, 2)
        return cls(covariates, centre, coefficients, fields.array("sds", k, least=0), ranges)

    def _columns(self, given: Any, table: Table) -> list[Any]:
        """By name; by position if either side has no names."""
        columns = {} if given is None else named_columns(given, table.shape[0])
        by_name = {plain(name): column for name, column in columns.items()}
        names = [one.name for one in self.covariates]
        absent = [name for name in names if plain(name) not in by_name]
        numbered = [f"covariate {at + 1}" for at in range(len(names))]
        if absent and len(columns) == len(names) and numbered in (names, list(columns)):
            return list(columns.values())
        if absent:
            raise InputError(
                f"This panel adjusts for covariates, and the new samples lack {some(absent, 20)}. Give a "
                "sample sheet with those columns (--samples), or pass covariates=."
            )
        return [columns[name] if name in columns else by_name[plain(name)] for name in names]

    def effects(self, given: Any, table: Table, check_scale: bool) -> np.ndarray:
        """Samples × features: what is to be subtracted."""
        coded: list[np.ndarray] = []
        for one, column in zip(self.covariates, self._columns(given, table), strict=True):
            values = checked(table, one.name, column)
            at = sum(own.shape[1] for own in coded)
            coded.append(one.coded(values))
            if check_scale and one.levels is None and self.ranges is not None:
                _check_range(one.name, coded[-1][:, 0], self.ranges[at], table)
            if one.levels and (unknown := ~coded[-1].any(axis=1)).any():
                notice(
                    f"In training, {one.name!r} was {some(one.levels)}, and never "
                    f"{some(dict.fromkeys(values[unknown]))}. So {unknown.sum():,} samples get the mean "
                    "effect of those levels, and keep any effect of their own."
                )
        return (np.hstack(coded) - self.centre) @ self.coefficients
