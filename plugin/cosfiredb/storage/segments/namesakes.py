"""An index of the ids that were given a suffix because another source had them first.

Ingestion stores a second source 7 as ``7~2``, ``7@J1019+29`` or ``7@5d41402a``. These are the
*namesakes* of 7, and 7 is their *stem*. Each segment lists its namesakes by the hash of their
stem's key, so that they are found without reading its ids.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.ranges import Indices
from cosfiredb.storage.records.identity import key_hashes, text_buffers

_SUFFIX = r"(~[0-9]+|@[^@]+)$"

Index = tuple[NDArray[np.uint32], NDArray[np.uint32]]


def stems(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, _SUFFIX, "", max_replacements=1)


def short_hashes(surveys: pa.Array, ids: pa.Array) -> NDArray[np.uint32]:
    return (key_hashes(surveys, ids) >> np.uint64(32)).astype(np.uint32)


def namesake_index(surveys: pa.Array, ids: pa.Array, order: Indices | None = None) -> Index:
    """Return the stems' sorted hashes, and their rows' offsets once those are put in ``order``."""
    text = text_buffers(ids)[1]
    if ord("@") not in text and ord("~") not in text:
        return np.empty(0, np.uint32), np.empty(0, np.uint32)
    has_suffix = pc.match_substring_regex(ids, _SUFFIX).to_numpy(zero_copy_only=False)
    offsets = np.flatnonzero(has_suffix if order is None else has_suffix[order])
    rows = offsets if order is None else order[offsets]
    hashes = short_hashes(surveys.take(rows), stems(ids.take(rows)))
    by_hash = hashes.argsort(kind="stable")
    return hashes[by_hash], offsets[by_hash].astype(np.uint32)
