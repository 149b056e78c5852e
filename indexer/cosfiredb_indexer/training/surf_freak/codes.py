"""Fitting the hasher that turns SVM scores and histograms into codes."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from cosfiredb.codes import MAX_VECTOR_BYTES
from cosfiredb.encoders.hashing import Matrix
from cosfiredb.encoders.surf_freak.encoder import SurfFreakEncoder
from cosfiredb.encoders.surf_freak.features import UPRIGHT_FREAK
from cosfiredb.encoders.surf_freak.hasher import SvmHasher
from cosfiredb_indexer.training.surf_freak.svm import Svm

BITS, CLASS_BITS = 256, 96
MAX_CLASS_AXES, DOUBT_DIMS = 16, 8

_CLASS_SCALE, _SHAPE_SCALE = 127.0, 75.0
_SHARPENING = 3.0


def fit_hasher(
    encoder: SurfFreakEncoder,
    descriptors: Matrix,
    *,
    svm: Svm | None = None,
    classes: tuple[str, ...] = (),
    seed: int = 0,
) -> SvmHasher:
    """Fit the shape part to ``descriptors``. Without an SVM it takes the whole code."""
    rng = np.random.default_rng(seed)
    class_bits, doubt_dims = (CLASS_BITS, DOUBT_DIMS) if svm else (0, 0)
    class_dims = min(len(classes), MAX_CLASS_AXES)
    shape_dims = MAX_VECTOR_BYTES - class_dims - doubt_dims
    doubt = rng.standard_normal((descriptors.shape[1], doubt_dims), np.float32)
    # The SVM's part of the vector is scaled by its accuracy, which is low with few labels.
    trust = (svm.accuracy or 0.0) if svm else 0.0
    turn, *rotations = (_rotation(shape_dims, rng) for _ in range(BITS // shape_dims + 2))
    halves = np.array([rng.permutation(len(classes)) % 2 for _ in range(class_bits)])
    thresholds = rng.uniform(0.1, 0.9, class_bits)
    return SvmHasher(
        classes=classes,
        svm=svm.weights if svm else np.empty((descriptors.shape[1] + 1, 0), np.float32),
        calibration=svm.calibration if svm else 0.0,
        sharpness=_SHARPENING * svm.calibration if svm else 0.0,
        class_planes=np.vstack([halves.T.reshape(len(classes), class_bits), -thresholds]),
        class_axes=_CLASS_SCALE * _class_axes(len(classes), class_dims, rng),
        doubt_axes=np.vstack([doubt, -descriptors.mean(axis=0) @ doubt]),
        doubt_scale=_CLASS_SCALE * trust**2,
        # A random rotation spreads the variance, so that each dimension fits in a byte.
        projection=(_projection(encoder, descriptors, shape_dims, rng) @ turn).astype(np.float32),
        shape_planes=np.hstack(rotations)[:, : BITS - class_bits].astype(np.float32),
        shape_scale=_SHAPE_SCALE,
    )


def _rotation(dims: int, rng: np.random.Generator) -> Matrix:
    return np.linalg.qr(rng.standard_normal((dims, dims))).Q


def _class_axes(count: int, dims: int, rng: np.random.Generator) -> Matrix:
    """Return a unit vector for each class: at right angles, as far as there is room."""
    if count == dims:
        return np.eye(count)
    return np.vstack([_rotation(dims, rng) for _ in range(count // dims + 1)])[:count]


def _projection(
    encoder: SurfFreakEncoder, descriptors: Matrix, dims: int, rng: np.random.Generator
) -> Matrix:
    """Return the half-whitened principal axes of the words that survive turning a picture."""
    used = np.concatenate(
        [np.full(words.bins, words.space.kind != UPRIGHT_FREAK) for words in encoder.dictionaries]
    )
    mean = descriptors.mean(axis=0)
    # With few pictures, faint random rows supply the directions that they do not span.
    filler = 1e-4 * rng.standard_normal((dims, len(mean)), np.float32)
    rows = np.vstack([descriptors - mean, filler]) * used
    _, spreads, axes = randomized_svd(rows, dims, random_state=int(rng.integers(2**31)))
    weights = axes.T / np.sqrt(np.maximum(spreads / spreads[0], 0.05)) * used[:, None]
    weights = np.pad(weights, ((0, 0), (0, dims - len(axes))))
    return np.vstack([weights, -mean @ weights])
