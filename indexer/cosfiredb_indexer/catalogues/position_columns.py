"""Which columns hold a catalogue's positions, in what form and frame."""

import re

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.frames import B1950, GALACTIC, Frame
from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.cells import matches
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.positions import IAU_NAME, Positions
from cosfiredb_indexer.catalogues.units import arcsec_per

Pair = tuple[int, int]
_GALACTIC_LONGITUDES = ("lon", *(pair[0] for pair in names.GALACTIC_PAIRS))


def find_positions(columns: Columns, id_place: int | None) -> Positions | None:
    """A pair of columns if there is one, or else the journals' seven, one of text, or a name."""
    options = columns.options
    frame = (
        {"b1950": B1950, "galactic": GALACTIC}.get(options.frame, Frame())
        if options.frame
        else None
    )
    likely = _likely_pair(columns, frame)
    ra = columns.choose("ra", likely and likely[0])
    dec = columns.choose("dec", likely and likely[1])
    if ra is not None and dec is not None:
        return _pair(columns, ra, dec, frame)
    if options.ra_column or options.dec_column:
        if ra is None and dec is None:
            return None
        raise InputError(f"{columns.name}: give both --ra-column and --dec-column.")
    if parts := _split_parts(columns):
        is_old = "1950" in columns.fields[parts[0]].description
        return Positions("split", parts, frame or (B1950 if is_old else Frame()))
    for place in columns.named(names.WHOLE_POSITIONS):
        whole = Positions("whole", (place,), frame or _stated_frame(columns, place))
        if np.isfinite(whole.read(columns.sample, ".")[0]).any():
            return whole
    for place in sorted(range(len(columns.fields)), key=lambda place: place != id_place):
        if columns.fields[place].kind == pa.string() and columns.keys[place] not in names.PATHS:
            named = matches(columns.sample[place], IAU_NAME)
            # The name of a field also holds a position, but the same one for many rows.
            if named.any() and (place == id_place or (named.all() and columns.varies(place))):
                return Positions("name", (place,), Frame())
    return None


def _split_parts(columns: Columns) -> tuple[int, ...]:
    parts = tuple(place for key in names.SPLIT_POSITION for place in columns.named([key])[:1])
    return parts if len(parts) == len(names.SPLIT_POSITION) else ()


def _is_sexagesimal(columns: Columns, place: int) -> bool:
    cells = columns.sample[place]
    return cells.type == pa.string() and bool(matches(cells, r"\d[:h ] ?\d").any())


def _likely_pair(columns: Columns, frame: Frame | None) -> Pair | None:
    def named(keys: tuple[tuple[str, ...], ...]) -> list[Pair]:
        pairs = [
            pair
            for lon, lat in keys
            for pair in zip(columns.named([lon]), columns.named([lat]), strict=False)
            if (arcsec_per(columns.unit(pair[0])) or 3600) >= 3600  # not an offset in arcsec
        ]
        # Decimal degrees are as a rule written with more digits than sexagesimal text.
        return sorted(pairs, key=lambda pair: _is_sexagesimal(columns, pair[0]))

    def declared(lon: str, lat: str, *more: str) -> list[Pair]:
        return list(zip(columns.with_ucd(lon, *more), columns.with_ucd(lat, *more), strict=False))

    old = named(names.B1950_PAIRS)
    galactic = named(names.GALACTIC_PAIRS) + declared("pos.galactic.lon", "pos.galactic.lat")
    if frame == GALACTIC or (columns.dialect and columns.dialect.name == "Aegean"):
        galactic += named((("lon", "lat"),))
    pairs = [
        *(galactic if frame == GALACTIC else old if frame == B1950 else []),
        *named(names.EQUATORIAL_PAIRS),
        *declared("pos.eq.ra", "pos.eq.dec", "meta.main"),
        *old,
        *declared("pos.eq.ra", "pos.eq.dec"),
        *([] if _split_parts(columns) else galactic),
    ]
    return pairs[0] if pairs else None


def _stated_frame(columns: Columns, ra: int) -> Frame:
    key, field = columns.keys[ra], columns.fields[ra]
    if key in _GALACTIC_LONGITUDES or "pos.galactic" in field.ucd:
        return GALACTIC
    if re.search("1950|2000|icrs", key):
        return B1950 if "1950" in key else Frame()
    stated = (frame for frame in (field.frame, columns.table.frame) if frame and frame != GALACTIC)
    return next(stated, Frame())


def _pair(columns: Columns, ra: int, dec: int, frame: Frame | None) -> Positions:
    frame = frame or _stated_frame(columns, ra)
    given = columns.options.ra_unit
    ra_unit = given or columns.unit(ra)
    ra_deg, dec_deg = ((arcsec_per(unit) or 3600) / 3600 for unit in (ra_unit, columns.unit(dec)))
    if given and ra_deg != 15:
        dec_deg = ra_deg
    # A file's "deg" over sexagesimal text is left from a conversion, and the text is in hours.
    in_degrees = frame == GALACTIC or re.match("(?i)d+:?m", ra_unit) or (given and ra_deg == 1)
    if not (in_degrees or given) and _is_sexagesimal(columns, ra):
        too_many = matches(columns.sample[ra], r"^0*(?:2[5-9]|[3-9]\d|[123]\d\d)[: ]")
        if too_many.sum() > max(1, len(too_many) / 2):
            raise InputError(
                f"{columns.name}: column {columns.label(ra)} has values over 24 hours. "
                "If they are degrees, minutes and seconds, pass --ra-unit deg."
            )
    return Positions("pair", (ra, dec), frame, (ra_deg, dec_deg), in_hours=not in_degrees)


def describe_positions(columns: Columns, positions: Positions) -> str:
    ra, frame = positions.places[0], positions.frame
    form = {"name": "IAU name", "split": "sexagesimal", "whole": "text"}.get(positions.form)
    if form is None and _is_sexagesimal(columns, ra):
        form = "sexagesimal"
    form = form or {1.0: "deg", 15.0: "hours"}.get(positions.degrees_per[0])
    form = form or columns.options.ra_unit or columns.unit(ra)
    system = "ICRS" if frame.is_icrs else f"{frame.name} {frame.equinox or ''}".strip()
    return f"{', '.join(map(columns.label, positions.places))} ({form}, {system})"
