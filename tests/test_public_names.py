"""The names that released manuals show stay importable, and each module lists them as public."""

import importlib
import inspect
import subprocess
import sys

import pytest

import cosfiredb

RELEASED = {
    "cosfiredb": "CorruptError CosfireError Database InputError LimitError LockedError ModelError "
    "NotFoundError QueryError StorageError create exists open",
    "cosfiredb.images.reading": "open_image read_cutout",
    "cosfiredb.query.filters": "quote quote_name",
    "cosfiredb.results.samp": "send_table",
    "cosfiredb.results.writers": "table_bytes write_table",
    "cosfiredb.sql": "register",
    "cosfiredb_indexer.catalogues": "CatalogueOptions open_catalogue",
    "cosfiredb_indexer.evaluation.metrics": "Ranking",
    "cosfiredb_indexer.ingest": "ingest watch",
    "cosfiredb_indexer.service": "Limits create_app",
    "cosfiredb_indexer.simulation": "DEFAULT_MIX write_field",
}
RELEASED_METHODS = (
    "add anomalies anomaly batch check chunks close codes columns count encode frozen get "
    "get_state info label labels lookup nearest ordinary_neighbours projects put_blob put_state "
    "reindex remove scan search select snapshot suggest surveys thumbnails unlabel update version"
)


@pytest.mark.parametrize("name", RELEASED)
def test_a_module_lists_its_released_names_and_has_all_that_it_lists(name):
    module = importlib.import_module(name)
    assert set(RELEASED[name].split()) <= set(module.__all__)
    assert [public for public in module.__all__ if not hasattr(module, public)] == []


def test_the_database_keeps_its_methods_and_documents_every_one():
    members = {name: value for name, value in vars(cosfiredb.Database).items() if name[0] != "_"}
    assert set(RELEASED_METHODS.split()) <= members.keys()
    assert [name for name, value in members.items() if not inspect.getdoc(value)] == []


def test_the_list_of_commands_loads_no_numerical_library():
    program = (
        "import sys; from cosfiredb_indexer.cli import main;"
        "main(['--help'], standalone_mode=False);"
        "sys.exit(', '.join({'numpy', 'pyarrow', 'astropy', 'faiss'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)
