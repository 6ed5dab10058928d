"""Everything that defines one model, and the numbers that follow from it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.rows import labels_of
from stepsel.design.sample import Sample
from stepsel.errors import FormulaError
from stepsel.fitting.covariance import Covariance, Estimate
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.fitting.to_statsmodels import to_statsmodels
from stepsel.formula.coding import Block
from stepsel.formula.scope import Scope
from stepsel.formula.terms import Formula
from stepsel.sources.base import Dataset, Source
from stepsel.sources.extremes import check_products


@dataclass(frozen=True, eq=False, repr=False)
class Specification:
    """`guess` has coefficients of this very model, from which its fit starts."""

    dataset: Dataset
    formula: Formula
    family: Family
    source: Source
    covariance: Covariance | None = None
    guess: Fit | None = None

    @classmethod
    def build(
        cls,
        dataset: Dataset,
        formula: Formula,
        family: Family,
        namespace: Mapping[str, Any],
        covariance: Covariance | None = None,
    ) -> "Specification":
        if formula.response is None:
            raise FormulaError(f"The formula {str(formula)!r} has no response. Write it as 'y {formula}'.")
        family.check_formula(formula)
        source = _open(dataset, formula, family, namespace, {})
        if formula.absorbed and not source.absorbed_rank:
            source.rows("Absorbing a factor")
        family.check_response(source, formula.response)
        if source.has_rows:
            check_products(formula, source.rows().values)
        return cls(dataset, formula, family, source, covariance)

    def updated(self, text: str, namespace: Mapping[str, Any]) -> "Specification":
        names = ChainMap(dict(namespace), self.source.variables.captured())
        return Specification.build(self.dataset, self.formula.update(text), self.family, names, self.covariance)

    def on_all_rows(self) -> "Specification":
        """Return this model on every row that is complete for its own variables."""
        dataset = self.dataset.unrestricted()
        source = _open(dataset, self.formula, self.family, {}, self._readers)
        return replace(self, dataset=dataset, source=source, guess=None)

    def widened(self, upper: Formula, namespace: Mapping[str, Any]) -> "Specification":
        """Return this model on the rows that are complete for a larger formula, with its variables at hand."""
        source = self.source
        if upper is not self.formula and not set(upper.variables) <= set(self.formula.variables):
            source = _open(self.dataset, upper, self.family, namespace, self._readers)
            if self._is_read(source) and source.nobs != self.source.nobs:
                self.family.check_response(source, str(self.formula.response))
        if source.has_rows and upper is not self.formula:
            check_products(upper, source.rows().values)
        widened = replace(self, dataset=self.dataset.restricted(source), source=source)
        if source is not self.source and not (self._is_read(source) and source.nobs == self.source.nobs):
            return replace(widened, guess=None)
        return widened.with_fit(self.fit) if self._is_fitted else widened

    def _is_read(self, source: Source) -> bool:
        """Whether counting the rows is free. Least squares leaves partitions unread until it knows all it needs."""
        return source.has_rows or self.family.as_likelihood is not None

    def with_formula(self, formula: Formula) -> "Specification":
        """Another model of variables that the source already has."""
        return self if formula is self.formula else replace(self, formula=formula, guess=None)

    def with_fit(
        self, fit: Fit, *, blocks: Sequence[Block] | None = None, estimate: Estimate | None = None
    ) -> "Specification":
        """This model with given coefficients, and with their columns and covariance if those are not the usual ones."""
        given = replace(self)
        vars(given)["fit"] = fit
        if blocks is not None:
            vars(given)["blocks"] = list(blocks)
        if estimate is not None:
            vars(given)["estimate"] = estimate
        return given

    def narrowed(self) -> "Specification":
        """This model without the other variables of the search that it came from."""
        source, dataset = self.source.narrowed(self.formula, self.dataset)
        narrowed = replace(self, dataset=dataset, source=source)
        return narrowed.with_fit(self.fit) if source.has_rows or self._is_fitted else narrowed

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        state |= {"fit": self.fit, "blocks": self.blocks} if self._is_fitted else {}
        return state | {"dataset": self.source.saved_with(self.dataset)}

    def space_of(self, scope: Scope) -> Space:
        """The models of a scope on these rows, this one among them."""
        known = {tuple(self.blocks): self.fit} if self._is_fitted else {}
        return Space(self.source, scope, self.family, self.covariance, known=known)

    @cached_property
    def space(self) -> Space:
        """The models within this one."""
        _ = self.fit
        return self.space_of(Scope(self.formula, self.formula.terms))

    @cached_property
    def blocks(self) -> list[Block]:
        return self.source.blocks(self.formula)

    @cached_property
    def fit(self) -> Fit:
        return self.family.fit(self.source, self.blocks, intercept=self.formula.intercept, guess=self.guess)

    @cached_property
    def results(self) -> Any:
        sample = self.sample("A statsmodels result")
        options = {} if self.covariance is None else self.covariance.twin_options(self.family, sample)
        results = to_statsmodels(self.source, self.formula, self.family, self.fit, options)
        if self.covariance is not None:
            self.covariance.correct_twin(results, self.estimate)
        results.model.data.specification = self
        return results

    @cached_property
    def names(self) -> list[str]:
        columns = self.source.encoding.names(self.blocks)
        return self.family.parameter_names(self.source, columns, intercept=self.formula.intercept)

    @property
    def params(self) -> Floats:
        return self.fit.params[: len(self.names)]

    @property
    def df_resid(self) -> Any:
        return self.family.size(self.source) - self.fit.rank

    @property
    def null_deviance(self) -> float:
        return self.space.null_deviance

    @property
    def cases(self) -> Floats | None:
        """The weights, if they say how many cases a row stands for."""
        return self.sample().weights if self.family.weights_count_cases else None

    @property
    def observations(self) -> float:
        """The number of rows, or of the cases that they stand for."""
        return self.family.size(self.source) if self.family.weights_count_cases else self.source.nobs

    @property
    def log_likelihood(self) -> float:
        return self.family.log_likelihood(self.source, self.fit.deviance)

    def information(self, k: float) -> float:
        """R's `AIC` with penalty `k`, which counts an estimated dispersion."""
        return k * (self.fit.rank + self.family.uncounted_parameters) - 2 * self.log_likelihood

    @cached_property
    def estimate(self) -> Estimate:
        """The coefficients' covariance, and the degrees of freedom of their tests."""
        if self.covariance is None:
            return Estimate.of_likelihood(self.family, self.source, self.fit)
        return self.covariance.estimate(self.family, self.source, self.formula, self.fit)

    @property
    def is_robust(self) -> bool:
        """Whether every test must be a Wald test on the `covariance`."""
        return self.covariance is not None and self.covariance.is_robust

    @property
    def covariance_note(self) -> str:
        """What a printout must say of a robust covariance; empty if there is none."""
        return self.covariance.note(self.source) if self.covariance is not None and self.is_robust else ""

    @property
    def df_test(self) -> float:
        """Infinite for z tests."""
        return self.estimate.df

    @property
    def errors(self) -> Floats:
        return self.estimate.errors[: len(self.names)].copy()

    def sample(self, purpose: str = "This") -> Sample:
        return self.source.rows(purpose)

    def leverages(self, working_weights: Floats) -> Floats:
        return np.minimum(working_weights * self.fit.unit_variances_on(self.sample("Leverage"), self.blocks), 1)

    @property
    def _is_fitted(self) -> bool:
        return "fit" in vars(self)

    @property
    def _readers(self) -> dict[str, Any]:
        return {label: self.source.variables.readers[label] for label in labels_of(self.formula)}


def _open(
    dataset: Dataset, formula: Formula, family: Family, namespace: Mapping[str, Any], known: Mapping[str, Any]
) -> Source:
    source = dataset.source(formula, namespace, known, response=family.read_response)
    family.prepare(source)
    return source
