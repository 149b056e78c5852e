"""The columns that an input gives its sources, once their steps are settled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cosfiredb.names import unique_names
from cosfiredb.ranges import Indices
from cosfiredb.storage import GALAXY, GIVEN
from cosfiredb_indexer.ingest.columns import (
    CATALOGUE,
    CONTENT,
    CUT,
    INDEX,
    LISTED,
    OF_ITS_OWN_CUT,
)
from cosfiredb_indexer.ingest.inputs.sources import Input, Sources
from cosfiredb_indexer.ingest.inputs.spool import ROW_NUMBER
from cosfiredb_indexer.ingest.plan.changes import Change
from cosfiredb_indexer.ingest.plan.matching import Arriving
from cosfiredb_indexer.ingest.plan.records import Record, listing
from cosfiredb_indexer.ingest.plan.steps import Step, cuts_of, stored_cut


def changes_for(
    given: Input,
    sources: Sources,
    arriving: Arriving,
    steps: Sequence[Step],
    cuts: pa.Table,
    measured: Sequence[str],
) -> Iterator[tuple[Indices, Change]]:
    """Yield a change for each kind of step that writes, with the indices of its sources.

    ``cuts`` has the index of its source in each row, and ``measured`` names its columns.
    """
    kinds: Mapping[object, list[int]] = defaultdict(list)
    for at, step in enumerate(steps):
        if step.writes:
            origin = step.record and (step.record.blob or "stored")
            kinds[origin, step.takes_row, step.takes_cut, _is_cut_as_galaxy(given, step)].append(at)
    cut_rows = np.zeros(len(steps), np.int64)
    cut_rows[cuts[INDEX].to_numpy()] = np.arange(len(cuts))
    for indices in map(np.array, kinds.values()):
        own, step = sources.take(indices), steps[indices[0]]
        records = [record for at in indices if (record := steps[at].record)]
        tables = [pa.table(_provenance(given, own, records, step))]
        if step.takes_cut:
            cut = cuts.take(cut_rows[indices]).drop_columns(INDEX)
            if _is_cut_as_galaxy(given, step):
                cut = cut.select([name for name in OF_ITS_OWN_CUT if name != CUT])
            elif records:
                cut = cut.append_column(GALAXY, pa.nulls(len(cut), pa.int64()))
            tables.insert(0, cut)
        if step.takes_row:
            unused = {"id", ROW_NUMBER, *(given.lacks if records else ())}
            rows = own.rows.select([name for name in own.rows.column_names if name not in unused])
            # A catalogue's own `snr`, say, stays beside the model's.
            tables.insert(0, rows.rename_columns(unique_names(rows.column_names, measured)))
        schema = pa.schema(own for table in tables for own in table.schema)
        values = pa.table([column for table in tables for column in table.columns], schema)
        claims = [arriving.claim(at) if steps[at].takes_id else None for at in indices.tolist()]
        yield indices, Change(values, records, claims)


def _is_cut_as_galaxy(given: Input, step: Step) -> bool:
    """Whether a record keeps its galaxy's code until that is cut again, after grouping."""
    is_shared = step.is_stored and step.record and (step.record.n_components or 1) > 1
    return bool(is_shared and not given.has_own_cutouts)


def _provenance(
    given: Input, sources: Sources, records: Sequence[Record], step: Step
) -> dict[str, Any]:
    lineage, count = given.edition.lineage, len(sources.numbers)
    columns: dict[str, Any] = {}
    if step.takes_cut:
        columns[CUT] = cuts_of(given, sources)
    else:
        columns[CUT] = [stored_cut(record) for record in records]
    if step.takes_row:
        columns[CATALOGUE], columns[CONTENT] = np.full(count, lineage), sources.contents
        columns[GIVEN] = np.full(count, given.edition.given)
        membership = given.membership.columns(sources.rows)
        columns |= {
            name: own for name, own in membership.items() if records or own.null_count < count
        }
    if records:
        owners = [lineage if step.takes_row else record.catalogue for record in records]
        others = (
            ({lineage} if record.blob else {lineage, *record.lineages}) - {owner, 0}
            for record, owner in zip(records, owners, strict=True)
        )
        columns[LISTED] = pa.array(map(listing, others), pa.string())
    return columns


def unlisting(records: Sequence[Record], lineages: set[int]) -> Change:
    """Return the change by which some catalogues stop listing sources that others still list."""
    rest = [record.lineages - lineages for record in records]
    pairs = list(zip(records, rest, strict=True))
    owners = [record.catalogue if record.catalogue in own else min(own) for record, own in pairs]
    values = {
        CATALOGUE: owners,
        # The new owner's row counts as changed when it is next given.
        CONTENT: [record.content if record.catalogue in own else 0 for record, own in pairs],
        LISTED: pa.array(
            [listing(own - {owner}) for own, owner in zip(rest, owners, strict=True)], pa.string()
        ),
    }
    return Change(pa.table(values), records, [None] * len(records))
