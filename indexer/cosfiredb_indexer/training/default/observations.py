"""Other views of a source: at another distance, through another telescope, or as a picture."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb_indexer.training.default.augmentation import SIDE_PX, Telescope
from cosfiredb_indexer.training.default.source_images import SourceImages

_SIGMA_PER_FWHM = 1 / 2.355
_ZOOMS = (0.5, 2.2)
# A source's size is part of its shape up to the first extent, and no part from the second.
_RESOLVED_BEAMS = (4.0, 10.0)
_MARGIN_PX = 6


class Observer:
    """Makes views of one source. The network learns to ignore whatever differs between them."""

    def __init__(
        self, images: SourceImages, telescope: Telescope, rng: np.random.Generator
    ) -> None:
        self._images, self._telescope, self._rng = images, telescope, rng
        lit = np.argwhere(images.alone > 0.03 * images.alone.max())
        self._reach_px = float(np.hypot(*(lit - (SIDE_PX - 1) / 2).T).max(initial=1))
        extent_beams = np.hypot(*(lit - lit.mean(axis=0)).T).max(initial=1) * 2 / BEAM_PX
        self._resolved = float(np.interp(extent_beams, _RESOLVED_BEAMS, (0, 1)))
        faintest = 4.5 if images.is_compact else 12 + 10 * self._resolved
        self._snr_range = (faintest, 25 * max(faintest, 12))
        self._snr = telescope.log_uniform(*self._snr_range)

    def view(self) -> Cutout:
        """Return a new observation or, less often, a picture or a sketch."""
        form = self._rng.uniform()
        if form < 0.03 * self._resolved:
            return self._sketch()
        return self._picture() if form < 0.2 + 0.25 * self._resolved else self._observation()

    def _zoom(self) -> float:
        zoom = self._telescope.log_uniform(*_ZOOMS) if self._rng.uniform() < 0.6 else 1.0
        return float(zoom**self._resolved * self._rng.lognormal(0, 0.02))

    def _turned(self, image: Pixels, zoom: float, side: int) -> Pixels:
        """Rotate by any angle, perhaps mirror, and shift by up to a beam."""
        rng = self._rng
        angle, hand = rng.uniform(0, math.tau), 1 - 2 * rng.integers(2)
        cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
        matrix = np.array([[hand * cos, -hand * sin], [sin, cos]])
        centre = side / 2 + rng.uniform(-BEAM_PX, BEAM_PX, 2) * rng.uniform()
        terms = np.column_stack([matrix, SIDE_PX / 2 - matrix @ centre]).ravel().tolist()
        how = Image.Resampling.BICUBIC if rng.uniform() < 0.6 else Image.Resampling.BILINEAR
        turned = Image.fromarray(image).transform((side, side), Image.Transform.AFFINE, terms, how)
        return np.asarray(np.maximum(np.asarray(turned), 0), np.float32)

    def _side(self, zoom: float) -> int:
        return 2 * math.ceil(zoom * self._reach_px + _MARGIN_PX)

    def _picture(self) -> Cutout:
        """The same pixels as a figure would show them: resized, clipped and stretched anew."""
        rng, zoom = self._rng, self._zoom()
        side = self._side(1.3 * zoom)
        pixels = self._turned(self._images.whole, zoom, side)
        pixels[pixels < pixels.max() * self._telescope.log_uniform(0.005, 0.1)] = 0
        if rng.uniform() < 0.1 * self._resolved:
            pixels **= rng.uniform(0.5, 1)
        return Cutout(np.pad(pixels, max(SIDE_PX - side, 0) // 2), is_picture=True)

    def _sketch(self) -> Cutout:
        """Strokes of even brightness over the brighter parts."""
        zoom = self._zoom()
        pixels = self._turned(self._images.alone, zoom, self._side(zoom))
        inked = pixels > pixels.max() * self._rng.uniform(0.1, 0.3)
        drawn = ndimage.gaussian_filter(inked.astype(np.float32), BEAM_PX * _SIGMA_PER_FWHM)
        return Cutout(np.pad(drawn, max(SIDE_PX - len(drawn), 0) // 2), is_picture=True)

    def _observation(self) -> Cutout:
        """The source at another distance, with another beam, noise, sidelobes and neighbours."""
        rng, telescope = self._rng, self._telescope
        zoom = min(self._zoom(), (SIDE_PX / 2 - _MARGIN_PX) / self._reach_px)
        side = min(self._side(zoom), SIDE_PX)
        widths = BEAM_PX * (
            1 + np.abs(rng.normal(0, [0.06, 0.25 if rng.uniform() < 0.33 else 0.06]))
        )
        widening = np.sqrt(widths**2 - (min(zoom, 1) * BEAM_PX) ** 2) * _SIGMA_PER_FWHM
        stamp = ndimage.gaussian_filter(self._turned(self._images.alone, zoom, side), widening)
        # Unresolved sources all have one shape. Most views of one keep its brightness, so the
        # network spreads them out by that, and not by their noise.
        is_other_survey = rng.uniform() < 0.1 + 0.9 * self._resolved
        snr = telescope.log_uniform(*self._snr_range) if is_other_survey else self._snr
        snr *= rng.lognormal(0, 0.15)
        own = np.pad(stamp * np.float32(snr / max(stamp.max(), 1e-30)), (SIDE_PX - side) // 2)
        pixels = own + telescope.surroundings(own, snr)
        if rng.uniform() < 0.3 * self._resolved:
            margin = (SIDE_PX - min(max(side - 2 * _MARGIN_PX, 60), SIDE_PX)) // 2
            pixels = pixels[margin : SIDE_PX - margin, margin : SIDE_PX - margin].copy()
        if rng.uniform() < 0.3 * math.sqrt(self._resolved):
            pixels = np.where(pixels > rng.uniform(1.5, 3), pixels, 0)
        if (form := rng.uniform()) < 0.25:
            return Cutout(pixels)
        observed = Cutout(
            pixels,
            beam_px=float(np.sqrt(widths.prod())),
            beam_ratio=float(widths.max() / widths.min()),
            beam_angle_rad=np.pi / 2 * float(widths[0] > widths[1]),
        )
        size_px = 2 * zoom * self._reach_px * rng.lognormal(-0.1, 0.2)
        return observed if form < 0.7 else replace(observed, size_px=size_px)
