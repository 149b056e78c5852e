"""Have the workers score sources for anomaly, which the coordinator would otherwise do."""

import numpy as np

from cosfiredb.database import Database
from cosfiredb.discovery.elsewhere import AnomalyScorer
from cosfiredb.discovery.scores import REFERENCE_BLOB
from cosfiredb.discovery.space import Floats, Points, Space
from cosfiredb.ranges import slices
from cosfiredb_indexer.ingest.executors.workers import Workers

_ROWS_A_TASK = 2048


def stored_scorer(db: Database | None) -> AnomalyScorer | None:
    """Return what a database's new sources are scored against, once it has that."""
    if db is None or (content := db.blob(REFERENCE_BLOB)) is None:
        return None
    return AnomalyScorer(content, Space(db.layout))


def score_on(workers: Workers, scorer: AnomalyScorer, points: Points) -> Floats:
    """Share out some points. A task whose worker keeps dying is done here."""
    tasks = ((rows, (scorer, points[rows])) for rows in slices(len(points), _ROWS_A_TASK))
    done = workers.map(_score, tasks)
    return np.concatenate([scorer(points[rows]) if own is None else own for rows, own in done])


def _score(task: tuple[AnomalyScorer, Points], _model: object) -> Floats:
    scorer, points = task
    return scorer(points)
