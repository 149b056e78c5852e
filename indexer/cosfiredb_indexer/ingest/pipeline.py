"""The steps that `ingest` and the daemon share: inspect images, then encode and record sources."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.ingest.batch import encode_batch
from cosfiredb_indexer.ingest.cutting import Target
from cosfiredb_indexer.ingest.files import (
    Failure,
    ImageFile,
    ImageOptions,
    inspect_batch,
    read_stamp,
    spelled,
)
from cosfiredb_indexer.ingest.ledger import IMAGES, Entry, Ledger
from cosfiredb_indexer.ingest.outdated import outdated_cutouts, outdated_on_mosaics
from cosfiredb_indexer.ingest.records import Recorder
from cosfiredb_indexer.ingest.sources import (
    BATCH_ROWS,
    MosaicSources,
    Source,
    bare_sources,
    batches,
    listed_sources,
)
from cosfiredb_indexer.ingest.spool import Spool
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.ingest.workers import Workers
from cosfiredb_indexer.ingest.writer import StoppedError, Writer

Images = Mapping[ImageFile, Entry]

_INSPECTED_BYTES = 1 << 27  # in one task
_LOOKED_UP_ROWS = 2048  # at once, since a look-up visits every segment


@dataclass
class Pipeline:
    """One coordinator. `mosaics`, `listed` and `cutouts` leave their last writes to `commit`.

    Attributes
    ----------
    failures
        The images that could not be read, by path.
    """

    writer: Writer
    ledger: Ledger
    workers: Workers
    image_options: ImageOptions = field(default_factory=ImageOptions)
    thumbnails: bool = True
    replace: bool = False
    report: Report = report_nothing
    summary: Summary = field(default_factory=Summary)
    failures: dict[str, Failure] = field(default_factory=dict)

    def fail(self, path: str, failure: Failure) -> None:
        self.failures[path] = failure
        self.summary.failed[path] = failure.message

    def commit(self) -> None:
        self.ledger.write()
        self.writer.commit()

    def inspect(self, paths: Sequence[str]) -> list[ImageFile]:
        """Return the images that can be read, in order. Only new and changed ones are opened."""
        found: dict[str, ImageFile] = {}
        options = spelled(self.image_options)

        def tasks() -> Iterator[list[str]]:
            task, size = [], 0
            for path in paths:
                entry, stamp = self.ledger.get(IMAGES, path), read_stamp(path)
                if entry and (entry.stamp, entry.options) == (stamp, options):
                    found[path] = entry.image(path, self.image_options)
                    continue
                task.append(path)
                size += stamp[0] if stamp else 0
                if len(task) == BATCH_ROWS or size > _INSPECTED_BYTES:
                    yield task
                    task, size = [], 0
            if task:
                yield task

        def run(tasks: Iterable[list[str]]) -> None:
            function = partial(inspect_batch, options=self.image_options)
            for task, results in self.workers.map(function, ((task, task) for task in tasks)):
                if results is None and len(task) > 1:
                    run([path] for path in task)
                    continue
                for path, result in zip(task, results or [Failure.fatal(task[0])], strict=True):
                    if isinstance(result, Failure):
                        self.fail(path, result)
                    else:
                        found[path] = result
                self.report("Reading images", len(found), len(paths))

        run(tasks())
        return [found[path] for path in paths if path in found]

    def mosaics(
        self,
        spool: Spool,
        lineage: int,
        mosaics: Images,
        *,
        others: Sequence[ImageFile] = (),
        everywhere: bool = False,
    ) -> int:
        """Cut a catalogue's rows from mosaics, and return how many lay near one.

        `others` and `everywhere` are those of `MosaicSources` and `outdated_on_mosaics`.
        """
        sources = MosaicSources(spool, list(mosaics), others=others)
        current = {image.digest for image in mosaics}
        former = {image.path: {*entry.former} - current for image, entry in mosaics.items()}
        stale = set[int]().union(*former.values())
        leaving = set[str]()
        if spool.count:  # An empty catalogue is more likely cut short than meant to drop them all.
            leaving = outdated_on_mosaics(
                self.writer,
                lineage,
                spool,
                sources.rows,
                current=current,
                stale=stale,
                everywhere=everywhere,
            )
        self._run(sources, len(sources), spool.path, lineage, former, leaving)
        return len(sources)

    def outdated(self, spool: Spool, lineage: int, paths: Iterable[str]) -> tuple[set[str], bool]:
        """Return `outdated_cutouts` for a catalogue that lists these files.

        A file that cannot be read now counts as unchanged, since cutouts get deleted once in.
        """
        entries = {path: entry for path in paths if (entry := self.ledger.get(IMAGES, path))}
        images = {path: entry.image(path, self.image_options) for path, entry in entries.items()}
        versions = {one for entry in entries.values() for one in (entry.digest, *entry.former)}
        sources = listed_sources(spool, images)
        leaving, related = outdated_cutouts(self.writer, lineage, sources, images=versions)
        return leaving if spool.count else set(), related

    def listed(self, spool: Spool, lineage: int, cutouts: Images, leaving: set[str]) -> None:
        """Encode the rows of a catalogue whose `path` is one of these cutouts."""
        by_path = {image.path: image for image in cutouts}
        former = {image.path: {*entry.former} for image, entry in cutouts.items() if entry.former}
        sources = listed_sources(spool, by_path)
        self._run(sources, len(spool), spool.path, lineage, former, leaving)

    def cutouts(self, cutouts: Images, *, done: int = 0, total: int = 0) -> None:
        """Encode each image as one source. `done` and `total` place them in a longer run."""
        sources = list(bare_sources(list(cutouts)))
        # An earlier version's record stays while another file of that name has those pixels.
        current = {(source.id, source.image.digest) for source in sources}
        former = {
            source.image.path: {old for old in entry.former if (source.id, old) not in current}
            for source, entry in zip(sources, cutouts.values(), strict=True)
            if entry.former
        }
        self._run(sources, total or len(sources), None, 0, former, set(), done=done)

    def _run(
        self,
        sources: Iterable[Source],
        total: int,
        file: str | None,
        lineage: int,
        former: Mapping[str, set[int]],
        leaving: set[str],
        *,
        done: int = 0,
    ) -> None:
        recorder = Recorder(
            self.writer,
            self.ledger,
            self.summary,
            catalogue=lineage,
            former=former,
            leaving=leaving,
            replace=self.replace,
        )
        failures_before = len(self.failures)

        def advance(count: int) -> None:
            nonlocal done
            done += count
            self.report("Encoding sources", done, total)

        def needed() -> Iterator[Source]:
            for batch in batches(sources, _LOOKED_UP_ROWS):
                wanted = list(recorder.needed(batch))
                advance(len(batch) - len(wanted))
                yield from wanted

        try:
            self._encode(batches(needed()), recorder, file, advance)
        except StoppedError:
            recorder.flush()
            raise
        # What an unreadable image should have replaced is better kept than lost.
        recorder.finish(remove=len(self.failures) == failures_before)

    def _encode(
        self,
        planned: Iterable[list[Source]],
        recorder: Recorder,
        file: str | None,
        advance: Callable[[int], None],
    ) -> None:
        def tasks() -> Iterator[tuple[list[Source], list[Target]]]:
            for batch in planned:
                readable = list(filter(self._drop_failed_images, batch)) if self.failures else batch
                advance(len(batch) - len(readable))
                if readable:
                    yield readable, [source.target for source in readable]

        function = partial(encode_batch, thumbnails=self.thumbnails)
        for batch, result in self.workers.map(function, tasks()):
            if result is None and len(batch) > 1:  # find the file that kills its worker
                self._encode(([source] for source in batch), recorder, file, advance)
            elif result is None or result.failed:
                path = batch[0].image.path
                for name, failure in (
                    result.failed if result else {path: Failure.fatal(path)}
                ).items():
                    self.fail(name, failure)
                self._encode([batch], recorder, file, advance)
            else:
                recorder.add(batch, result, file=file)
                advance(len(batch))

    def _drop_failed_images(self, source: Source) -> bool:
        """Take the unreadable images from a source's choices, and return whether any is left."""
        choices = [one for one in source.target.choices if one[1].path not in self.failures]
        source.target = source.target._replace(choices=choices)
        self.summary.unread += not choices
        return bool(choices)
