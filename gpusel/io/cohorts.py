"""One matrix file with its samples described."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, counted, some
from gpusel.core.outcome import FEW_CLASSES
from gpusel.core.progress import notice
from gpusel.io.cells import kinds, not_a_number
from gpusel.io.clinical_names import is_clinical_name, is_counter_name
from gpusel.io.feature_ids import mask_features, match_feature_ids
from gpusel.io.grid import BLOCK_VALUES, COLUMNS, ROWS, Axis, Grid
from gpusel.io.joining import check_samples, join
from gpusel.io.layout import is_continuous
from gpusel.io.names import (
    CHROMOSOME,
    DESCRIPTIVE,
    GENE,
    column_named,
    find,
    names_batches,
    names_ids,
    names_subjects,
    plain,
)
from gpusel.io.sample_data import (
    find_declared_sample_data,
    find_named_features,
    infer_sample_data,
    is_row_counter,
)
from gpusel.io.sheets import Sheet, folded, mask_missing_labels, sheet_column

MAX_CENSORING_WORDS = 3
"""A text column with more distinct words is free text, even if some of its cells are numbers."""


@dataclass(frozen=True)
class ColumnRoles:
    """What the user says of particular columns."""

    label: str | None
    sample_columns: list[str]
    """Like the label, these are taken from the matrix if the sheet lacks them."""
    feature_columns: list[str]
    """These are features, whatever their names and values suggest."""


@dataclass(frozen=True)
class Source:
    grid: Grid
    axis: Axis
    """Where the samples are."""
    listed: np.ndarray
    """Which of the matrix's samples have a row in `table`."""
    table: pd.DataFrame
    """Text, by sample id."""
    measured: np.ndarray
    """Which of the matrix's features are measurements, and not a label or the like."""
    text_feature_errors: dict[str, InputError]
    """By name, for the features that were read as text because many of their cells are not numbers."""

    @classmethod
    def from_grid(
        cls, grid: Grid, sheet: Sheet | None, roles: ColumnRoles, axis: Axis | None, shared: bool
    ) -> "Source":
        """A `shared` sheet also serves other matrices."""
        label = roles.label
        sheet_labels = find(sheet.table.columns, label) if sheet and label else []
        try:
            grid, axis, table, listed = _locate_samples(grid, sheet, label, axis, shared)
            check_samples(table.index[listed], grid.path)
        except InputError:
            _check_not_long_form(grid)
            raise
        grid = _use_distinct_header_row(grid) if axis == ROWS else grid
        features = grid.ids[1 - axis].astype(str)
        columns = {name: list(cells) for name, cells in grid.notes[axis].items()}
        names = [name for name in roles.sample_columns if not find([*table.columns, *columns], name)]
        if label is not None and not sheet_labels and label not in columns:
            names.append(label)
        is_declared = find_declared_sample_data(grid, axis, table[listed], listed, names)
        declared_names = [*table.columns, *roles.sample_columns, label or ""]
        errors = _find_text_features(grid, listed, declared_names) if axis == ROWS else {}
        columns |= {features[index]: grid.read_text(1 - axis, index) for index in np.flatnonzero(is_declared)}
        if is_declared.any():
            notice(
                f"In {grid.path}, {some(features[is_declared])} describe the samples, and are not features."
            )
        if grid.sample_axis is None:
            aside = [name for name in grid.notes[axis] if name not in errors]
            aside += [name for name in grid.notes[1 - axis] if plain(name) not in GENE + CHROMOSOME]
            if aside := [name for name in aside if not (label and find([name], label))]:
                notice(f"In {grid.path}, {some(aside)} are read as annotation, not as values.")
        table, labels = _add_columns(table, columns), None
        if label is not None:
            if sheet is None and table.columns.empty:
                raise InputError(
                    f"{grid.path} has no column or row {label!r}. Give a sample sheet that has it."
                )
            name = sheet_labels[0] if len(sheet_labels) == 1 else label
            column = sheet_column(table, name, (sheet or grid).path)
            table = table.rename(columns={column.name: label})
            labels = mask_missing_labels(column[listed]).map(folded, na_action="ignore")

        is_candidate = ~is_declared
        if roles.feature_columns:
            is_candidate &= ~mask_features(roles.feature_columns, features)
        is_inferred = infer_sample_data(grid, axis, listed, labels, is_candidate)
        if is_inferred.any():
            notice(
                f"In {grid.path}, {some(features[is_inferred], 20)} are read as sample data, and are not "
                "features. To keep one, name it in --feature-columns (feature_columns= in Python)."
            )
            indices = np.flatnonzero(is_inferred)
            table = _add_columns(
                table, {features[index]: grid.read_text(1 - axis, index) for index in indices}
            )
        measured = ~(is_declared | is_inferred)
        if (sheet or label) and (is_empty := _find_empty_samples(grid, axis, listed, measured)).any():
            notice(
                f"Left out {counted(is_empty.sum(), 'sample')} with no values: {some(table.index[is_empty])}."
            )
            listed = listed & ~is_empty
        return cls(grid, axis, listed, table[listed], measured, errors)

    @property
    def features(self) -> pd.Index:
        return self.grid.ids[1 - self.axis]

    @property
    def droppable_ids(self) -> pd.Index:
        """The features, followed by those of `text_feature_errors`."""
        names = list(self.text_feature_errors)
        return self.features.append(pd.Index(names)) if names else self.features


def check_feature_columns(names: list[str], sources: list[Source]) -> None:
    """Raise InputError unless each of `names` is a feature of some matrix, and sample data in none."""
    for source in sources:
        unusable = [*source.grid.notes[source.axis], *source.features[~source.measured]]
        if conflicts := sorted(set(names).intersection(unusable) - source.text_feature_errors.keys()):
            raise InputError(
                f"feature_columns (--feature-columns) names {some(conflicts)}, but in {source.grid.path} "
                "that is text, annotation, the label, a covariate or a column of the sheet. If it is a "
                "feature, give it another name and only numbers."
            )
    matched = {index for source in sources for index in match_feature_ids(names, source.droppable_ids)[0]}
    if absent := [name for index, name in enumerate(names) if index not in matched]:
        raise InputError(
            f"feature_columns (--feature-columns) names {some(absent)}, but no feature has that id; the "
            f"features start {some(sources[0].features[:3])}. Check the spelling and letter case."
        )


def _find_text_features(grid: Grid, listed: np.ndarray, declared_names: list[str]) -> dict[str, InputError]:
    """With samples in rows, the text columns that hold measurements and a few words such as "<LOD"."""
    errors, ids = {}, grid.ids[ROWS][listed]
    for name, column in grid.notes[ROWS].items() if grid.sample_axis is None else ():
        if find(declared_names, name) or is_clinical_name(name) or names_ids(name) or names_batches(name):
            continue
        cells = np.array(list(column), object)[listed]
        is_number, is_word = kinds(cells.tolist())
        has_measurements = is_continuous(cells.tolist()) or len(set(cells[is_number])) > FEW_CLASSES
        if has_measurements and 0 < len(set(cells[is_word])) <= MAX_CENSORING_WORDS:
            row = int(is_word.argmax())
            errors[name] = not_a_number(f"In {grid.path}, row {str(ids[row])!r}, column {name!r}", cells[row])
    return errors


def _add_columns(table: pd.DataFrame, columns: dict[str, list[str]]) -> pd.DataFrame:
    new_columns = {name: cells for name, cells in columns.items() if name not in table.columns}
    return pd.concat([table, pd.DataFrame(new_columns, index=table.index, dtype=object)], axis=1)


def _locate_samples(
    grid: Grid, sheet: Sheet | None, label: str | None, axis: Axis | None, shared: bool
) -> tuple[Grid, Axis, pd.DataFrame, np.ndarray]:
    """The grid, the axis of its samples, the sheet's row for each, and a mask of those that have one."""
    if grid.sample_axis is not None:
        axis = grid.sample_axis
    elif axis is None:
        axis = grid.settled_axis
    if sheet is not None:
        sheet_label = next(iter(find(sheet.table.columns, label)), None) if label else None
        axis, table, listed = join(
            grid, sheet, [COLUMNS, ROWS] if axis is None else [axis], sheet_label, shared
        )
        # The sheet says which columns are samples, so the content of the others does not matter.
        return replace(grid, text_column_errors=()) if axis == COLUMNS else grid, axis, table, listed
    if label and find([grid.id_name], label):
        # What looked like the rows' ids are their labels.
        rows = {grid.id_name: grid.ids[ROWS], **grid.notes[ROWS]}
        ids = pd.RangeIndex(len(grid.ids[ROWS])), grid.ids[COLUMNS]
        grid = replace(grid, ids=ids, notes=(rows, grid.notes[COLUMNS]))
    axis = _axis_with(grid, label) if axis is None else axis
    listed = np.ones(len(grid.ids[axis]), bool)
    if (
        axis == COLUMNS
        and grid.has_ids(COLUMNS)
        and len(listed) > 1
        and is_counter_name(name := grid.ids[axis][0])
    ):
        values = grid.read_vectors(COLUMNS, np.array([0]))[0]
        if is_row_counter(name, values) and np.all(np.diff(values) == 1):
            notice(f"In {grid.path}, {name!r} counts the rows, and is not a sample.")
            listed[0] = False
    if axis == COLUMNS and grid.has_ids(COLUMNS) and grid.sample_axis is None:
        is_annotation = np.array(
            [plain(name) in DESCRIPTIVE or plain(name) in GENE for name in grid.ids[axis].tolist()]
        )
        if is_annotation.any():
            notice(f"In {grid.path}, {some(grid.ids[axis][is_annotation])} are annotation, and not samples.")
            listed &= ~is_annotation
    return grid, axis, pd.DataFrame(index=grid.ids[axis]), listed


def _check_not_long_form(grid: Grid) -> None:
    """Refuse a table in which two columns of repeated names together identify a row."""
    columns = pd.DataFrame({name: list(cells) for name, cells in grid.notes[ROWS].items()})
    columns[grid.id_name] = grid.ids[ROWS]
    id_count, row_count = columns[grid.id_name].nunique(), len(columns)
    for name in grid.notes[ROWS] if 1 < id_count <= row_count / 2 else ():
        if (
            1 < columns[name].nunique() <= row_count / 2
            and not columns.duplicated([grid.id_name, name]).any()
        ):
            raise InputError(
                f"{grid.path} is in long form, with a row for each pair of {grid.id_name!r} and {name!r}. "
                "Pivot it to a matrix of samples and features, as with pandas' "
                f"pivot(index={grid.id_name!r}, columns={name!r}, values=...) or tidyr's pivot_wider."
            ) from None


def _use_distinct_header_row(grid: Grid) -> Grid:
    """If the header mostly repeats a group's name, the first row under it that is distinct has the ids."""
    ids, notes = grid.ids[COLUMNS], grid.notes[COLUMNS]
    if grid.sample_axis is not None or not notes or 2 * ids.nunique() > len(ids):
        return grid
    for name, cells in notes.items():
        names = [cell for cell in cells if cell]
        if 2 * len(names) > len(ids) and len(set(names)) == len(names):
            notice(f"In {grid.path}, the header repeats {ids[0]!r}, so the row {name!r} names the features.")
            other_notes = {other: notes[other] for other in notes if other != name}
            return replace(grid, ids=(grid.ids[ROWS], pd.Index(cells)), notes=(grid.notes[ROWS], other_notes))
    return grid


def _find_empty_samples(grid: Grid, axis: Axis, listed: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """A mask of the samples with no value for any feature. Usually the first few features settle it."""
    is_empty, features = listed.copy(), np.flatnonzero(measured)
    start, step = 0, 16
    while start < len(features) and is_empty.any():
        is_empty &= np.isnan(grid.read_vectors(1 - axis, features[start : start + step])).all(axis=0)
        start, step = start + step, min(4 * step, BLOCK_VALUES // len(listed) + 1)
    grid.check_cells(axis, is_empty, measured)
    return is_empty & (is_empty != listed).any()


def _axis_with(grid: Grid, label: str | None) -> Axis:
    """Without a sheet, the samples lie along the label, if the file has it."""
    for axis in (ROWS, COLUMNS) if label else ():
        name = str(label)
        if find(grid.notes[axis], name) or find_named_features(grid.ids[1 - axis].astype(str), [name]):
            return axis
    if label and (known := [*grid.notes[ROWS], *grid.notes[COLUMNS]]):
        column_named(known, label, f"{grid.path}, and no sample sheet was given")
    by_sample = plain(grid.id_name).startswith("sample") or names_subjects(grid.id_name)
    return ROWS if by_sample and len(grid.ids[ROWS]) <= len(grid.ids[COLUMNS]) else grid.usual_axis
