"""What the anomaly ranking costs at survey scale, and how close it is to the exact one.

    python -m benchmarks.anomaly_scale                  # 1 and 10 million; needs 5 GB of disk
    python -m benchmarks.anomaly_scale --millions 0.1 1 --exact-sources 50000

Ranking is timed from a database with no scores: drawing the sample, scoring and storing every
source, and listing the top 1,000. The exact rankings are worked out here, by brute force.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cosfiredb
from benchmarks.support.common import median_seconds, print_table, verdict
from benchmarks.support.scale_sources import Expander, Sources, encode_simulated
from cosfiredb.discovery.sample import DETAIL_GAIN, NEIGHBOUR_SHARE
from cosfiredb.parallel import share
from cosfiredb.ranges import slices

TOP = 1000
K = 40
LABELS = 500
BATCH_ROWS = 1_000_000
ARRIVALS = 8192

Floats = NDArray[np.float32]


@contextmanager
def _empty_database() -> Iterator[cosfiredb.Database]:
    with tempfile.TemporaryDirectory() as folder, cosfiredb.create(Path(folder, "scale.db")) as db:
        yield db


def _add(db: cosfiredb.Database, sources: Sources) -> None:
    db.add(sources.table, codes=sources.codes, vectors=sources.vectors, fingerprint=db.fingerprint)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _timings(expander: Expander, count: int) -> list[float]:
    with _empty_database() as db:
        for rows in slices(count, BATCH_ROWS):
            _add(db, expander.draw(rows.stop - rows.start))
        ranking = _seconds(lambda: (db.store_scores(), db.anomalies(top=TOP)))
        ids = db.anomalies(top=LABELS)["id"].tolist()
        db.label(dict(zip(ids, np.random.default_rng(0).integers(1, 6, len(ids)), strict=True)))

        def afresh(work: Callable[[cosfiredb.Database], object]) -> float:
            def run() -> None:
                with cosfiredb.open(db.path) as reader:
                    work(reader)

            return median_seconds(run, repeats=1)

        listing = afresh(lambda reader: reader.anomalies(top=TOP))
        learning = afresh(lambda reader: reader.suggest())
        new = expander.draw(ARRIVALS)
        with db.batch() as batch:
            arriving = median_seconds(
                lambda: db.derive[0](batch, new.codes, new.vectors, new.table)
            )
        return [ranking, listing, learning, 1e3 * arriving / ARRIVALS]


def report_times(expander: Expander, millions: list[float]) -> None:
    # The small size runs before and after the large, since a machine's speed drifts over minutes.
    before, large, after = (_timings(expander, round(millions[n] * 1e6)) for n in (0, 1, 0))
    small = np.mean([before, after], axis=0)
    most = 1.5 * millions[1] / millions[0]
    ratio = large[0] / small[0]
    names = {
        "Score, store and rank everything (s)": f"{ratio:.1f} times; at most {most:g}: "
        + verdict(ratio <= most),
        f"Top {TOP:,} from stored scores (s)": "",
        f"Learn from {LABELS} labels and propose 10 (s)": f"under 10: {verdict(large[2] < 10)}",
        "Score an arriving source (ms)": f"under 0.015: {verdict(large[3] < 0.015)}",
    }
    rows = [
        [name, f"{first:.3g}", f"{second:.3g}", target]
        for (name, target), first, second in zip(names.items(), small, large, strict=True)
    ]
    print_table("The cost of ranking", ["", *(f"{x:g} million" for x in millions), "Target"], rows)


def _mean_distances(vectors: NDArray[np.int8]) -> Floats:
    """Return the mean distance to the nearest share of all sources, and to the nearest K."""
    points, count = vectors.astype(np.float32), max(round(NEIGHBOUR_SHARE * len(vectors)), K)
    squares = (points**2).sum(axis=1)
    right = np.column_stack([-2 * points, squares]).T
    left = np.column_stack([points, np.ones(len(points), np.float32)])

    def means(rows: slice) -> Floats:
        partial = left[rows] @ right
        partial.partition(count, axis=1)
        apart = np.sqrt(np.sort(partial[:, : count + 1])[:, 1:] + squares[rows, None])
        return np.column_stack([apart.mean(axis=1), apart[:, :K].mean(axis=1)])

    return np.vstack(share(means, slices(len(points), 64))).T


def report_agreement(sources: Sources) -> None:
    ids = np.array(sources.table["id"])
    with _empty_database() as db:
        _add(db, sources)
        shape, detail = np.hsplit(sources.vectors, [-db.layout.detail_dims])
        default = np.maximum(_mean_distances(shape)[0], DETAIL_GAIN * _mean_distances(detail)[0])
        to_nearest = _mean_distances(sources.vectors)[1]
        rows = []
        for name, k, exact in (("The default", None, default), (f"-k {K}", K, to_nearest)):
            listed = db.anomalies(top=TOP, k=k, distinct_arcsec=0, keep_flagged=True)["id"]
            shared = len({*listed.tolist()} & {*ids[np.argsort(-exact)[:TOP]]}) / TOP
            rows.append([name, f"{shared:.1%}", f"90%: {verdict(shared >= 0.9)}"])
    title = f"The top {TOP:,} of {len(ids):,}, against the exact ranking"
    print_table(title, ["Ranking", "Shared", "Target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", choices=("time", "agreement"))
    parser.add_argument("--millions", nargs=2, type=float, default=[1.0, 10.0])
    parser.add_argument("--exact-sources", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=20_000, help="simulated sources to encode")
    options = parser.parse_args()
    expander = Expander(encode_simulated(options.seeds)[0])
    if options.only != "time":
        report_agreement(expander.draw(options.exact_sources))
    if options.only != "agreement":
        report_times(expander, options.millions)


if __name__ == "__main__":
    main()
