"""Labelled sources with their codes, from images and a model or from a database."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cosfiredb
from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.inputs import LabelledInputs
from cosfiredb_indexer.datasets.labels import LabelledSource, LabelReader
from cosfiredb_indexer.ingest import Summary


@dataclass(frozen=True)
class LabelledCodes:
    """Sources and their codes, a row each. ``digests`` name their pixels, where those were seen."""

    sources: Sequence[LabelledSource]
    layout: CodeLayout
    codes: Codes
    vectors: Vectors
    digests: Sequence[bytes] | None = None

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array([source.label for source in self.sources], np.str_)

    def take(self, which: Iterable[int]) -> "LabelledCodes":
        rows = list(which)
        digests = None if self.digests is None else [self.digests[row] for row in rows]
        sources = [self.sources[row] for row in rows]
        return LabelledCodes(sources, self.layout, self.codes[rows], self.vectors[rows], digests)


def encode_inputs(
    inputs: LabelledInputs, model: Model, *, summary: Summary, report: Report = report_nothing
) -> LabelledCodes:
    """Encode the labelled sources. Those that the model rejects are counted in ``summary``."""
    sources: list[LabelledSource] = []
    digests: list[bytes] = []

    def cutouts() -> Iterator[Cutout]:
        for source, cutout in inputs.read(model.encoder.window_px, summary=summary):
            if source.label is not None:
                sources.append(source)
                digests.append(hashlib.sha256(np.ascontiguousarray(cutout.pixels).data).digest())
                report("Encoding", len(sources), 0)
                yield cutout

    encoded = model.encode(cutouts())
    report("Encoding", len(sources), len(sources))
    summary.reasons.update(encoded.rejected.values())
    kept = encoded.kept.tolist()
    return LabelledCodes(
        [sources[row] for row in kept],
        model.layout,
        encoded.codes,
        encoded.vectors,
        [digests[row] for row in kept],
    )


def read_database(path: Path, *, label_column: str = "label") -> LabelledCodes:
    """Return the labelled sources of a database, with the codes that it stores."""
    with cosfiredb.open(path) as db:
        if label_column not in db.columns:
            raise InputError(
                f"{path} has no column '{label_column}'. Name the classes with --label-column."
            )
        splits = [name for name in db.columns if name.lower() == "split"]
        to_source = LabelReader(path)
        by_survey: dict[str, list[LabelledSource]] = {}
        for chunk in db.scan(columns=["id", "survey", "ra", "dec", label_column, *splits]):
            for row in chunk.filter(chunk[label_column].is_valid()).to_pylist():
                source = to_source(row | {"label": row[label_column]})
                if source.label is not None:
                    by_survey.setdefault(row["survey"], []).append(source)
        if not by_survey:
            raise InputError(f"Every '{label_column}' in {path} is empty. Ingest some labels.")
        stored = [
            db.codes([source.id for source in sources], survey=name)
            for name, sources in by_survey.items()
        ]
        codes, vectors = (np.concatenate(part) for part in zip(*stored, strict=True))
        return LabelledCodes(
            [source for sources in by_survey.values() for source in sources],
            db.layout,
            codes,
            vectors,
        )
