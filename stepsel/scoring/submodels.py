"""Fits any of a scope's models, many at a time, as moves that drop terms from the upper model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.newton import maximise
from stepsel.fitting.space import Space
from stepsel.scoring.neighbourhood import Neighbourhood, Reference

_MOST_MODELS = 256  # in a batch
_MOST_CELLS = 2_000_000  # models x parameters² in a batch


class Points(NamedTuple):
    """Fitted models, in the upper model's coordinates. One that has no fit has an infinite deviance."""

    parameters: Floats
    deviances: Floats
    ranks: Ints


def batch_size(space: Space) -> int:
    """How many models' covariances to hold at a time."""
    parameters = space.family.predictors(space.source) * (len(space.layout.owners) + 1)
    return int(np.clip(_MOST_CELLS // parameters**2, 1, _MOST_MODELS))


class Submodels:
    """For a convex likelihood whose upper model has a plain optimum. Then every smaller model has one too."""

    def __init__(self, space: Space) -> None:
        family = cast(LikelihoodFamily, space.family)
        self._space = space
        self._family = family
        self._coordinates = space.coordinates()
        self._objective = family.objective(space.source, self._coordinates)

    @classmethod
    def of(cls, space: Space) -> "Submodels | None":
        """None if these models must be fitted one by one."""
        if space.family.as_likelihood is None or not space.has_fixed_coding(()) or space.absorbs:
            return None
        try:
            upper = space.upper_fit
        except FitError:
            return None
        if upper.state is not State.CONVERGED or not upper.is_kept.all() or upper.deviance <= space.perfect:
            return None
        submodels = cls(space)
        return submodels if submodels._start() else None

    def _start(self) -> bool:
        if not (self._objective.likelihood.is_convex and len(self._coordinates.kept)):
            return False
        self._upper = self._coordinates.from_fit(self._space.upper_fit)
        self._reference = Reference(self._objective, self._upper)
        return bool(self._neighbourhood(self._is_free(self._space.scope.mask([])[None])).is_usable.all())

    def fit(self, masks: Mask) -> Points:
        """Fit a batch of models, whose terms are in the rows of `masks`."""
        space = self._space
        is_free = self._is_free(masks)
        parameters = np.tile(self._upper, (len(masks), 1))
        deviances = np.full(len(masks), space.upper_fit.deviance)
        smaller = np.flatnonzero(~is_free.all(axis=1))
        if len(smaller):
            found = self._neighbourhood(is_free[smaller]).solve(np.arange(len(smaller)))
            parameters[smaller] = found.parameters
            deviances[smaller] = found.deviances
            for model in smaller[~found.is_certified].tolist():
                deviances[model] = self._fit_alone(is_free[model], parameters[model])
        return Points(parameters, deviances, space.rank_of(masks @ space.layout.widths))

    def estimates(self, masks: Mask, points: Points) -> tuple[Floats, Floats, Floats]:
        """Each model's parameters, the root of their covariance, and its dispersion, laid out as the upper `Fit`'s."""
        objective = self._objective
        is_free = self._is_free(masks)
        information = objective.informations(points.parameters)
        both = is_free[:, :, None] & is_free[:, None]
        information = np.where(both, information, np.eye(is_free.shape[1]))
        roots = np.linalg.inv(np.linalg.cholesky(information)).swapaxes(1, 2) * both
        # The fits were certified by their deviances. One more step gives the coefficients as many digits.
        scores = objective.evaluate(points.parameters)[1]
        parameters = points.parameters + (roots @ (scores[:, None] @ roots).swapaxes(1, 2))[:, :, 0]
        dispersions = np.ones(len(masks))
        if self._family.estimates_dispersion:
            fits = list(map(self._as_fit, parameters, points.ranks.tolist()))
            dispersions = self._family.dispersions(self._space.source, self._space.blocks, fits)
        units = self._by_parameter(1 / self._coordinates.spread[None], 1.0)[0]
        return parameters * units, roots * units[:, None] * np.sqrt(dispersions)[:, None, None], dispersions

    def _as_fit(self, parameters: Floats, rank: int) -> Fit:
        likelihood = self._objective.likelihood
        fit = self._coordinates.to_fit(parameters, likelihood.predictors)
        return replace(fit, rank=rank, extras_per_level=likelihood.extras_per_level)

    def _is_free(self, masks: Mask) -> Mask:
        return self._by_parameter(masks[:, self._space.layout.owners], True)

    def _by_parameter(self, by_column: np.ndarray, other: float) -> np.ndarray:
        """Lay out a value for each column as the parameters are, with `other` for the constants and the extras."""
        likelihood = self._objective.likelihood
        constant = np.full((len(by_column), int(self._coordinates.has_constant)), other)
        extras = np.full((len(by_column), likelihood.extras), other)
        return np.hstack([*[constant, by_column] * likelihood.predictors, extras])

    def _neighbourhood(self, is_free: Mask) -> Neighbourhood:
        changes: Sequence[Ints] = [row.nonzero()[0] for row in ~is_free]
        everything = np.ones(len(self._upper), bool)
        return Neighbourhood(
            self._reference, self._upper, self._space.upper_fit.deviance, everything, changes, uses_rate=False
        )

    def _fit_alone(self, is_free: Mask, parameters: Floats) -> float:
        """Improve the parameters in place, by Newton's method, and return their deviance."""
        objective = self._objective.select(np.flatnonzero(is_free[: self._coordinates.width]))
        optimum = maximise(objective, [parameters[is_free]])
        if optimum is None:
            self._space.note("failed", "some of the models")
            return np.inf
        self._space.note_state(optimum.state, "some of the models")
        parameters[is_free] = optimum.parameters
        return float(optimum.deviance)
