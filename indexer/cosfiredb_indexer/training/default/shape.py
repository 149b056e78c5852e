"""The shape part of a code, learnt without labels."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, stats
from torch.nn import functional

from cosfiredb.encoders.hashing import Matrix, ShapePart
from cosfiredb.progress import Report
from cosfiredb_indexer.training.default.prototypes import (
    DEPTH_COLUMN,
    FITTED_COLUMNS,
    SIZED_COLUMNS,
    WIDE_COLUMNS,
)
from cosfiredb_indexer.training.default.views import DescribedViews, Origin

_COMPONENTS, _WHITENING = 384, 0.4
_BATCH, _TEMPERATURE, _LEARNING_RATE = 384, 0.125, 6e-3
# One point source is much like another, so there is little to learn from telling them apart.
_COMPACT_WEIGHT = 0.2
_DEPTH_WEIGHT = 0.15
VECTOR_SCALE = 72.0
"""The stored vector's units to a unit of likeness."""


class _Novelty(NamedTuple):
    """A group of directions among some of the descriptor's columns.

    Attributes
    ----------
    rounds
        How often to fit again, with more weight on the ordinary sources that stood out.
    ordinary_percent
        The share of resolved training views that are left with no novelty.
    """

    columns: slice
    dims: int
    ridge: float
    rounds: int
    ordinary_percent: float
    slope: float
    ceiling: float


# The first finds a strange outline at any size. The second finds what is large and full.
_NOVELTY = (
    _Novelty(FITTED_COLUMNS, 6, 0.003, 4, ordinary_percent=98.5, slope=1.8, ceiling=1.7),
    _Novelty(WIDE_COLUMNS, 4, 0.2, 0, ordinary_percent=96, slope=0.35, ceiling=4.0),
)


def fit_shape_part(
    views: DescribedViews,
    *,
    bits: int,
    dims: int,
    steps: int,
    rng: np.random.Generator,
    report: Report,
) -> ShapePart:
    novelty = np.hstack([_fit_novelty(views, group) for group in _NOVELTY])
    curves = np.array([(group.dims, group.slope, group.ceiling) for group in _NOVELTY])
    likeness = _fit_likeness(views, dims - novelty.shape[1] - 1, steps, rng, report)
    depth = _layer(np.array([[_DEPTH_WEIGHT]]), np.zeros(1), DEPTH_COLUMN, len(novelty) - 1)
    compact = views.descriptors[views.is_compact] @ likeness[:-1] + likeness[-1]
    planes = _planes(compact / np.linalg.norm(compact, axis=1, keepdims=True), bits, rng)
    mixing = VECTOR_SCALE * stats.ortho_group.rvs(dims, random_state=rng)
    real = views.descriptors[views.origins == Origin.REAL]
    typical = np.array([real.mean(axis=0), real.std(axis=0) + 1e-6])
    maps = (likeness, depth, novelty, curves, planes, mixing, typical)
    return ShapePart(*(np.ascontiguousarray(matrix, np.float32) for matrix in maps))


def _layer(weights: Matrix, mean: Matrix, columns: slice, width: int) -> NDArray[np.float64]:
    """Return the map of a whole descriptor that centres some columns and applies ``weights``."""
    layer = np.zeros((width + 1, weights.shape[1]))
    layer[:-1][columns], layer[-1] = weights, -mean @ weights
    return layer


def _fit_novelty(views: DescribedViews, group: _Novelty) -> NDArray[np.float64]:
    """Find the directions in which scribbles vary most, relative to ordinary sources."""
    is_scribble, descriptors = (
        views.origins == Origin.SCRIBBLED,
        views.descriptors[:, group.columns],
    )
    ordinary = descriptors[~is_scribble & ~views.is_compact].astype(float)
    mean = ordinary.mean(axis=0)
    ordinary, scribbles = ordinary - mean, descriptors[is_scribble] - mean
    scatter, emphasis = scribbles.T @ scribbles / len(scribbles), np.ones(len(ordinary))
    for _ in range(group.rounds + 1):
        spread = ordinary.T * emphasis @ ordinary / emphasis.sum()
        spread += group.ridge * spread.diagonal().mean() * np.eye(len(spread))
        ratios, directions = linalg.eigh(scatter, spread)
        weights = directions[:, -group.dims :] * ratios[-group.dims :] ** 0.15
        squares = np.square(ordinary @ weights).sum(axis=1)
        emphasis = np.sqrt(emphasis * (1 + squares / squares.mean()) ** 1.25)
    weights /= np.sqrt(np.percentile(squares, group.ordinary_percent))
    return _layer(weights, mean, group.columns, views.descriptors.shape[1])


def _fit_likeness(
    views: DescribedViews, dims: int, steps: int, rng: np.random.Generator, report: Report
) -> NDArray[np.float64]:
    """Learn the map under which a view finds another view of its source among a batch (InfoNCE)."""
    descriptors = views.descriptors[:, SIZED_COLUMNS]
    mean = descriptors.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(descriptors.T))
    whitening = (axes / (variances + 1e-4 * variances[-1]) ** _WHITENING)[:, -_COMPONENTS:]
    inputs = torch.as_tensor((descriptors - mean) @ whitening.astype(np.float32))
    scale = float(inputs.std())
    inputs /= scale

    _, starts, counts = np.unique(views.sources, return_index=True, return_counts=True)
    starts, counts = starts[counts > 1], counts[counts > 1]
    # Real sources get half of the draws, unless they are too few for that.
    is_real = views.origins[starts] == Origin.REAL
    odds = np.where(is_real, min((~is_real).sum() / max(is_real.sum(), 1), 8), 1)
    odds = odds * np.where(views.is_compact[starts], _COMPACT_WEIGHT, 1)
    size = min(_BATCH, len(starts))

    first = rng.uniform(-1, 1, (inputs.shape[1] + 1, dims)) / np.sqrt(inputs.shape[1])
    layer = torch.tensor(first, dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.AdamW([layer], _LEARNING_RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        chosen = rng.choice(len(starts), size, replace=False, p=odds / odds.sum())
        view = rng.integers(counts[chosen])
        other = (view + rng.integers(1, counts[chosen])) % counts[chosen]
        rows = inputs[np.concatenate([starts[chosen] + view, starts[chosen] + other])]
        left, right = functional.normalize(rows @ layer[:-1] + layer[-1]).split(size)
        scores, truth = left @ right.T / _TEMPERATURE, torch.arange(size)
        loss = functional.cross_entropy(scores, truth) + functional.cross_entropy(scores.T, truth)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        report("Learning shapes", step + 1, steps)
    learnt = layer.detach().double().numpy()
    folded = _layer(
        whitening @ learnt[:-1] / scale, mean, SIZED_COLUMNS, views.descriptors.shape[1]
    )
    folded[-1] += learnt[-1]
    return folded


def _planes(compact: Matrix, bits: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return sets of orthogonal planes. A quarter pass through the median point source.

    Point sources are most of a survey, and would otherwise share a handful of codes.
    """
    dims = compact.shape[1]
    sets = [stats.ortho_group.rvs(dims, random_state=rng) for _ in range(-(-bits // dims))]
    normals = np.hstack(sets)[:, :bits]
    biases = -np.median(compact @ normals, axis=0) * (np.arange(bits) % 4 == 0)
    return np.vstack([normals, biases])
