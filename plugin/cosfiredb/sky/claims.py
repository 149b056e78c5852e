"""The id that a source is stored under, when the one that it came with may be another's.

Source finders number every field's sources from 0, and every epoch's folder holds the same file
names. A source whose id is taken is stored as ``id@qualifier``, where the qualifier names its patch
of sky or, for a cutout, its pixels.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple


class Claim(NamedTuple):
    """A source that wants an id. ``pixels`` is the digest of its own cutout, or 0."""

    name: str
    ra_deg: float
    dec_deg: float
    pixels: int

    def ids(self) -> Iterator[str]:
        """Yield the ids that it may have, the best first."""
        yield self.name
        if self.pixels or math.isnan(self.ra_deg):
            yield f"{self.name}@{self.pixels >> 20:08x}"
            last = f"{self.name}@{self.pixels:013x}"
        else:
            hours, minutes = divmod(int(self.ra_deg * 4) % 1440, 60)
            sign = "-" if self.dec_deg < 0 else "+"
            yield f"{self.name}@J{hours:02}{minutes:02}{sign}{int(abs(self.dec_deg)):02}"
            last = f"{self.name}@{self.ra_deg:.4f}{self.dec_deg:+.4f}"
        yield last
        yield from (f"{last}~{number}" for number in itertools.count(2))
