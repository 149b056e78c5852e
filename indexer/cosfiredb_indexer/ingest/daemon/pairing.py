"""Bring each catalogue and each image in an inbox together once, whichever came first.

Images are numbered as they arrive, and a catalogue notes the last number that it has met. So what
is left to do follows from the ledger alone, and a restart needs no memory of the work in hand.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from cosfiredb.errors import InputError
from cosfiredb.images.reading import Footprint
from cosfiredb.images.stamps import Stamp, read_stamp
from cosfiredb_indexer.catalogues import open_catalogue
from cosfiredb_indexer.ingest.daemon.arrivals import CATALOGUES, IMAGES, Arrivals
from cosfiredb_indexer.ingest.daemon.events import event
from cosfiredb_indexer.ingest.inputs.cutouts import rows_by_path
from cosfiredb_indexer.ingest.inputs.files import check_unchanged
from cosfiredb_indexer.ingest.inputs.images import ImageEntry
from cosfiredb_indexer.ingest.inputs.spool import Cones, Spool, spool_catalogue
from cosfiredb_indexer.ingest.plan import intake
from cosfiredb_indexer.ingest.plan.ledger import CatalogueEntry
from cosfiredb_indexer.ingest.plan.reconciler import reconcile
from cosfiredb_indexer.ingest.summary import Summary

READ, FIRST_TURN = 1, 2  # a catalogue that has met no image yet; the first image's number
_SPOOLS_KEPT = 32
_MOSAICS_AT_ONCE = 4


class _SkyIndex:
    """Some files, by where they are on the sky."""

    def __init__(self, entries: Mapping[str, ImageEntry | CatalogueEntry]) -> None:
        self._paths = [path for path, entry in entries.items() for _ in entry.cones]
        self._cones = Cones([cone for entry in entries.values() for cone in entry.cones])

    def touching(self, cones: Iterable[Footprint]) -> set[str]:
        return {self._paths[at] for cone in cones for at in self._cones.touching(cone)}


class Pairing:
    """The work of a daemon that takes images with catalogues.

    Attributes
    ----------
    met
        The files that have met a partner.
    """

    def __init__(self, arrivals: Arrivals) -> None:
        self._arrivals, self._session = arrivals, arrivals.session
        self._images, self._catalogues = arrivals.images, arrivals.catalogues
        turns = (own.turn for book in (self._images, self._catalogues) for own in book.values())
        self._last_turn = max(READ, max(turns, default=0))
        # The catalogues that may have work, in turn, each with the images that may be new to it.
        self._due: dict[str, set[str]] = {}
        self.met: set[str] = set()
        self._spools: dict[str, tuple[Stamp, Spool]] = {}
        self._lists: dict[str, dict[str, list[int]]] = {}
        self._listers: dict[str, set[str]] = defaultdict(set)
        self._indexes: dict[str, _SkyIndex] = {}

    def _touching(self, kind: str, cones: Iterable[Footprint]) -> set[str]:
        if kind not in self._indexes:
            self._indexes[kind] = _SkyIndex(self._images if kind == IMAGES else self._catalogues)
        return self._indexes[kind].touching(cones)

    def take_images(self, paths: list[str]) -> None:
        images = self._arrivals.inspect(paths)
        for entry in images.values():
            if entry.turn < FIRST_TURN:
                entry.given = self._first_given(entry)
            if entry.turn < FIRST_TURN or entry.was_missed:
                self._last_turn += 1
                entry.turn, entry.was_missed = self._last_turn, False
        self._arrivals.commit(images)
        self._arrivals.mark_taken(IMAGES, images)
        self._indexes.pop(IMAGES, None)
        for path, entry in images.items():
            woken = self._touching(CATALOGUES, entry.cones) | self._listers.get(path, set())
            for catalogue in sorted(woken, key=lambda own: self._catalogues[own].given):
                self._due.setdefault(catalogue, set()).add(path)

    def _first_given(self, entry: ImageEntry) -> int:
        """A mosaic that is renamed or copied is no later, unless it overwrites another version."""
        ledger = self._session.ledger
        if (known := ledger.mosaic(entry.digest)) is None:
            return entry.given
        overwritten = {own.standing.field for own in map(ledger.mosaic, entry.former) if own}
        return entry.given if known.standing.field in overwritten else known.standing.given

    def reconsider(self, changed: Collection[str]) -> None:
        """Let catalogues meet their refused mosaics again, where one of those has been deleted."""
        for path, entry in self._catalogues.items():
            if any(own in changed and not read_stamp(own) for own in entry.refused):
                self._due.setdefault(path, set()).update(entry.refused)
                entry.turn = READ

    def next_catalogue(self) -> str | None:
        """Return a catalogue that is new, or else the one whose turn it is."""
        while self._due and (first := next(iter(self._due))) not in self._arrivals.taken:
            del self._due[first]
        return next(iter(self._arrivals.queued[CATALOGUES] or self._due), None)

    def advance(self, path: str) -> str | None:
        """Do a catalogue's next piece of work, and return the first mosaic that it was about."""
        if stamp := self._arrivals.queued[CATALOGUES].get(path):
            self._take_catalogue(path, stamp)
        # To the back, so that a large catalogue starves no other.
        near = self._due[path] = self._due.pop(path)
        entry = self._catalogues[path]
        if any(own in near for own in self._arrivals.queued[IMAGES]):
            return None
        turns = {own: self._images[own].turn for own in near if own in self._images}
        fresh = sorted((own for own in turns if turns[own] > entry.turn), key=turns.__getitem__)
        met = {own for own in turns if FIRST_TURN <= turns[own] <= entry.turn}
        if met := {own for own in met if not self._images[own].was_missed}:
            self.met |= {path, *met}
        self._due[path] = set(fresh)
        if not fresh:
            del self._due[path]
            return None
        self._meet(path, fresh if entry.has_paths else self._next_mosaics(fresh))
        return None if entry.has_paths else fresh[0]

    def _next_mosaics(self, fresh: list[str]) -> list[str]:
        """Return the first few of some mosaics, and as many more as keeps each field's together."""
        count, done, order = _MOSAICS_AT_ONCE, 0, {path: at for at, path in enumerate(fresh)}
        while done < min(count, len(fresh)):
            centres = [replace(cone, radius_deg=0) for cone in self._images[fresh[done]].cones]
            count = max(count, *(order.get(own, 0) + 1 for own in self._touching(IMAGES, centres)))
            done += 1
        return fresh[:count]

    def _take_catalogue(self, path: str, stamp: Stamp) -> None:
        arrivals, summary = self._arrivals, self._session.summary
        self._lists.pop(path, None)
        if not arrivals.has_read(path, stamp):
            spool = self._spool(path, stamp, summary)
            if summary.rejected and not spool.count:
                reason = summary.reasons.most_common(1)[0][0]
                raise InputError(f"Every row of {path} was rejected: {reason}. Mend the file.")
            entry = self._session.ledger.note_catalogue(spool, stamp, arrivals.options)
            check_unchanged(path, stamp)
            arrivals.commit({path: replace(entry, turn=max(entry.turn, READ))})
            for other in [own for own in self._catalogues if self._has_moved(own, entry)]:
                del self._catalogues[other]
                arrivals.taken.discard(other)
                self.met.discard(other)
            self._indexes.pop(CATALOGUES, None)
            lines = spool.recognised.lines()
            event("read" if spool.count else "empty", file=path, rows=spool.count, recognised=lines)
        entry = self._catalogues[path]
        near = self._listed(path) if entry.has_paths else self._touching(IMAGES, entry.cones)
        self._due[path] = set(near)
        arrivals.mark_taken(CATALOGUES, [path])

    def _has_moved(self, path: str, arrived: CatalogueEntry) -> bool:
        is_related = self._catalogues[path].lineage == arrived.lineage
        return is_related and self._session.ledger.catalogue(path) is None

    def _spool(self, path: str, stamp: Stamp, summary: Summary | None = None) -> Spool:
        """Return a catalogue's rows. It is parsed once, however many mosaics it meets."""
        if summary is None and path in self._spools and self._spools[path][0] == stamp:
            return self._spools[path][1]
        self._spools.pop(path, None)
        if len(self._spools) >= _SPOOLS_KEPT:  # the smallest is the cheapest to read again
            del self._spools[min(self._spools, key=lambda own: self._spools[own][1].count)]
        with open_catalogue(path, self._arrivals.options) as catalogue:
            spool = spool_catalogue(catalogue, path, self._session.writer.path)
        spool.report(summary or Summary())
        self._spools[path] = check_unchanged(path, stamp), spool
        return spool

    def _listed(self, path: str) -> dict[str, list[int]]:
        if path not in self._lists:
            self._lists[path] = rows_by_path(self._spool(path, self._catalogues[path].stamp))
            for own in sorted(self._lists[path]):
                self._listers[own].add(path)
                if self._arrivals.is_new(own) and (stamp := read_stamp(own)):  # not in the inbox
                    self._arrivals.enqueue(own, stamp)
        return self._lists[path]

    def _meet(self, path: str, fresh: list[str]) -> None:
        entry, session, taken = self._catalogues[path], self._session, self._arrivals.taken
        spool, edition = self._spool(path, entry.stamp), entry.edition(path)
        # A noise map that came before its image is no longer an error once that is here.
        early = [own for own in entry.refused if self._is_by_product(own)]
        images = [
            replace(image, is_at_hand=own in taken)
            for own in dict.fromkeys(fresh + early)
            for image in self._images[own].files(own, session.image_options)
        ]
        if entry.has_paths:
            listed = self._listed(path)
            images = [image for image in images if image.is_at_hand and image.path in listed]
            reconcile(session, intake.listed_input(session, edition, spool, listed, images))
        else:
            images = [image for image in images if image.facts.footprint]
            reconcile(session, intake.mosaic_input(session, edition, spool, images))
        if self._arrivals.book_failures():  # It stays due, and goes again without those images.
            self._arrivals.commit({})
            return
        refused = {own: why for own, why in entry.refused.items() if own not in fresh + early}
        for image in images:
            if why := session.summary.failed.get(image.name):
                refused[image.path] = why
                if why != entry.refused.get(image.path):
                    event("failed", logging.WARNING, file=image.path, reason=why)
        turn = self._images[fresh[-1]].turn
        done = replace(session.ledger.catalogue(path) or entry, turn=turn, refused=refused)
        away = {
            own: replace(self._images[own], was_missed=True) for own in fresh if own not in taken
        }
        self._arrivals.commit({**away, path: done})

    def _is_by_product(self, path: str) -> bool:
        is_here = path in self._arrivals.taken
        return is_here and any(facts.traits.not_sky for facts in self._images[path].images)

    def refused(self) -> dict[str, str]:
        """Return why mosaics in the inbox could not be used with a catalogue there, by path."""
        taken = self._arrivals.taken
        entries = (entry for path, entry in self._catalogues.items() if path in taken)
        return {own: why for entry in entries for own, why in entry.refused.items() if own in taken}

    def waiting(self) -> dict[str, str]:
        """Return why files that were read are not done yet, by path."""
        reasons, taken = {}, self._arrivals.taken
        for path in taken - self.met:
            if path not in self._catalogues:
                reasons[path] = (
                    "it has met no catalogue yet. If none will come, pass --find-sources"
                )
            elif self._catalogues[path].cones:
                reasons[path] = "it has met no mosaic yet"
        for path in self._lists.keys() & taken:
            if absent := len(self._lists[path].keys() - self._images.keys()):
                reasons[path] = f"{absent:,} of the cutouts that it names have not come"
        return reasons | dict.fromkeys(self._due.keys() & taken, "it is in progress")
