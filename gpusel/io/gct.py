"""GCT 1.2 and 1.3: a version, the dimensions, and a table with annotation on its left and above."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpusel.core.errors import InputError
from gpusel.io.delimited import read_table
from gpusel.io.files import check_shape
from gpusel.io.grid import COLUMNS, Grid
from gpusel.io.layout import Parsing
from gpusel.io.text import Text

FIRST_LINE = re.compile(r'"?#1\.[23][\s,;"]*$')
MISSING_METADATA = ("-666", "-666.0")
"""The Connectivity Map's mark for missing metadata. Among the values, -666 is a number like any other."""


def read_gct(path: Path, lines: Iterator[str], parsing: Parsing) -> Grid:
    next(lines)
    sizes = re.findall(r'[^\s,;"]+', next(lines, ""))
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"In {path}, line 2 must give the numbers of rows and columns. Correct it.")
    rows, columns, described, describing = [*map(int, sizes), 1, 0][:4]
    check_shape(path, rows, columns)
    text = Text(path, lines, 3, headed=True)

    def mismatch(found: int, what: str) -> InputError:
        return InputError(
            f"In {path}, line 2 promises {rows:,} rows and {columns:,} samples, but there are {found:,} "
            f"{what}. If the file is truncated, download it again; if it was edited, correct that line."
        )

    if not columns or len(text.names) != 1 + described + columns:
        raise mismatch(len(text.names) - 1 - described, "samples")
    grid = read_table(text, parsing, 1 + described, describing)
    if len(grid.ids[0]) != rows:
        raise mismatch(len(grid.ids[0]), "rows")
    for notes in grid.notes:
        for name, cells in notes.items():
            notes[name] = ["" if cell in MISSING_METADATA else cell for cell in cells]
    grid.sample_axis = COLUMNS
    return grid
