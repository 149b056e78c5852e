"""What a database holds besides its sources' columns: their thumbnails, and a summary."""

from contextlib import suppress
from typing import Any

from cosfiredb.storage.editing import thumbnail_keys
from cosfiredb.storage.reading import MISSING, ReadSnapshot
from cosfiredb.storage.records.environment import RECORDS
from cosfiredb.storage.store import Store


def describe(view: ReadSnapshot) -> dict[str, Any]:
    manifest, by_vectors = view.manifest, bool(view.layout.vector_bytes)
    lists, size = manifest.lists, sum(f.size for entry in manifest.entries for f in entry.files)
    with suppress(OSError):
        size += (view.folder / RECORDS).stat().st_size
    return {
        "path": str(view.folder),
        "format": manifest.format,
        "version": manifest.version,
        "sources": sum(manifest.surveys.values()),
        "surveys": dict(manifest.surveys),
        "bits": view.layout.bits,
        "class_bits": view.layout.class_bits,
        "vector_bytes": view.layout.vector_bytes,
        "model": manifest.fingerprint,
        "index": "ivf" if lists else "flat",
        "ivf": lists
        and {
            "lists": lists.count,
            "nprobe": (nprobe := lists.default_nprobe(by_vectors=by_vectors)),
            "recall": lists.recall(nprobe, by_vectors=by_vectors),
            "measured_on": lists.measured_on,
        },
        "segments": len(manifest.entries),
        "thumbnails": manifest.thumbnails,
        "disk_bytes": size,
        "columns": [
            {"name": column.name, "type": column.kind, "unit": column.unit}
            for column in manifest.columns
        ],
    }


def read_thumbnails(store: Store, ids: Any, survey: Any) -> list[bytes | None]:
    with store.reading() as (view, reader):
        addresses = view.locate(ids, survey, missing_ok=True)
        wanted = iter(thumbnail_keys(view.split(addresses[addresses != MISSING]).numbers()))
        return [None if address == MISSING else reader.get(next(wanted)) for address in addresses]
