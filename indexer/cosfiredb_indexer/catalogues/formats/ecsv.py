"""The YAML in which astropy describes columns, above an ECSV table or inside a Parquet one."""

from typing import Any

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.frames import B1950, Frame
from cosfiredb_indexer.catalogues.formats.raw import Field


def describe_columns(file: InputFile, text: str) -> tuple[list[Field], str]:
    """The fields, and the separator."""
    import yaml

    try:
        header = yaml.load(text, yaml.BaseLoader)  # builds only text, lists and dicts
        fields = [
            Field(
                _text(column, "name"),
                _kind(_text(column, "datatype")),
                _text(column, "unit"),
                _text(column, "description"),
                frame=skycoord_frame(text, _text(column, "name")),
            )
            for column in header["datatype"]
        ]
        return fields, _text(header, "delimiter")[:1] or " "
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file.name} has a damaged or unfinished description of its columns. Write it again."
        ) from error


def skycoord_frame(text: str, name: str) -> Frame | None:
    """The frame of a column that astropy wrote from a SkyCoord, if it is not the usual one."""
    return B1950 if name.endswith((".ra", ".dec")) and "frame: fk4" in text else None


def _text(mapping: Any, key: str) -> str:
    value = mapping.get(key)
    return value if isinstance(value, str) else ""


def _kind(datatype: str) -> pa.DataType:
    if datatype.startswith("float"):
        return pa.float64()
    if datatype.startswith(("int", "uint")) and datatype != "uint64":
        return pa.int64()
    return pa.bool_() if datatype == "bool" else pa.string()
