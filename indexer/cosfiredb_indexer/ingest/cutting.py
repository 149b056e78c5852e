"""Cut each source from the image that covers it best."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.reading import SkyImage
from cosfiredb_indexer.ingest.files import Failure, ImageFile, check_unchanged, is_packed

# A cut's *fit* is its coverage in per cent times this, plus its closeness to the image's centre,
# where a radio mosaic is deepest. Equal fits go to the image with the larger digest. None of these
# depends on order, so the same cut wins whichever image comes first. A noise map or the like counts
# as covering nothing, so it serves only where no other image does. Records hold their fit, so the
# scale must not change.
_PER_CENT = 100_000
FULL_COVERAGE = 100 * _PER_CENT
OWN_CUTOUT = _PER_CENT  # the closeness of a source's own cutout, which no mosaic has
_OPEN_IMAGES = 8

_kept = threading.local()


class Window(Protocol):
    """An encoder's `window_px`."""

    def __call__(self, *, beam_px: float | None, size_px: float | None) -> int: ...


class Target(NamedTuple):
    """What a worker needs to cut one source.

    `choices` holds (closeness, image) for each image that may cover it, the most promising first.
    A cut whose (fit, digest) is below `to_reach` is of no use, since the database has a better one.
    """

    ra: float | None
    dec: float | None
    size_arcsec: float | None
    choices: Sequence[tuple[int, ImageFile]]
    to_reach: tuple[int, int] = (0, 0)


class Cut(NamedTuple):
    """The best cut of the target at `place` in a batch."""

    place: int
    fit: int
    image: ImageFile
    cutout: Cutout


def closeness(separation_deg: NDArray[np.float64]) -> NDArray[np.int32]:
    """Score distances from an image's centre, in steps too coarse for rounding to matter."""
    return (_PER_CENT - 1 - 200 * separation_deg).astype(np.int32)


def coverage(pixels: Pixels) -> int:
    """Return the per cent of a window that holds data, its middle counting as much as all of it.

    Some imagers pad with zeros where others put NaN, so both are blank here.
    """
    held = np.abs(pixels) > 0
    if held.all():
        return 100
    middle = tuple(slice(side * 7 // 16, side - side * 7 // 16) for side in held.shape)
    return min(99, int(50 * (held.mean() + held[middle].mean())))


def _open_images() -> dict[tuple[object, ...], SkyImage]:
    images: dict[tuple[object, ...], SkyImage] = vars(_kept).setdefault("images", {})
    return images


def close_images(*, keep_packed: bool = False) -> None:
    """Close this thread's images. Compressed ones are worth keeping: opening unpacks them."""
    images = _open_images()
    for key, image in list(images.items()):
        if not (keep_packed and is_packed(image.name)):
            images.pop(key).close()


def _open(file: ImageFile) -> SkyImage:
    images, key = _open_images(), (file.path, file.stamp, file.options)
    image = images.pop(key, None) or file.options.open(file.path)
    images[key] = image
    if len(images) > _OPEN_IMAGES:
        images.pop(next(iter(images))).close()
    return image


class Cutter:
    """Cuts one batch, converting its positions once for each image that it needs.

    Attributes
    ----------
    failed
        The images that could not be read, by path. Their sources fall to other images.
    """

    def __init__(self, targets: Sequence[Target], window_px: Window) -> None:
        self.failed: dict[str, Failure] = {}
        self._targets = targets
        self._window_px = window_px
        self._pixels: dict[ImageFile, dict[int, tuple[float, float]]] = {}
        self._barred: set[tuple[int, ImageFile]] = set()
        self._places: dict[ImageFile, list[int]] = defaultdict(list)
        for place, target in enumerate(targets):
            for _, file in target.choices:
                self._places[file].append(place)

    def cuts(self, places: Sequence[int]) -> Iterator[Cut]:
        """Yield the best cut of each of these targets that has one."""
        return filter(None, map(self._best, places))

    def bar(self, place: int, image: ImageFile) -> None:
        """Pass over this image when this target is next cut."""
        self._barred.add((place, image))

    def finish(self) -> None:
        """Let go of the images, and fail those that were written to meanwhile."""
        close_images(keep_packed=True)
        for file in self._pixels:
            try:
                check_unchanged(file.path, file.stamp)
            except Exception as error:
                self.failed[file.path] = Failure.of(file.path, error)

    def _best(self, place: int) -> Cut | None:
        best, to_reach = None, self._targets[place].to_reach
        for near, file in self._targets[place].choices:
            if (FULL_COVERAGE + near, file.digest) < to_reach:
                break
            if file.path in self.failed or (place, file) in self._barred:
                continue
            try:
                cutout = self._cut(place, file, is_own=near == OWN_CUTOUT)
            except Exception as error:  # whatever is wrong with one file, the others go on
                self.failed[file.path] = Failure.of(file.path, error)
                continue
            if cutout is not None:
                share = 100
                if near != OWN_CUTOUT:
                    share = 0 if file.is_by_product else coverage(cutout.pixels)
                fit = near + _PER_CENT * share
                if (fit, file.digest) >= to_reach:
                    best, to_reach = Cut(place, fit, file, cutout), (fit, file.digest)
        return best

    def _cut(self, place: int, file: ImageFile, *, is_own: bool) -> Cutout | None:
        if file not in self._pixels:
            self._pixels[file] = self._locate(file)
        at, size = self._pixels[file].get(place), self._targets[place].size_arcsec
        if at is None and not is_own:
            return None
        image = _open(file)
        if at is None or (is_own and _is_centred(image, *at)):
            return image.whole(size_arcsec=size)
        size_px = size / image.pixel_arcsec if size and size > 0 and image.pixel_arcsec else None
        side_px = self._window_px(beam_px=image.beam_px, size_px=size_px)
        return image.cut(*at, side_px, size_arcsec=size)

    def _locate(self, file: ImageFile) -> dict[int, tuple[float, float]]:
        """Return the pixel positions of the targets that lie on an image, by place."""
        places = [at for at in self._places[file] if self._targets[at].ra is not None]
        if not places or file.footprint is None:
            return {}
        image = _open(file)
        x, y = image.to_pixels(*np.array([self._targets[at][:2] for at in places], float).T)
        found = zip(places, x.tolist(), y.tolist(), image.contains(x, y).tolist(), strict=True)
        return {place: (x, y) for place, x, y, inside in found if inside}


def _is_centred(image: SkyImage, x: float, y: float) -> bool:
    """Whether a row's file is a cutout around it, and not a wider field that holds it."""
    height, width = image.shape
    return math.hypot(x - (width - 1) / 2, y - (height - 1) / 2) <= max(2, image.beam_px or 3)
