"""Any likelihood: Newton's method, with each step taken on the penalised quadratic."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.errors import FitError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.fit import State
from stepsel.fitting.held_out_rows import HeldOutBatches
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.newton import diagonal_sizes, maximise
from stepsel.fitting.objective import Objective, RowObjective
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block
from stepsel.linalg.design_matrix import DenseMatrix
from stepsel.linalg.solution import Solution
from stepsel.search.penalised.loss import Fold, Loss, Precision, Refit, Rows
from stepsel.search.penalised.penalised_groups import Axes
from stepsel.search.penalised.penalty import Penalty
from stepsel.sources.base import Source
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.sources.in_memory import row_source
from stepsel.tolerances import FLAT

_MOST_STEPS = 100  # at one λ
_MOST_SHORTENINGS = 40
_FEW_CELLS = 50_000  # rows x columns, up to which it costs little to converge fully
_STALE = 0.25  # the Hessian is computed anew when a step finds its curvature off by this share


class LikelihoodRows(Rows):
    def __init__(self, family: LikelihoodFamily, source: Source, blocks: Sequence[Block], *, intercept: bool) -> None:
        self.family = family
        self.source = source
        self.count = source.nobs
        self.problem = source.problem(blocks, intercept=intercept)
        self.coordinates = Coordinates.of_all(blocks, self.problem, has_constant=intercept and family.has_constant)
        self.objective = family.objective(source, self.coordinates)
        self.predictors = self.objective.likelihood.predictors
        self.extras_per_level = self.objective.likelihood.extras_per_level

    def loss(self, axes: Axes, precision: Precision) -> "LikelihoodLoss":
        return LikelihoodLoss(self, axes, precision.flat if self.count * len(axes.vectors) > _FEW_CELLS else FLAT / 100)

    def refit(self, columns: Ints) -> Refit:
        first = int(self.coordinates.has_constant)
        kept = Solution(self.problem, columns).columns
        chosen = np.append(np.arange(first), kept + first)
        optimum = maximise(self.objective.select(chosen))
        if optimum is None:
            raise FitError(
                f"No coefficients of the unpenalised terms give every row a mean that {self.family.name} allows with "
                "its link. Add an intercept, or use another link."
            )
        parameters = np.zeros(self.predictors * self.coordinates.width + len(self.extras_per_level))
        parameters[self.places(chosen, self.coordinates.width)] = optimum.parameters
        return Refit(parameters, self.predictors * len(kept), optimum.state)

    def deviances(self, parameters: Floats) -> Floats:
        return self.objective.evaluate(parameters)[0]

    def places(self, columns: Ints, width: int) -> Ints:
        """Where the parameters of some of a design's columns are among those of all, the extras included."""
        slopes = width * np.arange(self.predictors)[:, None] + columns
        return np.append(slopes, width * self.predictors + np.arange(len(self.extras_per_level)))


class LikelihoodLoss(Loss):
    """A point's free entries are the extras, the constants, and those of the unpenalised axes."""

    most_at_once = 120

    def __init__(self, rows: LikelihoodRows, axes: Axes, flat: float) -> None:
        from scipy.sparse import eye_array

        first = int(rows.coordinates.has_constant)
        self.free = len(rows.extras_per_level) + rows.predictors * (first + axes.free)
        self._rows = rows
        self.ridge_unit = rows.objective.likelihood.predictor_unit
        self._flat = flat
        self._to_columns = self._to_design = self._layout(axes.recipes)
        self._objective = rows.objective
        if len(axes.vectors) < axes.recipes.shape[1]:  # principal components of more columns than rows
            sample = rows.source.rows("Ridge regression")
            wide = rows.family.objective_of_rows(sample, rows.coordinates)
            columns = wide.design.dense()
            design = DenseMatrix(np.vstack([columns[:first], axes.recipes @ columns[first:]]))
            self._objective = RowObjective(wide.likelihood, design, sample.offset, bool(first))
            self._to_design = self._layout(eye_array(len(axes.vectors)))

    def start(self) -> tuple[Floats, State]:
        free = self._to_columns[: self.free]
        used = np.unique(free.indices)
        first = int(self._rows.coordinates.has_constant)
        forced = used[(used >= first) & (used < self._rows.coordinates.width)] - first
        parameters, _, state = self._rows.refit(forced)
        point = np.zeros(self._to_columns.shape[0])
        point[: self.free] = np.linalg.lstsq(free[:, used].toarray().T, parameters[used], rcond=None)[0]
        return point, state

    def scores(self, points: Floats) -> Floats:
        scores = self._objective.evaluate(points @ self._to_design)[1]
        return (self._to_design @ scores.T).T / self._rows.problem.total_weight

    def hessian(self, entries: Ints, point: Floats) -> Floats:
        return self._part(entries).hessian(point)

    def follow(self, entries: Ints, point: Floats, penalty: Penalty, lambdas: Floats, tolerances: Floats) -> Floats:
        newton = _Newton(self._part(entries), penalty, point, self._flat)
        points = np.empty((len(lambdas), len(point)))
        for number in range(len(lambdas)):
            with np.errstate(all="ignore"):
                if not newton.settle(lambdas[number : number + 1], tolerances[number : number + 1]):
                    return points[:number]
            points[number] = newton.target
        return points

    def parameters(self, points: Floats) -> Floats:
        return np.asarray(points @ self._to_columns)

    def _layout(self, recipes: Any) -> Any:
        """The sparse matrix that turns a point into parameters, for a design whose columns make the axes like this."""
        from scipy.sparse import coo_array, csr_array

        rows = self._rows
        recipes = coo_array(recipes)
        first = int(rows.coordinates.has_constant)
        extras = len(rows.extras_per_level)
        count = rows.predictors
        height, width = first + recipes.shape[0], first + recipes.shape[1]
        axis, column = (np.append(np.arange(first), index + first) for index in (recipes.row, recipes.col))
        mixing = rows.objective.likelihood.penalised_contrasts
        inner, outer = (index[:, None] for index in mixing.nonzero())
        values = np.append(mixing[inner, outer] * np.append(np.ones(first), recipes.data), np.ones(extras))
        entries = np.append(extras + axis * count + inner, np.arange(extras))
        places = np.append(outer * width + column, count * width + np.arange(extras))
        layout = csr_array((values, (entries, places)), shape=(extras + count * height, extras + count * width))
        layout.eliminate_zeros()
        return layout

    def _part(self, entries: Ints) -> "_Part":
        rows = self._rows
        layout = self._to_design[entries]
        width = (layout.shape[1] - len(rows.extras_per_level)) // rows.predictors
        columns = np.unique(layout.indices[layout.indices < width * rows.predictors] % max(width, 1))
        return _Part(self._objective.select(columns), layout[:, rows.places(columns, width)], rows.problem.total_weight)


class _Part:
    """The loss as a function of some entries, which reads only the columns that they use."""

    def __init__(self, objective: Objective, layout: Any, total_weight: float) -> None:
        self.likelihood = objective.likelihood
        self.floor = self.likelihood.floor / (2 * total_weight)
        self._objective = objective
        self._layout = layout.toarray() if len(layout.indptr) < 150 else layout  # a sparse product is slow to start
        self._total_weight = total_weight

    @cached_property
    def _transpose(self) -> Any:
        return self._layout.T

    def rounding(self, value: float) -> float:
        return self.likelihood.rounding(2 * self._total_weight * value) / (2 * self._total_weight)

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        (deviance,), (scores,) = self._objective.evaluate((self._transpose @ point)[None])
        return deviance / (2 * self._total_weight), self._layout @ scores / self._total_weight

    def hessian(self, point: Floats) -> Floats:
        information = self._objective.information(self._transpose @ point) / self._total_weight
        if (self.likelihood.extras or not self.likelihood.is_convex) and np.isfinite(information).all():
            information = _curving_upward(information)
        return np.ascontiguousarray(self._layout @ (self._layout @ information).T)


def _curving_upward(information: Floats) -> Floats:
    """Where the likelihood curves the wrong way, take each curvature by its size."""
    sizes = diagonal_sizes(information)
    scaled = information / sizes / sizes[:, None]
    try:
        np.linalg.cholesky(scaled + FLAT * np.eye(len(sizes)))
    except np.linalg.LinAlgError:
        values, axes = np.linalg.eigh(scaled)
        return (axes * np.abs(values)) @ axes.T * sizes * sizes[:, None]
    return information


class _Newton:
    """Keeps a quadratic that touches the loss at `_point`; `target` is its penalised minimum.

    Along a path the Hessian changes slowly, so it is carried from one λ to the next, and mended by each step (BFGS).
    """

    def __init__(self, loss: _Part, penalty: Penalty, point: Floats, flat: float) -> None:
        self._loss = loss
        self._penalty = penalty
        self._flat = flat
        self._has_limits = bool(loss.likelihood.extras or np.isfinite(loss.likelihood.limits).any())
        self._move_to(point, *loss.evaluate(point))
        self._renew_hessian()

    def settle(self, strength: Floats, tolerance: Floats) -> bool:
        """Move `target` to the minimum at one λ, and say whether it was found."""
        for count in range(_MOST_STEPS):
            if not len(self._penalty.minimise(self._hessian, self._target_scores, self.target, strength, tolerance)):
                return False
            step = self.target - self._point
            expected = self._scores - self._target_scores
            size = abs(self._value) + self._loss.floor
            if step @ expected <= self._flat * size or np.abs(expected).max() <= tolerance[0]:
                if self._has_limits and not np.isfinite(self._loss.evaluate(self.target)[0]):
                    self._move_to(self._point, self._value, self._scores)
                return True
            found = self._shorten(step, float(strength[0]))
            if found is None:
                return False
            share, value, scores = found
            point = self.target if share == 1 else self._point + share * step
            observed = self._scores - scores
            self._move_to(point, value, scores)
            if share < 1 or count >= 3 or not abs(step @ observed / (step @ expected) - 1) < _STALE:
                self._renew_hessian()
            else:
                self._hessian += observed[:, None] * (observed / (step @ observed))
                self._hessian -= expected[:, None] * (expected / (step @ expected))
        return False

    def _renew_hessian(self) -> None:
        """An extra may have its optimum at infinity, as θ does. Its steps stay below 1, and end where it is flat."""
        self._hessian = self._loss.hessian(self._point)
        extras = np.arange(self._loss.likelihood.extras)
        self._hessian[extras, extras] += np.abs(self._scores[extras]) + FLAT * abs(self._value)

    def _shorten(self, step: Floats, strength: float) -> tuple[float, float, Floats] | None:
        ceiling = self._value + strength * self._penalty.cost(self._point) + self._loss.rounding(self._value)
        for share in 0.5 ** np.arange(_MOST_SHORTENINGS):
            point = self._point + share * step
            value, scores = self._loss.evaluate(point)
            if value + strength * self._penalty.cost(point) <= ceiling:
                return share, value, scores
        return None

    def _move_to(self, point: Floats, value: float, scores: Floats) -> None:
        self._point = point
        self._value = value
        self._scores = scores
        self.target = point.copy()
        self._target_scores = scores.copy()


def split_likelihood(space: Space, folds: Folds | None) -> tuple[Rows, Iterator[Fold]]:
    """All the rows, and their folds."""
    family = space.family.as_likelihood
    if family is None:
        raise space.family.refusal("The lasso", "It needs one of stepsel's own likelihoods. Use step or best_model.")
    rows_of = partial(LikelihoodRows, family, blocks=space.blocks, intercept=space.intercept)
    if folds is None:
        return rows_of(space.source), iter(())
    source = row_source(space.source, "Holding rows out")
    sample = source.sample
    numbers = space.folds_for_choosing(folds)

    def fold(number: int) -> Fold:
        is_held_out = numbers == number
        rows = rows_of(source.with_sample(sample.take(~is_held_out)))

        def deviances(parameters: Floats) -> Floats:
            held_out = HeldOutBatches(space, is_held_out, rows.coordinates)
            return held_out.deviances(parameters, partial(rows.deviances, parameters))

        return Fold(rows, deviances, float(sample.prior_weights[is_held_out].sum()))

    return rows_of(source), map(fold, np.unique(numbers[numbers != TRAINING_ONLY]).tolist())
