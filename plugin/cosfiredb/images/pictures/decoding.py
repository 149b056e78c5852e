"""Pictures and arrays: pixels that are already in memory."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import IN_MEMORY_BYTES, InputFile
from cosfiredb.images.fits import check_pixel_count, plane_index

MAX_PICTURE_PIXELS = 64_000_000
JPEG_MAGIC = b"\xff\xd8\xff"
PICTURE_MAGIC = (b"\x89PNG\r\n\x1a\n", JPEG_MAGIC)


class ArrayPlane:
    """Pixels indexed [y, x], with row 0 at the bottom."""

    def __init__(self, pixels: NDArray[Any], *, is_picture: bool, planes: int = 1) -> None:
        self.planes = planes
        self._pixels = pixels
        self.shape = (pixels.shape[0], pixels.shape[1])
        self.is_picture = is_picture
        self.colours: NDArray[np.uint8] | None = None

    def read(self, rows: slice, columns: slice) -> NDArray[Any]:
        window = self._pixels[rows, columns]
        if np.ma.isMaskedArray(window):
            return np.asarray(np.ma.filled(window.astype(np.float64), np.nan))
        return window

    def extensions(self) -> list[int]:
        return [0]

    def close(self) -> None:
        """There is no file to release."""


def read_picture(file: InputFile, *, max_pixels: int) -> ArrayPlane:
    """A PNG or JPEG as it is shown, in grey from 0 to 1."""
    limit = min(max_pixels, MAX_PICTURE_PIXELS)
    if file.size(most := 8 * limit + IN_MEMORY_BYTES) >= most:
        raise LimitError(f"{file.name} is a picture of over {most:,} bytes. Make it smaller.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd EXIF tags, and of sizes that we refuse anyway
            picture = Image.open(file.stream(), formats=("PNG", "JPEG"))
            check_pixel_count(file.name, (picture.height, picture.width), limit)
            ImageOps.exif_transpose(picture, in_place=True)
            return _from_picture(picture)
    except Image.DecompressionBombError as error:
        raise LimitError(f"{file.name} has over {limit:,} pixels. Make it smaller.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        if not has_picture_ending(file):
            raise file.incomplete("the picture has no end") from error
        raise InputError(f"{file.name} is a damaged picture. Save it again.") from error


def has_picture_ending(file: InputFile) -> bool:
    tail = file.read(max(0, file.size() - 12), 12)
    return b"IEND" in tail or tail.rstrip(b"\0\r\n").endswith(b"\xff\xd9")


def _from_picture(picture: Image.Image, planes: int = 1) -> ArrayPlane:
    if picture.mode.startswith("I"):
        grey = np.asarray(picture, np.float32) / np.float32(65535)
    elif picture.has_transparency_data:
        shades = np.asarray(picture.convert("RGBA").convert("LA"))
        grey = shades[..., 0] / np.float32(255)
        grey[shades[..., 1] == 0] = np.nan
    else:
        grey = np.asarray(picture.convert("L")) / np.float32(255)
    plane = ArrayPlane(grey[::-1], is_picture=True, planes=planes)
    plane.colours = _colours(picture)
    return plane


def _colours(picture: Image.Image) -> NDArray[np.uint8] | None:
    """Return the RGB or RGBA bytes, or None if grey says it all."""
    if picture.mode.startswith("I"):
        return None
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if picture.getchannel("A").getextrema()[0] != 255:
            return np.asarray(picture)
    if picture.mode == "L":
        return None
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    red, green, blue = (band.tobytes() for band in picture.split())
    return None if red == green == blue else np.asarray(picture)


def read_array(array: NDArray[Any], *, name: str, plane: int | None, max_pixels: int) -> ArrayPlane:
    """An array of bytes is a picture as Pillow gives it. Any other is a map as astropy does."""
    if not np.ma.isMaskedArray(array):
        array = np.asarray(array)  # drops a unit
    if array.dtype.kind not in "buif" or not array.size or array.squeeze().ndim < 2:
        raise InputError(
            f"{name} has shape {array.shape} and type {array.dtype}. "
            "An image is a two-dimensional array of real numbers."
        )
    array = array.squeeze()
    is_picture = array.dtype == np.uint8 and not np.ma.isMaskedArray(array)
    planes = 1
    if not (is_picture and array.ndim == 3 and array.shape[2] in (3, 4)):
        at = plane_index(name, list(array.shape[-3::-1]) if array.ndim > 2 else [], plane)
        planes = math.prod(array.shape[:-2])
        array = array[tuple(reversed(at))]
    check_pixel_count(name, (array.shape[0], array.shape[1]), max_pixels)
    if is_picture:
        return _from_picture(Image.fromarray(array), planes)
    return ArrayPlane(array, is_picture=False, planes=planes)
