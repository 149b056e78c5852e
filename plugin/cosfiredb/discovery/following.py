"""Labels stay with their place on the sky, whatever becomes of ids."""

import itertools
from collections.abc import Callable, Mapping, Sequence, Set

import numpy as np

from cosfiredb.discovery.labels import PREFIX, Label, drop_label, labels_by_project, put_label
from cosfiredb.sky.crossmatch import Sightings, given_name, one_to_one, possible_pairs
from cosfiredb.storage import Transaction


def follow_sources(
    batch: Transaction,
    survey: str,
    written: Sightings,
    former_ids: Sequence[str | None],
    *,
    were_stored: Callable[[Sequence[str]], Set[str]],
    were_removed: Callable[[Sequence[str]], Set[str]],
) -> None:
    """Move a survey's labels to the ids that their sources have just been written under.

    A label whose source is absent goes to a new source at its place. If a source from elsewhere
    takes its id, it waits under another.

    Parameters
    ----------
    former_ids
        The id that each source had before; None for one that is new, or finds its labels by place.
    were_stored, were_removed
        Return those of some ids that sources had before this batch, or had when they were removed.
    """
    projects = labels_by_project(batch.state(PREFIX))
    labelled = {
        own.id: own for labels in projects.values() for own in labels if own.survey == survey
    }
    if not labelled:
        return
    moves = {name: at for at, name in enumerate(former_ids) if name in labelled}
    absent = sorted(labelled.keys() - moves.keys() - were_stored(list(labelled)))
    waiting = [labelled[name] for name in absent]
    new = np.flatnonzero([name is None for name in former_ids])
    sightings = Sightings.of(absent, [own.ra for own in waiting], [own.dec for own in waiting])
    found = one_to_one(possible_pairs(sightings, written.take(new)))
    moves |= {absent[first]: new[second] for first, second, *_ in zip(*found, strict=True)}
    # A label that was imported before its source came has no place, and only its id to go by.
    imported = {own.id for own in waiting if own.ra is None} - were_removed(absent)
    spare_ids = _spare_ids(labelled, set(written.ids).intersection(absent) - moves.keys())
    for project, labels in projects.items():
        own = {label.id: label for label in labels if label.survey == survey}
        after = _moved(own, moves, spare_ids, imported, written)
        for name in own.keys() - after.keys():
            drop_label(batch, project, own[name])
        for name, label in after.items():
            if label != own.get(name):
                put_label(batch, project, label)


def waiting_id(label: Label) -> str:
    """Return the id for a label whose source is absent, and whose own id is another source's."""
    return f"{given_name(label.id)}@{label.ra or 0:.4f}{label.dec or 0:+.4f}"


def _spare_ids(labelled: Mapping[str, Label], names: Set[str]) -> dict[str, str]:
    """Choose ids to wait under. Every project uses the same, so a source's labels stay together."""
    chosen: dict[str, str] = {}
    taken = set(labelled)
    for name in sorted(names):
        stem = waiting_id(labelled[name])
        spare = itertools.chain([stem], (f"{stem}~{n}" for n in itertools.count(2)))
        chosen[name] = next(own for own in spare if own not in taken)
        taken.add(chosen[name])
    return chosen


def _moved(
    labels: Mapping[str, Label],
    moves: Mapping[str, int],
    spare_ids: Mapping[str, str],
    imported: Set[str],
    written: Sightings,
) -> dict[str, Label]:
    """Return one project's labels, by their new ids."""
    after = {}
    for name in labels.keys() & moves.keys():
        new_id, ra, dec, *_ = (values[moves[name]] for values in written)
        label = labels[name]._replace(id=new_id)
        after[new_id] = label if np.isnan(ra) else label._replace(ra=float(ra), dec=float(dec))
    for name in labels.keys() - moves.keys():
        keeps_id = name in imported and name not in after
        label = labels[name]._replace(id=name if keeps_id else spare_ids.get(name, name))
        after[label.id] = label
    return after
