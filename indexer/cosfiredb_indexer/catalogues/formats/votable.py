"""VOTables, streamed. astropy holds a whole table in memory, and follows links out of the file."""

import binascii
import json
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.frames import GALACTIC, Frame
from cosfiredb.images.hdus import Header
from cosfiredb.images.projection import header_frame
from cosfiredb_indexer.catalogues.cells import tidy
from cosfiredb_indexer.catalogues.formats.raw import (
    BATCH_BYTES,
    BATCH_CELLS,
    MAX_HEADER_BYTES,
    MAX_ROW_BYTES,
    Batch,
    Field,
    RawTable,
    check_column_count,
    row_too_long,
)

_STEP_BYTES = 2**16
# Each datatype's code for struct, and how many of those make one value.
_CODES = {
    "boolean": ("c", 1), "bit": ("B", 1), "unsignedByte": ("B", 1), "short": ("h", 1),
    "int": ("i", 1), "long": ("q", 1), "float": ("f", 1), "double": ("d", 1), "char": ("s", 1),
    "unicodeChar": ("s", 2), "floatComplex": ("f", 2), "doubleComplex": ("d", 2),
}  # fmt: skip


@dataclass
class _Column:
    """A FIELD element."""

    field: Field
    ref: str
    datatype: str
    count: int  # values in a cell, or in each step of one whose length varies
    varies: bool
    null: str = ""

    @classmethod
    def parse(cls, given: dict[str, str]) -> "_Column":
        datatype, size = given.get("datatype", "char"), given.get("arraysize", "1")
        varies, lengths = size.endswith("*"), size.split("x")
        count = math.prod(int(n) for n in (lengths[:-1] if varies else lengths) if n.strip())
        code, parts = _CODES.get(datatype, ("s", 1))
        kind = pa.string()
        if not varies and count == parts == 1 and code != "s":
            kind = {"c": pa.bool_(), "f": pa.float64(), "d": pa.float64()}.get(code, pa.int64())
        name = given.get("name") or given.get("ID", "")
        field = Field(name, kind, given.get("unit", ""), ucd=given.get("ucd", ""))
        return cls(field, given.get("ref", ""), datatype, abs(count), varies)

    def unpack(self, data: bytes, at: int) -> tuple[str | None, int]:
        """One cell of a binary stream as TABLEDATA would write it, and where the next starts."""
        code, parts = _CODES.get(self.datatype, ("s", 1))
        count = self.count * parts
        if self.varies:
            count, at = count * struct.unpack_from(">I", data, at)[0], at + 4
        layout = f">{-(-count // 8) if self.datatype == 'bit' else count}{code}"
        values, at = struct.unpack_from(layout, data, at), at + struct.calcsize(layout)
        if code == "s":
            text = values[0].decode("utf-16-be" if parts == 2 else "utf-8", "backslashreplace")
            return text.partition("\0")[0], at
        if code == "c":
            return b" ".join(values).decode("latin-1"), at
        if self.field.kind == pa.string():
            return json.dumps(values), at
        return repr(int(values[0] != 0) if self.datatype == "bit" else values[0]), at


class _Parser:
    """Gathers the first table's columns and rows as the bytes are fed in."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._offset, self._progress = file, 0, 0
        self.columns: list[_Column] = []
        self.rows: list[list[Any]] = []
        self.form = ""
        self.ended = False
        self._systems: dict[str, Frame] = {}
        self._text: list[str] = []
        self._row: list[str | None] = []
        self._in_field = False
        self._base64, self._bytes = "", b""
        self._xml = xml = expat.ParserCreate()
        xml.buffer_text = True
        xml.StartElementHandler, xml.EndElementHandler = self._start, self._end
        xml.CharacterDataHandler = self._text.append
        xml.EntityDeclHandler = self._refuse_entity

    def _refuse_entity(self, *declaration: object) -> None:
        raise InputError(f"{self._file.name} declares XML entities. Save it without them.")

    def feed(self) -> int:
        """Parse a little more, and say how many bytes that was."""
        data = self._file.read(self._offset, _STEP_BYTES)
        self._offset += len(data)
        try:
            self._xml.Parse(data, not data)
            if self.form.startswith("BINARY") and not self.ended:
                self._unpack_stream()
        except (expat.ExpatError, ValueError, LookupError) as error:
            if not data:
                raise self._file.incomplete("its XML has no end") from error
            raise InputError(
                f"{self._file.name} is not a valid VOTable ({error}). Write it again."
            ) from error
        self.ended |= not data
        limit = 2 * MAX_ROW_BYTES if self.form else MAX_HEADER_BYTES
        if self._offset - self._progress > limit:
            raise row_too_long(self._file)
        return len(data)

    def _start(self, tag: str, given: dict[str, str]) -> None:
        self._text.clear()
        if tag == "TD" or self.ended:
            return
        tag = tag.rpartition(":")[2]
        if tag == "FIELD":
            self.columns.append(_Column.parse(given))
            self._in_field = True
            check_column_count(self._file.name, len(self.columns))
        elif tag == "VALUES" and self._in_field:
            self.columns[-1].null = given.get("null", "")
        elif tag == "COOSYS":
            system = given.get("system", "").removeprefix("eq_")
            frame = header_frame(Header(RADESYS=system, EQUINOX=given.get("equinox", "")))
            self._systems[given.get("ID", "")] = GALACTIC if system == "galactic" else frame
        elif tag in ("TABLEDATA", "BINARY", "BINARY2"):
            self.form, self._progress = tag, self._offset
        elif tag in ("FITS", "PARQUET") or (tag == "STREAM" and "href" in given):
            raise InputError(
                f"{self._file.name} keeps its rows in an embedded or linked file. "
                "Save it as a TABLEDATA or BINARY2 VOTable, or as FITS."
            )

    def _end(self, tag: str) -> None:
        if self.ended:
            return
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "TD":
            self._row.append("".join(self._text))
        elif tag == "TR":
            self.rows.append(self._row)
            self._row, self._progress = [], self._offset
        elif tag == "DESCRIPTION" and self._in_field:
            column = self.columns[-1]
            column.field = replace(column.field, description=" ".join("".join(self._text).split()))
        elif tag == "FIELD":
            self._in_field = False
        elif tag == "STREAM":
            self._unpack_stream()
            if self._bytes:
                raise ValueError("its last row is cut short")
        elif tag == "TABLE":
            self.ended = bool(self.columns)

    def _unpack_stream(self) -> None:
        text = self._base64 + "".join("".join(self._text).split())
        self._text.clear()
        whole = len(text) - len(text) % 4
        data, self._base64 = self._bytes + binascii.a2b_base64(text[:whole]), text[whole:]
        flag_bytes = -(-len(self.columns) // 8) if self.form == "BINARY2" else 0
        start = 0
        while start < len(data):
            row, at = [], start + flag_bytes
            try:
                for place, column in enumerate(self.columns):
                    cell, at = column.unpack(data, at)
                    is_null = flag_bytes and data[start + place // 8] & 128 >> place % 8
                    row.append(None if is_null else cell)
            except (struct.error, IndexError):  # the rest of the row is still to come
                break
            if at == start:
                raise ValueError("its rows have no length")
            self.rows.append(row)
            start, self._progress = at, self._offset
        self._bytes = data[start:]

    def fields(self) -> list[Field]:
        while not (self.form or self.ended):
            self.feed()
        if not self.columns:
            raise InputError(f"{self._file.name} is a VOTable with no table in it.")
        # Selavy writes a B1950 COOSYS, and J2000 columns that refer to one that is not there.
        if len(self._systems) == 1 and not any(column.ref for column in self.columns):
            self._systems[""] = next(iter(self._systems.values()))
        return [replace(c.field, frame=self._systems.get(c.ref)) for c in self.columns]

    def take_batch(self, most: int) -> Batch:
        rows, self.rows, count = self.rows[:most], self.rows[most:], len(self.columns)
        faults = {
            place: f"has {len(row)} cells for {count} columns"
            for place, row in enumerate(rows)
            if len(row) != count
        }
        for place in faults:
            rows[place] = [None] * count
        columns = []
        for column, cells in zip(self.columns, zip(*rows, strict=True), strict=True):
            text = tidy(pa.array(cells, pa.string()))
            columns.append(pc.if_else(pc.equal(text, column.null), None, text))
        return Batch(columns, faults)


def is_votable(start: bytes) -> bool:
    return re.match(rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].*)?<(\w+:)?VOTABLE", start) is not None


def check_votable_whole(file: InputFile) -> None:
    if not re.search(rb"</(\w+:)?VOTABLE\s*>", file.read(max(0, file.size() - 4096), 4096)):
        raise file.incomplete("its XML has no end")


def describe_votable(file: InputFile) -> list[Field]:
    return _Parser(file).fields()


def read_votable(file: InputFile) -> RawTable:
    """The first table in the file."""
    check_votable_whole(file)

    fields = describe_votable(file)

    def batches(rows: int) -> Iterator[Batch]:
        parser, nbytes = _Parser(file), 0
        rows = min(rows, BATCH_CELLS // len(fields))
        while not parser.ended:
            nbytes += parser.feed()
            while len(parser.rows) >= (1 if parser.ended or nbytes > BATCH_BYTES else rows):
                yield parser.take_batch(rows)
                nbytes = 0

    return RawTable("VOTable", fields, batches)
