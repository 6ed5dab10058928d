"""Fits any of a scope's models, many at a time, as moves that drop terms from the upper model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.fit import State
from stepsel.fitting.newton import maximise
from stepsel.fitting.space import Space
from stepsel.scoring.neighbourhood import Neighbourhood, Reference
from stepsel.scoring.upper_model import Point, UpperModel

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

    def __init__(self, space: Space, upper: UpperModel) -> None:
        self._space = space
        self._upper = upper
        self._whole = Point(upper.coordinates.from_fit(space.upper_fit), space.upper_fit.deviance)
        self._reference = Reference(upper, np.ones(len(self._whole.parameters), bool), self._whole.parameters)

    @classmethod
    def of(cls, space: Space) -> "Submodels | None":
        """None if these models must be fitted one by one."""
        if space.family.as_likelihood is None or not space.has_fixed_coding(()) or space.absorbs:
            return None
        try:
            fit = space.upper_fit
        except FitError:
            return None
        if fit.state is not State.CONVERGED or not fit.is_kept.all() or fit.deviance <= space.perfect:
            return None
        upper = UpperModel(space)
        if not (upper.likelihood.is_convex and len(fit.centre)):
            return None
        submodels = cls(space, upper)
        emptiest = upper.freed_by(space.scope.mask([])[None])
        return submodels if submodels._neighbourhood(emptiest).is_usable.all() else None

    def fit(self, masks: Mask) -> Points:
        """Fit a batch of models, whose terms are in the rows of `masks`."""
        space = self._space
        is_free = self._upper.freed_by(masks)
        parameters = np.tile(self._whole.parameters, (len(masks), 1))
        deviances = np.full(len(masks), self._whole.deviance)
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
        space = self._space
        upper = self._upper
        is_free = upper.freed_by(masks)
        information = upper.objective.informations(points.parameters)
        both = is_free[:, :, None] & is_free[:, None]
        information = np.where(both, information, np.eye(is_free.shape[1]))
        roots = np.linalg.inv(np.linalg.cholesky(information)).swapaxes(1, 2) * both
        # The fits were certified by their deviances. One more step gives the coefficients as many digits.
        scores = upper.objective.evaluate(points.parameters)[1]
        parameters = points.parameters + (roots @ (scores[:, None] @ roots).swapaxes(1, 2))[:, :, 0]
        dispersions = np.ones(len(masks))
        if upper.family.estimates_dispersion:
            terms = range(len(space.blocks))
            fits = [
                replace(upper.to_fit(terms, one), rank=rank) for one, rank in zip(parameters, points.ranks.tolist())
            ]
            dispersions = upper.family.dispersions(space.source, space.blocks, fits)
        units = upper.by_parameter(1 / upper.coordinates.spread, 1.0)
        return parameters * units, roots * units[:, None] * np.sqrt(dispersions)[:, None, None], dispersions

    def _neighbourhood(self, models: Mask) -> Neighbourhood:
        return Neighbourhood(self._reference, self._whole, self._reference.places, models)

    def _fit_alone(self, is_free: Mask, parameters: Floats) -> float:
        """Improve the parameters in place, by Newton's method, and return their deviance."""
        optimum = maximise(self._upper.objective_of(is_free), [parameters[is_free]])
        if optimum is None:
            self._space.note("failed", "some of the models")
            return np.inf
        self._space.note_state(optimum.state, "some of the models")
        parameters[is_free] = optimum.parameters
        return float(optimum.deviance)
