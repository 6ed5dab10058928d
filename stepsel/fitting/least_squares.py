"""Ordinary and weighted least squares."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import DataError
from stepsel.fitting.fit import Fit, Method
from stepsel.formula.coding import Block
from stepsel.linalg.problem import Problem
from stepsel.linalg.solution import Solution
from stepsel.sources.base import Source

# Sums of squares are reported in the response's units, so they must be representable.
_LARGEST_LENGTH, _SMALLEST_LENGTH = 1e154, 1e-154


def gaussian_misfit(rss: float, nobs: int, log_weights: float) -> float:
    """Minus twice the log likelihood, plus 2 for the variance."""
    return nobs * (math.log(2 * math.pi / nobs) + math.log(rss) + 1) + 2 - log_weights if rss > 0 else -math.inf


def solve_all(problem: Problem) -> Solution:
    return Solution(problem, np.arange(len(problem.vectors) - 1))


def check_varies(y: Floats, label: str) -> None:
    low, high = y.min(), y.max()
    if high - low <= 4 * np.spacing(abs(high)):
        raise DataError(f"The response {label} is constant in the {len(y)} rows used, so there is nothing to explain.")
    if not _SMALLEST_LENGTH < (high - low) * math.sqrt(len(y)) / 2 < _LARGEST_LENGTH:
        raise DataError(f"The squares of the response {label} are out of floating-point range. Rescale it.")


class LeastSquares(Method):
    name = "a linear model"
    is_linear = is_gaussian = estimates_dispersion = True

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        solution = solve_all(source.problem(blocks, intercept=intercept))
        if source.has_rows and solution.has_lost_digits:
            solution.refine(source.rows().chunks(blocks))
        df_resid = source.nobs - solution.rank
        misfit = gaussian_misfit(solution.rss, source.nobs, source.log_weights)
        return Fit(solution, solution.rss, misfit, solution.rss / df_resid if df_resid else math.nan)

    def endog(self, sample: Sample) -> Floats:
        return sample.target

    def statsmodels_fit(self, sample: Sample, endog: Any, exog: Any, **options: Any) -> Any:
        from statsmodels.regression.linear_model import OLS, WLS

        model = OLS(endog, exog) if sample.weights is None else WLS(endog, exog, weights=sample.weights)
        # statsmodels would find the rank by a rule that depends on the columns' units.
        model.df_model, model.df_resid = float(exog.shape[1] - model.k_constant), float(len(exog) - exog.shape[1])
        return model.fit(**options)

    def measure(self, sample: Sample, results: Any) -> tuple[float, float, float]:
        return float(results.ssr), math.nan, math.nan

    def deviance(self, sample: Sample, predictor: Floats) -> Floats:
        return (sample.target - predictor) ** 2 @ sample.prior_weights

    def check_response(self, source: Source, label: str) -> None:
        if source.has_rows:
            check_varies(source.rows().target, label)
