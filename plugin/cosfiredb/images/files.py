"""Local files, compressed or not, behind one interface that bounds what they can cost."""

import bz2
import gzip
import io
import lzma
import mmap
import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

from cosfiredb.errors import IncompleteError, InputError, LimitError

MAX_UNPACKED_BYTES = 16 * 2**30
# Up to this size data sit in memory. Past it they are mapped, so the kernel can drop the pages.
IN_MEMORY_BYTES = 16 * 2**20
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_STEP_BYTES = 2**18
# Each with the most that its format can shrink data by.
_UNPACKERS: dict[bytes, tuple[Callable[[IO[bytes]], Any], int]] = {
    b"\x1f\x8b": (gzip.open, 1032),
    b"BZh": (bz2.open, 10**7),
    b"\xfd7zXZ\x00": (lzma.open, 10**4),
}


def plain_name(path: str | os.PathLike[str]) -> str:
    """A file's name without the suffix of its compression."""
    path = Path(path)
    return path.stem if path.suffix.lower() in (*COMPRESSED_SUFFIXES, ".fz") else path.name


class InputFile:
    """A file's bytes. Compressed ones are unpacked to a temporary file, as far as they are read.

    Only regular local files are opened: a URL is never fetched, and a pipe cannot block us.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        *,
        name: str | None = None,
        max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
    ) -> None:
        self.name = name or ("the image" if isinstance(source, bytes) else os.fspath(source))
        self._limit = max_unpacked_bytes
        self._packed: Any = None
        with self._errors():
            self._original = io.BytesIO(source) if isinstance(source, bytes) else self._open(source)
            self._plain: IO[bytes] = self._original
            magic = self._original.read(6)
            self._size = self._original.seek(0, os.SEEK_END)
            self._most = self._size  # that it can possibly hold
            for prefix, (unpacker, best_ratio) in _UNPACKERS.items():
                if magic.startswith(prefix):
                    self._original.seek(0)
                    self._most = best_ratio * self._size
                    self._packed, self._size = unpacker(self._original), 0
                    self._plain = io.BytesIO()
        self.is_packed = self._packed is not None

    def _open(self, path: str | os.PathLike[str]) -> IO[bytes]:
        if "\0" in os.fspath(path):
            raise InputError(f"{self.name!r} is not a file name.")
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise InputError(f"{self.name} is a folder, pipe or device. Name an ordinary file.")
        return Path(path).open("rb")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self.name}: no such file. Check the path.") from error
        except EOFError as error:
            raise self.incomplete("its compressed data end early") from error
        except (OSError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{self.name} cannot be read: {cause}.") from error

    def incomplete(self, cause: str) -> IncompleteError:
        """The error for a file that stops too soon."""
        return IncompleteError(
            f"{self.name} is truncated or still being written: {cause}. Copy it again, or wait."
        )

    def size(self, up_to: int | None = None) -> int:
        """The unpacked size. Unpacking stops once `up_to` bytes are known to be there."""
        while self._packed is not None and (up_to is None or self._size < up_to):
            self._check_limit(self._size)
            with self._errors():
                block = self._packed.read(_STEP_BYTES)
                self._plain.seek(self._size)
                self._size += self._plain.write(block)
                if self._size > IN_MEMORY_BYTES and isinstance(self._plain, io.BytesIO):
                    held, self._plain = self._plain, tempfile.TemporaryFile()  # noqa: SIM115
                    self._plain.write(held.getbuffer())
            if not block:
                self._packed = None
        return self._size

    def _check_limit(self, nbytes: int) -> None:
        if nbytes > self._limit:
            raise LimitError(
                f"{self.name} unpacks to more than the limit of {self._limit:,} bytes. "
                "Unpack it first, or use a smaller file."
            )

    def check_length(self, promised: int) -> None:
        """Raise unless there are as many bytes as a header promises, if possible without work."""
        if self.is_packed:
            self._check_limit(promised)
        if promised > self._most or self.size(promised) < promised:
            raise self.incomplete(
                f"it has fewer than the {promised:,} bytes that its header promises"
            )

    def check_checksum(self) -> None:
        """Unpack on to the checksum at the end, unless much is left that nobody has asked for."""
        self.size(min(self._size + IN_MEMORY_BYTES, self._limit))

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes."""
        self.size(offset + count)
        with self._errors():
            self._plain.seek(offset)
            return self._plain.read(count)

    def read_exactly(self, offset: int, count: int) -> bytes:
        """Bytes that a header has promised."""
        data = self.read(offset, count)
        if len(data) < count:
            raise self.incomplete("it has fewer bytes than its header promises")
        return data

    def view(self, offset: int, count: int) -> bytes | memoryview:
        """Promised bytes, memory-mapped if they are many."""
        if count <= IN_MEMORY_BYTES:
            return self.read_exactly(offset, count)
        self.check_length(offset + count)
        if isinstance(self._plain, io.BytesIO):
            return memoryview(self._plain.getvalue())[offset : offset + count]
        start = offset - offset % mmap.ALLOCATIONGRANULARITY
        with self._errors():
            self._plain.flush()
            self.check_unshrunk()
            mapped = mmap.mmap(
                self._plain.fileno(), offset + count - start, offset=start, access=mmap.ACCESS_READ
            )
        return memoryview(mapped)[offset - start :]

    def check_unshrunk(self) -> None:
        """Touching a mapped page past the end of a file kills the process, so look first."""
        if isinstance(self._plain, io.BufferedReader) and (
            os.fstat(self._plain.fileno()).st_size < self._size
        ):
            raise self.incomplete("it shrank while it was being read")

    def stream(self) -> IO[bytes]:
        """All the unpacked bytes, from the start. It is ours to close."""
        self.size()
        self._plain.seek(0)
        return self._plain

    def close(self) -> None:
        self._plain.close()
        self._original.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
