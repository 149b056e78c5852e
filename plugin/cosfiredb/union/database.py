"""The public face of several databases."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from cosfiredb.database import Database
from cosfiredb.storage import Store
from cosfiredb.union.shards import Shard
from cosfiredb.union.store import UnionStore

if TYPE_CHECKING:
    from cosfiredb.results.table import Lender


class UnionDatabase(Database):
    """Several databases, from `open`. It reads as `Database` does, and refuses to write.

    Attributes
    ----------
    paths : list of pathlib.Path
        Their folders. ``path`` is only a name for them all, such as "lotss.db + emu.db".
    scheduler : str or None
        The address of the Dask scheduler whose workers have them.
    """

    def __init__(self, paths: Sequence[Path], scheduler: str | None = None) -> None:
        self.paths, self.scheduler = list(paths), scheduler
        if scheduler is None:
            with ExitStack() as on_error:
                shards = []
                for path in paths:
                    on_error.callback((store := Store(path, writable=False)).close)
                    shards.append(Shard(store.view(), store))
                self._union = UnionStore(shards)
                on_error.pop_all()
        else:
            from cosfiredb.union.remote import RemoteStore

            self._union = RemoteStore(paths, scheduler)
        super().__init__(self._union)

    def __reduce__(self) -> tuple[Any, ...]:
        return UnionDatabase, (self.paths, self.scheduler)

    def lender(self) -> "Lender":
        return partial(_lend, weakref.ref(self), self.paths, self.scheduler)

    def info(self) -> dict[str, Any]:
        """Describe the union as `Database.info` does, and each of them under ``databases``."""
        return self._union.describe()

    def thumbnails(self, ids: Any, *, survey: Any = None) -> list[bytes | None]:
        return self._union.thumbnails(ids, survey)

    def renew_scores(self, **_: Any) -> NoReturn:
        self._union.require_writer()

    def snapshot(self, path: Any) -> NoReturn:
        self._union.require_writer()

    def check(self, **_: Any) -> NoReturn:
        self._union.require_writer()


def _lend(
    handle: Callable[[], UnionDatabase | None], paths: Sequence[Path], scheduler: str | None
) -> AbstractContextManager[Database]:
    database = handle()
    is_open = database and database._union.is_open
    return nullcontext(database) if database and is_open else UnionDatabase(paths, scheduler)
