"""Whether a catalogue's sources are on a map and, if not, the likely cause."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cosfiredb.images.reading import Footprint, SkyImage
from cosfiredb_indexer.vetting.maps import Map
from cosfiredb_indexer.vetting.mistakes import MISTAKES, Mistake
from cosfiredb_indexer.vetting.probing import CatalogueRows, Probe, Reals, probe

RowsOn = Callable[[Map], pa.Table]

_BRIGHT_SNR = 20.0  # so bright that a map at another frequency would show it too
_WIDE_BEAMS = 8.0  # a galaxy's position may lie between its lobes
_OF_PEAK, _OF_FLUX = 0.2, 0.02  # the least of what is listed that a source's peak should reach
_CHANCE = 0.01


def finds_sources(found: Probe) -> bool:
    """Whether a fair share of the brightest rows lie on emission."""
    return bool(found.is_source.sum() > 0.25 * len(found))


def negative_sources(found: Probe) -> str | None:
    """Say so if holes stand where many of the sources should, as in no map of total intensity."""
    holes, sources = int(found.is_negative.sum()), int(found.is_source.sum())
    if holes < max(1, min(2, len(found)), sources / 3, 0.15 * len(found)):
        return None
    return f"{holes} of the {len(found)} rows tried land on negative sources"


def bright_rows_on_noise(
    image: SkyImage, mosaic: Map, rows: CatalogueRows, found: Probe
) -> str | None:
    """Say so if rows that are listed far above the map's noise have no emission anywhere near."""
    noise = np.maximum(found.noise, mosaic.traits.noise or mosaic.traits.peak / 100)
    bright = found.take(np.flatnonzero(np.abs(found.claimed) >= _BRIGHT_SNR * noise))
    own = CatalogueRows(*(values[bright.rows] for values in rows))
    is_missing = ~bright.is_source & (bright.peak < _OF_PEAK * np.abs(bright.claimed))
    # A flux says less than a peak, since a diffuse source may have much and still be faint.
    least = max(2, (0.5 if np.isfinite(own.peak_mjy).all() else 0.75) * len(bright))
    if is_missing.sum() < least:
        return None
    own = CatalogueRows(*(values[is_missing] for values in own))
    wide = probe(image, mosaic.traits, own, reach_beams=_WIDE_BEAMS)
    share = np.where(np.isfinite(own.peak_mjy), _OF_PEAK, _OF_FLUX)[wide.rows]
    if (wide.is_source & (wide.peak >= share * np.abs(wide.claimed))).sum() >= 0.5 * len(wide):
        return None
    snr = np.median(np.abs(bright.claimed) / bright.noise)
    return (
        f"{is_missing.sum()} of {len(bright)} rows that are listed at about {snr:,.0f} times "
        "the noise land on noise"
    )


def far_fainter(rows: CatalogueRows, found: Probe) -> str | None:
    """Say so if the sources are there, but with a small part of their listed peaks."""
    listed = found.is_source & (found.claimed > 0) & np.isfinite(rows.peak_mjy[found.rows])
    if listed.sum() < 3:
        return None
    ratio = np.median(found.claimed[listed] / found.peak[listed])
    return (
        f"its sources are {ratio:,.0f} times fainter than listed" if ratio > 1 / _OF_PEAK else None
    )


def find_mistake(image: SkyImage, mosaic: Map, rows_on: RowsOn) -> Mistake | None:
    """Return the mistake whose mending puts more rows on sources than chance would."""
    cone = mosaic.footprint
    assert cone is not None
    for mistake in MISTAKES:
        ra, dec = map(float, mistake.make(np.array(cone.ra_deg), np.array(cone.dec_deg)))
        if not abs(dec) <= 90:
            continue
        rows = CatalogueRows.of(
            rows_on(replace(mosaic, footprint=Footprint(ra, dec, cone.radius_deg)))
        )
        if not len(rows.ra):
            continue
        ra_mended, dec_mended = mistake.mend(rows.ra, rows.dec)
        dec_mended = np.where(np.abs(dec_mended) <= 90, dec_mended, np.nan)
        found = probe(image, mosaic.traits, rows._replace(ra=ra_mended, dec=dec_mended))
        hits = int(found.is_source.sum())
        if hits and hits >= 0.6 * len(found):
            chance = _chance_of_a_source(image, mosaic, rows.size_arcsec[found.rows])
            if math.comb(len(found), hits) * chance**hits < _CHANCE:
                return mistake
    return None


def _chance_of_a_source(image: SkyImage, mosaic: Map, sizes_arcsec: Reals) -> float:
    """Return how often a row of such a size would land on a source if it were put anywhere."""
    assert image.projection is not None
    height, width = image.shape
    x, y = np.random.default_rng(0).uniform(0, [width - 1, height - 1], (100, 2)).T
    rows = CatalogueRows.at(*image.projection.to_sky(x, y))
    found = probe(image, mosaic.traits, rows._replace(size_arcsec=np.resize(sizes_arcsec, len(x))))
    return float((found.is_source.sum() + 1) / (len(found) + 2))
