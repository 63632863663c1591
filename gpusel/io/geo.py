"""GEO's text files. A series matrix has the samples' descriptions, then a table of values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from gpusel.core.errors import InputError
from gpusel.io.delimited import read_table
from gpusel.io.grid import COLUMNS, Grid
from gpusel.io.layout import Parsing
from gpusel.io.text import BLANK, TABLE_END, TABLE_START, Text, split

FIRST_LINE = re.compile(r'"?!(Series|Sample)_')
SAMPLE_LINE = re.compile(r'"?!Sample_(\w+)"?([\t,;])')
KEPT = ("geo_accession", "title", "source_name", "description", "organism", "platform_id")
SAMPLE_CELL = re.compile(r'\t(?: *"(.*?)" *(?=\t|$)|([^\t]*))')
"""GEO escapes no quotes, so only a quote before a tab closes a cell."""


def _unescape_quotes(text: str) -> str:
    """A spreadsheet that saves the file again doubles every quote."""
    return text if '"' in text.replace('""', "") else text.replace('""', '"')


def _quote_cell(cell: str) -> str:
    if len(text := cell.strip()) > 1 and text[0] == text[-1] == '"':
        text = _unescape_quotes(text[1:-1])
    return '"' + text.replace('"', '""') + '"' if '"' in cell else cell


def escape_quotes(line: str) -> str:
    """A row of a GEO table, in which every tab separates cells, with its quotes escaped as in CSV."""
    if '"' not in line or "\t" not in line or line.startswith(("!", '"!')):
        return line
    id_cell, _, other_cells = line.partition("\t")
    if '"' in other_cells:
        other_cells = "\t".join(map(_quote_cell, other_cells.split("\t")))
    return f"{_quote_cell(id_cell)}\t{other_cells}"


def _split_sample_line(path: Path, line: str, line_number: int, separator: str) -> list[str]:
    """The cell of each sample."""
    if separator != "\t":
        return split(line, separator)[1:]
    cells = SAMPLE_CELL.findall(line)
    if cells[-1][1].lstrip().startswith('"'):
        raise InputError(
            f"In {path}, line {line_number:,} ends within a quoted cell. Remove the line break in that cell "
            "or, if the file is truncated, download it again."
        )
    return [_unescape_quotes(quoted) or unquoted for quoted, unquoted in cells]


def describe_samples(path: Path, lines: Iterator[str]) -> tuple[dict[str, list[str]], int]:
    """The columns of a sample sheet, and how many lines it took to reach the table."""
    found: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    count = 0
    for line in lines:
        count += 1
        if TABLE_START.fullmatch(line):
            break
        if not (start := SAMPLE_LINE.match(line)):
            continue
        field = start[1].removesuffix("_ch1")
        if not (field in KEPT or field.startswith("characteristics")):
            continue
        for sample, cell in enumerate(_split_sample_line(path, line, count, start[2])):
            name, value = field, cell
            if field.startswith("characteristics"):
                # By key, because the cells of a sample that lacks one characteristic move up a line.
                key, colon, rest = cell.partition(":")
                if colon:
                    name, value = key.strip() + field.removeprefix("characteristics"), rest
                    name = next((known for known in found if known.casefold() == name.casefold()), name)
                    name += " (characteristic)" * (name in KEPT[:2])
            if value.strip():
                found[name][sample].append(value.strip())
    else:
        raise InputError(
            f"{path} ends on line {count:,}, before its table: it is truncated. Download it again."
        )
    if "geo_accession" not in found:
        raise InputError(f"{path} has no !Sample_geo_accession line. Download the series matrix again.")
    samples = range(len(found["geo_accession"]))
    if ragged := [name for name, cells in found.items() if max(cells) >= len(samples)]:
        raise InputError(
            f"In {path}, the line of {ragged[0]!r} has more cells than the {len(samples):,} samples. Remove "
            "the stray tab, or download the file again."
        )
    return {name: ["; ".join(cells[sample]) for sample in samples] for name, cells in found.items()}, count


def _until_end(path: Path, lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if TABLE_END.fullmatch(line):
            return
        yield line
    raise InputError(f"{path} ends without !series_matrix_table_end: it is truncated. Download it again.")


def read_series(path: Path, lines: Iterator[str], parsing: Parsing) -> Grid:
    sheet, count = describe_samples(path, lines)
    lines = _until_end(path, lines)
    first = list(islice(lines, 10))
    if sum(not BLANK.fullmatch(line) for line in first) < 2:
        raise InputError(
            f"The table in {path} is empty: the values of this series are in its supplementary files on GEO. "
            "Give one of those as the matrix, and this file as the sample sheet."
        )
    grid = read_table(Text(path, chain(first, lines), count + 1, headed=True), parsing, 1, 0)
    position = {accession: at for at, accession in enumerate(sheet["geo_accession"])}
    if unknown := [name for name in grid.ids[COLUMNS] if name not in position]:
        raise InputError(f"{path} does not describe its column {unknown[0]!r}. Download it again.")
    grid.notes[COLUMNS].update(
        {name: [cells[position[sample]] for sample in grid.ids[COLUMNS]] for name, cells in sheet.items()}
    )
    grid.sample_axis = COLUMNS
    return grid
