"""The work behind a database's methods for anomalies, and the scores that they share."""

from typing import TYPE_CHECKING, Any

from cosfiredb.discovery.elsewhere import Spread
from cosfiredb.discovery.labels import count_projects, no_such_project, read_labels
from cosfiredb.discovery.neighbours import ordinary_neighbours
from cosfiredb.discovery.ranking import Page, rank
from cosfiredb.discovery.reference import METHODS, Method
from cosfiredb.discovery.renewal import ScoreRenewal, WritableDatabase
from cosfiredb.discovery.scores import REFERENCE_BLOB, Scores, fair_reference
from cosfiredb.discovery.space import Space
from cosfiredb.errors import QueryError
from cosfiredb.progress import Report
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Filters, Selection
from cosfiredb.storage import Store

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

MAX_NEIGHBOURS = 100_000


def _neighbour_count(k: Any) -> int:
    if whole_number("k", k, 1) > MAX_NEIGHBOURS:
        raise QueryError(f"k is {k}. Give at most {MAX_NEIGHBOURS:,} neighbours.")
    return int(k)


class Discovery:
    """Ranks and scores the sources of one open database. `Database` documents the arguments."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # The scores of the latest sources, by method and keep_flagged. Labelling leaves them valid.
        self._scored: tuple[object, dict[tuple[Method | None, bool], Scores]] = (None, {})

    def scores(
        self, method: Method | None = None, keep_flagged: bool = False, report: Report | None = None
    ) -> Scores:
        view, content = self._store.view_and_blob(REFERENCE_BLOB)
        Space(view.layout).require()
        sources, known = self._scored
        if sources != (now := (view.manifest.version, view.manifest.entries)):
            known = {}
            self._scored = (now, known)
        with view.diagnosing():
            if (None, False) not in known:
                known[None, False] = Scores.read(view, content, report)
            usual = known[None, False]
            method = None if method == usual.reference.method else method
            if (method, keep_flagged) not in known:
                known[method, keep_flagged] = Scores.compute(
                    usual.view, usual.reference, method, keep_flagged=keep_flagged, report=report
                )
        return known[method, keep_flagged]

    def scores_are_due(self) -> bool:
        view, content = self._store.view_and_blob(REFERENCE_BLOB)
        can_score = bool(view.count) and Space(view.layout).exists
        return can_score and fair_reference(view, content) is None

    def store_scores(
        self, writer: WritableDatabase, force: bool, report: Report | None, spread: Spread
    ) -> bool:
        if not (force or self.scores_are_due()):
            return False
        with writer.batch() as batch:  # A caller's open batch is joined, with its new sources.
            view = batch.draft.view()
            Space(view.layout).require()
            if not view.count:
                return False
            renewal = ScoreRenewal(self._store, view, report, spread)
        while not renewal.step():
            if self._store.give_way() and not (force or self.scores_are_due()):
                return False  # The other writer has stored them.
        renewal.store(writer)
        return True

    def renew_scores(self, report: Report | None, spread: Spread) -> ScoreRenewal:
        view = self._store.view()
        Space(view.layout).require()
        return ScoreRenewal(self._store, view, report, spread)

    def anomalies(
        self,
        page: Page,
        filters: Filters,
        *,
        project: str | None,
        method: Method | None,
        for_size: bool,
        k: int | None,
        exact: bool,
        keep_flagged: bool,
        report: Report | None,
    ) -> "Results":
        if method not in (None, *METHODS):
            raise QueryError(f"method is {method!r:.40}. Give one of {', '.join(METHODS)}.")
        if project is not None:
            if method not in (None, "balanced") or k is not None or exact or for_size:
                raise QueryError(
                    "A project ranks by its labels. Leave out method, for_size, k and exact."
                )
            if not read_labels(self._store, project):
                raise no_such_project(project, count_projects(self._store))
            return self.by_interest(project, page, False, keep_flagged, filters)
        if k is None and exact:
            raise QueryError("An exact ranking needs a number of neighbours. Give k.")
        if k is not None and method == "lof":
            raise QueryError("k is for distances, not for the local outlier factor. Leave it out.")
        if k is not None and for_size:
            raise QueryError("for_size compares the scores of all sources. Leave out k.")
        k = None if k is None else _neighbour_count(k)
        scores = self.scores(None if k else method, keep_flagged, report)
        with scores.view.diagnosing() as view:
            options: dict[str, Any] = {"k": k, "exact": exact, "keep_flagged": keep_flagged}
            options["for_size"] = for_size
            name = "knn" if k else method or scores.reference.method
            return rank(scores, Selection(view, filters), page, method=name, **options)

    def by_interest(
        self, project: str, page: Page, unseen: bool, keep_flagged: bool, filters: Filters
    ) -> "Results":
        from cosfiredb.discovery.feedback import rank_by_interest

        labels, scores = read_labels(self._store, project), self.scores(keep_flagged=keep_flagged)
        options: dict[str, Any] = {"unseen": unseen, "keep_flagged": keep_flagged}
        with scores.view.diagnosing() as view:
            selection = Selection(view, filters)
            table = rank_by_interest(scores, selection, labels, page, project=project, **options)
        return table

    def ordinary_neighbours(self, ids: Any, survey: Any, k: int, components: bool) -> "Results":
        scores = self.scores()
        with scores.view.diagnosing() as view:
            addresses = view.locate(ids, survey)
            return ordinary_neighbours(scores, addresses, _neighbour_count(k), components)
