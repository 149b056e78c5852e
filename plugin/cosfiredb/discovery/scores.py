"""Every source's score: stored as it arrives, renewed as the database grows, or worked out now."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.codes import Codes, Vectors
from cosfiredb.discovery.elsewhere import AnomalyScorer, Spread, score_here
from cosfiredb.discovery.flags import new_flags, stored_flags, stored_measure
from cosfiredb.discovery.reference import Method, Reference, read_reference
from cosfiredb.discovery.repeats import one_row_each
from cosfiredb.discovery.space import Floats, Space
from cosfiredb.errors import QueryError
from cosfiredb.lazy import lazy
from cosfiredb.progress import Report, report_nothing
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import ReadSnapshot, Transaction, addresses_in, unpack_addresses

SCORE_COLUMN = "anomaly_score"
REFERENCE_BLOB = "anomaly/reference"
CHUNK_ROWS = 1 << 15

# Sizes are binned from the largest down. Large sources are rare, so each bin holds more.
_FIRST_BIN, _BIN_GROWTH = 24, 1.4


def score_arrivals(
    batch: Transaction, codes: Codes, vectors: Vectors, table: pa.Table, spread: Spread = score_here
) -> dict[str, Floats]:
    """The ``derive`` function that scores new sources, once the database has a reference."""
    content = batch.blob(REFERENCE_BLOB)
    if content is None:
        return {}
    reference = read_reference(content, Space(batch.draft.manifest.layout))
    flags = new_flags(dict(zip(table.column_names, table.columns, strict=True)), len(table))
    scores = spread(AnomalyScorer(content, reference.space), reference.space.points(codes, vectors))
    return {SCORE_COLUMN: reference.with_flags(scores, flags)}


def fair_reference(view: ReadSnapshot, content: bytes | None) -> Reference | None:
    """Return the stored reference, unless there is none or the database has outgrown it."""
    reference = None if content is None else read_reference(content, Space(view.layout))
    return None if reference is None or reference.is_outgrown(view) else reference


class Scores:
    """A score for each row of a view."""

    def __init__(self, view: ReadSnapshot, reference: Reference, by_segment: list[Floats]) -> None:
        self.view, self.reference, self.by_segment = view, reference, by_segment
        self._sorted: dict[str | None, Floats] = {}

    @classmethod
    def read(
        cls, view: ReadSnapshot, content: bytes | None, report: Report | None = None
    ) -> "Scores":
        """Return the stored scores or, if they are missing or due for renewal, fresh ones."""
        reference = fair_reference(view, content)
        if reference is None:
            return cls.compute(view, Reference.draw(view), report=report)
        column = view.columns[SCORE_COLUMN]
        stored = (segment.read(column, slice(None)).to_numpy(False) for segment in view.segments)
        return cls(view, reference, [np.nan_to_num(own).astype(np.float32) for own in stored])

    @classmethod
    def compute(
        cls,
        view: ReadSnapshot,
        reference: Reference,
        method: Method | None = None,
        *,
        keep_flagged: bool = False,
        report: Report | None = None,
    ) -> "Scores":
        by_segment, done = [], 0
        for index, segment in enumerate(view.segments):
            by_segment.append(scores := np.zeros(len(segment), np.float32))
            live = segment.alive(np.arange(len(segment)))
            for rows in slices(len(live), CHUNK_ROWS):
                row_set = view.split(addresses_in(index, live[rows]))
                flags = None if keep_flagged else stored_flags(row_set)
                points = reference.space.points_of(row_set)
                scores[live[rows]] = reference.scores(points, flags, method)
                done += len(row_set)
                (report or report_nothing)("Scoring", done, view.count)
        return cls(view, reference, by_segment)

    def at(self, addresses: Indices) -> Floats:
        found = np.empty(len(addresses), np.float32)
        segments, row_offsets = unpack_addresses(addresses)
        for index in np.unique(segments).tolist():
            own = segments == index
            found[own] = self.by_segment[index][row_offsets[own]]
        return found

    def selected(self, selection: Selection, *, components: bool = False) -> tuple[Indices, Floats]:
        """Return a row of each galaxy that passes, or every row, and their scores."""
        addresses, scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
        for index, values in enumerate(self.by_segment):
            row_offsets = selection.matching(index)
            addresses.append(addresses_in(index, row_offsets))
            scores.append(values[row_offsets])
        passing = np.concatenate(addresses)
        rows = slice(None) if components else one_row_each(self.view, passing)
        return passing[rows], np.concatenate(scores)[rows]

    def for_size(self, addresses: Indices, scores: Floats) -> Floats:
        """Return by how much each score exceeds the median score of sources of its size."""
        sizes = stored_measure(self.view.split(addresses), "extent_beams")
        usual = np.interp(np.nan_to_num(sizes), *self._medians_by_size)
        return np.asarray(scores - usual, np.float32)

    @lazy
    def _medians_by_size(self) -> tuple[Floats, Floats]:
        """The median extent and score in each bin of size, among the sources without a flag."""
        addresses, scores = self.selected(Selection(self.view, {}))
        row_set = self.view.split(addresses)
        sizes, is_flagged = stored_measure(row_set, "extent_beams"), stored_flags(row_set) > 0
        rows = np.flatnonzero(np.isfinite(sizes) & (~is_flagged | is_flagged.all()))
        if not len(rows):
            raise QueryError(
                "No source here has an extent_beams to compare sizes by. Rank without for_size."
            )
        rows = rows[np.argsort(-sizes[rows], kind="stable")]
        ends = np.cumsum(_FIRST_BIN * _BIN_GROWTH ** np.arange(64)).astype(np.int64)
        bins = np.split(rows, ends[ends <= len(rows) - _FIRST_BIN])[::-1]
        medians = np.array([(np.median(sizes[part]), np.median(scores[part])) for part in bins])
        return medians[:, 0], medians[:, 1]

    def in_order(self, survey: str | None) -> Floats:
        """Return the sorted scores of a survey, or of the whole database."""
        if survey not in self._sorted:
            selection = Selection(self.view, {"survey": survey})
            self._sorted[survey] = np.sort(self.selected(selection)[1])
        return self._sorted[survey]

    def percentiles(self, scores: Floats, survey: str | None) -> NDArray[np.float64]:
        """Return the share of a survey that scores lower, in per cent. Ties count half."""
        known = self.in_order(survey)
        below = known.searchsorted(scores) + known.searchsorted(scores, "right")
        return np.asarray(50 * below / len(known))

    def percentiles_at(self, addresses: Indices) -> NDArray[np.float64]:
        """Return the percentiles of stored sources, each in its own survey."""
        surveys = self.view.split(addresses).texts(self.view.columns["survey"])
        scores, found = self.at(addresses), np.empty(len(addresses))
        for name in set(surveys.tolist()):
            found[surveys == name] = self.percentiles(scores[surveys == name], name)
        return found
