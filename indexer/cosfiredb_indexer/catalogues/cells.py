"""Whole columns of cells turned into numbers, truth values and text."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_BLANKS = " \t\r\n\0\xa0\ufeff"
_NO_TEXT = pa.scalar(None, pa.string())
_NO_NUMBER = (
    r"(?i)^(?:[+-]?nan|[+-]?inf(?:inity)?|null|none|n/?a|<na>|indef|\\n|-+|[–—?]|\.\.\.|\*+"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!))$"
)
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
# With a leading zero, or more digits than an integer holds, digits are a code and stay text.
_INTEGER = r"^[+-]?(?:0|[1-9]\d{0,17})$"
_CODE = r"^\+?(?:0\d+|\d{19,})$"
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_TRIAL_CELLS = 32
_NUMPY_FILL = 1e20  # what NumPy writes in place of a masked float


def tidy(cells: pa.Array) -> pa.Array:
    """Text without padding, and null where nothing is left."""
    letters = np.frombuffer(cells.buffers()[2] or b"", np.int8)
    if letters.min(initial=127) <= ord(" "):  # the bytes of all but ASCII are negative
        cells = pc.utf8_trim(cells, _BLANKS)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, _NO_TEXT, cells) if pc.any(empty).as_py() else cells


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells match. A null does not."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def keep(cells: pa.Array, where: NDArray[np.bool_]) -> pa.Array:
    """The same cells, null but where wanted."""
    return cells if where.all() else pc.if_else(where, cells, pa.scalar(None, cells.type))


def without_value(cells: pa.Array, kind: pa.DataType, null: str | None) -> pa.Array:
    """The same cells, null where they hold the value that their file declares to mean so."""
    if not null:
        return cells
    if pa.types.is_floating(kind):
        number = to_numbers(pa.array([null]))[0]
        return keep(cells, ~np.isclose(to_numbers(cells), number, rtol=1e-7, atol=0))
    return keep(cells, np.asarray(pc.not_equal(to_text(cells), null.strip()).fill_null(True)))


def as_written(values: Numbers, kind: type[np.floating[Any]]) -> Numbers:
    """Values without the last digits that a float type, or one product in it, added to them.

    So 0.005 Jy from a column of float32 is 5 mJy, and not 4.99999989.
    """
    with np.errstate(all="ignore"):
        indices = (6 if kind is np.float32 else 12) - np.floor(np.log10(np.abs(values)))
        scale = 10.0**indices
        short = np.rint(values * scale) / scale
        slack = 0 if kind is np.float32 else 2 * np.finfo(kind).eps * np.abs(values)
        return np.where(np.abs(short.astype(kind) - values) <= slack, short, values)


def is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    """Which cells say, in one way or another, that there is no number."""
    if not pa.types.is_string(cells.type):
        return np.isnan(to_numbers(cells))
    return np.asarray(np.asarray(cells.is_null()) | matches(cells, _NO_NUMBER))


def to_numbers(cells: pa.Array, decimal: str = ".", *, either_mark: bool = False) -> Numbers:
    """Floats, with NaN for whatever is missing, infinite or not a number.

    `either_mark` also takes the other decimal mark, where that cannot be a thousands separator.
    """
    if pa.types.is_string(cells.type):
        cells = _parse(cells, decimal, either_mark)
    values = np.asarray(cells.cast(pa.float64(), safe=False), np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _parse(cells: pa.Array, decimal: str, either_mark: bool) -> pa.Array:
    plain = cells
    if decimal == ",":  # swap the marks, so that one set of rules serves both
        plain = pc.replace_substring(pc.replace_substring(cells, ".", "\0"), ",", ".")
    # A cast is several times quicker than a pattern, but slow to fail: so try a few cells first.
    if matches(plain[:_TRIAL_CELLS].drop_null(), _NUMBER).all():
        try:
            return plain.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    valid = matches(plain, _NUMBER)
    odd = ~valid & matches(plain, r"^[^a-zA-Z:]*[\d０-９](?:[eEdD][+-]?\d+)?$")
    if odd.any():
        mended = _mend(plain.filter(odd), either_mark)
        plain = pc.replace_with_mask(plain, pa.array(odd), mended)
        valid[odd] = matches(mended, _NUMBER)
    return keep(plain, valid).cast(pa.float64())


def _mend(cells: pa.Array, either_mark: bool) -> pa.Array:
    """Respell numbers from papers, spreadsheets and Fortran."""
    cells = pc.replace_substring_regex(cells, "[\xa0\u202f\u2009’]", "'")  # between thousands
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\0", ",")
    cells = pc.replace_substring_regex(cells, "^[−–]", "-")
    cells = pc.replace_substring_regex(cells, r"(\.\d*)[dD]([+-]\d+)$", r"\1e\2")
    grouped = matches(cells, r"^[+-]?[1-9]\d{0,2}(?:[,']\d{3})+\.\d+$")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, "[,']", ""), cells)
    if not either_mark:
        return cells
    doubtful = matches(cells, r"^[+-]?[1-9]\d{0,2},\d{3}$")
    return pc.if_else(doubtful, cells, pc.replace_substring(cells, ",", "."))


def widen_type(known: pa.DataType, cells: pa.Array, decimal: str) -> pa.DataType:
    """The narrowest type that holds these text cells as well as those seen before."""
    if pa.types.is_string(known) or cells.null_count == len(cells):
        return known
    cells = cells.drop_null()
    if len(cells) > _TRIAL_CELLS:
        known = widen_type(known, cells[:_TRIAL_CELLS], decimal)
        if pa.types.is_string(known):
            return known
    if known in (pa.null(), pa.int64()) and matches(cells, _INTEGER).all():
        return pa.int64()
    unread = np.isnan(to_numbers(cells, decimal))
    words = cells.filter(unread)
    words = words.filter(~is_missing(words))
    if unread.all() and not len(words):
        return known
    if len(words) or known == pa.bool_():
        is_truth = unread.all() and matches(words, "(?i)^(?:true|false)$").all()
        return pa.bool_() if is_truth and known in (pa.null(), pa.bool_()) else pa.string()
    if known == pa.float64():
        return known
    numbers = cells.filter(~unread)
    if matches(numbers, _INTEGER).all():
        return pa.int64()
    return pa.string() if matches(numbers, _CODE).any() else pa.float64()


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Which of bool, int64, float32, float64 and string holds values of a type."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return pa.int64()
    if kind in (pa.float16(), pa.float32()):
        return pa.float32()
    if kind == pa.float64() or (pa.types.is_decimal(kind) and kind.scale):
        return pa.float64()
    return kind if kind == pa.bool_() else pa.string()


def conform(cells: pa.Array, kind: pa.DataType, decimal: str = ".") -> pa.Array:
    """Cells as one of the plain types, with null for NaN and for NumPy's fill value."""
    if kind == pa.string():
        return to_text(cells)
    if pa.types.is_floating(kind):
        if cells.type == kind and np.abs(np.asarray(cells)).max(initial=0) < _NUMPY_FILL / 2:
            return cells
        values = to_numbers(cells, decimal)
        # It is no fill in a column, such as one of luminosities, with other values of its size.
        filled = (values == _NUMPY_FILL) | (values == float(np.float32(_NUMPY_FILL)))
        if filled.any() and not (values[~filled] > _NUMPY_FILL / 1e6).any():
            values[filled] = np.nan
        with np.errstate(over="ignore"):
            return pa.array(values.astype(f"f{kind.byte_width}", copy=False), from_pandas=True)
    if not pa.types.is_string(cells.type):
        return cells.cast(kind)
    if kind == pa.bool_():
        index = pc.index_in(pc.ascii_lower(cells), pa.array(_TRUE + _FALSE))
        return pc.less(index, len(_TRUE))
    digits = pc.utf8_ltrim(keep(cells, matches(cells, r"^(?:[+-]?\d+|0x[0-9a-fA-F]+)$")), "+")
    return digits.cast(kind)


def to_text(cells: pa.Array) -> pa.Array:
    """Any cells as text. Arrays in cells become JSON, and whole floats lose their point."""
    kind = cells.type
    if pa.types.is_string(kind):
        return cells
    if pa.types.is_floating(kind):
        values = to_numbers(cells)
        whole = (values == np.round(values)) & (np.abs(values) < 2**63)
        as_integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        return keep(pc.if_else(whole, as_integers, cells.cast(pa.string())), ~np.isnan(values))
    try:
        return tidy(cells.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return tidy(pa.array([_cell_text(cell) for cell in cells.to_pylist()], pa.string()))


def _cell_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell if cell is None else json.dumps(cell, default=str)
