"""Matching a sheet to a matrix by id, which also settles where the ids are and which way the matrix lies."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, counted, some
from gpusel.core.progress import notice
from gpusel.io import files
from gpusel.io.grid import COLUMNS, ROWS, Axis, Grid
from gpusel.io.id_columns import Priority, get_id_priority, is_counter_column
from gpusel.io.names import names_ids, names_subjects, plain
from gpusel.io.sample_ids import RowsBySample, SampleIds, find_affix_outliers, normalize_ids
from gpusel.io.sheets import Sheet, folded, mask_missing_labels
from gpusel.io.tcga import parse_barcode

SAY_WHICH_WAY = "Say where the samples are: --samples-in rows or columns (samples_in= in Python)."


@dataclass(frozen=True)
class Match:
    axis: Axis
    ids: pd.Index
    """The matrix's ids, or other names that it has for its samples."""
    column: pd.Series
    rows: RowsBySample
    merit: tuple[float, int, bool, bool]
    coverage: float
    """The matched fraction of the ids or of the sheet's rows, whichever is larger."""
    is_substring: bool = False

    @classmethod
    def from_rows(cls, axis: Axis, sample_ids: SampleIds, column: pd.Series, rows: RowsBySample) -> "Match":
        ids, cells, name = sample_ids.texts, column.tolist(), str(column.name)
        exact_count = len(
            {ids[index] for index, own_rows in rows.items() if ids[index] == cells[own_rows[0]]}
        )
        count = len({cells[own_rows[0]] for own_rows in rows.values()})
        # The fraction counts too: some of a thousand numbered features will match any column of numbers.
        is_id_column = not name.startswith("column ") and names_ids(name)
        merit = count**2 / len(ids), exact_count, column.is_unique, is_id_column
        return cls(axis, sample_ids.ids, column, rows, merit, count / min(len(ids), len(cells)))

    @property
    def priority(self) -> Priority:
        return get_id_priority(self.column)

    def conflicts_with(self, other: "Match") -> bool:
        return any(set(rows).isdisjoint(other.rows.get(index, rows)) for index, rows in self.rows.items())


def _find_exact_matches(axis: Axis, sample_ids: SampleIds, table: pd.DataFrame) -> Iterator[Match]:
    indices = np.flatnonzero(sample_ids.ids.isin(table.to_numpy().ravel())).tolist()
    for _, column in table.items() if indices else ():
        if rows := sample_ids.match_exactly(column.tolist(), indices):
            yield Match.from_rows(axis, sample_ids, column, rows)


def _find_spelling_matches(axis: Axis, sample_ids: SampleIds, table: pd.DataFrame) -> Iterator[Match]:
    indices = np.flatnonzero(sample_ids.keys.isin(normalize_ids(table.to_numpy().ravel()))).tolist()
    for _, column in table.items() if indices or sample_ids.has_barcodes else ():
        if rows := sample_ids.match_spelling(column.tolist(), indices):
            yield Match.from_rows(axis, sample_ids, column, rows)


def _find_partial_matches(axis: Axis, sample_ids: SampleIds, table: pd.DataFrame) -> Iterator[Match]:
    """Where one side has only a part of the other's id: a TCGA patient, or a name within a file's path."""
    for name, column in table.items():
        cells = column.tolist()
        if rows := sample_ids.match_tcga(cells, by_patient=True):
            yield Match.from_rows(axis, sample_ids, column, rows)
        elif not sample_ids.has_barcodes and 2 * column.nunique() >= min(len(sample_ids.ids), len(cells)):
            is_id_column = plain(str(name)) not in ("index", "unnamed0") and names_ids(str(name))
            if rows := sample_ids.match_substrings(cells, allow_numbers=is_id_column):
                match = Match.from_rows(axis, sample_ids, column, rows)
                if match.coverage >= 0.5:
                    yield replace(match, is_substring=True)


def _find_matches(grid: Grid, table: pd.DataFrame, axes: list[Axis]) -> list[Match]:
    """Each looser rule is tried only if the stricter ones leave most samples unmatched."""
    sides = [(axis, SampleIds(grid.ids[axis])) for axis in axes if grid.has_ids(axis)]
    matches = [match for side in sides for match in _find_exact_matches(*side, table)]
    if any(match.merit[1] == len(match.ids) for match in matches):
        return matches
    matches = [match for side in sides for match in _find_spelling_matches(*side, table)]
    if not matches:
        aliases = [(axis, pd.Index(list(cells))) for axis in axes for cells in grid.notes[axis].values()]
        for axis, ids in aliases:
            if ids.is_unique:
                matches += _find_spelling_matches(axis, SampleIds(ids), table)
    for side in sorted(sides, key=lambda side: len(side[1].ids)):
        if any(match.coverage > 0.5 for match in matches):
            break
        matches += _find_partial_matches(*side, table)
    return matches


def _choose_id_column(best: Match, matches: list[Match], table: pd.DataFrame, sheet: Sheet) -> Match:
    """Resolve `best` against the columns that match over half as many samples, by their priorities."""
    is_counter = is_counter_column(best.column)
    if is_counter:
        # A counter matches numbered samples exactly, so the looser rules were not tried.
        sample_ids = SampleIds(best.ids)
        matches = [*matches, *_find_spelling_matches(best.axis, sample_ids, table)]
        if best.priority < Priority.ID:
            matches += _find_partial_matches(best.axis, sample_ids, table)
    # The merit grows with the square of the count. Each column keeps its best match.
    rivals = {
        (match.axis, match.column.name): match
        for match in sorted(matches, key=lambda match: match.merit[0])
        if 4 * match.merit[0] > best.merit[0] and match.priority > Priority.CLINICAL
    }.values()
    if is_counter:
        best = max(
            [best, *rivals],
            key=lambda match: (match.priority, not is_counter_column(match.column), match.merit),
        )
    for rival in rivals:
        if rival.axis == best.axis and rival.column.name != best.column.name and rival.conflicts_with(best):
            message = (
                f"In {sheet.path}, the columns {best.column.name!r} and {rival.column.name!r} both match the "
                "matrix's ids, in different orders."
            )
            if rival.priority >= best.priority:
                raise InputError(f"{message} Remove the one that does not hold the sample ids.")
            notice(f"{message} {best.column.name!r} is used; if that is wrong, remove it.")
    return best


def _drop_affix_outliers(match: Match, sheet: Sheet, label: str | None) -> Match:
    ids, cells = match.ids.tolist(), match.column.tolist()
    pairs = [(index, row) for index, rows in sorted(match.rows.items()) for row in rows]
    records = sheet.table.drop(columns=match.column.name).to_numpy()
    labels = sheet.table[label].tolist() if label else [""] * len(cells)
    outliers = find_affix_outliers(
        [(ids[index], cells[row], labels[row], " ".join(map(str, records[row]))) for index, row in pairs]
    )
    if not outliers:
        return match
    rejected = [pairs[index] for index in outliers]
    notice(
        f"Did not match {some([f'{ids[index]} = {cells[row]}' for index, row in rejected])}: the other ids "
        f"share another prefix or suffix. To match them, spell them alike in the matrix and {sheet.path}."
    )
    rows_by_sample = defaultdict(list)
    for index, row in sorted(set(pairs) - set(rejected)):
        rows_by_sample[index].append(row)
    return replace(match, rows=dict(rows_by_sample))


def _best_match(grid: Grid, sheet: Sheet, axes: list[Axis], label: str | None) -> Match:
    table = sheet.table.drop(columns=label or [], errors="ignore")
    matches = _find_matches(grid, table, axes)
    if not matches:
        raise InputError(
            f"No id in {sheet.path} matches {grid.path}, whose header has {some(grid.ids[COLUMNS][:3])} and "
            f"whose rows are {some(grid.ids[ROWS][:3])}; the sheet starts "
            f"{some(sheet.table[:1].to_numpy().ravel(), 4)}. Give the sheet a column with the matrix's "
            "sample ids."
        )
    best = _choose_id_column(max(matches, key=lambda match: match.merit), matches, table, sheet)
    for rival in matches:
        if rival.merit == best.merit and rival.axis != best.axis:
            raise InputError(
                f"The ids in {sheet.path} match the rows and the columns of {grid.path}. {SAY_WHICH_WAY}"
            )
        if rival.merit == best.merit and rival.rows != best.rows and rival.priority >= best.priority:
            raise InputError(
                f"In {sheet.path}, the columns {best.column.name!r} and {rival.column.name!r} both match the "
                f"ids of {grid.path}, in different orders. Remove the one that does not hold the sample ids."
            )
    return _drop_affix_outliers(best, sheet, label) if best.is_substring else best


def _check_one_to_one(match: Match, grid: Grid, sheet: Sheet) -> None:
    """Only TCGA barcodes may match several ids, since a patient has several samples and vials."""
    ids, cells = match.ids.tolist(), match.column.tolist()
    ids_by_cell = defaultdict(list)
    for index, rows in match.rows.items():
        for cell in {cells[row] for row in rows}:
            ids_by_cell[cell].append(ids[index])
    pairs = []
    for index, rows in sorted(match.rows.items()):
        spellings = list(dict.fromkeys(cells[row] for row in rows))
        rival_ids = ids_by_cell[spellings[0]]
        if len(spellings) + len(rival_ids) > 2 and not parse_barcode(ids[index]):
            raise InputError(
                f"The ids {some(rival_ids)} in {grid.path} and {some(spellings)} in {sheet.path} nearly "
                "match, but not one to one. Spell each id alike in both files."
            )
        if spellings != [ids[index]]:
            pairs.append(f"{ids[index]} = {spellings[0]}")
    if pairs:
        notice(f"Matched {len(pairs):,} ids that are spelled differently in {sheet.path}: {some(pairs, 4)}.")


def _merge_rows(match: Match, sheet: Sheet, label: str | None) -> pd.DataFrame:
    """A row for each id of the matrix. Where a sample's rows disagree, its cell is empty."""
    first_rows = np.zeros(len(match.ids), np.int64)
    first_rows[list(match.rows)] = [rows[0] for rows in match.rows.values()]
    table = sheet.table.iloc[first_rows].reset_index(drop=True)
    repeated = {index: rows for index, rows in sorted(match.rows.items()) if len(rows) > 1}
    if not repeated:
        return table
    conflicting_names = []
    for name, column in sheet.table.items():
        cells, merged = column.tolist(), table[name].tolist()
        is_missing = mask_missing_labels(column, has_sentinels=name == label).isna().tolist()
        conflicts = []
        for index, rows in repeated.items():
            values = {folded(cells[row]): cells[row] for row in rows if not is_missing[row]}
            merged[index] = "" if len(values) > 1 else next(iter(values.values()), merged[index])
            if len(values) > 1 and name != match.column.name:
                conflicts.append(match.ids[index])
        if conflicts and (name == label or names_subjects(str(name))):
            raise InputError(
                f"{sheet.path} repeats the sample ids {some(conflicts)} with different values of {name!r}. "
                "Give each sample an id of its own, or remove the wrong rows."
            )
        if conflicts:
            conflicting_names.append(name)
        table[name] = merged
    message = f"In {sheet.path}, the repeated rows of {some(match.ids[list(repeated)], 3)} count once."
    if conflicting_names:
        message += f" Where they differ, in {some(conflicting_names)}, the value is missing."
    notice(message)
    return table


def _by_position(grid: Grid, sheet: Sheet, axes: list[Axis]) -> tuple[Axis, pd.DataFrame]:
    fitting = [axis for axis in axes if len(grid.ids[axis]) == len(sheet.table)]
    if not fitting:
        raise InputError(
            f"{sheet.path} has {len(sheet.table):,} samples, but {grid.path} has {len(grid.ids[ROWS]):,} "
            f"rows and {len(grid.ids[COLUMNS]):,} columns. Without ids, the sheet must list every sample, in "
            "order."
        )
    if len(fitting) > 1:
        raise InputError(f"{grid.path} is square, and no ids tell which way it lies. {SAY_WHICH_WAY}")
    axis, ids = fitting[0], grid.ids[fitting[0]]
    if sheet.has_ids:
        notice(f"{grid.path} has no ids, so its samples are taken to be in the order of {sheet.path}.")
        first = sheet.table.iloc[:, 0]
        ids = pd.Index(first) if first.is_unique and names_ids(str(first.name)) else ids
    return axis, sheet.table.set_axis(ids)


def check_samples(ids: pd.Index, path: object) -> None:
    if len(ids) > files.MOST_SAMPLES:
        raise InputError(
            f"{path} has {len(ids):,} samples, past the limit of {files.MOST_SAMPLES:,}. {SAY_WHICH_WAY}"
        )
    if ids.has_duplicates:
        raise InputError(
            f"{path} repeats the sample ids {some(ids[ids.duplicated()].unique())}. Give each sample an id "
            "of its own, or remove the repeats."
        )


def join(
    grid: Grid, sheet: Sheet, axes: list[Axis], label: str | None, shared: bool
) -> tuple[Axis, pd.DataFrame, np.ndarray]:
    """The axis of the samples, the sheet's row for each, and which of them it has.

    A `shared` sheet also serves other matrices.
    """
    if not sheet.has_ids or not any(map(grid.has_ids, (ROWS, COLUMNS))):
        axis, table = _by_position(grid, sheet, axes)
        return axis, table, np.ones(len(table), bool)
    match = _best_match(grid, sheet, axes, label)
    is_matched = np.zeros(len(match.ids), bool)
    is_matched[list(match.rows)] = True
    check_samples(match.ids[is_matched], grid.path)
    _check_one_to_one(match, grid, sheet)
    table = _merge_rows(match, sheet, label)
    matched_rows = list({row for rows in match.rows.values() for row in rows})
    absent = match.column.drop(match.column.index[matched_rows])
    absent = absent[~absent.duplicated() | (absent == "")]
    for name in absent:
        if name in grid.notes[1 - match.axis] or (name and name == grid.id_name and match.axis == COLUMNS):
            cells = grid.notes[1 - match.axis].get(name, grid.ids[ROWS])
            raise InputError(
                f"In {grid.path}, sample {name!r} stands where ids or text are, with {some(cells[:3])}. The "
                "features need ids of their own, and each sample only numbers, or NA."
            )
    if len(absent) and not shared:
        notice(f"Left out {counted(len(absent), 'sample')} not in the matrix: {some(absent)}.")
    if not is_matched.all():
        unknown = match.ids[~is_matched]
        notice(f"Left out {counted(len(unknown), 'sample')} not in the sample sheet: {some(unknown)}.")
    table = table.set_axis(grid.ids[match.axis] if grid.has_ids(match.axis) else match.ids)
    if match.ids is grid.ids[match.axis] and (table[match.column.name] == table.index)[is_matched].all():
        # The ids are now the index. Keep a column of patients, though, which another cohort may repeat.
        table = table if names_subjects(str(match.column.name)) else table.drop(columns=match.column.name)
    return match.axis, table, is_matched
