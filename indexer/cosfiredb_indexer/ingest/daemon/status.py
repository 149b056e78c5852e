"""The daemon's claim on a database, and its status, which it keeps without the writer's lock."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cosfiredb.errors import LockedError, StorageError

_LOCK, _STATUS = "watch.lock", "watch.json"


@contextmanager
def sole_daemon(db_path: Path) -> Iterator[None]:
    """Hold the right to watch a database. The kernel frees it however the process ends."""
    try:
        file = (db_path / _LOCK).open("a")
    except OSError as error:
        raise StorageError(
            f"Cannot write in {db_path}: {error.strerror}. Check its mode."
        ) from error
    with file:
        for _ in range(20):  # `read_status` holds the lock for an instant
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise LockedError(
                f"Another 'cosfiredb watch' holds the lock on {db_path}. Stop that one first, "
                "or link this inbox into its inbox."
            )
        yield


def write_status(db_path: Path, status: dict[str, Any]) -> None:
    partial = db_path / f"{_STATUS}.partial"
    with suppress(OSError):  # A full disk is reported where it matters, by the next commit.
        partial.write_text(json.dumps(status), encoding="utf-8")
        partial.replace(db_path / _STATUS)


def read_status(db_path: Path) -> dict[str, Any] | None:
    """Return the daemon's last status, or None if none has watched this database."""
    try:
        status: dict[str, Any] = json.loads((db_path / _STATUS).read_bytes())
    except (OSError, ValueError):
        return None
    try:
        with suppress(FileNotFoundError), (db_path / _LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return status | {"running": True}
    return status | {"running": False, "state": "stopped"}
