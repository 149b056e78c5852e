"""What a telescope adds to a source: noise, streaks, neighbours and sidelobes."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.images.cutout import Pixels
from cosfiredb_indexer.simulation import simulate_field

SIDE_PX = 150

_FIELD_PX = 1600
# Sources a square degree at a 6" beam: from under FIRST's crowding to past LoTSS's.
_DENSITIES = (40, 90, 150, 400, 780, 780, 1300)


class Telescope:
    """Simulated surroundings for single sources, at the model's pixels per beam."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._fields = [self._empty_field(density) for density in _DENSITIES]
        self.sidelobes = [self._spokes() for _ in range(24)]

    def turn(self, *images: Pixels, zoom: float = 1.0) -> list[Pixels]:
        """Rotate images alike by any angle, perhaps mirror, and shift by up to a beam."""
        rng = self._rng
        angle, hand = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
        cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
        matrix = np.array([[hand * cos, -hand * sin], [sin, cos]])
        centre = SIDE_PX / 2 + rng.uniform(-BEAM_PX, BEAM_PX, 2) * rng.uniform()
        offset = SIDE_PX / 2 - matrix @ centre
        how = Image.Resampling.BICUBIC if rng.uniform() < 0.7 else Image.Resampling.BILINEAR
        terms = np.column_stack([matrix, offset]).ravel().tolist()
        turned = (
            Image.fromarray(image).transform((SIDE_PX, SIDE_PX), Image.Transform.AFFINE, terms, how)
            for image in images
        )
        return [np.maximum(np.asarray(image), 0) for image in turned]

    def surroundings(self, source: Pixels, snr: float) -> Pixels:
        """Return unit noise and neighbours, often with the sidelobes of the source's peak."""
        rng = self._rng
        field = self._fields[rng.integers(len(self._fields))]
        y, x = rng.integers(len(field) - SIDE_PX, size=2)
        pixels = field[y : y + SIDE_PX, x : x + SIDE_PX]
        if rng.uniform() < 0.6:
            return pixels
        # Cleaning stops at a few σ, so a faint source keeps its sidelobes whole.
        strength = min(0.2 * snr, rng.uniform(0, 3.5)) + snr * self.log_uniform(0.003, 0.025)
        y, x = SIDE_PX - np.array(divmod(source.argmax(), SIDE_PX))
        spokes = self.sidelobes[rng.integers(len(self.sidelobes))]
        return pixels + np.float32(strength) * spokes[y : y + SIDE_PX, x : x + SIDE_PX]

    def _empty_field(self, density_per_deg2: float) -> Pixels:
        """Return unit noise, with the streaks and grain of a real map, and unrelated sources."""
        rng = self._rng
        field = simulate_field(
            math.ceil(density_per_deg2 * (_FIELD_PX * 6 / BEAM_PX / 3600) ** 2),
            seed=int(rng.integers(2**31)),
            density_per_deg2=density_per_deg2,
            beam_arcsec=6,
            pixel_arcsec=6 / BEAM_PX,
            noise_mjy=1000,
            faintest_snr=4,
        )
        image, variance = np.array(field.image.squeeze(), np.float32), 1.0
        for widths in (rng.permutation([0.8, rng.uniform(3, 12)]), (0.6, 0.6)):
            flaw = ndimage.gaussian_filter(rng.standard_normal(image.shape, np.float32), widths)
            share = rng.uniform(0.1, 0.7)
            image += share / flaw.std() * flaw
            variance += share**2
        return image / np.float32(math.sqrt(variance))

    def _spokes(self) -> Pixels:
        """Return the six-armed sidelobes that a snapshot leaves around a bright peak."""
        rng = self._rng
        y, x = np.mgrid[-SIDE_PX:SIDE_PX, -SIDE_PX:SIDE_PX]
        pattern = np.zeros(x.shape, np.float32)
        for angle in rng.uniform(0, np.pi) + np.arange(3) * np.pi / 3 + rng.normal(0, 0.2, 3):
            along = np.abs(x * np.cos(angle) + y * np.sin(angle))
            across = (y * np.cos(angle) - x * np.sin(angle)) / BEAM_PX
            ripple = 1 + 0.6 * np.cos(along / rng.uniform(1, 3) + rng.uniform(0, 7))
            profile = np.cos(2 * across) * np.exp(-0.5 * (across / 1.2) ** 2)
            pattern += rng.uniform(0.2, 1) * ripple * profile / (1 + along / rng.uniform(10, 40))
        pattern *= -np.expm1(-(x**2 + y**2) / BEAM_PX**2)
        return pattern

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self._rng.uniform(math.log(low), math.log(high)))
