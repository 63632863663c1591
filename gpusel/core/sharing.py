"""How a matrix is shared with a cluster: whole, for work spread by jobs, or in ranges of columns."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client, Future

from gpusel.core.cluster import Piece, Workers, ready
from gpusel.core.device import CPU, Device, on_gpu
from gpusel.core.device_choice import choose_device_name, is_gpu_worthwhile
from gpusel.core.gpu import Gpu, get_gpu_error
from gpusel.core.matrix import Block, Matrix, Span
from gpusel.core.progress import notice
from gpusel.core.sources import Stored, chunk_width, is_stored, open_matrix, size_of, sized_for
from gpusel_kernels.compiler import Array

WORKER_SHARE = 0.4
"""Of a worker's memory, the most that the whole matrix may take. Dask spills from 0.6."""
PIECES_PER_SHARE = 4


class ByColumns(Stored):
    """Passes run on the workers, each over its own columns. What is narrow comes back to this process."""

    def __init__(self, like: Matrix, source: Any, holders: Workers, spans: list[Span]) -> None:
        super().__init__(like.device, source, like.ids)
        self.holders, self.spans = holders, spans

    def by_ranges[Result](self, work: Callable[[Span], Result]) -> Iterable[Result]:
        # The work holds this process's arrays, and returns more, so it runs on the same kind of device.
        return self.holders.map(self, work, self.spans, self.device.name)

    def _read(self, distinct: np.ndarray) -> Array:
        def within(span: Span) -> np.ndarray:
            return distinct[slice(*np.searchsorted(distinct, span))]

        def gather(span: Span) -> Array:
            return self.gather(self.device.asarray(within(span)[None]))

        parts = self.holders.map(
            self, gather, [span for span in self.spans if len(within(span))], self.device.name
        )
        return self.device.contiguous(self.device.xp.concat(list(parts), axis=2))

    def block(self, start: int, stop: int) -> Block:
        return Block(self.device.read_only(self._read(np.arange(start, stop))), 0, start, stop)


def _spans(source: Any, count: int) -> list[Span]:
    """About `count` even ranges, of whole chunks if there are enough."""
    n_features = source.shape[1]
    chunk = chunk_width(source) if count * chunk_width(source) <= n_features else 1
    edges = np.unique(np.linspace(0, n_features, count + 1).astype(int) // chunk * chunk).tolist()
    return list(pairwise([*edges[:-1], n_features]))


def _choose_worker_device(client: Client, request: str | Device, source: Any, work: float) -> str:
    def is_worthwhile() -> bool:
        return on_gpu(source) or is_gpu_worthwhile(work, size_of(source), sum(client.nthreads().values()))

    def get_worker_error() -> str | None:
        errors = client.run(get_gpu_error).items()
        return next((f"on the worker at {address}, {error}" for address, error in errors if error), None)

    name = request.name if isinstance(request, Device) else request
    return choose_device_name(name, is_worthwhile, get_worker_error)


def share(client: Client, request: str | Device, source: Any, ids: Any, work: float) -> Matrix:
    """`open_matrix`, with its work, of about `work` values, done on the client's cluster.

    The workers' GPUs are used even if this process has none.
    """
    ready(client)
    worker_device = _choose_worker_device(client, request, source, work)
    device = Gpu() if worker_device == "cuda" and get_gpu_error() is None else CPU
    n_features, size = source.shape[1], size_of(source)
    limits = [worker["memory_limit"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()]
    room = WORKER_SHARE * min(filter(None, limits), default=np.inf)
    computed = hasattr(source, "dask")
    # An open HDF5 file cannot be pickled, while a Zarr store travels as its path.
    by_path = size > room and is_stored(source) and not computed and not hasattr(source, "file")

    def whole(values: Any) -> Workers:
        piece = Piece(values, ids, 0, n_features)
        return Workers(client, worker_device, source, lambda _: client.scatter(piece, hash=False))

    if size <= room:
        values = np.asarray(source) if is_stored(source) else source
        matrix = open_matrix(device, values, ids)
        matrix.workers = whole(values)
        return matrix
    like, threads = Stored(sized_for(device, source), source, ids), sum(client.nthreads().values())
    if by_path:
        matrix = ByColumns(like, source, whole(source), _spans(source, PIECES_PER_SHARE * threads))
        matrix.workers = matrix.holders
        return matrix
    spans = _spans(source, min(threads * -(-int(PIECES_PER_SHARE * size / room) // threads), n_features))

    def send(index: int) -> Future:
        start, stop = spans[index]
        values, about = source[:, start:stop], (None if ids is None else ids[start:stop], start, n_features)
        if computed:
            return client.submit(_named, client.compute(values), client.scatter([about], hash=False)[0])
        return client.scatter(Piece(values, *about), hash=False)

    if device.name != worker_device:
        notice("No worker can hold the matrix, and this process has no GPU, so the workers use their CPUs.")
    return ByColumns(like, source, Workers(client, device.name, source, send, spans), spans)


def _named(values: Any, about: tuple[Any, int, int]) -> Piece:
    return Piece(values, *about)
