"""Half-open ranges of integers, held as an array of starts and an array of stops."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def expand(starts: Indices, stops: Indices) -> Indices:
    """Return every number of every range, in order."""
    lengths = stops - starts
    numbers: Indices = (stops - lengths.cumsum()).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers


def joined(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Merge sorted ranges that touch or overlap."""
    if not len(starts):
        return starts, stops
    opens = np.ones(len(starts) + 1, bool)
    opens[1:-1] = starts[1:] > stops[:-1]
    return starts[opens[:-1]], stops[opens[1:]]


def slices(length: int, step: int) -> list[slice]:
    """Cut ``range(length)`` into pieces of at most ``step``."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
