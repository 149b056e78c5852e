"""A database's codes as a FAISS index of the caller's own."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.query.selection import Selection
from cosfiredb.ranges import slices
from cosfiredb.storage.scan import indexes

_PIECE_ROWS = 1 << 18


class FaissIndex(NamedTuple):
    """A FAISS binary index, and the id of the source that each of its labels stands for."""

    index: Any
    ids: NDArray[np.object_]


def to_faiss(selection: Selection) -> FaissIndex:
    """Copy the codes that pass into an index of the database's type, in the order added."""
    view, addresses, lists = selection.view, selection.addresses(), selection.view.manifest.lists
    pieces = (view.split(addresses[rows]).codes() for rows in slices(len(addresses), _PIECE_ROWS))
    index = indexes.filled(pieces, view.layout.bits, view.centroids, lists.nprobe if lists else 1)
    row_set = view.split(addresses)
    ids = row_set.texts(view.columns["id"])
    if len(view.manifest.surveys) > 1:
        found = view.find_everywhere(row_set.read(view.columns["id"]))
        is_shared = sum(own >= 0 for _, own in found) > 1
        surveys = view.split(addresses[is_shared]).texts(view.columns["survey"])
        ids[is_shared] = surveys + ":" + ids[is_shared]
    return FaissIndex(index, ids)
