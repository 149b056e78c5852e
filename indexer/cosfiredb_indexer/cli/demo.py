"""cosfiredb demo"""

import hashlib
import io
import itertools
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

import cosfiredb
from cosfiredb.errors import CosfireError, InputError
from cosfiredb.results.files import replacing
from cosfiredb_indexer.cli.output import Output, say

if TYPE_CHECKING:
    from cosfiredb.database import Database
    from cosfiredb_indexer.simulation import Field

_SOURCES = 800
_MIX = {"Compact": 0.55, "FRI": 0.13, "FRII": 0.19, "Bent": 0.13}
_CENTRE_DEG = (180.0, 45.0)
_HITS = 6
_SHOWN = ("query", "rank", "id", "distance", "flux_mjy", "likely_class", "label")
_WARNING = "Simulated data: nothing here was observed."


@click.command("demo")
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(path_type=Path), default=Path("cosfiredb-demo")
)
def command(folder: Path) -> None:
    """Simulate a survey field, index it, search it and write a gallery, all offline.

    \b
    Example:
      cosfiredb demo        # writes to the folder cosfiredb-demo

    It overwrites nothing. Where a name is taken by another file, it uses a numbered one.
    """
    from cosfiredb_indexer.simulation import simulate_field

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from error

    say(f"1. Simulating a LOFAR-like field of {_SOURCES} sources. {_WARNING}")
    field = simulate_field(
        _SOURCES, seed=1, mix=_MIX, density_per_deg2=1000, centre_deg=_CENTRE_DEG, faintest_snr=10
    )
    mosaic, catalogue = _write_field(field, folder)
    say(f"   Mosaic {mosaic}, catalogue {catalogue}")

    say("2. Indexing it. The first run after installing also compiles the encoder.")
    path = _index(folder, mosaic, catalogue)

    say("3. Searching for sources like one bright example of each kind.")
    with cosfiredb.open(path) as db:
        queries = [_example(db, kind) for kind in ("Bent", "FRII", "FRI", "Compact")]
        hits = db.search(id=queries, k=_HITS, distinct_arcsec=60)
        gallery = hits.gallery(title="cosfiredb demo", notes=[_WARNING])
    Output(columns=_SHOWN).show(hits[hits["rank"] <= 3][_SHOWN])
    page = _keep(gallery.to_html().encode(), folder / "gallery.html")

    db_word, program = shlex.quote(str(path)), _program()
    by_id = f"{program} search {db_word} --id {queries[0]}"
    ra, dec = _CENTRE_DEG
    click.echo(
        f"\n{_WARNING} Open the gallery: {page.absolute().as_uri()}\n\n"
        "Try next:\n"
        f"  {by_id} -k 20 -o {shlex.quote(str(_free(folder / 'hits.html')))}\n"
        f'  {by_id} --where "flux_mjy > 20" --cone {ra:g} {dec:g} 20arcmin\n'
        f"  {program} anomalies {db_word} --top 10\n"
        f"  {program} info {db_word}"
    )


def _free(path: Path, is_ours: Callable[[Path], bool] = lambda _: False) -> Path:
    """Return the first of name, name-2, name-3... that is unused, or holds just what we want."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(
        one
        for one in itertools.chain([path], numbered)
        if not (one.exists() or one.is_symlink()) or is_ours(one)
    )


def _keep(content: bytes, path: Path) -> Path:
    def is_same(one: Path) -> bool:
        try:
            return one.stat().st_size == len(content) and one.read_bytes() == content
        except OSError:
            return False

    path = _free(path, is_same)
    if not path.exists():
        with replacing(path) as file:
            file.write(content)
    return path


def _write_field(field: "Field", folder: Path) -> tuple[Path, Path]:
    from astropy.io import fits

    mosaic, catalogue = io.BytesIO(), io.BytesIO()
    fits.writeto(mosaic, field.image, field.header)
    field.catalogue.write(catalogue, format="fits")
    return (
        _keep(mosaic.getvalue(), folder / "simulated-mosaic.fits"),
        _keep(catalogue.getvalue(), folder / "simulated-catalogue.fits"),
    )


def _index(folder: Path, mosaic: Path, catalogue: Path) -> Path:
    from cosfiredb_indexer.cli.progress import progress_bars
    from cosfiredb_indexer.ingest import ingest

    mark = hashlib.sha256(catalogue.read_bytes()).hexdigest()

    def is_ours(one: Path) -> bool:
        try:
            with cosfiredb.open(one) as db:
                return db.get_state("demo") == mark and db.surveys.keys() <= {"simulated"}
        except CosfireError:
            return False

    path = _free(folder / "demo.db", is_ours)
    if not path.exists():
        with cosfiredb.create(path) as db:
            db.put_state("demo", mark)
    with progress_bars() as report:
        # Starting workers would take longer than encoding so few sources.
        summary = ingest(
            path, [mosaic], catalogue=catalogue, survey="simulated", workers=1, report=report
        )
    if summary.failed:
        raise InputError(next(iter(summary.failed.values())))
    say(f"   {path}: {summary.lines()[0]}")
    return path


def _example(db: "Database", kind: str) -> str:
    """Return the id of the brightest source of a kind that is large enough to show its shape."""
    size = "size_arcsec < 8" if kind == "Compact" else "size_arcsec > 35"
    sources = db.select(where=f"label = '{kind}' and {size}", columns=["id", "peak_mjy"])
    return str(sources["id"][sources["peak_mjy"].argmax()])


def _program() -> str:
    """Return how to call this program again, also from an environment that is not activated."""
    script = Path(sys.argv[0])
    if script.name == "__main__.py":
        return f"{shlex.quote(sys.executable)} -m cosfiredb_indexer"
    is_hidden = script.name == "cosfiredb" and shutil.which("cosfiredb") is None
    return shlex.quote(sys.argv[0]) if is_hidden else "cosfiredb"
