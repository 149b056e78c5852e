"""From a cutout of any telescope to the clean, centred frame that filters are applied to."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import RejectedSourceError
from cosfiredb.galaxies.grouper import Grouper
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb.images.pictures.understanding import understand

from . import resampling
from .galaxy import galaxy_points
from .islands import find_islands
from .isolation import CUES, Linker, grow
from .patch import BEAM_PX, MAX_WINDOW_PX, Patch, beam_of, cut_patch, known_size, window_px
from .resampling import FloatTable

FRAME_PX, FITTED_PX = 112, 48
FLOOR = 0.025
POINT_BEAMS = 3.0
"""The extent under which a source counts as unresolved."""

_FINEST_KEPT_BEAM_PX = 2.2
_JPEG_RINGING = 0.012
_HOST_SLACK_PX = 1.5
_MIDDLE_SNR, _BRIGHTEST_SNR = 60.0, 2000.0


@dataclass(frozen=True)
class Preparation:
    """The choices of ``prepare`` that a model records.

    Attributes
    ----------
    linker
        What picks out the source: a grouper, or in the first models a linker of islands.
    floor
        Emission under this share of the source's peak is dropped, like that under 3σ. Sidelobes
        and the depth of a survey then matter less.
    full_size_px, field_px
        A source keeps its size up to the first radius. Beyond it, it is shrunk more and more, so
        that it never outgrows the second.
    fitted_px
        The radius that a larger source is shrunk to in the fitted frame.
    blurred_beam_px
        The round beam that every source is smoothed to.
    """

    linker: Linker | Grouper
    floor: float = FLOOR
    full_size_px: float = 34.0
    field_px: float = 44.0
    fitted_px: float = 13.0
    blurred_beam_px: float = 3.35

    def __post_init__(self) -> None:
        if isinstance(self.linker, Grouper):
            return
        # The kernels do not check bounds, so a malformed model must be refused here.
        widths = [CUES, *(layer.shape[1] for layer in self.linker)]
        if [len(layer) - 1 for layer in self.linker] != widths[:-1] or widths[-1] != 1:
            raise ValueError("the linker's layers do not fit each other")

    def to_parts(self) -> tuple[dict[str, float], dict[str, NDArray[Any]]]:
        numbers = {name: value for name, value in vars(self).items() if name != "linker"}
        if isinstance(self.linker, Grouper):
            return numbers, self.linker.to_arrays()
        return numbers, {f"linker/{name}": layer for name, layer in self.linker._asdict().items()}

    @classmethod
    def from_parts(cls, numbers: dict[str, float], arrays: dict[str, NDArray[Any]]) -> Self:
        if "linker/first" not in arrays:
            return cls(Grouper.from_arrays(arrays), **numbers)
        return cls(Linker(*(arrays[f"linker/{name}"] for name in Linker._fields)), **numbers)


class SourceFrame(NamedTuple):
    """A source alone with a peak of 1, its centroid in the middle and its major axis along x.

    Attributes
    ----------
    fitted
        The same, shrunk to one size, so that a shape looks alike at any distance.
    host
        The (x, y) of the source's given position, from the middle of ``pixels``.
    depth
        How far an unresolved source stands out of the noise, as a logarithm; 0 for a resolved one.
        Unresolved sources all have one shape, so this is what orders them in a search.
    """

    pixels: Pixels
    fitted: Pixels
    host: tuple[float, float]
    depth: float = 0.0


class PreparedSource(NamedTuple):
    """A frame, and what was measured on the way. Lengths are in the pixels of the patch.

    Attributes
    ----------
    points
        The source's pixels, as rows of (x, y, faded value, value) from the patch's centre.
    pose
        The centroid (x, y) from the patch's centre, and the angle that was turned onto the x axis.
    extent_beams
        Twice the radius, in the cutout's own beams.
    brightness
        The source's peak above the background.
    zooms
        The pixels of the frame, and of the fitted frame, to one of the patch.
    beam
        The cutout's own beam: its FWHM, its axis ratio, and its angle from +x towards +y.
    """

    frame: SourceFrame
    patch: Patch
    points: FloatTable
    pose: tuple[float, float, float]
    radius_px: float
    extent_beams: float
    brightness: float
    zooms: tuple[float, float]
    beam: tuple[float, float, float] = (BEAM_PX, 1.0, 0.0)

    @property
    def measures(self) -> dict[str, float]:
        patch = self.patch
        return {
            "blank_fraction": patch.blank_fraction,
            "snr": self.brightness / patch.sigma if patch.sigma else math.nan,
            "extent_beams": self.extent_beams,
        }


def prepare(cutout: Cutout, settings: Preparation) -> PreparedSource:
    """Clip the noise, drop the neighbours, and draw the source centred and on its major axis.

    Parameters
    ----------
    cutout
        Pixels indexed [y, x], in any unit. NaN and infinite pixels are blank: they count neither
        as noise nor as emission.
    settings
        The choices that the model records.

    Returns
    -------
    PreparedSource
        Its frames are indexed [y, x], have a peak of 1, and hold no NaN.

    Raises
    ------
    RejectedSourceError
        If the cutout is blank or constant, or blank at the source's position.

    Notes
    -----
    Ndung'u et al. [1]_ (section 3) only clip at 3σ, since their images hold one centred source.
    The other steps bring a cutout of a survey to that state.

    1. `estimate_noise` gives the background b and the noise σ. A pixel I is emission where
       ``I − b > max(3σ, floor × peak)``.
    2. Touching pixels of emission form islands, and `galaxy_points` picks the source out of them
       (or `grow`, in the first models).
    3. `pose_of` gives their centroid, major axis and radius r.
    4. The zoom z brings the beam to 3 pixels, or leaves it if it is between 2.2 and 3. If
       ``e = z r − full_size_px`` is positive, z is lowered until
       ``z r = full_size_px + h e / (h + e)``, with ``h = field_px − full_size_px``.
    5. `draw` resamples the pixels with that pose and zoom, and smooths them to a round beam.

    References
    ----------
    .. [1] S. Ndung'u, T. Grobler, S. J. Wijnholds and G. Azzopardi, "Content-Based Image
       Retrieval Using COSFIRE Descriptors with application to Radio Astronomy".

    Examples
    --------
    >>> from cosfiredb.encoders.cosfire.encoder import shipped_preparation
    >>> y, x = np.mgrid[-40:41, -40:41]
    >>> point = Cutout(np.exp(-(x**2 + y**2) / 3.25, dtype=np.float32), beam_px=3)
    >>> prepare(point, shipped_preparation()).frame.pixels.shape
    (112, 112)
    """
    cutout = understand(cutout).cutout
    beam_px, size_px = beam_of(cutout), known_size(cutout.size_px)
    side = window_px(beam_px=beam_px, size_px=size_px)
    members = cutout.members if isinstance(settings.linker, Grouper) else None
    if members is not None and len(members):
        reach = (np.abs(members[:, :2]).max(axis=1) + np.fmax(members[:, 2], beam_px)).max()
        side = max(side, window_px(beam_px=beam_px, size_px=1.2 * reach))
    elif not size_px and max(cutout.pixels.shape) > 1.25 * side:
        # The source's size is unknown, so measure it first on a binned copy of the whole cutout.
        whole = min(max(cutout.pixels.shape), MAX_WINDOW_PX)
        wide = cut_patch(cutout, beam_px=beam_px, side_px=whole)
        reach = np.abs(_source_points(wide, settings, cutout)[0][:, :2]).max()
        side = window_px(beam_px=beam_px, size_px=1.2 * reach * wide.binning)
    patch = cut_patch(cutout, beam_px=beam_px, side_px=side)
    points, brightness = _source_points(patch, settings, cutout)
    x, y, angle, radius = resampling.pose_of(points)

    # Epochs of a survey differ in beam but not in pixels, so a beam that is a little too fine is
    # smoothed, not magnified. The source then keeps its size.
    zoom = min(max(patch.beam_px, _FINEST_KEPT_BEAM_PX), BEAM_PX) / patch.beam_px
    if (excess := zoom * radius - settings.full_size_px) > 0:
        room = settings.field_px - settings.full_size_px
        zoom = (settings.full_size_px + room * excess / (room + excess)) / radius
    stretch = math.sqrt(cutout.beam_ratio)
    beam = (patch.beam_px * stretch, patch.beam_px / stretch, float(cutout.beam_angle_rad))
    pose, blurred = (x, y, angle), settings.blurred_beam_px
    pixels = resampling.draw(points, 2, pose, zoom, beam, blurred, FRAME_PX)
    fitted_zoom = min(zoom, settings.fitted_px / max(radius, 1))
    # Shrinking averages the noise down, so this frame is drawn from the values before fading.
    fitted = resampling.draw(points, 3, pose, fitted_zoom, beam, blurred, FITTED_PX)
    # The given position is moved a little towards the centroid, so that one which differs from it
    # only by a catalogue's rounding gives the same code.
    apart = zoom * math.hypot(x, y)
    scale = zoom * max(apart - _HOST_SLACK_PX, 0) / max(apart, _HOST_SLACK_PX)
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    extent = 2 * radius * patch.binning / beam_px
    depth = _depth(brightness / patch.sigma, extent) if patch.sigma else 0.0
    frame = SourceFrame(pixels, fitted, (-cos * x - sin * y, sin * x - cos * y), depth)
    own_beam = beam_px / patch.binning, cutout.beam_ratio, cutout.beam_angle_rad
    return PreparedSource(
        frame, patch, points, pose, radius, extent, brightness, (zoom, fitted_zoom), own_beam
    )


def _depth(snr: float, extent_beams: float) -> float:
    """Return ln(snr / 60) for a source up to 3 beams across, falling to 0 at 6 beams."""
    unresolved = min(max(2 - extent_beams / POINT_BEAMS, 0), 1)
    return unresolved * math.log(min(max(snr, CLIP_SIGMAS), _BRIGHTEST_SNR) / _MIDDLE_SNR)


def clip_only(cutout: Cutout, *, side_px: int) -> Pixels:
    """The paper's preprocessing: the 3σ clip, at the model's pixels per beam, with a peak of 1."""
    from scipy import ndimage

    cutout = understand(cutout).cutout
    beam_px = cutout.beam_px or BEAM_PX
    covered = min(round(side_px * beam_px / BEAM_PX), MAX_WINDOW_PX)
    patch = cut_patch(cutout, beam_px=beam_px, side_px=covered)
    above = patch.pixels - patch.level
    image = np.where(above > CLIP_SIGMAS * patch.sigma, above, 0)
    if len(image) != side_px:
        image = ndimage.zoom(image, side_px / len(image), order=1)
    if not image.any():
        raise RejectedSourceError("nothing is brighter than 3σ")
    return np.asarray(image / image.max(), np.float32)


def least_threshold(patch: Patch, *, is_picture: bool) -> float:
    """Return what emission must exceed: the 3σ clip, or a rendering's artefacts."""
    if is_picture:
        return max(CLIP_SIGMAS * patch.sigma, _JPEG_RINGING * patch.peak)
    return CLIP_SIGMAS * patch.sigma if patch.sigma > 1e-9 * patch.peak else 1e-5 * patch.peak


def _source_points(patch: Patch, settings: Preparation, cutout: Cutout) -> tuple[FloatTable, float]:
    """Return the source's points and its peak."""
    x, y = patch.centre
    reach = math.ceil(1.5 * patch.beam_px)
    left, bottom = max(round(x) - reach, 0), max(round(y) - reach, 0)
    middle = patch.pixels[bottom : round(y) + reach + 1, left : round(x) + reach + 1]
    central = float(np.fmax.reduce(middle, axis=None, initial=np.nan)) - patch.level
    least = least_threshold(patch, is_picture=cutout.is_picture)
    threshold = max(least, settings.floor * central)
    if isinstance(settings.linker, Grouper):
        points, peak = galaxy_points(patch, least, cutout.members, settings.linker, settings.floor)
        if peak:
            return points, peak
    elif threshold > 0:
        points, peak = _isolate(patch, threshold, settings.linker)
        # The peak is in thresholds. If lobes outshine the centre, the floor rises above the
        # threshold. A second pass then drops the sidelobes that joined them to neighbours.
        if settings.floor * peak > 1.25:
            threshold *= settings.floor * peak
            points, peak = _isolate(patch, threshold, settings.linker)
        if peak:
            return points, peak * threshold
    if math.isnan(central):
        raise RejectedSourceError("the pixels at the source's position are blank")
    # A catalogued source that is too faint for the clip has no measurable shape: draw the beam.
    right, up = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    values = 0.5 ** (4 * (right**2 + up**2) / patch.beam_px**2)
    return np.column_stack([right, up, values, values])[values > 0.2], max(central, 0.0)


def _isolate(patch: Patch, threshold: float, linker: Linker) -> tuple[FloatTable, float]:
    """Return the source's rows, with lengths in pixels, and its peak in thresholds; 0 for none."""
    size_beams, clip = patch.size_px / patch.beam_px, CLIP_SIGMAS * patch.sigma / threshold
    points, peak = grow(*find_islands(patch, threshold), size_beams, clip, *linker)
    points[:, :2] *= patch.beam_px
    return points, peak
