"""An open image, and the cutouts taken from it."""

import functools
import math
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.beams import Beam, BeamOrigin
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.frames import Degrees
from cosfiredb.images.hdus import Header
from cosfiredb.images.projection import Footprint, Projection

MAX_CUTOUT_PX = 8192
WHOLE_MAP_PX = 2048  # a map given as one source is read no further from its middle than this
_SQUARE_TOLERANCE = 0.02
_MAX_ASPECT = 16


class Plane(Protocol):
    """Two-dimensional pixels, wherever they are kept."""

    shape: tuple[int, int]
    planes: int

    def read(self, rows: slice, columns: slice) -> NDArray[Any]: ...

    def close(self) -> None: ...


class SkyImage:
    """One plane of pixels, with what is known of its place and scale. Get one from `open_image`.

    Pixel positions are the file's own, counted from 0. Cutouts are flipped and transposed to have
    north as nearly up and east as nearly left as can be, and are resampled only where the pixels
    are not square. So one sky gives the same cutouts however its axes were stored.

    Attributes
    ----------
    shape
        (height, width) in pixels.
    projection
        Converts positions without the pixels; None where there is no celestial WCS.
    pixel_arcsec, beam_px
        The side of a cutout's pixels, and the beam's FWHM in them; None where unknown.
    beam_origin
        Where the beam came from: "option", "header", "beams table", "history" or "survey". None
        means that the encoder will judge it from the pixels.
    planes
        How many planes the image has. `plane=` applies only where there are several.
    extension
        The number of the HDU that is read; 0 for a picture or an array.
    stokes
        The plane's polarisation, such as "I", "V" or "XX", where the header gives it.
    notes
        One-line messages about what in the file was passed over.
    """

    def __init__(
        self,
        plane: Plane,
        *,
        name: str,
        projection: Projection | None = None,
        is_picture: bool = False,
        header: Header | None = None,
    ) -> None:
        self._plane = plane
        self.name = name
        self.shape = plane.shape
        self.projection = projection
        self.is_picture = is_picture
        self.planes = plane.planes
        self.extension = 0
        self.stokes: str | None = None
        self.notes: list[str] = []
        self._header = header or Header()
        self.beam_origin: BeamOrigin | None = None
        self.beam_px: float | None = None
        self.pixel_arcsec: float | None = None
        self._beam_ratio, self._beam_angle_rad = 1.0, 0.0
        self._transposed = self._flip_x = self._flip_y = False
        self._stretch: Degrees | None = None
        if projection is not None:
            self._orient(projection.steps_deg)

    def _orient(self, steps: Degrees) -> None:
        if abs(steps[0, 1] * steps[1, 0]) > abs(steps[0, 0] * steps[1, 1]):
            self._transposed, steps = True, steps[:, ::-1]
        self._flip_x, self._flip_y = bool(steps[0, 0] < 0), bool(steps[1, 1] < 0)
        steps = steps * [-1 if self._flip_x else 1, -1 if self._flip_y else 1]
        _, (long, short), axes = np.linalg.svd(steps)
        if long > _MAX_ASPECT * short:
            raise InputError(
                f"{self.name} has pixels over {_MAX_ASPECT} times as long as wide. Regrid it."
            )
        side = math.sqrt(long * short)
        if long > (1 + _SQUARE_TOLERANCE) * short:
            side = float(short)
            # From a step on square pixels to a step on ours, as (y, x), with no turn.
            stretch = axes.T @ np.diag([short / long, 1]) @ axes
            self._stretch, steps = stretch[::-1, ::-1], steps @ stretch
        self.pixel_arcsec = 3600 * side
        self._cutout_steps = steps

    def use_beam(self, beam: Beam) -> None:
        """Give later cutouts this beam. Without a pixel scale it can have no effect."""
        if self.pixel_arcsec is None:
            return
        self.beam_px, self.beam_origin = beam.mean_arcsec / self.pixel_arcsec, beam.origin
        ratio, angle = beam.major_arcsec / beam.minor_arcsec, math.radians(beam.angle_deg)
        if ratio < 1:
            ratio, angle = 1 / ratio, angle + math.pi / 2
        x, y = np.linalg.solve(self._cutout_steps, [-math.sin(angle), math.cos(angle)])
        self._beam_ratio = ratio
        self._beam_angle_rad = math.atan2(y, x) % math.pi if ratio > 1 else 0.0

    @property
    def beam_arcsec(self) -> float | None:
        """The beam's FWHM, as the geometric mean of its axes, or None."""
        return self.beam_px * self.pixel_arcsec if self.beam_px and self.pixel_arcsec else None

    @functools.cached_property
    def header(self) -> Mapping[str, Any]:
        """The values of the FITS cards, with HISTORY and COMMENT as one text under "HISTORY"."""
        cards = {key: self._header.value(key) for key in self._header}
        history = self._header.history.strip()
        return cards | {"HISTORY": history} if history else cards

    @property
    def frame_name(self) -> str | None:
        """The frame of the WCS in words, such as "FK4 B1950", or None."""
        return None if self.projection is None else str(self.projection.frame)

    @property
    def wcs(self) -> Any:
        """The two-axis `astropy.wcs.WCS` in the image's own frame, or None."""
        return self.projection and self.projection.wcs

    def to_pixels(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Degrees, Degrees]:
        """(x, y) of ICRS positions, on the image or off it; NaN off the projection."""
        if self.projection is None:
            raise InputError(
                f"{self.name} has no usable celestial WCS, so positions cannot be found on it. "
                "Give it as a cutout, or name it in the catalogue's path column."
            )
        return self.projection.to_pixels(ra_deg, dec_deg)

    def contains(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
        """Which pixel positions lie on the array."""
        x, y = np.asarray(x) + 0.5, np.asarray(y) + 0.5
        return np.asarray((x >= 0) & (x < self.shape[1]) & (y >= 0) & (y < self.shape[0]))

    def centre_position(self) -> tuple[float, float] | None:
        """ICRS (ra, dec) of the middle of the array, where it has one."""
        if self.projection is None:
            return None
        ra, dec = self.projection.to_sky((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)
        return (float(ra), float(dec)) if np.isfinite(ra) else None

    def footprint(self) -> Footprint | None:
        """A cone that holds the whole image, where it has a WCS."""
        return self.projection.footprint(self.shape) if self.projection else None

    def cut(self, x: float, y: float, side_px: int, *, size_arcsec: float | None = None) -> Cutout:
        """A square around a pixel position, NaN past the image's edges."""
        if not 0 < side_px <= MAX_CUTOUT_PX:
            raise LimitError(f"A cutout's side is 1 to {MAX_CUTOUT_PX} pixels, not {side_px}.")
        if not math.isfinite(x + y):
            raise InputError(f"The position is off the projection of {self.name}.")
        height, width = self.shape
        if self._transposed:
            x, y, width, height = y, x, height, width
        x = float(width - 1 - x if self._flip_x else x)
        y = float(height - 1 - y if self._flip_y else y)
        if self._stretch is not None:
            return self._cutout(self._resample(x, y, side_px, side_px), None, size_arcsec)
        # The nudge keeps a position on a pixel's edge from rounding either way by chance.
        left, bottom = (math.floor(at + 0.500001) - side_px // 2 for at in (x, y))
        pixels = self._window(left, bottom, side_px, side_px)
        return self._cutout(pixels, (x - left, y - bottom), size_arcsec)

    def whole(self, *, size_arcsec: float | None = None) -> Cutout:
        """The image as one source, centred on the middle of the array."""
        height, width = self.shape[::-1] if self._transposed else self.shape
        lengths = [height, width]
        if self._stretch is not None:
            lengths = [round(n / self._stretch[i, i]) for i, n in enumerate(lengths)]
        if not self.is_picture:  # trim both edges alike, so that the middle stays the middle
            lengths = [min(n, WHOLE_MAP_PX - n % 2) for n in lengths]
        rows, columns = lengths
        if self._stretch is None:
            pixels = self._window((width - columns) // 2, (height - rows) // 2, columns, rows)
        else:
            pixels = self._resample((width - 1) / 2, (height - 1) / 2, columns, rows)
        return self._cutout(pixels, None, size_arcsec)

    def _cutout(
        self, pixels: Pixels, centre: tuple[float, float] | None, size_arcsec: float | None
    ) -> Cutout:
        size_px = None
        if size_arcsec is not None and 0 < size_arcsec < math.inf and self.pixel_arcsec:
            size_px = float(size_arcsec) / self.pixel_arcsec
        return Cutout(
            pixels,
            centre,
            beam_px=self.beam_px,
            size_px=size_px,
            is_picture=self.is_picture,
            beam_ratio=self._beam_ratio,
            beam_angle_rad=self._beam_angle_rad,
        )

    def _window(self, left: int, bottom: int, width: int, height: int) -> Pixels:
        """A window of the image as it is once flipped and transposed."""
        pixels = np.empty((height, width), np.float32)
        rows, columns = self.shape[::-1] if self._transposed else self.shape
        # Fill it through a view that lies as the file does.
        target = pixels
        if self._flip_x:
            target, left = target[:, ::-1], columns - left - width
        if self._flip_y:
            target, bottom = target[::-1], rows - bottom - height
        if self._transposed:
            target, left, bottom, width, height = target.T, bottom, left, height, width
        x0, x1 = max(left, 0), min(left + width, self.shape[1])
        y0, y1 = max(bottom, 0), min(bottom + height, self.shape[0])
        if x1 - x0 < width or y1 - y0 < height:
            pixels.fill(np.nan)
        if x0 < x1 and y0 < y1:
            with np.errstate(all="ignore"):
                values = self._plane.read(slice(y0, y1), slice(x0, x1))
                target[y0 - bottom : y1 - bottom, x0 - left : x1 - left] = values
            if (infinite := np.isinf(pixels)).any():
                pixels[infinite] = np.nan
        return pixels

    def _resample(self, x: float, y: float, width: int, height: int) -> Pixels:
        """Square pixels, with (x, y) in their middle."""
        from scipy.ndimage import affine_transform

        assert self._stretch is not None
        half = np.array([height - 1, width - 1]) / 2
        reach = np.ceil(np.abs(self._stretch) @ half).astype(int) + 2
        corner = np.floor([y, x]).astype(int) - reach
        (bottom, left), (rows, columns) = corner.tolist(), (2 * reach + 1).tolist()
        offset = np.array([y, x]) - corner - self._stretch @ half
        window = self._window(left, bottom, columns, rows)
        return np.asarray(affine_transform(window, self._stretch, offset, (height, width), order=1))

    def close(self) -> None:
        self._plane.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
