"""The database at survey scale: loading, size, memory, and queries beside FAISS and LanceDB.

    python -m benchmarks.scale                      # 5, 10 and 50 million; needs 25 GB of disk
    python -m benchmarks.scale --millions 0.5 1 2   # a quick look

One database grows through the sizes. The peers are timed at the middle one, and the targets are
for 10 million there. Our times are for a whole default search: parsing and evaluating the filter,
re-ranking, and an astropy table of 100 hits with all their columns. FAISS returns no
metadata, its selectors are made beforehand, and it is credited with its best number of threads.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np
import psutil

import cosfiredb
from benchmarks.common import median_seconds, print_table, verdict
from benchmarks.scale_sources import Expander, Sources, encode_simulated, spread
from cosfiredb.sky import separation_deg

if TYPE_CHECKING:
    from benchmarks.scale_peers import Peers

K = 100
QUERIES = 100
PEER_QUERIES = 4  # their time does not depend on the query
BATCH_ROWS = 2_500_000
RECALL = 0.95
FLAT = "IndexBinaryFlat"

Row = tuple[str, ...]
Filter = Callable[[int], dict[str, Any]]


@dataclass(frozen=True)
class Workload:
    """Real codes that are not in the database, and the filters to search them with."""

    queries: Sources
    bright_mjy: float

    def cone(self, number: int) -> tuple[float, float, float]:
        return number * 137.5 % 360, 5 + number * 31.7 % 80, 1.0

    @property
    def where(self) -> str:
        return f"flux_mjy > {self.bright_mjy}"

    @property
    def filters(self) -> dict[str, Filter]:
        return {
            "unfiltered": lambda _: {},
            "1% pass": lambda _: {"where": self.where},
            "1-degree cone": lambda number: {"cone": self.cone(number)},
        }

    def search(self, db: cosfiredb.Database, number: int, **options: Any) -> Any:
        code, vector = self.queries.codes[number], self.queries.vectors[number]
        return db.search(code=code, vector=vector, k=K, **options)

    def times(self, db: cosfiredb.Database, **options: Any) -> dict[str, float]:
        return {name: self.time(db, one, **options) for name, one in self.filters.items()}

    def time(self, db: cosfiredb.Database, filter_: Filter, **options: Any) -> float:
        return mean_ms(
            lambda number: self.search(db, number, **filter_(number), **options), QUERIES
        )


def mean_ms(query: Callable[[int], object], count: int) -> float:
    """Return the mean time of a query, in the median of three passes over them all."""
    return 1000 * median_seconds(lambda: [query(n) for n in range(count)], repeats=3) / count


def read_as_a_service(path: Path, workload: Workload) -> tuple[float, float]:
    """In a new process: return the milliseconds to open, and the private MB after queries."""
    open_ = cosfiredb.open
    start = time.perf_counter()
    with open_(path) as db:
        len(db)
        opening = time.perf_counter() - start
        for filter_ in workload.filters.values():
            for number in range(20):
                workload.search(db, number, **filter_(number))
        memory = psutil.Process().memory_info()
        return 1000 * opening, (memory.rss - memory.shared) / 1e6


def note(doing: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {doing}", file=sys.stderr, flush=True)


def ratio_row(query: str, own_ms: float, peer: str, peer_ms: float, target: float = 0) -> Row:
    ratio = peer_ms / own_ms
    judged = (f"{target:g}", verdict(ratio >= target)) if target else ("", "")
    return query, f"{own_ms:.2f}", peer, f"{peer_ms:.1f}", f"{ratio:.1f}", *judged


def race_exact(db: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    codes = workload.queries.codes
    ra, dec = peers.column("ra"), peers.column("dec")
    bright = peers.selector(peers.column("flux_mjy") > workload.bright_mjy)
    cones = [
        peers.selector(separation_deg(ra, dec, *workload.cone(number)[:2]) <= 1)
        for number in range(PEER_QUERIES)
    ]
    races: list[tuple[str, str, Callable[[int], Any], float]] = [
        ("unfiltered", FLAT, lambda n: peers.flat(codes[n], K), 2),
        ("1% pass", "Flat with a selector", lambda n: peers.flat(codes[n], K, bright), 2.5),
        ("1-degree cone", "Flat with a selector", lambda n: peers.flat(codes[n], K, cones[n]), 10),
        ("unfiltered", "LanceDB", lambda n: peers.lance(codes[n], K), 5),
        ("1% pass", "LanceDB, prefiltered", lambda n: peers.lance(codes[n], K, workload.where), 5),
    ]
    rows, ours = [], workload.times(db)
    for name, peer, query, target in races:
        for number in range(PEER_QUERIES):
            hits = workload.search(db, number, rerank=False, **workload.filters[name](number))
            if not np.array_equal(hits["distance"], query(number)):
                raise SystemExit(f"{peer} and cosfiredb disagree on query {number}, {name}.")
        timed = partial(mean_ms, query, PEER_QUERIES)
        peer_ms = timed() if "LanceDB" in peer else peers.fastest(timed)
        rows.append(ratio_row(name, ours[name], peer, peer_ms, target))
        if "Flat" in peer:
            with patch.dict(os.environ, COSFIREDB_THREADS="1"):
                alone_ms = workload.time(db, workload.filters[name])
            rows.append(ratio_row(f"{name}, on one core", alone_ms, peer, peer_ms))
    return rows


def race_ivf(copy: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    """Time the fewest lists that reach the wanted recall, and the number that is the default."""
    codes, ivf = workload.queries.codes, copy.info()["ivf"]
    last = [peers.flat(code, K)[-1] for code in codes]

    def recall(nprobe: int) -> float:
        options = {"approximate": True, "nprobe": nprobe, "rerank": False}
        hits = (workload.search(copy, number, **options)["distance"] for number in range(QUERIES))
        return float(np.mean([found <= limit for found, limit in zip(hits, last, strict=True)]))

    fewest = 1
    while recall(fewest) < RECALL:
        fewest += 1 + fewest // 8
    flat_ms = peers.fastest(partial(mean_ms, lambda n: peers.flat(codes[n], K), PEER_QUERIES))
    unfiltered = workload.filters["unfiltered"]
    names = {ivf["nprobe"]: f" (the default; it reports {ivf['recall']:.3f})"}
    rows = []
    for nprobe in dict.fromkeys((fewest, ivf["nprobe"])):
        name = f"IVF, {nprobe} of {ivf['lists']} lists, recall {recall(nprobe):.3f}"
        own_ms = workload.time(copy, unfiltered, approximate=True, nprobe=nprobe)
        target = 10 if nprobe == fewest else 0
        rows.append(ratio_row(name + names.get(nprobe, ""), own_ms, FLAT, flat_ms, target))
    exact_ms = workload.time(copy, unfiltered)
    return [*rows, ratio_row("unfiltered and exact, under IVF", exact_ms, FLAT, flat_ms, 2)]


def compare(db: cosfiredb.Database, peers: "Peers", workload: Workload, scratch: Path) -> None:
    note("Timing FAISS and LanceDB")
    rows = race_exact(db, peers, workload)
    note("Building IVF on a snapshot")
    start = time.perf_counter()
    db.snapshot(scratch / "ivf.db")
    copied = time.perf_counter()
    with cosfiredb.open(scratch / "ivf.db", "w") as copy:
        copy.reindex("ivf")
        reindexed = time.perf_counter()
        rows += race_ivf(copy, peers, workload)
    shutil.rmtree(scratch / "ivf.db")
    print_table(
        f"One query, k = {K}, at {len(db) / 1e6:g} million sources",
        ("Query", "cosfiredb (ms)", "Peer", "Peer (ms)", "Ratio", "Target", ""),
        rows,
    )
    print(
        f"\n{db.count(where=workload.where) / len(db):.2%} pass the filter. A snapshot took "
        f"{copied - start:.0f} s, and building IVF {reindexed - copied:.0f} s."
    )


def report_growth(measured: dict[int, dict[str, float]]) -> None:
    sizes = list(measured)
    first, last, allowed = measured[sizes[0]], measured[sizes[-1]], 1.2 * sizes[-1] / sizes[0]
    limits = {"Bytes a source on disk": 400, "Reader's private memory (MB)": 500}
    rows = []
    for name in first:
        growth, target, met = last[name] / first[name], "", ""
        if name in limits:
            target = f"at most {limits[name]}"
            met = verdict(all(one[name] <= limits[name] for one in measured.values()))
        elif not name.startswith("Open"):
            target, met = f"growth at most {allowed:g}", verdict(growth <= allowed)
        figures = (f"{one[name]:.1f}" for one in measured.values())
        rows.append((name, *figures, f"{growth:.1f}", target, met))
    header = ("", *(f"{size / 1e6:g} million" for size in sizes), "Growth", "Target", "")
    print_table("Growth", header, rows)
    times, on_disk = 500e6 / sizes[-1], last["Bytes a source on disk"]
    queries = [name for name in last if name.startswith("Query")]
    print_table(
        f"Estimate for 500 million (not measured: {sizes[-1] / 1e6:g} million, scaled linearly)",
        ("", "Estimate"),
        [
            ("Disk (GB)", f"{on_disk / 2:.0f}"),
            ("Load (minutes)", f"{last['Load (s)'] * times / 60:.0f}"),
            *((name, f"{last[name] * times:.0f}") for name in queries),
        ],
    )
    print("\nThe query times suppose that the codes, 24 GB of them, stay in the page cache.")


def main() -> None:
    from benchmarks.scale_peers import Peers  # not at the top, or the measured reader loads them

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--millions", type=float, nargs="+", default=[5, 10, 50])
    parser.add_argument("--encoded", type=int, default=20_000, help="sources to really encode")
    parser.add_argument("--folder", type=Path, help="where to write, on a local disk")
    arguments = parser.parse_args()
    sizes = sorted(round(millions * 1e6) for millions in arguments.millions)
    middle = sizes[len(sizes) // 2]

    note(f"Encoding {arguments.encoded:,} simulated sources")
    encoded, layout = encode_simulated(arguments.encoded + QUERIES)
    seeds = encoded[QUERIES:]
    expander = Expander(seeds)
    print_table(
        f"Spread of {len(seeds.codes):,} codes (distances: median, 90th percentile)",
        ("Codes", "Commonest class code", "Nearest", "10th", "100th"),
        [
            ("Encoded", *spread(seeds, layout)),
            ("Made up", *spread(expander.draw(len(seeds.codes)), layout)),
        ],
    )
    bright_mjy = np.quantile(expander.draw(200_000).table["flux_mjy"].to_numpy(), 0.99)
    workload = Workload(encoded[:QUERIES], round(float(bright_mjy), 3))

    measured, load_s = {}, 0.0
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        scratch = Path(folder)
        peers: Peers | None = Peers(scratch / "lance", layout.bits)
        with cosfiredb.create(scratch / "scale.db") as db:
            for size in sizes:
                note(f"Loading up to {size:,} sources")
                while len(db) < size:
                    sources = expander.draw(min(BATCH_ROWS, sizes[0], size - len(db)))
                    start = time.perf_counter()
                    db.add(
                        sources.table,
                        codes=sources.codes,
                        vectors=sources.vectors,
                        fingerprint=db.fingerprint,
                    )
                    load_s += time.perf_counter() - start
                    if peers:
                        peers.add(sources)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    open_ms, private_mb = process.submit(
                        read_as_a_service, db.path, workload
                    ).result()
                on_disk = sum(file.stat().st_size for file in db.path.rglob("*"))
                measured[size] = {
                    "Load (s)": load_s,
                    **{f"Query, {name} (ms)": ms for name, ms in workload.times(db).items()},
                    "Open (ms)": open_ms,
                    "Bytes a source on disk": on_disk / size,
                    "Reader's private memory (MB)": private_mb,
                }
                if peers and size == middle:
                    compare(db, peers, workload, scratch)
                    peers = None
                    shutil.rmtree(scratch / "lance")
    report_growth(measured)
    note("Done")


if __name__ == "__main__":
    main()
