"""Give arriving sources ids that no stored source has."""

from collections.abc import Sequence

from cosfiredb.sky.claims import Claim
from cosfiredb_indexer.ingest.plan.records import Survey


def assign_ids(survey: Survey, claims: Sequence[Claim], vacated: set[str]) -> list[str]:
    """Give each claim the best id that is free. Those in ``vacated`` are about to be."""
    options, chosen, used = [claim.ids() for claim in claims], dict[int, str](), set[str]()
    waiting: Sequence[int] = range(len(claims))
    while waiting:
        tried = [next(options[at]) for at in waiting]
        used |= survey.holds(tried) - vacated
        for at, name in zip(waiting, tried, strict=True):
            if name not in used:
                used.add(chosen.setdefault(at, name))
        waiting = [at for at in waiting if at not in chosen]
    return [chosen[at] for at in range(len(claims))]
