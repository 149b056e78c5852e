"""From one column of a caller's, of any common sort, to an Arrow array of a kind that we store."""

import json
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_UNTYPED = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def _is_null(cell: Any) -> bool:
    # Masked scalars are known by their mask, and pandas' NA by its name, without importing either.
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not getattr(cell, "ndim", 0) and bool(getattr(cell, "mask", False) or cell != cell)


def _text(cell: Any) -> str:
    if not isinstance(cell, bytes):
        return str(cell)
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode("latin-1")  # Every byte survives, so ids that differ still do.


def _texts(cells: Iterable[Any], spell: Callable[[Any], str] = _text) -> pa.Array:
    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())


def with_one_unit(values: Any) -> Any:
    """Turn a list of quantities, as the rows of a QTable give, into one quantity."""
    if not isinstance(values, list | tuple):
        return values
    first = next((cell for cell in values if not _is_null(cell)), None)
    if (unit := getattr(first, "unit", None)) is None:
        return values
    try:
        return [np.nan if _is_null(cell) else cell.to_value(unit) for cell in values] * unit
    except (AttributeError, TypeError, ValueError):  # They share no unit, and become text.
        return values


def _from_cells(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except _UNTYPED:
        cells = [None if _is_null(cell) else cell for cell in cells]
    try:
        return pa.array(cells)
    except _UNTYPED:
        return _texts(cells)  # Mixed values lose nothing as text.


def _from_numpy(values: Any) -> pa.Array:
    # Both numpy.ma and astropy's Masked keep theirs as .mask.
    mask = np.broadcast_to(getattr(values, "mask", False), values.shape)
    values = np.asarray(getattr(values, "unmasked", values))
    if values.dtype.kind == "S":
        values = np.strings.rstrip(values, b" ")  # FITS pads with spaces
    if values.ndim > 1 or values.dtype.kind not in "biufUMm":
        return _from_cells(np.ma.MaskedArray(values, mask).tolist())
    native = np.float64 if values.dtype == np.longdouble else values.dtype.newbyteorder("=")
    nulls = np.ascontiguousarray(mask) if mask.any() else None
    return pa.array(values.astype(native, copy=False), mask=nulls, from_pandas=True)


def _to_arrow(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    is_one = isinstance(values, str | bytes) or getattr(values, "shape", None) == ()
    if is_one or isinstance(values, Mapping | Set) or not hasattr(values, "__len__"):
        raise TypeError(f"it is one {type(values).__name__}, and not a value for each source")
    if hasattr(values, "isot"):  # an astropy Time
        values = values.isot
    return _from_numpy(values) if isinstance(values, np.ndarray) else _from_cells(values)


def stored_values(values: Any) -> pa.Array:
    """Return a column as bool, int64, float32, float64 or string, with NaN made null."""
    values = _to_arrow(values)
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    type_ = values.type
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.float64())
    if pa.types.is_boolean(type_):
        return values
    if pa.types.is_integer(type_) and (type_ != pa.uint64() or pc.max(values).as_py() < 2**63):
        return values.cast(pa.int64())
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        values = values.cast(pa.float32() if type_.bit_width <= 32 else pa.float64())
        is_nan = pc.is_nan(values)
        return pc.if_else(is_nan, None, values) if is_nan.true_count else values
    if pa.types.is_nested(type_):
        return _texts(values.to_pylist(), lambda row: json.dumps(row, default=_text))
    try:
        return values.cast(pa.string()) if type_ != pa.uuid() else _texts(values.to_pylist())
    except pa.ArrowInvalid:  # bytes that are not UTF-8
        return _texts(values.to_pylist())
