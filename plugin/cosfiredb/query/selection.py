"""Which rows of a view a query may return: its filter, its regions and its exclusions."""

import copy
import math
from collections.abc import Iterator, Mapping, Set
from functools import partial
from typing import Any, TypedDict

import numpy as np

from cosfiredb.columns.tables import key_texts
from cosfiredb.errors import QueryError
from cosfiredb.images.moc_files import read_moc
from cosfiredb.parallel import share
from cosfiredb.query.exclusion import KnownObjects
from cosfiredb.query.filters.evaluation import VAGUE, Sieve, nothing, passing, sieve
from cosfiredb.query.filters.expressions import ColumnRef, Condition, Constant, Logic, Node, fields
from cosfiredb.query.filters.parser import parse_filter
from cosfiredb.query.filters.units import check_units
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.sky.regions import Box, Cone, GalacticLatitude, Region
from cosfiredb.storage import ReadSnapshot, RowSet, addresses_in

# Past this share of a segment, reading it in order is quicker than picking rows out of it.
SPARSE = 0.05
EXCLUDE_RADIUS_ARCSEC = 10.0

_SLICE_ROWS = 1 << 19
_REGIONS: dict[str, Any] = {
    "cone": Cone.parse,
    "box": Box.parse,
    "moc": read_moc,
    "galactic_latitude": GalacticLatitude.parse,
}


class Filters(TypedDict, total=False):
    """The arguments that select sources. A source must pass all that are given.

    Attributes
    ----------
    where
        A SQL-like condition on any columns.
    cone
        (ra, dec, radius). Bare angles are degrees; text such as "2arcmin" works too.
    box
        (ra_min, ra_max, dec_min, dec_max). It crosses RA 0 if ra_min is the larger.
    moc
        A ``mocpy.MOC``, or the path or bytes of a MOC file.
    galactic_latitude
        The least \\|b\\| in degrees, or (least, greatest).
    survey
        One name or several.
    exclude, exclude_radius_arcsec
        Known objects to leave out: ids, or a table with ``id``, or ``ra`` and ``dec``, or both.
        A row takes the rest of its galaxy with it.
    """

    where: str | None
    cone: Any
    box: Any
    moc: Any
    galactic_latitude: Any
    survey: Any
    exclude: Any
    exclude_radius_arcsec: float | None


def number(name: str, value: Any) -> float:
    """Check an argument that must be a number of 0 or more."""
    try:
        if 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise QueryError(f"{name} is {value!r:.40}. Give a number of 0 or more.")


def _survey_condition(view: ReadSnapshot, survey: Any) -> Node | None:
    names = key_texts(survey, "survey").to_pylist()
    known = view.manifest.surveys
    if unknown := [name for name in names if name not in known]:
        raise QueryError(
            f"There is no survey {unknown[0]!r:.100}. "
            f"Choose from: {', '.join(map(repr, known)) or 'none yet'}."
        )
    if known.keys() <= set(names):
        return None
    if not names:
        return Logic("or", ())
    return Condition("in", (ColumnRef(view.columns["survey"]), *map(Constant, names)))


class Selection:
    def __init__(self, view: ReadSnapshot, filters: Mapping[str, Any]) -> None:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        given = {name: value for name, value in filters.items() if value is not None}
        self.view = view
        where = parse_filter(given["where"], view.columns) if "where" in given else None
        survey = _survey_condition(view, given["survey"]) if "survey" in given else None
        self._where = Logic("and", (where, survey)) if where and survey else where or survey
        if self._where is not None:
            check_units(self._where, list(view.manifest.surveys))
        self._regions: list[Region] = [
            parse(given[name]) for name, parse in _REGIONS.items() if name in given
        ]
        self._covers = [np.array(region.cover(), np.uint32).T for region in self._regions]
        self._known = None
        if "exclude" in given:
            radius = given.get("exclude_radius_arcsec", EXCLUDE_RADIUS_ARCSEC)
            radius = number("exclude_radius_arcsec", radius)
            self._known = KnownObjects(view, given["exclude"], radius)
        self.narrows = bool(self._where or self._regions)
        self.is_everything = not self.narrows and self._known is None

    @property
    def sole_condition(self) -> Node | None:
        """The condition on columns, unless a region narrows the rows too."""
        return None if self._regions else self._where

    def portable(self, elsewhere: Set[str]) -> tuple["Selection", bool]:
        """Return the tests that need only a row's own values, and whether those are all.

        The result has no view until `on` gives it one. It uses no column named in ``elsewhere``.
        """
        part = copy.copy(self)
        del part.view
        part._known = None
        if self._where and any(column.name in elsewhere for column in fields(self._where)):
            part._where, part.narrows = None, bool(self._regions)
        return part, self._known is None and part._where is self._where

    def on(self, view: ReadSnapshot) -> "Selection":
        """Return the same `portable` tests, for another view's rows."""
        selection = copy.copy(self)
        selection.view = view
        return selection

    def accepted(self, row_set: RowSet) -> Mask | None:
        """Test rows exactly. None means that all pass."""
        keep = None if (dead := row_set.dead()) is None else ~dead
        tests = [passing(self._where, row_set.read, len(row_set))] if self._where else []
        if self._regions:
            ra, dec = row_set.coordinates()
            tests += [region.contains(ra, dec) for region in self._regions]
        if self._known:
            tests.append(~self._known.matches(row_set))
        for test in tests:
            keep = test if keep is None else keep & test
        return keep

    def from_sky_index(self, index: int, *, at_most: float) -> Indices | None:
        """Return the rows in the cells of the smallest region, if they are few enough."""
        segment, found = self.view.segments[index], None
        most = at_most * len(segment)
        for starts, stops in map(segment.sky_spans, self._covers):
            if (count := (stops - starts).sum()) <= most:
                most, found = count, (starts, stops)
        return None if found is None else segment.sky_row_offsets(*found)

    def sieve(self, index: int) -> Sieve | None:
        return None if self._where is None else sieve(self._where, self.view.segments[index])

    def prefiltered(self, index: int) -> Indices:
        """Return all the rows of a segment that pass, and perhaps a few that do not."""
        segment = self.view.segments[index]
        in_region = self.from_sky_index(index, at_most=SPARSE if self._where else 1)
        if in_region is not None:
            return in_region
        if (where := self._where) is None:
            return np.arange(len(segment))
        rough = self.sieve(index)
        if rough is nothing:
            return np.empty(0, np.int64)

        def find(rows: slice) -> Indices:
            mask = rough(rows) if rough else None
            if mask is None or np.count_nonzero(mask) > VAGUE * len(mask):
                mask = passing(where, partial(segment.shown, which=rows), rows.stop - rows.start)
            return np.flatnonzero(mask) + int(rows.start)

        return np.concatenate(share(find, slices(len(segment), _SLICE_ROWS)))

    def matching(self, index: int) -> Indices:
        """Return exactly the rows of a segment that pass."""
        row_offsets = self.prefiltered(index)

        def test(rows: slice) -> Indices:
            keep = self.accepted(self.view.grouped(addresses_in(index, row_offsets[rows])))
            return row_offsets[rows] if keep is None else row_offsets[rows][keep]

        return np.concatenate([row_offsets[:0], *share(test, slices(len(row_offsets), 1 << 17))])

    def in_order(self) -> Iterator[Indices]:
        """Yield the addresses that pass, a segment at a time, in the order that they were added."""
        for index, segment in enumerate(self.view.segments):
            row_offsets = self.matching(index)
            if len(row_offsets):
                pairs = segment.offsets[row_offsets].astype(np.uint64) << np.uint64(32)
                pairs |= row_offsets.astype(np.uint64)
                pairs.sort()
                yield addresses_in(index, pairs.astype(np.uint32).astype(np.int64))

    def in_chunks(self, size: int) -> Iterator[Indices]:
        """Like `in_order`, with ``size`` rows in all but the last. There is always a first."""
        waiting, is_first = np.empty(0, np.int64), True
        for addresses in self.in_order():
            waiting = np.concatenate([waiting, addresses])
            whole = len(waiting) - len(waiting) % size
            yield from (waiting[part] for part in slices(whole, size))
            waiting, is_first = waiting[whole:], is_first and not whole
        if is_first or len(waiting):
            yield waiting

    def addresses(self, limit: int | None = None) -> Indices:
        found = [np.empty(0, np.int64)]
        for addresses in self.in_order():
            found.append(addresses)
            if limit is not None and sum(map(len, found)) >= limit:
                break
        return np.concatenate(found)[:limit]
