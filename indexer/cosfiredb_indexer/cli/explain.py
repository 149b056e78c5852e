"""cosfiredb explain"""

import os
from pathlib import Path

import click

import cosfiredb
from cosfiredb.codes import hamming
from cosfiredb.database import Database
from cosfiredb.encoders.cosfire.sharing import shared_filters
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import is_image_name, read_cutout
from cosfiredb.results.explanation import save_explanation
from cosfiredb.results.text import printable
from cosfiredb_indexer.ingest.recutting import recut


@click.command("explain")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("sources", nargs=2, metavar="A B")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="explanation.png",
    show_default=True,
    help="The picture to write: .png, .pdf or .svg.",
)
@click.option(
    "--filters", type=click.IntRange(1, 10), default=4, show_default=True, help="How many to draw."
)
@click.option(
    "--id-survey",
    metavar="NAME",
    multiple=True,
    help="The survey that holds the ids. Give it twice for A's and then B's.",
)
@click.option("--plane", type=click.IntRange(0), help="The plane of a cube, from 0.")
def command(
    db: Path,
    sources: tuple[str, str],
    output: Path,
    filters: int,
    id_survey: tuple[str, ...],
    plane: int | None,
) -> None:
    """Draw the COSFIRE filters that two sources share, on both of them.

    A and B are ids in DB, or image files.

    \b
    Example:
      cosfiredb explain lotss.db ILTJ133437.94+550314.5 source.fits -o why.png
    """
    if any(os.path.realpath(name) == os.path.realpath(output) for name in sources):
        raise InputError(f"{output} is one of the two sources. Name another file with -o.")
    surveys = (id_survey[0], id_survey[-1]) if id_survey else (None, None)
    with cosfiredb.open(db) as database:
        model = database.model
        pairs = zip(sources, surveys, strict=True)
        cutouts = [_cutout(database, name, survey, plane) for name, survey in pairs]
    encoded = model.encode(cutouts)
    for place, reason in encoded.rejected.items():
        raise RejectedSourceError(f"{sources[place]} cannot be described: {reason}. Choose another.")
    prepared, shared = shared_filters(model, cutouts, count=filters)
    distance = hamming(encoded.codes[:1], encoded.codes[1:]).item()
    title = f"Hamming distance {distance} of {model.layout.bits}"
    if model.classes:
        title += "; likely classes {} and {}".format(*encoded.columns["likely_class"])
    save_explanation(output, title=printable(title), names=sources, sources=prepared, shared=shared)
    click.echo(f"{printable(title)}. Wrote {output}.")


def _cutout(db: Database, name: str, survey: str | None, plane: int | None) -> Cutout:
    """An id comes before a file, since ids are often the names of files."""
    is_file = os.path.isfile(name) or is_image_name(name)  # noqa: PTH113 - Path raises on odd ids
    if is_file and not len(db.lookup([name], survey=survey)):
        return read_cutout(name, plane=plane)
    found = recut(db, name, survey=survey)
    if found.is_thumbnail:
        note = "its image has moved or changed, so this is from its thumbnail, and approximate."
        click.echo(f"{printable(name)}: {note}", err=True)
    return found.cutout
