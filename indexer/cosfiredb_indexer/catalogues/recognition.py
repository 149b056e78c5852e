"""Which columns hold the id, position, flux and size, and in what units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.frames import B1950, GALACTIC, Frame
from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.cells import matches, to_numbers, to_text
from cosfiredb_indexer.catalogues.dialects import Dialect, matching_dialects
from cosfiredb_indexer.catalogues.formats.raw import RawTable
from cosfiredb_indexer.catalogues.options import FRAMES, NO_COLUMN, CatalogueOptions
from cosfiredb_indexer.catalogues.positions import IAU_NAME, Positions
from cosfiredb_indexer.catalogues.units import arcsec_per, bare_unit, mjy_per

MEASURES = {"flux": "flux_mjy", "peak": "peak_mjy", "size": "size_arcsec"}
_NOT_THE_SOURCE = re.compile(
    r"(?i)^[edlsu]_|_e$|err|unc|sig|rms|noise|resid|isl|psf|beam(?!\W*$)|bmaj|limit|frac|ratio|pol"
)
_SEMI_AXIS = re.compile(r"(?i)semi[-_ ]?maj|^smaj")


@dataclass
class Recognised:
    """What was understood of a catalogue.

    Attributes
    ----------
    rows
        How many there are, where the format says so before they are read.
    columns
        For each of our columns that is filled, where it comes from.
    messages
        What the user should be told. Reading the rows may add more.
    local_ids
        Whether the ids are counters, which another catalogue is likely to use as well.
    """

    format: str
    rows: int | None
    dialect: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    has_positions: bool = False
    has_paths: bool = False
    has_labels: bool = False
    local_ids: bool = False

    def lines(self) -> list[str]:
        """The format and the columns, for a person to check."""
        about = [self.format, self.dialect and f"{self.dialect} columns"]
        about.append(None if self.rows is None else f"{self.rows:,} rows")
        described = {"format": ", ".join(filter(None, about))} | self.columns
        return [f"{name:<12} {text}" for name, text in described.items()]


@dataclass(frozen=True)
class Roles:
    """The places of the columns that we use. A measure is the first of its columns with a value."""

    id: int | None
    positions: Positions | None
    measures: dict[str, list[tuple[int, float]]]  # place, and the factor to our unit
    path: int | None
    label: int | None


class Recogniser:
    """Works from the options, the columns' names, units and UCDs, and the first rows."""

    def __init__(
        self, name: str, table: RawTable, sample: list[pa.Array], options: CatalogueOptions
    ) -> None:
        self._name, self._table, self._sample, self._options = name, table, sample, options
        self._fields = table.fields
        self._keys = [names.name_key(column.name) for column in table.fields]
        self._dialect = self._find_dialect()
        self.recognised = Recognised(
            table.format, table.rows, self._dialect.name if self._dialect else None
        )

    def roles(self) -> Roles:
        found = self.recognised
        id_place = self._choose("id", self._likely_id())
        path = self._choose("path", self._first(["path"]))
        positions = self._positions(id_place)
        if positions is None and path is None and self._options.path_column is None:
            path = self._first(names.PATHS)
        if positions is None and path is None:
            raise InputError(
                f"{self._name} has no position columns that can be recognised among "
                f"{self._listing()}. Name them with --ra-column and --dec-column."
            )
        label = self._choose("label", self._first(["label"]))
        made = f"made from the {'position' if path is None else 'path'}"
        found.columns["id"] = made if id_place is None else self._label(id_place)
        if positions:
            found.columns["ra, dec"] = self._describe(positions)
        measures = {ours: self._measure(role) for role, ours in MEASURES.items()}
        for ours, place in (("path", path), ("label", label)):
            if place is not None:
                found.columns[ours] = self._label(place)
        found.has_positions = positions is not None
        found.has_paths, found.has_labels = path is not None, label is not None
        if id_place is not None:
            ids = to_text(self._sample[id_place]).drop_null()
            found.local_ids = bool(len(ids) and matches(ids, r"^\(?\d{1,9}(?:,\d+\))?$").all())
        return Roles(id_place, positions, measures, path, label)

    def _label(self, place: int) -> str:
        return repr(self._fields[place].name)[1:-1]  # with any control characters escaped

    def _listing(self) -> str:
        shown = [self._label(place)[:40] for place in range(min(len(self._fields), 15))]
        return ", ".join(shown + ["..."] * (len(self._fields) > 15))

    def _places(self, key: str) -> list[int]:
        return [place for place, ours in enumerate(self._keys) if ours == key]

    def _first(self, keys: Iterable[str]) -> int | None:
        return next((place for key in keys if key for place in self._places(key)), None)

    def _with_ucd(self, *words: str) -> list[int]:
        return [
            place
            for place, column in enumerate(self._fields)
            if {*words} <= (ucd := {*column.ucd.lower().split(";")}) and "stat.error" not in ucd
        ]

    def _choose(self, role: str, likely: int | None) -> int | None:
        """The column that an option names, or else the likely one."""
        wanted: str | None = getattr(self._options, f"{role}_column")
        if wanted is None:
            return likely
        for spell in (str, str.lower, lambda name: re.sub(r"[\W_]", "", name.lower())):
            for place, column in enumerate(self._fields):
                if spell(column.name) == spell(wanted):
                    return place
        if wanted.lower() == NO_COLUMN:
            return None
        raise InputError(
            f"{self._name} has no column {wanted!r} for --{role}-column. It has: {self._listing()}."
        )

    def _find_dialect(self) -> Dialect | None:
        for dialect in matching_dialects(set(self._keys), self._table.preamble):
            place = self._first([dialect.size_key, *names.SIZES])
            if place is None:
                return dialect
            sizes = to_numbers(self._sample[place], self._table.decimal)
            sizes = sizes[sizes > 0]
            if not len(sizes) or dialect.fits_size(float(np.median(sizes))):
                return dialect
        return None

    def _likely_id(self) -> int | None:
        keys = ["id", self._dialect.id_key if self._dialect else ""]
        declared = self._with_ucd("meta.id", "meta.main")
        # Aegean's `source` counts components within an island.
        usual = [key for key in names.IDS if key != "source" or "island" not in self._keys]
        places = (self._first(keys), *declared[:1], self._first(usual))
        return next((place for place in places if place is not None), None)

    def _unit(self, place: int) -> str:
        column = self._fields[place]
        return bare_unit(column.unit) or names.split_name(column.name)[1]

    def _positions(self, id_place: int | None) -> Positions | None:
        options = self._options
        frame = FRAMES[options.frame] if options.frame else None
        likely = self._likely_pair(frame)
        ra = self._choose("ra", likely and likely[0])
        dec = self._choose("dec", likely and likely[1])
        if ra is not None and dec is not None:
            return self._pair(ra, dec, frame)
        if options.ra_column or options.dec_column:
            if ra is None and dec is None:
                return None
            raise InputError(f"{self._name}: give both --ra-column and --dec-column.")
        parts = [place for key in names.SPLIT_POSITION for place in self._places(key)[:1]]
        if len(parts) == len(names.SPLIT_POSITION):
            is_old = "1950" in self._fields[parts[0]].description
            return Positions("split", tuple(parts), frame or (B1950 if is_old else Frame()))
        if (whole := self._first(names.WHOLE_POSITIONS)) is not None:
            ra_deg, _ = Positions("whole", (whole,), Frame()).read(self._sample, ".")
            if np.isfinite(ra_deg).any():
                return Positions("whole", (whole,), frame or Frame())
        for place in [*([] if id_place is None else [id_place]), *range(len(self._fields))]:
            if self._fields[place].kind == pa.string() and self._keys[place] not in names.PATHS:
                named = matches(to_text(self._sample[place]), IAU_NAME)
                is_id = place == id_place or len(self._fields) == 1
                if (named.any() and is_id) or (len(named) and named.all() and self._varies(place)):
                    return Positions("name", (place,), Frame())
        return None

    def _varies(self, place: int) -> bool:
        """A field's or pointing's name also holds a position, but the same one for many rows."""
        return 2 * len(self._sample[place].unique()) > len(self._sample[place])

    def _likely_pair(self, frame: Frame | None) -> tuple[int, int] | None:
        def named(*groups: tuple[tuple[str, ...], ...]) -> list[tuple[int, int]]:
            pairs = [
                pair
                for lon, lat in sum(groups, ())
                for pair in zip(self._places(lon), self._places(lat), strict=False)
            ]
            # Decimal degrees are as a rule written with more digits than sexagesimal text.
            return sorted(pairs, key=lambda pair: self._is_sexagesimal(pair[0]))

        def declared(lon: str, lat: str, *more: str) -> list[tuple[int, int]]:
            return list(zip(self._with_ucd(lon, *more), self._with_ucd(lat, *more), strict=False))

        galactic = named(names.GALACTIC_PAIRS) + declared("pos.galactic.lon", "pos.galactic.lat")
        if frame == GALACTIC or (self._dialect and self._dialect.name == "Aegean"):
            galactic += named((("lon", "lat"),))
        pairs = [
            *(
                galactic
                if frame == GALACTIC
                else named(names.B1950_PAIRS)
                if frame == B1950
                else []
            ),
            *named(names.EQUATORIAL_PAIRS[:1], names.J2000_PAIRS, names.EQUATORIAL_PAIRS[1:]),
            *declared("pos.eq.ra", "pos.eq.dec", "meta.main"),
            *named(names.B1950_PAIRS),
            *declared("pos.eq.ra", "pos.eq.dec"),
            *([] if {*names.SPLIT_POSITION} <= {*self._keys} else galactic),
        ]
        return pairs[0] if pairs else None

    def _is_sexagesimal(self, place: int) -> bool:
        cells = self._sample[place]
        return cells.type == pa.string() and bool(matches(cells, r"\d[:h ]\d").any())

    def _pair(self, ra: int, dec: int, frame: Frame | None) -> Positions:
        key, column = self._keys[ra], self._fields[ra]
        is_galactic = key in ("lon", *(pair[0] for pair in names.GALACTIC_PAIRS))
        if frame is None and (is_galactic or "pos.galactic" in column.ucd):
            frame = GALACTIC
        elif frame is None and re.search("1950|2000|icrs", key):
            frame = B1950 if "1950" in key else Frame()
        stated = next((f for f in (column.frame, self._table.frame) if f and f != GALACTIC), None)
        frame = frame or stated or Frame()

        given = self._options.ra_unit
        units = [given or self._unit(ra), self._unit(dec)]
        arcsec = [arcsec_per(unit) or 3600.0 for unit in units]
        if given and arcsec[0] != arcsec_per("hour"):
            arcsec[1] = arcsec[0]
        in_degrees = frame == GALACTIC or re.match("(?i)d+:?m", units[0]) or given == "deg"
        return Positions(
            "pair", (ra, dec), frame, (arcsec[0] / 3600, arcsec[1] / 3600), not in_degrees
        )

    def _describe(self, positions: Positions) -> str:
        text = ", ".join(self._label(place) for place in positions.places)
        how = {"name": "IAU name", "split": "sexagesimal", "whole": "text"}.get(positions.form)
        ra, frame = positions.places[0], positions.frame
        if how is None and self._is_sexagesimal(ra):
            how = "sexagesimal"
        how = how or ("deg" if positions.degrees_per[0] == 1 else self._options.ra_unit)
        system = "ICRS" if frame.is_icrs else f"{frame.name} {frame.equinox or ''}".strip()
        return f"{text} ({how or self._unit(ra)}, {system})"

    def _likely_measure(self, role: str) -> list[int]:
        if role == "size":
            own = self._first([self._dialect.size_key if self._dialect else "", *names.SIZES])
            if own is not None and self._keys[own] == "size" and self._unit(own):
                return [own]
            places = [p for p in (self._first(names.COMPOSITE_SIZES), own) if p is not None]
        else:
            ours = [p for p, column in enumerate(self._fields) if column.name == MEASURES[role]]
            usual = self._first(names.FLUXES if role == "flux" else names.PEAKS)
            places = ours[:1] or ([] if usual is None else [usual])
        if places:
            return places
        # Under an unusual name, a column is taken only if it alone has the right unit and sense.
        for place, column in enumerate(self._fields):
            unit, about = self._unit(place), f"{column.name} {column.description}"
            if _NOT_THE_SOURCE.search(column.name) or "stat.error" in column.ucd:
                continue
            if role == "size":
                if arcsec_per(unit) and re.search(r"(?i)size|maj|extent", about):
                    places.append(place)
            elif mjy_per(unit):
                is_peak = bool(re.search("(?i)peak|beam|bm", f"{about} {unit}"))
                places += [place] * (is_peak == (role == "peak"))
        if len(places) > 1:
            self._tell(
                f"several columns may hold the {role} ({', '.join(map(self._label, places[:4]))}), "
                f"so {MEASURES[role]} is left empty. Choose one with --{role}-column."
            )
        return places if len(places) == 1 else []

    def _measure(self, role: str) -> list[tuple[int, float]]:
        ours, options, dialect = MEASURES[role], self._options, self._dialect
        named = self._choose(role, None)
        is_named = getattr(options, f"{role}_column") is not None
        places = ([] if named is None else [named]) if is_named else self._likely_measure(role)
        used, notes = [], []
        for place in places:
            key, column = self._keys[place], self._fields[place]
            unit = getattr(options, f"{role}_unit") or self._unit(place)
            unit = unit or (options.flux_unit if role == "peak" else "")
            note = unit
            if not unit and dialect and key in dialect.columns.split():
                unit = dialect.size_unit if role == "size" else dialect.flux_unit
                note = f"{unit}, by {dialect.name}'s convention"
            factor = (arcsec_per if role == "size" else mjy_per)(unit or "")
            if factor is None:
                usual = "arcsec or deg" if role == "size" else "mJy or Jy"
                cause = f"is in {unit!r}, which cannot be converted" if unit else "has no unit"
                self._tell(
                    f"column {column.name!r} {cause}, so it is not used for {ours}. Give its unit "
                    f"with --{role}-unit, such as {usual}."
                )
                continue
            is_semi = _SEMI_AXIS.search(column.name) or _SEMI_AXIS.search(column.description)
            if role == "size" and is_semi and not (dialect and key in dialect.columns.split()):
                factor, note = 2 * factor, f"{note}, doubled from a semi-axis"
            used.append((place, factor))
            notes.append(f"{self._label(place)} ({note})")
        if used:
            self.recognised.columns[ours] = ", or else ".join(notes)
        return used

    def _tell(self, message: str) -> None:
        self.recognised.messages.append(f"{self._name}: {message}")
