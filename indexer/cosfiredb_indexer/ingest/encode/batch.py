"""The one batch function, which runs the same in this process, in a pool and on Dask."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from cosfiredb.discovery.elsewhere import AnomalyScorer
from cosfiredb.discovery.space import Floats, Points
from cosfiredb.encoders.model import Model
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.ingest.columns import (
    BEAM,
    BEAM_ORIGIN,
    FIT,
    IMAGE,
    INDEX,
    content_columns,
)
from cosfiredb_indexer.ingest.encode.cutting import ANY_CUT, FULL_COVERAGE, Cutter, Task
from cosfiredb_indexer.ingest.inputs.files import Failure
from cosfiredb_indexer.ingest.inputs.images import ImageFile

_Chosen = tuple[int, int, ImageFile]  # a source's index in the task, its cut's fit, and the image


@dataclass
class BatchResult:
    """What became of a task. A source that is in none of these lies on no image worth cutting.

    Attributes
    ----------
    cuts
        The columns that pixels give, with each source's `INDEX` in the task.
    rejected
        The encoder's reason, by index, where it turned down every image's cut.
    failed
        The images that could not be read, by path.
    scored
        The cuts' points with their anomaly scores, if a scorer was given.
    """

    cuts: list[pa.Table] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    failed: dict[str, Failure] = field(default_factory=dict)
    scored: list[tuple[Points, Floats]] = field(default_factory=list)

    def cuts_from(self, start: int) -> Iterator[pa.Table]:
        """Yield the cuts, with their sources' indices counted from ``start``."""
        for table in self.cuts:
            indices = pa.array(table[INDEX].to_numpy() + start)
            yield table.drop_columns(INDEX).append_column(INDEX, indices)


def encode_batch(
    task: Task, model: Model, *, thumbnails: bool, scorer: AnomalyScorer | None = None
) -> BatchResult:
    """Cut and encode sources. It reads images, and never a database."""
    cutter = Cutter(task, model.encoder.window_px)
    result = BatchResult(failed=cutter.failed)
    waiting = list(range(len(task.choices)))
    try:
        while waiting:
            waiting = _encode_best(cutter, waiting, model, thumbnails, scorer, result)
    finally:
        cutter.finish()
    # An image that changed under us may have given pixels of both its versions.
    return BatchResult(failed=result.failed) if result.failed else result


def rehearse_batch(task: Task, model: Model) -> BatchResult:
    """Say which sources `encode_batch` would encode. Only those that have a record are cut."""
    cutter = Cutter(task, model.encoder.window_px)
    contested = [at for at, rank in enumerate(task.to_reach) if rank != ANY_CUT]
    try:
        chosen = [cut[:3] for cut in cutter.cuts(contested)]
        for at, rank in enumerate(task.to_reach):
            if rank == ANY_CUT and (image := cutter.holder(at)):
                chosen.append((at, FULL_COVERAGE, image))
    finally:
        cutter.finish()
    return BatchResult([pa.table(_origins(chosen))], failed=cutter.failed)


def _origins(chosen: list[_Chosen]) -> dict[str, pa.Array]:
    images = [image for _, _, image in chosen]
    return {
        INDEX: pa.array([at for at, _, _ in chosen], pa.int64()),
        BEAM: pa.array([image.facts.traits.beam_arcsec for image in images], pa.float32()),
        BEAM_ORIGIN: pa.array([i.facts.beam_origin or "guessed" for i in images], pa.string()),
        FIT: pa.array([fit for _, fit, _ in chosen], pa.int64()),
        IMAGE: pa.array([image.digest for image in images], pa.int64()),
    }


def _encode_best(
    cutter: Cutter,
    waiting: list[int],
    model: Model,
    thumbnails: bool,
    scorer: AnomalyScorer | None,
    result: BatchResult,
) -> list[int]:
    """Encode each source's best cut, and return the sources that need their next best."""
    chosen: list[_Chosen] = []

    def cutouts() -> Iterator[Cutout]:
        for cut in cutter.cuts(waiting):
            chosen.append(cut[:3])
            yield cut.cutout

    try:
        encoded = model.encode(cutouts(), thumbnails=thumbnails)
    except (ArithmeticError, LookupError, ValueError) as error:
        # One strange source among millions must not end the run, or keep its batch out.
        if len(waiting) > 1:
            return [
                again
                for at in waiting
                for again in _encode_best(cutter, [at], model, thumbnails, scorer, result)
            ]
        result.rejected[waiting[0]] = f"the encoder failed on it ({error!r})"
        return []
    if kept := [chosen[number] for number in encoded.kept]:
        content = content_columns(encoded.codes, encoded.vectors, encoded.thumbnails)
        result.cuts.append(pa.table(encoded.columns | _origins(kept) | content))
        if scorer:
            points = scorer.space.points(encoded.codes, encoded.vectors)
            result.scored.append((points, scorer(points)))
    for at, _, _ in kept:
        result.rejected.pop(at, None)
    for number, reason in encoded.rejected.items():
        at, _, image = chosen[number]
        result.rejected.setdefault(at, reason)
        cutter.bar(at, image)
    return [chosen[number][0] for number in encoded.rejected]
