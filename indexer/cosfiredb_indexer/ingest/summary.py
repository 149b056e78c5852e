"""What became of each row and file."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

_REJECTED = pa.schema(
    {"file": pa.string(), "row": pa.int64(), "id": pa.string(), "reason": pa.string()}
)
_REASONS_SHOWN = 8


def readable(text: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8, which no table can hold."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


@dataclass
class Summary:
    """The tally of one ingestion.

    Attributes
    ----------
    ingested
        New sources.
    replaced
        Sources that were updated, because their row or image changed or a better image came.
    removed
        Sources that a sync removed, because their input no longer holds them.
    present
        Rows that the database already had.
    barred
        Rows of sources that the user has removed.
    outside
        Rows on none of the images.
    unread
        Rows whose image could not be read.
    reasons
        How many rows were rejected, by reason.
    failed
        The error for each file that could not be read, by path.
    notes
        What else the user should know, such as units that could not be recognised.
    recognised
        What was understood of the catalogue and the images, as lines of text.
    renamed
        Those of the replaced sources that got a new id. Their labels and columns went along.
    found
        Rows that came from the source finder.
    rows_by_mosaic
        In a dry run, how many rows lie on each mosaic, by path. A row on two counts in both.
    """

    ingested: int = 0
    replaced: int = 0
    removed: int = 0
    present: int = 0
    barred: int = 0
    outside: int = 0
    unread: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    failed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    recognised: list[str] = field(default_factory=list, compare=False)
    renamed: int = field(default=0, compare=False)
    found: int = field(default=0, compare=False)
    rows_by_mosaic: Counter[str] = field(default_factory=Counter, compare=False)
    _tables: list[pa.Table] = field(default_factory=list, repr=False, compare=False)
    _rows: list[tuple[object, ...]] = field(default_factory=list, repr=False, compare=False)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    @property
    def accepted(self) -> int:
        """How many of the rows given are now in the database."""
        return self.ingested + self.replaced + self.present

    @property
    def ok(self) -> bool:
        """False if a file could not be read, or if every row was outside or rejected."""
        return not self.failed and bool(
            self.accepted or self.barred or not self.outside + self.rejected
        )

    def include(self, other: "Summary") -> None:
        """Add the tally of another ingestion."""
        self.failed |= other.failed
        for name, value in vars(other).items():
            if name != "failed":
                setattr(self, name, getattr(self, name) + value)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def note_some(self, messages: Iterable[str], rest: str) -> None:
        """Note the first few of some messages, and how many of the ``rest`` there are."""
        distinct = list(dict.fromkeys(messages))
        for message in distinct[:_REASONS_SHOWN]:
            self.note(message)
        if distinct[_REASONS_SHOWN:]:
            self.note(f"{len(distinct) - _REASONS_SHOWN:,} {rest}.")

    def reject(
        self, file: str, row: int | None, source_id: str, reason: str, detail: str | None = None
    ) -> None:
        """Count a row under its reason. The ``detail`` shows only in `rejected_rows`."""
        self.reasons[reason] += 1
        whole = f"{reason} ({detail})" if detail else reason
        self._rows.append((readable(file), row, readable(source_id), whole))

    def reject_table(self, file: str, rows: pa.Table) -> None:
        """Count the rows (row, id, reason) that a catalogue's reader turned down."""
        if len(rows):
            # After a colon come the cells at fault, which differ from row to row.
            kinds = pc.replace_substring_regex(rows["reason"], "(?s):.*", "")
            for found in pc.value_counts(kinds).to_pylist():
                self.reasons[found["values"]] += found["counts"]
            name = pa.DictionaryArray.from_arrays(pa.repeat(0, len(rows)), [readable(file)])
            self._tables.append(rows.select(_REJECTED.names[1:]).add_column(0, "file", name))

    def rejected_rows(self) -> pa.Table:
        """Return file, row (from 1; null for a bare cutout), id and reason of each rejection."""
        own = [dict(zip(_REJECTED.names, row, strict=True)) for row in self._rows]
        tables = [pa.Table.from_pylist(own, _REJECTED), *(t.cast(_REJECTED) for t in self._tables)]
        return pa.concat_tables(tables).sort_by([("file", "ascending"), ("row", "ascending")])

    def lines(self) -> list[str]:
        """Return the tally as text. The first line has the counts, and the rest say why."""
        renamed = f" ({self.renamed:,} under a new id)" if self.renamed else ""
        counts = [
            (self.ingested, "ingested", True),
            (self.replaced, "replaced" + renamed, False),
            (self.removed, "removed", False),
            (self.present, "already present", True),
            (self.barred, "removed earlier (--restore brings them back)", False),
            (self.outside, "outside the images", True),
            (self.rejected, "rejected", True),
            (self.unread, "on unreadable images", False),
        ]
        first = ", ".join(f"{count:,} {what}" for count, what, always in counts if count or always)
        first += f"; {self.found:,} found in the images" if self.found else ""
        return [first, *self.reason_lines()]

    def plan(self) -> str:
        """Return the counts of a dry run."""
        counts = (self.ingested, self.replaced, self.present, self.removed)
        steps = zip(counts, ("add", "update", "keep", "remove"), strict=True)
        barred = f", {self.barred:,} removed earlier" if self.barred else ""
        return (
            ", ".join(f"{count:,} to {step}" for count, step in steps)
            + f"{barred}; {self.outside:,} outside the images, {self.rejected:,} rejected"
        )

    def reason_lines(self) -> list[str]:
        """Return the commonest reasons for rejection, with their counts."""
        common = self.reasons.most_common(_REASONS_SHOWN)
        if rest := self.rejected - sum(count for _, count in common):
            common.append(("other reasons, which --rejected FILE lists", rest))
        return [f"  {count:,} rejected: {reason}" for reason, count in common]
