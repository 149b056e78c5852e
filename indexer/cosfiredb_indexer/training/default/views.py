"""The training set as descriptors: many views of each real, simulated and scribbled source."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.scribbles import scribble
from cosfiredb_indexer.training.default.source_images import SourceImages, simulated_images

NO_LABEL = ""


class Origin(IntEnum):
    REAL = 0
    SIMULATED = 1
    SCRIBBLED = 2


class SourceViews(NamedTuple):
    """One source, and the cutouts that show it."""

    cutouts: Sequence[Cutout]
    origin: Origin
    label: str
    is_compact: bool


@dataclass(frozen=True)
class DescribedViews:
    """Arrays with a row for each view. The views of a source follow each other."""

    descriptors: NDArray[np.float32]
    sources: NDArray[np.intp]
    origins: NDArray[np.intp]
    labels: NDArray[np.str_]
    is_compact: NDArray[np.bool_]

    @classmethod
    def describe(cls, seen: Iterator[SourceViews], encoder: CosfireEncoder) -> Self:
        rows = []
        for number, (cutouts, *about) in enumerate(seen):
            for cutout in cutouts:
                with suppress(RejectedSourceError):
                    rows.append((encoder.respond(encoder.prepare(cutout).frame), number, *about))
        return cls(*map(np.array, zip(*rows, strict=True)))


def real_views(
    cutout: Cutout, sky: SourceImages, label: str | None, telescope: Telescope, count: int
) -> SourceViews:
    """The source as it is, and ``count`` more views: some mere copies, most new observations."""
    copies = [telescope.copy(sky.whole) for _ in range(round(0.4 * count))]
    observed = [
        telescope.observe(sky.alone, least_snr=sky.least_snr)[0] for _ in range(count - len(copies))
    ]
    return SourceViews([cutout, *copies, *observed], Origin.REAL, label or NO_LABEL, sky.is_compact)


def simulated_views(
    kinds: tuple[str, ...], count: int, telescope: Telescope, rng: np.random.Generator
) -> Iterator[SourceViews]:
    for kind, sky in simulated_images(kinds, count, rng):
        observed = [
            telescope.observe(sky.alone, least_snr=0.7 * sky.least_snr)[0] for _ in range(3)
        ]
        yield SourceViews(
            [telescope.copy(sky.whole), *observed], Origin.SIMULATED, kind, sky.is_compact
        )


def scribble_views(
    count: int, telescope: Telescope, rng: np.random.Generator
) -> Iterator[SourceViews]:
    for _ in range(count):
        image = scribble(rng)
        cutouts = [telescope.copy(image), telescope.observe(image, least_snr=15)[0]]
        yield SourceViews(cutouts, Origin.SCRIBBLED, NO_LABEL, False)
