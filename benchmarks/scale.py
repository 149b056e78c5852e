"""The database at survey scale: loading, size, memory, and queries beside FAISS and LanceDB.

    python -m benchmarks.scale                      # 5, 10 and 50 million; needs 20 GB of disk
    python -m benchmarks.scale --millions 0.5 1 2   # a quick look

One database grows through the sizes. The peers are timed at the middle one, and the targets are
for 10 million there. Our times are for a whole default search: parsing and evaluating the filter,
re-ranking, and an astropy table of 100 hits with all their columns.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
PEER_QUERIES = 10  # their time does not depend on the query
BATCH_ROWS = 2_500_000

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


def compare(db: cosfiredb.Database, peers: "Peers", workload: Workload, scratch: Path) -> None:
    codes, ours = workload.queries.codes, workload.times(db)
    ra, dec = peers.column("ra"), peers.column("dec")
    bright = peers.column("flux_mjy") > workload.bright_mjy
    cones = [separation_deg(ra, dec, *workload.cone(n)[:2]) <= 1 for n in range(PEER_QUERIES)]
    selectors = {
        "unfiltered": [None] * PEER_QUERIES,
        "1% pass": [peers.selector(bright)] * PEER_QUERIES,
        "1-degree cone": [peers.selector(cone) for cone in cones],
    }
    rows = []

    def row(query: str, own_ms: float, peer: str, peer_ms: float, target: float) -> None:
        ratio = peer_ms / own_ms
        figures = f"{own_ms:.2f}", peer, f"{peer_ms:.1f}", f"{ratio:.1f}", target
        rows.append((query, *figures, verdict(ratio >= target)))

    def race(name: str, peer: str, query: Callable[[int], Any], count: int, target: float) -> float:
        for number in range(count):
            hits = workload.search(db, number, rerank=False, **workload.filters[name](number))
            if not np.array_equal(hits["distance"], query(number)):
                raise SystemExit(f"{peer} and cosfiredb disagree on query {number}, {name}.")
        peer_ms = mean_ms(query, count)
        row(name, ours[name], peer, peer_ms, target)
        return peer_ms

    def flat(name: str) -> Callable[[int], Any]:
        return lambda number: peers.flat(codes[number], K, selectors[name][number])

    flat_ms = race("unfiltered", "IndexBinaryFlat", flat("unfiltered"), PEER_QUERIES, 2)
    for name, target in (("1% pass", 2.5), ("1-degree cone", 10)):
        race(name, "Flat with a selector", flat(name), PEER_QUERIES, target)
    race("unfiltered", "LanceDB", lambda n: peers.lance(codes[n], K), 4, 5)
    race(
        "1% pass", "LanceDB, prefiltered", lambda n: peers.lance(codes[n], K, workload.where), 4, 5
    )

    db.snapshot(scratch / "ivf.db")
    with cosfiredb.open(scratch / "ivf.db", "w") as copy:
        start = time.perf_counter()
        copy.reindex("ivf")
        reindex_s, ivf = time.perf_counter() - start, copy.info()["ivf"]
        found = 0
        for number in range(QUERIES):
            hits = workload.search(copy, number, approximate=True, rerank=False)
            found += int(np.sum(hits["distance"] <= peers.flat(codes[number], K)[-1]))
        recall = found / (K * QUERIES)
        unfiltered = workload.filters["unfiltered"]
        row(
            "IVF", workload.time(copy, unfiltered, approximate=True), "IndexBinaryFlat", flat_ms, 10
        )
        row("exact, on IVF", workload.time(copy, unfiltered), "IndexBinaryFlat", flat_ms, 2)
    shutil.rmtree(scratch / "ivf.db")
    print_table(
        f"One query, k = {K}, at {len(db) / 1e6:g} million sources",
        ("Query", "cosfiredb (ms)", "Peer", "Peer (ms)", "Ratio", "Target", ""),
        rows,
    )
    print(
        f"\n{bright.mean():.2%} pass the filter. IVF took {reindex_s:.0f} s to build. It probes "
        f"{ivf['nprobe']} of {ivf['lists']} lists and reports a recall of {ivf['recall']:.3f}; "
        f"these queries gave {recall:.3f} against a target of 0.95: {verdict(recall >= 0.95)}."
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
    times = 500e6 / sizes[-1]
    print(
        f"\nAn estimate for 500 million, scaled linearly from {sizes[-1] / 1e6:g} million: "
        f"{last['Bytes a source on disk'] / 2:.0f} GB on disk, {last['Load (s)'] * times / 60:.0f} "
        f"minutes to load, and {last['Query, unfiltered (ms)'] * times:.0f} ms an exact query "
        "if the codes stay in memory."
    )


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
                while len(db) < size:
                    sources = expander.draw(min(BATCH_ROWS, sizes[0], size - len(db)))
                    start = time.perf_counter()
                    db.add(sources.table, codes=sources.codes, vectors=sources.vectors)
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


if __name__ == "__main__":
    main()
