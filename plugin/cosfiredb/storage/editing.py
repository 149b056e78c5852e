"""The three things that can happen to rows: they are appended, removed, or given scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.columns.schema import Column
from cosfiredb.parallel import share
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.failures import explained
from cosfiredb.storage.maintenance import compaction
from cosfiredb.storage.records.blocks import (
    BLOCK_ROWS,
    PAGE_ROWS,
    UNSET,
    Rows,
    pack_page,
    score_key,
    unpack_page,
    with_scores,
)
from cosfiredb.storage.records.manifest import BLOCK, REMOVED, THUMBNAIL, SegmentEntry, row_key
from cosfiredb.storage.segments.building import LARGE_ROWS, write_overlay


def thumbnail_keys(numbers: Indices) -> list[bytes]:
    return [THUMBNAIL + number.to_bytes(8) for number in numbers.tolist()]


def _count_surveys(draft: Draft, surveys: pa.Array, sign: int) -> None:
    counts = Counter(draft.manifest.surveys)
    for tally in pc.value_counts(surveys).to_pylist():
        counts[tally["values"]] += sign * tally["counts"]
    draft.edit(surveys=dict(+counts))


def append(draft: Draft, rows: Rows, thumbnails: Sequence[bytes | None] | None) -> None:
    """Add rows that are numbered from the draft's ``next_row``."""
    for part in slices(len(rows), compaction.MAX_SEGMENT_ROWS):
        _append_segment(draft, rows if part == slice(0, len(rows)) else rows[part])
    for part in slices(len(thumbnails or ()), BLOCK_ROWS):
        pairs = zip(thumbnail_keys(rows.numbers[part]), (thumbnails or ())[part], strict=True)
        present = {key: thumbnail for key, thumbnail in pairs if thumbnail}
        draft.stage(present)
        draft.edit(thumbnails=draft.manifest.thumbnails + len(present))
    _count_surveys(draft, rows.columns["survey"], +1)

    # A batch of many small additions must not pile up files, which each addition would search.
    while due := compaction.next_merge(_uncommitted(draft)):
        compaction.merge(draft, due)
        with explained(draft.store.folder):
            draft.sweep_files(draft.committed, draft.manifest)


def _uncommitted(draft: Draft) -> list[SegmentEntry]:
    return [
        entry for entry in draft.manifest.entries if entry.first_row >= draft.committed.next_row
    ]


def _append_segment(draft: Draft, rows: Rows) -> None:
    first_row, end_row = int(rows.numbers[0]), int(rows.numbers[-1]) + 1

    def write_blocks() -> None:
        for part in slices(len(rows), BLOCK_ROWS):
            draft.stage({row_key(BLOCK, first_row + part.start): rows[part].to_bytes()})

    def write_segment() -> None:
        entry = draft.build([rows], first_row, end_row)
        draft.edit(entries=(*draft.manifest.entries, entry), next_row=end_row)

    share(lambda step: step(), [write_segment, write_blocks], worthwhile=len(rows) >= LARGE_ROWS)


def remove(draft: Draft, addresses: Indices) -> None:
    """Write tombstones for distinct, live addresses of the draft's view."""
    view = draft.view()
    entries = {entry.file: entry for entry in draft.manifest.entries}
    for segment, row_offsets in view.split(addresses).groups:
        entry = segment.entry
        pairs = np.stack([row_offsets, segment.offsets[row_offsets]], axis=1).astype("<u4")
        draft.changes[row_key(REMOVED, entry.first_row, entry.removed)] = pairs.tobytes()
        entries[entry.file] = replace(entry, removed=entry.removed + len(row_offsets))
        _count_surveys(draft, segment.read(view.columns["survey"], row_offsets), -1)
        for part in slices(len(row_offsets) if draft.manifest.thumbnails else 0, BLOCK_ROWS):
            wanted = thumbnail_keys(segment.row_numbers(row_offsets[part]))
            present = [
                key for key, jpeg in zip(wanted, draft.get_many(wanted), strict=True) if jpeg
            ]
            draft.changes |= dict.fromkeys(present)
            draft.edit(thumbnails=draft.manifest.thumbnails - len(present))
    draft.edit(entries=tuple(entries.values()))


def set_scores(draft: Draft, column: Column, numbers: Indices, scores: NDArray[np.float32]) -> None:
    """Record scores in pages of LMDB, and lay a file of them over each segment that they touch."""
    bits = np.where(np.isnan(scores), np.float32("nan"), scores).view(np.uint32)
    entries = []
    for segment in draft.view().segments:
        entry = segment.entry
        own = (numbers >= entry.first_row) & (numbers < entry.end_row)
        if own.any():
            start = entry.first_row // PAGE_ROWS * PAGE_ROWS
            pages = np.full(((entry.end_row - 1 - start) // PAGE_ROWS + 1, PAGE_ROWS), UNSET, "<u4")
            pages.reshape(-1)[numbers[own] - start] = bits[own]
            for page in np.flatnonzero((pages != UNSET).any(axis=1)).tolist():
                key = score_key(column.name, start // PAGE_ROWS + page)
                content = np.where(pages[page] == UNSET, unpack_page(draft.get(key)), pages[page])
                draft.changes[key] = pack_page(content)
            in_order = pages.reshape(-1)[segment.row_numbers(slice(None)) - start]
            values = with_scores(segment.read(column, slice(None)), in_order, column)
            with explained(draft.store.folder):
                file = write_overlay(draft.new_file("column"), column.name, values)
            entry = replace(entry, overlays={**entry.overlays, column.name: file})
        entries.append(entry)
    names = dict.fromkeys((*draft.manifest.scores, column.name))
    draft.edit(entries=tuple(entries), scores=tuple(names))
