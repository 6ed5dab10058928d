"""Every model of a space as a point among the upper model's parameters, which is zero on the columns that it lacks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.objective import Objective
from stepsel.fitting.space import Space


class Point(NamedTuple):
    parameters: Floats
    deviance: float
    state: State = State.CONVERGED


class UpperModel:
    """The space's family must be a likelihood. A model is named by a mask of its free parameters."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.family = cast(LikelihoodFamily, space.family)
        self.coordinates = space.coordinates()
        self.objective = self.family.objective(space.source, self.coordinates)
        self.likelihood = self.objective.likelihood
        # Each parameter's column; -1 for a constant or an extra.
        columns = np.arange(-int(self.coordinates.has_constant), len(self.coordinates.kept))
        self._columns = np.append(np.tile(columns, self.likelihood.predictors), np.full(self.likelihood.extras, -1))

    def by_parameter(self, by_column: Any, other: float = True) -> Any:
        """Lay out the last axis as the parameters are, with `other` for the constants and the extras."""
        return np.append(by_column, np.full((*by_column.shape[:-1], 1), other), axis=-1)[..., self._columns]

    def freed_by(self, included: Mask) -> Mask:
        """The free parameters of the models whose terms are in the rows of `included`."""
        return self.by_parameter(included[:, self._space.layout.owners])

    def objective_of(self, is_free: Mask) -> Objective:
        return self.objective.select(np.flatnonzero(is_free[: self.coordinates.width]))

    def to_fit(self, model: Sequence[int], parameters: Floats) -> Fit:
        """A fit of these terms, whose rank and deviance are still to be filled in."""
        columns = self._space.layout.columns(model)
        fit = self.coordinates.to_fit(parameters, self.likelihood.predictors)
        moves = self.likelihood.extras_per_level
        return replace(fit, slopes=fit.slopes[:, columns], centre=fit.centre[columns], extras_per_level=moves)

    def fit_alone(self, model: Sequence[int], guess: Floats | None) -> Point:
        """By the family's own fit, which copes with aliased columns, separation and limits."""
        space = self._space
        blocks = [space.blocks[term] for term in model]
        fit = space.fit_blocks(blocks, None if guess is None else self.to_fit(model, guess))
        columns = space.layout.columns(model)
        slopes = np.zeros((len(fit.levels), len(self.coordinates.centre)))
        centre = self.coordinates.centre.copy()
        slopes[:, columns] = fit.slopes
        centre[columns] = fit.centre
        return Point(self.coordinates.from_fit(replace(fit, slopes=slopes, centre=centre)), fit.deviance, fit.state)
