"""What the operating system and LMDB report, as one line with a remedy."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from cosfiredb.errors import CorruptError, SameProcessIdError, StorageError

_FULL = "Free some space and run it again; every finished batch is safe."
_NO_LOCKS = "Its filesystem has no working file locks; keep the database on a local disk."
_FORBIDDEN = "Check the folder's permissions, or work on a copy."
_REMEDIES = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
    errno.EIO: "The disk is full or failing; every finished batch is safe if it is only full.",
    errno.ENOLCK: _NO_LOCKS,
    errno.ENOSYS: _NO_LOCKS,
    errno.EOPNOTSUPP: _NO_LOCKS,
    errno.EACCES: _FORBIDDEN,
    errno.EPERM: _FORBIDDEN,
    errno.EROFS: _FORBIDDEN,
    errno.ENOMEM: "The database is memory-mapped, so raise the limit on address space (ulimit -v).",
}
_DAMAGE = (
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.VersionMismatchError,
)


def same_process_id(folder: Path) -> SameProcessIdError:
    return SameProcessIdError(
        f"Cannot use {folder}: a process in another container has it open under the same process "
        f"id, {os.getpid()}, and LMDB tells its readers apart by that. Let the containers share a "
        "PID namespace (docker run --pid=container:NAME)."
    )


def damaged_records(folder: Path, cause: str) -> CorruptError:
    return CorruptError(
        f"{folder / 'data.mdb'} is damaged: {cause}. Restore a snapshot, or ingest again."
    )


def damaged_segment(path: Path, cause: str) -> CorruptError:
    return CorruptError(
        f"{path} is damaged: {cause}. Rebuild it with: cosfiredb check --repair {path.parents[1]}"
    )


def moved(folder: Path) -> StorageError:
    return StorageError(
        f"{folder} has been moved, replaced or deleted since it was opened. "
        "Open the database again, where it is now."
    )


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn the errors of the filesystem and of LMDB into ours."""
    try:
        yield
    except _DAMAGE as error:
        raise damaged_records(folder, str(error).rpartition(": ")[2]) from error
    except (lmdb.MapFullError, lmdb.MapResizedError) as error:
        raise StorageError(
            f"{folder} has outgrown its memory map. Open it again, with a higher limit on "
            "address space (ulimit -v) if one is set."
        ) from error
    except (OSError, lmdb.Error) as error:
        # LMDB's errors carry no number, only its text.
        cause = getattr(error, "strerror", None) or str(error).rpartition(": ")[2]
        remedies = (text for code, text in _REMEDIES.items() if os.strerror(code) == cause)
        remedy = next(remedies, "Check the path and its disk.")
        raise StorageError(f"Cannot use {folder}: {cause}. {remedy}") from error
