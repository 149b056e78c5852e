"""From the name of a kind to the examples to search with."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cosfiredb.discovery.kinds.names import BUILT_IN, built_in_kind
from cosfiredb.discovery.kinds.simulated import simulated_examples
from cosfiredb.discovery.labels import count_projects, galaxy_scores, read_labels
from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb.query.examples import ExampleReader
from cosfiredb.query.requests import KindExamples
from cosfiredb.ranges import Indices
from cosfiredb.results.text import counted
from cosfiredb.storage import MISSING, Store

LEAST_LIKED, MOST_UNLIKED = 4, 2
"""A project's examples have these scores or more, and its counter-examples these or less."""
MOST_LABELS = 100
"""Of each, a search takes at most this many, those with the strongest scores first."""

_PROJECTS_NAMED = 10


class StoredKind(NamedTuple):
    """A name for some stored sources, which are a table of ``id`` and ``survey``."""

    name: str
    sources: Any


def list_kinds(store: Store, *, has_model: bool) -> list[dict[str, Any]]:
    """Describe each built-in kind, and each project that has examples."""
    projects = count_projects(store)
    kinds: list[dict[str, Any]] = [
        kind._asdict() | {"spellings": list(kind.spellings), "simulated": True}
        for kind in BUILT_IN
        if has_model
    ]
    for kind in kinds:  # A project takes the name that it has, so offer a spelling that is free.
        kind["name"] = next(
            (text for text in (kind["name"], *kind["spellings"]) if text not in projects),
            f"{kind['name']} galaxies",
        )
    for project in projects:
        if count := sum(label.score >= LEAST_LIKED for label in read_labels(store, project)):
            about = f"A project with {counted(count, 'example')}"
            kinds.append(
                {"name": project, "description": about, "spellings": [], "simulated": False}
            )
    return kinds


def kind_examples(kind: Any, read: ExampleReader, store: Store) -> KindExamples:
    """Resolve a kind. A project of exactly that name comes before a built-in kind."""
    if isinstance(kind, StoredKind):
        ids, surveys = kind.sources["id"], kind.sources["survey"]
        liked = read.stored(_present(read.view.locate(ids, surveys, missing_ok=True)))
        note = f"The examples are {counted(len(liked), 'typical member')} of {kind.name}."
        return KindExamples(kind.name, liked, [], note)
    if not isinstance(kind, str):
        raise QueryError(f"kind is {kind!r:.40}. Give one name, such as 'ring'.")
    projects, built_in = count_projects(store), built_in_kind(kind)
    if kind in projects:
        return _of_project(kind, read, store)
    if built_in:
        liked, pictures = simulated_examples(read.model(), built_in.name)
        note = (
            f"The {len(liked)} examples of {built_in.name} are simulated, not observed. "
            "The hits are candidates: look at them."
        )
        return KindExamples(built_in.name, liked, [], note, True, pictures)
    alike = [name for name in projects if name.casefold() == kind.strip().casefold()]
    if len(alike) == 1:
        return _of_project(alike[0], read, store)
    names = ", ".join(kind.name for kind in BUILT_IN)
    own = ", ".join(map(repr, list(projects)[:_PROJECTS_NAMED]))
    raise NotFoundError(
        f"There is no kind {kind!r:.80}. Choose from {names}, or name a project"
        f"{f': {own}' if own else ''}."
    )


def previews(read: ExampleReader, kind: KindExamples | None) -> Callable[[], Any] | None:
    """Return a function that draws a search's images and simulated examples, if it has any."""
    draw = read.previews()
    if not (kind and kind.pictures):
        return draw
    return lambda: {**kind.pictures, **(draw() if draw else {})}


def _present(addresses: Indices) -> Indices:
    return np.asarray(addresses[addresses != MISSING])


def _of_project(project: str, read: ExampleReader, store: Store) -> KindExamples:
    addresses, scores = galaxy_scores(read.view, read_labels(store, project))
    order = np.lexsort((read.view.split(addresses).hashes(), scores))
    addresses, scores = addresses[order], scores[order]
    liked = read.stored(addresses[scores >= LEAST_LIKED][::-1][:MOST_LABELS])
    unliked = read.stored(addresses[scores <= MOST_UNLIKED][:MOST_LABELS])
    if not liked:
        raise NotFoundError(
            f"The project {project!r} has no source in this database with a score of "
            f"{LEAST_LIKED} or more. Label some examples."
        )
    note = (
        f"From the project {project!r}: {counted(len(liked), 'example')} and "
        f"{counted(len(unliked), 'counter-example')}."
    )
    return KindExamples(project, liked, unliked, note)
