"""What a merge did."""

from dataclasses import dataclass, field

from cosfiredb.results.text import counted


@dataclass
class MergeSummary:
    """The tally of one merge.

    Attributes
    ----------
    added, updated, present
        Sources that were new; that both held, and that gained something; and that gained nothing.
    barred
        Sources that were passed over, because they had been removed from this database.
    labels
        Labels that were added.
    notes
        Where the databases disagreed, and what was done about it.
    """

    added: int = 0
    updated: int = 0
    present: int = 0
    barred: int = 0
    labels: int = 0
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        barred = f", {self.barred:,} removed earlier" if self.barred else ""
        return (
            f"{self.added:,} added, {self.updated:,} updated, {self.present:,} already present"
            f"{barred}; {counted(self.labels, 'label')} added"
        )
