"""A map that is drawn piece by piece, and remembers whose light each pixel holds."""

import io
import math

import numpy as np
from numpy.typing import NDArray

from cosfiredb.galaxies.deblending import Table
from cosfiredb.images.cutout import Pixels
from cosfiredb.images.reading import SkyImage, open_image
from cosfiredb_indexer.simulation.drawing import FWHM_SIGMAS
from cosfiredb_indexer.simulation.field import field_header

NOBODY = -1


class Canvas:
    """A square of sky without noise, with east to the left.

    Attributes
    ----------
    pixels
        The brightness, in flux a beam.
    owners, shares
        The source that gives each pixel the most, or ``NOBODY``, and how much it gives.
    """

    def __init__(self, side_px: int, *, beam_px: float, beam_arcsec: float) -> None:
        self.beam_px, self.beam_arcsec = beam_px, beam_arcsec
        self.pixel_arcsec = beam_arcsec / beam_px
        self.pixels: Pixels = np.zeros((side_px, side_px), np.float32)
        self.shares: Pixels = np.zeros_like(self.pixels)
        self.owners: NDArray[np.int32] = np.full(self.pixels.shape, NOBODY, np.int32)

    def add(self, stamp: Pixels, left: int, bottom: int, owner: int) -> None:
        """Add an image with its corner at a pixel. What lies off the canvas is lost."""
        stamp = stamp[max(-bottom, 0) :, max(-left, 0) :]
        left, bottom = max(left, 0), max(bottom, 0)
        where = np.s_[bottom : bottom + stamp.shape[0], left : left + stamp.shape[1]]
        stamp = stamp[tuple(map(slice, self.pixels[where].shape))]
        self.pixels[where] += stamp
        self.owners[where][stamp > self.shares[where]] = owner
        np.maximum(self.shares[where], stamp, out=self.shares[where])

    def add_gaussian(self, row: Table, owner: int) -> None:
        """Add (x, y, flux, major, minor, angle): deconvolved FWHM in pixels, and degrees."""
        x, y, flux, major, minor, angle = row.tolist()
        long, short = (math.hypot(axis, self.beam_px) / FWHM_SIGMAS for axis in (major, minor))
        reach = math.ceil(4.5 * long)
        left, bottom = round(x) - reach, round(y) - reach
        steps = np.arange(2 * reach + 1, dtype=np.float32)
        east, north = x - left - steps, (steps + bottom - y)[:, None]
        sin, cos = math.sin(math.radians(angle)), math.cos(math.radians(angle))
        along, across = (east * sin + north * cos) / long, (east * cos - north * sin) / short
        peak = flux * (self.beam_px / FWHM_SIGMAS) ** 2 / (long * short)
        self.add(peak * np.exp(-np.minimum(along**2 + across**2, 60) / 2), left, bottom, owner)

    def observe(self, pixels: Pixels) -> SkyImage:
        """Return pixels of the canvas's shape as a map with a WCS and a beam."""
        from astropy.io import fits

        header = field_header(len(pixels), (180.0, 30.0), self.pixel_arcsec, self.beam_arcsec, 0)
        content = io.BytesIO()
        fits.PrimaryHDU(pixels, header).writeto(content)
        return open_image(content.getvalue(), name="a drawn field")
