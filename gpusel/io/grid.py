"""A matrix as it lies in a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, look_up
from gpusel.core.threads import spread
from gpusel.io.disk import DiskArray
from gpusel.io.files import check_memory, check_shape
from gpusel.io.invalid_cells import InvalidCells

FLOAT64_VALUES = 1 << 24
"""A matrix with more values than this is kept as float32."""
BLOCK_VALUES = 1 << 19

ROWS, COLUMNS = 0, 1
Axis = int
SamplesIn = Literal["rows", "columns"]


def storage(n_values: int) -> type[np.floating[Any]]:
    return np.float32 if n_values > FLOAT64_VALUES else np.float64


def axis_named(samples_in: str | None) -> Axis | None:
    if samples_in is None:
        return None
    return look_up({"rows": ROWS, "columns": COLUMNS}, samples_in, "samples_in")


def text_ids(ids: Iterable[Any]) -> pd.Index:
    return pd.Index([str(name).strip() for name in ids])


def runs_of_rows(values: np.ndarray) -> list[np.ndarray]:
    step = max(BLOCK_VALUES // values.shape[1], 1)
    return [values[start : start + step] for start in range(0, len(values), step)]


@dataclass
class Grid:
    """`ids` and `notes` have an entry for the rows and one for the columns."""

    path: Path
    blocks: list[np.ndarray] | DiskArray
    """Runs of rows, or an array on disk. They are put together once it is known which values stay."""
    ids: tuple[pd.Index, pd.Index]
    """A RangeIndex where the file has no ids."""
    notes: tuple[dict[str, Any], dict[str, Any]] = field(default_factory=lambda: ({}, {}))
    """Text that describes each row or column, by name."""
    sample_axis: Axis | None = None
    """Set if the format fixes it."""
    usual_axis: Axis = COLUMNS
    id_name: str = ""
    settled_axis: Axis | None = None
    """Where the samples were said to be when a store was made."""
    detection_p: float | None = None
    """The threshold by which values were set missing, if the file has detection p-values."""
    whole: np.ndarray | None = None
    """An array of the grid's own that the blocks are views of, and that may be handed on uncopied."""
    invalid_cells: InvalidCells | None = None
    text_column_errors: tuple[InputError, ...] = ()
    """For columns that were read as text because of their first rows, but hold mostly numbers."""

    @classmethod
    def of(
        cls, path: Path, values: np.ndarray | DiskArray, rows: Any = None, columns: Any = None, **more: Any
    ) -> "Grid":
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
            raise InputError(
                f"{path} holds an array of shape {values.shape} and type {values.dtype}. Save a matrix of "
                "numbers, with two dimensions."
            )
        check_shape(path, *values.shape)
        row_ids, column_ids = (
            pd.RangeIndex(count) if ids is None else text_ids(ids)
            for ids, count in zip((rows, columns), values.shape, strict=True)
        )
        if isinstance(values, DiskArray):
            return cls(path, values, (row_ids, column_ids), **more)
        return cls(path, runs_of_rows(values), (row_ids, column_ids), **more)

    def release(self) -> None:
        if isinstance(self.blocks, list):
            self.blocks.clear()
        self.whole = None

    def has_ids(self, axis: Axis) -> bool:
        return not isinstance(self.ids[axis], pd.RangeIndex)

    def read_vectors(self, axis: Axis, indices: np.ndarray) -> np.ndarray:
        """The rows or columns at the ascending `indices`, each as one row of the result."""
        if isinstance(self.blocks, DiskArray):
            return (self.blocks if axis == COLUMNS else self.blocks.T)[:, indices].T
        if axis == COLUMNS:
            return np.concatenate([block[:, indices] for block in self.blocks]).T
        starts = np.cumsum([0, *map(len, self.blocks)])
        block_indices = np.searchsorted(starts, indices, side="right") - 1
        vectors = np.empty((len(indices), len(self.ids[COLUMNS])), self.blocks[0].dtype)
        for vector, index, block_index in zip(vectors, indices, block_indices, strict=True):
            vector[:] = self.blocks[block_index][index - starts[block_index]]
        return vectors

    def read_text(self, axis: Axis, index: int | np.integer) -> list[str]:
        """One row or column as text, including its cells that are not numbers."""
        vector = self.read_vectors(axis, np.array([index]))[0]
        cells = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in vector]
        if self.invalid_cells is not None:
            for offset, text in self.invalid_cells.get_texts(("row", "column")[axis], int(index)).items():
                cells[offset] = text
        return cells

    def check_cells(self, sample_axis: Axis, samples: np.ndarray, features: np.ndarray) -> None:
        """Raise InputError if the two masks keep a cell that is not a number."""
        for error in self.text_column_errors:
            raise error
        if self.invalid_cells is not None:
            rows, columns = (samples, features) if sample_axis == ROWS else (features, samples)
            self.invalid_cells.check_excluded(rows, columns, self.ids[ROWS] if self.has_ids(ROWS) else None)

    def values(
        self, sample_axis: Axis, samples: np.ndarray, features: np.ndarray, order: Literal["C", "F"] = "C"
    ) -> np.ndarray:
        """The samples × features that the two masks keep."""
        self.check_cells(sample_axis, samples, features)
        rows, columns = (samples, features) if sample_axis == ROWS else (features, samples)
        shape = int(samples.sum()), int(features.sum())
        if self.whole is not None:
            whole = self.whole if sample_axis == ROWS else self.whole.T
            if whole.shape == shape and whole.flags[order]:
                runs = runs_of_rows(whole if order == "C" else whole.T)
                if not any(spread(lambda run: np.isinf(run).any(), runs)):
                    return whole
        check_memory(self.path, shape[0] * shape[1] * storage(len(rows) * len(columns))().itemsize)
        result = np.empty(shape, storage(len(rows) * len(columns)), order)
        as_in_file = result if sample_axis == ROWS else result.T
        row_at, column_at = np.flatnonzero(rows), np.flatnonzero(columns)

        def check(block: np.ndarray, first: int) -> None:
            if np.isinf(block).any():
                row, column = np.argwhere(np.isinf(block))[0]
                raise InputError(
                    f"In {self.path}, row {str(self.ids[ROWS][row_at[first + row]])!r}, column "
                    f"{str(self.ids[COLUMNS][column_at[column]])!r} is infinite, or too large to store. "
                    "Replace it with NA; if it is the log of 0, add an offset before taking logs."
                )

        if isinstance(blocks := self.blocks, DiskArray):
            blocks.rows(row_at).columns(column_at).fill(as_in_file)
            step = max(16 * BLOCK_VALUES // len(columns), 1)
            for first in range(0, len(row_at), step):
                check(as_in_file[first : first + step], first)
            return result
        starts = np.cumsum([0, *map(len, blocks)])

        def place(which: int) -> None:
            first, last = np.searchsorted(row_at, starts[which : which + 2])
            block = blocks[which]
            block = block if last - first == len(block) else block[row_at[first:last] - starts[which]]
            block = block if len(column_at) == len(columns) else block.take(column_at, axis=1)
            with np.errstate(over="ignore"):
                block = block.astype(result.dtype, copy=False)
            check(block, first)
            as_in_file[first:last] = block

        spread(place, range(len(blocks)))
        return result
