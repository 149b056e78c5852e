"""Similarity search for radio surveys.

>>> with cosfiredb.open("survey.db") as db:
...     hits = db.search(image="source.fits", k=20, where="flux_mjy > 10")
"""

import importlib
from typing import TYPE_CHECKING, Any

from cosfiredb.address_space import reserve_little as _reserve_little
from cosfiredb.errors import (
    CorruptError,
    CosfireError,
    InputError,
    LimitError,
    LockedError,
    ModelError,
    NotFoundError,
    QueryError,
    StorageError,
)
from cosfiredb.notices import CosfireWarning

if TYPE_CHECKING:
    from cosfiredb.database import Database
    from cosfiredb.encoders.model import Model, load_model
    from cosfiredb.opening import create, exists, open

__all__ = [
    "CorruptError",
    "CosfireError",
    "CosfireWarning",
    "Database",
    "InputError",
    "LimitError",
    "LockedError",
    "Model",
    "ModelError",
    "NotFoundError",
    "QueryError",
    "StorageError",
    "create",
    "exists",
    "load_model",
    "open",
]

_reserve_little()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that the command line's help loads no numerical library."""
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("cosfiredb")
        if name not in __all__:
            raise AttributeError(f"module 'cosfiredb' has no attribute {name!r}")
        home = "encoders.model" if name in ("Model", "load_model") else "opening"
        return getattr(importlib.import_module(f"cosfiredb.{home}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
