"""cosfiredb explain"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import click

import cosfiredb
from cosfiredb.codes import Codes, hamming
from cosfiredb.database import Database
from cosfiredb.encoders.cosfire.shared_filters import shared_filters
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import is_image_name, read_cutout
from cosfiredb.results.explanation import save_explanation
from cosfiredb.results.text import printable
from cosfiredb_indexer.cli.catalogue_options import image_options
from cosfiredb_indexer.cli.output import check_harmless, say
from cosfiredb_indexer.ingest.recutting import recut


class _Source(NamedTuple):
    name: str
    cutout: Cutout
    code: Codes
    likely_class: str | None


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
@image_options
def command(
    db: Path,
    sources: tuple[str, str],
    output: Path,
    filters: int,
    id_survey: tuple[str, ...],
    **reading: Any,
) -> None:
    """Draw the COSFIRE filters that two sources share, on both of them.

    A and B are ids in DB, or image files.

    \b
    Example:
      cosfiredb explain lotss.db ILTJ134033.75+545434.4 source.fits -o why.png
    """
    check_harmless(output, "-o", db, sources)
    if id_survey[2:]:
        raise click.UsageError("Give --id-survey once, or twice for A's and then B's.")
    surveys = (id_survey[0], id_survey[-1]) if id_survey else (None, None)
    with cosfiredb.open(db) as database:
        model = database.model
        pairs = zip(sources, surveys, strict=True)
        a, b = (_source(database, name, survey, reading) for name, survey in pairs)
    prepared, shared = shared_filters(model, [a.cutout, b.cutout], count=filters)
    title = f"Hamming distance {hamming(a.code, b.code).item()} of {model.layout.bits}"
    if a.likely_class and b.likely_class:
        title = printable(f"{title}; likely classes {a.likely_class} and {b.likely_class}")
    save_explanation(output, title=title, names=[a.name, b.name], sources=prepared, shared=shared)
    click.echo(f"{title}. Wrote {output}.")


def _source(db: Database, name: str, survey: str | None, reading: dict[str, Any]) -> _Source:
    """An id comes before a file, since ids are often the names of files.

    A stored source keeps its stored code, so that the distance is the one that a search gives.
    """
    stored = db.lookup([name], survey=survey, columns=["likely_class"])
    is_file = os.path.isfile(name) or is_image_name(name)  # noqa: PTH113 - Path raises on odd ids
    if is_file and not len(stored):
        cutout = read_cutout(name, **reading)
        encoded = db.model.encode([cutout])
        for reason in encoded.rejected.values():
            raise RejectedSourceError(f"{name} cannot be described: {reason}. Choose another.")
        likely = encoded.columns.get("likely_class", [None])[0]
        return _Source(Path(name).name, cutout, encoded.codes, likely)
    cutout, is_thumbnail = recut(db, name, survey=survey)
    if is_thumbnail:
        say(f"{name}: its image has moved or changed, so this is from its thumbnail, and rough.")
    code = db.codes([name], survey=survey)[0]
    shown = f"{name} (thumbnail)" if is_thumbnail else name
    return _Source(shown, cutout, code, stored["likely_class"][0].as_py())
