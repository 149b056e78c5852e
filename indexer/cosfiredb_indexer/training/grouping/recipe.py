"""The recipe of the shipped grouper. See docs/galaxies.md."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from cosfiredb.compiled import kernel
from cosfiredb.galaxies.cues import CUES, LOG_LENGTH
from cosfiredb.galaxies.deblending import Table, find_root
from cosfiredb.galaxies.grouper import Grouper
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.zoo import ZooField
from cosfiredb_indexer.simulation.canvas import NOBODY
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.source_images import SourceImages
from cosfiredb_indexer.training.grouping.pairs import (
    Pairs,
    Sources,
    catalogue_pairs,
    cutout_pairs,
    pairs_in_cutout,
)
from cosfiredb_indexer.training.grouping.scenes import SceneMaker
from cosfiredb_indexer.training.network import fold_layers

_WIDTHS = (CUES, 64, 32, 1)
_ROUNDS, _STEPS, _BATCH = 450, 16_000, 1024
_STAGES, _PICTURES_A_ROUND = 8, 30
# A mistake costs this power of the share of flux that it moves. Other links keep a little weight.
_STAKE_POWER, _SPARE_LINK = 0.6, 0.08


def train_grouper(
    zoo: Sequence[ZooField],
    pictures: Sequence[SourceImages],
    *,
    seed: int,
    effort: float = 1.0,
    report: Report = report_nothing,
) -> Grouper:
    """Fit a grouper to fields of Radio Galaxy Zoo, pictures of real galaxies, and simulations.

    ``effort`` scales the number of scenes and of training steps, and so the time.
    """
    with threadpool_limits(1):
        pairs = _joined(_pairs(zoo, pictures, round(effort * _ROUNDS), seed, report))
        return _fit(pairs, round(effort * _STEPS), seed, report)


def _pairs(
    zoo: Sequence[ZooField],
    pictures: Sequence[SourceImages],
    rounds: int,
    seed: int,
    report: Report,
) -> Iterator[Pairs | None]:
    rng = np.random.default_rng(seed)
    telescope = Telescope(rng)
    galaxies = [picture.alone for picture in pictures if not picture.is_compact]
    maker = SceneMaker(zoo, galaxies, telescope, seed + 1)
    for done in range(rounds):
        for scene, cutouts in (
            (maker.survey(), 50),
            (maker.survey(), 50),
            (maker.targets(of_zoo=True), 0),
            (maker.targets(of_zoo=True), 0),
            (maker.targets(of_zoo=False), 8),
        ):
            yield catalogue_pairs(scene, rng)
            if cutouts or done % 5 == 0:
                yield from cutout_pairs(scene, cutouts, rng)
        # Real pictures come with real specks and sidelobes.
        for number in rng.integers(len(pictures), size=_PICTURES_A_ROUND):
            whole, alone = telescope.turn(pictures[number].whole, pictures[number].alone)
            owners = np.where(alone > 0, 0, NOBODY).astype(np.int32)
            yield pairs_in_cutout(Cutout(whole, is_picture=True), owners, alone, 0, None, rng)
        report("Drawing scenes", done + 1, rounds)


def _joined(scenes: Iterable[Pairs | None]) -> Pairs:
    parts, start = [], 0
    for pairs in filter(None, scenes):
        parts.append(pairs._replace(ends=pairs.ends + start, sources=pairs.sources + start))
        start += len(pairs.sources)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _stakes(strongest: Sources, ends: Sources, shares: Table, sources: Sources) -> Table:
    """Return how much hangs on each pair, given all pairs from the strongest to the weakest.

    Single linkage needs one chain through each galaxy, and no link between two. So what counts
    is each galaxy's strongest spanning tree, and the strongest link between two galaxies.
    """
    roots, stakes = np.arange(len(shares)).astype(np.int32), np.empty(len(ends))
    joined, totals, seen = shares.copy(), np.bincount(sources, shares), {(0, 0)}
    for pair in strongest:
        i, j = ends[pair]
        first, second = find_root(roots, i), find_root(roots, j)
        stakes[pair] = _SPARE_LINK * min(shares[i], shares[j], 1.0) ** _STAKE_POWER
        if sources[i] != sources[j]:
            both = min(sources[i], sources[j]), max(sources[i], sources[j])
            if both not in seen:
                seen.add(both)
                stakes[pair] = min(totals[both[0]], totals[both[1]], 1.0) ** _STAKE_POWER
        elif first != second:
            stakes[pair] = min(joined[first], joined[second], 1.0) ** _STAKE_POWER
            roots[second] = first
            joined[first] += joined[second]
    return stakes


def _fit(pairs: Pairs, steps: int, seed: int, report: Report) -> Grouper:
    mean, spread = pairs.cues.mean(axis=0), pairs.cues.std(axis=0) + 1e-3
    inputs = torch.as_tensor((pairs.cues - mean) / spread)
    belongs = torch.as_tensor(np.equal(*pairs.sources[pairs.ends].T), dtype=torch.float32)
    # Until the network has an opinion, the nearest pairs are taken for the strongest.
    weakness = pairs.cues[:, LOG_LENGTH]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential()
        for widths in pairwise(_WIDTHS):
            network.extend([nn.Linear(*widths), nn.ReLU()])
        del network[-1]
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.008, total_steps=steps)
        for stage in range(_STAGES):
            stakes = pairs.weights * _stakes(np.argsort(weakness), *pairs[2:])
            drawn = torch.multinomial(torch.as_tensor(stakes), steps // _STAGES * _BATCH, True)
            for batch in drawn.split(_BATCH):
                odds = network(inputs[batch])[:, 0]
                optimiser.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(odds, belongs[batch]).backward()
                optimiser.step()
                schedule.step()
            with torch.no_grad():
                weakness = -torch.cat([network(part) for part in inputs.split(4096)]).numpy()[:, 0]
            report("Learning to group components", stage + 1, _STAGES)
    first, second, last = map(np.ascontiguousarray, fold_layers(network, mean, spread))
    return Grouper((first, second, last))
