"""Follow a path, so that the server keeps up when another database is put in its place."""

import logging
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from starlette.exceptions import HTTPException

import cosfiredb
from cosfiredb.database import PathLike, resolved
from cosfiredb_indexer.service.limits import Limits
from cosfiredb_indexer.service.served import Served

_log = logging.getLogger("cosfiredb.serve")


class Follower:
    """Gives each request the database that is at the path when the request starts."""

    def __init__(self, path: PathLike, limits: Limits, hide: Iterable[str]) -> None:
        self.limits, self._hide = limits, [hide] if isinstance(hide, str) else list(hide)
        self._served = Served(cosfiredb.open(path), limits, self._hide)
        self._path = Path(os.fsdecode(path)).expanduser().absolute()  # A link may be re-pointed.
        self._reopening = threading.Lock()
        self._is_gone = False

    @property
    def folder(self) -> Path:
        """Where the path leads now."""
        return resolved(self._path)

    def current(self) -> Served:
        """Return the database. An earlier one closes when the last request has let go of it."""
        with self._reopening:
            db = self._served.db
            if not (db.is_at_path() and db.path == self.folder):
                self._require_database()
                self._served = Served(cosfiredb.open(self._path), self.limits, self._hide)
                _log.warning("%s has been replaced. The new database is served.", self._path)
            self._is_gone = False
            return self._served

    def _require_database(self) -> None:
        if cosfiredb.exists(self._path):
            return
        if not self._is_gone:
            _log.error("%s has gone. Put it back, or serve it where it is now.", self._path)
        self._is_gone = True
        raise HTTPException(
            503,
            "The database has been moved or deleted. Have it put back, or the server restarted "
            "where it is now.",
        )
