"""What a migration did."""

from collections import Counter
from dataclasses import dataclass, field

from cosfiredb.originals.finding import Missing, missing_lines

_FILES_NAMED = 20


@dataclass
class MigrationSummary:
    """The tally of one run of a migration.

    Attributes
    ----------
    migrated, present
        Sources that were encoded; and that an earlier run had dealt with.
    missing
        How many sources could not be encoded, by their image and the cause.
    notes
        What else the user should know.
    failed
        Why galaxies could not be grouped, by the path of their mosaic.
    """

    migrated: int = 0
    present: int = 0
    missing: Counter[Missing] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether every source is in the new database."""
        return not (self.missing or self.failed)

    def __str__(self) -> str:
        return (
            f"{self.migrated:,} migrated, {self.present:,} already present, "
            f"{self.missing.total():,} without pixels"
        )

    def lines(self) -> list[str]:
        """Return what went wrong, with the remedy, and the notes."""
        remedy = (
            "Those sources' labels and values are kept, and come back with them. If images have "
            "moved, run this again with --images FOLDER."
        )
        missing = [*missing_lines(self.missing, _FILES_NAMED), remedy] if self.missing else []
        return [*missing, *self.failed.values(), *self.notes]
