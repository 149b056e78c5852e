"""From a survey's table, in any format, to rows with known ids, positions and units."""

from cosfiredb_indexer.catalogues.catalogue import Catalogue, Chunk, open_catalogue
from cosfiredb_indexer.catalogues.kinds import file_kind, is_catalogue_name
from cosfiredb_indexer.catalogues.options import CatalogueOptions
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
    "read_table",
]
