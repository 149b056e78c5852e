"""The daemon's books: which files it has taken, which are queued, and which gave trouble."""

import itertools
import logging
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import CatalogueOptions, file_kind
from cosfiredb_indexer.ingest.files import Failure, ImageFile, Stamp, spelled
from cosfiredb_indexer.ingest.inbox import Inbox
from cosfiredb_indexer.ingest.ledger import CATALOGUES, IMAGES, Entry
from cosfiredb_indexer.ingest.pipeline import Pipeline

log = logging.getLogger("cosfiredb.watch")

_IMAGES_AT_ONCE, _BYTES_AT_ONCE = 2048, 1 << 32
_STALLED_SECONDS = 60  # after which a file that ends early counts as failed, and not as waiting
_WATCHED = 500
_RETRY_SECONDS = 3600  # the fault may have been the filesystem's


def event(name: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Log something that happened, as a name and its fields."""
    log.log(level, name, extra={"fields": fields})


class Arrivals:
    """The files of one inbox against the ledger.

    Trouble is kept in memory alone, so a restart, perhaps with better options, tries it again.

    Attributes
    ----------
    entries
        A copy of the committed ledger, by kind and path.
    queued
        The kind and stamp of each whole file that has yet to be taken.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        root: Path,
        options: CatalogueOptions,
        *,
        settle_s: float,
        ignore: Iterable[str],
        outputs: Iterable[Path],
    ) -> None:
        self.pipeline, self.options = pipeline, options
        self.entries = {kind: pipeline.ledger.entries(kind) for kind in (IMAGES, CATALOGUES)}
        self._options = {IMAGES: spelled(pipeline.image_options), CATALOGUES: spelled(options)}
        known = {path: e.stamp for own in self.entries.values() for path, e in own.items()}
        self.inbox = Inbox(
            root, settle_s=settle_s, known=known, ignore=[*ignore], outputs=[*outputs]
        )
        self.queued: dict[str, dict[str, Stamp]] = {IMAGES: {}, CATALOGUES: {}}
        self.taken: set[str] = set()
        self._trouble: dict[str, tuple[Failure, float]] = {}

    def poll(self) -> bool:
        """Bring the books up to date with the inbox, and return whether anything changed."""
        was_there = self.inbox.is_there
        for path, (_, since) in self._trouble.items():
            if time.monotonic() - since < _RETRY_SECONDS:
                break
            self.inbox.doubt(path)
        # These are the files most likely to be written to in place.
        books = (self._trouble, self.entries[CATALOGUES])
        closely = [one for book in books for one in itertools.islice(reversed(book), _WATCHED)]
        changes = self.inbox.poll(closely=closely)
        if self.inbox.is_there != was_there:
            event("inbox_back" if self.inbox.is_there else "inbox_missing", logging.WARNING)
        # New paths first, so that a renamed catalogue is known before its old name is reused.
        for path in sorted(changes, key=lambda path: (path in self.entries[CATALOGUES], path)):
            self._forget(path)
            if changes[path]:
                self.enqueue(path, self.inbox.settled[path])
        return bool(changes)

    def _forget(self, path: str) -> None:
        self._trouble.pop(path, None)
        self.taken.discard(path)
        for queue in self.queued.values():
            queue.pop(path, None)

    def enqueue(self, path: str, stamp: Stamp) -> None:
        kind: str | None = next((k for k in self.queued if self.is_current(k, path, stamp)), None)
        try:
            # Text with unfamiliar column names is a catalogue if the user has named them.
            has_names = self.options != CatalogueOptions()
            kind = kind or file_kind(path) or (CATALOGUES if has_names else None)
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

    def is_current(self, kind: str, path: str, stamp: Stamp) -> bool:
        """Whether the ledger has this version of a file, read with today's options."""
        entry = self.entries[kind].get(path)
        return entry is not None and (entry.stamp, entry.options) == (stamp, self._options[kind])

    def fail(self, path: str, failure: Failure) -> None:
        self._forget(path)
        self._trouble[path] = failure, time.monotonic()
        name = "waiting" if failure.incomplete else "failed"
        event(name, logging.WARNING, file=path, reason=failure.message)

    def book_failures(self) -> bool:
        """Move the pipeline's failures to the books, and return whether there were any."""
        failures, self.pipeline.failures = self.pipeline.failures, {}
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

    def inspect(self, paths: list[str]) -> dict[ImageFile, Entry]:
        """Enter queued images in the ledger, short of a commit, and return them."""
        found = {}
        for image in self.pipeline.inspect(paths):
            if image.stamp == self.queued[IMAGES][image.path]:
                found[image] = self.pipeline.ledger.note_image(image)
            else:
                self._forget(image.path)
                self.inbox.doubt(image.path)
        self.book_failures()
        return found

    def commit(self, changed: Mapping[str, Mapping[str, Entry]]) -> None:
        """Commit the open transaction with these entries, by kind and path."""
        for kind, own in changed.items():
            for path, entry in own.items():
                if entry != self.entries[kind].get(path):
                    self.pipeline.ledger.put(kind, path, entry)
        self.pipeline.commit()
        for kind, own in changed.items():
            self.entries[kind] |= {path: replace(entry) for path, entry in own.items()}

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
