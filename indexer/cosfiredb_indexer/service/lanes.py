"""The threads that requests run in. Each kind of work queues only behind its own kind."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, TypeVar

Result = TypeVar("Result")
Lane = Literal["quick", "slow", "ranking", "rescoring", "writing", "atlas"]

# Scoring the whole database has one thread, so that later requests find the first one's scores.
_THREADS = {
    "quick": 1,
    "spare": 4,
    "slow": 4,
    "ranking": 2,
    "rescoring": 1,
    "writing": 4,
    "atlas": 4,
}
_PATIENCE_S = 0.05


class Lanes:
    """Short searches run one after another, because at once they would only fight over the GIL.

    While one runs long, new ones go round it in spare threads.
    """

    def __init__(self) -> None:
        self._pools = {
            lane: ThreadPoolExecutor(threads, thread_name_prefix=f"cosfiredb-{lane}")
            for lane, threads in _THREADS.items()
        }
        self._queued: dict[Hashable, Future[Any]] = {}
        self._overdue_at = math.inf

    async def run(self, work: Callable[[], Result], lane: Lane, key: Hashable = None) -> Result:
        """Do the work in a thread. Work with equal keys that waits together is done once."""
        submit = asyncio.get_running_loop().run_in_executor
        if lane != "quick":
            pool = self._pools[lane]
            return await (submit(pool, work) if key is None else self._shared(pool, work, key))
        if time.monotonic() > self._overdue_at:
            return await submit(self._pools["spare"], work)
        return await submit(self._pools["quick"], self._timed, work)

    async def _shared(
        self, pool: ThreadPoolExecutor, work: Callable[[], Result], key: Hashable
    ) -> Result:
        future = self._queued.get(key)
        # Work that has begun may have read a commit from before this request was made.
        if future is None or future.running() or future.done():
            future = self._queued[key] = pool.submit(work)
        try:
            result: Result = await asyncio.shield(asyncio.wrap_future(future))
            return result
        finally:
            if self._queued.get(key) is future:
                del self._queued[key]

    def _timed(self, work: Callable[[], Result]) -> Result:
        self._overdue_at = time.monotonic() + _PATIENCE_S
        try:
            return work()
        finally:
            self._overdue_at = math.inf
