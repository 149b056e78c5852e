"""A verified copy of one commit, made while a writer carries on."""

import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from cosfiredb.errors import StorageError
from cosfiredb.storage.failures import explained
from cosfiredb.storage.reading import SEGMENTS
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.environment import Changes, Reader, create_records, sync
from cosfiredb.storage.records.manifest import Manifest
from cosfiredb.storage.store import Store

_TRANSACTION_BYTES = 32 << 20


def committed_keys(reader: Reader, manifest: Manifest) -> Iterator[tuple[bytes, int]]:
    """Yield every key and size, except those of a batch that is still being written."""
    unborn = manifest.next_row.to_bytes(8)
    for key, size in reader.keys(b"\0", keys.END):
        if key[:1] not in (keys.BLOCK, keys.THUMBNAIL) or key[1:] < unborn:
            yield key, size


def _records(reader: Reader, manifest: Manifest) -> Iterator[Changes]:
    batch: dict[bytes, bytes] = {}
    total = 0
    for key, size in committed_keys(reader, manifest):
        batch[key] = reader.need(key)
        total += size + 128
        if total > _TRANSACTION_BYTES:
            yield batch
            batch, total = {}, 0
    yield batch


def write_snapshot(store: Store, target: Path) -> Manifest:
    """Copy the database to a folder that appears only when it is whole."""
    with explained(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise StorageError(f"{target} already exists. Name a new folder for the snapshot.")
        if target.is_relative_to(store.folder):
            raise StorageError(f"{target} is inside the database. Name a folder outside it.")
        partial = target.with_name(f"{target.name}.partial-{uuid.uuid4().hex[:8]}")
        (partial / SEGMENTS).mkdir(parents=True)
    try:
        store.verify_pages()
        with store.reading() as (view, reader), explained(target):
            create_records(partial, _records(reader, view.manifest))
        with explained(target):
            for file in (file for segment in view.segments for file in segment.files.values()):
                file.verify()
                with (partial / SEGMENTS / file.file.name).open("wb") as copy:
                    copy.write(file.content)  # from the map, which outlives a compaction
                    copy.flush()
                    os.fsync(copy.fileno())
            sync(partial / SEGMENTS)
            partial.replace(target)
            sync(target.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return view.manifest
