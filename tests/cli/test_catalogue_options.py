import click
from click.testing import CliRunner

from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.cli.options.catalogue import catalogue_options, image_options


@click.command()
@catalogue_options
@image_options
def command(**given):
    return given


def test_the_options_arrive_as_one_argument():
    words = ["--ra-column", "x", "--flux-unit", "Jy", "--frame", "Galactic", "--plane", "0"]
    assert command.main([*words, "--beam", "6"], standalone_mode=False) == {
        "options": CatalogueOptions(ra_column="x", flux_unit="Jy", frame="galactic"),
        "plane": 0,
        "beam_arcsec": 6,
    }


def test_a_wrong_unit_is_a_usage_error():
    result = CliRunner().invoke(command, ["--size-unit", "Jy"])
    assert result.exit_code == 2
    assert "arcsec, arcmin or deg" in result.output
