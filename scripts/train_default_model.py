"""Train the model that ships with cosfiredb, from the training split of first-galaxies.

python scripts/train_default_model.py
python scripts/train_default_model.py --seed 1 -o other.model

It takes about three minutes on one core. docs/data.md says where the pictures are published.
"""

import os
from itertools import chain
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from cosfiredb.encoders.cosfire.preprocessing.isolation import Linker
from cosfiredb.encoders.cosfire.preprocessing.patch import window_px
from cosfiredb.encoders.cosfire.preprocessing.preparation import Preparation
from cosfiredb.errors import CosfireError
from cosfiredb.progress import Report
from cosfiredb_indexer.cli.progress import progress_bars
from cosfiredb_indexer.datasets.examples import Examples, sample_examples
from cosfiredb_indexer.datasets.inputs import LabelledInputs
from cosfiredb_indexer.training.default import linking
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.recipe import train_cosfire
from cosfiredb_indexer.training.default.scribbles import scribble
from cosfiredb_indexer.training.default.source_images import (
    SIMULATED_KINDS,
    SourceImages,
    simulated_images,
)

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("COSFIREDB_DATA", ROOT.parent / "shared" / "data"))
SHIPPED = ROOT / "plugin" / "cosfiredb" / "encoders" / "default.model"


def train_linker(examples: Examples, *, seed: int, report: Report) -> Linker:
    """Place the pictures' sources, simulated ones and scribbles among simulated neighbours."""
    rng = np.random.default_rng(seed)
    telescope = Telescope(rng)
    real = [
        linking.images_of_picture(cutout.pixels, is_compact=label == "Compact")
        for cutout, label in zip(examples.cutouts, examples.labels, strict=True)
    ]
    simulated = (images for _, images in simulated_images(SIMULATED_KINDS, 6000, rng))
    scribbled = (
        SourceImages(image, image, False) for image in (scribble(rng) for _ in range(1200))
    )
    scenes = chain(
        linking.linking_scenes(real, telescope, repeats=4),
        linking.picture_scenes(real, telescope, repeats=3),
        linking.linking_scenes(chain(simulated, scribbled), telescope, repeats=1),
    )
    with threadpool_limits(1):
        return linking.fit_linker(scenes, seed=seed, report=report)


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), default=SHIPPED)
def main(seed: int, output: Path) -> None:
    try:
        inputs = LabelledInputs(catalogue=DATA / "first-galaxies" / "catalogue.csv")
        examples = sample_examples(inputs.read(window_px)).examples
    except CosfireError as error:
        raise click.ClickException(f"{error} Set COSFIREDB_DATA; see docs/data.md.") from error
    with progress_bars() as report:
        preparation = Preparation(train_linker(examples, seed=seed, report=report))
        model = train_cosfire(examples, seed=seed, report=report, preparation=preparation)
    model.save(output)
    click.echo(f"{output}: model {model.fingerprint}")


if __name__ == "__main__":
    main()
