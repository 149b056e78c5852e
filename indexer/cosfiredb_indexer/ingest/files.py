"""Versions of input files: a stamp that is cheap to check, and a digest of the content."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cosfiredb.encoders.model import Model
from cosfiredb.errors import CosfireError, IncompleteError, InputError
from cosfiredb.images.files import plain_name
from cosfiredb.images.reading import Footprint, SkyImage, open_image

# Size, and the times of the last change to the content and to the inode. The last catches a
# copy that kept the old modification time.
Stamp = tuple[int, int, int]

_DIGEST_BITS = 52  # exact as a float too, so it survives JSON and a filter
# What PyBDSF, Selavy, WSClean, CASA and the surveys call the maps that they put beside an image.
_BY_PRODUCT = re.compile(
    r"(?<![a-z])(rmsd?|noise(map)?|resid(ual)?|mean(map)?|bkg|weights?|(pybds[fm])?mask|psf|model"
    r"|dirty|alpha|componentmap|componentresidual|low-mosaic)(?![a-z])|\.(pb|tt1)\."
)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_stamp(path: str) -> Stamp | None:
    """Return a file's stamp, or None if it is not there to be read."""
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116 - twice as quick, for large inboxes
    except (OSError, ValueError):
        return None


def is_packed(path: str) -> bool:
    """Whether a file is named as compressed, and so is dear to open."""
    return not path.endswith(plain_name(path))


def check_unchanged(path: str, stamp: Stamp | None) -> None:
    if stamp is None or read_stamp(path) != stamp:
        raise IncompleteError(f"{path} changed while it was being read. Retry once it is whole.")


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2s(content, digest_size=8).digest()) >> 64 - _DIGEST_BITS


def file_digest(path: str, options: object) -> int:
    """Digest a file with the options that it is read by, since they too decide its sources."""
    try:
        with Path(path).open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the file.") from error
    return digest(content + spelled(options).encode())


def spelled(options: object) -> str:
    """Spell the options that are set, so that a release with a new option redoes nothing."""
    return repr({name: value for name, value in sorted(vars(options).items()) if value is not None})


@dataclass(frozen=True)
class ImageOptions:
    """What the user said about reading images."""

    plane: int | None = None
    beam_arcsec: float | None = None

    def open(self, path: str, *, lazy: bool = False) -> SkyImage:
        return open_image(path, plane=self.plane, beam_arcsec=self.beam_arcsec, lazy=lazy)


@dataclass(frozen=True, eq=False)
class ImageFile:
    """One version of an image.

    Attributes
    ----------
    footprint, centre
        Where it is on the sky; None without a WCS.
    map_px
        Its shorter side; 0 for a picture.
    """

    path: str
    options: ImageOptions
    stamp: Stamp
    digest: int
    footprint: Footprint | None
    centre: tuple[float, float] | None
    map_px: int

    @cached_property
    def is_by_product(self) -> bool:
        """Whether it is named as a noise map or the like, whose header is that of the image."""
        return bool(_BY_PRODUCT.search(Path(self.path).name.lower()))


@dataclass(frozen=True)
class Failure:
    """Why a file could not be read, and whether that may be because it is still being written."""

    message: str
    incomplete: bool = False

    @classmethod
    def of(cls, path: str, error: Exception) -> "Failure":
        if isinstance(error, CosfireError):
            return cls(" ".join(str(error).split()), isinstance(error, IncompleteError))
        return cls(f"{path} could not be processed ({error!r}). Check the file, or leave it out.")

    @classmethod
    def fatal(cls, path: str) -> "Failure":
        return cls(f"{path} killed each worker that read it. Check the file and the free memory.")


def inspect_image(path: str, options: ImageOptions, *, quick: bool = False) -> ImageFile | Failure:
    """Read an image's header and digest its content. `quick` takes no digest."""
    try:
        stamp = read_stamp(path)
        with options.open(path, lazy=quick and is_packed(path)) as image:
            footprint, centre = image.footprint(), image.centre_position()
            map_px = 0 if image.is_picture else min(image.shape)
        content = digest(os.fsencode(path)) if quick else file_digest(path, options)
        check_unchanged(path, stamp)
        assert stamp is not None
        return ImageFile(path, options, stamp, content, footprint, centre, map_px)
    except Exception as error:  # whatever is wrong with one file, the others go on
        return Failure.of(path, error)


def inspect_batch(
    paths: Sequence[str], _model: Model, *, options: ImageOptions
) -> list[ImageFile | Failure]:
    """Inspect images on a worker."""
    return [inspect_image(path, options) for path in paths]
