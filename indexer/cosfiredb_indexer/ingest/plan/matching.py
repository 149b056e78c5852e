"""Which stored source, if any, each arriving one is.

Rows that are cut from mosaics follow the rule of `cosfiredb.sky.crossmatch`. Two cutouts of one
place may be two epochs or two telescopes, so they are one source only if they also have the same
pixels, or one is a new version of the other.
"""

import itertools
from collections.abc import Set
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.claims import Claim
from cosfiredb.sky.crossmatch import Pairs, Sightings, given_name, one_to_one, possible_pairs
from cosfiredb.storage import BY_USER
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.encode.cutting import PER_CENT
from cosfiredb_indexer.ingest.plan.records import Record, Survey, as_records, sightings_of

_CERTAIN = -9.0  # the cost of a pair that no other can beat
_REMOVED = 0.01  # what a removed source costs more than a stored one


class Arriving(NamedTuple):
    """What identifies some arriving sources.

    Attributes
    ----------
    contents
        The digests of their rows.
    pixels
        The digest of each one's own cutout, or 0 if it has none.
    is_whole_file
        Whether its pixels say which source it is, wherever it is said to lie.
    lineages
        Those of their catalogues.
    """

    sightings: Sightings
    contents: Indices
    pixels: Indices
    is_whole_file: Mask
    lineages: Indices

    def claim(self, at: int) -> Claim:
        seen = self.sightings
        return Claim(seen.ids[at], seen.ra_deg[at], seen.dec_deg[at], int(self.pixels[at]))


class Match(NamedTuple):
    """``is_certain`` says that the record has this very row, so that no other row can be nearer."""

    record: Record
    is_certain: bool


def match(
    survey: Survey,
    arriving: Arriving,
    *,
    overwritten: Set[int] = frozenset(),
    by_name: bool = False,
) -> dict[int, Match]:
    """Return the record of each arriving source that has one, by the source's index.

    Parameters
    ----------
    overwritten
        The digests of cutouts whose files now hold other pixels.
    by_name
        Whether a cutout is a new version of any that has its name and place.
    """
    owners, ids = _known_ids(arriving)
    records = survey.candidates(arriving.sightings, ids)
    if not len(records):
        return {}
    pairs = _certain_pairs(arriving, records, owners, ids)
    open_sources = np.setdiff1d(np.arange(len(arriving.pixels)), pairs.first)
    open_records = np.setdiff1d(np.arange(len(records)), pairs.second)
    near = possible_pairs(
        arriving.sightings.take(open_sources), sightings_of(records).take(open_records)
    )
    near = near._replace(first=open_sources[near.first], second=open_records[near.second])
    near = near.take(_may_be_versions(near, arriving, records, overwritten, by_name))
    pairs = Pairs._make(map(np.concatenate, zip(pairs, near, strict=True)))
    is_removed = records[BY_USER].is_valid().to_numpy()[pairs.second]
    pairs = one_to_one(pairs._replace(cost=pairs.cost + _REMOVED * is_removed))
    found = map(Match, as_records(records.take(pairs.second)), pairs.cost < _CERTAIN / 2)
    return dict(zip(pairs.first.tolist(), found, strict=True))


def _known_ids(arriving: Arriving) -> tuple[Indices, list[str]]:
    """Return the ids under which sources can be found without a position, and whose each is."""
    owners, ids = list(range(len(arriving.pixels))), arriving.sightings.ids.tolist()
    for at in np.flatnonzero(arriving.is_whole_file).tolist():
        claim = arriving.claim(at)._replace(name=given_name(ids[at]))
        others = [name for name in itertools.islice(claim.ids(), 3) if name != ids[at]]
        owners += [at] * len(others)
        ids += others
    return np.array(owners, np.int64), ids


def _integers(records: pa.Table, name: str, which: Indices) -> Indices:
    return np.asarray(records[name].fill_null(-1).to_numpy()[which])


def _certain_pairs(arriving: Arriving, records: pa.Table, owners: Indices, ids: list[str]) -> Pairs:
    """Pair the sources that have a record's name, and also its row or its pixels."""
    named = pa.table({"id": pa.array(ids, pa.string()), "first": owners})
    stored = pa.table({"id": records["id"], "second": np.arange(len(records))})
    both = named.join(stored, "id", join_type="inner", use_threads=False)
    first, second = both["first"].to_numpy(), both["second"].to_numpy()
    is_same = arriving.contents[first] == _integers(records, columns.CONTENT, second)
    has_its_pixels = arriving.pixels[first] == _integers(records, columns.IMAGE, second)
    is_same |= has_its_pixels & arriving.is_whole_file[first]
    pairs = Pairs(first, second, np.full(len(first), _CERTAIN), np.ones(len(first), bool))
    return pairs.take(is_same)


def _may_be_versions(
    pairs: Pairs, arriving: Arriving, records: pa.Table, overwritten: Set[int], by_name: bool
) -> Mask:
    """Say which pairs at one place are not two observations that should both be kept."""
    names = (columns.FIT, columns.IMAGE, columns.CATALOGUE)
    fit, image, owner = (_integers(records, name, pairs.second) for name in names)
    pixels, lineage = arriving.pixels[pairs.first], arriving.lineages[pairs.first]
    is_cutout, was_cutout = pixels != 0, fit % PER_CENT == 0
    is_overwritten = np.array([own in overwritten for own in image.tolist()], bool)
    is_relisted = pairs.is_namesake & (by_name | ((lineage != 0) & (lineage == owner)))
    is_version = (pixels == image) | is_overwritten | is_relisted
    is_same = np.where(is_cutout & was_cutout, is_version, pairs.is_namesake)
    return np.asarray(is_same | ~(is_cutout | was_cutout))
