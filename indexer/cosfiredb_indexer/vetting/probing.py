"""Look at a map's pixels where a catalogue says that its sources are."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.images.reading import SkyImage
from cosfiredb_indexer.vetting.pixels import has_data, level_and_noise, ranked_sample
from cosfiredb_indexer.vetting.traits import MapTraits

Reals = NDArray[np.float64]

PROBED_ROWS = 24
SOURCE_SNR = 5.0
_TRIED_ROWS = 8 * PROBED_ROWS  # many of a cone's rows may lie on a map's blank rim
_MAX_RADIUS_PX = 100
_MAX_SNR = 1e4
_SIGNS_PX = 17


class CatalogueRows(NamedTuple):
    """Catalogue rows, brightest first, with NaN for what is not given."""

    ra: Reals
    dec: Reals
    flux_mjy: Reals
    peak_mjy: Reals
    size_arcsec: Reals

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(
            *(
                table[name].cast(pa.float64()).to_numpy()
                if name in table.column_names
                else np.full(len(table), np.nan)
                for name in cls._fields
            )
        )

    @classmethod
    def at(cls, ra: Reals, dec: Reals) -> Self:
        unknown = np.full(len(ra), np.nan)
        return cls(ra, dec, unknown, unknown, unknown)


@dataclass(frozen=True)
class Probe:
    """What a map holds at each row that has data. Brightness is in the map's unit.

    Attributes
    ----------
    rows
        The rows' places in the sample.
    peak, trough
        How far the extremes near a row lie above and below the background around it.
    claimed
        The peak that the catalogue implies, or NaN.
    area
        Square arcseconds near the row that are above half of its peak.
    signs
        Which pixels in a corner of each row's window are above the background. Two maps with the
        same noise agree on them, whatever their scales.
    """

    rows: NDArray[np.intp]
    peak: Reals
    trough: Reals
    noise: Reals
    claimed: Reals
    area: Reals
    signs: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: NDArray[np.intp]) -> "Probe":
        return Probe(**{name: values[places] for name, values in vars(self).items()})

    @property
    def snr(self) -> Reals:
        return self.peak / self.noise

    @property
    def is_negative(self) -> NDArray[np.bool_]:
        return (self.trough >= SOURCE_SNR * self.noise) & (self.trough > 1.5 * self.peak)

    @property
    def is_source(self) -> NDArray[np.bool_]:
        return (self.snr >= SOURCE_SNR) & ~self.is_negative


def probe(
    image: SkyImage, traits: MapTraits, rows: CatalogueRows, *, reach_beams: float = 1.5
) -> Probe:
    """Measure the first rows that lie on data, within `reach_beams` or half of their size."""
    pixel_arcsec, beam_px = image.pixel_arcsec or 1.0, traits.beam_px
    x, y = image.to_pixels(rows.ra, rows.dec)
    radii = np.fmax(reach_beams * beam_px, rows.size_arcsec / pixel_arcsec / 2)
    radii = np.ceil(np.minimum(radii, _MAX_RADIUS_PX))
    places, measured, signs = [], [], []
    for place in np.flatnonzero(image.contains(x, y))[:_TRIED_ROWS]:
        radius = int(radii[place])
        rim = int(min(max(4 * beam_px, radius / 2, 16), _MAX_RADIUS_PX))
        window = image.cut(x[place], y[place], 2 * (radius + rim) + 1).pixels
        near = window[rim:-rim, rim:-rim]
        if not has_data(near):
            continue
        level, noise = level_and_noise(ranked_sample(window)) if traits.noise else (0.0, 0.0)
        peak = float(np.fmax.reduce(near, None)) - level
        trough = level - float(np.fmin.reduce(near, None))
        noise = max(noise, max(peak, trough, traits.peak / 100, 1e-30) / _MAX_SNR)
        area = np.count_nonzero(near > level + peak / 2) * pixel_arcsec**2
        places.append(place)
        measured.append((peak, trough, noise, area))
        signs.append(window[:_SIGNS_PX, :_SIGNS_PX].ravel() > level)
        if len(places) == PROBED_ROWS:
            break
    at = np.array(places, np.intp)
    peaks, troughs, noises, areas = np.array(measured, float).reshape(-1, 4).T
    claimed = _claimed_mjy(rows, beam_px * pixel_arcsec)[at] / (traits.mjy_per_unit or math.nan)
    return Probe(at, peaks, troughs, noises, claimed, areas, np.array(signs, bool))


def _claimed_mjy(rows: CatalogueRows, beam_arcsec: float) -> Reals:
    """Return each row's peak, or else its flux spread evenly over its size."""
    beams = np.fmax(1, (rows.size_arcsec / beam_arcsec) ** 2)
    return np.where(np.isfinite(rows.peak_mjy), rows.peak_mjy, rows.flux_mjy / beams)
