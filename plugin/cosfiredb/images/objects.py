"""Images as a notebook holds them. Each is read as the FITS file that it would be saved as."""

import io
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cosfiredb.errors import InputError

# An object's own WCS replaces its header's, so only the cards that do not describe axes are kept.
_KEPT_CARDS = (
    "BMAJ", "BMIN", "BPA", "CLEANBMJ", "CLEANBMN", "CLEANBPA", "BUNIT", "BTYPE", "STOKES",
    "SURVEY", "TELESCOP", "OBJECT", "HISTORY",
)  # fmt: skip


def is_image_object(value: object) -> bool:
    """Whether a value is an image in memory that can carry a header or a WCS.

    These are an image HDU, an `HDUList`, a pair of an array and its `WCS` or `Header`, and
    whatever has `data` and `wcs`, as `Cutout2D`, `NDData` and `CCDData` do. A bare array is not.
    """
    if (fits := sys.modules.get("astropy.io.fits")) is None:  # so none can have been made
        return False
    if isinstance(value, tuple) and len(value) == 2:
        describes = isinstance(value[1], fits.Header) or hasattr(value[1], "world_n_dim")
        return describes and isinstance(value[0], np.ndarray)
    is_hdu = isinstance(value, fits.HDUList | fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU)
    return is_hdu or (hasattr(value, "wcs") and hasattr(value, "data"))


def write_image(image: Any, path: str | os.PathLike[str]) -> None:
    """Save an image as a FITS file, with its WCS, unit and beam. Masked pixels become NaN.

    Parameters
    ----------
    image
        Whatever `is_image_object` accepts, or a bare array with row 0 at the bottom.
    path
        The file to write or replace.

    Raises
    ------
    InputError
        If the image has no real pixels, or a WCS that FITS cannot hold.
    """
    content = fits_bytes(image)
    Path(path).write_bytes(content)


def fits_bytes(image: Any, name: str = "the image") -> bytes:
    """The content of the file that `write_image` writes."""
    from astropy.io import fits

    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):  # of cards that break the standard
            hdus = list(image) if isinstance(image, fits.HDUList) else [_as_hdu(image)]
            if not hdus or not isinstance(hdus[0], fits.PrimaryHDU):
                hdus.insert(0, fits.PrimaryHDU())
            fits.HDUList(hdus).writeto(file, output_verify="ignore")
    except (TypeError, ValueError, OSError, fits.VerifyError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{name} cannot be read ({cause}). Save it as a FITS file.") from error
    return file.getvalue()


def _as_hdu(image: Any) -> Any:
    from astropy.io import fits

    if isinstance(image, tuple):
        pixels, wcs = image
        if isinstance(wcs, fits.Header):
            return fits.PrimaryHDU(_filled(pixels), wcs)
        return fits.PrimaryHDU(_filled(pixels), _header(pixels, wcs))
    pixels = _filled(image)
    if getattr(image, "wcs", None) is None and isinstance(
        header := getattr(image, "header", getattr(image, "meta", None)), fits.Header
    ):
        return fits.PrimaryHDU(pixels, header)
    return fits.PrimaryHDU(pixels, _header(image, getattr(image, "wcs", None)))


def _filled(image: Any) -> Any:
    data = image if isinstance(image, np.ndarray) else image.data
    pixels = np.asarray(data)
    if pixels.dtype.kind not in "buif":
        raise TypeError("its pixels are not real numbers")
    pixels = pixels.astype(np.promote_types(pixels.dtype, np.float32), copy=False)
    masks: list[Any] = [
        mask for part in (image, data) if np.any(mask := getattr(part, "mask", None))
    ]
    return np.where(masks[0], np.nan, pixels) if masks else pixels


def _header(image: Any, wcs: Any) -> Any:
    from astropy.io import fits

    # Slicing an NDData wraps its WCS, and astropy has no public way to unwrap it.
    sliced: Any = getattr(wcs, "low_level_wcs", None)
    if hasattr(sliced, "_slices_array") and hasattr(sliced._wcs, "sub"):
        wcs = sliced._wcs.sub(2)[tuple(sliced._slices_array[-2:])]
    if wcs is not None and not hasattr(wcs, "to_header"):
        raise TypeError("its WCS is not an astropy.wcs.WCS")
    header = fits.Header() if wcs is None else wcs.to_header(relax=True)
    meta = getattr(image, "meta", None)
    given = meta if isinstance(meta, Mapping | fits.Header) else {}
    beam: Any = getattr(image, "beam", None)
    for key, value in given.items():
        if str(key).upper() in _KEPT_CARDS:
            header[key] = value.to_value("deg") if hasattr(value, "to_value") else value
        elif str(key).lower() == "beam":
            beam = value
    if hasattr(beam, "major"):  # as radio_beam gives it
        for key, angle in (("BMAJ", beam.major), ("BMIN", beam.minor), ("BPA", beam.pa)):
            header[key] = angle.to_value("deg")
    if unit := getattr(image, "unit", None):
        header["BUNIT"] = str(unit)
    return header
