"""A matrix in delimited text."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import call, itemgetter
from typing import Any

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.core.threads import spread
from gpusel.io import excel
from gpusel.io.builder import GridBuilder
from gpusel.io.cells import (
    Place,
    kinds,
    parse_numbers,
    refuse_thousands_dots,
    uses_decimal_commas,
)
from gpusel.io.files import check_text_fits_memory
from gpusel.io.grid import Grid
from gpusel.io.invalid_cells import tabulate_cells
from gpusel.io.layout import FRACTION, Layout, Parsing, counts_rows
from gpusel.io.names import names_ids
from gpusel.io.text import Text, split
from gpusel_kernels import scanning

CHUNK_CHARACTERS = 1 << 20
BATCH_CHARACTERS = 8 << 20
MARKED = re.compile(r"[.,]\d")

Parsed = tuple[np.ndarray, list[list[str]], Any]
"""The numbers, the cells of each text column, and the invalid cells (None if there are none)."""


def _rows(text: Text, lines: list[str], start: int) -> dict[int, list[str]]:
    rows = ((at, text.fitted(split(line, text.separator), at)) for at, line in enumerate(lines, start))
    return {at: cells for at, cells in rows if cells}


def _number_cells(layout: Layout, rows: dict[int, list[str]]) -> tuple[list[str], Place]:
    columns = layout.numbers.tolist()
    pick = itemgetter(*columns) if len(columns) > 1 else itemgetter(slice(columns[0], columns[0] + 1))

    def place(at: int) -> str:
        line, name = list(rows)[at // len(columns)], layout.names[columns[at % len(columns)]]
        row = rows[line][layout.id_column or 0][:40]
        return f"In {layout.path}, line {line:,} (row {row!r}), column {name!r}"

    return list(chain.from_iterable(map(pick, rows.values()))), place


def _scan(text: Text, layout: Layout, decimal_comma: bool | None, run: str) -> tuple[Parsed | None, int]:
    """The usual case, with no Python object for a line or a number, and how many lines the run has.

    None if anything needs a closer look.
    """
    content = np.frombuffer(run.encode(), np.uint8)
    n_lines, width = int(np.count_nonzero(content == ord("\n"))), len(layout.numbers)
    slots = np.full(len(text.names), scanning.SKIPPED)
    slots[layout.numbers], slots[layout.texts] = np.arange(width), scanning.KEPT_TEXT
    # A whole row has a byte for each cell, so blank lines take no room.
    numbers = np.empty((min(n_lines, len(content) // len(slots) + 1), width))
    words, aside, places = np.empty_like(content), np.empty_like(content), np.empty(numbers.size, np.int64)
    mark = {True: ord(","), False: ord("."), None: -1}[decimal_comma]
    n_rows, n_words, n_aside, n_places = scanning.scan_lines(
        content, ord(text.separator), mark, slots, numbers, words, aside, places
    )
    if n_rows < 0:
        return None, n_lines
    cells, others = (part.tobytes().decode().split("\n")[:-1] for part in (words[:n_words], aside[:n_aside]))
    if decimal_comma is None and any(map(MARKED.search, others)):
        return None, n_lines
    values, invalid = parse_numbers(others, bool(decimal_comma))
    numbers.put(places[:n_places], values)
    invalid_cells = None
    if len(invalid):
        # Blank lines have no row, so a row's index would not give its line number.
        if n_rows != n_lines:
            return None, n_lines
        rows, columns = np.divmod(places[invalid], width)
        invalid_cells = tabulate_cells(rows, columns, [others[index] for index in invalid], rows + 1)
    texts = [cells[at :: len(layout.texts)] for at in range(len(layout.texts))]
    return (numbers[:n_rows], texts, invalid_cells), n_lines


def _decimal_comma(text: Text, layout: Layout, cells: list[str], place: Place) -> bool | None:
    """None if the cells have no mark to tell by."""
    if uses_decimal_commas(cells, text.separator, len(layout.numbers), place):
        return True
    if not MARKED.search("\n".join(cells)):
        return None
    if text.separator != ",":
        refuse_thousands_dots(cells, len(layout.numbers), place)
    return False


def _parse_cells(
    text: Text, layout: Layout, decimal_comma: bool | None, rows: dict[int, list[str]], line_offset: int
) -> tuple[Parsed, bool | None]:
    """Also returns the decimal mark, which these rows may be the first to show."""
    cells, place = _number_cells(layout, rows)
    if decimal_comma is None:
        decimal_comma = _decimal_comma(text, layout, cells, place)
    numbers, invalid = parse_numbers(cells, bool(decimal_comma))
    invalid_cells = None
    if len(invalid):
        row_indices, columns = np.divmod(invalid, len(layout.numbers))
        line_numbers = np.array(list(rows))[row_indices] - line_offset
        invalid_cells = tabulate_cells(
            row_indices, columns, [cells[index] for index in invalid], line_numbers
        )
    texts = [[row[column] for row in rows.values()] for column in layout.texts]
    return (numbers.reshape(len(rows), len(layout.numbers)), texts, invalid_cells), decimal_comma


def _check_header(text: Text, layout: Layout, head: list[list[str]]) -> None:
    """Refuse a header that may be data, or whose names may stand over the wrong columns."""
    names, where = text.names, f"In {text.path}, the header on line {text.header_line:,}"
    first = [names[column] for column in layout.numbers[:200]]
    numbered = not names_ids(names[0]) and not kinds(first)[1].any()
    if numbered and any(map(FRACTION.fullmatch, first)):
        raise InputError(f"{where} holds values, such as {first[0]!r}. Add a header that names each column.")
    if numbered and first[0]:
        notice(f"{where} holds numbers. If it is a row of values, add a header above it.")
    if not names[layout.numbers[-1]]:
        raise InputError(
            f"{where} has no name for a column of numbers. Name it or, if the names lie one column too far "
            "left, insert a cell before them."
        )
    if text.short_header and names[1] and names_ids(names[1]):
        over_words = kinds([row[1] for row in head])[1].any()
        if not over_words and not counts_rows([row[0] for row in head]):
            raise InputError(
                f"{where} starts with {names[1]!r}, but has one field fewer than the rows. Name each column."
            )


def _describing_rows(layout: Layout, head: list[list[str]]) -> int:
    """How many rows right under the header hold words, such as the samples' classes."""
    for count, row in enumerate(head):
        numeric, wordy = kinds([row[column] for column in layout.numbers.tolist()])
        if numeric.any() or 2 * wordy.sum() <= len(wordy) or len(wordy) < 2:
            return count
    return 0


def read_table(
    text: Text, parsing: Parsing, described: int | None = None, describing: int | None = None
) -> Grid:
    """If the format says so, the first `described` columns and `describing` rows are not values."""
    head = {at: row for at, cells in text.head.items() if (row := text.fitted(cells, at))}
    if not head:
        raise InputError(f"{text.path} has a header but no rows. Download or save it again.")
    layout = Layout.of(text.path, text.names, list(head.values()), described)
    if describing is None:
        _check_header(text, layout, list(head.values()))
        describing = 0 if layout.signals else _describing_rows(layout, list(head.values()))
    number, above = text.header_line, list[list[str]]()
    while len(above) < describing and (line := next(text.lines, None)) is not None:
        number += 1
        above += _rows(text, [line], number).values()
    cells, place = _number_cells(layout, {at: row for at, row in head.items() if at > number})
    decimal_comma = _decimal_comma(text, layout, cells, place)
    # The first rows of a wide file are millions of strings.
    del head, cells, place
    text.head.clear()

    builder, runs = GridBuilder(layout, parsing), text.runs(CHUNK_CHARACTERS)

    def read_batch() -> list[str]:
        # By size and not by count, since one line of a wide table is many chunks long.
        batch: list[str] = []
        while sum(map(len, batch)) < BATCH_CHARACTERS and (run := next(runs, None)) is not None:
            batch.append(run)
        return batch

    ahead = read_batch()
    is_large = sum(map(len, ahead)) >= BATCH_CHARACTERS
    is_text_file = text.path.is_file() and text.path.suffix.lower() not in excel.SUFFIXES
    if is_large and is_text_file and not parsing.scratch:
        column_count = len(layout.signals.samples if layout.signals else layout.numbers)
        check_text_fits_memory(text.path, column_count * np.float32().itemsize)
    while batch := ahead:
        # The next batch is read while this one is parsed.
        jobs: list[Callable[[], Any]] = [partial(_scan, text, layout, decimal_comma, run) for run in batch]
        results: list[Any] = spread(call, [read_batch, *jobs])
        ahead = results.pop(0)
        for run, (parsed, n_lines) in zip(batch, results, strict=True):
            if parsed is None:
                rows = _rows(text, run.split("\n")[:-1], number + 1)
                parsed, decimal_comma = _parse_cells(text, layout, decimal_comma, rows, number)
            numbers, texts, invalid_cells = parsed
            builder.add(numbers, texts, invalid_cells, number)
            number += n_lines
    return builder.grid(header_rows=above)
