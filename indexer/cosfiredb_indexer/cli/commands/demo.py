"""cosfiredb demo"""

import shlex
import shutil
import sys
from pathlib import Path

import click

from cosfiredb.errors import require
from cosfiredb_indexer.cli.commands import serve as serving
from cosfiredb_indexer.cli.options.labelled import running, say
from cosfiredb_indexer.cli.output import Output
from cosfiredb_indexer.demo import CENTRE_DEG, WARNING, demo, free_path

_SHOWN = ("query", "rank", "id", "distance", "flux_mjy", "likely_class", "label")


@click.command("demo")
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(path_type=Path), default=Path("cosfiredb-demo")
)
@click.option("--serve", is_flag=True, help="Then serve the web page, until Ctrl-C.")
def command(folder: Path, serve: bool) -> None:
    """Simulate a survey field, index it, search it and write a gallery, all offline.

    \b
    Examples:
      cosfiredb demo            # writes to the folder cosfiredb-demo
      cosfiredb demo --serve    # and opens the database to your browser

    It overwrites nothing. Where a name is taken by another file, it uses a numbered one.
    """
    if serve:
        require("uvicorn", extra="serve")
    with running() as report:
        made = demo(folder, report=report, log=say)
    Output(columns=_SHOWN).show(made.hits[made.hits["rank"] <= 3][_SHOWN])

    db_word, program = shlex.quote(str(made.db_path)), _program()
    by_id = f"{program} search {db_word} --id {made.hits['query'][0]}"
    ra, dec = CENTRE_DEG
    click.echo(
        f"\n{WARNING} Open the gallery: {made.gallery.absolute().as_uri()}\n\n"
        f"Search and score in the web page: {program} serve {db_word} --writable\n\n"
        "Try next:\n"
        f"  {by_id} -k 20 -o {shlex.quote(str(free_path(folder / 'hits.html')))}\n"
        f'  {by_id} --where "flux_mjy > 20" --cone {ra:g} {dec:g} 20arcmin\n'
        f"  {program} anomalies {db_word} --top 10\n"
        f"  {program} info {db_word}"
    )
    if serve:
        click.echo()
        click.get_current_context().invoke(
            serving.command, db=(made.db_path,), writable=True, port=serving.free_port()
        )


def _program() -> str:
    """Return how to call this program again, also from an environment that is not activated."""
    script = Path(sys.argv[0])
    if script.name == "__main__.py":
        return f"{shlex.quote(sys.executable)} -m cosfiredb_indexer"
    is_hidden = script.name == "cosfiredb" and shutil.which("cosfiredb") is None
    return shlex.quote(sys.argv[0]) if is_hidden else "cosfiredb"
