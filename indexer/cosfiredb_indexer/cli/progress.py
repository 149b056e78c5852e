"""Progress bars on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TaskID

from cosfiredb.progress import Report


@contextmanager
def progress_bars() -> Iterator[Report]:
    """Yield a function of (stage, done, total) that shows a bar for each stage.

    A total of 0 is one that is not known yet.
    """
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(escape(stage), total=None)
            bars.update(tasks[stage], completed=done, total=total or None)

        yield report
