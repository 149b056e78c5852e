"""An open database folder: its LMDB file, its latest view and, for a writer, its lock."""

import json
import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from cosfiredb.errors import CorruptError, StorageError
from cosfiredb.storage.failures import damaged_records, explained, moved
from cosfiredb.storage.reading import SEGMENTS, ReadSnapshot
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.blocks import Get
from cosfiredb.storage.records.claims import SUFFIX, HostClaim, claim
from cosfiredb.storage.records.environment import (
    RECORDS,
    Changes,
    Environment,
    Reader,
    create_records,
    sync,
)
from cosfiredb.storage.records.locking import WriterLock, let_others_queue
from cosfiredb.storage.records.manifest import FORMAT, Manifest, name_key

_MISSED_FILES_TRIES = 50
_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()


def _forget_writers() -> None:
    for store in _stores:
        store.writing, store.open_batch = threading.RLock(), None


os.register_at_fork(after_in_child=_forget_writers)


def is_database(folder: Path) -> bool:
    with explained(folder):
        return (folder / RECORDS).is_file() or any((folder / SEGMENTS).glob("*.segment"))


def make_folder(folder: Path, manifest: Manifest, model: bytes | None, wait_s: float) -> bool:
    """Create a database. Return False if another process has just done so."""
    with explained(folder):
        leftovers = ("*.lock", "watch.*", f"*{SUFFIX}", f"{RECORDS}.partial", ".*", "lost+found")
        in_use = folder.exists() and (
            not folder.is_dir()
            or any(not any(map(path.match, leftovers)) for path in folder.iterdir())
        )
        if is_database(folder):
            return False
        if in_use:
            raise StorageError(
                f"{folder} exists and is not a cosfiredb database. Name a new or empty folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            if own_claim := claim(folder, writing=True):
                held.callback(own_claim.release)
            held.callback(WriterLock(folder, wait_s=wait_s).release)
            if is_database(folder):
                return False
            create_records(folder, iter([{keys.MODEL_KEY: model} | manifest.records()]))
            sync(folder.parent)
    return True


class Store:
    def __init__(self, folder: Path, *, writable: bool, wait_s: float = 0) -> None:
        if not is_database(folder):
            cause = "is not a cosfiredb database" if folder.exists() else "does not exist"
            raise StorageError(
                f"{folder} {cause}. Check the path, or make one with 'cosfiredb ingest'."
            )
        if not (folder / RECORDS).is_file():
            raise damaged_records(folder, "it is missing")
        self.folder = folder
        self.writing = threading.RLock()
        self.open_batch: Any = None
        self._view: ReadSnapshot | None = None
        self._manifest: tuple[bytes, Manifest] | None = None
        self._lock: WriterLock | None = None
        self._claim: HostClaim | None = None
        self._environment = Environment.acquire(folder)
        self._release = weakref.finalize(self, self._environment.release)
        self._release.atexit = False
        _stores.add(self)
        try:
            with self.read() as reader:
                self.first_manifest = self.manifest(reader)
            if writable:
                self._take_lock(wait_s)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self.writing:
            if view := self._view:
                view.retire()
            if self._lock:
                self._lock.release()
            if self._claim:
                self._claim.release()
            self._release()
            self._view = None

    @property
    def is_open(self) -> bool:
        return self._release.alive

    def _require_open(self) -> None:
        if not self._release.alive:
            raise StorageError(f"{self.folder} is closed. Open it again.")

    @property
    def environment(self) -> Environment:
        self._require_open()
        return self._environment

    def read(self) -> AbstractContextManager[Reader]:
        return self.environment.read()

    def verify_pages(self) -> None:
        with self.by_path():
            self.environment.verify_pages()

    def manifest(self, reader: Reader) -> Manifest:
        generation, known = reader.get(keys.GENERATION_KEY), self._manifest
        if known is None or known[0] != generation:
            found = reader.get(keys.FORMAT_KEY)
            if not found:
                raise damaged_records(self.folder, "it has no cosfiredb format number")
            if int(found) > FORMAT:
                raise StorageError(
                    f"{self.folder} has format {int(found)}, from a newer cosfiredb; this one "
                    f"reads up to format {FORMAT}. Upgrade cosfiredb."
                )
            manifest = Manifest.from_json(reader.need(keys.MANIFEST_KEY))
            known = self._manifest = reader.need(keys.GENERATION_KEY), manifest
        return known[1]

    def latest_manifest(self) -> Manifest:
        with self.read() as reader:
            return self.manifest(reader)

    @contextmanager
    def reading(self) -> Iterator[tuple[ReadSnapshot, Reader]]:
        """Yield the latest view, with a reader of the same moment."""
        for _ in range(_MISSED_FILES_TRIES):
            view = self._view  # taken first, so that it is never newer than the reader
            with self.read() as reader:
                manifest = self.manifest(reader)
                if view is None or view.manifest.generation != manifest.generation:
                    if view:
                        view.retire()
                    try:
                        view = self._view = self.map_view(manifest, reader.need, view)
                    except CorruptError:
                        # Compaction may have deleted a file between the manifest and the map.
                        if self.latest_manifest().generation == manifest.generation:
                            raise
                        continue
                yield view, reader
                return
        with self.read() as reader:
            yield self.map_view(self.manifest(reader), reader.need, None), reader

    def map_view(self, manifest: Manifest, get: Get, earlier: ReadSnapshot | None) -> ReadSnapshot:
        with explained(self.folder), self.by_path():
            return ReadSnapshot(self.folder, manifest, get, earlier)

    @contextmanager
    def by_path(self) -> Iterator[None]:
        """Guard a block that finds files by their paths, which may now be another database's."""
        self.require_at_path()
        try:
            yield
        finally:
            self.require_at_path()

    def view(self) -> ReadSnapshot:
        with self.reading() as (view, _):
            return view

    def model_file(self) -> bytes | None:
        with self.read() as reader:
            return reader.get(keys.MODEL_KEY)

    def state(self, prefix: str) -> dict[str, Any]:
        start = name_key(keys.STATE, prefix)[: len(keys.STATE) + keys.NAME_BYTES]
        with self.read() as reader:
            found = reader.keys(start, start + keys.END * 64)
            pairs = (json.loads(reader.need(key)) for key, _ in found)
            return {name: value for name, value in pairs if name.startswith(prefix)}

    def get_states(self, names: Iterable[str]) -> dict[str, Any]:
        wanted = [name_key(keys.STATE, name) for name in names]
        with self.read() as reader:
            return dict(json.loads(content) for content in map(reader.get, wanted) if content)

    def blob(self, name: str) -> bytes | None:
        with self.read() as reader:
            return reader.get(name_key(keys.BLOB, name))

    def view_and_blob(self, name: str) -> tuple[ReadSnapshot, bytes | None]:
        """Return the latest view, and a blob of the same commit."""
        with self.reading() as (view, reader):
            return view, reader.get(name_key(keys.BLOB, name))

    def blob_names(self) -> list[str]:
        with self.read() as reader:
            found = reader.keys(keys.BLOB, keys.BLOB + keys.END)
            return [key[len(keys.BLOB) :].decode(errors="replace") for key, _ in found]

    @contextmanager
    def maintaining(self) -> Iterator[None]:
        with self.writing:
            self.require_writer()
            if self.open_batch is not None:
                raise StorageError("A batch is open. Reindex or repair after it has ended.")
            yield

    def require_writer(self) -> WriterLock:
        """Return the lock. A forked child has to take it anew."""
        self._require_open()
        if self._lock is None:
            raise StorageError(f'{self.folder} is open read-only. Open it with mode="w".')
        self.require_at_path()
        lock = self._lock if self._lock.held else self._take_lock(0)
        if self._claim is not None and not self._claim.confirm():
            raise StorageError(
                f"Another host took over {self.folder} while this process was suspended. "
                "Open it again."
            )
        return lock

    def write(self, changes: Changes) -> None:
        """Apply changes in one durable transaction."""
        self.require_writer()
        self._environment.admit_writer()
        self._environment.write(changes)

    def give_way(self) -> bool:
        """Let a waiting writer have its turn, unless a batch is open. Say whether one did."""
        with self.writing:
            if not self.require_writer().is_wanted() or self.open_batch is not None:
                return False
            with self.unlocked():
                let_others_queue()
            return True

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Leave the database to other writers during a block that only reads.

        The caller holds `writing`. After an error, the lock is taken again by the next write.
        """
        self.require_writer().release()
        yield
        self._take_lock(math.inf)

    def _take_lock(self, wait_s: float) -> WriterLock:
        self.require_at_path()
        if self._claim is None or self._claim.is_inherited:
            self._claim = claim(self.folder, writing=True)
        self._lock = WriterLock(self.folder, wait_s=wait_s)
        if not self.is_at_path():  # It was swapped during the wait.
            self._lock.release()
            raise moved(self.folder)
        return self._lock

    def is_at_path(self) -> bool:
        return self._environment.is_in(self.folder)

    def require_at_path(self) -> None:
        if not self.is_at_path():
            raise moved(self.folder)
