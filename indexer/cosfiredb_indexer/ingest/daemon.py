"""Watch an inbox, and index what arrives, for as long as we are left running."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from cosfiredb.errors import ClusterError, InputError, StorageError
from cosfiredb.images.reading import image_stem
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.arrivals import Arrivals, event
from cosfiredb_indexer.ingest.files import Failure, ImageOptions
from cosfiredb_indexer.ingest.inputs import PathLike, unfit_as_cutout
from cosfiredb_indexer.ingest.ledger import CATALOGUES, IMAGES, Ledger
from cosfiredb_indexer.ingest.matching import Matcher
from cosfiredb_indexer.ingest.pipeline import Pipeline
from cosfiredb_indexer.ingest.rescoring import Rescoring
from cosfiredb_indexer.ingest.status import sole_daemon, write_status
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.ingest.workers import Workers
from cosfiredb_indexer.ingest.writer import ModelSource, StoppedError, Writer, never

_CUTOUT_IS_IN = 1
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
    """
    inbox, db_path = Path(inbox).absolute(), Path(db_path).absolute()
    if not inbox.is_dir():
        raise InputError(f"The inbox {inbox} is not a folder. Make it, or check the path.")
    with (
        Writer(db_path, model, survey=survey, wait_s=None, stopping=stopping) as writer,
        Workers(
            writer.model, count=workers, scheduler=scheduler, isolate=True, stopping=stopping
        ) as pool,
    ):
        pool.start()
        if not writer.exists:
            writer.lock()
        writer.unlock()
        with sole_daemon(db_path):
            pipeline = Pipeline(
                writer,
                Ledger(writer),
                pool,
                image_options=ImageOptions(plane, beam_arcsec),
                thumbnails=thumbnails,
            )
            arrivals = Arrivals(
                pipeline,
                inbox,
                options or CatalogueOptions(),
                settle_s=settle_s,
                ignore=ignore,
                outputs=filter(None, (db_path, rejected)),
            )
            _Daemon(arrivals, inbox, cutouts=cutouts, rejected=rejected).run(poll_s, stopping)


class _Daemon:
    def __init__(
        self, arrivals: Arrivals, inbox: Path, *, cutouts: bool, rejected: Path | None
    ) -> None:
        self._arrivals, self._pipeline, self._inbox = arrivals, arrivals.pipeline, inbox
        self._matcher = None if cutouts else Matcher(arrivals)
        self._rejected = rejected
        self._recent: deque[tuple[int, float]] = deque(maxlen=20)  # sources, seconds
        self._rescoring: Rescoring | None = None
        self._sources = 0
        self._started = _now()
        self._error: str | None = None
        self._published_at = -float("inf")
        self._pipeline.report = lambda *_: self._publish("working", every_s=2)

    def run(self, poll_s: float, stopping: Callable[[], bool]) -> None:
        event("started", database=str(self._pipeline.writer.path), inbox=str(self._inbox))
        polled_at = worked_at = -float("inf")
        faults, is_stale = 0, True
        while not stopping():
            pause = poll_s
            try:
                if time.monotonic() - polled_at >= poll_s:
                    is_stale |= self._arrivals.poll()
                    polled_at = time.monotonic()
                has_worked = self._work()
                if self._score() or has_worked:
                    worked_at, faults, is_stale, self._error = time.monotonic(), 0, True, None
                    self._publish("working", every_s=1)
                    continue
            except StoppedError:
                break
            except Exception as error:  # a full disk or a lost scheduler may be mended under us
                self._error, is_stale = " ".join(str(error).split()) or repr(error), True
                pause = _BACK_OFF_SECONDS[min(faults, len(_BACK_OFF_SECONDS) - 1)]
                faults += 1
                event("error", logging.ERROR, reason=self._error, retry_in_s=pause)
            if time.monotonic() - worked_at > _REST_AFTER_SECONDS:
                self._pipeline.workers.rest()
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
        arrivals, matcher = self._arrivals, self._matcher
        if paths := arrivals.next_images():
            with self._job(paths) as fields:
                fields["cutouts"] = len(paths)
                (matcher.take_images if matcher else self._take_cutouts)(paths)
        if matcher is None:
            arrivals.queued[CATALOGUES].clear()
        elif catalogue := matcher.next_catalogue():
            with self._job([catalogue]) as fields:
                fields["file"] = catalogue
                if mosaic := matcher.advance(catalogue):
                    fields["mosaic"] = mosaic
            return True
        return bool(paths)

    def _score(self) -> bool:
        """Take one step in renewing the anomaly scores, and return whether they were due."""
        writer, rescoring, self._rescoring = self._pipeline.writer, self._rescoring, None
        if not writer.scores_are_due():
            return False
        try:
            with writer.lock().batch() as batch:
                rescoring = rescoring or Rescoring(batch)
                is_done = rescoring.step(batch)
        finally:
            writer.unlock()
        self._rescoring = None if is_done else rescoring
        return True

    def _take_cutouts(self, paths: list[str]) -> None:
        arrivals, new = self._arrivals, {}
        found = arrivals.inspect(paths)
        for image, entry in found.items():
            if failure := unfit_as_cutout(image):
                arrivals.fail(image.path, failure)
            elif entry.turn != _CUTOUT_IS_IN:
                new[image] = entry
        self._pipeline.cutouts(new)
        had_failures = arrivals.book_failures()
        if not had_failures:  # else the others stay queued, and go again without those
            found |= {image: replace(entry, turn=_CUTOUT_IS_IN) for image, entry in new.items()}
        arrivals.commit({IMAGES: {image.path: entry for image, entry in found.items()}})
        if not had_failures:
            arrivals.mark_taken(IMAGES, paths)

    @contextmanager
    def _job(self, paths: list[str]) -> Iterator[dict[str, object]]:
        """Run a piece of work whole or not at all, and log it with the fields that it sets."""
        pipeline, fields, start = self._pipeline, dict[str, object](), time.monotonic()
        summary = pipeline.summary = Summary()
        try:
            with pipeline.writer.rolling_back():
                yield fields
        except Exception as error:
            pipeline.ledger.forget()
            pipeline.workers.rest()
            self._arrivals.book_failures()
            if isinstance(error, StoppedError | StorageError | ClusterError | OSError):
                raise
            for path in paths:
                self._arrivals.fail(path, Failure.of(path, error))
            summary.ingested = summary.replaced = summary.removed = 0
        finally:
            pipeline.writer.unlock()
        seconds = time.monotonic() - start
        if made := summary.ingested + summary.replaced:
            self._sources += made
            self._recent.append((made, seconds))
        for note in summary.notes:
            event("note", logging.WARNING, file=paths[0], reason=note)
        if summary.accepted or summary.removed or summary.rejected:
            counts = ("ingested", "replaced", "removed", "present", "rejected")
            fields |= {name: getattr(summary, name) for name in counts}
            fields |= {
                "reasons": dict(summary.reasons.most_common(8)),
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
        if self._matcher:
            waiting = self._matcher.waiting() | waiting
            known = self._matcher.met | self._arrivals.taken
        else:
            entries = self._arrivals.entries[IMAGES].items()
            known = {path for path, entry in entries if entry.turn == _CUTOUT_IS_IN}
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
        write_status(self._pipeline.writer.path, status)
        self._published_at = time.monotonic()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
