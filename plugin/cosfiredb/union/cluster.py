"""Call a function on one Dask worker, and wait for as long as that worker shows signs of life.

Dask's own tasks would wait for ever for a worker that has gone, and queue behind an ingest.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from cosfiredb.dask_client import connect
from cosfiredb.errors import ClusterError, CosfireError
from cosfiredb.storage import Manifest
from cosfiredb.union import worker as on_worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")

SILENT_S = 20.0  # A scheduler or a worker that does not answer a ping for this long is lost.
_PING_EVERY_S = 0.25
_MOST_CALLS = 64
_TRIES = 3


def at_once(work: Callable[[Item], Answer], items: list[Item]) -> list[Answer]:
    """Like ``map``, for work that only waits for other machines."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(min(len(items), _MOST_CALLS)) as threads:
        return list(threads.map(work, items))


class Cluster:
    """A connection to a scheduler. Its methods raise `ClusterError`."""

    def __init__(self, address: str) -> None:
        self.address, self._connecting = address, threading.Lock()
        self._client = connect(address, SILENT_S)

    def close(self) -> None:
        with suppress(TimeoutError):
            self._client.close(SILENT_S)

    @contextmanager
    def _running(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Iterator[Future[Any]]:
        if self._client.status != "running":
            raise ConnectionError("the connection to the scheduler has closed")
        future = asyncio.run_coroutine_threadsafe(work(), self._client.loop.asyncio_loop)
        try:
            yield future
        finally:
            future.cancel()

    async def _workers(self) -> list[str]:
        return sorted(await self._client.nthreads())

    async def _run(self, worker: str, *call: Any) -> Any:
        return (await self._client.run(*call, workers=[worker]))[worker]

    async def _ping(self, worker: str | None) -> None:
        workers = await self._workers()
        if worker is not None:
            if worker not in workers:
                raise ConnectionError("it has left the cluster")
            await self._run(worker, bool)

    def _result(self, work: Callable[[], Coroutine[Any, Any, Any]], worker: str | None) -> Any:
        try:
            with self._running(work) as answer:
                while not wait([answer], _PING_EVERY_S).done:
                    with self._running(partial(self._ping, worker)) as ping:
                        if not wait([answer, ping], SILENT_S, FIRST_COMPLETED).done:
                            raise ConnectionError(f"it was silent for {SILENT_S:g} s")
                        if not answer.done():
                            ping.result()
                return answer.result()
        except Exception as error:
            who = f"worker {worker}" if worker else f"scheduler {self.address}"
            cause = " ".join(str(error).split()) or type(error).__name__
            raise ClusterError(f"The Dask {who} failed ({cause:.200}).") from error

    def call(self, worker: str, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Return a function's result on a worker, or raise its `CosfireError`."""
        request = pickle.dumps((function, arguments))
        reply = self._result(lambda: self._run(worker, on_worker.answer, request), worker)
        found: Answer = pickle.loads(reply)  # noqa: S301, as Dask does with every result
        if isinstance(found, CosfireError):
            raise type(found)(f"On the Dask worker {worker}: {found}")
        return found

    def _holdings(self, paths: list[Path]) -> tuple[dict[str, dict[Path, Manifest]], list[str]]:
        """Return the databases of each worker that answers, and why the others did not."""
        with self._connecting:
            if self._client.status == "closed":
                self._client = connect(self.address, SILENT_S)
        failures = []

        def ask(worker: str) -> dict[Path, Manifest]:
            try:
                return self.call(worker, on_worker.manifests, paths, version("cosfiredb"))
            except CosfireError as error:
                failures.append(str(error))
                return {}

        workers = self._result(self._workers, None)
        return dict(zip(workers, at_once(ask, workers), strict=True)), failures

    def place(self, paths: list[Path]) -> dict[Path, str]:
        """Choose a worker for each database among those that have it, and share them out evenly."""
        for _ in range(_TRIES):  # On a shared disk, a commit may come between two workers' looks.
            holdings, failures = self._holdings(paths)
            holders = {path: [own for own in holdings if path in holdings[own]] for path in paths}
            if missing := [str(path) for path in paths if not holders[path]]:
                raise ClusterError(
                    f"No Dask worker of {self.address} has {', '.join(missing)}, of the "
                    f"{len(holdings)} that it has now. {' '.join([*failures[:1], ''])}"
                    "Check the path, and start the worker that has it."
                )
            unlike = [
                (path, first, other)
                for path, (first, *others) in holders.items()
                for other in others
                if holdings[other][path] != holdings[first][path]
            ]
            if not unlike:
                chosen: dict[Path, str] = {}
                for path in sorted(paths, key=lambda path: len(holders[path])):
                    chosen[path] = min(holders[path], key=list(chosen.values()).count)
                return chosen
        path, first, other = unlike[0]
        raise ClusterError(
            f"{path} is one database on the Dask worker {first}, and another on {other}. "
            "Give each its own path."
        )
