"""Watch an inbox, and index what arrives, for as long as we are left running."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from cosfiredb.discovery.renewal import ScoreRenewal
from cosfiredb.errors import ClusterError, InputError, SameProcessIdError, StorageError
from cosfiredb.images.reading import image_stem
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.daemon.arrivals import CATALOGUES, IMAGES, Arrivals
from cosfiredb_indexer.ingest.daemon.events import event
from cosfiredb_indexer.ingest.daemon.pairing import Pairing
from cosfiredb_indexer.ingest.daemon.status import sole_daemon, write_status
from cosfiredb_indexer.ingest.encode.scoring import score_on
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.galaxies.regrouping import regroup
from cosfiredb_indexer.ingest.given import require_no_options
from cosfiredb_indexer.ingest.inputs.files import Failure
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.plan import intake
from cosfiredb_indexer.ingest.plan.finding import found_inputs
from cosfiredb_indexer.ingest.plan.reconciler import reconcile
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import ModelSource, MovedError, Writer
from cosfiredb_indexer.ingest.stopping import StoppedError, never
from cosfiredb_indexer.ingest.summary import Summary

_IS_IN = 1
_FILES_IN_STATUS = 1000
_HEARTBEAT_SECONDS = 10
_REST_AFTER_SECONDS = 60
_BACK_OFF_SECONDS = (1, 2, 5, 10, 30)


def watch(
    db_path: PathLike,
    inbox: PathLike,
    *,
    cutouts: bool = False,
    options: CatalogueOptions | None = None,
    survey: str | None = None,
    model: ModelSource = None,
    workers: int | None = None,
    scheduler: str | None = None,
    thumbnails: bool = True,
    sync: bool = False,
    find_sources: bool = False,
    group: bool = True,
    object_column: str | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    poll_s: float = 1.0,
    settle_s: float = 2.0,
    ignore: Sequence[str] = (),
    rejected: Path | None = None,
    stopping: Callable[[], bool] = never,
) -> None:
    """Index the files in and below `inbox` until `stopping` returns true.

    Events go to the logger ``cosfiredb.watch``. Options not listed here are those of `ingest`.

    Parameters
    ----------
    cutouts
        Take each image as one source, and pass over catalogues.
    poll_s, settle_s
        How often to look, and how long a file must stay unchanged before it is read.
    ignore
        Patterns for the names of files and folders to pass over, such as ``*.rms.fits``.
    rejected
        A folder for tables of the rows that were rejected.

    Raises
    ------
    StorageError
        If the database's folder is renamed, replaced or deleted.

    Examples
    --------
    >>> Path("inbox").mkdir()
    >>> end = time.monotonic() + 0.5
    >>> watch("survey-live.db", "inbox", workers=1, stopping=lambda: time.monotonic() > end)
    """
    inbox, db_path = Path(inbox).absolute(), Path(db_path).absolute()
    if not inbox.is_dir():
        raise InputError(f"The inbox {inbox} is not a folder. Make it, or check the path.")
    policy = Policy(
        sync,
        thumbnails=thumbnails,
        group=group,
        object_column=object_column,
        find_sources=find_sources,
    )
    if cutouts and find_sources:
        raise InputError("Give --cutouts or --find-sources, not both.")
    if cutouts or find_sources:
        require_no_options(options, policy)
    with (
        suppress(StoppedError),
        Writer(db_path, model, stopping=stopping) as writer,
        Workers(
            lambda: writer.model,
            count=workers,
            scheduler=scheduler,
            isolate=True,
            stopping=stopping,
        ) as pool,
    ):
        pool.start()
        if writer.db is None:
            with writer.locked():
                pass
        with sole_daemon(db_path):
            session = Session(
                writer,
                pool,
                survey=survey,
                policy=policy,
                image_options=ImageOptions(plane, beam_arcsec),
            )
            arrivals = Arrivals(
                session,
                inbox,
                options or CatalogueOptions(),
                settle_s=settle_s,
                ignore=ignore,
                outputs=filter(None, (db_path, rejected)),
            )
            _Daemon(arrivals, db_path, inbox, cutouts, rejected).run(poll_s, stopping)


class _Daemon:
    def __init__(
        self, arrivals: Arrivals, db_path: Path, inbox: Path, cutouts: bool, rejected: Path | None
    ) -> None:
        self._arrivals, self._session = arrivals, arrivals.session
        self._db_path, self._inbox = db_path, inbox
        self._pairing = (
            None if cutouts or arrivals.session.policy.find_sources else Pairing(arrivals)
        )
        self._rejected = rejected
        self._recent: deque[tuple[int, float]] = deque(maxlen=20)  # sources, seconds
        self._renewal: ScoreRenewal | None = None
        self._sources = 0
        self._started = _now()
        self._error: str | None = None
        self._published_at = -float("inf")
        self._session.report = lambda *_: self._publish("working", every_s=2)

    def run(self, poll_s: float, stopping: Callable[[], bool]) -> None:
        event("started", database=str(self._db_path), inbox=str(self._inbox))
        polled_at = worked_at = -float("inf")
        faults, is_stale = 0, True
        while not stopping():
            pause = poll_s
            try:
                self._session.writer.require_in_place()
                if time.monotonic() - polled_at >= poll_s:
                    if (changed := self._arrivals.poll()) and self._pairing:
                        self._pairing.reconsider(set(changed))
                    is_stale |= bool(changed)
                    polled_at = time.monotonic()
                has_worked = self._work()
                if self._score() or has_worked:
                    worked_at, faults, is_stale, self._error = time.monotonic(), 0, True, None
                    self._publish("working", every_s=1)
                    continue
            except StoppedError:
                break
            except (MovedError, SameProcessIdError) as error:
                event("error", logging.ERROR, reason=str(error))
                raise
            except Exception as error:  # a full disk or a lost scheduler may be mended under us
                self._error, is_stale = " ".join(str(error).split()) or repr(error), True
                pause = _BACK_OFF_SECONDS[min(faults, len(_BACK_OFF_SECONDS) - 1)]
                faults += 1
                event("error", logging.ERROR, reason=self._error, retry_in_s=pause)
            if time.monotonic() - worked_at > _REST_AFTER_SECONDS:
                self._session.workers.rest()
            state = "idle" if self._arrivals.inbox.is_there else "inbox missing"
            every_s = 0 if is_stale else _HEARTBEAT_SECONDS
            self._publish("retrying" if self._error else state, every_s=every_s)
            is_stale = False
            wake_at = time.monotonic() + pause
            while not stopping() and (left := wake_at - time.monotonic()) > 0:
                time.sleep(min(left, 0.2))
        self._publish("stopped", every_s=0)
        event("stopped", sources=self._sources)

    def _work(self) -> bool:
        """Do one piece of work of each kind, and return whether there was any."""
        arrivals, pairing = self._arrivals, self._pairing
        if paths := arrivals.next_images():
            with self._job(paths) as fields:
                fields["mosaics" if self._session.policy.find_sources else "cutouts"] = len(paths)
                (pairing.take_images if pairing else self._take_alone)(paths)
        if pairing is None:
            arrivals.queued[CATALOGUES].clear()
        elif catalogue := pairing.next_catalogue():
            with self._job([catalogue]) as fields:
                fields["file"] = catalogue
                if mosaic := pairing.advance(catalogue):
                    fields["mosaic"] = mosaic
            return True
        return bool(paths)

    def _score(self) -> bool:
        """Take one step in renewing the anomaly scores, and return whether they were due."""
        writer, renewal, self._renewal = self._session.writer, self._renewal, None
        if writer.db is None or not writer.db.scores_are_due():
            return False
        spread = partial(score_on, self._session.workers)
        renewal = renewal or writer.db.renew_scores(spread=spread)
        if renewal.step():
            with writer.locked() as db:
                renewal.store(db)
        else:
            self._renewal = renewal
        return True

    def _take_alone(self, paths: list[str]) -> None:
        arrivals, session = self._arrivals, self._session
        finds_sources = session.policy.find_sources
        found = arrivals.inspect(paths, as_cutouts=not finds_sources)
        new = {path: entry for path, entry in found.items() if entry.turn != _IS_IN}
        images = [own for path in new for own in new[path].files(path, session.image_options)]
        inputs = (
            found_inputs(session, images) if finds_sources else [intake.bare_input(session, images)]
        )
        for given in inputs:
            reconcile(session, given)
        if arrivals.book_failures():  # The others stay queued, and go again without those.
            arrivals.commit(found)
            return
        for path, entry in new.items():
            if why := session.summary.failed.get(path):
                arrivals.fail(path, Failure(why))
            else:
                found[path] = replace(entry, turn=_IS_IN)
        arrivals.commit(found)
        arrivals.mark_taken(IMAGES, paths)

    @contextmanager
    def _job(self, paths: list[str]) -> Iterator[dict[str, object]]:
        """Run a piece of work, and log it with the fields that it sets."""
        session, fields, start = self._session, dict[str, object](), time.monotonic()
        summary = session.summary = Summary()
        try:
            yield fields
            regroup(session)
        except Exception as error:
            session.ledger.forget()
            session.workers.rest()
            self._arrivals.book_failures()
            if isinstance(error, StoppedError | StorageError | ClusterError | OSError):
                raise
            for path in paths:
                self._arrivals.fail(path, Failure.of(path, error))
        seconds = time.monotonic() - start
        if made := summary.ingested + summary.replaced:
            self._sources += made
            self._recent.append((made, seconds))
        for note in summary.notes:
            event("note", logging.WARNING, file=paths[0], reason=note)
        if summary.accepted or summary.removed or summary.barred or summary.rejected:
            counts = ("ingested", "replaced", "removed", "present", "barred", "rejected")
            fields |= {name: getattr(summary, name) for name in counts}
            fields |= {
                "reasons": dict(summary.reasons.most_common(8)),
                "recognised": summary.recognised,
                "seconds": round(seconds, 2),
            }
            event("ingested", **fields)
        if summary.rejected and self._rejected:
            self._write_rejected(self._rejected, summary, paths[0])

    def _write_rejected(self, folder: Path, summary: Summary, path: str) -> None:
        from cosfiredb.results.writers import write_table

        folder.mkdir(parents=True, exist_ok=True)
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{image_stem(path)[:100]}.csv"
        write_table(summary.rejected_rows(), folder / name)

    def _publish(self, state: str, *, every_s: float) -> None:
        if time.monotonic() - self._published_at < every_s:
            return
        waiting, failed = self._arrivals.trouble()
        if self._pairing:
            waiting, failed = self._pairing.waiting() | waiting, self._pairing.refused() | failed
            known = self._pairing.met | self._arrivals.taken
        else:
            entries = self._arrivals.images.items()
            known = {path for path, entry in entries if entry.turn == _IS_IN}
        seconds = sum(seconds for _, seconds in self._recent)
        status = {
            "state": state,
            "error": self._error,
            "pid": os.getpid(),
            "inbox": str(self._inbox),
            "started": self._started,
            "updated": _now(),
            "done": len(known - waiting.keys() - failed.keys()),
            "waiting": len(waiting),
            "failed": len(failed),
            "sources": self._sources,
            "rate_per_s": round(sum(n for n, _ in self._recent) / seconds, 1) if seconds else 0.0,
            "waiting_files": dict(sorted(waiting.items())[:_FILES_IN_STATUS]),
            "failed_files": dict(sorted(failed.items())[:_FILES_IN_STATUS]),
        }
        self._session.writer.require_in_place()
        write_status(self._db_path, status)
        self._published_at = time.monotonic()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
