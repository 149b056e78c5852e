"""How an image's pixels become a cutout's: square, with north up and east left."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cosfiredb.images.cutout import Pixels
from cosfiredb.sky.geometry import Degrees

MAX_ASPECT = 16
_SQUARE_TOLERANCE = 0.02
_SPLINE_MARGIN_PX = 6


class Plane(Protocol):
    """Two-dimensional pixels, wherever they are kept."""

    shape: tuple[int, int]
    planes: int

    def read(self, rows: slice, columns: slice) -> NDArray[Any]: ...

    def extensions(self) -> list[int]: ...

    def close(self) -> None: ...


class PixelGrid(NamedTuple):
    """The way from a file's pixels to a cutout's, at one point of an image.

    Attributes
    ----------
    transposed, flip_x, flip_y
        What is done first, in this order.
    stretch
        From a step in the cutout to a step on the flipped image, as (y, x). None where the pixels
        need no resampling.
    steps_deg, side_deg
        Degrees west and north for a step in the cutout's x and y, and the side of its pixels.
    order
        The order of the spline that resamples.
    """

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False
    stretch: Degrees | None = None
    steps_deg: Degrees = np.eye(2)
    side_deg: float = 0.0
    order: int = 1

    @classmethod
    def of(cls, steps: Degrees, side_deg: float | None = None) -> "PixelGrid":
        """The grid for pixels with these steps west and north on the sky.

        Without `side_deg` they keep their own size, or that of their short side if oblong. With
        it, pixels of another size or shape are resampled, which also turns north exactly up.
        """
        if transposed := bool(abs(steps[0, 1] * steps[1, 0]) > abs(steps[0, 0] * steps[1, 1])):
            steps = steps[:, ::-1]
        flip_x, flip_y = bool(steps[0, 0] < 0), bool(steps[1, 1] < 0)
        steps = steps * [-1 if flip_x else 1, -1 if flip_y else 1]
        _, (long, short), axes = np.linalg.svd(steps)
        if side_deg is None:
            if long <= (1 + _SQUARE_TOLERANCE) * short:
                return cls(transposed, flip_x, flip_y, None, steps, math.sqrt(long * short))
            stretch = axes.T @ np.diag([short / long, 1]) @ axes
            return cls(transposed, flip_x, flip_y, stretch[::-1, ::-1], steps @ stretch, short)
        if max(long / short, long / side_deg, side_deg / short) <= 1 + _SQUARE_TOLERANCE:
            return cls(transposed, flip_x, flip_y, None, steps, side_deg)
        stretch = side_deg * np.linalg.inv(steps)
        return cls(transposed, flip_x, flip_y, stretch[::-1, ::-1], steps @ stretch, side_deg, 3)

    def shape(self, plane: Plane) -> tuple[int, int]:
        """The plane's (height, width) once it is transposed."""
        return plane.shape[::-1] if self.transposed else plane.shape

    def flipped(self, plane: Plane, x: float, y: float) -> tuple[float, float]:
        """Where a pixel of the file lies once the plane is transposed and flipped."""
        height, width = self.shape(plane)
        x, y = (y, x) if self.transposed else (x, y)
        x = width - 1 - x if self.flip_x else x
        y = height - 1 - y if self.flip_y else y
        return float(x), float(y)

    def window(self, plane: Plane, left: int, bottom: int, width: int, height: int) -> Pixels:
        """A window of the transposed and flipped plane, NaN past its edges."""
        pixels = np.empty((height, width), np.float32)
        rows, columns = self.shape(plane)
        # Fill it through a view that lies as the file does.
        target = pixels
        if self.flip_x:
            target, left = target[:, ::-1], columns - left - width
        if self.flip_y:
            target, bottom = target[::-1], rows - bottom - height
        if self.transposed:
            target, left, bottom, width, height = target.T, bottom, left, height, width
        x0, x1 = max(left, 0), min(left + width, plane.shape[1])
        y0, y1 = max(bottom, 0), min(bottom + height, plane.shape[0])
        if x1 - x0 < width or y1 - y0 < height:
            pixels.fill(np.nan)
        if x0 < x1 and y0 < y1:
            with np.errstate(all="ignore"):
                values = plane.read(slice(y0, y1), slice(x0, x1))
                target[y0 - bottom : y1 - bottom, x0 - left : x1 - left] = values
            if (infinite := np.isinf(pixels)).any():
                pixels[infinite] = np.nan
        return pixels

    def resample(self, plane: Plane, x: float, y: float, width: int, height: int) -> Pixels:
        """Square pixels, with (x, y) of the transposed and flipped plane in their middle."""
        from scipy.ndimage import affine_transform

        assert self.stretch is not None
        half = np.array([height - 1, width - 1]) / 2
        reach = np.ceil(np.abs(self.stretch) @ half) + _SPLINE_MARGIN_PX
        # Beside the pole of a cylindrical map the reach has no bound, but the plane has.
        reach = np.minimum(reach, self.shape(plane)).astype(int)
        corner = np.floor([y, x]).astype(int) - reach
        (bottom, left), (rows, columns) = corner.tolist(), (2 * reach + 1).tolist()
        window = self.window(plane, left, bottom, columns, rows)
        mapping = (self.stretch, np.array([y, x]) - corner - self.stretch @ half, (height, width))
        pixels: Pixels = affine_transform(window, *mapping, order=1, cval=np.nan)
        if self.order > 1:
            # A spline keeps the beam sharp, but would ripple across blank and zero areas.
            sharp = affine_transform(np.nan_to_num(window), *mapping, order=self.order)
            np.copyto(pixels, sharp, where=np.abs(pixels) > 0)
        return pixels
