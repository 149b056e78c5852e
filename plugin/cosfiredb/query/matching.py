"""Find the stored sources that the rows of a user's table mean.

Positions come before ids, because ids shift when a source finder is run again.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.schema import SURVEY, widen
from cosfiredb.columns.tables import Given
from cosfiredb.errors import QueryError
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.crossmatch import (
    FARTHEST_BEAMS,
    Sightings,
    given_name,
    one_to_one,
    possible_pairs,
)
from cosfiredb.sky.geometry import separation_deg
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet, addresses_around

# A table may give the position of a named galaxy's host, far from the radio centroid.
SAME_NAME_WITHIN_ARCSEC = 600


class TableRows(NamedTuple):
    """A user's rows. An id is empty if there is none, and a survey unless the database has it."""

    sightings: Sightings
    surveys: NDArray[np.object_]

    @classmethod
    def of(cls, view: ReadSnapshot, columns: dict[str, Given]) -> "TableRows":
        has_positions = {"ra", "dec"} <= columns.keys()
        if not has_positions and "id" not in columns:
            raise QueryError("The table has no id and no ra and dec. Give it either.")
        count = len(next(iter(columns.values())).values)

        def texts(name: str) -> Any:
            if name not in columns:
                return np.full(count, "", object)
            return widen(columns[name].values, "text").fill_null("").to_numpy(False)

        ra = dec = unknown = np.full(count, np.nan)
        if has_positions:
            ra, dec = (columns[name].values.to_numpy(False) for name in ("ra", "dec"))
            ra = np.where(np.isfinite(dec), ra, np.nan)
        surveys = texts("survey")
        surveys = np.where(np.isin(surveys, list(view.manifest.surveys)), surveys, "")
        return cls(Sightings(texts("id"), ra, dec, unknown, unknown), surveys)

    def take(self, which: Indices | Mask) -> "TableRows":
        return TableRows(self.sightings.take(which), self.surveys[which])

    def may_be_in(self, survey: str) -> Mask:
        allowed: Mask = (self.surveys == survey) | (self.surveys == "")
        return allowed


def equal_ids(view: ReadSnapshot, rows: TableRows) -> tuple[Indices, Indices, NDArray[Any]]:
    """Return the rows and addresses that share an id, and how many arcsec apart they lie."""
    ids, found = pa.array(rows.sightings.ids, pa.string()), [np.empty((2, 0), np.int64)]
    for survey, addresses in chain(view.find_everywhere(ids), view.find_prefixed(ids)):
        own = np.flatnonzero((addresses != MISSING) & rows.may_be_in(survey))
        found.append(np.stack([own, addresses[own]]))
    named, addresses = np.hstack(found)
    ra, dec = rows.sightings.ra_deg[named], rows.sightings.dec_deg[named]
    return named, addresses, 3600 * separation_deg(ra, dec, *view.split(addresses).coordinates())


def _sightings(row_set: RowSet) -> Sightings:
    columns = row_set.view.columns
    beams, sizes = (
        row_set.floats(columns[name]).astype(np.float64)
        if name in columns and columns[name].kind != "text"
        else np.full(len(row_set), np.nan)
        for name in ("beam_arcsec", "size_arcsec")
    )
    return Sightings(row_set.texts(columns["id"]), *row_set.coordinates(), beams, sizes)


def _same_sources(view: ReadSnapshot, rows: TableRows, by_id: Indices) -> Indices:
    """Return each row's address by the cross-match rule, or ``MISSING``.

    If several surveys hold the source, the one with the row's id is taken, or else the nearest.
    """
    own = rows.sightings
    near = np.union1d(addresses_around(view, own.ra_deg, own.dec_deg, own.reach_deg()), by_id)
    surveys = view.split(near).texts(SURVEY)
    found, least = np.full(len(own.ids), MISSING), np.full(len(own.ids), np.inf)
    for survey in view.manifest.surveys:
        allowed, stored = np.flatnonzero(rows.may_be_in(survey)), near[surveys == survey]
        pairs = one_to_one(possible_pairs(own.take(allowed), _sightings(view.split(stored))))
        row, cost = allowed[pairs.first], pairs.cost - FARTHEST_BEAMS * pairs.is_namesake
        better = cost < least[row]
        found[row[better]], least[row[better]] = stored[pairs.second[better]], cost[better]
    return found


def match_rows(
    view: ReadSnapshot, rows: TableRows, radius_arcsec: float
) -> tuple[Indices, Indices]:
    """Return rows, in order, and the addresses of their sources. See `Database.match`."""
    named, by_id, apart_arcsec = equal_ids(view, rows)
    found = _same_sources(view, rows, by_id)
    is_open, is_far = found[named] == MISSING, apart_arcsec > radius_arcsec
    confirmed = named[found[named] == by_id]
    have_shifted = (is_far & ~is_open & ~np.isin(named, confirmed)).any()
    is_name = np.array([not given_name(id_).isdigit() for id_ in rows.sightings.ids[named]], bool)
    is_same_name = is_name & (apart_arcsec <= SAME_NAME_WITHIN_ARCSEC) & (not have_shifted)
    keep = is_open & (~is_far | is_same_name)
    placed = np.flatnonzero(found != MISSING)
    matched, addresses = np.r_[placed, named[keep]], np.r_[found[placed], by_id[keep]]
    order = matched.argsort(kind="stable")
    return matched[order], addresses[order]
