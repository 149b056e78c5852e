"""Merge another database's labels. Where two scores differ, both are kept."""

from collections import Counter
from collections.abc import Mapping, Sequence

from cosfiredb.discovery.following import waiting_id
from cosfiredb.discovery.labels import PREFIX, Label, labels_by_project, put_label
from cosfiredb.results.text import counted
from cosfiredb.sky.crossmatch import Sightings, one_to_one, possible_pairs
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
        ids = dict(ids)
        for survey in {survey for survey, _ in absent}:
            own = [label for label in absent.values() if label.survey == survey]
            ids |= _ids_by_place(Survey(writer, survey), Survey(other, survey), own)
        stored = labels_by_project(batch.state(PREFIX))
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


def _ids_by_place(ours: Survey, theirs: Survey, labels: Sequence[Label]) -> dict[Key, str]:
    """Return the ids for labels whose sources did not come along."""
    names = [label.id for label in labels]
    places = Sightings.of(names, [own.ra for own in labels], [own.dec for own in labels])
    near = sightings_of(ours.candidates(places, []))
    pairs = one_to_one(possible_pairs(places, near))
    found = dict(zip(pairs.first.tolist(), near.ids[pairs.second], strict=True))
    # A label that was imported before its source came has no place, and only its id to go by.
    imported = {label.id for label in labels if label.ra is None} - theirs.has_lost(names)
    taken = ours.holds(names) - imported
    return {
        label[:2]: found.get(at) or (waiting_id(label) if label.id in taken else label.id)
        for at, label in enumerate(labels)
    }
