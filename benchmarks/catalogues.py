"""Time and memory to read a catalogue in each format, beside a library that only parses it.

    python -m benchmarks.catalogues [--rows N]

Ours also recognises the columns, converts units and finds repeated ids. Each figure is the least
CPU time of three alternating runs. Memory is the peak of a fresh process, at N and at 4N rows.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from astropy.table import Table

from benchmarks.support.common import print_table
from cosfiredb_indexer.catalogues import open_catalogue

PEERS: dict[str, tuple[str, Callable[[Path], object]]] = {
    "csv": ("pyarrow.csv", arrow_csv.read_csv),
    "parquet": ("pyarrow.parquet", pq.read_table),
    "fits": ("astropy", Table.read),
    "vot": ("astropy", Table.read),
}
VOTABLE_SHARE = 10  # astropy is slow to write one, so it gets a tenth of the rows


def write(path: Path, rows: int) -> None:
    """A table with as many columns as LoTSS's."""
    random = np.random.default_rng(0)
    columns: dict[str, object] = {"Source_Name": np.char.add("ILTJ", np.arange(rows).astype("U14"))}
    columns |= {"RA": random.uniform(0, 360, rows), "DEC": random.uniform(-90, 90, rows)}
    for name in ("flux_jy", "peak_jy", "size_arcsec", *(f"c{n}" for n in range(23))):
        columns[name] = random.lognormal(size=rows)
    if path.suffix == ".csv":
        arrow_csv.write_csv(pa.table(columns), path)
    else:
        Table(columns).write(path, format="votable" if path.suffix == ".vot" else None)


def read(path: Path) -> int:
    with open_catalogue(path) as catalogue:
        return sum(len(chunk.rows) for chunk in catalogue.chunks())


def peak_megabytes(path: Path) -> int:
    read(path)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def cpu_seconds(work: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    work(path)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    most, results = parser.parse_args().rows, []
    # A process starts with its parent's peak, so the readers come from a server that stays small.
    pool = ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        for form, (peer, parse) in PEERS.items():
            rows = most // VOTABLE_SHARE if form == "vot" else most
            small, large = (Path(folder, f"{size}.{form}") for size in ("small", "large"))
            write(small, rows)
            write(large, 4 * rows)
            runs = [(cpu_seconds(read, small), cpu_seconds(parse, small)) for _ in range(3)]
            ours, theirs = np.min(runs, axis=0)
            memory = pool.map(peak_megabytes, (small, large))
            results.append((form, rows, f"{ours:.3f}", peer, f"{ours / theirs:.1f}", *memory))
    header = ("Format", "Rows", "Seconds", "Peer", "Ours / peer", "MB at N", "MB at 4N")
    print_table("Reading a catalogue of 29 columns", header, results)


if __name__ == "__main__":
    main()
