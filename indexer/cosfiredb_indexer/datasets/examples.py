"""What every trainer takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from cosfiredb.images.cutout import Cutout


@dataclass(frozen=True)
class Examples:
    """Cutouts with their ids and classes. A label is None where the class is unknown."""

    ids: Sequence[str]
    cutouts: Sequence[Cutout]
    labels: Sequence[str | None]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({label for label in self.labels if label is not None}))
