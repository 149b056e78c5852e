"""Warnings about an answer that is right as asked, but may not be what was meant."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

_caught: ContextVar[list[str] | None] = ContextVar("caught", default=None)


class CosfireWarning(UserWarning):
    """An id names several sources, or a column's values are not all in one known unit."""


def warn(message: str) -> None:
    """Issue a `CosfireWarning` or, inside `catching_warnings`, add the message to its list."""
    if (caught := _caught.get()) is None:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        inside = takewhile(lambda name: name.startswith("cosfiredb."), modules)
        warnings.warn(message, CosfireWarning, stacklevel=len(list(inside)) + 1)
    elif message not in caught:
        caught.append(message)


def caught_warnings() -> list[str]:
    """Return the messages that the enclosing `catching_warnings` has so far."""
    return _caught.get() or []


@contextmanager
def catching_warnings() -> Iterator[list[str]]:
    """Collect this thread's messages. ``warnings.catch_warnings`` would mix those of threads."""
    caught: list[str] = []
    token = _caught.set(caught)
    try:
        yield caught
    finally:
        _caught.reset(token)
