"""The LMDB file: one shared handle for each process, and a checksum on every value."""

import errno
import mmap
import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb
import lmdb.verify

from cosfiredb.address_space import limit_bytes
from cosfiredb.errors import StorageError
from cosfiredb.storage.failures import damaged_records, explained, moved, same_process_id
from cosfiredb.storage.records.claims import HostClaim, claim
from cosfiredb.storage.records.handles import handles
from cosfiredb.storage.records.locking import WRITER_LOCK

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


def _room_bytes() -> int:
    """Return how far past the end of the file to map, which is little under ``ulimit -v``."""
    limit = limit_bytes()
    return _MAP_BYTES if limit is None else min(limit // 8, _MAP_BYTES)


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
        # While this is open, no new file can get the same inode and be taken for this one.
        self._file = (folder / RECORDS).open("rb", buffering=0)
        self._handle: Any = None
        self._claim: HostClaim | None = None
        self._users = 0
        self._can_lock = True
        self._remap_past: int | None = None

    @classmethod
    def acquire(cls, folder: Path) -> "Environment":
        with explained(folder), handles.changed:
            status = (folder / RECORDS).stat()
            if status.st_size < 2 * 4096:
                raise damaged_records(folder, "it is cut short")  # LMDB would start it afresh
            identity = status.st_dev, status.st_ino
            if identity not in handles.open:
                handles.open[identity] = cls(folder, identity)
            environment = handles.open[identity]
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
        with handles.changed:
            self._users -= 1
            if not self._users:
                self.disconnect()
                self._drop_claim()
                self._file.close()
                handles.open.pop(self._identity, None)

    def disconnect(self) -> None:
        if self._handle is not None:
            self._handle.close()
            self._handle = None

    def _drop_claim(self) -> None:
        if self._claim is not None:
            self._claim.release()
            self._claim = None

    def unmap_if_idle(self) -> None:
        """Stop counting the pages read so far as this process's memory."""
        with explained(self.folder), handles.changed:
            if not handles.busy:
                self.disconnect()
                self._connect()  # at once, or another container could take this process id's place

    def admit_writer(self) -> None:
        """Take note that this process has the claim to write, and so that its host is alone."""
        if self._claim is not None:
            self._claim.is_alone = True

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _may_use_table(self) -> bool:
        """Say whether to join LMDB's table of readers, which only one host at a time may do."""
        own = self._claim
        # A snapshot has never had a writer, and so its readers need no table.
        if own is not None and not (own.is_alone and (self.folder / WRITER_LOCK).exists()):
            return False
        table = self.folder / "lock.mdb"
        return os.access(table if table.exists() else self.folder, os.W_OK)

    def _connect(self) -> Any:
        if self._handle is not None:
            return self._handle
        if not self.is_in(self.folder):
            raise moved(self.folder)
        if self._claim is None or self._claim.is_inherited:
            self._claim = claim(self.folder, writing=False)
        records, room = self.folder / RECORDS, _room_bytes()
        self._remap_past = self._size() + room // 4 if room < _MAP_BYTES else None
        self._can_lock = self._may_use_table()
        try:
            self._handle = _open(
                self.folder,
                create=False,
                readonly=not (self._can_lock and os.access(records, os.W_OK)),
                lock=self._can_lock,
                map_size=_map_bytes(records),
                max_readers=_MAX_READERS,
            )
        except lmdb.Error as error:
            if str(error).endswith(os.strerror(errno.EAGAIN)):
                raise same_process_id(self.folder) from error
            raise
        if not self.is_in(self.folder):
            self.disconnect()
            raise moved(self.folder)
        return self._handle

    def _disconnect_if_outdated(self) -> None:
        """Let go of a handle whose map is nearly full, or whose claim has lapsed or improved."""
        is_lapsed = self._claim is not None and not (
            self._claim.is_inherited or self._claim.confirm()
        )
        is_nearly_full = self._remap_past is not None and self._size() > self._remap_past
        can_join = self._claim is not None and not self._can_lock and self._may_use_table()
        if is_lapsed or is_nearly_full or can_join:
            handles.pause()
            try:
                self.disconnect()
                if is_lapsed:
                    self._drop_claim()
            finally:
                handles.resume()

    def _check_length(self) -> None:
        """Refuse a truncated file now, since reading past its end would be a SIGBUS."""
        used = _used_bytes(self._connect())
        is_short = self._size() < used and not (self.folder / _COMMITTING).exists()
        if is_short and self._size() < used:  # again, in case a commit has just ended
            raise damaged_records(self.folder, "it is cut short")

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        thread = threading.get_ident()
        with explained(self.folder):
            if thread not in handles.busy and self._users:
                self._disconnect_if_outdated()
            with handles.changed:
                while handles.pauses and thread not in handles.busy:
                    handles.changed.wait()
                if not self._users:
                    raise StorageError(f"{self.folder} is closed. Open it again.")
                handle = self._connect()
                self._users += 1
                handles.busy[thread] = handles.busy.get(thread, 0) + 1
            try:
                yield handle
            finally:
                with handles.changed:
                    if depth := handles.busy.pop(thread) - 1:
                        handles.busy[thread] = depth
                    self.release()
                    if handles.pauses:
                        handles.changed.notify_all()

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
                            "writer, this user needs permission to write to its lock.mdb and, on "
                            "a network filesystem, to its folder."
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
            if self.is_in(self.folder):
                _fill_out(handle, self.folder / RECORDS)
                marker.unlink()
