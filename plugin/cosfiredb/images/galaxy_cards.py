"""The cards in which an exported cutout says which galaxy it shows.

With them a search cuts the galaxy as ingest did, and need not guess which components are its own.
"""

import math
from collections.abc import Sequence

import numpy as np

from cosfiredb.images.cutout import Cutout
from cosfiredb.images.sky_image import WHOLE_MAP_PX, SkyImage

MAKER = "cosfiredb cutouts"

_MOST_MEMBERS = 999
_OF_GALAXY = {"GALRA": "[deg] ICRS RA", "GALDEC": "[deg] ICRS Dec", "GALSIZE": "[arcsec] Size"}
_OF_MEMBER = dict(zip(("MRA", "MDEC", "MSIZE"), _OF_GALAXY.values(), strict=True))


def galaxy_cards(
    galaxy: Sequence[float], members: Sequence[Sequence[float]]
) -> list[tuple[str, float, str]]:
    """Return cards for the RA, Dec and size of a galaxy and of its components, but for NaN."""
    pairs = zip(_OF_GALAXY.items(), galaxy, strict=True)
    cards = [(key, value, f"{meaning} of the galaxy") for (key, meaning), value in pairs]
    for number, member in enumerate(members[:_MOST_MEMBERS], 1):
        pairs = zip(_OF_MEMBER.items(), member, strict=True)
        cards += [(f"{key}{number}", own, f"{what} of a component") for (key, what), own in pairs]
    return [card for card in cards if math.isfinite(card[1])]


def whole_or_galaxy(image: SkyImage, size_arcsec: float | None) -> Cutout:
    """Return an image as one source: the galaxy that its cards name, or else its middle."""
    header = image.header
    if header.get("CREATOR") != MAKER:
        return image.whole(size_arcsec=size_arcsec)

    def numbers(keys: Sequence[str]) -> list[float]:
        return [own if isinstance(own, float | int) else math.nan for own in map(header.get, keys)]

    ra, dec, size = numbers([*_OF_GALAXY])
    size_arcsec = size_arcsec or size
    x, y = map(float, image.to_pixels(ra, dec)) if image.projection else (math.nan, math.nan)
    if not image.contains(x, y):
        return image.whole(size_arcsec=size_arcsec)
    listed = [n for n in range(1, _MOST_MEMBERS + 1) if f"MRA{n}" in header]
    rows = np.array([numbers([f"{key}{n}" for key in _OF_MEMBER]) for n in listed]).reshape(-1, 3)
    sizes = np.where(np.isfinite(rows[:, 2]) & (rows[:, 2] > 0), rows[:, 2], np.nan)
    members = np.column_stack([*image.to_pixels(rows[:, 0], rows[:, 1]), sizes])
    members = members[image.contains(members[:, 0], members[:, 1])]
    side = min(max(image.shape), WHOLE_MAP_PX)
    return image.cut(x, y, side, size_arcsec=size_arcsec, members=members if len(members) else None)
