"""Find, without reading records, the few rows that may be another shard's too."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.schema import SURVEY
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices
from cosfiredb.sky.crossmatch import FARTHEST_BEAMS, USUAL_BEAM_ARCSEC, chord
from cosfiredb.sky.geometry import unit_vectors
from cosfiredb.storage import MISSING, OBJECT_ID, RowSet
from cosfiredb.union.shards import Shard
from cosfiredb.union.snapshot import UnionSnapshot

_LEAST_CUBE_DEG = 0.25
_CUBES_A_SIDE = 1 << 10
_STRIDES = np.array([_CUBES_A_SIDE**2, _CUBES_A_SIDE, 1])
_TOUCHING = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ _STRIDES


def _rows(shard: Shard, survey: str) -> RowSet:
    view = shard.view
    if len(view.manifest.surveys) > 1:
        return view.grouped(Selection(view, {"survey": survey}).addresses())
    live = (own.alive(np.arange(len(own))) for own in view.segments)
    return view.grouped(np.concatenate([*map(np.add, view.first_addresses, live)]))


def _hashes_and_reach(shard: Shard, survey: str) -> tuple[Any, float]:
    """Return a survey's key hashes, and how many degrees from a source its twin may lie."""
    row_set, beam = _rows(shard, survey), USUAL_BEAM_ARCSEC
    if (column := shard.columns.get("beam_arcsec")) and column.kind != "text":
        beam = float(np.fmax.reduce(row_set.floats(column), initial=beam))
    return row_set.hashes(), FARTHEST_BEAMS * beam / 3600


def _points(row_set: RowSet, side: float) -> tuple[Indices, Any, Indices]:
    """Return the rows that have a position, their unit vectors, and the cubes that hold those."""
    ra, dec = row_set.coordinates()
    known = np.isfinite(ra + dec)
    points = unit_vectors(ra[known], dec[known])
    return row_set.addresses[known], points, np.floor(points / side).astype(np.int64) @ _STRIDES


def _footprint(shard: Shard, survey: str, side: float) -> Indices:
    """Return the cubes that hold a survey's sources, and those that touch them."""
    cubes = np.unique(_points(_rows(shard, survey), side)[2])
    return np.unique(cubes[:, None] + _TOUCHING)


def _candidates(
    shard: Shard, survey: str, side: float, cubes: Indices, hashes: Any
) -> tuple[Indices, Indices, Any]:
    """Return the rows that have some hashes; and those in some cubes, with their unit vectors."""
    row_set = _rows(shard, survey)
    named = row_set.addresses[np.isin(row_set.hashes(), hashes)]
    addresses, points, own = _points(row_set, side)
    is_inside = np.isin(own, cubes)
    return named, addresses[is_inside], points[is_inside]


def _repeated(each: list[Any]) -> Any:
    values = np.sort(np.concatenate(each))
    return np.unique(values[1:][values[1:] == values[:-1]])


def _crowded(points: Any, shards: Indices, reach_deg: float) -> Indices:
    """Return which points have one of another shard within reach."""
    if not len(points):
        return np.empty(0, np.int64)
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(chord(reach_deg), output_type="ndarray")
    return np.unique(pairs[shards[pairs[:, 0]] != shards[pairs[:, 1]]])


def _in_galaxies(shard: Shard, survey: str, ids: pa.Array) -> Indices:
    row_set, column = _rows(shard, survey), shard.columns.get(OBJECT_ID)
    if column is None or column.kind != "text":
        return row_set.addresses[:0]
    return np.asarray(row_set.addresses[pc.is_in(row_set.read(column), ids).to_numpy(False)])


def rows_in_galaxies(view: UnionSnapshot, survey: str, ids: pa.Array) -> Indices:
    """Return a survey's rows whose galaxy has one of some ids."""
    return _from_holders(view, _in_galaxies, survey, ids)


def _with_ids(shard: Shard, survey: str, ids: pa.Array) -> Indices:
    addresses = shard.original.locate(ids, survey, missing_ok=True)
    return np.asarray(addresses[addresses != MISSING])


def rows_with_ids(view: UnionSnapshot, survey: str, ids: pa.Array) -> Indices:
    """Return every shard's rows that have some ids in a survey."""
    return _from_holders(view, _with_ids, survey, ids)


def _with_qualifiers(shard: Shard, survey: str) -> Indices:
    view = shard.view
    live = (own.alive(own.namesakes[1].astype(np.int64)) for own in view.segments)
    addresses = np.concatenate([*map(np.add, view.first_addresses, live)])
    return np.asarray(addresses[view.grouped(addresses).texts(SURVEY) == survey])


def rows_with_qualifiers(view: UnionSnapshot, survey: str) -> Indices:
    """Return a survey's rows that have ids like ``7@J1019+29``."""
    return _from_holders(view, _with_qualifiers, survey)


def _from_holders(
    view: UnionSnapshot, find: Callable[..., Indices], survey: str, *arguments: Any
) -> Indices:
    numbers = holders(view, survey)
    found = map(np.add, view.gather(numbers, find, survey, *arguments), view.shifts[numbers])
    return np.concatenate([np.empty(0, np.int64), *found])


def holders(view: UnionSnapshot, survey: str) -> list[int]:
    return [number for number, own in enumerate(view.shards) if survey in own.manifest.surveys]


def shared_surveys(view: UnionSnapshot) -> list[str]:
    counts = Counter(name for shard in view.shards for name in shard.manifest.surveys)
    return [name for name, count in counts.items() if count > 1]


def suspects(view: UnionSnapshot, survey: str) -> Indices:
    """Return a survey's rows that share an id with a row of another shard, or lie near one.

    Positions are compared only in the parts of the sky that several shards cover.
    """
    numbers = holders(view, survey)
    hashes, reaches = zip(*view.gather(numbers, _hashes_and_reach, survey), strict=True)
    side = chord(max(_LEAST_CUBE_DEG, *reaches))
    cubes = _repeated(view.gather(numbers, _footprint, survey, side))
    twice = _repeated(list(hashes))
    if not len(cubes) and not len(twice):
        return np.empty(0, np.int64)
    found = view.gather(numbers, _candidates, survey, side, cubes, twice)
    named, inside = (
        np.concatenate(
            [own[part] + view.shifts[at] for at, own in zip(numbers, found, strict=True)]
        )
        for part in (0, 1)
    )
    points = np.concatenate([own[2] for own in found])
    return np.union1d(named, inside[_crowded(points, view.shard_of(inside), max(reaches))])
