"""Errors that the user can mend, and the checks of parameters that raise them."""

import difflib
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class InputError(ValueError):
    """Data or settings that gpusel cannot work with. The message names the cause and the remedy."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Iterable[object], most: int = 6) -> str:
    """A short, readable list for a message."""
    names = [repr(str(item)) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def format_exception(error: BaseException) -> str:
    """The type and message of another library's exception, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def look_up[Entry](table: Mapping[str, Entry], name: str, kind: str) -> Entry:
    key = str(name).strip().lower().replace("_", "-")
    if key in table:
        return table[key]
    hint = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(key, table, n=1))
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(table)}.")


def check_count(name: str, value: object, least: int = 1, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    if int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:,}; got {int(value):,}.")
    return int(value)


def check_number(name: str, value: object, low: float, high: float = math.inf, closed: bool = True) -> float:
    """A finite number from `low` (excluded unless `closed`) to `high`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and low <= number <= high and (closed or number > low)):
        bounds = f"{'at least' if closed else 'above'} {low:g}" + (
            f" and at most {high:g}" * (high < math.inf)
        )
        raise InputError(f"{name} must be a number {bounds}; got {value!r}.")
    return number


def warn_unconverged(solver: str, failed: int, fits: int, remedy: str) -> None:
    if failed:
        repeat_warnings([f"{solver} did not converge in {failed:,} of {fits:,} fits; {remedy}."])


def repeat_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        if (held := _held.get()) is not None:
            held.append(message)
        else:
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn(message, ConvergenceWarning, stacklevel=3)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Keep the solvers' warnings, so that they can travel with a result to another process."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
