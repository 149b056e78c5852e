"""A table's columns, looked up by key, UCD or option while their roles are being worked out."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.cells import matches, to_numbers
from cosfiredb_indexer.catalogues.dialects.surveys import Dialect, matching_dialects
from cosfiredb_indexer.catalogues.names import (
    EQUATORIAL_PAIRS,
    SIZES,
    join_tag,
    name_key,
    split_name,
)
from cosfiredb_indexer.catalogues.options import NO_COLUMN, CatalogueOptions
from cosfiredb_indexer.catalogues.readers.raw import RawTable
from cosfiredb_indexer.catalogues.units import bare_unit

_LISTED = 15


class Columns:
    """The fields and first rows of a table. A column is known by its place, as names may repeat."""

    def __init__(
        self, name: str, table: RawTable, sample: list[pa.Array], options: CatalogueOptions
    ) -> None:
        self.name, self.table, self.sample, self.options = name, table, sample, options
        self.fields = table.fields
        self.messages = list(table.messages)
        self.counterpart: set[int] = set()  # in a cross-match, the other catalogue's columns
        # A tag such as _1 is from a cross-match only if a position has it too.
        split = [join_tag(field.name) for field in table.fields]
        tagged = {(name_key(name), tag) for name, tag in split if tag}
        joined = {
            tag
            for key, tag in tagged
            for ra, dec in EQUATORIAL_PAIRS
            if key == ra and (dec, tag) in tagged
        }
        self.tags = [tag if tag in joined else "" for _, tag in split]
        self._names = [
            name if tag in joined else field.name
            for (name, tag), field in zip(split, table.fields, strict=True)
        ]
        self.keys = [name_key(name) for name in self._names]
        self._places: dict[str, list[int]] = {}
        for index in sorted(range(len(self.keys)), key=lambda index: bool(self.tags[index])):
            self._places.setdefault(self.keys[index], []).append(index)
        self.dialect = self._find_dialect()

    def _find_dialect(self) -> Dialect | None:
        for dialect in matching_dialects(set(self.keys), self.table.preamble):
            index = self.first([dialect.size_key, *SIZES])
            if index is None:
                return dialect
            sizes = to_numbers(self.sample[index], self.table.decimal, either_mark=True)
            if not (sizes > 0).any() or dialect.fits_size(float(np.median(sizes[sizes > 0]))):
                return dialect
        return None

    def named(self, keys: Iterable[str]) -> list[int]:
        """The columns with these keys, in the order of the keys, but a counterpart's last."""
        indices = [index for key in keys if key for index in self._places.get(key, ())]
        return sorted(indices, key=self.counterpart.__contains__)

    def first(self, keys: Iterable[str]) -> int | None:
        return next(iter(self.named(keys)), None)

    def with_ucd(self, *words: str) -> list[int]:
        ucds = ((at, {*f.ucd.lower().split(";")}) for at, f in enumerate(self.fields) if f.ucd)
        return [at for at, ucd in ucds if ucd >= {*words} and "stat.error" not in ucd]

    def with_role(self, role: str) -> list[int]:
        return [index for index, field in enumerate(self.fields) if field.role == role]

    def refusal(self, option: str, cause: str, remedy: str = "Leave it out") -> InputError:
        return InputError(f"--{option} cannot apply to {self.name}: {cause}. {remedy}.")

    def is_sexagesimal(self, index: int) -> bool:
        cells = self.sample[index]
        return cells.type == pa.string() and bool(matches(cells, r"\d[:h ] ?\d").any())

    def choose(self, role: str, likely: int | None) -> int | None:
        """The column that a role's option names, or else the likely one."""
        wanted: str | None = getattr(self.options, f"{role}_column")
        if wanted is None:
            return likely
        for spell in (str, str.lower, lambda name: re.sub(r"[\W_]", "", name.lower())):
            for index, field in enumerate(self.fields):
                if spell(field.name) == spell(wanted):
                    return index
        if wanted.lower() == NO_COLUMN:
            return None
        raise InputError(
            f"{self.name} has no column {wanted!r} for --{role}-column. It has: {self.listing()}."
        )

    def unit(self, index: int) -> str:
        """The unit that the file gives a column, in its own field or in its name."""
        return bare_unit(self.fields[index].unit) or split_name(self._names[index])[1]

    def varies(self, index: int) -> bool:
        """Whether most of the first rows differ, as ids do and the names of fields do not."""
        cells = self.sample[index]
        return 2 * len(cells.drop_null().unique()) > len(cells)

    def label(self, index: int) -> str:
        """A column's name for a message, with any control characters escaped."""
        return repr(self.fields[index].name[:60])[1:-1]

    def listing(self) -> str:
        shown = [self.label(index) for index in range(min(len(self.fields), _LISTED))]
        return ", ".join(shown + ["..."] * (len(self.fields) > _LISTED))
