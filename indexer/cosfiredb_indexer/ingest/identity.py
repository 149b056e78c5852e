"""Which record a source is, when its id alone cannot say.

Source finders number every field's sources from 0, and every epoch's folder holds the same file
names. So two sources are one only if they share an id and also a position (rows cut from mosaics)
or pixels (cutouts). A source whose id belongs to another is stored as ``id@qualifier``, where the
qualifier comes from its position or pixels, so that a second run finds it there.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cosfiredb_indexer.ingest.sources import Source
from cosfiredb_indexer.ingest.writer import Writer

SAME_PLACE_DEG = 3 / 3600

# Each record says where it came from, in these hidden columns.
FIT, IMAGE, CATALOGUE, CONTENT = PROVENANCE = ("_fit", "_image", "_catalogue", "_content")


class Record(NamedTuple):
    """What is known of a stored source. Its provenance is None if it was added from Python."""

    ra: float | None
    dec: float | None
    fit: int | None
    image: int | None
    catalogue: int | None
    content: int | None

    @property
    def rank(self) -> tuple[float, int, int]:
        """Of two cuts of one source, the one of higher rank is kept."""
        return math.inf if self.fit is None else self.fit, self.image or 0, self.catalogue or 0


def _field(ra: float, dec: float) -> str:
    return _field_name(int(ra * 4 // 1) % 1440, dec < 0, int(abs(dec)))


@lru_cache(1024)
def _field_name(minutes: int, is_south: bool, degrees: int) -> str:
    return f"J{minutes // 60:02}{minutes % 60:02}{'-' if is_south else '+'}{degrees:02}"


def cutout_name(source_id: str, image_digest: int) -> str:
    return f"{source_id}@{image_digest >> 20:08x}"


def _names(source: Source) -> tuple[str, ...]:
    """Return the ids that a source may be stored under, the one it would choose first."""
    if source.is_cutout:
        return source.id, cutout_name(source.id, source.image.digest)
    ra, dec = source.target.ra, source.target.dec
    assert ra is not None and dec is not None
    own = _field(ra, dec)
    found: tuple[str, ...] = source.id, f"{source.id}@{own}"
    along = SAME_PLACE_DEG / max(math.cos(math.radians(dec)), 0.004)
    if (ra + along) % 0.25 < 2 * along or (dec + SAME_PLACE_DEG) % 1 < 2 * SAME_PLACE_DEG:
        # Another catalogue may have put it just across the edge.
        around = itertools.product((-along, along), (-SAME_PLACE_DEG, SAME_PLACE_DEG))
        others = {_field(ra + east, dec + north) for east, north in around} - {own}
        found += tuple(f"{source.id}@{field}" for field in sorted(others))
    return found


def last_name(source: Source) -> str:
    """Return the id for a source whose other names are all taken."""
    if source.is_cutout:
        return f"{source.id}@{source.image.digest:013x}"
    return f"{source.id}@{source.target.ra:.4f}{source.target.dec:+.4f}"


def is_same(source: Source, record: Record) -> bool:
    if source.is_cutout:
        return record.image == source.image.digest
    ra, dec = source.target.ra, source.target.dec
    if ra is None or dec is None or record.ra is None or record.dec is None:
        return False
    east = ((ra - record.ra + 180) % 360 - 180) * math.cos(math.radians(dec))
    return math.hypot(east, dec - record.dec) <= SAME_PLACE_DEG


def fetch(writer: Writer, ids: Iterable[str]) -> dict[str, Record]:
    """Return the records that exist among these."""
    columns = ("ra", "dec", *PROVENANCE)
    found = writer.lookup(list(ids), columns)
    if not len(found):
        return {}
    values = zip(*(found[name].to_pylist() for name in columns), strict=True)
    return dict(zip(found["id"].to_pylist(), map(Record._make, values), strict=True))


class Names:
    """The records that stand under the names of some sources."""

    def __init__(self, writer: Writer, sources: Sequence[Source]) -> None:
        self._sources = sources
        for source in sources:
            source.names = source.names or _names(source)
        self._names = [source.names for source in sources]
        self.records = fetch(writer, itertools.chain.from_iterable(self._names))
        contested = [
            place
            for place, own in enumerate(self._names)
            if not self.records.keys().isdisjoint(own) and not self.held(place)
        ]
        for place in contested:
            self._names[place] = (*self._names[place], last_name(sources[place]))
        self.records |= fetch(writer, (self._names[place][-1] for place in contested))

    def held(self, place: int) -> str | None:
        """Return the id under which this source is already stored."""
        for name in self._names[place]:
            if name in self.records and is_same(self._sources[place], self.records[name]):
                return name
        return None

    def free(self, place: int, leaving: set[str]) -> str:
        """Return an id for a new source. Those of records that are leaving count as free."""
        for name in self._names[place][:2]:
            if name not in self.records or name in leaving:
                return name
        return last_name(self._sources[place])
