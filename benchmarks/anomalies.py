"""How well the anomaly ranking and its feedback find what is unusual, beside scikit-learn.

    python -m benchmarks.anomalies
    python -m benchmarks.anomalies --only meerkat feedback rings --no-peers --tuning

The defaults were chosen on what --tuning shows: the even rows of meerkat-interest, and
simulations with other seeds. The peers have scikit-learn's defaults,
but for twice the trees, and are given the same cutouts.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import cosfiredb
from benchmarks.support import anomaly_tools as tools
from benchmarks.support import datasets
from benchmarks.support.anomaly_tools import OURS, RARE, Values
from benchmarks.support.common import print_table, verdict
from benchmarks.support.peers import render
from cosfiredb.encoders.model import Model
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.ingest import read_sources

PARTS = ("meerkat", "feedback", "rings")
SHOWN, ROUND, RUNS = 150, 10, 10
PEER_FITTED, DINO_ORDINARY = 10_000, 1400


def _target(name: str, value: float, least: float, options: argparse.Namespace) -> str:
    is_judged = name.startswith(OURS) and not options.tuning
    return f"{least:g}: {verdict(value >= least)}" if is_judged else ""


def _best(scores: Values, count: int) -> Values:
    return np.argsort(-scores, kind="stable")[:count]


def _replay(db: cosfiredb.Database, given: Values, run: int | None, shown: int) -> Values:
    """Label what is proposed, ten at a time. A numbered run starts with ten random sources."""
    project, seen = f"run {run}", list[int]()
    while len(seen) < shown:
        if run is not None and not seen:
            rows = np.random.default_rng(run).choice(len(given), ROUND, replace=False).tolist()
        else:
            rows = db.suggest(project, top=ROUND, columns=())["id"].astype(int).tolist()
        db.label({row: given[row] for row in rows}, project=project)
        seen += rows
    return np.array(seen)


def meerkat(model: Model, options: argparse.Namespace) -> None:
    """The database holds the pictures alone: no position, size or score."""
    rows = datasets.meerkat_interest()
    odd_ids = {row["id"] for row in rows if int(row["line"]) % 2}
    rows = [row for row in rows if not (options.tuning and row["id"] in odd_ids)]
    given = np.array([int(row["score"]) for row in rows])
    good, everything = given >= 4, np.ones(len(rows), bool)
    subsets = {"all rows": everything, "odd rows": np.isin([r["id"] for r in rows], list(odd_ids))}
    subsets = {"even rows": everything} if options.tuning else subsets
    encoded = model.encode(read_cutout(row["path"]) for row in rows)
    shown = SHOWN // 2 // ROUND * ROUND if options.tuning else SHOWN

    with tools.scratch_database(model) as db:
        tools.add(db, encoded, {"id": range(len(rows))})
        systems = tools.our_scores(db)
        replays = {}
        if "feedback" in options.only:
            replays[f"{OURS}, mean of {RUNS} runs that start at random"] = [
                _replay(db, given, run, shown) for run in range(RUNS)
            ]
            replays[f"{OURS}, starting with the most unusual"] = [_replay(db, given, None, shown)]
    if options.peers:
        systems |= tools.same_input_peers(model, encoded.descriptors, encoded.vectors, everything)
        systems |= tools.dino_peers([datasets.read_picture(r["path"]) for r in rows], everything)

    if "meerkat" in options.only:
        table = []
        for name, scores in systems.items():
            areas = [roc_auc_score(good[one], scores[one]) for one in subsets.values()]
            table.append(
                [name, *(f"{x:.3f}" for x in areas), _target(name, areas[0], 0.89, options)]
            )
        title = "meerkat-interest with no labels: AUC for scores of 4 or 5"
        print_table(title, ["System", *subsets, "Target"], table)
    if replays:
        for name, scores in systems.items():
            replays[f"{name.strip('*')}, no feedback"] = [_best(scores, shown)]
        table = []
        for name, runs in replays.items():
            found = [np.mean([(good & one)[run].sum() for run in runs]) for one in subsets.values()]
            table.append([name, *(f"{x:.1f}" for x in found), _target(name, found[0], 55, options)])
        heads = [f"{name} (of {(good & one).sum()})" for name, one in subsets.items()]
        title = f"meerkat-interest with feedback: scores of 4 or 5 among the first {shown} shown"
        print_table(title, ["System", *heads, "Target"], table)


def rings(model: Model, options: argparse.Namespace) -> None:
    """DINOv2 is too slow for the whole survey, so all systems are also scored on a subsample."""
    rng, labels, pictures = np.random.default_rng(0), list[str](), {}
    descriptors, vectors = [], []

    def cutouts(files: tuple[Any, Any], rows: list[dict[str, Any]]) -> Iterator[Cutout]:
        for row, cutout in read_sources([files[0]], catalogue=files[1]):
            is_sampled = rng.random() < DINO_ORDINARY / options.sources or row["label"] in RARE
            if is_sampled and options.peers:
                pictures[len(labels) + len(rows)] = render(cutout.pixels)
            rows.append(row)
            yield cutout

    with tools.scratch_database(model) as db:
        for files in tools.simulated_fields(options.sources, seed=7 if options.tuning else 1):
            rows: list[dict[str, Any]] = []
            encoded = model.encode(cutouts(files, rows))
            columns = {name: [row[name] for row in rows] for name in ("ra", "dec", "size_arcsec")}
            tools.add(db, encoded, {"id": range(len(labels), len(labels) + len(rows)), **columns})
            labels += [row["label"] for row in rows]
            descriptors.append(encoded.descriptors)
            vectors.append(encoded.vectors)
        kinds, rare = np.array(labels), np.isin(labels, RARE)
        count = int(rare.sum())
        listed = db.anomalies(top=count, columns=())["id"].astype(int)
        systems = tools.our_scores(db)
    sample = np.array(list(pictures), int)
    if options.peers:
        fitted = rng.random(len(labels)) < PEER_FITTED / len(labels)
        systems |= tools.same_input_peers(model, np.vstack(descriptors), np.vstack(vectors), fitted)

    def in_sample(scores: Values) -> int | str:
        return int(rare[sample][_best(scores, count)].sum()) if len(sample) else ""

    table: list[list[Any]] = []
    for name, scores in systems.items():
        top = listed if name == OURS else _best(scores, count)
        found = [rare[top].sum(), *((kinds[top] == kind).sum() for kind in RARE)]
        target = _target(name, found[0], 0.7 * count, options)
        area = f"{roc_auc_score(rare, scores):.4f}"
        table.append([name, *found, area, in_sample(scores[sample]), target])
    if options.peers:
        for name, scores in tools.dino_peers(list(pictures.values()), ~rare[sample]).items():
            table.append([name, *["not run"] * 4, in_sample(scores), ""])
    header = ["System", f"In the top {count}", *RARE, "AUC", f"In the subsample's top {count}"]
    print_table(f"{count} rings and X shapes among {len(labels):,}", [*header, "Target"], table)
    if options.peers:
        print(
            f"\nThe subsample is those {count} and {len(sample) - count:,} others, to which alone "
            f"the DINOv2 peers are fitted. The other peers are fitted to {fitted.sum():,} sources."
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", metavar="FILE", help="in place of the default model")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--tuning", action="store_true", help="use only what may be tuned on")
    parser.add_argument("--sources", type=int, default=100_000, help="of the simulated survey")
    options = parser.parse_args()
    model = cosfiredb.load_model(options.model)
    if {"meerkat", "feedback"} & {*options.only}:
        meerkat(model, options)
    if "rings" in options.only:
        rings(model, options)


if __name__ == "__main__":
    main()
