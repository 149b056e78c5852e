"""Write new and changed sources, with their users' values and labels, in one transaction."""

import itertools
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.discovery.following import follow_sources
from cosfiredb.encoders.model import Model, encode_a_point
from cosfiredb.ranges import Mask
from cosfiredb.sky.claims import Claim
from cosfiredb.sky.crossmatch import given_name
from cosfiredb.storage import (
    GALAXY,
    LOCATING,
    N_COMPONENTS,
    OBJECT_COLUMNS,
    OBJECT_FLUX,
    OBJECT_ID,
    OBJECT_SIZE,
    Transaction,
)
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.columns import CODE, FORMER_ID, THUMBNAIL, VECTOR
from cosfiredb_indexer.ingest.plan import patches
from cosfiredb_indexer.ingest.plan.naming import assign_ids
from cosfiredb_indexer.ingest.plan.overlay import Overlay, is_changed
from cosfiredb_indexer.ingest.plan.records import Record, Survey, identifying, sightings_of


class Change(NamedTuple):
    """Some sources that change in the same way.

    Attributes
    ----------
    values
        Their new values, without ids.
    records
        Empty if they are new. Otherwise all are stored, or all are remembered in one blob.
    claims
        The id that each one wants; None keeps its record's.
    weak
        See `Overlay.apply`.
    """

    values: pa.Table
    records: Sequence[Record]
    claims: Sequence[Claim | None]
    weak: AbstractSet[str] = frozenset()


class Written(NamedTuple):
    """The ids that a change's sources now have, and which of them differ from their records."""

    ids: list[str]
    is_changed: Mask


@lru_cache(2)
def measured_columns(model: Model | None) -> frozenset[str]:
    """Return the names of the columns that come with a cut, whatever its row."""
    own: tuple[str, ...] = columns.OF_ITS_OWN_CUT
    own += (*OBJECT_COLUMNS, GALAXY) if model and model.encoder.grouper else ()
    return frozenset(
        [*(encode_a_point(model).columns if model else ()), *own, CODE, VECTOR, THUMBNAIL]
    )


def write_changes(
    batch: Transaction,
    survey: Survey,
    changes: Sequence[Change],
    overlay: Overlay,
    *,
    is_regrouping: bool = False,
) -> list[Written]:
    """Store changes. ``survey`` must show the database as it was when the batch began.

    Unless they come of regrouping, the sky around those that may be grouped becomes due for that.
    """
    assert survey.db is not None
    tables, written = [], []
    leaving: list[str] = []
    former_ids: list[str | None] = []
    for change, ids in zip(changes, _ids(survey, changes), strict=True):
        table, changed = _as_it_will_be(survey, change, ids, overlay)
        written.append(Written(ids, changed))
        tables.append(table if changed.all() else table.filter(changed))
        records = list(itertools.compress(change.records, changed))
        # The id of a source that comes back may have been another's since, with that one's labels.
        # So it finds its own by place, as a new source does, unless it has no place.
        taken = survey.holds([record.id for record in records if record.blob])
        known = [
            None if own.blob and (own.ra is not None or own.id in taken) else own.id
            for own in records
        ]
        former_ids += known if change.records else [None] * len(ids)
        leaving += [record.id for record in records if record.blob is None]
    if not former_ids:
        return written
    batch.withdraw(leaving, survey=survey.name, remember=False)
    for table in filter(len, tables):
        _add(batch, table, survey.name, survey.db.fingerprint)
    after = pa.concat_tables(map(identifying, tables))
    before = [
        record for change in changes for record in change.records if record.galaxy is not None
    ]
    places = [(own.ra, own.dec, own.object_size_arcsec, own.galaxy) for own in before]
    earlier = pa.Table.from_pylist(
        [dict(zip(LOCATING, own, strict=True)) for own in places], after.select(LOCATING).schema
    )
    batch.retally(survey.name, pa.concat_tables([earlier, after.select(LOCATING)]))
    if not is_regrouping:
        marks = (
            after[name].is_valid().to_numpy() for name in (columns.GROUPING, columns.JOINED, GALAXY)
        )
        patches.mark(batch, survey.name, sightings_of(after).take(np.any([*marks], axis=0)))
    follow_sources(
        batch,
        survey.name,
        sightings_of(after),
        former_ids,
        were_stored=survey.holds,
        were_removed=survey.has_lost,
    )
    survey.forget(batch, [record for change in changes for record in change.records])
    return written


def _ids(survey: Survey, changes: Sequence[Change]) -> list[list[str]]:
    claims = [claim for change in changes for claim in change.claims if claim]
    vacated = {
        record.id
        for change in changes
        for record, claim in zip(change.records, change.claims, strict=False)
        if claim and record.blob is None
    }
    granted = iter(assign_ids(survey, claims, vacated))
    return [
        [next(granted) if claim else own.records[at].id for at, claim in enumerate(own.claims)]
        for own in changes
    ]


def _as_it_will_be(
    survey: Survey, change: Change, ids: list[str], overlay: Overlay
) -> tuple[pa.Table, Mask]:
    table, everything = change.values.append_column("id", pa.array(ids)), np.ones(len(ids), bool)
    if not change.records:
        return _with_objects(survey, table), everything
    old = survey.whole(change.records)
    table = _with_objects(survey, overlay.apply(old, table, weak=change.weak))
    former = [
        None if given_name(own.id) == given_name(name) else own.id
        for own, name in zip(change.records, ids, strict=True)
    ]
    if any(former):
        names = pa.array(former, pa.string())
        if FORMER_ID in table.schema.names:
            names, table = pc.coalesce(names, table[FORMER_ID]), table.drop_columns(FORMER_ID)
        table = table.append_column(FORMER_ID, names)
    return table, everything if change.records[0].blob else is_changed(old, table)


def _with_objects(survey: Survey, table: pa.Table) -> pa.Table:
    """Make each row that is in no group a galaxy of its own, in a database that groups."""
    if not (survey.db and survey.db.fingerprint and survey.db.model.encoder.grouper):
        return table
    names, count = table.column_names, len(table)

    def column(name: str, kind: pa.DataType) -> pa.Array:
        return table[name].cast(kind).combine_chunks() if name in names else pa.nulls(count, kind)

    is_alone = column(GALAXY, pa.int64()).is_null()
    alone = {
        OBJECT_ID: (column("id", pa.string()), ""),
        N_COMPONENTS: (pa.repeat(1, count), ""),
        OBJECT_FLUX: (column("flux_mjy", pa.float64()), "mJy"),
        OBJECT_SIZE: (column("size_arcsec", pa.float64()), "arcsec"),
    }
    result = table.select([name for name in names if name not in alone])
    for name, (own, unit) in alone.items():
        values = pc.if_else(is_alone, own, column(name, own.type))
        result = result.append_column(pa.field(name, own.type, metadata={"unit": unit}), values)
    return result


def _add(batch: Transaction, table: pa.Table, survey: str, fingerprint: str | None) -> None:
    codes, vectors = (
        np.frombuffer(b"".join(table[name].to_pylist()), kind).reshape(len(table), -1)
        for name, kind in ((CODE, np.uint8), (VECTOR, np.int8))
    )
    has_thumbnails = THUMBNAIL in table.schema.names
    batch.add(
        table.select(
            [name for name in table.schema.names if name not in (CODE, VECTOR, THUMBNAIL)]
        ),
        codes=codes,
        vectors=vectors,
        thumbnails=table[THUMBNAIL].to_pylist() if has_thumbnails else None,
        survey=survey,
        fingerprint=fingerprint,
    )
