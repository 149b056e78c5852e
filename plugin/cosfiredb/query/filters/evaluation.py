"""Evaluate a filter exactly, with SQL's logic of nulls, or build a sieve for it.

A *sieve* is a quick first test that reads one byte a row, and may pass rows that the filter fails.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.columns.schema import ARROW_TYPES, Column, numbers_in, widen
from cosfiredb.query.filters.expressions import (
    Call,
    ColumnRef,
    Condition,
    Constant,
    Logic,
    Node,
    fields,
)
from cosfiredb.ranges import Mask
from cosfiredb.storage import Segment
from cosfiredb.storage.scan import NULL_BUCKET, SparseColumn, StoredColumn

Read = Callable[[Column], pa.Array]
Sieve = Callable[[slice], Mask]

VAGUE = 0.25  # a sieve that passes more than this share of some rows saves nothing on them

_FUNCTIONS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "abs": "abs",
    "negate": "negate",
}
_LONG_INTEGER, _DECIMAL = "[0-9]{16,38}", pa.decimal128(38)
_INT, _FLOAT, _TEXT = ARROW_TYPES["int"], ARROW_TYPES["float"], ARROW_TYPES["text"]


def passing(node: Node, read: Read, count: int) -> Mask:
    """Return where a condition is true, which is neither false nor null."""
    columns: dict[str, pa.Array] = {}

    def read_once(column: Column) -> pa.Array:
        if column.name not in columns:
            columns[column.name] = read(column)
        return columns[column.name]

    truth = _evaluate(node, read_once)
    if isinstance(truth, pa.Scalar):
        return np.full(count, bool(truth.as_py()))
    mask: Mask = (truth.fill_null(False) if truth.null_count else truth).to_numpy(False, True)
    return mask


def _fits(number: Any) -> bool:
    return bool(-(2**63) <= number < 2**63 and number == int(number))


def _floats(values: Any) -> Any:
    return values if values.type == _FLOAT else pc.cast(values, _FLOAT, safe=False)


def _evaluate(node: Node, read: Read) -> Any:
    match node:
        case ColumnRef(column):
            return read(column)
        case Constant(value):
            return pa.scalar(float(value) if isinstance(value, int) and not _fits(value) else value)
        case Call("number", (text,)):
            return numbers_in(_evaluate(text, read))
        case Call(function, operands):
            values = [_floats(_evaluate(operand, read)) for operand in operands]
            result = pc.call_function(_FUNCTIONS[function], values)
            defined = pc.is_finite(result) if function == "/" else pc.invert(pc.is_nan(result))
            return pc.if_else(defined, result, None)
        case Logic("not", (operand,)):
            return pc.invert(_evaluate(operand, read))
        case Logic(operator, operands):
            join = pc.and_kleene if operator == "and" else pc.or_kleene
            truths = (_evaluate(operand, read) for operand in operands)
            return reduce(join, truths, next(truths, pa.scalar(False)))
        case Condition(operator, operands):
            truth, exact = _test(operator, operands, read), _test_exactly(operator, operands, read)
            return truth if exact is None else pc.coalesce(exact, truth)


def _test_exactly(operator: str, operands: tuple[Node, ...], read: Read) -> Any:
    """Compare the integers that a column keeps as text because floats would round them.

    The result is null in every other row, and None if no such column is compared.
    """
    if not any(isinstance(term, Call) and term.function == "number" for term in operands):
        return None
    sides: list[Any] = []
    for term in operands:
        match term:
            case Call("number", (text,)):
                sides.append(numbers_in(_evaluate(text, read), _LONG_INTEGER, _DECIMAL))
            case ColumnRef(column) if column.kind == "int":
                sides.append(read(column).cast(_DECIMAL))
            case Constant(int(value)):
                sides.append(pa.scalar(value, _DECIMAL))
    if operator == "in":
        found = pc.is_in(sides[0], pa.array([side.as_py() for side in sides[1:]], _DECIMAL))
        return pc.if_else(pc.is_valid(sides[0]), found, None)
    return pc.call_function(_FUNCTIONS[operator], sides) if len(sides) == 2 else None


def _test(operator: str, operands: tuple[Node, ...], read: Read) -> Any:
    subject = _evaluate(operands[0], read)
    if operator == "null":
        return pc.is_null(subject)
    if any(isinstance(term, ColumnRef) and term.column.kind == "empty" for term in operands[:2]):
        return pa.scalar(None, pa.bool_())
    constants = [term.value for term in operands[1:] if isinstance(term, Constant)]
    if operator in ("like", "ilike"):
        # Arrow takes a backslash as an escape, and SQL does not.
        pattern = str(constants[0]).replace("\\", "\\\\")
        return pc.match_like(subject, pattern, ignore_case=operator == "ilike")
    if operator == "in":
        if subject.type == _INT:
            constants = [int(n) for n in constants if _fits(n)]
        elif subject.type != _TEXT:
            subject = pc.add(_floats(subject), 0.0)  # is_in would tell -0.0 from 0.0
            constants = [float(n) + 0.0 for n in constants]
        found = pc.is_in(subject, pa.array(constants, subject.type))
        return pc.if_else(pc.is_valid(subject), found, None)
    other = _evaluate(operands[1], read)
    if subject.type != other.type:
        subject, other = _floats(subject), _floats(other)
    return pc.call_function(_FUNCTIONS[operator], [subject, other])


def nothing(rows: slice) -> Mask:
    """The sieve of a condition that no row of a segment can meet."""
    return np.zeros(rows.stop - rows.start, bool)


def everything(rows: slice) -> Mask:
    return np.ones(rows.stop - rows.start, bool)


def sieve(node: Node, segment: Segment) -> Sieve | None:
    """Return a quick test that passes every row that ``node`` passes, and few others.

    It reads dictionaries and sketches. There is none if the columns have neither.
    """
    columns = {column.name: column for column in fields(node)}
    if len(columns) == 1:
        (column,) = columns.values()
        stored = segment.stored(column.name)
        if stored is None:
            return None if _null_passes(node, column) else nothing
        if segment.conversions(column):  # Its dictionary or sketch is in another unit.
            return None
        if isinstance(stored, SparseColumn):
            return _sparse_sieve(node, column, stored)
        if test := _dense_sieve(node, column, stored):
            return test
    if not isinstance(node, Logic) or node.operator == "not":
        return None
    found = [sieve(operand, segment) for operand in node.operands]
    sieves = [test for test in found if test is not None and test is not nothing]
    if node.operator == "and":
        if nothing in found or not sieves:
            return nothing if nothing in found else None
        return lambda rows: reduce(np.logical_and, (test(rows) for test in sieves))
    if None in found or not sieves:
        return None if None in found else nothing
    return lambda rows: reduce(np.logical_or, (test(rows) for test in sieves))


def _null_passes(node: Node, column: Column) -> bool:
    return bool(passing(node, lambda _: pa.nulls(1, ARROW_TYPES[column.kind]), 1)[0])


def _dense_sieve(node: Node, column: Column, stored: StoredColumn) -> Sieve | None:
    if stored.indices is not None:
        words = stored.words
        return _among(stored.indices, passing(node, lambda _: words, len(words)))
    if stored.sketch is None or column.kind == "text" or not isinstance(node, Condition):
        return None
    allowed = np.zeros(stored.buckets(0, math.inf)[1] + 1, bool)
    if node == Condition("null", (ColumnRef(column),)):
        allowed[NULL_BUCKET] = True
    elif limits := _limits(node):
        first, last = stored.buckets(*limits)
        allowed[first : last + 1] = True
    return _among(stored.sketch, allowed) if allowed.any() else None


def _sparse_sieve(node: Node, column: Column, stored: SparseColumn) -> Sieve:
    """Test only the rows that have a value. One answer serves for all the others."""

    def exactly(held: slice) -> Mask:
        values = widen(stored.held.read(held), column.kind)
        return passing(node, lambda _: values, len(values))

    null_passes = _null_passes(node, column)
    test_held = _dense_sieve(node, column, stored.held) or exactly

    def test(rows: slice) -> Mask:
        mask = np.full(rows.stop - rows.start, null_passes)
        found, held = stored.within(rows)
        if len(found):
            mask[found] = test_held(held)
        return mask

    return test


def _limits(node: Condition) -> tuple[float, float] | None:
    """Return the range in which a bare column must lie to meet a condition."""
    subject, *others = node.operands
    values = [float(term.value) for term in others if isinstance(term, Constant)]
    if not isinstance(subject, ColumnRef) or not values or node.operator == "!=":
        return None
    low = -math.inf if node.operator in ("<", "<=") else min(values)
    high = math.inf if node.operator in (">", ">=") else max(values)
    return low, high


def _among(indices: NDArray[np.unsignedinteger[Any]], allowed: Mask) -> Sieve:
    chosen = np.flatnonzero(allowed)
    if not len(chosen):
        return nothing
    first, last = int(chosen[0]), int(chosen[-1])
    if last - first >= len(chosen):
        return lambda rows: allowed.take(indices[rows])
    if first in (0, last):
        return lambda rows: indices[rows] == last if first else indices[rows] <= last
    if last == len(allowed) - 1:
        return lambda rows: indices[rows] >= first
    # Unsigned subtraction wraps, so that one comparison tests both ends.
    return lambda rows: indices[rows] - first <= last - first
