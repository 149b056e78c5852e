"""The option of the verbs that go back to the original images."""

from pathlib import Path

import click

images_option = click.option(
    "--images",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Where to look for images that have moved. May be repeated.",
)
