"""Drawing a source's pixels onto a frame: centred, turned, scaled and with a round beam."""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.images.cutout import Pixels

FloatTable = NDArray[np.float64]

# The least variance, in pixels squared, at which a sum of Gaussians shows no trace of the grid.
_SMOOTH = 0.3


@kernel
def pose_of(points: FloatTable) -> tuple[float, float, float, float]:
    """Measure where a source is, how it is turned and how large it is.

    Parameters
    ----------
    points
        Rows that begin (x, y, w), with lengths in pixels and finite, positive weights w.

    Returns
    -------
    x, y
        The centroid. Below, ⟨⟩ is a mean weighted by w, and lengths are from the centroid.
    angle
        The major axis, ``atan2(2⟨xy⟩, ⟨x²⟩ − ⟨y²⟩) / 2``, in radians from +x towards +y.
    radius
        ``1.25 ⟨r⁸⟩^(1/8)``. It follows the outer edge, but does not jump with one faint pixel.
    """
    total = x = y = xx = yy = xy = 0.0
    weights = points[:, 2]
    for i, weight in enumerate(weights):
        total += weight
        x += weight * points[i, 0]
        y += weight * points[i, 1]
    x, y = x / total, y / total
    eighth = 0.0
    for i, weight in enumerate(weights):
        right, up = points[i, 0] - x, points[i, 1] - y
        xx += weight * right * right
        yy += weight * up * up
        xy += weight * right * up
        eighth += weight * (right * right + up * up) ** 4
    return x, y, np.arctan2(2 * xy, xx - yy) / 2, 1.25 * (eighth / total) ** (1 / 8)


@kernel
def draw(
    points: FloatTable,
    which: int,
    pose: tuple[float, float, float],
    zoom: float,
    beam: tuple[float, float, float],
    target_fwhm_px: float,
    side_px: int,
) -> Pixels:
    """Resample a source by drawing each of its pixels as a small Gaussian.

    Parameters
    ----------
    points, which
        Rows that begin (x, y) in pixels, and the column that holds their values. None is NaN.
    pose
        The (x, y) that goes to the frame's centre, and the angle in radians that goes to its +x.
    zoom
        Pixels of the frame to one pixel of the points.
    beam
        The major and minor FWHM in pixels before the zoom, and the major axis's angle in radians.
    target_fwhm_px, side_px
        The round beam that the frame should have, and the frame's side.

    Returns
    -------
    Pixels
        Indexed [y, x], with a peak of 1. Points that fall outside the frame are left out.

    Notes
    -----
    Along each axis of the beam, the Gaussian has the variance
    ``(target² − (zoom × FWHM)²) / (8 ln 2)``, kept between s and 4s, where
    ``s = 0.3 max(1, zoom²)`` is the least that hides the pixel grid.
    """
    least = _SMOOTH * max(1.0, zoom**2)
    along = max((target_fwhm_px**2 - (zoom * beam[0]) ** 2) / 2.355**2, least)
    across = max((target_fwhm_px**2 - (zoom * beam[1]) ** 2) / 2.355**2, least)
    # A source that was shrunk has a tiny beam. Smoothing it fully would only blur its detail.
    along, across = min(along, 4 * least), min(across, 4 * least)
    cos, sin = np.cos(beam[2] - pose[2]), np.sin(beam[2] - pose[2])
    xx = (cos * cos / along + sin * sin / across) / 2
    yy = (sin * sin / along + cos * cos / across) / 2
    xy = cos * sin * (1 / along - 1 / across)
    reach = int(np.ceil(3 * np.sqrt(across) - 0.4))
    frame = np.zeros((side_px, side_px), np.float32)
    cos, sin, middle = zoom * np.cos(pose[2]), zoom * np.sin(pose[2]), (side_px - 1) / 2
    bend_x, bend_y, shear = np.exp(-2 * xx), np.exp(-2 * yy), np.exp(-xy)
    for i in range(len(points)):
        right, up = points[i, 0] - pose[0], points[i, 1] - pose[1]
        x, y = middle + cos * right + sin * up, middle + cos * up - sin * right
        left, bottom = int(np.floor(x + 0.5)) - reach, int(np.floor(y + 0.5)) - reach
        if min(left, bottom) < 0 or max(left, bottom) + 2 * reach >= side_px:
            continue
        # The ratios between a Gaussian's successive pixels form a geometric series, so each pixel
        # follows from the one before by multiplication, with no exponential of its own.
        dx, dy = left - x, bottom - y
        first = points[i, which] * np.exp(-xx * dx * dx - yy * dy * dy - xy * dx * dy)
        first_step, rise = (
            np.exp(-xx * (2 * dx + 1) - xy * dy),
            np.exp(-yy * (2 * dy + 1) - xy * dx),
        )
        for row in range(uint64(bottom), uint64(bottom + 2 * reach + 1)):
            value, step = first, first_step
            for column in range(uint64(left), uint64(left + 2 * reach + 1)):
                frame[row, column] += value
                value *= step
                step *= bend_x
            first *= rise
            rise *= bend_y
            first_step *= shear
    # Find the peak among the bits as integers: they sort as positive floats do, and vectorise.
    flat = frame.reshape(-1)
    bits, largest = flat.view(np.int32), np.int32(0)
    for place in range(uint64(len(flat))):
        largest = max(largest, bits[place])
    flat *= np.float32(1) / max(np.int32(largest).view(np.float32), np.float32(1e-30))
    return frame


@kernel
def window(
    pixels: Pixels, left: int, bottom: int, side: int, binning: int
) -> tuple[Pixels, int, float, float]:
    """Copy a square of block means, with NaN outside the image and for infinities.

    Also return how many blocks are not blank, and their least and greatest value.
    """
    height, width = pixels.shape
    out = np.full((side, side), np.nan, np.float32)
    if binning == 1:
        first, last = max(left, 0), min(left + side, width)
        for y in range(max(bottom, 0), min(bottom + side, height)):
            source, target = pixels[y, first:last], out[y - bottom, first - left :]
            for x in range(last - first):
                target[x] = source[x] if abs(source[x]) < np.inf else np.float32(np.nan)
    else:
        for y in range(side):
            rows = range(max(bottom + y * binning, 0), min(bottom + (y + 1) * binning, height))
            for x in range(side):
                total, count = 0.0, 0
                for row in rows:
                    for column in range(
                        max(left + x * binning, 0), min(left + (x + 1) * binning, width)
                    ):
                        if abs(pixels[row, column]) < np.inf:
                            total += pixels[row, column]
                            count += 1
                if count:
                    out[y, x] = total / count
    bits = out.reshape(-1).view(np.int32)
    valid, low, high = np.int32(0), np.int32(0x7FFFFFFF), np.int32(-0x7FFFFFFF)
    for place in range(uint64(len(bits))):
        size = np.int32(bits[place] & 0x7FFFFFFF)
        key = size if bits[place] >= 0 else np.int32(-size)
        is_number = size < 0x7F800000
        valid = np.int32(valid + is_number)
        low, high = min(low, key if is_number else low), max(high, key if is_number else high)
    ends = [np.sign(end) * float(np.int32(abs(end)).view(np.float32)) for end in (low, high)]
    return out, int(valid), ends[0], ends[1]
