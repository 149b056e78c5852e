"""The patches of sky that IAU names stand for."""

import math
import re
from typing import NamedTuple

import numpy as np

from cosfiredb.sky import position_from_name
from cosfiredb.sky.frames import B1950
from cosfiredb_indexer.vetting.traits import Pair

_NAME = re.compile(
    r"(?:J|(?<![A-Za-z])(B)) ?([0-9]{4}(?:[0-9]{2})?(?:\.[0-9]+)?)([-+−–])"
    r"([0-9]{4}(?:[0-9]{2})?(?:\.[0-9]+)?)(?![0-9])",
    re.IGNORECASE,
)


class IauName(NamedTuple):
    """A name's digits are cut short, so its source lies anywhere in a cell.

    Attributes
    ----------
    position, middle
        ICRS degrees of the digits as they stand, and of the middle of the cell.
    cell_deg
        The cell's diagonal. Some surveys round, so the source is within this of the middle.
    """

    text: str
    position: Pair
    middle: Pair
    cell_deg: float


def iau_names(text: str) -> list[IauName]:
    """Return the J2000 and B1950 names in a text, such as a file's name."""
    names = []
    for match in _NAME.finditer(text):
        is_b1950, hours, sign, degrees = match.groups()
        if not (position := position_from_name(f"J{hours}{sign}{degrees}")):
            continue
        ra, dec = position
        wide, high = 15 * _last_digit(hours), _last_digit(degrees)
        middle = (ra + wide / 2) % 360, min(90, abs(dec) + high / 2) * (1 if sign == "+" else -1)
        if is_b1950:
            moved = np.transpose(B1950.to_icrs(*np.transpose([position, middle])))
            position, middle = map(tuple, moved.tolist())
        cell_deg = math.hypot(wide * math.cos(math.radians(dec)), high)
        names.append(IauName(match[0], position, middle, cell_deg))
    return names


def _last_digit(digits: str) -> float:
    """Return what the last digit is worth, in hours or degrees."""
    whole, _, decimals = digits.partition(".")
    return 0.1 ** len(decimals) / (60 if len(whole) == 4 else 3600)
