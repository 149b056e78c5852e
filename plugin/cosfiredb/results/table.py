"""The table that queries return."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from astropy.table import Table

from cosfiredb.errors import CosfireError, QueryError

if TYPE_CHECKING:
    from cosfiredb.results.gallery import Gallery

QueryImages = Callable[[], Mapping[str, bytes]]
Lender = Callable[[], AbstractContextManager[Any]]


class Results(Table):  # type: ignore[misc]
    """An astropy Table that knows its database, so that a notebook can show it as a gallery.

    Slices and copies know it too. Nothing is read until a gallery is asked for.
    """

    _lender: Lender | None = None
    query_images: QueryImages | None = None

    def attach(self, db: Any, query_images: QueryImages | None = None) -> Self:
        """Remember the database, and how to draw the queries that were images."""
        self._lender, self.query_images = db.lender(), query_images
        return self

    def _passed_on(self, other: Any) -> Any:
        if isinstance(other, Results):
            other._lender, other.query_images = self._lender, self.query_images
        return other

    def __getitem__(self, item: Any) -> Any:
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
