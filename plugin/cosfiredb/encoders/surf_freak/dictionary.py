"""A dictionary of visual words, and the space in which features are compared with them.

Points and words hold whole numbers, small enough that every float32 sum is exact. A feature's word
therefore does not depend on the order in which a BLAS library adds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.surf_freak.features import DESCRIPTOR_BYTES, PAIRED, SURF, UPRIGHT_FREAK

Points = NDArray[np.float32]

AXIS_LENGTH = 256
# With this, FREAK's points spread about as widely as SURF's, whose length is 127.
_FREAK_SCALE = np.float32(12 / AXIS_LENGTH)


def freak_bits(rows: NDArray[np.uint8]) -> Points:
    return np.unpackbits(rows[:, -DESCRIPTOR_BYTES:], axis=1).astype(np.float32)


@dataclass(frozen=True)
class FeatureSpace:
    """Turns one kind of feature into points.

    Attributes
    ----------
    axes
        The principal axes of FREAK's 512 bits, a column each, ``AXIS_LENGTH`` long. They give it
        the 64 dimensions that SURF has. Empty for SURF alone.
    surf_weight
        For paired features, the paper's w: a point is SURF times w, then FREAK times 1 - w.
    """

    kind: str
    axes: NDArray[np.int16]
    surf_weight: float = 0.5

    @cached_property
    def _axes(self) -> Points:
        return self.axes.astype(np.float32)

    def points(self, rows: NDArray[np.uint8]) -> Points:
        if self.kind == SURF:
            return rows.view(np.int8).astype(np.float32)
        points: Points = freak_bits(rows) @ self._axes * _FREAK_SCALE
        if self.kind == PAIRED:
            surf, weight = rows[:, :DESCRIPTOR_BYTES].view(np.int8), np.float32(self.surf_weight)
            points = 2 * np.hstack([weight * surf, (1 - weight) * points])
        return np.rint(points)


@dataclass(frozen=True)
class Dictionary:
    """Cluster centres of a space, a row each."""

    space: FeatureSpace
    words: NDArray[np.int16]

    @property
    def bands(self) -> int:
        """Upright words are counted apart in the top, middle and bottom of a picture."""
        return 3 if self.space.kind == UPRIGHT_FREAK else 1

    @property
    def bins(self) -> int:
        return self.bands * len(self.words)

    @cached_property
    def _planes(self) -> Points:
        """The nearest word w to p has the largest p·w - |w|²/2, a product with (p, 1)."""
        words = self.words.astype(np.float32)
        return np.vstack([words.T, -(words**2).sum(axis=1) / 2])

    def count(self, rows: NDArray[np.uint8]) -> NDArray[np.intp]:
        """Return how many of the features lie nearest to each word."""
        points = np.pad(self.space.points(rows), ((0, 0), (0, 1)), constant_values=1)
        return np.bincount((points @ self._planes).argmax(axis=1), minlength=len(self.words))
