"""How unusual one image or stored source is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.discovery.flags import FLAG_NAMES, flag_column, new_flags, stored_flags
from cosfiredb.discovery.ranking import with_columns
from cosfiredb.discovery.scores import Scores
from cosfiredb.errors import QueryError
from cosfiredb.query import searching
from cosfiredb.query.examples import ExampleReader
from cosfiredb.query.scoring import Example
from cosfiredb.query.selection import Selection
from cosfiredb.query.tables import chosen_columns

if TYPE_CHECKING:
    from cosfiredb.results.table import Results


@dataclass(frozen=True)
class Anomaly:
    """The answer of `Database.anomaly`.

    Attributes
    ----------
    score, percentile
        None if the database holds no source to compare with.
    flag
        "noise", "edge", "sidelobe" or "stripe" if that is why the score is low; otherwise None.
    neighbours
        The hits of a search for it, each with its own score, percentile and flag.
    """

    name: str
    score: float | None
    percentile: float | None
    flag: str | None
    neighbours: "Results"


def _example(read: ExampleReader, query: dict[str, Any]) -> tuple[Example, int]:
    """Return the one source that is asked about, and its flag."""
    given = {name for name, value in query.items() if value is not None} - {"vector"}
    if len(given) != 1:
        raise QueryError("Say which source with one of image, id, position or code.")
    if "image" in given:
        examples = read.images(query["image"], strict=True)
    elif "code" in given:
        examples = read.codes(query["code"], query["vector"])
    else:
        examples = read.ids(query["id"]) if "id" in given else read.positions(query["position"])
    if len(examples) != 1:
        raise QueryError(f"That names {len(examples)} sources. Look them up one at a time.")
    if (address := examples[0].address) is None:
        return examples[0], int(new_flags(read.measures, 1)[0])
    return examples[0], int(stored_flags(read.view.split(np.array([address])))[0])


def look_up(
    scores: Scores,
    read: ExampleReader,
    query: dict[str, Any],
    k: int,
    columns: Iterable[str] | None,
    components: bool,
) -> Anomaly:
    view, space = scores.view, scores.reference.space
    example, flag = _example(read, query)
    shown = chosen_columns(view, columns, "id", "ra", "dec", "survey")
    options = searching.Options(k, components=components)
    hits = searching.search(Selection(view, {}), [example], None, options, shown)
    addresses = view.locate(hits["id"].tolist(), hits["survey"].tolist())
    own = {"score": scores.at(addresses), "percentile": scores.percentiles_at(addresses)}
    neighbours = with_columns(hits, own | {"flag": flag_column(view.split(addresses))})

    score = percentile = None
    if example.address is not None and len(hits):
        address = np.array([example.address])
        score, percentile = float(scores.at(address)[0]), float(scores.percentiles_at(address)[0])
    elif example.address is None and view.count:
        if example.vector is None and space.has_vectors:
            raise QueryError("This database scores sources by their vectors. Give the code's too.")
        vector = np.empty(0, np.int8) if example.vector is None else example.vector
        point = space.points(example.code[None], vector[None])
        found = scores.reference.scores(point, np.array([flag], np.uint8))
        score, percentile = float(found[0]), float(scores.percentiles(found, read.survey)[0])
    return Anomaly(example.name, score, percentile, FLAG_NAMES[flag] or None, neighbours)
