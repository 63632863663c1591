"""Polars' thread pool does not survive `fork`: a child process that uses it deadlocks."""

import os

from gpusel.core.errors import InputError

_polars_process_id: int | None = None


def check_fork_safety() -> None:
    """Call before using Polars. Refuses if this process was forked from one that had made this call."""
    global _polars_process_id
    if _polars_process_id not in (None, os.getpid()):
        raise InputError(
            "This process was forked after its parent had read or saved a table, and Polars, which gpusel "
            "uses for that, would deadlock. Use the start method 'spawn', as in "
            "multiprocessing.get_context('spawn'), or read and save only in the parent process."
        )
    _polars_process_id = os.getpid()
