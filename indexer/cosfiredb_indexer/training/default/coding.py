"""From a trained network to a hasher: the axes of its vector, and the planes of its bits."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch.nn import functional

from cosfiredb.codes import MAX_VECTOR_BYTES
from cosfiredb.encoders.embedding import EmbeddingHasher, Readout, probabilities
from cosfiredb.encoders.hashing import Matrix
from cosfiredb_indexer.training.default.views import Views

BITS, DETAIL_DIMS = 256, 24

# Lengths are in units of the shape's direction, which has a length of about 1.
_CLASS_WEIGHT, _DETAIL_SPREAD = 1.2, 0.026
_SAMPLE = 12_000
_PLANE_BATCH, _PLANE_RATE, _SHARPNESS = 384, 0.02, 9.0


def make_hasher(readout: Readout, views: Views, *, steps: int, seed: int) -> EmbeddingHasher:
    """Turn the outputs onto their principal axes, scale them to fill a byte, and fit the bits."""
    rng = np.random.default_rng(seed)
    sample = views.descriptors[rng.permutation(len(views.sources))[:_SAMPLE]]
    standard = readout.network.standardise(sample)
    shapes, logits = readout.outputs(standard)
    weights = np.repeat([1, _CLASS_WEIGHT], [shapes.shape[1], logits.shape[1]])
    joined = np.hstack([shapes, probabilities(logits)]) * weights
    mean, axes = joined.mean(axis=0), _principal(joined, MAX_VECTOR_BYTES - DETAIL_DIMS)[1]
    # A model without classes has fewer outputs than bytes.
    axes = np.pad(axes, ((0, 0), (0, MAX_VECTOR_BYTES - DETAIL_DIMS - axes.shape[1])))
    leading = (joined - mean) @ axes
    scale = 127 / np.abs(leading).max()
    spreads, components = _principal(standard[:, :-1], DETAIL_DIMS)
    detail = np.pad(components / spreads, ((0, 1), (0, 0))) * _DETAIL_SPREAD * scale
    planes = _fit_planes(leading, steps, rng)
    planes[:-1] /= scale
    maps = (scale * np.vstack([weights[:, None] * axes, -mean @ axes]), detail, planes)
    axes32, detail32, planes32 = (np.ascontiguousarray(matrix, np.float32) for matrix in maps)
    return EmbeddingHasher(readout, axes32, detail32, planes32)


def _principal(rows: Matrix, count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the standard deviations along the widest principal axes, and those axes."""
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    return np.sqrt(variances[::-1][:count].clip(1e-12)), axes[:, ::-1][:, :count]


def _fit_planes(points: Matrix, steps: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Move planes until Hamming distance picks the neighbours that Euclidean distance does."""
    dims = points.shape[1]
    # Planes at right angles repeat each other less than independent ones do.
    sets = [stats.ortho_group.rvs(dims, random_state=rng) for _ in range(-(-BITS // dims))]
    first = np.pad(np.hstack(sets)[:, :BITS], ((0, 1), (0, 0)))
    planes = torch.tensor(first, dtype=torch.float32, requires_grad=True)
    gain = torch.tensor(3.0, requires_grad=True)
    optimiser = torch.optim.Adam([planes, gain], _PLANE_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(steps, 1))
    known, size = torch.as_tensor(points, dtype=torch.float32), min(_PLANE_BATCH, len(points))
    itself = 1e4 * torch.eye(size)
    for _ in range(steps):
        batch = known[rng.choice(len(known), size, replace=False)]
        wanted = (-_SHARPNESS * torch.cdist(batch, batch) - itself).softmax(dim=1)
        sides = (batch @ planes[:-1] + planes[-1]) / planes[:-1].norm(dim=0)
        soft = torch.tanh(20 * sides)
        differing = (1.01 - soft @ soft.T / BITS) / 2
        loss = functional.cross_entropy(-gain.exp() * differing - itself, wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return np.asarray(planes.detach().numpy(), np.float64)
