"""Cut each source from the image that covers it best."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.reading import SkyImage
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.geometry import Degrees
from cosfiredb_indexer.ingest.inputs.cutouts import OWN_CUTOUT
from cosfiredb_indexer.ingest.inputs.files import Failure, check_unchanged, is_packed
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.inputs.mosaics import CLOSENESS_STEPS
from cosfiredb_indexer.ingest.inputs.sources import NO_IMAGE, Input, Sources

# A cut's *fit* is its coverage in per cent times this, plus its closeness to the image's centre,
# where a radio mosaic is deepest. Its *rank* is its fit, and then its image's field and the time
# that the image was given. So the order in which fields come plays no part, and the later version
# of one field wins. Records hold their fit, so the scale must not change.
PER_CENT = CLOSENESS_STEPS
FULL_COVERAGE = 100 * PER_CENT
Rank = tuple[int, int, int]
ANY_CUT: Rank = (0, 0, 0)

_NOISY_COVERAGE = 90  # a cutout with less has been clipped, or is damaged
_OPEN_IMAGES = 8

_kept = threading.local()


class Window(Protocol):
    """An encoder's `window_px`."""

    def __call__(self, *, beam_px: float | None, size_px: float | None) -> int: ...


class Task(NamedTuple):
    """What a worker needs to cut some sources. Its arrays are those of `Sources`.

    Attributes
    ----------
    to_reach
        A cut whose rank is below this is of no use: the database has a better one.
    is_component
        Whether the other parts of a source's galaxy, if it has any, are among its ``members``.
    members
        The RA, Dec and size of each row, for the sources that are galaxies of several.
    """

    images: Mapping[int, ImageFile]
    ra_deg: Degrees
    dec_deg: Degrees
    size_arcsec: NDArray[np.float64]
    is_centred: Mask
    choices: NDArray[np.int32]
    closeness: NDArray[np.int32]
    to_reach: Sequence[Rank]
    is_component: Mask
    members: Mapping[int, NDArray[np.float64]]

    @classmethod
    def of(cls, given: Input, sources: Sources, to_reach: Sequence[Rank] | None = None) -> "Task":
        choices, is_component = sources.choices, given.are_components(sources)
        used = {at: given.images[at] for at in np.unique(choices).tolist() if at != NO_IMAGE}
        ra, dec, size = map(sources.floats, ("ra", "dec", "size_arcsec"))
        ranks, near = to_reach or [ANY_CUT] * len(ra), sources.closeness
        return cls(used, ra, dec, size, sources.is_centred, choices, near, ranks, is_component, {})

    def take(self, which: Indices) -> "Task":
        arrays = {name: own[which] for name, own in self._asdict().items() if hasattr(own, "shape")}
        members = {new: self.members[at] for new, at in enumerate(which) if at in self.members}
        return self._replace(
            **arrays, to_reach=[self.to_reach[at] for at in which], members=members
        )


class Cut(NamedTuple):
    """The best cut of the source at index ``at`` of a task."""

    at: int
    fit: int
    image: ImageFile
    cutout: Cutout


def rank_of(fit: int, image: ImageFile) -> Rank:
    return fit, image.standing.field, image.standing.given


def is_own_cutout(fit: int) -> bool:
    """Whether a record with this fit was made from a file of its own."""
    return fit % PER_CENT == 0


def coverage(pixels: Pixels) -> int:
    """Return the per cent of a window that holds data, its middle counting as much as all of it.

    Some imagers pad with zeros where others put NaN, so both are blank here.
    """
    held = np.abs(pixels) > 0
    if held.all():
        return 100
    middle = tuple(slice(side * 7 // 16, side - side * 7 // 16) for side in held.shape)
    return min(99, int(50 * (held.mean() + held[middle].mean())))


def _share(cutout: Cutout, image: ImageFile, near: int) -> int:
    """Return the coverage that ranks a cut. Clipped cutouts are mostly blank, and rank alike."""
    if near != OWN_CUTOUT:
        return 0 if image.is_second_choice else coverage(cutout.pixels)
    return 100 if cutout.is_picture or coverage(cutout.pixels) >= _NOISY_COVERAGE else 0


def _open_images() -> dict[tuple[object, ...], SkyImage]:
    images: dict[tuple[object, ...], SkyImage] = vars(_kept).setdefault("images", {})
    return images


def close_images(*, keep_packed: bool = False) -> None:
    """Close this thread's images. Compressed ones are worth keeping: opening unpacks them."""
    images = _open_images()
    for key in list(images):
        if not (keep_packed and is_packed(str(key[0]))):
            images.pop(key).close()


def _open(file: ImageFile) -> SkyImage:
    images, key = _open_images(), (file.path, file.stamp, file.options, file.facts.extension)
    image = images.pop(key, None) or file.open()
    images[key] = image
    if len(images) > _OPEN_IMAGES:
        images.pop(next(iter(images))).close()
    return image


class Cutter:
    """Cuts one task, converting its positions once for each image that it needs.

    Attributes
    ----------
    failed
        The images that could not be read, by path. Their sources fall to other images.
    """

    def __init__(self, task: Task, window_px: Window) -> None:
        self.failed: dict[str, Failure] = {}
        self._task, self._window_px = task, window_px
        self._pixels: dict[ImageFile, dict[int, tuple[float, float]]] = {}
        self._barred: set[tuple[int, ImageFile]] = set()
        self._choices = [
            [(near, task.images[at]) for near, at in zip(*own, strict=True) if at != NO_IMAGE]
            for own in zip(task.closeness.tolist(), task.choices.tolist(), strict=True)
        ]
        self._sources: dict[ImageFile, list[int]] = defaultdict(list)
        for at in np.flatnonzero(~task.is_centred).tolist():
            for _, file in self._choices[at]:
                self._sources[file].append(at)

    def cuts(self, indices: Sequence[int]) -> Iterator[Cut]:
        """Yield the best cut of each of these sources that has one."""
        return filter(None, map(self._best, indices))

    def holder(self, at: int) -> ImageFile | None:
        """Return the first image that a source lies on, without reading its pixels."""
        files = (file for _, file in self._choices[at])
        return next((f for f in files if self._task.is_centred[at] or at in self._locate(f)), None)

    def bar(self, at: int, image: ImageFile) -> None:
        """Pass over this image when this source is next cut."""
        self._barred.add((at, image))

    def finish(self) -> None:
        """Let go of the images, and fail those that were written to meanwhile."""
        close_images(keep_packed=True)
        for file in self._pixels:
            try:
                check_unchanged(file.path, file.stamp)
            except Exception as error:
                self.failed[file.path] = Failure.of(file.path, error)

    def _best(self, at: int) -> Cut | None:
        best, to_reach = None, self._task.to_reach[at]
        for near, file in self._choices[at]:
            is_out = file.path in self.failed or (at, file) in self._barred
            if is_out or rank_of(FULL_COVERAGE + near, file) < to_reach:
                continue
            try:
                cutout = self._cut(at, file)
            except Exception as error:  # whatever is wrong with one file, the others go on
                self.failed[file.path] = Failure.of(file.path, error)
                continue
            if cutout is not None:
                fit = near + PER_CENT * _share(cutout, file, near)
                if rank_of(fit, file) >= to_reach:
                    best, to_reach = Cut(at, fit, file, cutout), rank_of(fit, file)
        return best

    def _cut(self, at: int, file: ImageFile) -> Cutout | None:
        pixel, size = self._locate(file).get(at), float(self._task.size_arcsec[at])
        if self._task.is_centred[at]:
            return _open(file).whole(size_arcsec=size)
        if pixel is None:
            return None
        image = _open(file)
        size_px = size / image.pixel_arcsec if size > 0 and image.pixel_arcsec else None
        side_px = self._window_px(beam_px=image.beam_px, size_px=size_px)
        members = None
        if (rows := self._task.members.get(at)) is not None:
            members = np.column_stack([*image.to_pixels(rows[:, 0], rows[:, 1]), rows[:, 2]])
        elif self._task.is_component[at] and size > 0:  # One of no size may be a host's position.
            members = np.array([[*pixel, size]])
        return image.cut(*pixel, side_px, size_arcsec=size, members=members)

    def _locate(self, file: ImageFile) -> dict[int, tuple[float, float]]:
        """Return the pixel positions of the sources that lie on an image, by index."""
        if file not in self._pixels:
            self._pixels[file] = {}
            if own := self._sources[file]:
                image = _open(file)
                x, y = image.to_pixels(self._task.ra_deg[own], self._task.dec_deg[own])
                found = zip(own, x.tolist(), y.tolist(), image.contains(x, y).tolist(), strict=True)
                self._pixels[file] = {at: (x, y) for at, x, y, inside in found if inside}
        return self._pixels[file]
