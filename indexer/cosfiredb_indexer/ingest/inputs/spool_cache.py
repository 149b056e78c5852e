"""The spools of large catalogues, kept in a database's folder from one ingest to the next."""

import os
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from cosfiredb.errors import InputError
from cosfiredb.images.stamps import Stamp, digest
from cosfiredb.results.files import replacing
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.inputs.files import spelled
from cosfiredb_indexer.ingest.inputs.spool import Spool

FOLDER = "cache"
FEWEST_ROWS = 100_000  # a smaller catalogue is read again in a fraction of a second
_FILES_KEPT = 4


class SpoolCache:
    """Where one version of a catalogue is kept. Losing the file costs only time."""

    def __init__(
        self, db_path: Path, catalogue: str, stamp: Stamp | None, options: CatalogueOptions
    ) -> None:
        version = digest(repr((stamp, spelled(options), metadata.version("cosfiredb"))).encode())
        self._stem = f"{digest(os.fsencode(catalogue)):013x}"
        self._path = db_path / FOLDER / f"{self._stem}-{version:013x}.spool"

    def read(self) -> Spool | None:
        with suppress(OSError, ValueError), self._path.open("rb") as file:
            return Spool(file)
        return None

    def keep(self, spool: Spool, rows_used: int) -> None:
        """Save a spool if later calls are likely to want its other rows."""
        if spool.has_paths or spool.count < max(FEWEST_ROWS, 2 * rows_used):
            return
        with suppress(OSError, InputError):
            self._path.parent.mkdir(exist_ok=True)
            files = sorted(self._path.parent.iterdir(), key=os.path.getmtime, reverse=True)
            for age, path in enumerate(files, 1):
                # A hidden file is what a killed ingest left half written.
                if age >= _FILES_KEPT or path.name.startswith((self._stem, ".")):
                    path.unlink()
            with replacing(self._path) as file:
                file.write(spool.content)
