"""The family of linear models: ordinary and weighted least squares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.families.linear.linear_model import LinearModel
from stepsel.fitting.absorption import Effects
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import Context, Family, NullResponses, Wording, gaussian_log_likelihood
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.imported import Imported
from stepsel.fitting.many_levels import eliminated_term, fit_by_absorbing, refit_with_dummies
from stepsel.fitting.outcomes import Numbers, Outcome
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.formula.coding import Block
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import triangular_factor
from stepsel.linalg.solution import Solution, solve_all
from stepsel.sources.base import Source
from stepsel.sources.extremes import check_varies
from stepsel.sources.in_memory import reduce_sample
from stepsel.tolerances import PERFECT


class LeastSquares(Family):
    name = "a linear model"
    names = ("linear",)
    model_class = LinearModel
    wording = Wording(
        "RSS",
        "Sum of Sq",
        scaled_aic="Cp",
        ratio=None,
        analysis="Variance",
        tests_intercept=True,
        error="squared error",
        comparison=("Res.Df", "RSS", "Sum of Sq"),
    )
    tests = ("F", "Chisq", "LRT")
    estimates_dispersion = True
    uncounted_parameters = 1
    is_quadratic = True
    can_absorb = True
    troubles: ClassVar[Mapping[State, str]] = {}

    def saved_as(self) -> tuple[str, None]:
        return "linear", None

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        if type(results.model).__name__ not in ("OLS", "WLS"):
            return None
        return Imported.of(cls(), results.model)._replace(weights=results.model.weights)

    def check_response(self, source: Source, label: str) -> None:
        if source.has_rows:
            check_varies(source.rows().target, label, source.nobs)

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool, guess: Fit | None = None) -> Fit:
        if (place := eliminated_term(self, source, blocks, intercept=intercept)) is not None:
            return fit_by_absorbing(self, source, blocks, place, intercept=intercept)
        solution = solve_all(self.problem(source, blocks, intercept=intercept))
        if source.has_rows and solution.has_lost_digits:
            _refine(solution, source.rows(), blocks)
        return _fit_of(solution, source.nobs)

    def refit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        """statsmodels gets centred, scaled columns without the aliased ones: its own rank rule depends on units."""
        if source.absorbed_rank:
            return refit_with_dummies(self, source, blocks)
        sample = source.rows("engine='refit'")
        solution = solve_all(Problem.standardize(reduce_sample(sample, blocks), intercept=intercept))
        if solution.rank == 0:
            return _fit_of(solution, source.nobs)
        coordinates = replace(Coordinates.of_model(blocks, solution, has_constant=intercept), mixing=None)
        level = solution.problem.shift[-1] * intercept
        results = self.twin(sample.with_response(sample.y - level), coordinates.design(sample).dense().T)
        with np.errstate(all="ignore"):
            fit = coordinates.to_fit(results.params, 1, triangular_factor(results.model.pinv_wexog.T).T)
            return replace(
                fit, levels=fit.levels + level, rank=solution.rank, deviance=results.ssr, dispersion=results.scale
            )

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        from statsmodels.regression.linear_model import OLS, WLS

        endog = labelled_like(exog, sample.target)
        model = OLS(endog, exog) if sample.weights is None else WLS(endog, exog, weights=sample.weights)
        # statsmodels would find the rank by a rule that depends on the columns' units.
        model.df_model = float(exog.shape[1] - model.k_constant)
        model.df_resid = float(len(exog) - exog.shape[1])
        return model.fit(method="pinv" if start is None else "qr", **options)

    def log_likelihood(self, source: Source, deviance: float) -> float:
        return gaussian_log_likelihood(deviance, source)

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        nobs = context.nobs
        return deviance / scale - nobs if scale else nobs * (np.log(deviance) - math.log(nobs))

    def misfit_form(self, scale: float = 0) -> str:
        return "linear" if scale else "logarithmic"

    def perfect(self, source: Source, *, intercept: bool) -> float:
        problem = self.problem(source, [], intercept=intercept)
        return problem.perfect * problem.unit

    def cluster_factor(self, clusters: int, nobs: int, rank: int) -> float:
        return super().cluster_factor(clusters, nobs, rank) * (nobs - 1) / (nobs - rank)

    def working_weights(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> Floats:
        return sample.prior_weights

    def deviance(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> float:
        return float(fit.residuals(sample, blocks) ** 2 @ sample.prior_weights)

    def outcome(self) -> Outcome:
        return Numbers.of_means(np.asarray)

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> NullResponses:
        residuals = fit.residuals(sample, blocks)
        if np.abs(residuals).max() <= PERFECT * np.ptp(sample.target):
            raise FitError("The forced terms fit the response exactly, so there are no residuals to permute.")
        roots = np.sqrt(sample.prior_weights)
        is_exact = not (blocks or sample.absorbed) and np.ptp(roots) == 0
        description = (
            "permuted responses" if is_exact else "permuted weighted residuals of the forced model (approximate)"
        )
        return _Permuted(sample, sample.y - residuals, residuals * roots, roots, description)


def _refine(solution: Solution, sample: Sample, blocks: Sequence[Block]) -> None:
    problem = solution.problem
    fit = _fit_of(solution, len(sample))
    weights = sample.prior_weights
    residuals = fit.residuals(sample, blocks) / problem.scale[-1]
    # What the constant or the absorbed factors still explain is the rounding of the level or of their effects.
    if fit.effects is not None:
        solver = fit.effects.solver
        residuals -= solver.groups.spread(solver.solve(solver.groups.sums((weights * residuals)[None]), 1.0))[0]
    elif problem.intercept:
        residuals -= weights @ residuals / problem.total_weight
    weighted = weights * residuals
    gradient = sum(design.project(weighted[None, rows])[0] for design, rows in fit.designs(sample, blocks))
    solution.refine(gradient / problem.scale[solution.columns], float(weighted @ residuals))


def _fit_of(solution: Solution, nobs: int) -> Fit:
    problem = solution.problem
    first = int(problem.intercept and problem.absorption is None)
    slopes = solution.params[int(problem.intercept) :]
    centre = (problem.shift + problem.rest)[:-1]
    # The level makes up for the rounding of the centre, which matters when a column's mean is huge.
    rounding = ((centre - problem.shift[:-1]) - problem.rest[:-1])[solution.kept] @ slopes[solution.kept]
    root = np.zeros((first + len(solution.kept),) * 2)
    root[:first, :first] = problem.total_weight**-0.5
    root[first:, first:] = solution.inverse / problem.scale[solution.columns, None]
    effects = None
    if problem.absorption is not None:
        solver, loadings, _ = problem.absorption
        kept = loadings[solution.columns]
        effects = Effects(loadings[-1] - slopes[solution.kept] @ kept, kept, solver)
    df_resid = nobs - solution.rank
    return Fit(
        levels=np.array([problem.shift[-1] + (problem.rest[-1] + rounding)]),
        slopes=slopes[None],
        centre=centre,
        has_intercept=bool(first),
        rank=solution.rank,
        deviance=solution.rss,
        root=root,
        dispersion=solution.rss / df_resid if df_resid else math.nan,
        effects=effects,
    )


@dataclass(frozen=True, eq=False, repr=False)
class _Permuted:
    sample: Sample
    fitted: Floats
    weighted_residuals: Floats
    roots: Floats
    description: str

    def __call__(self, rng: np.random.Generator) -> Sample:
        return self.sample.with_response(self.fitted + rng.permutation(self.weighted_residuals) / self.roots)
