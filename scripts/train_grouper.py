"""Train the rule that groups components into galaxies, and put it into the shipped model.

python scripts/train_grouper.py
python scripts/train_grouper.py --seed 1 -o other.model

It takes about three minutes on one core. docs/data.md says where the data is published.
"""

import os
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from pyarrow import csv

from cosfiredb.encoders.cosfire.encoder import CosfireEncoder, GalaxyEncoder
from cosfiredb.encoders.model import load_model
from cosfiredb.images.reading import read_cutout
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.cli.progress import progress_bars
from cosfiredb_indexer.datasets.zoo import ZooField, read_zoo
from cosfiredb_indexer.training.default.source_images import SourceImages
from cosfiredb_indexer.training.grouping.pictures import images_of_picture
from cosfiredb_indexer.training.grouping.recipe import train_grouper

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("COSFIREDB_DATA", ROOT.parent / "shared" / "data"))
SHIPPED = ROOT / "plugin" / "cosfiredb" / "encoders" / "default.model"
CLEARANCE_ARCSEC = 30


def training_data() -> tuple[list[ZooField], list[SourceImages]]:
    """Return the Zoo's fields and the paper's pictures, but for any near a source to test on."""
    paper, raw = (
        csv.read_csv(DATA / name / "catalogue.csv").to_pylist()
        for name in ("first-galaxies", "first-fits")
    )
    tested = [row for row in paper if row["split"] != "train"] + raw
    ra, dec = np.array([(row["ra"], row["dec"]) for row in tested]).T[..., None]
    zoo = [
        field
        for field in read_zoo(DATA / "rgz-groups" / "components.csv")
        if not field.is_held_out
        and 3600 * separation_deg(ra, dec, field.rows.ra, field.rows.dec).min() > CLEARANCE_ARCSEC
    ]
    pictures = [
        images_of_picture(
            read_cutout(DATA / "first-galaxies" / row["path"]).pixels,
            is_compact=row["label"] == "Compact",
        )
        for row in paper
        if 3600 * separation_deg(ra, dec, row["ra"], row["dec"]).min() > CLEARANCE_ARCSEC
    ]
    return zoo, pictures


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), default=SHIPPED)
def main(seed: int, output: Path) -> None:
    try:
        zoo, pictures = training_data()
    except FileNotFoundError as error:
        raise click.ClickException(f"{error}. Set COSFIREDB_DATA; see docs/data.md.") from error
    with progress_bars() as report:
        grouper = train_grouper(zoo, pictures, seed=seed, report=report)
    model = load_model()
    assert isinstance(model.encoder, CosfireEncoder)
    preparation = replace(model.encoder.preparation, linker=grouper)
    model = replace(model, encoder=GalaxyEncoder(model.encoder.banks, preparation))
    model.save(output)
    click.echo(f"{output}: model {model.fingerprint}")


if __name__ == "__main__":
    main()
