"""The default scorer for GLMs: the deviances of full refits, by one quasi-Newton iteration for all candidates.

One Fisher scoring step at the current fit is a linear problem, so updating it gives every candidate a starting point
and an inverse Hessian. L-BFGS then needs only gradients, which are matrix products shared by the candidates. Whatever
does not converge quickly (separation, above all) is refitted from scratch.
"""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.fitting.fit import Fit
from stepsel.fitting.glm import Glm
from stepsel.linalg.basis import Turn
from stepsel.scoring.quasi_newton import Objective, minimise
from stepsel.scoring.scorer import Fits, Layout, Space
from stepsel.scoring.updating import UpdatingScorer

_BATCH = 64


def glm_fits(space: Space, deviance: Floats, rank: Ints, misfit: float, dispersion: float, scale: float) -> Fits:
    """Apply R's rule for tables: a move's AIC is the current model's, moved by the scaled change in deviance."""
    deviance = np.maximum(deviance, space.perfect) if space.perfect else deviance
    with np.errstate(all="ignore"):
        if space.method.is_gaussian and not scale:
            return Fits(deviance, rank, misfit + space.nobs * np.log(deviance / deviance[-1]))
        return Fits(deviance, rank, misfit + (deviance - deviance[-1]) / (scale or max(dispersion, space.perfect)))


class GlmScorer:
    """With `held_out` rows, `loss` is the deviance on them."""

    def __init__(self, space: Space, start: Sequence[int], *, scale: float = 0, held_out: Sample | None = None) -> None:
        assert isinstance(space.method, Glm)
        self._space, self._method, self._scale = space, space.method, scale
        self._sample = space.source.rows("A GLM")
        self._matrix = self._sample.matrix(space.blocks)
        self._held_out = held_out
        self._held_out_matrix = None if held_out is None else held_out.matrix(space.blocks)
        self._objective = Objective(self._method.family, self._sample)
        # Rank does not depend on the working weights, so a linear scorer follows it.
        self.ranks = UpdatingScorer(space.problem, space.layout, space.scope, start)
        self._starts: dict[int, tuple[Floats, Ints, Floats]] = {}
        self._fit = self._refit(start, None)
        self._note(self._fit, "the starting model", None)

    def try_moves(self, moves: Mask) -> Fits:
        fit, rank = self._fit, self.ranks.try_moves(moves).rank
        deviance = np.full(len(rank), fit.deviance)
        loss = np.full(len(rank), self._loss_of(fit, self.ranks.model))
        pending = moves & (rank[:-1] != rank[-1]) if self._held_out is None else moves.copy()
        self._starts = {}
        if pending.any() and fit.converged and not fit.separated and fit.deviance > self._space.perfect:
            self._solve_together(pending, rank, deviance, loss)
        for term in np.flatnonzero(pending).tolist():
            model, label = self._space.scope.after(self.ranks.model, term), self._space.scope.label(term)
            try:
                candidate = self._refit(model, None)
            except FitError:
                deviance[term] = loss[term] = np.inf
                self._space.note("failed", label)
            else:
                deviance[term], loss[term] = candidate.deviance, self._loss_of(candidate, model)
                self._note(candidate, label, fit)
        fits = glm_fits(self._space, deviance, rank, fit.misfit, fit.dispersion, self._scale)
        return fits._replace(loss=None if self._held_out is None else loss)

    def apply(self, move: int) -> None:
        start = None
        if move in self._starts:
            level, columns, slopes = self._starts[move]
            start = level + slopes @ self._matrix[columns] + (0 if self._sample.offset is None else self._sample.offset)
        self.ranks.apply(move)
        self._starts = {}
        self._fit = self._refit(self.ranks.model, start)

    def _solve_together(self, pending: Mask, rank: Ints, deviance: Floats, loss: Floats) -> None:
        """Fill in the candidates that converge, and clear them from `pending`."""
        space, predictor = self._space, self._fit.predictor
        assert predictor is not None
        needed = pending | self.ranks.included
        columns = space.layout.columns(np.flatnonzero(needed).tolist())
        matrix = self._matrix if needed.all() else self._matrix[columns]
        mean = self._method.family.mean(predictor)
        problem, _ = self._method.working_problem(self._sample, matrix, predictor, mean, intercept=space.intercept)
        linear = UpdatingScorer(problem, Layout(space.layout.widths * needed), space.scope, self.ranks.model)
        linear_fits = linear.try_moves(pending)
        basis = linear.basis
        centre, scale = (problem.shift + problem.rest)[:-1], problem.scale[:-1]
        unit = problem.total_weight**-0.5 if space.intercept else 0.0
        standard = (matrix - centre[:, None]) / scale[:, None]
        shared = np.vstack([np.full(len(predictor), unit), standard[basis.active]])
        level = (problem.shift[-1] + problem.rest[-1]) / unit if space.intercept else 0.0
        current = np.append(level, basis.slopes * problem.scale[-1])
        inverse = np.eye(len(current))
        inverse[1:, 1:] = basis.dual @ basis.dual.T
        turns, _ = linear.turns(pending & ((linear_fits.rank == rank) & (rank > 0))[:-1], linear_fits, most=_BATCH)
        for terms, turn in turns:
            directions = _coefficients(turn)
            start = np.einsum("td,tdk->tk", turn.loadings * problem.scale[-1], directions)
            start[:, : len(current)] += current
            own = standard[turn.own] if turn.sign > 0 else None
            solved, minima = minimise(self._objective, shared, own, start, inverse, directions, turn.sign)
            for term, theta, minimum, extra in zip(terms.tolist(), solved, minima, turn.own):
                if np.isfinite(minimum):
                    used = np.append(basis.active, extra) if turn.sign > 0 else basis.active
                    slopes = theta[1:] / scale[used]
                    self._starts[term] = (theta[0] * unit - slopes @ centre[used], columns[used], slopes)
                    deviance[term], loss[term], pending[term] = minimum, self._loss_at(*self._starts[term]), False

    def _refit(self, model: Sequence[int], start: Floats | None) -> Fit:
        matrix = self._matrix[self._space.layout.columns(model)]
        return self._method.fit_matrix(self._sample, matrix, intercept=self._space.intercept, start=start)

    def _loss_of(self, fit: Fit, model: Sequence[int]) -> float:
        if self._held_out is None or self._held_out_matrix is None:
            return np.nan
        predictor = fit.solution.predict(self._held_out_matrix[self._space.layout.columns(model)])
        return float(self._method.deviance(self._held_out, predictor))

    def _loss_at(self, level: Floats, columns: Ints, slopes: Floats) -> float:
        if self._held_out is None or self._held_out_matrix is None:
            return np.nan
        return float(self._method.deviance(self._held_out, level + slopes @ self._held_out_matrix[columns]))

    def _note(self, fit: Fit, subject: str, current: Fit | None) -> None:
        if fit.separated and not (current and current.separated):
            self._space.note("separated", subject)
        elif not (fit.converged or fit.separated):
            self._space.note("unconverged", subject)


def _coefficients(turn: Turn) -> Floats:
    """The directions' coefficients on the constant, the active columns and the entering ones."""
    parts = [np.zeros((*turn.loadings.shape, 1)), turn.on_active]
    return np.concatenate(parts if turn.on_own is None else [*parts, turn.on_own], axis=2)
