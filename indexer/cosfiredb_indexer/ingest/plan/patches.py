"""The patches of sky whose rows have changed since they were last grouped.

They are committed with the changes, so a later run groups whatever an interrupted one left.
"""

import json
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.sky.crossmatch import USUAL_BEAM_ARCSEC, Sightings
from cosfiredb.sky.geometry import Degrees, unit_vectors
from cosfiredb.storage import Transaction

Vector = NDArray[np.float64]

_PREFIX = "ungrouped/"
_SIDE_DEG = 4.0


class SkyPatch(NamedTuple):
    """The sky within a box of unit vectors.

    Attributes
    ----------
    beam_arcsec
        The widest beam of its changed rows.
    changed
        When it last changed, so that one which changes while it is being grouped stays due.
    """

    low: list[float]
    high: list[float]
    beam_arcsec: float
    changed: int

    def distance_deg(self, vectors: Vector) -> Degrees:
        """Return about how far positions lie outside it."""
        beyond = np.maximum(np.maximum(np.array(self.low) - vectors, vectors - self.high), 0)
        return np.asarray(np.degrees(np.linalg.norm(beyond, axis=-1)))

    def cone(self, margin_deg: float) -> tuple[float, float, float]:
        """Return the RA, Dec and radius of a cone that holds it, with a margin."""
        low, high = np.array(self.low), np.array(self.high)
        x, y, z = low + high
        radius = 1.05 * (np.degrees(np.linalg.norm(high - low)) / 2 + margin_deg)
        ra, dec = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return float(ra % 360), float(dec), min(float(radius), 180)

    def halves(self) -> list["SkyPatch"]:
        axis = int(np.subtract(self.high, self.low).argmax())
        middle = (self.low[axis] + self.high[axis]) / 2
        low, high = ([*own[:axis], middle, *own[axis + 1 :]] for own in (self.low, self.high))
        return [self._replace(high=high), self._replace(low=low)]


def prefix(survey: str) -> str:
    """Return how the names of a survey's patches start, among the database's states."""
    return f"{_PREFIX}{json.dumps(survey)}/"


def mark(batch: Transaction, survey: str, rows: Sightings, *, as_one: bool = False) -> None:
    """Note that some rows have changed. With ``as_one`` they are kept in one patch."""
    rows = rows.take(np.isfinite(rows.ra_deg))
    vectors = unit_vectors(rows.ra_deg, rows.dec_deg)
    cubes = np.floor(vectors / np.radians(_SIDE_DEG)).astype(np.int64) @ (1, 1 << 8, 1 << 16)
    cubes = cubes[:1].repeat(len(cubes)) if as_one else cubes
    beams = np.nan_to_num(rows.beam_arcsec, nan=USUAL_BEAM_ARCSEC)
    for cube in np.unique(cubes).tolist():
        name, own = f"{prefix(survey)}{cube}", cubes == cube
        corners, beam = vectors[own], float(beams[own].max())
        if stored := batch.get_state(name):
            old = SkyPatch(*stored)
            corners, beam = np.vstack([corners, old.low, old.high]), max(beam, old.beam_arcsec)
        low, high = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        batch.put_state(name, SkyPatch(low, high, beam, time.time_ns()))
