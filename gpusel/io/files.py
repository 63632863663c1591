"""Opening files, and the limits on their size."""

import csv
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import IncrementalNewlineDecoder
from itertools import chain
from os import PathLike
from pathlib import Path

from gpusel.core.errors import InputError
from gpusel.core.memory import free_memory
from gpusel.io.compression import get_content_suffix, read_blocks
from gpusel.io.encoding import decode_blocks
from gpusel.io.signatures import HEADER_BYTES, check_signature

File = str | PathLike[str]

MOST_SAMPLES = 1_000_000
MOST_FEATURES = 10_000_000
MOST_VALUES = 1 << 34
LONGEST_LINE = 1 << 28
MOST_TEXT = 1 << 37
MOST_UNPACKED = 1 << 33
"""Bytes, for the formats whose libraries unpack a file in memory."""

GEO_START = re.compile(r'"?(?i:!(series|sample|platform|dataset)_|\^[a-z]+\s|#ID(_REF)? =)')
CONVERT_REMEDY = (
    "Stream it into a store with `gpusel convert MATRIX OUT.zarr` (gpusel.convert in Python), and give the "
    "store in its place."
)


def check_shape(path: Path, rows: int, columns: int) -> None:
    if (
        max(rows, columns) > MOST_FEATURES
        or min(rows, columns) > MOST_SAMPLES
        or rows * columns > MOST_VALUES
    ):
        raise InputError(
            f"{path} has at least {rows:,} rows and {columns:,} columns, past the limit of {MOST_SAMPLES:,} "
            f"samples, {MOST_FEATURES:,} features and {MOST_VALUES:,} values. Split or filter it."
        )


def check_unpacked(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path} unpacks to more than the limit of {limit:,} bytes. Split or filter it.")


def check_memory(path: Path, byte_count: int, remedy: str = CONVERT_REMEDY) -> None:
    """Refuse to allocate `byte_count` bytes for the matrix in `path` if they are not available."""
    if byte_count > (available_bytes := free_memory()):
        raise InputError(
            f"{path} does not fit in memory: it needs at least {byte_count / 1e9:.3g} GB more, and "
            f"{available_bytes / 1e9:.3g} GB are available. {remedy}"
        )


def check_text_fits_memory(path: Path, bytes_per_line: int) -> None:
    """Count the lines of a text matrix only for as long as their extrapolated total does not fit."""
    max_line_count, file_size, line_count = free_memory() // bytes_per_line, path.stat().st_size, 0
    with closing(read_blocks(path)) as blocks:
        for block, consumed_bytes in blocks:
            line_count += block.count(b"\n")
            if line_count > max_line_count:
                check_memory(path, line_count * bytes_per_line)
            if (line_count + 1) * file_size <= max_line_count * consumed_bytes:
                return


class Lines:
    """A text file's lines, without their ends. What is left of them can also be had in bulk."""

    def __init__(self, path: Path, blocks: Iterator[str]) -> None:
        first_block = next(blocks, "")
        blocks = chain([first_block], blocks)
        self.is_geo = bool(GEO_START.match(first_block))
        if self.is_geo and "\n" in first_block.rstrip():
            # GEO copies the submitters' carriage returns into its cells, where they end no line.
            blocks = (block.replace("\r\n", "\n").replace("\r", " ") for block in blocks)
        else:
            blocks = map(IncrementalNewlineDecoder(None, translate=True).decode, blocks)
        self.path, self.size = path, 0
        self._blocks, self._buffer, self._offset = filter(None, blocks), "", 0
        self.first = self._held = self._read_line()

    def _fill_buffer(self) -> bool:
        """Return whether any text is left."""
        if self._offset >= len(self._buffer):
            self._buffer, self._offset = next(self._blocks, ""), 0
        return bool(self._buffer)

    def _read_line(self) -> str:
        """The rest of the current line, with its end."""
        parts, length, end = [], 0, 0
        while not end and self._fill_buffer():
            end = self._buffer.find("\n", self._offset) + 1
            parts.append(part := self._buffer[self._offset : end or None])
            self._offset += len(part)
            if (length := length + len(part)) > LONGEST_LINE:
                raise InputError(
                    f"In {self.path}, the line at character {self.size:,} is longer than the limit of "
                    f"{LONGEST_LINE:,} characters. Check that the file is a table, with one row a line."
                )
        self.size += length
        check_unpacked(self.path, self.size, MOST_TEXT)
        return "".join(parts)

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        line, self._held = self._held or self._read_line(), ""
        if not line:
            raise StopIteration
        return line.rstrip("\n")

    def runs(self, size: int) -> Iterator[str]:
        """Whole lines with their ends, about `size` characters at a time."""
        while self._fill_buffer():
            run = self._buffer[self._offset : self._offset + size]
            self._offset += len(run)
            self.size += len(run)
            run += self._read_line()
            yield run if run.endswith("\n") else run + "\n"


@contextmanager
def text_lines(path: Path) -> Iterator[Lines]:
    with closing(read_blocks(path)) as reader:
        blocks = (block for block, _ in reader)
        check_signature(path, first_block := next(blocks, b""))
        try:
            yield Lines(path, decode_blocks(path, chain([first_block], blocks)))
        except csv.Error as error:
            raise InputError(f"Cannot read {path}: {error}.") from error


@contextmanager
def read_as(path: Path, kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise anything at all on a damaged file."""
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not header:
        raise InputError(f"{path} is empty. Download or save it again.")
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        check_signature(path, header, suffix := get_content_suffix(path))
        cause = str(error).partition("\n")[0] or type(error).__name__
        remedy = (
            "If it is truncated, download or save it again; if not, correct its extension."
            if suffix in (path.suffix.lower(), ".rds")
            else "Decompress it first: only text and .rds files are read compressed."
        )
        raise InputError(f"Cannot read {path} as {kind} ({cause}). {remedy}") from error
