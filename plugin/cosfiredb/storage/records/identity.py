"""The 64-bit hash of a source's (survey, id). It finds the source, and it orders ties.

It is part of the format: changing it would change the order of published results.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.ranges import slices

Hashes = NDArray[np.uint64]

_KEEP_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return a string array's offsets, counted from 0, and its bytes."""
    _, offsets, content = texts.buffers()
    if not len(texts):
        return np.zeros(1, np.int32), np.empty(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return ends - ends[0], np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]]


def _mix(state: Hashes) -> Hashes:
    """The finaliser of SplitMix64."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


def _absorb(state: Hashes, texts: pa.Array) -> Hashes:
    offsets, content = text_buffers(texts)
    starts, lengths = offsets[:-1].astype(np.int64), np.diff(offsets)
    padded = np.concatenate([content, np.zeros(8, np.uint8)])
    words: Hashes = np.ndarray((len(content) + 1,), "<u8", padded, strides=(1,))
    state = _mix(state + lengths.astype(np.uint64))
    shortest = lengths.min()
    for done in range(0, lengths.max(), 8):
        rows: Any = slice(None) if done < shortest else np.flatnonzero(lengths > done)
        word = words[starts[rows] + done] & _KEEP_BYTES[np.minimum(lengths[rows] - done, 8)]
        state[rows] = _mix(state[rows] ^ word)
    return state


def key_hashes(surveys: pa.Array, ids: pa.Array) -> Hashes:
    """Hash two string arrays of equal length and without nulls."""
    hashes = np.zeros(len(ids), np.uint64)
    for rows in slices(len(ids), 1 << 15):
        hashes[rows] = _absorb(_absorb(hashes[rows], surveys[rows]), ids[rows])
    return hashes
