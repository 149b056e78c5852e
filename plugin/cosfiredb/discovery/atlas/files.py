"""Keep an atlas's landmarks in its picture and page, and read them from any file of an atlas."""

import html
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.discovery.atlas.fitting import LANDMARKS
from cosfiredb.discovery.atlas.layout import LANDMARK_SCHEMA
from cosfiredb.errors import InputError
from cosfiredb.results.writers import format_of

KEY = "cosfiredb-landmarks"

_COLUMNS = [*LANDMARK_SCHEMA.names, "landmark"]


def landmarks_json(landmarks: pa.Table) -> str:
    places = {axis: landmarks[axis].to_numpy().astype(float).round(5).tolist() for axis in "xy"}
    return json.dumps(landmarks.to_pydict() | places, separators=(",", ":"))


def read_landmarks(source: Any) -> pa.Table:
    """Return the landmarks in an atlas's table, or in the table, picture or page at a path."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else "That"
    try:
        landmarks = _from_file(Path(source).expanduser()) if is_path else _from_table(source)
        landmarks = landmarks.select(LANDMARK_SCHEMA.names).cast(LANDMARK_SCHEMA).drop_null()
        x, y, groups = (landmarks[column].to_numpy() for column in ("x", "y", "group"))
        if 0 < len(landmarks) <= 2 * LANDMARKS and np.isfinite(x + y).all() and groups.min() > 0:
            return landmarks
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        cause = os.strerror(error.errno) if error.errno else "it cannot be opened"
        raise InputError(f"Cannot read {name}: {cause}. Check the path.") from error
    except (OSError, LookupError, TypeError, ValueError, InputError, pa.ArrowException):
        pass
    raise InputError(
        f"{name} is not a whole atlas. Give the picture, page or table as 'cosfiredb atlas' "
        "wrote it."
    )


def _from_table(table: Any) -> pa.Table:
    is_landmark = np.asarray(table["landmark"], bool)
    kinds = dict(zip(LANDMARK_SCHEMA.names, (str, str, int, float, float), strict=True))
    return pa.table({n: np.asarray(table[n])[is_landmark].astype(kinds[n]) for n in kinds})


def _from_file(path: Path) -> pa.Table:
    format_ = format_of(path, or_gallery=True)
    if path.suffix.lower() == ".png":
        from PIL import Image

        with Image.open(path, formats=["PNG"]) as picture:
            return pa.table(json.loads(picture.info[KEY]))
    if format_ == "gallery":
        found = re.findall(f'<meta name="{KEY}" content="([^"]*)"', path.read_text("utf-8"))
        return pa.table(json.loads(html.unescape(found[0])))
    if format_ == "json":
        rows = json.loads(path.read_bytes())["rows"]
        return pa.Table.from_pylist([row for row in rows if row["landmark"]])
    if format_ == "csv":
        from pyarrow import csv

        options = csv.ConvertOptions(column_types=LANDMARK_SCHEMA, include_columns=_COLUMNS)
        return csv.read_csv(path, convert_options=options).filter(pc.field("landmark"))
    if format_ == "parquet":
        from pyarrow import parquet

        return parquet.read_table(path, columns=_COLUMNS, filters=pc.field("landmark"))
    from astropy.table import Table

    readers = {"ecsv": "ascii.ecsv", "fits": "fits", "votable": "votable"}
    return _from_table(Table.read(path, format=readers[format_]))
