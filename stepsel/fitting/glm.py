"""Generalised linear models, by iteratively reweighted least squares with R's start and stopping rule."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit, Method
from stepsel.fitting.least_squares import solve_all
from stepsel.formula.coding import Block
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import reduce_rows
from stepsel.linalg.solution import Solution
from stepsel.sources.base import Source

_TOLERANCE = 1e-8
_MAX_ITERATIONS = 100
_MAX_SEPARATED_ITERATIONS = 25  # R's limit; more would only push the coefficients further towards infinity
_MAX_HALVINGS = 30


def _weighted_problem(matrix: Floats, target: Floats, weights: Floats | None, intercept: bool) -> Problem:
    def read(out: Floats, rows: slice) -> None:
        out[:-1], out[-1] = matrix[:, rows], target[rows]

    reduction = reduce_rows(read, rows=len(target), columns=len(matrix) + 1, weights=weights)
    return Problem.standardize(reduction, intercept=intercept)


class Glm(Method):
    def __init__(self, family: Family, statsmodels_class: type | None = None) -> None:
        self.family, self._statsmodels_class = family, statsmodels_class
        self.name = f"a {family.name} GLM"
        self.is_binomial, self.is_gaussian = family.name == "binomial", family.name == "gaussian"
        self.estimates_dispersion = family.estimates_dispersion

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        sample = source.rows("A GLM")
        return self.fit_matrix(sample, sample.matrix(blocks), intercept=intercept)

    def fit_matrix(self, sample: Sample, matrix: Floats, *, intercept: bool, start: Floats | None = None) -> Fit:
        """`start` is a linear predictor, offset included, as is the one in the result."""
        family, y, prior = self.family, sample.y, sample.prior_weights
        offset = 0 if sample.offset is None else sample.offset
        predictor = family.start(sample) if start is None else start
        mean = family.mean(predictor)
        deviance = float(family.deviance(y, mean, prior))
        # R adds 0.1 to the deviance in its test, which would stop too soon if the response's units made that large.
        floor = min(0.1, family.spread(sample) or 0.1) if self.estimates_dispersion else 0.1
        is_in_span = converged = separated = False
        solution: Solution | None = None
        for iteration in range(1, _MAX_ITERATIONS + 1):
            problem, weights = self.working_problem(sample, matrix, predictor, mean, intercept=intercept)
            # Rank is settled in the first step: under separation the weights vanish, which is not aliasing.
            solution = solve_all(problem) if solution is None else solution.like(problem)
            trial, before, earlier_mean = solution.predict(matrix) + offset, deviance, mean
            for halvings in range(_MAX_HALVINGS + 1):  # noqa: B007
                mean = family.mean(trial)
                deviance = float(family.deviance(y, mean, prior))
                if math.isfinite(deviance) and not (is_in_span and deviance > before + _TOLERANCE * (before + floor)):
                    break
                trial = (trial + predictor) / 2
            else:
                break
            predictor, is_in_span = trial, is_in_span or not halvings
            converged = not halvings and abs(deviance - before) < _TOLERANCE * (deviance + floor)
            separated = self._runs_to_boundary(y, earlier_mean, mean)
            if converged or (separated and not halvings and iteration >= _MAX_SEPARATED_ITERATIONS):
                break
        assert solution is not None
        if halvings:
            raise FitError(
                f"The {family.name} fit does not converge: its means leave the range that the {family.link} link "
                "allows. Try the log link or the family's default one."
            )
        dispersion = 1.0
        if self.estimates_dispersion:
            pearson = weights @ ((y - mean) / family.slope(predictor)) ** 2
            dispersion = pearson / (len(y) - solution.rank) if len(y) > solution.rank else math.nan
        misfit = family.misfit(sample, mean, deviance)
        return Fit(
            solution, float(deviance), float(misfit), dispersion, predictor, weights, iteration, converged, separated
        )

    def working_problem(
        self, sample: Sample, matrix: Floats, predictor: Floats, mean: Floats, *, intercept: bool
    ) -> tuple[Problem, Floats]:
        """Return the least-squares problem of one Fisher scoring step, and its weights."""
        slope = self.family.slope(predictor)
        weights = sample.prior_weights * slope**2 / self.family.variance(mean)
        target = predictor + (sample.y - mean) / slope - (0 if sample.offset is None else sample.offset)
        return _weighted_problem(matrix, target, weights, intercept), weights

    def rao_score(self, sample: Sample, smaller: Fit, larger_matrix: Floats, *, intercept: bool) -> float:
        """The score statistic, before scaling by the dispersion, for the larger model at the smaller one's fit."""
        assert smaller.predictor is not None
        residuals = (sample.y - self.family.mean(smaller.predictor)) / self.family.slope(smaller.predictor)
        # R takes the weights of the last scoring step rather than the final ones, which shows in the fifth digit.
        problem = _weighted_problem(larger_matrix, residuals, smaller.working_weights, intercept)
        return max(problem.total - solve_all(problem).rss, 0.0)

    def pearson(self, sample: Sample, fit: Fit) -> float:
        assert fit.predictor is not None
        mean = self.family.mean(fit.predictor)
        return float(sample.prior_weights @ ((sample.y - mean) ** 2 / self.family.variance(mean)))

    def _runs_to_boundary(self, y: Floats, before: Floats, after: Floats) -> bool:
        """Under separation some means are all but 0 or 1, and still close in on it by a large factor in each step."""
        if self.estimates_dispersion:
            return False
        gap = np.abs(y - after)
        near = np.flatnonzero(gap < 1e-3)
        near = near[(y[near] == 0) | ((y[near] == 1) & self.is_binomial)]
        return bool((1.5 * gap[near] < np.abs(y[near] - before[near])).any())

    def statsmodels_fit(self, sample: Sample, endog: Any, exog: Any, **options: Any) -> Any:
        from statsmodels.genmod.generalized_linear_model import GLM

        # stepsel has already said what there is to say about links, separation and convergence.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self._statsmodels_class is not None:
                return self._statsmodels_class(endog, exog, offset=sample.offset).fit(disp=False, **options)
            model = GLM(endog, exog, self.family.statsmodels, offset=sample.offset, var_weights=sample.weights)
            model.df_model, model.df_resid = exog.shape[1] - 1, len(exog) - exog.shape[1]
            return model.fit(**{"tol": 1e-11 if self.estimates_dispersion else 1e-9, **options})

    def measure(self, sample: Sample, results: Any) -> tuple[float, float, float]:
        offset = 0 if sample.offset is None else sample.offset
        mean = self.family.mean(results.model.exog @ results.params + offset)
        deviance = float(self.family.deviance(sample.y, mean, sample.prior_weights))
        return deviance, self.family.misfit(sample, mean, deviance), float(results.scale)

    def is_separated(self, sample: Sample, results: Any) -> bool:
        if self.estimates_dispersion or np.abs(sample.y - results.predict()).min() > 1e-6:
            return False
        return self.fit_matrix(sample, results.model.exog.T, intercept=False).separated

    def measure_empty(self, sample: Sample) -> tuple[float, float, float]:
        fit = self.fit_matrix(sample, np.empty((0, len(sample))), intercept=False)
        return fit.deviance, fit.misfit, fit.dispersion

    def deviance(self, sample: Sample, predictor: Floats) -> Floats:
        mean = self.family.mean(predictor if sample.offset is None else predictor + sample.offset)
        return self.family.deviance(sample.y, mean, sample.prior_weights)

    def check_response(self, source: Source, label: str) -> None:
        self.family.check_response(source.rows("A GLM"), label)
