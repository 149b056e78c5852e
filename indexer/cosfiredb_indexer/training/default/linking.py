"""Teaching the linker which islands belong to a source, from scenes whose truth is known."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import nn

from cosfiredb.encoders.cosfire.preprocessing.islands import find_islands
from cosfiredb.encoders.cosfire.preprocessing.isolation import CUES, Linker, cues
from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX, cut_patch
from cosfiredb.encoders.cosfire.preprocessing.preparation import FLOOR, least_threshold
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.source_images import SourceImages
from cosfiredb_indexer.training.network import fold_layers

_WIDTHS = (CUES, 48, 32, 1)
_STEPS, _BATCH = 4000, 512
# Lobes get more weight, because neighbours outnumber them many times.
_LOBE_WEIGHT = 1.5
_PICTURE_FLOOR, _NEAR_BEAMS = 0.012, 12


def fit_linker(
    scenes: Iterable[tuple[Cutout, Pixels]],
    *,
    seed: int,
    report: Report = report_nothing,
) -> Linker:
    """Train on cutouts, each with an image of the source's own share of its pixels."""
    rng = np.random.default_rng(seed)
    rows = np.concatenate([_island_rows(*scene, rng) for scene in scenes])
    mean, spread = rows[:, :CUES].mean(axis=0), rows[:, :CUES].std(axis=0) + 1e-6
    inputs = torch.as_tensor((rows[:, :CUES] - mean) / spread)
    belongs, weights = torch.as_tensor(rows[:, CUES:]).T
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential()
        for widths in pairwise(_WIDTHS):
            network.extend([nn.Linear(*widths), nn.ReLU()])
        del network[-1]
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=_STEPS)
        for step, batch in enumerate(
            torch.multinomial(weights, _STEPS * _BATCH, True).split(_BATCH)
        ):
            odds = network(inputs[batch])[:, 0]
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(odds, belongs[batch]).backward()
            optimiser.step()
            schedule.step()
            report("Learning to drop neighbours", step + 1, _STEPS)
    return Linker(*map(np.ascontiguousarray, fold_layers(network, mean, spread)))


def _island_rows(cutout: Cutout, own: Pixels, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return a training row (cues, whether it belongs, weight) for each island not yet kept.

    The rows come from up to three stages, as the source grows from its first island.
    """
    rows = [np.empty((0, CUES + 2), np.float32)]
    try:
        patch = cut_patch(cutout, beam_px=cutout.beam_px or BEAM_PX, side_px=len(own))
    except RejectedSourceError:
        return rows[0]
    # The floor is first taken from the pixels at the centre, and then from the source's peak.
    floor = FLOOR * float(own.max()) * min(rng.uniform(0, 3), 1)
    threshold = max(least_threshold(patch, is_picture=cutout.is_picture), floor)
    islands = find_islands(patch, threshold)
    if patch.pixels.shape != own.shape or not len(islands.table):
        return rows[0]
    x, y = np.rint(islands.points[:, :2] * patch.beam_px + patch.centre).astype(int).T
    sums = np.cumsum([[0, *islands.points[:, 2]], [0, *own[y, x] / threshold]], axis=1)
    flux, own_flux = np.diff(sums[:, islands.spans])[..., 0]
    belongs = own_flux > 0.4 * flux
    # An island's weight grows with its flux, as a share of the source's.
    weights = np.minimum(flux / max(own_flux.sum(), 1), 1) ** 0.6
    weights[belongs] *= _LOBE_WEIGHT
    kept = np.arange(len(flux)) == 0
    for _stage in range(3):
        described = np.column_stack([cues(*islands, kept), belongs, weights])
        rows.append(described[~kept].astype(np.float32))
        missing = flux * belongs * ~kept
        if not missing.any():
            break
        kept[rng.choice(len(kept), p=missing / missing.sum())] = True
        kept[missing * rng.uniform(size=len(kept)) > 0.4 * missing.max()] = True
    return np.concatenate(rows)


def linking_scenes(
    sources: Iterable[SourceImages], telescope: Telescope, *, repeats: int
) -> Iterator[tuple[Cutout, Pixels]]:
    """Observe each source among neighbours: points most often, as in a survey."""
    for images in sources:
        for _ in range(repeats * (3 if images.is_compact else 1)):
            zoom = 1.0 if images.is_compact else telescope.log_uniform(0.9, 1.6)
            yield telescope.observe(images.alone, least_snr=0.7 * images.least_snr, zoom=zoom)


def picture_scenes(
    sources: Iterable[SourceImages], telescope: Telescope, *, repeats: int
) -> Iterator[tuple[Cutout, Pixels]]:
    """Turn each picture with the specks and sidelobes that it came with."""
    for images in sources:
        for _ in range(repeats):
            whole, own = telescope.turn(images.whole, images.alone)
            yield Cutout(whole, is_picture=True), own


def images_of_picture(picture: Pixels, *, is_compact: bool) -> SourceImages:
    """Pick out the source of a clipped picture of a shallow survey, by rule.

    There an unrelated source seldom lies near the middle, so a galaxy is every island that holds a
    fair share of the light and is near or resolved.
    """
    labels, count = ndimage.label(picture > _PICTURE_FLOOR, np.ones((3, 3)))
    numbers = np.arange(1, count + 1)
    flux, peak = (
        measure(picture, labels, numbers) for measure in (ndimage.sum_labels, ndimage.maximum)
    )
    distances = np.hypot(*(np.indices(picture.shape) - (len(picture) - 1) / 2)) / BEAM_PX
    nearest = ndimage.minimum(distances, labels, numbers)
    own = numbers == 1 + np.argmax(flux / (1 + nearest**2) ** 2)
    if not is_compact:
        is_resolved = flux > 1.8 * 1.133 * BEAM_PX**2 * peak
        is_bright = flux > 0.015 * flux[own | (nearest < _NEAR_BEAMS)].sum()
        own |= is_bright & (is_resolved | (nearest < _NEAR_BEAMS))
    return SourceImages(
        picture, picture * ndimage.binary_dilation(np.isin(labels, numbers[own])), is_compact
    )
