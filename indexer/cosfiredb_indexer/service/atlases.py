"""The atlases that a server has made, which its requests share."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from cosfiredb.database import Database
from cosfiredb.discovery.atlas.chart import Chart, chart_of
from cosfiredb.discovery.atlas.layout import Layout
from cosfiredb.errors import NotFoundError
from cosfiredb.query.selection import Selection
from cosfiredb_indexer.service.failures import busy

MOST_LAYOUTS, MOST_CHARTS = 64, 4
WAIT_S = 60.0

# A request that names no atlas gets a new map once the database has grown or shrunk by this.
_REFIT_FACTOR = 1.5


class _Recent(OrderedDict[Any, Any]):
    """Forgets what was used longest ago."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most, self._changing = most, threading.Lock()

    def recall(self, key: Any) -> Any:
        with self._changing:
            if key in self:
                self.move_to_end(key)
            return self.get(key)

    def keep(self, key: Any, value: Any) -> None:
        with self._changing:
            self[key] = value
            if len(self) > self._most:
                self.popitem(last=False)


class Atlases:
    """One atlas is worked on at a time. Requests for those that are ready do not wait for it."""

    def __init__(self, db: Database) -> None:
        self._db, self._working = db, threading.Lock()
        self._layouts = _Recent(MOST_LAYOUTS)  # by name
        self._fitted = _Recent(MOST_LAYOUTS)  # by what was asked: a name, and the database's size
        self._charts = _Recent(MOST_CHARTS)  # by name and filters

    def layout(self, name: str) -> Layout:
        layout: Layout | None = self._layouts.recall(name)
        if layout is None:
            raise NotFoundError(
                "This server no longer has that atlas. Ask /v1/atlas again, and expect other "
                "group numbers."
            )
        return layout

    def chart(self, name: str | None, groups: int, seed: int, filters: Mapping[str, Any]) -> Chart:
        """Return today's sources on the named atlas, or on one that is fitted to them."""
        chosen = repr(sorted(filters.items()))
        asked = (groups, seed, hash(chosen))

        def known() -> tuple[Layout | None, Chart | None]:
            own, size = self._fitted.recall(asked) or (None, 0)
            is_fair = size / _REFIT_FACTOR <= len(self._db) <= size * _REFIT_FACTOR
            layout = self._layouts.recall(name or (own if is_fair else None))
            if name and not layout and own and own != name and is_fair:
                self.layout(name)  # Fitting again would give the same other atlas.
            return layout, layout and self._charts.recall((layout.name, chosen))

        if (chart := known()[1]) and self._is_current(chart):
            return chart
        if not self._working.acquire(timeout=WAIT_S):
            raise busy("The server is making an atlas.")
        try:
            layout, chart = known()
            if not (chart and self._is_current(chart)):
                fitting: Any = {} if layout else {"groups": groups, "seed": seed}
                with self._db._current().diagnosing() as view:
                    selection = Selection(view, filters)
                    chart = chart_of(selection, layout=layout, earlier=chart, **fitting)
                if layout is None:
                    self._fitted.keep(asked, (chart.layout.name, view.count))
                    self._layouts.keep(chart.layout.name, chart.layout)
                self._charts.keep((chart.layout.name, chosen), chart)
        finally:
            self._working.release()
        # After a restart, the same arguments and sources give the atlas of that name again.
        self.layout(name or chart.layout.name)
        return chart

    def _is_current(self, chart: Chart) -> bool:
        then, now = chart.view.manifest, self._db._current().manifest
        return (then.version, then.entries) == (now.version, now.entries)
