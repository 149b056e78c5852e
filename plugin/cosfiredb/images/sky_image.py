"""An open image, and the cutouts taken from it."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.beams import Beam, BeamOrigin
from cosfiredb.images.cutout import Cutout, Pixels, Rendering
from cosfiredb.images.hdus import Header
from cosfiredb.images.pixel_grid import MAX_ASPECT, PixelGrid, Plane
from cosfiredb.images.projection import Footprint, Projection
from cosfiredb.sky.frames import Degrees

MAX_CUTOUT_PX = 8192
WHOLE_MAP_PX = 2048  # a map given as one source is read no further from its middle than this
_ONE_SCALE_DEG = 10.0  # the scale at the middle of a wider map does not hold across it


class SkyImage:
    """One plane of pixels, with what is known of its position and scale. Get one from `open_image`.

    Pixel positions are the file's own, counted from 0. Every cutout has square pixels of
    `pixel_arcsec` on the sky, with north up and east left as nearly as flips can put them. It is
    resampled only where the file's pixels, at the source, are not so. One sky therefore gives the
    same cutouts however it was stored or projected.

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
        self.plane = plane
        self.name = name
        self.shape = plane.shape
        self.projection = projection
        self.is_picture = is_picture
        self.rendering: Rendering | None = None
        self.planes = plane.planes
        self.extension = 0
        self.stokes: str | None = None
        self.notes: list[str] = []
        self._header = header or Header()
        self.beam_origin: BeamOrigin | None = None
        self.beam_px: float | None = None
        self.pixel_arcsec: float | None = None
        self.beam: Beam | None = None
        self._grid = PixelGrid()
        if projection is not None:
            self._grid = PixelGrid.of(projection.steps_deg)
            self.pixel_arcsec = 3600 * float(self._grid.side_deg)
            if np.abs(projection.steps_deg).max() > MAX_ASPECT * self._grid.side_deg:
                raise InputError(
                    f"{name} has pixels over {MAX_ASPECT} times as long as wide. Regrid it."
                )

    def use_beam(self, beam: Beam) -> None:
        """Give later cutouts this beam. Without a pixel scale it can have no effect."""
        if self.pixel_arcsec is not None:
            self.beam, self.beam_origin = beam, beam.origin
            self.beam_px = beam.mean_arcsec / self.pixel_arcsec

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

    def extensions(self) -> list[int]:
        """What `image_extensions` gives for the file that this image is in."""
        return self.plane.extensions()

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

    def read(self, rows: slice, columns: slice) -> Pixels:
        """A copy of the file's own pixels, neither flipped nor resampled. Blank ones are NaN."""
        rows, columns = (
            slice(*part.indices(n)[:2]) for part, n in zip((rows, columns), self.shape, strict=True)
        )
        with np.errstate(all="ignore"):
            pixels = np.array(self.plane.read(rows, columns), np.float32, order="C")
        pixels[np.isinf(pixels)] = np.nan
        return pixels

    def cut(
        self,
        x: float,
        y: float,
        side_px: int,
        *,
        size_arcsec: float | None = None,
        members: ArrayLike | None = None,
    ) -> Cutout:
        """A square around a pixel position, NaN past the image's edges.

        `members` has a row for each component of the galaxy there: its (x, y) from `to_pixels`,
        and its major axis in arcsec or NaN.
        """
        if not 0 < side_px <= MAX_CUTOUT_PX:
            raise LimitError(f"A cutout's side is 1 to {MAX_CUTOUT_PX} pixels, not {side_px}.")
        if not math.isfinite(x + y):
            raise InputError(f"The position is off the projection of {self.name}.")
        grid = self._grid_at(x, y)
        x, y = grid.flipped(self.plane, x, y)
        offsets = None if members is None else self._offsets(grid, x, y, members)
        if grid.stretch is not None:
            pixels = grid.resample(self.plane, x, y, side_px, side_px)
            return self._cutout(grid, pixels, None, size_arcsec, offsets)
        # The nudge keeps a position on a pixel's edge from rounding either way by chance.
        left, bottom = (math.floor(at + 0.500001) - side_px // 2 for at in (x, y))
        pixels = grid.window(self.plane, left, bottom, side_px, side_px)
        return self._cutout(grid, pixels, (x - left, y - bottom), size_arcsec, offsets)

    def _offsets(self, grid: PixelGrid, x: float, y: float, members: ArrayLike) -> Degrees:
        """Return members as a `Cutout` has them, from a position on the flipped plane."""
        rows = np.array(members, np.float64).reshape(-1, 3)
        for at, (own_x, own_y, major_arcsec) in enumerate(rows.tolist()):
            own_x, own_y = grid.flipped(self.plane, own_x, own_y)
            rows[at] = own_x - x, own_y - y, major_arcsec / (self.pixel_arcsec or math.nan)
        if grid.stretch is not None:
            rows[:, :2] = np.linalg.solve(grid.stretch[::-1, ::-1], rows[:, :2].T).T
        return rows

    def whole(self, *, size_arcsec: float | None = None) -> Cutout:
        """The image as one source, centred on the middle of the array."""
        grid = self._grid
        if max(self.shape) * grid.side_deg <= _ONE_SCALE_DEG:
            grid = self._grid_at((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)
        height, width = grid.shape(self.plane)
        lengths = [height, width]
        if grid.stretch is not None:
            lengths = [max(1, round(n)) for n in np.abs(np.linalg.inv(grid.stretch)) @ lengths]
        if not self.is_picture:  # trim both edges alike, so that the middle stays the middle
            lengths = [min(n, WHOLE_MAP_PX - n % 2) for n in lengths]
        rows, columns = lengths
        if grid.stretch is None:
            left, bottom = (width - columns) // 2, (height - rows) // 2
            pixels = grid.window(self.plane, left, bottom, columns, rows)
        else:
            pixels = grid.resample(self.plane, (width - 1) / 2, (height - 1) / 2, columns, rows)
        cutout = self._cutout(grid, pixels, None, size_arcsec)
        return replace(cutout, rendering=self.rendering) if self.rendering else cutout

    def _grid_at(self, x: float, y: float) -> PixelGrid:
        steps = self.projection.local_steps_deg(x, y) if self.projection else None
        return self._grid if steps is None else PixelGrid.of(steps, self._grid.side_deg)

    def _cutout(
        self,
        grid: PixelGrid,
        pixels: Pixels,
        centre: tuple[float, float] | None,
        size_arcsec: float | None,
        members: Degrees | None = None,
    ) -> Cutout:
        size_px = None
        if size_arcsec is not None and 0 < size_arcsec < math.inf and self.pixel_arcsec:
            size_px = float(size_arcsec) / self.pixel_arcsec
        ratio, angle = self.beam.shape_on(grid.steps_deg) if self.beam else (1.0, 0.0)
        return Cutout(
            pixels, centre, self.beam_px, size_px, self.is_picture, ratio, angle, members=members
        )

    def close(self) -> None:
        self.plane.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
