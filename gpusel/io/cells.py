"""Cells of text as numbers."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.io.missing import MISSING_NUMBER_MARKS

NUMBER_LIKE = (
    r"(?i)^[<>≤≥~$€(]?=?\s*[-+−]?"
    r"(((\d+([.,' \xa0]\d{2,3})*[.,' \xa0]\d{3}|\d+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?\s*[%)]?|inf(inity)?)$"
)
"""Also what is meant as a number but is not one, which must be refused and not taken for annotation."""
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
SMALL_COUNT = re.compile(r"[1-9]\d{0,2}")
COMMA_NUMBER = re.compile(r"[-+−]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
GROUPED = r"^[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})$"
"""Thousands separators that cannot be decimal marks."""

Place = Callable[[int], str]
"""Names the file, line and column of a cell, from its position in a list."""


def kinds(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which cells look like numbers, and which like words. The rest are missing."""
    import polars as pl

    text = pl.Series(cells, dtype=pl.String).str.strip_chars()
    numeric = text.str.contains(NUMBER_LIKE).to_numpy()
    return numeric, ~numeric & ~text.str.to_lowercase().is_in(list(MISSING_NUMBER_MARKS)).to_numpy()


def uses_decimal_commas(cells: Sequence[str], separator: str, column_count: int, place: Place) -> bool:
    commas = [at for at, cell in enumerate(cells) if "," in cell and COMMA_NUMBER.fullmatch(cell.strip())]
    if not commas or any(re.search(r"\.\d", cell) and "," not in cell for cell in cells):
        return False
    if all(THOUSANDS.fullmatch(cells[at].strip()) for at in commas):
        if separator != ";" and column_count > 2 and len({index % column_count for index in commas}) == 1:
            # One column may be annotation. If it is a sample, its cells are refused as invalid.
            return False
        example = f"{place(commas[0])} has {cells[commas[0]]!r}"
        if separator != ";":
            raise InputError(
                f"{example}, whose comma could mark decimals or thousands. Save the numbers with decimal "
                "points and no thousands separators."
            )
        notice(f"{example}. Commas are read as decimal marks, since semicolons separate the fields.")
    return True


def refuse_thousands_dots(cells: Sequence[str], width: int, place: Place) -> None:
    """Counts such as 670 and 1.650. With three decimals throughout, whole numbers keep to their own lines."""
    if not all(DOTTED_THOUSANDS.fullmatch(cell.strip()) for cell in cells if "." in cell.strip()[1:]):
        return
    dotted = np.array(["." in cell.strip()[1:] for cell in cells]).reshape(-1, width)
    whole = np.array([bool(SMALL_COUNT.fullmatch(cell.strip())) for cell in cells]).reshape(-1, width)
    if all(np.sum(dotted.any(axis) & whole.any(axis)) >= 3 for axis in (0, 1)):
        at = int(dotted.argmax())
        raise InputError(
            f"{place(at)} has {cells[at]!r} among whole numbers, so its dot could mark decimals or "
            "thousands. Save the numbers with no thousands separators or, if those are decimals, with four."
        )


def not_a_number(place: str, cell: str) -> InputError:
    remedy = (
        "Write plain numbers, all with the same decimal mark, without thousands separators or units."
        if re.match(NUMBER_LIKE, cell.strip())
        else "Correct it, or write NA if it is missing."
    )
    return InputError(f"{place} has {cell[:60]!r}, which is not a number. {remedy}")


def parse_numbers(cells: Sequence[str], decimal_comma: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, and the indices of the cells that are neither numbers nor missing, which become NaN."""
    import polars as pl

    if not len(cells):
        return np.empty(0), np.empty(0, np.int64)
    text = pl.Series(cells, dtype=pl.String).str.strip_chars()
    marks = {"−": "-", ",": ".", ".": ","} if decimal_comma else {"−": "-"}
    marked = text.str.replace_many(list(marks), list(marks.values()))
    numbers = marked.cast(pl.Float64, strict=False)
    unread = numbers.is_null().arg_true()
    if len(grouped := unread.filter(marked.gather(unread).str.contains(GROUPED))):
        numbers.scatter(grouped, marked.gather(grouped).str.replace_all(",", "").cast(pl.Float64))
        unread = numbers.is_null().arg_true()
    invalid = unread.filter(~text.gather(unread).str.to_lowercase().is_in(list(MISSING_NUMBER_MARKS)))
    return numbers.to_numpy(writable=True), invalid.to_numpy().astype(np.int64)
