"""Draw the simulated examples that ship for 'cosfiredb search --kind'.

python scripts/draw_kinds.py

Many sources of a kind could pass for another. So it draws a pool, and keeps those that together
find their own kind best in a simulated survey. They are pictures, which any model can encode.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from cosfiredb import load_model
from cosfiredb.discovery.kinds.simulated import BEAM_PX, PICTURES, as_cutouts
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import beam_noise, draw_source

SEED = 20_260_518
EXAMPLES, POOL, SIDE_PX = 24, 120, 112
FAINTEST = 0.02
SIMULATED_AS = {
    "wide-angle tail": "WAT",
    "narrow-angle tail": "NAT",
    "X-shaped": "X",
    "ring": "Ring",
    "double-double": "Double-double",
    "one-sided jet": "One-sided",
    "FRI": "Twin-jet",
    "FRII": "FRII",
}
# The simulator's default mix of resolved sources, and 1 in 1,000 of each rare kind.
RESOLVED_MIX = {"Twin-jet": 0.033, "One-sided": 0.007, "FRII": 0.055, "WAT": 0.016, "NAT": 0.009}
RESOLVED_MIX |= dict.fromkeys(("Ring", "X", "Double-double"), 0.001)

Values = NDArray[Any]

_SURVEY, _FEWEST_OF_A_KIND = 40_000, 200
_FAINTEST_SNR, _COUNTS_SLOPE = 15, 0.9  # as in simulate_field


def observed(shapes: Iterable[str], rng: Generator) -> Iterator[Cutout]:
    """Draw resolved sources one by one, in noise, as bright as those of a simulated field."""
    for shape in shapes:
        snr = _FAINTEST_SNR * rng.uniform(0.002, 1) ** (-1 / _COUNTS_SLOPE)
        sky = np.float32(snr) * draw_source(shape, rng, side_px=SIDE_PX)
        yield Cutout(sky + beam_noise((SIDE_PX, SIDE_PX), BEAM_PX, rng), beam_px=BEAM_PX)


def _best(apart: Values, is_right: Values, weights: Values) -> list[int]:
    """Add the example that most raises the mean precision over the first half of the kind."""

    def precision(rows: list[int]) -> float:
        order = (apart[rows].min(axis=0) + apart[rows].mean(axis=0)).argsort()
        shares = (weights * is_right)[order].cumsum() / weights[order].cumsum()
        return float(shares[is_right[order]][: is_right.sum() // 2].mean())

    chosen: list[int] = []
    while len(chosen) < EXAMPLES:
        others = (row for row in range(len(apart)) if row not in chosen)
        chosen.append(max(others, key=lambda row: precision([*chosen, row])))
    return chosen


@click.command(help=__doc__)
@click.option("--model", "path", type=click.Path(path_type=Path), help="Choose with this model.")
def main(path: Path | None) -> None:
    rng, model, pictures = np.random.default_rng(SEED), load_model(path), {}
    shares = np.array(list(RESOLVED_MIX.values()))
    counts = np.maximum(shares * _SURVEY, _FEWEST_OF_A_KIND).astype(int)
    shapes, weights = np.repeat(list(RESOLVED_MIX), counts), np.repeat(shares / counts, counts)
    survey = model.encode(observed(shapes, rng))
    for kind, shape in SIMULATED_AS.items():
        images = np.array([draw_source(shape, rng, side_px=SIDE_PX) for _ in range(POOL)])
        pool = np.rint(255 * np.sqrt(images * (images > FAINTEST))).astype(np.uint8)
        encoded = model.encode(as_cutouts(pool))
        apart = cdist(encoded.vectors, survey.vectors).astype(np.float32)
        best = _best(apart, shapes[survey.kept] == shape, weights[survey.kept])
        pictures[kind] = pool[encoded.kept[best]]
    np.savez_compressed(PICTURES, allow_pickle=False, **pictures)


if __name__ == "__main__":
    main()
