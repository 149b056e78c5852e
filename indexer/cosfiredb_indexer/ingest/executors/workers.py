"""Run batches here, in a pool or on a cluster, and hand back the results in order."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from cosfiredb.encoders.model import Model, encode_a_point
from cosfiredb_indexer.ingest.encode.cutting import close_images
from cosfiredb_indexer.ingest.executors.cluster import Cluster
from cosfiredb_indexer.ingest.executors.pool import Function, Pool, WorkerLostError
from cosfiredb_indexer.ingest.stopping import StoppedError, never

Context = TypeVar("Context")
Task = TypeVar("Task")
Result = TypeVar("Result")

_ATTEMPTS = 3
_FEW_BATCHES = 2  # as many as are done sooner here than by starting a pool
_GRACE_SECONDS = 10


def usable_cores() -> int:
    """Return the cores that this process may use, which under SLURM is not the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Wherever batches run. Processes and connections start only once there is work for them.

    Parameters
    ----------
    model
        Returns the model, which is loaded only once it is needed.
    count
        Local processes; by default one a core.
    scheduler
        A Dask scheduler's address, to use its workers instead.
    isolate
        Never run a batch in this process, which a file truncated under its map would kill.
    stopping
        Once true, the batch in hand is finished and `StoppedError` is raised.
    """

    def __init__(
        self,
        model: Callable[[], Model],
        *,
        count: int | None = None,
        scheduler: str | None = None,
        isolate: bool = False,
        stopping: Callable[[], bool] = never,
    ) -> None:
        self._model, self._count, self._scheduler = model, count or usable_cores(), scheduler
        self._isolate, self._stopping = isolate, stopping
        self._backend: Pool | Cluster | None = None
        self._limits = ExitStack()
        self._is_limited = False

    def map(
        self, function: Callable[[Task, Model], Result], tasks: Iterable[tuple[Context, Task]]
    ) -> Iterator[tuple[Context, Result | None]]:
        """Yield each task's context and result, in order, with few tasks in flight.

        A task whose worker dies is run again. The result is None if that keeps happening.
        """
        tasks = iter(tasks)
        first = list(itertools.islice(tasks, _FEW_BATCHES + 1))
        if not first:
            return
        tasks = itertools.chain(first, tasks)
        is_small = len(first) <= _FEW_BATCHES and self._backend is None
        if not self._scheduler and not self._isolate and (self._count == 1 or is_small):
            self._limit_threads()
            yield from ((context, function(task, self._model())) for context, task in tasks)
            return
        backend = self.start()
        flying: deque[tuple[Context, Task, Any]] = deque()
        while not self._stopping():
            room = max(0, 2 * backend.slots + 2 - len(flying))
            for context, task in itertools.islice(tasks, room):
                flying.append((context, task, backend.submit(function, task)))
            if not flying:
                return
            context, task, future = flying.popleft()
            yield context, self._result(backend, function, task, future)
        raise StoppedError

    def _result(self, backend: Pool | Cluster, function: Function, task: Any, future: Any) -> Any:
        for attempt in range(_ATTEMPTS):
            if attempt:
                future = backend.submit(function, task)
            deadline = time.monotonic() + _GRACE_SECONDS
            try:
                while not backend.wait(future, 0.2):
                    if not self._stopping():
                        deadline = time.monotonic() + _GRACE_SECONDS
                    elif time.monotonic() > deadline:
                        raise StoppedError
                return backend.result(future)
            except WorkerLostError:
                continue
        return None

    def start(self) -> Pool | Cluster:
        """Connect to the scheduler, or get ready to fork."""
        if self._backend is None and self._scheduler:
            self._backend = Cluster(self._scheduler, self._model())
        elif self._backend is None:
            encode_a_point(self._model())  # Load once what every fork would load for itself.
            self._limit_threads()
            self._backend = Pool(self._count, self._model())
        return self._backend

    def _limit_threads(self) -> None:
        if not self._is_limited:
            self._is_limited = True
            self._limits.enter_context(threadpool_limits(1))

    def rest(self) -> None:
        """End the processes or the connection, and with them any work in flight."""
        if self._backend is not None:
            backend, self._backend = self._backend, None
            backend.close()
        close_images()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._limits:
            self.rest()
