"""The usual ways in which positions go wrong, so that each can be tried."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cosfiredb.sky.frames import B1950, GALACTIC, Degrees

Conversion = Callable[[Degrees, Degrees], tuple[Degrees, Degrees]]


class Mistake(NamedTuple):
    """`mend` takes positions as they were read to the true ones, and `make` goes back."""

    cause: str
    remedy: str
    mend: Conversion
    make: Conversion


def _own_inverse(cause: str, remedy: str, conversion: Conversion) -> Mistake:
    return Mistake(cause, remedy, conversion, conversion)


# Those that need astropy come last, since it is slow to load.
MISTAKES = (
    Mistake(
        "RA is in hours",
        "Give --ra-unit hour",
        lambda ra, dec: (np.where(ra <= 24, ra * 15, np.nan), dec),
        lambda ra, dec: (ra / 15, dec),
    ),
    Mistake(
        "RA and Dec are in radians",
        "Give --ra-unit rad",
        lambda ra, dec: (np.where(ra < 7, np.degrees(ra), np.nan), np.degrees(dec)),
        lambda ra, dec: (np.radians(ra), np.radians(dec)),
    ),
    _own_inverse("Dec has the wrong sign", "Mend the sign", lambda ra, dec: (ra, -dec)),
    _own_inverse("RA has the wrong sign", "Mend the sign", lambda ra, dec: (-ra % 360, dec)),
    _own_inverse(
        "RA and Dec are swapped",
        "Name them with --ra-column and --dec-column",
        lambda ra, dec: (dec % 360, (ra + 180) % 360 - 180),
    ),
    Mistake("the frame is B1950", "Give --frame b1950", B1950.to_icrs, B1950.from_icrs),
    Mistake(
        "J2000 was taken for B1950",
        "Give --frame j2000, or mend the image's EQUINOX",
        B1950.from_icrs,
        B1950.to_icrs,
    ),
    Mistake("the frame is galactic", "Give --frame galactic", GALACTIC.to_icrs, GALACTIC.from_icrs),
)
