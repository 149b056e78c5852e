"""cosfiredb label"""

from pathlib import Path
from typing import Any

import click

import cosfiredb
from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.commands.anomalies import deliver_ranking, scoring
from cosfiredb_indexer.cli.options.query import (
    Angle,
    components_option,
    filter_options,
    repeats_option,
)
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.output import Output, output_options, say

_SUGGESTED = 10


@click.command("label")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("pairs", metavar="[ID=SCORE]...", nargs=-1)
@click.option(
    "--project", metavar="NAME", default="default", show_default=True, help="Whose labels."
)
@click.option("--remove", metavar="ID", multiple=True, help="Take a label back.")
@click.option(
    "--import",
    "table",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="Store the scores in a table of ids or positions.",
)
@click.option("--score-column", metavar="NAME", help="The table's column of scores.")
@click.option(
    "--match-radius",
    "match_radius_arcsec",
    type=Angle(),
    default="5arcsec",
    show_default=True,
    help="How near to an imported position its source must be.",
)
@click.option("--id-survey", metavar="NAME", help="The survey that holds the ids.")
@click.option(
    "--next",
    "count",
    type=click.IntRange(1),
    is_flag=False,
    flag_value=_SUGGESTED,
    metavar="[N]",
    help=f"Propose N sources to look at next, or {_SUGGESTED}.",
)
@click.option("--projects", "list_projects", is_flag=True, help="List the projects.")
@click.option(
    "--keep-flagged", is_flag=True, help="Also propose noise, and sources cut by a blank edge."
)
@components_option
@repeats_option(help="Propose nothing this close to a labelled or proposed source.")
@filter_options
@wait_option
@output_options
def command(
    db: Path,
    pairs: tuple[str, ...],
    project: str,
    remove: tuple[str, ...],
    table: tuple[Path, ...],
    score_column: str | None,
    match_radius_arcsec: float,
    id_survey: str | None,
    count: int | None,
    list_projects: bool,
    filters: dict[str, Any],
    wait_s: float | None,
    output: Output,
    **proposing: Any,
) -> None:
    """Score sources from 1 (dull) to 5 (most interesting), and let the ranking learn from it.

    \b
    Examples:
      cosfiredb label lotss.db --project rings --next -o next.html
      cosfiredb label lotss.db --project rings ILTJ134033.75+545434.4=5 --next
      cosfiredb label lotss.db --project rings --import scores.csv
      cosfiredb label lotss.db --project rings -o labels.csv

    With nothing to store or propose, it lists the project's labels, which -o exports.
    'cosfiredb anomalies DB --project NAME' ranks all sources by what has been learnt.
    """
    scores = _parse_pairs(pairs)
    importing: dict[str, Any] = {
        "score_column": score_column,
        "match_radius_arcsec": match_radius_arcsec,
    }
    if filters and count is None:
        raise click.UsageError("Filters choose what to propose. Add --next, or use --id-survey.")
    if list_projects and count is not None:
        raise click.UsageError("Give --projects or --next, not both.")
    if score_column and not table:
        raise click.UsageError("--score-column goes with --import. Add that, or leave it out.")

    with cosfiredb.open(db) as database:
        if is_change := bool(scores or remove or table):
            before = _given(database, project)
            with open_for_writing(db, wait_s) as writer, writer.batch():
                removed = writer.unlabel(remove, project=project, survey=id_survey) if remove else 0
                stored = 0
                if table:
                    from cosfiredb_indexer.labelling import import_labels

                    stored = import_labels(
                        writer, table, project=project, id_survey=id_survey, **importing
                    )
                stored += writer.label(scores, project=project, survey=id_survey) if scores else 0
            after = _given(database, project)
            done = [f"Stored {counted(stored, 'label')}."] if scores or table else []
            if changed := sum(after.get(key, score) != score for key, score in before.items()):
                done += [f"That changed {counted(changed, 'earlier score')}."]
            done += [f"Removed {counted(removed, 'label')}."] if remove else []
            owner = repr(project) if before or not after else f"The new project {project!r}"
            say(f"{' '.join(done)} {owner} now has {len(after):,}.")

        if count is not None:
            columns = None if output.is_gallery else output.columns
            with scoring(database):
                found = database.suggest(
                    project, top=count, columns=columns, **proposing, **filters
                )
            deliver_ranking(found, database, filters, output)
        elif list_projects:
            _list_projects(database.projects(), output)
        elif not is_change or output.path or output.format or output.samp:
            _list_labels(database, project, id_survey, output)


def _given(database: "cosfiredb.Database", project: str) -> dict[tuple[str, str], int]:
    rows = database.labels(project).iterrows("survey", "id", "score")
    return {(survey, id_): int(score) for survey, id_, score in rows}


def _parse_pairs(words: tuple[str, ...]) -> dict[str, list[str]]:
    """Read ID=SCORE, or ID SCORE. An id may itself hold an equals sign."""
    ids, scores, rest = [], [], list(words)
    while rest:
        word = rest.pop(0)
        id_, equals, score = word.rpartition("=")
        if not equals and rest:
            id_, score = word, rest.pop(0)
        if not id_ or not score:
            raise click.UsageError(f"{word!r} has no score. Write ID=SCORE, with 1 to 5.")
        ids.append(id_)
        scores.append(score)
    return {"id": ids, "score": scores} if ids else {}


def _list_projects(projects: dict[str, int], output: Output) -> None:
    from astropy.table import Table

    if output.is_gallery:
        raise click.UsageError("Projects make no gallery. Write them to a table.")
    table = Table(
        rows=list(projects.items()) or None, names=["project", "labels"], dtype=[str, int]
    )
    if output.path or output.format not in (None, "table"):
        output.stream(table, total=len(table))
    else:
        output.show(table)


def _list_labels(
    database: "cosfiredb.Database", project: str, survey: str | None, output: Output
) -> None:
    from cosfiredb.discovery.labels import no_such_project

    labels = database.labels(project, survey=survey)
    if not len(labels) and project not in (projects := database.projects()):
        raise no_such_project(project, projects)
    if absent := int((~labels["present"]).sum()):
        say(f"Not in the database now, and so not learnt from: {counted(absent, 'source')}")
    title = f"Labels of {project}"
    output.deliver(labels, gallery=lambda: labels.gallery(title=title), name=title)
