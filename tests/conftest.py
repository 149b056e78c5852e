import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from cosfiredb_indexer.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets. CI may not skip the tests that need it."""
    folder = Path(os.environ.get("COSFIREDB_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no public data in {folder}; set COSFIREDB_DATA (see docs/data.md)")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process. An error that would show a traceback fails the test."""

    def run(*arguments, **options):
        words = [str(word) for word in arguments]
        return CliRunner().invoke(main, words, catch_exceptions=False, **options)

    return run
