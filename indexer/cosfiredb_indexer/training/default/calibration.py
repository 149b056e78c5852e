"""How far a model may be trusted: in the class that it names, and in the hits that it finds."""

import numpy as np
from scipy import optimize, special
from scipy.spatial import KDTree

from cosfiredb.encoders.embedding import EmbeddingHasher, Readout
from cosfiredb_indexer.training.default.contrast import class_numbers
from cosfiredb_indexer.training.default.views import Views

HELD_OUT_SHARE = 0.2
MATCHED_PERCENT = 95

_FEWEST_SOURCES, _MOST_SOURCES = 20, 1000


def fit_temperature(trial: Readout, unseen: Views) -> float:
    """Return the divisor of the logits under which the unseen labels are likeliest.

    This is temperature scaling (Guo et al. 2017). The targets are smoothed as in Platt's method,
    so that a few labels, all of them guessed right, do not make the model certain.
    """
    truth = class_numbers(unseen.labels, trial.network.classes)
    rows = unseen.is_original & (truth >= 0)
    if not rows.any():
        return 1.0
    logits = trial.outputs(trial.network.standardise(unseen.descriptors[rows]))[1]
    doubt = 1 / (rows.sum() + 2)
    wanted = (1 - doubt) * np.eye(logits.shape[1])[truth[rows]] + doubt / logits.shape[1]

    def surprise(temperature: float) -> float:
        return -float((wanted * special.log_softmax(logits / temperature, axis=1)).sum())

    return round(float(optimize.minimize_scalar(surprise, bounds=(0.25, 8)).x), 3)


def poor_match_distance(hasher: EmbeddingHasher, views: Views) -> float | None:
    """Return the distance within which 95% of real, resolved galaxies have a look-alike.

    They look among up to a thousand others. In a larger database a poor match is rarer still.
    """
    views, starts, _ = views.where(views.is_original & ~views.is_compact).grouped()
    if len(starts) < _FEWEST_SOURCES:
        return None
    chosen = starts[np.linspace(0, len(starts) - 1, min(len(starts), _MOST_SOURCES), dtype=int)]
    vectors = hasher.hash(views.descriptors[chosen]).vectors
    nearest = KDTree(vectors).query(vectors, 2)[0][:, 1]
    return round(float(np.percentile(nearest, MATCHED_PERCENT)), 1)
