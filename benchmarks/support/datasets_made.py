"""Queries made from the public sets: turned and restyled copies, and sources in new fields.

Each function is seeded, writes ordinary files into a folder, and returns their rows.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.stats import gaussian_fwhm_to_sigma, sigma_clipped_stats
from astropy.wcs import WCS, FITSFixedWarning
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage
from scipy.spatial.distance import pdist

from benchmarks.support.datasets import (
    Row,
    catalogue,
    lotss_mosaics,
    read_map,
    read_picture,
)

FIRST_PIXEL_ARCSEC, FIRST_BEAM_ARCSEC = 1.8, 5.4
LOTSS_PIXEL_ARCSEC, LOTSS_BEAM_ARCSEC = 1.5, 6.0
# The same 270" of sky as a FIRST cutout, so that the peers see a source at the size they know.
LOTSS_CUTOUT_PX = 180
EDGE_MARGIN_PX = 45
PEAK_SNR = (20, 200)
SOURCE_RADIUS_ARCSEC = 90
MIN_EXTENT_ARCSEC = 30

Map = NDArray[np.floating[Any]]


def turned_copies(folder: Path) -> list[Row]:
    """Mirror each non-compact test picture, turn it, and shift it up to 3 pixels on each axis."""
    rng = np.random.default_rng(0)
    rows: list[Row] = []
    for row in catalogue("first-galaxies", split="test"):
        if row["label"] == "Compact":
            continue
        path = folder / f"turned-{len(rows)}.png"
        mirrored = Image.fromarray(read_picture(row["path"])[:, ::-1])
        angle, (right, down) = rng.uniform(0, 360), rng.uniform(-3, 3, 2)
        mirrored.rotate(angle, Image.Resampling.BICUBIC, translate=(right, down)).save(path)
        rows.append(row | {"id": path.stem, "path": str(path)})
    return rows


def _zoomed(picture: Image.Image, zoom: float) -> Image.Image:
    """Resize the source, and keep the frame at least as large as it was."""
    side = round(zoom * picture.width)
    resized = picture.resize((side, side), Image.Resampling.BICUBIC)
    return ImageOps.expand(resized, max(picture.width - side, 0) // 2)


def _coloured(picture: Image.Image) -> Image.Image:
    colours = colormaps["inferno"](np.asarray(_zoomed(picture, 3)), bytes=True)[..., :3]
    return ImageOps.expand(Image.fromarray(colours), 40, "white")


RESTYLINGS: dict[str, Callable[[Image.Image], Image.Image]] = {
    **{f"at ×{zoom:g}": partial(_zoomed, zoom=zoom) for zoom in (0.6, 1.5, 2)},
    "enlarged four times": partial(_zoomed, zoom=4),
    "inverted": ImageOps.invert,
    "in colour with a white margin": _coloured,
}


def restyled_copies(folder: Path, paths: Sequence[str], name: str) -> list[Row]:
    """Save each picture in one of the `RESTYLINGS`."""
    rows = []
    for original in paths:
        path = folder / f"{name} {Path(original).stem}.png"
        RESTYLINGS[name](Image.fromarray(read_picture(original))).save(path, compress_level=1)
        rows.append({"path": str(path), "made_from": original})
    return rows


def placed_sources(folder: Path) -> list[Row]:
    """Add each extended first-fits source to a LoTSS mosaic, at a random place and brightness.

    ``original`` is the id of its clean self, and ``size_arcsec`` what a catalogue of whole
    sources would list: its largest angular size.
    """
    rng = np.random.default_rng(0)
    mosaics = _mosaics()
    room = np.array([np.subtract(pixels.shape, 2 * EDGE_MARGIN_PX) for pixels, _ in mosaics])
    noises = [sigma_clipped_stats(pixels, sigma=3)[2] for pixels, _ in mosaics]
    rows = []
    for row in catalogue("first-fits"):
        emission, extent_arcsec = _emission(read_map(row["path"]))
        if extent_arcsec < MIN_EXTENT_ARCSEC:
            continue
        source = _as_lotss_sees(emission)
        which = rng.choice(len(mosaics), p=room.prod(axis=1) / room.prod(axis=1).sum())
        y, x = EDGE_MARGIN_PX + rng.uniform(0, room[which])
        snr = np.exp(rng.uniform(*np.log(PEAK_SNR)))
        cutout = _cut(*mosaics[which], [x, y])
        cutout.data += source * (snr * noises[which] / source.max())
        path = folder / f"placed-{row['id']}.fits"
        _write(path, cutout)
        about = {"original": row["id"], "size_arcsec": f"{extent_arcsec:.1f}"}
        rows.append({"id": path.stem, "path": str(path), "made_from": row["path"]} | about)
    return rows


def _emission(pixels: Map) -> tuple[Map, float]:
    """Return a FIRST cutout's central emission without its noise, and its extent in arcsec.

    That is every 3σ island with a 5σ pixel near the centre, and a rim of one pixel.
    """
    _, level, noise = sigma_clipped_stats(pixels, sigma=3)
    signal = pixels - level
    y, x = np.indices(signal.shape) - (np.array(signal.shape)[:, None, None] - 1) / 2
    near = np.hypot(x, y) * FIRST_PIXEL_ARCSEC < SOURCE_RADIUS_ARCSEC
    islands = ndimage.binary_propagation(near & (signal > 5 * noise), mask=signal > 3 * noise)
    outline = np.argwhere(islands & ~ndimage.binary_erosion(islands))
    extent_px = pdist(outline).max(initial=0) if len(outline) else 0
    emission = np.where(ndimage.binary_dilation(islands), signal.clip(0), 0)
    return emission, float(extent_px * FIRST_PIXEL_ARCSEC)


def _as_lotss_sees(emission: Map) -> Map:
    widening_arcsec = np.sqrt(LOTSS_BEAM_ARCSEC**2 - FIRST_BEAM_ARCSEC**2)
    sigma_px = widening_arcsec * gaussian_fwhm_to_sigma / LOTSS_PIXEL_ARCSEC
    zoom = FIRST_PIXEL_ARCSEC / LOTSS_PIXEL_ARCSEC
    regridded = ndimage.zoom(emission, zoom, mode="grid-constant", grid_mode=True)
    seen: Map = ndimage.gaussian_filter(regridded, sigma_px)
    return seen


def _mosaics() -> list[tuple[Map, WCS]]:
    with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
        return [(read_map(path), WCS(fits.getheader(path)).celestial) for path in lotss_mosaics()]


def _cut(pixels: Map, wcs: WCS, centre: list[float]) -> Cutout2D:
    return Cutout2D(pixels, centre, LOTSS_CUTOUT_PX, wcs=wcs, mode="partial", copy=True)


def _write(path: Path, cutout: Cutout2D) -> None:
    header = cutout.wcs.to_header()
    header.update(BMAJ=LOTSS_BEAM_ARCSEC / 3600, BMIN=LOTSS_BEAM_ARCSEC / 3600, BUNIT="JY/BEAM")
    fits.writeto(path, cutout.data, header, overwrite=True)
