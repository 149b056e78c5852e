"""DS9 regions: a labelled circle around each source that has a position."""

import math
import re
from typing import BinaryIO

from cosfiredb.errors import InputError
from cosfiredb.results.chunks import Chunks

_SMALLEST_RADIUS_ARCSEC = 10.0
# DS9 has no escapes: braces and quotes end a label, a semicolon a region, and Tcl reads $ and [].
_UNSAFE = re.compile(r"[^\w .,:+\-~/()*@]")


def write_regions(chunks: Chunks, file: BinaryIO) -> int:
    names = chunks.schema.names
    if not {"ra", "dec"} <= set(names):
        raise InputError("DS9 regions need the columns ra and dec. Choose another format.")
    wanted = [name for name in ("query", "rank", "id", "ra", "dec", "size_arcsec") if name in names]
    lines = ["# Region file format: DS9 version 4.1"]
    lines += [f"# cosfiredb {_label(key)}: {_label(value)}" for key, value in chunks.facts.items()]
    file.write("\n".join([*lines, "global color=green", "icrs\n"]).encode())
    rows = 0
    for batch in chunks.batches:
        for row in batch.select(wanted).to_pylist():
            if row["ra"] is None or row["dec"] is None:
                continue
            size = row.get("size_arcsec") or 0.0
            radius = max(size if math.isfinite(size) else 0.0, _SMALLEST_RADIUS_ARCSEC)
            label = ": ".join(_label(row[key]) for key in ("rank", "id") if key in row)
            tag = f" tag={{{_label(row['query'])}}}" if row.get("query") else ""
            circle = f'circle({row["ra"]:.7f},{row["dec"]:.7f},{radius:.2f}")'
            file.write(f"{circle} # text={{{label}}}{tag}\n".encode())
            rows += 1
    return rows


def _label(value: object) -> str:
    return _UNSAFE.sub("_", str(value))
