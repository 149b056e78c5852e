"""Statistics of a bounded sample of a map's pixels."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cosfiredb.images.cutout import Pixels
from cosfiredb.images.reading import SkyImage

USUAL_BEAM_PX = 4.0
_WHOLE_PIXELS = 512**2  # a larger map is sampled in patches
_PATCH_PX, _PATCHES_A_SIDE = 64, 5
_BLOCK_PX = 512
_RANKED_PIXELS = 1000


class Statistics(NamedTuple):
    """In the map's own unit.

    Attributes
    ----------
    peak, trough
        How far the extremes lie above and below the background.
    kind
        "blank", "flat", "mask", "smooth" (no detail as fine as the beam), "noiseless", "positive",
        "negative" or "psf"; None for noise about zero, with or without sources.
    """

    noise: float = 0.0
    peak: float = 0.0
    trough: float = 0.0
    kind: str | None = "blank"


def ranked_sample(pixels: Pixels) -> Pixels:
    """Return evenly spread values in order, without blanks and the zeros that stand for them."""
    step = max(1, round(math.sqrt(pixels.size / _RANKED_PIXELS)))
    values = pixels[::step, ::step].flatten()
    values = values[np.abs(values) > 0]
    values.sort()
    return values


def level_and_noise(ranked: Pixels) -> tuple[float, float]:
    """Return the median, and the standard deviation of the lower side, which sources leave be."""
    if not len(ranked):
        return 0.0, 0.0
    level = float(ranked[len(ranked) // 2])
    return level, level - float(ranked[int(0.1587 * len(ranked))])


def has_data(pixels: Pixels) -> bool:
    return bool((np.abs(pixels) > 0).any())


def measure(image: SkyImage) -> Statistics:
    """Measure a small map whole, and a large one in patches."""
    beam_px = image.beam_px or USUAL_BEAM_PX
    if math.prod(image.shape) <= _WHOLE_PIXELS:
        return _measure(image.whole().pixels, beam_px)
    patches = [patch for patch in _patches(image) if has_data(patch)]
    if not patches:
        block = next(filter(has_data, _blocks(image)), None)
        found = Statistics() if block is None else _measure(block, beam_px)
        return found._replace(kind="noiseless") if found.kind == "smooth" else found
    # A blank row between the patches keeps their edges from counting as detail.
    gap = np.full((math.ceil(beam_px), _PATCH_PX), np.nan, np.float32)
    found = _measure(np.concatenate([part for patch in patches for part in (patch, gap)]), beam_px)
    # The deepest part has the same noise with and without a primary-beam correction.
    deepest = sorted(level_and_noise(ranked_sample(patch))[1] for patch in patches)[:3]
    return found._replace(noise=deepest[-1]) if found.kind is None else found


def _patches(image: SkyImage) -> Iterator[Pixels]:
    shares = (np.arange(_PATCHES_A_SIDE) + 0.5) / _PATCHES_A_SIDE
    for y, x in itertools.product(*(shares * (side - 1) for side in image.shape)):
        yield image.cut(x, y, _PATCH_PX).pixels


def _blocks(image: SkyImage) -> Iterator[Pixels]:
    """Yield the whole map, which is the only way to know that it is blank."""
    half = _BLOCK_PX // 2
    step = _BLOCK_PX - 2  # they overlap, since a flip moves a block by a pixel
    for y, x in itertools.product(*(range(half - 1, side + half, step) for side in image.shape)):
        yield image.cut(x, y, _BLOCK_PX).pixels


def _measure(pixels: Pixels, beam_px: float) -> Statistics:
    top, bottom = float(np.fmax.reduce(pixels, None)), float(np.fmin.reduce(pixels, None))
    if math.isnan(top) or top == bottom == 0:
        return Statistics()
    ranked = ranked_sample(pixels)
    level, noise = level_and_noise(ranked)
    # Noise about zero is the usual case, and needs no further pass over the pixels.
    is_usual = abs(level) < noise and noise > 1e-6 * top and len(ranked) > _RANKED_PIXELS / 4
    kind = None if is_usual else _unusual_kind(pixels, top, bottom, level, noise, beam_px)
    if kind == "noiseless":
        return Statistics(0.0, max(top, 0), max(-bottom, 0), kind)
    if kind is None and abs(top - 1) < 1e-4:
        kind = "psf"
    return Statistics(noise, top - level, level - bottom, kind)


def _unusual_kind(
    pixels: Pixels, top: float, bottom: float, level: float, noise: float, beam_px: float
) -> str | None:
    if top == bottom:
        return "flat"
    held, zero = np.abs(pixels) > 0, pixels == 0
    if (top, bottom) == (1, 0) and (pixels[held] == 1).all():
        return "mask"
    reach = max(top, -bottom)
    if abs(level) > 0.05 * reach and held.sum() > zero.sum():
        lag = max(1, round(beam_px))
        sky = np.where(held, pixels, np.nan)
        curvature = np.abs(sky[2 * lag :] - 2 * sky[lag:-lag] + sky[: -2 * lag])
        if 0 <= np.fmax.reduce(curvature, None, initial=-1) < 0.02 * reach:
            return "smooth"
    is_speckled = (held[:, 1:] & zero[:, :-1]).sum() > 0.25 * held.sum()
    is_clipped = bottom > -1e-6 * top and (zero.sum() > held.sum() or level < 1e-4 * top)
    if is_speckled or is_clipped or noise <= 1e-6 * reach:
        return "noiseless"
    return "positive" if bottom >= 0 else "negative" if level < -noise else None
