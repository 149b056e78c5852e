"""cosfiredb check"""

from pathlib import Path

import click

import cosfiredb
from cosfiredb.errors import CorruptError
from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.progress import progress_bars


@click.command("check")
@click.argument("db", type=click.Path(path_type=Path))
@click.option("--repair", is_flag=True, help="Rebuild damaged or missing index files from LMDB.")
@wait_option
def command(db: Path, repair: bool, wait_s: float | None) -> None:
    """Verify every checksum, and that the index files agree with the records in LMDB.

    It exits with 1 if a fault remains. Without --repair it changes nothing, and can run beside
    a writer.

    \b
    Examples:
      cosfiredb check lotss.db
      cosfiredb check lotss.db --repair
    """
    opened = open_for_writing(db, wait_s) if repair else cosfiredb.open(db)
    with opened as database, progress_bars() as report:
        findings = database.check(repair=repair, report=report)
    for name in findings.repaired:
        click.echo(f"Rebuilt {name} from the records.")
    if findings.problems:
        for problem in findings.problems[:-1]:
            click.echo(f"Error: {problem}", err=True)
        raise CorruptError(findings.problems[-1])
    sources = counted(findings.sources, "source")
    click.echo(f"{db} is OK: {sources}; checksums match, LMDB and FAISS agree.")
