"""Turn encoded batches into records, in the order in which they were planned."""

import time
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet

import numpy as np
import pyarrow as pa

from cosfiredb.encoders.model import Encoded
from cosfiredb_indexer.ingest import identity
from cosfiredb_indexer.ingest.batch import BatchResult
from cosfiredb_indexer.ingest.cutting import FULL_COVERAGE
from cosfiredb_indexer.ingest.identity import PROVENANCE, Names, Record
from cosfiredb_indexer.ingest.ledger import Ledger
from cosfiredb_indexer.ingest.sources import ROW_NUMBER, Source
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.ingest.writer import Writer

COMMIT_ROWS = 8192
COMMIT_SECONDS = 3.0
_NOTHING = (0, 0)


class Recorder:
    """Decides which sources need encoding, and commits what comes back.

    Work that only adds is committed every few seconds. Once a record is *leaving*, because its file
    changed, everything up to `finish` is one transaction, so readers see the old or the new.

    Parameters
    ----------
    catalogue
        The lineage of the sources' catalogue; 0 for bare cutouts.
    former
        The digests of each image's earlier versions, by path.
    leaving
        Records to remove, unless they are written anew.
    replace
        Whether to cut a source again even though the database's cut is as good.
    """

    def __init__(
        self,
        writer: Writer,
        ledger: Ledger,
        summary: Summary,
        *,
        catalogue: int,
        former: Mapping[str, AbstractSet[int]],
        leaving: set[str],
        replace: bool,
    ) -> None:
        self._writer, self._ledger, self._summary = writer, ledger, summary
        self._catalogue, self._former, self._replace = catalogue, former, replace
        self._stale = set[int]().union(*former.values())
        self._leaving = leaving
        self._renewed: set[str] = set()
        self._waiting: list[tuple[Source, int, int]] = []
        self._parts: list[tuple[pa.Table, Encoded]] = []
        self._committed_at = time.monotonic()

    @property
    def is_replacing(self) -> bool:
        return bool(self._leaving or self._renewed)

    def needed(self, sources: Sequence[Source]) -> Iterator[Source]:
        """Yield the sources that an image might give a better cut of than the database has."""
        names = Names(self._writer, sources)
        self._retire_cutouts(sources)
        for place, source in enumerate(sources):
            key = names.held(place)
            record = names.records[key] if key else None
            if key and record and not source.is_cutout and record.image in self._stale:
                self._retire(key)
            if record is None or self._may_overwrite(key):
                yield source
                continue
            choices = [
                (near, image)
                for near, image in source.target.choices
                if self._beats(record, source, FULL_COVERAGE + near, image.digest)
                and (image.digest != record.image or self._catalogue > record.rank[2])
            ]
            if choices:
                to_reach = (record.fit or 0, record.image or 0)
                source.target = source.target._replace(choices=choices, to_reach=to_reach)
                yield source
            else:
                self._summary.present += 1

    def _may_overwrite(self, key: str | None) -> bool:
        return self._replace or key in self._leaving

    def _beats(self, record: Record, source: Source, fit: int, image: int) -> bool:
        is_copy = (image, source.content) == (record.image, record.content)
        return not is_copy and (fit, image, self._catalogue) > record.rank

    def _retire(self, key: str) -> None:
        if key not in self._renewed:
            self._leaving.add(key)

    def _retire_cutouts(self, sources: Sequence[Source]) -> None:
        """Find the records made from earlier versions of these sources' own files."""
        earlier = [
            (name, old)
            for source in sources
            if source.is_cutout
            for old in self._former.get(source.image.path, ())
            for name in (source.id, identity.cutout_name(source.id, old))
        ]
        records = identity.fetch(self._writer, {key for key, _ in earlier})
        for key, old in earlier:
            if key in records and records[key].image == old:
                self._retire(key)

    def add(self, sources: Sequence[Source], result: BatchResult, *, file: str | None) -> None:
        """Take one batch's result. `file` is the catalogue, for reporting rejections."""
        without_code = set(range(len(sources)))
        for cuts, encoded in result.parts:
            rows = sources[0].rows.take([sources[place].place for place, _, _ in cuts])
            self._parts.append((rows, encoded))
            self._waiting += [(sources[place], fit, image) for place, fit, image in cuts]
            without_code -= {place for place, _, _ in cuts}
        for place in sorted(without_code):
            source = sources[place]
            if source.target.to_reach != _NOTHING:
                self._summary.present += 1
            elif reason := result.rejected.get(place):
                self._summary.reject(
                    file or source.image.path, source.row_number, source.id, reason
                )
            else:
                self._summary.outside += 1
        overdue = time.monotonic() - self._committed_at > COMMIT_SECONDS
        if len(self._waiting) >= COMMIT_ROWS or (overdue and self._waiting):
            self.flush()

    def flush(self) -> None:
        """Write what is waiting, and commit it unless it is part of a replacement."""
        if self._waiting:
            self._write()
            self._ledger.write()
        if not self.is_replacing:
            self._writer.commit()
        self._committed_at = time.monotonic()

    def finish(self, *, remove: bool) -> None:
        """Write the rest and, if asked, remove the records that left. The caller commits."""
        if self._waiting:
            self._write()
        if remove and self._leaving:
            batch, survey = self._writer.batch(), self._writer.survey
            self._summary.removed += batch.remove([*self._leaving], survey=survey, missing_ok=True)

    def _write(self) -> None:
        batch = self._writer.batch()
        # Names are settled only now, under the lock and in order: batches in flight cannot see
        # one another, and another writer may have had a turn since this one was planned.
        names = Names(self._writer, [source for source, _, _ in self._waiting])
        chosen: dict[str, int] = {}
        for place, (source, fit, image) in enumerate(self._waiting):
            key = names.held(place)
            if key is None:
                key = names.free(place, self._leaving)
            elif key in chosen or not (
                self._may_overwrite(key) or self._beats(names.records[key], source, fit, image)
            ):
                self._summary.present += 1
                continue
            self._summary.replaced += key in names.records
            self._summary.ingested += key not in names.records
            if key in self._leaving:
                self._leaving.remove(key)
                self._renewed.add(key)
            ra, dec = source.target[:2]
            names.records[key] = Record(ra, dec, fit, image, self._catalogue, source.content)
            chosen[key] = place
        if chosen:
            places = list(chosen.values())
            parts = [encoded for _, encoded in self._parts]
            previews = [one for part in parts for one in part.thumbnails or ()]
            batch.add(
                self._table(chosen, names.records),
                codes=np.concatenate([part.codes for part in parts])[places],
                vectors=np.concatenate([part.vectors for part in parts])[places],
                thumbnails=[previews[place] for place in places] if previews else None,
                survey=self._writer.survey,
                on_conflict="replace",
                fingerprint=self._writer.model.fingerprint,
            )
        self._waiting, self._parts = [], []

    def _table(self, chosen: Mapping[str, int], records: Mapping[str, Record]) -> pa.Table:
        places = list(chosen.values())
        rows = pa.concat_tables(rows for rows, _ in self._parts).take(places)
        rows = rows.drop_columns([name for name in ("id", ROW_NUMBER) if name in rows.schema.names])
        own = {"id": pa.array(chosen, pa.string())}
        for name in self._parts[0][1].columns:
            own[name] = np.concatenate([part.columns[name] for _, part in self._parts])[places]
        provenance = zip(*(records[key][2:] for key in chosen), strict=True)
        own |= {n: pa.array(v, pa.int64()) for n, v in zip(PROVENANCE, provenance, strict=True)}
        # A catalogue's own `snr`, say, stays beside the model's.
        rows = rows.rename_columns(
            [f"{n}_cat" if n.lower() in own else n for n in rows.schema.names]
        )
        for name, values in own.items():
            rows = rows.append_column(name, pa.array(values))
        return rows
