"""The public sets of docs/data.md, read without cosfiredb so that peers get the same pixels."""

import csv
from pathlib import Path

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray
from PIL import Image

from benchmarks.support.common import DATA

Row = dict[str, str]

LOTSS_CATALOGUE = DATA / "lotss" / "catalog_shimwell_reduced.srl.fits"


def _shuffled(table: Path) -> list[Row]:
    """Read a CSV file in a fixed random order, since rows sorted by class would bias ties.

    ``line`` is a row's place in the file.
    """
    if not table.exists():
        raise SystemExit(f"There is no {table}. Set COSFIREDB_DATA; see docs/data.md.")
    with table.open(newline="") as file:
        rows = [row | {"line": str(line)} for line, row in enumerate(csv.DictReader(file))]
    return [rows[place] for place in np.random.default_rng(0).permutation(len(rows))]


def catalogue(name: str, *, split: str | None = None) -> list[Row]:
    """Return the shuffled rows of a set that has a catalogue.csv, with full paths."""
    return [
        row | {"path": str(DATA / name / row["path"])}
        for row in _shuffled(DATA / name / "catalogue.csv")
        if split is None or row["split"] == split
    ]


def meerkat_interest() -> list[Row]:
    """Return the shuffled rows of meerkat-interest, each with the path of its picture."""
    folder = DATA / "meerkat-interest"
    paths = {path.stem: str(path) for path in (folder / "images").iterdir()}
    return [row | {"path": paths[row["id"]]} for row in _shuffled(folder / "scores.csv")]


def lotss_mosaics() -> list[Path]:
    return sorted((DATA / "lotss").glob("*mosaic.fits"))


def read_picture(path: str | Path) -> NDArray[np.uint8]:
    """Return a picture file's grey levels, row 0 at the top."""
    with Image.open(path) as picture:
        return np.asarray(picture.convert("L"))


def read_map(path: str | Path) -> NDArray[np.float32]:
    """Return a FITS file's one plane, row 0 at the bottom."""
    return np.asarray(fits.getdata(path), np.float32).squeeze()
