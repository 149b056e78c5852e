"""What one query looks for, and how far a stored source is from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.storage.scan import Distances, hamming


class Example(NamedTuple):
    """One image, code or stored source. Only the last has an ``address``, to skip as a hit."""

    name: str
    code: Codes
    vector: Vectors | None = None
    address: int | None = None


class Scorer:
    """Scores stored sources against one example, or against several liked and unliked ones.

    With several, a source's score is half its distance to the nearest liked example plus half its
    mean distance to all of them. So what the examples share counts, and yet examples of two
    different kinds find both kinds and not something in between. A source that is nearer to an
    unliked example than to any liked one comes after all that are not.
    """

    def __init__(
        self, liked: list[Example], unliked: list[Example], layout: CodeLayout, limit: int | None
    ) -> None:
        examples = liked + unliked
        self.liked, self.is_single = len(liked), len(examples) == 1
        self.name = "+".join(example.name for example in liked[:3]) + ("+..." if liked[3:] else "")
        _, codes, vectors, addresses = zip(*examples, strict=True)
        self.codes = hamming.pad(np.array(codes))
        self.own_addresses = [address for address in addresses if address is not None]
        has_vectors = all(vector is not None and vector.size for vector in vectors)
        self.vectors = np.array(vectors, np.float32) if has_vectors else None
        self._max_distance = layout.bits if limit is None else min(limit, layout.bits)
        self._layout, self._demotion = layout, layout.bits + 1
        self.worst_score = self._max_distance if self.is_single else 2 * layout.bits + 1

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
        scores[nearest > self._max_distance] = self.worst_score + 1
        return scores

    def distances(self, codes: Codes) -> Distances:
        """Return the Hamming distance from unpadded codes to the nearest liked example."""
        nearest: Distances = hamming.distances(self.codes[: self.liked], hamming.pad(codes)).min(0)
        return nearest

    def vector_scores(self, vectors: Vectors) -> NDArray[np.floating[Any]]:
        """Score by the distance between vectors."""
        assert self.vectors is not None
        stored = vectors.astype(np.float32)
        gaps = (stored - vector for vector in self.vectors)
        squares = np.array([self._layout.squared_distances(gap) for gap in gaps])
        if self.is_single:
            return squares[0]  # type: ignore[no-any-return]
        apart = np.sqrt(squares, dtype=np.float64)
        nearest = apart[: self.liked].min(axis=0)
        scores: NDArray[np.float64] = (nearest + apart[: self.liked].mean(axis=0)) / 2
        if len(apart) > self.liked:
            scores[apart[self.liked :].min(axis=0) < nearest] += 1e6
        return scores
