"""The commit protocol.

New segment files, blocks and thumbnails may reach the disk early, because nothing refers to them.
One LMDB transaction then writes the manifest that does. Whatever a crash leaves unreferenced, the
next draft sweeps away.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosfiredb.errors import CosfireError
from cosfiredb.storage.failures import damaged_records, explained
from cosfiredb.storage.reading import SEGMENTS, ReadSnapshot, read_centroids
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.environment import Changes, sync
from cosfiredb.storage.records.manifest import SegmentEntry, row_key
from cosfiredb.storage.segments.building import LARGE_ROWS, Part, write_segment
from cosfiredb.storage.store import Store

STAGED_BYTES = 32 << 20


class Draft:
    """The next state of a database. Leaving its ``with`` block without an error commits it."""

    def __init__(self, store: Store, *, base: ReadSnapshot | None = None) -> None:
        store.require_writer()
        self.store, self.folder = store, store.folder / SEGMENTS
        self.committed = self.manifest = store.latest_manifest()
        self.changes: dict[bytes, bytes | None] = {}
        self._staged: dict[bytes, bytes | None] = {}
        self._staged_bytes = 0
        self._view = base
        self._pid = os.getpid()

    def __enter__(self) -> "Draft":
        self._sweep_records()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if os.getpid() != self._pid:
            return  # a child forked inside the block must not publish or sweep its parent's work
        try:
            if kind is None:
                self._commit()
        finally:
            with suppress(CosfireError, OSError):
                self.sweep_files(self.store.latest_manifest())

    def edit(self, **fields: Any) -> None:
        self.manifest = replace(self.manifest, **fields)

    def get(self, key: bytes) -> bytes | None:
        """Read a record as it will be after the commit."""
        return self.get_many([key])[0]

    def get_many(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        changes, staged = self.changes, self._staged
        with self.store.read() as reader:
            return [
                changes[key]
                if key in changes
                else staged[key]
                if key in staged
                else reader.get(key)
                for key in wanted
            ]

    def need(self, key: bytes) -> bytes:
        value = self.get(key)
        if value is None:
            raise damaged_records(self.store.folder, f"the record {key!r} is missing")
        return value

    def view(self) -> ReadSnapshot:
        if self._view is None or self._view.manifest is not self.manifest:
            self._view = self.store.map_view(self.manifest, self.need, self._view)
        return self._view

    def stage(self, changes: Changes) -> None:
        """Make changes that no reader can notice, so that they may be written before the commit."""
        self._staged.update(changes)
        self._staged_bytes += sum(len(value or b"") + 128 for value in changes.values())
        if self._staged_bytes > STAGED_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._staged:
            self.store.write(self._staged)
            self._staged, self._staged_bytes = {}, 0

    def new_file(self, suffix: str) -> Path:
        self.store.require_writer()
        self.folder.mkdir(exist_ok=True)
        self.edit(next_file=self.manifest.next_file + 1)
        return self.folder / f"{self.manifest.next_file - 1:08d}.{suffix}"

    def build(
        self, parts: Sequence[Part], first_row: int, end_row: int, *, listed: bool = False
    ) -> SegmentEntry:
        """Write a segment. Under an IVF index, a large or ``listed`` one is ordered by list."""
        rows, manifest = sum(map(len, parts)), self.manifest
        lists = manifest.lists if listed or rows >= LARGE_ROWS else None
        with explained(self.store.folder):
            file, text_bytes = write_segment(
                self.new_file("segment"),
                parts,
                first_row=first_row,
                layout=manifest.layout,
                columns=manifest.columns,
                centroids=read_centroids(self.need, lists),
            )
        return SegmentEntry(file, first_row, end_row, rows, text_bytes, lists.id if lists else None)

    def sweep_files(self, *kept: keys.Manifest) -> None:
        names = {file.name for own in kept for entry in own.entries for file in entry.files}
        for path in self.folder.glob("*"):
            if path.suffix in (".segment", ".column") and path.name not in names:
                self.store.require_writer()  # or the file might be another database's
                path.unlink()

    def _sweep_records(self) -> None:
        """Delete the blocks and thumbnails of a batch that never committed."""
        with self.store.read() as reader:
            stray = {
                key: None
                for prefix in (keys.BLOCK, keys.THUMBNAIL)
                for key, _ in reader.keys(
                    row_key(prefix, self.manifest.next_row), prefix + keys.END
                )
            }
        if stray:
            self.store.write(stray)

    def _commit(self) -> None:
        changes = self._staged | self.changes
        if self.manifest is not self.committed:
            old = {file for entry in self.committed.entries for file in entry.files}
            new = {file for entry in self.manifest.entries for file in entry.files} - old
            with explained(self.store.folder), self.store.by_path():
                for file in new:
                    sync(self.folder / file.name)
                if new:
                    sync(self.folder)
                if new and not old:
                    sync(self.store.folder)
            self.edit(generation=self.committed.generation + 1, format=keys.FORMAT)
            changes |= self.manifest.records()
        if changes:
            self.store.write(changes)
