"""The table that `Database.atlas` returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from cosfiredb.discovery.atlas.chart import TYPICAL, Chart, Region, chart_of
from cosfiredb.discovery.atlas.files import read_landmarks
from cosfiredb.discovery.atlas.layout import Layout
from cosfiredb.discovery.kinds.examples import StoredKind
from cosfiredb.discovery.labels import HIGHEST
from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Selection
from cosfiredb.results.files import replacing
from cosfiredb.results.table import Results
from cosfiredb.results.writers import is_gallery_path


def make_chart(
    db: Any,
    filters: Mapping[str, Any],
    groups: int | None = None,
    seed: int | None = None,
    base: Any = None,
    report: Report = report_nothing,
) -> Chart:
    """Chart a database's galaxies afresh, or on ``base``: an earlier atlas, or its file."""
    with db._current().diagnosing() as view:
        selection, layout = Selection(view, filters), None
        if base is not None:
            known = getattr(base, "_chart", None)
            layout = Layout.restore(view, known.layout.landmarks if known else read_landmarks(base))
        return chart_of(selection, groups=groups, seed=seed, layout=layout, report=report)


def whole_table(
    chart: Chart, filters: Mapping[str, Any], columns: Iterable[str] | None, components: bool
) -> Results:
    """List a chart's galaxies or, with ``components``, all the rows that pass its filters."""
    if components:
        addresses = Selection(chart.view, filters).addresses()
        chart = Chart.place(chart.view, addresses, chart.layout, chart)
    return chart.table(slice(None), columns)


def group_examples(chart: Chart, group: int) -> Results:
    """Return a group's typical members as labels: id, survey, and the highest score."""
    table = chart.table(chart.typical(group))["id", "survey"]
    if not len(table):
        raise NotFoundError(f"No member of group {group} is left. Choose another group.")
    table["score"] = HIGHEST
    labels: Results = table
    return labels


def group_kind(chart: Chart, group: int) -> StoredKind:
    """Return a group's typical members as a kind to search for."""
    return StoredKind(f"group {group}", group_examples(chart, group))


def saved_group(db: Any, base: Any, group: int) -> StoredKind:
    """Like `group_kind`, from an atlas's file. Only the landmarks are read."""
    with db._current().diagnosing() as view:
        return group_kind(
            Chart.of_landmarks(view, Layout.restore(view, read_landmarks(base))), group
        )


def start_project(db: Any, chart: Chart, group: int, project: str) -> int:
    """Label a group's typical members, but for those with a score already. Return how many."""
    examples = group_examples(chart, group)
    with db.batch():
        keys = examples.iterrows("id", "survey")
        new = examples[[not len(db.labels(project, ids=id_, survey=own)) for id_, own in keys]]
        return int(db.label(new, project=project)) if len(new) else 0


class Atlas(Results):
    """A table with a row for each galaxy: id, group, x, y, ra, dec, landmark and survey.

    Its methods describe the atlas as it was made. A slice of it is an ordinary table of results.
    """

    _chart: Chart | None = None

    @classmethod
    def of(cls, chart: Chart, table: Results, db: Any) -> "Atlas":
        atlas = cls(table, copy=False).attach(db)
        atlas._chart = chart
        return atlas

    @property
    def chart(self) -> Chart:
        if self._chart is None:
            raise QueryError("This table is no longer an atlas. Use db.atlas(base=table).")
        return self._chart

    def _lent(self) -> AbstractContextManager[Any]:
        assert self.chart and self._lender
        return self._lender()

    def _passed_on(self, other: Any) -> Any:
        return super()._passed_on(Results(other, copy=False) if isinstance(other, Atlas) else other)

    def summary(self) -> Results:
        """Return a row for each group: its count, share, place and most typical member.

        With several surveys, ``count_NAME`` is the count in each.
        """
        return summary_table(self.chart)

    def typical(self, group: int, count: int = TYPICAL) -> Results:
        """Return the records of the members that stand for a group, the most typical first."""
        rows = self.chart.typical(group, whole_number("count", count, 1))
        table: Results = self._passed_on(self.chart.table(rows, None))
        return table

    def members(
        self,
        group: int | None = None,
        *,
        region: Region | None = None,
        limit: int | None = None,
        columns: Iterable[str] | None = None,
    ) -> Results:
        """Return the records in a group or a region, the most typical first.

        Parameters
        ----------
        region
            A rectangle of the map: (x_min, x_max, y_min, y_max).
        """
        limit = None if limit is None else whole_number("limit", limit, 0)
        rows = self.chart.most_typical(self.chart.rows(group, region), limit)
        table: Results = self._passed_on(self.chart.table(rows, columns))
        return table

    def examples(self, group: int) -> Results:
        """Return a group's typical members with a score of 5, to give to ``db.label``."""
        table: Results = self._passed_on(group_examples(self.chart, group))
        return table

    def search(self, group: int, **options: Any) -> Results:
        """Search from a group's typical members. ``options`` are those of `Database.search`."""
        with self._lent() as db:
            hits: Results = db.search(kind=group_kind(self.chart, group), **options)
            return hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture (.png), the page (.html) or the table. An older file is replaced."""
        if not is_gallery_path(path) or self._chart is None:
            return super().save(path)
        with self._lent() as db:
            return draw(self.chart, db, path)

    def _repr_html_(self) -> str:
        from cosfiredb.discovery.atlas.picture import notebook_html

        if self._chart is None:
            return super()._repr_html_()
        with self._lent() as db:
            return notebook_html(self.chart, db)


def summary_table(chart: Chart) -> Results:
    groups, names = chart.summary, chart.surveys[0]
    table = Results({name: [group[name] for group in groups] for name in ("group", "count")})
    table["share"] = (table["count"] / max(len(chart.addresses), 1)).round(4)
    for name in names if names[1:] else ():
        table[f"count_{name}"] = [group["surveys"][name] for group in groups]
    for axis in "xy":
        table[axis] = np.array([group[axis] for group in groups], np.float32)
    firsts = (chart.table(chart.typical(group["group"], 1))["id"] for group in groups)
    table["typical"] = ["".join(ids) for ids in firsts]
    return table


def draw(chart: Chart, db: Any, path: str | os.PathLike[str], notes: Sequence[str] = ()) -> None:
    """Write a chart as a picture or a page, as the extension says."""
    from cosfiredb.discovery.atlas import page, picture

    is_png = Path(path).suffix.lower() == ".png"
    with replacing(path) as file:
        file.write((picture.render if is_png else page.render)(chart, db, notes))
