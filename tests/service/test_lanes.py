import asyncio
import threading

from cosfiredb_indexer.service.lanes import Lanes


def test_a_search_waits_neither_for_slow_work_nor_for_a_long_search():
    lanes, released, started = Lanes(), threading.Event(), threading.Event()

    def long_search():
        started.set()
        return released.wait(20)

    async def main():
        held = [lanes.run(lambda: released.wait(20), "slow") for _ in range(8)]
        waiting = asyncio.gather(*held, lanes.run(long_search, "quick"))
        await asyncio.to_thread(started.wait)
        await asyncio.sleep(0.1)
        await lanes.run(released.set, "quick")
        return await waiting

    assert all(asyncio.run(main()))


def test_equal_work_is_shared_unless_it_has_begun():
    lanes, released, started, runs = Lanes(), threading.Event(), threading.Event(), []

    def work():
        started.set()
        runs.append(released.wait(20))
        return len(runs)

    async def main():
        first = asyncio.ensure_future(lanes.run(work, "rescoring", "key"))
        await asyncio.to_thread(started.wait)
        later = asyncio.gather(*(lanes.run(work, "rescoring", "key") for _ in range(3)))
        await asyncio.sleep(0)
        released.set()
        return [await first, *await later]

    assert asyncio.run(main()) == [1, 2, 2, 2]
