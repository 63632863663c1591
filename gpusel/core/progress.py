"""Progress and notices. The library reports them; a front end decides whether and how they show."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

logger = logging.getLogger("gpusel")
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def notice(message: str) -> None:
    """Tell the user of a decision made for them. Python prints it to stderr unless logging is set up."""
    logger.warning(message)


def unwatched(done: float) -> None:
    """The Advance of work that nobody sees."""


def stage(description: str, total: float = 1) -> AbstractContextManager[Advance]:
    """A piece of work, which calls the yielded function with each amount done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(unwatched)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def silenced() -> AbstractContextManager[None]:
    """For the repeated inner stages of one that shows its own progress."""
    return shown_by(None)
