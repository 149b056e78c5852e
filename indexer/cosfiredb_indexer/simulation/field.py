"""A survey field: a FITS mosaic, and the catalogue that a source finder would make of it."""

import cmath
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.cutout import Pixels
from cosfiredb_indexer.arguments import Range, check_type
from cosfiredb_indexer.simulation.drawing import FWHM_SIGMAS, beam_noise, render
from cosfiredb_indexer.simulation.shapes import Cloud, Reals, make_cloud, typical_size_beams

if TYPE_CHECKING:
    from astropy.io.fits import Header
    from astropy.table import Table

DEFAULT_MIX: Mapping[str, float] = {"Compact": 0.88, "FRI": 0.04, "FRII": 0.055, "Bent": 0.025}
LOTSS_DENSITY_PER_DEG2 = 780.0
MAX_SIDE_PX = 65_536
ORIGIN = "cosfiredb simulator"

# Counts of faint sources go about as N(>S) ∝ S^-0.9.
_COUNTS_SLOPE = 0.9
_BRIGHTEST_SNR = 2e4
# A resolved source is told from a blob only when much more than its peak is above the noise.
_RESOLVED_SNR_FACTOR = 2.5
_MARGIN_BEAMS = 16
_TRIES = 8
_EDGE_SNR, _DETECTED_SNR = 0.1, 4.5


@dataclass(frozen=True)
class Field:
    """A mosaic in Jy/beam with its FITS header, and its catalogue."""

    image: Pixels
    header: "Header"
    catalogue: "Table"

    def write(self, folder: str | Path, *, name: str = "simulated") -> tuple[Path, Path]:
        """Write NAME-mosaic.fits and NAME-catalogue.fits, and return their paths."""
        from astropy.io import fits

        Path(folder).mkdir(parents=True, exist_ok=True)
        mosaic, catalogue = (Path(folder, f"{name}-{x}.fits") for x in ("mosaic", "catalogue"))
        fits.PrimaryHDU(self.image, self.header).writeto(mosaic, overwrite=True)
        self.catalogue.write(catalogue, overwrite=True)
        return mosaic, catalogue


def write_field(
    folder: str | Path, sources: int = 1000, *, name: str = "simulated", **options: Any
) -> tuple[Path, Path]:
    """Simulate a field, and write its mosaic and its catalogue as FITS files.

    Parameters
    ----------
    folder, name
        The files are NAME-mosaic.fits and NAME-catalogue.fits there. They replace older ones.
    sources, **options
        As `simulate_field` takes them, with its errors.

    Returns
    -------
    mosaic, catalogue : pathlib.Path

    Examples
    --------
    >>> mosaic, catalogue = write_field("field", 20, seed=7)
    >>> mosaic.name, catalogue.name
    ('simulated-mosaic.fits', 'simulated-catalogue.fits')
    """
    return simulate_field(sources, **options).write(folder, name=name)


def simulate_field(
    sources: int = 1000,
    *,
    seed: int = 0,
    mix: Mapping[str, float] = DEFAULT_MIX,
    density_per_deg2: float = LOTSS_DENSITY_PER_DEG2,
    centre_deg: tuple[float, float] = (180.0, 45.0),
    beam_arcsec: float = 6.0,
    pixel_arcsec: float = 2.0,
    noise_mjy: float = 0.08,
    faintest_snr: float = 6.0,
) -> Field:
    """Simulate a square field. The same arguments give the same field.

    Parameters
    ----------
    sources, seed
        How many sources there are, and the seed of everything random.
    mix
        The share of each kind, in any scale. Counts are exact but for rounding.
    density_per_deg2
        Sets the mosaic's size. Sources can be close neighbours, but overlap only if room runs out.
    centre_deg
        The field's right ascension and declination (ICRS), in degrees.
    beam_arcsec, pixel_arcsec
        The FWHM of the round beam, and the side of a pixel.
    noise_mjy
        The rms of the noise, in mJy/beam.
    faintest_snr
        The peak of the faintest compact source over the noise. Peaks follow a power law up from
        there, and those of resolved sources start 2.5 times as high.

    Returns
    -------
    Field

    Raises
    ------
    InputError
        If a count or a scale is out of range, or a kind is unknown.
    LimitError
        If the field would be over 65,536 pixels or 60 degrees wide.

    Examples
    --------
    >>> field = simulate_field(20, mix={"Compact": 3, "FRII": 1})
    >>> list(field.catalogue["label"]).count("FRII")
    5
    """
    sources, seed = Range(0).check("sources", sources), Range(0).check("seed", seed)
    check_type("mix", mix, Mapping, "a dict of shares by kind")
    scales = (density_per_deg2, beam_arcsec, pixel_arcsec, noise_mjy, faintest_snr)
    if not all(isinstance(scale, Real) and scale > 0 for scale in scales):
        raise InputError("A simulated field needs a positive density, beam, pixel and noise.")
    beam_px = beam_arcsec / pixel_arcsec
    inner_px = math.sqrt(sources / density_per_deg2) * 3600 / pixel_arcsec
    side = math.ceil(inner_px + 2 * _MARGIN_BEAMS * beam_px)
    if side > MAX_SIDE_PX or side * pixel_arcsec > 60 * 3600:
        raise LimitError(
            f"That field is over {MAX_SIDE_PX:,} pixels or 60 degrees wide. "
            "Raise the density, or simulate several fields."
        )
    source_rng, noise_rng = np.random.default_rng(seed).spawn(2)
    labels = _labels(sources, mix, source_rng)
    faintest = np.where(labels == "Compact", 1, _RESOLVED_SNR_FACTOR) * faintest_snr
    rarest = np.minimum(faintest / _BRIGHTEST_SNR, 1) ** _COUNTS_SLOPE
    snrs = faintest * source_rng.uniform(rarest, 1) ** (-1 / _COUNTS_SLOPE)

    image = beam_noise((side, side), beam_px, noise_rng)
    pixel_xy, measured = np.empty((sources, 2)), np.empty((sources, 6))
    for row, (kind, snr) in enumerate(zip(labels.tolist(), snrs.tolist(), strict=True)):
        cloud = make_cloud(kind, source_rng, typical_size_beams(kind, source_rng) * beam_px)
        # Source finders give the centroid of the emission, which need not be the host.
        cloud = cloud._replace(centres=cloud.centres - cloud.centres @ cloud.fluxes)
        pixel_xy[row], flux = _add_source(image, cloud, snr, beam_px, inner_px, source_rng)
        measured[row] = (flux, snr, *_ellipse(cloud, beam_px), beam_px / FWHM_SIGMAS / snr)
    image *= np.float32(noise_mjy / 1000)

    header = field_header(side, centre_deg, pixel_arcsec, beam_arcsec, seed)
    catalogue = _catalogue(header, pixel_xy, measured, noise_mjy, noise_rng)
    catalogue["label"] = labels
    catalogue["label"].description = "The kind of source that was simulated"
    return Field(image, header, catalogue)


def _labels(count: int, mix: Mapping[str, float], rng: Generator) -> np.ndarray[Any, Any]:
    shares = np.array(list(mix.values()), float)
    if not (shares.sum() > 0 and shares.min() >= 0):
        raise InputError("A mix needs shares that are not negative, and at least one above zero.")
    ends = np.round(np.cumsum(shares) / shares.sum() * count).astype(int)
    return rng.permutation(np.repeat(list(mix), np.diff(ends, prepend=0)))


def _add_source(
    image: Pixels, cloud: Cloud, snr: float, beam_px: float, inner_px: float, rng: Generator
) -> tuple[Reals, float]:
    """Draw a source anywhere in the field, clear of the others if possible. Return (x, y) and flux.

    A source finder would merge two sources that touch into one row, which no label would fit.
    """
    for _ in range(_TRIES):
        xy = (len(image) - 1) / 2 + rng.uniform(-inner_px / 2, inner_px / 2, 2)
        where, stamp = render(cloud, complex(*xy), beam_px, image.shape)
        flux = snr / float(stamp.max())
        stamp *= np.float32(flux)
        if image[where].max(where=stamp > _EDGE_SNR, initial=0) < _DETECTED_SNR:
            break
    image[where] += stamp
    return xy, flux


def _ellipse(cloud: Cloud, beam_px: float) -> tuple[float, float, float]:
    """Return the FWHM axes and the position angle (east of north) from the second moments."""
    squares = cloud.centres**2
    skew = complex(squares @ cloud.fluxes) / 2
    mean = float((np.abs(squares) / 2 + cloud.sigmas**2) @ cloud.fluxes)
    major, minor = (
        math.sqrt(FWHM_SIGMAS**2 * (mean + sign * abs(skew)) + beam_px**2) for sign in (1, -1)
    )
    return major, minor, (math.degrees(cmath.phase(skew)) / 2 - 90) % 180


def field_header(
    side: int, centre_deg: tuple[float, float], pixel_arcsec: float, beam_arcsec: float, seed: int
) -> "Header":
    from astropy.io import fits

    header = fits.Header()
    for axis, (name, sign) in enumerate((("RA---SIN", -1), ("DEC--SIN", 1)), 1):
        header[f"CTYPE{axis}"] = name
        header[f"CRVAL{axis}"] = float(centre_deg[axis - 1])
        header[f"CRPIX{axis}"] = (side + 1) / 2
        header[f"CDELT{axis}"] = sign * pixel_arcsec / 3600
        header[f"CUNIT{axis}"] = "deg"
    header.update(RADESYS="ICRS", BUNIT="Jy/beam", RESTFRQ=144e6)
    header.update(BMAJ=beam_arcsec / 3600, BMIN=beam_arcsec / 3600, BPA=0.0)
    header.update(OBJECT="Simulated field", ORIGIN=ORIGIN)
    header["SIMULATE"] = (True, "Simulated data: nothing here was observed")
    header["SEED"] = (seed, "Seed of the simulation")
    return header


def _catalogue(
    header: "Header", pixel_xy: Reals, measured: Reals, noise_mjy: float, rng: Generator
) -> "Table":
    """Give the true values the errors of a measurement, under the column names of LoTSS."""
    from astropy.table import Column, Table
    from astropy.wcs import WCS

    flux, snr, major, minor, angle, error_px = measured.T
    errors = rng.standard_normal((5, len(pixel_xy)))
    x, y = pixel_xy.T + errors[:2] * error_px
    ra, dec = WCS(header).pixel_to_world_values(x, y)
    gain, widening = np.exp(errors[2:4] / snr)
    arcsec = header["CDELT2"] * 3600 * widening
    columns = [
        Column(np.array(_names(ra, dec), str), "Source_Name"),
        Column(ra, "RA", unit="deg"),
        Column(dec, "DEC", unit="deg"),
        Column(flux * gain * widening**2 * noise_mjy, "Total_flux", unit="mJy"),
        Column(snr * gain * noise_mjy, "Peak_flux", unit="mJy/beam"),
        Column(major * arcsec, "Maj", unit="arcsec"),
        Column(minor * arcsec, "Min", unit="arcsec"),
        Column(angle, "PA", unit="deg"),
        Column(noise_mjy * np.exp(0.05 * errors[4]), "Isl_rms", unit="mJy/beam"),
    ]
    return Table(columns, meta={key: header[key] for key in ("ORIGIN", "SIMULATE", "SEED")})


def _names(ra_deg: Reals, dec_deg: Reals) -> list[str]:
    """Name sources after their positions, as surveys do."""
    seen: Counter[str] = Counter()
    names = []
    for ra, dec in zip(ra_deg.tolist(), dec_deg.tolist(), strict=True):
        time, arc = int(ra * 24_000), int(abs(dec) * 36_000)
        name = (
            f"SIMJ{time // 360_000:02}{time // 6000 % 60:02}{time % 6000 / 100:05.2f}"
            f"{'-' if dec < 0 else '+'}{arc // 36_000:02}{arc // 600 % 60:02}{arc % 600 / 10:04.1f}"
        )
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return names
