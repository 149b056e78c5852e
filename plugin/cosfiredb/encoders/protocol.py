"""The two steps of a model: cutout to descriptor, and descriptor to code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.images.cutout import Cutout

Settings = dict[str, Any]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Description:
    """What an encoder saw in one cutout.

    Attributes
    ----------
    descriptor
        The feature vector.
    measures
        Numbers stored with the source, under the same names for every cutout.
    preview
        A grey picture of at most ``THUMBNAIL_PX`` a side, row 0 at the bottom, if asked for.
    """

    descriptor: NDArray[np.float32]
    measures: Mapping[str, float] = field(default_factory=dict)
    preview: NDArray[np.uint8] | None = None


@dataclass(frozen=True)
class Hashes:
    """Codes, vectors and class scores (one column a class, larger is likelier), a row each.

    ``columns`` holds anything else to store with each source.
    """

    codes: Codes
    vectors: Vectors
    class_scores: NDArray[np.float64]
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class Stored(Protocol):
    """A step that a model file can hold, as JSON settings and arrays."""

    kind: ClassVar[str]

    def to_parts(self) -> tuple[Settings, Arrays]: ...

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self: ...


class Encoder(Stored, Protocol):
    """Cutout to descriptor."""

    def window_px(self, *, beam_px: float | None, size_px: float | None) -> int:
        """Return the side of the square to cut from a mosaic around such a source."""
        ...

    def describe(self, cutout: Cutout, *, preview: bool = False) -> Description:
        """Describe one source, or raise ``RejectedSourceError`` with the reason."""
        ...


class Hasher(Stored, Protocol):
    """Descriptor to code. A row's result never depends on the other rows."""

    @property
    def layout(self) -> CodeLayout: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    def hash(self, descriptors: NDArray[np.float32]) -> Hashes: ...
