"""How often a source, rendered as people have it, finds its original.

python -m benchmarks.pictures [MODEL]
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import cosfiredb
from benchmarks.support.common import print_table
from benchmarks.support.datasets import catalogue, read_picture
from benchmarks.support.picture_styles import STYLES
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.ingest import ingest

MAIN_STYLES = ("enlarged", "inverted", "in colour with a white margin")
_BEAMS = (12, 30)


def picture_recall(
    model: Model, styles: Iterable[str] = MAIN_STYLES, *, most: int | None = None, seed: int = 0
) -> dict[str, float]:
    """Return, for each style, the share of pictures whose original is among their first 10 hits.

    The database is all of first-labelled. The queries are its sources of 12 to 30 beams, or the
    first `most` of them. The shipped model measures those sizes. A refusal counts as a miss.
    """
    paths = [Path(row["path"]) for row in catalogue("first-labelled")]
    sizes = load_model().encode(map(read_cutout, paths))
    extents = sizes.columns["extent_beams"]
    chosen = sizes.kept[(extents >= _BEAMS[0]) & (extents <= _BEAMS[1])][:most]
    shares = {}
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "pictures.model"))
        ingest(Path(folder, "pictures.db"), paths, model=saved, workers=1)
        with cosfiredb.open(Path(folder, "pictures.db")) as db:
            for style in styles:
                rng, found = np.random.default_rng(seed), 0
                for path in (paths[index] for index in chosen):
                    picture = STYLES[style]((read_picture(path) / 255).astype(np.float32), rng)
                    try:
                        found += path.stem in db.search(image=picture, k=10)["id"]
                    except RejectedSourceError:
                        continue
                shares[style] = found / len(chosen)
    return shares


def main() -> None:
    shares = picture_recall(load_model(*sys.argv[1:2]), STYLES)
    rows = [(style, f"{share:.2f}") for style, share in shares.items()]
    print_table("A picture finds its original", ("Picture", "In the top 10"), rows)


if __name__ == "__main__":
    main()
