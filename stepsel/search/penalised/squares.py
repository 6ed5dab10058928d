"""Least squares, for which a path needs only cross-products and no fold needs its rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.fit import State
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import Reduction
from stepsel.linalg.solution import Solution
from stepsel.search.penalised.loss import Fold, Loss, Precision, Refit, Rows
from stepsel.search.penalised.penalised_groups import Axes
from stepsel.search.penalised.penalty import Penalty
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.tolerances import INFLATION_FOR_RANKING, LARGEST_SQUARES, SMALLEST_SQUARES

_PIECE = 64  # vectors


class SquaresRows(Rows):
    def __init__(self, problem: Problem, blocks: Sequence[Block], count: int) -> None:
        self.count = count
        self.problem = problem
        self.coordinates = Coordinates.of_all(blocks, problem, has_constant=problem.intercept)
        self.extras_per_level = np.empty(0)
        self.spread = float(problem.scale[-1] / np.sqrt(problem.total_weight))

    def loss(self, axes: Axes, precision: Precision) -> "SquaresLoss":
        return SquaresLoss(self, axes)

    def refit(self, columns: Ints) -> Refit:
        solution = Solution(self.problem, columns)
        slopes = np.zeros((1, len(self.problem.vectors) - 1))
        slopes[0, solution.columns] = solution.standard_slopes
        return Refit(self.parameters(slopes)[0], len(solution.columns), State.CONVERGED)

    def deviances(self, parameters: Floats) -> Floats:
        return self.squared_errors(self.problem.vectors, parameters)

    def squared_errors(self, vectors: Floats, parameters: Floats) -> Floats:
        """On any rows, given as the problem's vectors are."""
        slopes = parameters[:, int(self.problem.intercept) :]
        (used,) = np.nonzero(slopes.any(axis=0))
        errors = slopes.take(used, axis=1) / self.spread @ vectors[used]
        errors -= vectors[-1]
        return np.einsum("ij,ij->i", errors, errors) * self.problem.unit

    def parameters(self, standard_slopes: Floats) -> Floats:
        first = int(self.problem.intercept)
        parameters = np.empty((len(standard_slopes), self.coordinates.width))
        parameters[:, :first] = self.problem.shift[-1] + self.problem.rest[-1]
        np.multiply(standard_slopes, self.spread, out=parameters[:, first:])
        return parameters


class SquaresLoss(Loss):
    """The response is scaled to a mean square of 1. As in glmnet, that divides the ridge penalty by its spread."""

    largest_score = 1.0
    most_at_once = 400

    def __init__(self, rows: SquaresRows, axes: Axes) -> None:
        self.free = axes.free
        self.unit = rows.spread
        self._rows = rows
        self._axes = axes
        self._response = rows.problem.response
        self._at_zero = axes.vectors @ self._response
        # The vectors and the cross-products of the entries that have been followed so far, with room for more.
        self._entries = np.empty(0, int)
        self._vectors = np.empty((0, len(self._response)))
        self._cross = np.empty((0, 0))

    def start(self) -> tuple[Floats, State]:
        return np.where(np.arange(len(self._at_zero)) < self.free, self._at_zero, 0), State.CONVERGED

    def scores(self, points: Floats) -> Floats:
        if not len(self._entries):
            return (self._response - points[:, : self.free] @ self._axes.vectors[: self.free]) @ self._axes.vectors.T
        residuals = self._response - points[:, self._entries] @ self._vectors[: len(self._entries)]
        scores = self._rough_vectors @ residuals.T.astype(np.float32)
        return scores.reshape(-1, len(points))[: len(self._at_zero)].T.astype(float, order="C")

    @cached_property
    def _rough_vectors(self) -> Floats:
        """For screening, which is bound by memory: in single precision, and in a stack of pieces that fit the cache."""
        count, length = self._axes.vectors.shape
        stack = np.zeros((-(-count // _PIECE), _PIECE, length), np.float32)
        stack.reshape(-1, length)[:count] = self._axes.vectors
        return stack

    def hessian(self, entries: Ints, point: Floats) -> Floats:
        vectors = self._axes.vectors[entries]
        return vectors @ vectors.T

    def follow(self, entries: Ints, point: Floats, penalty: Penalty, lambdas: Floats, tolerances: Floats) -> Floats:
        self._extend(entries)
        scores = self._at_zero[entries] - self._cross[: len(entries), : len(entries)] @ point
        return penalty.minimise(self._cross, scores, point, lambdas, tolerances)

    def parameters(self, points: Floats) -> Floats:
        return self._rows.parameters(points @ self._axes.recipes)

    def _extend(self, entries: Ints) -> None:
        old, new = len(self._entries), len(entries)
        if new > len(self._cross):
            room = min(max(2 * new, 1000), len(self._at_zero))
            vectors = np.empty((room, len(self._response)))
            cross = np.empty((room, room))
            vectors[:old] = self._vectors[:old]
            cross[:old, :old] = self._cross[:old, :old]
            self._vectors = vectors
            self._cross = cross
        self._entries = entries
        self._vectors[old:new] = self._axes.vectors[entries[old:]]
        self._cross[old:new, :new] = self._vectors[old:new] @ self._vectors[:new].T
        self._cross[:old, old:new] = self._cross[old:new, :old].T


def split_squares(space: Space, folds: Folds | None) -> tuple[Rows, Iterator[Fold]]:
    """All the rows, and their folds. One pass reduces each fold, and every problem is put together from those parts."""
    if folds is None:
        return SquaresRows(space.problem, space.blocks, space.nobs), iter(())
    parts = space.source.reduce_by_fold(space.blocks, folds)
    shift = next(iter(parts.values())).shift
    factors = {number: part.factor if part.shift is shift else part.shifted(shift) for number, part in parts.items()}
    weights = {number: float(factor[0] @ factor[0]) for number, factor in factors.items()}
    crosses = _CrossProducts(factors)

    def without(number: int | None) -> SquaresRows:
        problem = Problem.standardize(Reduction(crosses.factor_without(number), shift), intercept=space.intercept)
        share = 1 - (0 if number is None else weights[number] / sum(weights.values()))
        return SquaresRows(problem, space.blocks, round(share * space.nobs))

    def fold(number: int) -> Fold:
        rows = without(number)
        return Fold(rows, partial(rows.squared_errors, rows.problem.express(parts[number])), weights[number])

    return without(None), (fold(number) for number in parts if number != TRAINING_ONLY)


class _CrossProducts:
    """Takes a fold from the total cross-product and factorises the rest, unless either step loses too many digits."""

    def __init__(self, factors: dict[int, Floats]) -> None:
        self._factors = factors
        self._kept: dict[int, Floats] = {}  # those that take no more memory than their factors
        self._total = None
        size = len(next(iter(factors.values())))
        if sum(factor.shape[1] for factor in factors.values()) > 2 * size:
            with np.errstate(all="ignore"):
                self._kept = {number: own @ own.T for number, own in factors.items() if own.shape[1] >= size}
                total = np.asarray(sum(map(self._own, factors)))
            if np.all((total.diagonal() > SMALLEST_SQUARES) & (total.diagonal() < LARGEST_SQUARES)):
                self._total = total

    def factor_without(self, fold: int | None) -> Floats:
        if (total := self._total) is not None:
            with suppress(np.linalg.LinAlgError):
                factor = np.linalg.cholesky(total if fold is None else total - self._own(fold))
                if np.all(factor.diagonal() ** 2 * INFLATION_FOR_RANKING > total.diagonal()):
                    return factor
        return np.hstack([factor for number, factor in self._factors.items() if number != fold])

    def _own(self, fold: int) -> Floats:
        return self._kept[fold] if fold in self._kept else self._factors[fold] @ self._factors[fold].T
