"""Matching feature ids across EPIC v2 suffixes and Ensembl versions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

EPIC_V2_ID = r"^(cg\d{8}|ch\.[\w.]+|rs\d+|nv-.+)_[TB][CO][12]\d+$"
"""The suffix gives the strand, the conversion, the probe type and the replicate number."""
ENSEMBL_ID = r"^(ENS[A-Z]*\d{11})\.\d+(?:_\d+)?(_PAR_Y)?$"
"""GENCODE's lift37 files append a mapping version, as in ".14_2". A gene's copy on the Y chromosome keeps its
`_PAR_Y`: it is no replicate, and usually has no reads."""
ESCAPED_ID = r"^'([-+=@\t\r])"
"""Result tables put an apostrophe before text that a spreadsheet would run as a formula."""


def format_ids(ids: Iterable[Any]) -> list[str]:
    """The ids as text, as they are once they have been through a file."""
    return list(map(str, ids.tolist() if isinstance(ids, pd.Index) else ids))


def _as_series(ids: Iterable[Any]) -> Any:
    import polars as pl

    return pl.Series("id", format_ids(ids), pl.String)


def _strip(ids: Any) -> Any:
    return ids.str.replace(EPIC_V2_ID, "$1").str.replace(ENSEMBL_ID, "${1}${2}").str.replace(ESCAPED_ID, "$1")


def get_base_ids(ids: Iterable[Any]) -> pd.Index:
    """The ids as text, without EPIC v2 suffixes and Ensembl versions."""
    return pd.Index(_strip(_as_series(ids)).to_list())


def match_feature_ids(requested: Iterable[Any], available: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of matching indices in `requested` and `available`, in ascending order.

    An id matches itself if it is available, and otherwise every id with the same base id. Two different
    EPIC v2 suffixes are different probes, and do not match.
    """
    import polars as pl

    left = _as_series(requested).to_frame().with_row_index("requested")
    right = _as_series(available).to_frame().with_row_index("available")
    pairs = left.join(right, on="id").select("requested", "available")
    left = left.filter(~pl.col("requested").is_in(pairs["requested"].implode()))
    if len(left):
        left, right = (
            side.with_columns(id=_strip(pl.col("id")), is_v2=pl.col("id").str.contains(EPIC_V2_ID))
            for side in (left, right)
        )
        by_base_id = left.join(right, on="id").filter(~(pl.col("is_v2") & pl.col("is_v2_right")))
        pairs = pl.concat([pairs, by_base_id.select("requested", "available")])
    requested_indices, available_indices = pairs.sort("requested", "available").to_numpy().astype(np.int64).T
    return requested_indices, available_indices


def find_feature_columns(requested: Sequence[Any], available: pd.Index) -> list[list[int]]:
    """For each requested id, the indices of its matches in `available`."""
    columns: list[list[int]] = [[] for _ in requested]
    requested_indices, available_indices = match_feature_ids(requested, available)
    for index, column in zip(requested_indices.tolist(), available_indices.tolist(), strict=True):
        columns[index].append(column)
    return columns


def mask_features(requested: Iterable[Any], available: pd.Index) -> np.ndarray:
    """Which of `available` match a requested id."""
    mask = np.zeros(len(available), bool)
    mask[match_feature_ids(requested, available)[1]] = True
    return mask


def choose_id_column(columns: list[list[str]], ids: pd.Index) -> list[str]:
    """The column that matches the most `ids`; of equally good ones, that with the most exact matches."""
    distinct_ids = set(ids.tolist())
    columns = sorted(columns, key=lambda cells: -len(distinct_ids.intersection(cells)))
    if distinct_ids.issubset(columns[0]):
        return columns[0]
    base_ids = _strip(_as_series(ids)).unique()
    return max(columns, key=lambda cells: base_ids.is_in(_strip(_as_series(cells)).implode()).sum())


def align_annotation(annotation: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """For each of `ids`, the first row of `annotation` that matches it, or missing values."""
    id_indices, rows = match_feature_ids(ids, annotation.index)
    id_indices, first_pairs = np.unique(id_indices, return_index=True)
    return annotation.iloc[rows[first_pairs]].set_axis(id_indices).reindex(range(len(ids))).set_axis(ids)


def average_replicates(values: np.ndarray, group_codes: np.ndarray) -> np.ndarray:
    """Samples × groups: the mean of the observed `values` in each run of equal `group_codes`."""
    starts = np.flatnonzero(np.diff(group_codes, prepend=-1))
    if len(starts) == len(group_codes):
        return values
    is_observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.where(is_observed, values, 0), starts, axis=1)
        return sums / np.add.reduceat(is_observed, starts, axis=1, dtype=values.dtype)
