"""What a database remembers of each input file. It is committed together with the records."""

import json
from dataclasses import astuple, dataclass, field, fields
from typing import Any

from cosfiredb.database import Database
from cosfiredb.images.reading import Footprint
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.files import (
    ImageFile,
    ImageOptions,
    Stamp,
    digest,
    read_stamp,
    spelled,
)
from cosfiredb_indexer.ingest.writer import Writer

IMAGES, CATALOGUES = "image", "catalogue"
_VERSIONS_REMEMBERED = 16


@dataclass
class Entry:
    """The last version seen of the file at one path.

    Attributes
    ----------
    options
        How it was read.
    cones
        Where on the sky this version is, and then where earlier ones were.
    former
        The digests of an image's earlier versions. Records that name one are out of date.
    lineage
        What a catalogue's records call it, through all its versions and moves.
    turn
        The daemon numbers mosaics as they arrive, and notes for a catalogue the last number that it
        has met. A cutout's turn is 1 once it is in. 0 is a file that the daemon has yet to take.
    redo
        Whether the daemon has yet to replace the sources of a catalogue's earlier version.
    """

    stamp: Stamp
    options: str
    digest: int
    cones: list[Footprint] = field(default_factory=list)
    centre: tuple[float, float] | None = None
    map_px: int = 0
    former: list[int] = field(default_factory=list)
    lineage: int = 0
    has_paths: bool = False
    turn: int = 0
    redo: bool = False

    def to_json(self) -> dict[str, Any]:
        values = vars(self) | {"cones": [astuple(cone) for cone in self.cones]}
        return {name: value for name, value in values.items() if value or name in _REQUIRED}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Entry":
        entry = cls(**{name: values[name] for name in _NAMES if name in values})
        size, modified, changed = entry.stamp
        entry.stamp = size, modified, changed
        entry.cones = [Footprint(*cone) for cone in values.get("cones", [])]
        entry.centre = entry.centre and (entry.centre[0], entry.centre[1])
        return entry

    def image(self, path: str, options: ImageOptions) -> ImageFile:
        cone = self.cones[0] if self.cones else None
        return ImageFile(path, options, self.stamp, self.digest, cone, self.centre, self.map_px)


_NAMES = [one.name for one in fields(Entry)]
_REQUIRED = _NAMES[:3]


def _prefix(survey: str) -> str:
    return f"ingest/{json.dumps(survey)}"


def stored_entries(db: Database | Writer, survey: str, kind: str) -> dict[str, Entry]:
    """Return a survey's committed entries of a kind, by path."""
    prefix = f"{_prefix(survey)}/{kind}/"
    return {
        json.loads(key.removeprefix(prefix)): Entry.from_json(values)
        for key, values in db.state(prefix).items()
    }


class Ledger:
    """The entries of one survey's files, by absolute path. Changes wait here for a commit."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._prefix = _prefix(writer.survey)
        self._salt = digest(self._prefix.encode())
        self._pending: dict[str, Any] = {}

    def _key(self, kind: str, path: str) -> str:
        return f"{self._prefix}/{kind}/{json.dumps(path)}"

    def get(self, kind: str, path: str) -> Entry | None:
        key = self._key(kind, path)
        stored = self._pending[key] if key in self._pending else self._writer.get_state(key)
        return Entry.from_json(stored) if stored else None

    def entries(self, kind: str) -> dict[str, Entry]:
        """Return every committed entry of a kind."""
        return stored_entries(self._writer, self._writer.survey, kind)

    def put(self, kind: str, path: str, entry: Entry) -> None:
        self._pending[self._key(kind, path)] = entry.to_json()

    def write(self) -> None:
        """Put the changes into the writer's transaction."""
        for key, value in self._pending.items():
            self._writer.batch().put_state(key, value)
        self.forget()

    def forget(self) -> None:
        self._pending.clear()

    def note_image(self, image: ImageFile, *, is_successor: bool = True) -> Entry:
        """Enter a version of an image, which succeeds the one before unless told otherwise."""
        old = self.get(IMAGES, image.path)
        cones = [image.footprint] if image.footprint else []
        options = spelled(image.options)
        entry = Entry(image.stamp, options, image.digest, cones, image.centre, image.map_px)
        if old and is_successor:
            former = dict.fromkeys([old.digest, *old.former])
            entry.former = [one for one in former if one != image.digest][:_VERSIONS_REMEMBERED]
            entry.cones = cones and remembered_cones([*cones, *old.cones])
            entry.turn = old.turn if old.digest == image.digest else 0
        if entry != old:
            self.put(IMAGES, image.path, entry)
        return entry

    def note_catalogue(
        self,
        path: str,
        stamp: Stamp,
        content: int,
        options: CatalogueOptions,
        *,
        is_successor: bool = True,
    ) -> Entry:
        """Enter a version of a catalogue. One that has moved keeps its lineage."""
        old = before = self.get(CATALOGUES, path)
        # The first version's digest, since it breaks ties alike wherever the file is kept.
        entry = Entry(stamp, spelled(options), content, lineage=content ^ self._salt)
        content_key = f"{self._prefix}/content/{content}"
        seen_at = self._pending.get(content_key) or self._writer.get_state(content_key)
        if old is None or not is_successor:
            old = self.get(CATALOGUES, seen_at) if seen_at and seen_at != path else None
            if old and old.digest == content and read_stamp(seen_at) != old.stamp:
                # It has moved. Whatever comes to its old path is another catalogue.
                self._pending[self._key(CATALOGUES, seen_at)] = None
            elif seen_at:  # a copy, which may go on to change in its own way
                old, entry.lineage = None, digest(json.dumps([content, path, stamp]).encode())
        if old:
            entry.lineage, entry.cones, entry.has_paths = old.lineage, old.cones, old.has_paths
            entry.turn, entry.redo = old.turn, old.redo or old.digest != content
        if entry != before:
            self.put(CATALOGUES, path, entry)
            self._pending[content_key] = path
        return entry


def remembered_cones(cones: list[Footprint]) -> list[Footprint]:
    return list(dict.fromkeys(cones))[:_VERSIONS_REMEMBERED]
