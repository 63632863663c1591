"""Resolving `device="auto"`, "cpu" or "cuda", and leaving a GPU that fails."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

from gpusel.core.device import CPU, Device, on_gpu
from gpusel.core.errors import InputError, format_exception, look_up
from gpusel.core.gpu import Gpu, get_gpu_error, has_launched_kernel
from gpusel.core.progress import notice
from gpusel.core.sources import size_of
from gpusel.core.threads import free_threads
from gpusel_kernels.cuda_cache import count_uncached_kernels

CPU_VALUES_PER_THREAD_SECOND = 2.5e9
"""The rate of the fastest pass over a matrix. With it, the CPU's time is underestimated."""

START_SECONDS = 2.5
"""Importing CuPy, creating a context, and loading cuBLAS and the cached kernels."""
CALL_SECONDS = 0.05
"""The launches and transfers of one small job."""
UPLOAD_BYTES_PER_SECOND = 8e9
COMPILE_SECONDS_PER_KERNEL = 4.0
MAX_COMPILE_SECONDS = 40.0
"""One job uses a fraction of the kernels."""
MIN_GAIN = 2.0
"""`auto` takes the GPU if the CPU would need this many times the GPU's fixed costs."""


@dataclass
class _Attempt:
    """One try at a public call under `fall_back_to_cpu`."""

    allows_gpu: bool
    has_chosen_gpu: bool = False


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


def fall_back_to_cpu[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Call `function` again on the CPU if it fails on a GPU that "auto" chose. It must be repeatable."""

    @wraps(function)
    def call_with_fallback(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        attempt = _Attempt(allows_gpu=True)
        token = _attempt.set(attempt)
        try:
            try:
                return function(*args, **kwargs)
            except Exception as error:  # CuPy, Numba and the driver share no base class.
                if isinstance(error, InputError) or not attempt.has_chosen_gpu:
                    raise
                notice(f"The GPU failed ({format_exception(error)}). Starting again on the CPU.")
            attempt.allows_gpu = False
            return function(*args, **kwargs)
        finally:
            _attempt.reset(token)

    return call_with_fallback


def is_gpu_worthwhile(value_count: float, upload_bytes: int, thread_count: int) -> bool:
    """Whether visiting `value_count` values on the CPU outweighs a GPU's fixed costs. CUDA is not started."""
    cpu_seconds = value_count / (CPU_VALUES_PER_THREAD_SECOND * thread_count)
    fixed_seconds = CALL_SECONDS + upload_bytes / UPLOAD_BYTES_PER_SECOND
    if not has_launched_kernel():
        fixed_seconds += START_SECONDS
    if cpu_seconds < MIN_GAIN * fixed_seconds:
        return False
    fixed_seconds += min(COMPILE_SECONDS_PER_KERNEL * count_uncached_kernels(), MAX_COMPILE_SECONDS)
    return cpu_seconds >= MIN_GAIN * fixed_seconds


def choose_device_name(
    request: str, is_worthwhile: Callable[[], bool], get_error: Callable[[], str | None]
) -> str:
    """Resolve `request` to "cpu" or "cuda". `get_error` says why there is no GPU, and may start CUDA."""
    name = look_up({name: name for name in ("auto", "cpu", "cuda")}, request, "device")
    if name == "cuda" and (error := get_error()):
        raise InputError(f"Device 'cuda' was asked for, but {error}. Use 'cpu' or 'auto' instead.")
    if name != "auto":
        return name
    attempt = _attempt.get() or _Attempt(allows_gpu=True)
    if not (attempt.allows_gpu and is_worthwhile() and get_error() is None):
        return "cpu"
    attempt.has_chosen_gpu = True
    return "cuda"


def choose_device(request: str | Device, data: Any = None, work: float = 0) -> Device:
    """This process's device for the matrix `data`, of which about `work` values will be visited."""
    if isinstance(request, Device):
        return request

    def is_worthwhile() -> bool:
        return on_gpu(data) or is_gpu_worthwhile(work, 0 if data is None else size_of(data), free_threads())

    return Gpu() if choose_device_name(request, is_worthwhile, get_gpu_error) == "cuda" else CPU
