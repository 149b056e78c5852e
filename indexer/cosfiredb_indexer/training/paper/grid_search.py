"""The paper's search over Table 2 (section 6.1), with a journal that lets it resume."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.evaluation.significance import mann_whitney_p
from cosfiredb_indexer.training.network import NetworkSettings
from cosfiredb_indexer.training.paper.preset import (
    PAPER_SETTINGS,
    LabelledDescriptors,
    configure_encoder,
    describe,
    fit_hasher,
    labelled_splits,
    train_paper,
)

TABLE_2: Mapping[str, Sequence[float]] = {
    "bits": (16, 24, 32, 40, 48, 56, 64, 72, 80),
    "learning_rate": (0.1, 0.01),
    "batch_size": (32, 48, 64),
    "l1": (0.0, 1e-8),
    "l2": (0.0, 1e-8),
    "margin": (24.0, 36.0, 48.0),
    "alpha": (1e-3, 1e-5),
}
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Outcome:
    """How one combination of settings did.

    Attributes
    ----------
    scores
        Validation mAP@100 for each seed.
    p
        Mann-Whitney p-value that the best combination of the same length of code beats this one.
    """

    settings: NetworkSettings
    scores: tuple[float, ...]
    p: float

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def as_good_as_best(self) -> bool:
        return self.p >= SIGNIFICANCE


def combinations(grid: Mapping[str, Sequence[Any]]) -> list[NetworkSettings]:
    """Return every combination of a grid's values, with the preset's settings for the rest."""
    return [
        replace(PAPER_SETTINGS, **dict(zip(grid, values, strict=True)))
        for values in dict.fromkeys(product(*grid.values()))
    ]


def train_best(
    examples: Examples,
    *,
    grid: Mapping[str, Sequence[float]],
    journal: Path,
    repeats: int,
    seed: int,
    validation: Examples | None = None,
    report: Report = report_nothing,
) -> Model:
    """Search Table 2, with the rows of ``grid`` in place of its own, and train the best.

    Each seed configures its own filters, where the paper has 26 sets of them.
    """
    splits = labelled_splits(examples, validation)

    def described(seed: int) -> tuple[LabelledDescriptors, LabelledDescriptors]:
        encoder = configure_encoder(splits[0], seed=seed)
        training, held_out = (
            describe(encoder, split, stage=f"Describing {name} sources", report=report)
            for name, split in zip(("training", "validation"), splits, strict=True)
        )
        return training, held_out

    digest = hashlib.sha256()
    for split in splits:
        digest.update(json.dumps(list(split.labels)).encode())
        for cutout in split.cutouts:
            digest.update(np.ascontiguousarray(cutout.pixels).data)
            digest.update(repr((cutout.centre, cutout.beam_px)).encode())
    candidates, seeds = combinations({**TABLE_2, **grid}), range(seed, seed + repeats)
    data = digest.hexdigest()[:16]
    outcomes = search(described, candidates, data=data, seeds=seeds, journal=journal, report=report)
    model = train_paper(
        examples, seed=seed, report=report, validation=validation, settings=outcomes[0].settings
    )
    best = [
        {name: getattr(outcome.settings, name) for name in TABLE_2}
        | {"mean": 100 * outcome.mean, "spread": 100 * pstdev(outcome.scores), "p": outcome.p}
        for outcome in outcomes
        if outcome.as_good_as_best
    ]
    found = {"combinations": len(outcomes), "best": best}
    return replace(model, about={**model.about, "grid_search": found})


def search(
    described: Callable[[int], tuple[LabelledDescriptors, LabelledDescriptors]],
    candidates: Sequence[NetworkSettings],
    *,
    data: str,
    seeds: Sequence[int],
    journal: Path,
    report: Report = report_nothing,
) -> list[Outcome]:
    """Train each candidate with each seed, and return the outcomes, best first.

    ``described`` gives a seed's training and validation descriptors, and ``data`` names them.
    Trials that the journal already holds under that name are not run again.
    """
    scores = _read_journal(journal)

    def trial(settings: NetworkSettings, seed: int) -> str:
        return json.dumps({"data": data, "seed": seed, **asdict(settings)}, sort_keys=True)

    done, total = 0, len(seeds) * len(candidates)
    for seed in seeds:
        missing = [settings for settings in candidates if trial(settings, seed) not in scores]
        done += len(candidates) - len(missing)
        report("Searching", done, total)
        if not missing:
            continue
        training, validation = described(seed)
        for settings in missing:
            key = trial(settings, seed)
            scores[key] = fit_hasher(training, validation, settings, seed=seed)[1]
            with journal.open("a") as file:
                print(json.dumps(json.loads(key) | {"score": scores[key]}), file=file)
            done += 1
            report("Searching", done, total)
    return compare(
        {
            settings: tuple(scores[trial(settings, seed)] for seed in seeds)
            for settings in candidates
        }
    )


def compare(scores: Mapping[NetworkSettings, tuple[float, ...]]) -> list[Outcome]:
    """Test each combination against the best of its length of code. Return them, best first."""
    best: dict[int, tuple[float, ...]] = {}
    outcomes = []
    for settings, own in sorted(scores.items(), key=lambda entry: -fmean(entry[1])):
        rival = best.setdefault(settings.bits, own)
        outcomes.append(Outcome(settings, own, 1.0 if rival is own else mann_whitney_p(rival, own)))
    return outcomes


def _read_journal(journal: Path) -> dict[str, float]:
    """Return the finished trials, and cut off a last line that a crash left half-written."""
    try:
        with journal.open("a+b") as file:
            file.seek(0)
            content = file.read()
            *lines, unfinished = content.split(b"\n")
            if not b'{"alpha"'.startswith(unfinished[:8]):
                raise ValueError("its last line is no trial")
            scores = {}
            for entry in map(json.loads, lines):
                score = float(entry.pop("score"))
                scores[json.dumps(entry, sort_keys=True)] = score
            file.truncate(len(content) - len(unfinished))
    except OSError as error:
        raise InputError(
            f"Cannot write {journal}: {error.strerror}. Choose another path."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{journal} is not the journal of a search. Name a new file, or an earlier journal."
        ) from error
    return scores
