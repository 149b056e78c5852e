"""The options that say how to read catalogues and images, for every verb that reads them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import click

from cosfiredb.errors import InputError, QueryError
from cosfiredb_indexer.catalogues.options import DECIMAL_MARKS, FRAMES, CatalogueOptions

Command = Callable[..., Any]

_COLUMNS = {
    "id": "each source's id ('none' makes ids from positions)",
    "ra": "right ascension, or galactic longitude",
    "dec": "declination, or galactic latitude",
    "flux": "total flux",
    "peak": "peak brightness",
    "size": "the major axis",
    "path": "each source's cutout file",
    "label": "each source's class",
}
_UNITS = {
    "ra": "a right ascension that is one number: deg, hour or rad",
    "flux": "the flux column: Jy, mJy or uJy",
    "peak": "the peak column, if it is not that of the flux",
    "size": "the size column: arcsec, arcmin or deg",
}


def catalogue_options(command: Command) -> Command:
    """Add the options that name columns and units. They arrive as one argument, `options`."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **given: Any) -> Any:
        ours = {field.name: given.pop(field.name) for field in dataclasses.fields(CatalogueOptions)}
        try:
            options = CatalogueOptions(**ours)
        except InputError as error:
            raise click.UsageError(str(error)) from error
        return command(*arguments, options=options, **given)

    decorators = [
        *(
            click.option(f"--{role}-column", metavar="NAME", help=f"The column with {what}.")
            for role, what in _COLUMNS.items()
        ),
        *(
            click.option(f"--{role}-unit", metavar="UNIT", help=f"The unit of {what}.")
            for role, what in _UNITS.items()
        ),
        click.option(
            "--frame",
            type=click.Choice(FRAMES, case_sensitive=False),
            help="The frame of the catalogue's positions.",
        ),
        click.option(
            "--decimal",
            type=click.Choice(list(DECIMAL_MARKS), case_sensitive=False),
            help="The decimal mark of a text catalogue.",
        ),
        click.option(
            "--table",
            metavar="NAME|N",
            help="Which of the catalogue file's tables to read, by name or counted from 1.",
        ),
    ]
    decorated: Command = gathered
    for decorator in reversed(decorators):
        decorated = decorator(decorated)
    return decorated


def _beam_arcsec(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from cosfiredb.sky import parse_angle

    try:
        arcsec = float(text)
    except ValueError:
        try:
            arcsec = parse_angle(text) * 3600
        except QueryError as error:
            raise click.BadParameter(str(error)) from error
    if not 0 < arcsec < math.inf:
        raise click.BadParameter(f"{text!r} is no beam. Give its width, such as 6 or 0.5arcmin.")
    return arcsec


def image_options(command: Command) -> Command:
    """Add --plane and --beam. They arrive as `plane` and `beam_arcsec`."""
    beam = click.option(
        "--beam",
        "beam_arcsec",
        callback=_beam_arcsec,
        metavar="ARCSEC",
        help="The beam's FWHM, in place of what the images' headers say.",
    )
    plane = click.option(
        "--plane",
        type=click.IntRange(min=0),
        metavar="N",
        help="Which plane of a cube to use, counted from 0.",
    )
    return plane(beam(command))


def query_image_options(command: Command) -> Command:
    """Add `image_options`, --beam-px and --extension, for a command that asks about an image."""
    beam_px = click.option(
        "--beam-px", type=float, metavar="PIXELS", help="The beam's FWHM in pixels, for a picture."
    )
    extension = click.option(
        "--extension",
        type=click.IntRange(0),
        metavar="N",
        help="The HDU to read, in a file of several images.",
    )
    return image_options(beam_px(extension(command)))
