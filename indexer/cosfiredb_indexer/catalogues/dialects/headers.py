"""The headers of text tables that a known program wrote. Add a reader to `_READERS` for another."""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.dialects.sky_models import makesourcedb, tigger_text
from cosfiredb_indexer.catalogues.frames import named_frame
from cosfiredb_indexer.catalogues.readers.astropy_header import describe_columns
from cosfiredb_indexer.catalogues.readers.layout import (
    SEPARATORS,
    SPACES,
    Layout,
    find_layout,
    is_content,
    split_line,
)
from cosfiredb_indexer.catalogues.readers.raw import RawField, Span, find
from cosfiredb_indexer.catalogues.units import bare_unit

# Aegean's screen output has six columns headed "err", and two each headed "RA" and "DEC".
_AEGEAN = re.compile(r"#\s*isle?,src\s+bkg\s+rms\s", re.IGNORECASE)
_AEGEAN_NAMES = (
    "id background local_rms ra_str dec_str ra err_ra dec err_dec peak_flux err_peak_flux "
    "int_flux err_int_flux a err_a b err_b pa err_pa flags"
)


def _aegean(lines: list[str], name: str) -> Layout | None:
    at = next((n for n, line in enumerate(lines) if _AEGEAN.match(line)), None)
    return None if at is None else Layout(SPACES, [*map(RawField, _AEGEAN_NAMES.split())], at + 2)


def _ecsv(lines: list[str], name: str) -> Layout | None:
    if not lines[0].startswith("# %ECSV"):
        return None
    at = next((n for n, line in enumerate(lines) if line.strip() and line[0] != "#"), len(lines))
    description = "\n".join(line[2:] for line in lines[1:at] if not line.startswith("##"))
    fields, separator = describe_columns(name, description)
    names = split_line("".join(lines[at : at + 1]), separator) if separator in SEPARATORS else []
    if not any(names) or [n.lower() for n in names] != [f.name.strip().lower() for f in fields]:
        raise InputError(
            f"{name}: the names on line {at + 1} are not those of its ECSV header. "
            "Make them agree, or remove the header."
        )
    return Layout(separator, fields, at + 1, "ECSV")


_READERS = (_ecsv, _aegean, makesourcedb, tigger_text)


def read_header(lines: list[str], name: str, hints: Collection[str] = ()) -> Layout:
    """The layout that a program's own header gives, or else that of a line of names."""
    for reader in _READERS:
        if layout := reader(lines, name):
            return layout
    layout = find_layout(lines, name, hints)
    above = "\n".join(lines[: layout.first_line])
    # VizieR describes each column. Its square brackets mean a logarithm, and others' mean nothing.
    described = re.findall(r"(?m)^#Column\t(.*?)\t.*?\t([^\t\n]*)(?:\t\[ucd=(.*)\])?", above)
    notes = {column: {"description": text.strip(), "ucd": ucd} for column, text, ucd in described}
    fields = [
        replace(field, **(notes.get(field.name) or {"unit": bare_unit(field.unit) or field.unit}))
        for field in layout.fields
    ]
    equinox = re.search(r"(?m)^# Equinox *: *(\S+)", above)  # PyBDSF's
    frame = named_frame("", equinox[1] if equinox else "")
    title = re.search(r"(?m)^#Name: *(.+)\n#Title.*\n#Column", above)
    return replace(layout, fields=fields, name=title[1] if title else "", frame=frame)


def vizier_sections(file: InputFile, lines: list[str]) -> tuple[list[Span], bool]:
    """The parts of a VizieR download that may each hold a table, and whether rows were left out."""
    above = itertools.takewhile(lambda line: not is_content(line), lines)
    if not any(line.startswith("#Table\t") for line in above):
        return [], False
    starts = [0]
    while found := find(file, rb"\n#(?:Table\t|RESOURCE=)", starts[-1]):
        starts.append(found[0] + 1)
    cut = find(file, rb"\n#INFO\s+(?:QUERY_STATUS=OVERFLOW|Warning=truncated)", 0)
    return list(itertools.pairwise([*starts, file.size()])), cut is not None
