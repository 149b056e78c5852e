"""Which mosaics are versions of one field, and which of those given are the ones to use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from cosfiredb.images.stamps import read_stamp
from cosfiredb_indexer.ingest.encode.cutting import PER_CENT
from cosfiredb_indexer.ingest.inputs.images import ImageFile, ImageOptions, Standing
from cosfiredb_indexer.ingest.inputs.spool import Cones, Spool
from cosfiredb_indexer.ingest.plan.ledger import Ledger, MosaicEntry
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.vetting import Map, Verdict, vet_mosaics
from cosfiredb_indexer.vetting.maps import share_centre
from cosfiredb_indexer.vetting.rivals import plainly_worse

_ROWS_TRIED = 200
# How far a mosaic's centre may be from that of one that it replaces. Cropping half of it moves the
# centre by 0.35 radii, and a neighbour lies about 1 away.
_REPLACED_RADII = 0.4
_OTHER_WINDOW_SLACK = 5  # per cent of a window


def coverage_slack(new: ImageFile | MosaicEntry, held: MosaicEntry | None, has_moved: bool) -> int:
    """Return how far a later version's fit may fall short of the held one's, and still replace it.

    Another beam, position or size gives a source another window, which may hold a little more of
    the same edge or blanks. That is no damage.
    """
    if held is None or new.standing.field != held.standing.field:
        return 0
    is_other_window = has_moved or new.facts.traits.beam_px != held.facts.traits.beam_px
    is_later = new.standing.given > held.standing.given
    return _OTHER_WINDOW_SLACK * PER_CENT * (is_later and is_other_window)


def adopt_mosaics(ours: Ledger, theirs: Ledger) -> None:
    """Enter another database's mosaics, each as a version of our field if we have that."""
    known = ours.mosaics()
    entries = list(known.values())
    cones = Cones([own.facts.footprint for own in entries if own.facts.footprint])
    for content, entry in theirs.mosaics().items():
        if content not in known and (cone := entry.facts.footprint):
            around = (entries[at] for at in cones.touching(cone))
            same = next((own for own in around if share_centre(cone, own.facts.footprint)), entry)
            standing = same.standing._replace(given=entry.standing.given)
            ours.put_mosaic(content, entry._replace(standing=standing))


class Fields:
    """The mosaics that a survey has used, and those that are now given."""

    def __init__(self, session: Session) -> None:
        self._session, self._known = session, session.ledger.mosaics()

    def choose(self, images: Sequence[ImageFile], spool: Spool) -> list[ImageFile]:
        """Vet mosaics against a catalogue, and return those to use, each with its standing."""
        earlier = {image.as_map(): image for image in self._earlier(images)}
        verdict = self._vet([image for image in images if image.is_at_hand], list(earlier), spool)
        summary, used = self._session.summary, {own.path for own in verdict.used}
        summary.failed |= verdict.refused
        summary.note_some(verdict.passed_over.values(), "more maps were passed over")
        summary.note_some(
            [*verdict.second_choice.values(), *verdict.notes.values()], "more like it"
        )
        chosen = [
            replace(image, is_second_choice=image.name in verdict.second_choice)
            for image in images
            if image.name in used or (not image.is_at_hand and image.digest in self._known)
        ]
        # The rows of a map that lost to an earlier one are cut from that one.
        return self._with_standings(chosen) + [
            earlier[own] for own in earlier.keys() & verdict.winners
        ]

    def _vet(self, images: Sequence[ImageFile], earlier: list[Map], spool: Spool) -> Verdict:
        def rows_on(mosaic: Map) -> pa.Table:
            assert mosaic.footprint is not None
            return spool.brightest(mosaic.footprint, _ROWS_TRIED)

        vet = partial(vet_mosaics, rows_on=rows_on, catalogue=spool.path)
        maps = {image: image.as_map() for image in images}
        verdict = vet(list(maps.values()), earlier=earlier)
        old = [image for image in images if image.digest in self._known]
        if not any(image.name in verdict.refused for image in old):
            return verdict
        # There is no toss-up between a map that is in use and a later one: the later wins.
        new = [maps[image] for image in images if image.digest not in self._known]
        verdict = vet(new, earlier=[*earlier, *(maps[image] for image in old)])
        for alone in (vet([maps[image]]) for image in old):
            verdict.used += alone.used
            verdict.refused |= alone.refused
        return verdict

    def _earlier(self, images: Sequence[ImageFile]) -> list[ImageFile]:
        """Return the latest version of each field, but for those that these images succeed."""
        if self._session.policy.replace:
            return []
        given = {own for image in images for own in (image.digest, *image.former)}
        latest = {own.standing.field: content for content, own in self._by_age()}
        stored = [self._stored(content) for content in latest.values() if content not in given]
        names = {Path(image.path).name for image in images}
        # One that has gone, and whose name is here, has been moved and then replaced.
        return [own for own in stored if own.is_at_hand or Path(own.path).name not in names]

    def _stored(self, content: int) -> ImageFile:
        path, facts, standing = self._known[content]
        entry, stamp = self._session.ledger.image(path), read_stamp(path)
        if entry and content in entry.digests and entry.stamp == stamp:
            return ImageFile(path, entry.image_options, entry.stamp, content, facts, standing)
        return ImageFile(
            path, ImageOptions(), (0, 0, 0), content, facts, standing, is_at_hand=False
        )

    def at_hand(self, content: int) -> ImageFile | None:
        """Return the mosaic that has a digest, if it is still where it was last seen."""
        image = self._stored(content) if content in self._known else None
        return image if image and image.is_at_hand else None

    def _with_standings(self, images: Sequence[ImageFile]) -> list[ImageFile]:
        """Enter mosaics in the ledger. An earlier version that is given alone is the latest."""
        known = list(self._known.values())
        cones = Cones([own.facts.footprint for own in known if own.facts.footprint])
        at_hand = {image.digest for image in images}
        latest = {own.standing.field: content for content, own in self._by_age()}
        for image in images:
            if entry := self._known.get(image.digest):
                standing = entry.standing
                if latest.get(standing.field, image.digest) not in at_hand:
                    standing = standing._replace(given=max(standing.given, image.standing.given))
            else:
                around = [known[at] for at in cones.touching(image.cone)]
                standing = self._first_standing(image, around)
            if (new := MosaicEntry(image.path, image.facts, standing)) != entry:
                self._known[image.digest] = new
                self._session.ledger.put_mosaic(image.digest, new)
        return [replace(image, standing=self._known[image.digest].standing) for image in images]

    def _by_age(self) -> list[tuple[int, MosaicEntry]]:
        return sorted(self._known.items(), key=lambda pair: pair[1].standing.given)

    def _first_standing(self, image: ImageFile, around: Sequence[MosaicEntry]) -> Standing:
        """Return a new mosaic's standing, which is that of the one it replaces, if any."""
        cone, overwritten = image.cone, [self._known.get(old) for old in image.former]
        for entry in sorted(around, key=lambda entry: -entry.standing.given):
            old = entry.facts
            is_replaced = entry in overwritten or plainly_worse(old.traits, image.facts.traits)
            is_near = is_replaced and share_centre(cone, old.footprint, _REPLACED_RADII)
            if is_near or share_centre(cone, old.footprint):
                return entry.standing._replace(given=image.standing.given)
        return Standing(image.digest, image.standing.given, cone.ra_deg, cone.dec_deg)

    def versions(self, images: Sequence[ImageFile]) -> set[int]:
        """Return the digests of every version of some mosaics."""
        fields = {image.standing.field for image in images}
        known = {content for content, own in self._known.items() if own.standing.field in fields}
        # Release 0.1.0 entered no mosaics, and kept only the digests that each path had held.
        return known.union(
            old for image in images for old in image.former if old not in self._known
        )
