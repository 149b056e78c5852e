"""Follow a path, so that the server keeps up when another database is put in its place."""

import logging
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from starlette.exceptions import HTTPException

import cosfiredb
from cosfiredb.opening import folders
from cosfiredb.union.store import only_read
from cosfiredb_indexer.service.limits import Limits
from cosfiredb_indexer.service.served import Served

_log = logging.getLogger("cosfiredb.serve")


class Follower:
    """Gives each request the database that is at the path when the request starts."""

    def __init__(
        self, paths: Sequence[Path], scheduler: str | None, limits: Limits, hide: Iterable[str]
    ) -> None:
        self.limits, self._hide = limits, [hide] if isinstance(hide, str) else list(hide)
        self.scheduler = scheduler
        # A link may be re-pointed. A worker's path is not this machine's to complete.
        self._paths = [path if scheduler else path.expanduser().absolute() for path in paths]
        self._name = " + ".join(map(str, self._paths))
        self._open()
        self._reopening = threading.Lock()
        self._is_gone = False

    @property
    def folders(self) -> list[Path]:
        """Where the paths lead now."""
        return folders(self._paths, self.scheduler)

    def require_one(self) -> None:
        """Raise `StorageError` unless this is one database on this machine, as a writer needs."""
        if self.scheduler or len(self.folders) > 1:
            raise only_read(self._name)

    def _open(self) -> None:
        now = self.folders
        db = cosfiredb.open(now, scheduler=self.scheduler)
        self._served, self._opened = Served(db, self.limits, self._hide), now

    def current(self) -> Served:
        """Return the database. An earlier one closes when the last request has let go of it."""
        with self._reopening:
            if not (self._served.db.is_at_path() and self._opened == self.folders):
                self._require_database()
                self._open()
                _log.warning("%s has been replaced. The new database is served.", self._name)
            self._is_gone = False
            return self._served

    def _require_database(self) -> None:
        if not (gone := [path for path in self._paths if not cosfiredb.exists(path)]):
            return
        if not self._is_gone:
            _log.error("%s has gone. Put it back, or serve it where it is now.", gone[0])
        self._is_gone = True
        raise HTTPException(
            503,
            "The database has been moved or deleted. Have it put back, or the server restarted "
            "where it is now.",
        )
