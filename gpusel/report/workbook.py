"""Tables as an Excel workbook, in which text stays text."""

import io
import math

import pandas as pd
import xlsxwriter

NAMING = "feature", "sample", "label", "predicted"
"""Columns that are text even if they hold numbers."""


def workbook(tables: dict[str, pd.DataFrame]) -> bytes:
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
        as_text, heading = (
            book.add_format({"num_format": "@"}),
            book.add_format({"num_format": "@", "bold": True}),
        )
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for at, (title, column) in enumerate(table.reset_index().items()):
                is_number = column.dtype.kind in "iuf" and title not in NAMING
                cells = column.tolist()
                longest = max(map(len, map(str, [title, *([] if is_number else cells[:200])])))
                sheet.set_column(at, at, min(max(longest + 3, 12), 60))
                sheet.write_string(0, at, str(title), heading)
                for row, cell in enumerate(cells, 1):
                    if is_number and math.isfinite(cell):
                        sheet.write_number(row, at, cell)
                    elif (text := str(cell)).startswith("<r>") and text.endswith("</r>"):
                        # XlsxWriter would take this for markup of its own.
                        sheet.write_rich_string(row, at, text[0], text[1], text[2:], as_text)
                    elif not (is_number and math.isnan(cell)):
                        sheet.write_string(row, at, text, as_text)
    return out.getvalue()
