"""Scores one search of a likelihood on many resamples at once.

Every move starts as a lower bound on its deviance, and is fitted only in the lanes where it could win.

`is_safe` marks the lanes in which every fit was certified. The others stop, and must go to the ordinary scorer.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.sample import Sample
from stepsel.fitting.lane_newton import Summits, climb_together, invert_free, solve_free, suits_lanes
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.space import Space
from stepsel.linalg.design_matrix import ALL
from stepsel.linalg.sweeps import eliminate
from stepsel.scoring.curvature_bounds import greatest_fall, least_rise
from stepsel.scoring.scorer import Fits
from stepsel.tolerances import BOUND_SLACK, INFLATION_FOR_RANKING


def can_stack_likelihood(space: Space) -> bool:
    family = space.family.as_likelihood
    if family is None or family.estimates_dispersion:
        return False
    likelihood = family.likelihood_on(space.source.rows())
    return suits_lanes(likelihood) and math.isfinite(likelihood.curvature_rate)


class StackedLikelihoodScorer:
    """`counts` say how often each row occurs in each lane. Parameters are in the `coordinates` of the upper model."""

    def __init__(self, space: Space, start: Sequence[int], counts: Floats) -> None:
        family = cast(LikelihoodFamily, space.family)
        sample = space.source.rows()
        self._space = space
        self._first = int(space.intercept)
        self._lanes = np.arange(len(counts))
        self.coordinates = space.coordinates()
        self.likelihood = family.likelihood_on(sample)
        self.design = _Resampled(self.coordinates.design(sample).dense(), sample, counts)
        self._likelihoods = [family.likelihood(replace(sample, weights=row)) for row in counts * sample.prior_weights]
        self._tried: list[tuple[Ints, Ints, Summits]] = []
        self.is_safe = np.ones(len(counts), bool)

        # If the upper model has a finite, well-conditioned optimum, so has every model that the search can visit.
        everything = np.ones((len(counts), len(space.scope.terms)), bool)
        guess = np.tile(self.coordinates.from_fit(space.upper_fit), (len(counts), 1))
        self._summits, self.deviance = self._fit(self._lanes, everything, guess)
        self._least = self.deviance.copy()
        information = self._summits.information
        inflations = np.einsum("bjj,bjj->bj", invert_free(information, self._is_free(everything)), information)
        self.is_safe &= ((inflations > 0) & (inflations < INFLATION_FOR_RANKING)).all(axis=1)

        smallest = np.zeros(guess.shape)
        smallest[:, : self._first] = self.likelihood.start()[0]
        null, self.null_deviance = self._fit(self._lanes, ~everything, smallest)
        self._included = everything & space.scope.mask(start)
        if not self._included.any():
            self._summits = null
            self.deviance = self.null_deviance.copy()
        elif not self._included.all():
            guess = self._predicted(self._lanes, self._included)
            self._summits, self.deviance = self._fit(self._lanes, self._included, guess)

    @property
    def parameters(self) -> Floats:
        return self._summits.optimum

    def try_moves(self, moves: Mask) -> Fits:
        moves = moves & self.is_safe[:, None]
        widths = self._space.layout.widths
        changes = np.where(self._included, -widths, widths) * moves
        ranks = self._space.rank_of(self._included @ widths)[:, None] + np.pad(changes, ((0, 0), (0, 1)))
        deviances = np.repeat(self.deviance[:, None], len(widths) + 1, axis=1)
        if len(lanes := np.flatnonzero(moves.any(axis=1))):
            with np.errstate(all="ignore"):
                deviances[lanes, :-1] = np.where(moves[lanes], self._bounds(lanes, moves[lanes]), deviances[lanes, :-1])
        self._fits = Fits(deviances, ranks, is_bound=np.pad(moves, ((0, 0), (0, 1))))
        self._tried = []
        return self._stopping_unsafe_lanes()

    def refine(self, moves: Ints) -> Fits:
        """Fit each lane's move, if it is only a bound."""
        is_bound = cast(Mask, self._fits.is_bound)
        lanes = np.flatnonzero(is_bound[self._lanes, moves])
        terms = moves[lanes]
        included = self._included[lanes]
        included[np.arange(len(lanes)), terms] ^= True
        summits, self._fits.deviance[lanes, terms] = self._fit(lanes, included, self._predicted(lanes, included))
        is_bound[lanes, terms] = False
        self._tried.append((lanes, terms, summits))
        return self._stopping_unsafe_lanes()

    def apply(self, moves: Ints) -> None:
        for lanes, terms, summits in self._tried:
            made = np.flatnonzero((moves[lanes] == terms) & self.is_safe[lanes])
            self._summits.put(lanes[made], summits.pick(made))
            self.deviance[lanes[made]] = self._fits.deviance[lanes[made], terms[made]]
            self._included[lanes[made], terms[made]] ^= True

    def _stopping_unsafe_lanes(self) -> Fits:
        """They see only moves that add a column and gain nothing."""
        deviances, ranks = self._fits[:2]
        deviances[~self.is_safe] = 1
        ranks[~self.is_safe, :-1] = ranks[~self.is_safe, -1:] + 1
        cast(Mask, self._fits.is_bound)[~self.is_safe] = False
        return self._fits

    def _is_free(self, included: Mask) -> Mask:
        return np.pad(included[:, self._space.layout.owners], ((0, 0), (self._first, 0)), constant_values=True)

    def _predicted(self, lanes: Ints, included: Mask) -> Floats:
        """The optimum of other terms, if the deviance were as quadratic as it is at the current model."""
        here = self._summits.pick(lanes)
        right = here.gradient + _times(here.information, here.point)
        return solve_free(here.information, right, self._is_free(included))

    def _fit(self, lanes: Ints, included: Mask, guess: Floats) -> tuple[Summits, Floats]:
        summits = climb_together(self.likelihood, self.design, lanes, guess, self._is_free(included))
        no_extras = np.empty((1, 0))
        with np.errstate(all="ignore"):
            rows = zip(lanes.tolist(), self.design.predictors(summits.optimum, lanes)[:, None, None])
            deviances = np.array([self._likelihoods[lane].evaluate(row, no_extras, ALL)[0][0] for lane, row in rows])
        self.is_safe[lanes] &= summits.is_certified & np.isfinite(deviances)
        return summits, deviances

    def _bounds(self, lanes: Ints, moves: Mask) -> Floats:
        """For each term, a deviance that the model cannot beat once it has left or entered."""
        here = self._summits.pick(lanes)
        included = self._included[lanes]
        is_free = self._is_free(included)
        unit = np.einsum("bjj->b", here.information)[:, None]
        covariance = invert_free(here.information, is_free)
        current = self.deviance[lanes, None]
        left = np.maximum(here.fall[:, None], 0)  # the squared length of the gradient within the model
        bounds = np.zeros(moves.shape)
        if (moves & included).any():
            distance = np.sqrt(unit * self._by_term(covariance * unit[:, :, None], here.point))
            rise = least_rise(distance, np.sqrt(left), self._rate(lanes, covariance))
            bounds = np.where(included, current + rise, bounds)
        if (moves & ~included).any():
            unexplained = here.information - here.information @ covariance @ here.information
            gradient = here.gradient - _times(here.information, here.step)
            pull = np.sqrt(left + self._by_term(unexplained / unit[:, :, None], gradient) / unit)
            fall = greatest_fall(
                pull, self._rate(lanes, invert_free(here.information, self._is_free(included | moves)))
            )
            bounds = np.where(included, bounds, np.fmax(current - fall, self._least[lanes, None]))
        return bounds - BOUND_SLACK * (current + self.likelihood.floor)

    def _by_term(self, matrices: Floats, vectors: Floats) -> Floats:
        """b' A^-1 b over each term's own columns; NaN, which bounds nothing, where A is too near singular to say."""
        forms = np.zeros((len(vectors), len(self._space.layout.widths)))
        for terms, own in self._space.layout.groups:
            columns = own + self._first
            pivots, found = eliminate(matrices[:, columns[:, :, None], columns[:, None]], vectors[:, columns])
            forms[:, terms] = np.where((pivots > INFLATION_FOR_RANKING**-2).all(axis=2), found, np.nan)
        return forms

    def _rate(self, lanes: Ints, covariance: Floats) -> Floats:
        return self.likelihood.curvature_rate * self.design.reach(covariance, lanes)[:, None]


class _Resampled:
    """One set of columns, and how often each lane has each row."""

    def __init__(self, columns: Floats, sample: Sample, counts: Floats) -> None:
        self.columns = columns
        self._offset = sample.offset
        self._counts = counts
        self._pairs = np.triu_indices(len(columns))
        self._products = columns[self._pairs[0]] * columns[self._pairs[1]]
        self._places = np.zeros((len(columns),) * 2, int)
        self._places[self._pairs] = self._places[self._pairs[::-1]] = np.arange(len(self._products))

    def predictors(self, parameters: Floats, lanes: Ints) -> Floats:
        predictors = parameters @ self.columns
        return predictors if self._offset is None else predictors + self._offset

    def derivatives(self, scores: Floats, curvatures: Floats, lanes: Ints) -> tuple[Floats, Floats]:
        counts = self._counts[lanes]
        return (scores * counts) @ self.columns.T, ((curvatures * counts) @ self._products.T)[:, self._places]

    def reach(self, covariance: Floats, lanes: Ints) -> Floats:
        """The largest standard error of a predictor, among each lane's own rows."""
        first, second = self._pairs
        variances = (covariance[:, first, second] * np.where(first == second, 1, 2)) @ self._products
        return np.sqrt(np.max(variances * (self._counts[lanes] > 0), axis=1))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]
