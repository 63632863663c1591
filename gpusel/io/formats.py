"""Choosing a file's reader: binary formats by extension, and text by how it starts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from gpusel.core.errors import InputError
from gpusel.io import cls, excel, files, gct, geo
from gpusel.io.compression import get_content_suffix
from gpusel.io.delimited import read_table
from gpusel.io.forking import check_fork_safety
from gpusel.io.frames import as_text, frame_grid
from gpusel.io.grid import Grid
from gpusel.io.h5ad import read_h5ad
from gpusel.io.layout import Parsing
from gpusel.io.npy import read_npy
from gpusel.io.parquet import read_frame
from gpusel.io.rds import read_rds
from gpusel.io.sheets import Sheet
from gpusel.io.store import read_store
from gpusel.io.text import Text

BINARY: dict[str, tuple[str, Callable[[Path, Path | None], Any]]] = {
    **dict.fromkeys((".parquet", ".pq"), ("Parquet", lambda path, _: read_frame(path))),
    ".npy": ("a NumPy array", read_npy),
    ".h5ad": ("AnnData", read_h5ad),
    ".rds": ("an R object", read_rds),
}


@contextmanager
def lines_of(path: Path, wanted: str | None = None) -> Iterator[tuple[str, Iterator[str]]]:
    """The first line of a text file or worksheet, and all its lines."""
    if get_content_suffix(path) in excel.SUFFIXES:
        lines = excel.worksheet_lines(path, wanted)
        first = list(islice(lines, 1))
        yield "".join(first), chain(first, lines)
    else:
        with files.text_lines(path) as text:
            yield text.first, map(geo.escape_quotes, text) if text.is_geo else text


def read_matrix(path: Path, detection_p: float, scratch: Path | None = None) -> Grid:
    """Given a `scratch` folder, a large matrix is kept there instead of in memory."""
    check_fork_safety()
    if path.is_dir():
        return read_store(path, detection_p)
    try:
        return _read_matrix_file(path, Parsing(detection_p, scratch))
    except MemoryError:
        remedy = "Split or filter it, or use a machine with more memory." if scratch else files.CONVERT_REMEDY
        raise InputError(f"{path} does not fit in memory. {remedy}") from None


def _read_matrix_file(path: Path, parsing: Parsing) -> Grid:
    if get_content_suffix(path) in BINARY:
        kind, read = BINARY[get_content_suffix(path)]
        with files.read_as(path, kind):
            found = read(path, parsing.scratch)
            return found if isinstance(found, Grid) else frame_grid(path, found, parsing)
    with lines_of(path) as (first, lines):
        if geo.FIRST_LINE.match(first):
            return geo.read_series(path, lines, parsing)
        if gct.FIRST_LINE.match(first):
            return gct.read_gct(path, lines, parsing)
        return read_table(Text(path, lines), parsing)


def typed_table(path: Path) -> dict[str, Any] | None:
    """The columns of a Parquet table or R data frame, as text; None for other kinds of file."""
    if get_content_suffix(path) not in BINARY:
        return None
    check_fork_safety()
    kind, read = BINARY[get_content_suffix(path)]
    with files.read_as(path, kind):
        found: Any = read(path, None)
        if isinstance(found, Grid):
            raise InputError(
                f"{path} holds a matrix, where a table of text is needed. Check the order of the files."
            )
        return {column.name: as_text(column).to_list() for column in found.frame}


def read_sheet(path: Path, label: str | None) -> Sheet:
    if (columns := typed_table(path)) is not None:
        return Sheet.of(path, list(columns), zip(*columns.values(), strict=True))
    with lines_of(path, label) as (first, lines):
        if get_content_suffix(path) == ".cls":
            return Sheet(path, pd.DataFrame({"label": cls.read_labels(path, lines)}), has_ids=False)
        if geo.FIRST_LINE.match(first):
            return Sheet(path, pd.DataFrame(geo.describe_samples(path, lines)[0]))
        text = Text(path, lines, wanted=label)
        return Sheet.of(
            path, text.names, filter(None, (text.fitted(cells, at) for at, cells in text.records()))
        )
