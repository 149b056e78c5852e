"""Draw the simulated examples that ship for 'cosfiredb search --kind'.

python scripts/draw_kinds.py

They depend on the simulator alone, and on no model.
"""

import numpy as np

from cosfiredb.discovery.kinds.simulated import BEAM_PX, PICTURES
from cosfiredb_indexer.simulation import draw_source, typical_size_beams

SEED = 20_260_518
EXAMPLES, SIDE_PX = 16, 112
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


def main() -> None:
    rng, pictures = np.random.default_rng(SEED), {}
    for kind, shape in SIMULATED_AS.items():
        sizes = [max(typical_size_beams(shape, rng) for _ in range(2)) for _ in range(EXAMPLES)]
        images = np.array(
            [draw_source(shape, rng, side_px=SIDE_PX, size_px=size * BEAM_PX) for size in sizes]
        )
        pictures[kind] = np.rint(255 * np.sqrt(images * (images > FAINTEST))).astype(np.uint8)
    np.savez_compressed(PICTURES, allow_pickle=False, **pictures)


if __name__ == "__main__":
    main()
