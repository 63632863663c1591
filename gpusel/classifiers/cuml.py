"""cuML's classifiers through the general path, with the data kept on the GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpusel.classifiers.base import Folds
from gpusel.classifiers.estimator import Answer, Estimator, Fits, Job
from gpusel.core.errors import InputError, check_count, check_number, format_exception
from gpusel.core.gpu import Gpu, get_gpu_error, preserve_allocator
from gpusel_kernels.compiler import Array

FITS_BETWEEN_COLLECTIONS = 512

SVM_CACHE_MIB = 128.0
"""cuML's default of 1 GiB would be taken by every fit in flight."""


class CumlEstimator(Estimator):
    """Fits `estimator`, a cuML classifier, on CuPy arrays and class codes, `threads` fits at a time.

    One small fit cannot fill a GPU. cuML gives each thread its own handle.
    """

    def __init__(self, estimator: Any, seed: int = 0, threads: int = 4) -> None:
        super().__init__(estimator, seed)
        self.threads = threads

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"cuml.{super().__repr__(N_CHAR_MAX)}"

    def place(self, folds: Folds, features: Array) -> tuple[Array, Array, np.ndarray]:
        gpu = folds.sets.device
        if not isinstance(gpu, Gpu):
            gpu = Gpu()
            features = gpu.asarray(folds.sets.device.to_host(features))
        labels = gpu.asarray(folds.labels, "int32")
        # The fits run on other streams than the one that is still writing these arrays.
        gpu.placement.synchronize()
        gpu.release_cached_memory()
        return features, labels, np.arange(folds.sets.n_classes)

    def run(self, fits: Fits, jobs: list[Job]) -> list[Answer]:
        answers: list[Answer] = []
        # A new thread starts on GPU 0, wherever the data are.
        with ThreadPoolExecutor(
            check_count("threads", self.threads), initializer=fits.features.device.use
        ) as pool:
            for first in range(0, len(jobs), FITS_BETWEEN_COLLECTIONS):
                if first:
                    # Python cannot see the device memory that dead models hold through reference cycles.
                    gc.collect()
                answers += pool.map(fits, jobs[first : first + FITS_BETWEEN_COLLECTIONS])
        return answers


def _cuml(name: str) -> Any:
    other = f"Classifier {name.removeprefix('cuml-')!r} fits the same model without cuML, on a CPU or a GPU."
    try:
        with preserve_allocator():
            import cuml
    except Exception as error:  # Without a driver, the import fails in many ways.
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cuml"
        cause = (
            'is not installed; install the extra for your CUDA version, "rapids12" or "rapids13"'
            if absent
            else f"did not load ({format_exception(error)})"
        )
        raise InputError(f"Classifier {name!r} needs cuML, which {cause}. {other}") from error
    if get_gpu_error() is not None:
        raise InputError(f"Classifier {name!r} needs a GPU, but {get_gpu_error()}. {other}")
    return cuml


def cuml_svm(
    kernel: str = "linear",
    *,
    C: float = 1.0,
    gamma: str | float = "scale",
    class_weight: str | None = "balanced",
) -> CumlEstimator:
    """cuML's `SVC`, with the defaults of `SVM`."""
    shared = {"C": check_number("C", C, 0, closed=False), "class_weight": class_weight}
    return CumlEstimator(
        _cuml("cuml-svm").SVC(kernel=kernel, gamma=gamma, cache_size=SVM_CACHE_MIB, **shared)
    )


def cuml_lr(*, C: float = 1.0, class_weight: str | None = "balanced") -> CumlEstimator:
    """cuML's `LogisticRegression`, with the defaults of gpusel's."""
    shared = {"C": check_number("C", C, 0, closed=False), "class_weight": class_weight}
    return CumlEstimator(_cuml("cuml-lr").LogisticRegression(**shared))
