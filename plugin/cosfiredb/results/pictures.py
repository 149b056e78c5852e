"""What to draw over a source's thumbnail, and where to look for its host."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cosfiredb.images.thumbnail import Framing, framing_of, preview_beams
from cosfiredb.results.subjects import Subject, subjects_of
from cosfiredb.sky.geometry import separation_deg, unit_vectors

_LONGEST_BAR = 0.4
_HOST_COLUMNS = (
    *(("host_ra", "host_dec"), ("ra_host", "dec_host")),
    *(("id_ra", "id_dec"), ("optra", "optdec")),
)
_HOST_WITHIN_DEG = 1.0
_LEAST_FIELD_ARCSEC, _USUAL_FIELD_ARCSEC = 60.0, 180.0


class ScaleBar(NamedTuple):
    length: float
    label: str


class BeamShape(NamedTuple):
    """The beam's axes at half maximum, and the major one's angle anticlockwise from the right."""

    major: float
    minor: float
    angle_deg: float


@dataclass(frozen=True)
class Picture:
    """The geometry of a thumbnail, and links. What is not known is None.

    Lengths are shares of the picture's side, and positions run right and down from its top left.

    Attributes
    ----------
    width_arcsec
        The picture's side on the sky.
    position
        Where the row's catalogue position lies.
    links
        The address of the host's sky at each service, by the service's name.
    """

    width_arcsec: float | None = None
    bar: ScaleBar | None = None
    beam: BeamShape | None = None
    position: tuple[float, float] | None = None
    links: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        shapes = {"bar": self.bar, "beam": self.beam}
        return vars(self) | {name: own and own._asdict() for name, own in shapes.items()}


def _round_length(width: float) -> float:
    longest = _LONGEST_BAR * width
    power = 10.0 ** math.floor(math.log10(longest))
    return max(step * power for step in (1, 2, 3, 5) if step == 1 or step * power <= longest)


def scale_bar(width_arcsec: float) -> ScaleBar:
    """Return a bar of a round length, for a picture of this width."""
    units = ((3600, "°"), (60, "′"))
    unit, sign = next((own for own in units if own[0] <= _LONGEST_BAR * width_arcsec), (1, "″"))
    length = _round_length(width_arcsec / unit)
    return ScaleBar(length * unit / width_arcsec, f"{length:g}{sign}")


def sky_links(ra_deg: float, dec_deg: float, field_arcsec: float | None = None) -> dict[str, str]:
    """Return the addresses of an ICRS position in Legacy Survey, Aladin Lite and NED."""
    if not math.isfinite(ra_deg + dec_deg):
        return {}
    width = max(field_arcsec or _USUAL_FIELD_ARCSEC, _LEAST_FIELD_ARCSEC)
    # At zoom 14, 700 of the viewer's pixels span about three arcminutes.
    zoom = min(max(round(14 - math.log2(width / _USUAL_FIELD_ARCSEC)), 5), 16)
    ra, dec = f"{ra_deg:.6f}", f"{dec_deg:.6f}"
    signed = f"{dec_deg:+.6f}".replace("+", "%2B")
    return {
        "Legacy Survey": "https://www.legacysurvey.org/viewer"
        f"?ra={ra}&dec={dec}&zoom={zoom}&mark={ra},{dec}",
        "Aladin Lite": "https://aladin.cds.unistra.fr/AladinLite/"
        f"?target={ra}%20{signed}&fov={width / 3600:.4f}",
        "NED": "https://ned.ipac.caltech.edu/cgi-bin/objsearch?search_type=Near+Position+Search"
        f"&in_csys=Equatorial&in_equinox=J2000.0&lon={ra}d&lat={dec}d&radius={width / 360:.2f}",
    }


def picture_of(
    thumbnail: bytes | None, subject: Subject | None = None, host: tuple[float, float] | None = None
) -> Picture:
    """Return the geometry of a thumbnail: of a stored source, or of an image that was a query."""
    framing, bar, beam, position, width = framing_of(thumbnail), None, None, None, None
    roughly = "" if framing else "≈"
    if thumbnail and subject and not framing and subject.extent_beams >= 0:
        # Release 0.1.0 framed a source by its extent, about a middle that it did not record.
        framing = Framing(preview_beams(subject.extent_beams), math.nan, math.nan, 1, 0)
    if framing:
        stretch, beams = math.sqrt(framing.beam_ratio), framing.width_beams
        beam = BeamShape(stretch / beams, 1 / stretch / beams, framing.beam_angle_deg)
        width = beams * subject.beam_arcsec if subject and subject.beam_arcsec > 0 else None
        count = _round_length(beams)
        bar = scale_bar(width) if width else ScaleBar(count / beams, f"{count:g} beams")
        bar = bar._replace(label=roughly + bar.label)
        position = _position(framing, subject, width) if subject else None
    links = sky_links(*(host or subject.centre), width) if subject else {}
    return Picture(width, bar, beam, position, links)


def _position(
    framing: Framing, subject: Subject, width_arcsec: float | None
) -> tuple[float, float] | None:
    """A galaxy's picture is cut at the middle of its flux, from which each row lies some way."""
    west = north = 0.0
    if subject.position != subject.centre:
        ra, dec = subject.centre
        directions = unit_vectors([ra - 90, ra], [0, dec + 90])
        apart = np.degrees(directions @ unit_vectors(*subject.position).ravel())
        west, north = 3600 * apart / (width_arcsec or math.nan)
    x, y = float(framing.x + west), float(framing.y - north)
    return (x, y) if 0 <= x <= 1 and 0 <= y <= 1 else None


def pictures_of(
    db: Any, ids: Any, *, survey: Any = None, columns: Iterable[str] | None = None
) -> list[Picture]:
    """Return the geometry of stored sources' thumbnails, and the links for their hosts.

    Parameters
    ----------
    ids, survey
        As for `Database.thumbnails`. A source that is not stored gets an empty `Picture`.
    columns
        The columns that may give a host's position; by default any. Without one, links go to the
        middle of the galaxy's flux.
    """
    subjects, hosts = subjects_of(db, ids, survey), {}
    names = {name.casefold(): name for name in (db.columns if columns is None else columns)}
    for pair in _HOST_COLUMNS:
        if names.keys() >= set(pair):
            found = db.lookup(ids, survey=survey, columns=[names[name] for name in pair])
            for at, _, ra, dec in (row.values() for row in found.to_pylist()):
                # Catalogues mark a missing host with -99 and the like.
                is_known = at in subjects and isinstance(ra, float) and isinstance(dec, float)
                if is_known and separation_deg(ra, dec, *subjects[at].centre) < _HOST_WITHIN_DEG:
                    hosts[at] = ra, dec
    thumbnails = db.thumbnails(ids, survey=survey)
    return [picture_of(own, subjects.get(at), hosts.get(at)) for at, own in enumerate(thumbnails)]
