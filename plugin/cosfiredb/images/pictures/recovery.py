"""The steps from a figure, screenshot or sketch to the map that it shows."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout, Pixels

from .colour_maps import LUMA, undo_colour_map
from .drawings import Mask, drawn_source, erase_lines, find_ink, is_text, paint_over
from .panel import find_panel, rim
from .scale import BEAM_PX, PEAK_PX, Grid, find_grid, is_sharp, narrowest_peak_px, shrink
from .stretch import read_stretch

_WORKING_PX = 1200
_SMALL_PX = 200
_LEAST_MAGNIFICATION = 1.4
_LEAST_BEAMS, _CLOSE_UP_PX = 12, 128
_LEAST_SIGMAS = 5.0


def recover(cutout: Cutout) -> tuple[Cutout, list[str]]:
    """Return the map that a picture shows, and a phrase for each thing that was undone."""
    colours, clear, binning = _on_page(cutout)
    steps, stretch = [], None
    panel = find_panel(colours)
    if colours[panel.window].shape != colours.shape:
        (top, bottom), (left, right) = ((binning * s.start, binning * s.stop) for s in panel.window)
        steps.append(f"the panel at ({left}, {top}, {right}, {bottom})")
        stretch = read_stretch(colours @ LUMA, panel.window)
        colours, clear = colours[panel.window], clear[panel.window]
    if panel.has_labels:  # Ticks may point inwards.
        inside = (slice(edge := max(1, min(clear.shape) // 50), -edge),) * 2
        colours, clear = colours[inside], clear[inside]
    if np.ptp(colours, axis=(0, 1)).max() < 3:
        raise RejectedSourceError("it is blank")

    ink = None if stretch else _ink_of(colours)
    if ink is not None and (drawn := drawn_source(ink, in_axes=panel.has_labels)):
        pixels, account = drawn
        return Cutout(pixels[::-1].copy(), beam_px=BEAM_PX, is_picture=True), [*steps, account]

    if stretch or _has_colour(colours):
        clear = clear | _bare_page(colours)
    values, undone = _brightness(colours, clear)
    _refuse_text(values)
    steps += undone
    if steps and max(values.shape) > _SMALL_PX and (erased := erase_lines(values)) is not None:
        values = erased
        steps.append("lines erased")
    if stretch:
        values = stretch.undo(values)
        steps.append(f"a {stretch.name} stretch")
    values = values - values.min()
    beam_px = cutout.beam_px and cutout.beam_px / binning
    is_jpeg = bool(cutout.rendering and cutout.rendering.is_jpeg)
    values, beam_px, magnification = _demagnify(
        values, beam_px, is_plain=not steps, is_jpeg=is_jpeg
    )
    if not steps and (cutout.beam_px or magnification == 1):
        return cutout, []
    if binning * magnification > 1:
        steps.append(f"shrunk {binning * magnification:.1f} times")
    pixels = np.ascontiguousarray(values[::-1] / max(values.max(), 1e-6), np.float32)
    return replace(cutout, pixels=pixels, centre=None, beam_px=beam_px, size_px=None), steps


def _on_page(cutout: Cutout) -> tuple[Pixels, Mask, int]:
    """Return the colours as a viewer shows them, the transparent pixels, and the binning."""
    rgba = cutout.rendering and cutout.rendering.colours
    if rgba is None:
        picture = Image.fromarray(np.round(255 * cutout.pixels[::-1]).astype(np.uint8))
    else:
        picture = Image.fromarray(rgba)
    binning = math.ceil(max(picture.size) / _WORKING_PX)
    layers = np.asarray(picture.reduce(binning).convert("RGBA"), np.float32)
    colours, alpha = layers[..., :3], layers[..., 3:] / 255
    if alpha.min() < 1:
        # The page is white, unless all that is drawn on it is white too.
        page = 0 if alpha.any() and colours[alpha[..., 0] > 0].min() > 200 else 255
        colours = np.round(alpha * colours + (1 - alpha) * page)
    return np.ascontiguousarray(colours), alpha[..., 0] == 0, binning


def _has_colour(colours: Pixels) -> bool:
    return bool(np.abs(colours - colours[..., 1:2]).max() > 6)


def _ink_of(colours: Pixels) -> Mask | None:
    """Return the strokes of a drawing. Paper has little colour, unlike most maps' sky."""
    paper = np.median(rim(colours), axis=0)
    if np.ptp(paper) > max(40, paper.min()):
        return None
    ink = find_ink(colours @ LUMA / 255)
    if ink is None or is_text(ink):
        return ink
    # A map whose sky is left blank has sharp edges too, but many shades within them.
    within = colours[ndimage.binary_erosion(ink, iterations=2)] @ LUMA
    if len(np.unique(within // 4)) > 16:
        return None
    # A field of saturated sources is as sharp as ink, but it has many marks and all are small.
    boxes = ndimage.find_objects(ndimage.label(ink, np.ones((3, 3)))[0])
    longest = max(max(ink[box].shape) for box in boxes)
    may_be_field = max(ink.shape) <= _SMALL_PX or paper.max() < 64
    if may_be_field and (len(boxes) > 8 or longest < 0.2 * max(ink.shape)):
        return None
    return ink


def _brightness(colours: Pixels, clear: Mask) -> tuple[Pixels, list[str]]:
    """Undo the colour map and its direction, and fill in what has none of its colours."""
    steps = []
    if clear.all():
        raise RejectedSourceError("it is blank")
    values = colours @ LUMA / 255
    if _has_colour(colours):
        values[~clear], name = undo_colour_map(colours[~clear])
        steps += [f"in {name}"] if name != "grey" else []
    hidden = np.isnan(values) | clear
    blank = clear
    if hidden.any():
        blank = clear | ndimage.grey_opening(hidden, 9)
        values = paint_over(values, hidden)
    # Sources lie further from the sky's level than noise does, and all on one side of it.
    has_sky = rim(blank).mean() < 0.5
    outline = ndimage.binary_dilation(blank, iterations=2) & ~blank
    sky = np.median(values[outline] if outline.any() and not has_sky else rim(values))
    apart = values[~hidden] - sky
    lopsided, spread = np.mean(apart**3), np.mean(apart**2) ** 1.5
    if lopsided < 0 if abs(lopsided) > spread / 2 else sky > 0.65:
        values, sky = 1 - values, 1 - sky
        steps.append("inverted")
    if not has_sky:
        sky = values[~hidden].min()
        steps.append("a blank sky")
    values[blank] = sky
    return np.asarray(values, np.float32), steps


def _bare_page(colours: Pixels) -> Mask:
    """Find white that is no part of the map, as where a log stretch meets pixels of 0.

    A white sky fades into its sources, but a bare page ends at their darkest parts.
    """
    grey = colours @ LUMA
    white = grey > 250
    if rim(white).mean() > 0.5 and not white.all():
        marks = ndimage.label(white)[0]
        page = white & np.isin(marks, rim(marks))
        near = ndimage.binary_dilation(page, iterations=2)
        edge, inside = grey[near & ~ndimage.binary_dilation(page)], grey[~near]
        if len(inside) and np.median(edge) < min(110, np.quantile(inside, 0.9) - 40):
            # White that a source encloses is page too, unless the source fades into it.
            darkest = ndimage.minimum_filter(grey, 5) < 110
            return np.asarray(ndimage.binary_dilation(page | (white & darkest)))
    return np.zeros_like(white)


def _demagnify(
    values: Pixels, beam_px: float | None, *, is_plain: bool, is_jpeg: bool
) -> tuple[Pixels, float | None, float]:
    """Return the map on its own pixels, its beam where that is known, and the step between them."""
    if beam_px:
        return values, beam_px, 1
    peak_px = narrowest_peak_px(values - np.median(rim(values)))
    is_small = max(values.shape) <= _SMALL_PX
    least_step = 2.5 if is_small else 1.9 if is_plain else 1
    if (grid := find_grid(values, peak_px, is_jpeg=is_jpeg)) and grid.step > least_step:
        return shrink(values, grid), None, grid.step
    step = peak_px / PEAK_PX
    # A plain picture with sharp detail is more likely a map of a wide source than an enlargement.
    least_step = (
        (1.8 if is_jpeg else 2.5) if is_plain and is_sharp(values) else _LEAST_MAGNIFICATION
    )
    if step < least_step or is_small:
        return values, None, 1
    if max(values.shape) < _LEAST_BEAMS * BEAM_PX * step:  # The encoder judges such a close-up.
        step = max(values.shape) / _CLOSE_UP_PX
        return shrink(values, Grid(step, (0, 0))), None, step
    return shrink(values, Grid(step, (0, 0))), BEAM_PX, step


def require_source(pixels: Pixels) -> None:
    """Raise `RejectedSourceError` unless something stands 5σ out of the background."""
    pixels = np.nan_to_num(pixels, nan=0)
    if np.ptp(pixels) == 0 or min(pixels.shape) < 5:
        return  # The encoder has its own words for these.
    _refuse_text(pixels)
    if np.mean(rim(pixels) <= pixels.min() + 0.02 * np.ptp(pixels)) > 0.6:
        return  # The noise was clipped or masked away, or is too faint to show.
    if _has_scenery(pixels):
        raise RejectedSourceError("its background is as uneven as a photograph's")
    # A stretch may cut a source's peak off near the noise. Its area then shows once it is smoothed.
    # Each further look gives noise another chance, so those must pass a sigma more.
    for blur in (0, BEAM_PX / 2, BEAM_PX):
        smooth = ndimage.gaussian_filter(pixels, blur, mode="constant", cval=np.median(pixels))
        sky, upper = np.quantile(smooth, [0.5, 0.84])
        if smooth.max() - sky > (_LEAST_SIGMAS + bool(blur)) * (upper - sky):
            return
    raise RejectedSourceError("no source stands out of its noise")


def _refuse_text(values: Pixels) -> None:
    if is_text(values > (np.median(values) + values.max()) / 2):
        raise RejectedSourceError("it holds text, and no source")


def _has_scenery(pixels: Pixels) -> bool:
    """Whether the outer tiles of a 5 by 5 grid differ in level by more than their noise."""
    tiles = [tile for band in np.array_split(pixels, 5) for tile in np.array_split(band, 5, axis=1)]
    low, level, high = rim(
        np.reshape([np.quantile(t, [0.16, 0.5, 0.84]) for t in tiles], (5, 5, 3))
    ).T
    unevenness = np.ptp(np.quantile(level, [0.15, 0.75]))
    return bool(unevenness > max(np.median(high - low) / 2, 0.05 * np.ptp(pixels)))
