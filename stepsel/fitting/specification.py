"""Everything that defines one model, and the numbers that follow from it."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.products import check_products
from stepsel.design.rows import labels_of
from stepsel.design.sample import Sample
from stepsel.errors import FitError, FormulaError
from stepsel.fitting.fit import Fit, Method
from stepsel.fitting.to_statsmodels import Covariance, to_statsmodels
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.sources.base import Dataset, Source


@dataclass(frozen=True)
class Specification:
    dataset: Dataset
    formula: Formula
    method: Method
    source: Source
    covariance: Covariance | None = None

    @classmethod
    def build(
        cls,
        dataset: Dataset,
        formula: Formula,
        method: Method,
        namespace: Mapping[str, Any],
        covariance: Covariance | None = None,
    ) -> "Specification":
        if formula.response is None:
            raise FormulaError(f"The formula {str(formula)!r} has no response. Write it as 'y {formula}'.")
        source = dataset.source(formula, namespace, {}, binomial=method.is_binomial)
        method.check_response(source, formula.response)
        if source.has_rows:
            check_products(formula, source.rows().values)
        return cls(dataset, formula, method, source, covariance)

    def updated(self, text: str, namespace: Mapping[str, Any]) -> "Specification":
        names = ChainMap(dict(namespace), self.source.variables.captured())
        return Specification.build(self.dataset, self.formula.update(text), self.method, names, self.covariance)

    def widened(self, upper: Formula, namespace: Mapping[str, Any]) -> "Specification":
        """Return this model on the rows that are complete for a larger formula, with its variables at hand."""
        source = self.source
        if upper is not self.formula and not set(upper.variables) <= set(self.formula.variables):
            known = {label: source.variables.readers[label] for label in labels_of(self.formula)}
            source = self.dataset.source(upper, namespace, known, binomial=self.method.is_binomial)
            if source.has_rows and source.nobs != self.source.nobs:
                self.method.check_response(source, str(self.formula.response))
        if source.has_rows and upper is not self.formula:
            check_products(upper, source.rows().values)
        return replace(self, dataset=self.dataset.restricted(source), source=source)

    def with_formula(self, formula: Formula) -> "Specification":
        """Another model of variables that the source already has."""
        return self if formula is self.formula else replace(self, formula=formula)

    def __getstate__(self) -> dict[str, Any]:
        # What is cached can be rebuilt, and statsmodels' results cannot be unpickled.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def blocks(self) -> list[Block]:
        return self.source.blocks(self.formula)

    @cached_property
    def fit(self) -> Fit:
        return self.fit_blocks(self.blocks)

    @cached_property
    def null_fit(self) -> Fit:
        return self.fit_blocks([])

    def fit_blocks(self, blocks: list[Block]) -> Fit:
        return self.method.fit(self.source, blocks, intercept=self.formula.intercept)

    @cached_property
    def results(self) -> Any:
        return to_statsmodels(self.source, self.formula, self.method, self.fit, self.covariance)

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.formula.intercept + self.source.encoding.names(self.blocks)

    @property
    def df_resid(self) -> int:
        return self.source.nobs - self.fit.rank

    @property
    def log_likelihood(self) -> float:
        return self.method.extra_parameters - self.fit.misfit / 2

    def information(self, k: float) -> float:
        """R's `AIC` with penalty `k`, which counts an estimated dispersion."""
        return k * (self.fit.rank + self.method.extra_parameters) - 2 * self.log_likelihood

    @property
    def df_test(self) -> float:
        """The degrees of freedom of the coefficients' tests; infinite for a z test."""
        use_t = self.method.estimates_dispersion if self.covariance is None else self.covariance.use_t
        if not use_t:
            return math.inf
        return self.df_resid if self.covariance is None else getattr(self.results, "df_resid_inference", self.df_resid)

    @property
    def errors(self) -> Floats:
        errors = self.fit.solution.unit_errors * math.sqrt(self.fit.dispersion)
        if self.covariance is not None:
            errors[~np.isnan(self.fit.solution.params)] = self.results.bse
        return errors

    def sample(self, purpose: str = "This") -> Sample:
        return self.source.rows(purpose)

    def matrix(self, purpose: str) -> Floats:
        return self.sample(purpose).matrix(self.blocks)

    @cached_property
    def leverages(self) -> Floats:
        weights = self.sample("Leverage").prior_weights if self.method.is_linear else self.fit.working_weights
        chunks = self.sample("Leverage").chunks(self.blocks)
        return np.minimum(
            weights * np.concatenate([self.fit.solution.unit_variances(part) for part, _, _ in chunks]), 1
        )

    @cached_property
    def linear_residuals(self) -> Floats:
        chunks = self.sample("Residuals").chunks(self.blocks)
        return np.concatenate([self.fit.solution.residuals(matrix, target) for matrix, target, _ in chunks])

    @property
    def r_squared(self) -> float:
        return 1 - self.fit.deviance / self.null_deviance if self.fit.rank > self.formula.intercept else 0.0

    @property
    def adjusted_r_squared(self) -> float:
        share = (self.source.nobs - self.formula.intercept) / self.df_resid if self.df_resid else math.nan
        return 1 - (1 - self.r_squared) * share

    @property
    def null_deviance(self) -> float:
        try:
            return self.fit.solution.problem.total if self.method.is_linear else self.null_fit.deviance
        except FitError:  # without an intercept the null predictor is zero, which some links cannot invert
            return math.nan
