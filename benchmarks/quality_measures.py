"""The rows of the quality table. docs/quality.md says how each is defined, and why."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks import datasets_made
from benchmarks.datasets import LOTSS_CATALOGUE, Row, catalogue, lotss_mosaics
from benchmarks.quality_systems import Catalogued, Hits, System, write_catalogue
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC
from cosfiredb_indexer.evaluation.metrics import Ranking

# Ten hits, after the most JPEGs that can show the same source are struck out.
_ROOM_FOR_TWINS = 20


class Figure(NamedTuple):
    """A percentage; None where a system cannot be measured. A row with no target is context."""

    measure: str
    target: float | None
    value: float | None


Measure = Callable[[System, Path], Iterator[Figure]]


@cache
def _made(make: Callable[[Path], list[Row]], folder: Path) -> list[Row]:
    return make(folder)


def _share(hits: Hits | None, right: Sequence[Collection[str]]) -> float | None:
    """Return the percentage of queries that have a right answer among their hits."""
    if hits is None:
        return None
    return 100 * fmean(
        any(hit in own for hit in found) for found, own in zip(hits, right, strict=True)
    )


def _class_ranking(system: System, queries: list[Row]) -> Ranking:
    train = catalogue("first-galaxies", split="train")
    label = {row["id"]: row["label"] for row in train}
    hits = system.by_image(train, queries, 100)
    hit_labels = [[label[hit] for hit in found] or [""] * 100 for found in hits]
    return Ranking.from_labels([row["label"] for row in queries], hit_labels, [*label.values()])


def classes(system: System, folder: Path) -> Iterator[Figure]:
    test = catalogue("first-galaxies", split="test")
    ranking = _class_ranking(system, test)
    scores = 100 * ranking.average_precision(100)
    clean = np.array([row["also_in_train"] == "0" for row in test])
    yield Figure(f"mAP@100 (equation 3), {len(test)} test sources", 93, scores.mean())
    yield Figure(
        f"The same without the {(~clean).sum()} leaked sources", None, scores[clean].mean()
    )
    of_hits = 100 * ranking.average_precision_of_hits(100).mean()
    yield Figure("mAP@100 over the hits in the top 100, all test sources", None, of_hits)


def validation(system: System, folder: Path) -> Iterator[Figure]:
    rows = catalogue("first-galaxies", split="valid")
    clean = [row for row in rows if row["also_in_train"] == "0"]
    score = 100 * _class_ranking(system, clean).average_precision(100).mean()
    yield Figure(f"mAP@100 (equation 3), {len(clean)} clean validation sources", 84, score)


def twins(system: System, folder: Path) -> Iterator[Figure]:
    queries = [row for row in catalogue("first-fits") if row["twins"]]
    hits = system.by_image(catalogue("first-galaxies"), queries, 1)
    share = _share(hits, [row["twins"].split(";") for row in queries])
    yield Figure(f"A first-fits cutout finds its JPEG twin first ({len(queries)})", 92, share)


def epochs(system: System, folder: Path) -> Iterator[Figure]:
    rows = catalogue("vlass-epochs")
    right = [{one["id"] for one in rows if one["target"] == row["target"]} for row in rows]
    share = _share(system.by_id(rows, 1), right)
    yield Figure(f"A VLASS image finds another epoch first ({len(rows)})", 70, share)


def turned(system: System, folder: Path) -> Iterator[Figure]:
    queries, pictures = _made(datasets_made.turned_copies, folder), catalogue("first-galaxies")
    ids = np.array([row["id"] for row in pictures])
    ra, dec = np.array([(row["ra"], row["dec"]) for row in pictures], float).T
    # The set holds some sources twice, often as the same file. Either picture is the original.
    apart = [3600 * separation_deg(float(row["ra"]), float(row["dec"]), ra, dec) for row in queries]
    right = [set(ids[arcsec <= LEAK_RADIUS_ARCSEC]) for arcsec in apart]
    share = _share(system.by_image(pictures, queries, 1), right)
    measure = f"A turned, mirrored and shifted image finds its original first ({len(queries)})"
    yield Figure(measure, 92, share)


def points(system: System, folder: Path) -> Iterator[Figure]:
    queries = _made(datasets_made.lotss_point_sources, folder)
    train = catalogue("first-galaxies", split="train")
    compact = {row["id"] for row in train if row["label"] == "Compact"}
    listed = Catalogued([row["id"] for row in queries], LOTSS_CATALOGUE, lotss_mosaics())
    for way, hits in {
        "by catalogue": system.by_catalogue(train, listed, 10),
        "as bare cutouts": system.by_image(train, queries, 10),
    }.items():
        share = None if hits is None else 10 * fmean(len(compact & {*found}) for found in hits)
        yield Figure(f"Compact hits of LoTSS point sources, {way} ({len(queries)})", 90, share)


def placed(system: System, folder: Path) -> Iterator[Figure]:
    queries, clean = _made(datasets_made.placed_sources, folder), catalogue("first-fits")
    references = clean + catalogue("first-galaxies")
    order = np.random.default_rng(0).permutation(len(references))
    references = [references[place] for place in order]
    twins_of = {row["id"]: row["twins"].split(";") for row in clean}
    listing = write_catalogue(folder / "placed.csv", queries, ["id", "path", "size_arcsec"])
    listed = Catalogued([row["id"] for row in queries], listing)
    for way, hits in {
        "by catalogue": system.by_catalogue(references, listed, _ROOM_FOR_TWINS),
        "as a bare cutout": system.by_image(references, queries, _ROOM_FOR_TWINS),
    }.items():
        top = hits and [
            [hit for hit in found if hit not in twins_of[row["original"]]][:10]
            for found, row in zip(hits, queries, strict=True)
        ]
        measure = f"A source placed in LoTSS finds its clean self in the top 10, {way}"
        share = _share(top, [[row["original"]] for row in queries])
        yield Figure(f"{measure} ({len(queries)})", 85, share)


MEASURES: dict[str, Measure] = {
    measure.__name__: measure
    for measure in (classes, validation, twins, epochs, turned, points, placed)
}
