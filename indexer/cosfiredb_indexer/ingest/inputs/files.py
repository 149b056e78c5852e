"""Input files: how they are named and digested, and why one could not be read."""

import os
from dataclasses import dataclass

from cosfiredb.errors import CosfireError, IncompleteError
from cosfiredb.images.files import plain_name
from cosfiredb.images.stamps import Stamp, digest_with, hash_file, read_stamp
from cosfiredb_indexer.arguments import PathLike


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


def file_digest(path: str, options: object, size: int) -> int:
    """Digest ``size`` bytes of a file, and the options that it is read by."""
    return digest_with(hash_file(path, size), spelled(options))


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
