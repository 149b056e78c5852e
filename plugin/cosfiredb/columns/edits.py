"""Which of a record's values its user has set. No input file overwrites those."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.schema import widen
from cosfiredb.ranges import Mask

EDITED = "_edited"  # a hidden column: the names of those columns, as a JSON list


def edited_names(cell: str | None) -> list[str]:
    names: list[str] = json.loads(cell) if cell else []
    return names


def edited_cells(cells: pa.Array) -> dict[str, Mask]:
    """Return, for each column that an `EDITED` column names, the rows that name it."""
    coded, found = cells.cast(pa.string()).fill_null("").dictionary_encode(), dict[str, Mask]()
    kinds = coded.indices.to_numpy()
    for kind, cell in enumerate(coded.dictionary.to_pylist()):
        for name in edited_names(cell):
            found[name] = found.get(name, False) | (kinds == kind)
    return found


def with_edits(cells: pa.Array, edits: Mapping[str, Mask]) -> pa.Array:
    """Return an `EDITED` column that also names these cells."""
    masks = edited_cells(cells)
    for name, mask in edits.items():
        masks[name] = masks.get(name, False) | mask
    if not masks or not len(cells):
        return pa.nulls(len(cells), pa.string())
    names = np.array(sorted(masks))
    kinds, of_row = np.unique([masks[name] for name in names], axis=1, return_inverse=True)
    texts = [json.dumps(names[kind].tolist()) if kind.any() else None for kind in kinds.T]
    return pa.array(texts, pa.string()).take(of_row.reshape(-1))


def differing(new: pa.Array, old: pa.Array) -> Mask:
    """Say which new values are not null, and not what the old ones were."""
    if new.type != old.type:
        new, old = widen(new, "text"), widen(old, "text")
    changed = pc.and_(new.is_valid(), pc.not_equal(new, old).fill_null(True))
    return np.asarray(changed.to_numpy(zero_copy_only=False), bool)
