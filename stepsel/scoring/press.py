"""PRESS for all candidates at once, by updating each row's residual and leverage."""

from dataclasses import replace

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.design.sample import Sample
from stepsel.linalg.reduction import keep_rows
from stepsel.linalg.solution import Solution
from stepsel.scoring.scorer import Fits, Space
from stepsel.scoring.updating import UpdatingScorer
from stepsel.sources.rows import reduce_sample

FULL_LEVERAGE = 1e-10  # how close to 1
_CELLS = 65_536  # candidates x rows handled at a time, to stay in cache


def press_of(residuals: Floats, leverages: Floats) -> Floats:
    """Sum the squared leave-one-out errors along the last axis; infinite if a row has leverage 1."""
    return _press(residuals.copy(), 1 - leverages)


def _press(residuals: Floats, slack: Floats) -> Floats:
    """Overwrites the residuals."""
    is_defined = slack.min(axis=-1) > FULL_LEVERAGE
    with np.errstate(all="ignore"):
        errors = np.divide(residuals, slack, out=residuals)
        return np.where(is_defined, (errors[..., None, :] @ errors[..., None])[..., 0, 0], np.inf)


def rows_and_leverages(space: Space) -> tuple[Floats, Floats]:
    """Return the columns and the response in standard form, row by row, and the leverages of the intercept alone."""
    problem, sample = space.problem, without_copies(space.source.rows("PRESS"))
    rows = problem.express(reduce_sample(sample, space.blocks, keep_rows))
    return rows, sample.prior_weights * (space.intercept / problem.total_weight)


def without_copies(sample: Sample) -> Sample:
    """Merge a resample's copies of a row into one heavier row, so that they are left out together."""
    if (np.diff(sample.positions) > 0).all():
        return sample
    _, first, counts = np.unique(sample.positions, return_index=True, return_counts=True)
    distinct = sample.take(first)
    return replace(distinct, weights=distinct.prior_weights * counts)


class PressScorer:
    """With `best_only`, a move that provably is not the best may get a lower bound in place of its PRESS."""

    def __init__(self, space: Space, inner: UpdatingScorer, *, best_only: bool = False) -> None:
        self._inner, self._problem = inner, inner.problem
        self._rows, self._base = rows_and_leverages(space)
        # A small problem is not worth screening, and in a wide one the search may bar the best move.
        self._screens = best_only and self._rows.size > _CELLS and len(self._rows) < len(self._base)
        self._best_move: tuple[int, Floats] | None = None
        self._slack = self._by_row(inner.solve_after(None))[1]

    def try_moves(self, moves: Mask) -> Fits:
        problem, inner = self._problem, self._inner
        fits = inner.try_moves(moves)
        active = self._rows[inner.basis.active]
        residuals = self._rows[-1] - inner.basis.slopes @ active
        loss = np.full(len(fits.rank), _press(residuals.copy(), self._slack))
        pending, self._best_move = moves & (fits.rank[:-1] != fits.rank[-1]), None
        if not (self._screens and np.isfinite(loss[-1]) and pending.any()):
            self._evaluate(pending, fits, residuals, active, loss)
        else:
            bounds, best = self._lower_bounds(fits, residuals, loss[-1]), loss[-1]
            loss[:-1][pending] = bounds[pending]
            # First those near the lowest bound; then, rarely, any that the best of them does not rule out.
            cutoff = min(best, 0.9 * bounds[pending].min() + 0.1 * best + 5 * best / len(residuals))
            while (now := pending & (bounds <= cutoff * (1 + 1e-9))).any():
                self._evaluate(now, fits, residuals, active, loss)
                pending, best = pending & ~now, min(best, loss[:-1][now].min())
                cutoff = best
        is_perfect = (fits.deviance <= problem.perfect * problem.unit) & np.isfinite(loss)
        return fits._replace(loss=np.where(is_perfect, fits.deviance, loss * problem.unit))

    def apply(self, move: int) -> None:
        self._inner.apply(move)
        if self._best_move is not None and self._best_move[0] == move:
            self._slack = self._best_move[1]
        else:
            self._slack = self._by_row(self._inner.solve_after(None))[1]
        self._best_move = None

    def _evaluate(self, moves: Mask, fits: Fits, residuals: Floats, active: Floats, loss: Floats) -> None:
        turns, irregular = self._inner.turns(moves, fits, most=max(8, _CELLS // len(residuals)))
        for terms, turn in turns:
            directions = turn.directions(active, self._rows)
            if directions.shape[1] == 1:
                moved, change = directions[:, 0] * turn.loadings, np.square(directions[:, 0], out=directions[:, 0])
            else:
                moved = (turn.loadings[:, None] @ directions)[:, 0]
                change = np.square(directions, out=directions).sum(axis=1)
            slack = (np.subtract if turn.sign > 0 else np.add)(self._slack, change, out=change)
            loss[terms] = values = _press(np.subtract(residuals, moved, out=moved), slack)
            best = values.argmin()
            if self._screens and (self._best_move is None or values[best] < loss[self._best_move[0]]):
                self._best_move = terms[best], slack[best].copy()
        for term in irregular:
            loss[term] = _press(*self._by_row(self._inner.solve_after(term)))

    def _lower_bounds(self, fits: Fits, residuals: Floats, press: float) -> Floats:
        """PRESS is at least the RSS. After an addition it is also at least the new residuals at the old leverages.

        With w = 1/(1 - h)², that is the sum of w (e - d)², where the change d has d'd = d'e = the fall in RSS, and the
        Cauchy-Schwarz inequality bounds the part of w that varies.
        """
        rss = fits.deviance / self._problem.unit
        weights, fall = self._slack**-2, np.maximum(rss[-1] - rss[:-1], 0)
        typical = weights.mean()
        varying = np.linalg.norm((weights - typical) * residuals)
        after_adding = press - (2 * typical - weights.min()) * fall - 2 * varying * np.sqrt(fall)
        return np.where(self._inner.included, rss[:-1], np.maximum(after_adding, rss[:-1]))

    def _by_row(self, solution: Solution) -> tuple[Floats, Floats]:
        """The residuals, and 1 less the leverages."""
        columns = self._rows[solution.columns]
        whitened = solution.inverse.T @ columns
        slack = 1 - self._base - np.einsum("ij,ij->j", whitened, whitened)
        return self._rows[-1] - solution.standard_slopes @ columns, slack
