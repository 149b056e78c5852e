"""Random shapes that follow no rule of radio galaxies.

They show a model what else a source could look like, so that its filters and its embedding have
room for shapes that no training class has.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.images.cutout import Pixels
from cosfiredb_indexer.training.default.augmentation import SIDE_PX

_BEAM_SIGMA = BEAM_PX / 2.355
_POINTS = 80


def scribble(rng: np.random.Generator) -> Pixels:
    """Draw random strokes or a patchy cloud, 5 to 30 beams across, with a peak of 1."""
    radius = BEAM_PX * np.exp(rng.uniform(np.log(2.5), np.log(15)))
    image = _cloud(radius, rng) if rng.uniform() < 0.3 else _strokes(radius, rng)
    image /= image.max()
    if rng.uniform() < 0.3:  # a host galaxy's core
        squares = ((np.indices(image.shape) - (SIDE_PX - 1) / 2) ** 2).sum(axis=0)
        image += rng.uniform(0.3, 2) * np.exp(-np.minimum(squares / (2 * _BEAM_SIGMA**2), 30))
    return np.asarray(image / image.max(), np.float32)


def _strokes(radius: float, rng: np.random.Generator) -> NDArray[np.float64]:
    count, along = int(rng.integers(2, 5)), np.linspace(0, 1, _POINTS)
    curls = rng.normal(0, rng.choice([0.3, 1.5, 4.0]), (count, 1))
    if rng.uniform() < 0.2:
        count, curls = 1, rng.uniform(5, 8, (1, 1))
    headings = rng.uniform(0, 2 * np.pi, (count, 1)) + curls * along
    paths = np.cumsum(np.exp(1j * headings), axis=1) * rng.uniform(0.5, 1, (count, 1)) / _POINTS
    # Strokes start together, lie across each other, or follow one another.
    match rng.integers(3):
        case 1:
            paths -= paths[np.arange(count), rng.integers(_POINTS, size=count)][:, None]
        case 2:
            paths[1:] += np.cumsum(paths[:-1, -1:], axis=0)
    # Jets come in pairs, so many real shapes are much the same after half a turn.
    if count > 1 and rng.uniform() < 0.4:
        paths = np.concatenate([paths, -paths * np.exp(rng.normal(0, 0.12, 2) @ [1, 1j])])
    paths -= paths.mean()
    points = paths.ravel() * radius / np.abs(paths).max() + (SIDE_PX - 1) / 2 * (1 + 1j)
    gains, slopes = rng.normal(0, [[[0.5]], [[0.8]]], (2, len(paths), 1))
    light = np.exp(gains + slopes * (along - 0.5))
    edges = np.arange(SIDE_PX + 1) - 0.5
    image = np.histogram2d(points.imag, points.real, [edges, edges], weights=light.ravel())[0]
    width = radius * rng.uniform(0, 0.14)
    return np.asarray(ndimage.gaussian_filter(image, np.hypot(width, _BEAM_SIGMA)))


def _cloud(radius: float, rng: np.random.Generator) -> NDArray[np.float64]:
    grain = np.hypot(radius * rng.uniform(0.05, 0.3), _BEAM_SIGMA)
    patches = ndimage.gaussian_filter(rng.standard_normal((SIDE_PX, SIDE_PX)), grain)
    y, x = (np.indices(patches.shape) - (SIDE_PX - 1) / 2) / radius
    outline = np.exp(-2 * (x**2 + (y / rng.uniform(0.5, 1)) ** 2) ** rng.uniform(1, 2))
    return np.asarray(outline * np.exp(rng.uniform(0.2, 0.8) * patches / patches.std()))
