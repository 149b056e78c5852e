"""cosfiredb info"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from cosfiredb.results.text import counted, printable
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.ingest.daemon.status import read_status

_FILES_SHOWN = 10
_MARGIN = 12


@click.command("info")
@databases_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts and monitoring.")
def command(db: Databases, as_json: bool) -> None:
    """Describe a database: its sources, columns, model and size, and the daemon's status.

    \b
    Examples:
      cosfiredb info lotss.db
      cosfiredb info lotss.db --json | jq .daemon.failed_files
    """
    with db.open() as database:
        info = database.info()
    for own in info.get("databases", [info]):  # A daemon on another machine cannot be asked.
        own["daemon"] = None if db.scheduler else read_status(Path(own["path"]))
    if as_json:
        click.echo(json.dumps(info, indent=2))
        return
    more = _about_shards(info) if "databases" in info else _about_daemon(info["daemon"])
    for label, text in (*_about_database(info), *more):
        click.echo(f"{label:<{_MARGIN}}{printable(text)}")


def _about_database(info: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Database", f"{info['path']} (format {info['format']}, version {info['version']:,})"
    yield "Sources", f"{info['sources']:,}"
    yield from _wrapped("Surveys", [f"{name}: {n:,}" for name, n in info["surveys"].items()])
    yield "Model", info["model"] or "none: its codes were added from Python"
    parts = f"{info['bits']} bits"
    parts += f", {info['class_bits']} of them for class" if info["class_bits"] else ""
    yield (
        "Codes",
        parts + (f"; {info['vector_bytes']}-byte vectors" if info["vector_bytes"] else ""),
    )
    lists = f" of {info['ivf']['lists']:,} lists" if info["ivf"] else ""
    yield "Index", f"{info['index']}{lists}; segments: {info['segments']:,}"
    yield "Thumbnails", f"{info['thumbnails']:,}"
    yield "Disk", decimal(info["disk_bytes"])
    shown = [column for column in info["columns"] if not column["name"].startswith("_")]
    names = [f"{c['name']}[{c['unit']}]" if c["unit"] else c["name"] for c in shown]
    yield from _wrapped("Columns", names)


def _about_shards(info: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for number, own in enumerate(info["databases"]):
        line = f"{own['path']}: {counted(own['sources'], 'source')}, version {own['version']:,}"
        if own["daemon"] and own["daemon"]["running"]:
            line += f", daemon {own['daemon']['state']}"
        yield "Made of" if number == 0 else "", line
    if left_out := sum(own["sources"] for own in info["databases"]) - info["sources"]:
        yield "Left out", f"{counted(left_out, 'row')} that an earlier one holds, or has removed"


def _wrapped(label: str, items: list[str]) -> Iterator[tuple[str, str]]:
    text = ", ".join(items) or "none"
    lines = textwrap.wrap(text, 100 - _MARGIN, break_long_words=False, break_on_hyphens=False)
    return ((label if number == 0 else "", line) for number, line in enumerate(lines))


def _about_daemon(status: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    if status is None:
        yield "Daemon", "none has watched this database"
        return
    state = f"{status['state']} (pid {status['pid']})" if status["running"] else "stopped"
    yield "Daemon", f"{state}; inbox {status['inbox']}; as of {status['updated']}"
    if status["error"]:
        yield "Error", status["error"]
    yield "Files", ", ".join(f"{status[name]:,} {name}" for name in ("done", "waiting", "failed"))
    yield "Rate", f"{status['rate_per_s']:,.0f} sources/s; {status['sources']:,} since it started"
    for name in ("waiting", "failed"):
        files = list(status[f"{name}_files"].items())[:_FILES_SHOWN]
        lines = [reason if path in reason else f"{path}: {reason}" for path, reason in files]
        if status[name] > len(lines):
            lines.append(f"and {status[name] - len(lines):,} more; see --json and the log")
        yield from (
            (name.title() if number == 0 else "", line) for number, line in enumerate(lines)
        )
