"""Open a FITS file, picture, array or astropy object, whatever it is called."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.beams import Beam, choose_beam
from cosfiredb.images.cutout import Rendering
from cosfiredb.images.files import IN_MEMORY_BYTES, MAX_UNPACKED_BYTES, InputFile
from cosfiredb.images.fits import FitsPlane, science_extensions
from cosfiredb.images.hdus import FITS_MAGIC, scan_hdus
from cosfiredb.images.objects import fits_bytes, is_image_object
from cosfiredb.images.pictures.decoding import JPEG_MAGIC, PICTURE_MAGIC, read_array, read_picture
from cosfiredb.images.sky_image import SkyImage

ImageSource = str | os.PathLike[str] | bytes | NDArray[Any] | Any  # see `is_image_object`

MAX_IMAGE_PIXELS = 2**34  # 131,072 on a side


def open_image(
    source: ImageSource,
    *,
    extension: int | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    beam_px: float | None = None,
    name: str | None = None,
    max_pixels: int = MAX_IMAGE_PIXELS,
    lazy: bool = False,
) -> SkyImage:
    """Open an image. A large one is memory-mapped, so close it or use `with`.

    Parameters
    ----------
    source
        A local FITS, PNG or JPEG file or its bytes, an array, an HDU, an `HDUList`, a pair of an
        array and its `WCS`, a `Cutout2D` or an `NDData`.
    extension
        The number of the HDU to read. The default is the first of `image_extensions`.
    plane
        Which plane of a cube, from 0. Images of one plane ignore it.
    beam_arcsec, beam_px
        The beam's FWHM, in place of the header's. Without a pixel scale only `beam_px` can apply;
        the image's `beam_origin` is "option" if either did.
    name
        What messages call the image.
    max_pixels
        A lower limit on a plane's pixels, which also bounds what the file may unpack to.
    lazy
        Put off unpacking a gzipped file, and checking that the pixels are all there, until one is
        read. It is for callers who want only the header.

    Raises
    ------
    InputError
        `IncompleteError` if the file ends early, and `LimitError` if it is past a limit.
    """
    for beam in (beam_arcsec, beam_px):
        if beam is not None and not 0 < beam < math.inf:
            raise InputError(f"A beam's size must be a positive number, not {beam}.")
    if beam_arcsec and beam_px:
        raise InputError("Give the beam as beam_arcsec or as beam_px, not both.")
    if is_image_object(source):
        name = name or "the image"
        source = fits_bytes(source, name)
    if isinstance(source, np.ndarray):
        name = name or "the array"
        pixels = read_array(source, name=name, plane=plane, max_pixels=max_pixels)
        image = SkyImage(pixels, name=name, is_picture=pixels.is_picture)
        image.rendering = Rendering(name, pixels.colours) if pixels.is_picture else None
    elif isinstance(source, str | os.PathLike | bytes):
        unpacked = min(MAX_UNPACKED_BYTES, 8 * max_pixels + IN_MEMORY_BYTES)
        file = InputFile(source, name=name, max_unpacked_bytes=unpacked)
        try:
            image = _open_file(file, extension, plane, max_pixels, lazy)
        except BaseException:
            file.close()
            raise
    else:
        raise InputError(
            "An image is a path, bytes or an array, or an HDU, (array, WCS), Cutout2D or NDData; "
            f"not {type(source).__name__}."
        )
    if beam_px or beam_arcsec:
        image.notes.clear()
    if beam_px:
        image.beam_px, image.beam_origin = beam_px, "option"
    elif beam_arcsec:
        if image.pixel_arcsec and beam_arcsec < image.pixel_arcsec / 2:
            image.close()
            raise InputError(
                f"{image.name} has pixels of {image.pixel_arcsec:.3g} arcsec, too coarse for a "
                f"beam of {beam_arcsec:.3g}. Give the beam's full width in arcseconds."
            )
        image.use_beam(Beam(beam_arcsec, beam_arcsec))
    return image


def _open_file(
    file: InputFile, extension: int | None, plane: int | None, max_pixels: int, lazy: bool
) -> SkyImage:
    start = file.read(0, len(FITS_MAGIC))
    if start.startswith(PICTURE_MAGIC):
        with file:
            picture = read_picture(file, max_pixels=max_pixels)
        image = SkyImage(picture, name=file.name, is_picture=True)
        image.rendering = Rendering(file.name, picture.colours, start.startswith(JPEG_MAGIC))
        return image
    if start != FITS_MAGIC:
        if any(magic.startswith(start) for magic in (FITS_MAGIC, *PICTURE_MAGIC)):
            raise file.incomplete(f"it has only {len(start)} bytes" if start else "it is empty")
        raise InputError(f"{file.name} is not a FITS, PNG or JPEG image. Convert it to one.")
    fits = FitsPlane(file, extension=extension, plane=plane, max_pixels=max_pixels)
    if not lazy:
        fits.check_whole()
    image = SkyImage(fits, name=file.name, projection=fits.projection, header=fits.header)
    image.extension, image.stokes = fits.extension, fits.stokes
    if image.pixel_arcsec:
        beam, note = choose_beam(fits.beams(), image.pixel_arcsec)
        if beam:
            image.use_beam(beam)
        if note:
            image.notes.append(f"{file.name}: {note}")
    return image


def image_extensions(path: str | os.PathLike[str] | bytes) -> list[int]:
    """The numbers of the HDUs that hold a file's images of the sky; `[0]` for a picture.

    Companions, whose `EXTNAME` is `WEIGHT`, `RMS`, `MASK` or the like, are left out unless the
    file has no other image. A FITS file with no image gives an empty list.

    Raises
    ------
    InputError
        If the file cannot be read. `IncompleteError` if it ends early.
    """
    with InputFile(path) as file:
        is_fits = file.read(0, len(FITS_MAGIC)) == FITS_MAGIC
        return science_extensions(scan_hdus(file)) if is_fits else [0]
