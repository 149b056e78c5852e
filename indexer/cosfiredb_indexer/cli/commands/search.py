"""cosfiredb search"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.results.text import RERANKED_NOTE, approximation_note, counted
from cosfiredb_indexer.cli.options.catalogue import query_image_options
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.query import (
    Angle,
    PositionCommand,
    components_option,
    describe_filters,
    filter_options,
    match_radius_option,
)
from cosfiredb_indexer.cli.output import Output, output_options, say

if TYPE_CHECKING:
    from astropy.table import Table

    from cosfiredb.database import Database

_ERRORS_SHOWN = 20


@click.command("search", cls=PositionCommand)
@databases_argument
@click.option(
    "--image",
    metavar="FILE_OR_FOLDER",
    multiple=True,
    help="Search by cutouts, or with --position by that part of a mosaic.",
)
@click.option("--id", "ids", metavar="ID", multiple=True, help="Search by a stored source.")
@click.option(
    "--position",
    "positions",
    metavar='"RA DEC"',
    multiple=True,
    help="Search by the stored source nearest to degrees, sexagesimal or an IAU name.",
)
@click.option("--code", "codes", metavar="HEX", multiple=True, help="Search by a binary code.")
@click.option(
    "--like",
    metavar="ID_OR_IMAGE",
    multiple=True,
    help="One of several examples that together make a query.",
)
@click.option(
    "--unlike", metavar="ID_OR_IMAGE", multiple=True, help="An example to move away from."
)
@click.option(
    "--kind",
    metavar="NAME",
    help="Search by a project, or by simulated examples of wide-angle tail, narrow-angle tail, "
    "X-shaped, ring, double-double, one-sided jet, FRI or FRII.",
)
@click.option("--atlas", metavar="FILE", help="The picture, page or table that shows --group.")
@click.option("--group", type=int, metavar="N", help="Search by this group of --atlas.")
@click.option(
    "-k",
    type=click.IntRange(1),
    metavar="N",
    help="Hits for each query.  [default: 10, or all within --max-distance]",
)
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip N hits.")
@click.option(
    "--max-distance",
    type=click.IntRange(0),
    metavar="BITS",
    help="Only hits within this Hamming distance.",
)
@click.option(
    "--distinct",
    "distinct_arcsec",
    type=Angle(),
    help="Drop each hit this close to a better one, such as 30arcsec.",
)
@click.option(
    "--rerank/--no-rerank",
    default=True,
    help="Order by the stored vectors (the default), or by Hamming distance alone.",
)
@components_option
@click.option("--approximate", is_flag=True, help="Use the IVF index, and report its recall.")
@click.option("--nprobe", type=click.IntRange(1), metavar="N", help="IVF lists to probe.")
@filter_options
@match_radius_option
@click.option("--id-survey", metavar="NAME", help="The survey that holds --id or --position.")
@query_image_options
@output_options
def command(
    db: Databases,
    image: tuple[str, ...],
    ids: tuple[str, ...],
    positions: tuple[str, ...],
    codes: tuple[str, ...],
    like: tuple[str, ...],
    unlike: tuple[str, ...],
    atlas: str | None,
    group: int | None,
    filters: dict[str, Any],
    output: Output,
    **options: Any,
) -> None:
    """Find the sources that look like a given one, among those that pass the filters.

    \b
    Examples:
      cosfiredb search lotss.db --image cutout.fits -k 20 -o hits.html
      cosfiredb search lotss.db emu.db --image cutout.fits
      cosfiredb search lotss.db --image mosaic.fits --position 205.14 54.91
      cosfiredb search lotss.db --id ILTJ134033.75+545434.4 --where "flux_mjy > 1"
      cosfiredb search lotss.db --position "13:40:33.8 +54:54:34" --cone 205 55 30arcmin
      cosfiredb search lotss.db --like ring1.fits --like ring2.fits --exclude known.csv
      cosfiredb search lotss.db --kind "wide-angle tail" -k 50 -o tails.html

    Repeat --image, --id or --position for several queries. If one of several images cannot be
    read, the others are still answered, and the exit status is 1.
    """
    given = {"image": image, "id": ids, "position": positions, "code": codes}
    query: dict[str, Any] = {name: list(values) for name, values in given.items() if values}
    is_named = any(value is not None for value in (options["kind"], atlas, group))
    if len(query) - bool(image and positions) != 1 and not (like or is_named):
        raise click.UsageError("Give one of --image, --id, --position, --code, --like or --kind.")
    if (atlas is None) != (group is None) or (atlas and options["kind"]):
        raise click.UsageError("Give --group with --atlas, the file that shows it, and no --kind.")
    if options["nprobe"] and not options["approximate"]:
        raise click.UsageError("--nprobe tunes an approximate search. Add --approximate.")

    with db.open() as database:
        if positions:
            from cosfiredb.sky import parse_position

            query["position"] = [parse_position(text) for text in positions]
        if group is not None:
            from cosfiredb.discovery.atlas.table import saved_group

            options["kind"] = saved_group(database, atlas, group)
        for name, texts in (("like", like), ("unlike", unlike)):
            query[name] = [_example(text, database) for text in texts] or None
        columns = None if output.is_gallery else output.columns
        hits = database.search(**query, **options, **filters, columns=columns)

        for note in hits.meta.get("notes", [])[:_ERRORS_SHOWN]:
            say(note)
        if positions and not image:
            _report_matches(query["position"], hits.meta["queries"])
        if hits.meta["reranked"] and len(hits) and output.path is None and sys.stdout.isatty():
            say(RERANKED_NOTE)
        _report(hits, asked_approximate=options["approximate"])
        notes = describe_filters(filters)
        output.deliver(hits, gallery=lambda: hits.gallery(notes=notes), name=f"{db.name} hits")

    if skipped := list(hits.meta["skipped"].values()):
        for reason in skipped[:_ERRORS_SHOWN]:
            say(f"Error: {reason}")
        answered = len(hits.meta["queries"])
        say(f"Skipped {counted(len(skipped), 'image')}, and answered {answered:,}.")
        sys.exit(1)


def _example(text: str, database: "Database") -> str | Path:
    """Tell an image from an id. A stored id wins over a file that happens to have its name."""
    from cosfiredb.images.reading import is_image_name

    looks_like_a_file = os.path.lexists(text) or is_image_name(text)
    return Path(text) if looks_like_a_file and not len(database.lookup([text])) else text


def _report_matches(positions: list[tuple[float, float]], queries: list[dict[str, Any]]) -> None:
    from cosfiredb.sky import separation_deg

    if len(positions) == len(queries):
        for (ra, dec), source in zip(positions, queries, strict=True):
            apart = float(separation_deg(ra, dec, source["ra"], source["dec"])) * 3600
            say(f"Nearest to {ra:.5f} {dec:+.5f} is {source['id']}, {apart:.1f} arcsec away.")


def _report(hits: "Table", *, asked_approximate: bool) -> None:
    if note := approximation_note(hits.meta):
        say(note)
    elif asked_approximate:
        say("These hits are exact: there is no IVF index, or it would not have been quicker.")
    if not len(hits):
        say("No hits: no other source passes the filters and limits.")
