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

_FULL_LEVERAGE = 1e-10  # how close to 1
_CELLS = 65_536  # candidates x rows handled at a time, to stay in cache


def press_of(residuals: Floats, leverages: Floats) -> Floats:
    """Sum the squared leave-one-out errors along the last axis; infinite if a row has leverage 1."""
    slack = 1 - leverages
    is_defined = slack.min(axis=-1) > _FULL_LEVERAGE
    with np.errstate(all="ignore"):
        errors = np.divide(residuals, slack, out=slack)
        return np.where(is_defined, np.einsum("...i,...i->...", errors, errors), np.inf)


def without_copies(sample: Sample) -> Sample:
    """Merge a resample's copies of a row into one heavier row, so that they are left out together."""
    if (np.diff(sample.positions) > 0).all():
        return sample
    _, first, counts = np.unique(sample.positions, return_index=True, return_counts=True)
    distinct = sample.take(first)
    return replace(distinct, weights=distinct.prior_weights * counts)


class PressScorer:
    def __init__(self, space: Space, inner: UpdatingScorer) -> None:
        self._inner, self._problem = inner, inner.problem
        sample = without_copies(space.source.rows("PRESS"))
        self._rows = self._problem.express(reduce_sample(sample, space.blocks, keep_rows))
        self._base = sample.prior_weights * (space.intercept / self._problem.total_weight)

    def try_moves(self, moves: Mask) -> Fits:
        inner = self._inner
        fits = inner.try_moves(moves)
        residuals, leverages = self._by_row(inner.solve_after(None))
        loss = np.full(len(fits.rank), press_of(residuals, leverages))
        active = self._rows[inner.basis.active]
        turns, irregular = inner.turns(moves, fits, most=max(8, _CELLS // len(residuals)))
        for terms, turn in turns:
            directions = turn.directions(active, self._rows)
            moved = residuals - np.einsum("td,tdn->tn", turn.loadings, directions)
            change = np.einsum("tdn,tdn->tn", directions, directions)
            loss[terms] = press_of(moved, leverages + change if turn.sign > 0 else leverages - change)
        for term in irregular:
            if fits.rank[term] != fits.rank[-1]:
                loss[term] = press_of(*self._by_row(inner.solve_after(term)))
        is_perfect = (fits.deviance <= self._problem.perfect * self._problem.unit) & np.isfinite(loss)
        return fits._replace(loss=np.where(is_perfect, fits.deviance, loss * self._problem.unit))

    def apply(self, move: int) -> None:
        self._inner.apply(move)

    def _by_row(self, solution: Solution) -> tuple[Floats, Floats]:
        columns = self._rows[solution.columns]
        whitened = solution.inverse.T @ columns
        return self._rows[-1] - solution.standard_slopes @ columns, self._base + np.einsum(
            "ij,ij->j", whitened, whitened
        )
