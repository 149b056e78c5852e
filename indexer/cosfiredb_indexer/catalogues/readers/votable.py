"""VOTables. ElementTree parses the document without its rows, and astropy's parser streams those.

astropy's table reader holds a whole table in memory, and follows links out of the file.
"""

import binascii
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import keep, to_text, without_value
from cosfiredb_indexer.catalogues.frames import named_frame
from cosfiredb_indexer.catalogues.readers import raw
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawField, RawTable, Span

STREAM_BYTES = 2**22
_TYPES = {
    "boolean": "S1", "bit": "u1", "unsignedByte": "u1", "short": ">i2", "int": ">i4",
    "long": ">i8", "float": ">f4", "double": ">f8", "unicodeChar": "S2", "floatComplex": ">c8",
    "doubleComplex": ">c16",
}  # fmt: skip
_OPENING = rb"<!--|<!\[CDATA\[|<(?:\w+:)?(?:TABLEDATA|STREAM)\b[^>]*(?<!/)>"


def is_votable(start: bytes) -> bool:
    return re.match(rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].*)?<(\w+:)?VOTABLE", start) is not None


def check_votable_whole(file: InputFile) -> None:
    if not re.search(rb"</(\w+:)?VOTABLE\s*>", file.read(max(0, file.size() - 4096), 4096)):
        raise file.incomplete("its XML has no end")


def _invalid(file: InputFile, cause: object) -> InputError:
    return InputError(f"{file.name} is not a valid VOTable ({cause}). Write it again.")


def _outline(file: InputFile) -> Element:
    """The document, in which each table's rows are replaced by the span where they lie."""
    outline, kept, at = b"", 0, 0

    def up_to(stop: int) -> bytes:
        if len(outline) + stop - kept > raw.MAX_HEADER_BYTES:
            raise LimitError(f"{file.name} has over {raw.MAX_HEADER_BYTES:,} bytes of header.")
        return outline + file.read(kept, stop - kept)

    while opening := raw.find(file, _OPENING, at):
        tag = file.read(opening[0] + 1, opening[1] - opening[0] - 1).split()[0].rstrip(b">")
        ending = {b"!--": b"-->", b"![CDATA[": rb"\]\]>"}.get(tag, b"</" + tag)
        if not (closing := raw.find(file, ending, opening[1])):
            is_long = file.size() - opening[1] > raw.MAX_ROW_BYTES
            raise raw.row_too_long(file) if is_long else _invalid(file, "an element has no end")
        if not tag.startswith(b"!"):
            outline, kept = up_to(opening[1]) + b"%d %d" % (opening[1], closing[0]), closing[0]
        at = closing[1]
    if b"<!ENTITY" in (outline := up_to(file.size())):
        raise InputError(f"{file.name} declares XML entities. Save it without them.")
    try:
        return fromstring(outline)
    except (ParseError, ValueError, LookupError) as error:
        raise _invalid(file, error) from error


def read_votable(file: InputFile) -> list[RawTable]:
    """Every table in the file, but for those that only describe a service."""
    check_votable_whole(file)
    root, is_partial = _outline(file), False
    for info in root.iterfind(".//{*}INFO"):
        said = f"{info.get('name')}={info.get('value')}".upper()
        if said == "QUERY_STATUS=ERROR":
            cause = " ".join((info.text or "").split())[:200]
            raise InputError(f"{file.name} is from a query that failed ({cause!r}). Run it again.")
        is_partial |= said.startswith(("QUERY_STATUS=OVERFLOW", "WARNING=TRUNCATED"))
    systems = root.findall(".//{*}COOSYS")
    frames = {s.get("ID"): named_frame(s.get("system", ""), s.get("equinox", "")) for s in systems}
    # A column refers to its frame, or the frame (or a group that refers to it) lists the column.
    for owner in systems + root.findall(".//{*}GROUP"):
        for member in owner.iterfind("{*}FIELDref"):
            frames[member.get("ref")] = frames.get(owner.get("ref") or owner.get("ID", ""))
    tables, aside = [], root.findall(".//{*}RESOURCE[@type='meta']/{*}TABLE")
    by_id = {table.get("ID"): table for table in root.iterfind(".//{*}TABLE[@ID]")}
    for table in root.iterfind(".//{*}TABLE"):
        columns = by_id.get(table.get("ref"), table).findall("{*}FIELD")
        if columns and table not in aside:
            # Selavy writes a B1950 COOSYS, and J2000 columns that refer to one that is not there.
            is_shared = len(systems) == len(frames) == 1 and not any(c.get("ref") for c in columns)
            frame = next(iter(frames.values())) if is_shared else None
            read = _table(file, table, columns, frames)
            tables.append(replace(read, frame=frame, is_partial=is_partial))
    if not tables:
        raise InputError(f"{file.name} is a VOTable with no table in it.")
    return tables


def _shape(column: Element) -> tuple[np.dtype[Any], int, bool]:
    """The type of a column's values, how many make a cell, and whether a cell has several such."""
    datatype, size = column.get("datatype", "char"), column.get("arraysize", "1").strip()
    count = math.prod(int(n) for n in size.split("x") if re.fullmatch(r"\s*[0-9]{1,9}\s*", n))
    count = -(-count // 8) if datatype == "bit" else count
    return np.dtype(_TYPES.get(datatype, "S1")), count, size.endswith("*")


def _field(column: Element, frames: dict[str | None, Any]) -> RawField:
    dtype, count, varies = _shape(column)
    kinds = {"f": pa.float64(), "i": pa.int64(), "u": pa.int64()}
    kind = pa.bool_() if column.get("datatype") == "boolean" else kinds.get(dtype.kind, pa.string())
    is_bits = column.get("datatype") == "bit" and column.get("arraysize", "1") != "1"
    return RawField(
        column.get("name") or column.get("ID", ""),
        pa.string() if varies or count != 1 or is_bits else kind,
        column.get("unit", ""),
        " ".join(column.findtext("{*}DESCRIPTION", "").split()),
        column.get("ucd", ""),
        frames.get(column.get("ref", "")) or frames.get(column.get("ID", "")),
    )


def _table(
    file: InputFile, table: Element, columns: list[Element], frames: dict[str | None, Any]
) -> RawTable:
    fields = [_field(column, frames) for column in columns]
    nulls = [next(column.iterfind("{*}VALUES"), column).get("null") for column in columns]
    data, stream = table.find("{*}DATA/*"), table.find("{*}DATA/*/{*}STREAM")
    form = "" if data is None else data.tag.rpartition("}")[2]
    if form in ("FITS", "PARQUET") or (stream is not None and stream.get("href")):
        raise InputError(
            f"{file.name} keeps its rows in an embedded or linked file. "
            "Save it as a TABLEDATA or BINARY2 VOTable, or as FITS."
        )
    holder = data if stream is None else stream
    found = re.fullmatch(r"(\d+) (\d+)", "" if holder is None else holder.text or "")
    span = (int(found[1]), int(found[2])) if found else (0, 0)

    read = partial(_binary, file, span, columns, form)
    read = read if form.startswith("BINARY") else partial(_text, file, span, len(fields))

    def batches(rows: int) -> Iterator[Batch]:
        for batch in read(min(rows, raw.BATCH_CELLS // 2 // len(fields) + 1)):
            each = zip(batch.columns, fields, nulls, strict=True)
            yield Batch([without_value(c, f.kind, null) for c, f, null in each], batch.faults)

    is_empty = span[1] - span[0] < 256 and not file.read(span[0], span[1] - span[0]).strip()
    return RawTable("VOTable", fields, batches, 0 if is_empty else None, table.get("name", ""))


def _text(file: InputFile, span: Span, count: int, most: int) -> Iterator[Batch]:
    from astropy.utils.xml.iterparser import get_xml_iterator

    # The declaration names the encoding.
    pending = b"".join(re.findall(rb"<\?xml .*?\?>", file.read(0, 256))) + b"<rows>"
    pieces, row_bytes, batch_bytes = chain(raw.blocks(file, span, 2**16), [b"</rows>"]), 0, 0

    def read(size: int) -> bytes:
        nonlocal pending, row_bytes
        if (row_bytes := row_bytes + size) > 2 * raw.MAX_ROW_BYTES:
            raise raw.row_too_long(file)
        while len(pending) < size and (piece := next(pieces, b"")):  # a short read would end it
            pending += piece
        data, pending = pending[:size], pending[size:]
        return data

    rows, row, faults = list[list[str]](), list[str](), dict[int, str]()
    try:
        with get_xml_iterator(read) as events:
            for is_start, tag, text, _ in events:
                if tag == "TD" and not is_start:
                    row.append(text)
                elif tag == "TR" and not is_start:
                    if len(row) != count:
                        faults[len(rows)] = f"has {len(row)} cells for {count} columns"
                    rows.append(row if len(row) == count else [""] * count)
                    row, row_bytes, batch_bytes = [], 0, batch_bytes + row_bytes
                    if batch_bytes > raw.BATCH_BYTES or len(rows) >= most:
                        yield Batch(raw.from_lists(rows, count), faults)
                        rows, faults, batch_bytes = [], {}, 0
    except ValueError as error:
        raise _invalid(file, error) from error
    yield Batch(raw.from_lists(rows, count), faults)


def _binary(
    file: InputFile, span: Span, columns: list[Element], form: str, most: int
) -> Iterator[Batch]:
    flag_bytes = -(-len(columns) // 8) if form == "BINARY2" else 0  # a bit for each null cell
    widths = [(dtype.itemsize * count, varies) for dtype, count, varies in map(_shape, columns)]
    in_bits = [column.get("datatype") == "bit" for column in columns]
    letters = data = b""
    for block in raw.blocks(file, span, STREAM_BYTES):
        letters += b"".join(block.split())
        try:
            data += binascii.a2b_base64(letters[: len(letters) // 4 * 4])
        except binascii.Error as error:
            raise _invalid(file, error) from error
        letters = letters[len(letters) // 4 * 4 :]
        while True:
            rows, start = list[list[bytes]](), 0
            while len(rows) < most:
                row = [data[start : (at := start + flag_bytes)]]
                for (width, varies), is_bits in zip(widths, in_bits, strict=True):
                    if varies:
                        count, at = int.from_bytes(data[at : at + 4]), at + 4
                        width = -(-count // 8) if is_bits else count * width
                    row.append(data[at : (at := at + width)])
                if not start < at <= len(data):  # the rest of the row is still to come
                    break
                rows.append(row)
                start = at
            data = data[start:]
            if not rows:
                break
            flags, *cells = zip(*rows, strict=True)
            bits = np.unpackbits(np.frombuffer(b"".join(flags), np.uint8)).reshape(len(rows), -1)
            read = [_unpack(*pair) for pair in zip(columns, cells, strict=True)]
            yield Batch([keep(c, bits[:, n] == 0) if flag_bytes else c for n, c in enumerate(read)])
        if len(data) > raw.MAX_ROW_BYTES:
            raise raw.row_too_long(file)
    if data:
        raise _invalid(file, "its last row is cut short")


def _unpack(column: Element, cells: tuple[bytes, ...]) -> pa.Array:
    dtype, count, varies = _shape(column)
    if dtype.kind == "S":
        codec = "utf-16-be" if dtype.itemsize == 2 else "utf-8"
        texts = [cell.decode(codec, "backslashreplace").partition("\0")[0] for cell in cells]
        return to_text(pa.array(texts, pa.large_string()))
    values = np.frombuffer(b"".join(cells), dtype)
    if count == 1 and not varies:
        is_bit = column.get("datatype") == "bit" and column.get("arraysize", "1") == "1"
        return raw.from_numpy(np.minimum(values, 1) if is_bit else values)
    ends = np.cumsum([0] + [len(cell) // dtype.itemsize for cell in cells], dtype=np.int32)
    return to_text(pa.ListArray.from_arrays(ends, raw.from_numpy(values, values != values)))
