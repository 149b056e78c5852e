"""Measure what an IVF index finds, so that an approximate search can say so."""

from dataclasses import replace

import numpy as np

from cosfiredb.query.planning import Plan
from cosfiredb.query.scoring import Example, Scorer
from cosfiredb.query.selection import Selection
from cosfiredb.storage import Lists, ReadSnapshot, sample_addresses

RECALL_AT = 100
WANTED_RECALL = 0.97

_QUERIES = 200


def measure_recall(view: ReadSnapshot, lists: Lists) -> Lists:
    """Measure recall at rising values of nprobe. The first that is enough becomes the default.

    Recall is tie-aware: a hit counts if it is no farther than the exact search's last. The
    source that is searched for is left out.
    """
    everything = Selection(view, {})
    codes = view.split(sample_addresses(view, _QUERIES, seed=1)).codes()
    scorers = [Scorer([Example("", code)], [], view.layout, None) for code in codes]
    wanted = min(RECALL_AT, view.count - 1)
    if wanted < 1:
        return replace(lists, recalls=((1, 1.0),), measured_on=view.count)
    last = [Plan(everything).candidates(scorer, wanted + 1)[0].scores[-1] for scorer in scorers]
    recalls: list[tuple[int, float]] = []
    nprobe = 1
    while not recalls or (recalls[-1][1] < 0.995 and recalls[-1][0] < lists.count):
        plan = Plan(everything, nprobe=nprobe)
        found = [
            np.count_nonzero(plan.candidates(scorer, wanted + 1)[0].scores[1:] <= limit)
            for scorer, limit in zip(scorers, last, strict=True)
        ]
        recalls.append((nprobe, round(float(np.mean(found)) / wanted, 4)))
        nprobe = max(nprobe + 1, round(nprobe * 1.4))
    enough = next((tried for tried, recall in recalls if recall >= WANTED_RECALL), lists.count)
    return replace(lists, nprobe=enough, recalls=tuple(recalls), measured_on=view.count)
