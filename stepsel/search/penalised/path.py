"""Follows the penalised fit of some rows as λ falls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.newton import diagonal_sizes
from stepsel.search.penalised.loss import REPORTED, Precision, Refit, Rows
from stepsel.search.penalised.penalised_groups import Axes, Groups
from stepsel.search.penalised.penalty import Penalty
from stepsel.tolerances import (
    ALIASING,
    LASSO_LARGEST_LAMBDA,
    LASSO_NO_CURVATURE,
    LASSO_PILOT_RIDGE,
    LASSO_SMALLEST_LAMBDA,
    PERFECT,
    SAME_ARITHMETIC,
)

_LAMBDAS = 100
_LAST = 1e-4  # of the default λs, as a share of the first
_LAST_IF_WIDE = 1e-2
_LEAST_ALPHA = 1e-3  # no λ makes a ridge fit zero; as in glmnet, its path starts where this mixture's would
_WINDOW = 8  # λs that are solved on the working set before the other groups are checked, all in one product


@dataclass(frozen=True, eq=False, repr=False)
class Options:
    alpha: float = 1.0
    adaptive: bool = False
    relaxed: bool = False

    @property
    def name(self) -> str:
        kind = "lasso" if self.alpha == 1 else "elastic net" if self.alpha else "ridge regression"
        return "relaxed " * self.relaxed + "adaptive " * self.adaptive + kind


class Solver:
    """One penalty on some rows."""

    def __init__(self, rows: Rows, groups: Groups, options: Options, precision: Precision) -> None:
        self.rows = rows
        self.groups = groups
        self.options = options
        self._alpha = options.alpha
        self._precision = precision
        axes = Axes.of(rows.problem, groups)
        self.ranks = axes.ranks
        self._forced_rank = rows.predictors * int(axes.vectors[: axes.free].any(axis=1).sum())
        if not options.alpha:
            axes = axes.principal()[0]
        weights = np.sqrt(np.maximum(axes.ranks, 1))
        lengths = weights / _relative_sizes(rows, axes.without_copies(groups)) if options.adaptive else weights
        self.loss = rows.loss(axes, precision)
        sizes = axes.sizes * rows.predictors
        squares = (1 - options.alpha) * weights / self.loss.ridge_unit
        self._penalty = Penalty.after(self.loss.free, sizes, options.alpha * lengths, squares)
        self._start, self.state = self.loss.start()
        self._scores = self.loss.scores(self._start[None])[0]
        pulls = self._penalty.norms(self._scores)[self.loss.free :]
        self._pull = float((pulls / lengths).max(initial=0))

    def default_lambdas(self, *, is_wide: bool) -> Floats:
        """As glmnet's, but that a ridge path goes on until its fit is nearly the unpenalised one."""
        pull = self.loss.unit * max(self._pull, PERFECT)
        last = pull * (_LAST_IF_WIDE if is_wide else _LAST) / (self._alpha if self._alpha >= 0.1 else 1)
        return np.geomspace(pull / max(self._alpha, _LEAST_ALPHA), last, _LAMBDAS)

    def solve(self, lambdas: Floats, most_terms: float) -> Floats:
        """Return the best point at each of these falling λs, until one fails. It may stop once past `most_terms`."""
        lambdas = lambdas / self.loss.unit
        # Up to rounding, which must not let a term in at the first λ.
        empty = int(np.sum(lambdas * self._alpha >= self._pull * (1 - SAME_ARITHMETIC))) if self._alpha else 0
        points = np.tile(self._start, (len(lambdas), 1))
        rest = slice(empty, None)
        if len(self._start) > self.loss.most_at_once and self._alpha:
            found = self._screen(lambdas[rest], points[rest], most_terms)
        elif empty < len(lambdas) and len(self.ranks):
            solved = self._follow(np.arange(len(self._penalty.sizes)), self._start, lambdas[rest])
            found = len(solved)
            points[empty : empty + found] = solved
        else:
            return points
        return points[: empty + found]

    def terms(self, points: Floats) -> Mask:
        """Mark the scope's terms that are in the model at each point."""
        if not self._alpha:
            return self.groups.terms_with(np.tile(self.ranks > 0, (len(points), 1)))
        return self.groups.terms_with(self._penalty.norms(points)[:, self.loss.free :] > 0)

    def degrees_of_freedom(self, point: Floats, strength: float) -> float:
        """What the terms add to the trace of the hat matrix (Vaiter and others 2012).

        For a lasso of single columns that is their number (Zou, Hastie and Tibshirani 2007).
        """
        (used,) = ((self._penalty.norms(point) > 0) | (np.arange(len(self._penalty.sizes)) < self.loss.free)).nonzero()
        entries = self._penalty.entries(used)
        hessian = self.loss.hessian(entries, point[entries])
        total = hessian + strength / self.loss.unit * self._penalty.select(used).curvature(point[entries])
        free = slice(self.loss.free)
        penalised = _shrunken_rank(hessian, total) - _shrunken_rank(hessian[free, free], hessian[free, free])
        return self._forced_rank + penalised

    def _count(self, point: Floats) -> int:
        return int(np.count_nonzero(self._penalty.norms(point)[self.loss.free :]))

    def _tolerances(self, entries: int, lambdas: Floats) -> Floats:
        most = LASSO_LARGEST_LAMBDA * (self.loss.largest_score or self._pull)
        return self._precision.slack(entries) * np.clip(lambdas, LASSO_SMALLEST_LAMBDA * self._pull, most)

    def _follow(self, groups: Ints, point: Floats, lambdas: Floats) -> Floats:
        entries = self._penalty.entries(groups)
        tolerances = self._tolerances(len(entries), lambdas)
        return self.loss.follow(entries, point[entries], self._penalty.select(groups), lambdas, tolerances)

    def _screen(self, lambdas: Floats, points: Floats, most_terms: float) -> int:
        """Solve on a working set of groups, and accept a point only if no other group would enter there.

        A group's pull is the λ at which it would enter if its scores stayed as they are.
        """
        loss = self.loss
        penalty = self._penalty
        working = np.arange(loss.free)
        to_pull = np.append(np.zeros(loss.free), 1 / penalty.lengths[loss.free :])  # zero within the working set
        point = self._start
        pulls = penalty.norms(self._scores) * to_pull
        done = 0
        while done < len(lambdas) and not (done and self._count(points[done - 1]) > most_terms):
            window = lambdas[done : done + _WINDOW]
            (near,) = (pulls > window[-1]).nonzero()
            near = near[np.argsort(-pulls[near], kind="stable")[: max(50, len(working) // 2)]]
            working = np.append(working, near)
            to_pull[near] = 0
            solved = self._follow(working, point, window)
            if not len(solved):
                break
            window = window[: len(solved)]
            trials = points[done : done + len(solved)]
            trials[:, penalty.entries(working)] = solved
            found = penalty.norms(loss.scores(trials)) * to_pull
            (wrong,) = (found.max(axis=1) > window + self._tolerances(solved.shape[1], window)).nonzero()
            done += int(wrong[0]) if len(wrong) else len(solved)
            point = trials[wrong[0] if len(wrong) else -1]
            # The pulls are expected to fall through the next window by the share that they fell through this one.
            fall = np.divide(found[-1], found[0], out=np.ones(len(to_pull)), where=found[-1] < found[0])
            pulls = found[wrong[0]] if len(wrong) else found[-1] * fall
            if len(wrong):
                pulls = np.where(pulls > window[wrong[0]], pulls, found[-1] * np.sqrt(fall))
        return done


def _shrunken_rank(hessian: Floats, total: Floats) -> float:
    """The trace of `hessian` over `total`, to which a direction that neither has adds nothing."""
    sizes = diagonal_sizes(total)
    scale = np.outer(sizes, sizes)
    return float(np.trace(np.linalg.solve(total / scale + LASSO_NO_CURVATURE * np.eye(len(sizes)), hessian / scale)))


def _relative_sizes(rows: Rows, axes: Axes) -> Floats:
    """The size of each term in a pilot fit, over the largest's, for the adaptive lasso (Zou 2006).

    The pilot is the unpenalised fit where there are rows enough, and otherwise a ridge fit that shrinks a lone column
    as much as is best when all of them together explain half of the response.
    """
    components, turn = axes.principal()
    loss = rows.loss(components, REPORTED)
    start = loss.start()[0]
    entries = np.arange(len(start))
    count = len(components.sizes)
    penalty = Penalty.after(loss.free, components.sizes * rows.predictors, np.zeros(count), np.ones(count))
    crowding = axes.ranks.sum() / rows.count
    curvature = np.diagonal(loss.hessian(entries, start))[loss.free :].sum() / max(
        axes.ranks.sum() * rows.predictors, 1
    )
    lambdas = curvature * np.geomspace(max(crowding, 1), crowding if crowding > 0.5 else LASSO_PILOT_RIDGE, 4)
    pull = np.abs(loss.scores(start[None])).max(initial=0)
    points = loss.follow(entries, start, penalty, lambdas * [8, 4, 2, 1], np.full(4, REPORTED.slack(0) * pull))
    if not len(points):
        raise FitError("The adaptive lasso's first fit did not converge. Use adaptive=False.")
    squares = np.sum((turn.T @ points[-1, loss.free :].reshape(count, rows.predictors)) ** 2, axis=1)
    sizes = np.sqrt(np.add.reduceat(squares, np.cumsum(axes.sizes) - axes.sizes) / np.maximum(axes.ranks, 1))
    return np.maximum(sizes / (sizes.max() or 1), ALIASING)


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The fits at some λs. `failed_at` is the next one, if no fit was found there."""

    solver: Solver
    lambdas: Floats
    points: Floats
    failed_at: float | None

    @classmethod
    def of(cls, solver: Solver, lambdas: Floats, most_terms: int | None = None) -> "Path":
        points = solver.solve(lambdas, np.inf if most_terms is None else most_terms)
        if most_terms is not None:
            (beyond,) = (solver.terms(points).sum(axis=1) > most_terms + solver.groups.forced.sum()).nonzero()
            if len(beyond):
                return cls(solver, lambdas[: beyond[0]], points[: beyond[0]], None)
        return cls(solver, lambdas[: len(points)], points, lambdas[len(points)] if len(points) < len(lambdas) else None)

    @cached_property
    def terms(self) -> Mask:
        return self.solver.terms(self.points)

    @cached_property
    def parameters(self) -> Floats:
        if self.solver.options.relaxed:
            return np.array([refit.parameters for refit in self.refits])
        return self.solver.loss.parameters(self.points)

    @cached_property
    def refits(self) -> list[Refit]:
        owners = self.solver.groups.owners
        distinct = {terms.tobytes(): terms for terms in self.terms}
        found = {key: self.solver.rows.refit(np.flatnonzero(terms[owners])) for key, terms in distinct.items()}
        return [found[terms.tobytes()] for terms in self.terms]

    def degrees_of_freedom(self) -> Floats:
        """What the terms add to those of the model without any."""
        if self.solver.options.relaxed:
            return np.array([refit.rank for refit in self.refits], float)
        return np.array(list(map(self.solver.degrees_of_freedom, self.points, self.lambdas)))
