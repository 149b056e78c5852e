"""A project's sample with its audit: galaxies drawn at random, whose labels never train.

The state ``audit/<project>`` holds every galaxy that was ever drawn, and the latest draw with the
marks of the ranking that it was made from.
"""

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.discovery.labels import given_column, label_addresses, labels_at
from cosfiredb.discovery.samples import surveying
from cosfiredb.discovery.samples.lists import AUDIT_PREFIX, LEAST_MEMBER_SCORE, Project
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.query.galaxies import galaxy_keys
from cosfiredb.query.searching import MAX_HITS, whole_number
from cosfiredb.storage import MISSING, Transaction

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

MOST_AUDITED = 10_000


def _marks(project: Project) -> str:
    """Name the training labels and the galaxies that a ranking comes from."""
    keys = galaxy_keys(project.view.grouped(project.addresses))
    return f"{project.meta['labels_digest']}-{int(keys.sum()):x}"


def _findings(project: Project, size: int) -> dict[str, Any]:
    """Return the state of the audit and, once it is judged, what it says of a list."""
    if not (audit := project.audit):
        return {"audit": "none"}
    drawn = label_addresses(project.view, audit["drawn"])
    is_same = audit["marks"] == _marks(project) and MISSING not in drawn
    # The sum shows a change of codes. Rounding may differ from one machine to another.
    if not (is_same and np.isclose(audit["sum"], project.probabilities.sum(), rtol=1e-5)):
        return {"audit": "outdated"}
    given = given_column(project.view.split(drawn), *project.labelled)
    meta = {"audit_drawn": len(drawn), "audit_judged": int(given.count())}
    if given.count() < len(drawn):
        return {"audit": "waiting", **meta}
    found: dict[str, Any] = {"audit": "done", **meta}
    edges, places = (np.array(audit[name], np.int64) for name in ("edges", "places"))
    if size:
        estimates = surveying.estimate(edges, places, given.filled(0) >= LEAST_MEMBER_SCORE, size)
        for name, own in zip(("purity", "completeness"), estimates, strict=True):
            found |= {name: own.value, f"{name}_low": own.low, f"{name}_high": own.high}
    return found


def sample(
    project: Project, top: int | None, purity: float | None, columns: Iterable[str] | None
) -> "Results":
    if (size := project.size(top, purity)) > MAX_HITS:
        raise LimitError(f"A sample holds at most {MAX_HITS:,} galaxies. Cut it, or add a filter.")
    rows = project.ranked(size)
    meta = project.cut_meta(rows, top, purity) | _findings(project, size)
    own = {"probability": project.probabilities[rows]}
    return project.table(project.addresses[rows], own, columns, meta)


def draw_audit(
    batch: Transaction,
    project: Project,
    count: int,
    top: int | None,
    purity: float | None,
    columns: Iterable[str] | None,
) -> "Results":
    if whole_number("count", count, 2) > MOST_AUDITED:
        raise LimitError(f"An audit draws at most {MOST_AUDITED:,} galaxies. Ask for fewer.")
    if top is None and purity is None:
        top = max(round(float(project.probabilities.sum())), 1)
    if not (size := project.size(top, purity)):
        raise QueryError("That sample is empty, so there is nothing to audit. Widen it.")
    rows = project.ranked(len(project.addresses))
    addresses = project.addresses[rows]
    # A galaxy keeps its random number, so a second audit asks again about most of the first.
    # The keys are scrambled because their own order chooses the classifier's background.
    keys = galaxy_keys(project.view.split(addresses)) ^ np.uint64(zlib.crc32(project.name.encode()))
    priorities = keys * np.uint64(0x9E3779B97F4A7C15)
    edges, places = surveying.draw(project.probabilities[rows], size, count, priorities)
    drawn = [label[:2] for label in labels_at(project.view.split(addresses[places]))]
    project.audit = {
        "held_out": sorted({*drawn, *map(tuple, project.audit.get("held_out", []))}),
        "drawn": drawn,
        "places": places.tolist(),
        "edges": edges.tolist(),
        "marks": _marks(project),
        "sum": float(project.probabilities.sum()),
    }
    batch.put_state(AUDIT_PREFIX + project.name, project.audit)
    meta = project.cut_meta(rows[:size], top, purity) | _findings(project, size)
    own = {"inclusion_probability": surveying.inclusion_chances(edges, places)}
    return project.table(addresses[places], own, columns, meta)
