"""Where the time of encoding goes, and how near the kernel is to what the processor can do."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np

from benchmarks.support.common import median_seconds
from cosfiredb.encoders.cosfire import kernels
from cosfiredb.encoders.cosfire.encoder import CosfireEncoder, sky_preview
from cosfiredb.encoders.cosfire.preprocessing.patch import beam_of, cut_patch
from cosfiredb.encoders.cosfire.simd import LANES, least_sum
from cosfiredb.encoders.model import Model
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.thumbnail import compress_thumbnails


def _each(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    def run() -> None:
        for item in items:
            work(item)

    return median_seconds(run) / len(items)


def stage_seconds(model: Model, cutouts: Sequence[Cutout]) -> Iterator[tuple[str, float]]:
    """Time each stage alone, for one source. Differences give the stages inside another."""
    encoder = model.encoder
    assert isinstance(encoder, CosfireEncoder)
    sources = [encoder.prepare(cutout) for cutout in cutouts]
    noise = _each(lambda one: cut_patch(one, beam_px=beam_of(one), side_px=150), cutouts)
    yield "Beam, window and noise", noise
    yield "Neighbour removal and resampling", _each(encoder.prepare, cutouts) - noise
    maps = _each(lambda one: [bank.costs(one.frame) for bank in encoder.banks], sources)
    yield "DoG, blur and shift", maps
    yield "Geometric means and norms", _each(lambda one: encoder.respond(one.frame), sources) - maps
    descriptors = np.array([encoder.respond(one.frame) for one in sources])
    yield "Hashing", _each(model.hasher.hash, [descriptors]) / len(sources)
    drawn = _each(lambda all_: compress_thumbnails([*map(sky_preview, all_)]), [sources])
    yield "Thumbnail (ingest only)", drawn / len(sources)


def _add_rows(costs: kernels.Costs, offsets: kernels.Offsets) -> int:
    return int(least_sum(costs, 0, offsets, 0, len(offsets)))


def load_and_add_rates(model: Model, cutout: Cutout) -> tuple[float, float]:
    """Return the 16-bit costs added a second by the kernel, and by a loop that does nothing else.

    That loop adds aligned rows from the first-level cache, with no filter to start or finish.
    """
    encoder = model.encoder
    assert isinstance(encoder, CosfireEncoder)
    frame, added, seconds = encoder.prepare(cutout).frame, 0, 0.0
    for bank in encoder.banks:
        costs, out = bank.costs(frame), np.empty(len(bank.bank.filters), np.float32)
        calls = [(costs, *bank.sums, out)] * 500
        seconds += _each(lambda call: kernels.strongest_responses(*call), calls)
        added += len(bank.sums[0]) * bank.sums[3]
    rows = np.resize(np.arange(0, len(costs) // 2, LANES, dtype=np.int32), 100_000)
    bare = numba.njit(_add_rows)
    return added / seconds, len(rows) * LANES / _each(lambda _: bare(costs, rows), range(50))
