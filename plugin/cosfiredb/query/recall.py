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
    """Measure recall in Hamming order and, if there are vectors, in theirs."""
    nprobe, recalls = _recalls(view, lists, rerank=False)
    lists = replace(lists, nprobe=nprobe, recalls=recalls, measured_on=view.count)
    if view.layout.vector_bytes:
        nprobe, recalls = _recalls(view, lists, rerank=True)
        lists = replace(lists, vector_nprobe=nprobe, vector_recalls=recalls)
    return lists


def _recalls(
    view: ReadSnapshot, lists: Lists, *, rerank: bool
) -> tuple[int, tuple[tuple[int, float], ...]]:
    """Measure recall at rising values of nprobe. Return the first that is enough, and them all.

    Recall is tie-aware: a hit counts if it is no farther than the exact search's last. The
    source that is searched for is left out.
    """
    everything, sample = Selection(view, {}), view.split(sample_addresses(view, _QUERIES, seed=1))
    scorers = [
        Scorer([Example("", code, vector)], [], view.layout, None, rerank=rerank)
        for code, vector in zip(sample.codes(), sample.vectors(), strict=True)
    ]
    wanted = min(RECALL_AT, view.count - 1)
    if wanted < 1:
        return lists.count, ((1, 1.0),)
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
    return enough, tuple(recalls)
