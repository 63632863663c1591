"""Progress, notices and errors on stderr; results on stdout."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from gpusel.core import progress
from gpusel.core.errors import InputError

SECONDS_BETWEEN_LINES = 15

# Ids and labels are the user's text, never markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(f"Note: {record.getMessage()}")


def _lines(description: str, total: float) -> progress.Advance:
    """For a log, in place of a bar."""
    console.print(f"{description} …")
    start = shown = time.monotonic()
    completed = 0.0

    def advance(done: float) -> None:
        nonlocal completed, shown
        completed += done
        if (now := time.monotonic()) - shown >= SECONDS_BETWEEN_LINES and 0 < completed < total:
            left, shown = timedelta(seconds=round((now - start) * (total / completed - 1))), now
            console.print(f"{description}: {completed / total:.0%}, about {left} left")

    return advance


@contextmanager
def _bar(description: str, total: float) -> Iterator[progress.Advance]:
    if not console.is_terminal:
        yield _lines(description, total)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn(False, True)
    # Work can advance in steps that are minutes apart.
    with Progress(*columns, console=console, redirect_stdout=False, speed_estimate_period=3600) as bars:
        task = bars.add_task(description, total=total if total > 1 else None)
        yield lambda done: bars.advance(task, done)
        bars.update(task, total=total, completed=total)


@contextmanager
def reporting() -> Iterator[None]:
    """Run a command: show its progress, and turn what the user can mend into one message and exit code 2."""
    handler = _Notices()
    progress.logger.addHandler(handler)
    try:
        with progress.shown_by(_bar), warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: console.print(f"Warning: {message}")
            yield
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Keep Python's final flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        console.print(f"Error: {error}")
        raise typer.Exit(2) from None
    finally:
        progress.logger.removeHandler(handler)


def emit(result: str | bytes) -> None:
    typer.echo(result, nl=isinstance(result, str))
