"""Sky models: makesourcedb's format, which WSClean, LSMTool and PyBDSF write, and Tigger's two."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import pyarrow as pa

from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import widen_type
from cosfiredb_indexer.catalogues.readers.layout import SPACES, Layout, is_content
from cosfiredb_indexer.catalogues.readers.published import whole_text
from cosfiredb_indexer.catalogues.readers.raw import (
    Batch,
    RawField,
    RawTable,
    check_column_count,
    from_lists,
)

_FORMAT = re.compile(r"(?i)[#\s]*(?:format\s*=\s*(.*)|\((.*)\)\s*=\s*format\s*)")
_MODEL_COLUMNS = re.compile(r"(?i)(?=.*\bra[hd]?\b).*\b(?:i|type)\b")
_PIECE = r"""(?:\[[^\[\]]*\]|'[^']*'|"[^"]*"|[^,%s])"""  # brackets and quotes may hold commas
_CELL, _WORD = re.compile(rf"({_PIECE % ''}*+),"), re.compile(_PIECE % r"\s" + "++")
# The unit of each column that the formats define, and what it is to us.
_COLUMNS = {
    "i": ("Jy", "flux"), "q": ("Jy", ""), "u": ("Jy", ""), "v": ("Jy", ""),
    "majoraxis": ("arcsec", "size"), "minoraxis": ("arcsec", ""), "orientation": ("deg", ""),
    "referencefrequency": ("Hz", ""), "freq0": ("Hz", ""),
}  # fmt: skip
_TIGGER_ANGLE = re.compile(r"(ra|dec|emaj|emin|pa)_(rad|[dhms])")
_TIGGER_UNITS = {"rad": "rad", "d": "deg", "h": "hour", "m": "arcmin", "s": "arcsec"}
# The values that each part of a source in Tigger's HTML lists, without naming them.
_TIGGER_PARTS = {
    "Source": "name", "Position": "ra_rad dec_rad", "Flux": "i", "Polarization": "i q u v",
    "PolarizationWithRM": "i q u v rm freq0", "SpectralIndex": "spi freq0",
    "Gaussian": "emaj_rad emin_rad pa_rad",
}  # fmt: skip


def _field(name: str, names: list[str]) -> RawField:
    unit, role = _COLUMNS.get(name.lower(), ("", ""))
    # An angle that has a column of minutes as well is read from its three parts.
    if (angle := _TIGGER_ANGLE.fullmatch(name)) and not (
        angle[1] in ("ra", "dec") and {"ra_m", "dec_m"} & {*names}
    ):
        unit, role = _TIGGER_UNITS[angle[2]], {"emaj": "size"}.get(angle[1], angle[1])
    return RawField(name, unit=unit, role=role)


def makesourcedb(lines: list[str], name: str) -> Layout | None:
    """A FORMAT line names the columns and their defaults. A row may leave out its last cells."""
    top = next((n for n, line in enumerate(lines) if is_content(line)), len(lines))
    formats = [(n, _FORMAT.fullmatch(line)) for n, line in enumerate(lines[: top + 1])]
    given = ((n, found[1] or found[2] or "") for n, found in formats if found)
    at, text = next(((n, text) for n, text in given if _MODEL_COLUMNS.match(text)), (0, ""))
    if not text:
        return None
    has_commas = len(_CELL.findall(f"{text},")) > 1

    def cells(line: str) -> list[str]:
        return [
            c.strip() for c in (_CELL.findall(f"{line},") if has_commas else _WORD.findall(line))
        ]

    parts = [cell.partition("=") for cell in cells(text.rstrip(", "))]
    names = [part[0].strip() for part in parts]
    defaults = [part[2].strip().removeprefix("fixed").strip("'\"") for part in parts]
    keys = [name.lower() for name in names]
    needed = max((n + 1 for n, key in enumerate(keys) if key == "i" or key[:3] == "dec"), default=0)

    def split(line: str) -> list[str]:
        row = [cell.strip("'\"") for cell in cells(line)]
        named = dict(zip(keys, row, strict=False))
        if named.get("patch") and not (named.get("name") or named.get("type")):
            return []  # the line defines a patch, which is a group of sources
        if not needed <= len(row) <= len(names):
            return row
        row += [""] * (len(names) - len(row))
        return [cell or default for cell, default in zip(row, defaults, strict=True)]

    fields = [_field(name, names) for name in names]
    return Layout(",", fields, at + 1, "makesourcedb sky model", splitter=split)


def tigger_text(lines: list[str], name: str) -> Layout | None:
    """The first line names the columns. Those after the flux and position may be left out."""
    names = lines[0].removeprefix("#format:").split()
    if not lines[0].startswith("#format:") or not any(map(_TIGGER_ANGLE.fullmatch, names)):
        return None
    has_rest, count = names[-1].endswith("..."), len(names)
    needed = max(
        (n + 1 for n, key in enumerate(names) if key == "i" or key[:3] == "dec"), default=0
    )

    def split(line: str) -> list[str]:
        row = line.partition("#")[0].split(None, count - 1 if has_rest else -1)
        return row + [""] * (count - len(row)) if len(row) >= needed else row

    fields = [_field(name.removesuffix("...").rpartition(":")[2], names) for name in names]
    return Layout(SPACES, fields, 1, "Tigger sky model", splitter=split)


class _TiggerPage(HTMLParser):
    """Each source's values, which its tags hold in their `mdlval` attributes."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: list[dict[str, str]] = []
        self._expected: list[str] | None = None  # None outside a source

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        kind, name, value = map(dict(attrs).get, ("mdltype", "mdlattr", "mdlval"))
        if kind == "Source":
            self.sources.append({})
        elif self._expected is None or not kind:
            return
        if value is None:
            self._expected = _TIGGER_PARTS.get(kind, "").split()
        elif name := name or (self._expected and self._expected.pop(0)) or "":
            self.sources[-1].setdefault(name, value.strip("'"))

    def handle_endtag(self, tag: str) -> None:
        self._expected = None if tag == "tr" else self._expected


def is_tigger_page(start: bytes) -> bool:
    return re.match(rb"(?i)\s*<html>\s*<body mdltype=.?SkyModel", start) is not None


def read_tigger_page(file: InputFile) -> RawTable:
    page, text = _TiggerPage(), whole_text(file, "Tigger")
    if "</HTML>" not in text[-4096:].upper():
        raise file.incomplete("its HTML has no end")
    page.feed(text)
    names = [
        *dict.fromkeys(["name", "ra_rad", "dec_rad", "i", *(k for s in page.sources for k in s)])
    ]
    check_column_count(file.name, len(names))
    batch = Batch(from_lists([[*map(source.get, names)] for source in page.sources], len(names)))
    kinds = [widen_type(pa.null(), cells, ".") for cells in batch.columns]
    fields = [
        replace(_field(name, names), kind=pa.string() if kind == pa.null() else kind)
        for name, kind in zip(names, kinds, strict=True)
    ]
    return RawTable("Tigger sky model", fields, lambda rows: iter([batch]), len(batch))
