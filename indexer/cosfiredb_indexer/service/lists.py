"""Lists pinned to a version of the database, so that pages and downloads agree under a writer."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import vstack
from starlette.exceptions import HTTPException

from cosfiredb.notices import caught_warnings, warn
from cosfiredb.results.table import Results

# Returns the first so many rows of a list.
Find = Callable[[int], Results]

KEPT_LISTS = 256
KEPT_BYTES = 256 << 20
KEPT_SECONDS = 12 * 3600


def _keys(table: Results) -> list[tuple[str, str]]:
    return list(zip(table["survey"].tolist(), table["id"].tolist(), strict=True))


@dataclass
class PinnedList:
    """Rows that have been handed out never change or move. The list only grows at its end."""

    find: Find
    depth: int
    table: Results
    warnings: list[str]
    used_at: float = field(default_factory=time.monotonic)
    _growing: Any = field(default_factory=threading.Lock)

    @property
    def bytes(self) -> int:
        return sum(column.nbytes for column in self.table.columns.values())

    def rows(self, start: int, stop: int, most: int) -> Results:
        with self._growing:
            if self.depth <= len(self.table) < stop:
                self._grow(min(2 * stop, most))
        for message in self.warnings:
            warn(message)
        page: Results = self.table[start:stop].copy()
        return page

    def _grow(self, depth: int) -> None:
        longer, listed = self.find(depth), set(_keys(self.table))
        added = longer[np.array([key not in listed for key in _keys(longer)], bool)]
        if len(added):
            meta, added.meta = self.table.meta, {}
            table = vstack([self.table, added], metadata_conflicts="silent")
            table.meta = meta
            table["rank"] = np.arange(1, len(table) + 1)
            self.table = table
        self.depth = depth


class PinnedLists:
    """The lists that were used last, by their arguments and version."""

    def __init__(self) -> None:
        self._lists: dict[tuple[str, int], PinnedList] = {}
        self._lock = threading.Lock()

    def get(self, key: str, version: int | None, latest: int, find: Find, depth: int) -> PinnedList:
        """Return the list at ``version``, or at the latest. A new one has ``depth`` rows."""
        with self._lock:
            pinned = self._lists.get((key, latest if version is None else version))
        if pinned is None and version in (None, latest):
            table = find(depth)
            pinned = PinnedList(find, depth, table, list(caught_warnings()))
        if pinned is None or version not in (None, pinned.table.meta["database_version"]):
            raise HTTPException(
                410, f"The list of version {version} is no longer kept. Ask for version=latest."
            )
        return self._keep((key, pinned.table.meta["database_version"]), pinned)

    def _keep(self, key: tuple[str, int], pinned: PinnedList) -> PinnedList:
        with self._lock:
            lists = self._lists
            pinned = lists[key] = lists.pop(key, pinned)
            pinned.used_at = time.monotonic()
            size = sum(kept.bytes for kept in lists.values())
            for name, oldest in list(lists.items())[:-1]:
                is_fresh = pinned.used_at - oldest.used_at < KEPT_SECONDS
                if is_fresh and size <= KEPT_BYTES and len(lists) <= KEPT_LISTS:
                    break
                size -= lists.pop(name).bytes
        return pinned
