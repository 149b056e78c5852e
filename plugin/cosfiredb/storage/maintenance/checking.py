"""Verify every checksum, and that each segment holds exactly what LMDB says that it should."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from cosfiredb.columns.schema import kind_of, widen
from cosfiredb.errors import CorruptError
from cosfiredb.progress import Report
from cosfiredb.sky.healpix import index_cells
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.failures import damaged_records, damaged_segment
from cosfiredb.storage.maintenance.compaction import merge
from cosfiredb.storage.maintenance.snapshot import committed_keys
from cosfiredb.storage.reading import SEGMENTS
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.blocks import Rows, live_rows
from cosfiredb.storage.records.environment import Reader
from cosfiredb.storage.records.manifest import Manifest, SegmentEntry
from cosfiredb.storage.segments import hamming
from cosfiredb.storage.segments.building import probe_bytes
from cosfiredb.storage.segments.segment import LivePart, Segment
from cosfiredb.storage.store import Store


@dataclass
class Findings:
    """What a check found.

    Attributes
    ----------
    problems
        One line for each fault that remains, with its remedy.
    repaired
        The segment files that were rebuilt.
    """

    sources: int = 0
    segments: int = 0
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems


class _Comparison:
    """Holds one segment's derived arrays against blocks of its records."""

    def __init__(self, segment: Segment, manifest: Manifest) -> None:
        segment.verify()
        self._segment, self._manifest = segment, manifest
        self._file = segment.files[segment.entry.file.name]
        same = np.array_equal(hamming.read_flat_index(self._file.content), segment.codes)
        self._require(same, "FAISS index")
        live = segment.alive(np.arange(len(segment)))
        self._require(len(live) == segment.entry.live, "tombstones")
        self._row_offsets = live[np.argsort(segment.offsets[live])]
        self._done = 0
        self._columns = {column.name: column for column in manifest.columns}
        self._values_seen: Counter[str] = Counter()
        self._keys, self._cells = np.zeros((2, len(segment)), np.uint32)
        for name, by_row_offset in (("key", self._keys), ("sky", self._cells)):
            in_order = self._file[f"{name}_sorted"]
            self._require((in_order[1:] >= in_order[:-1]).all(), f"{name} index")
            by_row_offset[self._file[f"{name}_positions"]] = in_order

    def _require(self, agrees: bool | np.bool_, what: str) -> None:
        if not agrees:
            raise damaged_segment(self._file.path, f"it disagrees with LMDB in its {what}")

    def compare(self, rows: Rows) -> None:
        segment = self._segment
        at = self._row_offsets[self._done : self._done + len(rows)]
        self._done += len(rows)
        self._require(np.array_equal(segment.row_numbers(at), rows.numbers), "rows")
        self._require(np.array_equal(segment.codes[at], hamming.pad(rows.codes)), "codes")
        if segment.probe is not None:
            half = rows.codes[:, probe_bytes(self._manifest.layout)]
            self._require(np.array_equal(segment.probe[at], half), "codes")
        self._require(np.array_equal(segment.vectors[at], rows.vectors), "vectors")
        self._require(np.array_equal(segment.hashes[at], rows.hashes), "keys")
        self._require(np.array_equal(self._keys[at], rows.hashes >> np.uint64(32)), "key index")
        cells = index_cells(*segment.coordinates(at))
        # A position on the very edge of a cell may round the other way on another processor.
        self._require(np.count_nonzero(self._cells[at] != cells) <= len(at) // 2, "sky index")
        for name, wanted in rows.columns.items():
            found = segment.read(self._columns[name], at)
            self._require(found.equals(widen(wanted, kind_of(found))), f"column {name!r}")
            self._values_seen[name] += len(found) - found.null_count
        if self._done == len(self._row_offsets):
            self._require_no_other_values()

    def _require_no_other_values(self) -> None:
        """Count each column's values, which spares reading it for the blocks that lack it."""
        live = LivePart(self._segment)
        for name in self._columns:
            count = 0 if (held := live.sparse_values(name)) is None else held.filled
            self._require(count == self._values_seen[name], f"column {name!r}")


def _check_entry(
    reader: Reader, manifest: Manifest, entry: SegmentEntry, segment: Segment | CorruptError
) -> tuple[Counter[str], CorruptError | None]:
    """Return the sources of each survey, and any fault of the segment. Raise one of the records."""
    fault, comparison = None, None
    try:
        if isinstance(segment, CorruptError):
            raise segment
        comparison = _Comparison(segment, manifest)
    except CorruptError as error:
        fault = error
    surveys: Counter[str] = Counter()
    scores = [column for column in manifest.columns if column.name in manifest.scores]
    for rows in live_rows(reader, entry, scores):
        for tally in pc.value_counts(rows.columns["survey"]).to_pylist():
            surveys[tally["values"]] += tally["counts"]
        try:
            if comparison and not fault:
                comparison.compare(rows)
        except CorruptError as error:
            fault = error
    if surveys.total() != entry.live:
        cause = f"it holds {surveys.total()} of the {entry.live} sources of {entry.file.name}"
        raise damaged_records(reader.folder, cause)
    return surveys, fault


def _open_segments(
    store: Store, reader: Reader, manifest: Manifest
) -> list[Segment | CorruptError]:
    opened: list[Segment | CorruptError] = []
    for entry in manifest.entries:
        try:
            opened.append(Segment(store.folder / SEGMENTS, entry, reader.need, None))
        except CorruptError as error:
            opened.append(error)
    return opened


def _check_records(reader: Reader, manifest: Manifest) -> None:
    thumbnails = 0
    for key, _ in committed_keys(reader, manifest):
        if key[:1] != keys.BLOCK:  # blocks are read with their segments
            reader.need(key)
        thumbnails += key[:1] == keys.THUMBNAIL
    if thumbnails != manifest.thumbnails:
        cause = f"it holds {thumbnails} of {manifest.thumbnails} thumbnails"
        raise damaged_records(reader.folder, cause)
    if manifest.fingerprint:
        reader.need(keys.MODEL_KEY)


def _examine(store: Store, report: Report) -> tuple[Findings, dict[str, SegmentEntry]] | None:
    """Return the findings and the rebuildable segments, or None if a compaction got in the way."""
    with store.read() as reader:
        manifest = store.manifest(reader)
        with store.by_path():
            segments = _open_segments(store, reader, manifest)
        is_lost = any(isinstance(segment, CorruptError) for segment in segments)
        if is_lost and store.latest_manifest().generation != manifest.generation:
            return None
        findings = Findings(sum(manifest.surveys.values()), len(segments))
        rebuildable: dict[str, SegmentEntry] = {}
        surveys: Counter[str] = Counter()
        for entry, segment in zip(manifest.entries, segments, strict=True):
            report("Checking", surveys.total(), findings.sources)
            try:
                counted, fault = _check_entry(reader, manifest, entry, segment)
            except CorruptError as error:
                findings.problems.append(str(error))
                continue
            surveys += counted
            if fault:
                findings.problems.append(str(fault))
                rebuildable[str(fault)] = entry
        try:
            _check_records(reader, manifest)
            if findings.ok and surveys != manifest.surveys:
                raise damaged_records(store.folder, "its counts of sources disagree")
        except CorruptError as error:
            findings.problems.append(str(error))
    report("Checking", findings.sources, findings.sources)
    return findings, rebuildable


def _diagnose(store: Store, report: Report) -> tuple[Findings, dict[str, SegmentEntry]]:
    try:
        store.verify_pages()
    except CorruptError as error:
        return Findings(problems=[str(error)]), {}
    while (examined := _examine(store, report)) is None:
        pass
    return examined


def check(store: Store, report: Report) -> Findings:
    return _diagnose(store, report)[0]


def repair(store: Store, report: Report) -> Findings:
    """Check, and rebuild each faulty segment in a commit of its own. Other writers get turns."""
    repaired: list[str] = []
    while True:
        with store.unlocked():
            findings, rebuildable = _diagnose(store, report)
        for problem, faulty in list(rebuildable.items()):
            with Draft(store) as draft:
                # Another writer may have removed some of its sources, or merged it away.
                if entries := [now for now in draft.manifest.entries if now.file == faulty.file]:
                    merge(draft, entries, from_records=True)
                    repaired.append(rebuildable.pop(problem).file.name)
                    findings.problems.remove(problem)
            store.give_way()
        if not rebuildable:  # Otherwise a merge may have carried the fault into a new file.
            findings.repaired = repaired
            return findings
