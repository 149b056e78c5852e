"""`train`: check the arguments, read the sources, and hand them to one of the three recipes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError, require
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.arguments import (
    OptionError,
    PathLike,
    Range,
    check_type,
    log_nothing,
    output_path,
)
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.datasets.examples import MAX_SOURCES, TrainingSet, sample_examples
from cosfiredb_indexer.datasets.inputs import LabelledInputs, left_out_lines
from cosfiredb_indexer.datasets.labels import TEST, TRAIN, VALIDATION, LabelledSource
from cosfiredb_indexer.ingest import Summary
from cosfiredb_indexer.training.paper.options import DEFAULT_REPEATS, checked_grid
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions

ENCODERS, PRESETS = ("cosfire", "surf-freak"), ("default", "paper")

_CLASSES_SHOWN = 12


def train(
    images: PathLike | Iterable[PathLike] = (),
    *,
    catalogue: PathLike | None = None,
    options: CatalogueOptions | None = None,
    output: PathLike | None = None,
    encoder: str = "cosfire",
    preset: str = "default",
    seed: int = 0,
    use_labels: bool = True,
    max_sources: int = MAX_SOURCES,
    effort: float | None = None,
    settings: Mapping[str, float | Sequence[float]] | None = None,
    grid_search: PathLike | None = None,
    repeats: int | None = None,
    surf_freak: SurfFreakOptions | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    report: Report | None = None,
    log: Callable[[str], None] = log_nothing,
) -> Model:
    """Fit a model to a survey, with labels for all of its sources, a few or none.

    Classes and splits come from the catalogue's ``label`` and ``split`` columns, or from the names
    of a folder's subfolders. Validation and test sources are never trained on.

    Parameters
    ----------
    images, catalogue, options, plane, beam_arcsec
        The sources, as `cosfiredb_indexer.ingest.ingest` takes them.
    output
        A file to save the model in. It is checked before the training starts.
    encoder
        ``"cosfire"`` for radio sources, or ``"surf-freak"`` for textures and photographs.
    preset
        For COSFIRE: ``"default"`` is the shipped model's recipe, and ``"paper"`` the method of
        Ndung'u et al.
    seed
        The same inputs and seed give the same model on the same machine.
    use_labels
        False ignores labels and folder names, so that the model learns shapes alone.
    max_sources
        Train on a random sample of this many, labelled sources first.
    effort
        Scales the default recipe's views and steps, and so its time: 0.02 to 10, by default 1.
    settings
        For the paper's preset: values of ``bits``, ``learning_rate``, ``batch_size``, ``l1``,
        ``l2``, ``margin``, ``alpha`` or ``steps``. With ``grid_search``, each may be a list to try.
    grid_search, repeats
        For the paper's preset: search its Table 2 with ``repeats`` seeds (by default 5) for each
        combination, and keep the best. Trials go to this file, from which the same call resumes.
    surf_freak
        The variant and the size of a SURF-FREAK model.
    report, log
        Called with (stage, done, total), and with each line that says what was read.

    Returns
    -------
    Model
        Its ``about`` holds the validation score and, as ``"grid_search"``, the best combinations.

    Raises
    ------
    InputError
        If an argument is wrong, a file cannot be read, or too few sources can be described.
    MissingExtraError
        If COSFIRE lacks the ``train`` extra, or SURF-FREAK the ``surf`` extra.

    Examples
    --------
    >>> from cosfiredb_indexer.simulation import write_field
    >>> mosaic, catalogue = write_field("field", 16, mix={"Compact": 1, "FRII": 1})
    >>> quick = {"bits": 16, "steps": 50}
    >>> model = train(mosaic, catalogue=catalogue, preset="paper", settings=quick)
    >>> model.classes, model.layout.bits
    (('Compact', 'FRII'), 16)
    """
    inputs = LabelledInputs(images, catalogue, options, plane, beam_arcsec)
    seed = Range(0, 2**31).check("seed", seed)
    max_sources = Range(2).check("max_sources", max_sources)
    check_type("settings", settings, Mapping | None, "a dict")
    check_type("surf_freak", surf_freak, SurfFreakOptions | None, "a SurfFreakOptions")
    if encoder not in ENCODERS or preset not in PRESETS:
        raise OptionError(f"`encoder` is one of {ENCODERS}, and `preset` one of {PRESETS}.")
    if surf_freak and encoder != "surf-freak":
        raise OptionError('The surf-freak options need `encoder="surf-freak"`.')
    is_paper = preset == "paper" or settings or grid_search or repeats
    if is_paper and (encoder, preset) != ("cosfire", "paper"):
        raise OptionError('The paper\'s options need `preset="paper"` and `encoder="cosfire"`.')
    if effort is not None and (encoder, preset) != ("cosfire", "default"):
        raise OptionError("`effort` belongs to the default COSFIRE recipe. Leave it out.")
    if output is not None:
        output = output_path("output", output, [*inputs.given, grid_search])

    fit: Callable[..., Model]
    shrink: Callable[[Cutout], Cutout] | None = None
    if encoder == "surf-freak":
        require("mahotas", extra="surf")
        from cosfiredb.encoders.surf_freak import grey
        from cosfiredb_indexer.training.surf_freak.recipe import train_surf_freak

        fit, shrink = partial(train_surf_freak, options=surf_freak), grey.shrink
    elif preset == "paper":
        journal = output_path("grid_search", grid_search, inputs.given) if grid_search else None
        fit = _paper_recipe(checked_grid(settings or {}), journal, repeats)
    else:
        effort = 1.0 if effort is None else Range(0.02, 10).check("effort", effort)
        require("torch", extra="train")
        from cosfiredb_indexer.training.default.recipe import train_cosfire

        fit = partial(train_cosfire, effort=effort)

    summary, report = Summary(), report or report_nothing
    sources = _read(inputs, shrink, summary, report)
    chosen = sample_examples(sources, seed=seed, max_sources=max_sources, use_labels=use_labels)
    if not chosen.examples.ids:
        raise InputError(
            f"Every source of {inputs} is in the validation or test split. Mark some as train."
        )
    for line in (*_described(chosen), *left_out_lines(summary)):
        log(line)
    model = fit(chosen.examples, seed=seed, report=report, validation=chosen.validation)
    if output is not None:
        model.save(output)
    return model


def _paper_recipe(
    grid: dict[str, list[float]], journal: Path | None, repeats: int | None
) -> Callable[..., Model]:
    if not journal and (repeats or any(len(values) > 1 for values in grid.values())):
        raise OptionError("`repeats` and lists of values need `grid_search`, a journal file.")
    repeats = Range(1, 1000).check("repeats", DEFAULT_REPEATS if repeats is None else repeats)
    require("torch", extra="train")
    from cosfiredb_indexer.training.paper.grid_search import combinations, train_best
    from cosfiredb_indexer.training.paper.preset import train_paper

    if journal:
        return partial(train_best, grid=grid, journal=journal, repeats=repeats)
    return partial(train_paper, settings=combinations(grid)[0])


def _read(
    inputs: LabelledInputs,
    shrink: Callable[[Cutout], Cutout] | None,
    summary: Summary,
    report: Report,
) -> Iterator[tuple[LabelledSource, Cutout]]:
    """Yield the sources. ``shrink`` drops the pixels that the encoder would not look at."""
    from cosfiredb.encoders.cosfire.preprocessing.patch import window_px

    for done, (source, cutout) in enumerate(inputs.read(window_px, summary=summary), 1):
        report("Reading sources", done, 0)
        yield source, shrink(cutout) if shrink else cutout
    report("Reading sources", done, done)


def _described(chosen: TrainingSet) -> Iterator[str]:
    """Yield lines that count the sources by split and by class."""
    counts, labels = chosen.counts, chosen.examples.labels
    sample = f", a sample of {counts[TRAIN]:,} (see --max-sources)"
    yield f"Training on {len(labels):,} sources{sample if len(labels) < counts[TRAIN] else ''}"
    classes = Counter(label for label in labels if label is not None)
    parts = [f"{count:,} {name}" for name, count in classes.most_common(_CLASSES_SHOWN)]
    if len(classes) > _CLASSES_SHOWN:
        parts.append(f"{len(classes) - _CLASSES_SHOWN:,} more classes")
    if not classes:
        parts.append("No labels. Classes come from a label column, or from a folder's subfolders.")
    elif unlabelled := labels.count(None):
        parts.append(f"{unlabelled:,} without a label")
    yield f"  {', '.join(parts)}"
    if counts[VALIDATION] or counts[TEST]:
        yield f"  Kept out: {counts[VALIDATION]:,} validation and {counts[TEST]:,} test sources"
