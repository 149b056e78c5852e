"""Descriptor to code: class bits from the paper's network, then shape bits that need no labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.codes import MAX_BITS, MAX_VECTOR_BYTES, CodeLayout
from cosfiredb.encoders.protocol import Arrays, Hasher, Hashes, Settings, split_fields
from cosfiredb.errors import InputError

Matrix = NDArray[np.floating]


def apply_layers(layers: Sequence[Matrix], inputs: Matrix) -> NDArray[np.float64]:
    """Run linear layers with tanh between them. A layer's last row is its bias.

    Sums are in float64 because BLAS orders them by batch size. In float32 that flips a bit now
    and then.
    """
    values = np.asarray(inputs, np.float64)
    for number, layer in enumerate(layers):
        values = (np.tanh(values) if number else values) @ layer[:-1] + layer[-1]
    return values


@dataclass(frozen=True)
class ClassPart:
    """The paper's hashing network, with standardisation and batch norm folded into its layers.

    Attributes
    ----------
    threshold
        An output above it is a 1 bit.
    centroids
        Each class's mean output. The nearest gives a source's likely class.
    vector_scale
        The length that a certain class has in the stored vector. With 0, no class is stored there.
    """

    layers: tuple[Matrix, ...]
    classes: tuple[str, ...]
    centroids: Matrix
    threshold: float = 0.0
    vector_scale: float = 0.0

    MAX_DIMS: ClassVar[int] = 8
    SHARPNESS: ClassVar[float] = 2.4

    def outputs(self, descriptors: Matrix) -> NDArray[np.float64]:
        """Return the outputs, from -1 to 1, indexed [source, bit] (paper, section 4.3)."""
        return np.tanh(apply_layers(self.layers, descriptors))

    def scores(self, outputs: Matrix) -> NDArray[np.float64]:
        """Return minus the squared distance to each centroid, give or take a constant a row."""
        centroids = self.centroids.astype(float)
        return np.asarray(2 * outputs @ centroids.T - (centroids**2).sum(axis=1))

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """Each class's point in the stored vector. Up to 8 classes are all equally far apart."""
        count = len(self.classes)
        if not self.vector_scale:
            return np.empty((count, 0))
        if count <= self.MAX_DIMS:
            return np.eye(count)
        waves = np.outer(np.arange(count), np.arange(1, self.MAX_DIMS // 2 + 1)) * 2 * np.pi / count
        return np.asarray(np.hstack([np.cos(waves), np.sin(waves)]) / np.sqrt(self.MAX_DIMS / 2))

    def coordinates(self, scores: Matrix) -> NDArray[np.float64]:
        """Return the mean of the classes' points, weighted by softmax(2.4 × score / bits)."""
        behind = (scores - scores.max(axis=1, keepdims=True)) / self.centroids.shape[1]
        odds = np.exp(self.SHARPNESS * behind)
        return np.asarray(self.vector_scale * odds / odds.sum(axis=1, keepdims=True) @ self.axes)


@dataclass(frozen=True)
class ShapePart:
    """Linear maps of a descriptor, which need no labels. A map's last row is its bias.

    Attributes
    ----------
    likeness
        To a direction that changes little when a source is observed again.
    depth
        To the signal-to-noise term, which orders unresolved sources.
    novelty
        To the directions in which random shapes vary, and ordinary sources do not.
    curves
        A row of (outputs, slope, ceiling) for each group of novelty's outputs. A group counts for
        nothing up to a length of 1, and then rises towards its ceiling. Ordinary sources are so
        compared by likeness alone, and a strange one lies far from all of them.
    planes
        A hyperplane through the space of likeness for each bit.
    mixing
        A scaled rotation into the stored vector. It spreads novelty over all bytes, to fit in them.
    typical
        The mean and standard deviation of descriptors in training, by which a match is explained.
    """

    likeness: Matrix
    depth: Matrix
    novelty: Matrix
    curves: Matrix
    planes: Matrix
    mixing: Matrix
    typical: Matrix

    def directions(self, descriptors: Matrix) -> NDArray[np.float64]:
        return _polar(apply_layers([self.likeness], descriptors))[0]

    def coordinates(self, descriptors: Matrix, directions: Matrix) -> NDArray[np.float64]:
        """Join direction, depth and novelty, and rotate them into the stored vector.

        A group n of novelty keeps its direction. Its length becomes ``l / √(1 + (l / ceiling)²)``,
        where ``l = slope × max(‖n‖ − 1, 0)``.
        """
        parts = [directions, apply_layers([self.depth], descriptors)]
        rest = apply_layers([self.novelty], descriptors)
        for count, slope, ceiling in self.curves.tolist():
            group, rest = np.hsplit(rest, [int(count)])
            way, length = _polar(group)
            length = slope * np.maximum(length - 1, 0)
            parts.append(way * length / np.hypot(1, length / ceiling))
        return np.asarray(np.hstack(parts) @ self.mixing)


def _polar(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.maximum(lengths, 1e-30), lengths


@dataclass(frozen=True)
class TwoPartHasher(Hasher):
    """Class bits, then shape bits. Either part may be missing.

    A class bit is 1 where the network's output exceeds a threshold (Ndung'u et al., section 4.5).
    A shape bit is 1 where the likeness direction lies on the positive side of a hyperplane.
    """

    kind: ClassVar[str] = "two-part"
    class_part: ClassPart | None = None
    shape_part: ShapePart | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.class_part.classes if self.class_part else ()

    @cached_property
    def layout(self) -> CodeLayout:
        by_class, by_shape = self.class_part, self.shape_part
        class_bits, class_dims = (
            (by_class.centroids.shape[1], by_class.axes.shape[1]) if by_class else (0, 0)
        )
        shape_bits, shape_dims = (
            (by_shape.planes.shape[1], len(by_shape.mixing)) if by_shape else (0, 0)
        )
        unit = round(float(np.linalg.norm(by_shape.mixing[0]))) if by_shape and class_dims else 0
        bits, dims = class_bits + shape_bits, class_dims + shape_dims
        return CodeLayout(bits, class_bits, dims, class_dims, unit)

    def hash(self, descriptors: NDArray[np.float32]) -> Hashes:
        bits, vectors, scores = [], [], np.empty((len(descriptors), 0))
        if by_class := self.class_part:
            outputs = by_class.outputs(descriptors)
            scores = by_class.scores(outputs)
            bits.append(outputs > by_class.threshold)
            vectors.append(by_class.coordinates(scores))
        if by_shape := self.shape_part:
            directions = by_shape.directions(descriptors)
            bits.append(apply_layers([by_shape.planes], directions) > 0)
            vectors.append(by_shape.coordinates(descriptors, directions))
        stored = np.rint(np.hstack(vectors)).clip(-127, 127).astype(np.int8)
        return Hashes(np.packbits(np.hstack(bits), axis=1), stored, scores)

    def to_parts(self) -> tuple[Settings, Arrays]:
        settings: Settings = {}
        arrays: Arrays = {}
        for name, part in (("class", self.class_part), ("shape", self.shape_part)):
            if part is not None:
                settings[name], own = split_fields(part)
                if layers := settings[name].get("layers"):
                    own |= {f"layer{number}": layer for number, layer in enumerate(layers)}
                    settings[name]["layers"] = len(layers)
                arrays |= {f"{name}/{key}": array for key, array in own.items()}
        return settings, arrays

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        by_class = by_shape = None
        if stored := settings.get("class"):
            read = {
                "layers": tuple(arrays[f"class/layer{n}"] for n in range(stored["layers"])),
                "classes": tuple(stored["classes"]),
            }
            by_class = ClassPart(**stored | read, centroids=arrays["class/centroids"])
        if "shape" in settings:
            by_shape = ShapePart(*(arrays[f"shape/{field.name}"] for field in fields(ShapePart)))
        return cls(by_class, by_shape)


def fit_hasher(embeddings: ArrayLike, *, bits: int = 256, seed: int = 0) -> TwoPartHasher:
    """Fit a hasher to any encoder's float embeddings. It needs no labels.

    An embedding e becomes the unit vector u along (e − mean) P, where P holds the sample's
    leading principal axes, at most 64. Each bit is the side of a random hyperplane on which u
    lies, so Hamming distance estimates the angle between two sources. The stored vector is u,
    turned at random so that all its elements have a like range, and rounded to int8.

    Parameters
    ----------
    embeddings
        A sample, indexed [source, feature]. A few hundred typical sources or more are best.
    bits
        The length of a code, a multiple of 8 up to 8,192.
    seed
        Seeds the hyperplanes and the rotation.

    Raises
    ------
    InputError
        If the sample is not finite, has no two different rows, or ``bits`` is no such length.

    Examples
    --------
    >>> hasher = fit_hasher(np.random.default_rng(0).normal(size=(500, 384)))
    >>> hasher.layout.bits, hasher.layout.vector_bytes
    (256, 64)
    """
    sample = np.asarray(embeddings, np.float64)
    if sample.ndim != 2 or not np.isfinite(sample).all() or (sample == sample[:1]).all():
        raise InputError("Give a table of finite embeddings, with two different rows or more.")
    if bits not in range(8, MAX_BITS + 1, 8):
        raise InputError(f"bits is {bits}. Give a multiple of 8 up to {MAX_BITS}.")
    mean, rng = sample.mean(axis=0), np.random.default_rng(seed)
    axes = np.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, ::-1][:, :MAX_VECTOR_BYTES]
    dims = axes.shape[1]
    # Planes at right angles repeat each other less than independent ones do.
    rotations = np.linalg.qr(rng.normal(size=(2 + bits // dims, dims, dims)))[0]
    planes = np.pad(np.hstack(list(rotations[1:]))[:, :bits], ((0, 1), (0, 0)))
    # An element of u has a standard deviation of 1 / sqrt(dims), and four of them fit in a byte.
    mixing = 127 * max(np.sqrt(dims) / 4, 1) * rotations[0]
    likeness, nothing = np.vstack([axes, -mean @ axes]), np.empty((len(mean) + 1, 0))
    typical = np.array([mean, sample.std(axis=0)])
    shape = ShapePart(likeness, nothing, nothing, np.empty((0, 3)), planes, mixing, typical)
    return TwoPartHasher(shape_part=shape)
