"""The algebra of terms: a syntax tree to an ordered set of variable sets."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from stepsel.errors import FormulaError
from stepsel.formula.parser import Chain, Node
from stepsel.formula.tokens import identity

MAX_TERMS = 50_000

TermSet: TypeAlias = dict[frozenset[str], None]  # a dict, because order matters


class Expansion:
    """Expands one right side, noting on the way its variables, in order, and whether it has an intercept."""

    def __init__(
        self,
        dot_terms: Iterable[Iterable[str]],
        dot_variables: Sequence[str],
        *,
        dot_intercept: bool = True,
        known: Iterable[str] = (),
    ) -> None:
        self.variables: dict[str, None] = {}
        self.intercept = True
        self._dot_terms = dot_terms
        self._dot_variables = dot_variables
        self._dot_intercept = dot_intercept
        # A plain name is its own identity, so only the others need looking up.
        self._spelling = {identity(label): label for label in known if not label.isidentifier()}
        self._known = set(known)

    def expand(self, node: Node, *, adding: bool = True) -> TermSet:
        if node == ".":
            self.variables.update(dict.fromkeys(self._dot_variables))
            if not self._dot_intercept:
                self.intercept = not adding
            return dict.fromkeys(map(frozenset, self._dot_terms))
        if isinstance(node, str):
            label = self._respelled(node)
            self.variables[label] = None
            return {frozenset((label,)): None}
        if isinstance(node, int):
            self.intercept = bool(node) == adding
            return {frozenset(): None} if node else {}
        return self._fold(node, adding)

    def _respelled(self, label: str) -> str:
        if label in self._known:
            return label
        key = identity(label)
        return key if key in self._known else self._spelling.setdefault(key, label)

    def _fold(self, chain: Chain, adding: bool) -> TermSet:
        terms: TermSet = {}
        for operator, operand in zip(*chain):
            if operator in ("", "+"):
                terms.update(self.expand(operand, adding=adding))
            elif operator == "-":
                for term in self.expand(operand, adding=not adding):
                    terms.pop(term, None)
            elif isinstance(operand, int) and operator in ("^", "**"):
                terms = _power(terms, operand)
            else:
                terms = _combine(operator, terms, self.expand(operand, adding=adding))
        _check_count(len(terms))
        return terms


def _combine(operator: str, left: TermSet, right: TermSet) -> TermSet:
    if operator == ":":
        return _cross(left, right)
    if operator == "*":
        return left | right | _cross(left, right)
    if operator == "/":
        return left | _cross({frozenset[str]().union(*left): None}, right)
    return _cross(left, {frozenset[str]().union(*right): None})


def _cross(left: TermSet, right: TermSet) -> TermSet:
    _check_count(min(len(left) * len(right), 2 ** min(len(frozenset[str]().union(*left, *right)), 64)))
    return {one | other: None for one in left for other in right}


def _power(base: TermSet, power: int) -> TermSet:
    power = min(power, len(base))
    variables = len(frozenset[str]().union(*base))
    highest = power * max(map(len, base), default=0)
    _check_count(min(_subsets(len(base), power), _subsets(variables, highest)))
    terms = base
    for _ in range(power - 1):
        terms = {one | other: None for one in base for other in terms}
    return terms


def _subsets(items: int, largest: int) -> int:
    return sum(math.comb(items, size) for size in range(1, min(largest, 64) + 1))


def _check_count(count: int) -> None:
    if count > MAX_TERMS:
        raise FormulaError(
            f"The formula expands to {count:,} terms; the limit is {MAX_TERMS:,}. Use a lower power or fewer variables."
        )
