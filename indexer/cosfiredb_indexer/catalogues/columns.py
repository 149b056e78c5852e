"""A table's columns, looked up by key, UCD or option while their roles are being worked out."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.cells import to_numbers
from cosfiredb_indexer.catalogues.dialects import Dialect, matching_dialects
from cosfiredb_indexer.catalogues.formats.raw import RawTable
from cosfiredb_indexer.catalogues.names import SIZES, name_key, split_name
from cosfiredb_indexer.catalogues.options import NO_COLUMN, CatalogueOptions
from cosfiredb_indexer.catalogues.units import bare_unit

_LISTED = 15


class Columns:
    """The fields and first rows of a table. A column is known by its place, as names may repeat."""

    def __init__(
        self, name: str, table: RawTable, sample: list[pa.Array], options: CatalogueOptions
    ) -> None:
        self.name, self.table, self.sample, self.options = name, table, sample, options
        self.fields = table.fields
        self.keys = [name_key(field.name) for field in table.fields]
        self.dialect = self._find_dialect()

    def _find_dialect(self) -> Dialect | None:
        for dialect in matching_dialects(set(self.keys), self.table.preamble):
            place = self.first([dialect.size_key, *SIZES])
            if place is None:
                return dialect
            sizes = to_numbers(self.sample[place], self.table.decimal, either_mark=True)
            if not (sizes > 0).any() or dialect.fits_size(float(np.median(sizes[sizes > 0]))):
                return dialect
        return None

    def named(self, keys: Iterable[str]) -> list[int]:
        """The columns with these keys, in the order of the keys."""
        return [place for key in keys if key for place, ours in enumerate(self.keys) if ours == key]

    def first(self, keys: Iterable[str]) -> int | None:
        return next(iter(self.named(keys)), None)

    def with_ucd(self, *words: str) -> list[int]:
        ucds = [set(field.ucd.lower().split(";")) for field in self.fields]
        return [at for at, ucd in enumerate(ucds) if ucd >= {*words} and "stat.error" not in ucd]

    def choose(self, role: str, likely: int | None) -> int | None:
        """The column that a role's option names, or else the likely one."""
        wanted: str | None = getattr(self.options, f"{role}_column")
        if wanted is None:
            return likely
        for spell in (str, str.lower, lambda name: re.sub(r"[\W_]", "", name.lower())):
            for place, field in enumerate(self.fields):
                if spell(field.name) == spell(wanted):
                    return place
        if wanted.lower() == NO_COLUMN:
            return None
        raise InputError(
            f"{self.name} has no column {wanted!r} for --{role}-column. It has: {self.listing()}."
        )

    def unit(self, place: int) -> str:
        """The unit that the file gives a column, in its own field or in its name."""
        field = self.fields[place]
        return bare_unit(field.unit) or split_name(field.name)[1]

    def varies(self, place: int) -> bool:
        """Whether most of the first rows differ, as ids do and the names of fields do not."""
        cells = self.sample[place]
        return 2 * len(cells.drop_null().unique()) > len(cells)

    def label(self, place: int) -> str:
        """A column's name for a message, with any control characters escaped."""
        return repr(self.fields[place].name[:60])[1:-1]

    def listing(self) -> str:
        shown = [self.label(place) for place in range(min(len(self.fields), _LISTED))]
        return ", ".join(shown + ["..."] * (len(self.fields) > _LISTED))
