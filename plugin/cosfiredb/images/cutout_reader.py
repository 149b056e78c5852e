"""The cutouts of a query: whole images, or the sky around positions on a mosaic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.galaxy_cards import whole_or_galaxy
from cosfiredb.images.objects import fits_bytes, is_image_object
from cosfiredb.images.opening import MAX_IMAGE_PIXELS, ImageSource, open_image
from cosfiredb.images.pictures.understanding import crop_picture
from cosfiredb.images.sky_image import SkyImage

_UNUSED_OPTIONS = {
    "extension": "--extension (extension=) picks an HDU, but no FITS file was given. Leave it out.",
    "plane": "--plane (plane=) picks a plane of a cube, but no cube was given. Leave it out.",
    "beam_arcsec": "--beam (beam_arcsec=) needs a pixel scale, which a picture, a bare array or an "
    "image without a WCS lacks. Give the beam in pixels with --beam-px (beam_px=).",
    "crop": "crop= picks a part of a PNG or JPEG picture, but none was given. Leave it out.",
}


@dataclass
class CutoutReader:
    """Reads cutouts from several images under one set of `open_image`'s options.

    An option need not apply to every image, but `check_options` refuses one that applied to none.
    `notes` gathers those of the images.
    """

    extension: int | None = None
    plane: int | None = None
    beam_arcsec: float | None = None
    beam_px: float | None = None
    max_pixels: int = MAX_IMAGE_PIXELS
    crop: Sequence[float] | None = None
    notes: list[str] = field(default_factory=list)
    _applied: set[str] = field(default_factory=set)

    def _open(self, source: ImageSource, extension: int | None, name: str | None) -> SkyImage:
        image = open_image(
            source,
            extension=extension,
            plane=self.plane,
            beam_arcsec=self.beam_arcsec,
            beam_px=self.beam_px,
            name=name,
            max_pixels=self.max_pixels,
        )
        applies = {
            "extension": image.extension,
            "plane": image.planes > 1,
            "beam_arcsec": image.beam_origin == "option",
        }
        self._applied.update(option for option, does in applies.items() if does)
        self.notes += image.notes
        return image

    def whole(
        self, source: ImageSource, *, name: str | None = None, size_arcsec: float | None = None
    ) -> Cutout:
        """An image as one source. A `Cutout` has no pixel scale, so it takes only `beam_px`."""
        if isinstance(source, Cutout):
            return self._cropped(replace(source, beam_px=self.beam_px or source.beam_px))
        with self._open(source, self.extension, name) as image:
            if self.extension is None and len(numbers := image.extensions()) > 1:
                raise InputError(
                    f"{image.name} holds {len(numbers)} images, in HDUs {str(numbers)[1:-1]:.60}. "
                    "Pick one with --extension N (extension=N in Python), or save it alone."
                )
            return self._cropped(whole_or_galaxy(image, size_arcsec))

    def _cropped(self, cutout: Cutout) -> Cutout:
        if self.crop is None or not cutout.is_picture:
            return cutout
        self._applied.add("crop")
        return crop_picture(cutout, self.crop)

    def around(
        self,
        source: ImageSource,
        positions: Sequence[tuple[float, float]],
        window_px: Callable[..., int],
    ) -> list[Cutout]:
        """Cut an encoder's window around each ICRS (ra, dec) in degrees.

        Of a file's images, the one with the most data in the window is cut, or the first of equals.
        """
        best: dict[int, tuple[int, Cutout]] = {}
        for image in self._each_image(source):
            side_px = window_px(beam_px=image.beam_px, size_px=None)
            x, y = image.to_pixels(*np.transpose(positions))
            for index in np.flatnonzero(image.contains(x, y)).tolist():
                cutout = image.cut(x[index], y[index], side_px)
                per_cent = round(100 * np.mean(np.abs(cutout.pixels) > 0))
                if index not in best or per_cent > best[index][0]:
                    best[index] = per_cent, cutout
        for index, (ra, dec) in enumerate(positions):
            if index not in best:
                raise InputError(
                    f"RA {ra:.5f}, Dec {dec:+.5f} is not on {image.name}. "
                    "Give an ICRS position that the image covers."
                )
        return [best[index][1] for index in range(len(positions))]

    def _each_image(self, source: ImageSource) -> Iterator[SkyImage]:
        if isinstance(source, Cutout):
            raise InputError("A cutout has no WCS to find a position on. Give one or the other.")
        source = fits_bytes(source) if is_image_object(source) else source
        with self._open(source, self.extension, None) as first:
            yield first
            others = first.extensions()[1:] if self.extension is None else []
        for extension in others:
            with self._open(source, extension, None) as image:
                if image.projection:
                    yield image

    def check_options(self) -> None:
        """Raise `InputError` for an option that changed how no image so far was read."""
        for option, remedy in _UNUSED_OPTIONS.items():
            if option not in self._applied and np.any(getattr(self, option)):
                raise InputError(remedy)
