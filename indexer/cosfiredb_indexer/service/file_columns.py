"""Find the columns that name files, by their headings or by what they hold."""

import re
import threading

import numpy as np
import pyarrow.compute as pc

from cosfiredb.columns.schema import FIRST_COLUMNS, Column
from cosfiredb.storage import ReadSnapshot, Segment
from cosfiredb_indexer.catalogues.names import PATHS

_HEADING_WORDS = {"file", "filename", "filepath", "fname", "path", "dir", "directory", "folder"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IMAGE_NAME = r"\.(fits?|fts|png|jpe?g)(\.(gz|bz2|xz|fz|z))?(\[.*\])?\s*$"
_FULL_PATH = r"^\s*(~?/|[a-z]:\\)[^/\\]+[/\\]."
_WEB_ADDRESS = r"^\s*(https?|ftp|ivo)://"
_SAMPLED = 1024  # values of each column in each segment


def _has_file_heading(name: str) -> bool:
    words = {word.lower() for word in _WORD.findall(name)}
    return name.casefold().removesuffix("_cat") in PATHS or bool(words & _HEADING_WORDS)


def _holds_file_names(segment: Segment, column: Column) -> bool:
    if segment.stored(column.name) is None:
        return False

    def spread(count: int) -> np.ndarray:
        return np.linspace(0, count - 1, min(count, _SAMPLED), dtype=np.int64)

    values = segment.read(column, spread(len(segment)))
    if values.null_count:  # A few cutouts may lie among many sources from mosaics.
        values = segment.read(column, slice(None)).drop_null()
        values = values.take(spread(len(values)))
    is_file, is_address = (
        pc.match_substring_regex(values, pattern, ignore_case=True)
        for pattern in (f"{_IMAGE_NAME}|{_FULL_PATH}", _WEB_ADDRESS)
    )
    return bool(pc.any(pc.and_not(is_file, is_address)).as_py())


class FileColumns:
    """Looks at each segment once. A column that has named a file stays among them."""

    def __init__(self) -> None:
        self._names: frozenset[str] = frozenset()
        self._generation = -1
        self._examined: set[str] = set()
        self._looking = threading.Lock()

    def of(self, view: ReadSnapshot) -> frozenset[str]:
        with self._looking:
            if view.manifest.generation != self._generation:
                self._look(view)
            return self._names

    def _look(self, view: ReadSnapshot) -> None:
        keys = {column.name for column in FIRST_COLUMNS[:4]}
        new = [part for part in view.segments if part.entry.file.name not in self._examined]
        self._names |= {
            name
            for name, column in view.columns.items()
            if column.kind == "text" and name not in keys | self._names
            if _has_file_heading(name) or any(_holds_file_names(part, column) for part in new)
        }
        self._examined = {part.entry.file.name for part in view.segments}
        self._generation = view.manifest.generation
