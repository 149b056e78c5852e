"""Versions of input files: a stamp that is cheap to check, and a digest of the content."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from cosfiredb.errors import CosfireError, IncompleteError, InputError
from cosfiredb.images.files import plain_name
from cosfiredb_indexer.arguments import PathLike

# Size, and the times of the last change to the content and to the inode. The last catches a
# copy that kept the old modification time.
Stamp = tuple[int, int, int]

_DIGEST_BITS = 52  # exact as a float too, so it survives JSON and a filter
_CHUNK_BYTES = 1 << 20


def read_stamp(path: str) -> Stamp | None:
    """Return a file's stamp, or None if it is not there to be read."""
    try:
        status = os.stat(path)  # noqa: PTH116 - twice as quick, for large inboxes
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def real_path(path: PathLike) -> str:
    """Spell a file one way from any folder. Its own name stays, since a link's name is its id."""
    folder, name = os.path.split(os.fspath(path).replace("\0", "\ufffd"))
    return os.path.join(os.path.realpath(folder), name)  # noqa: PTH118


def is_packed(path: str) -> bool:
    """Whether a file is named as compressed, and so is dear to open."""
    return not path.endswith(plain_name(path))


def check_unchanged(path: str, stamp: Stamp | None) -> Stamp:
    """Return the stamp, if the file still has it."""
    if stamp is None or read_stamp(path) != stamp:
        raise IncompleteError(f"{path} changed while it was being read. Retry once it is whole.")
    return stamp


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2s(content, digest_size=8).digest()) >> 64 - _DIGEST_BITS


def file_digest(path: str, options: object, size: int) -> int:
    """Digest ``size`` bytes of a file, and the options that it is read by."""
    content = hashlib.sha256()
    try:
        with Path(path).open("rb") as file:
            for start in range(0, size, _CHUNK_BYTES):
                content.update(file.read(min(_CHUNK_BYTES, size - start)))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the file.") from error
    return digest(content.digest() + spelled(options).encode())


def spelled(options: object) -> str:
    """Spell the options that are set, so that a release with a new option redoes nothing."""
    return repr({name: value for name, value in sorted(vars(options).items()) if value is not None})


@dataclass(frozen=True)
class Failure:
    """Why a file could not be read, and whether that may be because it is still being written."""

    message: str
    incomplete: bool = False

    @classmethod
    def of(cls, path: str, error: Exception) -> "Failure":
        if isinstance(error, CosfireError):
            return cls(" ".join(str(error).split()), isinstance(error, IncompleteError))
        return cls(f"{path} could not be processed ({error!r}). Check the file, or leave it out.")

    @classmethod
    def fatal(cls, path: str) -> "Failure":
        return cls(f"{path} killed each worker that read it. Check the file and the free memory.")
