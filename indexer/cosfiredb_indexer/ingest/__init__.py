"""From images and catalogues to committed codes: once, or as they arrive in a folder.

Files are inspected (`files`), their rows become sources (`spool`, `sources`), workers cut and
encode batches of them (`cutting`, `batch`, `workers`), and one coordinator names and commits the
results (`identity`, `writer`). `pipeline` joins these steps for `ingest` and for the `daemon`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cosfiredb_indexer.ingest.daemon import watch
    from cosfiredb_indexer.ingest.once import ingest
    from cosfiredb_indexer.ingest.preview import dry_run, read_sources
    from cosfiredb_indexer.ingest.summary import Summary

__all__ = ["Summary", "dry_run", "ingest", "read_sources", "watch"]

_HOMES = {
    "Summary": "summary",
    "dry_run": "preview",
    "ingest": "once",
    "read_sources": "preview",
    "watch": "daemon",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that reading the daemon's status loads none of the pipeline.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
