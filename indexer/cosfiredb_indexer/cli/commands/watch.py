"""cosfiredb watch"""

import json
import logging
import signal
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from cosfiredb.errors import InputError
from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.ingest import check_one_executor, ingest_options


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        return json.dumps(head | getattr(record, "fields", {}))


def _read_config(context: click.Context, _: click.Parameter, file: Path | None) -> None:
    """Make a TOML file's values the defaults, so that the command line overrides them."""
    if file is None:
        return
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the configuration {file}: {error}. Mend it.") from error
    known = {
        name.lstrip("-"): parameter
        for parameter in context.command.params
        for name in parameter.opts
        if parameter.expose_value
    }
    context.default_map = {}
    for key, value in values.items():
        parameter = known.get(key.replace("_", "-"))
        if parameter is None or parameter.name is None:
            raise InputError(f"{file} sets {key!r}, which is unknown. Use: {', '.join(known)}.")
        if parameter.multiple and not isinstance(value, list):
            value = [value]
        if not parameter.multiple and isinstance(value, list | dict):
            raise InputError(f"{file} gives {key!r} several values. Give it one.")
        if isinstance(parameter.type, click.Path):
            value = file.parent / Path(str(value)).expanduser()
        context.default_map[parameter.name] = (
            [*map(str, value)] if parameter.multiple else str(value)
        )


@click.command("watch")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("inbox", type=click.Path(path_type=Path))
@click.option("--cutouts", is_flag=True, help="Take each image as one source, with no catalogue.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    metavar="FILE",
    help="A TOML file of db, inbox and any of these options.",
)
@click.option(
    "--poll",
    "poll_s",
    type=click.FloatRange(0.01, 86400),
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="How often to look at the inbox.",
)
@click.option(
    "--settle",
    "settle_s",
    type=click.FloatRange(0, 86400),
    default=2,
    show_default=True,
    metavar="SECONDS",
    help="How long a file must stay unchanged before it is read.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="PATTERN",
    help="Pass over files and folders with such names, as in '*.rms.fits'. May be repeated.",
)
@click.option(
    "--rejected",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Write the rejected rows and their reasons to CSV files here.",
)
@ingest_options
def command(db: Path, inbox: Path, **settings: Any) -> None:
    """Index whatever arrives in INBOX, until stopped. Input files are never moved or altered.

    \b
    Examples:
      cosfiredb watch lotss.db /data/inbox
      cosfiredb watch --config /etc/cosfiredb/lotss.toml

    Events go to stderr as JSON lines, and 'cosfiredb info DB' shows the status.
    """
    check_one_executor(settings)
    asked: list[int] = []

    def stop(number: int, _: object) -> None:
        asked.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, which is safe too

    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    log = logging.getLogger("cosfiredb.watch")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        library.watch(db, inbox, stopping=lambda: bool(asked), **settings)
    finally:
        log.removeHandler(handler)
        for number, action in before.items():
            signal.signal(number, action)
