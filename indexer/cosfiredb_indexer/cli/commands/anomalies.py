"""cosfiredb anomalies"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cosfiredb.errors import InputError
from cosfiredb.progress import Report
from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.options.catalogue import query_image_options
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.query import (
    PositionCommand,
    components_option,
    describe_filters,
    filter_options,
    match_radius_option,
    repeats_option,
)
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.output import Output, output_options, say

if TYPE_CHECKING:
    from astropy.table import Table

    from cosfiredb.database import Database
    from cosfiredb.discovery.lookup import Anomaly
    from cosfiredb.results.gallery import Gallery


_RANKING_OPTIONS = (
    "top",
    "offset",
    "project",
    "method",
    "for_size",
    "exact",
    "keep_flagged",
    "distinct_arcsec",
)
_LOOKUP_OPTIONS = (
    "id_survey",
    "match_radius_arcsec",
    "plane",
    "extension",
    "beam_arcsec",
    "beam_px",
)
_NEIGHBOURS_SHOWN = 10
_WORTH_A_BAR = 100_000
_FLAG_REASONS = {
    "noise": "it does not reach 5σ",
    "edge": "a blank edge cuts it",
    "sidelobe": "sidelobes are part of it",
    "stripe": "it lies along an imaging stripe",
}


@click.command("anomalies", cls=PositionCommand)
@databases_argument
@click.option(
    "--top", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="List N."
)
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip N sources.")
@click.option("--project", metavar="NAME", help="Rank by the interest learnt from its labels.")
@click.option(
    "--method",
    type=click.Choice(["knn", "balanced", "lof"], case_sensitive=False),
    help="Distance to the neighbours (knn, which is the default and is stored), local outlier "
    "factor (lof), or between them.",
)
@click.option("--for-size", is_flag=True, help="Rank by how odd a source is for its size.")
@click.option(
    "-k",
    type=click.IntRange(1),
    metavar="N",
    help="Rank by the distance to the N nearest of all sources. In a lookup, list N neighbours.",
)
@click.option("--exact", is_flag=True, help="With -k, measure every source. This is slow.")
@click.option(
    "--keep-flagged", is_flag=True, help="Let noise, artefacts and cut sources rank high."
)
@click.option(
    "--store", is_flag=True, help="First store the scores as anomaly_score, if they are due."
)
@wait_option
@components_option
@repeats_option(help="Leave out sources this close to a listed one, or within its size.")
@filter_options
@click.option("--image", metavar="FILE_OR_FOLDER", multiple=True, help="Look up cutouts.")
@click.option("--id", "ids", metavar="ID", multiple=True, help="Look up a stored source.")
@click.option(
    "--position", "positions", metavar='"RA DEC"', multiple=True, help="Look up the source here."
)
@match_radius_option
@click.option("--id-survey", metavar="NAME", help="The survey of the source that is looked up.")
@query_image_options
@output_options
def command(
    db: Databases,
    image: tuple[str, ...],
    ids: tuple[str, ...],
    positions: tuple[str, ...],
    k: int | None,
    store: bool,
    wait_s: float | None,
    filters: dict[str, Any],
    output: Output,
    **options: Any,
) -> None:
    """Rank sources by how unusual their shapes are, or say how unusual one is.

    \b
    Examples:
      cosfiredb anomalies lotss.db --top 100 -o odd.html
      cosfiredb anomalies lotss.db --where "flux_mjy > 10" --exclude known.csv
      cosfiredb anomalies lotss.db --image cutout.fits
      cosfiredb anomalies lotss.db --project rings

    A lookup lists the source itself at rank 0, and then its neighbours. It changes nothing
    without --store. Ingestion keeps the scores in the column anomaly_score, for any --where.
    """
    is_lookup = bool(image or ids or positions)
    _check_usage(is_lookup, bool(filters))
    if options["exact"] and k is None:
        raise click.UsageError("--exact needs a number of neighbours. Add -k.")
    chosen = {name: options[name] for name in (_LOOKUP_OPTIONS if is_lookup else _RANKING_OPTIONS)}
    chosen["components"] = options["components"]
    chosen["columns"] = None if output.is_gallery else output.columns
    stored_in = db.only("--store") if store else None
    with db.open() as database:
        with scoring(database) as report:
            if stored_in and database.scores_are_due():
                with open_for_writing(stored_in, wait_s) as writer:
                    writer.store_scores(report=report)
            if not is_lookup:
                table = database.anomalies(k=k, report=report, **chosen, **filters)
        if is_lookup:
            queries = [{"id": id_} for id_ in ids] + [{"position": text} for text in positions]
            _look_up(database, queries, image, chosen | {"k": k or _NEIGHBOURS_SHOWN}, output)
        else:
            deliver_ranking(table, database, filters, output)


def _check_usage(is_lookup: bool, has_filters: bool) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        is_misplaced = option.name in (_RANKING_OPTIONS if is_lookup else _LOOKUP_OPTIONS)
        if is_misplaced and context.get_parameter_source(option.name or "") is not (
            ParameterSource.DEFAULT
        ):
            use = "a ranking, not a lookup" if is_lookup else "--image, --id or --position"
            raise click.UsageError(f"{option.opts[0]} goes with {use}. Leave it out.")
    if is_lookup and has_filters:
        raise click.UsageError("Filters go with a ranking, not a lookup. Leave them out.")


@contextmanager
def scoring(database: "Database") -> Iterator[Report | None]:
    """Yield what shows the progress of scoring, where that takes a while."""
    with ExitStack() as stack:
        report = None
        if len(database) >= _WORTH_A_BAR and sys.stderr.isatty():
            from cosfiredb_indexer.cli.progress import progress_bars

            report = stack.enter_context(progress_bars())
        yield report


def deliver_ranking(
    table: Any, database: "Database", filters: dict[str, Any], output: Output
) -> None:
    from cosfiredb.results.cards import gallery_of

    if repeats := table.meta["repeats"]:
        say(f"Left out {counted(repeats, 'repeat')} of the same objects.")
    if "project" in table.meta:
        say(f"Learnt from {counted(table.meta['labels'], 'label')} of {table.meta['project']!r}.")
    if not len(table):
        say("No source is left to list.")
    notes = describe_filters(filters)
    _with_flags(output, table).deliver(
        table,
        gallery=lambda: gallery_of(table, database, notes=notes),
        name=f"{database.path.name} anomalies",
    )


def _with_flags(output: Output, table: Any) -> Output:
    """Show the column of flags in a terminal too, if it has any."""
    shown = set() if table["flag"].mask.all() else {"flag"}
    return replace(output, mentioned=output.mentioned | shown)


def _look_up(
    database: "Database",
    queries: list[dict[str, Any]],
    images: tuple[str, ...],
    options: dict[str, Any],
    output: Output,
) -> None:
    """Answer each query. As in a search, an unusable image does not stop the rest."""
    from astropy.table import vstack

    found = [database.anomaly(**query, **options) for query in queries]
    failures = []
    for path in _image_files(images):
        try:
            found.append(database.anomaly(image=path, **options))
        except InputError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    for note in (note for each in found for note in each.neighbours.meta.get("notes", [])):
        say(note)
    if len(found) == 1:
        say(_sentence(found[0]))
    tables = [part for each in found for part in (_own_row(each, database), each.neighbours)]
    table = vstack(tables, metadata_conflicts="silent")[found[0].neighbours.colnames]
    table.meta["queries"] = [each.neighbours.meta["queries"][0] for each in found]
    output = _with_flags(output, table)
    output.deliver(table, gallery=lambda: _gallery(found, database), name="lookup")
    for failure in failures:
        say(f"Error: {failure}")
    if failures:
        sys.exit(1)


def _image_files(images: tuple[str, ...]) -> Iterator[Path]:
    for name in images:
        from cosfiredb.images.reading import find_images

        if not (paths := find_images([name])):
            raise InputError(f"{name} holds no images. Give FITS, PNG or JPEG files.")
        yield from paths


def _sentence(found: "Anomaly") -> str:
    if found.score is None:
        return f"{found.name} has no score: there is no other source to compare it with."
    lowered = f" It is lowered, because {_FLAG_REASONS[found.flag]}." if found.flag else ""
    return f"{found.name} scores {found.score:.3g}, at percentile {found.percentile:.2f}.{lowered}"


def _own_row(found: "Anomaly", database: "Database") -> "Table":
    import numpy as np
    from astropy.table import Table

    about = found.neighbours.meta["queries"][0]
    row = Table({"id": [found.name]})
    if "id" in about:
        row = database.get(about["id"], survey=about["survey"])
    row["query"], row["rank"], row["distance"] = found.name, 0, 0
    row["score"] = np.ma.masked_invalid(np.array([found.score], np.float32))
    row["percentile"] = np.ma.masked_invalid(np.array([found.percentile], float))
    row["flag"] = np.ma.masked_array([found.flag or ""], not found.flag)
    return row


def _gallery(found: list["Anomaly"], database: "Database") -> "Gallery":
    from cosfiredb.results.cards import gallery_of
    from cosfiredb.results.gallery import HTML_CARDS, Gallery

    shown = found[: max(HTML_CARDS // (len(found[0].neighbours) + 1), 1)]
    rows = [
        replace(row, caption=_sentence(anomaly))
        for anomaly in shown
        for row in gallery_of(anomaly.neighbours, database).rows
    ]
    title = f"Anomaly scores in {database.path.name}"
    return Gallery(title, rows, rows_left_out=len(found) - len(shown))
