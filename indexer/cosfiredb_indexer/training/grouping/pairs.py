"""Pairs of components with their truth, as a catalogue lists them and as a cutout shows them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.encoders.cosfire.preprocessing import galaxy
from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX, cut_patch
from cosfiredb.encoders.cosfire.preprocessing.preparation import least_threshold
from cosfiredb.errors import RejectedSourceError
from cosfiredb.galaxies import cues, deblending
from cosfiredb.galaxies.components import Components
from cosfiredb.galaxies.cues import Cues
from cosfiredb.galaxies.deblending import FLUX, ISLAND, PEAK, PEAK_X, PEAK_Y, XX, XY, YY, Table
from cosfiredb.galaxies.grouping import find_links
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb_indexer.simulation.canvas import NOBODY
from cosfiredb_indexer.training.default.augmentation import SIDE_PX
from cosfiredb_indexer.training.grouping.scenes import SCENE_PX, Scene

Sources = NDArray[np.intp]

# Of the many unrelated pairs that are far apart, this share is kept, and weighs more.
_FAR_BEAMS, _FAR_SHARE = 16, 0.3
# Simulated pairs are many, so those that volunteers judged weigh more.
_ZOO_WEIGHT, _ZOO_APART_WEIGHT = 2.0, 5.0
# Another observation might not show a component under 5σ, so leaving it out costs less.
_FAINT_SHARE = 0.3


class Pairs(NamedTuple):
    """Pairs of components, with the truth.

    Attributes
    ----------
    ends
        Each pair's two components, as indices into ``shares`` and ``sources``.
    shares
        What it costs to put each component in the wrong galaxy, up to 1.
    sources
        Each component's galaxy, as the index of one of its components.
    """

    cues: Cues
    weights: Table
    ends: Sources
    shares: Table
    sources: Sources


def catalogue_pairs(scene: Scene, rng: Generator) -> Pairs:
    """List a scene as some source finder might, with some columns left out."""
    table = _list_scene(scene, rng)
    table = table[(table[:, :2] >= 0).all(axis=1) & (table[:, :2] <= SCENE_PX - 1).all(axis=1)]
    x, y, flux, major, minor, angle, sources = table.T
    if rng.uniform() < 0.6:
        major, minor = np.hypot(major, BEAM_PX), np.hypot(minor, BEAM_PX)
    arcsec = scene.canvas.pixel_arcsec * rng.lognormal(0, 0.05)
    columns = [flux, major * arcsec, minor * arcsec, angle]
    given = columns[: rng.choice([4, 3, 2, 1, 0], p=[0.55, 0.03, 0.25, 0.07, 0.1])]
    if given and rng.uniform() < 0.08:
        given[0] = np.full(len(flux), np.nan)
    with scene.canvas.observe(scene.pixels) as image:
        assert image.projection is not None
        links = find_links(Components(*image.projection.to_sky(x, y), *given), [image])
    ends, places = links.pairs.astype(np.intp), table[:, :2] / BEAM_PX
    return _pairs(links.cues, ends, places, np.ones(len(x)), sources.astype(np.intp), scene, rng)


def _list_scene(scene: Scene, rng: Generator) -> Table:
    """Return rows of (x, y, flux, deconvolved major and minor, angle, source)."""
    found = deblending.deblend(scene.pixels, 0.0, CLIP_SIGMAS)[2]
    found = found[(found[:, PEAK] > 5) & (found[:, deblending.AREA] > 0.6 * BEAM_PX**2)]
    sources = _sources_at(found, scene.canvas.owners, scene.canvas.shares)
    listed = np.array(scene.listed if rng.uniform() < 0.8 else []).reshape(-1, 7)
    # Finders differ in how much of an island, or of a galaxy, they make one row of.
    joins, keys = rng.uniform(size=len(found)) < rng.choice([0, 0.3, 0.7]), found[:, ISLAND]
    keys = np.where(sources % 8 == 0, 0, keys)
    keys = np.where(joins & (sources >= 0), keys * 1e6 + sources, -1 - np.arange(len(found)))
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    flux, x, y = np.bincount(merged, found[:, FLUX]), found[:, 0], found[:, 1]
    moments = (x, y, found[:, XX] + x * x, found[:, YY] + y * y, found[:, XY] + x * y)
    x, y, xx, yy, xy = (np.bincount(merged, found[:, FLUX] * moment) / flux for moment in moments)
    *axes, angle = deblending.ellipses(xx - x * x, yy - y * y, xy - x * y)
    major, minor = np.sqrt((np.square(axes) - BEAM_PX**2).clip(0))
    rows = np.column_stack([x, y, flux, major, minor, np.degrees(angle) - 90, sources[first]])
    rows[:, 2] /= 1.133 * BEAM_PX**2
    rows = rows[~np.isin(rows[:, 6], listed[:, 6])]
    # Fitted Gaussians also stand for faint wings, beside the peaks.
    wings = rows[(rows[:, 3] > 1.5 * BEAM_PX) & (rng.uniform(size=len(rows)) < 0.15)]
    along = np.exp(1j * np.radians(wings[:, 5] + 90 + rng.normal(0, 25, len(wings))))
    along *= wings[:, 3] * rng.uniform(-0.9, 0.9, len(wings))
    wings[:, :2] += np.column_stack([along.real, along.imag])
    wings[:, 2] *= rng.uniform(0.05, 0.7, len(wings))
    rows = np.concatenate([rows, wings[wings[:, 6] >= 0], listed])
    errors = rng.uniform(0, 1.5) * rng.normal(size=(5, len(rows))) / rows[:, 2].clip(4)
    rows[:, :2] += 0.5 * BEAM_PX * errors[:2].T
    rows[:, 2] *= np.exp(errors[2])
    rows[:, 3:5] = np.sqrt((rows[:, 3:5] ** 2 + 2 * BEAM_PX**2 * errors[3:].T).clip(0))
    rows[:, 3:5] = -np.sort(-rows[:, 3:5], axis=1)
    return rows


def _sources_at(found: Table, owners: NDArray[np.int32], shares: Pixels) -> Sources:
    """Return whose light each component's peak is. A peak that is mostly noise is nobody's."""
    at = found[:, PEAK_Y].astype(int), found[:, PEAK_X].astype(int)
    return np.where(shares[at] > 0.25 * found[:, PEAK], owners[at], NOBODY).astype(np.intp)


def cutout_pairs(scene: Scene, count: int, rng: Generator) -> Iterator[Pairs | None]:
    """Cut sources out of a scene, centred and clipped in the ways that users' cutouts are."""
    canvas, half = scene.canvas, SIDE_PX // 2
    others = rng.integers(len(scene.hosts), size=count).tolist() if scene.hosts else []
    for source in [*scene.subjects[:36], *others]:
        x, y = scene.hosts[source]
        if not half <= min(x, y) <= max(x, y) <= SCENE_PX - half:
            continue
        left, bottom = round(x) - half, round(y) - half
        where = np.s_[bottom : bottom + SIDE_PX, left : left + SIDE_PX]
        pixels, owners, shares = scene.pixels[where], canvas.owners[where], canvas.shares[where]
        up, right = np.nonzero((owners == source) & (shares > CLIP_SIGMAS))
        if not len(up):
            continue
        centre, extent = (x - left, y - bottom), math.hypot(np.ptp(up), np.ptp(right)) + 1
        size_px: float | None = extent * rng.uniform(0.55, 1.15)
        if rng.uniform() < 0.3:  # The position and size are those of one component.
            light = shares[up, right].astype(float) ** 2
            pixel = rng.choice(len(up), p=light / light.sum())
            centre, size_px = (right[pixel], up[pixel]), min(extent, BEAM_PX * rng.uniform(1, 4))
        elif rng.uniform() < 0.2:  # The position is a little off.
            centre = tuple(centre + rng.normal(0, BEAM_PX, 2))
        if rng.uniform() < 0.25:
            border = rng.integers(10, 35)
            pixels = np.pad(pixels[border:-border, border:-border], border, constant_values=np.nan)
        if is_picture := rng.uniform() < 0.15:
            pixels = np.where(pixels > CLIP_SIGMAS, pixels, 0)
        beam_px = canvas.beam_arcsec / canvas.pixel_arcsec
        size_px = size_px if rng.uniform() < 0.3 else None
        cutout = Cutout(pixels, (float(centre[0]), float(centre[1])), beam_px, size_px, is_picture)
        yield pairs_in_cutout(cutout, owners, shares, source, scene, rng)


def pairs_in_cutout(
    cutout: Cutout,
    owners: NDArray[np.int32],
    light: Pixels,
    source: int,
    scene: Scene | None,
    rng: Generator,
) -> Pairs | None:
    """Return the pairs that have an end in one source, given whose light each pixel is."""
    try:
        patch = cut_patch(cutout, beam_px=cutout.beam_px or BEAM_PX, side_px=SIDE_PX)
    except RejectedSourceError:
        return None
    least = least_threshold(patch, is_picture=cutout.is_picture)
    if patch.binning > 1 or not least > 0:
        return None
    where = (patch.level, least, patch.centre, patch.beam_px, patch.size_px)
    seen = galaxy.find_scene(patch.pixels, where)
    found, middle = seen.table.copy(), (SIDE_PX - 1) / 2
    shift = np.rint(np.subtract(cutout.centre or (middle, middle), patch.centre))
    found[:, [PEAK_X, PEAK_Y]] = (found[:, [PEAK_X, PEAK_Y]] + shift).clip(0, SIDE_PX - 1)
    sources = _sources_at(found, owners, light)
    is_own = sources == source
    if not is_own.any():
        return None
    ends = np.argwhere(np.triu(is_own[:, None] | is_own, 1))
    described, near = _cues(patch.pixels, seen, ends, CLIP_SIGMAS * patch.sigma < least / 2)
    # A mistake matters as much as it would change the picture.
    shares = found[:, FLUX] / found[is_own, FLUX].sum() * (1 + (seen.arms[:, 2] / 12) ** 2)
    shares[is_own] *= np.where(found[is_own, PEAK] < 5 / CLIP_SIGMAS * least, _FAINT_SHARE, 2)
    shares[np.argmax(is_own)] = 1  # The galaxy grows from its first component.
    return _pairs(described[near], ends[near], seen.arms[:, :2], shares, sources, scene, rng)


@kernel
def _cues(
    pixels: Pixels, seen: galaxy.Scene, ends: Sources, is_clipped: bool
) -> tuple[Cues, NDArray[np.bool_]]:
    described, near = np.empty((len(ends), cues.CUES), np.float32), np.empty(len(ends), np.bool_)
    for row, (i, j) in enumerate(ends):
        near[row] = galaxy.scene_cues(pixels, seen, i, j, is_clipped, described[row])
    return described, near


def _pairs(
    described: Cues,
    ends: Sources,
    places_beams: Table,
    shares: Table,
    sources: Sources,
    scene: Scene | None,
    rng: Generator,
) -> Pairs:
    """Weigh pairs, and drop those whose truth is not known."""
    first, second = sources[ends].T
    weights, is_apart = np.ones(len(ends)), (first != second) | (first < 0)
    lengths = np.hypot(*(places_beams[ends[:, 0]] - places_beams[ends[:, 1]]).T)
    is_far = is_apart & (lengths > _FAR_BEAMS)
    lots = rng.uniform(size=sources.max(initial=0) + 2)
    is_drawn = (lots[first] + lots[second]) % 1 < _FAR_SHARE
    weights[is_far] = is_drawn[is_far] / _FAR_SHARE
    if scene is not None:
        families, is_known = np.append(scene.families, -1), np.append(scene.is_known, False)
        is_kin = (families[first] == families[second]) & (families[first] >= 0)
        weights[is_kin] = (is_known[first] & is_known[second])[is_kin]
        weights[is_kin] *= np.where(is_apart, _ZOO_APART_WEIGHT, _ZOO_WEIGHT)[is_kin]
    named = np.where(sources >= 0, sources, -1 - np.arange(len(sources)))
    _, leaders, numbers = np.unique(named, return_index=True, return_inverse=True)
    kept = weights > 0
    return Pairs(described[kept], weights[kept], ends[kept], shares, leaders[numbers])
