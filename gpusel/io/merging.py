"""Merging the sheets and values of several cohorts."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.core.lazy import LazyMatrix
from gpusel.core.memory import free_memory
from gpusel.core.progress import notice
from gpusel.io.feature_ids import average_replicates, get_base_ids
from gpusel.io.grid import storage
from gpusel.io.names import plain


def cohort_names(paths: list[Path]) -> list[str]:
    """The files' names, or else their folders', whichever tell them apart."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in (stems, [path.absolute().parent.name for path in paths], [str(path) for path in paths]):
        if len(set(names)) == len(paths):
            return names
    raise InputError(f"A matrix is given twice among {some(paths)}. Give each once.")


def merge_sheets(tables: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    """With a `cohort` column. Columns whose names differ only in case or punctuation are one."""
    spelling: dict[str, str] = {}
    parts = []
    for table, name in zip(tables, names, strict=True):
        renamed = {column: spelling.get(plain(column), column) for column in table.columns}
        if len(set(renamed.values())) == len(renamed):
            table = table.rename(columns=renamed)
        spelling = {plain(column): column for column in table.columns} | spelling
        parts.append(table if "cohort" in table.columns else table.assign(cohort=name))
    merged = pd.concat(parts)
    if merged.index.has_duplicates:
        repeated = merged.index[merged.index.duplicated()].unique()
        notice(
            f"The sample ids {some(repeated, 3)} occur in several cohorts, so all ids start with their "
            "cohort."
        )
        merged.index = pd.Index(
            [f"{name}:{id}" for name, part in zip(names, parts, strict=True) for id in part.index]
        )
    return merged


def _count_shared(ids_by_cohort: list[pd.Index]) -> int:
    shared = ids_by_cohort[0].unique()
    for ids in ids_by_cohort[1:]:
        shared = shared[shared.isin(ids)]
    return len(shared)


def _choose_merge_keys(ids_by_cohort: list[pd.Index]) -> list[pd.Index]:
    """The ids, or their base ids if the cohorts share more of those."""
    shared_count = _count_shared(ids_by_cohort)
    if shared_count == min(map(len, ids_by_cohort)):
        return ids_by_cohort
    base_ids = [get_base_ids(ids).rename(ids.name) for ids in ids_by_cohort]
    if _count_shared(base_ids) <= shared_count:
        return ids_by_cohort
    notice("The cohorts' feature ids are matched without suffixes and versions; replicates are averaged.")
    return base_ids


def _fill_cohort(
    frame: pd.DataFrame | LazyMatrix, columns: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    """Set each column of `out` to the mean of the `columns` of `frame` that have it as their target."""
    order = np.argsort(targets, kind="stable")
    columns, targets = columns[order], targets[order]
    first_columns = columns[np.flatnonzero(np.diff(targets, prepend=-1))]
    source = frame.source if isinstance(frame, LazyMatrix) else frame.to_numpy()
    if isinstance(frame, LazyMatrix):
        source.columns(first_columns).fill(out)
    else:
        for index, row in enumerate(source):
            out[index] = row[first_columns]
    if (is_replicate := np.bincount(targets)[targets] > 1).any():
        columns, targets = columns[is_replicate], targets[is_replicate]
        out[:, np.unique(targets)] = average_replicates(source[:, columns], targets)


def merge_values(frames: list[pd.DataFrame | LazyMatrix], names: list[str]) -> tuple[np.ndarray, pd.Index]:
    """The features that each cohort has exactly once, in the order of the first."""
    unique_columns = [np.flatnonzero(~frame.columns.duplicated(keep=False)) for frame in frames]
    keys_by_cohort = _choose_merge_keys(
        [frame.columns[columns] for frame, columns in zip(frames, unique_columns, strict=True)]
    )
    shared = keys_by_cohort[0].unique()
    for frame, keys, name in zip(frames, keys_by_cohort, names, strict=True):
        narrowed = shared[shared.isin(keys)]
        if narrowed.empty:
            raise InputError(
                f"Cohort {name!r}, with features like {some(frame.columns[:3])}, shares none with the "
                f"others, like {some(shared[:3])}. For different platforms, give each its annotation and "
                "average by gene."
            )
        shared = narrowed
    sizes = ", ".join(f"{frame.shape[1]:,}" for frame in frames)
    notice(f"Merged {len(frames)} cohorts on the {len(shared):,} features that each has once (of {sizes}).")
    n_samples = sum(map(len, frames))
    if (size := 4 * n_samples * len(shared)) > free_memory():
        raise InputError(
            f"Cohorts are merged in memory, and these need {size / 1e9:.1f} GB, which is more than is free. "
            "Drop features, average by gene, or put the cohorts in one matrix and convert that."
        )
    values, start = np.empty((n_samples, len(shared)), storage(n_samples * len(shared))), 0
    for frame, columns, keys in zip(frames, unique_columns, keys_by_cohort, strict=True):
        targets = shared.get_indexer(keys)
        _fill_cohort(frame, columns[targets >= 0], targets[targets >= 0], values[start : start + len(frame)])
        start += len(frame)
    return values, shared
