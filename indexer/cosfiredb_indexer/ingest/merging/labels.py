"""Merge another database's labels. Where two scores differ, both are kept."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from cosfiredb.discovery.following import waiting_id
from cosfiredb.discovery.labels import PREFIX, Label, labels_by_project, put_label
from cosfiredb.results.text import counted
from cosfiredb.sky.crossmatch import Sightings, one_to_one, possible_pairs
from cosfiredb.storage import BY_USER
from cosfiredb_indexer.ingest.merging.sources import Key
from cosfiredb_indexer.ingest.merging.summary import MergeSummary
from cosfiredb_indexer.ingest.plan.records import Survey, sightings_of
from cosfiredb_indexer.ingest.plan.writer import Writer

_LONGEST_PROJECT = 64


def merge_labels(
    writer: Writer,
    other: Writer,
    projects: Mapping[str, Sequence[Label]],
    ids: Mapping[Key, str],
    name: str,
    summary: MergeSummary,
) -> None:
    """Add labels under the ids that their sources now have.

    A score that differs from the stored one goes to the project ``PROJECT.name``.
    """
    absent = {
        label[:2]: label for own in projects.values() for label in own if label[:2] not in ids
    }
    differing: Counter[tuple[str, str]] = Counter()
    with writer.transaction() as batch:
        ids, stored = dict(ids), labels_by_project(batch.state(PREFIX))
        for survey in {survey for survey, _ in absent}:
            own = [label for label in absent.values() if label.survey == survey]
            held = {own.id: own for own in chain(*stored.values()) if own.survey == survey}
            ids |= _ids_by_place(Survey(writer, survey), Survey(other, survey), own, held)
        scores = {(project, *own[:2]): own.score for project in stored for own in stored[project]}
        for project, labels in projects.items():
            for label in (own._replace(id=ids[own[:2]]) for own in labels):
                target = project
                if scores.get((project, *label[:2]), label.score) != label.score:
                    target = f"{project[: _LONGEST_PROJECT - len(name) - 1]}.{name}"
                    differing[project, target] += 1
                if scores.get((target, *label[:2])) != label.score:
                    scores[target, *label[:2]] = label.score
                    put_label(batch, target, label)
                    summary.labels += 1
    for (project, target), count in differing.items():
        summary.notes.append(
            f"{other.path} differs in {counted(count, 'label')} of the project {project!r}. Those "
            f"of {writer.path} were kept, and the others are in the project {target!r}."
        )


def _ids_by_place(
    ours: Survey, theirs: Survey, labels: Sequence[Label], stored: Mapping[str, Label]
) -> dict[Key, str]:
    """Return the ids for labels whose sources did not come along.

    Each goes to the source at its place, or else joins the labels that wait there. ``stored`` has
    this database's labels, by id.
    """
    names, places = [label.id for label in labels], _places(labels)
    near = ours.candidates(places, [])
    waiting = [stored[name] for name in sorted(stored.keys() - ours.holds(list(stored)))]
    found: dict[int, str] = {}
    for partners in (_places(waiting), sightings_of(near.filter(near[BY_USER].is_null()))):
        pairs = one_to_one(possible_pairs(places, partners))
        found |= dict(zip(pairs.first.tolist(), partners.ids[pairs.second], strict=True))
    # A label that was imported before its source came has no place, and only its id to go by.
    imported = {label.id for label in labels if label.ra is None} - theirs.has_lost(names)
    elsewhere = {name for name, label in stored.items() if label.ra is not None}
    taken = (ours.holds(names) | elsewhere) - imported
    return {
        label[:2]: found.get(at) or (waiting_id(label) if label.id in taken else label.id)
        for at, label in enumerate(labels)
    }


def _places(labels: Sequence[Label]) -> Sightings:
    ids, ra, dec = ([getattr(own, name) for own in labels] for name in ("id", "ra", "dec"))
    return Sightings.of(ids, ra, dec)
