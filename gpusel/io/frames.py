"""Tables whose columns have types, as Parquet's and R's do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError
from gpusel.core.threads import spread
from gpusel.io.builder import GridBuilder
from gpusel.io.disk import Spill
from gpusel.io.files import check_memory, check_shape
from gpusel.io.grid import BLOCK_VALUES, COLUMNS, ROWS, Grid, storage
from gpusel.io.layout import Layout, Parsing
from gpusel.io.names import ANNOTATION, plain
from gpusel.io.text import HEAD_LINES

BATCH_VALUES = 1 << 23
HEAD_CELLS = 1 << 15
"""The layout is judged from about this many cells, as text."""


def as_text(column: Any) -> Any:
    """A Polars column as it would be typed, with missing values empty."""
    if column.dtype.is_nested():
        raise InputError(
            f"The column {column.name!r} holds several values in a cell. Save the table without it."
        )
    text = column.cast(str).fill_null("")
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


@dataclass(frozen=True)
class Unloaded:
    """A table that is read a few columns at a time, since one row group may hold all of its rows."""

    scan: Any
    order: list[int]
    """Each column's position in the file."""
    columns: list[str]
    dtypes: list[Any]
    height: int

    @property
    def step(self) -> int:
        return max(BATCH_VALUES // self.height, 1)

    def batches(self, wanted: Sequence[int], height: int) -> Iterator[list[Any]]:
        """The first `height` rows of the `wanted` columns."""
        import polars as pl

        for start in range(0, len(wanted), self.step):
            positions = [self.order[at] for at in wanted[start : start + self.step]]
            yield self.scan.select(pl.nth(positions)).head(height).collect().get_columns()

    def __iter__(self) -> Iterator[Any]:
        columns = chain.from_iterable(self.batches(range(len(self.columns)), self.height))
        return (column.rename(name) for column, name in zip(columns, self.columns, strict=True))


@dataclass(frozen=True)
class TypedTable:
    frame: Any
    """A Polars DataFrame, or `Unloaded`."""
    level_count: int = 0
    """How many of the first columns the file declares as its index."""


def _columns(frame: Any, wanted: Sequence[int], height: int) -> list[Any]:
    if isinstance(frame, Unloaded):
        return [column for batch in frame.batches(wanted, height) for column in batch]
    columns = map(frame.to_series, wanted)
    return list(columns) if height == frame.height else [column.head(height) for column in columns]


def _layout(path: Path, names: list[str], frame: Any, level_count: int) -> Layout:
    """A column of numbers holds values, unless its place or its name says that it may hold ids."""
    types = frame.dtypes
    judged = [
        at
        for at, name in enumerate(names)
        if at < 2 or not types[at].is_numeric() or not name or plain(name) in ANNOTATION
    ]
    top = min(HEAD_LINES, HEAD_CELLS // len(names) + 2, frame.height)
    head = [[""] * len(names) for _ in range(top)]
    for at, column in zip(judged, _columns(frame, judged, top), strict=True):
        for row, cell in zip(head, column.to_list(), strict=True):
            row[at] = "" if cell is None else str(cell)
    if not level_count:
        return Layout.of(path, names, head, judged=judged)
    # The levels of a declared index are text, whatever their types.
    levels = list(range(level_count))
    for row_index, row in enumerate(head):
        row[:level_count] = [f"id{row_index}"] * level_count
    layout = Layout.of(path, names, head, judged=sorted({*levels, *judged}))
    return replace(layout, id_column=0, texts=sorted({*levels, *layout.texts}))


def _select_ids(grid: Grid, level_names: list[str]) -> Grid:
    """The ids of a MultiIndex are its first level without repeats, or else all levels joined by "_"."""
    if len(level_names) < 2 or grid.ids[ROWS].is_unique:
        return grid
    notes = {level_names[0]: grid.ids[ROWS].tolist(), **grid.notes[ROWS]}
    levels = {name: pd.Index(list(notes[name])) for name in level_names if name in notes}
    if id_name := next((name for name, level in levels.items() if level.is_unique), ""):
        ids = levels[id_name]
        del notes[id_name]
    else:
        id_name, ids = "_".join(levels), pd.Index(map("_".join, zip(*levels.values(), strict=True)))
    return replace(grid, ids=(ids, grid.ids[COLUMNS]), notes=(notes, grid.notes[COLUMNS]), id_name=id_name)


def frame_grid(path: Path, table: TypedTable, parsing: Parsing) -> Grid:
    grid = _build_grid(path, table.frame, table.level_count, parsing)
    return _select_ids(grid, [name.strip() for name in table.frame.columns[: table.level_count]])


def _build_grid(path: Path, frame: Any, level_count: int, parsing: Parsing) -> Grid:
    import polars as pl

    names, height = [name.strip() for name in frame.columns], frame.height
    if not (names and height):
        raise InputError(f"The table in {path} is empty. Save it again.")
    check_shape(path, height, len(names))

    layout = _layout(path, names, frame, level_count)
    builder, texts = GridBuilder(layout, parsing), list(map(as_text, _columns(frame, layout.texts, height)))
    wanted, dtype = layout.numbers.tolist(), storage(height * len(layout.numbers))
    if not parsing.scratch:
        check_memory(path, height * len(wanted) * dtype().itemsize)

    def parse_columns(columns: list[Any]) -> Any:
        return pl.DataFrame(list(map(builder.parse_column, columns)))

    def lines(batch: list[Any]) -> np.ndarray:
        table = parse_columns(batch)
        return table.cast(pl.Float32 if dtype == np.float32 else pl.Float64).to_numpy(writable=True).T

    if not layout.signals:
        builder.add_text(height, texts)
        if not isinstance(frame, Unloaded):
            return builder.grid(lines(_columns(frame, wanted, height)).T)
        if parsing.scratch:
            return builder.grid(Spill(parsing.scratch, map(lines, frame.batches(wanted, height))).array().T)
        whole, step = np.empty((len(wanted), height), dtype), frame.step

        def fill(start: int) -> None:
            whole[start : start + step] = lines(_columns(frame, wanted[start : start + step], height))

        spread(fill, range(0, len(wanted), step))
        return builder.grid(whole.T)
    values = parse_columns(_columns(frame, wanted, height))
    # Each slice costs time for every column, so a wide table is cut into few.
    step = max(BLOCK_VALUES // values.width, 64)
    for start in range(0, height, step):
        block = np.asarray(values.slice(start, step).to_numpy(), np.float64)
        builder.add(block, [cells.slice(start, step) for cells in texts])
    return builder.grid()
