"""Tables with several columns for each sample: GenomeStudio reports and GEO's signal tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.io.cells import parse_numbers

DETECTION_P = 0.01
MAX_FAILED_FRACTION = 0.9

_SEPARATOR = r"[\s._:|/-]*"
_PLURAL = r"(?:s(?![a-z0-9]))?"
"""The "S" of "PvalS1" belongs to the sample id."""
_SIGNAL = f"(?:signal{_PLURAL}|intensity|intensities)"
_VALUE = f"val(?:ue)?{_PLURAL}"
_MEASURE = rf"""(?:
    (?P<p> detection (?:_p(?:_{_VALUE})?)? | det_p(?:_{_VALUE})? | p_{_VALUE} | p_detection
        | p_oobah (?:_p(?:_{_VALUE})?)? )
    |(?P<u> (?:{_SIGNAL}_)? un_meth(?:yl(?:ated)?)? (?:_{_SIGNAL})? | signal_a )
    |(?P<m> (?:{_SIGNAL}_)? meth(?:yl(?:ated)?)? (?:_{_SIGNAL})? | signal_b )
    |(?P<beta> (?:(?:avg|ave|average)_)? beta (?:_{_VALUE})? )
    |(?P<level> avg_signal )
    |(?P<value> signal | (?:m_)? value{_PLURAL} )
    |(?P<intensity> intensity )
    |(?P<other> (?:avg_nbeads|bead_std(?:err|ev))(?:_[ab])? | narrays | array_stdev
        | m(?:in|ax)_signal )
)""".replace("_", _SEPARATOR)
"""An underscore in the template stands for any separator, or none."""
MEASURE_ALONE = re.compile(rf"(?ix) {_MEASURE} (?P<copy_number> [._]+\d+)?")
MEASURE_LAST = re.compile(rf"(?ix) (?P<sample>.+?) [\s._:|/(\[-]* {_MEASURE} [)\]]?")
MEASURE_FIRST = re.compile(rf"(?ix) {_MEASURE} {_SEPARATOR} (?P<sample>.+)")
LETTER_LAST = re.compile(r"(?ix) (?P<sample>.+?) [\s._:-]+ (?: (?P<m>m) | (?P<u>u) | (?P<p>p) )")
NAMING_STYLES = (
    (MEASURE_LAST,),
    (MEASURE_FIRST,),
    (MEASURE_LAST, MEASURE_FIRST),
    (MEASURE_LAST, LETTER_LAST),
)
KINDS = ("p", "u", "m", "beta", "level", "value", "intensity", "other")
REQUIRED_KINDS = (("beta",), ("m", "u"), ("level",), ("value", "p"), ("bare", "p"), ("intensity", "p"))
"""The columns that make a sample, in order of preference. "bare" is a column named by the sample id alone."""

POSSIBLE_KEYWORD = re.compile(
    rf"det(ection|{_SEPARATOR}p)|p{_SEPARATOR}val|oobah|meth|signal|avg|[ ._:-][up]\n"
)
CERTAIN_KEYWORD = re.compile(r"detection[ ._]?p|oobah|unmeth|signal[ ._]a\b|avg[ ._](?:beta|signal)")
MAX_COLUMNS = 200_000
"""A table with more numeric columns has its features in columns."""

ColumnsBySample = dict[str, dict[str, list[int]]]


def _get_kind(match: re.Match[str]) -> str:
    return next(kind for kind in KINDS if match.groupdict().get(kind))


def _group_columns(names: list[str], numeric: list[int], style: Iterable[re.Pattern[str]]) -> ColumnsBySample:
    """A measure without a sample id belongs to the sample of the preceding column."""
    columns: ColumnsBySample = {}
    sample, header = "", set(names)
    for column in numeric:
        name = names[column]
        match = MEASURE_ALONE.fullmatch(name)
        # R numbers repeated names as "Pval", "Pval.1" or as "Pval...3"; otherwise the number is a sample id.
        if match and match["copy_number"] and "..." not in name:
            match = match if name.removesuffix(match["copy_number"]) in header else None
        if match is None:
            match = next(filter(None, (pattern.fullmatch(name) for pattern in style)), None)
            sample = match["sample"] if match else name
        sample = sample or name
        columns.setdefault(sample, {}).setdefault(_get_kind(match) if match else "bare", []).append(column)
    return columns


def _find_required_kinds(columns: ColumnsBySample) -> tuple[int, tuple[str, ...]]:
    """The number of columns that belong to complete samples, and the kinds that make a sample complete."""
    for required in REQUIRED_KINDS:
        complete = [kinds for kinds in columns.values() if kinds.keys() >= set(required)]
        if complete:
            return sum(len(indices) for kinds in complete for indices in kinds.values()), required
    return 0, ()


def _has_plausible_columns(columns: ColumnsBySample, head: list[list[str]]) -> bool:
    """Whether a sample has several columns, and no p-value exceeds 1 as a phosphoprotein "AKT_p" would."""
    cells = [row[index] for kinds in columns.values() for index in kinds.get("p", []) for row in head]
    p_values = parse_numbers([cell.replace(",", ".") for cell in cells], decimal_comma=False)[0]
    return any(len(kinds) > 1 for kinds in columns.values()) and not np.any((p_values < 0) | (p_values > 1))


@dataclass
class Signals:
    """Each sample's columns, as positions in a row of the file."""

    path: Path
    samples: list[str]
    main: np.ndarray
    """The values, or else the methylated signals."""
    unmethylated: np.ndarray | None
    detection: np.ndarray
    """−1 where a sample has no detection p-value."""
    methylation: bool

    @classmethod
    def from_header(
        cls, path: Path, names: list[str], numeric: np.ndarray, head: list[list[str]]
    ) -> "Signals | None":
        """None for an ordinary matrix. `numeric` lists the columns of numbers, and `head` the first rows."""
        if len(numeric) > MAX_COLUMNS:
            return None
        header = "\n".join([*names, ""]).lower()
        if not POSSIBLE_KEYWORD.search(header):
            return None
        # With features in columns, a few names contain a keyword by chance, as "methionine" does.
        is_certain = bool(CERTAIN_KEYWORD.search(header))
        if not is_certain and 4 * len(POSSIBLE_KEYWORD.findall(header)) < len(numeric):
            return None
        groupings = [_group_columns(names, numeric.tolist(), style) for style in NAMING_STYLES]
        columns = max(groupings, key=lambda grouping: _find_required_kinds(grouping)[0])
        column_count, required = _find_required_kinds(columns)
        if not required or not (is_certain or 3 * column_count > 2 * len(numeric)):
            return None
        if not is_certain and not _has_plausible_columns(columns, head):
            return None
        # Beside named measures, a bare column is annotation.
        ignored = {"other", "intensity", "value", "bare"} - set(required)
        columns = {sample: kinds for sample, kinds in columns.items() if kinds.keys() - ignored}
        for sample, kinds in columns.items():
            for kind, indices in kinds.items():
                if len(indices) > 1 and kind != "other":
                    raise InputError(
                        f"{path} has two columns {names[indices[1]]!r} for {sample!r}. Rename one."
                    )
            if not kinds.keys() >= set(required) - {"p"}:
                raise InputError(
                    f"In {path}, sample {sample!r} has the column {names[min(kinds.values())[0]]!r}, but not "
                    "all the columns that other samples have. Add the others, or remove it."
                )
        main, unmethylated, detection = (
            np.array([kinds.get(kind, [-1])[0] for kinds in columns.values()])
            for kind in (required[0], "u", "p")
        )
        return cls(
            path,
            list(columns),
            main,
            unmethylated if "u" in required else None,
            detection,
            "level" not in required,
        )

    def get_sample_indices(self, header_indices: np.ndarray) -> np.ndarray:
        """The index in `samples` of the sample that each of these columns of the file belongs to."""
        sample_indices = np.zeros(self.columns.max() + 2, np.int64)
        for columns in (self.main, self.unmethylated, self.detection):
            if columns is not None:
                sample_indices[columns] = np.arange(len(self.samples))
        return sample_indices[header_indices]

    @property
    def columns(self) -> np.ndarray:
        used = [self.main, self.detection[self.detection >= 0]]
        return np.sort(np.concatenate(used if self.unmethylated is None else [*used, self.unmethylated]))

    def combine(self, block: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """A value for each sample from a block of `columns`, and which values failed detection."""
        columns = self.columns
        values = block[:, np.searchsorted(columns, self.main)]
        if self.unmethylated is not None:
            other = block[:, np.searchsorted(columns, self.unmethylated)]
            infinite = np.isinf(values) | np.isinf(other)
            with np.errstate(invalid="ignore"):
                values = values.clip(0) / (values.clip(0) + other.clip(0))
            values[infinite] = np.inf
        failed = (block[:, np.searchsorted(columns, self.detection)] > threshold) & (self.detection >= 0)
        return values, failed

    def mask(self, blocks: Iterable[np.ndarray], failures: Iterable[np.ndarray], threshold: float) -> bool:
        """Set failed betas missing, and say whether the threshold applied.

        On an expression array, failing only means that a gene is off.
        """
        if self.unmethylated is not None:
            notice(f"Betas are computed from the signals in {self.path}, as M / (M + U).")
        if not self.methylation or any(((block < -0.5) | (block > 1.5)).any() for block in blocks):
            notice(f"The values in {self.path} are not betas, so its detection p-values are not applied.")
            return False
        count = row_count = 0
        for block, failed in zip(blocks, failures, strict=True):
            block[failed] = np.nan
            count, row_count = count + int(np.count_nonzero(failed)), row_count + len(failed)
        if count > MAX_FAILED_FRACTION * (total := row_count * np.count_nonzero(self.detection >= 0)):
            raise InputError(
                f"{count:,} of {total:,} values in {self.path} have a detection p above {threshold:g}. If "
                "its detection columns hold scores (1 − p), as older GenomeStudio reports do, replace each "
                "with 1 − score. To mask no value, give --detection-p 1 (detection_p=1 in Python)."
            )
        if count:
            notice(
                f"{count:,} values in {self.path} have a detection p above {threshold:g}, and are set "
                "missing."
            )
        return bool((self.detection >= 0).any())
