"""Check the input against itself: which map of a field to use, and whether positions fit it."""

from cosfiredb_indexer.vetting.cutouts import vet_cutouts
from cosfiredb_indexer.vetting.locating import Location, check_names, locate
from cosfiredb_indexer.vetting.maps import Map, Verdict
from cosfiredb_indexer.vetting.mosaics import vet_mosaics
from cosfiredb_indexer.vetting.traits import MapTraits, read_traits

__all__ = [
    "Location",
    "Map",
    "MapTraits",
    "Verdict",
    "check_names",
    "locate",
    "read_traits",
    "vet_cutouts",
    "vet_mosaics",
]
