"""Train the model that ships with cosfiredb, from the public sets that it may use.

python scripts/train_default_model.py
python scripts/train_default_model.py --seed 1 -o other.model

It keeps the shipped grouper, which train_grouper.py makes. It takes about two minutes on one core.
docs/data.md says where the sets are published.
"""

import os
from pathlib import Path

import click

from cosfiredb.errors import CosfireError
from cosfiredb_indexer.cli.progress import progress_bars
from cosfiredb_indexer.training.default.corpus import as_examples, read_corpus
from cosfiredb_indexer.training.default.prototypes import configure_encoder
from cosfiredb_indexer.training.default.recipe import train_cosfire

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("COSFIREDB_DATA", ROOT.parent / "shared" / "data"))
SHIPPED = ROOT / "plugin" / "cosfiredb" / "encoders" / "default.model"


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), default=SHIPPED)
def main(seed: int, output: Path) -> None:
    try:
        sources = [source for source in read_corpus(DATA) if not source.is_reserved]
        examples = as_examples(sources)
    except (CosfireError, FileNotFoundError) as error:
        raise click.ClickException(f"{error} Set COSFIREDB_DATA; see docs/data.md.") from error
    encoder, weights = configure_encoder(seed), [source.weight for source in sources]
    with progress_bars() as report:
        model = train_cosfire(examples, seed=seed, report=report, encoder=encoder, weights=weights)
    model.save(output)
    click.echo(f"{output}: model {model.fingerprint}")


if __name__ == "__main__":
    main()
