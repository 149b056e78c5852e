"""The settings of the paper's preset that a user may change."""

from collections.abc import Mapping
from typing import Any

from cosfiredb_indexer.arguments import OptionError, Range, as_list

DEFAULT_REPEATS = 5
RANGES = {
    "bits": Range(8, 512),
    "learning_rate": Range(1e-12, 1),
    "batch_size": Range(2, 4096),
    "l1": Range(0.0, 1),
    "l2": Range(0.0, 1),
    "margin": Range(1e-12, 2048),
    "alpha": Range(0.0, 1),
    "steps": Range(1, 10_000_000),
}


def checked_grid(settings: Mapping[str, Any]) -> dict[str, list[float]]:
    """Return a list of values for each setting, given one value or several."""
    grid = {}
    for name, values in settings.items():
        if name not in RANGES:
            raise OptionError(f"`settings` knows {', '.join(RANGES)}; not {name!r}.")
        listed = as_list(values) or [values]
        grid[name] = [RANGES[name].check(f"settings {name}", value) for value in listed]
    if any(bits % 8 for bits in grid.get("bits", ())):
        raise OptionError("A code's bits must be a multiple of 8.")
    return grid
