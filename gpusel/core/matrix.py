"""The wide matrix, which methods see only as blocks of columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.core.device import Device
from gpusel_kernels import layout
from gpusel_kernels.compiler import Array

if TYPE_CHECKING:
    from gpusel.core.cluster import Workers

Span = tuple[int, int]

EFFICIENT_WIDTH = 512
"""Narrower blocks spend their time in Python, so they are used only if memory is short."""


@dataclass(frozen=True)
class Block:
    """Features `start` to `stop` of a matrix: the columns of `values` from `first` on.

    `values` is C-ordered, S × samples × columns. S is 1 if all training sets share the features, else
    each set has its own. It may be wider than the block, since a slice would cost kernels their speed.
    """

    values: Array
    first: int
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    @property
    def view(self) -> Array:
        return self.values[:, :, self.first : self.first + self.width]


def transposed(device: Device, values: Array) -> Array:
    """A C-ordered copy of an S × a × b array as S × b × a."""
    count, a, b = values.shape
    out = device.empty((count, b, a), values.dtype)
    device.launch(layout.transpose, count * a * b // 65_536, device.read_only(values), out)
    return out


def positions(device: Device, n_sets: int, size: int) -> Array:
    """0 … size − 1 for each set."""
    order = device.empty((n_sets, size), "int64")
    order[...] = device.arange(size)
    return order


def rows_of(device: Device, array: Array, which: np.ndarray) -> Array:
    """The part of a per-set array for the sets at positions `which`; a shared one, of length 1, stays."""
    if array.shape[0] == 1:
        return array
    if np.array_equal(which, which[0] + np.arange(len(which))):
        return array[int(which[0]) : int(which[-1]) + 1, ...]
    return device.xp.take(array, device.asarray(which), axis=0)


def _width(device: Device, cost: int, least: int) -> int:
    return max(device.block_bytes // cost, min(EFFICIENT_WIDTH, device.batch_bytes // (4 * cost)), least)


class Matrix(ABC):
    """Samples × features, float32 or float64, with NaN for missing values."""

    parent: "Matrix | None" = None
    """What this matrix is a view of."""
    streams = False
    """Whether a block has to be read from a disk or copied to the device."""
    workers: "Workers | None" = None
    """A cluster on which every worker can see the whole matrix."""

    def __init__(self, device: Device, shape: tuple[int, int, int], ids: Sequence[Any] | None) -> None:
        self.device = device
        self.n_copies, self.n_samples, self.n_features = shape
        self.ids = ids
        self._remembered: dict[object, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_remembered": {}}

    @property
    def root(self) -> "Matrix":
        """The matrix beneath all views."""
        return self if self.parent is None else self.parent.root

    @abstractmethod
    def block(self, start: int, stop: int) -> Block: ...

    @abstractmethod
    def gather(self, columns: Array) -> Array:
        """T × samples × k values for T × k column positions; NaN where a position is −1."""

    def holding(self, columns: Array) -> tuple[Array, Array | None]:
        """Values that include these T × k columns, and where they lie there; None if in that very order."""
        return self.gather(columns), None

    def expect(self, columns: Array) -> None:
        """A hint that these columns are about to be gathered, perhaps a few at a time."""
        if self.parent is not None:
            self.parent.expect(columns)

    def name(self, column: int, copy: int = 0) -> str:
        return f"column {column}" if self.ids is None else f"feature {str(self.ids[column])!r}"

    def of_sets(self, which: np.ndarray) -> "Matrix":
        """The matrix for the training sets at positions `which`."""
        return self

    def remembered[Result](self, compute: Callable[["Matrix"], Result], key: Hashable = None) -> Result:
        """`compute(self)`, done once for all the batches that share this matrix."""
        key = key or compute
        if key not in self._remembered:
            self._remembered[key] = compute(self)
        return self._remembered[key]

    def samples(self, rows: slice) -> Array:
        """S × rows × features: whole samples, for the few steps that need them."""
        return self.map_columns(lambda block: block.view[:, rows, :])

    def bytes_per_column(self) -> int:
        """The temporary memory that making a block takes."""
        return 4 * self.n_copies * self.n_samples

    def estimate_gather_bytes(self, column_count: int) -> int:
        """The size of one set's `gather`. A view may compute in float64."""
        return 8 * self.n_samples * column_count

    def cached(self) -> "Matrix":
        """The same matrix, held on the device if that is affordable, for a method with many passes."""
        if self.n_features * self.bytes_per_column() > self.device.batch_bytes:
            return self
        return Resident(self.device, self.block(0, self.n_features).values, self)

    def step(self, cost: int, least: int) -> int:
        """The width of a block, if a column takes `cost` bytes."""
        return _width(self.device, cost, least) if self.parent is None else self.parent.step(cost, least)

    def by_ranges[Result](self, work: Callable[[Span], Result]) -> Iterable[Result]:
        """`work` on ranges of columns that cover the matrix, in order, each where those columns are."""
        return [work((0, self.n_features))] if self.parent is None else self.parent.by_ranges(work)

    def _spans(self, within: Span, work_bytes: int, least: int) -> list[Span]:
        cost, (first, stop) = self.bytes_per_column() + work_bytes, within
        step = self.step(cost, least) if cost else stop - first
        return [(start, min(start + step, stop)) for start in range(first, stop, step)]

    def _blocks(self, spans: list[Span]) -> Iterator[Block]:
        if self.root.streams and len(spans) > 1:
            return self.device.ahead(lambda span: self.block(*span), spans)
        return (self.block(*span) for span in spans)

    def map_columns(self, function: Callable[[Block], Array], work_bytes: int = 0) -> Array:
        """Join `function`'s results, whose last axis is the block's columns.

        `work_bytes` is the temporary memory that `function` needs for each column. `function` may run on
        another machine, so it must only return its result.
        """
        first, *others = self.by_ranges(partial(self._map_columns, function, work_bytes))
        return self.device.xp.concat([first, *others], axis=-1) if others else first

    def _map_columns(self, function: Callable[[Block], Array], work_bytes: int, within: Span) -> Array:
        spans, (first, stop) = self._spans(within, work_bytes, 16), within
        head = function(self.block(*spans[0]))
        if len(spans) == 1:
            return head
        out = self.device.empty((*head.shape[:-1], stop - first), head.dtype)
        out[..., : spans[0][1] - first] = head

        def store(block: Block) -> None:
            out[..., block.start - first : block.stop - first] = function(block)

        if self.device.concurrency() > 1:
            # One thread computes while another waits for its block.
            self.device.map(lambda span: store(self.block(*span)), spans[1:])
        else:
            for block in self._blocks(spans[1:]):
                store(block)
        return out

    def sum_blocks(self, function: Callable[[Block], Array], work_bytes: int = 0) -> Array:
        """Add up `function`'s results, each of which may be as large as samples × samples."""
        return reduce(iadd, self.by_ranges(partial(self._sum_blocks, function, work_bytes)))

    def _sum_blocks(self, function: Callable[[Block], Array], work_bytes: int, within: Span) -> Array:
        def sum_stream(blocks: Iterator[Block]) -> Array:
            return reduce(iadd, map(function, blocks))

        # Blocks narrower than this would spend more on adding up than on computing.
        return reduce(iadd, self.map_block_streams(sum_stream, within, work_bytes, 2 * self.n_samples))

    def map_block_streams[Result](
        self, function: Callable[[Iterator[Block]], Result], span: Span, work_bytes: int, min_width: int = 16
    ) -> list[Result]:
        """Deal the blocks of `span` to one stream for each thread, and return `function` of each stream."""
        spans = self._spans(span, work_bytes, min_width)
        count = min(self.device.concurrency(), len(spans))
        return self.device.map(lambda index: function(self._blocks(spans[index::count])), range(count))

    def spread[Result](self, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterator[Result]:
        """`function` of each job, in order: on the matrix's cluster if it has one."""
        root = self.root
        if root.workers is None:
            return map(function, jobs)
        return root.workers.map(root, function, jobs, root.workers.device_name)

    def get_job_device_name(self) -> str:
        """The device on which `spread` runs its jobs."""
        workers = self.root.workers
        return self.device.name if workers is None else workers.device_name

    def n_workers(self) -> int:
        """How many jobs `spread` works on at once."""
        workers = self.root.workers
        return 1 if workers is None else workers.count()


class Resident(Matrix):
    """A C-ordered array in the device's memory."""

    def __init__(self, device: Device, values: Array, like: Matrix | None = None) -> None:
        """The features are those of `like`."""
        super().__init__(device, values.shape, None if like is None else like.ids)
        self.values = device.read_only(values)
        self._name: Callable[[int, int], str] = super().name if like is None else like.name

    def name(self, column: int, copy: int = 0) -> str:
        return self._name(column, copy)

    def bytes_per_column(self) -> int:
        return 0

    def estimate_gather_bytes(self, column_count: int) -> int:
        is_float32 = self.values.dtype == self.device.xp.float32
        return (4 if is_float32 else 8) * self.n_samples * column_count

    def cached(self) -> Matrix:
        return self

    def of_sets(self, which: np.ndarray) -> Matrix:
        if self.n_copies == 1:
            return self
        part = Resident(self.device, rows_of(self.device, self.values, which), self)
        part._name = lambda column, copy: self.name(column, int(which[copy]))
        return part

    def block(self, start: int, stop: int) -> Block:
        return Block(self.values, start, start, stop)

    def holding(self, columns: Array) -> tuple[Array, Array]:
        return self.values, columns

    def gather(self, columns: Array) -> Array:
        count, k = columns.shape
        out = self.device.empty((count, self.n_samples, k), self.values.dtype)
        jobs = count * self.n_samples * k // 16_384
        self.device.launch(layout.gather_columns, jobs, self.values, self.device.contiguous(columns), out)
        return out


class Columns(Matrix):
    """Each training set's own columns of a matrix, gathered block by block."""

    parent: Matrix

    def __init__(self, parent: Matrix, columns: Array) -> None:
        super().__init__(parent.device, (columns.shape[0], parent.n_samples, columns.shape[1]), None)
        self.parent, self.columns = parent, columns
        parent.expect(columns)

    def expect(self, columns: Array) -> None:
        """The parent already expects all of these."""

    def step(self, cost: int, least: int) -> int:
        return _width(self.device, cost, least)

    def by_ranges[Result](self, work: Callable[[Span], Result]) -> Iterable[Result]:
        return [work((0, self.n_features))]

    def name(self, column: int, copy: int = 0) -> str:
        return self.parent.name(int(self.columns[copy, column]), min(copy, self.parent.n_copies - 1))

    def of_sets(self, which: np.ndarray) -> Matrix:
        if self.n_copies == 1:
            return self
        return Columns(self.parent.of_sets(which), rows_of(self.device, self.columns, which))

    def block(self, start: int, stop: int) -> Block:
        return Block(self.device.read_only(self.parent.gather(self.columns[:, start:stop])), 0, start, stop)

    def gather(self, columns: Array) -> Array:
        own = self.device.xp.broadcast_to(self.columns, (columns.shape[0], self.n_features))
        return self.parent.gather(compose(self.device, own, columns))


def compose(device: Device, columns: Array | None, positions: Array) -> Array:
    """Turn positions among `columns` into columns of the whole matrix, keeping −1."""
    if columns is None:
        return positions
    xp = device.xp
    return xp.where(positions < 0, -1, device.take(columns, xp.where(positions < 0, 0, positions)))
