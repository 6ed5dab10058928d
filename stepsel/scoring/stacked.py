"""Scores one search on many resamples or responses at once, by sweeping their cross-products.

Sweeping squares the condition number and knows nothing of aliasing between terms, so `is_safe` marks the lanes that it
may be trusted with. The others stop, and must go to the ordinary scorer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.family import Family
from stepsel.fitting.space import Space
from stepsel.linalg.sweeps import Sweeps, eliminate
from stepsel.scoring.scorer import Fits
from stepsel.sources.base import Source
from stepsel.tolerances import INFLATION_FOR_RANKING


@dataclass(frozen=True, eq=False, repr=False)
class StackedContext:
    family: Family
    source: Source
    nobs: int
    intercept: bool
    total: Floats
    upper_dispersion: Floats | float = np.nan
    perfect: float = 0.0

    @classmethod
    def of(cls, space: Space, total: Floats, upper_dispersion: Floats | float = np.nan) -> "StackedContext":
        return cls(space.family, space.source, space.nobs, space.intercept, total, upper_dispersion)


class StackedScorer:
    """`gram` and `border` are as in `Sweeps`, in the problem's standard form. Only `is_live` columns count as df."""

    def __init__(
        self, space: Space, start: Sequence[int], gram: Floats, border: Floats, is_live: Mask | None = None
    ) -> None:
        lanes = len(border)
        self._layout = layout = space.layout
        self._unit = space.problem.unit
        self._sweeps = Sweeps(gram, border, [columns for _, columns in layout.groups])
        self._widths = np.tile(layout.widths, (lanes, 1))
        if is_live is not None:
            self._widths = is_live.astype(int) @ (layout.owners[:, None] == np.arange(len(layout.widths)))
        self._signs = np.ones(self._widths.shape, int)
        self.rank = np.full(lanes, int(space.intercept))
        self.is_safe = np.ones(lanes, bool)
        for term in start:
            self.apply(np.full(lanes, term))

    @property
    def rss(self) -> Floats:
        return self._sweeps.border[:, -1] * self._unit

    @property
    def slopes(self) -> Floats:
        """In standard form; zero for a column outside the model."""
        return self._sweeps.border[:, :-1] * self._sweeps.is_swept

    def try_moves(self, moves: Mask) -> Fits:
        border = self._sweeps.border
        # One formula serves both directions, since a swept block is negative definite.
        fall = np.zeros((len(moves), moves.shape[1] + 1))
        for (terms, columns), blocks in zip(self._layout.groups, self._sweeps.blocks):
            pivots, fall[:, terms] = eliminate(blocks, border[:, columns])
            self._check(pivots)
        fall[:, :-1] *= moves
        rss = border[:, -1:] - fall
        self._check(rss)
        # A lane that is not safe sees only moves that add a column and gain nothing.
        change = np.zeros(fall.shape, int)
        change[:, :-1] = np.where(self.is_safe[:, None], self._signs * self._widths, 1) * moves
        return Fits(np.where(self.is_safe[:, None], rss, 1.0) * self._unit, self.rank[:, None] + change)

    def apply(self, moves: Ints) -> None:
        layout = self._layout
        is_moving = (moves < len(layout.widths)) & self.is_safe
        lanes = np.flatnonzero(is_moving)
        terms = moves * is_moving
        self.rank[lanes] += (self._signs * self._widths)[lanes, terms[lanes]]
        self._signs[lanes, terms[lanes]] *= -1
        widths = layout.widths[terms] * is_moving
        for offset in range(widths.max(initial=0)):
            has_column = (widths > offset) & self.is_safe
            pivots = self._sweeps.sweep((layout.starts[terms] + offset) * has_column, has_column)
            self._check(np.where(has_column, pivots, 1))

    def _check(self, squares: Floats) -> None:
        sizes = np.abs(squares).reshape(len(squares), -1)
        self.is_safe &= ((sizes > 1 / INFLATION_FOR_RANKING) & (sizes < INFLATION_FOR_RANKING)).all(axis=1)
