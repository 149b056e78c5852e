"""The landmarks that vote with a network on a source's class, fitted in closed form."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from cosfiredb.encoders.embedding import Network, Readout, closeness
from cosfiredb.encoders.hashing import Matrix
from cosfiredb_indexer.training.default.contrast import class_numbers
from cosfiredb_indexer.training.default.views import Origin, Views

_LANDMARKS, _ORIGINAL_LANDMARKS = 768, 680
# By origin: how much a view's class counts, where an original's counts 1.
_VIEW_WEIGHTS = np.array([0.065, 0.02, 0.03])
_STEADINESS, _VOTE_RIDGE, _VOTE_GAIN = 0.6, 0.05, 7.0
_SOURCES_AT_ONCE = 512


def fit_readout(network: Network, views: Views, *, seed: int) -> Readout:
    """Choose landmarks and fit their votes. A network without classes gets none."""
    if not network.classes:
        return Readout(network, np.empty((0, 0)), np.empty((0, 0)))
    labelled = views.where(class_numbers(views.labels, network.classes) >= 0).grouped()[0]
    landmarks, votes = _fit_votes(network, labelled, np.random.default_rng(seed))
    return Readout(network, landmarks.astype(np.float16), votes.astype(np.float32))


def _blocks(views: Views) -> list[Views]:
    """Split views that are sorted by source into blocks of whole sources, to bound memory."""
    edges = np.unique(views.sources, return_index=True)[1][_SOURCES_AT_ONCE::_SOURCES_AT_ONCE]
    return [views.where(rows) for rows in np.split(np.arange(len(views.sources)), edges)]


def _wobble(rows: Matrix, sources: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return each row less the mean of its source's rows, which are next to each other."""
    _, starts, counts = np.unique(sources, return_index=True, return_counts=True)
    return np.asarray(rows - (np.add.reduceat(rows, starts) / counts[:, None]).repeat(counts, 0))


def _fit_votes(network: Network, views: Views, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
    """Regress the classes on the closeness to some landmarks: kernel ridge, in Nyström's form.

    A penalty on the change between a real source's views keeps its class from flickering.
    """
    originals = rng.permutation(np.flatnonzero(views.is_original))[:_ORIGINAL_LANDMARKS]
    others = rng.permutation(np.flatnonzero(~views.is_original))
    chosen = np.append(originals, others)[:_LANDMARKS]
    landmarks = network.standardise(views.descriptors[chosen]).astype(np.float16).astype(float)
    normal = _VOTE_RIDGE * closeness(landmarks, landmarks) + 1e-4 * np.eye(len(landmarks))
    wanted = np.zeros((len(landmarks), len(network.classes)))
    for block in _blocks(views):
        near = closeness(network.standardise(block.descriptors), landmarks)
        wobble = _wobble(near, block.sources)[block.origins == Origin.REAL]
        roots = np.sqrt(_VIEW_WEIGHTS[block.origins] + block.is_original * block.weights)[:, None]
        truth = np.eye(len(network.classes))[class_numbers(block.labels, network.classes)]
        near *= roots
        normal += near.T @ near + _STEADINESS * (wobble.T @ wobble)
        wanted += near.T @ (roots * truth)
    return landmarks, _VOTE_GAIN * linalg.solve(normal, wanted, assume_a="pos")
