"""Read the tables of objects that a query should leave out."""

import os
from collections.abc import Iterable

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.notices import warn
from cosfiredb_indexer.catalogues.catalogue import open_catalogue
from cosfiredb_indexer.catalogues.names import IDS, name_key
from cosfiredb_indexer.catalogues.tables import read_table

PathLike = str | os.PathLike[str]


def read_known_objects(paths: PathLike | Iterable[PathLike]) -> pa.Table:
    """Read catalogues, or tables of ids, for the ``exclude=`` of a query.

    Parameters
    ----------
    paths
        One file or several, in any format and with any notation that `open_catalogue` reads.

    Returns
    -------
    pyarrow.Table
        Whichever the files have of ``id``, ``survey``, and ``ra`` and ``dec`` in ICRS degrees.

    Raises
    ------
    InputError
        If a file cannot be read, or has neither positions nor ids.

    Examples
    --------
    >>> len(db.search(id=source_id, exclude=read_known_objects("simulated-catalogue.fits")))
    0
    """
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    return pa.concat_tables(map(_read_known, files), promote_options="default")


def _read_known(path: PathLike) -> pa.Table:
    try:
        catalogue = open_catalogue(path)
    except InputError as error:
        return _read_ids(path, error)
    with catalogue:
        chunk = catalogue.read()
    # Row numbers do not say which object is meant, so positions alone are used if there are any.
    is_numbered = all(name.isdigit() for name in chunk.rows["id"].to_pylist())
    by_position = is_numbered and len(chunk.rows) and not chunk.rows["ra"].null_count
    lost = [row for row in chunk.rejected.to_pylist() if not row["reason"].startswith("repeats")]
    if lost:
        outcome = "are not used" if by_position else "are matched by id only"
        first = f"row {lost[0]['row']} {lost[0]['reason']}"
        warn(f"{path}: {len(lost):,} of its rows {outcome} ({first}).")
    if by_position:
        return chunk.rows.select(["ra", "dec"])
    parts = [chunk.rows.select(["id", "ra", "dec"]), chunk.rejected.select(["id"])]
    return pa.concat_tables(parts if lost else parts[:1], promote_options="default")


def _read_ids(path: PathLike, refusal: InputError) -> pa.Table:
    table = read_table(path)
    keys = {name_key(name): name for name in table.column_names}
    name = next((keys[key] for key in IDS if key in keys), None)
    if name is None:
        raise InputError(
            f"{path} has no positions and no ids to exclude. "
            "Give it a header line that names ra and dec, or id."
        ) from refusal
    survey = {"survey": table[keys["survey"]].cast(pa.string())} if "survey" in keys else {}
    return pa.table({"id": table[name], **survey})
