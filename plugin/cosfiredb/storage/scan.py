"""The segment-level part of storage's interface, for the code that scans stored rows.

A segment keeps its rows in `Runs`, each near one centre, so that a scan can skip whole runs.
Within a run, `leaves` do the same for a scan of vectors.
`hamming` and `euclidean` are the distance kernels. `NULL_BUCKET` marks a null in a column's coarse
copy, and `stems` and `short_hashes` give the keys of a segment's index of suffixed ids.
"""

from cosfiredb.storage.records.identity import Hashes, key_hashes
from cosfiredb.storage.segments import euclidean, hamming, indexes, leaves
from cosfiredb.storage.segments.building import probe_bytes
from cosfiredb.storage.segments.columns import NULL_BUCKET, StoredColumn
from cosfiredb.storage.segments.grouping import Runs, class_part
from cosfiredb.storage.segments.hamming import Distances
from cosfiredb.storage.segments.namesakes import short_hashes, stems
from cosfiredb.storage.segments.sparse import SparseColumn

__all__ = [
    "NULL_BUCKET",
    "Distances",
    "Hashes",
    "Runs",
    "SparseColumn",
    "StoredColumn",
    "class_part",
    "euclidean",
    "hamming",
    "indexes",
    "key_hashes",
    "leaves",
    "probe_bytes",
    "short_hashes",
    "stems",
]
