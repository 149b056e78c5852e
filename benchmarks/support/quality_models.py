"""The models that the quality table scores: the shipped recipe, with parts of its data left out."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from benchmarks.support.common import CACHE, DATA
from benchmarks.support.datasets import catalogue
from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.encoders.embedding import EmbeddingHasher
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.default.corpus import as_examples, read_corpus
from cosfiredb_indexer.training.default.prototypes import configure_encoder
from cosfiredb_indexer.training.default.recipe import fit_embedding
from cosfiredb_indexer.training.default.views import NO_LABEL, Origin, Views, describe_views


class Recipe:
    """One seed of the shipped recipe, which draws its own filters, views and weights.

    Models are trained when first asked for, and kept in the cache. A new shipped model means a
    new recipe, so the cache is named after it.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self._folder = seed, CACHE / f"recipe-{load_model().fingerprint}-{seed}"
        self._sources = [source for source in read_corpus(DATA) if not source.is_reserved]

    def whole(self) -> Model:
        """The model of all the data. The shipped model is that of seed 0."""
        if self._seed == load_model().about["seed"]:
            return load_model()
        return self._trained("whole", lambda: self._fit(self._views))

    def without_fold(self, fold: int) -> Model:
        """A model that has seen no image of any galaxy in that fold."""
        unseen = {source.galaxy for source in self._sources if source.fold == fold}
        gone = np.array([source.galaxy in unseen for source in self._sources])
        return self._trained(f"fold-{fold}", lambda: self._fit(self._without(gone), calibrate=True))

    def without_set(self, name: str) -> Model:
        """A model that has seen no image of any galaxy in that public set."""
        unseen = {source.galaxy for source in self._sources if DATA / name in source.path.parents}
        gone = np.array([source.galaxy in unseen for source in self._sources])
        return self._trained(f"without-{name}", lambda: self._fit(self._without(gone)))

    def without_class(self, kind: str) -> Model:
        """A model that has seen no real or simulated source of the class, nor any unlabelled."""

        def fit() -> Model:
            unseen = {source.galaxy for source in self._sources if source.label == kind}
            views = self._without(np.array([source.galaxy in unseen for source in self._sources]))
            return self._fit(views.where(~np.isin(views.labels, [kind, NO_LABEL])))

        return self._trained(f"without-{kind}", fit)

    def on_emu(self, labels: int | None) -> Model:
        """The shipped model after training on EMU's training split, with so many of its labels."""

        def fit() -> Model:
            views, shipped = self._emu_views, load_model()
            rng = np.random.default_rng(self._seed)
            hidden = rng.permutation(views.examples.max() + 1)[labels:] if labels else np.empty(0)
            is_hidden = (views.origins == Origin.REAL) & np.isin(views.examples, hidden)
            views = views._replace(labels=np.where(is_hidden, NO_LABEL, views.labels))
            start = cast(EmbeddingHasher, shipped.hasher).network
            hasher = fit_embedding(views, seed=self._seed, start=start, calibrate=False)
            return Model(shipped.encoder, hasher)

        return self._trained(f"emu-{labels or 'all'}", fit)

    def _trained(self, name: str, fit: Callable[[], Model]) -> Model:
        if not (path := self._folder / f"{name}.model").exists():
            print(f"Training {path}", file=sys.stderr)
            self._folder.mkdir(parents=True, exist_ok=True)
            fit().save(path)
        return load_model(path)

    def _fit(self, views: Views, *, calibrate: bool = False) -> Model:
        return Model(self._encoder, fit_embedding(views, seed=self._seed, calibrate=calibrate))

    def _without(self, gone: NDArray[np.bool_]) -> Views:
        return self._views.where(~np.isin(self._views.examples, np.flatnonzero(gone)))

    @cached_property
    def _encoder(self) -> CosfireEncoder:
        return configure_encoder(self._seed)

    @cached_property
    def _views(self) -> Views:
        examples, weights = as_examples(self._sources), [source.weight for source in self._sources]
        return describe_views(examples, self._encoder, seed=self._seed, weights=weights)

    @cached_property
    def _emu_views(self) -> Views:
        rows = catalogue("emu-galaxies", split="train")
        cutouts = [read_cutout(row["path"]) for row in rows]
        examples = Examples([row["id"] for row in rows], cutouts, [row["label"] for row in rows])
        return describe_views(examples, cast(CosfireEncoder, load_model().encoder), seed=self._seed)


class Given(Recipe):
    """A model file, which is scored as it is on every set, whatever it was trained on."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def whole(self) -> Model:
        return self._model

    def _trained(self, name: str, fit: Callable[[], Model]) -> Model:
        return self._model

    def without_fold(self, fold: int) -> Model:
        return self._model
