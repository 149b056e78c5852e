"""Sources that look odd for a dull reason: noise, a blank edge, sidelobes or imaging stripes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.columns.schema import find_column
from cosfiredb.storage import RowSet

Flags = NDArray[np.uint8]
Reals = NDArray[np.floating[Any]]

FLAG_NAMES = ("", "noise", "edge", "sidelobe", "stripe")
LEAST_SNR = 5.0

# `blank_fraction` is a share of a square of about this side, centred on the source.
_SQUARE_BEAMS = 32
_MARGIN_BEAMS = 2
_ALWAYS_CUT = 0.25
_SIDELOBE_SHARE, _STRIPE_SNR = 0.25, 2.5
# A stripe is a few σ high, so it adds little to a source that is brighter than this in all.
_OUTSHINES_STRIPE = 60.0


def _flags(measure: Callable[[str], Reals]) -> Flags:
    blank = measure("blank_fraction")
    to_edge_beams = (0.5 - blank) * _SQUARE_BEAMS
    reaches_edge = measure("extent_beams") / 2 + _MARGIN_BEAMS > to_edge_beams
    is_cut = (blank > _ALWAYS_CUT) | ((blank > 0) & reaches_edge)
    # A diffuse source can be faint at every pixel, and yet certain in all.
    total = measure("total_snr")
    is_noise = np.fmax(measure("snr"), total) < LEAST_SNR
    is_stripe = (measure("stripe_snr") > _STRIPE_SNR) & (total < _OUTSHINES_STRIPE)
    is_sidelobe = measure("sidelobe_share") > _SIDELOBE_SHARE
    return np.select([is_cut, is_noise, is_stripe, is_sidelobe], [2, 1, 4, 3]).astype(np.uint8)


def stored_measure(row_set: RowSet, name: str) -> Reals:
    """Return a column of numbers, with NaN for null or if the database has no such column."""
    column = find_column(row_set.view.columns, name)
    if column is None or column.kind == "text":
        return np.full(len(row_set), np.nan, np.float32)
    return row_set.floats(column)


def stored_flags(row_set: RowSet) -> Flags:
    """Return each source's index in `FLAG_NAMES`. What was not measured raises no flag."""
    return _flags(lambda name: stored_measure(row_set, name))


def flag_column(row_set: RowSet) -> "np.ma.MaskedArray[Any, Any]":
    """Return each source's flag by name, masked where there is none."""
    flags = stored_flags(row_set)
    return np.ma.masked_array(np.array(FLAG_NAMES)[flags], flags == 0)


def new_flags(columns: Mapping[str, Any], count: int) -> Flags:
    """Like `stored_flags`, from NumPy or Arrow columns that are not stored yet."""
    folded = {name.casefold(): values for name, values in columns.items()}

    def measure(name: str) -> Reals:
        values = np.asarray(folded.get(name, ""))
        return values if values.dtype.kind in "fiu" else np.full(count, np.nan)

    return _flags(measure)
