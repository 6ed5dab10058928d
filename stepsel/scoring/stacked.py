"""Scores a search on many resamples of a small problem at once, by sweeping their cross-products.

Sweeping squares the condition number and knows nothing of aliasing between terms, so `is_safe` marks the resamples
that it may be trusted with. The others go to the ordinary scorer.
"""

from dataclasses import dataclass

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.fit import Method
from stepsel.scoring.scorer import Fits, Space

_VANISHED = 1e-13  # of a column's squared length in the data: what is left when a resample lacks a level
_MAX_INFLATION = 1e5


@dataclass(frozen=True)
class StackedContext:
    method: Method
    nobs: int
    intercept: bool
    total: Floats
    upper_variance: Floats
    perfect: float = 0.0


class StackedScorer:
    """`cross` has the shape (resamples, columns and the response, the same), in the problem's standard form."""

    def __init__(self, space: Space, cross: Floats) -> None:
        layout = self._layout = space.layout
        cross, self.is_live = cross.copy(), np.ones((len(cross), cross.shape[1] - 1), bool)
        for _, columns in layout.groups:
            for own in columns:
                self.is_live[:, own] = _pivots_in_turn(cross[:, own[:, None], own]) > _VANISHED
        # A column that its own term makes redundant is the same in every model, so it can stand idle.
        lane, dead = np.nonzero(~self.is_live)
        cross[lane, dead] = cross[lane, :, dead] = 0
        cross[lane, dead, dead] = 1
        pivots = _pivots_in_turn(swept := cross.copy())
        self.is_safe = (pivots.min(axis=1) > 0) & (np.abs(swept).max(axis=(1, 2)) < _MAX_INFLATION)
        self._cross, self.is_live = cross[self.is_safe], self.is_live[self.is_safe]
        self._widths = self.is_live.astype(int) @ (layout.owners[:, None] == np.arange(len(layout.widths)))
        self._signs = np.ones(self._widths.shape, int)
        self.rank, self._unit = np.full(len(self._cross), int(space.intercept)), space.problem.unit
        df_resid = space.nobs - space.intercept - self.is_live.sum(axis=1, keepdims=True)
        total, rss = self._cross[:, -1:, -1] * self._unit, pivots[self.is_safe, -1:] * self._unit
        self.context = StackedContext(space.method, space.nobs, space.intercept, total, rss / df_resid)
        for term in space.scope.start:
            self.apply(np.full(len(self._cross), term))

    @property
    def rss(self) -> Floats:
        return self._cross[:, -1, -1] * self._unit

    @property
    def slopes(self) -> Floats:
        """In standard form; zero for a column outside the model."""
        return self._cross[:, :-1, -1] * (self._signs[:, self._layout.owners] < 0)

    def try_moves(self, moves: Mask) -> Fits:
        # One formula serves both directions, since a swept block is negative definite.
        fall = np.zeros((len(moves), moves.shape[1] + 1))
        for terms, columns in self._layout.groups:
            block, border = self._cross[:, columns[:, :, None], columns[:, None]], self._cross[:, columns, -1]
            solved = (
                border / block[..., 0] if columns.shape[1] == 1 else np.linalg.solve(block, border[..., None])[..., 0]
            )
            fall[:, terms] = (border * solved).sum(axis=2) * moves[:, terms]
        change = np.pad(self._signs * self._widths * moves, ((0, 0), (0, 1)))
        return Fits(self.rss[:, None] - fall * self._unit, self.rank[:, None] + change)

    def apply(self, moves: Ints) -> None:
        (lanes,) = np.nonzero(moves < self._signs.shape[1])
        terms = moves[lanes]
        self.rank[lanes] += self._signs[lanes, terms] * self._widths[lanes, terms]
        self._signs[lanes, terms] *= -1
        widths = self._layout.widths[terms]
        for offset in range(widths.max(initial=0)):
            some, columns = lanes[widths > offset], self._layout.starts[terms[widths > offset]] + offset
            self._cross[some] = _sweep(self._cross[some], columns)


def _sweep(cross: Floats, columns: Ints) -> Floats:
    """Sweep each matrix, in place, on its own column; sweeping again undoes it."""
    lanes = np.arange(len(cross))
    row = cross[lanes, columns]
    pivot = row[lanes, columns, None]
    inverse = np.divide(1, pivot, out=np.zeros_like(pivot), where=np.abs(pivot) > _VANISHED)
    cross -= row[:, :, None] * (row * inverse)[:, None]
    cross[lanes, columns] = cross[lanes, :, columns] = row * np.abs(inverse)
    cross[lanes, columns, columns] = -inverse[:, 0]
    return cross


def _pivots_in_turn(cross: Floats) -> Floats:
    """Sweep every column, in place, and return what remained of each; zero if it had vanished."""
    pivots = np.empty(cross.shape[:2])
    for column in range(cross.shape[1]):
        pivots[:, column] = cross[:, column, column]
        _sweep(cross, np.full(len(cross), column))
    return np.where(pivots > _VANISHED, pivots, 0)
