"""The LMDB file: one shared handle for each process, and a checksum on every value."""

import mmap
import os
import resource
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb
import lmdb.verify

from cosfiredb.errors import StorageError
from cosfiredb.storage.failures import damaged_records, explained

RECORDS = "data.mdb"
Changes = Mapping[bytes, bytes | None]  # None deletes the key

_MAP_BYTES = 1 << 40  # address space only: the file grows as it fills
_MAX_READERS = 2048
_COMMITTING = "committing"


def _checksum(key: bytes, content: bytes | memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(4, "little")


class Reader:
    """One consistent state of the file."""

    def __init__(self, transaction: Any, folder: Path) -> None:
        self._transaction, self.folder = transaction, folder

    def get(self, key: bytes) -> bytes | None:
        value = self._transaction.get(key)
        return None if value is None else self._verified(key, value)

    def need(self, key: bytes) -> bytes:
        value = self.get(key)
        if value is None:
            raise damaged_records(self.folder, f"the record {key!r} is missing")
        return value

    def keys(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, int]]:
        """Yield the keys of a half-open range in order, each with the size of its value."""
        cursor = self._transaction.cursor()
        found = cursor.set_range(start)
        while found and (key := bytes(cursor.key())) < stop:
            yield key, len(cursor.value())
            found = cursor.next()

    def _verified(self, key: bytes, value: memoryview) -> bytes:
        if value[:4] != _checksum(key, value[4:]):
            raise damaged_records(self.folder, f"the record {key!r:.60} fails its checksum")
        return bytes(value[4:])


class _Process:
    """The handles of this process. LMDB allows one for each file, and none across a fork.

    Closing an inherited handle would also end the parent's transactions, so a fork waits until
    there are none.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.open: dict[tuple[int, int], Environment] = {}
        self.busy: dict[int, int] = {}  # transactions, by thread
        self.pauses = 0

    def pause(self) -> None:
        self.changed.acquire()
        self.pauses += 1
        self.changed.wait_for(lambda: self.busy.keys() <= {threading.get_ident()})

    def resume(self) -> None:
        self.pauses -= 1
        self.changed.notify_all()
        self.changed.release()

    def in_child(self) -> None:
        self.changed, self.pauses = threading.Condition(), 0
        for environment in list(self.open.values()):
            environment.disconnect()


_process = _Process()
os.register_at_fork(
    before=_process.pause,
    after_in_parent=_process.resume,
    after_in_child=_process.in_child,
)


def _room_bytes() -> int:
    """Return how far past the end of the file to map, which is little under ``ulimit -v``."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return _MAP_BYTES if limit == resource.RLIM_INFINITY else min(limit // 8, _MAP_BYTES)


def _map_bytes(path: Path) -> int:
    size = path.stat().st_size if path.exists() else 0
    return (size + _room_bytes()) // mmap.PAGESIZE * mmap.PAGESIZE


def _open(path: Path, **options: Any) -> Any:
    # lib_version pins the on-disk format, which an environment variable could otherwise switch.
    return lmdb.open(str(path), mode=0o666, lib_version=0, max_spare_txns=0, **options)


def _apply(transaction: Any, changes: Changes) -> None:
    for key in sorted(changes):
        value = changes[key]
        if value is None:
            transaction.delete(key)
        else:
            transaction.put(key, _checksum(key, value) + value)


def _fill_out(handle: Any, path: Path) -> None:
    """LMDB may never write its last pages. Pad the file, so that a short one means damage."""
    if path.stat().st_size < (used := _used_bytes(handle)):
        os.truncate(path, used)


def _used_bytes(handle: Any) -> int:
    return int((handle.info()["last_pgno"] + 1) * handle.stat()["psize"])


def create_records(folder: Path, batches: Iterator[Changes]) -> None:
    """Write a new LMDB file, which gets its name only when it is whole."""
    partial = folder / f"{RECORDS}.partial"
    partial.unlink(missing_ok=True)
    with _open(partial, subdir=False, lock=False, map_size=_map_bytes(partial)) as handle:
        for changes in batches:
            handle.set_mapsize(_map_bytes(partial))
            with handle.begin(write=True) as transaction:
                _apply(transaction, changes)
        _fill_out(handle, partial)
    partial.replace(folder / RECORDS)
    sync(folder)


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Environment:
    """A counted share of this process's handle on one LMDB file."""

    def __init__(self, folder: Path, identity: tuple[int, int]) -> None:
        self.folder, self._identity = folder, identity
        self._handle: Any = None
        self._users = 0
        self._can_lock = True
        self._remap_past: int | None = None

    @classmethod
    def acquire(cls, folder: Path) -> "Environment":
        with explained(folder), _process.changed:
            status = (folder / RECORDS).stat()
            if status.st_size < 2 * 4096:
                raise damaged_records(folder, "it is cut short")  # LMDB would start it afresh
            identity = status.st_dev, status.st_ino
            environment = _process.open.setdefault(identity, cls(folder, identity))
            environment.folder = folder
            environment._users += 1
            try:
                environment._check_length()
            except BaseException:
                environment.release()
                raise
            return environment

    def is_in(self, folder: Path) -> bool:
        """Say whether a folder holds this very file."""
        try:
            status = (folder / RECORDS).stat()
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def release(self) -> None:
        with _process.changed:
            self._users -= 1
            if not self._users:
                self.disconnect()
                _process.open.pop(self._identity, None)

    def disconnect(self) -> None:
        if self._handle is not None:
            self._handle.close()
            self._handle = None

    def unmap_if_idle(self) -> None:
        """Stop counting the pages read so far as this process's memory."""
        with _process.changed:
            if not _process.busy:
                self.disconnect()

    def _connect(self) -> Any:
        if self._handle is None:
            records, table = self.folder / RECORDS, self.folder / "lock.mdb"
            if not records.exists():
                raise StorageError(f"{self.folder} has been moved or deleted. Open it again.")
            room = _room_bytes()
            self._remap_past = records.stat().st_size + room // 4 if room < _MAP_BYTES else None
            self._can_lock = os.access(table if table.exists() else self.folder, os.W_OK)
            self._handle = _open(
                self.folder,
                create=False,
                readonly=not (self._can_lock and os.access(records, os.W_OK)),
                lock=self._can_lock,
                map_size=_map_bytes(records),
                max_readers=_MAX_READERS,
            )
        return self._handle

    def _check_length(self) -> None:
        """Refuse a truncated file now, since reading past its end would be a SIGBUS."""
        path = self.folder / RECORDS
        used = _used_bytes(self._connect())
        is_short = path.stat().st_size < used and not (self.folder / _COMMITTING).exists()
        if is_short and path.stat().st_size < used:  # again, in case a commit has just ended
            raise damaged_records(self.folder, "it is cut short")

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        thread = threading.get_ident()
        with explained(self.folder):
            may_remap = self._remap_past is not None and thread not in _process.busy
            if may_remap and (self.folder / RECORDS).stat().st_size > (self._remap_past or 0):
                _process.pause()
                self.disconnect()
                _process.resume()
            with _process.changed:
                while _process.pauses and thread not in _process.busy:
                    _process.changed.wait()
                if not self._users:
                    raise StorageError(f"{self.folder} is closed. Open it again.")
                handle = self._connect()
                self._users += 1
                _process.busy[thread] = _process.busy.get(thread, 0) + 1
            try:
                yield handle
            finally:
                with _process.changed:
                    if depth := _process.busy.pop(thread) - 1:
                        _process.busy[thread] = depth
                    self.release()
                    if _process.pauses:
                        _process.changed.notify_all()

    @contextmanager
    def read(self) -> Iterator[Reader]:
        with self._in_use() as handle:
            try:
                transaction = handle.begin(buffers=True)
            except lmdb.ReadersFullError:
                handle.reader_check()
                transaction = handle.begin(buffers=True)
            with transaction:
                try:
                    yield Reader(transaction, self.folder)
                finally:
                    # A writer cannot see a reader that has no lock, and soon reuses its pages.
                    if not self._can_lock and handle.info()["last_txnid"] > transaction.id() + 1:
                        raise StorageError(
                            f"{self.folder} changed while it was being read. To read beside a "
                            "writer, this user needs permission to write to its lock.mdb."
                        )

    def verify_pages(self) -> None:
        """Walk the file's tree in Python. LMDB itself aborts the process on some damaged pages."""
        path = self.folder / RECORDS
        with self.read(), self._in_use() as handle:  # the reader keeps its pages from reuse
            for _ in range(3):
                before = handle.info()["last_txnid"]
                try:
                    faults = lmdb.verify.verify(str(path))  # type: ignore[no-untyped-call]
                except lmdb.verify.VerifyError as error:
                    faults = [str(error)]
                if not faults:
                    return
                if handle.info()["last_txnid"] == before:  # or it raced with a commit
                    raise damaged_records(self.folder, faults[0])

    def write(self, changes: Changes) -> None:
        """Apply changes in one durable transaction. The caller holds the writer's lock."""
        with self._in_use() as handle:
            handle.reader_check()  # killed readers would pin old pages, and the file would grow
            marker = self.folder / _COMMITTING
            marker.touch()
            with handle.begin(write=True) as transaction:
                _apply(transaction, changes)
            _fill_out(handle, self.folder / RECORDS)
            marker.unlink()
