"""One of a union's databases at one commit, and its segments as the union shows them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.schema import Column, Kind
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices
from cosfiredb.storage import ReadSnapshot, Segment, Store
from cosfiredb.union.columns import conversions

Answer = TypeVar("Answer")
Which = slice | Indices


class FunctionColumn:
    """A segment's column whose values come from a function of row offsets, and not from a file."""

    indices = sketch = None

    def __init__(self, kind: Kind, read: Callable[[Which], pa.Array]) -> None:
        self.kind, self.read = kind, read

    def floats(self, at: Indices) -> NDArray[Any]:
        return np.asarray(self.read(at).to_numpy(zero_copy_only=False))

    objects = floats


class ShardSegment(Segment):
    """A shard's segment, read by the union's column names and in its units.

    Attributes
    ----------
    replaced
        Columns that stand in for stored ones, by name.
    """

    def __init__(self, shard: "Shard", index: int) -> None:
        self._original = shard.original.segments[index]
        vars(self).update(vars(self._original))
        self._own_columns = shard.columns
        self.replaced: dict[str, FunctionColumn] = {}

    def stored(self, name: str) -> Any:
        own = self._own_columns.get(name.casefold())
        return self.replaced.get(name) or (own and self._original.stored(own.name))

    def conversions(self, column: Column) -> dict[str, tuple[str, str]]:
        own = self._own_columns.get(column.name.casefold())
        needed = conversions(own, column) if own else {}
        return {survey: units for survey, units in needed.items() if survey in self._surveys}


class Shard:
    """A database that this process has open. ``store`` is None for rows that are in no database."""

    def __init__(self, original: ReadSnapshot, store: Store | None = None) -> None:
        self.original, self._store = original, store
        self.folder, self.manifest = original.folder, original.manifest

    @property
    def store(self) -> Store:
        assert self._store is not None
        return self._store

    @lazy
    def columns(self) -> dict[str, Column]:
        """Its own columns, by their names in folded case."""
        return {column.name.casefold(): column for column in self.manifest.columns}

    @lazy
    def view(self) -> ReadSnapshot:
        """It alone, in a form that takes a union's columns."""
        from cosfiredb.union.snapshot import UnionSnapshot

        return UnionSnapshot([self])

    def segment(self, index: int) -> ShardSegment:
        return ShardSegment(self, index)

    def latest(self) -> "Shard":
        """Return the shard at its latest commit, which is this object if there has been none."""
        view = self.store.view()
        return (
            self
            if view.manifest.generation == self.manifest.generation
            else Shard(view, self.store)
        )

    def ask(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Call a function with the shard, in the process that has its files."""
        return function(self, *arguments)

    def close(self) -> None:
        self.store.close()
