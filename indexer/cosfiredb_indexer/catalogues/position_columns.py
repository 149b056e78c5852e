"""Which columns hold a catalogue's positions, in what form and frame."""

import re

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.sky.frames import B1950, GALACTIC, Frame
from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.cells import matches
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.crossmatch import choose_radio_position
from cosfiredb_indexer.catalogues.frames import CONVERTIBLE, describe_frame
from cosfiredb_indexer.catalogues.positions import IAU_NAME, Positions
from cosfiredb_indexer.catalogues.units import arcsec_per

Pair = tuple[int, int]
_GALACTIC_LONGITUDES = ("lon", *(pair[0] for pair in names.GALACTIC_PAIRS))
_FRAMES = {"icrs": Frame(), "j2000": Frame(), "b1950": B1950, "galactic": GALACTIC}


def find_positions(columns: Columns, id_place: int | None) -> Positions | None:
    """A pair of columns if there is one, or else the journals' parts, one of text, or a name."""
    options = columns.options
    frame = _FRAMES.get(options.frame or "")
    positions = _find(columns, id_place, frame)
    form = positions.form if positions else None
    if frame and (form is None or (form == "name" and not frame.is_icrs)):
        raise columns.refusal("frame", "it has no columns of coordinates")
    if options.ra_unit and form != "pair":
        raise columns.refusal("ra-unit", "it has no column of right ascension alone")
    if positions and positions.frame.name not in CONVERTIBLE:
        raise InputError(
            f"{columns.name}: column {columns.label(positions.indices[0])} is in the frame "
            f"{positions.frame.name!r}, which cannot be converted. Save its positions in ICRS."
        )
    return positions


def _find(columns: Columns, id_place: int | None, frame: Frame | None) -> Positions | None:
    options, pairs = columns.options, _likely_pairs(columns, frame)
    if options.ra_column or options.dec_column:
        ra, dec = columns.choose("ra", None), columns.choose("dec", None)
        if ra is None and dec is None:
            return None
        pairs = [pair for pair in pairs if ra in pair or dec in pair] or pairs
        ra = columns.choose("ra", pairs[0][0] if pairs else None)
        dec = columns.choose("dec", pairs[0][1] if pairs else None)
        if ra is None or dec is None or ra == dec:
            raise InputError(f"{columns.name}: give both --ra-column and --dec-column.")
        return _pair(columns, ra, dec, frame)
    if pairs:
        return choose_radio_position(columns, [_pair(columns, *pair, frame) for pair in pairs])
    if parts := _split_parts(columns):
        return Positions("split", parts, frame or _stated_frame(columns, parts[0]))
    for index in columns.named(names.WHOLE_POSITIONS):
        whole = Positions("whole", (index,), frame or _stated_frame(columns, index))
        if np.isfinite(whole.read(columns.sample, ".")[0]).any():
            return whole
    for index in sorted(range(len(columns.fields)), key=lambda index: index != id_place):
        if columns.fields[index].kind == pa.string() and columns.keys[index] not in names.PATHS:
            named = matches(columns.sample[index], IAU_NAME)
            # The name of a field also holds a position, but the same one for many rows.
            if named.any() and (index == id_place or (named.all() and columns.varies(index))):
                return Positions("name", (index,), Frame())
    return None


def _split_parts(columns: Columns) -> tuple[int, ...]:
    """Hours, minutes, seconds, degrees, minutes and seconds, and then the sign if it is apart."""
    indices = [columns.first(keys) for keys in names.SPLIT_POSITION]
    return () if None in indices[:6] else tuple(index for index in indices if index is not None)


def _likely_pairs(columns: Columns, frame: Frame | None) -> list[Pair]:
    """The pairs of the best kind that the table has."""

    def named(keys: tuple[tuple[str, ...], ...]) -> list[Pair]:
        pairs = [
            pair
            for lon, lat in keys
            for pair in zip(columns.named([lon]), columns.named([lat]), strict=False)
            if (arcsec_per(columns.unit(pair[0])) or 3600) >= 3600  # not an offset in arcsec
        ]
        main = columns.with_ucd("pos.eq.ra", "meta.main")
        # Decimal degrees are as a rule written with more digits than sexagesimal text.
        return sorted(
            pairs, key=lambda pair: (columns.is_sexagesimal(pair[0]), pair[0] not in main)
        )

    def declared(lon: str, lat: str, *more: str) -> list[Pair]:
        return list(zip(columns.with_ucd(lon, *more), columns.with_ucd(lat, *more), strict=False))

    old = named(names.B1950_PAIRS)
    galactic = named(names.GALACTIC_PAIRS) + declared("pos.galactic.lon", "pos.galactic.lat")
    if frame == GALACTIC or (columns.dialect and columns.dialect.name == "Aegean"):
        galactic += named((("lon", "lat"),))
    kinds = [
        list(zip(columns.with_role("ra"), columns.with_role("dec"), strict=False)),
        (galactic if frame == GALACTIC else old if frame == B1950 else [])[:1],
        named(names.EQUATORIAL_PAIRS),
        (declared("pos.eq.ra", "pos.eq.dec", "meta.main") + old)[:1],
        [] if _split_parts(columns) else (declared("pos.eq.ra", "pos.eq.dec") + galactic)[:1],
    ]
    return next(filter(None, kinds), [])


def _stated_frame(columns: Columns, ra: int) -> Frame:
    """From the column's own metadata, its name, its description, or else the table's metadata."""
    key, field, table = columns.keys[ra], columns.fields[ra], columns.table.frame
    if key in _GALACTIC_LONGITUDES or "pos.galactic" in field.ucd:
        return GALACTIC
    named = re.search(
        r"(?:ra|alpha|ascension|position|coord\w*)[bj]?(1950|2000|icrs)(?:deg)?$", key
    )
    said = (
        named[1]
        if named
        else " ".join(re.findall(r"(?i)\b(?:ICRS|J2000|B1950)|\(1950\b", field.description))
    )
    worded = (Frame() if re.search("(?i)2000|icrs", said) else B1950) if said else None
    if named and field.frame and worded and field.frame.is_icrs != worded.is_icrs:
        columns.messages.append(
            f"despite its name, column {columns.label(ra)} is declared to be in "
            f"{describe_frame(field.frame)}, and is read so. If that is wrong, pass --frame."
        )
    return field.frame or worded or (table if table and table != GALACTIC else Frame())


def _pair(columns: Columns, ra: int, dec: int, frame: Frame | None) -> Positions:
    frame = frame or _stated_frame(columns, ra)
    given = columns.options.ra_unit
    ra_unit = given or columns.unit(ra)
    ra_deg, dec_deg = ((arcsec_per(unit) or 3600) / 3600 for unit in (ra_unit, columns.unit(dec)))
    if given and ra_deg != 15:
        dec_deg = ra_deg
    if given and ra_deg not in (1, 15) and columns.is_sexagesimal(ra):
        raise columns.refusal("ra-unit", f"column {columns.label(ra)} is sexagesimal")
    # A file's "deg" over sexagesimal text is left from a conversion, and the text is in hours.
    in_degrees = frame == GALACTIC or re.match("(?i)d+:?m", ra_unit) or (given and ra_deg == 1)
    if not (in_degrees or given) and columns.is_sexagesimal(ra):
        too_many = matches(columns.sample[ra], r"^0*(?:2[5-9]|[3-9]\d|[123]\d\d)[: ]")
        if too_many.sum() > max(1, len(too_many) / 2):
            raise InputError(
                f"{columns.name}: column {columns.label(ra)} has values over 24 hours. "
                "If they are degrees, minutes and seconds, pass --ra-unit deg."
            )
    return Positions("pair", (ra, dec), frame, (ra_deg, dec_deg), in_hours=not in_degrees)


def describe_positions(columns: Columns, positions: Positions) -> str:
    ra = positions.indices[0]
    form = {"name": "IAU name", "split": "sexagesimal", "whole": "text"}.get(positions.form)
    if form is None and columns.is_sexagesimal(ra):
        form = "sexagesimal"
    form = form or {1.0: "deg", 15.0: "hours"}.get(positions.degrees_per[0])
    form = form or columns.options.ra_unit or columns.unit(ra)
    shown = ", ".join(map(columns.label, positions.indices))
    return f"{shown} ({form}, {describe_frame(positions.frame)})"
