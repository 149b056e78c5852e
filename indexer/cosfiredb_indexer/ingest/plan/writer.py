"""The coordinator's hold on a database: it reads freely, and takes the lock only to commit."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import cosfiredb
from cosfiredb.database import Database
from cosfiredb.discovery.elsewhere import Spread, score_here
from cosfiredb.discovery.scores import score_arrivals
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.errors import LockedError, ModelError, StorageError
from cosfiredb.progress import Report
from cosfiredb.storage import Transaction
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.ingest.stopping import StoppedError, never

ModelSource = Model | str | os.PathLike[str] | None


class MovedError(StorageError):
    """The database is no longer at its path. No retry can mend that."""


class Writer:
    """A database that may not exist yet. It is created by the first write, so bad input makes none.

    Parameters
    ----------
    path
        None stands for an empty database, to plan against.
    model
        For a new database. An existing one keeps its own, and refuses another.
    wait_s
        How long to wait for another writer at first. None, and every later wait, lasts until
        `stopping`, so that work in hand is never thrown away.
    """

    def __init__(
        self,
        path: PathLike | None,
        model: ModelSource = None,
        *,
        wait_s: float | None = None,
        stopping: Callable[[], bool] = never,
    ) -> None:
        self.path = None if path is None else Path(path)
        self._wait_s, self._stopping = wait_s, stopping
        self._db: Database | None = None
        self._model = model if model is None or isinstance(model, Model) else load_model(model)
        with ExitStack() as on_error:
            on_error.push(self)
            if self.db and self._model and self._model.fingerprint != self.db.model.fingerprint:
                raise ModelError(
                    f"{self.path} holds the codes of model {self.db.fingerprint}, which cannot be "
                    f"compared with those of {self._model.fingerprint}. Leave out --model, or "
                    "ingest into a new database."
                )
            on_error.pop_all()

    @property
    def db(self) -> Database | None:
        """A reader, once there is a database. Another process may create it at any time."""
        if self._db is None and self.path is not None and cosfiredb.exists(self.path):
            self._db = cosfiredb.open(self.path)
        return self._db

    @property
    def model(self) -> Model:
        self._model = self._model or (self.db.model if self.db else load_model())
        return self._model

    def require_in_place(self) -> None:
        if self._db is not None and not self._db.is_at_path():
            raise MovedError(
                f"{self.path} has been moved, replaced or deleted. What was committed is in the "
                "folder as it was. Run this again, with the database's present path."
            )

    @contextmanager
    def locked(self) -> Iterator[Database]:
        """Hold the writer's lock, creating the database if need be."""
        with self._lock() as db:
            self._wait_s, self._db = None, self.db
            self.require_in_place()
            yield db

    def _lock(self) -> Database:
        assert self.path is not None
        while True:
            self.require_in_place()
            wait_s = 1.0 if self._wait_s is None else self._wait_s
            try:
                if self._db is not None:
                    return cosfiredb.open(self.path, "w", wait_s=wait_s)
                return cosfiredb.create(self.path, model=self.model, exist_ok=True, wait_s=wait_s)
            except LockedError:
                if self._wait_s is not None:
                    raise
                if self._stopping():
                    raise StoppedError from None

    @contextmanager
    def transaction(self, spread: Spread = score_here) -> Iterator[Transaction]:
        """Make one commit. Meanwhile `db` shows the database as it was before."""
        with self.locked() as db:
            db.derive = [partial(score_arrivals, spread=spread)]
            with db.batch() as batch:
                yield batch

    def renew_scores(self, report: Report | None, spread: Spread = score_here) -> None:
        """Store new anomaly scores if they are due. Other writers get their turns meanwhile."""
        if self.db and self.db.scores_are_due():
            with self.locked() as db:
                db.store_scores(report=report, spread=spread)

    def state(self, prefix: str) -> dict[str, Any]:
        return self.db.state(prefix) if self.db else {}

    def get_state(self, key: str) -> Any:
        return self._db.get_state(key) if self._db else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._db is not None:
            self._db.close()
