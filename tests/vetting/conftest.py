import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from scipy.ndimage import gaussian_filter

from cosfiredb.images.reading import open_image
from cosfiredb_indexer.vetting import Map, read_traits, vet_mosaics

PIXEL_ARCSEC, BEAM_PX, NOISE_JY, FWHM_SIGMAS = 1.5, 4.0, 1e-4, 2.3548


class Field:
    """Point sources, and the maps of them that an imager and a source finder would write."""

    def __init__(self, folder, side=300, count=12, seed=0, centre=(180.0, 45.0), snr=(20, 200)):
        self.folder, self.side = folder, side
        self.rng = rng = np.random.default_rng(seed)
        cells = rng.permutation(16)[:count]
        places = (
            (np.array([cells % 4, cells // 4]) + rng.uniform(0.35, 0.65, (2, count))) * side / 4
        )
        self.x, self.y = places if count > 1 else np.full((2, 1), side / 2 - 0.5)
        self.peak_jy = np.geomspace(*snr[::-1], count) * NOISE_JY
        self.cards = {"BUNIT": "Jy/beam", "BMAJ": 6 / 3600, "BMIN": 6 / 3600}
        for axis, (kind, sign) in enumerate((("RA---SIN", -1), ("DEC--SIN", 1)), 1):
            self.cards |= {f"CTYPE{axis}": kind, f"CRVAL{axis}": centre[axis - 1]}
            self.cards |= {
                f"CRPIX{axis}": side / 2 + 0.5,
                f"CDELT{axis}": sign * PIXEL_ARCSEC / 3600,
            }
        self.ra, self.dec = WCS(fits.Header(self.cards)).all_pix2world(self.x, self.y, 0)
        self.image = self.sources() + self.noise()

    def blob(self, x, y, fwhm_px):
        rows, columns = np.ogrid[: self.side, : self.side]
        return np.exp(-0.5 * ((columns - x) ** 2 + (rows - y) ** 2) * (FWHM_SIGMAS / fwhm_px) ** 2)

    def sources(self, gain=1.0, beam_px=BEAM_PX):
        each = zip(self.x, self.y, self.peak_jy * gain, strict=True)
        return sum(peak * self.blob(x, y, beam_px) for x, y, peak in each)

    def noise(self, beam_px=BEAM_PX):
        white = self.rng.standard_normal((self.side, self.side))
        noise = gaussian_filter(white, beam_px / FWHM_SIGMAS / 2**0.5, mode="wrap")
        return noise * NOISE_JY / noise.std()

    def primary_beam(self):
        return self.blob(self.side / 2 - 0.5, self.side / 2 - 0.5, self.side)

    def product(self, kind):
        """Return the pixels and the changed cards of a map that is not the one wanted."""
        signs = np.resize([1, -1], len(self.x))
        points = np.zeros_like(self.image)
        points[self.y.round().astype(int), self.x.round().astype(int)] = self.peak_jy
        is_bright = self.image > 5 * NOISE_JY
        smoothed = gaussian_filter(self.image, (8 / PIXEL_ARCSEC) / FWHM_SIGMAS) * (10 / 6) ** 2
        polarised = np.hypot(self.sources(0.2) + self.noise(), self.noise())
        return {
            "stokes v": lambda: (self.noise(), {"CTYPE3": "STOKES", "CRVAL3": 4, "CRPIX3": 1}),
            "stokes v, no axis": lambda: (self.noise(), {}),
            "stokes q, no axis": lambda: (self.sources(0.1 * signs) + self.noise(), {}),
            "leakage": lambda: (self.sources(0.1) + 0.8 * self.noise(), {}),
            "polarised intensity": lambda: (polarised, {}),
            "taylor 1": lambda: (self.sources(-0.7) + 4 * self.noise(), {}),
            "taylor 2": lambda: (self.sources(0.6) + 12 * self.noise(), {}),
            "spectral index": lambda: (np.where(is_bright, -0.7 + 1e3 * self.noise(), np.nan), {}),
            "spectral index, zeros": lambda: (np.where(is_bright, 0.7 + 1e3 * self.noise(), 0), {}),
            "weights": lambda: (1e8 * self.primary_beam() ** 2, {}),
            "primary beam": lambda: (self.primary_beam(), {}),
            "rms": lambda: (NOISE_JY + 0.05 * self.noise() + self.sources(0.002, 30), {}),
            "mean": lambda: (0.1 * self.noise(40), {}),
            "residual": lambda: (self.image - self.sources(0.97), {}),
            "model": lambda: (points, {}),
            "restored model": lambda: (self.sources(), {}),
            "mask": lambda: (is_bright, {}),
            "psf": lambda: (self.psf(), {}),
            "dirty": lambda: (self.image + self.sidelobes(), {}),
            "blank": lambda: (np.full_like(self.image, np.nan), {}),
            "smoothed": lambda: (smoothed, {"BMAJ": 10 / 3600, "BMIN": 10 / 3600}),
            "smoothed, old header": lambda: (smoothed, {}),
        }[kind]()  # fmt: skip

    def psf(self):
        rows, columns = np.ogrid[: self.side, : self.side]
        return np.sinc(np.hypot(rows - self.side // 2, columns - self.side // 2) / 3.3)

    def sidelobes(self):
        rows, columns = np.ogrid[: self.side, : self.side]
        each = zip(self.x, self.y, self.peak_jy, strict=True)
        rings = sum(peak * np.sinc(np.hypot(rows - y, columns - x) / 3.3) for x, y, peak in each)
        return rings - self.sources()

    def write(self, name, pixels=None, cards=None, *, rows=slice(0, None), columns=slice(0, None)):
        header = fits.Header(self.cards | (cards or {}))
        header["CRPIX1"] -= columns.start
        header["CRPIX2"] -= rows.start
        pixels = np.asarray(self.image if pixels is None else pixels, np.float32)[rows, columns]
        path = self.folder / name
        fits.writeto(path, pixels[None] if "CTYPE3" in header else pixels, header, overwrite=True)
        with open_image(path) as image:
            return Map(name, read_traits(image, name), image.footprint(), lambda: open_image(path))

    def vet(self, *maps, earlier=(), **columns):
        table = pa.table({"ra": self.ra, "dec": self.dec} | columns)

        def rows_on(mosaic):
            return table.filter(mosaic.footprint.contains(table["ra"], table["dec"]))

        return vet_mosaics(maps, rows_on, earlier=earlier, catalogue="sources.csv")


@pytest.fixture
def make_field(tmp_path):
    return lambda **options: Field(tmp_path, **options)


@pytest.fixture
def field(make_field):
    return make_field()


@pytest.fixture
def source(make_field):
    """A cutout's worth of sky, with one source in its middle."""
    return make_field(side=80, count=1, snr=(40, 40))


@pytest.fixture(
    params=[
        "stokes v", "stokes v, no axis", "stokes q, no axis", "leakage", "polarised intensity",
        "taylor 1", "taylor 2", "spectral index", "spectral index, zeros", "weights",
        "primary beam", "rms", "mean", "residual", "model", "restored model", "mask", "psf",
        "dirty", "blank", "smoothed", "smoothed, old header",
    ]
)  # fmt: skip
def kind(request):
    """Each kind of map that lies beside an image."""
    return request.param
