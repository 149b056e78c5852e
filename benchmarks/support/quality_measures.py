"""The rows of the quality table. docs/quality.md says how each is defined, and why."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support import anomaly_tools, datasets_made
from benchmarks.support.datasets import catalogue, meerkat_interest
from benchmarks.support.quality_models import Recipe
from benchmarks.support.quality_sets import Images, Values, hits, nearest
from cosfiredb.codes import hamming
from cosfiredb.encoders.embedding import OTHER
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC
from cosfiredb_indexer.evaluation.metrics import Ranking
from cosfiredb_indexer.training.default.corpus import FOLDS, MINGO_CLASSES

LEFT_OUT = ("Bent", "FRI", "FRII")
_ODD, _PLAIN = ("102", "104", "112", "201", "300", "310"), ("100", "200")
# Ten hits, after the most JPEGs that can show the same source are struck out.
_ROOM_FOR_TWINS = 20


class Figure(NamedTuple):
    """A row of the table. ``peer`` works out DINOv2's figure, where it has one."""

    measure: str
    target: float | None
    value: float
    peer: Callable[[], float] | None = None


@cache
def _set(name: str, split: str | None = None) -> Images:
    return Images(meerkat_interest() if name == "meerkat" else catalogue(name, split=split))


@cache
def _made(make: Callable[..., list[dict[str, str]]], *arguments: object) -> Images:
    return Images(make(*arguments))


def _by_folds(recipe: Recipe, images: Images, score: Callable[[Model, Values], Values]) -> float:
    """Average a score of each image, by the model that has not seen its fold."""
    parts = [score(recipe.without_fold(fold), images.folds == fold) for fold in range(FOLDS)]
    return float(np.concatenate(parts).mean())


def _precisions(points: Values, labels: Values, k: int) -> Values:
    return np.asarray((hits(labels, nearest(points, None, k)) == labels[:, None]).mean(axis=1))


def unseen(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    first, lotss = _set("first-labelled"), _set("lotss-cutouts")
    mingo = np.array([MINGO_CLASSES.get(name, "") for name in lotss["mingo"]])
    is_first = np.isin(np.arange(len(mingo)), np.unique(lotss["source"], return_index=True)[1])

    def figure(measure: str, target: float, images: Images, labels: Values, k: int) -> Figure:
        def among(embed: Callable[[int], Values]) -> float:
            folds = [(images.folds == fold) & (labels != "") for fold in range(FOLDS)]
            parts = [_precisions(embed(n)[rows], labels[rows], k) for n, rows in enumerate(folds)]
            return float(np.concatenate(parts).mean())

        own = among(lambda fold: images.vectors(recipe.without_fold(fold)))
        return Figure(measure, target, own, lambda: among(lambda _: images.dino(labels != "")))

    measure = "first-labelled: precision at 10, unseen among unseen"
    yield figure(measure, 0.74, first, first["label"], 10)
    measure = "lotss-cutouts: precision at 5 in Mingo's three classes"
    yield figure(measure, 0.66, lotss, np.where(is_first, mingo, ""), 5)
    sources, is_raw = lotss["source"], lotss["kind"] == "raw"

    def finds_twin(model: Model, fold: Values) -> Values:
        asked, points = fold & ~is_raw & np.isin(sources, sources[is_raw]), lotss.vectors(model)
        found = hits(sources[is_raw], nearest(points[asked], points[is_raw], 1))
        return np.asarray(found[:, 0] == sources[asked])

    measure = "lotss-cutouts: a clipped cutout finds its raw twin first"
    yield Figure(measure, 0.92, _by_folds(recipe, lotss, finds_twin))


def pictures(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    first = _set("first-labelled")
    extents = first.spread(load_model(), first.encoded(load_model()).columns["extent_beams"])
    paths = tuple(first["path"][(extents >= 12) & (extents <= 30)].tolist())

    def finds(copies: Images, model: Model, fold: Values) -> Values:
        found = hits(first["path"], nearest(copies.vectors(model)[fold], first.vectors(model), 10))
        return np.asarray((found == copies["made_from"][fold, None]).any(axis=1))

    for name in datasets_made.RESTYLINGS:
        copies = _made(datasets_made.restyled_copies, folder, paths, name)
        measure = f"A source of 12 to 30 beams, {name}, finds its original in the top 10"
        yield Figure(measure, 0.9, _by_folds(recipe, copies, partial(finds, copies)))


def epochs(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    """Settings were chosen on the even targets, in order of name."""
    vlass = _set("vlass-epochs")
    found = hits(vlass["target"], nearest(vlass.vectors(recipe.whole()), None, 1))[:, 0]
    is_odd = np.unique(vlass["target"], return_inverse=True)[1] % 2 == 1
    share = (found == vlass["target"])[is_odd].mean()
    yield Figure("VLASS finds another epoch first, on targets not tuned on", 0.78, share)


def emu(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    test = _set("emu-galaxies", "test")

    def dino() -> float:
        return float(_precisions(test.dino(test["label"] != ""), test["label"], 10).mean())

    for how, target, model in (
        ("as shipped", None, recipe.whole()),
        ("after `train` with all labels", 0.56, recipe.on_emu(None)),
        ("after `train` with 100 labels", 0.46, recipe.on_emu(100)),
    ):
        value = _precisions(test.vectors(model), test["label"], 10).mean()
        measure = f"emu-galaxies: precision at 10, test among test, {how}"
        yield Figure(measure, target, value, None if target else dino)


def within_deciles(is_good: Values, scores: Values, sizes: Values) -> float:
    """Return the AUC over the pairs of sources that lie in the same decile of size."""
    deciles = np.quantile(sizes, np.arange(1, 10) / 10).searchsorted(sizes)
    gaps = scores[is_good, None] - scores[~is_good]
    return float((np.sign(gaps)[deciles[is_good, None] == deciles[~is_good]].mean() + 1) / 2)


def meerkat(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    """Settings were chosen on the scores of the even rows."""
    images = _set("meerkat")
    odd = images["line"].astype(int) % 2 == 1
    is_good, sizes = images["score"].astype(int)[odd] >= 4, images["size_pixels"].astype(float)[odd]
    scores = images.anomaly_scores(recipe.whole())[odd]
    measure = "meerkat-interest: AUC with no labels, on rows not tuned on"
    yield Figure(measure, 0.89, roc_auc_score(is_good, scores))
    yield Figure("The same within deciles of size", 0.83, within_deciles(is_good, scores, sizes))


def oddities(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    raw = _set("first-fits")
    by_model = [raw.anomaly_scores(recipe.without_fold(fold)) for fold in range(FOLDS)]
    scores, kinds = np.choose(raw.folds, by_model), raw["mirabest_class"]
    rows = np.isin(kinds, _ODD + _PLAIN)
    measure = "first-fits: bent, hybrid and double-double above confident FRI and FRII, AUC"
    yield Figure(measure, 0.8, roc_auc_score(np.isin(kinds[rows], _ODD), scores[rows]))


def left_out(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    """The database is the paper's training split less a class. Its test split is looked up."""
    train, test, areas = _set("first-galaxies", "train"), _set("first-galaxies", "test"), []
    for kind in LEFT_OUT:
        model = recipe.without_class(kind)
        with anomaly_tools.scratch_database(model) as db:
            anomaly_tools.add(db, train.encoded(model), {"id": range(len(train.rows))})
            db.remove(np.flatnonzero(train["label"] == kind).tolist())
            db.store_scores()
            anomaly_tools.add(db, test.encoded(model), {"id": test["id"].tolist()})
            scores = db.get(test["id"].tolist())["anomaly_score"]
        areas.append(roc_auc_score(test["label"] == kind, scores))
    yield Figure("A class left out of training and of the database, mean AUC", 0.86, fmean(areas))


def classes(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    model, train = recipe.whole(), _set("first-galaxies", "train")
    test, valid = _set("first-galaxies", "test"), _set("first-galaxies", "valid")
    for name, target, asked, rows in (
        ("test", 0.93, test, test["label"] != ""),
        ("clean validation", None, valid, valid["also_in_train"] == "0"),
    ):
        found = hits(train["label"], nearest(asked.vectors(model)[rows], train.vectors(model), 100))
        ranking = Ranking.from_labels(asked["label"][rows], found, train["label"])
        value = ranking.average_precision(100).mean()
        yield Figure(f"The paper's mAP@100 (equation 3), {name} sources", target, value)


def twins(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    raw, jpegs = _set("first-fits"), _set("first-galaxies")

    def finds(model: Model, fold: Values) -> Values:
        asked = fold & (raw["twins"] != "")
        found = hits(jpegs["id"], nearest(raw.vectors(model)[asked], jpegs.vectors(model), 1))
        pairs = zip(found[:, 0], raw["twins"][asked], strict=True)
        return np.array([hit in own.split(";") for hit, own in pairs])

    measure = "A first-fits cutout finds its JPEG twin first"
    yield Figure(measure, 0.94, _by_folds(recipe, raw, finds))


def turned(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    model, jpegs = recipe.whole(), _set("first-galaxies")
    asked = _made(datasets_made.turned_copies, folder)
    best = nearest(asked.vectors(model), jpegs.vectors(model), 1)[:, 0]
    # The set holds some sources twice, often as the same file. Either picture is the original.
    ra, dec = (asked[name].astype(float) for name in ("ra", "dec"))
    apart = separation_deg(ra, dec, *(jpegs[name][best].astype(float) for name in ("ra", "dec")))
    share = float(np.mean((3600 * apart <= LEAK_RADIUS_ARCSEC) & (best >= 0)))
    yield Figure("A turned, mirrored and shifted image finds its original first", 0.97, share)


def placed(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    asked, raw = _made(datasets_made.placed_sources, folder), _set("first-fits")
    jpegs = _set("first-galaxies")
    ids = np.append(raw["id"], jpegs["id"])
    twins_of = {row["id"]: row["twins"].split(";") for row in raw.rows}

    def finds(model: Model, fold: Values) -> Values:
        references = np.vstack([raw.vectors(model), jpegs.vectors(model)])
        found = hits(ids, nearest(asked.vectors(model)[fold], references, _ROOM_FOR_TWINS))
        pairs = zip(found, asked["original"][fold], strict=True)
        return np.array([own in top[~np.isin(top, twins_of[own])][:10] for top, own in pairs])

    measure = "A source placed in LoTSS finds its clean self in the top 10"
    yield Figure(measure, 0.87, _by_folds(recipe, asked, finds))


def honesty(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    first = _set("first-labelled")

    def column(name: str) -> Values:
        models = map(recipe.without_fold, range(FOLDS))
        return np.asarray(np.choose(first.folds, [first.encoded(m).columns[name] for m in models]))

    if "class_probability" not in first.encoded(recipe.whole()).columns:
        return
    guesses, chances = column("likely_class"), column("class_probability")
    is_right = guesses == first["label"]
    error = np.abs(np.bincount((5 * chances).astype(int).clip(0, 4), chances - is_right)).sum()
    yield Figure("first-labelled: `likely_class` is right", None, is_right.mean())
    yield Figure("first-labelled: its mean `class_probability`", None, chances.mean())
    yield Figure("first-labelled: calibration error, in five bins", None, error / len(chances))
    yield Figure(f"first-labelled: called {OTHER}", None, np.mean(guesses == OTHER))


def codes(recipe: Recipe, folder: Path) -> Iterator[Figure]:
    encoded = _set("lotss-cutouts").encoded(recipe.whole())
    wanted = nearest(encoded.vectors.astype(float), None, 10)
    apart = hamming(encoded.codes, encoded.codes)
    is_found = np.take_along_axis(apart, wanted, 1) < np.sort(apart)[:, 51:52]
    measure = "lotss-cutouts: share of the 10 nearest vectors among the 50 nearest codes"
    yield Figure(measure, None, is_found.mean())


_ROWS = (unseen, pictures, epochs, emu, meerkat, oddities, left_out, classes, twins, turned, placed)
MEASURES: dict[str, Callable[[Recipe, Path], Iterator[Figure]]] = {
    measure.__name__: measure for measure in (*_ROWS, honesty, codes)
}
