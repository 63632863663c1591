"""Cells of numeric columns that are not numbers. They are an error only if the result includes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.core.errors import InputError
from gpusel.io.cells import NUMBER_LIKE, not_a_number

MAX_INVALID_CELLS = 10_000_000
"""Above this count, reading stops at once with the first cell's error."""


def tabulate_cells(rows: Any, columns: Any, texts: Sequence[str], line_numbers: Any = None) -> Any:
    """A Polars DataFrame with one row per cell. `line_numbers` is None for a file that has no lines."""
    import polars as pl

    line_numbers = np.zeros(len(texts)) if line_numbers is None else line_numbers
    integers = {"row": rows, "column": columns, "line_number": line_numbers}
    return pl.DataFrame(
        {name: np.asarray(values, np.int64) for name, values in integers.items()}
        | {"text": pl.Series(texts, dtype=pl.String).str.strip_chars()}
    )


@dataclass(frozen=True)
class InvalidCells:
    """The matrix holds NaN at these cells."""

    path: Path
    table: Any
    """The columns of `tabulate_cells`, and `header_index`, which indexes `header`."""
    header: list[str]

    def make_error(self, row_ids: Sequence[Any] | None, index: int = 0) -> InputError:
        cell = self.table.row(index, named=True)
        row = f"row {cell['row'] + 1:,}" if row_ids is None else f"row {str(row_ids[cell['row']])[:40]!r}"
        location = f"line {cell['line_number']:,} ({row})" if cell["line_number"] else row
        column_name = self.header[cell["header_index"]]
        return not_a_number(f"In {self.path}, {location}, column {column_name!r}", cell["text"])

    def check_excluded(self, row_mask: np.ndarray, column_mask: np.ndarray, row_ids: Any) -> None:
        """Raise InputError for the first cell that both masks select."""
        is_selected = row_mask[self.table["row"].to_numpy()] & column_mask[self.table["column"].to_numpy()]
        if is_selected.any():
            raise self.make_error(row_ids, int(is_selected.argmax()))

    def count_words(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns with cells that do not resemble numbers, with the counts of those and of the others."""
        import polars as pl

        is_word = ~pl.col("text").str.contains(NUMBER_LIKE)
        counts = self.table.group_by("column").agg(words=is_word.sum(), others=(~is_word).sum())
        columns, word_counts, other_counts = counts.filter(pl.col("words") > 0).sort("column").to_numpy().T
        return columns, word_counts, other_counts

    def get_texts(self, axis_name: str, index: int) -> dict[int, str]:
        """The cells of one "row" or "column", keyed by their index along it."""
        cells = self.table.filter(self.table[axis_name] == index)
        return dict(zip(cells["column" if axis_name == "row" else "row"], cells["text"], strict=True))

    def select_columns(self, column_mask: np.ndarray) -> "InvalidCells":
        import polars as pl

        table = self.table.filter(column_mask[self.table["column"].to_numpy()])
        new_indices = (np.cumsum(column_mask) - 1)[table["column"].to_numpy()]
        return replace(self, table=table.with_columns(column=pl.Series(new_indices)))
