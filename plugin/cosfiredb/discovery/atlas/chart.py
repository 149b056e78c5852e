"""The galaxies that pass some filters, placed on a layout, and the questions to ask of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.discovery.atlas.fitting import fit_layout
from cosfiredb.discovery.atlas.layout import Layout, Placement, coordinates_of
from cosfiredb.discovery.space import Space
from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb.lazy import lazy
from cosfiredb.parallel import share
from cosfiredb.progress import Report, report_nothing
from cosfiredb.query.galaxies import first_of_each, galaxy_keys, has_galaxies
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Selection
from cosfiredb.query.tables import chosen_columns, to_astropy
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.storage import MISSING, ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

GROUPS, MAX_GROUPS = 20, 200
TYPICAL = 8
WHOLE_MAP = (0.0, 1.0, 0.0, 1.0)

Region = Sequence[float] | str  # x_min, x_max, y_min, y_max

_PIECE_ROWS, _STEP_ROWS = 1 << 14, 1 << 19
_OWN_COLUMNS = ("group", "x", "y", "landmark")


def chart_of(
    selection: Selection,
    *,
    groups: int | None = None,
    seed: int | None = None,
    layout: Layout | None = None,
    earlier: "Chart | None" = None,
    report: Report = report_nothing,
) -> "Chart":
    """Place a selection's galaxies on ``layout``, or on one that is fitted to them.

    ``earlier`` is a chart of the same database and layout, whose work need not be done again.
    """
    view = selection.view
    Space(view.layout).require()
    if layout is not None and (groups is not None or seed is not None):
        raise QueryError("An earlier atlas has its own groups and seed. Leave those out.")
    groups = whole_number("groups", GROUPS if groups is None else groups, 1)
    if groups > MAX_GROUPS:
        raise QueryError(f"groups is {groups:,}. Give at most {MAX_GROUPS}.")
    seed = whole_number("seed", 0 if seed is None else seed, 0) % 2**32
    addresses = _galaxies(view, selection.addresses())
    if layout is None:
        if not len(addresses):
            cause = "No source passes the filters. Loosen them"
            raise QueryError(f"{cause if view.count else 'The database is empty. Add sources'}.")
        report("Fitting the map", 0, 1)
        layout = fit_layout(view, addresses, groups, seed)
        report("Fitting the map", 1, 1)
    return Chart.place(view, addresses, layout, earlier, report)


def _galaxies(view: ReadSnapshot, addresses: Indices) -> Indices:
    """Keep one row of each galaxy: its main row if that is here, and otherwise its first."""
    if not has_galaxies(view):
        return addresses
    row_set = view.grouped(addresses)
    keys = galaxy_keys(row_set)
    keep = keys == row_set.hashes()
    others = np.flatnonzero(~keep)
    others = others[~np.isin(keys[others], keys[keep])] if len(others) else others
    keep[others[first_of_each(keys[others])]] = True
    return np.asarray(addresses[keep])


def _rows_of(wanted: Indices, among: Indices) -> tuple[Mask, Indices]:
    """Say which of some numbers are among others that rise, and where those are."""
    rows = among.searchsorted(wanted).clip(max=max(len(among) - 1, 0))
    found = among[rows] == wanted if len(among) else np.zeros(len(wanted), bool)
    return found, rows[found]


@dataclass(frozen=True, eq=False)
class Chart:
    """Placed sources, in the order that they were added. A *row* here is an index of these."""

    view: ReadSnapshot
    layout: Layout
    addresses: Indices
    row_numbers: Indices
    placement: Placement
    is_landmark: Mask

    @classmethod
    def place(
        cls,
        view: ReadSnapshot,
        addresses: Indices,
        layout: Layout,
        earlier: "Chart | None" = None,
        report: Report = report_nothing,
    ) -> "Chart":
        numbers, placement = view.grouped(addresses).numbers(), Placement.blank(len(addresses))
        new = np.arange(len(addresses))
        if earlier is not None:
            known, rows = _rows_of(numbers, earlier.row_numbers)
            placement.put(known, earlier.placement.take(rows))
            new = new[~known]

        def place(rows: Indices) -> None:
            placement.put(rows, layout.place(coordinates_of(view.grouped(addresses[rows]))))

        for step in slices(len(new), _STEP_ROWS):
            share(place, [new[step][piece] for piece in slices(len(new[step]), _PIECE_ROWS)])
            report("Placing sources", step.stop, len(new))
        marks = layout.addresses(view)
        here = np.flatnonzero(marks != MISSING)
        passes, rows = _rows_of(view.split(marks[here]).numbers(), numbers)
        placement.put(rows, layout.own_placement().take(here[passes]))
        is_landmark = np.zeros(len(addresses), bool)
        is_landmark[rows] = True
        return cls(view, layout, addresses, numbers, placement, is_landmark)

    @classmethod
    def of_landmarks(cls, view: ReadSnapshot, layout: Layout) -> "Chart":
        """Chart only the landmarks that are still here, which is enough for `typical`."""
        addresses = layout.addresses(view)
        addresses = addresses[addresses != MISSING]
        return cls.place(view, addresses[view.split(addresses).numbers().argsort()], layout)

    @lazy
    def surveys(self) -> tuple[list[str], NDArray[np.int32]]:
        """The names of the surveys on the chart, and each row's index among them."""
        if len(names := list(self.view.manifest.surveys)) < 2:
            return names, np.zeros(len(self.addresses), np.int32)
        texts: pa.Array = self.view.grouped(self.addresses).read(self.view.columns["survey"])
        coded = texts.dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    @lazy
    def lots(self) -> NDArray[np.uint32]:
        """A random number for each row, which its source keeps for good."""
        return self.view.grouped(self.addresses).hashes().astype(np.uint32)

    def checked_group(self, group: Any) -> int:
        if whole_number("group", group, 0) not in self.layout.numbers.tolist():
            raise NotFoundError(
                f"This atlas has no group {group}. Give one from 1 to {self.layout.numbers[-1]}."
            )
        return int(group)

    def rows(
        self, group: int | None = None, region: Region | None = None, survey: str | None = None
    ) -> Indices:
        """Return the rows in a group, a rectangle of the map and a survey, where each is given."""
        keep = np.ones(len(self.addresses), bool)
        if group is not None:
            keep &= self.placement.groups == self.checked_group(group)
        if region is not None:
            (left, right, bottom, top), (x, y) = checked_region(region), self.placement.xy.T
            keep &= (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        if survey is not None:
            names, indices = self.surveys
            keep &= indices == (names.index(survey) if survey in names else -1)
        return np.flatnonzero(keep)

    def most_typical(self, rows: Indices, count: int | None = None) -> Indices:
        """Order rows by their distance from their groups' mean shapes, and keep the first."""
        return _first(rows, self.placement.off_centre[rows], count)

    def typical(self, group: int, count: int = TYPICAL) -> Indices:
        """Return the rows that stand for a group.

        They are its most typical landmarks, so that sources that arrive later do not change them.
        Other members stand for it only if the filters pass none of those.
        """
        marks = self._landmark_rows
        marks = marks[self.placement.groups[marks] == self.checked_group(group)]
        return self.most_typical(marks if len(marks) else self.rows(group), count)

    @lazy
    def _landmark_rows(self) -> Indices:
        return np.flatnonzero(self.is_landmark)

    def scattered(self, rows: Indices, count: int) -> Indices:
        """Choose rows to draw. Groups get equal shares, so the largest cannot hide the rest."""
        if len(rows) <= count:
            return rows
        groups = self.placement.groups[rows]
        return np.sort(_first(rows, (self.lots[rows] + 1.0) * np.bincount(groups)[groups], count))

    def density(self, rows: Indices, region: Region, bins: int) -> NDArray[np.intp]:
        """Count rows that lie in a region in a grid over it, indexed [y, x]."""
        edges = np.array(checked_region(region)).reshape(2, 2)
        scale = bins / (edges[:, 1] - edges[:, 0])
        x, y = ((self.placement.xy[rows] - edges[:, 0]) * scale).clip(0, bins - 1).astype(int).T
        return np.bincount(y * bins + x, minlength=bins * bins).reshape(bins, bins)

    @lazy
    def summary(self) -> list[dict[str, Any]]:
        """For each group: its number, its counts, and the place of its label on the map."""
        (names, surveys), layout = self.surveys, self.layout
        size = (int(layout.numbers[-1]) + 1, len(names))
        cells = self.placement.groups.astype(int) * len(names) + surveys
        counts = np.bincount(cells, minlength=size[0] * size[1]).reshape(size)
        groups = []
        for number in layout.numbers.tolist():
            xy = layout.xy[layout.groups == number]
            x, y = xy[np.abs(xy - np.median(xy, axis=0)).sum(axis=1).argmin()]
            by_survey = dict(zip(names, counts[number].tolist(), strict=True))
            count = sum(by_survey.values())
            groups.append({"group": number, "count": count, "x": x, "y": y, "surveys": by_survey})
        return groups

    @lazy
    def totals(self) -> dict[str, int]:
        """The number of rows of each survey, by name."""
        names, indices = self.surveys
        return dict(
            sorted(zip(names, np.bincount(indices, minlength=len(names)).tolist(), strict=True))
        )

    def table(self, rows: Any, columns: Iterable[str] | None = ()) -> "Results":
        """Return id, group, x, y, ra, dec, survey, landmark and ``columns`` of some rows."""
        chosen = chosen_columns(self.view, columns, "id", "ra", "dec", "survey")
        shown = [column for column in chosen if column.name.casefold() not in _OWN_COLUMNS]
        groups, xy, _ = self.placement.take(rows)
        own = {"group": groups.astype(int), "x": xy[:, 0].copy(), "y": xy[:, 1].copy()}
        before = {"ra": own, "survey": {"landmark": self.is_landmark[rows].copy()}}
        with self.view.diagnosing() as view:
            row_set = view.split(self.addresses[rows])
            return to_astropy(row_set, shown, before=before, meta={"atlas": self.layout.name})


def _first(rows: Indices, keys: NDArray[Any], count: int | None) -> Indices:
    """Return the rows with the least keys. Ties keep their order, so pages never overlap."""
    if count == 0:
        return rows[:0]
    if count is not None and count < len(rows):
        is_near = keys <= np.partition(keys, count - 1)[count - 1]
        rows, keys = rows[is_near], keys[is_near]
    return rows[keys.argsort(kind="stable")[:count]]


def checked_region(region: Any) -> tuple[float, float, float, float]:
    try:
        parts = region.replace(",", " ").split() if isinstance(region, str) else region
        left, right, bottom, top = map(float, parts)
        if 1e-9 < right - left < 1e9 and 1e-9 < top - bottom < 1e9:
            return left, right, bottom, top
    except (TypeError, ValueError):
        pass
    raise QueryError(
        f"{region!r:.60} is not a region of the map. Give x_min, x_max, y_min and y_max, "
        "such as 0.2 0.4 0 1."
    )
