"""The memory that each process needs for a very large mosaic and catalogue.

    python -m benchmarks.large_mosaic [--side-px N] [--rows N] [--on-mosaic N]

The mosaic is one simulated field, as crowded as LoTSS, tiled to the full size. Its sources are the
first rows of the catalogue, and the others are scattered over the southern sky, as in a survey's
catalogue. `--on-mosaic` moves more of them onto the mosaic. The full size needs 3 GB of disk.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import cosfiredb
from benchmarks.support.common import print_table, verdict
from benchmarks.support.ingestion import run_command
from cosfiredb_indexer.simulation import simulate_field

_TILE_SOURCES = 1000
_TARGET_BYTES = 2e9


def write_inputs(folder: Path, side_px: int, rows: int, on_mosaic: int) -> int:
    """Write mosaic.fits and catalogue.fits, and return how many rows lie on the mosaic."""
    tile = simulate_field(_TILE_SOURCES)
    tile_px = len(tile.image)
    across = -(-side_px // tile_px)
    header = fits.PrimaryHDU(tile.image, tile.header).header
    for axis in "12":
        header[f"NAXIS{axis}"], header[f"CRPIX{axis}"] = side_px, (side_px + 1) / 2
    band = np.tile(tile.image, across)[:, :side_px].astype(">f4")
    with fits.StreamingHDU(str(folder / "mosaic.fits"), header) as stream:
        for start in range(0, side_px, tile_px):
            stream.write(band[: side_px - start])

    own = np.array(WCS(tile.header).all_world2pix(tile.catalogue["RA"], tile.catalogue["DEC"], 0))
    corners = tile_px * np.indices((across, across)).reshape(2, -1, 1)
    x, y = (corners + own[:, None, :]).reshape(2, -1)
    like = np.flatnonzero(np.maximum(x, y) < side_px - 1)[:rows]
    rng = np.random.default_rng(0)
    more = rng.uniform(0, side_px - 1, (2, max(0, min(on_mosaic, rows) - len(like))))
    ra, dec = WCS(header).all_pix2world(*np.hstack([[x[like], y[like]], more]), 0)
    far = rows - len(ra)

    table = Table(tile.catalogue[np.append(like, np.arange(rows - len(like))) % _TILE_SOURCES])
    table["Source_Name"] = np.strings.add(b"SIM", np.arange(rows).astype("S9"))
    table["RA"][:] = np.append(ra, rng.uniform(0, 360, far))
    table["DEC"][:] = np.append(dec, -np.degrees(np.arcsin(rng.uniform(0, 1, far))))
    table[rng.permutation(rows)].write(folder / "catalogue.fits")
    return len(ra)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side-px", type=int, default=20_000)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--on-mosaic", type=int, default=0, help="at least this many rows")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_inputs(folder, arguments.side_px, arguments.rows, arguments.on_mosaic)
        inputs = (folder / "mosaic.fits", "--catalogue", folder / "catalogue.fits")
        run = run_command("ingest", folder / "db", *inputs, "--workers", arguments.workers)
        with cosfiredb.open(folder / "db") as db:
            stored = len(db)
    peaks = {"the coordinator": run.own_peak_bytes, "a worker": run.worker_peak_bytes}
    print_table(
        f"A {arguments.side_px:,}-pixel mosaic, {arguments.rows:,} rows: {run.seconds:.0f} s",
        ["Measure", "Figure", "Target", ""],
        [
            ["Sources stored", f"{stored:,}", f"{expected:,}", verdict(stored == expected)],
            *(
                [
                    f"Peak private memory of {who}",
                    f"{size / 1e6:,.0f} MB",
                    "under 2,000 MB",
                    verdict(size < _TARGET_BYTES),
                ]
                for who, size in peaks.items()
            ),
        ],
    )


if __name__ == "__main__":
    main()
