"""The training set as descriptors: many views of each real, simulated and scribbled source."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.encoders.cosfire.preprocessing.preparation import PreparedSource
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.scribbles import scribble
from cosfiredb_indexer.training.default.source_images import images_of, simulated_images

NO_LABEL = ""


class Origin(IntEnum):
    REAL = 0
    SIMULATED = 1
    SCRIBBLED = 2


class SourceViews(NamedTuple):
    """One source and the cutouts that show it. ``original`` is a real source as it was observed."""

    cutouts: Sequence[Cutout]
    origin: Origin
    label: str
    is_compact: bool
    original: PreparedSource | None = None


@dataclass(frozen=True)
class DescribedViews:
    """Arrays with a row for each view. The views of a source follow each other."""

    descriptors: NDArray[np.float32]
    sources: NDArray[np.intp]
    origins: NDArray[np.intp]
    labels: NDArray[np.str_]
    is_compact: NDArray[np.bool_]

    @classmethod
    def describe(cls, sources: Iterator[SourceViews], encoder: CosfireEncoder) -> Self:
        rows = []
        for number, (cutouts, *about, original) in enumerate(sources):
            frames = [original.frame] if original else []
            for cutout in cutouts:
                with suppress(RejectedSourceError):
                    frames.append(encoder.prepare(cutout).frame)
            rows += [(encoder.respond(frame), number, *about) for frame in frames]
        return cls(*map(np.array, zip(*rows, strict=True)))


def real_views(
    source: PreparedSource, label: str | None, telescope: Telescope, count: int
) -> SourceViews:
    """The source as it is, and ``count`` more views: turned copies, and new observations."""
    images = images_of(source)
    copies = [telescope.copy(images.whole) for _ in range(round(0.4 * count))]
    observed = [
        telescope.observe(images.alone, least_snr=images.least_snr)[0]
        for _ in range(count - len(copies))
    ]
    return SourceViews(copies + observed, Origin.REAL, label or NO_LABEL, images.is_compact, source)


def simulated_views(
    kinds: tuple[str, ...], count: int, telescope: Telescope, rng: np.random.Generator
) -> Iterator[SourceViews]:
    for kind, images in simulated_images(kinds, count, rng):
        observed = [
            telescope.observe(images.alone, least_snr=0.7 * images.least_snr)[0] for _ in range(3)
        ]
        yield SourceViews(
            [telescope.copy(images.whole), *observed], Origin.SIMULATED, kind, images.is_compact
        )


def scribble_views(
    count: int, telescope: Telescope, rng: np.random.Generator
) -> Iterator[SourceViews]:
    for _ in range(count):
        image = scribble(rng)
        cutouts = [telescope.copy(image), telescope.observe(image, least_snr=15)[0]]
        yield SourceViews(cutouts, Origin.SCRIBBLED, NO_LABEL, False)
