"""Finding the numeric rows or columns of a matrix that describe its samples, and so are not features."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusel.core.errors import some
from gpusel.core.progress import notice
from gpusel.io.clinical_names import COMMON_NAMES, is_clinical_name, is_counter_name, split_words
from gpusel.io.features import CONTROL
from gpusel.io.grid import ROWS, Axis, Grid
from gpusel.io.names import names_batches, names_subjects, plain

EDGE_WIDTH = 100
"""Names and values are examined this far from either end of the features, where people add columns."""
MIN_COUNTER_LENGTH = 8
"""A shorter run of consecutive integers is a counter only if its name says so."""
MIN_CODED_SAMPLES = 6
MIN_ORDERED_SAMPLES = 12
MIN_PROBE_COUNT = 10

PROBE_ID = re.compile(r"(cg\d{8}|ch\.\w+\.|rs\d+|nv-|ENS[A-Z]*\d{11}|ILMN_\d|A_\d+_P\d|.*_at$)")
AMBIGUOUS_COUNTER_NAMES = {"x", "n", "i", "no", "sn", "count", "rank"}
"""These also name measurements, so their values must be consecutive or ascending."""
OUTCOME_WORDS = {
    "y", "is", "has", "label", "class", "target", "outcome", "group", "status", "diagnosis", "dx", "case",
    "disease", "condition", "phenotype", "pheno", "response", "code", "coded", "encoded", "binary", "bin",
}  # fmt: skip


def find_named_features(ids: pd.Index, names: list[str]) -> list[str]:
    """Each name as it is written, or else in any letter case."""
    exact = [name for name in names if name in ids]
    loose = [name.casefold() for name in names if name not in exact]
    return exact + (list(ids[ids.str.casefold().isin(loose)]) if loose else [])


def is_row_counter(name: str, values: np.ndarray) -> bool:
    """Row numbers from 0 or 1 in any order or, under a counter's name, those of a subset of the rows."""
    values = values[~np.isnan(values)]
    if len(values) < 3 or not np.all((values >= 0) & (values == np.round(values))):
        return False
    is_long = len(values) >= MIN_COUNTER_LENGTH
    is_range = values.min() <= 1 and np.array_equal(np.sort(values), values.min() + np.arange(len(values)))
    if not is_counter_name(name):
        return is_range and is_long
    if plain(name) in AMBIGUOUS_COUNTER_NAMES:
        return is_range or (is_long and bool(np.all(np.diff(values) > 0)))
    # Concatenated tables restart their row numbers.
    return 2 * len(np.unique(values)) >= len(values)


def _is_integer_code(values: np.ndarray, maximum: float) -> bool:
    observed = values[~np.isnan(values)]
    return bool(np.all((observed == np.round(observed)) & (np.abs(observed) <= maximum)))


@dataclass(frozen=True)
class _Label:
    name: str
    codes: np.ndarray
    """For each sample of the matrix; −1 where it has no label."""
    class_names: list[str]

    @classmethod
    def from_series(cls, labels: pd.Series, is_listed: np.ndarray) -> "_Label":
        codes = np.full(len(is_listed), -1)
        codes[is_listed], class_names = pd.factorize(labels)
        return cls(str(labels.name), codes, [str(name) for name in class_names])

    def determines(self, values: np.ndarray) -> bool:
        """Whether `values` vary between the classes and not within any, beyond what chance would give."""
        is_known = (self.codes >= 0) & ~np.isnan(values)
        codes, values = self.codes[is_known], values[is_known]
        value_by_class = np.zeros(len(self.class_names), values.dtype)
        value_by_class[codes] = values
        if not len(values) or not np.ptp(values) or not np.array_equal(value_by_class[codes], values):
            return False
        if 2 * len(np.unique(codes)) <= len(codes):
            return True
        # Few labels repeat if they are a quantity. Its copy in another unit has the same order.
        numbers = pd.to_numeric(np.array(self.class_names, object)[codes], errors="coerce")
        steps = np.diff(values[np.argsort(numbers)])
        is_monotonic = np.all(steps >= 0) or np.all(steps <= 0)
        return bool(len(codes) >= MIN_ORDERED_SAMPLES and is_monotonic and not np.isnan(numbers).any())

    def is_mentioned_in(self, name: str) -> bool:
        vocabulary = OUTCOME_WORDS.union(*map(split_words, [self.name, *self.class_names]))
        return any(word in vocabulary and not word.isdecimal() for word in split_words(name))


def _find_label_copies(label: _Label, names: list[str], vectors: np.ndarray) -> tuple[list[int], list[int]]:
    """Of the vectors that the label determines, the recoded labels and the possible perfect markers."""
    copies: list[int] = []
    markers: list[int] = []
    is_determined = np.array([label.determines(values) for values in vectors], bool)
    if not is_determined.any():
        return copies, markers
    # Mutations, genotypes and low counts are small integers too, and feature ids often have digits.
    others = vectors[~is_determined]
    is_discrete_matrix = 10 * sum(_is_integer_code(values, 2) for values in others) >= len(others)
    for index in np.flatnonzero(is_determined).tolist():
        if label.is_mentioned_in(names[index]):
            copies.append(index)
        elif np.sum(label.codes >= 0) >= MIN_CODED_SAMPLES:
            is_code = _is_integer_code(vectors[index], len(label.class_names))
            is_marker = is_discrete_matrix or not is_code or re.search(r"\d", names[index])
            (markers if is_marker else copies).append(index)
    return copies, markers


def _find_non_probes(names: list[str]) -> list[int]:
    """The names before and after an unbroken run of probe or Ensembl ids."""
    indices = [index for index, name in enumerate(names) if PROBE_ID.match(name) or re.match(CONTROL, name)]
    if len(indices) < max(MIN_PROBE_COUNT, 0.6 * len(names)) or indices[-1] - indices[0] >= len(indices):
        return []
    outside = [*range(indices[0]), *range(indices[-1] + 1, len(names))]
    return [index for index in outside if not re.search(r"\d{4}", names[index])]


def _is_batch(name: str, values: np.ndarray) -> bool:
    """The values count too, since "run" and "lab" are also genes."""
    if not names_batches(name):
        return False
    return _is_integer_code(values, np.inf) and (
        "batch" in plain(name) or 2 * len(np.unique(values)) <= len(values) + 1
    )


def find_declared_sample_data(
    grid: Grid, axis: Axis, table: pd.DataFrame, is_listed: np.ndarray, names: list[str]
) -> np.ndarray:
    """A mask of the features that are in `names`, or that copy a column of the sheet `table`."""
    features = grid.ids[1 - axis].astype(str)
    mask = features.isin(find_named_features(features, names)) if names else np.zeros(len(features), bool)
    spellings = {
        spell(name): name for name in table.columns for spell in (str.lower, str.upper, str.title, str)
    }
    indices = np.flatnonzero(features.isin(spellings))
    for index, values in zip(indices, grid.read_vectors(1 - axis, indices), strict=True):
        # The sheet's TP53 may be a mutation, and the matrix's the gene's expression, with many more values.
        value_count = pd.Series(values[is_listed]).nunique()
        mask[index] |= value_count <= table[spellings[features[index]]].nunique() + 1
    return mask


def infer_sample_data(
    grid: Grid, axis: Axis, is_listed: np.ndarray, labels: pd.Series | None, is_candidate: np.ndarray
) -> np.ndarray:
    """A mask of the candidates that are row counters, recoded labels or clinical columns.

    `labels` has the label of each sample that `is_listed`, or NaN.
    """
    mask = np.zeros(len(is_candidate), bool)
    if not grid.has_ids(1 - axis) or not is_candidate.any():
        return mask
    features = grid.ids[1 - axis]
    indices = np.flatnonzero(is_candidate)
    indices = np.union1d(indices[:EDGE_WIDTH], indices[-EDGE_WIDTH:])
    names, vectors = features[indices].tolist(), grid.read_vectors(1 - axis, indices)
    vectors = np.where(np.isinf(vectors), np.nan, vectors)
    for index, name, values in zip(indices, names, vectors, strict=True):
        mask[index] = is_clinical_name(name) or names_subjects(name) or _is_batch(name, values)
    counters = [index for index, name in enumerate(names) if is_row_counter(name, vectors[index])]
    # In a matrix of ranks, every feature is a permutation of the row numbers.
    if axis != ROWS or 2 * len(counters) > len(names):
        counters = [index for index in counters if is_counter_name(names[index])]
    mask[indices[counters]] = True
    if axis == ROWS:
        mask[indices[_find_non_probes(names)]] = True
    if len(features) > len(indices):
        mask |= features.isin(COMMON_NAMES)
    if labels is not None:
        if str(labels.name).startswith("_"):
            mask |= features.str.startswith("_")
        copies, markers = _find_label_copies(_Label.from_series(labels, is_listed), names, vectors)
        mask[indices[copies]] = True
        if marker_names := [names[index] for index in markers if not mask[indices[index]]]:
            notice(
                f"In {grid.path}, the features {some(marker_names)} have one value for each class. If they "
                "are codes for the label, leave them out (--drop, or drop= in Python)."
            )
    return mask & is_candidate
