"""Sample sheets. Cells stay text until the samples are joined."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from gpusel.core.errors import InputError
from gpusel.core.outcome import FEW_CLASSES
from gpusel.io import files
from gpusel.io.cells import THOUSANDS
from gpusel.io.missing import (
    DASHES,
    GCT_NULL,
    find_rare_uncertain_words,
    find_sentinels,
    is_empty_mark,
    is_unknown_word,
)
from gpusel.io.names import column_named, first_called, is_animal_name, names_subjects

INVISIBLE = re.compile(r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
"""Zero-width and directional characters, which text copied from a web page or a PDF brings along."""
PADDING = re.compile(rf"^(\s|{INVISIBLE.pattern})+|{INVISIBLE.pattern}+$")


@dataclass(frozen=True)
class Sheet:
    path: Path
    table: pd.DataFrame
    has_ids: bool = True

    @classmethod
    def of(cls, path: Path, names: Sequence[str], rows: Iterable[Sequence[str]]) -> "Sheet":
        # QIIME 2 declares the columns' types in a row under the header.
        rows = (row for row in rows if not row[0].startswith("#q2:"))
        cells = [[cell.strip() for cell in row] for row in islice(rows, files.MOST_SAMPLES + 1)]
        if len(cells) > files.MOST_SAMPLES:
            raise InputError(
                f"{path} has more than the limit of {files.MOST_SAMPLES:,} samples. Is it the matrix?"
            )
        columns: dict[str, list[str]] = {}
        for at, name in enumerate(names):
            column = [row[at] for row in cells]
            if name or any(column):
                name = name or f"column {at + 1}"
                # Spaces keep a repeated name apart, yet leave it ambiguous when it is asked for.
                while columns.setdefault(name, column) != column:
                    name += " "
        chip = first_called(columns, ("sentrixid", "sentrixbarcode", "sentrixbarcodea", "slide"))
        position = first_called(columns, ("sentrixposition", "sentrixpositiona", "array"))
        if chip and position:
            arrays = [
                f"{a}_{b}" if a and b else "" for a, b in zip(columns[chip], columns[position], strict=True)
            ]
            columns.setdefault("Sentrix", arrays)
        return cls(path, pd.DataFrame(columns))


def sheet_column(table: pd.DataFrame, name: str, where: object = "the sample sheet") -> pd.Series:
    found = column_named(table.columns, name.strip(), where)
    if found + " " in table.columns:
        raise InputError(f"There are several columns {found!r} in {where}. Rename all but one.")
    return table[found]


def mask_missing_cells(column: pd.Series) -> pd.Series:
    """Text without invisible padding, with NaN for the marks that are missing in any column."""
    cleaned = {cell: PADDING.sub("", cell).strip() for cell in column.dropna().unique()}
    present = {cell: text for cell, text in cleaned.items() if not is_empty_mark(text)}
    return column.map(present).astype(object)


def mask_missing_labels(column: pd.Series, has_sentinels: bool = True, kept: Iterable[str] = ()) -> pd.Series:
    """Also NaN for words such as "unknown", codes such as −9, and a lone dash, unless they are in `kept`."""
    column = mask_missing_cells(column)
    values = set(column.dropna())
    marks = set(filter(is_unknown_word, values))
    if has_sentinels:
        marks |= find_sentinels(values)
    others = values - marks - DASHES
    # A dash is the negative class beside "+" or "2+", or beside one other class.
    if len(set(map(folded, others))) > 1 and not any(re.match(r"\(?\+|\d ?\+", value) for value in others):
        marks |= DASHES
    marks |= find_rare_uncertain_words(column[~column.isin(marks)].value_counts().to_dict())
    return column.mask(column.isin(marks - set(kept)))


def as_quantities(column: pd.Series) -> pd.Series | None:
    """The column as numbers, if it holds nothing else."""
    cells = column.dropna().astype(str)
    is_none = cells.str.lower() == "none"
    # Beside one or two numbers, such as doses, "none" is another class.
    cells = cells[~is_none] if cells[~is_none].nunique() > 2 else cells
    commas = cells[cells.str.contains(",")]
    if not commas.str.fullmatch(THOUSANDS.pattern).all() and not cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce")
    return None if numbers.isna().any() else numbers.reindex(column.index)


def typed(column: pd.Series) -> pd.Series:
    """Numbers if all cells are, unless they are codes that would lose leading zeros or last digits."""
    is_subject = names_subjects(str(column.name)) or is_animal_name(str(column.name))
    labels = mask_missing_labels(column, has_sentinels=not is_subject)
    numbers = as_quantities(labels) if labels.notna().any() else None
    if numbers is None or labels.dropna().astype(str).str.fullmatch(r"0\d+|\d{16,}").any():
        # Among text, a word such as "unknown" stays, as a level that a covariate can have.
        cells = mask_missing_cells(column)
        return cells.mask(cells == GCT_NULL) if cells.notna().any() else cells.astype(float)
    return numbers


def find_stray_text(values: pd.Series) -> pd.Series:
    """The cells that are not numbers, if most are and those are not a few one-digit codes."""
    cells = values.dropna().astype(str).str.strip()
    parsed = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    numbers = parsed.dropna()
    are_codes = numbers.nunique() <= FEW_CLASSES and numbers.isin(range(10)).all()
    if are_codes or 2 * len(numbers) <= len(cells):
        return cells[:0]
    return cells[parsed.isna()]


def one_spelling(column: pd.Series) -> pd.Series:
    """Cells that differ only in letter case or spacing all get the commonest spelling."""
    spellings: dict[str, str] = {}
    counts = column.value_counts()
    for cell in sorted(counts.index, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(folded(cell), cell)
    return column.map(lambda cell: spellings[folded(cell)], na_action="ignore")


def folded(cell: object) -> str:
    return " ".join(normalize("NFKC", INVISIBLE.sub("", str(cell))).split()).casefold()
