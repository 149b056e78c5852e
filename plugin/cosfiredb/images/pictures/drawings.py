"""Lines and lettering: sketches, contour maps, text, and what is drawn over a map."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Pixels

from .panel import rim
from .scale import BEAM_PX, middle, resample

Mask = NDArray[np.bool_]

_TOUCHING = np.ones((3, 3))
_MOST_STROKES = 40
_LEAST_CONTRAST = 0.15
_SKETCH_BEAMS = 20  # the size that a thin-lined sketch is given: that of a well-resolved galaxy
_FIELD_BEAMS = 50


def find_ink(grey: Pixels) -> Mask | None:
    """Return the strokes of a picture that has only ink and paper, or None if it has shades."""
    if np.median(rim(grey)) < 0.35:
        grey = 1 - grey
    # Paper is seldom lit evenly, so ink is what is darker than the paper around it.
    paper = ndimage.grey_closing(grey, max(grey.shape) // 3 | 1)
    depth = 1 - grey / np.maximum(paper, 0.05)
    depth -= np.median(depth)
    if depth.max() < _LEAST_CONTRAST:
        return None
    depth /= np.quantile(depth[depth > depth.max() / 3], 0.9)
    marked, ink = depth > 0.2, depth > 0.5
    if np.mean(np.abs(depth) < 0.1) < 0.5 or ink.sum() < 0.55 * marked.sum():
        return None
    # Ink has shades only at its edges, where they lie next to bare paper.
    reach = 2 * max(1, round(max(grey.shape) / 400)) + 1
    shaded = marked & (depth < 0.7) & (ndimage.minimum_filter(depth, reach) > 0.2)
    return ink if shaded.sum() < 0.07 * marked.sum() else None


def is_text(ink: Mask) -> bool:
    """Whether most marks stand side by side on a common line, as letters do."""
    boxes = ndimage.find_objects(ndimage.label(ink, _TOUCHING)[0])[:500]
    boxes = [(y, x) for y, x in boxes if y.stop > y.start + 3]
    if len(boxes) < 4 or np.median([ink[box].mean() for box in boxes]) > 0.7:
        return False  # Radio sources are blobs, which fill their boxes.
    top, bottom, left, right = np.transpose([(y.start, y.stop, x.start, x.stop) for y, x in boxes])
    height, gap = bottom - top, np.maximum(left - right[:, None], left[:, None] - right)
    on_line = np.abs(bottom - bottom[:, None]) <= 0.1 * height
    is_letter = (on_line & (gap >= -1) & (gap < 0.6 * height)).any(axis=0)
    return bool(is_letter.sum() >= 4 and is_letter.mean() > 0.5)


def drawn_source(ink: Mask, *, in_axes: bool) -> tuple[Pixels, str] | None:
    """Turn a drawing into a centred source of 3 pixels a beam, and say what it was taken for.

    Sharp marks that keep to the middle of a pair of axes are no drawing but a map, and give None.

    Raises
    ------
    RejectedSourceError
        If the drawing is text, or a plot.
    """
    count = ndimage.label(ink, _TOUCHING)[1]
    if (depth := _contour_depth(ink)).max() >= (2 if in_axes else 3):
        emission, account = depth.astype(np.float32) ** 2, "contours, filled in as emission"
    elif in_axes:
        is_central = middle(ink).sum() > 0.6 * ink.sum() and rim(ink).mean() < 0.02
        if is_central and count <= _MOST_STROKES:
            return None
        raise RejectedSourceError("its axes hold a plot, and no map of the sky")
    elif is_text(ink) or count > _MOST_STROKES:
        raise RejectedSourceError("it holds text or a chart, and no source")
    else:
        emission, account = ink.astype(np.float32), "a sketch, with its strokes as emission"
    y, x = np.nonzero(emission)
    extent = max(np.ptp(y), np.ptp(x)) + 1
    # A thick pen cannot draw detail finer than itself, so the beam is at least half its width.
    half_width = float(ndimage.distance_transform_edt(ink).max())
    beam_px = max(extent / _SKETCH_BEAMS, min(half_width, extent / 10), 1.0)
    if half_width > 0.4 * extent:  # A lone dot is a point source.
        beam_px = float(extent)
    side = _FIELD_BEAMS * beam_px
    corner = (y.mean() + 0.5 - side / 2, x.mean() + 0.5 - side / 2)
    pixels = resample(emission, beam_px / BEAM_PX, corner, (round(_FIELD_BEAMS * BEAM_PX),) * 2)
    pixels = ndimage.gaussian_filter(pixels, BEAM_PX / 2.355)
    return pixels / pixels.max(), account


def _contour_depth(ink: Mask) -> NDArray[np.intp]:
    """Count the closed lines around each pixel."""
    depth, inside = np.zeros(ink.shape, np.intp), ndimage.binary_fill_holes(ink)
    while (enclosed := inside & ~ink).any() and depth.max() < 12:
        depth += ndimage.binary_fill_holes(enclosed)
        lines = ndimage.label(ink, _TOUCHING)[0]
        outermost = np.unique(lines[inside & ~ndimage.binary_erosion(inside)])
        ink = ink & ~np.isin(lines, outermost)
        inside = ndimage.binary_fill_holes(ink)
    return depth


def erase_lines(values: Pixels) -> Pixels | None:
    """Erase contours and grids, which are long and far thinner than a beam; None if it has none."""
    width = 2 * max(1, round(max(values.shape) / 400)) + 1
    opened = ndimage.grey_opening(values, width)
    excess, above = values - opened, values - np.median(values)
    sharp = excess > np.maximum(0.1 * above.max() + 6 * np.median(excess), 0.5 * above)
    marks, _ = ndimage.label(sharp, _TOUCHING)
    if not any(max(sharp[box].shape) > 3 * width for box in ndimage.find_objects(marks)):
        return None
    return np.asarray(ndimage.gaussian_filter(opened, width / 4))


def paint_over(values: Pixels, hidden: Mask) -> Pixels:
    """Fill hidden pixels smoothly from those around them."""
    nearest = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    filled = values[tuple(nearest)]
    return np.asarray(np.where(hidden, ndimage.uniform_filter(filled, 5), filled))
