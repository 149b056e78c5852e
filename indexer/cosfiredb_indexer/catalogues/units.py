"""Units of flux and angle, in the spellings that catalogues use.

astropy's parsers each accept one standard. Catalogues mix them all, and add JY/BEAM and DEGREES.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

_MJY_PER = {
    name: mjy
    for names, mjy in (
        ("jy jansky janskys janskies", 1e3),
        ("mjy millijy millijansky", 1.0),
        ("ujy µjy μjy mujy microjy microjansky", 1e-3),
        ("njy", 1e-6),
        ("kjy", 1e6),
    )
    for name in names.split()
}
_ARCSEC_PER = {
    name: arcsec
    for names, arcsec in (
        ("deg degs degree degrees °", 3600.0),
        ("arcmin arcmins arcminute arcminutes amin ' ′", 60.0),
        ("arcsec arcsecs arcsecond arcseconds asec '' \" ″", 1.0),
        ("mas", 1e-3),
        ("rad radian radians", 3600 * 180 / math.pi),
        ("h hr hrs hour hours hourangle", 15 * 3600.0),
    )
    for name in names.split()
}
_PER_BEAM = re.compile(
    r"(?i)\.?beam(?:\*\*|\^)?\(?-1\)?\.?|(?:/|_?per_?|_|(?<=jy))(?:beam|bm)|(?:/|(?<=jy))b$"
)
_POWER = re.compile(r"(?:1e|10\*\*|10\^|10(?=[+-]))\(?([+-]?[0-9]{1,2})\)?[.*]?")
_LOGARITHM = re.compile(r"(?i)(log10|log|lg|dex|ln|mag|db) ?[(\[ ](.+?)[)\]]?")
_BASES = {"ln": math.e, "mag": 10**-0.4, "db": 10**0.1}
_AB_ZERO_MJY = 10 ** (16.4 / 2.5)
_OTHER_UNITS = re.compile(
    r"[hd]+:?m+:?s+(\.s+)?|[kmg]?hz|k?m/s|[km]?pc|mag|pix(el)?s?|j2000|icrs|%|k|s|w/hz",
    re.IGNORECASE,
)


def bare_unit(text: str) -> str:
    """A unit without its brackets or quotes; empty where a dash stands for none."""
    text = text.strip()
    if len(text) > 2 and text[0] + text[-1] in ("[]", "()", '""', "{}"):
        text = text[1:-1].strip()
    return text if text.strip("-") else ""


def _scaled(unit: str, known: dict[str, float]) -> float | None:
    power = _POWER.match(unit)
    value = known.get(unit[power.end() if power else 0 :].lower())
    return value and value * 10.0 ** (int(power[1]) if power else 0)


def mjy_per(unit: str) -> float | None:
    """The mJy (or mJy/beam) in a unit, or None if it is no flux density."""
    unit = _PER_BEAM.sub("", bare_unit(unit).replace(" ", ""))
    # MJY is how an upper-case header writes mJy. MJy may be that, or a billion times more.
    return None if unit == "MJy" else _scaled(unit, _MJY_PER)


def arcsec_per(unit: str) -> float | None:
    """The arcsec in a unit, or None if it is no angle."""
    return _scaled(bare_unit(unit).replace(" ", ""), _ARCSEC_PER)


def is_per_beam(unit: str) -> bool:
    return _PER_BEAM.search(bare_unit(unit).replace(" ", "")) is not None


class Scale(NamedTuple):
    """How a value becomes mJy or arcsec: `factor * value`, or `factor * base**value`."""

    factor: float
    base: float | None = None


def scale_of(unit: str, per: Callable[[str], float | None]) -> Scale | None:
    """The scale of a plain or logarithmic unit, by `mjy_per` or `arcsec_per`."""
    unit, base = bare_unit(unit), None
    if re.fullmatch(r"(?i)ab ?mag|mag ?\(?ab\)?", unit):
        return Scale(_AB_ZERO_MJY, _BASES["mag"]) if per is mjy_per else None
    if found := _LOGARITHM.fullmatch(unit):
        unit, base = found[2], _BASES.get(found[1].lower(), 10.0)
    return Scale(factor, base) if (factor := per(unit)) else None


def is_unit(text: str) -> bool:
    is_known = scale_of(text, mjy_per) or scale_of(text, arcsec_per)
    return bool(is_known or _OTHER_UNITS.fullmatch(bare_unit(text)))
