"""What the ingestion benchmarks share: a cheap simulated survey, and a watched subprocess."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

from cosfiredb_indexer.simulation import simulate_field
from cosfiredb_indexer.simulation.field import Field

COSFIREDB = [sys.executable, "-m", "cosfiredb_indexer"]

_DISTINCT_FIELDS = 3
_DENSITY_PER_DEG2 = 3000  # about four times LoTSS's, to keep the files small


def repeated_fields(count: int, sources_each: int) -> Iterator[Field]:
    """Yield fields spread along the equator, whose sources all have their own names and positions.

    Only three are simulated. The others are the same pixels under a header turned in RA.
    """
    fields = [
        simulate_field(
            sources_each, seed=seed, centre_deg=(0.0, 0.0), density_per_deg2=_DENSITY_PER_DEG2
        )
        for seed in range(min(count, _DISTINCT_FIELDS))
    ]
    for number in range(count):
        field, turn = fields[number % len(fields)], 360 * number / count
        header, catalogue = field.header.copy(), field.catalogue.copy()
        header["CRVAL1"] = turn
        catalogue.meta.clear()  # or the seeds would clash when catalogues are stacked
        catalogue["RA"][:] = (catalogue["RA"] + turn) % 360
        catalogue["Source_Name"] = [f"F{number}-{row}" for row in range(len(catalogue))]
        yield Field(field.image, header, catalogue)


def private_bytes(process: psutil.Process) -> int:
    """Return resident memory that no file backs, which the kernel cannot simply drop."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


@dataclass
class Run:
    """One command, start-up included.

    Attributes
    ----------
    cpu_seconds, own_cpu_seconds
        Of all its processes, and of the first alone.
    own_peak_bytes, worker_peak_bytes
        The most private memory seen in the first process, and in any one of its workers.
    """

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    own_cpu_seconds: float = 0.0
    own_peak_bytes: int = 0
    worker_peak_bytes: int = 0


def run_command(*arguments: object, sample: Callable[[int], None] | None = None) -> Run:
    """Run cosfiredb to its end. `sample` gets the private bytes of all its processes, often."""
    run, ended = Run(), threading.Event()

    def watch(process: psutil.Process) -> None:
        while not ended.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                run.own_cpu_seconds = sum(process.cpu_times()[:2])
                own, others = private_bytes(process), [*map(private_bytes, process.children())]
                run.own_peak_bytes = max(run.own_peak_bytes, own)
                run.worker_peak_bytes = max([run.worker_peak_bytes, *others])
                if sample:
                    sample(own + sum(others))

    command = [*COSFIREDB, *map(str, arguments)]
    start, used = time.perf_counter(), sum(os.times()[2:4])
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as child,
        ThreadPoolExecutor(1) as thread,
    ):
        watching = thread.submit(watch, psutil.Process(child.pid))
        try:
            child.wait()
            run.seconds, run.cpu_seconds = time.perf_counter() - start, sum(os.times()[2:4]) - used
        finally:
            ended.set()
        watching.result()
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return run
