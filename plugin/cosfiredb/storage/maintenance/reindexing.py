"""Rewrite a database into as few segments as fit, ordered for a flat or an IVF index."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cosfiredb.errors import QueryError, StorageError
from cosfiredb.progress import Report
from cosfiredb.ranges import Indices
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.maintenance.compaction import fit_together, merge
from cosfiredb.storage.reading import ReadSnapshot, addresses_in
from cosfiredb.storage.records.manifest import CENTROIDS_KEY, FORMAT, Lists, SegmentEntry
from cosfiredb.storage.segments import hamming
from cosfiredb.storage.store import Store

MAX_LISTS = 2**15
_TRAINING_ROWS_A_LIST = 40

Measure = Callable[[ReadSnapshot, Lists], Lists]


def sample_addresses(view: ReadSnapshot, count: int, *, seed: int) -> Indices:
    """Draw up to ``count`` different sources."""
    drawn = np.random.default_rng(seed).choice(view.count, min(count, view.count), replace=False)
    found, start = [np.empty(0, np.int64)], 0
    for index, segment in enumerate(view.segments):
        own = drawn[(drawn >= start) & (drawn < start + segment.entry.live)] - start
        found.append(addresses_in(index, segment.alive(np.arange(len(segment)))[own]))
        start += segment.entry.live
    return np.concatenate(found)


def train_lists(store: Store, count: int | None) -> None:
    """Replace the centroids. Segments ordered by the old ones count as flat until rewritten."""
    view = store.view()
    count = min(count or max(round(math.sqrt(view.count) / 2), 1), view.count, MAX_LISTS)
    with store.unlocked():
        sample = view.split(sample_addresses(view, count * _TRAINING_ROWS_A_LIST, seed=0)).codes()
        # Sorting puts lists of one class side by side, so an exact search still reads long runs.
        centroids = np.unique(hamming.train_lists(hamming.pad(sample), count), axis=0)
    with Draft(store) as draft:
        draft.changes[CENTROIDS_KEY] = centroids.tobytes()
        # Until its recall is measured, the index probes every list, and so is exact.
        draft.edit(lists=Lists(draft.manifest.generation, len(centroids), len(centroids)))


def drop_lists(store: Store) -> None:
    with Draft(store) as draft:
        if draft.manifest.lists:
            draft.changes[CENTROIDS_KEY] = None
            draft.edit(lists=None)


def record_recall(store: Store, measure: Measure) -> None:
    """Measure the IVF index and store the result, unless another writer has replaced the index."""
    view = store.view()
    if trained := view.manifest.lists:
        with store.unlocked():
            measured = measure(view, trained)
        with Draft(store) as draft:
            if draft.manifest.lists == trained:
                draft.edit(lists=measured)


def _next_group(
    entries: Sequence[SegmentEntry], first_row: int, end_row: int
) -> list[SegmentEntry]:
    """Return the first segments with rows in a range, as many as fit into one."""
    group: list[SegmentEntry] = []
    for entry in entries:
        if entry.end_row > first_row and entry.first_row < end_row:
            if group and not fit_together([*group, entry]):
                break
            group.append(entry)
    return group


def rewrite(store: Store, report: Report) -> None:
    """Commit one new segment at a time, so that the disk needs room for only one more.

    Other writers have their turns in between, so each step starts from the latest manifest.
    """
    manifest = store.latest_manifest()
    done, total = 0, manifest.next_row
    while group := _next_group(manifest.entries, done, total):
        report("Rewriting", done, total)
        first, lists_id = group[0], manifest.lists.id if manifest.lists else None
        is_stale = first.lists_id != lists_id or first.format < FORMAT
        if group[1:] or first.removed or first.overlays or is_stale:
            with Draft(store) as draft:
                merge(draft, group, listed=True)
        done = min(group[-1].end_row, total)
        store.give_way()
        manifest = store.latest_manifest()
        if done == total:
            break
    report("Rewriting", total, total)


def reindex(
    store: Store, index: str | None, lists: int | None, measure: Measure, report: Report
) -> None:
    """See `Database.reindex`. ``measure`` finds an IVF index's recall, which takes searches."""
    with store.maintaining():
        keeps_ivf = store.latest_manifest().lists and store.view().count
        index = index or ("ivf" if lists or keeps_ivf else "flat")
        if index not in ("flat", "ivf") or (index == "flat" and lists is not None):
            raise QueryError("The index is 'flat', or 'ivf' with an optional number of lists.")
        if index == "flat":
            drop_lists(store)
        elif not store.view().count:
            raise StorageError(f"{store.folder} is empty, and IVF learns from sources. Add some.")
        else:
            report("Training", 0, 1)
            train_lists(store, lists)
            report("Training", 1, 1)
        rewrite(store, report)
        if store.latest_manifest().lists:
            report("Measuring recall", 0, 1)
            record_recall(store, measure)
            report("Measuring recall", 1, 1)
