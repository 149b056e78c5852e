"""The two steps of a model: cutout to descriptor, and descriptor to code."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.images.cutout import Cutout

if TYPE_CHECKING:
    from cosfiredb.galaxies.grouper import Grouper

Settings = dict[str, Any]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Description:
    """What an encoder saw in one cutout.

    Attributes
    ----------
    descriptor
        The feature vector, of the same length for every cutout.
    measures
        Numbers stored with the source, under the same names for every cutout.
    preview
        A grey picture of about 64 pixels a side, row 0 at the bottom, if asked for.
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


class ModelStep(Protocol):
    """An encoder or a hasher, which a model file holds as JSON settings and arrays.

    Attributes
    ----------
    kind
        The name of its entry point.
    version
        The version of its algorithm, which is part of a model's fingerprint. Raise it when the
        same settings come to give other results: older models are then refused, not misread.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    def to_parts(self) -> tuple[Settings, Arrays]:
        """Return what to store: by default, the fields of a dataclass."""
        return split_fields(self)

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        """Undo `to_parts`. A field that an older file lacks takes its default."""
        return cls(**settings, **arrays)


def split_fields(instance: Any) -> tuple[Settings, Arrays]:
    """Return the fields of a dataclass that are not arrays, and those that are."""
    values = {entry.name: getattr(instance, entry.name) for entry in fields(instance)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in values.items() if name not in arrays}, arrays


class Encoder(ModelStep, Protocol):
    """Turns cutouts into descriptors. Subclass it as a dataclass, whose fields a model stores.

    Attributes
    ----------
    batch_size
        The most cutouts that `describe` is given at once.
    raw_pictures
        Whether a PNG or JPEG comes as it is shown, in grey, as a photograph should. By default it
        comes as the radio map that it shows.
    """

    batch_size: ClassVar[int] = 1
    raw_pictures: ClassVar[bool] = False

    @property
    def grouper(self) -> "Grouper | None":
        """The rule by which ingest groups components into galaxies; None for a galaxy a row."""
        return None

    @abstractmethod
    def window_px(self, *, beam_px: float | None, size_px: float | None) -> int:
        """Return the side of the square to cut from a mosaic, given a source's beam and size."""

    @abstractmethod
    def describe(self, cutouts: Sequence[Cutout], *, preview: bool = False) -> list[Description]:
        """Describe each cutout, without regard to the others, and with a preview if asked.

        Raises
        ------
        RejectedSourceError
            If a cutout holds nothing to describe. The model then asks again for the others.
        """


class Hasher(ModelStep, Protocol):
    """Turns descriptors into codes. A row's result never depends on the other rows."""

    @property
    def layout(self) -> CodeLayout: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    def hash(self, descriptors: NDArray[np.float32]) -> Hashes: ...
