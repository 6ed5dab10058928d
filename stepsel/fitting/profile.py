"""A likelihood with absorbed factors, as a function of the other parameters alone.

Wherever the solver looks, the absorbed effects are first brought to their own optimum. The profile's derivatives
are then those of the columns less their weighted fit on the factors. For the score that changes only the rounding.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.fitting.absorption import Effects
from stepsel.fitting.barrier import Barrier
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.likelihood import Likelihood
from stepsel.fitting.newton import STEP_SHARES
from stepsel.fitting.objective import RowObjective
from stepsel.linalg.design_matrix import ALL, DesignMatrix
from stepsel.linalg.elimination import Elimination
from stepsel.linalg.groups import Groups, GroupSolver, PartialledMatrix
from stepsel.tolerances import DEVIANCE_NOISE, INFLATION_FOR_FITS, RUNNING_EFFECT, SUFFICIENT_FALL

_MOST_ITERATIONS = 100
_MOST_SHORTENINGS = 24
_MOST_STRIDE = 8  # Newton steps taken as one, by a level whose effect is on its way to infinity
_REMEMBERED = 4
_RIDGE = 1e-8  # a share of the mean curvature, which gives a level that has none a step of finite length
_NO_SCORE = 1e-100  # below this, a level's score has underflowed along with its curvature
_STEP_RESIDUAL = 1e-3  # a step that is found by iteration may leave this share of the score to the next


class Profile(NamedTuple):
    """The best effects at some parameters. Those that `run_away` gain nothing more, but have no finite optimum."""

    effects: Floats
    is_settled: bool
    runs_away: bool = False


@dataclass(eq=False, repr=False)
class _Guess:
    """The effects are near `effects` less the coefficients times `loadings`."""

    effects: Floats
    loadings: Floats


class Within(PartialledMatrix):
    """A design that is partialled out anew under the weights of each cross-product."""

    solver: GroupSolver

    def cross(self, weights: Floats) -> Floats:
        elimination = Elimination(self.design, self.groups, weights)
        self.solver = elimination.solver
        if np.isfinite(elimination.loadings).all():
            self.loadings = elimination.loadings
        has_cancelled = (np.abs(np.diagonal(elimination.cross)) * INFLATION_FOR_FITS < elimination.squares).any()
        return super().cross(weights) if has_cancelled else elimination.cross


class ProfileObjective(RowObjective):
    """The likelihood must be a sum over rows, with one predictor. The design has no constant."""

    def __init__(
        self,
        likelihood: Likelihood,
        design: DesignMatrix,
        offset: Floats | None,
        groups: Groups,
        guess: _Guess | None = None,
    ) -> None:
        super().__init__(likelihood, design, offset, has_constant=False)
        if guess is None:
            guess = _Guess(np.zeros(groups.size), np.zeros((design.width, groups.size)))
            guess.effects[groups.spans[0]] = likelihood.start()[0][0]
        self._partialled: Within = Within(design, groups, guess.loadings)
        self._groups = groups
        self._guess = guess
        self._profiles: dict[bytes, Profile] = {}

    def starts(self) -> Iterator[Floats]:
        yield np.append(np.zeros(self.design.width), self.likelihood.start()[1])

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Where the effects do not settle, the deviance is only an upper bound, and its derivatives are NaN."""
        deviances = np.empty(len(parameters))
        scores = np.empty(parameters.shape)
        for place, model in enumerate(parameters):
            (deviances[place],), (score,) = super().evaluate(model[None])
            scores[place] = score if self.profile(model).is_settled else np.nan
        return deviances, scores

    def information(self, parameters: Floats) -> Floats:
        profile = self.profile(parameters)
        information = super().information(parameters)
        self._guess.loadings = self._partialled.loadings
        self._guess.effects = profile.effects + parameters[: self._count] @ self._guess.loadings
        return information if profile.is_settled else np.full((max(len(parameters), 1),) * 2, np.nan)

    def reach(self, covariance: Floats) -> float:
        """A level with few rows lets its effect move too far for any bound to help."""
        return math.inf

    def select(self, columns: Ints) -> "ProfileObjective":
        guess = _Guess(self._guess.effects, self._guess.loadings[columns])
        return ProfileObjective(self.likelihood, self.design.select(columns), self._offset, self._groups, guess)

    def with_barrier(self, strength: float, parameters: Floats) -> "ProfileObjective":
        level = self.likelihood.start()[0][0] + (np.zeros(self.design.rows) if self._offset is None else self._offset)
        self._profiles = {}  # those that stalled on the edge do better from the guess that the barrier leaves
        barrier = Barrier(self.likelihood, strength, level)
        return ProfileObjective(barrier, self.design, self._offset, self._groups, self._guess)

    def effects(self, parameters: Floats, coordinates: Coordinates) -> Effects:
        """Those of the point at which the information was last taken."""
        profile = self.profile(parameters)
        loadings = coordinates.columns_in_data_units(self._partialled.loadings)
        return Effects(profile.effects.copy(), loadings, self._partialled.solver, profile.runs_away)

    def predictors(self, parameters: Floats, rows: slice = ALL) -> Floats:
        effects = np.array([self.profile(model).effects for model in parameters])
        return super().predictors(parameters, rows) + self._groups.spread(effects, rows)[:, None]

    def profile(self, parameters: Floats) -> Profile:
        key = parameters.tobytes()
        if (found := self._profiles.pop(key, None)) is None:
            with np.errstate(all="ignore"):
                found = self._settle(parameters)
        self._profiles = dict([*self._profiles.items(), (key, found)][-_REMEMBERED:])
        return found

    def _chunks(self, models: int) -> list[tuple[slice, slice]]:
        return [(slice(model, model + 1), ALL) for model in range(models)]

    def _settle(self, parameters: Floats) -> Profile:
        """Newton's method on the effects. No step raises the deviance, and the last one predicts no further fall."""
        likelihood = self.likelihood
        groups = self._groups
        extras = parameters[None, self._count :]
        fixed = super().predictors(parameters[None])

        def evaluate(effects: Floats) -> tuple[float, Floats, Floats]:
            predictors = fixed + groups.spread(effects[None])
            found = likelihood.evaluate(predictors.copy(), extras, ALL)
            sums = groups.sums(found.scores[0])[0]
            return float(found.deviance[0]) if np.isfinite(sums).all() else math.inf, sums, predictors

        effects = self._first_effects(parameters[: self._count], fixed[0, 0])
        deviance, sums, predictors = evaluate(effects)
        stride = np.ones(groups.size)
        previous = np.zeros(groups.size)
        for _ in range(_MOST_ITERATIONS if math.isfinite(deviance) else 0):
            size = abs(deviance) + likelihood.floor
            curvatures = likelihood.curvatures(predictors, extras, ALL)[0, 0]
            solver = GroupSolver(groups, curvatures)
            is_minimum = solver.totals.min() >= 0
            if not is_minimum or (solver.totals[np.abs(sums) > _NO_SCORE] == 0).any():
                solver = GroupSolver(groups, np.abs(curvatures) + _RIDGE * (np.abs(curvatures).mean() or 1))
            step = solver.solve(sums[None], size, _STEP_RESIDUAL)[0]
            fall = float(step @ sums)
            if is_minimum and abs(fall) <= DEVIANCE_NOISE * size:
                is_long = np.abs(step) > RUNNING_EFFECT * np.abs(effects).max()
                # An effect can have run so far that its score is lost in rounding.
                is_long |= (sums == 0) & (solver.totals > 0) & (solver.totals < DEVIANCE_NOISE * solver.totals.max())
                effects = effects if likelihood.has_limits else effects + step
                return Profile(effects, is_settled=True, runs_away=bool(is_long.any()))
            repeats = (step * previous > 0.8 * previous**2) & (step * previous < 1.25 * previous**2)
            stride = np.where(repeats, np.minimum(2 * stride, _MOST_STRIDE), 1)
            previous = step
            shortened = (step * share for share in STEP_SHARES[:_MOST_SHORTENINGS])
            trials = chain([self._damped(step) * stride], shortened) if fall > 0 else []
            for trial in trials:
                moved = evaluate(effects + trial)
                if moved[0] <= deviance + likelihood.rounding(deviance) - SUFFICIENT_FALL * abs(trial @ sums):
                    break
            else:
                break
            effects = effects + trial
            deviance, sums, predictors = moved
        return Profile(effects, is_settled=False)

    def _first_effects(self, coefficients: Floats, fixed: Floats) -> Floats:
        """Effects that make up for the columns' differences between levels, and keep the predictors in their range."""
        groups = self._groups
        effects = self._guess.effects - coefficients @ self._guess.loadings
        if coefficients.any() and not self._guess.loadings.any():  # no information has been taken yet
            effects -= groups.unweighted.solve(groups.sums(self.design.combine(coefficients[None])))[0]
        if self.likelihood.has_limits:  # a level whose furthest row lies beyond a limit is reflected in it
            predictors = fixed + groups.spread(effects[None])[0]
            for sign, limit in zip((1, -1), self.likelihood.limits):
                beyond = np.zeros(groups.counts[0])
                np.maximum.at(beyond, groups.codes[0], sign * (limit - predictors))
                effects[groups.spans[0]] += 2 * sign * beyond
        return effects

    def _damped(self, step: Floats) -> Floats:
        """Where the curvature can change at a known rate, no level's step overshoots its optimum if shortened thus."""
        rate = self.likelihood.curvature_rate
        return np.sign(step) * np.log1p(rate * np.abs(step)) / rate if 0 < rate < math.inf else step
