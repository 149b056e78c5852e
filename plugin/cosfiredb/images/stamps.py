"""Versions of a file: a stamp that is cheap to check, and a digest of the content."""

import hashlib
import os
from pathlib import Path

from cosfiredb.errors import InputError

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


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2s(content, digest_size=8).digest()) >> 64 - _DIGEST_BITS


def hash_file(path: str, size: int) -> bytes:
    """Return the SHA-256 of the first ``size`` bytes of a file."""
    content = hashlib.sha256()
    try:
        with Path(path).open("rb") as file:
            for start in range(0, size, _CHUNK_BYTES):
                content.update(file.read(min(_CHUNK_BYTES, size - start)))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the file.") from error
    return content.digest()


def digest_with(file_hash: bytes, options: str) -> int:
    """Return what records call a file that is read with some options, as the ledger spells them."""
    return digest(file_hash + options.encode())
