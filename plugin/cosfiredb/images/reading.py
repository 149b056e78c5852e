"""Open a FITS file, picture or array, whatever it is called."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.beams import Beam, choose_beam
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.files import IN_MEMORY_BYTES, MAX_UNPACKED_BYTES, InputFile, plain_name
from cosfiredb.images.fits import FitsPlane, science_extensions
from cosfiredb.images.hdus import FITS_MAGIC, scan_hdus
from cosfiredb.images.pictures import PICTURE_MAGIC, read_array, read_picture
from cosfiredb.images.projection import Footprint
from cosfiredb.images.sky_image import SkyImage

__all__ = [
    "Footprint",
    "ImageSource",
    "SkyImage",
    "find_images",
    "image_extensions",
    "image_stem",
    "is_image_name",
    "open_image",
    "read_cutout",
]

ImageSource = str | os.PathLike[str] | bytes | NDArray[Any]

MAX_IMAGE_PIXELS = 2**34  # 131,072 on a side
IMAGE_SUFFIXES = (".fits", ".fit", ".fts", ".imfits", ".png", ".jpg", ".jpeg")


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
        A local FITS, PNG or JPEG file, its bytes, or an array.
    extension
        The number of the HDU to read. The default is the first of `image_extensions`.
    plane
        Which plane of a cube, from 0. Images of one plane ignore it.
    beam_arcsec, beam_px
        The beam's FWHM, in place of the header's. Without a pixel scale only `beam_px` can apply.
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
    if isinstance(source, np.ndarray):
        name = name or "the array"
        pixels = read_array(source, name=name, plane=plane, max_pixels=max_pixels)
        image = SkyImage(pixels, name=name, is_picture=pixels.is_picture)
    elif isinstance(source, str | os.PathLike | bytes):
        unpacked = min(MAX_UNPACKED_BYTES, 8 * max_pixels + IN_MEMORY_BYTES)
        file = InputFile(source, name=name, max_unpacked_bytes=unpacked)
        try:
            image = _open_file(file, extension, plane, max_pixels, lazy)
        except BaseException:
            file.close()
            raise
    else:
        raise InputError(f"An image is a path, bytes or an array, not {type(source).__name__}.")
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
        return SkyImage(picture, name=file.name, is_picture=True)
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


def read_cutout(
    source: ImageSource,
    *,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    beam_px: float | None = None,
    size_arcsec: float | None = None,
    name: str | None = None,
    max_pixels: int = MAX_IMAGE_PIXELS,
) -> Cutout:
    """Read an image of one source. The options are those of `open_image`."""
    with open_image(
        source,
        plane=plane,
        beam_arcsec=beam_arcsec,
        beam_px=beam_px,
        name=name,
        max_pixels=max_pixels,
    ) as image:
        return image.whole(size_arcsec=size_arcsec)


def is_image_name(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named like an image. A FITS file may still turn out to hold a table."""
    name = Path(path).name.lower()
    return not name.startswith(".") and (
        name.endswith(".fz") or plain_name(name).endswith(IMAGE_SUFFIXES)
    )


def image_stem(path: str | os.PathLike[str]) -> str:
    """A file's name without its image suffixes: J1200.5+45 for J1200.5+45.fits.gz."""
    name = Path(plain_name(path))
    return name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files named, and the images in and below the folders named: sorted, and each once.

    Hidden files and folders are passed over. A path that does not exist is kept, so that opening
    it reports so.
    """
    found: dict[str, Path] = {}
    seen_folders: set[str] = set()
    for path in map(Path, paths):
        files = [] if path.is_dir() else [path]
        for folder, subfolders, names in os.walk(path, followlinks=True):
            if (real := os.path.realpath(folder)) in seen_folders:
                subfolders.clear()
                continue
            seen_folders.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            files += [Path(folder, name) for name in names if is_image_name(name)]
        for file in sorted(files):
            found.setdefault(os.path.abspath(file), file)  # noqa: PTH100
    return list(found.values())
