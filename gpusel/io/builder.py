"""Assembling a Grid from the parsed blocks of a table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.io.cells import kinds, not_a_number, parse_numbers
from gpusel.io.disk import DiskArray, Spill
from gpusel.io.files import check_shape
from gpusel.io.grid import BLOCK_VALUES, COLUMNS, ROWS, Grid, runs_of_rows, storage, text_ids
from gpusel.io.invalid_cells import MAX_INVALID_CELLS, InvalidCells, tabulate_cells
from gpusel.io.layout import Layout, Parsing
from gpusel.io.names import ANNOTATION, plain

BOUND = r"^[<>≤≥]=?\s*[\d.,]+([eE][-+]?\d+)?$"
PROTEIN_ID_NAME = re.compile(r"(?i)(majority.)?protein|sequence")
PROTEIN_INTENSITY_NAME = re.compile(r"(?i)lfq[ ._]intensity|ibaq")


def _find_intensity_columns(layout: Layout) -> list[int]:
    """Indices in `layout.numbers` of mass spectrometry intensities, where 0 means "not quantified"."""
    if layout.id_column is None or layout.signals:
        return []
    if PROTEIN_ID_NAME.match(layout.names[layout.id_column]):
        pattern = re.compile(r"(?i)intensity|ibaq")
    elif any(PROTEIN_INTENSITY_NAME.search(layout.names[index]) for index in layout.numbers[:2000]):
        pattern = PROTEIN_INTENSITY_NAME
    else:
        return []
    return [index for index, column in enumerate(layout.numbers) if pattern.search(layout.names[column])]


def _resolve_bounds(invalid_cells: Any, is_detection: np.ndarray) -> tuple[Any, np.ndarray, Any]:
    """Split off the detection p-values written as bounds: "<x" passes detection, and ">x" fails it.

    Returns those cells, their p-values, and the other cells.
    """
    is_bound = invalid_cells["text"].str.contains(BOUND).to_numpy() & is_detection
    bounds = invalid_cells.filter(is_bound)
    p_values = bounds["text"].str.contains("^[>≥]").to_numpy().astype(float)
    return bounds, p_values, invalid_cells.filter(~is_bound)


def _convert_text_columns(grid: Grid) -> Grid:
    """Make annotation of the numeric columns that have more words than numbers over all their rows."""
    if grid.invalid_cells is None:
        return grid
    columns, word_counts, number_counts = grid.invalid_cells.count_words()
    is_text, step = np.zeros(len(grid.ids[COLUMNS]), bool), max(16 * BLOCK_VALUES // len(grid.ids[ROWS]), 1)
    for start in range(0, len(columns), step):
        batch = slice(start, start + step)
        parsed_counts = np.sum(~np.isnan(grid.read_vectors(COLUMNS, columns[batch])), axis=1)
        is_text[columns[batch]] = word_counts[batch] > parsed_counts + number_counts[batch]
    if not is_text.any() or is_text.all():
        return grid
    notes = {grid.ids[COLUMNS][index]: grid.read_text(COLUMNS, index) for index in np.flatnonzero(is_text)}
    blocks = grid.blocks
    if isinstance(blocks, DiskArray):
        blocks = blocks.columns(~is_text)
    else:
        for index, block in enumerate(blocks):
            blocks[index] = block[:, ~is_text]
    column_notes = {
        name: [cell for cell, is_removed in zip(cells, is_text, strict=True) if not is_removed]
        for name, cells in grid.notes[COLUMNS].items()
    }
    return replace(
        grid,
        blocks=blocks,
        whole=None,
        ids=(grid.ids[ROWS], grid.ids[COLUMNS][~is_text]),
        notes=(grid.notes[ROWS] | notes, column_notes),
        invalid_cells=grid.invalid_cells.select_columns(~is_text),
    )


class GridBuilder:
    """Collects a table's runs of rows."""

    def __init__(self, layout: Layout, parsing: Parsing) -> None:
        self.layout, self.detection_p, self.scratch = layout, parsing.detection_p, parsing.scratch
        self.blocks: list[np.ndarray] | Spill = []
        self.failures: list[np.ndarray] | Spill = []
        self.dtype = storage(0)
        self.texts: list[Any] = []
        self.n_rows = 0
        self.invalid_tables: list[Any] = []
        self.invalid_count = 0
        self.intensity_columns = _find_intensity_columns(layout)
        self.intensity_names = {layout.names[layout.numbers[index]] for index in self.intensity_columns}

    @cached_property
    def _column_index_by_name(self) -> dict[str, int]:
        return {self.layout.names[column]: index for index, column in enumerate(self.layout.numbers.tolist())}

    def _record_invalid_cells(self, cells: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keep `cells` for a later error. Returns the rows, columns and values of those that are p bounds."""
        import polars as pl

        signals = self.layout.signals
        header_indices = self.layout.numbers[cells["column"].to_numpy()]
        cells = cells.with_columns(header_index=pl.Series(header_indices))
        is_detection = np.isin(header_indices, signals.detection if signals else [])
        bounds, p_values, cells = _resolve_bounds(cells, is_detection)
        if signals:
            sample_indices = signals.get_sample_indices(cells["header_index"].to_numpy())
            cells = cells.with_columns(column=pl.Series(sample_indices))
        if len(cells):
            self.invalid_tables.append(cells)
            self.invalid_count += len(cells)
        if self.invalid_count > MAX_INVALID_CELLS:
            raise InvalidCells(self.layout.path, self.invalid_tables[0], self.layout.names).make_error(None)
        return bounds["row"].to_numpy(), bounds["column"].to_numpy(), p_values

    def parse_column(self, column: Any) -> Any:
        """A whole Polars column of a typed table, as numbers."""
        import polars as pl

        if not column.dtype.is_numeric():
            cells = column.cast(str).fill_null("")
            numbers, rows = parse_numbers(cells, False)
            if len(rows):
                columns = np.full(len(rows), self._column_index_by_name[column.name.strip()])
                rows, _, p_values = self._record_invalid_cells(
                    tabulate_cells(rows, columns, cells.gather(rows))
                )
                numbers[rows] = p_values
            column = pl.Series(column.name, numbers)
        if self.intensity_names and column.name.strip() in self.intensity_names:
            return column.replace(0, None)
        return column

    def add(
        self, numbers: np.ndarray, texts: list[Any], invalid_cells: Any = None, line_offset: int = 0
    ) -> None:
        """`numbers` is rows × the layout's number columns; `texts` has the cells of each text column.

        `invalid_cells` is from `tabulate_cells`, with indices into `numbers` and lines after `line_offset`.
        """
        import polars as pl

        if invalid_cells is not None:
            rows, columns, p_values = self._record_invalid_cells(
                invalid_cells.with_columns(pl.col("row") + self.n_rows, pl.col("line_number") + line_offset)
            )
            numbers[rows - self.n_rows, columns] = p_values
        if self.intensity_columns:
            intensities = numbers[:, self.intensity_columns]
            numbers[:, self.intensity_columns] = np.where(intensities == 0, np.nan, intensities)
        if self.layout.signals:
            numbers, failed = self.layout.signals.combine(numbers, self.detection_p)
            self.failures.append(failed)
        self.add_text(len(numbers), texts)
        check_shape(self.layout.path, self.n_rows, numbers.shape[1])
        dtype = storage(self.n_rows * numbers.shape[1])
        with np.errstate(over="ignore"):
            if dtype != self.dtype:
                self.blocks, self.dtype = [block.astype(dtype) for block in self.blocks], dtype
                if self.scratch:
                    self.blocks = Spill(self.scratch, self.blocks)
                    self.failures = Spill(self.scratch, self.failures)
            self.blocks.append(numbers.astype(dtype))

    def add_text(self, n_rows: int, texts: list[Any]) -> None:
        import polars as pl

        self.n_rows += n_rows
        self.texts.append([pl.Series(cells, dtype=pl.String) for cells in texts])

    def grid(
        self, values: DiskArray | np.ndarray | None = None, header_rows: Sequence[list[str]] = ()
    ) -> Grid:
        """Given `values`, only the text need have been added. `header_rows` describe the columns."""
        import polars as pl

        layout, names, signals = self.layout, self.layout.names, self.layout.signals
        if not self.n_rows:
            raise InputError(f"{layout.path} has a header but no rows of numbers. Save it again.")
        texts = {
            column: pl.concat(parts).str.strip_chars()
            for column, parts in zip(layout.texts, zip(*self.texts, strict=True), strict=True)
        }
        ids = (
            pd.RangeIndex(self.n_rows)
            if layout.id_column is None
            else pd.Index(texts[layout.id_column].to_list())
        )
        notes, errors = {}, []
        for column, cells in texts.items():
            if column != layout.id_column and (cells != "").any():
                notes[names[column] or f"column {column + 1}"] = cells
                if not layout.declared and plain(names[column]) not in ANNOTATION:
                    errors += self._find_text_errors(cells, names[column], ids)
        if self.intensity_columns:
            notice(f"In {layout.path}, an intensity of 0 means not quantified, and is read as missing.")
        masked = signals and signals.mask(self.blocks, self.failures, self.detection_p)
        columns = text_ids(
            signals.samples if signals else [names[column] for column in layout.numbers.tolist()]
        )
        id_name = "" if layout.id_column is None else names[layout.id_column]
        gathered = self.blocks.array() if isinstance(self.blocks, Spill) else self.blocks
        column_notes = {
            row[0].strip(): [row[column].strip() for column in layout.numbers.tolist()] for row in header_rows
        }
        invalid_cells = None
        if self.invalid_tables:
            invalid_table = pl.concat(self.invalid_tables).sort("row", "header_index")
            invalid_cells = InvalidCells(layout.path, invalid_table, names)
        grid = Grid(
            layout.path,
            runs_of_rows(values) if isinstance(values, np.ndarray) else values or gathered,
            (ids, columns),
            (notes, column_notes),
            COLUMNS if signals else None,
            id_name=id_name,
            detection_p=self.detection_p if masked else None,
            whole=values if isinstance(values, np.ndarray) else None,
            invalid_cells=invalid_cells,
            text_column_errors=tuple(errors),
        )
        return grid if signals or layout.declared else _convert_text_columns(grid)

    def _find_text_errors(self, cells: Any, name: str, ids: pd.Index) -> list[InputError]:
        """The error for a column that starts with words but has more numbers than words over all rows."""
        numeric, wordy = kinds(cells)
        if not wordy.any() or numeric.sum() <= wordy.sum():
            return []
        row = int(wordy.argmax())
        return [not_a_number(f"In {self.layout.path}, row {str(ids[row])!r}, column {name!r}", cells[row])]
