"""How well sources are found and grouped into galaxies. docs/galaxies.md defines each row.

python -m benchmarks.galaxies
python -m benchmarks.galaxies --model mine.model --only zoo
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa
from astropy.io import fits
from numpy.typing import NDArray
from pyarrow import csv

import cosfiredb
from benchmarks.support.common import DATA, print_table, verdict
from benchmarks.support.datasets import LOTSS_CATALOGUE, lotss_mosaics
from benchmarks.support.ingestion import run_command
from cosfiredb.database import Database
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.galaxies.components import Components
from cosfiredb.galaxies.finding import find_sources
from cosfiredb.galaxies.grouping import group_components
from cosfiredb.images.reading import SkyImage, open_image
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.datasets.zoo import BEAM_ARCSEC, UNKNOWN, ZooField, read_zoo
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import beam_noise, simulate_field
from cosfiredb_indexer.simulation.canvas import Canvas
from cosfiredb_indexer.training.grouping.scenes import zoo_rows

TILES = DATA / "first-tiles"
LOTSS_PER_DEG2 = 790
# A row this near a host of first-tiles is taken to be a piece of its galaxy.
PIECE_ARCSEC = 45
_PYBDSF_COLUMNS = ("RA", "DEC", "Total_flux", "Maj", "Min", "PA")
_PYBDSF = (
    "import bdsf, sys; bdsf.process_image(sys.argv[1], ncores=1, frequency=1.4e9).write_catalog()"
)

Labels = NDArray[np.intp]


class Figure(NamedTuple):
    """A measured value, and the bound that it should reach or stay under."""

    measure: str
    value: float | np.number[Any]
    at_least: float | None = None
    at_most: float | None = None


class Survey(NamedTuple):
    """A map with its catalogue's rows, and each row's peak over the noise."""

    image: SkyImage
    rows: Components
    snr: NDArray[np.float64]


def read_survey(image_path: Path, catalogue_path: Path, arcsec_per_unit: float) -> Survey:
    """Read the rows of a PyBDSF list that lie on a map."""
    image, table = open_image(image_path), fits.getdata(catalogue_path)
    table = table[image.contains(*image.to_pixels(table["RA"], table["DEC"]))]
    axes = arcsec_per_unit * table["Maj"], arcsec_per_unit * table["Min"]
    rows = Components(table["RA"], table["DEC"], table["Total_flux"], *axes, table["PA"])
    return Survey(image, rows, table["Peak_flux"] / table["Isl_rms"])


def first_tiles() -> Survey:
    return read_survey(TILES / "mosaic.fits", TILES / "pybdsf.srl.fits", 3600)


def lotss_pieces() -> list[Survey]:
    return [read_survey(path, LOTSS_CATALOGUE, 1) for path in lotss_mosaics()]


def draw(canvas: Canvas, rows: NDArray[np.float64], seed: int) -> tuple[SkyImage, Components]:
    """Draw rows of ``Canvas.add_gaussian`` on unit noise. Their listed sizes include the beam."""
    for row in rows:
        canvas.add_gaussian(row, 0)
    side, rng = len(canvas.pixels), np.random.default_rng(seed)
    image = canvas.observe(canvas.pixels + beam_noise((side, side), canvas.beam_px, rng))
    assert image.projection is not None
    x, y, flux, major, minor, angle = rows.T
    major, minor = np.hypot([major, minor], canvas.beam_px) * canvas.pixel_arcsec
    return image, Components(*image.projection.to_sky(x, y), flux, major, minor, angle)


def draw_zoo(fields: Sequence[ZooField], across: int) -> tuple[SkyImage, Components]:
    """Draw fields in squares of 7′, so many to a row."""
    tile = 234
    canvas = Canvas(across * tile, beam_px=3.0, beam_arcsec=BEAM_ARCSEC)
    rows = [zoo_rows(field, canvas.pixel_arcsec) for field in fields]
    for number, own in enumerate(rows):
        own[:, :2] += (np.array(divmod(number, across)) + 0.5) * tile
    return draw(canvas, np.concatenate(rows), seed=len(rows[0]))


def draw_points(count: int = 4000, seed: int = 0) -> tuple[SkyImage, Components]:
    """Scatter points at LoTSS's density, with the brightnesses of its catalogue."""
    rng, table = np.random.default_rng(seed), fits.getdata(LOTSS_CATALOGUE)
    side = round(np.sqrt(count / LOTSS_PER_DEG2) * 3600 / 1.5)
    rows = np.zeros((count, 6))
    rows[:, :2] = rng.uniform(0, side - 1, (count, 2))
    rows[:, 2] = rng.choice(table["Peak_flux"] / table["Isl_rms"], count)
    return draw(Canvas(side, beam_px=4.0, beam_arcsec=6.0), rows, seed)


def whole_galaxies(field: ZooField, labels: Labels) -> list[bool]:
    """Say of each galaxy whether its components form one group, with no other galaxy's in it."""
    truth, labels = field.galaxies[field.galaxies != UNKNOWN], labels[field.galaxies != UNKNOWN]
    return [
        np.array_equal(labels == labels[first], truth == truth[first])
        for first in np.unique(truth, return_index=True)[1]
    ]


def _group(model: Model, image: SkyImage, rows: Components) -> Labels:
    if model.encoder.grouper is None:
        return np.arange(len(rows))
    return group_components(rows, image, model.encoder.grouper)


@contextmanager
def _ingested(model: Model, images: object, catalogue: Path) -> Iterator[Database]:
    with TemporaryDirectory() as folder:
        ingest(Path(folder, "db"), images, catalogue=catalogue, model=model, workers=1)
        with cosfiredb.open(Path(folder, "db")) as db:
            yield db


def finding(model: Model) -> Iterator[Figure]:
    for name, surveys in {"first-tiles": [first_tiles()], "LoTSS": lotss_pieces()}.items():
        found: list[bool] = []
        real: list[bool] = []
        for image, rows, snr in surveys:
            table = pa.concat_tables(find_sources(image))
            apart = 3600 * separation_deg(
                rows.ra, rows.dec, np.c_[table["ra"]], np.c_[table["dec"]]
            )
            matches = apart < np.maximum(2 * (image.beam_arcsec or 0), rows.major_arcsec)
            found += np.any(matches, axis=0)[snr > 8].tolist()
            real += np.any(matches, axis=1).tolist()
        yield Figure(f"{name}: sources over 8σ that are found ({len(found)})", np.mean(found), 0.97)
        yield Figure(f"{name}: found sources that are listed ({len(real)})", np.mean(real), 0.95)


def zoo(model: Model) -> Iterator[Figure]:
    fields = [field for field in read_zoo(DATA / "rgz-groups/components.csv") if field.is_held_out]
    for way, across in {"an image each": 1, "side by side": 6}.items():
        whole = []
        for start in range(0, len(fields), across**2):
            some = fields[start : start + across**2]
            ends = np.cumsum([len(field.rows) for field in some])
            labels = np.split(_group(model, *draw_zoo(some, across)), ends[:-1])
            for field, own in zip(some, labels, strict=True):
                whole += whole_galaxies(field, own)
        yield Figure(f"rgz-groups, {way}: whole galaxies ({len(whole)})", np.mean(whole), 0.93)


def points(model: Model) -> Iterator[Figure]:
    image, rows = draw_points()
    _group(model, image, rows[:100])
    start = time.process_time()
    labels = _group(model, image, rows)
    seconds = time.process_time() - start
    merged = np.mean(np.bincount(labels)[labels] > 1)
    yield Figure(f"Points at LoTSS's density that are merged ({len(rows)})", merged, at_most=0.02)
    yield Figure("Milliseconds to group one of them", 1e3 * seconds / len(rows))


def wholes(model: Model) -> Iterator[Figure]:
    field = simulate_field(4000, seed=6)
    rows = Components(*(np.array(field.catalogue[name], float) for name in _PYBDSF_COLUMNS))
    with TemporaryDirectory() as folder, open_image(field.write(Path(folder))[0]) as image:
        labels = _group(model, image, rows)
    is_merged = (np.bincount(labels)[labels] > 1)[field.catalogue["label"] != "Compact"]
    measure = f"Resolved galaxies, listed whole, that gain a neighbour ({len(is_merged)})"
    yield Figure(measure, is_merged.mean())


def tiles(model: Model) -> Iterator[Figure]:
    hosts = csv.read_csv(TILES / "hosts.csv")
    with _ingested(model, TILES / "mosaic.fits", TILES / "pybdsf.srl.fits") as db:
        (rows,) = db.scan(columns=["id", "ra", "dec", "object_id"])
        ra, dec, galaxies = (rows[name].to_numpy() for name in ("ra", "dec", "object_id"))
        apart = 3600 * separation_deg(ra, dec, np.c_[hosts["ra"]], np.c_[hosts["dec"]])
        pieces = [set(galaxies[own <= max(PIECE_ARCSEC, own.min())]) for own in apart]
        firsts = [db.search(image=TILES / path, k=1) for path in hosts["path"].to_pylist()]
        tops = [db.search(id=name, k=3) for name in rows["id"].take(apart.argmin(1)).to_pylist()]
    is_first, has_piece = (
        np.array(
            [bool(own & set(hits["object_id"])) for own, hits in zip(pieces, lists, strict=True)]
        )
        for lists in (firsts, tops)
    )
    yield Figure("first-tiles: a galaxy's own cutout finds it first (144)", is_first.mean(), 0.95)
    yield Figure("The same, in the half not tuned on", is_first[len(is_first) // 2 :].mean(), 0.95)
    yield Figure("first-tiles: a piece of itself in the top three", has_piece.mean(), None, 0.05)
    is_whole = np.mean([len(own) == 1 for own in pieces])
    yield Figure(f"first-tiles: all rows within {PIECE_ARCSEC}″ of a host in one group", is_whole)


def lotss(model: Model) -> Iterator[Figure]:
    is_first = []
    with _ingested(model, lotss_mosaics(), LOTSS_CATALOGUE) as db:
        (rows,) = db.scan(columns=["ra", "dec", "object_id"])
        for image in map(open_image, lotss_mosaics()):
            x, y = image.to_pixels(rows["ra"], rows["dec"])
            for at in np.flatnonzero(image.contains(x, y)):
                hit = db.search(image=image.cut(x[at], y[at], 150), k=1)
                is_first.append(hit["object_id"][0] == rows["object_id"][at].as_py())
    measure = f"LoTSS cutouts that find their own galaxy first, of {len(is_first)}"
    yield Figure(measure, sum(is_first), 34)


def pybdsf(_model: Model) -> Iterator[Figure]:
    """Time both whole processes on one core. Ours also fills a database."""
    with TemporaryDirectory() as folder:
        mosaic = shutil.copy(TILES / "mosaic.fits", folder)  # PyBDSF writes its log beside it.
        options = mosaic, "--find-sources", "--workers", 1
        runs = [run_command("ingest", Path(folder, str(n)), *options) for n in range(3)]
        used = sum(os.times()[2:4])
        subprocess.run(
            [sys.executable, "-c", _PYBDSF, mosaic], cwd=folder, check=True, capture_output=True
        )
        theirs, ours = sum(os.times()[2:4]) - used, np.median([run.cpu_seconds for run in runs])
    measure = f"--find-sources ({ours:.1f} s of CPU) against PyBDSF ({theirs:.0f} s)"
    yield Figure(measure, theirs / ours, 15)


MEASURES: dict[str, Callable[[Model], Iterator[Figure]]] = {
    measure.__name__: measure for measure in (finding, zoo, points, wholes, tiles, lotss, pybdsf)
}


def _row(figure: Figure) -> list[str]:
    measure, value, least, most = figure
    if least is not None:
        return [measure, f"{value:.3g}", f"≥ {least}", verdict(float(value) >= least)]
    if most is not None:
        return [measure, f"{value:.3g}", f"≤ {most}", verdict(float(value) <= most)]
    return [measure, f"{value:.3g}", "", ""]


@click.command(help=__doc__)
@click.option("--model", type=click.Path(path_type=Path), help="By default, the shipped one.")
@click.option("--only", type=click.Choice(list(MEASURES)), multiple=True)
def main(model: Path | None, only: tuple[str, ...]) -> None:
    figures = (figure for name in only or MEASURES for figure in MEASURES[name](load_model(model)))
    print_table("Galaxies", ["Measure", "Value", "Target", ""], map(_row, figures))


if __name__ == "__main__":
    main()
