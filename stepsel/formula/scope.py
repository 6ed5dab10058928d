"""The terms that a search may move, and marginality among them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np

from stepsel.arrays import Ints, Mask
from stepsel.errors import ScopeError, suggestion
from stepsel.formula.terms import Formula, Term, label
from stepsel.formula.tokens import quote, unused_columns

Bound: TypeAlias = str | Sequence[str]
ScopeLike: TypeAlias = Bound | Mapping[str, Bound | None] | None


class Scope:
    """The upper bound's terms, numbered in scope order, with the starting and the forced ones among them."""

    def __init__(self, formula: Formula, terms: Sequence[Term], lower: Iterable[Term] = ()) -> None:
        self.formula = formula
        self.terms = tuple(terms)
        self.degrees = np.fromiter(map(len, self.terms), int, len(self.terms))
        self.has_interactions = bool(self.degrees.max(initial=1) > 1)
        self._numbers = {_key(term): number for number, term in enumerate(self.terms)}
        self.start = self.numbers(
            formula.terms, "is in the model but not in the upper scope. Add it to the scope, or write '~ . + ...'."
        )
        self.forced = self.mask(self.numbers(lower, "is in the lower scope but not among the candidate terms."))

    @classmethod
    def resolve(cls, formula: Formula, scope: ScopeLike, free_columns: Iterable[str]) -> "Scope":
        """Resolve both bounds, once, as updates of the starting formula."""
        lower, upper = bounds(scope)
        terms = formula.terms if upper is None else cls.upper_terms(formula, upper, free_columns)
        return cls(formula, terms, () if lower is None else read_bound(formula, lower))

    @staticmethod
    def upper_terms(formula: Formula, upper: Bound, free_columns: Iterable[str]) -> tuple[Term, ...]:
        if isinstance(upper, str) and upper == "all":
            free = [(quote(name),) for name in unused_columns(free_columns, (*formula.absorbed, *formula.strata))]
            return formula.with_terms(_union(formula.terms, free)).terms
        return read_bound(formula, upper)

    def extended(self, terms: Iterable[Term]) -> "Scope":
        return Scope(self.formula, sorted(_union(terms, self.terms), key=len))

    @cached_property
    def upper(self) -> Formula:
        """A formula that holds every term of the scope."""
        return self.formula if len(self.start) == len(self.terms) else self.formula.with_terms(self.terms)

    def numbers(self, terms: Iterable[Term], complaint: str) -> list[int]:
        numbers = []
        for term in terms:
            number = self._numbers.get(_key(term))
            if number is None:
                hint = suggestion(label(term), map(label, self.terms))
                raise ScopeError(f"{label(term)!r} {complaint}{hint}")
            numbers.append(number)
        return numbers

    def mask(self, numbers: Sequence[int]) -> Mask:
        mask = np.zeros(len(self.terms), bool)
        mask[list(numbers)] = True
        return mask

    @property
    def labels(self) -> list[str]:
        return list(map(label, self.terms))

    def label(self, number: int) -> str:
        return label(self.terms[number])

    def after(self, model: Sequence[int], move: int) -> list[int]:
        """Return a model's terms, in R's order, once a term has entered or left."""
        moved = list(model)
        if move in moved:
            moved.remove(move)
            return moved
        moved.append(move)
        return sorted(moved, key=self.degrees.__getitem__) if self.has_interactions else moved

    def formula_of(self, model: Iterable[int]) -> Formula:
        return self.formula.with_terms(self.terms[number] for number in model)

    @cached_property
    def margins(self) -> tuple[Ints, Ints]:
        """Every pair in which one term (the first array) is contained in another (the second)."""
        pairs = []
        for outer in np.flatnonzero(self.degrees > 1).tolist():
            variables = _key(self.terms[outer])
            if 2 ** len(variables) < len(self.terms):
                parts: Iterable[Term] = (c for n in range(1, len(variables)) for c in combinations(variables, n))
            else:
                parts = (key for key in self._numbers if set(key) < set(variables))
            pairs += [(self._numbers[part], outer) for part in parts if part in self._numbers]
        inner, outer_terms = np.array(pairs, int).reshape(-1, 2).T
        return inner, outer_terms

    def required(self) -> Mask:
        """Mark the forced terms and those that they contain."""
        required = self.forced.copy()
        inner, outer = self.margins
        required[inner[self.forced[outer]]] = True
        return required

    def movable(self, included: Mask) -> Mask:
        """Mark the terms that may leave or enter each model; `included` has one model in each row."""
        movable = np.empty(included.shape, bool)
        np.logical_not(self.forced, out=movable)
        if self.has_interactions:
            inner, outer = self.margins
            has_inner = included[:, inner]
            has_outer = included[:, outer]
            model, pair = np.nonzero(has_inner & has_outer)
            movable[model, inner[pair]] = False
            model, pair = np.nonzero(~(has_inner | has_outer))
            movable[model, outer[pair]] = False
        return movable


def bounds(scope: ScopeLike) -> tuple[Bound | None, Bound | None]:
    """Split a scope argument into its lower and upper bound."""
    if not isinstance(scope, Mapping):
        return None, scope
    for key in scope.keys() - {"lower", "upper"}:
        raise ScopeError(f"A scope has the keys 'lower' and 'upper'; got {key!r}.")
    return scope.get("lower"), scope.get("upper")


def read_bound(formula: Formula, bound: Bound) -> tuple[Term, ...]:
    """Return the terms of a bound, given as a formula or as a list of term labels."""
    bound = getattr(bound, "formula", bound)  # as in R, a fitted model stands for its formula
    if not isinstance(bound, str):
        items = list(bound) if isinstance(bound, Iterable) else [bound]
        if not all(isinstance(item, str) for item in items):
            raise ScopeError(f"A scope is a formula, a list of terms, or a dict of 'lower' and 'upper'; got {bound!r}.")
        bound = " + ".join(items) or "1"
    updated = formula.update(bound, keep_response=True)
    if set(updated.absorbed) != set(formula.absorbed) or not set(updated.strata) <= set(formula.strata):
        raise ScopeError("Absorbed factors and strata are in every model, so a scope cannot change them.")
    return updated.terms


def _key(term: Term) -> Term:
    return term if len(term) == 1 else tuple(sorted(term))


def _union(first: Iterable[Term], second: Iterable[Term]) -> list[Term]:
    terms = {_key(term): term for term in first}
    for term in second:
        terms.setdefault(_key(term), term)
    return list(terms.values())
