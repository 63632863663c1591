"""Uncompressed matrices on disk, of which only the wanted part is read.

Plain reads, because the pages of a memory map count as the process's memory.
"""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.core.errors import InputError

PIECE_BYTES = 4 << 20
"""The most that is read at once, unless one line is longer."""
GAP_BYTES = 16 << 10
"""Reading past this much costs about as much as asking again."""
CROSSWISE_BYTES = 64 << 20
"""A block that takes a little of every line is worth reading only if it is this large."""


def lines_per_piece(length: int, dtype: Any) -> int:
    return max(PIECE_BYTES // (length * np.dtype(dtype).itemsize), 1)


@dataclass(frozen=True)
class Raw:
    """Equally long lines of numbers, one after another in a file."""

    path: Path
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    per_piece: int
    offset: int = 0

    def locate(self, piece: int) -> tuple[Path, int]:
        """The file and the byte at which a piece starts."""
        return self.path, self.offset + piece * self.per_piece * self.shape[1] * self.dtype.itemsize

    def damaged(self, file: Path) -> InputError:
        return InputError(f"{file} is missing or truncated. Copy or save it again.")

    def read(self, lines: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with these positions of these lines."""
        length, size = self.shape[1], self.dtype.itemsize
        low, high = int(positions.min()), int(positions.max()) + 1
        if (length - (high - low)) * size <= GAP_BYTES:
            low, high = 0, length
        within = None if np.array_equal(positions, np.arange(low, high)) else positions - low
        steps, pieces = np.diff(lines), lines // self.per_piece
        apart = (steps < 1) | ((steps * length - (high - low)) * size > GAP_BYTES) | (np.diff(pieces) != 0)
        runs = pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(lines)])
        as_stored = within is None and out.flags.c_contiguous and out.dtype == self.dtype
        for piece, own in groupby(runs, lambda run: int(pieces[run[0]])):
            path, start = self.locate(piece)
            try:
                file = path.open("rb")
            except FileNotFoundError:
                raise self.damaged(path) from None
            with file, np.errstate(over="ignore"):
                for a, b in own:
                    first = int(lines[a])
                    count = int(lines[b - 1]) - first + 1
                    direct = as_stored and count == b - a
                    run = out[a:b] if direct else np.empty((count, high - low), self.dtype)
                    file.seek(start + (first % self.per_piece * length + low) * size)
                    if file.readinto(run.view(np.uint8).data) != run.nbytes:
                        raise self.damaged(path)
                    if not direct:
                        run = run if count == b - a else run[lines[a:b] - first]
                        out[a:b] = run if within is None else run.take(within, axis=1)


@dataclass(frozen=True, eq=False)
class DiskArray:
    """Some rows and columns of a `Raw`, in any order. `[:, columns]` reads; `[rows, :]` stays on disk."""

    raw: Raw
    lines: np.ndarray
    positions: np.ndarray
    by_column: bool = False
    """Whether each line is a column."""
    ndim = 2

    @classmethod
    def of(cls, raw: Raw) -> "DiskArray":
        return cls(raw, np.arange(raw.shape[0]), np.arange(raw.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        counts = len(self.lines), len(self.positions)
        return counts[::-1] if self.by_column else counts

    @property
    def size(self) -> int:
        return len(self.lines) * len(self.positions)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.raw.dtype

    @property
    def chunks(self) -> tuple[int, int]:
        """The shape of a block that is efficient to read."""
        n, p = self.shape
        crosswise = max(CROSSWISE_BYTES // (max(n, 1) * self.dtype.itemsize), 1)
        return n, min(self.raw.per_piece if self.by_column else crosswise, p)

    @property
    def T(self) -> "DiskArray":
        return replace(self, by_column=not self.by_column)

    def rows(self, which: Any) -> "DiskArray":
        """Only these rows, still on disk."""
        if self.by_column:
            return replace(self, positions=self.positions[which].reshape(-1))
        return replace(self, lines=self.lines[which].reshape(-1))

    def columns(self, which: Any) -> "DiskArray":
        return self.T.rows(which).T

    def fill(self, out: np.ndarray) -> np.ndarray:
        if self.size:
            self.raw.read(self.lines, self.positions, out.T if self.by_column else out)
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.fill(np.empty(self.shape, dtype or self.dtype, "F" if self.by_column else "C"))

    def __getitem__(self, key: tuple[Any, Any]) -> Any:
        rows, columns = key
        if np.ndim(rows) == 1 and isinstance(columns, slice) and columns == slice(None):
            return self.rows(rows)
        values = np.asarray(self.rows(rows).columns(columns))
        return values[tuple(0 if np.isscalar(index) else slice(None) for index in key)]

    def __reduce__(self) -> tuple[Any, ...]:
        # Steps are nearly all 1, so a million positions take a few kilobytes.
        steps = (np.diff(kept, prepend=0).astype("<i4") for kept in (self.lines, self.positions))
        return _unpickled, (self.raw, [zlib.compress(own.tobytes()) for own in steps], self.by_column)


def _unpickled(raw: Raw, steps: list[bytes], by_column: bool) -> DiskArray:
    lines, positions = (np.frombuffer(zlib.decompress(own), "<i4").cumsum(dtype=np.int64) for own in steps)
    return DiskArray(raw, lines, positions, by_column)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror or error}. Choose a writable folder with room for "
            "twice the matrix."
        ) from error


class Spill:
    """Runs of rows that would not fit in memory, kept in a file in the folder `scratch`."""

    def __init__(self, scratch: Path, runs: Iterable[np.ndarray] = ()) -> None:
        with writing(scratch.parent), tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
            self.path = Path(file.name)
        self.ends = [0]
        for run in runs:
            self.append(run)

    def append(self, run: np.ndarray) -> None:
        with writing(self.path.parent.parent), self.path.open("ab") as file:
            file.write(run.tobytes())
        self.ends.append(self.ends[-1] + len(run))
        self.length, self.dtype = run.shape[1], run.dtype

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each run, writable in place."""
        for start, stop in pairwise(dict.fromkeys(self.ends)):
            offset = start * self.length * self.dtype.itemsize
            yield np.memmap(self.path, self.dtype, "r+", offset, (stop - start, self.length))

    def array(self) -> DiskArray:
        shape = self.ends[-1], self.length
        return DiskArray.of(Raw(self.path, shape, self.dtype, lines_per_piece(self.length, self.dtype)))
