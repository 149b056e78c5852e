"""What runs on a Dask worker. It opens each of its shards once, for all clients."""

import asyncio
import pickle
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cosfiredb.database import resolved
from cosfiredb.errors import ClusterError, CosfireError, StorageError
from cosfiredb.ranges import Indices
from cosfiredb.storage import Manifest, Store, is_database
from cosfiredb.union.shards import Shard

_KEPT_S = 600  # how long an older commit stays mapped after a client has last read from it

Commit = tuple[str, int]  # one opening of a folder, and a manifest's generation


class Outline(NamedTuple):
    """What a client needs to know of one commit of a shard."""

    commit: Commit
    manifest: Manifest
    removed: list[Indices]  # row offsets, for each segment


class _Opened:
    def __init__(self, path: Path) -> None:
        self.store, self.name = Store(resolved(path), writable=False), uuid.uuid4().hex
        self.commits: dict[Commit, Shard] = {}
        self.used_at: dict[Commit, float] = {}


_opened: dict[Path, _Opened] = {}
_lock = threading.Lock()


async def answer(request: bytes) -> bytes:
    """Make a call in a thread, so that the worker still answers the scheduler meanwhile."""

    def call() -> bytes:
        function, arguments = pickle.loads(request)  # noqa: S301, as Dask does with every task
        try:
            return pickle.dumps(function(*arguments))
        except CosfireError as error:
            return pickle.dumps(error)

    return await asyncio.to_thread(call)


def manifests(paths: list[Path], client_version: str) -> dict[Path, Manifest]:
    """Say which of some databases this worker has."""
    if (own := version("cosfiredb")) != client_version:
        raise ClusterError(f"It has cosfiredb {own}. Install {client_version} on every worker.")
    found = {}
    for path in paths:
        if is_database(folder := resolved(path)):
            with closing(Store(folder, writable=False)) as store:
                found[path] = store.first_manifest
    return found


def latest(path: Path, known: Commit | None) -> Outline | None:
    """Return a shard's latest commit, or None if that is the known one."""
    with _lock:
        opened = _opened.get(path)
        if opened and not (opened.store.is_at_path() and opened.store.folder == resolved(path)):
            _opened.pop(path).store.close()
        opened = _opened[path] = _opened.get(path) or _Opened(path)
        view, now = opened.store.view(), time.monotonic()
        commit = opened.name, view.manifest.generation
        opened.commits.setdefault(commit, Shard(view, opened.store))
        opened.used_at[commit] = now
        for old in [old for old, then in opened.used_at.items() if now - then > _KEPT_S]:
            del opened.commits[old], opened.used_at[old]
    if commit == known:
        return None
    removed = [np.flatnonzero([] if own.dead is None else own.dead) for own in view.segments]
    return Outline(commit, view.manifest, removed)


def with_shard(path: Path, commit: Commit, function: Callable[..., Any], *arguments: Any) -> Any:
    with _lock:
        opened = _opened.get(path)
        if opened is None or commit not in opened.commits:
            raise StorageError("It no longer has the commit that was being read. Ask again.")
        shard, opened.used_at[commit] = opened.commits[commit], time.monotonic()
    with shard.original.diagnosing():
        return function(shard, *arguments)
