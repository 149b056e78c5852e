"""Which rows of several shards are one source, and whose values win: the rules of a merge.

docs/updating.md states them. Here they work on arrays, and write nothing.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.coverage import PER_CENT
from cosfiredb.images.stamps import digest
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.claims import Claim
from cosfiredb.sky.crossmatch import Pairs, Sightings, given_name, one_to_one, possible_pairs
from cosfiredb.storage import GIVEN, N_COMPONENTS, RowSet

_MEASURES = ("ra", "dec", "beam_arcsec", "size_arcsec")
_DIGESTS = ("_fit", "_image", "_catalogue", "_content", GIVEN, N_COMPONENTS)
_UNKNOWN = -1
_CERTAIN = -9.0  # the cost of a pair that no other can beat


class Identities(NamedTuple):
    """What tells some rows of one survey apart. Ingestion notes all but the first in a record."""

    sightings: Sightings
    fit: Indices
    image: Indices
    catalogue: Indices
    content: Indices
    given: Indices
    n_components: Indices

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Identities":
        def numbers(name: str, type_: pa.DataType, null: float) -> NDArray[Any]:
            values = columns.get(name)
            if values is None or values.type == pa.string():
                values = pa.nulls(len(columns["id"]))
            return np.array(values.cast(type_, safe=False).fill_null(null))

        measures = [numbers(name, pa.float64(), np.nan) for name in _MEASURES]
        digests = [numbers(name, pa.int64(), _UNKNOWN) for name in _DIGESTS]
        return cls(Sightings(np.array(columns["id"], object), *measures), *digests)

    @classmethod
    def read(cls, row_set: RowSet) -> "Identities":
        """Read stored rows. One with neither an image nor a position is known by its code."""
        own = cls.of(row_set.read_named(["id", *_MEASURES, *_DIGESTS]))
        bare = np.flatnonzero((own.image == _UNKNOWN) & np.isnan(own.sightings.ra_deg))
        codes = row_set.view.split(row_set.addresses[bare]).codes()
        own.image[bare] = [digest(code.tobytes()) for code in codes]
        return own

    def take(self, rows: Indices, cuts: Indices | None = None) -> "Identities":
        """Return some rows, perhaps with the pixels of some others."""
        cuts = rows if cuts is None else cuts
        seen = self.sightings.take(rows)._replace(beam_arcsec=self.sightings.beam_arcsec[cuts])
        of_rows = (values[rows] for values in (self.catalogue, self.content, self.given))
        fit, image, count = self.fit[cuts], self.image[cuts], self.n_components[cuts]
        return Identities._make([seen, fit, image, *of_rows, count])

    @property
    def is_cutout(self) -> Mask:
        return np.asarray((self.fit % PER_CENT == 0) | np.isnan(self.sightings.ra_deg))

    def claim(self, at: int) -> Claim:
        seen = self.sightings
        has_pixels = self.fit[at] % PER_CENT == 0 or np.isnan(seen.ra_deg[at])
        pixels = int(self.image[at]) if has_pixels else 0
        return Claim(given_name(seen.ids[at]), seen.ra_deg[at], seen.dec_deg[at], pixels)


def _certain_pairs(new: Identities, held: Identities) -> Pairs:
    """Pair the rows that have one name, and also one catalogue row or one whole file."""

    def joined(column: str, is_usable: Mask) -> Indices:
        tables = [
            pa.table({"name": pa.array(map(given_name, own.sightings.ids), pa.string())})
            .append_column("digest", pa.array(getattr(own, column)))
            .append_column(side, pa.array(np.arange(len(own.fit))))
            for side, own in (("first", new), ("second", held))
        ]
        both = tables[0].filter(is_usable).join(tables[1], ["name", "digest"], join_type="inner")
        return np.array([both["first"], both["second"]], np.int64)

    is_whole_file = np.isnan(new.sightings.ra_deg) | (new.is_cutout & (new.catalogue == 0))
    found = [joined("content", new.content != _UNKNOWN), joined("image", is_whole_file)]
    first, second = np.unique(np.hstack(found), axis=1)
    return Pairs(first, second, np.full(len(first), _CERTAIN), np.ones(len(first), bool))


def same_sources(new: Identities, held: Identities) -> Pairs:
    """Pair new rows with the held sources that they are. Two cutouts may be two epochs."""
    near = possible_pairs(new.sightings, held.sightings)
    first, second = new.take(near.first), held.take(near.second)
    is_relisted = near.is_namesake & (first.catalogue > 0) & (first.catalogue == second.catalogue)
    is_same = np.where(
        first.is_cutout & second.is_cutout,
        (first.image == second.image) | is_relisted,
        near.is_namesake | ~(first.is_cutout | second.is_cutout),
    )
    both = zip(_certain_pairs(new, held), near.take(is_same), strict=True)
    return one_to_one(Pairs._make(map(np.concatenate, both)))


class Meeting(NamedTuple):
    """Rows of one shard that are sources of earlier shards, and which of their parts win."""

    shard: int
    new: Indices
    held: Indices
    takes_row: Mask
    takes_cut: Mask
    takes_code: Mask


def _what_wins(new: Identities, held: Identities, is_namesake: Mask) -> tuple[Mask, Mask, Mask]:
    are_ingested = (new.fit != _UNKNOWN) & (held.fit != _UNKNOWN)
    is_later = (new.given > held.given) & (new.content != held.content)
    is_better = (new.fit > held.fit) | ((new.fit == held.fit) & (new.given > held.given))
    takes_cut = are_ingested & np.where(
        is_namesake,
        np.where(new.image == held.image, is_later, is_better),
        new.fit // PER_CENT > held.fit // PER_CENT,
    )
    # A better cut of one row does not replace the code of a larger galaxy.
    has_no_fewer = new.n_components.clip(1) >= held.n_components.clip(1)
    return are_ingested & is_namesake & is_later, takes_cut, takes_cut & has_no_fewer


class Twins:
    """Goes through some rows of one survey, a shard at a time, as a merge would.

    Parameters
    ----------
    shards
        The number of each row's shard. It never falls.
    reserved
        The ids with a qualifier that any shard has, which no other source may be given.

    Attributes
    ----------
    firsts
        For each row, the first that is the same source.
    ids
        The id of each row's source.
    """

    def __init__(self, rows: Identities, shards: Indices, reserved: set[str]) -> None:
        self.firsts, self.ids = np.arange(len(shards)), rows.sightings.ids.copy()
        self.meetings: list[Meeting] = []
        row_from, cut_from, taken = self.firsts.copy(), self.firsts.copy(), set[str]()
        for shard in np.unique(shards).tolist():
            new = np.flatnonzero(shards == shard)
            held = np.unique(self.firsts[: new[0]])
            pairs = same_sources(rows.take(new), rows.take(row_from[held], cut_from[held]))
            met, held = new[pairs.first], held[pairs.second]
            sides = rows.take(met), rows.take(row_from[held], cut_from[held])
            meeting = Meeting(shard, met, held, *_what_wins(*sides, pairs.is_namesake))
            self.meetings.append(meeting)
            self.firsts[met], self.ids[met] = held, self.ids[held]
            row_from[held[meeting.takes_row]] = met[meeting.takes_row]
            cut_from[held[meeting.takes_cut]] = met[meeting.takes_cut]
            for at in np.delete(new, pairs.first).tolist():
                if self.ids[at] in taken:
                    free = (name for name in rows.claim(at).ids() if name not in reserved)
                    self.ids[at] = next(name for name in free if name not in taken)
                taken.add(self.ids[at])
