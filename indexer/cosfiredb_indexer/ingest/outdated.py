"""Find the records that a changed catalogue or mosaic no longer stands behind."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb_indexer.ingest.identity import CATALOGUE, CONTENT, IMAGE
from cosfiredb_indexer.ingest.sources import Source, row_digests
from cosfiredb_indexer.ingest.spool import Rows, Spool
from cosfiredb_indexer.ingest.writer import Writer

_LISTED_IN_FILTER = 64


def _records(writer: Writer, lineage: int, images: AbstractSet[int] | None) -> Iterator[pa.Table]:
    where = f"{CATALOGUE} = {lineage}"
    if images and len(images) <= _LISTED_IN_FILTER:
        where += f" and {IMAGE} in ({', '.join(map(str, images))})"
    return filter(len, writer.scan(where, ["id", IMAGE, CONTENT]))


def _sorted(values: Iterable[int]) -> NDArray[np.int64]:
    return np.sort(np.fromiter(values, np.int64))


def _among(values: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values, "left")


def outdated_on_mosaics(
    writer: Writer,
    lineage: int,
    spool: Spool,
    rows: Rows,
    *,
    current: AbstractSet[int],
    stale: AbstractSet[int],
    everywhere: bool,
) -> set[str]:
    """Return a catalogue's records that were cut from a stale image, or whose row has changed.

    Only records from the images at hand count, since only they can be cut again. With `everywhere`,
    so do records from any other image whose id has left the catalogue.
    """

    @cache
    def contents() -> NDArray[np.int64]:
        return _sorted(one for block in spool.blocks(rows) for one in row_digests(block))

    @cache
    def ids() -> NDArray[np.int64]:
        return _sorted(hash(one) for block in spool.blocks() for one in block["id"].to_pylist())

    leaving: set[str] = set()
    at_hand, earlier = _sorted(current), _sorted(stale)
    for records in _records(writer, lineage, None if everywhere else current | stale):
        images = records[IMAGE].to_numpy()
        here, gone = _among(images, at_hand), _among(images, earlier)
        if here.any():
            gone |= here & ~_among(records[CONTENT].to_numpy(), contents())
        if everywhere and not here.all():
            stored = records["id"].to_pylist()
            plain = [name.rpartition("@")[0] for name in stored]
            listed = [_among(np.array([*map(hash, names)]), ids()) for names in (stored, plain)]
            gone |= ~(listed[0] | listed[1])
        leaving.update(records["id"].filter(gone).to_pylist())
    return leaving


def outdated_cutouts(
    writer: Writer, lineage: int, sources: Iterable[Source], *, images: AbstractSet[int]
) -> tuple[set[str], bool]:
    """Return the records of a `path` catalogue whose row or cutout has changed or left.

    Also return whether any of its records was made from one of these images.
    """
    leaving: set[str] = set()
    contents, known, related = None, _sorted(images), False
    for records in _records(writer, lineage, None):
        if contents is None:
            contents = _sorted(source.content for source in sources)
        related |= bool(_among(records[IMAGE].to_numpy(), known).any())
        gone = ~_among(records[CONTENT].to_numpy(), contents)
        leaving.update(records["id"].filter(gone).to_pylist())
    return leaving, related
