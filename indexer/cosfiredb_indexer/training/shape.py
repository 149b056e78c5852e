"""The shape part of a code, learnt without labels."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, stats
from torch.nn import functional

from cosfiredb.encoders.hashing import Matrix, ShapePart
from cosfiredb_indexer.training.examples import Report
from cosfiredb_indexer.training.prototypes import FITTED_COLUMNS, SIZED_COLUMNS, WIDE_COLUMNS
from cosfiredb_indexer.training.views import Origin, Views

_COMPONENTS, _WHITENING = 256, 0.4
_BATCH, _TEMPERATURE, _LEARNING_RATE = 384, 0.12, 3e-3
# One point source is much like another, so there is little to learn from telling them apart.
_COMPACT_WEIGHT = 0.2
# For each set of descriptor columns: how many directions of novelty, their ridge, and their weight.
_NOVELTY: Sequence[tuple[slice, int, float, float]] = (
    (FITTED_COLUMNS, 6, 0.02, 1.0),
    (WIDE_COLUMNS, 4, 0.2, 0.5),
)
_ONSET, _SLOPE, _CEILING = 2.0, 0.65, 4.5
VECTOR_SCALE = 72.0
"""The stored vector's units to a unit of likeness."""


def fit_shape_part(
    views: Views, *, bits: int, dims: int, steps: int, rng: np.random.Generator, report: Report
) -> ShapePart:
    novelty = np.hstack([_fit_novelty(views, *one) for one in _NOVELTY])
    likeness = _fit_likeness(views, dims - novelty.shape[1], steps, rng, report)
    compact = views.descriptors[views.is_compact] @ likeness[:-1] + likeness[-1]
    planes = _planes(compact / np.linalg.norm(compact, axis=1, keepdims=True), bits, rng)
    mixing = VECTOR_SCALE * stats.ortho_group.rvs(dims, random_state=rng)
    real = views.descriptors[views.origins == Origin.REAL]
    typical = np.array([real.mean(axis=0), real.std(axis=0) + 1e-6])
    maps = (likeness, novelty, planes, mixing, typical)
    arrays = [np.ascontiguousarray(one, np.float32) for one in maps]
    return ShapePart(*arrays, onset=_ONSET, slope=_SLOPE, ceiling=_CEILING)


def _layer(weights: Matrix, mean: Matrix, columns: slice, width: int) -> NDArray[np.float64]:
    """Return the map of a whole descriptor that centres some columns and applies ``weights``."""
    layer = np.zeros((width + 1, weights.shape[1]))
    layer[:-1][columns], layer[-1] = weights, -mean @ weights
    return layer


def _fit_novelty(
    views: Views, columns: slice, count: int, ridge: float, weight: float
) -> NDArray[np.float64]:
    """Find the directions in which scribbles stray furthest, for how little real shapes vary."""
    is_scribble = views.origins == Origin.SCRIBBLED
    ordinary = views.descriptors[~is_scribble & ~views.is_compact, columns].astype(float)
    mean, spread = ordinary.mean(axis=0), np.cov(ordinary.T)
    strays = views.descriptors[is_scribble, columns] - mean
    ridged = spread + ridge * spread.diagonal().mean() * np.eye(len(spread))
    ratios, directions = linalg.eigh(strays.T @ strays / len(strays), ridged)
    weights = directions[:, -count:] * ratios[-count:] ** 0.25
    weights *= weight / np.sqrt(np.trace(weights.T @ spread @ weights))
    return _layer(weights, mean, columns, views.descriptors.shape[1])


def _fit_likeness(
    views: Views, dims: int, steps: int, rng: np.random.Generator, report: Report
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
    # Real sources get half of the draws, unless they are too few to fill that many places.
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
        one = rng.integers(counts[chosen])
        other = (one + rng.integers(1, counts[chosen])) % counts[chosen]
        rows = inputs[np.concatenate([starts[chosen] + one, starts[chosen] + other])]
        left, right = functional.normalize(rows @ layer[:-1] + layer[-1]).split(size)
        scores, truth = left @ right.T / _TEMPERATURE, torch.arange(size)
        optimiser.zero_grad()
        sum(functional.cross_entropy(way, truth) for way in (scores, scores.T)).backward()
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
    """Return sets of orthogonal planes. A quarter cut through the point sources' own middle.

    Those are most of a survey, and would otherwise share a handful of codes.
    """
    dims = compact.shape[1]
    sets = [stats.ortho_group.rvs(dims, random_state=rng) for _ in range(-(-bits // dims))]
    normals = np.hstack(sets)[:, :bits]
    biases = -np.median(compact @ normals, axis=0) * (np.arange(bits) % 4 == 0)
    return np.vstack([normals, biases])
