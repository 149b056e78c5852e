"""The images that the quality table is measured on, each read once, and ranked by brute force."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from benchmarks.support import anomaly_tools
from benchmarks.support.common import DATA
from benchmarks.support.datasets import Row, read_map, read_picture
from benchmarks.support.datasets_made import LOTSS_PIXEL_ARCSEC
from benchmarks.support.peers import DINOV2, peer_features, render
from cosfiredb.encoders.model import Encoded, Model
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.training.default.corpus import read_corpus

Values = NDArray[Any]


class Images:
    """Rows with a ``path``. Indexing by a column's name gives that column."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._described: dict[bytes, Encoded] = {}

    def __getitem__(self, name: str) -> Values:
        return np.array([row.get(name, "") for row in self.rows])

    @cached_property
    def folds(self) -> Values:
        """The fold of each image, or of the one that it was made from."""
        folds = {source.path: source.fold for source in read_corpus(DATA)}
        return np.array([folds[Path(row.get("made_from", row["path"]))] for row in self.rows])

    @cached_property
    def _cutouts(self) -> list[Cutout]:
        return [_read(row) for row in self.rows]

    def encoded(self, model: Model) -> Encoded:
        """Encode the images. Models with the same filters share their descriptors."""
        key = b"".join(array.tobytes() for array in model.encoder.to_parts()[1].values())
        if key not in self._described:
            self._described[key] = model.encode(self._cutouts)
        known = self._described[key]
        new = model.hasher.hash(known.descriptors)
        columns = known.columns | dict(new.columns)
        return replace(known, codes=new.codes, vectors=new.vectors, columns=columns)

    def spread(self, model: Model, values: Values) -> Values:
        """Give values of the encoded images a row for every image, with NaN for the rejected."""
        whole = np.full((len(self.rows), *values.shape[1:]), np.nan)
        whole[self.encoded(model).kept] = values
        return whole

    def vectors(self, model: Model) -> Values:
        return self.spread(model, self.encoded(model).vectors)

    def anomaly_scores(self, model: Model, **options: Any) -> Values:
        """Score the images in a database that holds them alone, with no position or size."""
        with anomaly_tools.scratch_database(model) as db:
            anomaly_tools.add(db, self.encoded(model), {"id": range(len(self.rows))})
            return np.nan_to_num(self.spread(model, anomaly_tools.scores_by_row(db, **options)))

    def dino(self, chosen: Values) -> Values:
        """Return DINOv2's features of the chosen rows, and NaN for the others."""
        pictures = [
            render(read_map(path)) if path.endswith(".fits") else read_picture(path)
            for path in self["path"][chosen]
        ]
        features = peer_features(DINOV2, pictures)
        whole = np.full((len(self.rows), features.shape[1]), np.nan)
        whole[chosen] = features
        return whole


def _read(row: Row) -> Cutout:
    try:
        cutout = read_cutout(row["path"])
    except InputError:  # A picture that is refused counts as a miss.
        return Cutout(np.zeros((8, 8), np.float32))
    if size := row.get("size_arcsec"):
        return replace(cutout, size_px=float(size) / LOTSS_PIXEL_ARCSEC)
    return cutout


def nearest(queries: Values, references: Values | None, k: int) -> Values:
    """Return the rows of each query's k nearest references, or of the nearest other queries.

    A rejected query gets -1 for each, which `hits` turns into no answer.
    """
    apart = cdist(queries, queries if references is None else references)
    if references is None:
        np.fill_diagonal(apart, np.nan)
    return np.where(np.isnan(queries[:, :1]), -1, apart.argsort(axis=1, kind="stable")[:, :k])


def hits(values: Values, rows: Values) -> Values:
    return np.where(rows < 0, "", values[rows])
