"""From a photograph or a radio map to the 8-bit picture that features are taken from."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cosfiredb.encoders.cosfire.encoder import shipped_preparation, sky_preview
from cosfiredb.encoders.cosfire.preprocessing.preparation import FRAME_PX, Preparation, prepare
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.thumbnail import THUMBNAIL_PX

AREA_PX = 384 * 256
"""Every picture is resampled to the area of the paper's, so its size changes neither its words
nor the time that it takes."""
MIN_SIDE_PX = 8

_MAX_ASPECT = 16.0
# Survey cutouts saved as pictures usually span 50 beams. Maps get the same scale.
_MAP_SIDE_PX = 150


class Grey(NamedTuple):
    """A picture with row 0 at the top, and a preview with row 0 at the bottom."""

    pixels: NDArray[np.uint8]
    blank_fraction: float
    preview: NDArray[np.uint8] | None


def to_grey(cutout: Cutout, preparation: Preparation, *, preview: bool = False) -> Grey:
    """Take a picture whole and as it is; clip, isolate and centre the source of a map.

    Raises ``RejectedSourceError`` for a cutout that is blank, constant or too small.
    """
    if not cutout.is_picture:
        source = prepare(cutout, preparation)
        frame = np.pad(source.frame.pixels, (_MAP_SIDE_PX - FRAME_PX) // 2)
        shown = sky_preview(source) if preview else None
        return Grey(_resample(frame), source.measures["blank_fraction"], shown)
    height, width = cutout.pixels.shape
    if min(height, width) < MIN_SIDE_PX:
        raise RejectedSourceError(f"the picture is under {MIN_SIDE_PX} pixels across")
    filled, blank_fraction = _fill_blanks(cutout.pixels)
    pixels = _resample(filled)
    return Grey(pixels, blank_fraction, _picture_preview(pixels) if preview else None)


def shrink(cutout: Cutout) -> Cutout:
    """Return a large picture at the size that features are taken at, to keep many in memory."""
    if not cutout.is_picture or cutout.pixels.size <= AREA_PX:
        return cutout
    try:
        pixels = to_grey(cutout, shipped_preparation()).pixels[::-1] / np.float32(255)
    except RejectedSourceError:
        pixels = np.zeros((1, 1), np.float32)  # It is rejected again when it is described.
    return Cutout(np.asarray(pixels, np.float32), is_picture=True)


def _fill_blanks(pixels: Pixels) -> tuple[Pixels, float]:
    valid = np.isfinite(pixels)
    if valid.all():
        return pixels, 0.0
    if not valid.any():
        raise RejectedSourceError("every pixel is blank")
    level = np.float32(pixels.mean(where=valid, dtype=np.float64))
    return np.where(valid, pixels, level), 1 - np.count_nonzero(valid) / valid.size


def _resample(pixels: Pixels) -> NDArray[np.uint8]:
    """Scale to the standard area and the full range of greys, and turn row 0 to the top."""
    height, width = pixels.shape
    aspect = min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)
    size = (round(math.sqrt(AREA_PX * aspect)), round(math.sqrt(AREA_PX / aspect)))
    low, high = pixels.min(), pixels.max()
    if size != (width, height):
        picture = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        pixels = np.asarray(picture)
        # Shrinking narrows the range. Bicubic overshoot must not widen it.
        low, high = max(low, pixels.min()), min(high, pixels.max())
    if not high - low > 1e-6:
        raise RejectedSourceError("every pixel is the same, so there are no keypoints")
    levels = np.rint((pixels[::-1] - low) * (255 / (high - low)))
    return np.asarray(levels.clip(0, 255), np.uint8)


def _picture_preview(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    square = (THUMBNAIL_PX, THUMBNAIL_PX)
    return np.asarray(ImageOps.pad(Image.fromarray(pixels), square, Image.Resampling.BOX))[::-1]
