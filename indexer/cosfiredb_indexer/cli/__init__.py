"""The command line: a thin layer over the library, with one module for each verb."""

import errno
import importlib
from typing import Any

import click

from cosfiredb.address_space import is_out_of_memory
from cosfiredb.errors import CosfireError, SameProcessIdError
from cosfiredb.notices import catching_warnings
from cosfiredb.results.text import printable

OWN_PROCESS = object()  # the context's object when the command is all that this process runs

_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# The summaries stand here so that --help imports no verb.
VERBS = {
    "demo": "Simulate a survey field, index it and search it.",
    "ingest": "Index images and catalogues.",
    "watch": "Index whatever arrives in a folder.",
    "merge": "Add other databases to one.",
    "migrate": "Encode a database again, with another model.",
    "search": "Find the sources that look like a given one.",
    "explain": "Draw the filters that two sources share.",
    "atlas": "Map the shapes in a database, in groups.",
    "anomalies": "Rank sources by how unusual they are.",
    "label": "Score sources, and let the ranking learn from it.",
    "sample": "List one kind of galaxy, with probabilities and an audit.",
    "export": "Write a database's records to a file.",
    "cutouts": "Cut a table's sources from their images, as FITS files.",
    "serve": "Serve a database over HTTP, with a web page.",
    "info": "Describe a database and its ingestion.",
    "check": "Verify a database, and repair its derived files.",
    "remove": "Delete sources by id or filter.",
    "join": "Make one galaxy of several rows.",
    "split": "Take rows out of their galaxy.",
    "snapshot": "Make a consistent copy of a database.",
    "reindex": "Compact a database, or change its index type.",
    "train": "Fit a model to a survey.",
    "evaluate": "Measure retrieval on labelled sources.",
}


class _Verbs(click.Group):
    """Imports a verb only when it runs, and turns our errors into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(VERBS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with catching_warnings() as caught:
                try:
                    return super().invoke(ctx)
                finally:
                    for message in caught:
                        click.echo(f"Warning: {printable(message)}", err=True)
        except CosfireError as error:
            if isinstance(error, SameProcessIdError) and ctx.obj is OWN_PROCESS:
                from cosfiredb_indexer.cli.relaunch import relaunch

                relaunch()
            raise click.ClickException(" ".join(str(error).split())) from error
        except Exception as error:
            if is_out_of_memory(error):
                cause = "Out of memory. Raise the limit (ulimit -v, or the job's), or ask for less."
            elif isinstance(error, OSError) and error.errno in _FULL_DISK:
                cause = f"Cannot write: {error.strerror}. Free some space, or write elsewhere."
            else:
                raise  # Click ends quietly by itself on a closed pipe.
            raise click.ClickException(cause) from error


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cosfiredb")
def main() -> None:
    """Similarity search for radio surveys. Start with: cosfiredb demo"""
