"""Positions and angles as astronomers type them."""

import math
import re
from typing import Any, cast

from cosfiredb.errors import QueryError

MAX_TEXT = 200

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_DEGREES_PER_UNIT = {
    name: degrees
    for names, degrees in (
        (("", "d", "deg", "degree", "degrees", "°"), 1.0),
        (("arcmin", "arcmins", "arcminute", "arcminutes", "amin", "m", "'"), 1 / 60),
        (("arcsec", "arcsecs", "arcsecond", "arcseconds", "asec", "s", '"'), 1 / 3600),
        (("mas",), 1 / 3.6e6),
        (("rad", "radian", "radians"), 180 / math.pi),
    )
    for name in names
}
# What a position pasted from a paper holds in place of plain signs.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "′": "'", "’": "'", "″": '"', "”": '"', "º": "°", "ʰ": "h", "ᵐ": "m"}
    | {"ˢ": "s"}
)
_ANGLE = re.compile(rf"([+-]?{_NUMBER}(?:e[+-]?\d+)?)\s*(\S*)", re.ASCII)
_FIELD = re.compile(
    rf"""([+-]?)\s*({_NUMBER}(?:e[+-]?\d+)?)\s*(degrees|deg|[hdms°'":]?)\s*([,;]?)\s*""", re.ASCII
)
_NAME = re.compile(
    r"J\s?(\d\d)(\d\d)(?:(\d\d(?:\.\d+)?)|(\.\d+))?([-+])(\d\d)(\d\d)(?:(\d\d(?:\.\d+)?)|(\.\d+))?"
    r"(?!\d)",
    re.ASCII | re.IGNORECASE,
)
_Field = tuple[str, float, str]


def _plain(text: str) -> str:
    return text[: MAX_TEXT + 1].translate(_TYPOGRAPHY).replace("''", '"').strip().lower()


def parse_angle(text: str | float) -> float:
    """Return an angle in degrees. ``2``, ``2deg``, ``120 arcmin`` and ``7200"`` are the same."""
    if hasattr(text, "unit"):
        quantity = cast("Any", text)
        is_angle = quantity.unit is not None and quantity.unit.physical_type == "angle"
        text = str(quantity.to_value("deg")) if is_angle else repr(quantity)
    match = _ANGLE.fullmatch(_plain(str(text))) if len(str(text)) <= MAX_TEXT else None
    if match and match[2] in _DEGREES_PER_UNIT:
        degrees = float(match[1]) * _DEGREES_PER_UNIT[match[2]]
        if math.isfinite(degrees):
            return degrees
    raise QueryError(
        f"{str(text)[:MAX_TEXT]!r} is not an angle. Write it like 0.5, 2arcmin or 30arcsec."
    )


def position_from_name(text: str) -> tuple[float, float] | None:
    """Return the position in an IAU name such as ``ILTJ133512.34+543210.9``, or None.

    The name may stand anywhere in the text, as in a file's stem.
    """
    match = _NAME.search(text.translate(_TYPOGRAPHY))
    if match is None:
        return None
    hours, minutes, seconds, tenths, sign, degrees, arcmin, arcsec, arc_tenths = match.groups("")
    ra = _sexagesimal([float(hours), float(minutes + tenths), float(seconds or 0)])
    dec = _sexagesimal([float(degrees), float(arcmin + arc_tenths), float(arcsec or 0)])
    if ra is None or dec is None or ra >= 24 or dec > 90:
        return None
    return ra * 15, -dec if sign == "-" else dec


def _sexagesimal(parts: list[float]) -> float | None:
    # Catalogues round 59.996 seconds up to 60.00, so 60 itself passes.
    if any(part > 60 for part in parts[1:]):
        return None
    return sum(part / 60**place for place, part in enumerate(parts))


def parse_position(text: str) -> tuple[float, float]:
    """Return (ra, dec) in degrees from decimal degrees, sexagesimal or an IAU name.

    A sexagesimal right ascension is in hours unless it is marked ``d`` or ``°``.

    Examples
    --------
    >>> parse_position("12:30:00 -00:30:00")
    (187.5, -0.5)
    """
    position = None
    if len(text) <= MAX_TEXT:
        position = position_from_name(text) or _from_fields(_plain(text).strip("()[] "))
    if position is None:
        raise QueryError(
            f"{text[:MAX_TEXT]!r} is not a position. "
            "Write RA and Dec like '187.5 -0.5' (degrees) or '12:30:00 -00:30:00'."
        )
    return _checked(*position)


def as_position(value: Any) -> tuple[float, float]:
    """Return (ra, dec) in degrees from text, a SkyCoord, or a pair of numbers, angles or text."""
    if isinstance(value, str):
        return parse_position(value)
    if hasattr(value, "icrs") and value.isscalar:
        return float(value.icrs.ra.deg), float(value.icrs.dec.deg)
    try:
        ra, dec = value
    except (TypeError, ValueError):
        raise QueryError(
            f"{value!r:.80} is not a position. Give (ra, dec) in degrees, or text."
        ) from None
    if isinstance(ra, str) or isinstance(dec, str):
        return parse_position(f"{ra}, {dec}")
    return _checked(parse_angle(ra), parse_angle(dec))


def _checked(ra_deg: float, dec_deg: float) -> tuple[float, float]:
    """Return a position with RA in [0, 360), or raise if it is not on the sky."""
    if not (-360 <= ra_deg <= 360 and -90 <= dec_deg <= 90):
        raise QueryError(
            f"RA {ra_deg:g}, Dec {dec_deg:g} is not on the sky. "
            "Give RA from 0 to 360 degrees, then Dec from -90 to 90."
        )
    return ra_deg % 360 % 360, dec_deg  # twice, because a tiny negative RA rounds up to 360


def _from_fields(text: str) -> tuple[float, float] | None:
    fields: list[_Field] = []
    starts = set()
    at = 0
    while at < len(text):
        match = _FIELD.match(text, at)
        if match is None or text[match.end() :][:1] == "." == match[0].rstrip("0123456789")[-1:]:
            return None
        sign, number, mark, comma = match.groups()
        if fields and (sign or mark[:1] in ("d", "°")):
            starts.add(len(fields))
        fields.append((sign, float(number), mark[:1]))
        if comma:
            starts.add(len(fields))
        at = match.end()
    if not starts:
        # Without a sign, a comma or a mark, Dec starts where the colons stop, or half way.
        open_ended = [place + 1 for place, field in enumerate(fields[:-1]) if field[2] != ":"]
        starts = set(open_ended) if len(open_ended) == 1 else {len(fields) // 2}
        if len(open_ended) != 1 and len(fields) % 2:
            return None
    split = starts.pop()
    if starts:
        return None
    ra, dec = _coordinate(fields[:split], is_ra=True), _coordinate(fields[split:], is_ra=False)
    return None if ra is None or dec is None else (ra, dec)


def _coordinate(fields: list[_Field], *, is_ra: bool) -> float | None:
    allowed = ("hd°:" if is_ra else "d°:", "m':", 's"')
    if not 1 <= len(fields) <= 3 or fields[-1][2] == ":":
        return None
    if any(field[2] not in marks for field, marks in zip(fields, allowed, strict=False)):
        return None
    if not all(field[1].is_integer() for field in fields[:-1]):
        return None
    value = _sexagesimal([field[1] for field in fields])
    if value is None:
        return None
    sign, _, mark = fields[0]
    if mark == "h" or (is_ra and len(fields) > 1 and mark in ("", ":")):
        value *= 15
    return -value if sign == "-" else value
