"""A family that gives its likelihood, and gets its fits, its held-out deviance and the fast engine from that."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.head_start import THINNING, head_start, is_worth_thinning
from stepsel.fitting.likelihood import Likelihood
from stepsel.fitting.many_levels import eliminated_term, fit_by_absorbing, refit_with_dummies
from stepsel.fitting.newton import inverse_root, maximise
from stepsel.fitting.objective import Objective, RowObjective
from stepsel.fitting.partition_objective import PartitionObjective
from stepsel.fitting.profile import ProfileObjective, Within
from stepsel.formula.coding import Block
from stepsel.linalg.solution import solve_all
from stepsel.sources.base import Source
from stepsel.sources.designs import groups_of


class LikelihoodFamily(Family):
    tests: tuple[str, ...] = ("Chisq", "LRT", "Rao")

    @abstractmethod
    def likelihood(self, sample: Sample) -> Likelihood:
        """It must also serve for any part of the rows, such as a fold that lacks a class."""

    def likelihood_on(self, sample: Sample) -> Likelihood:
        """As `likelihood`, made once for these rows."""
        return sample.remember((self, "likelihood"), self.likelihood)

    @property
    def as_likelihood(self) -> "LikelihoodFamily":
        return self

    def parameters_of_twin(self, results: Any) -> Floats:
        """statsmodels' estimates, as `Coordinates` lays them out."""
        return np.asarray(results.params)

    def dispersions(self, source: Source, blocks: Sequence[Block], fits: Sequence[Fit]) -> Floats:
        """Those of several fits of the same blocks, in one pass."""
        return np.ones(len(fits))

    def dispersion(self, source: Source, blocks: Sequence[Block], fit: Fit) -> float:
        return float(self.dispersions(source, blocks, [fit])[0])

    def objective(self, source: Source, coordinates: Coordinates) -> Objective:
        if source.has_rows:
            return self.objective_of_rows(source.rows(), coordinates)
        return PartitionObjective(source, coordinates.blocks, partial(self.objective_of_rows, coordinates=coordinates))

    def objective_of_rows(self, sample: Sample, coordinates: Coordinates) -> RowObjective:
        likelihood = self.likelihood_on(sample)
        if (groups := groups_of(sample)) is not None:
            return ProfileObjective(likelihood, coordinates.design(sample), sample.offset, groups)
        return RowObjective(likelihood, coordinates.design(sample), sample.offset, coordinates.has_constant)

    def coordinates(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Coordinates:
        solution = solve_all(self.problem(source, blocks, intercept=intercept))
        return Coordinates.of_model(blocks, solution, has_constant=intercept and self.has_constant)

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool, guess: Fit | None = None) -> Fit:
        if (place := eliminated_term(self, source, blocks, intercept=intercept)) is not None:
            return fit_by_absorbing(self, source, blocks, place, intercept=intercept)
        coordinates = self.coordinates(source, blocks, intercept=intercept)
        return self._solve(source, coordinates, [] if guess is None else [coordinates.from_fit(guess)], intercept)

    def refit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        """statsmodels proposes and the solver's test decides, because statsmodels can stop short without a word."""
        if source.absorbed_rank:
            return refit_with_dummies(self, source, blocks)
        coordinates = self.coordinates(source, blocks, intercept=intercept)
        sample = source.rows("engine='refit'")
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                proposals = [self.parameters_of_twin(self.twin(sample, coordinates.design(sample).dense().T))]
        except (ValueError, IndexError, np.linalg.LinAlgError):  # as for a model without coefficients
            proposals = []
        return self._solve(source, coordinates, proposals, intercept)

    def deviance(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> float:
        likelihood = self.likelihood_on(sample)
        with np.errstate(all="ignore"):
            found = likelihood.evaluate(predictors_of(sample, blocks, fit)[None], fit.extras[None], slice(None))
        return float(found.deviance[0])

    def held_out_deviance(self, sample: Sample, is_held_out: Mask, blocks: Sequence[Block], fit: Fit) -> float:
        """Where rows are not independent, it is what the held-out rows add (Verweij and van Houwelingen 1993)."""
        if self.likelihood_on(sample).is_by_row:
            return super().held_out_deviance(sample, is_held_out, blocks, fit)
        return self.deviance(sample, blocks, fit) - self.deviance(sample.take(~is_held_out), blocks, fit)

    def score_statistic(
        self, source: Source, blocks: Sequence[Block], predictors: Floats, extras: Floats, *, intercept: bool
    ) -> float:
        """Rao's statistic, at a dispersion of 1, for these blocks at a smaller model's predictors and extras."""
        sample = source.rows("The Rao test")
        design = self.coordinates(source, blocks, intercept=intercept).design(sample)
        if (groups := groups_of(sample)) is not None:
            design = Within(design, groups, np.zeros((design.width, groups.size)))
        likelihood = self.likelihood_on(sample)
        with np.errstate(all="ignore"):
            found = likelihood.evaluate(predictors[None].copy(), extras[None], slice(None))
            information = likelihood.reported_information(design, predictors.copy(), extras)
            if information is None:
                information = likelihood.information(design, predictors, extras)
        score = np.append(design.project(found.scores[0]), [] if found.extra_scores is None else found.extra_scores)
        return float(np.sum((score @ inverse_root(information)[0]) ** 2))

    def _head_start(self, source: Source, coordinates: Coordinates, objective: Objective) -> Iterator[Floats]:
        likelihood = objective.likelihood
        is_plain = source.has_rows and not source.absorbed_rank and likelihood.is_by_row and likelihood.is_convex
        if is_plain and is_worth_thinning(source.nobs, coordinates.width * likelihood.predictors):
            some = slice(None, None, THINNING)
            yield from head_start(objective, self.objective_of_rows(source.rows().take(some), coordinates))

    def _solve(self, source: Source, coordinates: Coordinates, guesses: Iterable[Floats], intercept: bool) -> Fit:
        source.encoding.check_width(coordinates.blocks, self.predictors(source) * len(coordinates.kept))
        objective = self.objective(source, coordinates)
        optimum = maximise(objective, chain(guesses, self._head_start(source, coordinates, objective)))
        if optimum is None:
            raise FitError(
                f"No coefficients of this model give every row a mean that {self.name} allows with its link. "
                "Add an intercept, or use another link."
            )
        likelihood = objective.likelihood
        reported = objective.reported_information(optimum.parameters)
        root = optimum.root if reported is None or not np.isfinite(reported).all() else inverse_root(reported)[0]
        fit = replace(
            coordinates.to_fit(optimum.parameters, likelihood.predictors, root),
            rank=self.base_rank(source, intercept=intercept) + likelihood.predictors * len(coordinates.kept),
            deviance=float(optimum.deviance),
            extras_per_level=likelihood.extras_per_level,
            state=optimum.state,
            iterations=optimum.iterations,
            effects=objective.effects(optimum.parameters, coordinates)
            if isinstance(objective, ProfileObjective)
            else None,
        )
        return replace(fit, dispersion=self.dispersion(source, coordinates.blocks, fit))
