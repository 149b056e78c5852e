"""The database at survey scale: loading, size, memory, and queries beside other libraries.

    python -m benchmarks.scale                      # 10 million; needs 12 GB of disk
    python -m benchmarks.scale --millions 5 10 50   # and the growth; needs 30 GB
    python -m benchmarks.scale --keep big --quick   # builds once, and times again at each run

One database grows through the sizes, and the peers are timed at the middle one. The targets are
for 10 million there. Our times are for a whole default search: parsing and evaluating the filter,
the exact order, one row for each galaxy, and an astropy table of 100 hits with all their columns.
FAISS returns no metadata, its selectors are made beforehand, and it is credited with its best
number of threads.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import cosfiredb
from benchmarks.support import scale_races as races
from benchmarks.support.common import print_table, verdict
from benchmarks.support.scale_races import K, Workload
from benchmarks.support.scale_sources import (
    Expander,
    Sources,
    encode_simulated,
    spread,
    with_galaxies,
)

HELD_OUT = 1000
BATCH_ROWS = 2_500_000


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


def compare(
    db: cosfiredb.Database, workload: Workload, batch: Workload, scratch: Path | None
) -> None:
    """Race the peers and, given a folder for their files, LanceDB and an IVF index too."""
    from benchmarks.support.scale_peers import (
        Peers,  # not at the top, or the measured reader loads them
    )

    note("Timing FAISS and USearch")
    peers, size = Peers(db), f"k = {K}, at {len(db) / 1e6:g} million sources"
    header = ("Queries", "Agreement", "Target", "")
    print_table(f"Against brute force, {size}", header, races.agreement(db, peers, workload))
    rows = races.race_unfiltered(db, peers, workload) + races.race_filtered(db, peers, workload)
    rows += races.race_batch(db, batch)
    remarks = f"{db.count(where=workload.where) / len(db):.2%} pass the filter."
    if scratch:
        note("Timing LanceDB, and IVF on a snapshot")
        peers.load_lance(scratch / "lance")
        rows += races.race_lance(db, peers, workload)
        start = time.perf_counter()
        db.snapshot(scratch / "ivf.db")
        copied = time.perf_counter()
        with cosfiredb.open(scratch / "ivf.db", "w") as copy:
            copy.reindex("ivf")
            building_s = time.perf_counter() - copied
            rows += races.race_ivf(copy, peers, workload)
        remarks += f" A snapshot took {copied - start:.0f} s, and building IVF {building_s:.0f} s."
    columns = ("Query", "cosfiredb (ms)", "Peer", "Peer (ms)", "Ratio", "Target", "")
    print_table(f"One query, {size}", columns, rows)
    print(f"\n{remarks}")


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
    print("\nThe query times suppose that the vectors, 32 GB of them, stay in the page cache.")


def encoded_sources(folder: Path, count: int) -> Sources:
    """Encode simulated sources, unless an earlier run has left them in the folder."""
    if not (path := folder / "encoded.arrow").exists():
        note(f"Encoding {count:,} simulated sources")
        encode_simulated(count)[0].save(path)
    return Sources.load(path)


def grow(db: cosfiredb.Database, expander: Expander, size: int, step: int) -> float:
    """Add made-up sources until there are ``size``. Return the seconds that storing them took."""
    seconds = 0.0
    while len(db) < size:
        note(f"Loading {len(db):,} of {size:,} sources")
        sources = with_galaxies(expander.draw(min(step, size - len(db)), first=len(db)))
        start = time.perf_counter()
        db.add(
            sources.table, codes=sources.codes, vectors=sources.vectors, fingerprint=db.fingerprint
        )
        seconds += time.perf_counter() - start
    return seconds


def measure(db: cosfiredb.Database, workload: Workload) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        open_ms, private_mb = process.submit(read_as_a_service, db.path, workload).result()
    return {
        **{f"Query, {name} (ms)": workload.time(db, name) for name in workload.filters},
        "Open (ms)": open_ms,
        "Bytes a source on disk": sum(file.stat().st_size for file in db.path.rglob("*")) / len(db),
        "Reader's private memory (MB)": private_mb,
    }


def run(folder: Path, sizes: list[int], arguments: argparse.Namespace) -> None:
    encoded = encoded_sources(folder, arguments.encoded + HELD_OUT)
    seeds = encoded[HELD_OUT:]
    expander = Expander(seeds)
    made_up = expander.draw(200_000, first=sizes[-1])
    bright_mjy = round(float(np.quantile(made_up.table["flux_mjy"].to_numpy(), 0.99)), 3)
    workload = Workload(encoded[:HELD_OUT], bright_mjy)
    batch = Workload(made_up[: races.BATCH_QUERIES], bright_mjy)
    print_table(
        f"Spread of {len(seeds.codes):,} vectors (distances: median, 90th percentile)",
        ("Vectors", "Compact", "Nearest", "10th", "100th"),
        [("Encoded", *spread(seeds)), ("Made up", *spread(made_up[: len(seeds.codes)]))],
    )
    measured, load_s = {}, 0.0
    with cosfiredb.create(folder / "scale.db", exist_ok=True) as db:
        if len(db) > sizes[0] or (len(db) and sizes[1:]):
            raise SystemExit(f"{db.path} already has {len(db):,} sources. Keep another folder.")
        for size in sizes:
            load_s += grow(db, expander, size, min(BATCH_ROWS, sizes[0]))
            if sizes[1:]:
                measured[size] = {"Load (s)": load_s, **measure(db, workload)}
            if size == sizes[len(sizes) // 2]:
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    compare(db, workload, batch, None if arguments.quick else Path(scratch))
    if measured:
        report_growth(measured)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--millions", type=float, nargs="+", default=[10])
    parser.add_argument("--encoded", type=int, default=20_000, help="sources to really encode")
    parser.add_argument("--folder", type=Path, help="where to write, on a local disk")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the database for later runs")
    parser.add_argument("--quick", action="store_true", help="leave out LanceDB and IVF")
    arguments = parser.parse_args()
    sizes = sorted(round(millions * 1e6) for millions in arguments.millions)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        run(folder, sizes, arguments)
    note("Done")


if __name__ == "__main__":
    main()
