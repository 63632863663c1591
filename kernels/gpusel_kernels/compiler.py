"""The two decorators that mark loop code, and its compilation for the CPU."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload

Array = Any
Float = Any
"""A float32 or float64 scalar."""
Crew = tuple[int, int]
"""A CPU worker's index and the number of workers. CUDA reads both from its grid instead."""


# fastmath=True would delete the tests for NaN. Kernels allocate nothing, and without Numba's runtime
# their row views skip the atomic reference counts that threads would contend for.
CPU_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}

ROUTINES: list[Callable[..., Any]] = []
KERNELS: list["Kernel"] = []


def on_cpu[Function: Callable[..., Any]](function: Function, inline: bool = True) -> Function:
    """Make `function` callable from kernels on the CPU alone."""
    options = {**CPU_OPTIONS, "forceinline": inline}
    overload(function, target="cpu", jit_options=options, strict=False)(lambda *args: function)
    return function


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels on both devices."""
    ROUTINES.append(function)
    return on_cpu(function, inline=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A routine small enough to be copied into its caller's loop, which can then vectorise."""
    ROUTINES.append(function)
    return on_cpu(function)


class _OptionalCache(FunctionCache):
    """A cache whose failures cost a compilation, and nothing else."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compile_for_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and cache its machine code if a directory is writable."""
    dispatcher = numba.njit(nogil=True, **CPU_OPTIONS)(function)
    # `cache=True` installs a FunctionCache here, and raises RuntimeError if no directory is writable.
    with suppress(RuntimeError):
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


class Kernel:
    """An entry point. Its body takes a `Crew`, then arrays and numbers, and writes results in place."""

    def __init__(self, body: Callable[..., None]) -> None:
        self.name = body.__name__
        self.body = body
        self.digest = _digest_of_imports(inspect.getmodule(body))
        # Numba's cache watches only the body's own file, but names its entries after this attribute.
        body.__qualname__ += "_" + self.digest
        KERNELS.append(self)

    @cached_property
    def cpu(self) -> Callable[..., None]:
        return compile_for_cpu(self.body)


def _digest_of_imports(module: ModuleType | None) -> str:
    files, pending = set(), [module]
    while pending:
        found = pending.pop()
        if found and found.__package__ == __package__ and str(found.__file__) not in files:
            files.add(str(found.__file__))
            pending += [inspect.getmodule(item) for item in vars(found).values() if inspect.isfunction(item)]
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in sorted(files))).hexdigest()[:8]
