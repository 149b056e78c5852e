"""Poll a folder for files that have stopped changing. NFS and Lustre send no notices."""

import fnmatch
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cosfiredb.images.reading import is_image_name
from cosfiredb.images.stamps import Stamp, read_stamp
from cosfiredb_indexer.catalogues import is_catalogue_name

CHECKED_EACH_POLL = 2000
_RELIST_SECONDS = 60  # in case a filesystem caches, or does not keep, a folder's times
_COARSEST_CLOCK_SECONDS = 2.5
_TEXT_SUFFIXES = (".csv", ".tsv", ".ecsv", ".txt", ".srl", ".gaul", ".tab", ".dat")


@dataclass
class _Folder:
    stamp: Stamp | None = None
    changed_at: float = 0.0
    listed_at: float = 0.0
    inodes: dict[str, int] = field(default_factory=dict)  # of its files, by path
    folders: list[str] = field(default_factory=list)


class Inbox:
    """The images and catalogues in and below a folder.

    A poll looks at each folder, lists those that changed, and looks at the files that are new or
    still changing. Settled files take turns, so an idle poll costs the same however many there are.

    Parameters
    ----------
    settle_s
        How long a file must stay as it is before it counts as whole.
    known
        Stamps that need not settle again.
    ignore
        Patterns for the names of files and folders to pass over, as hidden ones are.
    outputs
        Our own folders, which may lie in the inbox.

    Attributes
    ----------
    settled
        The stamp of each file that is there and whole, by path.
    """

    def __init__(
        self,
        root: Path,
        *,
        settle_s: float,
        known: Mapping[str, Stamp],
        ignore: Sequence[str] = (),
        outputs: Sequence[Path] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._root, self._settle_s, self._known = root, settle_s, known
        self._ignore, self._clock = [".*", *ignore], clock
        self._outputs = {os.path.realpath(folder) for folder in outputs}
        self._folders: dict[str, _Folder] = {}
        self._turns: deque[str] = deque()
        self._in_turns: set[str] = set()
        self.settled: dict[str, Stamp] = {}
        self.changing: dict[str, tuple[Stamp, float]] = {}
        self.is_there = True

    def __contains__(self, path: str) -> bool:
        return path in self.settled or path in self.changing

    def poll(self, *, closely: Iterable[str] = ()) -> dict[str, bool]:
        """Return the files that have settled (True), or changed or gone (False), since last time.

        Those in `closely` are looked at now, without waiting for their turn.
        """
        now, changes = self._clock(), dict[str, bool]()
        suspects = self._walk(now).union(filter(self.settled.__contains__, closely))
        for _ in range(min(CHECKED_EACH_POLL, len(self._turns))):
            path = self._turns.popleft()
            if path in self.settled:
                self._turns.append(path)
                suspects.add(path)
            else:
                self._in_turns.remove(path)
        for path in suspects.union(self.changing):
            stamp = read_stamp(path)
            if stamp is not None and stamp == self.settled.get(path):
                continue
            before, since = self.changing.pop(path, (None, now))
            was_settled = self.settled.pop(path, None) is not None
            if stamp is not None and stamp != before:
                since = now
            if stamp is not None and self._has_settled(path, stamp, now - since):
                self.settled[path], changes[path] = stamp, True
                if path not in self._in_turns:
                    self._in_turns.add(path)
                    self._turns.append(path)
                continue
            if stamp is not None:
                self.changing[path] = stamp, since
            if was_settled or stamp != before:
                changes[path] = False
        return changes

    def doubt(self, path: str) -> None:
        """Have a file settle afresh, without waiting for its turn."""
        if self.settled.pop(path, None):
            self.changing[path] = (-1, 0, 0), self._clock()  # a stamp that no file has

    def _has_settled(self, path: str, stamp: Stamp, still_s: float) -> bool:
        if stamp == self._known.get(path) or still_s >= 3 * self._settle_s:
            return True
        return still_s >= self._settle_s and not _stops_in_mid_line(path)

    def _walk(self, now: float) -> set[str]:
        """Return the files that listings show to be new, replaced or gone."""
        suspects: set[str] = set()
        root = os.path.realpath(self._root)
        before, self._folders = self._folders, {}
        pending = [root]
        while pending:
            path = pending.pop()
            if path in self._folders or (path in self._outputs and path != root):
                continue
            folder, stamp = before.get(path) or _Folder(), read_stamp(path)
            if stamp != folder.stamp:
                folder.stamp, folder.changed_at = stamp, now
            # A file that comes within a tick of the last change leaves the folder's time as is.
            is_recent = folder.listed_at <= folder.changed_at + _COARSEST_CLOCK_SECONDS
            if stamp is None or is_recent or now - folder.listed_at > _RELIST_SECONDS:
                try:
                    suspects |= self._list(path, folder)
                except OSError:
                    continue
                folder.listed_at = now
            self._folders[path] = folder
            pending += folder.folders
        for path in before.keys() - self._folders.keys():
            suspects.update(before[path].inodes)
        self.is_there = root in self._folders
        return suspects

    def _list(self, path: str, folder: _Folder) -> set[str]:
        inodes, folders = {}, []
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.path not in folder.inodes:
                    if any(fnmatch.fnmatchcase(entry.name, pattern) for pattern in self._ignore):
                        continue
                    if _is_folder(entry):
                        folders.append(os.path.realpath(entry.path))
                        continue
                    if not is_image_name(entry.name) and not is_catalogue_name(entry.name):
                        continue
                inodes[entry.path] = entry.inode()
        differing = {name for name, _ in inodes.items() ^ folder.inodes.items()}
        # A link whose file was not there last time, or a file that could not be looked at.
        differing |= inodes.keys() - self.settled.keys()
        folder.inodes, folder.folders = inodes, folders
        return differing


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that loops
        return False


def _stops_in_mid_line(path: str) -> bool:
    """Text has no length in a header. One that lacks its last line end may have only stalled."""
    if not path.lower().endswith(_TEXT_SUFFIXES) or not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) not in b"\r\n"
    except OSError:
        return False
