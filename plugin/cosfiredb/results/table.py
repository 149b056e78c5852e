"""The table that queries return."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, Self

from astropy.table import Row, Table

from cosfiredb.errors import CosfireError, QueryError
from cosfiredb.lazy import lazy

if TYPE_CHECKING:
    from cosfiredb.results.gallery import Gallery

QueryImages = Callable[[], Mapping[str, bytes]]
Lender = Callable[[], AbstractContextManager[Any]]


class ColumnSource(Protocol):
    """Makes a table's columns when they are first asked for."""

    rows: int

    def names(self) -> list[str]: ...

    def __getitem__(self, name: str) -> Any: ...


class ResultRow(Row):  # type: ignore[misc]
    """A row that reads one cell without making all of its table's columns."""

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str):
            return self.table[item][self.index]
        return super().__getitem__(item)


class Results(Table):  # type: ignore[misc]
    """An astropy Table that knows its database, so that a notebook can show it as a gallery.

    Slices and copies know it too. Nothing is read until a gallery is asked for.
    """

    Row = ResultRow
    _late: ColumnSource | None = None
    _lender: Lender | None = None
    query_images: QueryImages | None = None

    def adopt(self, columns: Iterable[Any]) -> None:
        """Take new columns as they are. The constructor would wrap each a second time."""
        adopted = self.TableColumns()
        for column in columns:
            adopted[column.name], column.parent_table = column, self
        self.__dict__["columns"], self._late = adopted, None

    def defer(self, late: ColumnSource) -> None:
        """Take columns that are made one by one when named, or all at once for any other use."""
        self._late = late
        del self.__dict__["columns"]

    @lazy
    def columns(self) -> Any:
        if late := self._late:
            self.adopt(late[name] for name in late.names())
        return self.__dict__["columns"]

    @property
    def colnames(self) -> list[str]:
        return late.names() if (late := self._late) else list(self.columns)

    def __len__(self) -> int:
        return late.rows if (late := self._late) else int(super().__len__())

    def attach(self, db: Any, query_images: QueryImages | None = None) -> Self:
        """Remember the database, and how to draw the queries that were images."""
        self._lender, self.query_images = db.lender(), query_images
        return self

    def _passed_on(self, other: Any) -> Any:
        if isinstance(other, Results):
            other._lender, other.query_images = self._lender, self.query_images
        return other

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str) and (late := self._late):
            column = late[item]
            column.parent_table = self
            return column
        return self._passed_on(super().__getitem__(item))

    def copy(self, copy_data: bool = True) -> Any:
        return self._passed_on(super().copy(copy_data))

    def gallery(self, **options: Any) -> "Gallery":
        """Return these rows as pictures. The database may have been closed since the query."""
        from cosfiredb.results.cards import gallery_of

        if self._lender is None:
            raise QueryError("This table has lost its database. Use gallery_of(table, db).")
        with self._lender() as db:
            return gallery_of(self, db, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a table or a gallery, as the extension says. An older file is replaced."""
        from cosfiredb.results.writers import format_of, write_table

        if format_of(path, or_gallery=True) == "gallery":
            self.gallery().save(path)
        else:
            write_table(self, path)

    def _repr_html_(self) -> str:
        from cosfiredb.results.gallery import NOTEBOOK_CARDS

        rows: str = super()._repr_html_()
        try:
            pictures = self.gallery(max_cards=NOTEBOOK_CARDS)._repr_html_()
        except CosfireError:  # The database has gone, or the rows no longer have ids.
            return rows
        return f"{pictures}<details><summary>Table</summary>{rows}</details>"
