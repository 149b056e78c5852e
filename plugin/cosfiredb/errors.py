"""The one exception family. Each message is a line that gives the cause and the remedy."""

import importlib
from types import ModuleType


class CosfireError(Exception):
    """Base of every error that cosfiredb raises on purpose."""


class InputError(CosfireError):
    """An image, catalogue or table cannot be used as given."""


class LimitError(InputError):
    """An input is past a stated limit of size or nesting."""


class IncompleteError(InputError):
    """A file ends early: it is truncated, or still being written."""


class RejectedSourceError(InputError):
    """A cutout holds nothing to describe. The message is the reason."""


class QueryError(CosfireError):
    """A filter, region or other argument of a query is wrong."""


class NotFoundError(QueryError):
    """No source has that id or lies at that position."""


class ModelError(CosfireError):
    """A model file is unreadable, or is not the model that made a database's codes."""


class StorageError(CosfireError):
    """A database cannot be opened, read or written."""


class LockedError(StorageError):
    """Another writer holds the database."""


class SameProcessIdError(StorageError):
    """A process in another container uses the database, and has this process's id."""


class CorruptError(StorageError):
    """A database's files are damaged."""


class ClusterError(CosfireError):
    """A Dask cluster cannot be reached, or cannot run our work."""


class SampError(CosfireError):
    """No SAMP hub is running, or no program on it takes a table."""


class MissingExtraError(CosfireError):
    """A feature needs an optional dependency that is not installed."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is not installed. Install the '{extra}' extra: "
            f"run pip install '.[{extra}]' in a clone of cosfiredb."
        ) from error
