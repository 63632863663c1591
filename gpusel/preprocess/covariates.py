"""What users pass as covariates, and its coding for a linear model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, helmert

from gpusel.core.device import as_numpy
from gpusel.core.errors import InputError, some
from gpusel.core.inputs import Table
from gpusel.core.outcome import FEW_CLASSES, Outcome
from gpusel.core.progress import notice
from gpusel.io.names import names_batches, plain
from gpusel.io.sheets import find_stray_text, folded, sheet_column
from gpusel.preprocess.residuals import basis

KINDS = {"number": "float64", "category": "category"}
QUANTITY_NAME = re.compile(r"age(at\w+|(in)?(years?|months?|days?))?|bmi|weight|height")


def _written(name: str) -> tuple[str, str | None]:
    """A column's name, and the type that follows it, if one does."""
    bare, colon, kind = name.rpartition(":")
    return (bare, KINDS[kind.strip()]) if colon and kind.strip() in KINDS else (name, None)


def listed_names(names: str | None) -> list[str]:
    """The columns that `from_sheet` may look for."""
    return [] if names is None else [_written(name)[0] for name in (names, *names.split(","))]


def from_sheet(sheet: pd.DataFrame, names: str | list[str]) -> pd.DataFrame:
    """The named columns. A name may end in ":number" or ":category" to say how it is to be read."""
    if isinstance(names, str):
        names = [names] if names in sheet else [name for name in names.split(",") if name.strip()]
    columns = {}
    for name, kind in map(_written, names):
        column = sheet_column(sheet, name)
        try:
            columns[column.name] = column.astype(kind) if kind else column
        except (TypeError, ValueError) as error:
            raise InputError(f"The covariate {column.name!r} must hold numbers: {error}.") from None
    return pd.DataFrame(columns)


def are_names(given: Any, n_samples: int) -> bool:
    listed = isinstance(given, list | tuple) and len(given) != n_samples
    return isinstance(given, str) or (listed and all(isinstance(item, str) for item in given))


def named_columns(given: Any, n_samples: int) -> dict[str, Any]:
    """From a DataFrame, a dict, a Series or an array. Columns that have no name are numbered."""
    if are_names(given, n_samples) and len(given):
        raise InputError(
            f"covariates must hold values for each sample, as in data.samples[['age', 'sex']]; got {given!r}."
        )
    if hasattr(given, "columns") and not isinstance(given, pd.DataFrame):
        given = {name: given[name].to_numpy() for name in given.columns}
    if isinstance(given, pd.Series | pd.Categorical):
        given = {getattr(given, "name", None) or 0: given}
    if not isinstance(given, Mapping | pd.DataFrame):
        values = np.array(given, object) if isinstance(given, list | tuple) else as_numpy(given)
        if values.ndim not in (1, 2):
            raise InputError(f"covariates must be samples × covariates, but its shape is {values.shape}.")
        given = dict(enumerate(np.atleast_2d(values.T))) if values.size else {}
    pairs = [(f"covariate {n + 1}" if isinstance(n, int) else str(n), column) for n, column in given.items()]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"Each covariate needs a name of its own; got {some(name for name, _ in pairs)}.")
    return dict(pairs)


def checked(table: Table, name: str, column: Any) -> np.ndarray:
    gaps = np.flatnonzero(pd.isna(column)) if np.shape(column) == table.shape[:1] else ()
    if len(gaps):
        raise InputError(
            f"The covariate {name!r} is missing for samples {some(table.samples(np.array(gaps)))}. Fill it "
            "in (for a category, a level such as 'other' will do), or leave those samples out."
        )
    values = table.per_sample(column, "covariates")
    return pd.Series(values).infer_objects().to_numpy() if values.dtype.kind == "O" else values


def level_keys(values: Any) -> list[str]:
    """Levels are the same whatever their case, and 2 is 2.0."""
    return [re.sub(r"^(-?\d+)\.0$", r"\1", folded(value)) for value in values]


def _check_no_stray_text(name: str, values: np.ndarray, sample_ids: pd.Index) -> None:
    """Refuse a column of numbers with a few words, which would otherwise be read as categories."""
    cells = pd.Series(values, sample_ids).map(str)
    stray = find_stray_text(cells)
    if len(stray):
        raise InputError(
            f"The covariate {name!r} holds numbers, but also {some(stray.unique())}, for samples "
            f"{some(stray.index)}. Make every value a number, or leave those samples out. For categories, "
            f"write {name}:category (in Python, pass a Categorical)."
        )


def _is_category(name: str, column: Any, values: np.ndarray) -> bool:
    if values.dtype.kind not in "iuf" or isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
        return True
    count, n = len(np.unique(values)), len(values)
    if names_batches(name):
        codes = count <= n / 2 and bool(np.all(values == np.round(values)))
    elif QUANTITY_NAME.fullmatch(plain(name)):
        codes = False
    else:
        codes = values.dtype.kind != "f" and count <= min(FEW_CLASSES, n / 3)
    if codes and count > 2:
        notice(f"The covariate {name!r} holds {count} whole numbers, which are read as categories.")
    return codes


@dataclass(frozen=True)
class Covariate:
    name: str
    levels: tuple[str, ...] | None
    """None for a quantity."""

    @classmethod
    def category(cls, name: str, values: np.ndarray) -> Self:
        levels = tuple(sorted(set(level_keys(values))))
        if len(levels) > max(len(values) / 2, 2):
            worded = np.isnan(pd.to_numeric(np.array(levels, object), errors="coerce"))
            if 0 < 2 * worded.sum() < len(levels):
                raise InputError(
                    f"{name!r} holds numbers, but also {some(np.array(levels)[worded])}. Make every value a "
                    "number."
                )
            raise InputError(
                f"{name!r} has {len(levels):,} different values in {len(values):,} samples, too many for "
                f"categories: {some(levels)}. Merge them, or if it is a quantity, give it as a covariate of "
                "numbers."
            )
        return cls(name, levels)

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def contrasts(self) -> np.ndarray:
        """These are orthonormal, so a level that a training set lacks gets the mean effect of the others."""
        return np.ones((1, 1)) if self.levels is None else helmert(self.width).T

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each sample's level, or −1."""
        return pd.Index(self.levels).get_indexer(level_keys(values))

    def coded(self, values: np.ndarray) -> np.ndarray:
        """Samples × `width`: the quantity, or an indicator for each level."""
        if self.levels is not None:
            return (self.codes(values)[:, None] == np.arange(self.width)).astype(float)
        numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)
        if not np.isfinite(numbers).all():
            wrong = some(pd.unique(values[~np.isfinite(numbers)]))
            raise InputError(f"The covariate {self.name!r} must hold finite numbers; got {wrong}.")
        return numbers[:, None]


def _rank(design: np.ndarray) -> int:
    return int(basis(design, np.ones(len(design), bool)).any(axis=0).sum())


@dataclass(frozen=True)
class Covariates:
    terms: tuple[Covariate, ...]
    coded: tuple[np.ndarray, ...]
    """For each term."""

    @classmethod
    def of(cls, given: Any, table: Table, rows: np.ndarray | slice = slice(None)) -> Self | None:
        """For these `rows` of the table. None if no covariate varies."""
        terms, coded = [], []
        for name, column in ({} if given is None else named_columns(given, table.shape[0])).items():
            values = checked(table, name, column)[rows]
            is_declared = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
            if values.dtype.kind in "OU" and not is_declared and not names_batches(name):
                _check_no_stray_text(name, values, table.samples(np.arange(table.shape[0])[rows]))
            is_category = _is_category(name, column, values)
            term = Covariate.category(name, values) if is_category else Covariate(name, None)
            if np.ptp(own := term.coded(values), axis=0).any():
                terms.append(term)
                coded.append(own)
            else:
                notice(f"The covariate {name!r} is the same in every sample, and is left out.")
        return cls(tuple(terms), tuple(coded)) if terms else None

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def contrasts(self) -> np.ndarray:
        return block_diag(*(term.contrasts for term in self.terms))

    @property
    def design(self) -> np.ndarray:
        """n × q, without the intercept."""
        return np.hstack(self.coded) @ self.contrasts

    @property
    def categories(self) -> list[np.ndarray]:
        """The level codes of each term that has levels."""
        return [own.argmax(axis=1) for term, own in zip(self.terms, self.coded, strict=True) if term.levels]

    def check(self, outcome: Outcome) -> None:
        """The outcome's effect must be estimable, with something left over to judge it by."""
        if outcome.codes is not None:
            target = (outcome.codes[:, None] == np.unique(outcome.codes)[1:]).astype(float)
        else:
            target = np.empty((len(self.design), 0)) if outcome.numbers is None else outcome.numbers[:, None]
        if (used := _rank(self.design)) + target.shape[1] >= len(target):
            raise InputError(
                f"Adjusting for {some(self.names)} takes {used:,} coefficients, too many for "
                f"{len(target):,} samples. Use fewer covariates, or merge their levels."
            )
        alone = [([name], own) for name, own in zip(self.names, self.coded, strict=True)]
        for names, design in *alone, (self.names, self.design):
            if _rank(np.hstack([design, target])) < _rank(design) + target.shape[1]:
                raise InputError(
                    f"The label is fully confounded with {some(names)}{' together' * (len(names) > 1)}, so "
                    "no analysis can tell their effects apart. Add samples in which they differ. If the "
                    "column is only another name for a class, leave it out."
                )
