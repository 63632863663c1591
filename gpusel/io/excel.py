"""Workbooks. A worksheet becomes lines of text, so that one set of rules finds its table."""

import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from gpusel.core.errors import InputError, some
from gpusel.core.progress import notice
from gpusel.io import files
from gpusel.io.names import find
from gpusel.io.text import TITLE_LINES

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first cell and of the last."""


def _field(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    text = " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in '",;|') else text


def _read_ods_merges(path: Path, sheet_name: str) -> Iterator[CellRange]:
    """python-calamine gives the merged ranges of every format but this one."""
    current_sheet, row, column = None, 0, 0

    def get_count(element: Any, attribute: str) -> int:
        return int(element.get(f"{ODS_TABLE}number-{attribute}", 1))

    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            match event, element.tag.removeprefix(ODS_TABLE):
                case "start", "table":
                    current_sheet, row = element.get(f"{ODS_TABLE}name"), 0
                case "end", "table-row":
                    row, column = row + get_count(element, "rows-repeated"), 0
                    element.clear()
                case "end", "table-cell" | "covered-table-cell":
                    height, width = get_count(element, "rows-spanned"), get_count(element, "columns-spanned")
                    if current_sheet == sheet_name and height * width > 1:
                        yield (row, column), (row + height - 1, column + width - 1)
                    column += get_count(element, "columns-repeated")


def _fill_merged_cells(rows: list[list[Any]], merges: list[CellRange]) -> None:
    """Give each cell of a merged range its value. Titles above the header stay in their first column."""
    spanning_rows = {row for (top, left), (bottom, right) in merges if right > left for row in (top, bottom)}
    plain_rows = (
        index for index, row in enumerate(rows) if index not in spanning_rows and len(row) - row.count("") > 1
    )
    header_index = next(plain_rows, 0)
    for (top, left), (bottom, right) in merges:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                stop = left + 1 if top < header_index else min(right + 1, len(row))
                row[left:stop] = [rows[top][left]] * (stop - left)


def worksheet_lines(path: Path, wanted: str | None = None) -> Iterator[str]:
    """The largest visible worksheet, among those with a column called `wanted` if any has one."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with files.read_as(path, "a workbook"):
        is_ods = path.suffix.lower() == ".ods"
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            files.check_unpacked(path, size, files.MOST_UNPACKED)
        with CalamineWorkbook.from_path(path) as book:
            hidden_names = [
                sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible
            ]
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=not is_ods)
                for name in book.sheet_names
                if name not in hidden_names
            ]
        sheets = [sheet for sheet in sheets if sheet.height]
        if hidden_names and not sheets:
            raise InputError(
                f"{path} has no visible data. Unhide one of the worksheets {some(hidden_names)}."
            )
        if not sheets:
            return iter([])

        def merit(sheet: Any) -> tuple[bool, int]:
            top = (str(cell) for row in sheet.to_python(nrows=TITLE_LINES) for cell in row)
            return wanted is not None and bool(find(top, wanted)), sheet.height * sheet.width

        chosen = max(sheets, key=merit)
        rows = chosen.to_python(skip_empty_area=False)
        _fill_merged_cells(
            rows, list(_read_ods_merges(path, chosen.name) if is_ods else chosen.merged_cell_ranges)
        )
    if hidden_names:
        notice(f"In {path}, the hidden worksheets {some(hidden_names)} are not read.")
    if len(sheets) > 1:
        notice(f"Of the {len(sheets)} worksheets in {path}, {chosen.name!r} is read.")
    return ("\t".join(map(_field, row)) for row in rows)
