"""From a survey's table, in any format, to rows with known ids, positions and units."""

import importlib
from typing import TYPE_CHECKING, Any

from cosfiredb_indexer.catalogues.options import CatalogueOptions

if TYPE_CHECKING:
    from cosfiredb_indexer.catalogues.catalogue import Catalogue, Chunk, open_catalogue
    from cosfiredb_indexer.catalogues.kinds import file_kind, is_catalogue_name
    from cosfiredb_indexer.catalogues.known_objects import read_known_objects
    from cosfiredb_indexer.catalogues.recognition import Recognised
    from cosfiredb_indexer.catalogues.tables import read_table

__all__ = [
    "Catalogue",
    "CatalogueOptions",
    "Chunk",
    "Recognised",
    "file_kind",
    "is_catalogue_name",
    "open_catalogue",
    "read_known_objects",
    "read_table",
]

_HOMES = {
    "Catalogue": "catalogue",
    "Chunk": "catalogue",
    "Recognised": "recognition",
    "file_kind": "kinds",
    "is_catalogue_name": "kinds",
    "open_catalogue": "catalogue",
    "read_known_objects": "known_objects",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a command's help can list the options without loading any reader.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
