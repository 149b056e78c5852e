"""A parsed filter: plain data, evaluated elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass

from cosfiredb.columns.schema import Column


@dataclass(frozen=True)
class ColumnRef:
    column: Column


@dataclass(frozen=True)
class Constant:
    """A number or a text. ``spelling`` is how a number was typed, for comparing it with an id."""

    value: int | float | str
    spelling: str = ""


@dataclass(frozen=True)
class Call:
    """A number computed from others: + - * /, abs, negate, or ``number`` of a text."""

    function: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Condition:
    """A condition on values: a comparison, ``in``, ``like``, ``ilike`` or ``null``."""

    operator: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Logic:
    """``and``, ``or`` or ``not`` of conditions."""

    operator: str
    operands: tuple["Node", ...]


Node = ColumnRef | Constant | Call | Condition | Logic


def fields(node: Node) -> Iterator[Column]:
    if isinstance(node, ColumnRef):
        yield node.column
    elif not isinstance(node, Constant):
        for operand in node.operands:
            yield from fields(operand)
