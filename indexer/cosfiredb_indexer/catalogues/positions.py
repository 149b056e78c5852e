"""Whole columns of positions: numbers, sexagesimal text and IAU names."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.errors import QueryError
from cosfiredb.sky import parse_position
from cosfiredb.sky.frames import Frame
from cosfiredb_indexer.catalogues.cells import (
    Numbers,
    is_missing,
    keep,
    matches,
    to_numbers,
    to_text,
)

_COLONS = r"^[+-]?\d+:\d+:\d+(?:\.\d*)?$"
_SEXAGESIMAL = (
    r"^(?P<sign>[-+−–]?)\s*(?P<whole>\d+)\s*(?P<mark>[:hHdD°º\s])\s*"
    r"""(?P<minutes>\d+(?:[.,]\d*)?)\s*(?:[:mM'′’\s]\s*(?P<seconds>\d+(?:[.,]\d*)?)?\s*"""
    r"""(?:[sS"″”]|'')?)?$"""
)
# Without seconds a name is good only to arcminutes, and a cutout there would miss the source.
IAU_NAME = r"[Jj] ?(?P<ra>\d{6}(?:\.\d+)?)(?P<sign>[-+−–])(?P<dec>\d{6}(?:\.\d+)?)(?:\D|$)"


@dataclass(frozen=True)
class Positions:
    """Which columns hold positions, and how."""

    form: Literal["pair", "split", "whole", "name"]
    indices: tuple[int, ...]
    frame: Frame
    degrees_per: tuple[float, float] = (1.0, 1.0)  # where each is a plain number
    in_hours: bool = True  # where the longitude is sexagesimal

    def read(self, columns: list[pa.Array], decimal: str) -> tuple[Numbers, Numbers]:
        """ICRS degrees, both NaN where a row has no valid position."""
        cells = [columns[index] for index in self.indices]
        if self.form == "pair":
            lon = to_degrees(cells[0], decimal, self.degrees_per[0], in_hours=self.in_hours)
            lat = to_degrees(cells[1], decimal, self.degrees_per[1], in_hours=False)
        elif self.form == "split":
            lon, lat = _from_parts(cells, decimal)
        else:
            lon, lat = (from_names if self.form == "name" else _from_whole)(to_text(cells[0]))
        # -99 is a common stand-in for no value, and would otherwise wrap round to 261.
        valid = (lon >= -180) & (lon <= 360) & (np.abs(lat) <= 90) & (lon != -99)
        lon, lat = self.frame.to_icrs(np.where(valid, lon, np.nan), np.where(valid, lat, np.nan))
        return np.where(lon < 0, lon + 360, lon) % 360, lat

    def are_blank(self, columns: list[pa.Array]) -> NDArray[np.bool_]:
        """Which rows give no position, as opposed to a wrong one."""
        return np.asarray(np.all([is_missing(columns[index]) for index in self.indices], axis=0))

    def explain(self, columns: list[pa.Array], rows: NDArray[np.bool_]) -> pa.Array:
        """Why each of these rows has no valid position."""
        indices = sorted(self.indices) if self.form == "split" else self.indices
        shown = [to_text(columns[index].filter(rows)).fill_null("blank") for index in indices]
        text = pc.utf8_slice_codeunits(pc.binary_join_element_wise(*shown, ", "), 0, 80)
        text = pc.replace_substring_regex(text, r"\p{C}", "?")
        why = "no position to the arcsecond in its name" if self.form == "name" else "bad position"
        return pc.binary_join_element_wise(why, text, ": ")


def to_degrees(cells: pa.Array, decimal: str, degrees_per: float, *, in_hours: bool) -> Numbers:
    """Cells that are each a plain number in some unit, or sexagesimal."""
    if not pa.types.is_string(cells.type):
        return to_numbers(cells) * degrees_per
    degrees = np.full(len(cells), np.nan)
    plain = pc.replace_substring(cells, " ", ":")
    regular = matches(plain, _COLONS)
    if regular.any():
        degrees[regular] = _from_colons(plain.filter(regular)) * (15 if in_hours else 1)
    if not regular.all():
        rest = pc.utf8_rtrim(cells.filter(~regular), "°")
        values = to_numbers(rest, decimal, either_mark=True) * degrees_per
        if (unread := np.isnan(values)).any():
            values[unread] = _from_sexagesimal(rest.filter(unread), in_hours)
        for unit, size in (("deg", 1), ("rad", 180 / np.pi)) if np.isnan(values).any() else ():
            number = pc.extract_regex(rest, rf"^(?P<number>\S+?) ?{unit}$").flatten()[0]
            values = np.where(np.isnan(values), to_numbers(number, decimal) * size, values)
        degrees[~regular] = values
    return degrees


def _add_up(whole: Numbers, minutes: Numbers, seconds: Numbers) -> Numbers:
    # Catalogues round 59.996 seconds up to 60.00, so 60 itself passes.
    valid = (minutes <= 60) & (seconds <= 60) & (minutes >= 0) & (seconds >= 0)
    return np.where(valid, whole + minutes / 60 + seconds / 3600, np.nan)


def _from_parts(cells: list[pa.Array], decimal: str) -> tuple[Numbers, Numbers]:
    """Six columns of numbers. The sign of Dec is on its degrees, in a seventh column, or both."""
    hours, minutes, seconds, degrees, *rest = (to_numbers(part, decimal) for part in cells[:6])
    dec, is_south = _add_up(np.abs(degrees), *rest), np.signbit(degrees)
    for sign in map(to_text, cells[6:]):
        is_minus = matches(sign, "^(?:[-−–—‐‑]1?|[sS])$")
        is_plus = matches(sign, r"^(?:\+1?|1|[nN])$") & ~is_south
        dec = np.where(is_minus | is_plus | np.asarray(sign.is_null()), dec, np.nan)
        is_south |= is_minus
    ra = 15 * _add_up(np.where(hours < 0, np.nan, hours), minutes, seconds)
    return ra, np.where(is_south, -dec, dec)


def _from_colons(cells: pa.Array) -> Numbers:
    whole, minutes, seconds = to_numbers(pc.split_pattern(cells, ":").flatten()).reshape(-1, 3).T
    # -00 is read as the float -0, which keeps its sign.
    return np.copysign(_add_up(np.abs(whole), minutes, seconds), whole)


def _from_sexagesimal(cells: pa.Array, in_hours: bool) -> Numbers:
    # CASA writes a declination as +11.29.59.89.
    cells = pc.replace_substring_regex(
        cells, r"^([+-]?\d+)\.(\d\d?)\.(\d\d?(?:\.\d*)?)$", r"\1d\2m\3"
    )
    sign, whole, mark, minutes, seconds = pc.extract_regex(cells, _SEXAGESIMAL).flatten()
    has_seconds = matches(seconds, ".")
    minutes = keep(minutes, ~(has_seconds & matches(minutes, "[.,]")))
    parts = [to_numbers(pc.replace_substring(p, ",", ".")) for p in (whole, minutes, seconds)]
    value = _add_up(parts[0], parts[1], np.where(has_seconds, parts[2], 0))
    hours = matches(mark, "[hH]") | (in_hours & ~matches(mark, "[dD°º]"))
    return value * np.where(hours, 15, 1) * np.where(matches(sign, "[-−–]"), -1, 1)


def from_names(names: pa.Array) -> tuple[Numbers, Numbers]:
    """The positions in names like ILTJ133512.34+543210.9."""
    ra, sign, dec = pc.extract_regex(names, IAU_NAME).flatten()

    def unpack(digits: pa.Array) -> Numbers:
        pieces = (pc.utf8_slice_codeunits(digits, *span) for span in ((0, 2), (2, 4), (4, 99)))
        return _add_up(*map(to_numbers, pieces))

    return 15 * unpack(ra), unpack(dec) * np.where(matches(sign, r"\+"), 1, -1)


def _from_whole(cells: pa.Array) -> tuple[Numbers, Numbers]:
    positions = np.full((len(cells), 2), np.nan)
    for row, text in enumerate(cells.to_pylist()):
        try:
            positions[row] = parse_position(text or "")
        except QueryError:
            continue
    return positions[:, 0], positions[:, 1]
