"""Clouds and noise as pixels, seen through a round Gaussian beam."""

import math

import numpy as np
from numpy.random import Generator

from cosfiredb.images.cutout import Pixels
from cosfiredb_indexer.simulation.shapes import Cloud, make_cloud, typical_size_beams

FWHM_SIGMAS = math.sqrt(8 * math.log(2))

_REACH_SIGMAS = 4.5
_BAND_PX = 1 << 17


def draw_source(
    kind: str,
    rng: Generator,
    *,
    side_px: int = 150,
    beam_px: float = 3.0,
    size_px: float | None = None,
) -> Pixels:
    """Draw one noise-free source with a peak of 1, its host in the middle of a square.

    Parameters
    ----------
    kind
        One of `KINDS`, or a finer one: Twin-jet, One-sided, WAT, NAT or Double-double.
    rng
        Decides the shape and its angle.
    side_px, beam_px
        The side of the image, and the beam's FWHM, in pixels.
    size_px
        The largest angular size before the beam; for a compact source, its intrinsic FWHM. By
        default it is drawn from the kind's own distribution.

    Returns
    -------
    numpy.ndarray
        Float32 pixels, indexed [y, x].

    Raises
    ------
    InputError
        If the kind is unknown.

    Examples
    --------
    >>> image = draw_source("FRII", np.random.default_rng(0), side_px=64)
    >>> image.shape, float(image.max())
    ((64, 64), 1.0)
    """
    if size_px is None:
        size_px = typical_size_beams(kind, rng) * beam_px
    image = np.zeros((side_px, side_px), np.float32)
    middle = (side_px - 1) / 2
    cloud = make_cloud(kind, rng, size_px)
    where, stamp = render(cloud, complex(middle, middle), beam_px, image.shape)
    image[where] = stamp / stamp.max()
    return image


def render(
    cloud: Cloud, centre: complex, beam_px: float, shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], Pixels]:
    """Return the part of an image that a cloud covers, and its brightness there in flux per beam.

    A Gaussian seen through a Gaussian beam is a Gaussian, and a round one is separable, so the
    whole cloud is one matrix product.
    """
    beam_variance = (beam_px / FWHM_SIGMAS) ** 2
    variances = cloud.sigmas**2 + beam_variance
    reach = _REACH_SIGMAS * np.sqrt(variances)
    steepness = (-0.5 / variances).astype(np.float32)[:, None]
    centres = cloud.centres + centre
    spans, profiles = [], []
    for at, length in ((centres.imag, shape[0]), (centres.real, shape[1])):
        start = max(math.ceil((at - reach).min()), 0)
        stop = max(min(math.ceil((at + reach).max()), length), start)
        offsets = np.arange(stop - start, dtype=np.float32) - (at - start).astype("f4")[:, None]
        spans.append(slice(start, stop))
        # The floor keeps products clear of subnormal numbers, which are slow.
        profiles.append(np.exp(np.maximum(steepness * offsets**2, -30)))
    peaks = (cloud.fluxes * beam_variance / variances).astype(np.float32)
    return (spans[0], spans[1]), (profiles[0].T * peaks) @ profiles[1]


def beam_noise(shape: tuple[int, int], beam_px: float, rng: Generator) -> Pixels:
    """Return Gaussian noise with an rms of 1 that is correlated over a beam.

    As in an interferometer's image, its autocorrelation has the shape of the beam.

    Parameters
    ----------
    shape
        The height and the width, in pixels.
    beam_px
        The beam's FWHM, in pixels.
    rng
        Decides the noise.

    Examples
    --------
    >>> noise = beam_noise((200, 300), 3.0, np.random.default_rng(0))
    >>> round(float(noise.std()), 1)
    1.0
    """
    sigma = beam_px / FWHM_SIGMAS / math.sqrt(2)
    reach = math.ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)
    taps /= np.linalg.norm(taps)
    height, width = shape

    def rows(count: int) -> Pixels:
        white = rng.standard_normal((count, width + 2 * reach), np.float32)
        return _smooth(white.T, taps).T

    # Bands that fit in the processor's cache are quicker, and need no second copy of a mosaic.
    noise = np.empty(shape, np.float32)
    band = rows(2 * reach)
    step = max(_BAND_PX // width, 4 * reach)
    for start in range(0, height, step):
        band = np.concatenate([band[-2 * reach :], rows(min(step, height - start))])
        noise[start : start + step] = _smooth(band, taps)
    return noise


def _smooth(values: Pixels, taps: Pixels) -> Pixels:
    """Convolve along the first axis, and drop the ends that the taps overhang."""
    length = len(values) - len(taps) + 1
    total: Pixels = taps[0] * values[:length]
    for shift in range(1, len(taps)):
        total += taps[shift] * values[shift : shift + length]
    return total
