"""Why two sources are alike: the COSFIRE filters that both answer to."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

import cosfiredb
from cosfiredb.codes import Codes, hamming
from cosfiredb.database import Database
from cosfiredb.encoders.cosfire.shared_filters import shared_filters
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.opening import ImageSource
from cosfiredb.images.reading import is_image_name, read_cutout
from cosfiredb.originals.finding import Folders
from cosfiredb.results.explanation import draw_explanation, save_figure
from cosfiredb.results.text import printable
from cosfiredb_indexer.arguments import (
    OptionError,
    PathLike,
    Range,
    as_list,
    as_path,
    log_nothing,
    output_path,
)
from cosfiredb_indexer.ingest.recutting import recut

__all__ = ["Explanation", "explain"]


class Explanation(NamedTuple):
    """Two sources compared.

    Attributes
    ----------
    distance
        The Hamming distance of their codes, in bits. For stored sources it is that of a search.
    title
        The distance and the likely classes, as a line of text.
    figure
        A row for each source, and a column for each filter that they share.
    """

    distance: int
    title: str
    figure: Figure


class _ComparedSource(NamedTuple):
    name: str
    cutout: Cutout
    code: Codes
    likely_class: str | None


def explain(
    db: Database | PathLike,
    a: ImageSource,
    b: ImageSource,
    *,
    output: PathLike | None = None,
    filters: int = 4,
    survey: str | Sequence[str] | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    beam_px: float | None = None,
    extension: int | None = None,
    images: Folders = None,
    files: bool = True,
    log: Callable[[str], None] = log_nothing,
) -> Explanation:
    """Draw the COSFIRE filters that two sources share, on both of them.

    Parameters
    ----------
    db
        A database, open or by its path. Its model must be of the default recipe.
    a, b
        Each is an id in the database or, failing that, an image as `read_cutout` takes it.
    output
        A .png, .pdf or .svg file to save the figure in.
    filters
        How many to draw, from 1 to 10.
    survey
        The survey that holds the ids, or a pair: that of ``a`` and that of ``b``.
    plane, extension, beam_arcsec, beam_px
        For images: the plane of a cube, the HDU, and the beam's FWHM in place of the header's.
    images
        A folder, or several, in which to look for images that have moved.
    files
        Whether a name that is no id may name a file. A server passes False.
    log
        Told if a source's image has gone, so that it is drawn roughly from its thumbnail.

    Returns
    -------
    Explanation

    Raises
    ------
    NotFoundError
        If a name is neither an id nor an image file.
    InputError
        If an argument is wrong, or a source has no pixels to describe.
    ModelError
        If the model is of another recipe.

    Examples
    --------
    >>> from cosfiredb_indexer.ingest import ingest
    >>> from cosfiredb_indexer.simulation import write_field
    >>> mosaic, catalogue = write_field("doubles", 2, mix={"FRII": 1}, density_per_deg2=100)
    >>> _ = ingest("doubles.db", mosaic, catalogue=catalogue, group=False, workers=1)
    >>> with cosfiredb.open("doubles.db") as db:
    ...     a, b = db.select()["id"]
    ...     explanation = explain(db, a, b, filters=2, output="why.png")
    ...     print(explanation.distance == db.search(id=a)["distance"][0])
    True
    """
    filters, surveys = Range(1, 10).check("filters", filters), as_list(survey) or [None]
    if surveys[2:]:
        raise OptionError("Name one survey, or two: that of A and then that of B.")
    with nullcontext(db) if isinstance(db, Database) else cosfiredb.open(as_path("db", db)) as db:
        if output and db.path.resolve() in output_path("output", output, [a, b]).resolve().parents:
            raise OptionError("`output` is inside the database's folder. Write somewhere else.")
        model, reading = db.model, {"plane": plane, "beam_arcsec": beam_arcsec}
        reading |= {"extension": extension, "beam_px": beam_px}
        first = _source(db, a, surveys[0], reading, images, files, log)
        second = _source(db, b, surveys[-1], reading, images, files, log)
    prepared, shared = shared_filters(model, [first.cutout, second.cutout], count=filters)
    distance = int(hamming(first.code, second.code).item())
    title = f"Hamming distance {distance} of {model.layout.bits}"
    if first.likely_class and second.likely_class:
        title = printable(f"{title}; likely classes {first.likely_class} and {second.likely_class}")
    members = [first.cutout.members, second.cutout.members]
    figure = draw_explanation(title, [first.name, second.name], prepared, members, shared)
    if output:
        save_figure(figure, output)
    return Explanation(distance, title, figure)


def _source(
    db: Database,
    given: ImageSource,
    survey: str | None,
    reading: dict[str, Any],
    images: Folders,
    files: bool,
    log: Callable[[str], None],
) -> _ComparedSource:
    """Look for an id before a file, since ids are often the names of files."""
    is_name = isinstance(given, str | os.PathLike)
    name = str(given) if is_name else "the image"
    stored = db.lookup([name], survey=survey, columns=["likely_class"])
    # Path would raise on odd ids.
    is_file = files and (os.path.isfile(name) or is_image_name(name))  # noqa: PTH113
    if not is_name or (is_file and not len(stored)):
        cutout = read_cutout(given, **reading)
        encoded = db.model.encode([cutout])
        for reason in encoded.rejected.values():
            raise RejectedSourceError(f"{name} cannot be described: {reason}. Choose another.")
        likely = encoded.columns.get("likely_class", [None])[0]
        return _ComparedSource(Path(name).name, cutout, encoded.codes, likely)
    cutout, is_thumbnail = recut(db, name, survey=survey, images=images)
    if is_thumbnail:
        log(
            f"{name}: its image has moved or changed, so this is from its thumbnail, and rough. "
            "Name the image's folder with --images."
        )
    code = db.codes([name], survey=survey)[0]
    shown = f"{name} (thumbnail)" if is_thumbnail else name
    return _ComparedSource(shown, cutout, code, stored["likely_class"][0].as_py())
