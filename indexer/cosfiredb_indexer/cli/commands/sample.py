"""cosfiredb sample"""

from typing import Any

import click

from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.query import filter_options
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.output import Output, output_options, say

_PROPOSED = 10


@click.command("sample")
@databases_argument
@click.option(
    "--project", metavar="NAME", default="default", show_default=True, help="Whose labels."
)
@click.option("--top", type=click.IntRange(1), metavar="N", help="List the N most probable.")
@click.option(
    "--purity",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="P",
    help="List as many as are expected to be this pure, such as 0.9.",
)
@click.option(
    "--audit",
    type=click.IntRange(2),
    metavar="N",
    help="List instead N random sources to judge, which measure the sample.",
)
@click.option(
    "--next",
    "count",
    type=click.IntRange(1),
    is_flag=False,
    flag_value=_PROPOSED,
    metavar="[N]",
    help=f"List instead the N sources, or {_PROPOSED}, whose labels would teach most.",
)
@filter_options
@wait_option
@output_options
def command(
    db: Databases,
    project: str,
    top: int | None,
    purity: float | None,
    audit: int | None,
    count: int | None,
    filters: dict[str, Any],
    wait_s: float | None,
    output: Output,
) -> None:
    """List the galaxies of one kind, each with its probability, and measure the list's purity.

    \b
    Examples:
      cosfiredb sample lotss.db --project bent --next -o next.html
      cosfiredb sample lotss.db --project bent --purity 0.9 --audit 100 -o audit.csv
      cosfiredb sample lotss.db --project bent --purity 0.9 -o bent.fits

    Scores of 4 and 5 mark members. Give all scores, an audit's too, with 'cosfiredb label'.
    With neither --top nor --purity, every galaxy is listed.
    """
    from cosfiredb.discovery.samples.summary import describe_sample
    from cosfiredb.results.cards import gallery_of

    if top and purity:
        raise click.UsageError("Give --top or --purity, not both.")
    if count and (top or purity or audit):
        raise click.UsageError("--next goes without --top, --purity and --audit. Leave them out.")
    options: dict[str, Any] = filters | {"columns": None if output.is_gallery else output.columns}
    with db.open() as database:
        if count:
            table = database.sample_next(project, top=count, **options)
        elif audit:
            with open_for_writing(db.only("--audit"), wait_s) as writer:
                table = writer.audit(project, audit, top, purity, **options)
        else:
            table = database.sample(project, top, purity, **options)
        for line in (notes := describe_sample(table.meta)):
            say(line)
        if table.meta.get("audit") == "waiting":
            say(
                "Score them with 'cosfiredb label', as ID=SCORE or by --import of the column given."
            )
        subject = "Sources to label for" if count else "Audit of" if audit else "Sample of"
        title = f"{subject} {project}"
        output.deliver(
            table, gallery=lambda: gallery_of(table, database, title=title, notes=notes), name=title
        )
