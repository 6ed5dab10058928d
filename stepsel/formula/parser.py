"""Formula text to a syntax tree.

patsy's parser knows none of R's spellings and is too slow for thousands of terms, so the formula level is read here.
Whatever lies between the formula operators is one variable, left for the design layer to evaluate.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from stepsel.errors import FormulaError
from stepsel.formula.tokens import BARE_NAME, TOKEN, column_name, quote


class Chain(NamedTuple):
    """Operands joined left to right by operators of one precedence. The first operator is a sign, or empty.

    One operand without a sign is a pair of parentheses.
    """

    operators: list[str]
    operands: list["Node"]


Node: TypeAlias = str | int | Chain  # a str is a variable's label, or "."

_LEVELS = (("+", "-"), ("*", "/"), ("%in%",), (":",), ("^", "**"))
_BARS = ("|", "||")
_OPERATORS = frozenset({"~", ")", *_BARS, *(operator for level in _LEVELS for operator in level)})
_NAME_AND_PLUS = re.compile(rf"\s*({BARE_NAME.pattern})\s*\+(?!\s*[-+])")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MAX_DEPTH = 40
_MIXED_MODEL = (
    "A bar in parentheses is a mixed model's term, and stepsel fits no mixed models. For a fixed effect of each "
    "group write 'y ~ x + C(group)' or 'y ~ x | group'; for a logical or, I(a | b)."
)
_ABSORBED_SYNTAX = (
    "After the bar come the factors to absorb, as in 'y ~ x | firm + year' or 'y ~ x | firm:year'. "
    "For a logical or, write I(a | b)."
)


def error_at(text: str, position: int, message: str) -> FormulaError:
    """Build an error that shows the formula with a caret under the spot."""
    start = max(0, position - 60)
    excerpt = re.sub(r"\s", " ", text[start : position + 40])
    return FormulaError(f"{message}\n    {excerpt}\n    {' ' * (position - start)}^")


def parse(text: str) -> tuple[str | None, Node, list[str] | None]:
    """Return the response as typed, the tree of the right side, and the factors after a bar. Both ends are optional."""
    if not isinstance(text, str):
        raise FormulaError(f"A formula is a string such as 'y ~ x1 + x2'; got {type(text).__name__}.")
    parser = _Parser(text)
    response = None
    if "~" in text:
        left = parser.read_until(frozenset("~"))
        if parser.peek() == "~":
            response = left or None
            parser.position += 1
        else:
            parser.position = 0
    tree = parser.chain(0, depth=0)
    absorbed = parser.absorbed() if parser.take(("|",)) else None
    if parser.peek():
        raise error_at(text, parser.position, f"Unexpected {parser.peek()!r}.")
    return response, tree, absorbed


def leaves(node: Node) -> Iterator[str]:
    """Yield a tree's variables, and each `.`."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, Chain):
        for child in node.operands:
            yield from leaves(child)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def peek(self) -> str:
        token = TOKEN.match(self.text, self.position)
        if token and token.lastgroup == "space":
            self.position = token.end()
            token = TOKEN.match(self.text, self.position)
        return token[0] if token else ""

    def take(self, options: tuple[str, ...]) -> str:
        word = self.peek()
        if word not in options:
            return ""
        self.position += len(word)
        return word

    def chain(self, level: int, depth: int) -> Node:
        if level == len(_LEVELS):
            return self.operand(depth)
        operators: list[str] = []
        operands: list[Node] = []
        operator = ""
        while not operands or (operator := self.take(_LEVELS[level])):
            if level == 0:
                while sign := self.take(_LEVELS[0]):
                    operator = "-" if (sign == "-") != (operator == "-") else "+"
                # Long formulas are mostly runs of plain names.
                while plain := _NAME_AND_PLUS.match(self.text, self.position):
                    operators.append(operator)
                    operands.append(quote(plain[1]))
                    operator = "+"
                    self.position = plain.end()
            start = self.position
            operators.append(operator)
            operands.append(self.chain(level + 1, depth))
            self.check_number(operands[-1], start, is_power=operator in _LEVELS[-1], level=level)
        return operands[0] if operators == [""] else Chain(operators, operands)

    def absorbed(self) -> list[str]:
        """Read a sum of factors. `a:b`, and fixest's `a^b`, are one factor of their combinations; `0` is none."""
        factors: list[str] = []
        while not factors or self.take(("+",)):
            parts: list[str] = []
            while not parts or self.take((":", "^")):
                self.peek()
                start = self.position
                parts.append(self.read_until(_OPERATORS))
                if not parts[-1] or parts[-1].endswith("]") or parts[-1].startswith("("):
                    raise error_at(self.text, start, _ABSORBED_SYNTAX)
            factors.append(parts[0] if len(parts) == 1 else f"interaction({', '.join(parts)})")
        if self.peek():
            raise error_at(self.text, self.position, _ABSORBED_SYNTAX)
        return [factor for factor in factors if factor != "0"]

    def check_number(self, node: Node, start: int, *, is_power: bool, level: int) -> None:
        if is_power and not (isinstance(node, int) and node >= 1):
            raise error_at(self.text, start, "A power of terms needs a positive whole number. For arithmetic use I().")
        if level == len(_LEVELS) - 1 and not is_power and isinstance(node, int) and node > 1:
            raise error_at(
                self.text, start, "Only 0 and 1 are terms. Use I() for arithmetic, or backticks for a column's name."
            )

    def operand(self, depth: int) -> Node:
        word = self.peek()
        start = self.position
        if word == "(":
            if depth == _MAX_DEPTH:
                raise error_at(self.text, start, f"Parentheses nest deeper than the limit of {_MAX_DEPTH}.")
            self.position += 1
            inner = self.chain(0, depth + 1)
            if self.peek() in _BARS:
                raise error_at(self.text, self.position, _MIXED_MODEL)
            if not self.take((")",)):
                raise error_at(self.text, start, "This parenthesis is not closed.")
            return Chain([""], [inner])
        label = self.read_until(_OPERATORS)
        if not label:
            raise error_at(self.text, start, "A term is missing here.")
        return int(label) if label.isascii() and label.isdigit() and len(label) < 10 else label

    def read_until(self, stops: frozenset[str]) -> str:
        """Read one expression, up to a stop outside all brackets."""
        words: list[str] = []
        opened: list[int] = []
        for token in TOKEN.finditer(self.text, self.position):
            word = token[0]
            if not opened and word in stops:
                break
            if word in _CLOSERS:
                opened.append(token.start())
            elif word in _CLOSERS.values() and (not opened or _CLOSERS[self.text[opened.pop()]] != word):
                raise error_at(self.text, token.start(), f"This {word!r} closes nothing.")
            elif word in ("`", '"', "'"):
                raise error_at(self.text, token.start(), "This quote is not closed.")
            words.append(" " if token.lastgroup == "space" else word)
            self.position = token.end()
        if opened:
            raise error_at(self.text, opened[-1], "This bracket is not closed.")
        label = "".join(words).strip()
        name = column_name(label)
        return label if name is None or label.startswith("Q(") else quote(name)
