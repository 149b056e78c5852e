"""Whether exported cutouts hold their mosaic's pixels, and find their own records first.

python -m benchmarks.cutouts
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

import cosfiredb
from benchmarks.support.common import DATA, print_table
from benchmarks.support.datasets import LOTSS_CATALOGUE, lotss_mosaics
from cosfiredb_indexer.ingest import ingest


def has_same_sky(path: Path, mosaics: list[tuple[WCS, np.ndarray]]) -> bool:
    """Say, by astropy alone, whether every pixel is one mosaic's own at the same position."""
    pixels, header = fits.getdata(path, header=True)
    y, x = np.nonzero(np.isfinite(pixels))
    sky = WCS(header).pixel_to_world_values(x, y)
    for wcs, mosaic in mosaics:
        there = np.array(wcs.world_to_pixel_values(*sky))
        if np.allclose(there, np.rint(there), rtol=0, atol=1e-3):
            column, row = np.rint(there).astype(int)
            return np.array_equal(pixels[y, x], mosaic[row, column])
    return False


def measure(mosaics: list[Path], catalogue: Path, folder: Path) -> list[str]:
    ingest(folder / "db", mosaics, catalogue=catalogue, workers=1)
    skies = [
        (WCS(fits.getheader(path)).celestial, fits.getdata(path).squeeze()) for path in mosaics
    ]
    with cosfiredb.open(folder / "db") as db:
        galaxies = sorted(set(db.select()["object_id"]))
        paths = db.cutouts(galaxies).save(folder / "cutouts")
        hits = db.search(image=paths, k=1)
        for path in paths:  # Without this card, a search sees only the pixels.
            fits.delval(path, "CREATOR")
        unaided = db.search(image=paths, k=1)
    is_same = [has_same_sky(path, skies) for path in paths]
    shares = is_same, hits["object_id"] == galaxies, unaided["object_id"] == galaxies
    return [str(len(paths)), *(f"{np.mean(own):.3f}" for own in shares)]


def main() -> None:
    tiles = DATA / "first-tiles"
    surveys = {
        "LoTSS": (list(lotss_mosaics()), LOTSS_CATALOGUE),
        "first-tiles": ([tiles / "mosaic.fits"], tiles / "pybdsf.srl.fits"),
    }
    rows = []
    for name, inputs in surveys.items():
        with TemporaryDirectory() as folder:
            rows.append([name, *measure(*inputs, Path(folder))])
    print_table(
        "Cutouts",
        [
            "Survey",
            "Galaxies",
            "The mosaic's own pixels",
            "Finds its record first",
            "By its pixels alone",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
