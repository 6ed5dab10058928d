"""The predictors of a model, or of a formula without a response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.variables import caller_namespace
from stepsel.errors import FormulaError, StepselError
from stepsel.fitting.fit import Fit
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.layout import Layout
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import Reduction, triangular_factor
from stepsel.linalg.solution import solve_all
from stepsel.public.accepting import spec_of
from stepsel.sources.base import Source
from stepsel.sources.opening import open_data


@dataclass(frozen=True, eq=False, repr=False)
class Predictors:
    source: Source
    formula: Formula
    spec: Specification | None = None

    @classmethod
    def of(cls, model: Any, data: Any = None) -> "Predictors":
        if isinstance(model, Predictors):
            return model
        if isinstance(model, str):
            if data is None:
                raise StepselError("A formula needs its data as the second argument.")
            namespace = caller_namespace()
            dataset = open_data(data, namespace)
            formula = replace(Formula.read(model, lambda: dataset.candidates), response=None)
            predictors = cls(dataset.source(formula, namespace, {}), formula)
        else:
            spec = spec_of(model, data)
            predictors = cls(spec.source, spec.formula, spec)
        if not predictors.names:
            raise FormulaError(f"{predictors.formula} has no predictors to examine.")
        return predictors

    @cached_property
    def blocks(self) -> list[Block]:
        return self.source.blocks(self.formula)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.source.encoding.widths(self.blocks))

    @cached_property
    def names(self) -> list[str]:
        return self.source.encoding.names(self.blocks)

    @cached_property
    def centred(self) -> Problem:
        """The columns about their means, under the prior weights."""
        return self.source.problem(self.blocks, intercept=True)

    @cached_property
    def as_fitted(self) -> Problem:
        """The columns as the coefficients' variances see them: a GLM's under its working weights."""
        intercept = self.formula.intercept
        if self.spec is None:
            return self.source.problem(self.blocks, intercept=intercept)
        family = self.spec.family
        if not family.has_scores:
            raise self.source.lacks_rows("A collinearity diagnostic")
        prior = family.problem(self.source, self.blocks, intercept=intercept)
        return prior if family.is_quadratic else _under_working_weights(prior, self.spec.fit, intercept=intercept)

    def constant_columns(self) -> list[str]:
        return [name for name, vector in zip(self.names, self.centred.vectors) if not vector.any()]

    def matrix(self, purpose: str) -> Floats:
        return self.source.rows(purpose).matrix(self.blocks)


def _under_working_weights(prior: Problem, fit: Fit, *, intercept: bool) -> Problem:
    """Recover the weighted columns from the fit's covariance, where it has one predictor."""
    if fit.root is None or len(fit.levels) > 1:
        return prior
    count = fit.has_intercept + int(fit.is_kept.sum())
    scale = np.append(np.ones(int(fit.has_intercept)), prior.scale[:-1][fit.is_kept])
    vectors = np.linalg.inv(triangular_factor((fit.root[:count] * scale[:, None]).T))
    factor = np.zeros((len(prior.vectors) + 1, count + 1))
    factor[0] = np.append(0, vectors[0]) if fit.has_intercept else np.eye(1, count + 1)
    factor[1:-1][fit.is_kept, 1:] = vectors[int(fit.has_intercept) :]
    aliased, combinations = solve_all(prior).dependencies
    factor[1 + aliased] = combinations @ factor[1:-1][fit.is_kept]
    factor[1:] *= prior.scale[:, None]
    return Problem.standardize(Reduction(factor, np.r_[0, fit.centre, 0]), intercept=intercept)
