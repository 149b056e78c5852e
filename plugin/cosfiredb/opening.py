"""Open or create a database."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cosfiredb.codes import MAX_BITS, MAX_VECTOR_BYTES, CodeLayout
from cosfiredb.database import Database, PathLike, resolved
from cosfiredb.errors import InputError, ModelError, StorageError
from cosfiredb.storage import Manifest, Store, is_database, make_folder

if TYPE_CHECKING:
    from cosfiredb.encoders.model import Model

WAIT_S = 10.0  # A long writer gives way between its commits, which are a few seconds apart.


def exists(path: PathLike) -> bool:
    """Say whether a folder holds a database."""
    return is_database(resolved(path))


def listed(path: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path or several as a list, spelt as they were given."""
    given: list[Any] = [path]
    if isinstance(path, Iterable) and not isinstance(path, str | bytes):
        given = list(path)
    if not given:
        raise InputError("The list of databases is empty. Name at least one.")
    for own in given:
        resolved(own)  # It refuses what is not a path.
    return [Path(os.fsdecode(own)) for own in given]


def origin(
    db: Database | PathLike | Iterable[PathLike], scheduler: str | None
) -> tuple[list[Path], str | None]:
    """Return the paths and the scheduler with which to open a database, or to open it again."""
    if isinstance(db, Database):
        return getattr(db, "paths", [db.path]), getattr(db, "scheduler", None)
    return listed(db), scheduler


def folders(path: PathLike | Iterable[PathLike], scheduler: str | None = None) -> list[Path]:
    """Return the folders that one path or several name, each once. A worker resolves its own."""
    return list(dict.fromkeys(listed(path) if scheduler else map(resolved, listed(path))))


def open(
    path: PathLike | Iterable[PathLike],
    mode: Literal["r", "w"] = "r",
    *,
    wait_s: float = WAIT_S,
    scheduler: str | None = None,
) -> Database:
    """Open a database, or several as the one that merging them would give.

    Parameters
    ----------
    path
        Its folder, or a list of folders. Several can only be read.
    mode
        "r" takes no lock, and sees each new commit at its next call. "w" is the one writer.
    wait_s
        How many seconds a writer waits for another to give way.
    scheduler
        The address of a Dask scheduler. The folders are then on its workers' disks, and are read
        there.

    Raises
    ------
    StorageError
        If the folder is not a database. It is a `LockedError` if the wait runs out.
    ModelError
        If several databases have different models.
    ClusterError
        If no worker has one of the folders, now or at any later call.

    Examples
    --------
    >>> with cosfiredb.open("survey.db") as reader:
    ...     len(reader.search(image="source.fits", k=5))
    5
    """
    if mode not in ("r", "w"):
        raise InputError(f"mode is {mode!r}. Give 'r' to read, or 'w' to write too.")
    paths = folders(path, scheduler)
    if len(paths) == 1 and not scheduler:
        return Database(Store(paths[0], writable=mode == "w", wait_s=wait_s))
    from cosfiredb.union.database import UnionDatabase
    from cosfiredb.union.store import only_read

    if mode == "w":
        raise only_read(" + ".join(own.name for own in paths))
    return UnionDatabase(paths, scheduler or None)


def _own_layout(*numbers: int) -> CodeLayout:
    bits, class_bits, vector_bytes, class_dims, shape_unit, detail_dims = numbers
    if all(hasattr(number, "__index__") for number in numbers):
        fits = 8 <= bits <= MAX_BITS and 0 <= class_bits <= bits
        fits = fits and 0 <= class_dims <= vector_bytes and shape_unit >= 0
        fits = fits and 0 <= detail_dims <= vector_bytes - class_dims
        if fits and bits % 8 == class_bits % 8 == 0 and 0 <= vector_bytes <= MAX_VECTOR_BYTES:
            return CodeLayout(*map(int, numbers))
    raise InputError(
        f"bits={bits}, class_bits={class_bits}, vector_bytes={vector_bytes}, "
        f"class_dims={class_dims}, shape_unit={shape_unit}, detail_dims={detail_dims} is not a "
        f"layout. Give multiples of 8 up to {MAX_BITS} for bits, at most {MAX_VECTOR_BYTES} vector "
        "bytes, and parts that fit."
    )


def _mismatch(database: Database, wanted: Manifest) -> ModelError:
    if wanted.fingerprint == database.fingerprint:
        has, asked = (
            ", ".join(f"{name}={value}" for name, value in asdict(side.layout).items() if value)
            for side in (database, wanted)
        )
        return ModelError(
            f"{database.path} was made with {has}, not {asked}. Match it, or name a new folder."
        )
    own, other = (
        f"model {side.fingerprint}" if side.fingerprint else f"no model ({side.layout.bits} bits)"
        for side in (database, wanted)
    )
    return ModelError(
        f"{database.path} holds codes from {own}, which cannot be compared with codes from "
        f"{other}. Use its own model, or a new database."
    )


def create(
    path: PathLike,
    *,
    bits: int | None = None,
    model: "Model | PathLike | None" = None,
    class_bits: int = 0,
    vector_bytes: int = 0,
    class_dims: int = 0,
    shape_unit: int = 0,
    detail_dims: int = 0,
    exist_ok: bool = False,
    wait_s: float = WAIT_S,
) -> Database:
    """Create a database, and return it open for writing.

    Parameters
    ----------
    bits, class_bits, vector_bytes, class_dims, shape_unit, detail_dims
        The layout of a caller's own codes; see `CodeLayout`.
    model
        The model, or its file, that will make the codes. Without it or ``bits``, the default.
    exist_ok
        Open a database that is already there, provided that it has the given layout or model.
    wait_s
        How many seconds to wait for another writer.

    Raises
    ------
    StorageError
        If the folder is in use, unless it is a database and ``exist_ok``.
    ModelError
        If the model cannot be read, or is not that of the existing database.

    Examples
    --------
    >>> with cosfiredb.create("mine.db", bits=64) as mine:
    ...     len(mine), mine.layout.bits
    (0, 64)
    """
    if bits is None and (class_bits or vector_bytes or class_dims or shape_unit or detail_dims):
        raise InputError("class_bits and vector_bytes describe your own codes. Give bits too.")
    folder = resolved(path)
    is_new = not is_database(folder)
    if isinstance(model, str | os.PathLike) or (is_new and model is None and bits is None):
        from cosfiredb.encoders.model import load_model

        model = load_model(model)
    wanted = None
    if model is not None:
        if bits not in (None, model.layout.bits):
            raise ModelError(
                f"The model makes {model.layout.bits} bits, not {bits}. Leave bits out."
            )
        wanted = Manifest(
            model.layout, model.fingerprint, poor_match=model.poor_match_dissimilarity
        )
    elif bits is not None:
        parts = class_bits, vector_bytes, class_dims, shape_unit, detail_dims
        wanted = Manifest(_own_layout(bits, *parts), None)
    if is_new and wanted:
        is_new = make_folder(folder, wanted, model.to_bytes() if model else None, wait_s)
    if not is_new and not exist_ok:
        raise StorageError(f'{folder} already exists. Open it with mode="w", or name a new folder.')
    database = open(folder, "w", wait_s=wait_s)
    if wanted and (wanted.layout, wanted.fingerprint) != (database.layout, database.fingerprint):
        database.close()
        raise _mismatch(database, wanted)
    return database
