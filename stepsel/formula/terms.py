"""A formula as a response and an ordered list of terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, takewhile
from typing import TypeAlias

from stepsel.errors import FormulaError, warn
from stepsel.formula.expansion import Expansion
from stepsel.formula.parser import Node, leaves, parse
from stepsel.formula.printing import written
from stepsel.formula.tokens import TOKEN, identity, quote, unused_columns

Term: TypeAlias = tuple[str, ...]  # variables' labels, in the order of their first appearance in the formula


def label(term: Term) -> str:
    return ":".join(term)


@dataclass(frozen=True)
class Formula:
    """Terms are in R's order: by degree, then as written.

    `mentioned` includes variables that were subtracted. `absorbed` has the labels of the factors after a bar.
    `strata` has those of a survival model's `strata()`, which are written among the terms but have no columns.
    """

    response: str | None
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[str, ...]
    mentioned: tuple[str, ...]
    right_side: str
    absorbed: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str, columns: Iterable[str] | Callable[[], Iterable[str]] = ()) -> "Formula":
        """Read a model's formula; `.` stands for the columns that neither the response nor an absorbed factor uses.

        A function that gives the columns is called only if there is a `.`.

        >>> Formula.read("y ~ b + a:b + a").labels
        ('b', 'a', 'b:a')
        """
        response, tree, after_bar = parse(text)
        absorbed = _absorbed(after_bar or [], None)
        dot = []
        if "." in text and "." in leaves(tree):
            others = [response or "", *absorbed, *filter(is_stratum, leaves(tree))]
            dot = list(map(quote, unused_columns(columns() if callable(columns) else columns, others)))
        formula = _expanded(Expansion([(name,) for name in dot], dot), tree, response)
        return replace(formula, right_side=written(tree, dot), absorbed=absorbed)

    def update(self, text: str, *, keep_response: bool = False) -> "Formula":
        """Apply R's `update`: `.` stands for what each side holds now. Without a bar, the absorbed factors stay.

        >>> str(Formula.read("y ~ a * b").update("log(.) ~ . - a"))
        'log(y) ~ b + a:b'
        """
        response, tree, after_bar = parse(text)
        absorbed = self.absorbed if after_bar is None else _absorbed(after_bar, self.absorbed)
        is_kept = response is None or keep_response
        response = self.response if is_kept else _with_dot(str(response), self.response or ".")
        current = [*self.terms, *((special,) for special in (*self.strata, *self.offsets))]
        expansion = Expansion(current, self.mentioned, dot_intercept=self.intercept, known=self.mentioned)
        formula = replace(_expanded(expansion, tree, response), absorbed=absorbed)
        return formula._written_out(formula.terms)

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        """Return the formula that an update to these terms would leave."""
        listed = list(terms)
        return self._written_out(_arranged(listed, chain(self.mentioned, *listed)))

    def _written_out(self, terms: Sequence[Term]) -> "Formula":
        """Write terms out, and label them as that text would when read again: R's labels can differ from its text."""
        shown = list(terms)
        for stratum in self.strata:
            earlier = {(variable,) for variable in takewhile(stratum.__ne__, self.mentioned)}
            shown.insert(len(list(takewhile(earlier.__contains__, shown))), (stratum,))
        right_side = (" + ".join([*map(label, shown), *self.offsets]) or "1") + ("" if self.intercept else " - 1")
        mentioned = tuple(dict.fromkeys(chain(*shown, self.offsets)))
        return replace(self, terms=_arranged(terms, mentioned), mentioned=mentioned, right_side=right_side)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(label, self.terms))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The variables that the terms use."""
        return tuple(dict.fromkeys(chain.from_iterable(self.terms)))

    def __str__(self) -> str:
        left = f"{self.response} ~" if self.response else "~"
        bar = f" | {' + '.join(self.absorbed)}" if self.absorbed else ""
        return f"{left} {self.right_side}{bar}"


def _with_dot(expression: str, meaning: str) -> str:
    """Write `meaning` in place of `.`, with parentheses wherever an operator could tear it apart.

    >>> _with_dot("log(.)", "a + b"), _with_dot("I(.^2)", "a + b"), _with_dot("I(.^2)", "log(a + b)")
    ('log(a + b)', 'I((a + b)^2)', 'I(log(a + b)^2)')
    """
    if _has_operator(meaning, depth=0) and _has_operator(expression, depth=len(expression)):
        meaning = f"({meaning})"
    return "".join(meaning if token[0] == "." else token[0] for token in TOKEN.finditer(expression))


def _has_operator(expression: str, *, depth: int) -> bool:
    """Whether one stands inside at most so many brackets."""
    for token in TOKEN.finditer(expression):
        depth += (token[0] in ")]}") - (token[0] in "([{")
        if depth >= 0 and token.lastgroup == "symbol" and token[0] not in (*"()[]{},=$", "::"):
            return True
    return False


def _absorbed(labels: Sequence[str], current: Sequence[str] | None) -> tuple[str, ...]:
    """Put the current factors in place of `.`, and keep each factor once."""
    if current is None and "." in labels:
        raise FormulaError("Name the factors to absorb, as in 'y ~ . | firm + year'.")
    factors: dict[str, str] = {}
    for factor in chain.from_iterable((current or ()) if one == "." else (one,) for one in labels):
        factors.setdefault(identity(factor), factor)
    return tuple(factors.values())


def is_stratum(variable: str) -> bool:
    return variable.startswith(("strata(", "strata (", "survival::strata("))


def is_surv(variable: str) -> bool:
    return variable.startswith(("Surv(", "Surv (", "survival::Surv(", "survival::Surv ("))


def _expanded(expansion: Expansion, tree: Node, response: str | None) -> Formula:
    """Set the offsets and the strata apart from the terms. The right side's text is left to the caller."""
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
    strata = [name for name in expansion.variables if is_stratum(name) and any(name in term for term in terms)]
    for stratum in strata:
        terms.pop(frozenset((stratum,)), None)
    mentioned = tuple(expansion.variables)
    arranged = _arranged(list(terms), mentioned)
    return Formula(response, arranged, expansion.intercept, tuple(offsets), mentioned, "", strata=tuple(strata))


def _arranged(terms: Sequence[Iterable[str]], variables: Iterable[str]) -> tuple[Term, ...]:
    arranged = sorted(map(tuple, terms), key=len)
    if not arranged or len(arranged[-1]) == 1:
        return tuple(arranged)
    place = {variable: position for position, variable in enumerate(dict.fromkeys(variables))}
    return tuple(tuple(sorted(term, key=place.__getitem__)) for term in arranged)
