"""Running a matrix's work on a Dask cluster.

Work is any function that refers to the matrix. It is pickled without the matrix, and on a worker it
finds that worker's piece in its place. So the values travel once, and no method knows of the cluster.
"""

import io
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker

from gpusel.core.device import Device, cpu_within
from gpusel.core.errors import InputError, held_warnings, repeat_warnings
from gpusel.core.gpu import Gpu
from gpusel.core.matrix import Block, Matrix, Span
from gpusel.core.memory import free_memory
from gpusel.core.progress import stage
from gpusel.core.sources import is_stored, open_matrix
from gpusel.core.threads import one_thread, single_threaded_blas
from gpusel_kernels.compiler import Array

MOST_LOSSES = 3
"""How often data that went down with a worker are sent again."""
GIVING_UP = "Workers of the cluster keep dying, most likely for lack of memory. Give each of them more."


class _Shifted(Matrix):
    """A piece of a matrix, which answers to the positions that its columns have in the whole."""

    def __init__(self, piece: Matrix, first: int, n_features: int) -> None:
        super().__init__(piece.device, (1, piece.n_samples, n_features), None)
        self.piece, self.first = piece, first

    def name(self, column: int, copy: int = 0) -> str:
        return super().name(column) if self.piece.ids is None else self.piece.name(column - self.first)

    def bytes_per_column(self) -> int:
        return self.piece.bytes_per_column()

    def block(self, start: int, stop: int) -> Block:
        own = self.piece.block(start - self.first, stop - self.first)
        return Block(own.values, own.first, start, stop)

    def gather(self, columns: Array) -> Array:
        return self.piece.gather(columns - self.first)


class Piece:
    """What a worker holds: columns of the matrix from `first` on. They are opened once, on first use."""

    _opening = threading.Lock()

    def __init__(self, source: Any, ids: Any, first: int, n_features: int) -> None:
        self.source, self.ids, self.first, self.n_features = source, ids, first, n_features
        self._matrices: dict[str, Matrix] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Piece, (self.source, self.ids, self.first, self.n_features)

    def __sizeof__(self) -> int:
        return 0 if is_stored(self.source) else int(getattr(self.source, "nbytes", 0))

    def _open_matrix(self, device_name: str) -> Matrix:
        device: Device
        if device_name == "cuda":
            device = Gpu()
        else:
            worker = get_worker()
            room = min(free_memory(), (worker.memory_manager.memory_limit or free_memory()) // 2)
            device = cpu_within(room // worker.state.nthreads, is_stored(self.source))
        own = open_matrix(device, self.source, self.ids)
        return own if own.n_features == self.n_features else _Shifted(own, self.first, self.n_features)

    def get_matrix(self, device_name: str) -> Matrix:
        with self._opening:
            if device_name not in self._matrices:
                self._matrices[device_name] = self._open_matrix(device_name)
            return self._matrices[device_name]


def _run(piece: Piece, device_name: str, packed: bytes, job: Any) -> tuple[Any, list[str]]:
    """One task. Dask gives it one thread, and unpickles its arguments on the scheduler, which has no GPU."""
    with one_thread(), single_threaded_blas(), held_warnings() as warned:
        matrix = piece.get_matrix(device_name)
        stand_ins = {"matrix": matrix, "device": matrix.device, "source": piece.source, "ids": piece.ids}

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return stand_ins[name]

        return Unpickler(io.BytesIO(packed)).load()(job), warned


def ready(client: Client) -> None:
    """Wait for a worker, and refuse one whose gpusel is not this one."""
    if not isinstance(client, Client):
        raise InputError(f"client must be a dask.distributed.Client; got {client!r}.")
    if not client.nthreads():
        with stage("Waiting for the cluster's first worker"):
            client.wait_for_workers(1)
    for address, found in client.run(version, "gpusel", on_error="return").items():
        if found != version("gpusel") and not isinstance(found, OSError):
            theirs = f"gpusel {found}" if isinstance(found, str) else "no gpusel"
            raise InputError(
                f"The worker at {address} has {theirs}, and this process has {version('gpusel')}. "
                "Start the cluster from the same environment."
            )


class Workers:
    """Pieces of a matrix on a cluster: one that every worker has, or one for each of `spans`."""

    def __init__(
        self,
        client: Client,
        device_name: str,
        source: Any,
        send: Callable[[int], Future],
        spans: Sequence[Span] = (),
    ) -> None:
        self.device_name = device_name
        """The device of the workers' jobs."""
        self.client, self.source, self.send, self.spans = client, source, send, spans
        self._pieces: dict[int, Future] = {}

    def count(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def _piece(self, job: Any) -> Future:
        index = self.spans.index(job) if self.spans else 0
        if index not in self._pieces or self._pieces[index].status in ("lost", "cancelled"):
            self._pieces[index] = self.send(index)
        return self._pieces[index]

    def _pack(self, matrix: Matrix, function: Callable[[Any], Any]) -> bytes:
        names = {
            id(matrix): "matrix",
            id(matrix.device): "device",
            id(self.source): "source",
            id(matrix.ids): "ids",
        }
        names.pop(id(None), None)

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, thing: Any) -> str | None:
                return names.get(id(thing))

        Pickler(packed := io.BytesIO()).dump(function)
        return packed.getvalue()

    def _submit(self, device_name: str, packed: bytes, jobs: Sequence[Any]) -> list[Future]:
        pieces = [self._piece(job) for job in jobs]
        if not self.spans:
            # Dask drops spare copies while no task needs them, and a new worker has none.
            with suppress(KeyError, OSError, CancelledError):
                self.client.replicate(pieces[:1])
        work = self.client.scatter(packed, broadcast=True, hash=False)
        return [
            self.client.submit(_run, piece, device_name, work, job, pure=False)
            for piece, job in zip(pieces, jobs, strict=True)
        ]

    def map(
        self, matrix: Matrix, function: Callable[[Any], Any], jobs: Sequence[Any], device_name: str
    ) -> Iterator[Any]:
        """`function` of each job, in order. Dask itself reruns the tasks of a worker that dies."""
        packed, done, losses = self._pack(matrix, function), 0, 0
        while done < len(jobs):
            futures: list[Future] = []
            try:
                futures = self._submit(device_name, packed, jobs[done:])[::-1]
                while futures:
                    result, warned = futures[-1].result()
                    futures.pop()
                    done += 1
                    repeat_warnings(warned)
                    yield result
            except KilledWorker as error:
                raise InputError(GIVING_UP) from error
            except (CancelledError, OSError) as error:
                if isinstance(error, OSError) and futures and futures[-1].status == "error":
                    raise
                # Sent data, unlike results, cannot be made again by the cluster.
                if (losses := losses + 1) > MOST_LOSSES or self.client.status != "running":
                    raise InputError(f"{GIVING_UP} The last failure: {error}") from error
                ready(self.client)
            finally:
                # Dask cancels the tasks whose futures are dropped, which a traceback would keep alive.
                futures.clear()
