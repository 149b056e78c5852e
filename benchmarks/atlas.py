"""How pure an atlas's groups are, and what an atlas costs beside scoring anomalies.

    python -m benchmarks.atlas                    # 10 million sources; needs 5 GB of disk
    python -m benchmarks.atlas --only purity
    python -m benchmarks.atlas --only time --millions 1

Purity is the share of sources that have the commonest label of their group. The shipped model has
seen first-labelled, so it is not used. For each half of the sky, a model that has seen none of that
half makes an atlas of all 666 sources, and only that half is scored. It is scored by the labels
that are commonest among all members, as is usual, and by those of the other half alone,
which gains nothing from chance.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

import cosfiredb
from benchmarks.support.anomaly_tools import add, scratch_database
from benchmarks.support.common import print_table, verdict
from benchmarks.support.datasets import catalogue
from benchmarks.support.quality_models import Recipe
from benchmarks.support.quality_sets import Images
from benchmarks.support.scale_sources import Expander, encode_simulated
from cosfiredb.ranges import slices
from cosfiredb_indexer.training.default.corpus import FOLDS

GROUPS, TARGET = 20, 0.76
BATCH_ROWS = 1_000_000

Values = NDArray[Any]


def _agreeing(groups: Values, labels: Values, voting: Values, scored: Values) -> int:
    """Count the scored sources whose label is the commonest among their group's voting ones."""
    votes = np.zeros((groups.max() + 1, labels.max() + 1), int)
    np.add.at(votes, (groups[voting], labels[voting]), 1)
    return int((votes.argmax(axis=1)[groups] == labels)[scored].sum())


def report_purity(seeds: int) -> None:
    images, recipe = Images(catalogue("first-labelled")), Recipe(0)
    right = np.zeros((2, 2, seeds))
    for fold in range(FOLDS):
        model = recipe.without_fold(fold)
        encoded = images.encoded(model)
        labels = np.unique(images["label"], return_inverse=True)[1][encoded.kept]
        unseen = images.folds[encoded.kept] == fold
        with scratch_database(model) as db:
            add(db, encoded, {"id": range(len(images.rows))})
            for seed in range(seeds):
                ours = np.asarray(db.atlas(GROUPS, seed=seed)["group"])
                peer = KMeans(GROUPS, random_state=seed).fit_predict(encoded.vectors)
                for system, groups in enumerate((ours, peer)):
                    for measure, voting in enumerate((np.ones_like(unseen), ~unseen)):
                        right[system, measure, seed] += _agreeing(groups, labels, voting, unseen)
    purity = right.mean(axis=2) / len(images.rows)
    print_table(
        f"{GROUPS} groups of first-labelled, mean of {seeds} seeds",
        ["", "Purity", "By the other half's labels", f"At least {TARGET:.0%}"],
        (
            [name, f"{usual:.1%}", f"{strict:.1%}", verdict(usual >= TARGET)]
            for name, (usual, strict) in zip(("atlas", "k-means"), purity, strict=True)
        ),
    )


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def report_time(sources: int, simulated: int) -> None:
    expander = Expander(encode_simulated(simulated)[0])
    with tempfile.TemporaryDirectory() as folder, cosfiredb.create(Path(folder, "a.db")) as db:
        for rows in slices(sources, BATCH_ROWS):
            new = expander.draw(rows.stop - rows.start)
            db.add(new.table, codes=new.codes, vectors=new.vectors, fingerprint=db.fingerprint)
        atlas, scoring = _seconds(db.atlas), _seconds(db.anomalies)
    print_table(
        f"An atlas of {sources:,} simulated sources, with its whole table",
        ["Seconds", "Atlas", "Scoring anomalies", "Ratio", "At most 1"],
        (
            [name, f"{ours:.1f}", f"{peer:.1f}", f"{ours / peer:.2f}", verdict(ours <= peer)]
            for name, ours, peer in zip(("wall", "CPU"), atlas, scoring, strict=True)
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["purity", "time"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--millions", type=float, default=10)
    parser.add_argument("--simulated", type=int, default=20_000, help="to blend the millions from")
    options = parser.parse_args()
    if options.only != "time":
        report_purity(options.seeds)
    if options.only != "purity":
        report_time(round(options.millions * 1e6), options.simulated)


if __name__ == "__main__":
    main()
