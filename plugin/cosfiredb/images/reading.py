"""The public way to find images, open them and read cutouts."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cosfiredb.images.cutout import Cutout
from cosfiredb.images.cutout_reader import CutoutReader
from cosfiredb.images.files import plain_name
from cosfiredb.images.objects import is_image_object, write_image
from cosfiredb.images.opening import MAX_IMAGE_PIXELS, ImageSource, image_extensions, open_image
from cosfiredb.images.pictures.understanding import understand
from cosfiredb.images.projection import Footprint
from cosfiredb.images.sky_image import SkyImage

__all__ = [
    "Cutout",
    "CutoutReader",
    "Footprint",
    "ImageSource",
    "SkyImage",
    "find_images",
    "image_extensions",
    "image_stem",
    "is_image_name",
    "is_image_object",
    "open_image",
    "read_cutout",
    "understand",
    "write_image",
]

IMAGE_SUFFIXES = (".fits", ".fit", ".fts", ".imfits", ".png", ".jpg", ".jpeg")


def read_cutout(
    source: ImageSource,
    *,
    extension: int | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    beam_px: float | None = None,
    size_arcsec: float | None = None,
    crop: Sequence[float] | None = None,
    name: str | None = None,
    max_pixels: int = MAX_IMAGE_PIXELS,
) -> Cutout:
    """Read an image of one source, which lies in its middle.

    Parameters
    ----------
    source, extension, plane, beam_arcsec, beam_px, name, max_pixels
        As for `open_image`.
    size_arcsec
        The source's catalogued major axis.
    crop
        The part of a picture to read: left, top, right and bottom, in pixels from its top left.

    Raises
    ------
    InputError
        As `open_image` does. Also if an option cannot apply to the image, or if the file holds
        several images and `extension` picks none.
    """
    reader = CutoutReader(extension, plane, beam_arcsec, beam_px, max_pixels, crop)
    cutout = reader.whole(source, name=name, size_arcsec=size_arcsec)
    reader.check_options()
    return cutout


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
