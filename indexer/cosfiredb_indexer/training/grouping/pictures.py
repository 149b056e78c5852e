"""Real galaxies to train on, picked out of their pictures by rule."""

import numpy as np
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.images.cutout import Pixels
from cosfiredb_indexer.training.default.source_images import SourceImages

_PICTURE_FLOOR, _NEAR_BEAMS = 0.012, 12


def images_of_picture(picture: Pixels, *, is_compact: bool) -> SourceImages:
    """Pick out the source of a clipped picture of a shallow survey, by rule.

    There an unrelated source seldom lies near the middle, so a galaxy is every island that holds a
    fair share of the light and is near or resolved.
    """
    labels, count = ndimage.label(picture > _PICTURE_FLOOR, np.ones((3, 3)))
    numbers = np.arange(1, count + 1)
    flux, peak = (
        measure(picture, labels, numbers) for measure in (ndimage.sum_labels, ndimage.maximum)
    )
    distances = np.hypot(*(np.indices(picture.shape) - (len(picture) - 1) / 2)) / BEAM_PX
    nearest = ndimage.minimum(distances, labels, numbers)
    own = numbers == 1 + np.argmax(flux / (1 + nearest**2) ** 2)
    if not is_compact:
        is_resolved = flux > 1.8 * 1.133 * BEAM_PX**2 * peak
        is_bright = flux > 0.015 * flux[own | (nearest < _NEAR_BEAMS)].sum()
        own |= is_bright & (is_resolved | (nearest < _NEAR_BEAMS))
    return SourceImages(
        picture, picture * ndimage.binary_dilation(np.isin(labels, numbers[own])), is_compact
    )
