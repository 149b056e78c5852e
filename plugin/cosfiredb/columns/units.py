"""Which units convert to which, and the conversion of numbers."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_UNIT = ""
MIXED = "?"  # The batches of one survey gave units that do not convert, or some gave none.
UNKNOWN = (NO_UNIT, MIXED)

_SPELLINGS = {"deg": "deg", "degree": "deg", "degrees": "deg", "arcsec": "arcsec", "jy": "Jy"}


@lru_cache(1024)
def parsed(unit: str) -> Any:
    """Return an astropy unit. One that astropy does not know equals only itself."""
    from astropy.units import Unit

    return Unit(_SPELLINGS.get(unit.casefold(), unit), parse_strict="silent")


@lru_cache(1024)
def shown_units(units: tuple[str, ...]) -> dict[str, str]:
    """Map each of a column's units to the first of them that it converts to."""
    known = [unit for unit in units if unit not in UNKNOWN]
    shown = {unit: unit for unit in units}
    for index, unit in enumerate(known):
        alike = (other for other in known[:index] if parsed(unit).is_equivalent(parsed(other)))
        shown[unit] = next(alike, unit)
    return shown


def convert(numbers: NDArray[Any], unit: str, wanted: str) -> Any:
    """Return numbers in another unit. Raise ValueError if the two do not measure the same."""
    from astropy.units import UnitBase

    own, other = parsed(unit), parsed(wanted)
    if isinstance(own, UnitBase) and isinstance(other, UnitBase):  # Neither is logarithmic.
        # Dividing by exactly 1000 makes 9 mJy equal 0.009 Jy. Multiplying by 0.001 would not.
        for ratio, apply in ((own.to(other), np.multiply), (other.to(own), np.divide)):
            if math.isclose(ratio, round(ratio), rel_tol=1e-14):
                return apply(numbers, float(round(ratio)))
    return own.to(other, numbers)
