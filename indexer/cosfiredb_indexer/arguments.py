"""Checks that the public functions make of their arguments, before any long work starts."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from cosfiredb.errors import InputError
from cosfiredb.results.files import check_writable

PathLike = str | os.PathLike[str]


class OptionError(InputError):
    """An argument has the wrong type or range, or does not go with another.

    The message puts arguments in backticks, so that the command line can show its options instead.
    """


class Range(NamedTuple):
    """The numbers that an argument may be. It takes whole ones only if ``low`` is an int."""

    low: float
    high: float = float("inf")

    def check(self, name: str, value: Any) -> Any:
        """Return the value as a plain int or float."""
        kind, noun = (Integral, "whole number") if isinstance(self.low, int) else (Real, "number")
        number: Any = value
        if not (isinstance(value, kind) and self.low <= number <= self.high):
            raise OptionError(
                f"`{name}`: {value!r} is not a {noun} from {self.low:,.15g} to {self.high:,.15g}."
            )
        return type(self.low)(number)


def check_type(name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise OptionError(f"`{name}` takes {wanted}, not {type(value).__name__}.")


def as_path(name: str, value: Any) -> Path:
    check_type(name, value, (str, os.PathLike), "a path")
    return Path(value)


def as_list(given: Any) -> list[Any]:
    """Return the items of a list, tuple, set, range or iterator. Anything else is one item."""
    is_many = isinstance(given, list | tuple | set | range) or hasattr(given, "__next__")
    return list(given) if is_many else [] if given is None else [given]


def output_path(name: str, value: Any, others: Iterable[object]) -> Path:
    """Refuse a file that cannot be written, or that is also one of the paths in ``others``."""
    path = as_path(name, value)
    taken = {os.path.realpath(other) for other in others if isinstance(other, str | os.PathLike)}
    if os.path.realpath(path) in taken:
        raise OptionError(f"{path} is named twice. Choose another file to write.")
    check_writable(path)
    return path


def log_nothing(line: str) -> None:
    """The ``log`` of a caller that shows no messages."""
