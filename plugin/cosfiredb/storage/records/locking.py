"""One writer at a time. The kernel drops these locks when a process dies, however it dies."""

import fcntl
import io
import os
import time
import weakref
from pathlib import Path

from cosfiredb.errors import LockedError
from cosfiredb.storage.failures import explained

WRITER_LOCK = "writer.lock"

_POLL_S = 0.02
_open_files: "weakref.WeakSet[io.FileIO]" = weakref.WeakSet()


def _close_inherited() -> None:
    # A forked worker would otherwise keep the lock after the writer had gone.
    for file in list(_open_files):
        file.close()


os.register_at_fork(after_in_child=_close_inherited)


def not_inherited(file: io.FileIO) -> io.FileIO:
    """Have a file closed in every forked child."""
    _open_files.add(file)
    return file


def _take(path: Path, deadline: float) -> io.FileIO | None:
    file = not_inherited(io.FileIO(path, "a"))
    try:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    file.close()
                    return None
                time.sleep(_POLL_S)
    except BaseException:
        file.close()
        raise


def _drop(file: io.FileIO | None) -> None:
    if file is not None and not file.closed:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while a child is starting
        file.close()


def let_others_queue() -> None:
    """Pause after giving way, so that all who were already waiting come before this writer."""
    time.sleep(3 * _POLL_S)


class WriterLock:
    """The right to write to one folder. A forked child does not inherit it."""

    def __init__(self, folder: Path, *, wait_s: float = 0) -> None:
        self._folder = folder
        deadline = time.monotonic() + wait_s
        with explained(folder):
            # Whoever waits holds the queue, so a writer that lets go cannot jump back in first.
            queue = _take(folder / "queue.lock", deadline)
            try:
                file = queue and _take(folder / WRITER_LOCK, deadline)
            finally:
                _drop(queue)
        if file is None:
            raise LockedError(
                f"Another writer has {folder} open. Wait for it to finish or stop it; "
                "searching needs no lock and works meanwhile."
            )
        self._file = file

    @property
    def held(self) -> bool:
        return not self._file.closed

    def is_wanted(self) -> bool:
        """Say whether another writer is waiting."""
        with explained(self._folder):
            queue = _take(self._folder / "queue.lock", 0)
            _drop(queue)
        return queue is None

    def release(self) -> None:
        _drop(self._file)
