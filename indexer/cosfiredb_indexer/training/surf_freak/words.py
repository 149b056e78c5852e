"""Dictionaries of visual words, by k-means++."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans, kmeans_plusplus
from threadpoolctl import threadpool_limits

from cosfiredb.encoders.surf_freak.dictionary import (
    AXIS_LENGTH,
    Dictionary,
    FeatureSpace,
    freak_bits,
)
from cosfiredb.encoders.surf_freak.encoder import NO_KEYPOINTS, SurfFreakEncoder
from cosfiredb.encoders.surf_freak.features import (
    FREAK,
    PAIRED,
    SURF,
    UPRIGHT_FREAK,
    Features,
    take_share,
)
from cosfiredb.errors import InputError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions

_FREAK_DIMS = 64
_AXES_SAMPLE = 8000
_POINTS_PER_WORD, _SEEDING_POINTS_PER_WORD = 64, 10
_ITERATIONS = 8


def feature_kinds(options: SurfFreakOptions) -> tuple[str, ...]:
    """Return the kinds of feature that a variant has a dictionary for."""
    if options.variant == "words-fusion":
        return (SURF, FREAK, UPRIGHT_FREAK) if options.upright else (SURF, FREAK)
    return ({"surf": SURF, "freak": FREAK}.get(options.variant, PAIRED),)


def fit_encoder(
    pictures: Sequence[Features],
    options: SurfFreakOptions,
    *,
    seed: int = 0,
    report: Report = report_nothing,
) -> SurfFreakEncoder:
    """Cluster the features of the training pictures into a variant's dictionaries."""
    kinds, dictionaries = feature_kinds(options), []
    for done, kind in enumerate(kinds):
        report("Dictionaries", done, len(kinds))
        rows = np.concatenate(
            [take_share(features[kind], kind, options.feature_percent) for features in pictures]
        )
        if len(rows):
            # Threads would add up each centre in an order that changes from run to run.
            with threadpool_limits(1):
                dictionaries.append(_fit_dictionary(kind, rows, options, seed))
    report("Dictionaries", len(kinds), len(kinds))
    if not dictionaries:
        raise InputError(f"{NO_KEYPOINTS} in any training image. Try the variant freak.")
    return SurfFreakEncoder(tuple(dictionaries), float(options.feature_percent))


def _fit_dictionary(
    kind: str, rows: NDArray[np.uint8], options: SurfFreakOptions, seed: int
) -> Dictionary:
    rng = np.random.default_rng(seed)
    wanted = max(_POINTS_PER_WORD * options.words, _AXES_SAMPLE)
    # Empty sky gives one pattern over and over, which would crowd the others out of the sample.
    drawn = rows[rng.choice(len(rows), min(len(rows), 4 * wanted), replace=False)]
    sample = _distinct(drawn)[:wanted]
    axes = np.empty((0, 0), np.int16) if kind == SURF else _principal_axes(sample[:_AXES_SAMPLE])
    space = FeatureSpace(kind, axes, options.paired_weight)
    points = _distinct(space.points(sample).astype(np.int16)).astype(np.float32)
    if len(points) > options.words:
        seeding = points[: _SEEDING_POINTS_PER_WORD * options.words]
        start = kmeans_plusplus(seeding, options.words, random_state=seed, n_local_trials=1)[0]
        means = KMeans(options.words, init=start, n_init=1, max_iter=_ITERATIONS).fit(points)
        points = means.cluster_centers_
    return Dictionary(space, np.rint(points).astype(np.int16))


def _distinct(rows: NDArray[Any]) -> NDArray[Any]:
    """Drop repeated rows, and keep the order."""
    whole_rows = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))
    return rows[np.sort(np.unique(whole_rows, return_index=True)[1])]


def _principal_axes(rows: NDArray[np.uint8]) -> NDArray[np.int16]:
    bits = freak_bits(rows)
    bits -= bits.mean(axis=0)
    axes = np.linalg.eigh(bits.T @ bits).eigenvectors[:, -_FREAK_DIMS:]
    return np.asarray(np.rint(AXIS_LENGTH * axes), np.int16)
