"""How many of the top 20 of each built-in kind are right, in a simulated survey.

    python -m benchmarks.kinds                    # 100,000 sources, ingested from mosaics
    python -m benchmarks.kinds --runs 10
    python -m benchmarks.kinds --cutouts          # only the resolved sources, each on its own

The survey's seeds are not that of the built-in examples. A hit is right only if it was drawn as
that very kind: a one-sided jet is wrong for FRI, and a double-double for FRII.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import cosfiredb
from benchmarks.support.anomaly_tools import FIELD_SOURCES, add
from benchmarks.support.common import print_table, verdict
from cosfiredb.ranges import slices
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import write_field
from scripts.draw_kinds import RESOLVED_MIX, SIMULATED_AS, observed

TOP, TARGET = 20, 0.8


def _ingest_fields(path: Path, sources: int, run: int) -> None:
    mix = RESOLVED_MIX | {"Compact": 1 - sum(RESOLVED_MIX.values())}
    for number, rows in enumerate(slices(sources, FIELD_SOURCES)):
        mosaic, catalogue = write_field(
            path.parent,
            rows.stop - rows.start,
            name=f"field-{number}",
            seed=1000 * run + number,
            mix=mix,
            centre_deg=(7.0 * number % 360, 30.0 - 5 * (7 * number // 360)),
        )
        ingest(path, [mosaic], catalogue=catalogue, survey="simulated")


def _add_cutouts(path: Path, sources: int, run: int) -> None:
    shapes = np.repeat(list(RESOLVED_MIX), [round(sources * s) for s in RESOLVED_MIX.values()])
    with cosfiredb.open(path, "w") as db:
        encoded = db.model.encode(observed(shapes, np.random.default_rng(run)))
        add(db, encoded, {"id": range(len(shapes)), "label": shapes.tolist()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--cutouts", action="store_true")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    right = np.zeros((options.runs, len(SIMULATED_AS)))
    for run in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kinds.db")
            cosfiredb.create(path, model=cosfiredb.load_model(options.model)).close()
            (_add_cutouts if options.cutouts else _ingest_fields)(path, options.sources, run)
            with cosfiredb.open(path) as db:
                for index, (kind, shape) in enumerate(SIMULATED_AS.items()):
                    right[run, index] = (db.search(kind=kind, k=TOP)["label"] == shape).sum() / TOP
    print_table(
        f"The top {TOP} of {options.sources:,} simulated sources, runs: {options.runs}",
        ["Kind", "Share of the survey", "Right", f"At least {TARGET:.0%}"],
        (
            [kind, f"{RESOLVED_MIX[shape]:.1%}", f"{share:.0%}", verdict(share >= TARGET)]
            for (kind, shape), share in zip(SIMULATED_AS.items(), right.mean(axis=0), strict=True)
        ),
    )


if __name__ == "__main__":
    main()
