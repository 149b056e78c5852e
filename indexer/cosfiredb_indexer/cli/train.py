"""cosfiredb train"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import pstdev
from typing import TYPE_CHECKING

import click

from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError, require
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report
from cosfiredb_indexer.cli.labelled_inputs import (
    check_output,
    labelled_inputs,
    print_section,
    say,
    say_left_out,
)
from cosfiredb_indexer.cli.paper_options import PaperOptions, paper_options
from cosfiredb_indexer.cli.progress import progress_bars
from cosfiredb_indexer.cli.surf_options import surf_options
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.datasets.inputs import (
    MAX_SOURCES,
    LabelledInputs,
    TrainingSet,
    sample_examples,
)
from cosfiredb_indexer.datasets.labels import TEST, TRAIN, VALIDATION, LabelledSource
from cosfiredb_indexer.ingest import Summary
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions

if TYPE_CHECKING:
    from cosfiredb_indexer.training.paper.grid_search import Outcome

_CLASSES_SHOWN = 12
_NOTES = {
    "rejected": "{:,} cutouts held nothing to describe, and were left out.",
    "held_out_accuracy": "Accuracy on held-out folds: {:.1%}",
    "validation_accuracy": "Accuracy on the validation split: {:.1%}",
    "validation_map_at_100": "Validation mAP@100: {:.2f}%",
}


@click.command("train")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="MODEL",
    help="The model file to write.",
)
@click.option(
    "--encoder",
    type=click.Choice(["cosfire", "surf-freak"], case_sensitive=False),
    default="cosfire",
    show_default=True,
    help="cosfire for radio sources, surf-freak for textures and photographs.",
)
@click.option(
    "--preset",
    type=click.Choice(["default", "paper"], case_sensitive=False),
    default="default",
    show_default=True,
    help="cosfire: the recipe of the shipped model, or the COSFIRE paper's method.",
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@click.option("--no-labels", is_flag=True, help="Ignore labels and folder names: shape bits only.")
@click.option(
    "--max-sources",
    type=click.IntRange(2),
    default=MAX_SOURCES,
    show_default=True,
    help="Train on a random sample of this many, labelled sources first.",
)
@click.option(
    "--effort",
    type=click.FloatRange(0.02, 10),
    help="Scale the default recipe's views and steps, and so its time; 0.1 is a quick trial.",
)
@labelled_inputs
@paper_options
@surf_options
def command(
    inputs: LabelledInputs,
    output: Path,
    encoder: str,
    preset: str,
    seed: int,
    no_labels: bool,
    max_sources: int,
    effort: float | None,
    paper: PaperOptions | None,
    surf: SurfFreakOptions | None,
) -> None:
    """Fit a model to a survey, with labels, a few or none.

    Classes come from a label column, or from the names of a folder's subfolders. Sources whose
    split is validation or test are never trained on.

    \b
    Examples:
      cosfiredb train --catalogue labelled.csv -o mine.model    # it has a path column
      cosfiredb train mosaics/ --catalogue sources.fits -o mine.model
      cosfiredb train classes/ -o mine.model                    # a subfolder for each class
      cosfiredb train classes/ --preset paper --bits 40 -o paper.model
    """
    if surf and encoder != "surf-freak":
        raise click.UsageError("The surf-freak options need --encoder surf-freak.")
    if (paper and preset != "paper") or (preset == "paper" and encoder != "cosfire"):
        raise click.UsageError("The paper's options need --preset paper and --encoder cosfire.")
    if effort and (encoder, preset) != ("cosfire", "default"):
        raise click.UsageError("--effort belongs to the default COSFIRE recipe. Leave it out.")
    check_output(output, inputs, paper.journal if paper else None)
    if paper and paper.journal:
        check_output(paper.journal, inputs)
    outcomes: list[Outcome] = []
    trainer: Callable[..., Model]
    shrink: Callable[[Cutout], Cutout] | None = None
    if encoder == "surf-freak":
        require("mahotas", extra="surf")
        from cosfiredb.encoders.surf_freak import grey
        from cosfiredb_indexer.training.surf_freak.recipe import train_surf_freak

        trainer, shrink = partial(train_surf_freak, options=surf), grey.shrink
    elif preset == "paper":
        # One thread is quickest for so small a network, and gives one result on any core count.
        require("torch", extra="train").set_num_threads(1)
        trainer = partial(_train_paper, options=paper or PaperOptions({}), outcomes=outcomes)
    else:
        require("torch", extra="train")
        from cosfiredb_indexer.training.default.recipe import train_cosfire

        trainer = partial(train_cosfire, effort=effort or 1.0)

    chosen = _read(inputs, shrink, seed=seed, max_sources=max_sources, use_labels=not no_labels)
    with progress_bars() as report:
        model = trainer(chosen.examples, seed=seed, report=report, validation=chosen.validation)
    model.save(output)
    if outcomes:
        _print_search(outcomes)
    for note, wording in _NOTES.items():
        if model.about.get(note):
            say(wording.format(model.about[note]))
    layout = model.layout
    click.echo(
        f"{output}: model {model.fingerprint}, {layout.bits} bits ({layout.class_bits} of class, "
        f"{layout.bits - layout.class_bits} of shape), {len(model.classes)} classes"
    )


def _read(
    inputs: LabelledInputs,
    shrink: Callable[[Cutout], Cutout] | None,
    *,
    seed: int,
    max_sources: int,
    use_labels: bool,
) -> TrainingSet:
    """Read and sample the sources. ``shrink`` drops pixels that the encoder would not look at."""
    from cosfiredb.encoders.cosfire.preprocessing.patch import window_px

    summary = Summary()
    with progress_bars() as report:

        def sources() -> Iterator[tuple[LabelledSource, Cutout]]:
            for done, (source, cutout) in enumerate(inputs.read(window_px, summary=summary), 1):
                report("Reading sources", done, 0)
                yield source, shrink(cutout) if shrink else cutout
            report("Reading sources", done, done)

        chosen = sample_examples(
            sources(), seed=seed, max_sources=max_sources, use_labels=use_labels
        )
    counts, used = chosen.counts, len(chosen.examples.ids)
    if not used:
        raise InputError(
            f"Every source of {inputs} is in the validation or test split. Mark some as train."
        )
    sample = f", a sample of {counts[TRAIN]:,} (see --max-sources)" if used < counts[TRAIN] else ""
    say(f"Training on {used:,} sources{sample}", f"  {_tally(chosen.examples.labels)}")
    if counts[VALIDATION] or counts[TEST]:
        say(f"  Kept out: {counts[VALIDATION]:,} validation and {counts[TEST]:,} test sources")
    say_left_out(summary)
    return chosen


def _tally(labels: Sequence[str | None]) -> str:
    classes = Counter(label for label in labels if label is not None)
    if not classes:
        return "No labels. Classes come from a label column, or from a folder's subfolders."
    parts = [f"{count:,} {name}" for name, count in classes.most_common(_CLASSES_SHOWN)]
    if len(classes) > _CLASSES_SHOWN:
        parts.append(f"{len(classes) - _CLASSES_SHOWN:,} more classes")
    if unlabelled := labels.count(None):
        parts.append(f"{unlabelled:,} without a label")
    return ", ".join(parts)


def _train_paper(
    examples: Examples,
    *,
    seed: int,
    report: Report,
    validation: Examples | None,
    options: PaperOptions,
    outcomes: list["Outcome"],
) -> Model:
    """Train the preset, after a search if one is asked for. Its outcomes go into ``outcomes``."""
    from cosfiredb_indexer.training.paper.grid_search import TABLE_2, combinations, search_examples
    from cosfiredb_indexer.training.paper.preset import train_paper

    if options.journal:
        outcomes += search_examples(
            examples,
            combinations({**TABLE_2, **options.values}),
            validation=validation,
            seeds=range(seed, seed + options.repeats),
            journal=options.journal,
            report=report,
        )
    settings = outcomes[0].settings if outcomes else combinations(options.values)[0]
    return train_paper(examples, seed=seed, report=report, validation=validation, settings=settings)


def _print_search(outcomes: Sequence["Outcome"]) -> None:
    """Show, for each length of code, the best combination and those that it does not beat."""
    from cosfiredb_indexer.training.paper.grid_search import TABLE_2

    kept = [one for one in outcomes if one.as_good_as_best]
    rows = [
        [
            *(f"{getattr(one.settings, name):g}" for name in TABLE_2),
            f"{100 * one.mean:.2f} ± {100 * pstdev(one.scores):.2f}",
            f"{one.p:.3f}",
        ]
        for one in sorted(kept, key=lambda one: one.settings.bits)
    ]
    title = (
        f"{len(kept):,} of {len(outcomes):,} combinations are not significantly worse than the "
        "best of their length (Mann-Whitney)"
    )
    print_section(title, [*TABLE_2, "mAP@100", "p"], rows)
