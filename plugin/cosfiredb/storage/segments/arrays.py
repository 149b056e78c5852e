"""A file of named arrays, written once and then memory-mapped."""

import hashlib
import json
import math
import mmap
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import Codes
from cosfiredb.ranges import slices
from cosfiredb.storage.failures import damaged_segment
from cosfiredb.storage.records.manifest import File
from cosfiredb.storage.segments.hamming import write_flat_index

# Files up to this size cost a few milliseconds to verify, so they are verified on every open.
VERIFIED_BYTES = 16 << 20

_ALIGNMENT = 64
_PIECE_BYTES = 8 << 20
_TRAILER = struct.Struct("<II")  # the length and the CRC-32 of the JSON directory before it


class ArrayWriter:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._size = self._crc = 0
        self._directory: dict[str, tuple[str, tuple[int, ...], int]] = {}
        self._shared: dict[bytes, str] = {}
        self.notes: dict[str, Any] = {}

    def _write(self, content: Any) -> int:
        self._crc = zlib.crc32(content, self._crc)
        written = self._file.write(content)
        self._size += written
        return written

    def add_flat_index(self, name: str, codes: Codes) -> None:
        write_flat_index(codes, self._write)
        self._directory[name] = codes.dtype.str, codes.shape, self._size - codes.nbytes

    def add(self, name: str, array: NDArray[Any]) -> None:
        self.add_pieces(name, array.dtype, array.shape, [array])

    def add_shared(self, name: str, array: NDArray[np.uint32]) -> None:
        """Like `add`, but an array that equals an earlier one is only another name for it."""
        first = self._shared.setdefault(hashlib.sha256(array.data).digest(), name)
        if first == name:
            self.add(name, array)
        else:
            self._directory[name] = self._directory[first]

    def add_pieces(
        self,
        name: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        pieces: Iterable[NDArray[Any]],
    ) -> None:
        self._write(bytes(-self._size % _ALIGNMENT))
        self._directory[name] = dtype.str, shape, self._size
        for piece in pieces:
            self._write(np.ascontiguousarray(piece).reshape(-1).view(np.uint8))

    def finish(self) -> File:
        directory = json.dumps({"arrays": self._directory, **self.notes}).encode()
        self._write(directory + _TRAILER.pack(len(directory), zlib.crc32(directory)))
        return File(self._name, self._size, self._crc)


class ArrayFile:
    """A mapped file. It stays readable after compaction has deleted it."""

    def __init__(self, folder: Path, file: File) -> None:
        self.path, self.file = folder / file.name, file
        try:
            with self.path.open("rb") as opened:
                size = opened.seek(0, 2)
                if size != file.size:
                    raise damaged_segment(self.path, f"it has {size} of {file.size} bytes")
                self.content = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            raise damaged_segment(self.path, "it is missing") from None
        length, crc = _TRAILER.unpack(self.content[-_TRAILER.size :])
        directory = self.content[-_TRAILER.size - min(length, 1 << 24) : -_TRAILER.size]
        if not length or zlib.crc32(directory) != crc:
            raise damaged_segment(self.path, "it fails its checksum")
        if size <= VERIFIED_BYTES:
            self.verify()
        self.notes: dict[str, Any] = json.loads(directory)
        self.column_numbers = {name: number for number, name in enumerate(self.notes["columns"])}
        self._arrays: dict[str, NDArray[Any]] = {}

    def verify(self) -> None:
        crc, is_whole = 0, self.content.size() == self.file.size
        for piece in slices(self.file.size if is_whole else 0, _PIECE_BYTES):
            crc = zlib.crc32(memoryview(self.content)[piece], crc)
            self.release()
        if not is_whole or crc != self.file.crc:
            raise damaged_segment(self.path, "it fails its checksum")

    def release(self) -> None:
        """Stop counting the pages read so far as this process's memory. They stay readable."""
        self.content.madvise(mmap.MADV_DONTNEED)

    def get(self, name: str) -> NDArray[Any] | None:
        return self[name] if name in self.notes["arrays"] else None

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            dtype, shape, offset = self.notes["arrays"][name]
            flat = np.frombuffer(self.content, dtype, math.prod(shape), offset)
            self._arrays[name] = flat.reshape(shape)
        return self._arrays[name]
