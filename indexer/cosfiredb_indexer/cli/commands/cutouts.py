"""cosfiredb cutouts"""

import os
from pathlib import Path

import click

from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.ingest import progress
from cosfiredb_indexer.cli.options.originals import images_option
from cosfiredb_indexer.cli.output import check_harmless, say

_SHEET_NAME = "cutouts-sheet.pdf"


@click.command("cutouts")
@databases_argument
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Where to write. It is made if need be.",
)
@click.option(
    "--size",
    metavar="ANGLE",
    help="Every cutout's side, in arcsec or like 3arcmin.  [default: sized to each galaxy]",
)
@images_option
@click.option("--survey", metavar="NAME", help="The survey of the ids, if several use them.")
@click.option(
    "--sheet",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help=f"The contact sheet, .pdf or .png.  [default: FOLDER/{_SHEET_NAME}]",
)
@click.option("--no-sheet", is_flag=True, help="Draw no contact sheet.")
def command(
    db: Databases,
    table: Path,
    folder: Path,
    size: str | None,
    images: tuple[Path, ...],
    survey: str | None,
    sheet: Path | None,
    no_sheet: bool,
) -> None:
    """Write a FITS cutout for each row of TABLE, from the original images, and a contact sheet.

    TABLE is any table with ids or positions, such as one that search wrote, or one id a line.

    \b
    Examples:
      cosfiredb cutouts lotss.db hits.csv -o cutouts/
      cosfiredb cutouts lotss.db bent.vot -o bent/ --size 3arcmin --sheet bent.png
      cosfiredb cutouts lotss.db ids.txt -o cutouts/ --images /archive/mosaics
    """
    from cosfiredb.originals.contact_sheet import check_sheet_path
    from cosfiredb.originals.cutouts import INDEX_NAME
    from cosfiredb_indexer.cli.source_table import read_sources_named

    if sheet and no_sheet:
        raise click.UsageError("Give --sheet or --no-sheet, not both.")
    sheet, size_arcsec = sheet or folder / _SHEET_NAME, _arcsec(size)
    check_sheet_path(sheet)
    check_harmless(sheet, "--sheet", db.paths, [os.fspath(table)])
    check_harmless(folder / INDEX_NAME, "-o", db.paths, [os.fspath(table)])
    with db.open() as database, progress() as report:
        named = read_sources_named(table, database, survey)
        cutouts = database.cutouts(
            named.ids, survey=named.surveys, size_arcsec=size_arcsec, images=images, missing_ok=True
        )
        cutouts.save(folder, report=report)
    say(f"Wrote {counted(len(cutouts), 'cutout')} to {folder}, listed in {INDEX_NAME}")
    if len(cutouts) and not no_sheet:
        shown = cutouts.save_sheet(sheet)
        say(f"Wrote a contact sheet{f' of the first {shown}' * (shown < len(cutouts))} to {sheet}")
    if lost := named.lost_rows:
        say(f"{table}: no source of {db} for {counted(len(lost), 'row')}, first row {lost[0]}.")
    if cutouts.missing:
        for line in cutouts.missing_lines():
            say(line)
        say(
            f"No cutout of {counted(len(cutouts.missing), 'source')}. "
            "If images have moved, name their new folder with --images."
        )
    if lost or cutouts.missing:
        raise SystemExit(1)


def _arcsec(size: str | None) -> float | None:
    from astropy import units

    try:
        angle = (
            None
            if size is None
            else units.Quantity(size.lower().replace('"', "arcsec").replace("'", "arcmin"))
        )
        return (
            None
            if angle is None
            else float(angle.to_value("arcsec") if angle.unit != "" else angle)
        )
    except (TypeError, ValueError):
        raise click.BadParameter(
            "give an angle, such as 90 or 3arcmin.", param_hint="--size"
        ) from None
