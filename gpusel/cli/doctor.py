"""What `gpusel doctor` prints."""

import platform
from importlib import metadata

from gpusel import __version__
from gpusel.cli.terminal import emit
from gpusel.core.device import Device
from gpusel.core.gpu import Gpu, get_gpu_error
from gpusel.core.threads import free_threads
from gpusel.study.selfcheck import CHECKS, matches_cpu

LIBRARIES = {
    "NumPy": ["numpy"],
    "SciPy": ["scipy"],
    "pandas": ["pandas"],
    "Polars": ["polars"],
    "Numba": ["numba"],
    "scikit-learn": ["scikit-learn"],
    "CuPy": ["cupy", "cupy-cuda12x", "cupy-cuda13x"],
    "numba-cuda": ["numba-cuda"],
    "cuML": ["cuml", "cuml-cu12", "cuml-cu13"],
    "Dask": ["dask"],
    "dask-cuda": ["dask-cuda"],
    "Zarr": ["zarr"],
}


def check_kernels(device: Device) -> bool:
    healthy = True
    for name in CHECKS:
        try:
            verdict = "ok" if matches_cpu(name, device) else "DIFFERS from the CPU"
        except Exception as error:  # Report each failure, whatever the CUDA stack raised.
            verdict = f"FAILED: {type(error).__name__}: {error}"
        emit(f"  {name:24}{verdict}")
        healthy &= verdict == "ok"
    return healthy


def examine() -> bool:
    """False if a GPU is in use and gives wrong answers."""
    emit(
        f"gpusel {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )
    for library, distributions in LIBRARIES.items():
        versions = [found.version for name in distributions for found in metadata.distributions(name=name)]
        emit(f"  {library:14}{', '.join(dict.fromkeys(versions)) or 'not installed'}")
    emit(f"CPU: {free_threads()} threads")
    if reason := get_gpu_error():
        emit(f"GPU: not in use, because {reason}")
        return True
    gpu = Gpu()
    emit(f"GPU: {gpu.describe()}. Checking its kernels against the CPU:")
    return check_kernels(gpu)
