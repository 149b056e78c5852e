"""A catalogue's rows, to be cut from mosaics."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.columns.coverage import PER_CENT
from cosfiredb.ranges import Indices
from cosfiredb.sky.crossmatch import possible_pairs
from cosfiredb.sky.geometry import Degrees, separation_deg
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.inputs.sources import (
    NO_IMAGE,
    Edition,
    Input,
    Sources,
    row_digests,
    with_column,
)
from cosfiredb_indexer.ingest.inputs.spool import REPEAT_SUFFIX, ROW_NUMBER, Cones, Spool, positions
from cosfiredb_indexer.ingest.summary import Summary

CLOSENESS_STEPS = PER_CENT

_ROWS_AT_ONCE = 1024  # that are measured against every mosaic around them


def closeness(apart_deg: ArrayLike) -> NDArray[np.int32]:
    """Score distances from a mosaic's centre, in steps of 18 arcseconds. The nearer, the higher."""
    return np.asarray(CLOSENESS_STEPS - 1 - 200 * np.asarray(apart_deg)).astype(np.int32)


def ranked_choices(
    images: Sequence[ImageFile], ra: Degrees, dec: Degrees
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the ``choices`` and ``closeness`` of `Sources`, for positions among some mosaics."""
    cones = np.array([(i.cone.ra_deg, i.cone.dec_deg, i.cone.radius_deg) for i in images]).T
    centres = np.array([(i.standing.ra_deg, i.standing.dec_deg) for i in images]).T
    ra, dec = ra[:, None], dec[:, None]
    is_inside = separation_deg(cones[0], cones[1], ra, dec) <= cones[2] + 1e-9
    near = np.where(is_inside, closeness(separation_deg(centres[0], centres[1], ra, dec)), 0)
    order = np.argsort(-near, axis=1, kind="stable")[:, : is_inside.sum(axis=1).max(initial=1)]
    ranked = np.take_along_axis(near, order, axis=1)
    return np.where(ranked > 0, order, NO_IMAGE).astype(np.int32), ranked


class MosaicInput(Input):
    """The rows of a catalogue that may lie on some mosaics, each once.

    They come mosaic by mosaic, from south to north, so that a batch reads neighbouring pixels.
    """

    has_own_cutouts = False

    def __init__(
        self, edition: Edition, spool: Spool, mosaics: Sequence[ImageFile], summary: Summary
    ) -> None:
        # Orders that owe nothing to names, so that the database does not either.
        ranked = sorted(mosaics, key=lambda image: image.standing, reverse=True)
        super().__init__(edition, ranked)
        self.take_limits_of(spool)
        self._spool = spool
        self._cones = Cones([image.cone for image in ranked])
        best, homes = np.zeros((2, spool.count), np.int32)
        found = {}
        for at in sorted(range(len(ranked)), key=lambda at: ranked[at].cone.dec_deg):
            cone = ranked[at].cone
            rows, ra, dec = spool.within(cone)
            near = closeness(separation_deg(cone.ra_deg, cone.dec_deg, ra, dec))
            better = near > best[rows]
            best[rows[better]], homes[rows[better]] = near[better], at
            found[at] = rows[better]
        own = [rows[homes[rows] == at] for at, rows in found.items()]
        self._rows: Indices = np.concatenate([np.empty(0, np.int64), *own])
        self._homes = homes
        self._ids: dict[int, str] = {}
        summary.outside += spool.count - len(self._rows)
        if spool.repeats:
            self._drop_earlier_versions(summary)

    def __len__(self) -> int:
        return len(self._rows)

    def positions(self) -> tuple[Degrees, Degrees]:
        return positions(self._spool.take(self._rows, ["ra", "dec"]))

    def read(self, numbers: Indices) -> Sources:
        in_spool = self._rows[numbers]
        rows = self._spool.take(in_spool)
        if self._ids:
            ids = map(self._ids.get, in_spool.tolist(), rows["id"].to_pylist())
            rows = with_column(rows, "id", list(ids))
        contents, homes, (ra, dec) = row_digests(rows), self._homes[in_spool], positions(rows)
        edges = {*range(0, len(rows), _ROWS_AT_ONCE), *np.flatnonzero(np.diff(homes)) + 1}
        parts = []
        for start, stop in itertools.pairwise([*sorted(edges), len(rows)]):
            own = slice(start, stop)
            choices = self._choices(homes[start], ra[own], dec[own])
            is_centred = np.zeros(stop - start, bool)
            parts.append(Sources(numbers[own], rows[own], contents[own], *choices, is_centred))
        return Sources.joined(parts)._replace(rows=rows)

    def _choices(
        self, home: int, ra: Degrees, dec: Degrees
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        around = np.array(self._cones.touching(self.images[home].cone), np.int32)
        choices, near = ranked_choices([self.images[at] for at in around], ra, dec)
        return np.where(choices == NO_IMAGE, NO_IMAGE, around[choices]), near

    def _drop_earlier_versions(self, summary: Summary) -> None:
        """Of two rows that measure one source under one name, keep the later.

        Rows that repeat a position to the last digit are parts of a source, and all stay.
        """
        repeats = np.flatnonzero(np.isin(self._rows, self._spool.repeats))
        if not len(repeats):
            return
        found = self.sightings(self.read(repeats))
        sources = self.read(self.near(found.ra_deg, found.dec_deg, found.reach_deg()))
        seen, in_spool = self.sightings(sources), self._rows[sources.numbers]
        names = np.array([re.sub(REPEAT_SUFFIX, "", name) for name in seen.ids], object)
        first, second, *_ = possible_pairs(seen, seen)
        is_version = (in_spool[first] < in_spool[second]) & (names[first] == names[second])
        is_version &= (seen.ra_deg[first] != seen.ra_deg[second]) | (
            seen.dec_deg[first] != seen.dec_deg[second]
        )
        first, second = first[is_version], second[is_version]
        for at in np.argsort(-in_spool[first]):  # The last to write is the earliest row.
            self._ids[int(in_spool[second[at]])] = seen.ids[first[at]]
        for row in sources.rows.take(np.unique(first)).to_pylist():
            reason = "a later row has the same id at the same place, and is used instead"
            summary.reject(self._spool.path, row[ROW_NUMBER], row["id"], reason)
        self._rows = np.delete(self._rows, sources.numbers[first])
        del self._tree
