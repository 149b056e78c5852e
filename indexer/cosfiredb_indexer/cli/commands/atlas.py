"""cosfiredb atlas"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.progress import report_nothing
from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.commands.anomalies import scoring
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.query import describe_filters, filter_options
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.output import Output, output_options, say

if TYPE_CHECKING:
    from cosfiredb.database import Database
    from cosfiredb.discovery.atlas.chart import Chart

_MEMBERS_PRINTED = 20


@click.command("atlas")
@databases_argument
@click.option("--groups", type=click.IntRange(1), metavar="N", help="Make N groups.  [default: 20]")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Another draw.  [default: 0]")
@click.option(
    "--atlas",
    "base",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Keep the map and the groups of this earlier picture, page or table.",
)
@click.option("--group", type=int, metavar="N", help="With --atlas, list this group's members.")
@click.option("--project", metavar="NAME", help="Start a project from --group's typical members.")
@click.option("--components", is_flag=True, help="List every row of a galaxy, and not just one.")
@wait_option
@filter_options
@output_options
def command(
    db: Databases,
    groups: int | None,
    seed: int | None,
    base: Path | None,
    group: int | None,
    project: str | None,
    components: bool,
    wait_s: float | None,
    filters: dict[str, Any],
    output: Output,
) -> None:
    """Map the shapes in a database, in groups with their counts and typical members.

    \b
    Examples:
      cosfiredb atlas lotss.db -o atlas.html
      cosfiredb atlas lotss.db --groups 40 --where "flux_mjy > 10" -o bright.png
      cosfiredb atlas lotss.db --atlas atlas.html -o groups.csv
      cosfiredb atlas lotss.db --atlas atlas.html --group 7 --project tails
      cosfiredb search lotss.db --atlas atlas.html --group 7

    A .png is a picture, an .html a page to pan and zoom, and any other file a table of id, group,
    x and y. Without -o or --format, it prints the groups. Only --project changes the database.
    """
    from cosfiredb.discovery.atlas import table as atlases

    if group is not None and base is None:
        raise click.UsageError("--group needs --atlas, the file in which you saw the group.")
    if project is not None and group is None:
        raise click.UsageError("--project starts from a group. Add --atlas and --group.")
    if group is not None and base and output.path and output.path.resolve() == base.resolve():
        raise click.UsageError("-o would replace the atlas with one group. Choose another name.")
    with db.open() as database:
        with scoring(database) as report:
            chart = atlases.make_chart(
                database, filters, groups, seed, base, report or report_nothing
            )
        notes = describe_filters(filters)
        if group is not None:
            if project is not None:
                with open_for_writing(db.only("--project"), wait_s) as writer:
                    count = atlases.start_project(writer, chart, group, project)
                say(f"Gave {counted(count, 'typical member')} a score of 5 in {project!r}.")
            if project is None or output.path or output.format or output.samp:
                _list_members(chart, group, database, output, notes)
            return
        say(f"{counted(len(chart.addresses), 'source')} in {counted(len(chart.summary), 'group')}.")
        if output.path is not None and output.is_gallery:
            atlases.draw(chart, database, output.path, notes)
            say(f"Wrote the atlas to {output.path}")
        elif output.path is None and output.format is None:
            replace(output, columns=()).show(atlases.summary_table(chart))
        is_listed = bool(output.format or output.path) and not output.is_gallery
        if is_listed or output.samp:
            table = atlases.whole_table(chart, filters, output.columns or (), components)
            if is_listed:
                replace(output, columns=()).deliver(table, gallery=table.gallery, name="atlas")
            else:
                from cosfiredb.results.samp import send_table

                say(f"Sent the atlas to {', '.join(send_table(table, name='atlas'))}")


def _list_members(
    chart: "Chart", group: int, database: "Database", output: Output, notes: list[str]
) -> None:
    from cosfiredb.results.gallery import HTML_CARDS

    rows = chart.rows(group)
    size = f"Group {group} has {counted(len(rows), 'member')}. The most typical come first."
    say(size)
    is_printed = not (output.path or output.format or output.samp)
    most = HTML_CARDS if output.is_gallery else _MEMBERS_PRINTED if is_printed else None
    columns = None if output.is_gallery else output.columns
    table = chart.table(chart.most_typical(rows, most), columns).attach(database)
    title = f"Group {group} of {database.path.name}"
    output.deliver(table, gallery=lambda: table.gallery(title=title, notes=[size, *notes]))
