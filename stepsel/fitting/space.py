"""The models that a search may visit, on one set of rows."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from stepsel.arrays import Ints
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.covariance import Covariance, Estimator
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.many_levels import many_level_terms
from stepsel.formula.coding import Block, code_terms, coding_is_fixed
from stepsel.formula.scope import Scope
from stepsel.linalg.layout import Layout
from stepsel.linalg.problem import Problem
from stepsel.sources.base import Source
from stepsel.sources.folds import Folds
from stepsel.sources.in_memory import row_source, without_absorbed


@dataclass(eq=False, repr=False)
class Space:
    """A scope on a source. A model is a list of term numbers.

    `notes` gathers, by problem, the terms that a user should hear of. `known` has fits that need not be made again.
    """

    source: Source
    scope: Scope
    family: Family
    covariance: Covariance | None = None
    notes: dict[str, dict[str, None]] = field(default_factory=dict)
    known: dict[tuple[Block, ...], Fit] = field(default_factory=dict)
    _is_fixed: dict[tuple[int, ...], bool] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def on(self, source: Source) -> "Space":
        """The same models on other rows."""
        return replace(self, source=source, notes={}, known={})

    def on_rows(self, sample: Sample) -> "Space":
        """As `on`, for rows that were taken from this space's."""
        return self.on(row_source(self.source).with_sample(sample))

    def quiet(self) -> "Space":
        """The same space with notes of its own, for work whose troubles have been told already."""
        quiet = copy.copy(self)
        vars(quiet).update(vars(self), notes={})
        return quiet

    @property
    def intercept(self) -> bool:
        return self.scope.formula.intercept

    @property
    def nobs(self) -> int:
        return self.source.nobs

    @property
    def is_robust(self) -> bool:
        """Whether every test must be a Wald test on the `covariance`."""
        return self.covariance is not None and self.covariance.is_robust

    def has_fixed_coding(self, start: Sequence[int]) -> bool:
        """Whether each term has the same columns in every model that a search from `start` can reach."""
        key = tuple(start) if self.scope.has_interactions else ()
        if key not in self._is_fixed:
            terms = self.scope.terms
            factors = self.source.encoding.factors
            self._is_fixed[key] = coding_is_fixed(terms, (terms[n] for n in key), factors, intercept=self.intercept)
        return self._is_fixed[key]

    @cached_property
    def blocks(self) -> list[Block]:
        """The upper model's."""
        return self.blocks_of(range(len(self.scope.terms)))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.source.encoding.widths(self.blocks))

    @cached_property
    def problem(self) -> Problem:
        return self.family.problem(self.source, self.blocks, intercept=self.intercept)

    @cached_property
    def many_level_terms(self) -> list[int]:
        """The terms that a search absorbs while they are in the model. They are in no interaction."""
        terms = self.scope.terms
        found = many_level_terms(self.family, self.source, self.blocks) if self.intercept else []
        return [number for number in found if sum(terms[number][0] in term for term in terms) == 1]

    @property
    def absorbs(self) -> bool:
        """Whether some factor has no columns of its own, so that nothing can be updated from `problem` alone."""
        return bool(self.source.absorbed_rank or self.many_level_terms)

    def coordinates(self) -> Coordinates:
        """Those of the upper model, with any aliased columns left in."""
        return Coordinates.of_all(self.blocks, self.problem, has_constant=self.intercept and self.family.has_constant)

    def estimator(self) -> Estimator | None:
        """What gives each model's covariance, if that is not its likelihood's."""
        return None if self.covariance is None else self.covariance.estimator(self.family, self.source)

    def parameter_names(self, blocks: Sequence[Block]) -> list[str]:
        return self.family.parameter_names(self.source, self.source.encoding.names(blocks), intercept=self.intercept)

    def blocks_of(self, model: Sequence[int]) -> list[Block]:
        terms = [self.scope.terms[number] for number in model]
        return code_terms(terms, self.source.encoding.factors, intercept=self.intercept)

    def fit(self, model: Sequence[int], guess: Fit | None = None) -> Fit:
        return self.fit_blocks(self.blocks_of(model), guess)

    def fit_blocks(self, blocks: Sequence[Block], guess: Fit | None = None) -> Fit:
        known = self.known.get(tuple(blocks)) if guess is None else None
        return known or self.family.fit(self.source, blocks, intercept=self.intercept, guess=guess)

    def folds_for_choosing(self, folds: Folds) -> Ints:
        """Each row's fold. To the family, a factor that is forced into every model counts as absorbed."""
        source = row_source(self.source, "Holding rows out")
        forced = [term for term, is_required in zip(self.scope.terms, self.scope.required()) if is_required]
        sample = source.sample.absorbing(label for label in source.encoding.factors if (label,) in forced)
        return self.family.folds_for_choosing(sample, source.fold_numbers(folds))

    def rank_of(self, columns: Any) -> Any:
        """The rank of a model that has so many columns beside the constant, none of them aliased."""
        family = self.family
        return family.base_rank(self.source, intercept=self.intercept) + family.predictors(self.source) * columns

    def note(self, problem: str, subject: str) -> None:
        self.notes.setdefault(problem, {})[subject] = None

    def note_state(self, state: State, subject: str, current: State = State.CONVERGED) -> None:
        """Note a doubtful fit, unless it only inherits the trouble of the model that it moves from."""
        if state is State.UNCONVERGED or state not in (State.CONVERGED, current):
            self.note(state.value, subject)

    @property
    def total(self) -> float:
        """The total sum of squares."""
        if self.many_level_terms:
            return self.family.problem(self.source, [], intercept=True).total
        return self.problem.total

    @cached_property
    def null_deviance(self) -> float:
        """That of the constant alone, even where factors are absorbed."""
        if self.family.is_quadratic:
            return self.total
        source = without_absorbed(self.source)
        try:
            return (self if source is self.source else self.on(source)).fit([]).deviance
        except FitError:  # without an intercept the null predictor is zero, which some links cannot invert
            return math.nan

    @cached_property
    def perfect(self) -> float:
        """The deviance of a perfect fit, which scorers report in place of rounding noise."""
        return self.family.perfect(self.source, intercept=self.intercept)

    @cached_property
    def upper_fit(self) -> Fit:
        return self.fit_blocks(self.blocks)

    @property
    def upper_dispersion(self) -> float:
        """The upper model's dispersion; NaN if it fits exactly."""
        return self.upper_fit.dispersion if self.upper_fit.deviance > self.perfect else math.nan
