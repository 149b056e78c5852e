"""The coordinator's hold on a database: opened late, written in transactions, let go between."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

import cosfiredb
from cosfiredb.database import Database
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.errors import LockedError, ModelError
from cosfiredb.storage.batch import Batch
from cosfiredb.storage.tables import DEFAULT_SURVEY

ModelSource = Model | str | os.PathLike[str] | None


class StoppedError(Exception):
    """The daemon was asked to stop. Whatever was whole has been committed."""


def never() -> bool:
    return False


class Writer:
    """A database that may not exist yet. It is created by the first write, so bad input makes none.

    Parameters
    ----------
    model
        For a new database. An existing one keeps its own, and refuses another.
    survey
        The one survey that it reads and writes.
    wait_s
        How long to wait for another writer. None waits until `stopping`, and also gives way to
        other writers between transactions.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: ModelSource,
        *,
        survey: str | None,
        wait_s: float | None,
        stopping: Callable[[], bool] = never,
    ) -> None:
        self.path = Path(path)
        self.survey = (survey or "").strip() or DEFAULT_SURVEY
        self._wait_s, self._stopping = wait_s, stopping
        self._reader: Database | None = None
        self._locked: Database | None = None
        self._transaction = ExitStack()
        self._batch: Batch | None = None
        given = model if model is None or isinstance(model, Model) else load_model(model)
        if not cosfiredb.exists(self.path):
            self.model = given or load_model()
            return
        with ExitStack() as on_error:
            self._reader = on_error.enter_context(cosfiredb.open(self.path))
            self.model = self._reader.model
            if given and given.fingerprint != self.model.fingerprint:
                raise ModelError(
                    f"{self.path} holds the codes of model {self.model.fingerprint}, which cannot "
                    f"be compared with those of {given.fingerprint}. Leave out --model, or ingest "
                    "into a new database."
                )
            on_error.pop_all()

    @property
    def exists(self) -> bool:
        return self._reader is not None

    def lock(self) -> Database:
        """Take the writer's lock, creating the database if need be."""
        while self._locked is None:
            wait_s = 1.0 if self._wait_s is None else self._wait_s
            try:
                self._locked = cosfiredb.create(
                    self.path, model=self.model, exist_ok=True, wait_s=wait_s
                )
            except LockedError:
                if self._wait_s is not None:
                    raise
                if self._stopping():
                    raise StoppedError from None
        if self._reader is None:
            self._reader = cosfiredb.open(self.path)
        return self._locked

    def unlock(self) -> None:
        if self._locked is not None:
            locked, self._locked = self._locked, None
            locked.close()

    def batch(self) -> Batch:
        """Return the open transaction, starting one if there is none."""
        if self._batch is None:
            self._batch = self._transaction.enter_context(self.lock().batch())
        return self._batch

    def commit(self) -> None:
        self._batch = None
        self._transaction.close()
        if self._wait_s is None and self._locked is not None and self._locked.writer_waiting():
            self.unlock()

    def scores_are_due(self) -> bool:
        """Whether the database has outgrown its anomaly scores, as of the last commit."""
        return self._reader is not None and self._reader.scores_are_due()

    @contextmanager
    def rolling_back(self) -> Iterator[None]:
        """Abandon the open transaction if the block fails."""
        try:
            yield
        except BaseException as error:
            self._batch = None
            self._transaction.__exit__(type(error), error, error.__traceback__)
            raise

    def lookup(self, ids: Sequence[str], columns: Sequence[str]) -> pa.Table:
        view = self._reader if self._batch is None else self._batch
        if view is None or not ids:
            return pa.table({})
        return view.lookup(ids, survey=self.survey, columns=columns)

    def scan(self, where: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield committed records that pass a filter on columns that may not exist yet."""
        if self._reader is not None and {*columns} <= {*self._reader.columns}:
            yield from self._reader.scan(where=where, columns=list(columns))

    def state(self, prefix: str) -> dict[str, Any]:
        return {} if self._reader is None else self._reader.state(prefix)

    def get_state(self, key: str) -> Any:
        return None if self._reader is None else self._reader.get_state(key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unlock()
        if self._reader is not None:
            self._reader.close()
