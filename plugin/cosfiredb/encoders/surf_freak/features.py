"""Local features: SURF (Bay et al.) from mahotas, and FREAK (Alahi et al.) from OpenCV."""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import MissingExtraError, require

SURF, FREAK, UPRIGHT_FREAK, PAIRED = KINDS = ("surf", "freak", "upright-freak", "paired")
"""SURF at its keypoints; FREAK on a grid, turned to the local gradient or not; and both
descriptors side by side at SURF's keypoints."""

Features = dict[str, NDArray[np.uint8]]
"""For each kind, a row of bytes for each point. SURF is 64 signed bytes; FREAK is 512 bits."""

DESCRIPTOR_BYTES = 64
MAX_KEYPOINTS = 1024
GRID_PX = 8

# Both libraries drop a point whose pattern leaves the picture, so its border is mirrored.
_MARGIN_PX = 64
_FREAK_SIZES = (7.0, 18.0)  # OpenCV's smallest, and the largest that stays inside the margin
_FREAK_SIZE_PER_SURF_SCALE = 4.0
# Fine, upright structure is what the turned pattern misses most.
_PATTERN_RADIUS_PX = {FREAK: 22.0, UPRIGHT_FREAK: 11.0}


def extract(grey: NDArray[np.uint8], kinds: Collection[str]) -> Features:
    """Describe a picture's points. Keypoints come strongest first, and there may be none."""
    padded = np.pad(grey, _MARGIN_PX, mode="reflect")
    features = {
        kind: _freak(kind).compute(padded, _grid(*grey.shape))[1]
        for kind in (FREAK, UPRIGHT_FREAK)
        if kind in kinds
    }
    if SURF in kinds or PAIRED in kinds:
        found = _surf(grey, padded)
        features[SURF] = np.rint(127 * found[:, 6:]).astype(np.int8).view(np.uint8)
        if PAIRED in kinds:
            features[PAIRED] = np.hstack([features[SURF], _freak_at(padded, found)])
    return features


def take_share(rows: NDArray[np.uint8], kind: str, percent: float) -> NDArray[np.uint8]:
    """Keep a percentage of the features: the strongest keypoints, or an even part of a grid."""
    count = int(np.ceil(len(rows) * percent / 100))
    if kind in (SURF, PAIRED) or count == len(rows):
        return rows[:count]
    # Steps of the golden ratio spread any share evenly; every nth point serves only 1/n.
    return rows[np.argsort(np.arange(len(rows)) * 0.6180339887 % 1)[:count]]


def _surf(grey: NDArray[np.uint8], padded: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return rows of y, x, scale, score, Laplacian, angle and 64 values, in the padded picture."""
    surf = require("mahotas.features.surf", extra="surf")
    points = surf.interest_points(grey, max_points=MAX_KEYPOINTS)
    points[:, :2] += _MARGIN_PX
    found: NDArray[np.float64] = surf.descriptors(padded, points)
    return found[np.isfinite(found).all(axis=1)]


def _freak_at(padded: NDArray[np.uint8], keypoints: NDArray[np.float64]) -> NDArray[np.uint8]:
    if not len(keypoints):
        return np.empty((0, DESCRIPTOR_BYTES), np.uint8)
    sizes = np.clip(_FREAK_SIZE_PER_SURF_SCALE * keypoints[:, 2], *_FREAK_SIZES)
    make = _opencv().KeyPoint
    points = [make(x, y, size) for (y, x), size in zip(keypoints[:, :2], sizes, strict=True)]
    rows: NDArray[np.uint8] = _freak(FREAK).compute(padded, points)[1]
    return rows


@lru_cache(maxsize=16)
def _grid(height: int, width: int) -> Any:
    y, x = np.mgrid[GRID_PX // 2 : height : GRID_PX, GRID_PX // 2 : width : GRID_PX] + _MARGIN_PX
    places = np.column_stack([x.ravel(), y.ravel()]).astype(np.float32)
    return _opencv().KeyPoint_convert(places, size=_FREAK_SIZES[0])


@cache
def _freak(kind: str) -> Any:
    freak = _opencv().xfeatures2d.FREAK_create(
        orientationNormalized=kind == FREAK,
        scaleNormalized=kind == FREAK,
        patternScale=_PATTERN_RADIUS_PX[kind],
    )
    # The first call builds the sampling pattern. After it, threads can share the object.
    freak.compute(np.zeros((2 * _MARGIN_PX + GRID_PX,) * 2, np.uint8), _grid(GRID_PX, GRID_PX))
    return freak


def _opencv() -> Any:
    cv2 = require("cv2", extra="surf")
    if not hasattr(cv2, "xfeatures2d"):
        raise MissingExtraError(
            "This build of OpenCV has no FREAK. Uninstall every opencv-* package, then install "
            "the 'surf' extra: run pip install '.[surf]' in a clone of cosfiredb."
        )
    return cv2
