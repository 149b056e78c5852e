"""What a catalogue says, or leaves to be learnt, about which of its rows make one galaxy."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import InputError
from cosfiredb.galaxies.recognition import is_associated
from cosfiredb_indexer.catalogues.names import name_key
from cosfiredb_indexer.ingest.columns import ANGLE, GROUPING, LEARNED, MINOR

# A major axis with its minor axis and position angle, as source finders name them.
_ELLIPSES = (
    ("size_arcsec", "minor_arcsec", "angle_deg"),
    ("Maj", "Min", "PA"),
    ("maj_axis", "min_axis", "pos_ang"),
    ("MajAxis", "MinAxis", "PA"),
    ("MajorAxis", "MinorAxis", "Orientation"),
    ("FITTED_MAJOR", "FITTED_MINOR", "FITTED_POSANG"),
    ("fMaj", "fMin", "fPA"),
    ("a_wide", "b_wide", "pa_wide"),
    ("a", "b", "pa"),
    ("DC_Maj", "DC_Min", "DC_PA"),
)


@dataclass(frozen=True)
class Membership:
    """How the rows of one catalogue are grouped. By default each is a galaxy.

    Attributes
    ----------
    is_learned
        Whether the model groups them.
    column, lineage
        The column that holds a team's own groups, and its catalogue's lineage.
    ellipse
        The columns of the major axis, minor axis and position angle.
    """

    is_learned: bool = False
    column: str | None = None
    lineage: int = 0
    ellipse: tuple[str, ...] = ()

    @classmethod
    def learned(cls, schema: pa.Schema) -> "Membership":
        """Return the membership of a catalogue, which is left as it is if it lists galaxies."""
        if is_associated(schema.names):
            return cls()
        numeric = {name_key(own.name): own.name for own in schema if _is_numeric(own.type)}
        found = ([numeric.get(name_key(name)) for name in names] for names in _ELLIPSES)
        return cls(True, ellipse=next((tuple(filter(None, own)) for own in found if all(own)), ()))

    @classmethod
    def by_column(cls, schema: pa.Schema, column: str, lineage: int, file: str) -> "Membership":
        # The reader renames a column whose name is one of ours.
        names = {name_key(name): name for name in schema.names}
        if name := names.get(name_key(f"{column}_cat")) or names.get(name_key(column)):
            return cls(column=name, lineage=lineage)
        listed = ", ".join(name for name in schema.names[:24] if name[0] != "_")
        raise InputError(f"{file} has no column {column!r} for --object-column. It has: {listed}.")

    def __str__(self) -> str:
        if self.column:
            return f"rows with one value of {self.column}"
        return "learnt from the rows and their pixels" if self.is_learned else "one for each row"

    def keys(self, rows: pa.Table) -> pa.Array:
        """Return each row's `GROUPING`."""
        if self.column is None:
            return pa.repeat(
                pa.scalar(LEARNED if self.is_learned else None, pa.string()), len(rows)
            )
        values = rows[self.column].combine_chunks()
        # Source finders number each field's islands from 0.
        prefix = f"{self.lineage}:" if _is_numeric(values.type) else ":"
        return pc.binary_join_element_wise(prefix, values.cast(pa.string()), "")

    def columns(self, rows: pa.Table) -> dict[str, pa.Array]:
        """Return the hidden columns by which rows are grouped."""
        columns = {GROUPING: self.keys(rows)}
        if self.ellipse:
            names = ("size_arcsec", *self.ellipse)
            size, major, minor, angle = (np.array(rows[name].to_numpy(), float) for name in names)
            with np.errstate(all="ignore"):
                values = {MINOR: size * np.minimum(minor / major, 1), ANGLE: angle}
            columns |= {
                n: pa.array(v.astype(np.float32), from_pandas=True) for n, v in values.items()
            }
        return columns


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))
