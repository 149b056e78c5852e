"""Where a verb's table goes: the terminal, a pipe, a file, a gallery or SAMP."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.errors import InputError
from cosfiredb.results.files import check_writable
from cosfiredb.results.terminal import text_table
from cosfiredb.results.text import counted, printable
from cosfiredb.results.writers import format_of, is_gallery_path, write_stream, write_table
from cosfiredb_indexer.cli.options.query import Command, with_options

if TYPE_CHECKING:
    from astropy.table import Table

    from cosfiredb.results.gallery import Gallery

_PRINTED_FORMATS = ("table", "csv", "ecsv", "json", "votable", "ds9")
_READ_FROM = ("images", "image", "like", "unlike", "moc", "exclude", "table", "atlas")


def say(message: str) -> None:
    """Tell the user something, on stderr."""
    click.echo(printable(message), err=True)


@dataclass(frozen=True)
class Output:
    """What the user asked for. ``mentioned`` holds the words of ``--where``."""

    path: Path | None = None
    format: str | None = None
    columns: tuple[str, ...] | None = None
    samp: bool = False
    mentioned: frozenset[str] = frozenset()

    @property
    def is_gallery(self) -> bool:
        return self.path is not None and is_gallery_path(self.path)

    def deliver(
        self, table: "Table", *, gallery: Callable[[], "Gallery"], name: str = "cosfiredb"
    ) -> None:
        """Print or write a table. ``gallery`` is called only if needed; ``name`` is for SAMP."""
        if self.path is not None and self.is_gallery:
            gallery().save(self.path)
            say(f"Wrote a gallery to {self.path}")
        elif self.path is not None or self.format not in (None, "table"):
            self.stream(table, total=len(table))
        else:
            self.show(table)
        if self.samp:
            from cosfiredb.results.samp import send_table

            say(f"Sent {counted(len(table), 'row')} to {', '.join(send_table(table, name=name))}")

    def stream(self, table: Any, *, total: int, meta: Mapping[str, Any] | None = None) -> None:
        """Write a table, or chunks of one with ``total`` rows, to the file or to stdout."""
        if self.path is not None:
            rows = write_table(table, self.path, meta=meta)
            say(f"Wrote {counted(rows, 'row')} to {self.path}")
        else:
            stdout: Any = _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
            rows = write_stream(table, stdout, self.format or "csv", meta=meta)
            sys.stdout.flush()  # so that a full disk is reported now, and not as Python exits
        if rows < total:
            say(f"Left out, for having no position: {counted(total - rows, 'row')}")

    def show(self, table: "Table") -> None:
        """Print a table that fits a terminal or, into a pipe, one that splits at spaces."""
        text = text_table(
            {name: table[name].tolist() for name in table.colnames},
            width=shutil.get_terminal_size().columns if sys.stdout.isatty() else None,
            wanted=[name for name in table.colnames if name.casefold() in self.mentioned],
            every_column=self.columns is not None,
        )
        encoding = sys.stdout.encoding or "utf-8"
        click.echo("\n".join(text.lines).encode(encoding, "backslashreplace").decode(encoding))
        if text.left_out and len(table) and sys.stdout.isatty():
            say(f"{counted(len(text.left_out), 'more column')}: use --columns, --format or -o.")


class _Terminal:
    """Stands in for stdout, and spells out the control codes in a catalogue's text."""

    def write(self, content: bytes) -> None:
        click.echo("\n".join(map(printable, content.decode().split("\n"))), nl=False)


def output_options(command: Command) -> Command:
    """Add -o, --format, --columns and --samp. They arrive, checked, as one argument, ``output``."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **given: Any) -> Any:
        path, format_ = given.pop("output"), given.pop("format_")
        typed = click.get_current_context().params
        if path is not None and format_ is not None:
            raise click.UsageError("--format is for stdout. With -o, the extension picks it.")
        if path is not None:
            _check(path, typed)
        names = [name.strip() for text in given.pop("columns") for name in text.split(",")]
        words = re.findall(r"\w+", " ".join(typed.get("where") or ()).casefold())
        columns = tuple(filter(None, names)) or None
        output = Output(path, format_, columns, given.pop("samp"), frozenset(words))
        return command(*arguments, output=output, **given)

    return with_options(
        gathered,
        click.option(
            "-o",
            "--output",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help="Write a table (.csv .ecsv .fits .vot .parquet .json), DS9 regions (.reg) "
            "or a gallery (.html .png).",
        ),
        click.option(
            "--format",
            "format_",
            type=click.Choice(_PRINTED_FORMATS, case_sensitive=False),
            help="Print in this format instead.",
        ),
        click.option(
            "--columns",
            metavar="A,B",
            multiple=True,
            help="Only these catalogue columns, besides id, position and survey.",
        ),
        click.option("--samp", is_flag=True, help="Also send the table to TOPCAT or Aladin."),
    )


def _check(path: Path, typed: Mapping[str, Any]) -> None:
    """Refuse, before any work, a name that cannot be written or that would destroy an input."""
    try:
        format_of(path, or_gallery=True)
    except InputError as error:
        raise click.BadParameter(printable(str(error)), param_hint="-o") from error
    check_writable(path)
    check_harmless(path, "-o", typed.get("db"), _inputs(typed))


def check_harmless(
    path: Path, option: str, db: Path | tuple[Path, ...] | None, inputs: Iterable[str]
) -> None:
    """Refuse to write into the database, over an input, or over an image in an input folder."""
    target = Path(os.path.realpath(path))
    folders = [db] if isinstance(db, Path) else db or ()
    if any(target.is_relative_to(os.path.realpath(folder)) for folder in folders):
        raise click.UsageError(f"{option} is inside the database's folder. Write somewhere else.")
    is_picture = target.suffix.lower() in (".png", ".fits", ".fit")
    for source in map(Path, map(os.path.realpath, inputs)) if target.exists() else ():
        if target == source or (is_picture and source in target.parents):
            message = f"{option} would replace {path}, an input. Choose another name."
            raise click.UsageError(printable(message))


def _inputs(typed: Mapping[str, Any]) -> Iterable[str]:
    for name in _READ_FROM:
        value = typed.get(name) or ()
        yield from value if isinstance(value, tuple) else [value]
