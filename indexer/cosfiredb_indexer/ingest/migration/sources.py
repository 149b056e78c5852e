"""Cut, encode and store one survey's sources again."""

import ast
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import StorageError
from cosfiredb.originals.finding import Missing, Original, Originals
from cosfiredb.ranges import Mask, slices
from cosfiredb.sky.claims import Claim
from cosfiredb.sky.geometry import Degrees
from cosfiredb.storage import BY_USER, Transaction, removals
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.encode.batch import BatchResult, encode_batch
from cosfiredb_indexer.ingest.encode.cutting import ANY_CUT, PER_CENT, Task, is_own_cutout
from cosfiredb_indexer.ingest.inputs.cutouts import OWN_CUTOUT
from cosfiredb_indexer.ingest.inputs.images import ImageFile, ImageOptions, Standing
from cosfiredb_indexer.ingest.migration.summary import MigrationSummary
from cosfiredb_indexer.ingest.migration.values import Carrier
from cosfiredb_indexer.ingest.plan.changes import Change, write_changes
from cosfiredb_indexer.ingest.plan.intake import inspect
from cosfiredb_indexer.ingest.plan.ledger import MosaicEntry
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.reconciler import BATCH_ROWS
from cosfiredb_indexer.ingest.plan.recorder import COMMIT_ROWS, COMMIT_SECONDS
from cosfiredb_indexer.ingest.plan.records import Record, Survey, as_records
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.ingest.plan.steps import cut_digests
from cosfiredb_indexer.ingest.recutting import is_cut_whole

# A source without pixels is remembered as one that a sync removed is, with this for its `CUT`.
WAITING = -1

_BLOCK_ROWS = 1 << 16

_Images = Mapping[int | None, ImageFile | Missing]


class SurveyMigration:
    """Moves one survey, a commit at a time. Each source is then stored, or waits for its image.

    Parameters
    ----------
    session, old
        The survey in the new database, and in the old.
    version
        The version that the old database must keep throughout.
    """

    def __init__(
        self,
        session: Session,
        old: Survey,
        version: int,
        carrier: Carrier,
        originals: Originals,
        summary: MigrationSummary,
    ) -> None:
        self._session, self._new, self._old = session, session.survey, old
        self._version, self._carrier = version, carrier
        self._originals, self._summary = originals, summary
        self._mosaics, self._waited = session.ledger.mosaics(), set(self._waiting())
        self._encoded: list[Record] = []
        self._cuts: list[pa.Table] = []
        self._committed_at = time.monotonic()

    def run(self, *, only_waiting: bool) -> None:
        """Migrate the sources that earlier runs have not or, once all have been seen, that wait."""
        gone = {own.id for own in self._absent()} - self._waited
        for block in self._old.blocks(_BLOCK_ROWS):
            records = as_records(block)
            ids = {record.id for record in records}
            due = (ids & self._waited) | (
                set() if only_waiting else ids - gone - self._new.holds(list(ids))
            )
            self._summary.present += len(records) - len(due)
            # Grouping reads the mosaics of the rows that are already stored too.
            images = self._images(
                [own for own in records if own.id in due or self._carrier.grouping(own)]
            )
            records = [own for own in records if own.id in due]
            self._cut(sorted(records, key=lambda own: (own.image or 0, own.dec or 0)), images)
            self._flush()

    def _absent(self) -> list[Record]:
        """Return what the new database remembers, but for what came from the old one's memory.

        The ids of those may since have gone to other sources.
        """
        table, copied = self._new.removed().table, pa.array(self._old.removed().names, pa.string())
        return as_records(table.filter(pc.invert(pc.is_in(table["#blob"], copied))))

    def _waiting(self) -> dict[str, Record]:
        return {own.id: own for own in self._absent() if own.cut == WAITING}

    def _images(self, records: Sequence[Record]) -> _Images:
        """Find some records' images, and enter them in the new ledger where they now are."""
        session, images = self._session, dict[int | None, ImageFile | Missing]()
        by_options: dict[str, dict[int, Original]] = defaultdict(dict)
        for content in {own.image if own.fit is not None else None for own in records}:
            found = self._originals.find(self._old.name, content)
            if isinstance(found, Missing):
                images[content] = found
            else:
                by_options[found.options][content or 0] = found
        mosaics = {own.image for own in records if not is_own_cutout(own.fit or 0)}
        for spelled, originals in by_options.items():
            session.image_options = options = ImageOptions(**ast.literal_eval(spelled))
            entries = inspect(session, sorted({own.path for own in originals.values()}))
            for content, (path, *_, number) in originals.items():
                if path not in entries or content not in entries[path].digests:
                    session.summary.failed.pop(path, None)
                    images[content] = Missing(path, "cannot be read")
                    continue
                images[content] = image = entries[path].files(path, options)[number]
                if content in mosaics and image.facts.footprint:
                    self._enter_mosaic(image)
        session.commit_ledger()
        return images

    def _enter_mosaic(self, image: ImageFile) -> None:
        known, cone = self._mosaics.get(image.digest), image.cone
        standing = known.standing if known else Standing(image.digest, 0, cone.ra_deg, cone.dec_deg)
        if known is None or known.path != image.path:
            self._mosaics[image.digest] = entry = MosaicEntry(image.path, image.facts, standing)
            self._session.ledger.put_mosaic(image.digest, entry)

    def _cut(self, records: Sequence[Record], images: _Images) -> None:
        lost: dict[Record, Missing] = {}
        at_hand: list[tuple[Record, ImageFile]] = []
        for record in records:
            image = images[record.image if record.fit is not None else None]
            if isinstance(image, Missing):
                lost[record] = image
            else:
                at_hand.append((record, image))
        self._encode([at_hand[part] for part in slices(len(at_hand), BATCH_ROWS)], lost)
        self._summary.missing.update(lost.values())
        self._remember([record for record in lost if record.id not in self._waited])

    def _encode(
        self, batches: Sequence[Sequence[tuple[Record, ImageFile]]], lost: dict[Record, Missing]
    ) -> None:
        function = partial(encode_batch, thumbnails=self._session.policy.thumbnails)
        tasks = ((batch, self._task(batch)) for batch in batches)
        for batch, result in self._session.workers.map(function, tasks):
            if result is not None and not result.failed:
                self._take(batch, result, lost)
            elif len(paths := {image.path for _, image in batch}) > 1:  # Find the bad file.
                self._encode(
                    [[own for own in batch if own[1].path == path] for path in paths], lost
                )
            else:
                lost |= {record: Missing(image.path, "cannot be read") for record, image in batch}

    def _task(self, batch: Sequence[tuple[Record, ImageFile]]) -> Task:
        records = [record for record, _ in batch]
        numbers = {image: at for at, image in enumerate(dict.fromkeys(own for _, own in batch))}
        ra, dec, size = _places(records)
        return Task(
            dict(enumerate(numbers)),
            *(ra, dec, size, np.array([is_cut_whole(*pair) for pair in batch])),
            np.array([[numbers[image]] for _, image in batch], np.int32),
            np.array([[(own.fit or 0) % PER_CENT or OWN_CUTOUT] for own in records], np.int32),
            [ANY_CUT] * len(batch),
            self._are_components(records),
            {},
        )

    def _are_components(self, records: Sequence[Record]) -> Mask:
        return np.array(
            [
                bool(self._carrier.grouping(own)) and not is_own_cutout(own.fit or 0)
                for own in records
            ]
        )

    def _take(
        self,
        batch: Sequence[tuple[Record, ImageFile]],
        result: BatchResult,
        lost: dict[Record, Missing],
    ) -> None:
        kept = [at for cuts in result.cuts for at in cuts[columns.INDEX].to_pylist()]
        self._encoded += [batch[at][0] for at in kept]
        self._cuts += result.cuts
        for at in set(range(len(batch))).difference(kept):
            reason = result.rejected.get(at, "the position is off the image")
            lost[batch[at][0]] = Missing(batch[at][1].path, f"shows nothing to encode: {reason}")
        is_time = time.monotonic() - self._committed_at > COMMIT_SECONDS
        if is_time or len(self._encoded) >= COMMIT_ROWS:
            self._flush()

    def _flush(self) -> None:
        summary, records = self._summary, self._encoded
        if records:
            cuts = pa.concat_tables(self._cuts).drop_columns(columns.INDEX)
            digests = cut_digests(*_places(records)) ^ self._are_components(records)
            with self._session.writer.transaction() as batch:
                self._write(batch, records, cuts.append_column(columns.CUT, pa.array(digests)))
            summary.migrated += len(records)
        self._encoded, self._cuts, self._committed_at = [], [], time.monotonic()
        assert self._old.db is not None
        done = summary.migrated + summary.present + summary.missing.total()
        self._session.report("Encoding sources", done, len(self._old.db))

    def _write(self, batch: Transaction, records: Sequence[Record], cuts: pa.Table) -> None:
        waiting, overlay = self._waiting() if self._waited else {}, Overlay(frozenset)
        # Another run of this migration may have had a turn.
        stored = self._new.holds([own.id for own in records])
        kinds, changes = defaultdict(list), []
        for at, own in enumerate(records):
            if own.id in waiting or (own.id not in stored and own.id not in self._waited):
                kinds[own.id in waiting and waiting[own.id].blob, own.catalogue].append(at)
        for (blob, _), indices in kinds.items():
            group = [records[at] for at in indices]
            values = overlay.apply(self._values(group), cuts.take(indices)).drop_columns("id")
            claims = [
                Claim(own.id, ra, dec, 0)
                for own, ra, dec in zip(group, *_places(group)[:2], strict=True)
            ]
            changes.append(
                Change(values, [waiting[own.id] for own in group] if blob else [], claims)
            )
        write_changes(batch, self._new, changes, overlay)

    def _remember(self, records: Sequence[Record]) -> None:
        kinds = defaultdict(list)
        for record in records:
            kinds[record.catalogue].append(record)
        for group in _pieces(kinds):
            table = self._values(group)
            own = {"survey": self._new.name, columns.CUT: WAITING, BY_USER: False}
            for name, value in own.items():
                table = table.append_column(name, pa.repeat(value, len(table)))
            for name, cells in {columns.FIT: "fit", columns.IMAGE: "image"}.items():
                table = table.append_column(
                    name, pa.array([getattr(r, cells) for r in group], pa.int64())
                )
            with self._session.writer.transaction() as batch:
                removals.put(batch, table)

    def _values(self, records: list[Record]) -> pa.Table:
        whole = self._old.whole(records)
        if self._old.db is None or self._old.db.version != self._version:
            raise StorageError(
                "The old database changed while it was being migrated. Stop its writers or take a "
                "'cosfiredb snapshot' of it, and migrate into a new folder."
            )
        return self._carrier.values(whole, records)


def _places(records: Sequence[Record]) -> Degrees:
    """Return a row each of RA, Dec and size."""
    return np.array([(own.ra, own.dec, own.size_arcsec) for own in records], float).T


def _pieces(kinds: Mapping[int | None, list[Record]]) -> Iterator[list[Record]]:
    for records in kinds.values():
        yield from (records[part] for part in slices(len(records), COMMIT_ROWS))
