"""Find the image that a record was cut from, where it was or in a folder that the user names."""

import ast
import json
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cosfiredb.errors import InputError
from cosfiredb.images.reading import SkyImage, find_images, image_extensions, open_image
from cosfiredb.images.stamps import Stamp, digest_with, hash_file, read_stamp
from cosfiredb.results.text import counted

Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

LEDGER = "ingest/"
# Images in memory are ingested from a temporary folder whose name starts with this.
MEMORY_PREFIX = "cosfiredb-memory-"
# An image's digest is its file's, with the image's number in the file mixed into these low bits.
_NUMBER_BITS = 12
_FILES_NAMED = 5


class Original(NamedTuple):
    """An image, in a file that held the very bytes that were ingested when it had this stamp.

    ``options`` are those that it was read with, and ``number`` counts the images of the file.
    """

    path: str
    stamp: Stamp
    options: str
    number: int

    def open(self) -> SkyImage:
        """Open it as it was read. Raises ``InputError`` if the file has changed since."""
        if read_stamp(self.path) != self.stamp:
            raise InputError(f"{self.path} changed while it was being read. Try again.")
        extension = image_extensions(self.path)[self.number] if self.number else None
        return open_image(self.path, extension=extension, **ast.literal_eval(self.options))


class Missing(NamedTuple):
    """Why a record has no pixels. ``path`` is where its image was last seen, if anywhere."""

    path: str | None
    cause: str

    def __str__(self) -> str:
        return f"{self.path} {self.cause}" if self.path else self.cause


class _Entry(NamedTuple):
    """A file in the ledger. The stamp is None for a version that has since been overwritten."""

    path: str
    stamp: Stamp | None
    options: str
    digest: int
    is_stamp_proof: bool = False


def _entries(path: str, stored: Mapping[str, Any]) -> Iterator[_Entry]:
    options, is_proof = stored["options"], not stored.get("may_be_filling")
    yield _Entry(path, tuple(stored["stamp"]), options, stored["digest"], is_proof)
    yield from (_Entry(path, None, options, old) for old in stored.get("former", ()))


@lru_cache(4096)
def _hash(path: str, stamp: Stamp) -> bytes:
    return hash_file(path, stamp[0])


def _digested(path: str, options: str) -> _Entry | None:
    """Return what a file holds now. It is read only once for each stamp that it has."""
    with suppress(InputError):
        if (stamp := read_stamp(path)) and Path(path).is_file():
            return _Entry(path, stamp, options, digest_with(_hash(path, stamp), options), True)
    return None


def _clues(path: str, stamp: Stamp | None) -> list[object]:
    """Return what a moved file may still have, the most telling first."""
    size, parts = stamp and stamp[0], Path(path).parts
    return [(parts[-2:], size), (parts[-1], size), *([size] if stamp else [])]


class _FolderSearch:
    """The images in some folders. Each is digested only if it could be one that is wanted."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._paths: dict[object, list[str]] = defaultdict(list)
        for path in map(str, find_images(folders)):
            for clue in {*_clues(path, read_stamp(path)), *_clues(path, None)}:
                self._paths[clue].append(path)
        self._untried: dict[object, Iterator[str]] = {}
        self._tried: dict[int, _Entry] = {}

    def find(self, entry: _Entry) -> _Entry | None:
        wanted = entry.digest >> _NUMBER_BITS
        for clue in _clues(entry.path, entry.stamp):
            paths = self._untried.setdefault((clue, entry.options), iter(self._paths.get(clue, ())))
            while wanted not in self._tried and (path := next(paths, None)):
                if found := _digested(path, entry.options):
                    self._tried[found.digest >> _NUMBER_BITS] = found
        return self._tried.get(wanted)


class _Listings:
    """What has been read of one open database's ledger, and of folders, for later calls to use."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.ledgers: dict[str, dict[int, list[_Entry]]] = {}
        self.searches: dict[tuple[str, ...], _FolderSearch] = {}


_listings: "weakref.WeakKeyDictionary[Any, _Listings]" = weakref.WeakKeyDictionary()


class Originals:
    """Finds the images of a database's records, for one job.

    A mosaic is looked up by its digest. For other images the ledger is read once for each open
    database, and at most once more in a job that misses an image.

    Parameters
    ----------
    folders
        Where to look, with their subfolders, for files that are no longer where they were.

    Raises
    ------
    InputError
        If one of the folders does not exist.
    """

    def __init__(self, db: Any, folders: Folders = None) -> None:
        named = [folders] if isinstance(folders, str | os.PathLike) else folders or ()
        self.folders = tuple(os.path.realpath(Path(folder).expanduser()) for folder in named)
        for folder in self.folders:
            if not os.path.exists(folder):  # noqa: PTH110, which unlike Path.exists never raises
                raise InputError(f"There is no folder {folder}. Name the one that has the images.")
        self._db, self._listings = db, _listings.setdefault(db, _Listings())
        self._fresh: set[object] = set()
        self._found: dict[tuple[str, int], Original | Missing] = {}

    def find(self, survey: str, content: int | None) -> Original | Missing:
        """Return the image that has the digest in a record's ``_image``, or why there is none."""
        if content is None:
            return Missing(None, "No image is on record for what was added from Python")
        if (survey, content) not in self._found:
            with self._listings.lock:
                self._found[survey, content] = self._find(survey, content)
        return self._found[survey, content]

    def _find(self, survey: str, content: int) -> Original | Missing:
        entries: list[_Entry] = []
        for entries in self._ever_fuller(survey, content):
            if found := next(filter(None, map(_in_place, entries)), None) or self._moved(entries):
                assert found.stamp is not None
                return Original(found.path, found.stamp, found.options, found.digest ^ content)
        if not entries:
            return Missing(None, "The ledger no longer names the image")
        path = entries[-1].path
        if any(part.startswith(MEMORY_PREFIX) for part in Path(path).parts):
            return Missing(None, "What was ingested from memory has no image file")
        return Missing(path, "has changed" if read_stamp(path) else "has moved or gone")

    def _ever_fuller(self, survey: str, content: int) -> Iterator[list[_Entry]]:
        """Yield the files that have held an image: from the quickest place to look to the best."""
        prefix, wanted = f"{LEDGER}{json.dumps(survey)}/", content >> _NUMBER_BITS
        known, ledgers = [], self._listings.ledgers
        if mosaic := self._db.get_state(f"{prefix}mosaic/{content}"):
            path = mosaic[0]
            stored = self._db.get_state(f"{prefix}image/{json.dumps(path)}")
            versions = _entries(path, stored) if stored else ()
            known = [entry for entry in versions if entry.digest >> _NUMBER_BITS == wanted]
            yield (known := known or [_Entry(path, None, "{}", content)])
        if survey in ledgers:
            yield known + ledgers[survey].get(wanted, [])
        if survey not in self._fresh:
            self._fresh.add(survey)
            by_digest = defaultdict(list)
            for key, stored in self._db.state(f"{prefix}image/").items():
                for entry in _entries(json.loads(key.removeprefix(f"{prefix}image/")), stored):
                    by_digest[entry.digest >> _NUMBER_BITS].append(entry)
            ledgers[survey] = by_digest
            yield known + by_digest.get(wanted, [])

    def _moved(self, entries: list[_Entry]) -> _Entry | None:
        searches, folders = self._listings.searches, self.folders
        if not (folders and entries):
            return None
        for found in filter(
            None, map(searches[folders].find, entries) if folders in searches else ()
        ):
            if read_stamp(found.path) == found.stamp:
                return found
        if folders in self._fresh:
            return None
        self._fresh.add(folders)
        searches[folders] = _FolderSearch(folders)
        return self._moved(entries)


def _in_place(entry: _Entry) -> _Entry | None:
    stamp = read_stamp(entry.path)
    if entry.is_stamp_proof and stamp == entry.stamp:
        return entry
    if stamp is None or (entry.stamp and entry.stamp[0] != stamp[0]):
        return None
    now = _digested(entry.path, entry.options)
    return now if now and now.digest >> _NUMBER_BITS == entry.digest >> _NUMBER_BITS else None


def missing_lines(counts: Mapping[Missing, int], most: int = _FILES_NAMED) -> list[str]:
    """Say how many sources each missing image costs, for the ``most`` that cost most."""
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], str(pair[0])))
    lines = [f"{missing} ({counted(count, 'source')})." for missing, count in ranked[:most]]
    if rest := ranked[most:]:
        sources = counted(sum(count for _, count in rest), "source")
        lines.append(f"And {counted(len(rest), 'more image')} ({sources}).")
    return lines
