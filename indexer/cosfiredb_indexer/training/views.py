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
from cosfiredb_indexer.training.augmentation import Telescope
from cosfiredb_indexer.training.scribbles import scribble
from cosfiredb_indexer.training.skies import Sky, simulated_skies

NO_LABEL = ""


class Origin(IntEnum):
    REAL = 0
    SIMULATED = 1
    SCRIBBLED = 2


class Seen(NamedTuple):
    """One source, and the cutouts that show it."""

    cutouts: Sequence[Cutout]
    origin: Origin
    label: str
    is_compact: bool


@dataclass(frozen=True)
class Views:
    """Arrays with a row for each view. The views of a source follow each other."""

    descriptors: NDArray[np.float32]
    sources: NDArray[np.intp]
    origins: NDArray[np.intp]
    labels: NDArray[np.str_]
    is_compact: NDArray[np.bool_]

    @classmethod
    def describe(cls, seen: Iterator[Seen], encoder: CosfireEncoder) -> Self:
        rows = []
        for number, (cutouts, *about) in enumerate(seen):
            for cutout in cutouts:
                with suppress(RejectedSourceError):
                    rows.append((encoder.respond(encoder.prepare(cutout).frame), number, *about))
        return cls(*map(np.array, zip(*rows, strict=True)))


def see_real(cutout: Cutout, sky: Sky, label: str | None, telescope: Telescope, count: int) -> Seen:
    """The source as it is, and ``count`` more views: some mere copies, most new observations."""
    copies = [telescope.copy(sky.whole) for _ in range(round(0.4 * count))]
    observed = [
        telescope.observe(sky.alone, least_snr=sky.least_snr)[0] for _ in range(count - len(copies))
    ]
    return Seen([cutout, *copies, *observed], Origin.REAL, label or NO_LABEL, sky.is_compact)


def see_simulated(
    kinds: tuple[str, ...], count: int, telescope: Telescope, rng: np.random.Generator
) -> Iterator[Seen]:
    for kind, sky in simulated_skies(kinds, count, rng):
        observed = [
            telescope.observe(sky.alone, least_snr=0.7 * sky.least_snr)[0] for _ in range(3)
        ]
        yield Seen([telescope.copy(sky.whole), *observed], Origin.SIMULATED, kind, sky.is_compact)


def see_scribbles(count: int, telescope: Telescope, rng: np.random.Generator) -> Iterator[Seen]:
    for _ in range(count):
        image = scribble(rng)
        cutouts = [telescope.copy(image), telescope.observe(image, least_snr=15)[0]]
        yield Seen(cutouts, Origin.SCRIBBLED, NO_LABEL, False)
