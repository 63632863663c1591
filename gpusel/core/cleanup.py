"""Removing temporary files when the process is terminated, where no `finally` block would run."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_callbacks: list[Callable[[], None]] = []

if hasattr(os, "register_at_fork"):
    # The temporary files belong to the parent process.
    os.register_at_fork(after_in_child=_callbacks.clear)


def run_cleanup_callbacks() -> None:
    for callback in _callbacks[::-1]:
        with suppress(OSError):
            callback()


def _handle_termination(signal_number: int, frame: object) -> None:
    run_cleanup_callbacks()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    # A container's process 1 ignores signals that have the default action.
    os._exit(128 + signal_number)


@contextmanager
def ensure_cleanup(callback: Callable[[], None]) -> Iterator[None]:
    """Call the idempotent `callback` when the block exits, or before SIGTERM or SIGHUP ends the process.

    Signal handlers that the application has installed are left unchanged.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    _callbacks.append(callback)
    for number in handled_signals:
        signal.signal(number, _handle_termination)
    try:
        yield
    finally:
        try:
            callback()
        finally:
            _callbacks.remove(callback)
            for number in handled_signals:
                signal.signal(number, signal.SIG_DFL)
