"""The public face: an open database, to search, change and maintain."""

import json
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from numpy.typing import ArrayLike

from cosfiredb.codes import CodeLayout
from cosfiredb.discovery.methods import DiscoveryMethods
from cosfiredb.discovery.scores import score_arrivals
from cosfiredb.errors import InputError, ModelError, QueryError, StorageError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.query.methods import QueryMethods
from cosfiredb.query.recall import measure_recall
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Filters, Selection
from cosfiredb.ranges import Indices
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.editing import thumbnail_keys
from cosfiredb.storage.maintenance import checking, reindexing
from cosfiredb.storage.maintenance.checking import Findings
from cosfiredb.storage.maintenance.compaction import compact
from cosfiredb.storage.maintenance.snapshot import write_snapshot
from cosfiredb.storage.reading import MISSING, ReadSnapshot
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.environment import RECORDS
from cosfiredb.storage.records.manifest import name_key
from cosfiredb.storage.store import Store, read_states
from cosfiredb.storage.transaction import Derive, OnConflict, Transaction

if TYPE_CHECKING:
    from cosfiredb.encoders.model import Model
    from cosfiredb.results.table import Lender

PathLike = str | os.PathLike[str]


def resolved(path: PathLike) -> Path:
    try:
        return Path(os.path.realpath(Path(os.fsdecode(path)).expanduser()))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path!r:.100} is not a usable path. Name a folder.") from error


def _matching(view: ReadSnapshot, filters: Mapping[str, Any]) -> Indices:
    return Selection(view, filters).addresses()


@lru_cache(2)
def _stored_model(content: bytes, name: str) -> "Model":
    from cosfiredb.encoders.model import Model

    return Model.from_bytes(content, name=name)


class Frozen(QueryMethods):
    """A database as it was at one commit, from `Database.frozen`."""

    def __init__(self, database: "Database", view: ReadSnapshot) -> None:
        self._database, self._view, self.path = database, view, database.path

    def _current(self) -> ReadSnapshot:
        return self._view

    @property
    def model(self) -> "Model":
        return self._database.model

    def lender(self) -> "Lender":
        return self._database.lender()


class Database(DiscoveryMethods):
    """An open database, from `open` or `create`. Threads may share it, and it survives a fork.

    Attributes
    ----------
    derive
        Functions of (batch, codes, vectors, table) that return further columns for the sources
        being added, so that those are stored in the same commit.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._model: Model | None = None
        self.path = store.folder
        self.layout: CodeLayout = store.first_manifest.layout
        self.fingerprint: str | None = store.first_manifest.fingerprint
        self.derive: list[Derive] = [score_arrivals]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cosfiredb.Database {str(self.path)!r}, {self.layout.bits} bits>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the same database, open for reading."""
        return _reader, (self.path,)

    def close(self) -> None:
        self._store.close()

    def _current(self) -> ReadSnapshot:
        return self._store.view()

    def lender(self) -> "Lender":
        # The reference is weak so that a table of results does not keep a writer's lock.
        return partial(_lend, weakref.ref(self), self.path)

    def frozen(self) -> Frozen:
        """Return a reader that keeps seeing this commit, whatever is written afterwards."""
        return Frozen(self, self._current())

    @property
    def model(self) -> "Model":
        if self._model is None:
            with self._store.read() as reader:
                content = reader.get(keys.MODEL_KEY)
            if content is None:
                raise ModelError(
                    f"{self.path} holds its owner's codes and no model, so it cannot encode "
                    "images. Search it by code, id or position."
                )
            self._model = _stored_model(content, f"the model in {self.path}")
        return self._model

    def info(self) -> dict[str, Any]:
        """Describe the database, in JSON values."""
        manifest, by_vectors = self._current().manifest, bool(self.layout.vector_bytes)
        lists, size = manifest.lists, sum(f.size for one in manifest.entries for f in one.files)
        with suppress(OSError):
            size += (self.path / RECORDS).stat().st_size
        return {
            "path": str(self.path),
            "format": manifest.format,
            "version": manifest.version,
            "sources": sum(manifest.surveys.values()),
            "surveys": dict(manifest.surveys),
            "bits": self.layout.bits,
            "class_bits": self.layout.class_bits,
            "vector_bytes": self.layout.vector_bytes,
            "model": self.fingerprint,
            "index": "ivf" if lists else "flat",
            "ivf": lists
            and {
                "lists": lists.count,
                "nprobe": (nprobe := lists.default_nprobe(by_vectors=by_vectors)),
                "recall": lists.recall(nprobe, by_vectors=by_vectors),
                "measured_on": lists.measured_on,
            },
            "segments": len(manifest.entries),
            "thumbnails": manifest.thumbnails,
            "disk_bytes": size,
            "columns": [
                {"name": one.name, "type": one.kind, "unit": one.unit} for one in manifest.columns
            ],
        }

    def thumbnails(self, ids: Any, *, survey: Any = None) -> list[bytes | None]:
        """Return each source's JPEG, or None if it has none or is not here."""
        with self._store.reading() as (view, reader):
            addresses = view.locate(ids, survey, missing_ok=True)
            wanted = iter(thumbnail_keys(view.split(addresses[addresses != MISSING]).numbers()))
            return [
                None if address == MISSING else reader.get(next(wanted)) for address in addresses
            ]

    def state(self, prefix: str = "") -> dict[str, Any]:
        """Return the stored JSON values whose names start with ``prefix``."""
        with self._store.read() as reader:
            return read_states(reader, prefix)

    def get_states(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the stored JSON values of those names that have one."""
        wanted = [name_key(keys.STATE, name) for name in names]
        with self._store.read() as reader:
            return dict(json.loads(content) for content in map(reader.get, wanted) if content)

    def get_state(self, key: str, default: Any = None) -> Any:
        return self.get_states([key]).get(key, default)

    def blob(self, name: str) -> bytes | None:
        with self._store.read() as reader:
            return reader.get(name_key(keys.BLOB, name))

    def blob_names(self) -> list[str]:
        with self._store.read() as reader:
            found = reader.keys(keys.BLOB, keys.BLOB + keys.END)
            return [key[len(keys.BLOB) :].decode(errors="replace") for key, _ in found]

    def writer_waiting(self) -> bool:
        """Say whether another writer is waiting, so that a long job can `give_way` soon."""
        return self._store.require_writer().is_wanted()

    def give_way(self) -> bool:
        """Let a waiting writer have its turn. A long job calls this between its batches.

        It takes the lock back afterwards, however long that takes. Inside a batch it does nothing.

        Returns
        -------
        bool
            Whether the lock was let go, in which case anything in the database may have changed.
        """
        return self._store.give_way()

    def is_at_path(self) -> bool:
        """Say whether `path` still leads to this database: it was not moved, swapped or deleted."""
        return self._store.is_at_path()

    @contextmanager
    def batch(self) -> Iterator[Transaction]:
        """Group changes into one durable commit, which an exception in the block abandons.

        Inside the block, this thread's calls of `add` and the like join the batch.
        """
        store = self._store
        with store.writing:
            if store.open_batch is not None:
                yield store.open_batch
                return
            with Draft(store, base=store.view()) as draft:
                batch = store.open_batch = Transaction(draft, match=_matching, derive=self.derive)
                try:
                    yield batch
                    batch.require_whole()
                finally:
                    batch.end()
                    store.open_batch = None
            if draft.manifest is not draft.committed:
                compact(store)

    def add(
        self,
        table: Any,
        *,
        codes: ArrayLike,
        vectors: ArrayLike | None = None,
        thumbnails: Sequence[bytes | None] | None = None,
        survey: str | None = None,
        on_conflict: OnConflict = "error",
        fingerprint: str | None = None,
    ) -> int:
        """Add sources in one commit. See `Transaction.add`."""
        with self.batch() as batch:
            return batch.add(
                table,
                codes=codes,
                vectors=vectors,
                thumbnails=thumbnails,
                survey=survey,
                on_conflict=on_conflict,
                fingerprint=fingerprint,
            )

    def update(
        self,
        table: Any,
        *,
        survey: str | None = None,
        codes: ArrayLike | None = None,
        vectors: ArrayLike | None = None,
        fingerprint: str | None = None,
    ) -> int:
        """Change sources in one commit. See `Transaction.update`."""
        with self.batch() as batch:
            return batch.update(
                table, survey=survey, codes=codes, vectors=vectors, fingerprint=fingerprint
            )

    def remove(
        self, ids: Any = None, *, missing_ok: bool = False, **filters: Unpack[Filters]
    ) -> int:
        """Remove sources, by id or by filter, in one commit. See `Transaction.remove`."""
        with self.batch() as batch:
            return batch.remove(ids, missing_ok=missing_ok, **filters)

    def set_scores(self, name: str, rows: ArrayLike, values: ArrayLike) -> None:
        """Set a column of floats in one commit. See `Transaction.set_scores`."""
        with self.batch() as batch:
            batch.set_scores(name, rows, values)

    def put_state(self, key: str, value: Any) -> None:
        with self.batch() as batch:
            batch.put_state(key, value)

    def put_blob(self, name: str, content: bytes | None) -> None:
        with self.batch() as batch:
            batch.put_blob(name, content)

    @contextmanager
    def _maintaining(self) -> Iterator[Store]:
        with self._store.writing:
            self._store.require_writer()
            if self._store.open_batch is not None:
                raise StorageError("A batch is open. Reindex or repair after it has ended.")
            yield self._store

    def reindex(
        self,
        index: Literal["flat", "ivf"] | None = None,
        *,
        lists: int | None = None,
        report: Report = report_nothing,
    ) -> None:
        """Merge segments and purge removed sources. No exact result changes.

        ``index`` is the type to have afterwards; by default the present one. For "ivf" it trains
        ``lists`` inverted lists and measures their recall. Other writers get turns meanwhile.
        """
        with self._maintaining() as store:
            keeps_ivf = store.latest_manifest().lists and len(self)
            index = index or ("ivf" if lists or keeps_ivf else "flat")
            if index not in ("flat", "ivf") or (index == "flat" and lists is not None):
                raise QueryError("The index is 'flat', or 'ivf' with an optional number of lists.")
            lists = None if lists is None else whole_number("lists", lists, 1)
            if index == "flat":
                reindexing.drop_lists(store)
            elif not len(self):
                raise StorageError(f"{self.path} is empty, and IVF learns from sources. Add some.")
            else:
                report("Training", 0, 1)
                reindexing.train_lists(store, lists)
                report("Training", 1, 1)
            reindexing.rewrite(store, report)
            if store.latest_manifest().lists:
                report("Measuring recall", 0, 1)
                reindexing.record_recall(store, measure_recall)
                report("Measuring recall", 1, 1)

    def snapshot(self, path: PathLike) -> int:
        """Copy the latest commit to a new folder, even under a writer. Return its version."""
        return write_snapshot(self._store, resolved(path)).version

    def check(self, *, repair: bool = False, report: Report = report_nothing) -> Findings:
        """Verify everything. ``repair`` rebuilds damaged segments, and needs ``mode="w"``."""
        if not repair:
            return checking.check(self._store, report)
        with self._maintaining() as store:
            return checking.repair(store, report)


def _lend(handle: Callable[[], Database | None], folder: Path) -> AbstractContextManager[Database]:
    database = handle()
    return nullcontext(database) if database and database._store.is_open else _reader(folder)


def _reader(folder: Path) -> Database:
    return Database(Store(folder, writable=False, wait_s=0))
