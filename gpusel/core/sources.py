"""Opening the user's array, wherever it lies, as a Matrix."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from gpusel.core.device import CPU, Device, as_numpy, cpu_within, on_gpu
from gpusel.core.matrix import Block, Matrix, Resident, transposed
from gpusel.core.memory import free_memory
from gpusel_kernels.compiler import Array

SMALL_BYTES = 16 << 20
"""For a smaller matrix, asking how much memory is free would take a good part of the time."""
COPIED_BYTES = 128 << 20
"""Of a larger array in memory, a subset of the samples is not copied."""


class Sliced(Matrix):
    """Anything that can be sliced by columns: another memory order or type, or a sparse array."""

    def __init__(self, device: Device, source: Any, ids: Sequence[Any] | None) -> None:
        super().__init__(device, (1, source.shape[0], source.shape[1]), ids)
        self.source, self.dtype = source, held_as(source)
        self.streams = device.name != "cpu" and not on_gpu(source)

    def _load(self, piece: Any) -> Array:
        piece = piece.compute() if hasattr(piece, "compute") else piece
        piece = piece.toarray() if scipy.sparse.issparse(piece) else piece
        if not (on_gpu(piece) and self.device.name == "cuda"):
            piece = as_numpy(piece)
        if piece.strides[0] < piece.strides[1]:
            return transposed(self.device, self.device.asarray(piece.T[None], self.dtype))
        return self.device.asarray(piece[None], self.dtype)

    def block(self, start: int, stop: int) -> Block:
        return Block(self.device.read_only(self._load(self.source[:, start:stop])), 0, start, stop)

    def estimate_gather_bytes(self, column_count: int) -> int:
        return np.dtype(self.dtype).itemsize * self.n_samples * column_count

    def _covering(self, distinct: np.ndarray) -> tuple[np.ndarray, Array]:
        """Ascending columns that include these, and their values."""
        return distinct, self._load(self.source[:, distinct])

    def holding(self, columns: Array) -> tuple[Array, Array]:
        wanted = self.device.to_host(columns)
        held, values = self._covering(np.unique(wanted.clip(0)))
        return values, self.device.asarray(np.where(wanted < 0, -1, np.searchsorted(held, wanted)))

    def gather(self, columns: Array) -> Array:
        values, places = self.holding(columns)
        return Resident(self.device, values).gather(places)


class Stored(Sliced):
    """A Zarr or Dask array. A chunk is decoded whole, so a few scattered columns cost as much as a pass."""

    def __init__(self, device: Device, source: Any, ids: Sequence[Any] | None) -> None:
        super().__init__(device, source, ids)
        self.streams = True
        self._chunk = chunk_width(source)
        self._lock = threading.Lock()
        self._expected: list[Array] = []
        self._held: tuple[np.ndarray, Array] = np.zeros(0, int), None

    def step(self, cost: int, least: int) -> int:
        """Whole chunks, if memory allows."""
        step = max(super().step(cost, least), min(self._chunk, self.device.batch_bytes // cost))
        return step - step % self._chunk or step

    def expect(self, columns: Array) -> None:
        self._expected.append(columns)

    def _read(self, distinct: np.ndarray) -> Array:
        return super()._covering(distinct)[1]

    def _covering(self, distinct: np.ndarray) -> tuple[np.ndarray, Array]:
        with self._lock:
            if self._expected:
                hints = [self.device.to_host(columns).ravel() for columns in self._expected]
                union, self._expected = np.unique(np.concatenate([distinct, *hints]).clip(0)), []
                size = len(union) * self.n_samples * np.dtype(self.dtype).itemsize
                if size <= self.device.batch_bytes and not np.isin(union, self._held[0]).all():
                    self._held = distinct[:0], None
                    self._held = union, self._read(union)
            held = self._held
        return held if np.isin(distinct, held[0]).all() else (distinct, self._read(distinct))


@dataclass(frozen=True, eq=False)
class SomeRows:
    """Rows of a NumPy array, which are picked anew from each block of columns."""

    values: np.ndarray
    kept: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.kept), self.values.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def rows(self, which: Any) -> "SomeRows":
        return SomeRows(self.values, self.kept[which])

    def __getitem__(self, key: tuple[Any, Any]) -> np.ndarray:
        return self.values[:, key[1]][self.kept[key[0]]]


def only_rows(source: Any, rows: np.ndarray) -> Any:
    if isinstance(source, np.ndarray) and source.nbytes > COPIED_BYTES:
        return SomeRows(source, rows)
    return source.rows(rows) if hasattr(source, "rows") else source[rows, :]


def held_as(source: Any) -> str:
    return "float32" if np.can_cast(source.dtype, np.float32) else "float64"


def size_of(source: Any) -> int:
    """The bytes that a two-dimensional array takes as a matrix."""
    return source.shape[0] * source.shape[1] * np.dtype(held_as(source)).itemsize


def is_stored(source: Any) -> bool:
    return hasattr(source, "chunks")


def chunk_width(source: Any) -> int:
    return (getattr(source, "chunksize", None) or getattr(source, "chunks", None) or (1, 1))[1]


def sized_for(device: Device, source: Any) -> Device:
    large = device is CPU and size_of(source) > SMALL_BYTES
    return cpu_within(free_memory(), is_stored(source)) if large else device


def open_matrix(device: Device, source: Any, ids: Sequence[Any] | None) -> Matrix:
    """The fastest view of a two-dimensional array that does not copy it on the host."""
    device = sized_for(device, source)
    matrix = (Stored if is_stored(source) else Sliced)(device, source, ids)
    native = on_gpu(source) if device.name == "cuda" else isinstance(source, np.ndarray)
    if native and source.flags.c_contiguous and source.dtype == matrix.dtype:
        return Resident(device, device.asarray(source[None]), matrix)
    if not device.can_hold(size_of(source)):
        return matrix
    if is_stored(source):
        return Resident(device, device.contiguous(matrix.samples(slice(None))), matrix)
    return Resident(device, matrix.block(0, matrix.n_features).values, matrix)
