"""A view of rows that belong to no database."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from cosfiredb.codes import Codes, Vectors
from cosfiredb.storage import editing
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.reading import ReadSnapshot
from cosfiredb.storage.records.blocks import Rows
from cosfiredb.storage.records.manifest import Manifest
from cosfiredb.storage.store import Store, make_folder


def scratch_view(
    manifest: Manifest, codes: Codes, vectors: Vectors, columns: Mapping[str, pa.Array]
) -> ReadSnapshot:
    """Index some rows, numbered from 0, in files that are mapped and then deleted."""
    with tempfile.TemporaryDirectory(prefix="cosfiredb-") as name:
        make_folder(Path(name), manifest, None, 0)
        with closing(Store(Path(name), writable=True)) as store:
            with Draft(store) as draft:
                editing.append(draft, Rows(np.arange(len(codes)), codes, vectors, columns), None)
            return store.view()
