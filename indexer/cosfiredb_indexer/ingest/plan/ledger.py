"""What a database remembers of each input file. It is committed together with the records."""

import itertools
import json
import time
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cosfiredb.images.reading import Footprint
from cosfiredb.images.stamps import Stamp, digest, read_stamp
from cosfiredb.ranges import slices
from cosfiredb.storage import Transaction
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.inputs.files import file_digest, spelled
from cosfiredb_indexer.ingest.inputs.images import ImageEntry, ImageFacts, Standing
from cosfiredb_indexer.ingest.inputs.sources import Edition, row_digests
from cosfiredb_indexer.ingest.inputs.spool import BLOCK_ROWS, Spool

PREFIX = "ingest/"
_VERSIONS_REMEMBERED = 16
_ENTRIES_A_COMMIT = 1 << 16


class States(Protocol):
    """Where a ledger is read from: a database, or a writer's."""

    def state(self, prefix: str) -> dict[str, Any]: ...

    def get_state(self, key: str) -> Any: ...


@dataclass
class CatalogueEntry:
    """The last version seen of the catalogue at one path.

    Attributes
    ----------
    lineage, given, is_new, supersedes, void
        See `Edition`.
    cones
        Where on the sky its rows are.
    copy_of
        The path of the file that it is a copy of. The two share a lineage until this one changes.
    unfinished
        The digest of its last row, if that has no line end.
    turn
        The number of the last mosaic that it has met in the daemon; 0 if it is yet to be read.
    refused
        Why mosaics that it met there could not be used, by path.
    """

    stamp: Stamp
    options: str
    digest: int
    lineage: int = 0
    given: int = 0
    is_new: bool = False
    supersedes: list[int] = field(default_factory=list)
    void: list[int] = field(default_factory=list)
    cones: list[Footprint] = field(default_factory=list)
    has_paths: bool = False
    copy_of: str | None = None
    unfinished: int | None = None
    turn: int = 0
    refused: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        values = vars(self) | {"cones": [astuple(cone) for cone in self.cones]}
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        known = {own.name: values[own.name] for own in fields(cls) if own.name in values}
        known |= {"turn": 0} if values.get("redo") else {}  # work that release 0.1.0 left undone
        cones = [Footprint(*cone) for cone in values.get("cones", ())]
        known.update(stamp=tuple(values["stamp"]), cones=cones)
        return cls(**known)

    def edition(self, path: str) -> Edition:
        return Edition(path, self.lineage, self.given, self.is_new, self.supersedes, self.void)


class MosaicEntry(NamedTuple):
    """A mosaic that has been used. It is entered by its digest, and outlives its path."""

    path: str
    facts: ImageFacts
    standing: Standing

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        path, facts, standing = values
        return cls(path, ImageFacts.from_json(facts), Standing(*standing))


class Ledger:
    """The entries of one survey's files, by absolute path. Changes wait here for a commit."""

    def __init__(self, states: States, survey: str) -> None:
        self.survey, self._states = survey, states
        self._prefix = f"{PREFIX}{json.dumps(survey)}"
        self._pending: dict[str, Any] = {}
        self._last_given = 0

    def now(self) -> int:
        """Return the time in microseconds, and never the same twice."""
        self._last_given = max(time.time_ns() // 1000, self._last_given + 1)
        return self._last_given

    def _key(self, kind: str, name: str | int) -> str:
        return f"{self._prefix}/{kind}/{json.dumps(name)}"

    def _get(self, kind: str, name: str | int) -> Any:
        key = self._key(kind, name)
        return self._pending[key] if key in self._pending else self._states.get_state(key)

    def _all(self, kind: str) -> dict[Any, Any]:
        prefix = f"{self._prefix}/{kind}/"
        pending = {key: value for key, value in self._pending.items() if key.startswith(prefix)}
        found = self._states.state(prefix) | pending
        return {json.loads(key.removeprefix(prefix)): own for key, own in found.items() if own}

    def image(self, path: str) -> ImageEntry | None:
        return (stored := self._get("image", path)) and ImageEntry.from_json(stored)

    def images(self) -> dict[str, ImageEntry]:
        return {path: ImageEntry.from_json(own) for path, own in self._all("image").items()}

    def catalogue(self, path: str) -> CatalogueEntry | None:
        return (stored := self._get("catalogue", path)) and CatalogueEntry.from_json(stored)

    def catalogues(self) -> dict[str, CatalogueEntry]:
        return {path: CatalogueEntry.from_json(own) for path, own in self._all("catalogue").items()}

    def mosaic(self, content: int) -> MosaicEntry | None:
        return (stored := self._get("mosaic", content)) and MosaicEntry.from_json(stored)

    def mosaics(self) -> dict[int, MosaicEntry]:
        return {content: MosaicEntry.from_json(own) for content, own in self._all("mosaic").items()}

    def put(self, entries: Mapping[str, ImageEntry | CatalogueEntry]) -> None:
        for path, entry in entries.items():
            kind = "image" if isinstance(entry, ImageEntry) else "catalogue"
            self._pending[self._key(kind, path)] = entry.to_json()

    def put_mosaic(self, content: int, entry: MosaicEntry) -> None:
        values = [entry.path, entry.facts.to_json(), entry.standing]
        self._pending[self._key("mosaic", content)] = values

    @property
    def has_changes(self) -> bool:
        return bool(self._pending)

    def write(self, batch: Transaction) -> None:
        """Put the oldest changes into a transaction: all of them, unless there are very many."""
        for key in list(itertools.islice(self._pending, _ENTRIES_A_COMMIT)):
            batch.put_state(key, self._pending.pop(key))

    def forget(self) -> None:
        self._pending.clear()

    def note_image(self, path: str, entry: ImageEntry) -> ImageEntry:
        """Enter a file that has just been inspected, as the successor of the one before."""
        old, entry.given = self.image(path), self.now()
        if old:
            former = dict.fromkeys([*old.digests, *old.former])
            entry.former = [own for own in former if own not in entry.digests]
            del entry.former[_VERSIONS_REMEMBERED:]
            if old.digest == entry.digest:
                entry.given, entry.turn, entry.was_missed = old.given, old.turn, old.was_missed
        if entry != old:
            self.put({path: entry})
        return entry

    def note_catalogue(
        self, spool: Spool, stamp: Stamp, options: CatalogueOptions
    ) -> CatalogueEntry:
        """Enter a catalogue that has just been read. One that has moved keeps its lineage."""
        path, how = spool.path, spelled(options)
        before = self.catalogue(path)
        is_known = before and (before.stamp, before.options) == (stamp, how)
        content = before.digest if before and is_known else file_digest(path, options, stamp[0])
        old = before or self._twin(path, content)
        if old and old.digest == content:
            entry = replace(old, stamp=stamp)
        else:
            entry = CatalogueEntry(stamp, how, content, given=self.now())
            if old and not (old.copy_of and read_stamp(old.copy_of)):
                entry.lineage, entry.supersedes, entry.void = old.lineage, old.supersedes, old.void
                has_grown = (
                    old.unfinished and file_digest(path, options, old.stamp[0]) == old.digest
                )
                if old.unfinished and has_grown and not _has_row(spool, old.unfinished):
                    entry.void = [old.unfinished, *old.void][:_VERSIONS_REMEMBERED]
            else:
                entry.lineage, entry.is_new = digest(json.dumps([content, path]).encode()), True
        entry.has_paths = spool.has_paths
        entry.cones = [spool.reach] if spool.reach and not spool.has_paths else []
        if len(last := spool.unfinished()):
            entry.unfinished = int(row_digests(last)[0])
        if entry != before:
            self.put({path: entry})
            self._pending[self._key("content", content)] = path
        return entry

    def _twin(self, path: str, content: int) -> CatalogueEntry | None:
        """Return the entry of another path that had this content."""
        seen_at = self._get("content", content)
        old = self.catalogue(seen_at) if seen_at and seen_at != path else None
        if old is None or old.digest != content:
            return None
        if read_stamp(seen_at) == old.stamp:
            return replace(old, copy_of=seen_at)
        # It has moved. Whatever comes to its old path is another catalogue.
        self._pending[self._key("catalogue", seen_at)] = None
        return old


def _has_row(spool: Spool, content: int) -> bool:
    """Whether a catalogue has a row with this digest."""
    blocks = (np.arange(part.start, part.stop) for part in slices(spool.count, BLOCK_ROWS))
    return any(content in row_digests(spool.take(rows)) for rows in blocks)
