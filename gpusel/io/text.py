"""Finding the table in lines of text: its separator, its header and where it ends."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path
from statistics import median_high

from gpusel.core.errors import InputError
from gpusel.core.progress import notice
from gpusel.io.cells import COMMA_NUMBER, NUMBER_LIKE
from gpusel.io.files import Lines, check_shape
from gpusel.io.names import ANNOTATION, plain

HEAD_LINES = 200
HEAD_CHARACTERS = 1 << 20
MOST_PREAMBLE_LINES = 1_000_000
TITLE_LINES = 12

BLANK = re.compile(r'[\s,;|"]*')
# QIIME's tables have a header that starts with "#SampleID" or "#OTU ID".
COMMENT = re.compile(r'(?i)\s*"?(?!#(sample|otu|feature)?[ _-]?id"?[\t,;])[#!^]')
QUOTED = re.compile(r'"[^"]*"')
# Illumina's files have sections in brackets, and GEO's platform files have marks around the table.
TABLE_START = re.compile(r'(?i)"?(\[(data|assay|probes|[\w ]+ profile)\]|!\w+_table_begin)[\s,;"]*')
TABLE_END = re.compile(r'(?i)"?(\[[a-z_ ]+\]|!\w+_table_end)[\s,;"]*')


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def extent(cells: list[str]) -> int:
    """How many cells there are, not counting empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _is_content(line: str) -> bool:
    return not (BLANK.fullmatch(line) or COMMENT.match(line))


def _has_numbers(cells: list[str]) -> bool:
    return any(re.match(NUMBER_LIKE, cell) for cell in cells[1:200])


def _head(path: Path, lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    count, size = 0, 0
    for line in lines:
        head.append(line)
        if "\0" in line:
            raise InputError(
                f"{path} holds NUL characters, so it is damaged or not text. Download or save it again."
            )
        if _is_content(line):
            count, size = count + 1, size + min(len(line), HEAD_CHARACTERS // 3 + 1)
        if count >= HEAD_LINES or size >= HEAD_CHARACTERS or len(head) > MOST_PREAMBLE_LINES:
            break
    return head


def separator_of(lines: list[str]) -> str:
    """The one that cuts most of the text into equally many fields."""
    bare = [QUOTED.sub("q", line) for line in lines]
    steadiness = {}
    for separator in "\t;,|":
        weights: Counter[int] = Counter()
        for line in bare:
            weights[line.count(separator)] += len(line)
        if 2 * weights.pop(0, 0) < sum(map(len, bare)):
            steadiness[separator] = max(weights.values())
    best = max(steadiness, key=lambda separator: steadiness[separator], default=" ")
    # Between spaces, commas may be decimal marks.
    words = (word for line in bare for word in line.split() if "," in word)
    spaced = all(" " in line.strip() for line in bare[-3:])
    return " " if best == "," and spaced and all(map(COMMA_NUMBER.fullmatch, words)) else best


def _header_among(rows: dict[int, list[str]], comments: dict[int, list[str]], wanted: str | None) -> int:
    """The first line that is about as full as the rows. Both maps go from line to cells."""
    lines = list(rows)
    filled = {at: len(cells) - cells.count("") for at, cells in rows.items()}
    usual, width = median_high(filled.values()), median_high(map(extent, rows.values()))
    full = [at for at in lines if extent(rows[at]) > 1 and 2 * filled[at] >= usual] or lines
    while len(full) > 2:
        # A title of several cells or a row of group names, unless it is R's short header.
        upper, below = rows[full[0]], rows[full[1]][: extent(rows[full[1]])]
        if extent(upper) >= width and (plain(below[0]) not in ANNOTATION or plain(upper[0]) in ANNOTATION):
            break
        if _has_numbers(below) or len(set(below)) < len(below) or not _has_numbers(rows[full[-1]]):
            break
        full.pop(0)
    header = full[0]
    above = comments.get(header - 1, [])
    commented = extent(above) == extent(rows[header])
    if wanted is not None:
        key = plain(wanted)
        naming = [at for at in lines if key in map(plain, rows[at][:HEAD_LINES])]
        if header in naming:
            return header
        if commented and key in map(plain, above):
            return header - 1
        if len(naming) == 1 and naming[0] in lines[:TITLE_LINES]:
            at = naming[0]
            # A class can be mistaken for a column's name, so what lies above must look like a title.
            titled = at - 1 not in rows or all(filled[line] < filled[at] for line in lines if line < at)
            if titled and extent(rows[at]) >= width - 1:
                return at
    return header - 1 if commented and _has_numbers(rows[header]) and not _has_numbers(above) else header


class Text:
    """A table in `lines`, the first of which is line `start` of the file.

    `wanted` is the name of a column, which helps to tell the header from a title. With `headed`, the
    first line is known to be the header.
    """

    def __init__(
        self,
        path: Path,
        lines: Iterator[str],
        start: int = 1,
        wanted: str | None = None,
        headed: bool = False,
    ) -> None:
        head = _head(path, lines)
        mark = next((at for at, line in enumerate(head) if TABLE_START.fullmatch(line)), None)
        if mark is not None:
            lines = takewhile(lambda line: not TABLE_END.fullmatch(line), chain(head[mark + 1 :], lines))
            head, start, headed = _head(path, lines), start + mark + 1, True
        content = {at: line for at, line in enumerate(head) if _is_content(line)}
        if not content:
            raise InputError(f"{path} is empty: it has no header and no rows. Download or save it again.")
        self.path = path
        self.separator = separator_of(list(content.values()))
        check_shape(path, 1, max(line.count(self.separator) for line in content.values()))
        rows = {at: self._stripped(line) for at, line in content.items()}
        comments = {
            at: self._stripped(head[at]) for at in (at - 1 for at in rows) if at >= 0 and at not in rows
        }
        header = next(iter(rows)) if headed else _header_among(rows, comments, wanted)
        self.header_line = start + header
        self.head = {start + at: cells for at, cells in rows.items() if at > header}
        """The first rows, by line number."""
        if not self.head:
            raise InputError(
                f"{path} has a header but no rows. If it is truncated, download or save it again."
            )
        if titles := [head[at] for at in rows if at < header]:
            notice(f"In {path}, the header is line {self.header_line}, below {titles[0][:60].strip()!r}.")
        names = rows.get(header) or [comments[header][0].lstrip("# "), *comments[header][1:]]
        self._name_columns(names)
        self._held, self._unread = iter(head[header + 1 :]), lines
        self.lines = chain(self._held, lines)
        """All lines below the header."""

    def _stripped(self, line: str) -> list[str]:
        return list(map(str.strip, split(line, self.separator)))

    def _name_columns(self, header: list[str]) -> None:
        count = Counter(map(len, self.head.values())).most_common(1)[0][0]
        used = max(extent(cells) for cells in self.head.values() if len(cells) == count)
        named = extent(header)
        self.short_header = used == named + 1 and count > len(header)
        """R's write.table gives the column of row names no field in the header."""
        self.names = ["", *header[:named]] if self.short_header else header[: max(named, used)]

    def fitted(self, cells: list[str], line: int) -> list[str] | None:
        """A row's cells, one for each name; None for a blank or a comment."""
        used, width = extent(cells), len(self.names)
        if not used or (cells[0].lstrip().startswith("#") and (len(cells) != width or used == 1)):
            return None
        if len(cells) < width or used > width:
            raise InputError(
                f"In {self.path}, line {line:,}, row {cells[0][:40].strip()!r} has {len(cells):,} fields, "
                f"but the header on line {self.header_line:,} calls for {width:,}. Mend or remove that line, "
                "or a line break within a cell; if the file is truncated, download it again."
            )
        return cells[:width]

    def runs(self, size: int) -> Iterator[str]:
        """What is left of `lines`, with their ends, about `size` characters at a time."""
        run, length = [], 0
        for line in self._held if isinstance(self._unread, Lines) else self.lines:
            run.append(line)
            length += len(line) + 1
            if length >= size:
                yield "\n".join([*run, ""])
                run, length = [], 0
        if run:
            yield "\n".join([*run, ""])
        if isinstance(self._unread, Lines):
            yield from self._unread.runs(size)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. A quoted cell may span lines."""
        lines = ((line.strip() if self.separator == " " else line) + "\n" for line in self.lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        last = 0
        for cells in reader:
            line, last = self.header_line + last + 1, reader.line_num
            if self.header_line + last > line and any(
                cell.count(self.separator) >= len(self.names) - 1 and cell.endswith("\n") for cell in cells
            ):
                raise InputError(
                    f"In {self.path}, line {line:,} opens a quote that is never closed. Close it."
                )
            yield line, cells
