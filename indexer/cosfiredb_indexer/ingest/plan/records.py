"""A survey's stored sources, and its removed ones, as the reconciler reads them."""

import json
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.database import Database
from cosfiredb.images.stamps import digest
from cosfiredb.sky.crossmatch import USUAL_BEAM_ARCSEC, Sightings, chord
from cosfiredb.sky.geometry import separation_deg, unit_vectors
from cosfiredb.storage import (
    BY_USER,
    GALAXY,
    GIVEN,
    N_COMPONENTS,
    OBJECT_ID,
    OBJECT_SIZE,
    Transaction,
    removals,
)
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.plan.writer import Writer

_INTEGERS = (columns.FIT, columns.IMAGE, columns.CUT, columns.CATALOGUE, columns.CONTENT, GIVEN)
_SCHEMA = pa.schema(
    {"id": pa.string()}
    | dict.fromkeys(("ra", "dec", columns.BEAM, "size_arcsec", "flux_mjy"), pa.float64())
    | dict.fromkeys(_INTEGERS, pa.int64())
    | dict.fromkeys((columns.LISTED, columns.GROUPING, columns.JOINED, OBJECT_ID), pa.string())
    | {GALAXY: pa.int64(), N_COMPONENTS: pa.int64(), OBJECT_SIZE: pa.float64()}
    | {BY_USER: pa.bool_(), "#blob": pa.string(), "#at": pa.int64()}
)
_STORED = _SCHEMA.names[1:-3]
_LISTED_IN_FILTER = 64


class Record(NamedTuple):
    """What is known of a source. `ingest.columns` explains the fields.

    The last three are None unless it has been removed. They then say whether its user did that,
    and in which row of which blob it is remembered.
    """

    id: str
    ra: float | None
    dec: float | None
    beam_arcsec: float | None
    size_arcsec: float | None
    flux_mjy: float | None
    fit: int | None
    image: int | None
    cut: int | None
    catalogue: int | None
    content: int | None
    given: int | None
    listed: str | None
    grouping: str | None
    joined: str | None
    object_id: str | None
    galaxy: int | None
    n_components: int | None
    object_size_arcsec: float | None
    by_user: bool | None
    blob: str | None
    at: int | None

    @property
    def lineages(self) -> set[int]:
        """The catalogues that list it."""
        own = [] if self.catalogue is None else [self.catalogue]
        return {*own, *json.loads(self.listed or "[]")}


def as_records(table: pa.Table) -> list[Record]:
    values = (column.to_pylist() for column in table.columns)
    return list(map(Record._make, zip(*values, strict=True)))


def sightings_of(table: pa.Table) -> Sightings:
    return Sightings(*(column.to_numpy() for column in table.columns[:5]))


def identifying(table: pa.Table) -> pa.Table:
    """Return the columns of `Record`. One that is missing, or of another kind, is null."""

    def cast(field: pa.Field) -> Any:
        if field.name in table.schema.names:
            values = table[field.name]
            if pa.types.is_string(values.type) == pa.types.is_string(field.type):
                return values.cast(field.type, safe=False)
        return pa.nulls(len(table), field.type)

    return pa.table(list(map(cast, _SCHEMA)), _SCHEMA)


def listing(lineages: set[int]) -> str | None:
    """Return the `LISTED` cell for some lineages."""
    return json.dumps(sorted(lineages)) if lineages else None


def _stored(db: Database, survey: str, ids: Sequence[str]) -> list[Record]:
    return as_records(identifying(db.lookup(ids, survey=survey, columns=_STORED)))


def with_fellows(db: Database, survey: str, ids: Sequence[str]) -> list[Record]:
    """Return some stored sources, and the other rows of their galaxies."""
    records = _stored(db, survey, ids)
    for record in {own.galaxy: own for own in records if own.galaxy is not None}.values():
        radius = ((record.object_size_arcsec or 0) + 1) / 3600
        ra, dec = np.array([record.ra, record.dec], float)
        near = db.around(ra, dec, radius, columns=_STORED)
        near = as_records(identifying(near.filter(pc.equal(near["survey"], survey))))
        records += [own for own in near if own.galaxy == record.galaxy]
    return list(dict.fromkeys(records))


class Survey:
    """One survey of a database that may not exist yet."""

    def __init__(self, writer: Writer, name: str) -> None:
        self._writer, self.name = writer, name
        self._removed = _Removed(None, name, ())

    @property
    def db(self) -> Database | None:
        return self._writer.db

    def candidates(self, sightings: Sightings, ids: Sequence[str]) -> pa.Table:
        """Return the sources, removed ones too, that have these ids or lie near these entries."""
        if self.db is None:
            return _SCHEMA.empty_table()
        now = self.db.frozen()
        near = now.around(
            sightings.ra_deg, sightings.dec_deg, sightings.reach_deg(), columns=_STORED
        )
        near = identifying(near.filter(pc.equal(near["survey"], self.name)))
        named = identifying(now.lookup(list(set(ids)), survey=self.name, columns=_STORED))
        others = named.filter(pc.invert(pc.is_in(named["id"], near["id"].combine_chunks())))
        stored = self._with_images(pa.concat_tables([near, others]))
        gone = self.removed().candidates(sightings, ids)
        return pa.concat_tables([stored, _without(gone, stored)]).combine_chunks()

    def _with_images(self, records: pa.Table) -> pa.Table:
        """Let its code stand for the image of a source that has neither an image nor a position."""
        unknown = pc.and_(records[columns.IMAGE].is_null(), records["ra"].is_null())
        if self.db is None or not pc.any(unknown).as_py():
            return records
        codes, _ = self.db.codes(records["id"].filter(unknown), survey=self.name)
        digests = pa.array([digest(code.tobytes()) for code in codes], pa.int64())
        images = pc.replace_with_mask(
            records[columns.IMAGE].combine_chunks(), unknown.combine_chunks(), digests
        )
        return records.set_column(_SCHEMA.get_field_index(columns.IMAGE), columns.IMAGE, images)

    def blocks(self, rows: int, where: str | None = None) -> Iterator[pa.Table]:
        """Yield the stored sources, with the columns of `Record`."""
        if (db := self.db) and self.name in db.surveys:
            names = [name for name in ("id", *_STORED) if name in db.columns]
            for table in db.scan(where=where, survey=self.name, columns=names, chunk_rows=rows):
                yield self._with_images(identifying(table))

    def ingested(self, images: Set[int] | None) -> Iterator[pa.Table]:
        """Yield the stored sources that were cut from some images, or from any."""
        where = f"{columns.FIT} is not null"
        if images and len(images) <= _LISTED_IN_FILTER:
            where = f"{columns.IMAGE} in ({', '.join(map(str, images))})"
        wanted = pa.array(images or (), pa.int64())
        for table in (
            self.blocks(1 << 16, where) if self.db and columns.FIT in self.db.columns else ()
        ):
            yield table if images is None else table.filter(pc.is_in(table[columns.IMAGE], wanted))

    def holds(self, ids: Sequence[str]) -> set[str]:
        """Return those of some ids that are in use."""
        if self.db is None or not ids:
            return set()
        return set(self.db.lookup(ids, survey=self.name)["id"].to_pylist())

    def records(self, ids: Sequence[str]) -> list[Record]:
        """Return those of some sources that are stored, in that order."""
        assert self.db is not None
        return _stored(self.db, self.name, ids)

    def with_fellows(self, ids: Sequence[str]) -> list[Record]:
        """Return some stored sources, and the other rows of their galaxies."""
        assert self.db is not None
        return with_fellows(self.db, self.name, ids)

    def unchanged(self, records: Sequence[Record]) -> list[Record]:
        """Return those of some stored sources whose rows no other writer has changed since."""
        before = {(own.id, own.content, own.listed) for own in records}
        now = self.records([own.id for own in records])
        return [own for own in now if (own.id, own.content, own.listed) in before]

    def has_lost(self, ids: Sequence[str]) -> set[str]:
        """Return those of some ids that removed sources had."""
        gone = self.removed().table["id"]
        return set(gone.filter(pc.is_in(gone, pa.array(ids, pa.string()))).to_pylist())

    def removed(self) -> "_Removed":
        listed = self.db.state(removals.PREFIX) if self.db else {}
        names = tuple(name for name, surveys in listed.items() if self.name in surveys)
        if names != self._removed.names:
            self._removed = _Removed(self.db, self.name, names)
        return self._removed

    def whole(self, records: Sequence[Record]) -> pa.Table:
        """Return all the columns of stored sources, or of removed ones that share a blob."""
        assert self.db is not None
        if blob := records[0].blob:
            table = removals.read(self.db.blob(blob) or b"").take([own.at for own in records])
        else:
            ids, now = [own.id for own in records], self.db.frozen()
            table = now.lookup(ids, survey=self.name, columns=list(now.columns))
            table = table.select(list(now.columns))
            thumbnails = self.db.thumbnails(ids, survey=self.name)
            content = columns.content_columns(*now.codes(ids, survey=self.name), thumbnails)
            table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | content)
        known, fields, values = self.db.columns, [], []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name not in ("survey", "anomaly_score", BY_USER) and column.null_count < len(column):
                unit = name in known and known[name].unit_in([self.name])
                fields.append(pa.field(name, column.type, metadata={"unit": unit or ""}))
                values.append(column)
        return pa.table(values, pa.schema(fields))

    def forget(self, batch: Transaction, records: Sequence[Record]) -> None:
        """Drop what is remembered of removed sources that have come back."""
        for blob in {own.blob for own in records if own.blob}:
            table = removals.read(batch.blob(blob) or b"")
            back = np.array([own.at for own in records if own.blob == blob])
            removals.drop(batch, blob)
            removals.put(batch, table.take(np.setdiff1d(np.arange(len(table)), back)))


def _without(gone: pa.Table, stored: pa.Table) -> pa.Table:
    """Leave out the removed sources that their user has since added again."""
    if not len(gone):
        return gone
    again = sightings_of(stored.take(pc.index_in(gone["id"], stored["id"].combine_chunks())))
    own = sightings_of(gone)
    apart = 3600 * separation_deg(own.ra_deg, own.dec_deg, again.ra_deg, again.dec_deg)
    return gone.filter(~(apart <= USUAL_BEAM_ARCSEC / 2))


class _Removed:
    """A survey's removed sources, read from the blobs that ``names`` lists."""

    def __init__(self, db: Database | None, survey: str, names: tuple[str, ...]) -> None:
        self.names, tables = names, [_SCHEMA.empty_table()]
        for name in names:
            if db and (content := db.blob(name)):
                table = removals.read(content)
                table = table.append_column("#blob", pa.repeat(name, len(table)))
                table = table.append_column("#at", pa.array(np.arange(len(table))))
                tables.append(identifying(table.filter(pc.equal(table["survey"], survey))))
        self.table = pa.concat_tables(tables).combine_chunks()

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        own = sightings_of(self.table)
        return KDTree(np.nan_to_num(unit_vectors(own.ra_deg, own.dec_deg)))

    def candidates(self, sightings: Sightings, ids: Sequence[str]) -> pa.Table:
        if not len(self.table):
            return self.table
        wanted = pc.is_in(self.table["id"], pa.array(ids, pa.string())).to_numpy().copy()
        points = unit_vectors(sightings.ra_deg, sightings.dec_deg)[np.isfinite(sightings.ra_deg)]
        near = self._tree.query_ball_point(points, chord(sightings.reach_deg()))
        wanted[np.concatenate([[], *near]).astype(np.int64)] = True
        return self.table.filter(wanted)
