"""What a sample's ``meta`` says, in sentences."""

from collections.abc import Mapping
from typing import Any

from cosfiredb.results.text import counted


def _learning(meta: Mapping[str, Any]) -> str:
    learnt = (
        f"Learnt from {counted(meta['labels'], 'label')} of {meta['project']!r}, "
        f"with {counted(meta['members'], 'member')}."
    )
    if not meta["calibrated"]:
        return f"{learnt} Probabilities are rough until ten members and ten others are labelled."
    verdict = "More have stopped helping" if meta["settled"] else "More still help"
    return f"{learnt} {verdict}: a quarter of them adds {meta['label_gain']:.3f} to the purity."


def _audit(meta: Mapping[str, Any]) -> str | None:
    if meta["audit"] == "outdated":
        return "The audit was drawn for other labels, sources or filters. Draw it again."
    if meta["audit"] == "waiting":
        left = meta["audit_drawn"] - meta["audit_judged"]
        return f"The audit waits for the scores of {left:,} of its {meta['audit_drawn']:,} sources."
    if "purity" not in meta:
        return None
    purity, completeness = (
        f"{name} {meta[name]:.3f} ({meta[f'{name}_low']:.3f} to {meta[f'{name}_high']:.3f})"
        for name in ("purity", "completeness")
    )
    judged = counted(meta["audit_drawn"], "random source")
    return f"The audit of {judged} gives {purity} and {completeness}, with 95% intervals."


def describe_sample(meta: Mapping[str, Any]) -> list[str]:
    """Return a few sentences on the table of `Database.sample`, `sample_next` or `audit`."""
    if "cut" not in meta:
        return [_learning(meta)]
    listed = f"The sample has {meta['size']:,} of {meta['galaxies']:,} galaxies."
    if "expected_purity" in meta:
        listed += (
            f" Their probabilities expect purity {meta['expected_purity']:.2f} "
            f"and completeness {meta['expected_completeness']:.2f}."
        )
    method = (
        f"Model {meta['model']}, database version {meta['database_version']}, "
        f"labels {meta['labels_digest']}, filters {meta['filters']}, cut: {meta['cut']}."
    )
    return [line for line in (_learning(meta), listed, _audit(meta), method) if line]
