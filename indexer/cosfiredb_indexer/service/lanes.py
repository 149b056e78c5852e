"""The threads that requests run in."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_THREADS = 4
_PATIENCE_S = 0.05


class Lanes:
    """Short searches run one after another, because at once they would only fight over the GIL.

    While one runs long, new ones go round it. Work that is known to be slow has its own threads.
    """

    def __init__(self) -> None:
        self._quick = ThreadPoolExecutor(1, thread_name_prefix="cosfiredb-quick")
        self._spare = ThreadPoolExecutor(_THREADS, thread_name_prefix="cosfiredb-spare")
        self._slow = ThreadPoolExecutor(_THREADS, thread_name_prefix="cosfiredb-slow")
        self._overdue_at = math.inf

    async def run(self, work: Callable[[], Result], *, is_slow: bool) -> Result:
        submit = asyncio.get_running_loop().run_in_executor
        if is_slow:
            return await submit(self._slow, work)
        if time.monotonic() > self._overdue_at:
            return await submit(self._spare, work)
        return await submit(self._quick, self._timed, work)

    def _timed(self, work: Callable[[], Result]) -> Result:
        self._overdue_at = time.monotonic() + _PATIENCE_S
        try:
            return work()
        finally:
            self._overdue_at = math.inf
