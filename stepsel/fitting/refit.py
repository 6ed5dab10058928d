"""Fits one model from its rows with statsmodels, for the refit engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.fitting.fit import Method
from stepsel.fitting.least_squares import solve_all
from stepsel.formula.coding import Block
from stepsel.linalg.problem import Problem
from stepsel.sources.rows import reduce_sample


class Refit(NamedTuple):
    """`results` is None for a model without coefficients, which statsmodels cannot fit."""

    results: Any
    problem: Problem
    kept: Ints
    blocks: Sequence[Block]
    rank: int
    deviance: float
    misfit: float
    dispersion: float
    converged: bool = True
    separated: bool = False

    def predictor(self, sample: Sample, method: Method) -> Floats:
        if self.results is None:
            return np.zeros(len(sample))
        return _exog(sample, self.blocks, self.problem, self.kept) @ self.results.params + _level(self.problem, method)


def refit(method: Method, sample: Sample, blocks: Sequence[Block], *, intercept: bool) -> Refit:
    """statsmodels gets centred, scaled columns without the aliased ones: its own rank rule depends on units."""
    problem = Problem.standardize(reduce_sample(sample, blocks), intercept=intercept)
    kept = solve_all(problem).kept
    rank = len(kept) + intercept
    if rank == 0:
        deviance, misfit, dispersion = method.measure_empty(sample)
        return Refit(None, problem, kept, blocks, 0, deviance, misfit, dispersion)
    endog = method.endog(sample) - _level(problem, method)
    with np.errstate(all="ignore"):
        try:
            results = method.statsmodels_fit(sample, endog, _exog(sample, blocks, problem, kept))
        except (ValueError, np.linalg.LinAlgError) as error:
            raise FitError(f"statsmodels cannot fit the model: {error}") from error
        measures = method.measure(sample, results)
    if not np.isfinite(measures[0]):
        raise FitError("statsmodels cannot fit the model: its deviance is not finite.")
    converged = getattr(results, "converged", True) and getattr(results, "mle_retvals", {}).get("converged", True)
    return Refit(results, problem, kept, blocks, rank, *measures, bool(converged), method.is_separated(sample, results))


def _level(problem: Problem, method: Method) -> float:
    return problem.shift[-1] if method.is_linear and problem.intercept else 0.0


def _exog(sample: Sample, blocks: Sequence[Block], problem: Problem, kept: Ints) -> Floats:
    centred = sample.matrix(blocks)[kept].T - problem.shift[kept] - problem.rest[kept]
    standard = centred * (np.sqrt(problem.total_weight) / problem.scale[kept])
    return np.column_stack([np.ones(len(sample)), standard]) if problem.intercept else standard
