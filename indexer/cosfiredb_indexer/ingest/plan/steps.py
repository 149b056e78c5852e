"""The plan: what each arriving source needs, given what the database holds."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cosfiredb.ranges import Indices
from cosfiredb.sky.crossmatch import given_name
from cosfiredb.sky.geometry import separation_deg
from cosfiredb_indexer.ingest.columns import CATALOGUE
from cosfiredb_indexer.ingest.encode.cutting import (
    ANY_CUT,
    FULL_COVERAGE,
    PER_CENT,
    Rank,
    rank_of,
)
from cosfiredb_indexer.ingest.inputs.mosaics import closeness
from cosfiredb_indexer.ingest.inputs.sources import NO_IMAGE, Input, Sources, with_column
from cosfiredb_indexer.ingest.inputs.spool import ROW_NUMBER
from cosfiredb_indexer.ingest.plan.fields import coverage_slack
from cosfiredb_indexer.ingest.plan.ledger import MosaicEntry
from cosfiredb_indexer.ingest.plan.matching import Arriving, Match, match
from cosfiredb_indexer.ingest.plan.records import Record
from cosfiredb_indexer.ingest.plan.session import Session


class Step(NamedTuple):
    """What one source needs. With the defaults it needs nothing.

    Attributes
    ----------
    record
        None for a new source.
    to_reach
        The rank that a cut must reach to be stored; None if no cut is wanted.
    takes_row, takes_cut
        Whether the record gets the row's values; and a cut, which is known once one is made.
    takes_id
        Whether it should have the row's id, and has another.
    is_unlisted
        Whether the record has yet to note that this catalogue lists it.
    is_stranger
        Whether the record has another name, which this input has no right to change.
    is_outdated
        Whether a later version of the record's image has come.
    is_barred
        Whether its user has removed it, or its row may be cut short.
    """

    record: Record | None = None
    to_reach: Rank | None = None
    takes_row: bool = False
    takes_cut: bool = False
    takes_id: bool = False
    is_unlisted: bool = False
    is_stranger: bool = False
    is_outdated: bool = False
    is_barred: bool = False

    @property
    def is_stored(self) -> bool:
        return self.record is not None and self.record.blob is None

    @property
    def is_update(self) -> bool:
        """Whether a stored source changes in a way that its user can see."""
        return self.is_stored and (self.takes_row or self.takes_cut or self.takes_id)

    @property
    def writes(self) -> bool:
        return self.takes_cut or self.is_update or self.is_unlisted

    def given_cut(self, rank: Rank | None, *, row_follows: bool) -> "Step":
        """Return the step once its cut has been tried. See `Input.rows_follow_pixels`."""
        if self.to_reach is None:
            return self
        if rank is not None and rank >= self.to_reach:
            return self._replace(takes_cut=True)
        return self._replace(takes_row=False, takes_id=False) if row_follows else self


NEW = Step(None, ANY_CUT, takes_row=True, takes_id=True)


def cuts_of(given: Input, sources: Sources) -> Indices:
    """Digest what sources are cut with."""
    places = cut_digests(*map(sources.floats, ("ra", "dec", "size_arcsec")))
    return np.asarray(places ^ given.are_components(sources))


def cut_digests(ra_deg: ArrayLike, dec_deg: ArrayLike, size_arcsec: ArrayLike) -> Indices:
    """Digest the positions and sizes that sources are cut with, to a few milliarcseconds."""
    values = np.array([ra_deg, dec_deg, np.asarray(size_arcsec, np.float32) / 1e4], float)
    mixed = np.zeros(values.shape[1:], np.uint64)
    for steps in np.rint(1e6 * np.nan_to_num(values, nan=-999)).astype(np.int64):
        mixed = (mixed ^ steps.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(12)).astype(np.int64)


def held_rank(record: Record, mosaic: MosaicEntry | None, ra: float, dec: float) -> Rank:
    """Return the rank of a record's cut, as it would be at a position that may have shifted."""
    fit = record.fit or 0
    if mosaic is None or fit % PER_CENT == 0:
        return fit, 0, 0
    own = mosaic.standing
    near = int(closeness(separation_deg(own.ra_deg, own.dec_deg, ra, dec)))
    return fit - fit % PER_CENT + near, own.field, own.given


class Planner:
    """Plans the sources of one input. It is asked again under the lock, before each commit.

    Attributes
    ----------
    drops_qualifiers
        Whether a source that is stored as ``7@J1019+29`` should try for the id ``7`` again.
    """

    def __init__(self, session: Session, given: Input) -> None:
        self._survey, self._input, self._policy = session.survey, given, session.policy
        # Each is read when it is needed, since another writer may enter one at any time.
        self._mosaic: Callable[[int], MosaicEntry | None] = cache(session.ledger.mosaic)
        self._edition, self._may_rename = given.edition, self._policy.sync or self._policy.replace
        self.drops_qualifiers = False
        former = {old for image in given.images for old in image.former}
        self._overwritten = former - set(given.digests.tolist())
        self._is_at_hand = np.array([image.is_at_hand for image in given.images], bool)

    def arriving(self, sources: Sources) -> Arriving:
        given, first = self._input, sources.choices[:, 0]
        pixels = given.digests[first] * given.has_own_cutouts
        is_whole_file = np.zeros(len(first), bool)
        if given.has_own_cutouts:  # Many rows may name one wide image, which has a WCS.
            is_bare = not self._edition.lineage
            is_whole_file[:] = [is_bare or not given.images[at].facts.footprint for at in first]
        lineages = np.full(len(first), self._edition.lineage)
        return Arriving(given.sightings(sources), sources.contents, pixels, is_whole_file, lineages)

    def _match(self, sources: Sources) -> dict[int, Match]:
        arriving = self.arriving(sources)
        return match(
            self._survey, arriving, overwritten=self._overwritten, by_name=self._may_rename
        )

    def _records(self, sources: Sources) -> dict[int, Record]:
        """Match sources, and give way to any other row of the input that has a better claim."""
        count, matches = len(sources.numbers), self._match(sources)
        doubtful = [own.record[1:3] for own in matches.values() if not own.is_certain]
        if doubtful and count < len(self._input):
            ra, dec = np.array(doubtful, float).T
            near = self._input.near(ra, dec, self._input.sightings(sources).reach_deg())
            if len(rivals := np.setdiff1d(near, sources.numbers)):
                matches = self._match(Sources.joined([sources, self._input.read(rivals)]))
        return {at: own.record for at, own in matches.items() if at < count}

    def steps(self, sources: Sources) -> tuple[list[Step], Sources]:
        """Return each source's step, and the sources as they are to be cut.

        Those keep only the images at hand that might give a better cut than the stored one. Where
        the input has no sizes, they have their records'.
        """
        steps, records = [NEW] * len(sources.numbers), self._records(sources)
        if records and "size_arcsec" in self._input.lacks:
            sizes = [records[at].size_arcsec if at in records else None for at in range(len(steps))]
            sources = sources._replace(rows=with_column(sources.rows, "size_arcsec", sizes))
        ra, dec = map(sources.floats, ("ra", "dec"))
        cuts, ids = cuts_of(self._input, sources).tolist(), sources.rows["id"].to_pylist()
        keys = self._input.membership.keys(sources.rows).to_pylist() if records else []
        is_at_hand = self._is_at_hand[sources.choices] & (sources.choices != NO_IMAGE)
        choices = np.where(is_at_hand, sources.choices, NO_IMAGE)
        for at, record in records.items():
            is_changed = (sources.contents[at], keys[at]) != (record.content, record.grouping)
            step = self._row_step(record, ids[at], is_changed)
            if step.is_stored and record.fit is not None:
                own = choices[at], sources.closeness[at]
                step = self._cut_step(step, *own, cuts[at], (ra[at], dec[at]))
            steps[at] = step
        if self._input.unfinished_row is not None:
            rows = sources.rows[ROW_NUMBER].to_numpy()
            for at in np.flatnonzero(rows == self._input.unfinished_row).tolist():
                steps[at] = self._unfinished_step(steps[at], ids[at])
        return steps, sources._replace(choices=choices)

    def _row_step(self, record: Record, name: str, is_changed: bool) -> Step:
        lineage = self._edition.lineage
        if record.blob is not None:
            is_barred = record.by_user and not self._policy.restore
            return Step(record, is_barred=True) if is_barred else NEW._replace(record=record)
        is_namesake = given_name(record.id) == given_name(name)
        if record.fit is None:  # It was added from Python, and is its owner's to change.
            return Step(record, is_stranger=not is_namesake)
        is_own = record.catalogue == lineage and (lineage or record.image in self._overwritten)
        is_stranger = not (is_namesake or is_own or self._may_rename)
        # A cutout that comes alone knows less than any catalogue's row.
        is_later = self._edition.given >= (record.given or 0) and (lineage or not record.catalogue)
        may_change = bool(is_later) and not is_stranger
        takes_row = may_change and (is_changed or not is_namesake)
        return Step(
            record,
            takes_row=takes_row,
            takes_id=may_change
            and record.id != name
            and (not is_namesake or self.drops_qualifiers),
            is_unlisted=bool(lineage) and lineage not in record.lineages,
            is_stranger=is_stranger,
        )

    def _cut_step(
        self, step: Step, choices: Indices, near: Indices, cut: int, position: tuple[float, float]
    ) -> Step:
        """Add to a step the cut that is wanted, and strike out the choices that cannot give it."""
        record, images = step.record, self._input.images
        assert record is not None and record.fit is not None
        own = {k: images[at] for k, at in enumerate(choices.tolist()) if at != NO_IMAGE}
        others = [k for k, image in own.items() if image.digest != record.image]
        is_current = step.takes_row or record.catalogue == self._edition.lineage
        if self._policy.replace or (
            len(others) < len(own) and is_current and cut != stored_cut(record)
        ):
            is_bare = not self._edition.lineage and is_current  # Its position is its cut's.
            return step._replace(to_reach=ANY_CUT, takes_row=step.takes_row or is_bare)
        if not others:
            return step
        held = None if self._input.has_own_cutouts else self._mosaic(record.image or 0)
        to_reach = held_rank(record, held, *position)
        slack = max(coverage_slack(own[k], held, cut != stored_cut(record)) for k in others)
        to_reach = to_reach[0] - slack, *to_reach[1:]
        if step.is_stranger:  # It may be another telescope's image, and must only fill a gap.
            to_reach = (record.fit // PER_CENT + 1) * PER_CENT, 0, 0
        better = [k for k in others if rank_of(FULL_COVERAGE + near[k], own[k]) >= to_reach]
        choices[[k for k in own if k not in better]] = NO_IMAGE
        is_outdated = not step.is_stranger and any(
            own[k].standing.field == to_reach[1] for k in better
        )
        step = step._replace(to_reach=to_reach, is_outdated=is_outdated)
        if better:
            return step
        row_follows = self._input.rows_follow_pixels and len(others) == len(own)
        return step.given_cut(None, row_follows=row_follows)._replace(to_reach=None)

    def _unfinished_step(self, step: Step, name: str) -> Step:
        """A row that may be cut short changes no record, and is not added beside its namesake."""
        if step.is_stored:
            return Step(step.record)
        held = self._survey.db and self._survey.db.lookup(
            [name], survey=self._survey.name, columns=[CATALOGUE]
        )
        is_listed = held and held[CATALOGUE].to_pylist() == [self._edition.lineage]
        return Step(is_barred=True) if is_listed else step


def stored_cut(record: Record) -> int:
    """Return the digest of what a record was cut with."""
    if record.cut is not None:
        return record.cut
    ra, dec, size = np.array([[record.ra], [record.dec], [record.size_arcsec]], float)
    return int(cut_digests(ra, dec, size)[0])
