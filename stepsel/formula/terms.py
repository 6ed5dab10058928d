"""A formula as a response and an ordered list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from stepsel.errors import FormulaError, warn
from stepsel.formula.expansion import Expansion
from stepsel.formula.parser import Node, parse
from stepsel.formula.printing import written
from stepsel.formula.tokens import TOKEN, identity, names_in, quote

Term: TypeAlias = tuple[str, ...]  # variables' labels, in the order of their first appearance in the formula


def label(term: Term) -> str:
    return ":".join(term)


@dataclass(frozen=True)
class Formula:
    """Terms are in R's order: by degree, then as written. `mentioned` includes variables that were subtracted."""

    response: str | None
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[str, ...]
    mentioned: tuple[str, ...]
    right_side: str

    @classmethod
    def read(cls, text: str, columns: Iterable[str] = ()) -> "Formula":
        """Read a model's formula; `.` stands for the columns that the response does not use.

        >>> Formula.read("y ~ b + a:b + a").labels
        ('b', 'a', 'b:a')
        """
        response, tree = parse(text)
        dot = []
        if "." in text:
            used = names_in(response or "")
            dot = [quote(name) for name in columns if name not in used]
        expansion = Expansion([(name,) for name in dot], dot)
        terms, offsets = _expand(expansion, tree, response)
        return cls(response, terms, expansion.intercept, offsets, tuple(expansion.variables), written(tree, dot))

    def update(self, text: str, *, keep_response: bool = False) -> "Formula":
        """Apply R's `update`: `.` stands for what each side holds now.

        >>> str(Formula.read("y ~ a * b").update("log(.) ~ . - a"))
        'log(y) ~ b + a:b'
        """
        response, tree = parse(text)
        if response is None or keep_response:
            response = self.response
        else:
            response = "".join((self.response or ".") if t[0] == "." else t[0] for t in TOKEN.finditer(response))
        current = [*self.terms, *((offset,) for offset in self.offsets)]
        expansion = Expansion(current, self.mentioned, dot_intercept=self.intercept, known=self.mentioned)
        terms, offsets = _expand(expansion, tree, response)
        return _simplified(response, terms, expansion.intercept, offsets)

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        """Return the formula that an update to these terms would leave."""
        listed = list(terms)
        ordered = _arranged(listed, chain(self.mentioned, *listed))
        return _simplified(self.response, ordered, self.intercept, self.offsets)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(label, self.terms))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The variables that the terms use."""
        return tuple(dict.fromkeys(chain.from_iterable(self.terms)))

    def __str__(self) -> str:
        return f"{self.response} ~ {self.right_side}" if self.response else f"~ {self.right_side}"


def _expand(expansion: Expansion, tree: Node, response: str | None) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    terms = expansion.expand(tree)
    terms.pop(frozenset(), None)
    offsets = []
    for variable in [name for name in expansion.variables if name.startswith(("offset(", "offset ("))]:
        crossed = any(variable in term for term in terms)
        # `.^2` crosses an offset too; as in R, those products are no terms.
        terms = {term: None for term in terms if variable not in term or len(term) == 1}
        if terms.pop(frozenset((variable,)), False) is None:
            offsets.append(variable)
        elif crossed:
            raise FormulaError(f"{variable} is an offset, so it cannot be part of an interaction.")
    if response is not None:
        key = identity(response)
        spellings = [key, *(v for v in expansion.variables if not v.isidentifier() and identity(v) == key)]
        if [spelling for spelling in spellings if terms.pop(frozenset((spelling,)), False) is None]:
            warn(f"The response {response} also stood on the right side of the formula, and was dropped there.")
    return _arranged(list(terms), expansion.variables), tuple(offsets)


def _arranged(terms: Sequence[Iterable[str]], variables: Iterable[str]) -> tuple[Term, ...]:
    arranged = sorted(map(tuple, terms), key=len)
    if not arranged or len(arranged[-1]) == 1:
        return tuple(arranged)
    place = {variable: position for position, variable in enumerate(dict.fromkeys(variables))}
    return tuple(tuple(sorted(term, key=place.__getitem__)) for term in arranged)


def _simplified(response: str | None, terms: Sequence[Term], intercept: bool, offsets: tuple[str, ...]) -> Formula:
    """Write the terms out, and label them as that text would when read again: R's labels can differ from its text."""
    right_side = (" + ".join([*map(label, terms), *offsets]) or "1") + ("" if intercept else " - 1")
    mentioned = tuple(dict.fromkeys(chain(*terms, offsets)))
    return Formula(response, _arranged(terms, mentioned), intercept, offsets, mentioned, right_side)
