"""Merge another database's records, by the rules by which input is ingested."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.progress import Report
from cosfiredb.results.text import counted
from cosfiredb.sky.crossmatch import given_name
from cosfiredb.storage import BY_USER, GALAXY, removals
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.encode.cutting import PER_CENT
from cosfiredb_indexer.ingest.merging.summary import MergeSummary
from cosfiredb_indexer.ingest.plan.changes import Change, measured_columns, write_changes
from cosfiredb_indexer.ingest.plan.fields import coverage_slack
from cosfiredb_indexer.ingest.plan.ledger import Ledger, MosaicEntry
from cosfiredb_indexer.ingest.plan.matching import Arriving, match
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.recorder import COMMIT_ROWS
from cosfiredb_indexer.ingest.plan.records import (
    Record,
    Survey,
    as_records,
    identifying,
    listing,
    sightings_of,
)
from cosfiredb_indexer.ingest.plan.writer import Writer

Key = tuple[str, str]  # a survey and an id


class SourceMerger:
    """Merges one database, a commit at a time. ``name`` is what to call its user's values."""

    def __init__(
        self, writer: Writer, other: Writer, name: str, summary: MergeSummary, report: Report
    ) -> None:
        self._writer, self._other, self._summary, self._report = writer, other, summary, report
        has_model = writer.db and writer.db.fingerprint
        self._measured = measured_columns(writer.model if has_model else None)
        self.overlay = Overlay(lambda: self._measured, name)
        self._strangers = 0

    def run(self, wanted: Set[Key]) -> dict[Key, str]:
        """Merge every source, and return the ids that the ``wanted`` ones now have."""
        db, ids, done = self._other.db, dict[Key, str](), 0
        assert db is not None
        for name in db.surveys:
            ours, theirs = Survey(self._writer, name), Survey(self._other, name)
            mosaics = Ledger(self._writer, name).mosaics()
            for block in theirs.blocks(COMMIT_ROWS):
                merged = self._merge_block(ours, theirs, block, mosaics)
                ids |= {(name, old): new for old, new in merged.items() if (name, old) in wanted}
                done += len(block)
                self._report("Merging sources", done, len(db))
        self._merge_removals()
        if self._strangers:
            self._summary.notes.append(
                f"{counted(self._strangers, 'source')} of {db.path} matched stored ones that have "
                "other ids. Those ids were kept, and got the labels and columns."
            )
        return ids

    def _merge_removals(self) -> None:
        """Remember the other database's removed sources, but for those that this one knows."""
        db = self._other.db
        assert db is not None
        for blob, surveys in db.state(removals.PREFIX).items():
            if not (content := db.blob(blob)):  # Its sources have just come back.
                continue
            table = removals.read(content)
            for name in surveys:
                ours, theirs = Survey(self._writer, name), Survey(self._other, name)
                own = table.filter(pc.equal(table["survey"], name))
                with self._writer.transaction() as batch:
                    known = list(_records(ours, theirs, identifying(own)))
                    removals.put(batch, own.take(np.setdiff1d(np.arange(len(own)), known)))

    def _merge_block(
        self, ours: Survey, theirs: Survey, block: pa.Table, mosaics: Mapping[int, MosaicEntry]
    ) -> dict[str, str]:
        arrivals, arriving, summary = as_records(block), _arriving(block), self._summary
        ids: dict[str, str] = {}
        with self._writer.transaction() as batch:
            records, kinds = _records(ours, theirs, block), defaultdict(list)
            for at, arrival in enumerate(arrivals):
                record = records.get(at)
                if record and record.by_user:
                    summary.barred += 1
                elif record is None or record.blob:
                    kinds[record and record.blob, True, True, True].append(at)
                else:
                    self._strangers += _is_stranger(arrival, record)
                    takes_row, takes_cut = _what_wins(arrival, record, mosaics)
                    # A better cut of one row does not replace the code of a larger galaxy.
                    more_rows = (arrival.n_components or 1) - (record.n_components or 1)
                    takes_code = takes_cut and more_rows >= 0
                    kinds["stored", takes_row, takes_cut, takes_code].append(at)
            changes = []
            for (origin, takes_row, takes_cut, takes_code), indices in kinds.items():
                own = [arrivals[at] for at in indices]
                held = [records[at] for at in indices] if origin else []
                values = _values(theirs, own, held, block.take(indices), takes_row)
                if origin == "stored" and not takes_code and GALAXY in values.column_names:
                    values = values.drop_columns(GALAXY)
                wins = dict.fromkeys(self._measured, takes_code)
                wins |= dict.fromkeys(columns.OF_ITS_OWN_CUT, takes_cut)
                weak = {name for name in values.column_names if not wins.get(name, takes_row)}
                claims = [None if origin == "stored" else arriving.claim(at) for at in indices]
                changes.append(Change(values, held, claims, weak - {columns.LISTED}))
            written = write_changes(batch, ours, changes, self.overlay)
        for ((origin, *_), indices), (new_ids, is_changed) in zip(
            kinds.items(), written, strict=True
        ):
            ids |= {arrivals[at].id: new for at, new in zip(indices, new_ids, strict=True)}
            if origin == "stored":
                summary.updated += int(is_changed.sum())
                summary.present += int((~is_changed).sum())
            else:
                summary.added += len(indices)
        return ids


def _arriving(records: pa.Table) -> Arriving:
    names = (columns.FIT, columns.IMAGE, columns.CONTENT, columns.CATALOGUE)
    fit, image, content, lineage = (records[name].fill_null(-2).to_numpy() for name in names)
    seen = sightings_of(records)
    has_no_place = np.isnan(seen.ra_deg)
    is_cutout = (fit % PER_CENT == 0) | has_no_place
    seen = seen._replace(ids=np.array([*map(given_name, seen.ids)], object))
    return Arriving(seen, content, image * is_cutout, has_no_place | (lineage == 0), lineage)


def _records(ours: Survey, theirs: Survey, block: pa.Table) -> dict[int, Record]:
    """Match a block, and give way to the other database's sources that have better claims."""
    matches = match(ours, _arriving(block))
    if doubtful := [at for at, own in matches.items() if not own.is_certain]:
        near = theirs.candidates(sightings_of(block.take(doubtful)), [])
        stored = block.filter(block[BY_USER].is_null())["id"].combine_chunks()
        is_rival = pc.invert(pc.is_in(near["id"], stored))
        rivals = near.filter(pc.and_(is_rival, near[BY_USER].is_null()))
        matches = match(ours, _arriving(pa.concat_tables([block, rivals])))
    return {at: own.record for at, own in matches.items() if at < len(block)}


def _is_stranger(arrival: Record, record: Record) -> bool:
    return given_name(arrival.id) != given_name(record.id)


def _what_wins(
    arrival: Record, record: Record, mosaics: Mapping[int, MosaicEntry]
) -> tuple[bool, bool]:
    """Say whether the arrival's row, and whether its cut, replaces the record's."""
    if arrival.fit is None or record.fit is None:
        return False, False
    if _is_stranger(arrival, record):
        return False, arrival.fit // PER_CENT > record.fit // PER_CENT

    def rank(own: Record, rival: Record) -> tuple[int, int]:
        fit, mosaic = own.fit or 0, mosaics.get(own.image or 0)
        if mosaic is None:
            return fit, own.given or 0
        slack = coverage_slack(mosaic, mosaics.get(rival.image or 0), own.cut != rival.cut)
        return fit + slack, mosaic.standing.given

    is_later = (arrival.given or 0) > (record.given or 0) and arrival.content != record.content
    if arrival.image == record.image:
        return is_later, is_later
    return is_later, rank(arrival, record) > rank(record, arrival)


def _values(
    theirs: Survey,
    arrivals: Sequence[Record],
    records: Sequence[Record],
    identities: pa.Table,
    takes_row: bool,
) -> pa.Table:
    values = theirs.whole(arrivals)
    own = {}
    if identities[columns.IMAGE].null_count < len(identities):  # It may stand for a code.
        own[columns.IMAGE] = identities[columns.IMAGE]
    pairs = zip(arrivals, records, strict=False)
    listed = [
        listing((new.lineages | old.lineages) - {(new if takes_row else old).catalogue, 0})
        for new, old in pairs
    ]
    if any(listed):
        own[columns.LISTED] = pa.array(listed, pa.string())
    values = values.select([name for name in values.column_names if name not in ("id", *own)])
    for name, column in own.items():
        values = values.append_column(name, column)
    return values
