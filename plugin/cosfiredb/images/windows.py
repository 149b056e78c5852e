"""A window of an image as a FITS image of its own, with nothing resampled."""

from typing import Any

import numpy as np
from astropy import wcs as astropy_wcs
from astropy.io import fits

from cosfiredb.errors import InputError
from cosfiredb.images.sky_image import SkyImage

# No other card is copied, since HISTORY and its like name the files of whoever made the image.
_KEPT_CARDS = ("BUNIT", "BTYPE", "TELESCOP", "SURVEY", "DATE-OBS", "RESTFRQ", "RESTFREQ", "FREQ")
_ALL_DIGITS = astropy_wcs.WCSHDO_all | astropy_wcs.WCSHDO_P17


def window_hdu(image: SkyImage, left: int, bottom: int, width: int, height: int) -> Any:
    """Return some of the file's own pixels as a `PrimaryHDU`, with their WCS, beam and unit.

    Pixels are counted from 0, and those past the image's edges are NaN. They are float32, unless
    that would round them.
    """
    rows = slice(max(bottom, 0), min(bottom + height, image.shape[0]))
    columns = slice(max(left, 0), min(left + width, image.shape[1]))
    values = image.plane.read(rows, columns)
    pixels = np.full((height, width), np.nan, np.result_type(values.dtype, np.float32))
    pixels[rows.start - bottom : rows.stop - bottom, columns.start - left : columns.stop - left] = (
        values
    )
    hdu = fits.PrimaryHDU(pixels)
    header = hdu.header
    if has_wcs(image):
        header.extend(fits.Header.fromstring(image.wcs.wcs.to_header(_ALL_DIGITS)))
        header["CRPIX1"] -= left
        header["CRPIX2"] -= bottom
    if beam := image.beam:
        header["BMAJ"] = beam.major_arcsec / 3600, "[deg] Beam's major axis, FWHM"
        header["BMIN"] = beam.minor_arcsec / 3600, "[deg] Beam's minor axis, FWHM"
        header["BPA"] = beam.angle_deg, "[deg] Beam's position angle"
    for key in _KEPT_CARDS:
        if value := image.header.get(key):
            header[key] = ascii_text(value) if isinstance(value, str) else value
    for axis in "34" if image.planes == 1 else "":
        is_frequency = str(image.header.get(f"CTYPE{axis}")).startswith("FREQ")
        if is_frequency and image.header.get(f"CRPIX{axis}", 1) == 1:
            header["FREQ"] = (
                image.header.get(f"CRVAL{axis}"),
                image.header.get(f"CUNIT{axis}", "Hz"),
            )
    return hdu


def has_wcs(image: SkyImage) -> bool:
    """Say whether positions can be found on an image."""
    try:
        return image.wcs is not None
    except InputError:
        return False


def ascii_text(text: str) -> str:
    """Return text that a FITS card can hold, with other characters as escapes."""
    return text.encode("unicode_escape").decode()
