"""The models one move from a fitted one, seen through a single information matrix.

That matrix gives each move a start and an inverse curvature, so that a quasi-Newton iteration on all moves at once
needs only gradients. This only proposes: a fit stands if its own gradient and curvature certify it, and otherwise goes
to Newton's method. Where curvature changes at a bounded rate, the matrix also bounds a move's deviance without a fit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.newton import inverse_root
from stepsel.fitting.quasi_newton import approach
from stepsel.scoring.curvature_bounds import greatest_fall, least_rise
from stepsel.scoring.upper_model import Point, UpperModel
from stepsel.tolerances import FLAT, INFLATION_FOR_UPDATES, LEAST_CURVATURE

_USUAL_CURVATURE = 0.02
_STALE = 0.8  # an information matrix serves until a model may have only this share of it


class Reference:
    """The information at some parameters of the upper model, on those of them that are marked in `places`.

    A step of length d in its metric changes the information by a factor of at most exp(`rate` · d). A finite rate costs
    a pass over the rows, and is sought only if it `may_bound`.
    """

    def __init__(self, upper: UpperModel, places: Mask, parameters: Floats, *, may_bound: bool = False) -> None:
        self.places = places
        self.objective = upper.objective_of(places)
        self.parameters = parameters[places]
        self.information = self.objective.information(self.parameters)
        self.rate = upper.likelihood.curvature_rate if may_bound and not upper.likelihood.extras else math.inf
        if self.rate < math.inf:
            covariance = _inverse(self.information)
            self.rate *= math.inf if covariance is None else self.objective.reach(covariance)

    def serves(self, places: Mask, parameters: Floats) -> bool:
        """Whether it will do in place of a new one with these arguments."""
        return bool(self.places[places].all() and self.kept_curvature(parameters[self.places]) > _STALE)

    def kept_curvature(self, parameters: Floats) -> Floats:
        """A share of this information that each model of a batch is sure to have."""
        if self.rate == math.inf:
            return np.zeros(parameters.shape[:-1])
        steps = parameters - self.parameters
        return np.exp(-self.rate * np.sqrt(np.abs(np.sum(steps @ self.information * steps, axis=-1))))

    def lift(self, parameters: Floats) -> Floats:
        """Put a batch back among all the upper model's parameters."""
        lifted = np.zeros((len(parameters), len(self.places)))
        lifted[:, self.places] = parameters
        return lifted


class Proposals(NamedTuple):
    """For each move, the best parameters found and their deviance."""

    parameters: Floats
    deviances: Floats
    is_certified: Mask


class Neighbourhood:
    """The moves from a fit whose parameters are `is_free` to `models`, each of which only frees or only fixes some.

    A move's inverse information is the fit's, plus or minus the outer products of its directions.
    """

    def __init__(self, reference: Reference, centre: Point, is_free: Mask, models: Mask) -> None:
        self.models = models
        self.reference = reference
        self._centre = centre
        self._was_free = is_free
        self._parameters = centre.parameters[reference.places]
        self._is_free = models[:, reference.places]
        self._tolerance = FLAT * (abs(centre.deviance) + reference.objective.likelihood.floor)
        count, size = self._is_free.shape
        is_free = is_free[reference.places]
        gains = self._is_free.sum(axis=1) - is_free.sum()
        self.widths = np.abs(gains)
        self.is_removal = gains < 0
        self.statistics = np.zeros(count)  # Wald's for a removal, and Rao's for an addition
        self._directions = np.zeros((count, self.widths.max(), size))
        self._starts = np.tile(self._parameters, (count, 1))
        self._covariance = np.zeros((size, size))
        covariance = _inverse(reference.information[np.ix_(is_free, is_free)])
        self.is_usable = np.full(count, covariance is not None)
        if covariance is None:
            return
        self._covariance[np.ix_(is_free, is_free)] = covariance
        score = reference.objective.evaluate(self._parameters[None])[1][0] if gains.max() > 0 else np.zeros(size)
        for gain in set(gains.tolist()):
            (moves,) = (gains == gain).nonzero()
            changed = (self._is_free[moves] != is_free).nonzero()[1]
            self._describe(moves, changed.reshape(len(moves), -1), score)

    def towards(self, models: Mask) -> "Neighbourhood":
        """Other moves from the same fit."""
        return Neighbourhood(self.reference, self._centre, self._was_free, models)

    def after(self, move: int, models: Mask) -> "Neighbourhood":
        """Moves from where the quadratic model puts this one. That is no fit, so its bounds are only guesses."""
        centre = Point(self.reference.lift(self._starts[[move]])[0], self.estimates[move])
        return Neighbourhood(self.reference, centre, self.models[move], models)

    @property
    def estimates(self) -> Floats:
        """The deviances that the quadratic model predicts."""
        return self._centre.deviance + np.where(self.is_removal, self.statistics, -self.statistics)

    def lower_bounds(self) -> Floats:
        """Bound each move's deviance from below; by minus infinity where the curvature may change too fast."""
        rate = self.reference.rate
        if rate == math.inf:
            return np.full(len(self.models), -np.inf)
        kept = self.reference.kept_curvature(self._parameters)
        left = math.sqrt(self._tolerance)  # the length of what is left of the fit's own gradient
        lengths = np.sqrt(self.statistics)
        rises = np.where(
            self.is_removal, least_rise(lengths, left, rate, kept), -greatest_fall(lengths + left, rate, kept)
        )
        return np.where(self.is_usable, self._centre.deviance + rises - 4 * self._tolerance, -np.inf)

    def solve(self, moves: Ints) -> Proposals:
        """Fit these moves all at once."""
        starts = self.reference.lift(self._starts[moves])
        found = Proposals(starts, np.full(len(moves), np.inf), np.zeros(len(moves), bool))
        if (is_usable := self.is_usable[moves]).any():
            for part, values in zip(found, self._solve_usable(moves[is_usable])):
                part[is_usable] = values
        return found

    def _solve_usable(self, moves: Ints) -> Proposals:
        reference = self.reference
        tolerance = self._tolerance

        def enough(parameters: Floats) -> Floats:
            return tolerance * np.maximum(reference.kept_curvature(parameters), _USUAL_CURVATURE)

        end = approach(reference.objective, self._starts[moves], self._inverse_informations(moves), enough)
        is_near = np.isfinite(end.deviances) & (end.decrements <= tolerance)
        needed = np.maximum(end.decrements / tolerance, LEAST_CURVATURE)
        with np.errstate(all="ignore"):
            kept = reference.kept_curvature(end.parameters)
            if (is_doubtful := is_near & (kept < needed)).any():
                kept[is_doubtful] = reference.objective.least_curvature(
                    end.parameters[is_doubtful], reference.parameters
                )
            if extras := reference.objective.likelihood.extras:  # their own curvature fades as they run to a limit
                kept *= np.exp(-2 * np.abs(end.parameters - reference.parameters)[:, -extras:].max(axis=1))
        is_certified = is_near & (kept >= needed)
        polish = is_certified & (np.abs(end.falls) <= tolerance)
        end.parameters[polish] += end.steps[polish]
        end.deviances[polish] -= end.falls[polish]
        return Proposals(reference.lift(end.parameters), end.deviances, is_certified)

    def _describe(self, moves: Ints, places: Ints, score: Floats) -> None:
        """Work out the directions of moves that all free, or all fix, the parameters in their rows of `places`."""
        information = self.reference.information
        covariance = self._covariance
        is_removal = self.is_removal[moves[0]]
        if is_removal:
            vectors = covariance[places]
            inner = covariance[places[:, :, None], places[:, None]]
            pull = -self._parameters[places]
        else:
            vectors = -information[places] @ covariance
            vectors[np.arange(len(moves))[:, None], np.arange(places.shape[1]), places] += 1
            inner = vectors @ information[places].swapaxes(1, 2)
            pull = vectors @ score
        values, axes = np.linalg.eigh(inner)
        alone = np.diagonal(covariance if is_removal else information)[places].max(axis=1)
        self.is_usable[moves] = values[:, 0] > np.abs(alone) / INFLATION_FOR_UPDATES
        whitening = axes.swapaxes(1, 2) / np.sqrt(np.where(values > 0, values, 1))[:, :, None]
        loadings = (whitening @ pull[:, :, None])[:, :, 0]
        directions = whitening @ vectors
        self._directions[moves, : places.shape[1]] = directions
        self.statistics[moves] = np.sum(loadings**2, axis=1)
        self._starts[moves] = (self._parameters + (loadings[:, None] @ directions)[:, 0]) * self._is_free[moves]

    def _inverse_informations(self, moves: Ints) -> Callable[[Floats], Floats]:
        """The function that multiplies each of these moves' scores by its own."""
        directions = self._directions[moves]
        signs = np.where(self.is_removal[moves, None], -1, 1)
        is_free = self._is_free[moves]

        def multiply(scores: Floats) -> Floats:
            own = ((directions @ scores[:, :, None]).swapaxes(1, 2) @ directions)[:, 0]
            return (scores @ self._covariance + signs * own) * is_free

        return multiply


def _inverse(information: Floats) -> Floats | None:
    """None if it is not positive definite, or too ill-conditioned to serve other models."""
    if not np.isfinite(information).all():
        return None
    root, is_minimum = inverse_root(information)
    covariance = root @ root.T
    is_tame = (np.diagonal(covariance) * np.diagonal(information)).max(initial=0) < INFLATION_FOR_UPDATES
    return covariance if is_minimum and is_tame and (np.diagonal(information) > 0).all() else None
