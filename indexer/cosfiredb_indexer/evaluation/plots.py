"""An evaluation as one figure."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cosfiredb.results.files import replacing
from cosfiredb.results.terminal import printable
from cosfiredb_indexer.evaluation.metrics import Scores
from cosfiredb_indexer.evaluation.scoring import Measurements
from cosfiredb_indexer.evaluation.tables import class_scores, distance_matrices

_MAX_NUMBERED_CLASSES, _MAX_NAMED_CLASSES, _MAX_NAME = 10, 30, 24


def save_plots(measured: Measurements, path: Path) -> None:
    """Draw a row that compares the models, then a row of distances for each."""
    # Labels are the user's text, in which a dollar sign starts no formula.
    with rc_context({"text.parse_math": False}):
        rows = 1 + len(measured.models)
        figure = Figure(figsize=(14, 4.2 * rows), layout="constrained")
        top, *others = figure.subplots(rows, 3)
        _map_by_cutoff(top[0], measured)
        _precision_recall(top[1], measured)
        _map_by_class(top[2], measured)
        for axes, (name, model) in zip(others, measured.models.items(), strict=True):
            _class_curves(axes[0], measured, name)
            matrices = distance_matrices(measured, model)
            for ax, (where, distances) in zip(axes[1:], matrices.items(), strict=False):
                _matrix(ax, distances, measured.classes)
                ax.set_title(f"{name}: mean Hamming distance\n{where}")
            axes[2].set_visible(len(matrices) > 1)
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def _map_by_cutoff(ax: Axes, measured: Measurements) -> None:
    cutoffs = np.unique(np.linspace(1, measured.k, 40).astype(int)).tolist()
    for name, model in measured.models.items():
        strict = [100 * model.top.average_precision(k).mean() for k in cutoffs]
        lenient = [100 * model.top.average_precision_of_hits(k).mean() for k in cutoffs]
        (line,) = ax.plot(cutoffs, strict, label=name)
        ax.plot(cutoffs, lenient, "--", color=line.get_color(), label=f"{name}, over hits")
    ax.set(title="mAP@k", xlabel="k", ylabel="mAP (%)")
    ax.legend()


def _precision_recall(ax: Axes, measured: Measurements) -> None:
    for name, model in measured.models.items():
        precision, recall = model.full.precision_recall_curve()
        ax.plot(100 * recall, 100 * precision, label=f"{name}, {model.distinct_codes:,} codes")
    _label_curves(ax, "Precision against recall")
    ax.legend()


def _class_curves(ax: Axes, measured: Measurements, name: str) -> None:
    full = measured.models[name].full
    labels = measured.labels[: len(full.totals)]
    for label in np.unique(labels):
        precision, recall = full[labels == label].precision_recall_curve()
        ax.plot(100 * recall, 100 * precision, label=_short(label))
    _label_curves(ax, f"{name}: by class")
    if len(measured.classes) <= _MAX_NUMBERED_CLASSES:
        ax.legend()


def _label_curves(ax: Axes, title: str) -> None:
    ax.set(title=title, xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 101), ylim=(0, 102))


def _map_by_class(ax: Axes, measured: Measurements) -> None:
    width = 0.8 / len(measured.models)
    for number, (name, model) in enumerate(measured.models.items()):
        scores = class_scores(measured, model)["mAP@R"]
        lefts = np.arange(len(scores)) + (number + 0.5) * width - 0.4
        ax.bar(lefts, list(scores.values()), width, label=name)
    _name_ticks(ax, list(scores))
    ax.set(title="mAP@R by class", ylabel="mAP (%)", ylim=(0, 100))


def _matrix(ax: Axes, distances: Scores, classes: Sequence[str]) -> None:
    image = ax.imshow(distances, cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, label="Bits")
    ax.set_yticks(*_name_ticks(ax, classes))
    if len(classes) <= _MAX_NUMBERED_CLASSES:
        for (row, column), value in np.ndenumerate(distances):
            if np.isfinite(value):
                colour = "white" if value > 0.6 * np.nanmax(distances) else "black"
                size = min(10, 60 / len(classes))
                ax.text(column, row, f"{value:.1f}", ha="center", va="center", c=colour, size=size)


def _name_ticks(ax: Axes, classes: Sequence[str]) -> tuple[range, list[str]]:
    names = [_short(name) for name in classes] if len(classes) <= _MAX_NAMED_CLASSES else []
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
    return range(len(names)), names


def _short(name: str) -> str:
    return printable(name)[:_MAX_NAME]
