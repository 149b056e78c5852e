"""What one query looks for, and how far a stored source is from it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.storage import RowSet
from cosfiredb.storage.scan import Distances, hamming

Scores = NDArray[Any]  # whole numbers in Hamming order, and otherwise floats

_VECTOR_DEMOTION = 1e6
_BEYOND_ANY = 1e15  # its square still fits a float32


class Example(NamedTuple):
    """One image, code or stored source. Only the last has an ``address``, to skip as a hit."""

    name: str
    code: Codes
    vector: Vectors | None = None
    address: int | None = None


def combined(distances: Iterable[Scores]) -> Scores:
    """Return half the least of each liked example's distances, plus half their mean."""
    each = iter(distances)
    nearest = total = next(each)
    count = 1
    for apart in each:
        nearest, total, count = np.minimum(nearest, apart), total + apart, count + 1
    return nearest if count == 1 else (nearest + total / count) / 2


class Scorer:
    """Scores stored sources against one example, or against several liked and unliked ones.

    With several, a source's score is half its distance to the nearest liked example plus half its
    mean distance to all of them. So what the examples share counts, and yet examples of two
    different kinds find both kinds and not something in between. A source that is nearer to an
    unliked example than to any liked one comes after all that are not.

    Attributes
    ----------
    vectors
        The examples' vectors, if those order the hits. Otherwise None, and their codes do.
    max_distance
        The greatest Hamming distance of a hit from the nearest liked example.
    worst_score
        The greatest that `measure` gives a source within that distance.
    """

    def __init__(
        self,
        liked: list[Example],
        unliked: list[Example],
        layout: CodeLayout,
        limit: int | None,
        *,
        rerank: bool = False,
    ) -> None:
        examples = liked + unliked
        self.liked, self.is_single = len(liked), len(examples) == 1
        self.name = "+".join(example.name for example in liked[:3]) + ("+..." if liked[3:] else "")
        _, codes, vectors, addresses = zip(*examples, strict=True)
        self.codes = hamming.pad(np.array(codes))
        self.own_addresses = [address for address in addresses if address is not None]
        by_vectors = rerank and all(vector is not None and vector.size for vector in vectors)
        self.vectors = np.array(vectors, np.float32) if by_vectors else None
        self.max_distance = layout.bits if limit is None else min(limit, layout.bits)
        self._layout, self._demotion = layout, layout.bits + 1
        self._worst_by_codes = self.max_distance if self.is_single else 2 * layout.bits + 1
        self.worst_score: float = _BEYOND_ANY if by_vectors else self._worst_by_codes

    def by_codes(self, max_distance: int) -> "Scorer":
        """Return a scorer of the same liked examples, in Hamming order."""
        codes = self.codes[: self.liked, : self._layout.bits // 8]
        return Scorer([Example("", code) for code in codes], [], self._layout, max_distance)

    def measure(self, row_set: RowSet) -> Scores:
        """Return the rows' dissimilarities: the numbers that order hits."""
        if self.vectors is None:
            return self.scores(hamming.pad(row_set.codes()))
        scores = self.vector_scores(row_set.vectors())
        if self.max_distance < self._layout.bits:
            scores[self.distances(row_set.codes()) > self.max_distance] = np.inf
        return scores

    def scores(self, codes: Codes) -> Distances:
        """Score padded codes. No score is below the distance to the nearest liked example."""
        apart = hamming.distances(self.codes, codes)
        if self.is_single:
            return apart[0]  # type: ignore[no-any-return]
        nearest = apart[: self.liked].min(axis=0)
        total = apart[: self.liked].sum(axis=0, dtype=np.int32)
        scores: Distances = (self.liked * nearest + total) // (2 * self.liked)
        if len(apart) > self.liked:
            scores[apart[self.liked :].min(axis=0) < nearest] += self._demotion
        scores[nearest > self.max_distance] = self._worst_by_codes + 1
        return scores

    def distances(self, codes: Codes) -> Distances:
        """Return the Hamming distance from unpadded codes to the nearest liked example."""
        nearest: Distances = hamming.distances(self.codes[: self.liked], hamming.pad(codes)).min(0)
        return nearest

    def vector_scores(self, vectors: Vectors) -> NDArray[np.float64]:
        """Score by the distance between vectors."""
        assert self.vectors is not None
        stored = vectors.astype(np.float32)
        apart = [np.sqrt(self._layout.squared_distances(stored - own)) for own in self.vectors]
        liked, unliked = apart[: self.liked], apart[self.liked :]
        scores = combined(liked)
        if unliked:
            scores = scores + _VECTOR_DEMOTION * (np.min(unliked, axis=0) < np.min(liked, axis=0))
        return scores
