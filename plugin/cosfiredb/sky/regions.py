"""Regions of the sky. Each has a coarse step, its HEALPix cells, and an exact one."""

import math
import re
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cosfiredb.errors import QueryError
from cosfiredb.ranges import Indices, Mask, joined
from cosfiredb.sky import healpix
from cosfiredb.sky.geometry import Degrees, galactic_latitude_deg, separation_deg
from cosfiredb.sky.parsing import as_position, parse_angle

_SPACE_BEFORE_UNIT = re.compile(r"(?<=[\d.])\s+(?=[^\d\s]+\s*$)")


class Region(Protocol):
    def contains(self, ra_deg: Degrees, dec_deg: Degrees) -> Mask:
        """Test positions exactly. A NaN position is in no region."""
        ...

    def cover(self) -> tuple[Indices, Indices]:
        """Return sorted, separate ranges of index cells that hold the whole region."""
        ...


def _parts(value: Any, name: str, form: str, *counts: int) -> list[Any]:
    """Split an argument that came as a sequence or as one line of text."""
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    parts = list(value) if np.iterable(value) else [value]
    if len(parts) not in counts:
        raise QueryError(f"{name} has {len(parts)} values. Give it as {form}.")
    return parts


@dataclass(frozen=True)
class Cone:
    ra_deg: float
    dec_deg: float
    radius_deg: float

    def __post_init__(self) -> None:
        if not self.radius_deg > 0:
            raise QueryError(
                f"A cone's radius is {self.radius_deg:g} degrees. Give one above 0, like 2arcmin."
            )

    @classmethod
    def parse(cls, value: Any) -> "Cone":
        """Read (ra, dec, radius) or (position, radius), as values or as a line of text."""
        if not isinstance(value, str):
            return cls._of(value)
        try:
            return cls._of(_SPACE_BEFORE_UNIT.sub("", value))
        except QueryError as error:
            try:
                as_position(value)
            except QueryError:
                raise error from None
        raise QueryError(f"The cone {value!r:.80} has no radius. Add one, such as 20arcmin.")

    @classmethod
    def _of(cls, value: Any) -> "Cone":
        counts = range(2, 8) if isinstance(value, str) else (2, 3)
        *centre, radius = _parts(value, "cone", "(ra, dec, radius)", *counts)
        if len(centre) == 2:
            return cls(*as_position(centre), parse_angle(radius))
        return cls(*as_position(" ".join(centre) if centre[1:] else centre[0]), parse_angle(radius))

    def contains(self, ra_deg: Degrees, dec_deg: Degrees) -> Mask:
        return separation_deg(ra_deg, dec_deg, self.ra_deg, self.dec_deg) <= self.radius_deg

    def cover(self) -> tuple[Indices, Indices]:
        return healpix.cover(self.ra_deg, self.dec_deg, self.radius_deg)


@dataclass(frozen=True)
class Box:
    """From ``ra_min_deg`` eastwards for ``width_deg``, so it may cross RA 0. Edges count."""

    ra_min_deg: float
    width_deg: float
    dec_min_deg: float
    dec_max_deg: float

    def __post_init__(self) -> None:
        if self.dec_min_deg > self.dec_max_deg:
            raise QueryError(
                f"A box runs from Dec {self.dec_min_deg:g} down to {self.dec_max_deg:g}. "
                "Give it as (ra_min, ra_max, dec_min, dec_max)."
            )

    @classmethod
    def parse(cls, value: Any) -> "Box":
        west, east, south, north = _parts(value, "box", "(ra_min, ra_max, dec_min, dec_max)", 4)
        ra_min, dec_min = as_position((west, south))
        ra_max, dec_max = as_position((east, north))
        whole_circle = ra_min == ra_max and str(west) != str(east) and west != east
        return cls(ra_min, 360 if whole_circle else (ra_max - ra_min) % 360, dec_min, dec_max)

    def contains(self, ra_deg: Degrees, dec_deg: Degrees) -> Mask:
        in_ra = (ra_deg - self.ra_min_deg) % 360 <= self.width_deg
        inside: Mask = in_ra & (dec_deg >= self.dec_min_deg) & (dec_deg <= self.dec_max_deg)
        return inside

    def cover(self) -> tuple[Indices, Indices]:
        half, edges = self.width_deg / 2, np.array([self.dec_min_deg, self.dec_max_deg])
        middle = self.ra_min_deg + half, float(edges.mean())
        # A corner is the farthest point from the middle, unless the box goes far round the sky.
        radius = separation_deg(*middle, self.ra_min_deg, edges).max() if half <= 90 else 180

        def is_near(ra_deg: Degrees, dec_deg: Degrees, margin_deg: float) -> Mask:
            beyond_deg = np.abs((ra_deg - middle[0] + 180) % 360 - 180) - half
            across = np.cos(np.radians(dec_deg)) * np.sin(np.radians(beyond_deg.clip(0, 90)))
            in_dec = np.abs(dec_deg - middle[1]) <= np.ptp(edges) / 2 + margin_deg
            return np.asarray(in_dec & (across <= math.radians(margin_deg)))

        return healpix.cover(*middle, float(radius), is_near)


@dataclass(frozen=True)
class GalacticLatitude:
    """Both sides of the galactic plane, with ``min_deg <= |b| <= max_deg``."""

    min_deg: float
    max_deg: float = 90.0

    def __post_init__(self) -> None:
        if not 0 <= self.min_deg <= self.max_deg <= 90:
            raise QueryError(
                f"Galactic latitude runs from {self.min_deg:g} to {self.max_deg:g}. "
                "It limits |b|, so give a minimum and then a maximum between 0 and 90 degrees."
            )

    @classmethod
    def parse(cls, value: Any) -> "GalacticLatitude":
        limits = _parts(value, "galactic_latitude", "a minimum, or (minimum, maximum)", 1, 2)
        return cls(*map(parse_angle, limits))

    def contains(self, ra_deg: Degrees, dec_deg: Degrees, margin_deg: float = 0) -> Mask:
        latitude = np.abs(galactic_latitude_deg(ra_deg, dec_deg))
        return (latitude >= self.min_deg - margin_deg) & (latitude <= self.max_deg + margin_deg)

    def cover(self) -> tuple[Indices, Indices]:
        return healpix.cover(0, 0, 180, self.contains)


@dataclass(frozen=True, eq=False)
class Moc:
    """An IVOA multi-order coverage map (MOC), as sorted ranges of cells of order 29."""

    starts: Indices
    stops: Indices

    def contains(self, ra_deg: Degrees, dec_deg: Degrees) -> Mask:
        inside: Mask = np.isfinite(ra_deg + dec_deg)
        cells = healpix.cells(ra_deg[inside], dec_deg[inside], healpix.MOC_ORDER)
        begun, ended = (ends.searchsorted(cells, "right") for ends in (self.starts, self.stops))
        inside[inside.copy()] = begun > ended
        return inside

    def cover(self) -> tuple[Indices, Indices]:
        shift = 2 * (healpix.MOC_ORDER - healpix.INDEX_ORDER)
        return joined(self.starts >> shift, ((self.stops - 1) >> shift) + 1)
