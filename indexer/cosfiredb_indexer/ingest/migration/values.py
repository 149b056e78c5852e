"""The values that a record takes to the new database, and how it is to be grouped there."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.edits import EDITED, edited_names
from cosfiredb.database import Database
from cosfiredb.encoders.model import Model
from cosfiredb.names import unique_names
from cosfiredb.storage import OBJECT_COLUMNS
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.encode.cutting import is_own_cutout
from cosfiredb_indexer.ingest.inputs.membership import Membership
from cosfiredb_indexer.ingest.plan.changes import measured_columns
from cosfiredb_indexer.ingest.plan.records import Record

_CELLS_A_CHUNK = 2_000_000


class Carrier:
    """Carries one survey's values over, but for those that the old model measured.

    Attributes
    ----------
    renamed
        The new name of each column whose name the new model uses.
    loses_groups
        Whether a user's or a team's groups are left behind, because the new model has none.
    """

    def __init__(self, old: Database, survey: str, model: Model, *, group: bool) -> None:
        self._has_groups = model.encoder.grouper is not None
        self._measured = set(measured_columns(old.model))
        if columns.BEAM_ORIGIN not in old.columns:  # Release 0.1.0 stored no beam of its own.
            self._measured.remove(columns.BEAM)
        fields, teams, self._edited = self._survey_columns(old, survey)
        learns = group and self._has_groups
        self._memberships = {
            lineage: Membership.learned(pa.schema(own.values()))
            for lineage, own in fields.items()
            if learns and lineage not in teams
        }
        names = [name for name in old.columns if name not in self._measured]
        pairs = zip(names, unique_names(names, measured_columns(model)), strict=True)
        self.renamed = {name: new for name, new in pairs if name != new}
        self.loses_groups = not self._has_groups and bool(teams or columns.JOINED in old.columns)

    def _survey_columns(
        self, old: Database, survey: str
    ) -> tuple[dict[int | None, dict[str, pa.Field]], set[int | None], set[str]]:
        """Return each catalogue's columns, the catalogues with a team's groups, and the columns
        in which a user has set values."""
        fields: dict[int | None, dict[str, pa.Field]] = defaultdict(dict)
        teams, edited = set[int | None](), set[str]()
        if columns.CATALOGUE not in old.columns:
            return fields, teams, edited
        names = [name for name in old.columns if name not in self._measured]
        for table in old.scan(
            survey=survey, columns=names, chunk_rows=_CELLS_A_CHUNK // len(names)
        ):
            if EDITED in names:
                edited.update(*map(edited_names, table[EDITED].unique().to_pylist()))
            for lineage in table[columns.CATALOGUE].unique().drop_null().to_pylist():
                rows = table.filter(pc.equal(table[columns.CATALOGUE], lineage))
                fields[lineage] |= {
                    f.name: f for f in rows.schema if rows[f.name].null_count < len(rows)
                }
                if columns.GROUPING in names and {*rows[columns.GROUPING].unique().to_pylist()} - {
                    None,
                    columns.LEARNED,
                }:
                    teams.add(lineage)
        for own in fields.values():  # A user's own `LAS` says nothing of what the catalogue lists.
            for name in edited - {"size_arcsec"}:
                own.pop(name, None)
        return fields, teams, edited

    def _membership(self, record: Record) -> Membership:
        is_from_mosaic = record.fit is not None and not is_own_cutout(record.fit)
        return (is_from_mosaic and self._memberships.get(record.catalogue)) or _ALONE

    def grouping(self, record: Record) -> str | None:
        """Return a record's `GROUPING` in the new database."""
        if record.grouping not in (None, columns.LEARNED):
            return record.grouping if self._has_groups else None
        return columns.LEARNED if self._membership(record).is_learned else None

    def values(self, whole: pa.Table, records: list[Record]) -> pa.Table:
        """Return the columns to keep of some records of one catalogue, given all of them."""
        dropped = (self._measured - (self._edited - {*OBJECT_COLUMNS})) | {columns.GROUPING}
        dropped |= set() if self._has_groups else {columns.JOINED}
        table = whole.select([name for name in whole.column_names if name not in dropped])
        own = {columns.GROUPING: pa.array(map(self.grouping, records), pa.string())}
        membership = self._memberships.get(records[0].catalogue, _ALONE)
        if membership.ellipse and {"size_arcsec", *membership.ellipse} <= {*table.column_names}:
            own = membership.columns(table) | own
        table = table.select([name for name in table.column_names if name not in own])
        for name, column in own.items():
            table = table.append_column(name, column) if column.null_count < len(column) else table
        return table.rename_columns([self.renamed.get(name, name) for name in table.column_names])


_ALONE = Membership()
