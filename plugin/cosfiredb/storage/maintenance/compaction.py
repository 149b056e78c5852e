"""Merge small segments into larger ones, and purge removed sources, in bounded memory."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from cosfiredb.errors import CorruptError, StorageError
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.failures import damaged_records, explained
from cosfiredb.storage.records.blocks import (
    BLOCK_ROWS,
    Rows,
    block_keys,
    live_rows,
    removals,
    removed_rows,
)
from cosfiredb.storage.records.manifest import SegmentEntry
from cosfiredb.storage.segments.building import Part
from cosfiredb.storage.segments.segment import LivePart, Segment
from cosfiredb.storage.store import Store

MAX_SEGMENT_ROWS = 1 << 22
MAX_TEXT_BYTES = 1 << 29
_GROWTH = 3.5  # a merge must make a segment this much larger than its largest input
_MOST_REMOVED = 0.3
_SMALL_BLOCK_BYTES = 16 << 10
_REBUILT_ROWS = 1 << 18

log = logging.getLogger("cosfiredb")


def fit_together(entries: Sequence[SegmentEntry]) -> bool:
    return (
        sum(entry.live for entry in entries) <= MAX_SEGMENT_ROWS
        and sum(entry.text_bytes for entry in entries) <= MAX_TEXT_BYTES
        and entries[-1].end_row - entries[0].first_row < 2**32
    )


def next_merge(entries: Sequence[SegmentEntry]) -> Sequence[SegmentEntry]:
    """Return neighbouring segments that are due to become one, or none.

    A row is rewritten only into a segment several times larger, so about seven times in all.
    """
    for start, first in enumerate(entries):
        if first.removed > _MOST_REMOVED * first.rows:
            return [first]
        due, total, largest = start, first.live, first.live
        for stop in range(start + 1, len(entries)):
            total, largest = total + entries[stop].live, max(largest, entries[stop].live)
            if not fit_together(entries[start : stop + 1]):
                break
            if total >= _GROWTH * largest:
                due = stop
        if due > start:
            return entries[start : due + 1]
    return []


def compact(store: Store) -> None:
    """Do the merges that are due. The batch before is already safe, so a failure only warns."""
    try:
        while entries := next_merge(store.latest_manifest().entries):
            with Draft(store) as draft:
                merge(draft, entries)
            store.environment.unmap_if_idle()
    except (StorageError, MemoryError) as error:
        log.warning("Compaction is put off until the next batch. %s", error)


def merge(
    draft: Draft,
    entries: Sequence[SegmentEntry],
    *,
    listed: bool = False,
    from_records: bool = False,
) -> None:
    """Replace neighbouring segments by one. Their tombstones must be committed, or they new."""
    draft.flush()
    parts: list[Part] = []
    for entry in entries:
        if entry.live:
            parts += _parts(draft, entry, from_records)
    listed |= any(entry.lists_id is not None for entry in entries)
    first_row, end_row = entries[0].first_row, entries[-1].end_row
    merged = [draft.build(parts, first_row, end_row, listed=listed)] if parts else []
    for entry in entries:
        _tidy_blocks(draft, entry)
        draft.changes |= {key: None for key, _ in removals(draft.need, entry)}
    kept = [entry for entry in draft.manifest.entries if entry not in entries]
    draft.edit(entries=tuple(sorted(kept + merged, key=lambda entry: entry.first_row)))


def _live_part(draft: Draft, entry: SegmentEntry) -> Part:
    with explained(draft.store.folder), draft.store.by_path():
        segment = Segment(draft.folder, entry, draft.need, None)
    segment.verify()  # or damage would be copied into a file with a good checksum
    return LivePart(segment)


def _parts(draft: Draft, entry: SegmentEntry, from_records: bool) -> list[Part]:
    """Return a segment's rows: from its file if that is sound, and otherwise from LMDB."""
    if not from_records:
        with suppress(CorruptError):
            return [_live_part(draft, entry)]
    parts: list[Part] = []
    waiting: list[Part] = []
    scores = [column for column in draft.manifest.columns if column.name in draft.manifest.scores]
    with draft.store.read() as reader:
        for rows in live_rows(reader, entry, scores):
            waiting.append(rows)
            if sum(map(len, waiting)) >= _REBUILT_ROWS:
                parts.append(
                    _live_part(draft, draft.build(waiting, entry.first_row, entry.end_row))
                )
                waiting = []
    parts += waiting
    if (found := sum(map(len, parts))) != entry.live:
        raise damaged_records(draft.store.folder, f"it holds {found} of {entry.live} sources")
    return parts


def _tidy_blocks(draft: Draft, entry: SegmentEntry) -> None:
    """Drop removed sources from a segment's blocks, and join blocks that are tiny."""
    removed = removed_rows(draft.need, entry)
    with draft.store.read() as reader:
        blocks = block_keys(reader, entry)
    firsts = [int.from_bytes(key[1:]) for key, _ in blocks]
    has_removed = np.diff(removed.searchsorted([*firsts, entry.end_row])) > 0
    small = [size < _SMALL_BLOCK_BYTES for _, size in blocks]
    for is_small, run in groupby(range(len(blocks)), small.__getitem__):
        numbers = list(run)
        if not (is_small and len(numbers) > 1):
            numbers = [number for number in numbers if has_removed[number]]
        waiting: dict[bytes, Rows] = {}
        count = 0
        for number in numbers:
            key = blocks[number][0]
            rows = Rows.from_bytes(draft.need(key)).without(removed)
            joins = is_small and count + len(rows) <= BLOCK_ROWS
            if waiting and not (joins and rows.types == next(iter(waiting.values())).types):
                _rewrite(draft, waiting)
                waiting, count = {}, 0
            waiting[key] = rows
            count += len(rows)
        if waiting:
            _rewrite(draft, waiting)


def _rewrite(draft: Draft, blocks: dict[bytes, Rows]) -> None:
    rows = Rows.joined(list(blocks.values()))
    first = {next(iter(blocks)): rows.to_bytes()} if len(rows) else {}
    draft.stage(dict.fromkeys(blocks) | first)
