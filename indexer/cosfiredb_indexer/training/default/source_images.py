"""Sources without their noise, at the model's scale, ready to be observed again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.encoders.cosfire.preprocessing.preparation import POINT_BEAMS, PreparedSource
from cosfiredb.images.cutout import Pixels
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb_indexer.simulation import draw_source
from cosfiredb_indexer.training.default.augmentation import SIDE_PX

# The simulator's rings and X shapes stay out of training, to test the search for the unknown.
SIMULATED_KINDS = ("Compact", "FRI", "FRII", "Bent")


class SourceImages(NamedTuple):
    """A clipped image as it is, and the source in it alone. Both are centred on the source."""

    whole: Pixels
    alone: Pixels
    is_compact: bool


def is_compact(source: PreparedSource) -> bool:
    return source.extent_beams < POINT_BEAMS


def images_of(source: PreparedSource) -> SourceImages:
    patch = source.patch
    above = np.nan_to_num(patch.pixels - patch.level)
    whole = np.where(above > CLIP_SIGMAS * patch.sigma, above, 0)
    own = np.zeros(whole.shape, bool)
    x, y = np.rint(source.points[:, :2] + patch.centre).astype(int).clip(0, len(own) - 1).T
    own[y, x] = True
    alone = np.where(ndimage.binary_dilation(own), above.clip(0), 0)
    if not alone.any():
        alone = own.astype(np.float32)
    zoom = min(BEAM_PX / patch.beam_px, 0.4 * SIDE_PX / max(source.radius_px, 1))
    corner = np.array(patch.centre[::-1]) - (SIDE_PX - 1) / 2 / zoom
    whole, alone = (
        ndimage.affine_transform(
            image / alone.max(), [1 / zoom] * 2, corner, (SIDE_PX, SIDE_PX), np.float32, order=1
        )
        for image in (np.maximum(whole, alone), alone)
    )
    return SourceImages(whole, alone, is_compact(source))


def simulated_images(
    kinds: tuple[str, ...], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, SourceImages]]:
    """Yield sources of each kind in turn."""
    for number in range(count):
        kind = kinds[number % len(kinds)]
        image = draw_source(kind, rng, side_px=SIDE_PX, beam_px=BEAM_PX)
        yield kind, SourceImages(image, image, kind == "Compact")
