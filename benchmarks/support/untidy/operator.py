"""An operator who reuses names, renumbers, breaks downloads and merges, all at random."""

import math
import random
import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import cosfiredb
from benchmarks.support.untidy.sky import COLUMNS, PROJECTS, Field, Source, look
from cosfiredb.errors import InputError
from cosfiredb.sky.crossmatch import given_name
from cosfiredb_indexer.ingest import ingest, merge

_CATALOGUES = ("sources.csv", "sources.fits", "v2.csv", "final.fits")
_MOSAICS = ("mosaic.fits", "mosaic-new.fits", "pointing.fits")
_FIELDS_IN_HAND, _CUTOUTS_A_BATCH = 2, 3


class Runner(Protocol):
    """Whoever does the operator's jobs. Each call returns once its job is done."""

    def call(self, kind: str, job: Callable[[], object]) -> None:
        """Run a job of some kind: ``ingest`` or ``merge``."""

    def watch(self, db: Path, inbox: Path, **options: bool) -> None:
        """Have a daemon take what is in an inbox."""


class Operator:
    """Works on ``folder/db``, and counts in `faults` each way in which it departs from the model.

    Attributes
    ----------
    diary
        What was done, a line a step.
    """

    def __init__(self, folder: Path, runner: Runner, *, seed: int, side: int = 3) -> None:
        self.db, self._folder, self._runner = folder / "db", folder, runner
        self._random, self._side = random.Random(seed), side
        self._fields: list[Field] = []
        self._cutouts: list[Field] = []
        self._lineages: dict[Path, int] = {}
        self._tick = 0
        self.faults, self.diary = Counter[str](), list[str]()
        self._give(self._new(self._fields, side), watched=False)
        self.look()

    @property
    def sources(self) -> list[Source]:
        return [own for field in (*self._fields, *self._cutouts) for own in field.sources]

    def look(self, *, is_settled: bool = True) -> None:
        self.faults.update(look(self.db, self.sources, is_settled=is_settled))

    def step(self) -> None:
        """Do one thing, and compare the database with the model."""
        weights = {self._deliver: 9, self._annotate: 4, self._remove: 2, self._rename: 1}
        weights |= {self._stage: 2, self._merge: 2}
        self._random.choices([*weights], [*weights.values()])[0]()
        self.look()

    def finish(self) -> None:
        """Ask for everything back, so that each source must be stored exactly once."""
        for field in self._fields:
            self._give(field, watched=False, share=1, restore=True)
        self._stage_these(self._cutouts, watched=False, restore=True)
        self.look()

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _some(self, sources: Sequence[Source], share: float) -> list[Source]:
        return self._random.sample(sources, round(share * len(sources)))

    def _next(self) -> int:
        self._tick += 1
        return self._tick

    def _new(self, fields: list[Field], side: int) -> Field:
        fields.append(Field(len(self._fields) + len(self._cutouts), side))
        return fields[-1]

    def _field(self) -> Field:
        if self._chance(0.1):
            return self._new(self._fields, self._side)
        return self._random.choice(self._fields[-_FIELDS_IN_HAND:])

    def _in_hand(self) -> list[Source]:
        fields = (*self._fields[-_FIELDS_IN_HAND:], *self._cutouts[-_CUTOUTS_A_BATCH:])
        return [own for field in fields for own in field.sources if own.id]

    def _write(self, folder: str, names: Sequence[str], content: Callable[[str], bytes]) -> Path:
        path = self._folder / folder / self._random.choice(names)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content(path.suffix))
        return path

    def _renumber(self, field: Field) -> None:
        """Perhaps run the source finder again, or make a new release."""
        if self._chance(0.6):
            return
        count, release = len(field.sources), self._chance(0.3) * self._next()
        shift, field.shift_arcsec = self._random.randrange(count), self._random.uniform(-0.3, 0.3)
        for at, source in enumerate(field.sources):
            source.name = f"DR{release}-{at}" if release else str((at + shift) % count)

    def _deliver(self) -> None:
        field, watched = self._field(), self._chance(0.5)
        self._renumber(field)
        field.version += self._chance(0.3)
        options = ["sync"] if watched else ["sync", "replace", "restore"]
        self._give(field, watched, **{name: True for name in options if self._chance(0.3)})

    def _give(self, field: Field, watched: bool, share: float = 0, **options: bool) -> None:
        """Give a field's mosaic and a catalogue of some of it, under names that may be in use."""
        folder, flux = "inbox" if watched else "work", float(self._next())
        listed = self._some(field.sources, share or self._random.choice([0.4, 0.7, 1]))
        mosaic = self._write(folder, _MOSAICS, lambda _: field.image())
        catalogue = self._write(folder, _CATALOGUES, partial(field.catalogue, listed, flux))
        lineage = self._lineages.setdefault(catalogue, self._tick)
        run = partial(self._take, mosaic, catalogue, watched)
        self.diary.append(
            f"field {field.number}: {folder}/{catalogue.name} {mosaic.name} {options}"
        )
        if self._chance(0.3) and self.db.exists():
            broken = self._random.choice([mosaic, catalogue])
            whole = broken.read_bytes()
            is_blank = broken == mosaic and self._chance(0.5)
            cut_short = whole[: self._random.randrange(len(whole))]
            broken.write_bytes(field.image(is_blank=True) if is_blank else cut_short)
            self.diary[-1] += f", {broken.name} first {'blank' if is_blank else 'cut short'}"
            run()
            self.look(is_settled=False)
            broken.write_bytes(whole)
        for source in field.sources:
            if options.get("sync") and source not in listed and source.state == "stored":
                source.state = "dropped"
        names = {source: source.id and given_name(source.id) for source in listed}
        run(**options)
        takes_over = options.get("sync", False) or options.get("replace", False)
        for source in listed:
            if source.state != "removed" or options.get("restore"):
                self._expect(source, flux, lineage, takes_over or names[source] == source.name)
        if options.get("sync") and not watched:
            self.look()
            left = [own for own in field.sources if own not in listed and own.listers == {lineage}]
            self.faults["Sources that a sync left"] += sum(own.id is not None for own in left)

    def _expect(self, source: Source, flux: float, lineage: int, must_win: bool) -> None:
        """Note that a row has been given. Another catalogue's, under another id, need not win."""
        is_own = source.owner == lineage and source.state == "stored"
        if source.state in ("unseen", "removed") or is_own or must_win:
            source.fluxes, source.owner = {flux}, lineage
        else:
            is_known = source.state == "stored" and source.fluxes
            source.fluxes = source.fluxes | {flux} if is_known else set()
            source.owner = None
        if source.owner or source.state != "stored":
            source.beam_arcsec = source.field.beam_arcsec if source.owner else math.inf
        source.state = "stored"
        source.listers.add(lineage)

    def _take(self, mosaic: Path, catalogue: Path, watched: bool, **options: Any) -> None:
        if watched:
            self._runner.watch(self.db, mosaic.parent, **options)
        else:
            job = partial(_ingest, self.db, mosaic, catalogue=catalogue, **options)
            self._runner.call("ingest", job)

    def _rename(self) -> None:
        if paths := sorted((self._folder / "inbox").glob("*")):
            path = self._random.choice(paths)
            target = path.rename(path.with_stem(f"old-{self._next():06}"))
            for stale in sorted(path.parent.glob("old-*"))[:-2]:
                stale.unlink()
            self.diary.append(f"inbox/{path.name} renamed to {target.name}")
            self._lineages.pop(path, None)
            self._runner.watch(self.db, path.parent)

    def _stage(self) -> None:
        known = self._cutouts[-2 * _CUTOUTS_A_BATCH :]
        batch = self._random.sample(known, min(len(known), self._random.randrange(3)))
        batch += [self._new(self._cutouts, 1) for _ in range(_CUTOUTS_A_BATCH - len(batch))]
        watched = self._chance(0.5)
        self._stage_these(batch, watched, restore=not watched and self._chance(0.3))

    def _stage_these(self, batch: Sequence[Field], watched: bool, *, restore: bool) -> None:
        folder = self._folder / ("cutout-inbox" if watched else "stage")
        folder.mkdir(exist_ok=True)
        self.diary.append(f"cutouts {[own.number for own in batch]}: {folder.name} {restore=}")
        for at, cutout in enumerate(batch):
            (folder / f"cutout_{at}.fits").write_bytes(cutout.image())
        if watched:
            self._runner.watch(self.db, folder, cutouts=True)
        elif batch:
            self._runner.call("ingest", partial(_ingest, self.db, folder, restore=restore))
        for (source,) in (cutout.sources for cutout in batch):
            if source.state != "removed" or restore:
                source.state, source.beam_arcsec = "stored", source.field.beam_arcsec

    def _mark(self, path: Path, ids: dict[Source, str]) -> dict[Source, tuple[int, float]]:
        """Give some sources of a database a label and a redshift each, and return those."""
        marks = {own: (self._random.randint(1, 5), self._random.random()) for own in ids}
        if marks:
            # A bare id draws a warning that other fields have it too.
            with (
                cosfiredb.open(path, "w", wait_s=60) as db,
                warnings.catch_warnings(action="ignore"),
            ):
                db.label({ids[own]: score for own, (score, _) in marks.items()})
                db.update({"id": [*ids.values()], COLUMNS[0]: [z for _, z in marks.values()]})
        return marks

    def _annotate(self) -> None:
        ids = {own: own.id or "" for own in self._some(self._in_hand(), 0.3)}
        self.diary.append(f"label and update {[*ids.values()]}")
        for source, (score, redshift) in self._mark(self.db, ids).items():
            source.labels[PROJECTS[0]], source.values[COLUMNS[0]] = score, redshift

    def _remove(self) -> None:
        chosen = self._some(self._in_hand(), 0.2)
        self.diary.append(f"remove {[own.id for own in chosen]}")
        with (
            cosfiredb.open(self.db, "w", wait_s=60) as db,
            warnings.catch_warnings(action="ignore"),
        ):
            db.remove([own.id or "" for own in chosen])
        for source in chosen:
            source.state = "removed"

    def _merge(self) -> None:
        """Merge the database of a team that has worked on one of the fields by itself."""
        field, flux, theirs = self._field(), float(self._next()), self._folder / "team.db"
        self._renumber(field)
        listed = self._some(field.sources, 0.7)
        shutil.rmtree(theirs, ignore_errors=True)
        mosaic = self._write("team", _MOSAICS, lambda _: field.image())
        rows = partial(field.catalogue, listed, flux)
        ingest(theirs, mosaic, catalogue=self._write("team", _CATALOGUES, rows), workers=1)
        marks = self._mark(theirs, {own: own.name for own in self._some(listed, 0.5)})
        removed = self._some(listed, 0.3)
        with cosfiredb.open(theirs, "w") as db:
            db.remove([own.name for own in removed])
        self.diary.append(f"field {field.number}: merge, without {[own.name for own in removed]}")
        names = {source: source.id and given_name(source.id) for source in listed}
        self._runner.call("merge", partial(merge, self.db, theirs))
        for source, (score, redshift) in marks.items():
            source.labels[PROJECTS[source.labels.get(PROJECTS[0], score) != score]] = score
            if source.state == "unseen" or not (source.state == "removed" or source in removed):
                source.values[COLUMNS[COLUMNS[0] in source.values]] = redshift
        for source in listed:
            if source in removed:
                source.state = "removed" if source.state == "unseen" else source.state
            elif source.state != "removed":
                self._expect(source, flux, -self._tick, names[source] == source.name)


def _ingest(*arguments: Any, **options: Any) -> None:
    with suppress(InputError):  # A broken file may be refused. The model shows if a good one is.
        ingest(*arguments, workers=1, **options)
