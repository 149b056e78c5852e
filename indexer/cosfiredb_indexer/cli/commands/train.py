"""cosfiredb train"""

from dataclasses import fields
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from cosfiredb_indexer.cli.options.labelled import labelled_inputs, print_section, running, say
from cosfiredb_indexer.cli.options.paper import paper_options
from cosfiredb_indexer.cli.options.surf import surf_options
from cosfiredb_indexer.datasets.examples import MAX_SOURCES
from cosfiredb_indexer.training import SurfFreakOptions
from cosfiredb_indexer.training.trainer import ENCODERS, PRESETS, train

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
    type=click.Choice(ENCODERS, case_sensitive=False),
    default="cosfire",
    show_default=True,
    help="cosfire for radio sources, surf-freak for textures and photographs.",
)
@click.option(
    "--preset",
    type=click.Choice(PRESETS, case_sensitive=False),
    default="default",
    show_default=True,
    help="cosfire: the recipe of the shipped model, or the COSFIRE paper's method.",
)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--no-labels", is_flag=True, help="Ignore labels and folder names: learn shapes only."
)
@click.option(
    "--max-sources",
    type=int,
    default=MAX_SOURCES,
    show_default=True,
    help="Train on a random sample of this many, labelled sources first.",
)
@click.option(
    "--effort",
    type=float,
    help="Scale the default recipe's time, from 0.02 to 10; 0.1 is a quick trial.",
)
@labelled_inputs
@paper_options
@surf_options
def command(output: Path, no_labels: bool, bits: int | None, **options: Any) -> None:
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
    if bits is not None:
        options["settings"]["bits"] = bits
    surf = {field.name: options.pop(field.name) for field in fields(SurfFreakOptions)}
    surf = {name: value for name, value in surf.items() if value is not None}
    with running() as report:
        options["surf_freak"] = SurfFreakOptions(**surf) if surf else None
        model = train(**options, output=output, use_labels=not no_labels, report=report, log=say)
    if "grid_search" in model.about:
        _print_search(**model.about["grid_search"])
    for note, wording in _NOTES.items():
        if model.about.get(note):
            say(wording.format(model.about[note]))
    bits, classes = model.layout.bits, len(model.classes)
    click.echo(f"{output}: model {model.fingerprint}, {bits} bits, {classes} classes")


def _print_search(combinations: int, best: list[dict[str, float]]) -> None:
    """Show, for each length of code, the best combination and those that it does not beat."""
    names = [name for name in best[0] if name not in ("mean", "spread", "p")]
    rows = [
        [
            *(f"{row[name]:g}" for name in names),
            f"{row['mean']:.2f} ± {row['spread']:.2f}",
            f"{row['p']:.3f}",
        ]
        for row in sorted(best, key=itemgetter("bits"))
    ]
    title = (
        f"{len(best):,} of {combinations:,} combinations are not significantly worse than the "
        "best of their length (Mann-Whitney)"
    )
    print_section(title, [*names, "mAP@100", "p"], rows)
