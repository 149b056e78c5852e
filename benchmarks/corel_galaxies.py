"""The encoder of the Corel benchmark on radio galaxies, beside the default COSFIRE model.

    python -m benchmarks.corel_galaxies [--sources N]

The training split of first-galaxies trains SURF-FREAK and fills the database. The test split asks.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cosfiredb
from benchmarks.support.common import print_table
from benchmarks.support.corel_data import cached_features
from benchmarks.support.datasets import catalogue
from cosfiredb.encoders.hashing import Matrix
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.evaluation.metrics import Ranking
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.recipe import fit_model
from cosfiredb_indexer.training.surf_freak.words import fit_encoder


def score(model: Model, descriptors: Matrix, labels: list[str], stored: int) -> list[str]:
    """Store the first ``stored`` sources, and search with the others."""
    hashes = model.hasher.hash(descriptors.astype(np.float32))
    with TemporaryDirectory() as folder, cosfiredb.create(Path(folder) / "db", model=model) as db:
        table = {"id": np.arange(stored), "label": labels[:stored]}
        db.add(
            table,
            codes=hashes.codes[:stored],
            vectors=hashes.vectors[:stored],
            fingerprint=db.fingerprint,
        )
        hits = db.search(
            code=hashes.codes[stored:], vector=hashes.vectors[stored:], k=100, columns=["label"]
        )
    found = np.array(hits["label"], str).reshape(len(labels) - stored, -1)
    ranking = Ranking.from_labels(labels[stored:], found, labels[:stored])
    return [
        f"{100 * one.mean():.1f}" for one in (ranking.average_precision(100), ranking.precision(20))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, help="at most so many of each split")
    limit = parser.parse_args().sources
    train, test = (catalogue("first-galaxies", split=name)[:limit] for name in ("train", "test"))
    paths, labels = ([row[name] for row in train + test] for name in ("path", "label"))
    stored = len(train)

    features = cached_features(paths)
    encoder = fit_encoder(features[:stored], SurfFreakOptions())
    histograms = np.stack([encoder.histogram(one) for one in features])
    surf_freak = fit_model(encoder, histograms[:stored], labels[:stored])
    cosfire = load_model()
    responses = cosfire.encode(read_cutout(Path(path)) for path in paths).descriptors
    print_table(
        f"first-galaxies: {len(test)} queries, {stored} sources",
        ["Encoder", "mAP@100", "P@20"],
        [
            ["SURF-FREAK", *score(surf_freak, histograms, labels, stored)],
            ["COSFIRE (default model)", *score(cosfire, responses, labels, stored)],
        ],
    )


if __name__ == "__main__":
    main()
