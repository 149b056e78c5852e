"""cosfiredb evaluate"""

from pathlib import Path
from typing import Any

import click

from cosfiredb_indexer.cli.options.labelled import labelled_inputs, print_section, running, say
from cosfiredb_indexer.evaluation.evaluator import QUERY_SPLITS, SHIPPED, evaluate
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC


@click.command("evaluate")
@click.option(
    "--model",
    multiple=True,
    metavar="FILE",
    help=f"The model to measure; '{SHIPPED}' is the shipped one. Repeat it to compare models.",
)
@click.option("-k", type=int, default=100, show_default=True, help="The k of mAP@k.")
@click.option(
    "--split",
    type=click.Choice(QUERY_SPLITS, False),
    metavar="test|validation",
    help="The queries.  [default: test, or else validation]",
)
@click.option("--rerank/--no-rerank", default=True, help="Re-rank by the stored vector.")
@click.option(
    "-o",
    "--output",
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
    type=float,
    default=LEAK_RADIUS_ARCSEC,
    show_default=True,
    metavar="ARCSEC",
    help="Sources this close are the same source.",
)
@labelled_inputs
def command(**options: Any) -> None:
    """Measure retrieval on labelled sources: the inputs of train, or a database.

    Test sources are searched for among the training sources, and a hit of the same class is
    relevant. Without splits, each source is searched for among all the others.

    \b
    Examples:
      cosfiredb evaluate --catalogue labelled.csv -o plots.png -o figures.csv
      cosfiredb evaluate classes/ --model mine.model --model default
      cosfiredb evaluate labelled.db
    """
    with running() as report:
        evaluation = evaluate(**options, report=report, log=say)
    for section in evaluation.sections:
        print_section(section.title, section.header, section.rows)
    for note in evaluation.notes:
        say(note)
