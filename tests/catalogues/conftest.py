from types import SimpleNamespace

import pytest

from cosfiredb_indexer.catalogues import CatalogueOptions, open_catalogue


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read a catalogue, given as a path, text or bytes, into plain lists."""
    scratch = tmp_path_factory.mktemp("catalogue") / "sources.txt"

    def read_all(source, **options):
        if isinstance(source, str | bytes):
            scratch.write_bytes(source.encode() if isinstance(source, str) else source)
            source = scratch
        with open_catalogue(source, CatalogueOptions(**options)) as catalogue:
            chunk = catalogue.read()
        return SimpleNamespace(
            **{name: chunk.rows[name].to_pylist() for name in chunk.rows.column_names[:6]},
            table=chunk.rows,
            columns=chunk.rows.to_pydict(),
            rejected=[tuple(row.values()) for row in chunk.rejected.to_pylist()],
            messages=" ".join(catalogue.recognised.messages),
            recognised=catalogue.recognised,
        )

    return read_all
