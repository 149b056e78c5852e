"""Shards on Dask workers, read through stand-ins.

The client runs the same queries as on its own disk. Scans go to the workers, and records come back.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.schema import ARROW_TYPES, Column
from cosfiredb.errors import ClusterError, StorageError
from cosfiredb.lazy import lazy
from cosfiredb.query.merging import Candidates, merge
from cosfiredb.query.planning import Plan
from cosfiredb.query.scoring import Scorer
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, RowSet
from cosfiredb.union import worker as on_worker
from cosfiredb.union.cluster import Cluster, at_once
from cosfiredb.union.shards import FunctionColumn, Shard, ShardSegment, Which
from cosfiredb.union.snapshot import UnionSnapshot
from cosfiredb.union.store import UnionStore

Answer = TypeVar("Answer")


def _of_segment(shard: Shard, index: int, name: str, *arguments: Any) -> Any:
    """Return an attribute of a segment, or what it gives for some arguments if it is a method."""
    found = getattr(shard.view.segments[index], name)
    return found(*arguments) if callable(found) else found[arguments[0]] if arguments else found


def _of_rows(shard: Shard, addresses: Indices, method: str, columns: Sequence[Column]) -> list[Any]:
    read = getattr(shard.view.grouped(addresses), method)
    return [read(column) for column in columns] if columns else [read()]


def _of_view(shard: Shard, method: str, *arguments: Any) -> Any:
    return getattr(shard.original, method)(*arguments)


def _candidates(
    shard: Shard, selection: Selection, scorers: Sequence[Scorer], need: int
) -> list[Candidates]:
    by_vectors = scorers[0].vectors is not None
    plan = Plan(selection.on(shard.view), queries=len(scorers), by_vectors=by_vectors)
    return [found for found, _ in plan.candidates_of_each(scorers, need)]


class _RemoteArray:
    def __init__(self, read: Callable[[Any], NDArray[Any]]) -> None:
        self._read = read

    def __getitem__(self, which: Which) -> NDArray[Any]:
        return self._read(which)


class RemoteSegment(ShardSegment):
    def __init__(self, shard: "RemoteShard", index: int) -> None:
        self._ask = partial(shard.ask, _of_segment, index)
        self.entry, self.files, self.dead = shard.manifest.entries[index], {}, None
        self._own_columns, self.replaced = shard.columns, {}
        if len(removed := shard.outline.removed[index]):
            self.dead = np.zeros(len(self), bool)
            self.dead[removed] = True
        for name in ("codes", "vectors", "hashes", "offsets"):
            vars(self)[name] = _RemoteArray(partial(self._ask, name))
        for name in ("sky_spans", "sky_row_offsets"):
            vars(self)[name] = partial(self._ask, name)

    @lazy
    def namesakes(self) -> Any:
        return self._ask("namesakes")

    def stored(self, name: str) -> Any:
        own = self._own_columns.get(name.casefold())
        held = own and FunctionColumn(own.kind, partial(self._ask, "read", own))
        return self.replaced.get(name) or held

    def conversions(self, column: Column) -> dict[str, tuple[str, str]]:
        return {}  # The worker converts, in `shown`.

    def shown(self, column: Column, which: Which) -> pa.Array:
        if column.name in self.replaced or self.stored(column.name) is None:
            return self.read(column, which)
        return self._ask("shown", column, which)


class RemoteShard(Shard):
    """One commit of a database that a worker has open."""

    def __init__(
        self, cluster: Cluster, worker: str, path: Path, outline: on_worker.Outline
    ) -> None:
        self._cluster, self.worker, self.outline = cluster, worker, outline
        self.folder, self.manifest = path, outline.manifest

    @classmethod
    def open(cls, cluster: Cluster, path: Path, worker: str) -> "RemoteShard":
        try:
            outline = cluster.call(worker, on_worker.latest, path, None)
        except ClusterError as error:
            raise _lost(path, error) from error
        assert outline is not None
        return cls(cluster, worker, path, outline)

    def segment(self, index: int) -> RemoteSegment:
        return RemoteSegment(self, index)

    def latest(self) -> "RemoteShard":
        """Ask the worker. If that has gone or lost the shard, look for another that has it."""
        cluster, path = self._cluster, self.folder
        try:
            outline = cluster.call(self.worker, on_worker.latest, path, self.outline.commit)
        except (ClusterError, StorageError):
            try:
                worker = cluster.place([path])[path]
            except ClusterError as error:
                raise _lost(path, error) from error
            found = self.open(cluster, path, worker)
            if found.manifest.generation < self.manifest.generation:
                raise _lost(path, f"The Dask worker {worker} has only an older copy.") from None
            return found
        return self if outline is None else RemoteShard(cluster, self.worker, path, outline)

    def ask(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        call = self.folder, self.outline.commit, function, *arguments
        try:
            found: Answer = self._cluster.call(self.worker, on_worker.with_shard, *call)
        except ClusterError as error:
            raise _lost(self.folder, f"{error} Start it again, and repeat the query.") from error
        return found

    def close(self) -> None:
        """The worker keeps the shard open, for other clients."""


def _lost(path: Path, cause: object) -> ClusterError:
    return ClusterError(f"The shard {path} is lost, so there is no whole answer. {cause}")


class RemoteRows(RowSet):
    """Reads each thing from all shards at once, and the expected columns together."""

    view: "RemoteSnapshot"

    def __init__(self, view: "RemoteSnapshot", addresses: Indices, order: Indices | None) -> None:
        super().__init__(view, addresses, order)
        grouped = addresses if order is None else addresses[order]
        pieces = np.split(grouped, view.shard_of(grouped).searchsorted(range(1, len(view.shards))))
        self._pieces = {number: own for number, own in enumerate(pieces) if len(own)}
        self._columns: dict[str, pa.Array] = {}

    def _fetch(self, method: str, columns: Sequence[Column] = ()) -> list[list[Any]]:
        def fetch(number: int) -> list[Any]:
            own = self._pieces[number] - self.view.shifts[number]
            return self.view.shards[number].ask(_of_rows, own, method, columns)

        return self.view.each(fetch, self._pieces)

    def _array(self, method: str) -> Any:
        if not len(self):
            return getattr(super(), method)()
        found = np.concatenate([own for (own,) in self._fetch(method)])
        return found if self._back is None else found[self._back]

    def numbers(self) -> Indices:
        return np.asarray(
            self._array("numbers") + self.view.first_rows[self.view.shard_of(self.addresses)]
        )

    def hashes(self) -> Any:
        return self._array("hashes")

    def codes(self) -> Any:
        return self._array("codes")

    def vectors(self) -> Any:
        return self._array("vectors")

    def expect(self, columns: Sequence[Column]) -> None:
        known = self._columns.keys() | self.view.rescored
        if wanted := [column for column in columns if column.name not in known]:
            fetched = self._fetch("read", wanted)
            for at, column in enumerate(wanted):
                none = pa.nulls(0, ARROW_TYPES[column.kind])
                values = pa.concat_arrays([none, *(own[at] for own in fetched)])
                self._columns[column.name] = (
                    values if self._back is None else values.take(self._back)
                )

    def read(self, column: Column) -> pa.Array:
        if column.name in self.view.rescored:
            return pa.array(self.view.scores_at(self.addresses))
        self.expect([column])
        return self._columns[column.name]

    def floats(self, column: Column) -> Any:
        type_ = np.float32 if column.kind == "float32" else np.float64
        return self.read(column).to_numpy(zero_copy_only=False).astype(type_)

    def texts(self, column: Column) -> Any:
        return self.read(column).to_numpy(zero_copy_only=False).astype(object)

    def coordinates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        self.expect([self.view.columns["ra"], self.view.columns["dec"]])
        return super().coordinates()


class RemotePlan(Plan):
    """Has each worker scan its own shards, and merges their best rows.

    A worker tests what a row's stored values decide. The rest needs the whole union, so it is
    tested here, and a shard that is then left with too few rows is asked for more.
    """

    def __init__(self, selection: Selection, **_: Any) -> None:
        assert isinstance(selection.view, RemoteSnapshot)
        self._selection, self._union, self.name = selection, selection.view, "scan"
        self._portable, self._is_whole = selection.portable(selection.view.rescored)

    def candidates(self, scorer: Scorer, need: int) -> tuple[Candidates, bool]:
        return self.candidates_of_each([scorer], need)[0]

    def candidates_of_each(
        self, scorers: Sequence[Scorer], need: int
    ) -> list[tuple[Candidates, bool]]:
        of_shard = partial(self._of_shard, scorers, need)
        found = self._union.each(of_shard, range(len(self._union.shards)))
        return [(merge(parts, need), True) for parts in zip(*found, strict=True)]

    def _of_shard(self, scorers: Sequence[Scorer], need: int, number: int) -> list[Candidates]:
        view, found, count = self._union, dict[Scorer, Candidates](), need
        while left := [scorer for scorer in scorers if scorer not in found]:
            offers = view.shards[number].ask(_candidates, self._portable, left, count)
            offers = [own._replace(addresses=own.addresses + view.shifts[number]) for own in offers]
            row_set = view.split(np.concatenate([own.addresses for own in offers]))
            if self._is_whole:
                passes = None if (dead := row_set.dead()) is None else ~dead
            else:
                passes = self._selection.accepted(row_set)
            start = 0
            for scorer, own in zip(left, offers, strict=True):
                offered = len(own.addresses)
                kept = own if passes is None else own.take(passes[start : start + offered])
                if len(kept.addresses) >= need or offered < count:
                    found[scorer] = kept
                start += offered
            count *= 4
        return [found[scorer] for scorer in scorers]


class RemoteSnapshot(UnionSnapshot):
    def __init__(self, shards: Sequence[Shard], folder: Path | None = None) -> None:
        super().__init__(shards, folder)
        self.derived["plan_type"] = RemotePlan

    def each(self, work: Callable[[int], Answer], numbers: Iterable[int]) -> list[Answer]:
        return at_once(work, list(numbers))

    def split(self, addresses: Indices) -> RemoteRows:
        return RemoteRows(self, addresses, addresses.argsort())

    def grouped(self, addresses: Indices) -> RemoteRows:
        return RemoteRows(self, addresses, None)

    def find(self, surveys: pa.Array, ids: pa.Array, hashes: Any = None) -> Indices:
        return self._find("find", surveys, ids)

    def find_hashes(self, hashes: Any) -> Indices:
        return self._find("find_hashes", hashes)

    def _find(self, method: str, *keys: Any) -> Indices:
        addresses = np.full(len(keys[0]), MISSING, np.int64)
        found = self.gather(range(len(self.shards)), _of_view, method, *keys)
        for own, shift in zip(found, self.shifts, strict=False):
            at = np.flatnonzero(own != MISSING)
            if (dead := self.split(own[at] + shift).dead()) is not None:
                at = at[~dead]
            addresses[at] = own[at] + shift
        return addresses


class RemoteStore(UnionStore):
    snapshot_type = RemoteSnapshot

    def __init__(self, paths: Sequence[Path], scheduler: str) -> None:
        self._cluster = Cluster(scheduler)
        with ExitStack() as on_error:
            on_error.callback(self._cluster.close)
            workers = self._cluster.place(list(paths))
            open_shard = partial(RemoteShard.open, self._cluster)
            super().__init__(at_once(lambda path: open_shard(path, workers[path]), list(paths)))
            on_error.pop_all()

    def _latest(self) -> list[Shard]:
        return at_once(lambda shard: shard.latest(), self._shards)

    def is_at_path(self) -> bool:
        return True  # Each worker follows its own paths.

    def close(self) -> None:
        super().close()
        self._cluster.close()
