"""Keep hosts apart on a network filesystem, where LMDB's table of readers cannot be shared.

A process that uses a database there keeps a *claim*: an empty file in the folder, which is named
for its host and for whether it writes, and which it touches every few seconds. It makes its own
claim before it looks for others, so of two that arrive together at least one sees the other.
"""

import fcntl
import io
import os
import secrets
import socket
import threading
import time
import weakref
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from urllib.parse import quote, unquote

from cosfiredb.errors import StorageError
from cosfiredb.storage.failures import explained
from cosfiredb.storage.records.locking import not_inherited
from cosfiredb.storage.records.mounts import NetworkMount, network_mount

SUFFIX = ".claim"
RENEWED_S = 10.0
EXPIRES_S = 120.0

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _this_host() -> str:
    """Return the host's name, after part of its kernel's id, since two hosts may share a name."""
    boot = _BOOT_ID.read_text()[:8] if _BOOT_ID.exists() else ""
    return f"{boot}@{quote(socket.gethostname(), safe='')}"


def claim(folder: Path, *, writing: bool) -> "HostClaim | None":
    """Claim a folder if it is on a network filesystem. Raise if another host is in the way."""
    mount = network_mount(folder)
    with explained(folder):
        return None if mount is None else HostClaim(folder, mount, writing=writing)


def _withdraw(directory: int, name: str, pid: int, stopped: threading.Event) -> None:
    if os.getpid() == pid:
        stopped.set()
        with suppress(OSError):
            os.unlink(name, dir_fd=directory)


def _keep_renewing(reference: "weakref.ref[HostClaim]", stopped: threading.Event) -> None:
    while not stopped.wait(RENEWED_S) and (held := reference()):
        with suppress(StorageError):  # The next use renews it again, and reports the error.
            held.renew()
        del held


class HostClaim:
    """One process's word that it reads a folder, or that it writes to it.

    Attributes
    ----------
    is_alone
        Whether it has a file, and no other host had a claim at the last look. A reader that
        may not write in the folder has no file, and can only look out for writers.
    """

    def __init__(self, folder: Path, mount: NetworkMount, *, writing: bool) -> None:
        self._folder, self._mount, self._writing = folder, mount, writing
        self._host, self._pid = _this_host(), os.getpid()
        self._name = f"{'write' if writing else 'read'}.{secrets.token_hex(6)}.{self._host}{SUFFIX}"
        self._renewed_at = 0.0
        self._file: io.FileIO | None = None
        self.is_alone = False
        # The open folder stays the same one if it is renamed.
        self._directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._directory)
        self._stopped = stopped = threading.Event()
        self._withdraw = weakref.finalize(
            self, _withdraw, self._directory, self._name, self._pid, stopped
        )
        try:
            self._make_file()
            self.renew()
        except BaseException:
            self.release()
            raise
        arguments = weakref.ref(self), stopped
        threading.Thread(target=_keep_renewing, args=arguments, daemon=True).start()

    def _open(self, name: str, mode: str) -> io.FileIO:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o666, dir_fd=self._directory)

        return not_inherited(io.FileIO(name, mode, opener=opener))

    def _make_file(self) -> None:
        try:
            self._file = self._open(self._name, "x")
        except OSError:
            if self._writing:
                raise
            return
        with suppress(OSError):  # Some filesystems keep no modes.
            os.fchmod(self._file.fileno(), 0o644)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
        except OSError:
            if self._mount.shares_locks:  # Without the lock, other hosts would take it for dead.
                raise
        self._sweep(os.fstat(self._file.fileno()).st_mtime)

    def _sweep(self, now: float) -> None:
        """Delete what this host's killed processes have left. A suspended one keeps its lock."""
        for name in filter(self._is_own, self._names()):
            with suppress(OSError), self._open(name, "r") as file:
                if now - os.fstat(file.fileno()).st_mtime > EXPIRES_S:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    os.unlink(name, dir_fd=self._directory)

    def release(self) -> None:
        if self._file is not None:
            self._file.close()  # first, or NFS would keep the deleted file under another name
        self._withdraw()

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    def confirm(self) -> bool:
        """Say whether it still holds. It lapses while its process is suspended."""
        return self._is_recent() or self.renew()

    def _is_recent(self) -> bool:
        return abs(time.time() - self._renewed_at) < (EXPIRES_S / 4 if self._file else 1.0)

    def renew(self) -> bool:
        """Touch the file and look at the others. Return False if a host has deleted it as stale."""
        now = started = time.time()
        with explained(self._folder):
            if self._file is not None:
                try:
                    os.utime(self._name, dir_fd=self._directory)
                    # Ages are taken by the file server's clock, which all hosts share.
                    now = os.stat(self._name, dir_fd=self._directory).st_mtime
                except FileNotFoundError:
                    return False
            other = self._other_claim(now)
        self.is_alone = other is None and self._file is not None
        # A host that has arrived since a recent renewal sees this claim, and is the one refused.
        if other and (self._writing or other.startswith("write.")) and not self._is_recent():
            raise self._refusal(other)
        self._renewed_at = started
        return True

    def _names(self) -> list[str]:
        # Listing moves a descriptor's position, which threads would share.
        listing = os.open(".", os.O_RDONLY, dir_fd=self._directory)
        try:
            return [name for name in os.listdir(listing) if name.endswith(SUFFIX)]  # noqa: PTH208
        finally:
            os.close(listing)

    def _is_own(self, name: str) -> bool:
        return name.endswith(f".{self._host}{SUFFIX}")

    def _other_claim(self, now: float) -> str | None:
        """Return the name of a live claim of another host, a writer's if there is one."""
        writers_first = sorted(filterfalse(self._is_own, self._names()), reverse=True)
        return next((name for name in writers_first if self._is_live(name, now)), None)

    def _is_live(self, name: str, now: float) -> bool:
        try:
            # NFS may answer stat from its cache, but asks the server when a file is opened.
            with self._open(name, "r") as file:
                is_stale = now - os.fstat(file.fileno()).st_mtime > EXPIRES_S
                if self._mount.shares_locks and not is_stale:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    return False  # Its process has died, or has yet to look and will see this one.
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False
        if is_stale:
            with suppress(OSError):
                os.unlink(name, dir_fd=self._directory)
        return not is_stale

    def _refusal(self, other: str) -> StorageError:
        host = unquote(other.removesuffix(SUFFIX).partition("@")[2])
        doing = "writing to" if other.startswith("write.") else "reading"
        return StorageError(
            f"Cannot {'write to' if self._writing else 'read'} {self._folder}: the host {host} is "
            f"{doing} it, and on a network filesystem ({self._mount.kind}) hosts cannot share a "
            "database that changes. Work on that host or stop its programs, and give other hosts a "
            f"copy from 'cosfiredb snapshot'. If it has crashed, wait {EXPIRES_S:g} s."
        )
