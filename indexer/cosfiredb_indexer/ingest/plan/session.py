"""What every part of the reconciler shares."""

from dataclasses import dataclass

from cosfiredb.columns.tables import DEFAULT_SURVEY
from cosfiredb.errors import InputError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.inputs.files import Failure
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.plan.ledger import Ledger
from cosfiredb_indexer.ingest.plan.records import Survey
from cosfiredb_indexer.ingest.plan.writer import Writer
from cosfiredb_indexer.ingest.summary import Summary


@dataclass(frozen=True)
class Policy:
    """What the user asked for beyond the default. `ingest` explains each."""

    sync: bool = False
    replace: bool = False
    restore: bool = False
    thumbnails: bool = True
    dry_run: bool = False
    group: bool = True
    object_column: str | None = None
    find_sources: bool = False


class Session:
    """One coordinator's work on one survey.

    Attributes
    ----------
    failures
        The images that could not be read, by path.
    """

    def __init__(
        self,
        writer: Writer,
        workers: Workers,
        *,
        survey: str | None,
        policy: Policy,
        image_options: ImageOptions,
        report: Report | None = None,
    ) -> None:
        name = (survey or "").strip() or DEFAULT_SURVEY
        self.writer, self.workers, self.policy = writer, workers, policy
        self.survey, self.ledger = Survey(writer, name), Ledger(writer, name)
        self.image_options, self.report = image_options, report or report_nothing
        self.summary = Summary()
        self.failures: dict[str, Failure] = {}
        self._check_policy()

    def fail(self, path: str, failure: Failure) -> None:
        self.failures[path] = failure
        self.summary.failed[path] = failure.message

    def _check_policy(self) -> None:
        """Refuse options that cannot apply."""
        if self.policy.object_column is None:
            return
        if not self.policy.group or self.policy.find_sources:
            raise InputError("--object-column goes with neither --no-group nor --find-sources.")
        if self.writer.model.encoder.grouper is None:
            raise InputError(
                f"--object-column cannot apply: the model of {self.writer.path} takes each row for "
                "a galaxy. Make a database that groups with 'cosfiredb migrate'."
            )

    def commit_ledger(self) -> None:
        """Store whatever the ledger has yet to."""
        while self.ledger.has_changes and not self.policy.dry_run:
            with self.writer.transaction() as batch:
                self.ledger.write(batch)
