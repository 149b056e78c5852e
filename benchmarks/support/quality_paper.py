"""The paper preset on first-galaxies, beside the paper's Tables 3 and 4."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, stdev

import numpy as np

from benchmarks.support.common import CACHE, print_table
from benchmarks.support.datasets import catalogue
from benchmarks.support.quality_hashers import cached_hasher, digest_of
from cosfiredb.encoders.cosfire.whole_image import WholeImageEncoder
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.datasets.labels import LabelledSource
from cosfiredb_indexer.evaluation import metrics
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes
from cosfiredb_indexer.evaluation.retrieval import ranker
from cosfiredb_indexer.training.network import NetworkSettings
from cosfiredb_indexer.training.paper import grid_search
from cosfiredb_indexer.training.paper.preset import LabelledDescriptors, configure_encoder, describe

SPLITS = ("train", "valid", "test")
SEEDS = range(5)
BITS = 72
# The other lengths of code are context, and each seed of them takes a minute and a half.
OTHER_SEEDS = range(1)
REDUCED_GRID: dict[str, list[float]] = {
    "bits": [BITS],
    "learning_rate": [0.1, 0.01],
    "margin": [24.0, 36.0],
}

# Quoted from Ndung'u et al. Table 3: validation and test. Table 4: COSFIRE and DenseNet-161.
TABLE_3 = {
    16: (86.59, 88.62),
    24: (87.15, 89.40),
    32: (87.96, 90.18),
    40: (88.11, 90.30),
    48: (88.24, 90.42),
    56: (88.35, 90.39),
    64: (88.42, 90.39),
    72: (88.63, 90.31),
    80: (87.44, 88.86),
}
TABLE_4 = {
    "Bent": (90.01, 89.79),
    "FRII": (90.69, 90.37),
    "FRI": (90.67, 89.56),
    "Compact": (90.68, 89.57),
    "Average": (90.51, 89.82),
}


@dataclass(frozen=True)
class Run:
    """One seed's figures, in percent."""

    validation: float
    test: float
    test_of_hits: float
    at_r: dict[str, float]
    distinct_codes: int


@cache
def _examples(split: str) -> Examples:
    rows = catalogue("first-galaxies", split=split)
    cutouts = [read_cutout(row["path"]) for row in rows]
    return Examples([row["id"] for row in rows], cutouts, [row["label"] for row in rows])


@cache
def _pixels_digest() -> str:
    """Name the prepared pixels, so that a change in preprocessing empties the cache."""
    digest = hashlib.sha256()
    for split in SPLITS:
        for cutout in _examples(split).cutouts:
            digest.update(WholeImageEncoder.prepare(cutout).tobytes())
    return digest.hexdigest()[:16]


@cache
def paper_descriptors(seed: int) -> dict[str, LabelledDescriptors]:
    """Describe each split with the filters of one seed, in about a minute."""
    encoder = configure_encoder(_examples("train"), seed=seed)
    settings, arrays = encoder.to_parts()
    filters = hashlib.sha256(repr(settings).encode() + arrays["keypoints"].tobytes()).hexdigest()
    described = {}
    for split in SPLITS:
        path = CACHE / "paper" / f"{_pixels_digest()}-{filters[:16]}-{split}.npz"
        if not path.exists():
            print(f"Paper preset, seed {seed}: describing {split}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **vars(describe(encoder, _examples(split), stage=split)))
        described[split] = LabelledDescriptors(**np.load(path))
    return described


def _search() -> list[grid_search.Outcome]:
    def described(seed: int) -> tuple[LabelledDescriptors, LabelledDescriptors]:
        return paper_descriptors(seed)["train"], paper_descriptors(seed)["valid"]

    return grid_search.search(
        described,
        grid_search.combinations(REDUCED_GRID),
        data=digest_of(*(split for seed in SEEDS for split in described(seed))),
        seeds=SEEDS,
        journal=CACHE / "paper" / "search.jsonl",
    )


def _run(settings: NetworkSettings, seed: int) -> Run:
    described = paper_descriptors(seed)
    hasher, _ = cached_hasher(described["train"], described["valid"], settings, seed=seed)
    coded = {}
    for split, own in described.items():
        hashes = hasher.hash(own.descriptors)
        sources = [LabelledSource(str(row), label) for row, label in enumerate(own.labels)]
        coded[split] = LabelledCodes(sources, hasher.layout, hashes.codes, hashes.vectors)
    with ranker(coded["train"]) as rank:
        validation = rank(coded["valid"], k=100)
        deepest = int(validation.totals.max()) if settings.bits == BITS else 100
        test = rank(coded["test"], k=deepest)
    at_r = metrics.mean_by_class(100 * test.average_precision_at_r(), coded["test"].labels)
    return Run(
        100 * validation.average_precision(100).mean(),
        100 * test.average_precision(100).mean(),
        100 * test.average_precision_of_hits(100).mean(),
        at_r | {"Average": fmean(at_r.values())} if settings.bits == BITS else {},
        metrics.distinct_codes(np.vstack([own.codes for own in coded.values()])),
    )


def spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def reproduce_paper() -> list[Run]:
    """Print the search and the paper's two tables. Return the runs at 72 bits."""
    outcomes = _search()
    print_table(
        f"Paper preset: search at {BITS} bits, on the validation split",
        ["Learning rate", "Margin", "mAP@100", "Mann-Whitney p against the best"],
        [
            [
                one.settings.learning_rate,
                f"{one.settings.margin:g}",
                spread([100 * score for score in one.scores]),
                f"{one.p:.3f}" if place else "best",
            ]
            for place, one in enumerate(outcomes)
        ],
    )
    best = outcomes[0].settings
    seeds = dict.fromkeys(TABLE_3, OTHER_SEEDS) | {BITS: SEEDS}
    runs = {bits: [_run(replace(best, bits=bits), seed) for seed in seeds[bits]] for bits in seeds}
    print_table(
        "Paper preset: mAP@100 by length of code (the paper's Table 3)",
        ["Bits", "Seeds", "Validation", "Paper", "Test", "Test, over hits", "Paper", "Codes"],
        [
            [
                bits,
                len(own),
                spread([run.validation for run in own]),
                f"{TABLE_3[bits][0]:.2f}",
                spread([run.test for run in own]),
                spread([run.test_of_hits for run in own]),
                f"{TABLE_3[bits][1]:.2f}",
                round(fmean(run.distinct_codes for run in own)),
            ]
            for bits, own in runs.items()
        ],
    )
    print_table(
        f"Paper preset: mAP@R by class at {BITS} bits (the paper's Table 4)",
        ["Class", "Test", "Paper", "DenseNet-161, quoted from the paper"],
        [
            [
                name,
                spread([run.at_r[name] for run in runs[BITS]]),
                f"{paper:.2f}",
                f"{densenet:.2f}",
            ]
            for name, (paper, densenet) in TABLE_4.items()
        ],
    )
    return runs[BITS]
