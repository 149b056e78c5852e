"""cosfiredb evaluate"""

from collections.abc import Sequence
from pathlib import Path

import click

import cosfiredb
from cosfiredb.encoders.model import load_model
from cosfiredb.results.writers import check_table_path, write_table
from cosfiredb_indexer.cli.labelled_inputs import (
    check_output,
    labelled_inputs,
    print_section,
    say,
    say_left_out,
)
from cosfiredb_indexer.cli.progress import progress_bars
from cosfiredb_indexer.datasets.inputs import LabelledInputs
from cosfiredb_indexer.datasets.labels import SPLIT_NAMES, TRAIN
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes, encode_inputs, read_database
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC
from cosfiredb_indexer.evaluation.scoring import MAX_K, evaluate
from cosfiredb_indexer.evaluation.tables import figures_table, leaks_table, sections
from cosfiredb_indexer.ingest import Summary

_PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_SHIPPED = "default"


@click.command("evaluate")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="FILE",
    help=f"The model to measure; '{_SHIPPED}' is the shipped one. Repeat it to compare models.",
)
@click.option(
    "-k", type=click.IntRange(1, MAX_K), default=100, show_default=True, help="The k of mAP@k."
)
@click.option(
    "--split",
    type=click.Choice([name for name in SPLIT_NAMES if SPLIT_NAMES[name] != TRAIN], False),
    metavar="test|validation",
    help="The queries.  [default: test, or else validation]",
)
@click.option("--rerank/--no-rerank", default=True, help="Re-rank by the stored vector.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Plots as .png, .pdf or .svg; every figure as .csv, .json or another table. Repeatable.",
)
@click.option(
    "--leaks",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="List the sources that are in more than one split.",
)
@click.option(
    "--leak-radius",
    "leak_radius_arcsec",
    type=click.FloatRange(0),
    default=LEAK_RADIUS_ARCSEC,
    show_default=True,
    metavar="ARCSEC",
    help="Sources this close are the same source.",
)
@labelled_inputs
def command(
    inputs: LabelledInputs,
    models: Sequence[str],
    k: int,
    split: str | None,
    rerank: bool,
    outputs: Sequence[Path],
    leaks: Path | None,
    leak_radius_arcsec: float,
) -> None:
    """Measure retrieval on labelled sources: the inputs of train, or a database.

    Test sources are searched for among the training sources, and a hit of the same class is
    relevant. Without splits, each source is searched for among all the others.

    \b
    Examples:
      cosfiredb evaluate --catalogue labelled.csv -o plots.png -o figures.csv
      cosfiredb evaluate classes/ --model mine.model --model default
      cosfiredb evaluate labelled.db
    """
    plots = [path for path in outputs if path.suffix.lower() in _PLOT_SUFFIXES]
    tables = [path for path in outputs if path not in plots]
    for path in outputs:
        check_output(path, inputs, leaks, *map(Path, models))
    if leaks:
        check_output(leaks, inputs, *map(Path, models))
    for path in filter(None, [*tables, leaks]):
        check_table_path(path)

    coded = _coded(inputs, models)
    with progress_bars() as report:
        evaluation = evaluate(
            coded,
            k=k,
            split=split and SPLIT_NAMES[split],
            rerank=rerank,
            leak_radius_arcsec=leak_radius_arcsec,
            report=report,
        )
    for section in sections(evaluation):
        print_section(section.title, section.header, section.rows)
    say(*evaluation.notes)
    for path in tables:
        write_table(figures_table(evaluation), path)
    if leaks:
        write_table(leaks_table(evaluation), leaks)
    for path in plots:
        from cosfiredb_indexer.evaluation.plots import save_plots

        save_plots(evaluation, path)


def _coded(inputs: LabelledInputs, paths: Sequence[str]) -> dict[str, LabelledCodes]:
    if databases := [path for path in inputs.images if cosfiredb.exists(path)]:
        if paths or inputs.catalogue or len(databases) < len(inputs.images):
            raise click.UsageError("A database has its own codes. Name no model or other input.")
        column = inputs.options and inputs.options.label_column
        return {
            name: read_database(path, label_column=column or "label")
            for name, path in _named(databases).items()
        }
    models = {
        name: load_model(None if str(path) == _SHIPPED else path)
        for name, path in _named([Path(path) for path in paths or [_SHIPPED]]).items()
    }
    coded = {}
    for name, model in models.items():
        summary = Summary()
        with progress_bars() as report:
            coded[name] = encode_inputs(inputs, model, summary=summary, report=report)
        say(f"{name}: encoded {len(coded[name].sources):,} labelled sources")
        say_left_out(summary)
    return coded


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Call each file by its stem, unless two share one."""
    by_stem = {path.stem: path for path in paths}
    return by_stem if len(by_stem) == len(paths) else {str(path): path for path in paths}
