"""`evaluate`: check the arguments, get each model's codes, score them and write the outputs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

import cosfiredb
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.progress import Report, report_nothing
from cosfiredb.results.writers import check_table_path, write_table
from cosfiredb_indexer.arguments import (
    OptionError,
    PathLike,
    Range,
    as_list,
    check_type,
    log_nothing,
    output_path,
)
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.datasets.inputs import LabelledInputs, left_out_lines
from cosfiredb_indexer.datasets.labels import SPLIT_NAMES, TRAIN
from cosfiredb_indexer.evaluation import tables
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes, encode_inputs, read_database
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC
from cosfiredb_indexer.evaluation.scoring import MAX_K, measure
from cosfiredb_indexer.ingest import Summary

SHIPPED = "default"
QUERY_SPLITS = [name for name in SPLIT_NAMES if SPLIT_NAMES[name] != TRAIN]

_PLOT_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True)
class Evaluation:
    """How each model did on the same queries.

    Attributes
    ----------
    scores
        The main figures by model and then by measure, such as ``scores["default"]["mAP@100"]``.
        Precision, recall and mAP are in percent.
    notes
        What limits the figures, such as a sample that was taken.
    figures
        Every figure in a row of its own: ``model, measure, class, against, k, value``.
    leaks
        Each source that is also in an earlier split, beside its twin there.
    sections
        The tables that the command prints, each with a ``title``, a ``header`` and ``rows``.
    """

    scores: Mapping[str, Mapping[str, float]]
    notes: Sequence[str]
    figures: pa.Table = field(repr=False)
    leaks: pa.Table = field(repr=False)
    sections: Sequence[tables.Section] = field(repr=False)


def evaluate(
    images: PathLike | Iterable[PathLike] = (),
    *,
    catalogue: PathLike | None = None,
    options: CatalogueOptions | None = None,
    model: Model | PathLike | Sequence[Model | PathLike] | Mapping[str, Any] | None = None,
    k: int = 100,
    split: str | None = None,
    rerank: bool = True,
    leak_radius_arcsec: float = LEAK_RADIUS_ARCSEC,
    output: PathLike | Sequence[PathLike] = (),
    leaks: PathLike | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    report: Report | None = None,
    log: Callable[[str], None] = log_nothing,
) -> Evaluation:
    """Measure how well models find sources of a query's own class. It needs no torch.

    Test sources are searched for among the training sources. Without splits, each source is
    searched for among all the others. Sources without a label are ignored.

    Parameters
    ----------
    images, catalogue, options, plane, beam_arcsec
        Labelled sources, as `cosfiredb_indexer.training.train` takes them. ``images`` may instead
        be the paths of databases with a ``label`` column, whose stored codes are then measured.
    model
        A model or its file, or several to compare in a list or in a dict by name. ``"default"``,
        like None, is the shipped one. In the results a file goes by its stem, and a ``Model`` by
        its fingerprint.
    k
        The k of mAP@k, from 1 to 1,000.
    split
        The queries: ``"test"`` or ``"validation"``. By default the first of these that exists.
    rerank
        Whether to re-rank by the stored vector, as a search does by default.
    leak_radius_arcsec
        Sources of two splits that lie this close are reported as one source that leaks.
    output
        Files to write: plots as .png, .pdf or .svg, and every figure in any table format.
    leaks
        A table file in which to list the leaks.
    report, log
        Called with (stage, done, total), and with each line that says what was read.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If an argument is wrong, a file cannot be read, or there are not 2 to 500 classes.
    ModelError
        If a model file cannot be read.

    Examples
    --------
    >>> from cosfiredb_indexer.simulation import write_field
    >>> mosaic, catalogue = write_field("field", 30, mix={"Compact": 1, "FRII": 1})
    >>> evaluation = evaluate(mosaic, catalogue=catalogue, k=5)
    >>> evaluation.scores["default"]["mAP@5"] > 80
    True
    """
    inputs = LabelledInputs(images, catalogue, options, plane, beam_arcsec)
    k = Range(1, MAX_K).check("k", k)
    radius = Range(0.0).check("leak_radius_arcsec", leak_radius_arcsec)
    if split is not None and str(split).lower() not in QUERY_SPLITS:
        raise OptionError(f"`split` is test or validation, not {split!r}.")
    models = dict(model) if isinstance(model, Mapping) else _named(as_list(model))
    read = [*inputs.given, *models.values()]
    outputs = [output_path("output", path, [*read, leaks]) for path in as_list(output)]
    leaks_path = None if leaks is None else output_path("leaks", leaks, read)
    plots = [path for path in outputs if path.suffix.lower() in _PLOT_SUFFIXES]
    for path in filter(None, {*outputs, leaks_path}.difference(plots)):
        check_table_path(path)

    report = report or report_nothing
    measured = measure(
        _codes(inputs, models, report, log),
        k=k,
        split=split and SPLIT_NAMES[split.lower()],
        rerank=rerank,
        leak_radius_arcsec=radius,
        report=report,
    )
    evaluation = Evaluation(
        {name: tables.headline(measured, scores) for name, scores in measured.models.items()},
        measured.notes,
        tables.figures_table(measured),
        tables.leaks_table(measured),
        list(tables.sections(measured)),
    )
    for path in outputs:
        if path in plots:
            from cosfiredb_indexer.evaluation.plots import save_plots

            save_plots(measured, path)
        else:
            write_table(evaluation.figures, path)
    if leaks_path:
        write_table(evaluation.leaks, leaks_path)
    return evaluation


def _codes(
    inputs: LabelledInputs, models: Mapping[str, Any], report: Report, log: Callable[[str], None]
) -> dict[str, LabelledCodes]:
    if databases := [path for path in inputs.paths if cosfiredb.exists(path)]:
        if models or len(databases) < len(inputs.given):
            raise OptionError("A database has its own codes. Name no model or other input.")
        column = (inputs.options and inputs.options.label_column) or "label"
        named = _named(databases).items()
        return {name: read_database(path, label_column=column) for name, path in named}
    loaded = {name: _loaded(model) for name, model in (models or {SHIPPED: SHIPPED}).items()}
    codes = {}
    for name, model in loaded.items():
        summary = Summary()
        codes[name] = encode_inputs(inputs, model, summary=summary, report=report)
        log(f"{name}: encoded {len(codes[name].sources):,} labelled sources")
        for line in left_out_lines(summary):
            log(line)
    return codes


def _loaded(model: Any) -> Model:
    check_type("model", model, (Model, str, os.PathLike), "a Model or the path of its file")
    return model if isinstance(model, Model) else load_model(None if model == SHIPPED else model)


def _named(given: Sequence[Any]) -> dict[str, Any]:
    """Call each model by its fingerprint, and each file by its stem unless two share one."""
    names = [item.fingerprint if isinstance(item, Model) else str(item) for item in given]
    stems = [Path(name).stem for name in names]
    return dict(zip(stems if len({*stems}) == len(stems) else names, given, strict=True))
