"""Share one job's pieces among the cores. NumPy, Arrow and FAISS release the GIL for them."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DEFAULT_MOST_THREADS = 8  # a scan is bound by memory bandwidth well before this


def thread_count() -> int:
    asked = os.environ.get("COSFIREDB_THREADS", "")
    if asked.isdecimal():
        return max(int(asked), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _DEFAULT_MOST_THREADS)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(thread_count() - 1, 1), thread_name_prefix="cosfiredb")


os.register_at_fork(after_in_child=_helpers.cache_clear)


def share(
    work: Callable[[Item], Result], items: Sequence[Item], *, worthwhile: bool = True
) -> list[Result]:
    """Return ``work(item)`` for each item. Items are started in order.

    The calling thread works too and never waits for a helper to become free, so calls may nest,
    and many at once do not queue behind each other.
    """
    helpers = min(thread_count(), len(items)) - 1 if worthwhile else 0
    if helpers < 1:
        return [work(item) for item in items]
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(item)
        finally:
            waiting.clear()

    futures = []
    with suppress(RuntimeError):  # no thread may start while the interpreter exits
        for _ in range(helpers):
            futures.append(_helpers().submit(drain))
    try:
        drain()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[number] for number in range(len(items))]
