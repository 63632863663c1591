"""The GPU's adapter. CuPy owns the memory and launches the kernels, which Numba compiles."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusel.core import threads
from gpusel.core.device import Device, ceil_divide
from gpusel.core.errors import format_exception
from gpusel.core.memory import free_memory
from gpusel_kernels.compiler import Array, Kernel
from gpusel_kernels.cuda_abi import SHARED_BYTES, Signature, flatten_arguments
from gpusel_kernels.cuda_cache import load_binary

MAX_THREADS_PER_PROCESSOR = 2048
MAX_BLOCKS_PER_PROCESSOR = 32

UPLOAD_CHUNK_BYTES = 4 << 20
MIN_CHUNKED_UPLOAD_BYTES = 16 << 20
MAX_UPLOAD_THREADS = 8

TF32_MATH_MODE = 3
"""CUBLAS_TF32_TENSOR_OP_MATH, which CuPy does not name."""

_functions: dict[tuple[int, Kernel, Signature, int], Any] = {}
"""Loaded kernels, by GPU index, kernel, signature and block size."""
_loading = threading.Lock()


def has_launched_kernel() -> bool:
    """Whether this process has already paid for starting CUDA."""
    return bool(_functions)


class Gpu(Device):
    """CuPy's current GPU, on its current stream."""

    name = "cuda"
    lanes = 128
    prefers_dense_products = True
    # TensorFloat-32 keeps 10 bits of each factor's mantissa.
    product_input_error = 2.0**-10

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy
        self.xp = self._create_namespace()
        self.placement = cupy.cuda.Device()
        self._processor_count = self.placement.attributes["MultiProcessorCount"]
        self.batch_bytes = max(self.free_bytes() // 8, 1 << 20)
        # A streamed block passes through the host.
        self.block_bytes = min(self.batch_bytes // 2, 1 << 30, max(free_memory() // 8, 1 << 20))

    def _create_namespace(self) -> SimpleNamespace:
        import array_api_compat.cupy

        return SimpleNamespace(**vars(array_api_compat.cupy) | {"clip": self._clip})

    def _clip(self, values: Array, min: Any = None, max: Any = None) -> Array:
        """array-api-compat clips through boolean masks, each of which waits for the GPU."""
        values = values if min is None else self._cupy.maximum(values, min)
        return values if max is None else self._cupy.minimum(values, max)

    def describe(self) -> str:
        name = self._cupy.cuda.runtime.getDeviceProperties(self.placement.id)["name"].decode()
        return f"{name}, {self.free_bytes() / 2**30:.0f} GiB free"

    def free_bytes(self) -> int:
        """Free memory, and the unused blocks of CuPy's pool if allocations come from a pool."""
        free_bytes, _ = self.placement.mem_info
        pool = getattr(self._cupy.cuda.get_allocator(), "__self__", None)
        if not isinstance(pool, self._cupy.cuda.MemoryPool):
            return free_bytes
        free_bytes += pool.free_bytes()
        limit = pool.get_limit()
        return min(free_bytes, limit - pool.used_bytes()) if limit else free_bytes

    def release_cached_memory(self) -> None:
        """Return the unused blocks of CuPy's pool to the driver, for libraries with their own allocator."""
        self._cupy.get_default_memory_pool().free_all_blocks()

    def asarray(self, values: Any, dtype: str | None = None) -> Array:
        if isinstance(values, np.ndarray) and values.nbytes >= MIN_CHUNKED_UPLOAD_BYTES and values.ndim > 1:
            return self._upload_in_chunks(values, np.dtype(dtype or values.dtype).newbyteorder("="))
        return self._cupy.asarray(values, dtype=dtype, order="C")

    def _upload_in_chunks(self, values: np.ndarray, dtype: np.dtype[Any]) -> Array:
        """Upload through small pinned buffers, filled by several threads: one cannot saturate the bus."""
        cupy = self._cupy
        rows = values.reshape(-1, values.shape[-1])
        result = cupy.empty(rows.shape, dtype)
        chunk_row_count = max(1, UPLOAD_CHUNK_BYTES // (rows.shape[1] * dtype.itemsize))
        starts = range(0, len(rows), chunk_row_count)
        thread_count = min(threads.free_threads(), MAX_UPLOAD_THREADS, len(starts))

        def upload_chunks(thread_index: int) -> None:
            self.placement.use()
            stream = cupy.cuda.Stream(non_blocking=True)
            size = chunk_row_count * rows.shape[1]
            memory = cupy.cuda.alloc_pinned_memory(size * dtype.itemsize)
            buffer = np.frombuffer(memory, dtype, size).reshape(chunk_row_count, -1)
            for start in starts[thread_index::thread_count]:
                chunk = rows[start : start + chunk_row_count]
                buffer[: len(chunk)] = chunk
                result[start : start + len(chunk)].set(buffer[: len(chunk)], stream)
                stream.synchronize()

        # Queued kernels may still use the memory that the pool has handed to `result`.
        self._finish()
        threads.spread(upload_chunks, range(thread_count))
        return result.reshape(values.shape)

    def to_host(self, values: Array) -> np.ndarray:
        return values.get()

    def read_only(self, values: Array) -> Array:
        return values

    def can_hold(self, n_bytes: int) -> bool:
        return n_bytes <= 3 * self.batch_bytes

    def largest(self, values: Array, count: int) -> Array:
        # CuPy's partition sorts too, and then unravels the positions.
        return self._cupy.argsort(values, axis=1)[:, -count:]

    def multiply_approximately(self, left: Array, right: Array) -> Array:
        cublas = self._cupy.cuda.cublas
        # CuPy keeps a handle for each thread, so no other thread's product sees this mode.
        handle = self.placement.cublas_handle
        previous_mode = cublas.getMathMode(handle)
        cublas.setMathMode(handle, TF32_MATH_MODE)
        try:
            return left @ right
        finally:
            cublas.setMathMode(handle, previous_mode)

    def running_minimum(self, values: Array) -> Array:
        # CuPy's ufuncs cannot accumulate a minimum; a doubling scan takes log₂ n launches.
        values = values.copy()
        distance = 1
        while distance < values.shape[0]:
            values[distance:] = self.xp.minimum(values[distance:], values[:-distance])
            distance *= 2
        return values

    def choose_run_length(self, size_count: int) -> int:
        # Cold starts cost a little more work, but 60 training sets alone would leave most of a GPU idle.
        return min(super().choose_run_length(size_count), max(ceil_divide(size_count, 16), 5))

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return [function(item) for item in items]

    def concurrency(self) -> int:
        return 1

    @cached_property
    def _copy_stream(self) -> Any:
        return self._cupy.cuda.Stream(non_blocking=True)

    def _aside(self, load: Callable[[Any], Any], item: Any) -> Any:
        # The current GPU and stream belong to the thread.
        self.placement.use()
        with self._copy_stream as stream:
            loaded = load(item)
            stream.synchronize()
        return loaded

    def _finish(self) -> None:
        self._cupy.cuda.get_current_stream().synchronize()

    def count_workers(self, lanes: int | None = None) -> int:
        blocks_per_processor = MAX_THREADS_PER_PROCESSOR // (lanes or self.lanes)
        return self._processor_count * min(blocks_per_processor, MAX_BLOCKS_PER_PROCESSOR)

    def _load_function(self, kernel: Kernel, signature: Signature, block_size: int) -> Any:
        major, minor = divmod(int(self.placement.compute_capability), 10)
        cuda_major = self._cupy.cuda.runtime.runtimeGetVersion() // 1000
        binary = load_binary(kernel, signature, block_size, (major, minor), cuda_major)
        module = self._cupy.cuda.Module()
        module.load(binary.cubin)
        return module.get_function(binary.entry_name)

    def _run(self, kernel: Kernel, workers: int, args: list[Any], lanes: int) -> None:
        signature, parameters = flatten_arguments(workers, args)
        key = self.placement.id, kernel, signature, lanes
        if key not in _functions:
            with _loading:
                _functions[key] = self._load_function(kernel, signature, lanes)
        _functions[key]((workers,), (lanes,), parameters, shared_mem=SHARED_BYTES)


def count_gpus() -> int:
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


@cache
def get_gpu_error() -> str | None:
    """Why no GPU can be used, or None if one can."""
    remedy = 'install the extra for your CUDA version, "cuda12" or "cuda13"'
    for package in "cupy", "numba_cuda":
        if find_spec(package) is None:
            return f"{package} is not installed; {remedy}"
    try:
        if count_gpus() == 0:
            return "the CUDA driver sees no GPU"
        Gpu()
    except Exception as error:  # A broken CUDA stack fails in many ways, and must not block the CPU.
        return f"CUDA did not start ({format_exception(error)})"
    return None


@contextmanager
def preserve_allocator() -> Iterator[None]:
    """Undo a change of CuPy's allocator. Importing cuML installs RMM's, which by default has no pool."""
    if find_spec("cupy") is None:
        yield
        return
    import cupy

    allocator = cupy.cuda.get_allocator()
    try:
        yield
    finally:
        cupy.cuda.set_allocator(allocator)
