"""Finding a panel's features, or a list of markers, among the columns of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.core.inputs import Table
from gpusel.core.progress import notice
from gpusel.io.feature_ids import average_replicates, find_feature_columns, format_ids, match_feature_ids

GATHERED_VALUES = 1 << 22


@dataclass(frozen=True)
class Feature:
    id: Any
    column: int
    gene: str | None
    occurrence: int | None
    """Which of the training columns with this id it is, if there were several."""

    @property
    def symbol(self) -> str:
        return self.gene or str(self.id)


def genes_of(ids: pd.Index, annotation: pd.DataFrame | None) -> list[str | None]:
    if annotation is None:
        return [None] * len(ids)
    genes = annotation["gene"]
    genes = genes if genes.index.equals(ids) else genes[~genes.index.duplicated()].reindex(ids)
    return [gene if isinstance(gene, str) else None for gene in genes.tolist()]


def describe_features(
    ids: pd.Index | None, columns: list[int], annotation: pd.DataFrame | None
) -> list[Feature]:
    if ids is None:
        return [Feature(column, column, None, None) for column in columns]
    chosen = ids.take(columns)
    genes, namesakes = genes_of(chosen, annotation), columns_by_id(chosen.tolist(), ids)
    return [
        Feature(id, column, gene, same.index(column) if len(same) > 1 else None)
        for id, column, gene, same in zip(chosen.tolist(), columns, genes, namesakes, strict=True)
    ]


def _columns_by(keys: pd.Series, wanted: set[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {key: [] for key in wanted}
    for column, key in keys[keys.isin(wanted)].items():
        found[key].append(column)
    return found


def columns_by_id(names: Sequence[Any], ids: pd.Index) -> list[list[int]]:
    """Each name's columns. Ids are compared as text, as they are once they have been through a file."""
    found = _columns_by(pd.Series(list(map(str, ids.tolist())), dtype=object), set(map(str, names)))
    return [found[str(name)] for name in names]


def columns_by_gene(
    symbols: Sequence[str], ids: pd.Index, annotation: pd.DataFrame | None
) -> list[list[int]]:
    """Each symbol's probes, whatever its case. For a column without a gene, its id stands in."""
    known = [gene or str(id) for gene, id in zip(genes_of(ids, annotation), ids.tolist(), strict=True)]
    each = [symbol.upper().split(";") for symbol in symbols]
    keys = pd.Series([gene.upper().split(";") for gene in known]).explode()
    found = _columns_by(keys, {name for names in each for name in names})
    return [sorted({column for name in names for column in found[name]}) for names in each]


def rename_features(table: Table, required_ids: list[Any], panel_ids: list[Any]) -> Table:
    """If `table` has some of `required_ids` under another suffix or version, those features under their ids.

    Replicate probes are averaged. Otherwise `table` itself is returned. `required_ids` includes `panel_ids`.
    """
    if table.feature_ids is None:
        return table
    ids, required = pd.Index(format_ids(table.feature_ids)), pd.Index(format_ids(required_ids)).unique()
    is_exact = ids.isin(required)
    absent = required[~required.isin(ids[is_exact])]
    if absent.empty:
        return table
    targets, columns = match_feature_ids(absent, ids)
    if not len(targets):
        return table
    renamed = absent[np.unique(targets)]
    panel_count = int(renamed.isin(format_ids(panel_ids)).sum())
    other_count = len(renamed) - panel_count
    others = (
        f", and {other_count:,} other ids that it uses to prepare or check samples," if other_count else ""
    )
    notice(
        f"Matched {panel_count:,} of the panel's {len(panel_ids):,} features{others} despite a suffix or "
        f"version, such as {ids[columns[0]]!r} for {renamed[0]!r}. Replicate probes are averaged."
    )
    exact_columns = np.flatnonzero(is_exact)
    columns = np.concatenate([exact_columns, columns])
    targets = np.concatenate([np.arange(len(exact_columns)), len(exact_columns) + pd.factorize(targets)[0]])
    matrix, sample_count, feature_count = table.open("cpu"), table.shape[0], int(targets[-1]) + 1
    values = np.empty((sample_count, feature_count), np.result_type(table.source.dtype, np.float32))
    step = max(GATHERED_VALUES // sample_count, 1)
    for start in range(0, feature_count, step):
        pairs = slice(*np.searchsorted(targets, [start, start + step]))
        block = matrix.gather(columns[None, pairs])[0]
        values[:, start : start + step] = average_replicates(block, targets[pairs])
    return Table(values, table.sample_ids, ids[exact_columns].append(renamed))


def own_columns(features: list[Feature], ids: pd.Index) -> list[list[int]]:
    """Each feature's one column, or none."""
    found = columns_by_id([feature.id for feature in features], ids)
    pairs = list(zip(features, found, strict=True))
    if unclear := [
        feature.id for feature, columns in pairs if len(columns) > 1 and feature.occurrence is None
    ]:
        raise InputError(f"The matrix has several features named {some(unclear)}. Keep one of each.")
    return [columns[feature.occurrence or 0 :][:1] for feature, columns in pairs]


def aligned(wanted: list[Any], ids: pd.Index) -> np.ndarray:
    """The column of each wanted id, or −1. Repeated ids are paired in order."""

    def numbered(names: list[Any]) -> pd.Index:
        text = pd.Series(list(map(str, names)), dtype=object)
        return pd.MultiIndex.from_arrays([text, text.groupby(text, sort=False).cumcount()])

    given = ids.tolist()
    return np.arange(len(given)) if given == wanted else numbered(given).get_indexer(numbered(wanted))


def listed_columns(listed: list[Any], table: Table, annotation: pd.DataFrame | None) -> np.ndarray:
    """The columns of a list of markers: by id, else by gene; whole numbers that are not ids are positions."""
    ids, names = table.feature_ids, [one.id if isinstance(one, Feature) else one for one in listed]
    if not names:
        raise InputError("features is empty. List at least one id or gene.")
    found = None if ids is None else find_feature_columns(names, ids)
    numbers = all(isinstance(name, int | np.integer) for name in names)
    if ids is None or found is None or (numbers and not any(found)):
        found = columns_by_id(names, pd.RangeIndex(table.shape[1]))
    elif not all(found):
        symbols = [one.symbol if isinstance(one, Feature) else str(one) for one in listed]
        probes = columns_by_gene(symbols, ids, annotation)
        if by_gene := [
            name for name, own, other in zip(names, found, probes, strict=True) if other and not own
        ]:
            notice(f"{some(by_gene)} are matched by gene, each to all the probes of its gene.")
        found = [own or other for own, other in zip(found, probes, strict=True)]
    if absent := [name for name, columns in zip(names, found, strict=True) if not columns]:
        hint = " To match gene symbols, give an annotation." * (annotation is None)
        raise InputError(
            f"The matrix lacks the listed features {some(absent, 20)}. Take them off the list.{hint}"
        )
    return np.array(list(dict.fromkeys(column for columns in found for column in columns)))
