"""What every trainer takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cosfiredb.images.cutout import Cutout

Report = Callable[[str, int, int], None]
"""Told a stage's name, how much of it is done, and its total."""


def report_nothing(stage: str, done: int, total: int) -> None:
    """The ``Report`` of a caller that shows no progress."""


@dataclass(frozen=True)
class Examples:
    """Cutouts with their ids and classes. A label is None where the class is unknown."""

    ids: Sequence[str]
    cutouts: Sequence[Cutout]
    labels: Sequence[str | None]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({label for label in self.labels if label is not None}))
