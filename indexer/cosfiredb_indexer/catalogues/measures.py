"""Which columns hold a catalogue's flux, peak and size, and in what units. None is guessed."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.cells import Numbers, as_written, to_numbers
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.units import Scale, arcsec_per, is_per_beam, mjy_per, scale_of

MEASURES = {"flux": "flux_mjy", "peak": "peak_mjy", "size": "size_arcsec"}
_NOT_THE_SOURCE = re.compile(
    r"(?i)^[edlu]_|_e$|err|unc|sig|rms|noise|resid|isl|psf|^beam|bmaj|limit|frac|ratio"
    r"|pol|pix|_px|back|bkg|flag|^d_?[sf](?![a-z])|delta|(?<!arc)min|thresh|host|opt"
    r"|beam[-_ ]?(?:size|maj)|^w[1-4]"
)
_SEMI_AXIS = re.compile(r"(?i)semi[-_ ]?maj|^smaj")
_GLEAM_AXIS = re.compile(r"a(?:wide|\d{3})")  # described as a semi-axis, but the full width
_LOGARITHM = re.compile(r"(?i)log|^lg(?!z)")
_FILL_VALUES = (-99.0, -999.0, -9999.0, -99999.0, -99.99, -999.9, -999.99, -9999.9, 999999.0)
_LARGEST = 1e19  # NumPy's 1e20, and all else beyond this, stands for no value


@dataclass(frozen=True)
class Measure:
    """A column, and the scale that takes it to our unit."""

    index: int
    scale: Scale
    description: str

    def read(self, cells: pa.Array, decimal: str) -> tuple[Numbers, Numbers]:
        """The numbers as they are written, and in our unit with NaN for a fill value."""
        written = to_numbers(cells, decimal, either_mark=True)
        if cells.type == pa.float32():
            written = as_written(written, np.float32)
        factor, base = self.scale
        with np.errstate(over="ignore"):
            values = factor * (base**written if base else written)
        values = values if factor == 1 else as_written(values, np.float64)
        absent = np.isin(written, _FILL_VALUES) | (np.fmax(abs(written), abs(values)) >= _LARGEST)
        return written, np.where(absent, np.nan, values)


def find_measures(columns: Columns, role: str) -> list[Measure]:
    """The columns for flux, peak or size. Only a size may have two, of which the larger counts."""
    is_named = getattr(columns.options, f"{role}_column") is not None
    if is_named:
        named = columns.choose(role, None)
        indices = [] if named is None else [named]
    else:
        indices = _usual_columns(columns, role) or _unusual_columns(columns, role)
    found = []
    for index in indices:
        if measure := _measure(columns, role, index):
            found.append(measure)
            continue
        unit = columns.unit(index)
        cause = f"is in {unit!r}, which cannot be converted" if unit else "has no unit"
        cause = f"column {columns.label(index)} {cause}"
        usual = "arcsec or deg" if role == "size" else "mJy or Jy"
        remedy = f"Give its unit with --{role}-unit, such as {usual}"
        if is_named:
            raise columns.refusal(f"{role}-column", cause, remedy)
        columns.messages.append(f"{cause}, so it is not used for {MEASURES[role]}. {remedy}.")
    return found


def check_units_apply(columns: Columns, measures: dict[str, list[Measure]]) -> None:
    """Raise if a unit was given for a column that is not there."""
    options = columns.options
    serves_peak = not options.peak_unit and any(
        not columns.unit(m.index) for m in measures["peak_mjy"]
    )
    for role, ours in MEASURES.items():
        if getattr(options, f"{role}_unit") and not (
            measures[ours] or (role == "flux" and serves_peak)
        ):
            cause = f"no {role} column is recognised among {columns.listing()}"
            raise columns.refusal(f"{role}-unit", cause, f"Name it with --{role}-column")


def _measure(columns: Columns, role: str, index: int) -> Measure | None:
    options, dialect, field = columns.options, columns.dialect, columns.fields[index]
    is_conventional = dialect is not None and columns.keys[index] in dialect.columns.split()
    given = getattr(options, f"{role}_unit")
    note = unit = given or columns.unit(index) or (role == "peak" and options.flux_unit) or ""
    if not unit and dialect and is_conventional:
        unit = dialect.size_unit if role == "size" else dialect.flux_unit
        note = f"{unit}, by {dialect.name}'s convention"
    scale = scale_of(unit, arcsec_per if role == "size" else mjy_per)
    if scale is None:
        return None
    if not (scale.base or given) and _LOGARITHM.match(field.name):
        scale = Scale(scale.factor, 10.0)
    if scale.base:
        note = f"{note}, converted from a logarithm"
    is_semi = _SEMI_AXIS.search(field.name) or _SEMI_AXIS.search(field.description)
    is_full = is_conventional or _GLEAM_AXIS.fullmatch(columns.keys[index])
    if role == "size" and is_semi and not is_full:
        scale, note = Scale(2 * scale.factor, scale.base), f"{note}, doubled from a semi-axis"
    return Measure(index, scale, f"{columns.label(index)} ({note})")


def _usual_columns(columns: Columns, role: str) -> list[int]:
    def best(*keys: str) -> list[int]:
        indices = columns.named(keys)
        return sorted(indices, key=lambda index: _measure(columns, role, index) is None)[:1]

    ours = [at for at, field in enumerate(columns.fields) if field.name.lower() == MEASURES[role]]
    if defined := ours + columns.with_role(role):
        return defined[:1]
    if role != "size":
        return best(*(names.FLUXES if role == "flux" else names.PEAKS))
    own_key = columns.dialect.size_key if columns.dialect else ""
    return best(*names.COMPOSITE_SIZES) + best(own_key, *names.SIZES)


def _unusual_columns(columns: Columns, role: str) -> list[int]:
    """Under an unusual name, a column is taken only if it alone has the right unit and sense."""
    indices, without_unit = [], []
    for index, field in enumerate(columns.fields):
        if _NOT_THE_SOURCE.search(field.name) or re.search(r"stat\.(error|min)|instr", field.ucd):
            continue
        unit, about = columns.unit(index), f"{field.name} {field.description} {field.ucd}".lower()
        has_unit = scale_of(unit, arcsec_per if role == "size" else mjy_per)
        is_logarithm = bool(has_unit and has_unit.base)
        if "mag" in unit.lower() or (_LOGARITHM.search(field.name) and not is_logarithm):
            continue
        if role == "size":
            has_name = re.search("size|maj", columns.keys[index])
            has_sense = bool(re.search("size|maj|extent", about)) and "minor" not in about
        else:
            has_name = re.search("flux", columns.keys[index])
            is_peak = is_per_beam(unit) or re.search(r"peak|(per|/) ?beam|stat\.max", about)
            has_sense = bool(is_peak) == (role == "peak")
        if has_sense and has_unit:
            indices.append(index)
        elif has_sense and has_name:
            without_unit.append(index)
    if len(indices) == 1:
        columns.messages.append(
            f"{MEASURES[role]} is taken from {columns.label(indices[0])}, the only column with "
            f"such a unit. If that is wrong, name another, or none, with --{role}-column."
        )
        return indices
    if doubtful := indices or without_unit:
        columns.messages.append(
            f"the {role} may be in {' or '.join(map(columns.label, doubtful[:4]))}, but "
            f"{MEASURES[role]} is left empty. Name the column with --{role}-column"
            + ("." if indices else f", and its unit with --{role}-unit.")
        )
    return []
