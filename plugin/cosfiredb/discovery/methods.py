"""The database's methods for anomalies and labels."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import ArrayLike

from cosfiredb.discovery import labels as stored_labels
from cosfiredb.discovery.labels import DEFAULT_PROJECT, PREFIX, Label
from cosfiredb.discovery.lookup import Anomaly, look_up
from cosfiredb.discovery.neighbours import ordinary_neighbours
from cosfiredb.discovery.ranking import Page, rank
from cosfiredb.discovery.reference import METHODS, Method
from cosfiredb.discovery.renewal import ScoreRenewal
from cosfiredb.discovery.repeats import DISTINCT_ARCSEC
from cosfiredb.discovery.scores import REFERENCE_BLOB, Scores, fair_reference
from cosfiredb.discovery.space import Space
from cosfiredb.errors import QueryError
from cosfiredb.progress import Report
from cosfiredb.query.examples import MATCH_RADIUS_ARCSEC, ExampleReader
from cosfiredb.query.methods import QueryMethods
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Filters, Selection
from cosfiredb.storage.reading import ReadSnapshot
from cosfiredb.storage.records.manifest import BLOB, name_key
from cosfiredb.storage.store import Store, read_states
from cosfiredb.storage.transaction import Transaction

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

MAX_NEIGHBOURS = 100_000


def _neighbour_count(k: Any) -> int:
    if whole_number("k", k, 1) > MAX_NEIGHBOURS:
        raise QueryError(f"k is {k}. Give at most {MAX_NEIGHBOURS:,} neighbours.")
    return int(k)


class DiscoveryMethods(QueryMethods):
    """Only `store_scores`, `label` and `unlabel` need a database that is open for writing."""

    _store: Store
    # The scores of the latest sources, by method and keep_flagged. Labelling leaves them valid.
    _scored: tuple[object, dict[tuple[Method, bool], Scores]] = (None, {})

    @abstractmethod
    def batch(self) -> AbstractContextManager[Transaction]: ...

    def _with_reference(self) -> tuple[ReadSnapshot, bytes | None]:
        with self._store.reading() as (view, reader):
            return view, reader.get(name_key(BLOB, REFERENCE_BLOB))

    def _scores(
        self, method: Method = "balanced", keep_flagged: bool = False, report: Report | None = None
    ) -> Scores:
        view, content = self._with_reference()
        Space(view.layout).require()
        sources, known = self._scored
        if sources != (now := (view.manifest.version, view.manifest.entries)):
            known = {}
            self._scored = (now, known)
        with self._viewing(view):
            if ("balanced", False) not in known:
                known["balanced", False] = Scores.read(view, content, report)
            if (method, keep_flagged) not in known:
                usual = known["balanced", False]
                known[method, keep_flagged] = Scores.compute(
                    usual.view, usual.reference, method, keep_flagged=keep_flagged, report=report
                )
        return known[method, keep_flagged]

    def scores_are_due(self) -> bool:
        """Say whether `store_scores` has anything to do."""
        view, content = self._with_reference()
        can_score = bool(view.count) and Space(view.layout).exists
        return can_score and fair_reference(view, content) is None

    def store_scores(self, *, force: bool = False, report: Report | None = None) -> bool:
        """Store every source's ``anomaly_score``, if it is due. Say whether it was.

        From then on, sources are scored as they are added. It is due again when the database has
        changed by half, or at any change while it is small. Ingestion calls this by itself.
        A writer that waits meanwhile gets its turn, and the sources that it adds are scored too.
        """
        if not (force or self.scores_are_due()):
            return False
        with self.batch() as batch:  # Inside a caller's batch, this sees the sources that it added.
            view = batch.draft.view()
            Space(view.layout).require()
            if not view.count:
                return False
            renewal = ScoreRenewal(self._store, view, report)
        while not renewal.step():
            if self._store.give_way() and not (force or self.scores_are_due()):
                return False  # The other writer has stored them.
        renewal.store(self)
        return True

    def renew_scores(self, *, report: Report | None = None) -> ScoreRenewal:
        """Start the work of `store_scores`, for a caller that has other things to do meanwhile.

        This handle may be a reader. Call the result's ``step()`` until it returns True, and then
        its ``store(writer)``. Only that last call needs the writer's lock.
        """
        view = self._current()
        Space(view.layout).require()
        return ScoreRenewal(self._store, view, report)

    def anomalies(
        self,
        *,
        top: int = 20,
        offset: int = 0,
        project: str | None = None,
        method: Method = "balanced",
        k: int | None = None,
        exact: bool = False,
        keep_flagged: bool = False,
        distinct_arcsec: float | None = DISTINCT_ARCSEC,
        columns: Iterable[str] | None = None,
        report: Report | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Rank the sources that pass the filters by how unusual they are in the whole database.

        Parameters
        ----------
        project
            Rank instead by the interest, from 1 to 5, that is learnt from this project's labels.
        method
            "knn" is the mean distance to a source's neighbours, "lof" its local outlier factor,
            and "balanced", which is stored, lies between them.
        k, exact
            Rank by the mean distance to the ``k`` nearest sources of the whole database, and not
            of its sample. Only the most unusual are measured, unless ``exact``.
        keep_flagged
            Do not lower the scores of noise-only sources, and of those that a blank edge cuts.
        distinct_arcsec
            Leave out repeats of a listed object: sources this close to it, or within its size.
            0 keeps them.

        Returns
        -------
        astropy.table.Table
            rank, id, ra, dec, score, percentile, flag, survey and the catalogue's columns.
        """
        page = Page(top, offset, distinct_arcsec, columns)
        if method not in METHODS:
            raise QueryError(f"method is {method!r:.40}. Give one of {', '.join(METHODS)}.")
        if project is not None:
            if method != "balanced" or k is not None or exact:
                raise QueryError("A project ranks by its labels. Leave out method, k and exact.")
            if not self._labels(project):
                raise stored_labels.no_such_project(project, self.projects())
            return self._by_interest(project, page, False, keep_flagged, filters)
        if k is None and exact:
            raise QueryError("An exact ranking needs a number of neighbours. Give k.")
        if k is not None and method == "lof":
            raise QueryError("k is for distances, not for the local outlier factor. Leave it out.")
        k = None if k is None else _neighbour_count(k)
        scores = self._scores("balanced" if k else method, keep_flagged, report)
        with self._viewing(scores.view) as view:
            options: dict[str, Any] = {"k": k, "exact": exact, "keep_flagged": keep_flagged}
            name = "knn" if k else method
            return rank(scores, Selection(view, filters), page, method=name, **options).attach(self)

    def suggest(
        self,
        project: str = DEFAULT_PROJECT,
        *,
        top: int = 10,
        keep_flagged: bool = False,
        distinct_arcsec: float | None = DISTINCT_ARCSEC,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Propose unlabelled sources to look at next. With no labels yet, the most unusual."""
        page = Page(top, 0, distinct_arcsec, columns)
        return self._by_interest(project, page, True, keep_flagged, filters)

    def _by_interest(
        self, project: str, page: Page, unseen: bool, keep_flagged: bool, filters: Filters
    ) -> "Results":
        from cosfiredb.discovery.feedback import rank_by_interest

        labels, scores = self._labels(project), self._scores(keep_flagged=keep_flagged)
        options: dict[str, Any] = {"unseen": unseen, "keep_flagged": keep_flagged}
        with self._viewing(scores.view) as view:
            selection = Selection(view, filters)
            table = rank_by_interest(scores, selection, labels, page, project=project, **options)
        return table.attach(self)

    def anomaly(
        self,
        *,
        image: Any = None,
        id: Any = None,
        position: Any = None,
        code: Any = None,
        vector: ArrayLike | None = None,
        k: int = 10,
        id_survey: str | None = None,
        match_radius_arcsec: float = MATCH_RADIUS_ARCSEC,
        plane: int | None = None,
        beam_arcsec: float | None = None,
        beam_px: float | None = None,
        extension: int | None = None,
        columns: Iterable[str] | None = None,
    ) -> Anomaly:
        """Return one source's anomaly score, its percentile, and its ``k`` nearest sources.

        The source is named as in `search`. A stored one's percentile is in its own survey; an
        image's is in ``id_survey`` if that is given, and otherwise in the whole database.
        """
        scores = self._scores()
        query = {"image": image, "id": id, "position": position, "code": code, "vector": vector}
        reading = {"plane": plane, "beam_arcsec": beam_arcsec}
        reading |= {"extension": extension, "beam_px": beam_px}
        with self._viewing(scores.view) as view:
            read = ExampleReader(view, lambda: self.model, id_survey, match_radius_arcsec, reading)
            found = look_up(scores, read, query, k, columns)
        if image is not None and (notes := read.finish()):
            found.neighbours.meta["notes"] = notes
        found.neighbours.attach(self, read.previews())
        return found

    def ordinary_neighbours(self, ids: Any, *, survey: Any = None, k: int = 5) -> "Results":
        """Return the ordinary sources nearest in shape to each id, as the hits of a search."""
        scores = self._scores()
        with self._viewing(scores.view) as view:
            addresses = view.locate(ids, survey)
            return ordinary_neighbours(scores, addresses, _neighbour_count(k)).attach(self)

    def _labels(self, project: str) -> list[Label]:
        prefix = stored_labels.project_prefix(project)
        with self._store.read() as reader:
            return stored_labels.labels_in(read_states(reader, prefix))

    def projects(self) -> dict[str, int]:
        """Return the number of labels in each project."""
        with self._store.read() as reader:
            return stored_labels.count_projects(read_states(reader, PREFIX))

    def labels(
        self, project: str = DEFAULT_PROJECT, *, ids: Any = None, survey: Any = None
    ) -> "Results":
        """Return a project's labels, or those of ``ids``: id, survey, score, ra, dec, present."""
        labels = self._labels(project)
        if ids is not None:
            labels = stored_labels.matching(labels, ids, survey)
        elif survey is not None:
            labels = [one for one in labels if one.survey == survey]
        return stored_labels.labels_table(self._current(), labels, project).attach(self)

    def label(
        self,
        scores: Any,
        *,
        project: str = DEFAULT_PROJECT,
        survey: Any = None,
        missing_ok: bool = False,
    ) -> int:
        """Store scores from 1 (dull) to 5 in one commit, over earlier ones. Return how many.

        Parameters
        ----------
        scores
            A mapping from id to score, or a table with ``id``, ``score`` and perhaps ``survey``.
        missing_ok
            Accept ids that are not in the database. Their labels wait for them if their survey
            is given, and are otherwise passed over.
        """
        with self.batch() as batch:
            return stored_labels.put_labels(batch, scores, project, survey, missing_ok=missing_ok)

    def unlabel(self, ids: Any, *, project: str = DEFAULT_PROJECT, survey: Any = None) -> int:
        """Take labels back, in one commit. Return how many there were."""
        with self.batch() as batch:
            return stored_labels.drop_labels(batch, ids, project, survey)
