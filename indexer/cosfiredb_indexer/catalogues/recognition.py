"""What each of a catalogue's columns is for."""

from dataclasses import dataclass, field

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.measures import (
    MEASURES,
    Measure,
    check_units_apply,
    find_measures,
)
from cosfiredb_indexer.catalogues.position_columns import describe_positions, find_positions
from cosfiredb_indexer.catalogues.positions import Positions

_ENOUGH_ROWS = 20  # to tell a column of ids from one that only has such a name


@dataclass
class Recognised:
    """What was understood of a catalogue.

    Attributes
    ----------
    rows
        How many there are. A VOTable or ECSV file does not say until it has been read.
    columns
        For each of our columns that is filled, where it comes from.
    messages
        What the user should be told. Reading the rows may add more.
    is_partial
        Whether the file says that the service which made it left rows out.
    """

    format: str
    rows: int | None
    dialect: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    has_positions: bool = False
    has_paths: bool = False
    has_labels: bool = False
    is_partial: bool = False

    def lines(self) -> list[str]:
        """The format, the columns, and which of flux, peak and size are missing."""
        about = [self.format, self.dialect and f"{self.dialect} columns"]
        about.append(None if self.rows is None else f"{self.rows:,} row" + "s" * (self.rows != 1))
        described = {"format": ", ".join(filter(None, about))} | self.columns
        if missing := {role: ours for role, ours in MEASURES.items() if ours not in self.columns}:
            options = ", ".join(f"--{role}-column" for role in missing)
            described["left empty"] = f"{', '.join(missing.values())} (see {options})"
        return [f"{name:<12} {text}" for name, text in described.items()]


@dataclass(frozen=True)
class Roles:
    """The indices of the columns that fill ours."""

    id: int | None
    positions: Positions | None
    measures: dict[str, list[Measure]]
    texts: dict[str, int]  # path and label, where it has them


def recognise(columns: Columns) -> tuple[Roles, Recognised]:
    """Work from the options, the columns' names, units and UCDs, and the first rows."""
    positions = find_positions(columns, columns.choose("id", _likely_id(columns)))
    id_place = columns.choose("id", _likely_id(columns))  # now that any counterpart is known
    path = columns.choose("path", columns.first(["path"] if positions else names.PATHS))
    if positions is None and path is None:
        raise InputError(
            f"{columns.name} has no position columns that can be recognised among "
            f"{columns.listing()}. Name them with --ra-column and --dec-column."
        )
    label = columns.choose("label", columns.first(["label"]))
    texts = {ours: at for ours, at in (("path", path), ("label", label)) if at is not None}
    measures = {ours: find_measures(columns, role) for role, ours in MEASURES.items()}
    check_units_apply(columns, measures)
    if columns.table.is_partial:
        columns.messages.append(
            "the service that made it cut it short at its limit on rows (overflow), so sources "
            "are missing. Run the query again with a higher limit."
        )

    made = f"made from the {'position' if path is None else 'path'}"
    described = {
        "id": made if id_place is None else columns.label(id_place),
        "ra, dec": describe_positions(columns, positions) if positions else "",
        **{
            ours: ", or if larger ".join(m.description for m in used)
            for ours, used in measures.items()
        },
        **{ours: columns.label(index) for ours, index in texts.items()},
    }
    return Roles(id_place, positions, measures, texts), Recognised(
        columns.table.format,
        columns.table.rows,
        dialect=columns.dialect.name if columns.dialect else None,
        columns={ours: text for ours, text in described.items() if text},
        messages=[f"{columns.name}: {message}" for message in dict.fromkeys(columns.messages)],
        has_positions=positions is not None,
        has_paths=path is not None,
        has_labels=label is not None,
        is_partial=columns.table.is_partial,
    )


def _likely_id(columns: Columns) -> int | None:
    if (index := columns.first(["id"])) is not None and index not in columns.counterpart:
        return index
    # Aegean's `source` counts the components within an island.
    usual = [key for key in names.IDS if key != "source" or "island" not in columns.keys]
    indices = [
        *columns.named([columns.dialect.id_key] if columns.dialect else []),
        *columns.with_ucd("meta.id", "meta.main"),
        *columns.named(usual),
    ]
    # A counterpart's id will do if every row has one.
    own = [at for at in indices if at not in columns.counterpart]
    indices = own + [at for at in indices if not columns.sample[at].null_count]
    is_short = len(columns.sample[0]) < _ENOUGH_ROWS
    return next((index for index in indices if is_short or columns.varies(index)), None)
