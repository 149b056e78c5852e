"""From images and catalogues to committed codes: once, as they arrive, or from another database."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cosfiredb_indexer.ingest.daemon.loop import watch
    from cosfiredb_indexer.ingest.galaxies.corrections import Correction, join, reset_groups, split
    from cosfiredb_indexer.ingest.job import ingest
    from cosfiredb_indexer.ingest.merging.job import merge
    from cosfiredb_indexer.ingest.merging.summary import MergeSummary
    from cosfiredb_indexer.ingest.migration.job import migrate
    from cosfiredb_indexer.ingest.migration.summary import MigrationSummary
    from cosfiredb_indexer.ingest.preview import DryRun, dry_run, read_sources
    from cosfiredb_indexer.ingest.summary import Summary

__all__ = [
    "Correction",
    "DryRun",
    "MergeSummary",
    "MigrationSummary",
    "Summary",
    "dry_run",
    "ingest",
    "join",
    "merge",
    "migrate",
    "read_sources",
    "reset_groups",
    "split",
    "watch",
]

_HOMES = {
    "DryRun": "preview",
    "MergeSummary": "merging.summary",
    "MigrationSummary": "migration.summary",
    "Summary": "summary",
    "dry_run": "preview",
    "ingest": "job",
    "merge": "merging.job",
    "migrate": "migration.job",
    "read_sources": "preview",
    **dict.fromkeys(("Correction", "join", "reset_groups", "split"), "galaxies.corrections"),
    "watch": "daemon.loop",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that reading the daemon's status loads none of the pipeline.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
