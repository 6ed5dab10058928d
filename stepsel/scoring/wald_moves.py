"""Scores moves by Wald tests. The test of a removal needs only the current fit, so no smaller model is fitted."""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Mask
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.fitting.wald import Wald
from stepsel.scoring.engines import Engine
from stepsel.scoring.scorer import Fits, Scorer
from stepsel.scoring.updating import UpdatingScorer


class WaldScorer(Scorer):
    """Where a move's deviance would cost a fit and only a printed table wants it, it is given as an unknown bound."""

    def __init__(self, space: Space, start: Sequence[int], engine: Engine) -> None:
        self._space = space
        self._model = list(start)
        self._wald = Wald(space, refits=engine.refits)
        family = space.family
        needs_deviances = family.is_quadratic or (family.has_scores and not engine.may_bound)
        self._has_deviances = needs_deviances or bool(space.many_level_terms) or not space.has_fixed_coding(start)
        self._inner = (
            engine._replace(may_bound=False).deviances(space, start)
            if self._has_deviances
            else UpdatingScorer.of(space, start)
        )

    def try_moves(self, moves: Mask) -> Fits:
        space = self._space
        fits = self._inner.try_moves(moves)
        tests = self._wald.moves(self._model, moves)
        if not self._has_deviances:
            deviance = np.append(np.where(moves, -np.inf, self._wald.deviance), self._wald.deviance)
            is_bound = np.append(moves, False) if space.family.has_scores else None
            fits = Fits(deviance, space.rank_of(fits.rank - space.problem.base_rank), is_bound=is_bound)
        self._fits = fits._replace(wald=tests)
        return self._fits

    def refine(self, move: int) -> Fits:
        """The move's test is exact already, and nothing else bears on the choice."""
        assert self._fits.is_bound is not None
        self._fits.is_bound[move] = False
        return self._fits

    def apply(self, move: int) -> None:
        self._inner.apply(move)
        self._model = self._space.scope.after(self._model, move)

    def guess(self) -> Fit | None:
        return self._wald.guess(self._space.blocks_of(self._model))
