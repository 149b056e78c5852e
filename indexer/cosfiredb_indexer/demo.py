"""A first database, made offline from a simulated field."""

import hashlib
import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from astropy.io import fits

import cosfiredb
from cosfiredb.database import Database
from cosfiredb.errors import CosfireError, InputError
from cosfiredb.progress import Report
from cosfiredb.results.files import replacing
from cosfiredb.results.table import Results
from cosfiredb_indexer.arguments import PathLike, as_path, log_nothing
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import Field, simulate_field

__all__ = ["Demo", "demo"]

_SOURCES = 800
_MIX = {"Compact": 0.55, "FRI": 0.13, "FRII": 0.19, "Bent": 0.13}
CENTRE_DEG = (180.0, 45.0)
_HITS = 6
WARNING = "Simulated data: nothing here was observed."


class Demo(NamedTuple):
    """What the demo made: its database, its HTML gallery, and the hits that the gallery shows."""

    db_path: Path
    gallery: Path
    hits: Results


def demo(
    folder: PathLike = "cosfiredb-demo",
    *,
    report: Report | None = None,
    log: Callable[[str], None] = log_nothing,
) -> Demo:
    """Simulate a field of 800 sources, index it, search it and write a gallery, all offline.

    It overwrites nothing. A second run reuses its own files, and where another file has one of
    their names, it takes a numbered name.

    Parameters
    ----------
    folder
        Where the mosaic, the catalogue, the database and the gallery go. It is made if need be.
    report, log
        Called with (stage, done, total), and with each line that tells of a step.

    Returns
    -------
    Demo

    Raises
    ------
    InputError
        If the folder cannot be written to.

    Examples
    --------
    >>> made = demo()
    >>> with cosfiredb.open(made.db_path) as db:
    ...     len(db)
    800
    """
    folder = as_path("folder", folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from error

    log(f"1. Simulating a LOFAR-like field of {_SOURCES} sources. {WARNING}")
    field = simulate_field(
        _SOURCES, seed=1, mix=_MIX, density_per_deg2=1000, centre_deg=CENTRE_DEG, faintest_snr=10
    )
    mosaic, catalogue = _write_field(field, folder)
    log(f"   Mosaic {mosaic}, catalogue {catalogue}")

    log("2. Indexing it. The first run after installing also compiles the encoder.")
    path = _database(folder, catalogue)
    # Starting workers would take longer than encoding so few sources.
    # The simulator lists whole galaxies.
    summary = ingest(
        path,
        [mosaic],
        catalogue=catalogue,
        survey="simulated",
        group=False,
        workers=1,
        report=report,
    )
    if summary.failed:
        raise InputError(next(iter(summary.failed.values())))
    log(f"   {path}: {summary.lines()[0]}")

    log("3. Searching for sources like one bright example of each kind.")
    with cosfiredb.open(path) as db:
        queries = [_example(db, kind) for kind in ("Bent", "FRII", "FRI", "Compact")]
        hits = db.search(id=queries, k=_HITS, distinct_arcsec=60)
        gallery = hits.gallery(title="cosfiredb demo", notes=[WARNING])
    return Demo(path, _keep(gallery.to_html().encode(), folder / "gallery.html"), hits)


def free_path(path: Path, is_ours: Callable[[Path], bool] = lambda _: False) -> Path:
    """Return the first of name, name-2, name-3... that is unused, or that ``is_ours`` accepts."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(
        candidate
        for candidate in itertools.chain([path], numbered)
        if not (candidate.exists() or candidate.is_symlink()) or is_ours(candidate)
    )


def _keep(content: bytes, path: Path) -> Path:
    """Write the content under a free name, unless an earlier run did. Return its path."""

    def is_same(candidate: Path) -> bool:
        try:
            return candidate.stat().st_size == len(content) and candidate.read_bytes() == content
        except OSError:
            return False

    path = free_path(path, is_same)
    if not path.exists():
        with replacing(path) as file:
            file.write(content)
    return path


def _write_field(field: Field, folder: Path) -> tuple[Path, Path]:
    mosaic, catalogue = io.BytesIO(), io.BytesIO()
    fits.writeto(mosaic, field.image, field.header)
    field.catalogue.write(catalogue, format="fits")
    return (
        _keep(mosaic.getvalue(), folder / "simulated-mosaic.fits"),
        _keep(catalogue.getvalue(), folder / "simulated-catalogue.fits"),
    )


def _database(folder: Path, catalogue: Path) -> Path:
    """Return the database that an earlier demo made of this catalogue, or else a new one."""
    mark = hashlib.sha256(catalogue.read_bytes()).hexdigest()

    def is_ours(candidate: Path) -> bool:
        try:
            with cosfiredb.open(candidate) as db:
                return db.get_state("demo") == mark and db.surveys.keys() <= {"simulated"}
        except CosfireError:
            return False

    path = free_path(folder / "demo.db", is_ours)
    if not path.exists():
        with cosfiredb.create(path) as db:
            db.put_state("demo", mark)
    return path


def _example(db: Database, kind: str) -> str:
    """Return the id of the brightest source of a kind that is large enough to show its shape."""
    size = "size_arcsec < 8" if kind == "Compact" else "size_arcsec > 35"
    sources = db.select(where=f"label = '{kind}' and {size}", columns=["id", "peak_mjy"])
    return str(sources["id"][sources["peak_mjy"].argmax()])
