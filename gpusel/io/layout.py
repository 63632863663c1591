"""Which columns of a table hold the ids, the values and the annotation."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.io.cells import kinds
from gpusel.io.names import ANNOTATION, CHROMOSOME, DESCRIPTIVE, GENE, PROBE, names_ids, plain
from gpusel.io.signals import Signals

CALL = re.compile(r"(?i)(.*[ ._-])?calls?([._]*\d+)?")
FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")


def counts_rows(cells: list[str]) -> bool:
    return any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def is_continuous(cells: list[str]) -> bool:
    """Whether over a quarter of the numbers among `cells` have a fractional part."""
    numbers = [cell.strip() for cell, is_number in zip(cells, kinds(cells)[0], strict=True) if is_number]
    fractions = filter(FRACTION.fullmatch, numbers)
    return 4 * sum(not float(cell.replace(",", ".")).is_integer() for cell in fractions) > len(numbers)


def _are_values(names: list[str], head: list[list[str]], column: int) -> bool:
    """Of a first column that holds numbers, which could also be ids."""
    cells = [row[column] for row in head]
    like_next = len({re.sub(r"\d+", "", name) for name in names[:2]}) == 1
    return like_next or len(set(cells)) < len(cells) or any(map(FRACTION.fullmatch, cells))


def _id_column(names: list[str], head: list[list[str]], text: np.ndarray) -> int | None:
    """The first of the leading text columns that neither counts the rows nor describes them."""
    filled = [column for column in range(int(np.argmin(text))) if any(row[column] for row in head)]
    named = [int(column) for column in np.flatnonzero(text) if names[column] and names_ids(names[column])]
    probes = [column for column in named if plain(names[column]) in PROBE and head[0][column]]
    for column in filled:
        name = plain(names[column])
        cells = [row[column] for row in head]
        numbering = False
        if name in ("", "index", "unnamed0", "no", "row") and column != filled[-1]:
            after = filled[filled.index(column) + 1]
            # Row numbers, perhaps of a subset. They are the ids if the next column is a label or a symbol.
            if counts_rows(cells):
                numbering = 2 * len({row[after] for row in head}) > len(head) + 1
            elif all(map(str.isdecimal, cells)):
                numbering = after in named and not re.search("symbol|name", plain(names[after]))
        if name in GENE and probes:
            return probes[0]
        labels = named and not names_ids(name) and len({row[column] for row in head}) < len(head)
        if not (numbering or labels or name in DESCRIPTIVE):
            return column
    return next(iter(named + filled), None)


@dataclass
class Layout:
    path: Path
    names: list[str]
    numbers: np.ndarray
    """The columns to parse."""
    texts: list[int]
    """The columns to keep as text."""
    id_column: int | None
    signals: Signals | None
    declared: bool

    @classmethod
    def of(
        cls,
        path: Path,
        names: list[str],
        head: list[list[str]],
        described: int | None = None,
        judged: list[int] | None = None,
    ) -> "Layout":
        """Judged from the first rows, unless the format says that `described` columns precede the values.

        Given `judged`, the other columns are known to hold values, and their cells are not looked at.
        """
        if described is not None and described < len(names):
            return cls(path, names, np.arange(described, len(names)), list(range(described)), 0, None, True)
        cells = chain.from_iterable(head) if judged is None else (row[at] for row in head for at in judged)
        shape, seen = (len(head), len(names)), slice(None) if judged is None else judged
        numeric, wordy = np.ones(shape, bool), np.zeros(shape, bool)
        numeric[:, seen], wordy[:, seen] = (kind.reshape(len(head), -1) for kind in kinds(list(cells)))
        first = int(numeric[:, 1:].any(axis=1).argmax())
        text = wordy[first:].sum(axis=0) > numeric[first:].sum(axis=0)
        text |= np.array([not name for name in names]) & ~numeric.any(axis=0)
        left = next(
            (column for column, name in enumerate(names) if name or any(row[column] for row in head)), 0
        )
        is_annotation = np.array([plain(name) in ANNOTATION for name in names])
        value_columns = np.flatnonzero(~(text | is_annotation))[-20:].tolist()
        # A length of "1,234" is an integer, unless the values have commas too.
        thousands_mark = "" if any("," in row[index] for row in head for index in value_columns) else ","
        for column in np.flatnonzero(is_annotation).tolist():
            # With samples in rows, a feature may be called CHR or POS. The axis is not known yet.
            may_be_feature = column > left and plain(names[column]) in (*GENE, *DESCRIPTIVE)
            numbers_as_text = [row[column].replace(thousands_mark, "") for row in head]
            text[column] |= not (may_be_feature and is_continuous(numbers_as_text))
        named_ids = any(names[at] and names_ids(names[at]) for at in np.flatnonzero(text).tolist())
        if not text[left] and (
            names_ids(names[left]) or not (named_ids or _are_values(names[left:], head, left))
        ):
            text[left] = True
            if not names_ids(names[left]):
                notice(f"In {path}, the numbers of the first column, {names[left]!r}, are read as ids.")
        if text.all() or described is not None:
            raise InputError(
                f"{path} has no column of numbers; its first row starts {head[0][:4]}. Give a matrix with a "
                "header, ids in its first column, and numbers in the others. In text, commas, tabs, "
                "semicolons or spaces separate the fields."
            )
        id_column, numbers = _id_column(names, head[first:], text), np.flatnonzero(~text)
        signals = Signals.from_header(path, names, numbers, head)
        texts = [
            column
            for column in np.flatnonzero(text).tolist()
            if column == id_column
            or (plain(names[column]) in GENE + CHROMOSOME if signals else not CALL.fullmatch(names[column]))
        ]
        return cls(path, names, signals.columns if signals else numbers, texts, id_column, signals, False)


@dataclass(frozen=True)
class Parsing:
    detection_p: float
    scratch: Path | None = None
    """A folder in which the values of a large matrix are kept, instead of in memory."""
