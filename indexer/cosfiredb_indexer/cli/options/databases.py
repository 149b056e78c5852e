"""The argument of the verbs that read one database, or several as one."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import cosfiredb

if TYPE_CHECKING:
    from cosfiredb.database import Database


class Databases(NamedTuple):
    paths: tuple[Path, ...]
    scheduler: str | None

    def __str__(self) -> str:
        return " + ".join(map(str, self.paths))

    @property
    def name(self) -> str:
        return " + ".join(path.name for path in self.paths)

    def open(self) -> "Database":
        return cosfiredb.open(self.paths, scheduler=self.scheduler)

    def only(self, option: str) -> Path:
        """Return the one database on this machine, which an option that writes needs."""
        if self.scheduler or len({path.resolve() for path in self.paths}) > 1:
            raise click.UsageError(
                f"{option} writes, so it needs one database and no --scheduler. Name one, or "
                "combine them with 'cosfiredb merge'."
            )
        return self.paths[0]


def databases_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add DB... and --scheduler. They arrive as one argument, ``db``, which is `Databases`."""

    @click.argument("db", nargs=-1, required=True, type=click.Path(path_type=Path))
    @click.option(
        "--scheduler", metavar="ADDRESS", help="Read each DB on a worker of this Dask cluster."
    )
    @functools.wraps(command)
    def gathered(db: tuple[Path, ...], scheduler: str | None, **given: Any) -> Any:
        return command(db=Databases(db, scheduler), **given)

    return gathered
