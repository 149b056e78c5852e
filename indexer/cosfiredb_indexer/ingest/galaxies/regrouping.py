"""Group the patches that have changed, and give each new galaxy's rows its code and picture."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import groupby
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from cosfiredb.galaxies.components import Galaxies, measure_galaxies
from cosfiredb.ranges import Indices, slices
from cosfiredb.results.text import counted
from cosfiredb.storage import GALAXY, OBJECT_COLUMNS, OBJECT_SIZE
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.encode.batch import encode_batch
from cosfiredb_indexer.ingest.encode.cutting import ANY_CUT, Task
from cosfiredb_indexer.ingest.galaxies.region import COLUMNS, Region, Rows, group_rows, margin_deg
from cosfiredb_indexer.ingest.inputs.files import Failure
from cosfiredb_indexer.ingest.inputs.mosaics import ranked_choices
from cosfiredb_indexer.ingest.plan import patches
from cosfiredb_indexer.ingest.plan.changes import Change, measured_columns, write_changes
from cosfiredb_indexer.ingest.plan.fields import Fields
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.patches import SkyPatch
from cosfiredb_indexer.ingest.plan.reconciler import BATCH_ROWS
from cosfiredb_indexer.ingest.plan.session import Session

_ROWS_A_REGION = 100_000
_GALAXIES_A_COMMIT = 2048


def regroup(session: Session) -> None:
    """Bring a survey's galaxies up to date with its rows."""
    due = session.writer.state(patches.prefix(session.survey.name))
    if not due or session.policy.dry_run:
        return
    regrouping = _Regrouping(session, len(due))
    # Patches are read ahead, to keep the workers busy. One that is outdated by then goes again.
    for name in regrouping.run(due):
        regrouping.run({name: due[name]})
    if regrouping.uncut:
        session.summary.note(
            f"{counted(regrouping.uncut, 'changed group')} could not be cut from a mosaic, and "
            "kept the code and picture of the brightest row. Ingest the mosaics with --replace."
        )


class _Regrouping:
    def __init__(self, session: Session, count: int) -> None:
        self._session, self._survey = session, session.survey
        self._mosaics = cache(Fields(session).at_hand)
        self._count, self._done, self.uncut = count, 0, 0

    def run(self, due: Mapping[str, Any]) -> list[str]:
        """Group some stored patches. Return the names of those whose rows changed meanwhile."""
        outdated, unseen = [], dict(due)
        results = self._session.workers.map(group_rows, self._tasks(due))
        for name, own in groupby(results, key=lambda result: result[0][0]):
            states = {self._apply(region, learned) for (_, region), learned in own}
            stored = unseen.pop(name)
            if "outdated" in states:
                outdated.append(name)
            elif "failed" not in states:
                self._finish(name, stored)
        for name, stored in unseen.items():  # Their survey has no rows left.
            self._finish(name, stored)
        return outdated

    def _finish(self, name: str, stored: Any) -> None:
        with self._session.writer.transaction() as batch:
            if batch.get_state(name) == stored:
                batch.put_state(name, None)
        self._done += 1
        self._session.report("Grouping components", self._done, self._count)

    def _tasks(self, due: Mapping[str, Any]) -> Iterator[tuple[tuple[str, Region], Rows]]:
        for name, stored in due.items():
            for region in self._regions(SkyPatch(*stored)):
                yield (name, region), region.to_group()

    def _apply(
        self, region: Region, learned: Indices | Failure | None
    ) -> Literal["done", "outdated", "failed"]:
        if learned is None or isinstance(learned, Failure):
            path = region.images[0].path
            self._session.fail(path, learned or Failure.fatal(path))
            return "failed"
        labels = region.labels(learned)
        changed = np.unique(labels[region.changed(labels, force=self._session.policy.replace)])
        parts = slices(len(changed), _GALAXIES_A_COMMIT)
        are_stored = [self._store(region, labels, changed[part]) for part in parts]
        return "done" if all(are_stored) else "outdated"

    def _regions(self, patch: SkyPatch) -> Iterator[Region]:
        db, name = self._survey.db, self._survey.name
        if db is None or name not in db.surveys:
            return
        cone = patch.cone(2 * margin_deg(patch))
        is_wide = cone[2] > 6 * margin_deg(patch)
        if is_wide and db.count(cone=cone, survey=name) > _ROWS_A_REGION:
            for half in patch.halves():
                yield from self._regions(half)
        else:
            names = [column for column in COLUMNS if column in db.columns]
            table = pa.concat_tables(db.scan(cone=cone, survey=name, columns=names))
            yield Region(patch, table, self._mosaics)

    def _store(self, region: Region, labels: Indices, wanted: Indices) -> bool:
        """Write some galaxies. Say whether all were: another writer may have changed their rows."""
        rows = np.flatnonzero(np.isin(labels, wanted))
        rows = rows[np.lexsort((-np.nan_to_num(region.rows.flux[rows]), labels[rows]))]
        galaxies = wanted.searchsorted(labels[rows])
        found = measure_galaxies(region.rows[rows], galaxies)
        members = np.split(rows, np.cumsum(found.n_components)[:-1])
        cuts = self._cut(region, members, found)
        cut_rows = np.full(len(wanted), -1)
        cut_rows[cuts[columns.INDEX].to_numpy()] = np.arange(len(cuts))
        is_cut, is_alone = cut_rows[galaxies] >= 0, found.n_components[galaxies] == 1
        values = {
            GALAXY: pa.array(region.numbers(labels)[rows] + ~is_cut, mask=is_cut & is_alone),
            OBJECT_SIZE: pa.array(found.size_arcsec[galaxies], from_pandas=True),
        }
        with self._session.writer.transaction() as batch:
            records = self._survey.records(region.ids.take(rows).to_pylist())
            if not region.still_shows(rows, records, values[GALAXY].to_pylist()):
                return False
            changes = []
            for has_cut in {*is_cut.tolist()}:
                own = np.flatnonzero(is_cut == has_cut)
                if has_cut:
                    table = cuts.take(cut_rows[galaxies[own]])
                else:  # Each galaxy's first row is its brightest.
                    brightest = galaxies.searchsorted(galaxies[own])
                    table = self._survey.whole([records[at] for at in brightest])
                    self.uncut += len(set(brightest))
                table = table.select([name for name in table.column_names if self._is_shared(name)])
                for name, column in values.items():
                    table = table.append_column(name, column.take(own))
                changes.append(Change(table, [records[at] for at in own], [None] * len(own)))
            write_changes(batch, self._survey, changes, Overlay(frozenset), is_regrouping=True)
        return True

    def _is_shared(self, name: str) -> bool:
        """Whether a column comes from pixels, and so is the same in all of a galaxy's rows."""
        is_measured = name in measured_columns(self._session.writer.model)
        return is_measured and name not in (*columns.OF_ITS_OWN_CUT, *OBJECT_COLUMNS, GALAXY)

    def _cut(self, region: Region, members: list[Indices], found: Galaxies) -> pa.Table:
        """Encode galaxies. Those that no mosaic at hand can give are left out."""
        cuts = [pa.table({columns.INDEX: pa.array([], pa.int64())})]
        if not region.images:
            return cuts[0]
        rows = np.column_stack([region.rows.ra, region.rows.dec, region.rows.major_arcsec])
        whole = Task(
            dict(enumerate(region.images)),
            *(found.ra, found.dec, found.size_arcsec, np.zeros(len(members), bool)),
            *ranked_choices(region.images, found.ra, found.dec),
            [ANY_CUT] * len(members),
            np.array([region.is_component(own[0]) for own in members]),
            {at: rows[own] for at, own in enumerate(members) if len(own) > 1},
        )
        session, parts = self._session, slices(len(members), BATCH_ROWS)
        tasks = ((part.start, whole.take(np.arange(part.start, part.stop))) for part in parts)
        function = partial(encode_batch, thumbnails=session.policy.thumbnails)
        for start, result in session.workers.map(function, tasks):
            if result:
                cuts += result.cuts_from(start)
        return pa.concat_tables(cuts[1:] or cuts)
