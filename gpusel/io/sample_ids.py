"""Matching a matrix's sample ids to one column of a sheet, where the two are spelled differently."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from gpusel.io.tcga import match_barcodes

RowsBySample = dict[int, list[int]]
"""For the index of each matched sample, the rows of the sheet that it matches."""
Tokens = tuple[str, ...]

TOKEN = re.compile(r"[^\W_]+")
CAPITALIZED_WORD = re.compile(r"(?<=[^\W_])(?=[A-Z][a-z]{2})")
"""STAR appends "Aligned" to a sample's name with no separator."""
R_PREFIX = re.compile(r"^X(?=\d)")
MIN_SERIAL_DIGITS = 6
"""A shorter number also occurs by chance, as a lane, a replicate or an age."""
SIGN = re.compile(r"([^\W_]*)[ _./(]*([-+−–])")
VARIABLE_PART = re.compile(r"\d+|^[acgtn]{6,}$")
"""Numbers and index sequences, which differ between the files of one naming scheme."""
MIN_SHARED_FRACTION = 0.75


def normalize_ids(ids: Iterable[str]) -> pd.Index:
    """Ids without what R, spreadsheets and typing change: case, punctuation, a leading X or zeros."""
    import polars as pl

    text = pl.Series(list(ids), dtype=pl.String).str.to_lowercase().str.replace_all(r"\p{Cf}", "")
    text = text.str.replace(r"\.(cel|idat|bam)(\.gz)?$", "").str.replace_all(r"[^\p{L}\p{N}]", ".")
    return pd.Index(text.str.replace(r"^x([\d.])", "$1").str.replace(r"^0+(\d+)$", "$1").to_list())


def _tokenize(text: str) -> Tokens:
    return tuple(TOKEN.findall(CAPITALIZED_WORD.sub(" ", R_PREFIX.sub("", text)).casefold()))


def _have_opposite_signs(first: str, second: str) -> bool:
    """Whether a token is followed by "+" in one id and by "-" in the other, as in "LPS+" and "LPS-"."""
    if "+" not in first + second:
        return False
    first_signs, second_signs = (
        {(token, sign == "+") for token, sign in SIGN.findall(text.casefold())} for text in (first, second)
    )
    return any((token, not is_plus) in second_signs - first_signs for token, is_plus in first_signs)


def find_affix_outliers(matches: list[tuple[str, str, str, str]]) -> list[int]:
    """The indices of the substring matches with a token outside the affix that most matches share.

    Each match is an id, its cell, its label and the text of its row. A token that the row explains, as a
    label "normal" explains "normal/S1.bam", does not count.
    """
    all_parts, unexplained_parts = Counter[str](), []
    for sample_id, cell, label, row_text in matches:
        explained = {*_tokenize(label), *(token for token in _tokenize(row_text) if len(token) > 2)}
        tokens = set(_tokenize(sample_id)) ^ set(_tokenize(cell))
        all_parts.update({VARIABLE_PART.sub("#", token) for token in tokens})
        unexplained_parts.append({VARIABLE_PART.sub("#", token) for token in tokens - explained})
    min_count = MIN_SHARED_FRACTION * len(matches)
    shared_parts = {part for part, count in all_parts.items() if count >= min_count}
    outliers = [index for index, parts in enumerate(unexplained_parts) if parts - shared_parts]
    return outliers if len(matches) - len(outliers) >= min_count else []


def _index_by_tokens(texts: list[Tokens], allow_numbers: bool) -> dict[Tokens, list[int]]:
    indices = defaultdict(list)
    for index, tokens in enumerate(texts):
        is_short_number = len(tokens) == 1 and tokens[0].isdecimal() and len(tokens[0]) < MIN_SERIAL_DIGITS
        if tokens and (allow_numbers or not is_short_number):
            indices[tokens].append(index)
    return indices


def _find_contained(texts: list[Tokens], keys: dict[Tokens, list[int]]) -> list[tuple[int, int]]:
    """The index pairs of a text and a key among its tokens, unless the key lies within a longer match."""
    lengths, pairs = sorted(set(map(len, keys)), reverse=True), []
    for index, tokens in enumerate(texts):
        spans: list[tuple[int, int]] = []
        for length in lengths:
            for start in range(len(tokens) - length + 1):
                stop = start + length
                if tokens[start:stop] in keys and not any(
                    low <= start and stop <= high for low, high in spans
                ):
                    spans.append((start, stop))
        pairs += [(index, other) for key in {tokens[low:high] for low, high in spans} for other in keys[key]]
    return pairs


class SampleIds:
    """The ids along one axis of a matrix. Each method matches them to `cells`, a column of the sheet."""

    def __init__(self, ids: pd.Index) -> None:
        self.ids = ids

    @cached_property
    def texts(self) -> list[str]:
        return self.ids.tolist()

    @cached_property
    def keys(self) -> pd.Index:
        return normalize_ids(self.texts)

    @cached_property
    def tokens(self) -> list[Tokens]:
        return list(map(_tokenize, self.texts))

    @cached_property
    def has_barcodes(self) -> bool:
        return "TCGA" in "\n".join(self.texts).upper()

    def match_exactly(self, cells: list[str], indices: Iterable[int]) -> RowsBySample:
        """`indices` are the samples to consider."""
        rows_by_cell = defaultdict(list)
        for row, cell in enumerate(cells):
            if cell:
                rows_by_cell[cell].append(row)
        texts = self.texts
        return {index: rows_by_cell[texts[index]] for index in indices if texts[index] in rows_by_cell}

    def match_spelling(self, cells: list[str], indices: list[int]) -> RowsBySample:
        """Equal ids, then ids that are equal once normalized, then barcodes of the same TCGA sample."""
        matches = self.match_exactly(cells, indices)
        matched_cells, rows_by_key = {cells[rows[0]] for rows in matches.values()}, defaultdict(list)
        for row, key in enumerate(normalize_ids(cells)):
            if key and cells[row] not in matched_cells:
                rows_by_key[key].append(row)
        for index, key in zip(indices, self.keys[indices], strict=True):
            if index not in matches and key in rows_by_key:
                rows = [
                    row for row in rows_by_key[key] if not _have_opposite_signs(self.texts[index], cells[row])
                ]
                if rows:
                    matches[index] = rows
        return self.match_tcga(cells, by_patient=False) | matches

    def match_tcga(self, cells: list[str], by_patient: bool) -> RowsBySample:
        return match_barcodes(self.texts, cells, by_patient) if self.has_barcodes else {}

    def match_substrings(self, cells: list[str], allow_numbers: bool) -> RowsBySample:
        """Ids that contain a cell as whole tokens, as "star/S1_Aligned.bam" contains "S1", or the reverse."""
        cell_tokens = list(map(_tokenize, cells))
        pairs = _find_contained(self.tokens, _index_by_tokens(cell_tokens, allow_numbers))
        reverse_pairs = _find_contained(cell_tokens, _index_by_tokens(self.tokens, allow_numbers))
        if len({index for _, index in reverse_pairs}) > len({index for index, _ in pairs}):
            pairs = [(index, row) for row, index in reverse_pairs]
        matches = defaultdict(list)
        for index, row in sorted(pairs):
            if not _have_opposite_signs(self.texts[index], cells[row]):
                matches[index].append(row)
        return dict(matches)
