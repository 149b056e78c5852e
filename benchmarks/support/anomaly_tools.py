"""For the anomaly benchmarks: scratch databases, scikit-learn's detectors, simulated sky."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

import cosfiredb
from benchmarks.support.common import CACHE
from benchmarks.support.peers import DINOV2, Picture, peer_features
from cosfiredb.encoders.model import Encoded, Model
from cosfiredb_indexer.simulation import DEFAULT_MIX, write_field

OURS = "**cosfiredb**"
RARE = ("Ring", "X")
FIELD_SOURCES = 10_000

Values = NDArray[Any]


def add(db: cosfiredb.Database, encoded: Encoded, columns: Mapping[str, Sequence[Any]]) -> None:
    """Add encoded cutouts as ingestion would. ``columns`` has a row for each cutout."""
    kept = {name: np.asarray(values)[encoded.kept] for name, values in columns.items()}
    db.add(
        kept | encoded.columns,
        codes=encoded.codes,
        vectors=encoded.vectors,
        fingerprint=db.fingerprint,
    )


@contextmanager
def scratch_database(model: Model) -> Iterator[cosfiredb.Database]:
    with (
        tempfile.TemporaryDirectory() as folder,
        cosfiredb.create(Path(folder, "anomalies.db"), model=model) as db,
    ):
        yield db


def scores_by_row(db: cosfiredb.Database, **options: Any) -> Values:
    """Return the scores of a database whose ids are its row numbers."""
    ranked = db.anomalies(top=len(db), distinct_arcsec=0, columns=(), **options)
    return np.asarray(ranked["score"])[np.argsort(ranked["id"].astype(int))]


def our_scores(db: cosfiredb.Database) -> dict[str, Values]:
    others = {f"--method {name}": {"method": name} for name in ("balanced", "lof")}
    scores = {f"cosfiredb {name}": scores_by_row(db, **given) for name, given in others.items()}
    return {
        OURS: scores_by_row(db),
        **scores,
        "cosfiredb --for-size": scores_by_row(db, for_size=True),
    }


def detectors(name: str, features: Values, fitted: Values) -> dict[str, Values]:
    """Score every row with both of scikit-learn's detectors, fitted to the rows in a mask."""
    forest = IsolationForest(n_estimators=200, random_state=0).fit(features[fitted])
    factor = LocalOutlierFactor(novelty=True).fit(features[fitted])
    local = np.empty(len(features))
    local[fitted] = -factor.negative_outlier_factor_
    if not fitted.all():
        local[~fitted] = -factor.score_samples(features[~fitted])
    return {
        f"IsolationForest, {name}": -forest.score_samples(features),
        f"LocalOutlierFactor, {name}": local,
    }


def same_input_peers(
    model: Model, descriptors: Values, vectors: Values, fitted: Values
) -> dict[str, Values]:
    shapes = vectors[:, model.layout.class_dims :].astype(np.float32)
    return detectors("COSFIRE descriptors", descriptors, fitted) | detectors(
        "stored vectors", shapes, fitted
    )


def dino_peers(pictures: Sequence[Picture], fitted: Values) -> dict[str, Values]:
    return detectors("DINOv2", peer_features(DINOV2, pictures), fitted)


def simulated_fields(sources: int, seed: int) -> Iterator[tuple[Path, Path]]:
    """Yield the mosaics and catalogues of a survey with 1 ring or X in 1,000. They are cached."""
    mix = {kind: 0.999 * share for kind, share in DEFAULT_MIX.items()} | dict.fromkeys(RARE, 0.0005)
    for number in range(-(-sources // FIELD_SOURCES)):
        folder = CACHE / "anomaly-fields" / f"{seed}-{number}"
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            centre = (7.0 * number % 360, 30.0 - 5 * (7 * number // 360))
            write_field(
                partial, FIELD_SOURCES, seed=1000 * seed + number, mix=mix, centre_deg=centre
            )
            partial.rename(folder)
        yield folder / "simulated-mosaic.fits", folder / "simulated-catalogue.fits"
