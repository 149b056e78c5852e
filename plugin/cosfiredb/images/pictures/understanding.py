"""What a radio model is given in place of a picture."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout

_PLAIN_PX = 200  # A larger picture may be an enlargement, or a figure on a dark page.
_DARK = 0.25


class Understood(NamedTuple):
    """A clean cutout, and a line that says how it was got; empty if nothing had to be undone."""

    cutout: Cutout
    account: str


def understand(cutout: Cutout, *, need_source: bool = False) -> Understood:
    """Recover the map that a picture shows: bright on dark, with nothing around it or over it.

    Parameters
    ----------
    cutout
        As `read_cutout` gives it. A map, or a plain grey picture with a dark sky, keeps its pixels.
    need_source
        Whether to refuse a picture of noise. A query needs a source, but a catalogued source may
        be too faint to see.

    Raises
    ------
    RejectedSourceError
        If the picture is blank, text, a plot or a photograph.
    """
    if cutout.rendering is None:
        return Understood(cutout, "")
    steps: list[str] = []
    if not _is_plain(cutout):
        from .recovery import recover  # SciPy is slow to import, and few ingests need it.

        cutout, steps = recover(cutout)
    if need_source:
        from .recovery import require_source

        require_source(cutout.pixels)
    return Understood(replace(cutout, rendering=None), "; ".join(steps))


def _is_plain(cutout: Cutout) -> bool:
    pixels = cutout.pixels
    if min(pixels.shape) < 8:
        return True
    if max(pixels.shape) > _PLAIN_PX or (cutout.rendering and cutout.rendering.colours is not None):
        return False
    edges = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return bool(np.count_nonzero(edges < _DARK) > 0.6 * len(edges))


def crop_picture(cutout: Cutout, box: object) -> Cutout:
    """Return the part of a picture within (left, top, right, bottom), in pixels from its top left.

    Raises
    ------
    InputError
        If the box is not four numbers, or holds none of the picture.
    """
    height, width = cutout.pixels.shape
    try:
        left, top, right, bottom = (max(0, round(edge)) for edge in np.asarray(box, float).tolist())
    except (TypeError, ValueError, OverflowError):
        raise InputError("crop is four numbers of pixels: left, top, right and bottom.") from None
    if left >= min(right, width) or top >= min(bottom, height):
        raise InputError(
            f"The crop ({left}, {top}, {right}, {bottom}) holds none of a picture of {width} by "
            f"{height} pixels. Give left, top, right and bottom, counted from its top left."
        )
    rendering = cutout.rendering
    if rendering and rendering.colours is not None:
        rendering = rendering._replace(colours=rendering.colours[top:bottom, left:right])
    pixels = cutout.pixels[::-1][top:bottom, left:right][::-1].copy()
    return replace(cutout, pixels=pixels, centre=None, rendering=rendering)
