"""Maps of real and simulated galaxies among unrelated sources, in units of their noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.galaxies.deblending import Table
from cosfiredb.images.cutout import Pixels
from cosfiredb.sky.geometry import offsets_arcsec
from cosfiredb_indexer.datasets.zoo import BEAM_ARCSEC, UNKNOWN, ZooField
from cosfiredb_indexer.simulation import beam_noise, typical_size_beams
from cosfiredb_indexer.simulation.canvas import NOBODY, Canvas
from cosfiredb_indexer.simulation.drawing import render
from cosfiredb_indexer.simulation.shapes import make_cloud
from cosfiredb_indexer.training.default.augmentation import SIDE_PX, Telescope
from cosfiredb_indexer.training.default.scribbles import scribble

SCENE_PX = 900
# Sources in a square beam: FIRST has 2e-4, and LoTSS 2.2e-3.
_SPARSE, _CROWDED = (1e-4, 5e-4), (5e-4, 8e-3)


@dataclass
class Scene:
    """A canvas with its truth. Sources are numbered as its owners are.

    Attributes
    ----------
    hosts
        Each source's (x, y).
    families
        Sources that came from one field of the Zoo share a number. Others have -1.
    is_known
        False for a component that no volunteer placed. It may belong to any of its family.
    listed
        For the sources that were drawn from catalogue rows, those rows with the source's number.
    pixels
        The canvas as observed.
    """

    canvas: Canvas
    pixels: Pixels
    hosts: list[tuple[float, float]] = field(default_factory=list)
    families: list[int] = field(default_factory=list)
    is_known: list[bool] = field(default_factory=list)
    listed: list[Table] = field(default_factory=list)
    subjects: list[int] = field(default_factory=list)

    def new_source(self, x: float, y: float, *, family: int = -1, is_known: bool = True) -> int:
        self.families.append(family)
        self.hosts.append((x, y))
        self.is_known.append(is_known)
        return len(self.hosts) - 1

    def add_row(self, row: Table, source: int) -> None:
        self.canvas.add_gaussian(row, source)
        self.listed.append(np.append(row, source))


def zoo_rows(zoo: ZooField, pixel_arcsec: float) -> Table:
    """Return a field's rows for ``Canvas.add_gaussian``, about their middle and in σ."""
    rows = zoo.rows
    east, north = offsets_arcsec(rows.ra[0], rows.dec[0], rows.ra, rows.dec)
    table = np.column_stack(
        [-east, north, rows.flux, rows.major_arcsec, rows.minor_arcsec, rows.angle_deg]
    )
    table[:, :2] -= (table[:, :2].min(axis=0) + table[:, :2].max(axis=0)) / 2
    return np.asarray(table / (pixel_arcsec, pixel_arcsec, zoo.noise_mjy, *[pixel_arcsec] * 2, 1))


class SceneMaker:
    """Draws scenes from fields of the Zoo, images of real galaxies, and the simulator."""

    def __init__(
        self, zoo: Sequence[ZooField], galaxies: Sequence[Pixels], telescope: Telescope, seed: int
    ) -> None:
        self._zoo, self._galaxies, self._telescope = zoo, galaxies, telescope
        self._multiples = [
            subject
            for subject in zoo
            if np.unique_counts(subject.galaxies[subject.galaxies >= 0]).counts.max() > 1
        ]
        self._rng = np.random.default_rng(seed)
        self._noises = [self._noise(flaws) for flaws in (0, 0, 0.2, 0.4, 0.5, 0.7)]
        self._noises.append(self._rng.standard_normal(self._noises[0].shape, np.float32))

    def survey(self) -> Scene:
        """A blind survey: mostly faint and compact sources, at any density."""
        rng, scene = self._rng, self._empty()
        density = self._telescope.log_uniform(*(_CROWDED if rng.uniform() < 0.8 else _SPARSE))
        count = self._add_points(scene, density)
        share = rng.choice([0, 0.04, 0.08, 0.15, 0.2]) * math.sqrt(2e-3 / density)
        for x, y in rng.uniform(30, SCENE_PX - 30, (rng.poisson(share * count), 2)):
            if rng.uniform() < 0.35:
                self._add_zoo(scene, x, y, self._multiples, zoom=rng.uniform(0.9, 1.4))
            else:
                self._add_galaxy(scene, x, y)
        return self._observe(scene)

    def targets(self, *, of_zoo: bool) -> Scene:
        """Chosen targets of a shallow survey, side by side or far apart."""
        rng, scene = self._rng, self._empty()
        self._add_points(scene, self._telescope.log_uniform(*_SPARSE) * (0.3 if of_zoo else 1))
        across = rng.choice([3, 3, 4, 4, 5] if of_zoo else [3, 5, 6, 6])
        for x, y in (np.indices((across, across)).reshape(2, -1).T + 0.5) * SCENE_PX / across:
            if of_zoo:
                self._add_zoo(scene, x, y, self._zoo, zoom=1.0)
            else:
                self._add_galaxy(scene, x, y)
        return self._observe(scene)

    def _empty(self) -> Scene:
        canvas = Canvas(SCENE_PX, beam_px=BEAM_PX, beam_arcsec=BEAM_ARCSEC)
        return Scene(canvas, canvas.pixels)

    def _add_points(self, scene: Scene, density: float) -> int:
        """Add unrelated sources, unresolved or nearly so, with power-law counts."""
        rng = self._rng
        count = rng.poisson(density * (SCENE_PX / BEAM_PX) ** 2)
        faintest = rng.choice([4.5, 5, 6, self._telescope.log_uniform(5, 30)])
        peaks = faintest * rng.uniform(3e-4, 1, count) ** (-1 / rng.uniform(0.7, 1.2))
        major = BEAM_PX * rng.choice([0, 0.3, 0.5, 0.7]) * rng.lognormal(0, 0.6, count)
        minor = major * rng.uniform(0.2, 1, count)
        flux = peaks.clip(0, 2e4) * np.hypot(major, BEAM_PX) * np.hypot(minor, BEAM_PX) / BEAM_PX**2
        places, angle = rng.uniform(0, SCENE_PX - 1, (count, 2)), rng.uniform(0, 180, count)
        for row in np.column_stack([places, flux, major, minor, angle]):
            scene.add_row(row, scene.new_source(row[0], row[1]))
        return int(count)

    def _add_zoo(
        self, scene: Scene, x: float, y: float, fields: Sequence[ZooField], *, zoom: float
    ) -> None:
        rng = self._rng
        zoo = fields[int(rng.integers(len(fields)))]
        rows, turn = zoo_rows(zoo, scene.canvas.pixel_arcsec / zoom), rng.uniform(0, 360)
        places = (rows[:, 0] + 1j * rows[:, 1]) * np.exp(1j * math.radians(turn)) + complex(x, y)
        rows[:, 0], rows[:, 1], rows[:, 5] = places.real, places.imag, rows[:, 5] + turn
        rows[:, 2] *= zoom * rng.lognormal(0, 0.25)
        galaxies = np.where(zoo.galaxies == UNKNOWN, -1 - np.arange(len(rows)), zoo.galaxies)
        family = len(scene.hosts)
        for galaxy in np.unique(galaxies):
            own = rows[galaxies == galaxy]
            source = scene.new_source(*own[:, :2].mean(axis=0), family=family, is_known=galaxy >= 0)
            scene.subjects += [source] if galaxy >= 0 else []
            for row in own:
                scene.add_row(row, source)

    def _add_galaxy(self, scene: Scene, x: float, y: float) -> None:
        rng, telescope = self._rng, self._telescope
        form, middle = rng.uniform(), (SIDE_PX - 1) / 2
        left, bottom = round(x - middle), round(y - middle)
        if form < 0.6:
            image = self._galaxies[int(rng.integers(len(self._galaxies)))]
            (stamp,) = telescope.turn(image, zoom=telescope.log_uniform(0.9, 1.5))
        elif form < 0.68:
            stamp = scribble(rng)
        else:
            kind = str(rng.choice(["FRI", "FRII", "FRII", "Bent"]))
            size_px = BEAM_PX * typical_size_beams(kind, rng) * rng.choice([1, 1, 1.5, 2.5])
            cloud = make_cloud(kind, rng, size_px)
            where, stamp = render(cloud, complex(x, y), BEAM_PX, scene.pixels.shape)
            left, bottom = where[1].start, where[0].start
        source = scene.new_source(x, y)
        scene.subjects.append(source)
        snr = telescope.log_uniform(10, 500)
        scene.canvas.add(stamp * np.float32(snr / max(stamp.max(), 1e-30)), left, bottom, source)

    def _observe(self, scene: Scene) -> Scene:
        """Add sidelobes and noise, and sometimes stretch the beam."""
        rng, canvas = self._rng, scene.canvas
        for source in scene.subjects if rng.uniform() < 0.4 else []:
            x, y = (min(max(round(at), 15), SCENE_PX - 16) for at in scene.hosts[source])
            around = canvas.pixels[y - 15 : y + 16, x - 15 : x + 16]
            up, right = divmod(int(around.argmax()), 31)
            strength = min(0.2 * around.max(), rng.uniform(0, 3))
            strength += around.max() * self._telescope.log_uniform(0.002, 0.02)
            spokes = self._telescope.sidelobes[rng.integers(len(self._telescope.sidelobes))]
            canvas.add(strength * spokes, x - 15 + right - SIDE_PX, y - 15 + up - SIDE_PX, NOBODY)
        if rng.uniform() < 0.25:
            widening = rng.permutation([0, rng.uniform(0.4, 1.3)])
            canvas.pixels = ndimage.gaussian_filter(canvas.pixels, widening)
            canvas.beam_arcsec *= (1 + (2.355 * widening.max() / BEAM_PX) ** 2) ** 0.25
        noise = np.rot90(self._noises[rng.integers(len(self._noises))], int(rng.integers(4)))
        y, x = rng.integers(len(noise) - SCENE_PX, size=2)
        strength = rng.choice([1, 0.2, 0], p=[0.94, 0.03, 0.03])
        noise = np.ascontiguousarray(noise[y : y + SCENE_PX, x : x + SCENE_PX])
        scene.pixels = canvas.pixels + np.float32(strength) * noise
        return scene

    def _noise(self, flaws: float) -> Pixels:
        """Return unit noise, with the streaks and grain of a real map."""
        rng = self._rng
        noise = beam_noise((1400, 1400), BEAM_PX, rng)
        for widths in ((0.8, rng.uniform(3, 12)), (0.6, 0.6)):
            flaw = ndimage.gaussian_filter(rng.standard_normal(noise.shape, np.float32), widths)
            noise += flaws / flaw.std() * flaw
        return np.asarray(noise / noise.std(), np.float32)
