"""The CPU's thread pool. Kernels and BLAS release the GIL, so plain threads share the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import numba
from threadpoolctl import ThreadpoolController

_thread = threading.local()


@cache
def _cores() -> int:
    # joblib knows container quotas; NUMBA_NUM_THREADS is the user's say.
    return max(1, min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="gpusel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def free_threads() -> int:
    """How many threads new work may take: one, inside work that is already spread."""
    return 1 if getattr(_thread, "busy", False) else _cores()


@contextmanager
def one_thread() -> Iterator[None]:
    """Work in here is one of several that share the cores, and is spread no further."""
    before, _thread.busy = getattr(_thread, "busy", False), True
    try:
        yield
    finally:
        _thread.busy = before


def spread[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. If several fail, the earliest one's error is raised."""
    threads = min(free_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    pending = iter(range(len(items)))

    @one_thread()
    def work() -> None:
        index = 0
        try:
            for index in pending:
                results[index] = function(items[index])
                if errors:
                    break
        except BaseException as error:
            errors[index] = error

    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    work()
    wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return results


class _BlasLimit:
    """Counts its users, so that overlapping calls from several threads restore the user's setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.libraries: Any = None
        self.limit: Any = None


_blas = _BlasLimit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads spin after each call, on the cores that the pool is using."""
    with _blas.lock:
        if _blas.users == 0:
            _blas.libraries = _blas.libraries or ThreadpoolController().select(user_api="blas")
            _blas.limit = _blas.libraries.limit(limits=1)
        _blas.users += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.users -= 1
            if _blas.users == 0:
                _blas.limit.restore_original_limits()
