"""The cluster that a command's options ask for."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import gpusel
from gpusel.core.errors import InputError

SECONDS_TO_CONNECT = 10


def _connect(scheduler: str) -> Any:
    from distributed import Client

    is_file = scheduler.endswith(".json")
    if is_file and not Path(scheduler).is_file():
        raise InputError(f"The scheduler file {scheduler} does not exist. Start the scheduler first.")
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error


def cluster(scheduler: str | None, workers: str | None, device: str) -> AbstractContextManager[Any]:
    """Yields a Dask client, or None."""
    if workers is None:
        return nullcontext() if scheduler is None else _connect(scheduler)
    if scheduler is not None:
        raise InputError("Give either --scheduler, to join a cluster, or --workers, to start one; not both.")
    if not (workers.lower() == "all" or workers.isdecimal()):
        raise InputError(f"--workers must be a number or 'all'; got {workers!r}.")
    return gpusel.local_cluster(int(workers) if workers.isdecimal() else None, device)
