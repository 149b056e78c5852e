"""COSFIRE in plain NumPy, step by step as in section 4.1 of the paper.

The paper is Ndung'u, Grobler, Wijnholds and Azzopardi, "Content-Based Image Retrieval Using COSFIRE
Descriptors with application to Radio Astronomy".

Training configures filters with it, and ``explain`` draws with it. The compiled kernels that
encode sources are tested against it. Images are indexed [y, x], angles run from +x towards +y, and
everything outside an image is 0. Lengths are in pixels. Images hold no NaN: `prepare` sees to that.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.encoders.cosfire.filters import FilterBank, FilterSettings, Keypoints, gaussian_taps

Map = NDArray[np.float64]

MAX_KEYPOINTS_PER_CIRCLE = 4


def blur(image: NDArray[np.floating], sigma: float) -> Map:
    """Convolve the last two axes with a Gaussian."""
    taps = gaussian_taps(sigma).astype(float)
    rows = ndimage.convolve1d(image.astype(float), taps, axis=-1, mode="constant")
    return np.asarray(ndimage.convolve1d(rows, taps, axis=-2, mode="constant"))


def dog_responses(image: NDArray[np.floating], settings: FilterSettings) -> Map:
    """Filter an image with a difference of Gaussians (DoG).

    Returns
    -------
    Map
        Indexed [polarity, y, x]. With ``D = (G(σ/2) − G(σ)) ∗ image``, centre-on is
        ``D / max|D|`` and centre-off is its negative. Values under the threshold t₁ become 0.
    """
    difference = blur(image, settings.sigma / 2) - blur(image, settings.sigma)
    difference /= max(np.abs(difference).max(), 1e-30)
    responses = np.stack([difference, -difference])
    return np.where(responses >= settings.threshold, responses, 0.0)


def configure(prototype: NDArray[np.floating], settings: FilterSettings) -> Keypoints:
    """Make a filter from the strongest DoG maxima along circles around a prototype's centre.

    Returns
    -------
    Keypoints
        The paper's equation 1, ``C = {(ρᵢ, φᵢ, σᵢ, δᵢ)}``, as rows of (polarity δ, index of the
        radius ρ, angle φ in steps of ``2π / angle_steps``). All share the σ of ``settings``.
    """
    responses = dog_responses(prototype, settings)
    centre_y, centre_x = (np.array(prototype.shape) - 1) / 2
    keypoints = []
    for circle, radius in enumerate(settings.radii):
        steps = settings.angle_steps if radius else 1
        angles = 2 * np.pi * np.arange(steps) / steps
        places = [centre_y + radius * np.sin(angles), centre_x + radius * np.cos(angles)]
        along = np.array([ndimage.map_coordinates(plane, places, order=1) for plane in responses])
        strongest = along.max(axis=0)
        # Maxima closer together than the DoG can resolve are one keypoint.
        apart = max(1, round(steps * settings.sigma / 2 / (2 * np.pi * max(radius, 1))))
        is_peak = strongest >= ndimage.maximum_filter1d(strongest, 2 * apart + 1, mode="wrap")
        peaks = np.flatnonzero(is_peak & (strongest >= settings.threshold))
        for step in peaks[np.argsort(-strongest[peaks], kind="stable")][:MAX_KEYPOINTS_PER_CIRCLE]:
            keypoints.append((along[:, step].argmax(), circle, step))
    return np.array(keypoints, np.int16).reshape(-1, 3)


def blurred_responses(image: NDArray[np.floating], settings: FilterSettings) -> Map:
    """Blur the DoG responses by σ' + αρ for each radius ρ. Axes are [circle, polarity, y, x]."""
    responses = dog_responses(image, settings)
    return np.stack([blur(responses, settings.blur(radius)) for radius in settings.radii])


def poses(keypoints: Keypoints, settings: FilterSettings) -> Iterator[tuple[Map, Map]]:
    """Yield the keypoints' (y, x) offsets in each orientation that a filter is tried in."""
    radius = np.array(settings.radii, float)[keypoints[:, 1]]
    angle = 2 * np.pi * keypoints[:, 2] / settings.angle_steps
    for handedness in (1, -1) if settings.mirrored else (1,):
        for turn in 2 * np.pi * np.arange(settings.rotations) / settings.rotations:
            yield (
                radius * np.sin(handedness * angle + turn),
                radius * np.cos(handedness * angle + turn),
            )


def filter_response(
    blurred: Map, keypoints: Keypoints, offsets: tuple[Map, Map], centres: Map, floor: float
) -> Map:
    """Apply one filter in one orientation.

    Parameters
    ----------
    blurred
        From `blurred_responses`.
    keypoints, offsets
        The filter, and its keypoints' (y, x) in this orientation, from `poses`.
    centres
        Where to apply it: the y and the x, stacked on the first axis.
    floor
        The f below. The paper has none.

    Returns
    -------
    Map
        For each centre c, the geometric mean ``(∏ᵢ (Bᵢ(c + offsetᵢ) + f) / (1 + f))^(1/n)`` over
        the n keypoints, where Bᵢ is the blurred map of a keypoint's circle and polarity.
    """
    shifted = [
        ndimage.map_coordinates(
            blurred[circle, polarity],
            [centres[0] + y, centres[1] + x],
            order=1,
            mode="grid-constant",
        )
        for (polarity, circle, _), y, x in zip(keypoints, *offsets, strict=True)
    ]
    return np.asarray(
        np.prod((np.array(shifted) + floor) / (1 + floor), axis=0) ** (1 / len(shifted))
    )


def bank_responses(
    image: NDArray[np.floating], bank: FilterBank, *, centres: Map | None = None
) -> Map:
    """Return each filter's strongest response over its orientations and over ``centres``.

    Without ``centres`` it is the paper's maximum over the whole image, with whole-pixel shifts.
    """
    blurred = blurred_responses(image, bank.settings)
    places = np.indices(image.shape, float) if centres is None else centres
    strongest = np.zeros(len(bank.filters))
    for number, keypoints in enumerate(bank.filters):
        for y, x in poses(keypoints, bank.settings):
            offsets = (whole_pixels(y), whole_pixels(x)) if centres is None else (y, x)
            response = filter_response(blurred, keypoints, offsets, places, bank.settings.floor)
            strongest[number] = max(strongest[number], response.max())
    return strongest


def whole_pixels(offsets: Map) -> Map:
    """Round shifts so that 2.5 gives the same pixel whichever way its sine was computed."""
    return np.rint(offsets.round(6))


def l2_normalise(responses: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(responses / max(float(np.linalg.norm(responses)), 1e-30), np.float32)
