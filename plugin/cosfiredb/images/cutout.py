"""The pixels around one source, with what is known of their scale."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]


class Rendering(NamedTuple):
    """A picture's name, and its RGB or RGBA bytes with row 0 at the top; None for opaque grey."""

    name: str
    colours: NDArray[np.uint8] | None
    is_jpeg: bool = False


@dataclass(frozen=True)
class Cutout:
    """One source, as an encoder receives it.

    Attributes
    ----------
    pixels
        Native float32, indexed [y, x] with row 0 at the bottom as in FITS, on square pixels.
        Blank pixels are NaN. Maps may be in any unit; pictures run from 0 to 1.
    centre
        The source's (x, y) in pixels counted from 0. None means the middle of the array.
    beam_px
        The beam's FWHM in pixels (the geometric mean of its axes), where known.
    size_px
        The source's catalogued major axis in pixels, where known.
    is_picture
        Whether the pixels came from a PNG or JPEG, and so are a rendering and not a measurement.
    beam_ratio, beam_angle_rad
        The beam's major axis over its minor axis, and the major axis's direction in the array,
        from +x towards +y.
    rendering
        Set on a whole picture as it was read, until `understand` has recovered the map from it.
    members
        The galaxy's catalogued components, where known: a row each of (x, y) from ``centre`` and
        the major axis or NaN, in pixels. Without them, the encoder groups what the pixels show.
    """

    pixels: Pixels
    centre: tuple[float, float] | None = None
    beam_px: float | None = None
    size_px: float | None = None
    is_picture: bool = False
    beam_ratio: float = 1.0
    beam_angle_rad: float = 0.0
    rendering: Rendering | None = field(default=None, kw_only=True)
    members: NDArray[np.float64] | None = None
