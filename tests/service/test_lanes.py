import asyncio
import threading

from cosfiredb_indexer.service.lanes import Lanes


def test_a_search_waits_neither_for_slow_work_nor_for_a_long_search():
    lanes, released, started = Lanes(), threading.Event(), threading.Event()

    def long_search():
        started.set()
        return released.wait(20)

    async def main():
        held = [lanes.run(lambda: released.wait(20), is_slow=True) for _ in range(8)]
        waiting = asyncio.gather(*held, lanes.run(long_search, is_slow=False))
        await asyncio.to_thread(started.wait)
        await asyncio.sleep(0.1)
        await lanes.run(released.set, is_slow=False)
        return await waiting

    assert all(asyncio.run(main()))
