"""Parse a filter, and check it against the columns."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Literal

import numpy as np

from cosfiredb.columns.schema import Column, find_column, need_column
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.query.filters import quote
from cosfiredb.query.filters.expressions import Call, ColumnRef, Condition, Constant, Logic, Node
from cosfiredb.query.filters.tokens import Token, fault, tokenise

MAX_FILTER_DEPTH = 32
MAX_FILTER_TERMS = 1000
MAX_PATTERN_CHARACTERS = 1000

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def parse_filter(text: str, columns: Mapping[str, Column]) -> Node | None:
    """Return a filter's condition, or None if it is blank."""
    if not isinstance(text, str):
        raise QueryError("where is not text. Write it like 'flux_mjy > 10'.")
    return _Parser(tokenise(text), columns).whole() if text.strip() else None


def _number_in(text: str) -> int | float:
    """Read a number. A whole one of up to 38 digits keeps them all, however it is written."""
    if 1 <= (rounded := float(text)) < 1e38 and (exact := Decimal(text)) == int(exact):
        return int(exact)
    return rounded or 0


def _sort(node: Node) -> Literal["number", "text", "empty", "condition"]:
    if isinstance(node, ColumnRef):
        kind = node.column.kind
        return "text" if kind == "text" else "empty" if kind == "empty" else "number"
    if isinstance(node, Constant):
        return "text" if isinstance(node.value, str) else "number"
    return "number" if isinstance(node, Call) else "condition"


def _describe(node: Node) -> str:
    if isinstance(node, ColumnRef):
        return f"the column {node.column.name!r}"
    return f"{node.value!r:.40}" if isinstance(node, Constant) else f"a {_sort(node)}"


class _Parser:
    def __init__(self, tokens: list[Token], columns: Mapping[str, Column]) -> None:
        self._tokens, self._columns = tokens, columns
        self._next = self._depth = self._terms = 0

    @property
    def _token(self) -> Token:
        return self._tokens[self._next]

    def _take(self, *symbols: str) -> str | None:
        token = self._token
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self._next += 1
        return token.text

    def _unexpected(self, wanted: str) -> QueryError:
        token = self._token
        found = "the end" if token.kind == "end" else repr(token.text[:30])
        return fault(f"expected {wanted} but found {found}", token.at)

    def _expect(self, symbol: str) -> None:
        if not self._take(symbol):
            raise self._unexpected(repr(symbol))

    def _fault(self, cause: str, remedy: str = "") -> QueryError:
        return fault(cause, self._tokens[self._next - 1].at, remedy)

    def _deepen(self) -> None:
        self._depth += 1
        if self._depth > MAX_FILTER_DEPTH:
            raise LimitError(f"The filter nests over {MAX_FILTER_DEPTH} deep. Flatten it.")

    def _nested(self, parse: Callable[[], Node]) -> Node:
        self._deepen()
        node = parse()
        self._depth -= 1
        return node

    def whole(self) -> Node:
        node = self._either()
        if self._token.kind != "end":
            raise self._unexpected("'and', 'or' or the end")
        return self._truth(node)

    def _truth(self, node: Node) -> Node:
        if _sort(node) == "condition":
            return node
        is_flag = isinstance(node, ColumnRef) and node.column.kind in ("bool", "empty")
        if is_flag or (isinstance(node, Constant) and node.spelling in ("true", "false")):
            return Condition("!=", (node, Constant(0)))
        raise self._fault(f"{_describe(node)} is not a condition")

    def _chain(self, operator: str, parse: Callable[[], Node]) -> Node:
        operands = [parse()]
        while self._take(operator):
            operands.append(parse())
        return Logic(operator, tuple(map(self._truth, operands))) if operands[1:] else operands[0]

    def _either(self) -> Node:
        return self._chain("or", lambda: self._chain("and", self._negation))

    def _negation(self) -> Node:
        if self._take("not"):
            return Logic("not", (self._truth(self._nested(self._negation)),))
        return self._condition()

    def _condition(self) -> Node:
        left = self._sum()
        links = []
        while operator := self._take(*MIRRORED):  # 1 < x < 5 means what it says
            right = self._operand_for(left)
            links.append(self._compare(operator, left, right))
            left = right
        if links:
            return Logic("and", tuple(links)) if links[1:] else links[0]
        node: Node
        if self._take("is"):
            negated = self._take("not")
            self._expect("null")
            node = Condition("null", (self._value(left),))
        else:
            negated = self._take("not")
            if self._take("between"):
                low = self._compare(">=", left, self._operand_for(left))
                self._expect("and")
                node = Logic("and", (low, self._compare("<=", left, self._operand_for(left))))
            elif self._take("in"):
                node = self._membership(left)
            elif operator := self._take("like", "ilike"):
                node = self._pattern(operator, left)
            elif negated:
                raise self._unexpected("'in', 'between' or 'like'")
            else:
                return left
        return Logic("not", (node,)) if negated else node

    def _operand_for(self, left: Node) -> Node:
        """Parse what ``left`` is compared with. After text, "x" is text if it is no column."""
        token = self._token
        may_be_text = isinstance(left, ColumnRef) and _sort(left) in ("text", "empty")
        if may_be_text and token.kind in ("quoted", "word"):
            is_column = find_column(self._columns, token.text) is not None
            if token.kind == "quoted" and not is_column:
                self._next += 1
                return Constant(token.text)
            if not is_column and _sort(left) == "text":
                hint = f"If it is text, put it in quotes: {quote(token.text[:100])}"
                need_column(self._columns, token.text, hint=hint)
        return self._sum()

    def _value(self, node: Node) -> Node:
        if _sort(node) == "condition":
            raise self._fault("a condition stands where a value should")
        return node

    def _number(self, node: Node) -> Node:
        if _sort(self._value(node)) != "text":
            return node
        if isinstance(node, ColumnRef) and node.column.has_numbers:
            return Call("number", (node,))
        remedy = "Compare text with text in single quotes, and numbers with numbers."
        raise self._fault(f"{_describe(node)} is text, where a number is needed", remedy)

    def _alike(self, left: Node, right: Node, *, equality: bool) -> tuple[Node, Node]:
        """Return two values as both text or both numbers."""
        if {_sort(self._value(left)), _sort(self._value(right))} <= {"text", "empty"}:
            return left, right
        if isinstance(left, ColumnRef) and isinstance(right, Constant) and _sort(right) == "number":
            if equality and left.column.name in ("id", "survey"):
                return left, Constant(right.spelling)  # a float would round a long id
            if left.column.kind == "float32":  # so that x = 0.1 holds for the x that shows as 0.1
                with np.errstate(over="ignore"):
                    right = Constant(float(np.float32(right.value)))
        return self._number(left), self._number(right)

    def _compare(self, operator: str, left: Node, right: Node) -> Node:
        if isinstance(left, Constant):
            operator, left, right = MIRRORED[operator], right, left
        return Condition(operator, self._alike(left, right, equality=operator in ("=", "!=")))

    def _membership(self, left: Node) -> Node:
        self._expect("(")
        options: dict[str, tuple[Node, list[Node]]] = {}
        while not self._take(")"):
            option = self._operand_for(left)
            if not isinstance(option, Constant):
                raise self._fault("a list holds only numbers and quoted text")
            subject, option = self._alike(left, option, equality=True)
            options.setdefault(_sort(option), (subject, []))[1].append(option)
            self._terms -= 1  # a long list is one quick look-up
            if not self._take(",") and self._token[:2] != ("symbol", ")"):
                raise self._unexpected("',' or ')'")
        tests = [Condition("in", (subject, *values)) for subject, values in options.values()]
        return tests[0] if len(tests) == 1 else Logic("or", tuple(tests))

    def _pattern(self, operator: str, left: Node) -> Node:
        pattern = self._operand_for(left)
        is_text = _sort(left) in ("text", "empty")
        if not (is_text and isinstance(pattern, Constant) and isinstance(pattern.value, str)):
            raise self._fault(
                f"{operator} needs text on both sides", "Write it like: id like 'J12%'"
            )
        if len(pattern.value) > MAX_PATTERN_CHARACTERS:
            raise LimitError(f"A pattern is over {MAX_PATTERN_CHARACTERS} characters. Shorten it.")
        return Condition(operator, (left, pattern))

    def _arithmetic(self, operators: tuple[str, ...], parse: Callable[[], Node]) -> Node:
        node, depth = parse(), self._depth
        while operator := self._take(*operators):
            self._deepen()
            node = Call(operator, (self._number(node), self._number(parse())))
        self._depth = depth
        return node

    def _sum(self) -> Node:
        return self._arithmetic(("+", "-"), lambda: self._arithmetic(("*", "/"), self._signed))

    def _signed(self) -> Node:
        if not (sign := self._take("-", "+")):
            return self._atom()
        node = self._number(self._nested(self._signed))
        if sign == "+":
            return node
        if isinstance(node, Constant) and not isinstance(node.value, str):
            return Constant(-node.value, f"-{node.spelling}")
        return Call("negate", (node,))

    def _atom(self) -> Node:
        if self._take("("):
            node = self._nested(self._either)
            self._expect(")")
            return node
        self._terms += 1
        if self._terms > MAX_FILTER_TERMS:
            raise LimitError(f"The filter has over {MAX_FILTER_TERMS} terms. Use 'in' for lists.")
        if truth := self._take("true", "false"):
            return Constant(int(truth == "true"), truth)
        if self._take("null"):
            raise self._fault("nothing equals null", "Write 'is null' or 'is not null'.")
        kind, text, _ = self._token
        if kind in ("symbol", "end"):
            raise self._unexpected("a column, a number or quoted text")
        self._next += 1
        if kind == "number":
            return Constant(_number_in(text), text)
        if kind == "text":
            return Constant(text)
        if kind == "word" and self._take("("):
            if text.lower() != "abs":
                raise self._fault(f"there is no function {text[:30]!r}", "The only one is abs().")
            node = Call("abs", (self._number(self._nested(self._sum)),))
            self._expect(")")
            return node
        return ColumnRef(need_column(self._columns, text))
