"""Where the source of a cutout is, by its row, its IAU name and its WCS, if they agree."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.errors import CosfireError
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.vetting.maps import Map
from cosfiredb_indexer.vetting.mistakes import MISTAKES, Mistake
from cosfiredb_indexer.vetting.names import IauName, iau_names
from cosfiredb_indexer.vetting.probing import CatalogueRows, Reals, probe
from cosfiredb_indexer.vetting.traits import MapTraits, Pair

_SAME_GALAXY_DEG = 3 / 60  # a galaxy may be named after one of its components
_NEIGHBOUR_DEG = 10 / 60  # or after the target whose neighbour it is
_SAME_FIELD_DEG = 3.0  # a file may be named after the field that it was cut from
_SOURCE_CELL_DEG = 5 / 3600  # only sources are named as finely as this
_CELL_BEAMS = 4.0
_NAMES_TRIED = 32
_UNKNOWN = ". Check that the row names the right file"
_RENAME = ", and so does the WCS. Check that the name belongs to this file"


class Location(NamedTuple):
    """Where a cutout's source is.

    Attributes
    ----------
    ra, dec
        ICRS degrees, or None if nothing gives them.
    is_off_centre
        Whether to cut around that position, and not to take the file as it is.
    problem
        Why nothing may be stored, with the remedy. It holds no names or numbers, so that rows with
        one cause can be counted together.
    detail
        The positions that disagree.
    """

    ra: float | None = None
    dec: float | None = None
    is_off_centre: bool = False
    problem: str | None = None
    detail: str | None = None


def locate(cutout: Map, *, row_id: str | None = None, position: Pair | None = None) -> Location:
    """Find a cutout's source. The file is opened only to settle a doubt.

    Parameters
    ----------
    row_id, position
        The id and the ICRS (ra, dec) in degrees of the row that names the file, as far as given.
    """
    traits = cutout.traits
    names = iau_names(traits.name) or iau_names(row_id or "")
    if position:
        found = _by_row(cutout, position) if traits.centre else Location(*position)
        return found if found.problem else _against_names(traits, position, names) or found
    if not traits.centre:
        return Location(*names[0].position) if names else Location()
    return _by_name(cutout, traits.centre, names) or _by_wcs(cutout, traits.centre)


def check_names(rows: pa.Table) -> str | None:
    """Say why a catalogue's positions are wrong, if its own IAU names prove it.

    That is when nearly all of a sample of the rows lie far from their names, and mending one
    mistake of frame or unit brings them there.

    Parameters
    ----------
    rows
        Any number of rows, with `id`, and `ra` and `dec` in degrees.
    """
    places = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _NAMES_TRIED)).astype(int))
    sample = rows.select(["id", "ra", "dec"]).take(places).drop_null().to_pylist()
    named = [
        (row["ra"], row["dec"], *name.middle, name.cell_deg)
        for row in sample
        for name in iau_names(str(row["id"]))[:1]
    ]
    if len({own[2:] for own in named}) < 2:
        return None
    ra, dec, name_ra, name_dec, cell_deg = np.array(named).T

    def share_near(ra: Reals, dec: Reals) -> float:
        return float(
            (separation_deg(ra, dec, name_ra, name_dec) <= cell_deg + _SAME_GALAXY_DEG).mean()
        )

    if share_near(ra, dec) > 0.2:
        return None
    for mistake in MISTAKES:
        if share_near(*mistake.mend(ra, dec)) >= 0.8:
            return (
                "the positions disagree with the IAU names of their rows, and agree if "
                f"{mistake.cause}. {mistake.remedy}"
            )
    return None


def _slack_px(traits: MapTraits) -> float:
    """How far from the middle a source may be in a cutout that was made around it."""
    return max(2.0, traits.beam_px if traits.beam_arcsec else 3.0)


def _by_row(cutout: Map, position: Pair) -> Location:
    traits = cutout.traits
    assert traits.centre and traits.pixel_arcsec
    offset = traits.offset_px(*position)
    if math.hypot(*offset) <= _slack_px(traits):
        return Location(*position)
    is_on = traits.holds(offset)
    radius_deg = math.hypot(*traits.shape) / 2 * traits.pixel_arcsec / 3600
    if radius_deg > 0.5 and not is_on and cutout.open:  # too wide for a tangent plane
        with suppress(CosfireError), cutout.open() as image:
            is_on = bool(image.contains(*image.to_pixels(*position)))
    if is_on and not (
        _is_rounded(position, traits.centre)
        and _has_sources(cutout, position, traits.centre) == [False, True]
    ):
        return Location(*position, is_off_centre=True)
    cause = _cause(position, traits.centre, min(radius_deg, _SAME_GALAXY_DEG))
    return _disagreement(
        f"the row's position does not fit its cutout{cause}", position, traits.centre
    )


def _against_names(traits: MapTraits, position: Pair, names: Sequence[IauName]) -> Location | None:
    """Return a rejection if every name is far from a row's position, and off its cutout."""
    for name in names:
        apart_deg = _apart_deg(position, name.middle) - name.cell_deg
        if apart_deg <= _SAME_GALAXY_DEG:
            return None
        if traits.centre and (
            name.cell_deg > _SOURCE_CELL_DEG or traits.holds(traits.offset_px(*name.middle))
        ):
            return None
    if not names:
        return None
    name = min(names, key=lambda own: own.cell_deg)
    # Where the WCS bears the row out, it is the name that is wrong.
    cause = _RENAME if traits.centre else _cause(position, name.middle, name.cell_deg + 1 / 60)
    reach_deg = _SAME_FIELD_DEG if name.cell_deg > _SOURCE_CELL_DEG else _NEIGHBOUR_DEG
    if cause in (_RENAME, _UNKNOWN) and _apart_deg(position, name.middle) < reach_deg:
        return None
    problem = f"the row's position disagrees with the IAU name{cause}"
    return _disagreement(problem, position, name.position)


def _by_name(cutout: Map, centre: Pair, names: Sequence[IauName]) -> Location | None:
    """Return None if no name says more than the WCS does."""
    traits = cutout.traits
    assert traits.pixel_arcsec
    pixel_deg = traits.pixel_arcsec / 3600
    names = sorted(names, key=lambda own: own.cell_deg)
    for name in names:
        offset, cell_px = traits.offset_px(*name.middle), name.cell_deg / pixel_deg
        if math.hypot(*offset) <= cell_px + _slack_px(traits):
            return Location(*centre) if cell_px <= traits.beam_px else None
        if not traits.holds(offset, cell_px):
            continue
        if cell_px > _CELL_BEAMS * traits.beam_px:
            return None
        if traits.reference and _apart_deg(traits.reference, name.middle) <= name.cell_deg:
            return Location(*traits.reference, is_off_centre=True)
        return Location(*name.middle, is_off_centre=True) if traits.holds(offset) else None
    if not names:
        return None
    name = names[0]
    if name.cell_deg > _SOURCE_CELL_DEG and _apart_deg(name.middle, centre) < _SAME_FIELD_DEG:
        return None
    mistake = _mistake(name.middle, centre, name.cell_deg + _slack_px(traits) * pixel_deg)
    cause = f": they agree if, in the name, {mistake.cause}" if mistake else ""
    problem = f"the IAU name is off its cutout{cause}. Rename the file, or mend its WCS"
    return _disagreement(problem, name.position, centre)


def _by_wcs(cutout: Map, centre: Pair) -> Location:
    traits = cutout.traits
    if (
        traits.reference
        and math.hypot(*traits.offset_px(*traits.reference)) > _slack_px(traits)
        and _is_reference_the_source(cutout, centre)
    ):
        return Location(*traits.reference, is_off_centre=True)
    return Location(*centre)


def _is_reference_the_source(cutout: Map, centre: Pair) -> bool:
    """Tell a cutout that was trimmed at a survey's edge from one that kept its mosaic's CRVAL."""
    traits = cutout.traits
    assert traits.reference and traits.reference_px
    (height, width), (x, y) = traits.shape, traits.reference_px
    if min(x, y, width - 1 - x, height - 1 - y) < traits.beam_px:  # a corner, by convention
        return False
    # What is left of a square still reaches equally far from its middle along both axes.
    was_square = abs(max(x, width - 1 - x) - max(y, height - 1 - y)) <= 1
    if was_square and abs(height - width) > 1:
        return True
    at_reference, at_centre = _has_sources(cutout, traits.reference, centre)
    return at_reference and (was_square or not at_centre)


def _has_sources(cutout: Map, *positions: Pair) -> list[bool]:
    if cutout.open:
        with suppress(CosfireError), cutout.open() as image:
            found = probe(
                image, cutout.traits, CatalogueRows.at(*np.transpose(positions)), reach_beams=0.75
            )
            return [place in found.rows[found.is_source] for place in range(len(positions))]
    return [False] * len(positions)


def _apart_deg(first: Pair, second: Pair) -> float:
    return float(separation_deg(*first, *second))


def _is_rounded(given: Pair, true: Pair) -> bool:
    """Whether a position is the true one with too few decimals, or too few significant digits."""
    return all(
        any(abs(own - round(full, decimals)) < 1e-9 for decimals in range(5))
        for own, full in zip(given, true, strict=True)
    )


def _mistake(given: Pair, true: Pair, within_deg: float) -> Mistake | None:
    for mistake in MISTAKES:
        ra, dec = mistake.mend(np.array(given[0]), np.array(given[1]))
        if abs(dec) <= 90 and separation_deg(ra, dec, *true) <= within_deg:
            return mistake
    return None


def _cause(given: Pair, true: Pair, within_deg: float) -> str:
    """Return the end of a message: why a row's position is not the true one, and the remedy."""
    if given == (0, 0):
        return ": it is 0, 0. Give the position, or leave its cells empty"
    if _is_rounded(given, true):
        return ": it has been rounded. Save the table with at least 5 decimals"
    # A spreadsheet takes 12:14:56.3 for a time, and saves 14:56.3.
    for ra_minutes in (given[0] / 15, given[0]):
        lost = (ra_minutes - true[0] * 4) % 60, (abs(given[1]) - abs(true[1]) * 60) % 60
        if all(min(minutes, 60 - minutes) < 0.2 for minutes in lost):
            return ": a spreadsheet has dropped the hours and degrees. Save those columns as text"
    mistake = _mistake(given, true, within_deg)
    return f": they agree if {mistake.cause}. {mistake.remedy}" if mistake else _UNKNOWN


def _disagreement(problem: str, given: Pair, true: Pair) -> Location:
    detail = (
        f"{given[0]:.5f} {given[1]:+.5f} is {_apart_deg(given, true):.3g} degrees "
        f"from {true[0]:.5f} {true[1]:+.5f}"
    )
    return Location(problem=problem, detail=detail)
