"""The spellings of a missing value."""

import math
import re
from collections.abc import Iterable, Mapping

EMPTY_MARKS = {
    "", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "?", ".", "--", "'--", "---",
    "#n/a", "#na", "#num!", "#div/0!", "#value!", "#null!", "#ref!", "#name?",
}  # fmt: skip
"""In lower case. Missing in every column except ids."""
DASHES = {"-", "–", "—"}
MISSING_NUMBER_MARKS = EMPTY_MARKS | DASHES | {"none", "missing", "[not available]"}
"""Missing among the values of a matrix."""

_UNKNOWN_WORDS = (
    r"unknown|unk|missing|undetermined|unspecified|unavailable|unreported|no data|pending|tbd|n\.a|n\.d\.|n/d"
    r"|not ?(available|applicable|reported|stated|evaluated|known|specified|recorded|collected|provided"
    r"|determined|assessed|done|performed|given|allowed to collect)"
    r"|(unknown|missing|other)[ /,:]+(or )?(not (reported|\w+able)|unknown|missing|restricted access)"
    r"|(unknown|missing)[ /,:]+(or )?(other|data|value)|n/?a \(.*\)"
)
UNKNOWN = re.compile(_UNKNOWN_WORDS)
UNCERTAIN = re.compile(
    r"indeterminate|inconclusive|unclear|uncertain|undefined|unclassified|unassigned|unlabell?ed|not tested"
    r"|nd|nk|do(n't| not) know|refused|declined"
)
"""Each of these is a class in some studies."""
BRACKETED_MARK = re.compile(rf"\[({_UNKNOWN_WORDS}|discrepancy|completed)\]")
"""TCGA's clinical tables write missing values in brackets."""
GCT_NULL = "-666"
NEGATIVE_SENTINELS = {-9, -99, -666, -999, -9999}


def _normalize(cell: str) -> str:
    return " ".join(cell.lower().replace("_", " ").split())


def is_empty_mark(cell: str) -> bool:
    text = _normalize(cell)
    return text in EMPTY_MARKS or bool(BRACKETED_MARK.fullmatch(text))


def is_unknown_word(cell: str) -> bool:
    """Whether `cell` says in words that the value is missing, as "Not Reported" does."""
    return bool(UNKNOWN.fullmatch(re.sub(r"^[(<](.*)[)>]$", r"\1", _normalize(cell))))


def find_rare_uncertain_words(counts: Mapping[str, int]) -> set[str]:
    """The words such as "indeterminate" that occur less often than each of two or more other values."""
    words = {cell for cell in counts if UNCERTAIN.fullmatch(_normalize(cell))}
    other_counts = [count for cell, count in counts.items() if cell not in words]
    return {word for word in words if len(other_counts) > 1 and counts[word] < min(other_counts)}


def _parse_float(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def find_sentinels(cells: Iterable[str]) -> set[str]:
    """The `cells` that are conventional codes for a missing value, outside the range of the other numbers."""
    numbers = {cell: number for cell in cells if (number := _parse_float(cell)) is not None}
    others = set(numbers.values()) - NEGATIVE_SENTINELS - {99, 999, 9999}
    sentinels = set(NEGATIVE_SENTINELS) if min(others, default=0) >= -1 else set()
    maximum = max(others) if len(others) > 1 else math.inf
    if maximum < 10 and all(number.is_integer() for number in others):
        sentinels.add(99)
    if maximum < 120:
        sentinels |= {999, 9999}
    return {cell for cell, number in numbers.items() if number in sentinels}
