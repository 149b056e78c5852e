"""Which columns hold a catalogue's flux, peak and size, and in what units. None is guessed."""

import re
from dataclasses import dataclass

from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.units import arcsec_per, mjy_per

MEASURES = {"flux": "flux_mjy", "peak": "peak_mjy", "size": "size_arcsec"}
_NOT_THE_SOURCE = re.compile(
    r"(?i)^[edlu]_|_e$|err|unc|sig|rms|noise|resid|isl|psf|^beam|bmaj|limit|frac|ratio"
    r"|pol|pix|_px|back|bkg|flag|log|^lg|^d_?[sf](?![a-z])|delta|(?<!arc)min|thresh|host|opt"
    r"|beam[-_ ]?(?:size|maj)|^w[1-4]"
)
_SEMI_AXIS = re.compile(r"(?i)semi[-_ ]?maj|^smaj")


@dataclass(frozen=True)
class Measure:
    """A column, and the factor that takes it to our unit."""

    place: int
    factor: float
    description: str


def find_measures(columns: Columns, role: str, messages: list[str]) -> list[Measure]:
    """The columns for flux, peak or size. Each row takes the first of them that has a value."""
    if getattr(columns.options, f"{role}_column") is not None:
        named = columns.choose(role, None)
        places = [] if named is None else [named]
    else:
        places = _usual_columns(columns, role) or _unusual_columns(columns, role, messages)
    found = []
    for place in places:
        if measure := _measure(columns, role, place):
            found.append(measure)
            continue
        unit = columns.unit(place)
        cause = f"is in {unit!r}, which cannot be converted" if unit else "has no unit"
        usual = "arcsec or deg" if role == "size" else "mJy or Jy"
        messages.append(
            f"column {columns.label(place)} {cause}, so it is not used for {MEASURES[role]}. "
            f"Give its unit with --{role}-unit, such as {usual}."
        )
    return found


def _measure(columns: Columns, role: str, place: int) -> Measure | None:
    options, dialect, field = columns.options, columns.dialect, columns.fields[place]
    is_conventional = dialect is not None and columns.keys[place] in dialect.columns.split()
    unit = getattr(options, f"{role}_unit") or columns.unit(place)
    note = unit = unit or (role == "peak" and options.flux_unit) or ""
    if not unit and dialect and is_conventional:
        unit = dialect.size_unit if role == "size" else dialect.flux_unit
        note = f"{unit}, by {dialect.name}'s convention"
    factor = (arcsec_per if role == "size" else mjy_per)(unit)
    if factor is None:
        return None
    is_semi = _SEMI_AXIS.search(field.name) or _SEMI_AXIS.search(field.description)
    if role == "size" and is_semi and not is_conventional:
        factor, note = 2 * factor, f"{note}, doubled from a semi-axis"
    return Measure(place, factor, f"{columns.label(place)} ({note})")


def _usual_columns(columns: Columns, role: str) -> list[int]:
    def best(*keys: str) -> list[int]:
        places = columns.named(keys)
        return sorted(places, key=lambda place: _measure(columns, role, place) is None)[:1]

    ours = [at for at, field in enumerate(columns.fields) if field.name.lower() == MEASURES[role]]
    if ours:
        return ours[:1]
    if role != "size":
        return best(*(names.FLUXES if role == "flux" else names.PEAKS))
    own_key = columns.dialect.size_key if columns.dialect else ""
    return best(*names.COMPOSITE_SIZES) + best(own_key, *names.SIZES)


def _unusual_columns(columns: Columns, role: str, messages: list[str]) -> list[int]:
    """Under an unusual name, a column is taken only if it alone has the right unit and sense."""
    places, without_unit = [], []
    for place, field in enumerate(columns.fields):
        if _NOT_THE_SOURCE.search(field.name) or "stat.error" in field.ucd:
            continue
        unit = columns.unit(place)
        about = f"{field.name} {field.description} {unit}".lower()
        if role == "size":
            has_unit, has_name = arcsec_per(unit), re.search("size|maj", columns.keys[place])
            has_sense = bool(re.search("size|maj|extent", about))
        else:
            has_unit, has_name = mjy_per(unit), re.search("flux", columns.keys[place])
            has_sense = bool(re.search("peak|beam|/bm", about)) == (role == "peak")
        if has_sense and has_unit:
            places.append(place)
        elif has_sense and has_name:
            without_unit.append(place)
    if len(places) == 1:
        messages.append(
            f"{MEASURES[role]} is taken from {columns.label(places[0])}, the only column with such "
            f"a unit. If that is wrong, name another, or none, with --{role}-column."
        )
        return places
    if doubtful := places or without_unit:
        messages.append(
            f"the {role} may be in {' or '.join(map(columns.label, doubtful[:4]))}, but "
            f"{MEASURES[role]} is left empty. Name the column with --{role}-column"
            + ("." if places else f", and its unit with --{role}-unit.")
        )
    return []
