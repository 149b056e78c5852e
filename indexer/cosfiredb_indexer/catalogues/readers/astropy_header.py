"""The YAML in which astropy describes the columns of an ECSV, Parquet or FITS table."""

from typing import Any

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.sky.frames import Frame
from cosfiredb_indexer.catalogues.readers.raw import RawField


def describe_columns(name: str, text: str) -> tuple[list[RawField], str]:
    """The fields, each part of a SkyCoord with its frame, and the separator."""
    import yaml

    try:
        header = yaml.load(text, yaml.BaseLoader)  # builds only text, lists and dicts
        meta = header.get("meta") or {}
        if isinstance(meta, list):  # an ordered mapping
            meta = {key: value for entry in meta for key, value in entry.items()}
        objects = meta.get("__serialized_columns__", {})
        fields = []
        for column in header["datatype"]:
            label, unit, note = (_text(column, key) for key in ("name", "unit", "description"))
            frame = _frame(objects.get(label.rpartition(".")[0]))
            kind, ucd = _kind(_text(column, "datatype")), _text(column.get("meta"), "ucd")
            fields.append(RawField(label, kind, unit, note, ucd, frame))
        return fields, _text(header, "delimiter")[:1] or " "
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, AttributeError, ValueError):
        raise InputError(
            f"{name} has a damaged or unfinished description of its columns. Write it again."
        ) from None


def _frame(skycoord: Any) -> Frame | None:
    if not (name := _text(skycoord, "frame")):
        return None
    if not name.startswith("fk") or "equinox" not in skycoord:
        return Frame(name)
    days = float(skycoord["equinox"]["jd1"]) + float(skycoord["equinox"]["jd2"]) - 2451545
    return Frame(name, round(2000 + days / 365.25, 2))


def _text(mapping: Any, key: str) -> str:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return value if isinstance(value, str) else ""


def _kind(datatype: str) -> pa.DataType:
    if datatype.startswith("float"):
        return pa.float64()
    if datatype.startswith(("int", "uint")) and datatype != "uint64":
        return pa.int64()
    return pa.bool_() if datatype == "bool" else pa.string()
