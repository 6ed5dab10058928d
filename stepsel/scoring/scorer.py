"""The interface between the search loop and the engines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.fit import Fit, Method
from stepsel.fitting.glm import Glm
from stepsel.fitting.least_squares import solve_all
from stepsel.formula.coding import Block, code_terms, coding_is_fixed
from stepsel.formula.scope import Scope
from stepsel.linalg.problem import Problem
from stepsel.sources.base import Source


class Fits(NamedTuple):
    """The model after each move, by term number, and last the current model. Untried moves repeat the current one.

    `misfit` is a GLM's AIC less twice its rank, as R's tables estimate it. `loss` is what a criterion asked for beyond
    these, such as PRESS, and `tolerance` is the share of an entering term that the model does not explain.
    """

    deviance: Floats
    rank: Ints
    misfit: Floats | None = None
    loss: Floats | None = None
    tolerance: Floats | None = None

    @property
    def loss_or_deviance(self) -> Floats:
        """What ranks the models of one size."""
        return self.deviance if self.loss is None else self.loss

    def pick(self, index: int | Ints | None) -> "Fits":
        return Fits(*[None if part is None else part[index] for part in self])  # type: ignore[arg-type]


class Scorer(Protocol):
    def try_moves(self, moves: Mask) -> Fits:
        """Score the marked terms' moves: a term in the model leaves it, any other enters."""

    def apply(self, move: int) -> None: ...


class Lanes(Protocol):
    """Scores several searches of one scope in step. Arrays have a row for each; the last column means no move."""

    def try_moves(self, moves: Mask) -> Fits: ...

    def apply(self, moves: Ints) -> None: ...


class OneLane:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def try_moves(self, moves: Mask) -> Fits:
        return self._scorer.try_moves(moves[0]).pick(None)

    def apply(self, moves: Ints) -> None:
        self._scorer.apply(int(moves[0]))


class Layout:
    """Which columns belong to each term."""

    def __init__(self, widths: Sequence[int] | Ints) -> None:
        self.widths = np.asarray(widths, int)
        self.starts = np.cumsum(self.widths) - self.widths
        self.owners = np.repeat(np.arange(len(self.widths)), self.widths)
        self.groups = []  # terms of equal width, and their columns: each group is scored by one array operation
        for width in sorted(set(self.widths.tolist()) - {0}):
            (terms,) = (self.widths == width).nonzero()
            self.groups.append((terms, self.starts[terms, None] + np.arange(width)))
        self._ends = self.starts + self.widths
        self._is_one_to_one = bool((self.widths == 1).all())

    def of(self, term: int) -> Ints:
        return np.arange(self.starts[term], self._ends[term])

    def columns(self, model: Sequence[int]) -> Ints:
        if self._is_one_to_one:
            return np.array(model, int)
        widths = self.widths[list(model)]
        return np.repeat(self.starts[list(model)] - (np.cumsum(widths) - widths), widths) + np.arange(widths.sum())


@dataclass
class Space:
    """The models within a scope, on one source. `notes` gathers, by problem, the terms that a user should hear of."""

    source: Source
    scope: Scope
    method: Method
    notes: dict[str, dict[str, None]] = field(default_factory=dict)
    _is_fixed: dict[tuple[int, ...], bool] = field(default_factory=dict)

    @property
    def intercept(self) -> bool:
        return self.scope.formula.intercept

    def has_fixed_coding(self, start: Sequence[int]) -> bool:
        key, terms = tuple(start) if self.scope.has_interactions else (), self.scope.terms
        if key not in self._is_fixed:
            factors = self.source.encoding.factors
            self._is_fixed[key] = coding_is_fixed(terms, (terms[n] for n in key), factors, intercept=self.intercept)
        return self._is_fixed[key]

    @cached_property
    def blocks(self) -> list[Block]:
        return self.blocks_of(range(len(self.scope.terms)))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.source.encoding.widths(self.blocks))

    @cached_property
    def problem(self) -> Problem:
        return self.source.problem(self.blocks, intercept=self.intercept)

    def blocks_of(self, model: Sequence[int]) -> list[Block]:
        terms = [self.scope.terms[number] for number in model]
        return code_terms(terms, self.source.encoding.factors, intercept=self.intercept)

    def fit(self, model: Sequence[int]) -> Fit:
        return self.method.fit(self.source, self.blocks_of(model), intercept=self.intercept)

    def note(self, problem: str, subject: str) -> None:
        self.notes.setdefault(problem, {})[subject] = None

    # What criteria need to know of the data:

    @property
    def nobs(self) -> int:
        return self.source.nobs

    @property
    def total(self) -> float:
        return self.problem.total

    @cached_property
    def perfect(self) -> float:
        """The deviance of a perfect fit, which scorers report in place of rounding noise."""
        if isinstance(self.method, Glm):
            return self.method.family.perfect(self.source.rows("A GLM"))
        return self.problem.perfect * self.problem.unit if self.method.is_linear else 0.0

    @cached_property
    def upper_variance(self) -> float:
        """The residual mean square of the upper model; NaN if it has none."""
        solution = solve_all(self.problem)
        df_resid = self.nobs - solution.rank
        return solution.rss / df_resid if df_resid > 0 and not solution.is_perfect else np.nan
