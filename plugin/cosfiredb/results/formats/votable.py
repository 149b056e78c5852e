"""VOTable 1.4, with its rows as TABLEDATA. Astropy's writer needs the whole table in memory."""

import re
from typing import BinaryIO
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.results.chunks import Chunks, measured, note, rewrite, unit_text
from cosfiredb.results.text import escaped, printable

_DATATYPES = {
    pa.bool_(): "boolean",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "char",
}
_OPENING = """<?xml version="1.0" encoding="utf-8"?>
<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">
<RESOURCE type="results">
<INFO name="QUERY_STATUS" value="OK"/>
"""
_COORDINATES = '<COOSYS ID="cosfiredb_icrs" system="ICRS"/>\n'
_CLOSING = "</TABLEDATA></DATA>\n</TABLE>\n</RESOURCE>\n</VOTABLE>\n"
# XML has no way to hold these, not even as entities.
_FORBIDDEN = "\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"


def write_votable(chunks: Chunks, file: BinaryIO) -> int:
    with measured(chunks) as table:
        head = [_OPENING]
        head += [f"<INFO{_attributes(name=k, value=str(v))}/>\n" for k, v in chunks.facts.items()]
        head += [_COORDINATES, f'<TABLE name="cosfiredb" nrows="{table.rows}">\n']
        head += [_field(field, field.name in table.with_unicode) for field in chunks.schema]
        file.write("".join([*head, "<DATA><TABLEDATA>\n"]).encode())
        for batch in table.chunks.batches:
            rows = pc.binary_join_element_wise(*map(_cells, batch), "</TD><TD>").to_pylist()
            file.write("".join(f"<TR><TD>{row}</TD></TR>\n" for row in rows).encode())
        file.write(_CLOSING.encode())
        return table.rows


def _attributes(**values: str) -> str:
    return "".join(f" {key}={quoteattr(printable(text))}" for key, text in values.items() if text)


def _field(field: pa.Field, is_unicode: bool) -> str:
    attributes = _attributes(
        name=field.name,
        datatype="unicodeChar" if is_unicode else _DATATYPES[field.type],
        arraysize="*" if field.type == pa.string() else "",
        unit=unit_text(field, "vounit"),
        ucd=note(field, "ucd"),
        ref="cosfiredb_icrs" if field.name in ("ra", "dec") else "",
    )
    description = note(field, "description")
    inside = f"<DESCRIPTION>{_text(description)}</DESCRIPTION>" if description else ""
    return f"<FIELD{attributes}>{inside}</FIELD>\n"


def _text(text: str) -> str:
    legal = re.sub(f"[{_FORBIDDEN}]", lambda match: escaped(match[0]), text)
    return escape(legal, {"\r": "&#13;"})


def _cells(values: pa.Array) -> pa.Array:
    if values.type == pa.string():
        return rewrite(values, f"[&<>\r{_FORBIDDEN}]", _text).fill_null("")
    texts = values.cast(pa.string())
    if pa.types.is_floating(values.type) and pc.is_inf(values).true_count:
        texts = rewrite(texts, "inf", {"inf": "+Inf", "-inf": "-Inf"}.__getitem__)
    return texts.fill_null("")
