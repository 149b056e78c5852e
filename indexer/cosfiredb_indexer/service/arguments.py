"""The arguments of requests. No value that passes these types can be taken for a path."""

import base64
import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from cosfiredb.errors import QueryError
from cosfiredb.images.reading import image_stem
from cosfiredb.query.examples import MATCH_RADIUS_ARCSEC

Format = Literal["json", "csv", "votable", "ecsv", "fits", "parquet", "ds9"]

_KNOWN_COLUMNS = ("id", "survey", "ra", "dec")
_FITS_IN_BASE64 = "U0lNUExF"


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    @property
    def stem(self) -> str:
        return image_stem(self.name) or "image"


def _upload(value: Any) -> Upload:
    if isinstance(value, UploadFile):
        name = (value.filename or "").replace("\\", "/").rpartition("/")[2]
        return Upload(name[-200:] or "image", value.file.read())
    try:
        text = value.partition(",")[2] if value.startswith("data:") else value
        return Upload("image", base64.b64decode("".join(text.split()), validate=True))
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            "the server opens no path or URL. Send the file's content in base64, or as multipart"
        ) from None


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("give text or a whole number")
    return str(value)


def _example(value: Any) -> str | Upload:
    if isinstance(value, dict) and value.keys() == {"image"}:
        return _upload(value["image"])
    return _upload(value) if isinstance(value, UploadFile) else _text(value)


def _moc(value: Any) -> bytes:
    """Always return content, because the library would open text as a path."""
    if isinstance(value, dict):
        return json.dumps(value).encode()
    is_text = isinstance(value, str) and not value.startswith(_FITS_IN_BASE64)
    return bytes(value.encode()) if is_text else _upload(value).content


def _known_objects(value: Any) -> Any:
    """Turn ids, or rows such as earlier hits, into columns."""
    rows = _listed(value)
    if isinstance(value, dict):
        return {name: value[name] for name in _KNOWN_COLUMNS if name in value}
    if not rows or not all(isinstance(row, dict) for row in rows):
        return {"id": rows}
    names = [name for name in _KNOWN_COLUMNS if any(name in row for row in rows)]
    return {name: [row.get(name) for row in rows] for name in names}


def _vector(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return memoryview(bytes.fromhex(value)).cast("b").tolist()
        except ValueError:
            raise ValueError("give pairs of hexadecimal digits, or a list of bytes") from None
    return [_vector(one) for one in value] if _is_list_of(value, str) else value


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(one, kind) for one in value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _list(item: Any, most: int = 1_000_000) -> Any:
    return Annotated[list[item], Field(fail_fast=True, max_length=most)]


def one_or_many(item: Any, most: int = 1_000_000) -> Any:
    items = _list(item, most)
    return Annotated[items, BeforeValidator(_listed, json_schema_input_type=item | items)]


def about(description: str, default: Any = None, **constraints: Any) -> Any:
    return Field(default, description=description, **constraints)


Name = Annotated[str, PlainValidator(_text, json_schema_input_type=str | int)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]
Arcsec = Annotated[float, Field(ge=0, le=648_000)]
_Base64 = Annotated[str, Field(json_schema_extra={"contentEncoding": "base64"})]
_Image = Annotated[Upload, PlainValidator(_upload, json_schema_input_type=_Base64)]
_ImageExample = dict[Literal["image"], _Base64]
_Example = Annotated[
    Any, PlainValidator(_example, json_schema_input_type=str | int | _ImageExample)
]
_Moc = Annotated[bytes, PlainValidator(_moc, json_schema_input_type=str | dict[str, list[int]])]
_Angles: Any = _list(float | str, 4)
_Edges: Any = _list(float, 4)
_Bytes: Any = _list(Annotated[int, Field(ge=-128, le=255)], 1024)
_Cells: Any = _list(str | int | float | None)
_Known = Annotated[
    dict[str, _Cells],
    BeforeValidator(
        _known_objects, json_schema_input_type=str | list[str | dict[str, Any]] | dict[str, _Cells]
    ),
]
_Vectors: Any = _Bytes | _list(_Bytes, 1000)
Vector = Annotated[_Vectors, BeforeValidator(_vector, json_schema_input_type=str | _Vectors)]
_Positions: Any = str | _list(float | str | _Angles, 1000)
_Codes: Any = str | _Bytes | _list(str | _Bytes, 1000)
_Ranges = Annotated[
    dict[str, tuple[float | None, float | None]],
    Field(max_length=100),
    BeforeValidator(lambda value: from_json(value) if isinstance(value, str) else value),
]
Names: Any = one_or_many(Name)
Images: Any = one_or_many(_Image, 1000)
_Examples: Any = one_or_many(_Example, 1000)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Filtering(Arguments):
    where: str | None = about("A SQL-like condition, such as flux_mjy > 10.")
    cone: str | _Angles | None = about("RA, Dec and radius. Bare angles are degrees.")
    box: str | _Angles | None = about("RA min, RA max, Dec min and Dec max.")
    moc: _Moc | None = about("A MOC: its ASCII or JSON form, or a FITS file in base64.")
    galactic_latitude: float | str | _Angles | None = about("The least |b|, or least and greatest.")
    survey: Names | None = about("Keep these surveys.")
    exclude: _Known | None = about("Known objects: ids, or rows or columns of id, ra and dec.")
    exclude_radius_arcsec: Arcsec | None = about("How near a known position counts. Default 10.")
    ranges: _Ranges | None = about('Least and greatest values, like {"flux_mjy": [10, null]}.')
    given_in: str | None = about("The project whose scores the filter calls given.", max_length=200)


class Pinning(Arguments):
    version: Whole | Literal["latest"] | None = about(
        "Pin the list: give latest, and then the answer's database_version for each further page."
    )


class Showing(Arguments):
    columns: Names | None = about("The catalogue columns to return. All by default.")
    format: Format | None = about("The answer's format. By default, as the Accept header says.")
    thumbnails: bool = about("Add the list 'thumbnails' to JSON: a data URL for each row.", False)


class Reading(Arguments):
    image: Images | None = about("A FITS, PNG or JPEG cutout: base64, or a multipart file.")
    plane: Whole | None = about("The plane of a cube, from 0.")
    beam_arcsec: Arcsec | None = about("The beam of an image whose header has none.")
    crop: _Edges | None = about("Part of a picture: left, top, right and bottom, in pixels.")

    def only_image(self) -> Upload:
        if not self.image or self.image[1:]:
            raise QueryError("Give one image.")
        return cast("Upload", self.image[0])


class Search(Showing, Filtering, Reading, Pinning):
    id: Names | None = about("A stored source, or several for a batch of queries.")
    position: _Positions | None = about("Degrees, sexagesimal or an IAU name.")
    code: _Codes | None = about("A binary code, in hexadecimal or as a list of bytes.")
    vector: Vector | None = about("The code's vector, in hexadecimal or as a list.")
    name: str | None = about("What to call a code in the answer.", max_length=200)
    like: _Examples | None = about('Ids and {"image": base64} that together make one query.')
    unlike: _Examples | None = about("Examples to move away from.")
    kind: Name | None = about("A built-in kind or a project. /v1/kinds lists them.")
    k: Positive | None = about("Hits for each query: by default 10, or all within max_distance.")
    offset: Whole = about("Hits to skip.", 0)
    max_distance: Whole | None = about("The greatest Hamming distance.")
    rerank: bool = about("Order by the stored vectors, and not by Hamming distance.", True)
    components: bool = about("List every row of a galaxy, and not just one.", False)
    approximate: bool = about("Use the IVF index, if there is one.", False)
    nprobe: Positive | None = about("IVF lists to probe.")
    distinct_arcsec: Arcsec | None = about("Drop each hit this close to a better one.")
    match_radius_arcsec: Arcsec = about("How near to position it must be.", MATCH_RADIUS_ARCSEC)
    id_survey: Name | None = about("The survey that holds the id or position.")
