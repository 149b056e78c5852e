"""How a long job tells its caller how far it is."""

from collections.abc import Callable

Report = Callable[[str, int, int], None]
"""Told a stage's name, how much of it is done, and its total."""


def report_nothing(stage: str, done: int, total: int) -> None:
    """The ``Report`` of a caller that shows no progress."""
