"""The CPU's adapter. With `gpu`, it is the only code that knows which array library it has.

Everything else uses the array API through `device.xp`, and comes here for kernel launches, transfers
and what the standard lacks.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpusel.core import threads
from gpusel.core.memory import free_memory
from gpusel_kernels.compiler import Array, Kernel

WARM_RUN = 128
"""The most successive panel sizes that start from each other's solution."""
LEAST_CHOLESKY = 256
STORED_BATCH_BYTES = 768 << 20
"""Each batch reads a stored matrix anew, so larger batches pay."""


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@dataclass(frozen=True)
class Scratch:
    """Stands for an uninitialised kernel argument that has this shape for each worker."""

    shape: tuple[int, ...]
    dtype: str = "float64"


class Device:
    """The CPU. Other devices override what differs."""

    name = "cpu"
    xp: Any = np
    placement: Any = "cpu"
    lanes = 1
    """The threads that share a job, unless its launch asks for another number."""
    prefers_dense_products = False
    """Whether a product with a 0/1 matrix is faster as a dense product than as sums of rows."""
    product_input_error = 0.0
    """The relative error to which `multiply_approximately` rounds each factor."""

    block_bytes = 4 << 20
    """The size of a temporary block of columns: on the CPU, one that stays in cache."""
    batch_bytes = 256 << 20
    """What the arrays of one batch of training sets may take."""

    def asarray(self, values: Any, dtype: str | None = None) -> Array:
        """A C-ordered array on this device, copied only if it has to be."""
        return np.ascontiguousarray(values, dtype=dtype)

    def to_host(self, values: Array) -> np.ndarray:
        return values

    def contiguous(self, values: Array) -> Array:
        return self.xp.ascontiguousarray(values)

    def read_only(self, values: Array) -> Array:
        """Protects the user's matrix, and spares Numba a second compilation for read-only inputs."""
        view = values.view()
        view.flags.writeable = False
        return view

    def free_bytes(self) -> int:
        return free_memory()

    def can_hold(self, n_bytes: int) -> bool:
        """Whether a host matrix of this size should be moved here whole."""
        return False

    def empty(self, shape: tuple[int, ...], dtype: Any = "float64") -> Array:
        return self.xp.empty(shape, dtype=self._dtype(dtype), device=self.placement)

    def full(self, shape: tuple[int, ...], value: float, dtype: Any = "float64") -> Array:
        return self.xp.full(shape, value, dtype=self._dtype(dtype), device=self.placement)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.placement)

    def _dtype(self, dtype: Any) -> Any:
        return getattr(self.xp, dtype) if isinstance(dtype, str) else dtype

    def take(self, values: Array, positions: Array) -> Array:
        """Row t of the result is values[t, positions[t]]."""
        if values.shape[0] == 1:
            return self.xp.take(values[0, :], positions[0, :])[None, :]
        return self.xp.take_along_axis(values, positions, axis=1)

    def scatter(self, target: Array, positions: Array, values: Array | float) -> None:
        """Set target[t, positions[t]] for each row t."""
        target[self.arange(target.shape[0])[:, None], positions] = values

    def set_rows(self, target: Array, rows: np.ndarray, values: Array) -> None:
        """target[rows] = values, which the array API lacks."""
        target[self.asarray(rows)] = values

    def largest(self, values: Array, count: int) -> Array:
        """The positions of each row's `count` largest values, in any order."""
        return self.xp.argpartition(values, values.shape[1] - count, axis=1)[:, -count:]

    def multiply_approximately(self, left: Array, right: Array) -> Array:
        """The product of two float32 matrices, in the fastest arithmetic within `product_input_error`."""
        return left @ right

    def solve_shifted(self, grams: Array, shifts: Array, right: Array) -> Array:
        """Rows of `right` times (gram + shift · I)⁻¹, for T positive definite systems."""
        xp, n = self.xp, grams.shape[1]
        if not isinstance(grams, np.ndarray) or n < LEAST_CHOLESKY:
            identity = xp.eye(n, dtype=xp.float64, device=self.placement)
            return xp.linalg.solve(grams + shifts[:, None, None] * identity, right.mT).mT
        # Half the work of `solve`. The array API has no triangular solve.
        from scipy.linalg import cho_factor, cho_solve

        def solve(t: int) -> np.ndarray:
            shifted = grams[t].T.copy("F")
            shifted[np.diag_indices(n)] += shifts[t]
            factor = cho_factor(shifted, lower=True, overwrite_a=True, check_finite=False)
            return cho_solve(factor, right[t].T, check_finite=False).T

        return np.stack(self.map(solve, range(len(grams))))

    def running_minimum(self, values: Array) -> Array:
        return np.minimum.accumulate(values)

    def choose_run_length(self, size_count: int) -> int:
        """How many successive panel sizes make one job.

        It depends on neither the batch nor the workers, so that no result does.
        """
        return WARM_RUN

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of each item, in parallel if one item cannot fill the device."""
        return threads.spread(function, items)

    def concurrency(self) -> int:
        """How many items `map` works on at once."""
        return threads.free_threads()

    def ahead(self, load: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """`load` of each item, made while the caller works on the one before."""
        with ThreadPoolExecutor(1) as loader:
            self._finish()
            pending = loader.submit(self._aside, load, items[0])
            for following in items[1:]:
                loaded = pending.result()
                self._finish()
                pending = loader.submit(self._aside, load, following)
                yield loaded
            yield pending.result()
        self._finish()

    def _aside(self, load: Callable[[Any], Any], item: Any) -> Any:
        with threads.one_thread():
            return load(item)

    def _finish(self) -> None:
        """Wait for queued work, whose results the loader may need and whose memory it may reuse."""

    def launch(self, kernel: Kernel, jobs: int, *args: Any, lanes: int | None = None) -> None:
        """Run `kernel`, whose work falls into `jobs` independent pieces.

        `lanes` is the number of threads that share a job on a GPU: a power of two, from 32 to 1,024.
        """
        scratch_bytes = 8 * sum(math.prod(arg.shape) for arg in args if isinstance(arg, Scratch))
        workers = max(1, min(jobs, self.count_workers(lanes), 2 * self.batch_bytes // max(scratch_bytes, 1)))
        self._run(
            kernel,
            workers,
            [self._scratch((workers, *a.shape), a.dtype) if isinstance(a, Scratch) else a for a in args],
            lanes or self.lanes,
        )

    def _scratch(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Starts on a cache line, which NumPy does not promise and which speeds the solvers by a tenth."""
        if self.xp is not np:
            return self.empty(shape, dtype)
        size = math.prod(shape)
        workspace = self.empty((size + 64,), dtype)
        start = -workspace.ctypes.data % 64 // workspace.itemsize
        return workspace[start : start + size].reshape(shape)

    def count_workers(self, lanes: int | None = None) -> int:
        """How many jobs of `lanes` threads run at once."""
        return threads.free_threads()

    def _run(self, kernel: Kernel, workers: int, args: list[Any], lanes: int) -> None:
        compiled = kernel.cpu
        threads.spread(lambda worker: compiled((worker, workers), *args), range(workers))


CPU = Device()


def cpu_within(room: int, stored: bool) -> Device:
    """The CPU, with batches sized for `room` bytes of free memory."""
    device = Device()
    # At its peak a batch, with the results of the one before, takes some three times its nominal size.
    device.batch_bytes = max(min(STORED_BATCH_BYTES if stored else CPU.batch_bytes, room // 5), 16 << 20)
    return device


def on_gpu(values: object) -> bool:
    return is_cupy_array(values)


def as_numpy(values: Any) -> np.ndarray:
    """Any array on the host; CuPy refuses an implicit copy."""
    return values.get() if is_cupy_array(values) else np.asarray(values)
