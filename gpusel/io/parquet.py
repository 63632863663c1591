"""Parquet tables."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.io.files import check_shape
from gpusel.io.frames import TypedTable, Unloaded
from gpusel.io.grid import storage
from gpusel.io.names import INDEX_NAME

UNNAMED = "__index_level_0__"


def _counted_index(stored: list[Any], height: int, columns: list[str]) -> tuple[str, range] | None:
    """Of evenly spaced whole ids, pandas stores only the range. Its default, 0 on with no name, is no ids."""
    if len(stored) != 1 or not isinstance(index := stored[0], dict) or index.get("kind") != "range":
        return None
    name = UNNAMED if index["name"] is None else str(index["name"])
    numbers = range(index["start"], index["stop"], index["step"])
    if len(numbers) != height or name in columns or (name == UNNAMED and numbers == range(height)):
        return None
    return name, numbers


def read_frame(path: Path) -> TypedTable:
    """pandas stores its index last; here it comes first."""
    import polars as pl

    with path.open("rb") as file:
        stored = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
    table = pl.scan_parquet(path.absolute(), glob=False)
    height, found = table.select(pl.len()).collect().item(), table.collect_schema().names()
    check_shape(path, height, len(found))
    if counted := _counted_index(stored, height, found):
        name, numbers = counted
        table = table.with_columns(pl.int_range(numbers.start, numbers.stop, numbers.step).alias(name))
        stored, found = [name], [*found, name]
    first = [found.index(name) for name in stored if name in found]
    order = first + [at for at in range(len(found)) if at not in first]
    names = [INDEX_NAME if at in first and found[at] == UNNAMED else found[at] for at in order]
    types = table.collect_schema().dtypes()
    # Unnamed integers may be the row numbers that are left after filtering, so the layout judges them.
    is_row_numbers = names[:1] == [INDEX_NAME] and len(first) == 1 and types[first[0]].is_integer()
    level_count = 0 if is_row_numbers else len(first)
    if storage(height * len(names)) == np.float32:
        return TypedTable(Unloaded(table, order, names, [types[at] for at in order], height), level_count)
    frame = table.collect()
    for place, at in enumerate(first):
        frame.insert_column(place, frame.drop_in_place(found[at]).rename(names[place]))
    return TypedTable(frame, level_count)
