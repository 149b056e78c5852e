"""Bring each catalogue and each image in an inbox together once, whichever came first.

Images are numbered as they arrive, and a catalogue notes the last number that it has met. So what
is left to do follows from the ledger alone, and a restart needs no memory of the work in hand.
"""

from collections import defaultdict
from dataclasses import replace

from cosfiredb.errors import InputError
from cosfiredb.images.reading import Footprint
from cosfiredb_indexer.catalogues import open_catalogue
from cosfiredb_indexer.ingest.arrivals import Arrivals, event
from cosfiredb_indexer.ingest.files import (
    ImageFile,
    Stamp,
    check_unchanged,
    file_digest,
    read_stamp,
)
from cosfiredb_indexer.ingest.ledger import CATALOGUES, IMAGES, Entry, remembered_cones
from cosfiredb_indexer.ingest.sources import listed_paths
from cosfiredb_indexer.ingest.spool import Cones, Spool
from cosfiredb_indexer.ingest.summary import Summary

READ, FIRST_TURN = 1, 2  # a catalogue that has met no image yet; the first image's number
_SPOOLS_KEPT = 32


class _SkyIndex:
    """The entries of one kind by where they are or were on the sky."""

    def __init__(self, entries: dict[str, Entry]) -> None:
        self._paths = [path for path, entry in entries.items() for _ in entry.cones]
        self._cones = Cones([cone for entry in entries.values() for cone in entry.cones])

    def touching(self, cones: list[Footprint]) -> set[str]:
        return {self._paths[at] for cone in cones for at in self._cones.touching(cone)}


class Matcher:
    """The work of a daemon that takes images with catalogues.

    Attributes
    ----------
    met
        The files that have met a partner.
    """

    def __init__(self, arrivals: Arrivals) -> None:
        self._arrivals, self._pipeline = arrivals, arrivals.pipeline
        self._images, self._catalogues = arrivals.entries[IMAGES], arrivals.entries[CATALOGUES]
        turns = (entry.turn for own in arrivals.entries.values() for entry in own.values())
        self._last_turn = max(READ, max(turns, default=0))
        self._due: dict[str, None] = {}  # catalogues that may have work, in turn
        self.met: set[str] = set()
        self._spools: dict[str, tuple[Stamp, Spool]] = {}
        self._lists: dict[str, set[str]] = {}
        self._listers: dict[str, set[str]] = defaultdict(set)
        self._indexes: dict[str, _SkyIndex] = {}

    def _touching(self, kind: str, cones: list[Footprint]) -> set[str]:
        if kind not in self._indexes:
            self._indexes[kind] = _SkyIndex(self._arrivals.entries[kind])
        return self._indexes[kind].touching(cones)

    def _wake(self, images: dict[str, Entry]) -> None:
        for path, entry in images.items():
            woken = self._touching(CATALOGUES, entry.cones) | self._listers.get(path, set())
            self._due |= dict.fromkeys(sorted(woken))

    def _renumbered(self, entry: Entry) -> Entry:
        self._last_turn += 1
        return replace(entry, turn=self._last_turn)

    def take_images(self, paths: list[str]) -> None:
        images = {
            image.path: entry if entry.turn >= FIRST_TURN else self._renumbered(entry)
            for image, entry in self._arrivals.inspect(paths).items()
        }
        self._arrivals.commit({IMAGES: images})
        self._arrivals.mark_taken(IMAGES, images)
        self._indexes.pop(IMAGES, None)
        self._wake(images)

    def next_catalogue(self) -> str | None:
        """Return a catalogue that is new, or else the one whose turn it is."""
        while self._due and (first := next(iter(self._due))) not in self._arrivals.taken:
            del self._due[first]
        return next(iter(self._arrivals.queued[CATALOGUES] or self._due), None)

    def advance(self, path: str) -> str | None:
        """Do a catalogue's next piece of work, and return the mosaic if it was about one."""
        if stamp := self._arrivals.queued[CATALOGUES].get(path):
            self._take_catalogue(path, stamp)
        self._due.pop(path, None)
        self._due[path] = None  # to the back, so that a large catalogue starves no other
        entry = self._catalogues[path]
        near = self._listed(path) if entry.has_paths else self._touching(IMAGES, entry.cones)
        if not self._arrivals.queued[IMAGES].keys().isdisjoint(near):
            return None
        known = {one: self._images[one].turn for one in near if one in self._images}
        known = {one: turn for one, turn in known.items() if turn >= FIRST_TURN}
        fresh = sorted((one for one in known if known[one] > entry.turn), key=known.__getitem__)
        self.met.difference_update(fresh)
        if met := known.keys() - {*fresh}:
            self.met |= {path, *met}
        if not fresh and not entry.redo:
            del self._due[path]
            return None
        if entry.redo or entry.has_paths:
            self._meet(path, sorted(known) if entry.redo else fresh, [], self._last_turn)
            return None
        focus = self._images[fresh[0]]
        around = self._touching(IMAGES, focus.cones) & known.keys()
        if focus.former:  # What it no longer covers may fall to its neighbours.
            self._meet(path, sorted(around), [], focus.turn)
        else:
            self._meet(path, fresh[:1], sorted(around.intersection(fresh[1:])), focus.turn)
        return fresh[0]

    def _take_catalogue(self, path: str, stamp: Stamp) -> None:
        arrivals, summary = self._arrivals, self._pipeline.summary
        entry = self._catalogues.get(path)
        if not (
            entry and entry.turn and not entry.redo and arrivals.is_current(CATALOGUES, path, stamp)
        ):
            self._lists.pop(path, None)
            content = file_digest(path, arrivals.options)
            spool = self._spool(path, stamp, summary)
            if summary.rejected and not spool.count:
                reason = summary.reasons.most_common(1)[0][0]
                raise InputError(f"Every row of {path} was rejected: {reason}. Mend the file.")
            entry = self._pipeline.ledger.note_catalogue(path, stamp, content, arrivals.options)
            reach = [spool.reach] if spool.reach and not spool.has_paths else []
            entry.cones = remembered_cones(reach + entry.cones)
            has_moved = path not in self._catalogues and entry.turn > 0
            entry.has_paths, entry.turn = spool.has_paths, max(entry.turn, READ)
            arrivals.commit({CATALOGUES: {path: entry}})
            for other, own in list(self._catalogues.items()) if has_moved else ():
                if own.lineage == entry.lineage and other != path:
                    del self._catalogues[other]
                    arrivals.taken.discard(other)
                    self.met.discard(other)
            self._indexes.pop(CATALOGUES, None)
            event("read" if spool.count else "empty", file=path, rows=spool.count)
        arrivals.mark_taken(CATALOGUES, [path])

    def _spool(self, path: str, stamp: Stamp, summary: Summary | None = None) -> Spool:
        """Return a catalogue's rows. It is parsed once, however many mosaics it meets."""
        if summary is None and path in self._spools and self._spools[path][0] == stamp:
            return self._spools[path][1]
        self._spools.pop(path, None)
        if len(self._spools) >= _SPOOLS_KEPT:  # the smallest is the cheapest to read again
            del self._spools[min(self._spools, key=lambda one: len(self._spools[one][1]))]
        with open_catalogue(path, self._arrivals.options) as catalogue:
            spool = Spool(catalogue, path, summary or Summary(), folder=self._pipeline.writer.path)
        check_unchanged(path, stamp)
        self._spools[path] = stamp, spool
        return spool

    def _listed(self, path: str) -> set[str]:
        if path not in self._lists:
            spool = self._spool(path, self._catalogues[path].stamp)
            self._lists[path] = {
                one for rows in spool.blocks() for one in listed_paths(spool, rows)
            }
            for one in sorted(self._lists[path]):
                self._listers[one].add(path)
                if self._arrivals.is_new(one) and (stamp := read_stamp(one)):  # not in the inbox
                    self._arrivals.enqueue(one, stamp)
        return self._lists[path]

    def _at_hand(self, paths: list[str]) -> dict[ImageFile, Entry]:
        options, taken = self._pipeline.image_options, self._arrivals.taken
        entries = {path: self._images[path] for path in paths if path in taken}
        return {entry.image(path, options): entry for path, entry in entries.items()}

    def _meet(self, path: str, wanted: list[str], others: list[str], turn: int) -> None:
        entry, pipeline = self._catalogues[path], self._pipeline
        spool, images = self._spool(path, entry.stamp), self._at_hand(wanted)
        if entry.has_paths:
            leaving = set[str]()
            if entry.redo:
                leaving, _ = pipeline.outdated(spool, entry.lineage, self._lists[path])
            pipeline.listed(spool, entry.lineage, images, leaving)
        else:
            images = {image: own for image, own in images.items() if image.footprint}
            neighbours = [image for image in self._at_hand(others) if image.footprint]
            pipeline.mosaics(spool, entry.lineage, images, others=neighbours, everywhere=entry.redo)
        if self._arrivals.book_failures():  # It stays due, and goes again without those images.
            self._arrivals.commit({})
            return
        # An image that is away loses its number, and gets a new one if it returns.
        away = [one for one in wanted if one not in self._arrivals.taken]
        changed = {one: replace(self._images[one], turn=0) for one in away}
        if pipeline.summary.removed and entry.redo:  # Other catalogues may list what this dropped.
            changed |= {image.path: self._renumbered(own) for image, own in images.items()}
            turn = self._last_turn
        done = replace(entry, turn=turn, redo=False)
        self._arrivals.commit({IMAGES: changed, CATALOGUES: {path: done}})
        if images:
            self.met |= {path, *(image.path for image in images)}
        self._wake({one: own for one, own in changed.items() if own.turn})

    def waiting(self) -> dict[str, str]:
        """Return why files that were read are not done yet, by path."""
        reasons = {}
        for path in self._arrivals.taken - self.met:
            if path not in self._catalogues:
                reasons[path] = "it has met no catalogue yet"
            elif self._catalogues[path].cones:
                reasons[path] = "it has met no mosaic yet"
        for path in self._lists.keys() & self._arrivals.taken:
            if absent := sum(one not in self._images for one in self._lists[path]):
                reasons[path] = f"{absent:,} of the cutouts that it names have not come"
        return reasons | dict.fromkeys(self._due.keys() & self._arrivals.taken, "it is in progress")
