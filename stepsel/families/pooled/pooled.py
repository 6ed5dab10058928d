"""The family that fits another to each imputation and pools the fits. It has no likelihood, only Wald tests."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from stepsel.arrays import Floats
from stepsel.design.columns import Values
from stepsel.design.response import Response
from stepsel.design.sample import Sample
from stepsel.errors import StepselError
from stepsel.families.pooled.imputed_data import parts_of
from stepsel.families.pooled.pooled_model import PooledModel
from stepsel.families.pooled.rubin import PooledFit, Rubin
from stepsel.fitting.family import Context, Family
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.problem import Problem
from stepsel.sources.base import Source


class Pooled(Family):
    model_class = PooledModel
    tests = ("Wald", "F", "Chisq")
    has_scores = False

    def __init__(self, inner: Family) -> None:
        self.inner = inner
        self.name = f"{inner.name} pooled over imputations"
        self.has_constant = inner.has_constant
        self.weights_count_cases = inner.weights_count_cases
        self.estimates_dispersion = inner.estimates_dispersion
        vars(self)["troubles"] = inner.troubles

    def check_formula(self, formula: Formula) -> None:
        self.inner.check_formula(formula)

    def read_response(self, values: Values, label: str) -> Response:
        return self.inner.read_response(values, label)

    def check_response(self, source: Source, label: str) -> None:
        for part in parts_of(source):
            self.inner.check_response(part, label)

    def predictors(self, source: Source) -> int:
        return self.inner.predictors(parts_of(source)[0])

    def base_rank(self, source: Source, *, intercept: bool) -> int:
        return self.inner.base_rank(parts_of(source)[0], intercept=intercept)

    def size(self, source: Source) -> float:
        return min(map(self.inner.size, parts_of(source)))

    def largest_rank(self, source: Source) -> int:
        return self.inner.largest_rank(parts_of(source)[0])

    def parameter_names(self, source: Source, columns: list[str], *, intercept: bool) -> list[str]:
        return self.inner.parameter_names(parts_of(source)[0], columns, intercept=intercept)

    def problem(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Problem:
        """The first imputation's settles ranks. The others are reduced too, which saves their submodels a pass."""
        first, *_ = (self.inner.problem(part, blocks, intercept=intercept) for part in parts_of(source))
        return first

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool, guess: Fit | None = None) -> Fit:
        fits: list[Fit] = []
        for number, part in enumerate(parts_of(source)):
            own = guess.parts[number] if isinstance(guess, PooledFit) else None
            if own is None and fits and fits[-1].state is State.CONVERGED:
                own = fits[-1]  # imputations are alike
            fits.append(self.inner.fit(part, blocks, intercept=intercept, guess=own))
        return PooledFit.of(fits)

    def refit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        return PooledFit.of([self.inner.refit(part, blocks, intercept=intercept) for part in parts_of(source)])

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        raise self.refusal("A statsmodels result")

    def log_likelihood(self, source: Source, deviance: float) -> float:
        raise self._no_likelihood

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        raise self._no_likelihood

    def perfect(self, source: Source, *, intercept: bool) -> float:
        return self.inner.perfect(parts_of(source)[0], intercept=intercept)

    def warn_of_upper_model(self, space: Space) -> None:
        """The first imputation speaks for all."""
        first = space.on(parts_of(space.source)[0])
        within = cast(Rubin, space.covariance).within
        self.inner.warn_of_upper_model(replace(first, family=self.inner, covariance=within))

    @property
    def _no_likelihood(self) -> StepselError:
        return self.refusal("A likelihood, and so an information criterion,", "Compare models with anova or drop1.")

    def refusal(self, feature: str, advice: str = "") -> StepselError:
        return StepselError(f"{feature} has no valid pooled form, and this is {self.name}. {advice}".strip())
