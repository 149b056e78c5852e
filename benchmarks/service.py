"""The HTTP service under 16 clients on loopback, with and without ingestion beside it.

    python -m benchmarks.service           # a million sources; about 3 minutes
    python -m benchmarks.service --quick   # 100,000 sources and short runs

Every answer is JSON with all the columns. The in-process rate is that of `Database.search` with the
same queries, from one thread or from 16, whichever is higher. The two take turns,
and the median of eleven short rounds is shown. The clients share the server's cores.
"""

import argparse
import itertools
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import cosfiredb
from benchmarks.support.common import print_table, verdict
from benchmarks.support.scale_sources import Expander, encode_simulated
from benchmarks.support.service_clients import Load, drive
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import write_field

CLIENTS = 16
QUERIES = 200
ROUNDS = 11
LEAST_SHARE = 0.5
MOST_GROWTH = 1.1

Query = dict[str, Any]


def build(path: Path, count: int, encoded: int) -> dict[str, list[Query]]:
    """Make the database, and return the queries of each workload."""
    sources = Expander(encode_simulated(encoded)[0]).draw(count)
    with cosfiredb.create(path) as db:
        db.add(
            sources.table, codes=sources.codes, vectors=sources.vectors, fingerprint=db.fingerprint
        )
        db.store_scores()
    ids = sources.table["id"][:QUERIES].to_pylist()
    bright = f"flux_mjy > {np.quantile(sources.table['flux_mjy'].to_numpy(), 0.99):.3f}"
    return {
        "10 hits": [{"id": one} for one in ids],
        "100 hits": [{"id": one, "k": 100} for one in ids],
        "10 hits, 1% pass": [{"id": one, "where": bright} for one in ids],
        "10 hits, 1-degree cone": [
            {"id": one, "cone": [n * 137.5 % 360, 5 + n * 31.7 % 80, 1]}
            for n, one in enumerate(ids)
        ],
    }


def in_process(db: cosfiredb.Database, queries: list[Query], seconds: float, threads: int) -> float:
    waiting, start = itertools.cycle(queries), time.perf_counter()

    def work(_: int) -> int:
        done = 0
        while time.perf_counter() - start < seconds:
            db.search(**next(waiting))
            done += 1
        return done

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - start)


@contextmanager
def serving(path: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "cosfiredb_indexer", "serve", str(path), "--port", "0"]
    command.append("--public")  # A temporary folder is private, and would get a token.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        with ThreadPoolExecutor(1) as echo:
            try:
                greeting = server.stderr.readline()
                echo.submit(sys.stderr.writelines, server.stderr)
                yield int(re.findall(r":(\d+)/", greeting)[0]), psutil.Process(server.pid)
            finally:
                server.terminate()


def keep_ingesting(path: Path, field: tuple[Path, Path], started: Event, stop: Event) -> None:
    """Ingest one field again and again, each time as a new survey."""
    for number in itertools.count():
        ingest(path, field[0], catalogue=field[1], survey=f"night-{number}", workers=1)
        started.set()
        if stop.is_set():
            return


@contextmanager
def ingesting(path: Path, field: tuple[Path, Path]) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    started, stop = context.Event(), context.Event()
    writer = context.Process(target=keep_ingesting, args=(path, field, started, stop))
    writer.start()
    try:
        while writer.is_alive() and not started.wait(1):
            pass
        yield
    finally:
        stop.set()
        writer.join()
    if writer.exitcode:
        raise SystemExit("Ingestion failed.")


def latencies(load: Load) -> str:
    return ", ".join(f"{1000 * one:.0f}" for one in np.percentile(load.latencies_s, [50, 99]))


def report_ingestion(load: Load, added: int) -> None:
    quarter = max(len(load.samples) // 4, 1)
    early, late = map(
        statistics.median, (load.samples[quarter:][:quarter], load.samples[-quarter:])
    )
    rows = [
        ("Sources ingested meanwhile", f"{added:,}", "some", verdict(added > 0)),
        ("Searches a second", f"{load.rate:.0f}", "", ""),
        ("Latency: median, 99% (ms)", latencies(load), "", ""),
        ("Errors", load.errors, 0, verdict(not load.errors)),
        (
            "Server's private memory: second, last quarter (MB)",
            f"{early:.0f}, {late:.0f}",
            f"growth at most {MOST_GROWTH}",
            verdict(late <= MOST_GROWTH * early),
        ),
    ]
    title = f"All four workloads for {load.seconds:.0f} s, during ingestion"
    print_table(title, ("", "Measured", "Target", ""), rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sources", type=int, help="in place of either size")
    arguments = parser.parse_args()
    count, encoded, seconds = (100_000, 2000, 0.2) if arguments.quick else (1_000_000, 20_000, 0.6)
    count = arguments.sources or count

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "service.db")
        workloads = build(path, count, encoded)
        with cosfiredb.open(path) as db, serving(path) as (port, server):

            def private_mb() -> float:
                memory = server.memory_info()
                return float(memory.rss - memory.shared) / 1e6

            def over_http(queries: list[tuple[Query, int]], seconds: float) -> Load:
                return drive(port, queries, clients=CLIENTS, seconds=seconds, sample=private_mb)

            rows, mixed = [], []
            for name, queries in workloads.items():
                expected = [(query, len(db.search(**query))) for query in queries]
                mixed += expected
                over_http(expected, seconds)
                rounds = [
                    (
                        max(in_process(db, queries, seconds, threads) for threads in (1, CLIENTS)),
                        over_http(expected, seconds),
                    )
                    for _ in range(ROUNDS)
                ]
                own, load = sorted(rounds, key=lambda one: one[1].rate / one[0])[ROUNDS // 2]
                share, errors = load.rate / own, sum(one.errors for _, one in rounds)
                figures = f"{own:.0f}", f"{load.rate:.0f}", latencies(load), errors
                met = verdict(share >= LEAST_SHARE and not errors)
                rows.append((name, *figures, f"{share:.2f}", LEAST_SHARE, met))
            header = "Search by id", "In process", "HTTP", "Latency: median, 99% (ms)", "Errors"
            title = f"Searches a second: {count:,} sources, {CLIENTS} clients"
            print_table(title, (*header, "Share", "Target", ""), rows)

            with ingesting(path, write_field(folder, encoded // 4, seed=1)):
                before = len(db)
                load = over_http(sorted(mixed, key=lambda one: one[0]["id"]), 100 * seconds)
                added = len(db) - before
            report_ingestion(load, added)


if __name__ == "__main__":
    main()
