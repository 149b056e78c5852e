"""Records in LMDB, and the immutable segment files derived from them. See docs/format.md.

Other packages use only the names below, and the segment-level ones in `cosfiredb.storage.scan`.
A `Store` is an open folder. It gives a `ReadSnapshot` to read and a `Transaction` to write. Rows
are named by addresses, and a `RowSet` reads their codes and columns.
"""

from cosfiredb.storage import removals
from cosfiredb.storage.contents import describe, read_thumbnails
from cosfiredb.storage.galaxies import (
    GALAXY,
    LOCATING,
    N_COMPONENTS,
    OBJECT_COLUMNS,
    OBJECT_FLUX,
    OBJECT_ID,
    OBJECT_SIZE,
)
from cosfiredb.storage.maintenance.checking import Findings, check, repair
from cosfiredb.storage.maintenance.reindexing import reindex, sample_addresses
from cosfiredb.storage.maintenance.snapshot import write_snapshot
from cosfiredb.storage.nearby import addresses_around
from cosfiredb.storage.reading import (
    MISSING,
    SEGMENTS,
    ReadSnapshot,
    RowSet,
    addresses_in,
    unpack_addresses,
)
from cosfiredb.storage.records.environment import RECORDS
from cosfiredb.storage.records.manifest import Lists, Manifest
from cosfiredb.storage.removals import BY_USER, GIVEN
from cosfiredb.storage.scratch import scratch_view
from cosfiredb.storage.segments.segment import Segment
from cosfiredb.storage.store import Store, is_database, make_folder
from cosfiredb.storage.transaction import Derive, OnConflict, Transaction, open_transaction

__all__ = [
    "BY_USER",
    "GALAXY",
    "GIVEN",
    "LOCATING",
    "MISSING",
    "N_COMPONENTS",
    "OBJECT_COLUMNS",
    "OBJECT_FLUX",
    "OBJECT_ID",
    "OBJECT_SIZE",
    "RECORDS",
    "SEGMENTS",
    "Derive",
    "Findings",
    "Lists",
    "Manifest",
    "OnConflict",
    "ReadSnapshot",
    "RowSet",
    "Segment",
    "Store",
    "Transaction",
    "addresses_around",
    "addresses_in",
    "check",
    "describe",
    "is_database",
    "make_folder",
    "open_transaction",
    "read_thumbnails",
    "reindex",
    "removals",
    "repair",
    "sample_addresses",
    "scratch_view",
    "unpack_addresses",
    "write_snapshot",
]
