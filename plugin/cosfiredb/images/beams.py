"""The ways in which radio software records an image's restoring beam."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from cosfiredb.images.hdus import Header
from cosfiredb.sky.geometry import Degrees

BeamOrigin = Literal["option", "header", "beams table", "history", "survey"]

# A header that claims fewer or more pixels to a beam than this has the wrong number or unit.
BEAM_RANGE_PX = (1.0, 100.0)
MAX_AXIS_RATIO = 20.0

# For cutout services that name the survey and drop its beam. Arcsec, as each survey publishes.
SURVEY_BEAMS_ARCSEC = {
    "FIRST": 5.4, "NVSS": 45.0, "TGSS": 25.0, "VLSSR": 75.0, "VLASS": 2.5, "LOTSS": 6.0,
    "SUMSS": 45.0, "WENSS": 54.0,
}  # fmt: skip

_SIZE = r" *([0-9]{1,9}(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?) *"
_ANGLE = r" *([+-]?[0-9]{1,9}(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?)"
_IN_HISTORY = (  # of AIPS, MIRIAD and CASA, with the arcsec in each one's unit
    (re.compile(rf"BMAJ *={_SIZE}BMIN *={_SIZE}(?:BPA *={_ANGLE})?"), 3600.0),
    (re.compile(rf"Beam ={_SIZE}x{_SIZE}arcsec(?:, pa ={_ANGLE})?"), 1.0),
    (re.compile(rf"restoration:{_SIZE}by{_SIZE}\(arcsec\)(?: at pa{_ANGLE})?"), 1.0),
)


@dataclass(frozen=True)
class Beam:
    """A Gaussian beam's full widths at half maximum, and its angle from north through east."""

    major_arcsec: float
    minor_arcsec: float
    angle_deg: float = 0.0
    origin: BeamOrigin = "option"

    @property
    def mean_arcsec(self) -> float:
        return math.sqrt(self.major_arcsec * self.minor_arcsec)

    def shape_on(self, steps_deg: Degrees) -> tuple[float, float]:
        """The axis ratio, and the angle from +x to +y, on pixels of these steps west and north."""
        ratio, angle = self.major_arcsec / self.minor_arcsec, math.radians(self.angle_deg)
        if ratio == 1:
            return 1.0, 0.0
        if ratio < 1:
            ratio, angle = 1 / ratio, angle + math.pi / 2
        (a, b), (c, d) = steps_deg.tolist()
        west, north = -math.sin(angle), math.cos(angle)
        x, y = d * west - b * north, a * north - c * west  # the inverse, but for its scale
        return ratio, math.atan2(y, x) % math.pi

    def is_plausible(self, pixel_arcsec: float) -> bool:
        short, long = sorted((self.major_arcsec, self.minor_arcsec))
        return (
            0 < long <= MAX_AXIS_RATIO * short
            and BEAM_RANGE_PX[0] <= self.mean_arcsec / pixel_arcsec <= BEAM_RANGE_PX[1]
            and math.isfinite(self.angle_deg)
        )


def beams_in_cards(header: Header) -> Iterator[Beam]:
    """The beams that keywords give."""
    for keys in (("BMAJ", "BMIN", "BPA"), ("CLEANBMJ", "CLEANBMN", "CLEANBPA")):
        major, minor, angle = (header.number(key, 0) for key in keys)
        if major:
            yield Beam(3600 * major, 3600 * (minor or major), angle, "header")


def beams_in_history(header: Header) -> Iterator[Beam]:
    """The beams that the history records, or that the survey's name implies."""
    for pattern, arcsec in _IN_HISTORY:
        # The last task to restore or smooth the image set its beam.
        for major, minor, angle in reversed(pattern.findall(header.history)):
            yield Beam(arcsec * float(major), arcsec * float(minor), float(angle or 0), "history")
    for word in re.findall("[A-Z]+", header.text("SURVEY").upper()):
        if word in SURVEY_BEAMS_ARCSEC:
            yield Beam(SURVEY_BEAMS_ARCSEC[word], SURVEY_BEAMS_ARCSEC[word], 0, "survey")


def choose_beam(beams: Iterator[Beam], pixel_arcsec: float) -> tuple[Beam | None, str | None]:
    """The first plausible beam, and a message if one before it was passed over."""
    refused = None
    beam: Beam | None
    for beam in beams:
        if beam.is_plausible(pixel_arcsec):
            instead = f"The {beam.origin}'s {beam.mean_arcsec:.3g} arcsec is used instead"
            break
        refused = refused or beam
    else:
        beam, instead = None, "The beam is guessed from the pixels instead"
    if refused is None:
        return beam, None
    given = f"the {refused.origin}'s beam of {refused.major_arcsec:.3g} arcsec"
    if refused.origin == "header":
        given = f"BMAJ = {refused.major_arcsec / 3600:.4g} (degrees, by the FITS convention)"
    return beam, (
        f"{given} was passed over, as it is no beam for pixels of {pixel_arcsec:.3g} arcsec. "
        f"{instead}. Give the true one with --beam."
    )
