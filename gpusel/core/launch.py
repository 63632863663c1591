"""Starting a Dask cluster on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import joblib

from gpusel.core.device_choice import choose_device
from gpusel.core.errors import InputError, check_count
from gpusel.core.gpu import count_gpus

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"


def _on_gpus(workers: int | None, options: dict[str, Any]) -> Any:
    try:
        from dask_cuda import LocalCUDACluster
    except ModuleNotFoundError as error:
        raise InputError(
            'A cluster of GPUs needs dask-cuda: install the extra "rapids12" or "rapids13". For a cluster '
            "of CPU cores, choose the device 'cpu'."
        ) from error
    gpu_count = count_gpus()
    if workers is not None and workers > gpu_count:
        raise InputError(
            f"workers is {workers}, but a cluster of GPUs has one worker for each GPU, and this machine has "
            f"{gpu_count}. Use fewer workers, or the device 'cpu'."
        )
    return LocalCUDACluster(n_workers=workers, **options)


def _on_cores(workers: int | None, options: dict[str, Any]) -> Any:
    from distributed import LocalCluster

    return LocalCluster(n_workers=workers or joblib.cpu_count(), threads_per_worker=1, **options)


@contextmanager
def local_cluster(workers: int | None = None, device: str = "auto") -> Iterator["Client"]:
    """A Dask client with a worker process for each GPU or, without one, for each core; or only `workers`.

    It listens on the loopback interface alone. A script must call it under `if __name__ == "__main__":`.
    """
    from distributed import Client

    workers = None if workers is None else check_count("workers", workers)
    start = _on_gpus if choose_device(device, work=float("inf")).name == "cuda" else _on_cores
    # Even without a dashboard, the scheduler and each worker serve HTTP, by default on every interface.
    options = {
        "host": LOOPBACK,
        "dashboard_address": f"{LOOPBACK}:0",
        "worker_dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    with start(workers, options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client
