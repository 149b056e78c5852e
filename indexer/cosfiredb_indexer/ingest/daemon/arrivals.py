"""The daemon's books: which files it has taken, which are queued, and which gave trouble."""

import itertools
import logging
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cosfiredb.errors import InputError
from cosfiredb.images.stamps import Stamp
from cosfiredb_indexer.catalogues import CatalogueOptions, file_kind
from cosfiredb_indexer.ingest.daemon.events import event
from cosfiredb_indexer.ingest.daemon.inbox import Inbox
from cosfiredb_indexer.ingest.inputs.files import Failure, spelled
from cosfiredb_indexer.ingest.inputs.images import ImageEntry
from cosfiredb_indexer.ingest.plan import intake
from cosfiredb_indexer.ingest.plan.ledger import CatalogueEntry
from cosfiredb_indexer.ingest.plan.session import Session

IMAGES, CATALOGUES = "image", "catalogue"

_IMAGES_AT_ONCE, _BYTES_AT_ONCE = 2048, 1 << 32
_STALLED_SECONDS = 60  # after which a file that ends early counts as failed, and not as waiting
_WATCHED = 500
_RETRY_SECONDS = 3600  # the fault may have been the filesystem's


class Arrivals:
    """The files of one inbox against the ledger.

    Trouble is kept in memory alone, so a restart, perhaps with better options, tries it again.

    Attributes
    ----------
    images, catalogues
        A copy of the committed ledger, by path.
    queued
        The kind and stamp of each whole file that has yet to be taken.
    """

    def __init__(
        self,
        session: Session,
        root: Path,
        options: CatalogueOptions,
        *,
        settle_s: float,
        ignore: Iterable[str],
        outputs: Iterable[Path],
    ) -> None:
        self.session, self.options, self._settle_s = session, options, settle_s
        self.images, self.catalogues = session.ledger.images(), session.ledger.catalogues()
        known = {
            path: own.stamp for book in (self.images, self.catalogues) for path, own in book.items()
        }
        self.inbox = Inbox(
            root, settle_s=settle_s, known=known, ignore=[*ignore], outputs=[*outputs]
        )
        self.queued: dict[str, dict[str, Stamp]] = {IMAGES: {}, CATALOGUES: {}}
        self.taken: set[str] = set()
        self._trouble: dict[str, tuple[Failure, float]] = {}
        # For files that may be filling: when to read each again, and how long it last waited.
        self._filling: dict[str, tuple[float, float]] = {}

    def poll(self) -> list[str]:
        """Bring the books up to date with the inbox, and return the files that changed."""
        was_there, now = self.inbox.is_there, time.monotonic()
        for path, (_, since) in self._trouble.items():
            if now - since < _RETRY_SECONDS:
                break
            self.inbox.doubt(path)
        # These are the files most likely to be written to in place.
        books = (self._trouble, self.catalogues)
        closely = [path for book in books for path in itertools.islice(reversed(book), _WATCHED)]
        changes = self.inbox.poll(closely=closely)
        if self.inbox.is_there != was_there:
            event("inbox_back" if self.inbox.is_there else "inbox_missing", logging.WARNING)
        # New paths first, so that a renamed catalogue is known before its old name is reused.
        # Then the oldest first, since the later version of a file wins.
        times = {path: self.inbox.settled[path][1] for path in changes if changes[path]}
        for path in sorted(changes, key=lambda p: (p in self.catalogues, times.get(p, 0), p)):
            self._forget(path)
            if changes[path]:
                self.enqueue(path, self.inbox.settled[path])
        for path, (due, _) in self._filling.items():
            if now >= due and path in self.taken:
                self.queued[IMAGES][path] = self.images[path].stamp
        return list(changes)

    def _forget(self, path: str) -> None:
        self.taken.discard(path)
        self._trouble.pop(path, None)
        self._filling.pop(path, None)
        for queue in self.queued.values():
            queue.pop(path, None)

    def enqueue(self, path: str, stamp: Stamp) -> None:
        books = ((IMAGES, self.images), (CATALOGUES, self.catalogues))
        known = (kind for kind, book in books if path in book and book[path].stamp == stamp)
        try:
            # Text with unfamiliar column names is a catalogue if the user has named them.
            has_names = self.options != CatalogueOptions()
            kind = next(known, None) or file_kind(path) or (CATALOGUES if has_names else None)
            if kind is None:
                raise InputError(
                    f"{path} is no image, and has no columns that a catalogue has. "
                    "Name them with --ra-column and --dec-column, or pass over it with --ignore."
                )
        except Exception as error:  # whatever is wrong with one file, the others go on
            self.fail(path, Failure.of(path, error))
        else:
            self.queued[kind][path] = stamp

    def is_new(self, path: str) -> bool:
        """Whether a file is in none of the books."""
        books: list[Container[object]] = [self.taken, self._trouble, *self.queued.values()]
        return path not in self.inbox and not any(path in book for book in books)

    def has_read(self, path: str, stamp: Stamp) -> bool:
        """Whether the daemon has read this version of a catalogue, with today's options."""
        entry = self.catalogues.get(path)
        is_current = entry and (entry.stamp, entry.options) == (stamp, spelled(self.options))
        return bool(entry and is_current and entry.turn)

    def fail(self, path: str, failure: Failure) -> None:
        self._forget(path)
        self._trouble[path] = failure, time.monotonic()
        name = "waiting" if failure.incomplete else "failed"
        event(name, logging.WARNING, file=path, reason=failure.message)

    def book_failures(self) -> bool:
        """Move the session's failures to the books, and return whether there were any."""
        failures, self.session.failures = self.session.failures, {}
        for path, failure in failures.items():
            self.fail(path, failure)
        return bool(failures)

    def next_images(self) -> list[str]:
        """Return as many queued images as can be read without keeping the rest waiting long."""
        paths, size = [], 0
        for path, stamp in self.queued[IMAGES].items():
            paths.append(path)
            size += stamp[0]
            if len(paths) == _IMAGES_AT_ONCE or size > _BYTES_AT_ONCE:
                break
        return paths

    def inspect(self, paths: list[str], *, as_cutouts: bool = False) -> dict[str, ImageEntry]:
        """Enter queued images in the ledger, short of a commit, and return them."""
        found = intake.inspect(self.session, paths, as_cutouts=as_cutouts)
        for path, entry in list(found.items()):
            _, waited = self._filling.pop(path, (0, self._settle_s / 2))
            if entry.stamp != self.queued[IMAGES][path]:
                del found[path]
                self._forget(path)
                self.inbox.doubt(path)
            elif entry.may_be_filling and len(self._filling) < _WATCHED:
                wait = min(max(2 * waited, 0.1), _RETRY_SECONDS)
                self._filling[path] = time.monotonic() + wait, wait
        self.book_failures()
        return found

    def commit(self, entries: Mapping[str, ImageEntry | CatalogueEntry]) -> None:
        """Store these entries, and whatever else the ledger has waiting."""
        known = (self.images, self.catalogues)
        changed = {p: own for p, own in entries.items() if all(own != b.get(p) for b in known)}
        self.session.ledger.put(changed)
        self.session.commit_ledger()
        for path, entry in changed.items():
            if isinstance(entry, ImageEntry):
                self.images[path] = replace(entry)
            else:
                self.catalogues[path] = replace(entry)

    def mark_taken(self, kind: str, paths: Iterable[str]) -> None:
        for path in paths:
            if self.queued[kind].pop(path, None):
                self.taken.add(path)

    def trouble(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return why files are waiting, and why others failed, by path."""
        waiting = dict.fromkeys(self.inbox.changing, "it may still be being written")
        for queue in self.queued.values():
            waiting |= dict.fromkeys(queue, "it is queued")
        failed = {}
        for path, (failure, since) in self._trouble.items():
            if failure.incomplete and time.monotonic() - since < _STALLED_SECONDS:
                waiting[path] = failure.message
            else:
                failed[path] = failure.message
        return waiting, failed
