"""The keys of the LMDB file, and the manifest: the one record that says what a database holds."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from cosfiredb.codes import CodeLayout
from cosfiredb.columns.schema import FIRST_COLUMNS, Column
from cosfiredb.errors import InputError

FORMAT = 2

FORMAT_KEY = b"#format"
GENERATION_KEY = b"#generation"
MANIFEST_KEY = b"#manifest"
MODEL_KEY = b"#model"
CENTROIDS_KEY = b"#centroids"
BLOB, BLOCK, REMOVED, SCORES, STATE, THUMBNAIL = b"a", b"b", b"d", b"f", b"s", b"t"
END = b"\xff"

NAME_BYTES = 400  # LMDB's keys end at 511


def row_key(prefix: bytes, *numbers: int) -> bytes:
    return prefix + b"".join(number.to_bytes(8) for number in numbers)


def name_key(prefix: bytes, name: str) -> bytes:
    """Return the key for a name of any length. Names that start alike stay together."""
    if not isinstance(name, str):
        raise InputError(f"The name {name!r:.40} is not text. Give a string.")
    text = name.encode(errors="surrogatepass")
    if len(text) > NAME_BYTES:
        text = text[:NAME_BYTES] + hashlib.sha256(text).digest()
    return prefix + text


@dataclass(frozen=True)
class File:
    name: str
    size: int
    crc: int


@dataclass(frozen=True)
class SegmentEntry:
    """One segment: the sources whose row numbers lie in [first_row, end_row).

    Attributes
    ----------
    rows, removed
        How many rows the file holds, and how many of those have since been removed.
    text_bytes
        The size of its largest text column, which bounds the memory of a merge.
    lists_id
        The ``Lists.id`` by which its rows are ordered, if any.
    overlays
        Files that each replace one of its columns.
    format
        The format in which its file was written.
    """

    file: File
    first_row: int
    end_row: int
    rows: int
    text_bytes: int
    lists_id: int | None = None
    removed: int = 0
    overlays: Mapping[str, File] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def live(self) -> int:
        return self.rows - self.removed

    @property
    def files(self) -> list[File]:
        return [self.file, *self.overlays.values()]


@dataclass(frozen=True)
class Lists:
    """The IVF index. ``recalls`` pairs each tried nprobe with the recall that it gave.

    Those and the default ``nprobe`` are for Hamming order. The ``vector_`` fields are the same for
    the order of vectors, in which release 0.1.0 measured nothing.
    """

    id: int
    count: int
    nprobe: int
    recalls: tuple[tuple[int, float], ...] = ()
    measured_on: int = 0
    vector_nprobe: int | None = None
    vector_recalls: tuple[tuple[int, float], ...] = ()

    def default_nprobe(self, *, by_vectors: bool) -> int:
        """Return the fewest lists that were enough, or all of them if that was never measured."""
        return (self.vector_nprobe or self.count) if by_vectors else self.nprobe

    def recall(self, nprobe: int, *, by_vectors: bool) -> float | None:
        """Return the recall that was measured for this many lists, or for the next fewer."""
        measured = reversed(self.vector_recalls if by_vectors else self.recalls)
        known = (recall for tried, recall in measured if tried <= nprobe)
        return 1.0 if nprobe >= self.count else next(known, None)


@dataclass(frozen=True)
class Manifest:
    """``version`` counts changes to the sources; ``generation`` counts every new manifest."""

    layout: CodeLayout
    fingerprint: str | None
    version: int = 0
    generation: int = 0
    next_row: int = 0
    next_file: int = 1
    thumbnails: int = 0
    surveys: Mapping[str, int] = field(default_factory=dict)
    columns: tuple[Column, ...] = FIRST_COLUMNS
    scores: tuple[str, ...] = ()
    entries: tuple[SegmentEntry, ...] = ()
    lists: Lists | None = None
    poor_match: float | None = None  # the model's, kept here so that a search need not load it
    format: int = FORMAT

    def records(self) -> dict[bytes, bytes | None]:
        return {
            FORMAT_KEY: str(self.format).encode(),
            GENERATION_KEY: str(self.generation).encode(),
            MANIFEST_KEY: json.dumps(self, default=vars, separators=(",", ":")).encode(),
        }

    @classmethod
    def from_json(cls, content: bytes) -> "Manifest":
        fields = json.loads(content)
        fields.setdefault("format", 1)
        for entry in fields["entries"]:
            entry.setdefault("format", 1)
            entry["file"] = File(**entry["file"])
            entry["overlays"] = {name: File(**file) for name, file in entry["overlays"].items()}
        if lists := fields["lists"]:
            for name in ("recalls", "vector_recalls"):
                lists[name] = tuple(map(tuple, lists.get(name, ())))
            fields["lists"] = Lists(**lists)
        fields["layout"] = CodeLayout(**fields["layout"])
        fields["columns"] = tuple(Column(**column) for column in fields["columns"])
        fields["scores"] = tuple(fields["scores"])
        fields["entries"] = tuple(SegmentEntry(**entry) for entry in fields["entries"])
        return cls(**fields)
