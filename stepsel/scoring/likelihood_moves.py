"""The default scorer for any likelihood: the deviances of full refits, at a fraction of their cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.held_out_rows import HeldOutBatches
from stepsel.fitting.space import Space
from stepsel.scoring.foresight import Foresight, is_dear_to_read
from stepsel.scoring.neighbourhood import Neighbourhood, Reference
from stepsel.scoring.scorer import Fits, Scorer
from stepsel.scoring.updating import UpdatingScorer
from stepsel.scoring.upper_model import Point, UpperModel
from stepsel.tolerances import BOUND_SLACK

_ENTERING_COLUMNS = 128  # that share one information matrix
_WORTH_BOUNDING = 40_000  # moves x rows; fewer are fitted in the time that bounds would take


class _Batch(NamedTuple):
    """The terms whose moves share a neighbourhood."""

    terms: Ints
    neighbourhood: Neighbourhood


class LikelihoodScorer(Scorer):
    """`held_out` is a space on more rows, and a mask of those that this one lacks; `loss` is then their deviance."""

    def __init__(
        self,
        space: Space,
        start: Sequence[int],
        *,
        may_bound: bool = False,
        held_out: tuple[Space, Mask] | None = None,
    ) -> None:
        self._space = space
        self._ranks = UpdatingScorer.of(space, start)  # rank depends on the prior weights alone
        self._upper = upper = UpperModel(space)
        self._likelihood = upper.likelihood
        self._may_bound = may_bound
        self._foresight = Foresight(space.nobs) if is_dear_to_read(space) else None
        self._judge = held_out and HeldOutBatches(*held_out, upper.coordinates)
        self._reference: Reference | None = None
        self._solved: dict[int, Point] = {}
        self._current = upper.fit_alone(start, None)
        space.note_state(self._current.state, "the starting model")

    def try_moves(self, moves: Mask) -> Fits:
        space = self._space
        current = self._current
        linear = self._ranks.try_moves(moves)
        self._rank = space.rank_of(linear.rank - space.problem.base_rank)
        self._deviance = np.full(len(self._rank), current.deviance)
        self._is_bound = np.zeros(len(self._rank), bool)
        self._solved = {}
        self._dispersion = self._current_dispersion() if space.family.estimates_dispersion else 1.0
        pending = moves & (linear.df[:-1] > 0) if self._judge is None else moves.copy()
        self._batches = list(self._neighbourhoods(pending, linear))
        for batch in self._batches:
            pending[batch.terms] = False
            self._deviance[batch.terms] = bounds = batch.neighbourhood.lower_bounds()
            self._is_bound[batch.terms] = True
            self._solve(batch, np.flatnonzero(np.isinf(bounds)))
        for term in np.flatnonzero(pending).tolist():
            self._solve_alone(term, current.parameters)
        return self.try_moves(moves) if self._escapes_local_optimum() else self._fits()

    def refine(self, move: int) -> Fits:
        """Fit the move, and with it those of its size that its estimate does not rule out."""
        batch = next(batch for batch in self._batches if move in batch.terms)
        estimate = batch.neighbourhood.estimates[batch.terms == move]
        is_rival = (self._rank[batch.terms] == self._rank[move]) & (self._deviance[batch.terms] < estimate)
        self._solve(batch, np.flatnonzero(self._is_bound[batch.terms] & (is_rival | (batch.terms == move))))
        return self._fits()

    def apply(self, move: int) -> None:
        self._ranks.apply(move)
        self._current = self._solved.get(move) or self._fit_alone(self._ranks.model, self._current.parameters)
        self._solved = {}
        if self._ranks.basis.aliased:
            self._ranks.realias()
            is_free = self._upper.by_parameter(self._active_columns())
            if self._current.parameters[~is_free].any():  # the fit left out other aliased columns than the basis does
                self._current = self._fit_alone(self._ranks.model, None)

    def guess(self) -> Fit:
        return self._upper.to_fit(self._ranks.model, self._current.parameters)

    def _current_dispersion(self) -> float:
        space = self._space
        blocks = [space.blocks[term] for term in self._ranks.model]
        fit = replace(self.guess(), rank=self._rank[-1])
        if space.source.absorbed_rank:  # the guess lacks their effects
            return space.fit_blocks(blocks, fit).dispersion
        return self._upper.family.dispersion(space.source, blocks, fit)

    def _fits(self) -> Fits:
        loss = None
        if self._judge is not None:
            points = [self._current, *self._solved.values()]
            parameters = np.array([point.parameters for point in points])
            losses = self._judge.deviances(parameters, lambda: np.array([point.deviance for point in points]))
            loss = np.where(np.isinf(self._deviance), np.inf, losses[0])
            loss[list(self._solved)] = losses[1:]
        return Fits(
            np.maximum(self._deviance, self._space.perfect or -np.inf),
            self._rank,
            loss,
            is_bound=self._is_bound.copy() if self._is_bound.any() else None,
            dispersion=np.full(len(self._rank), self._dispersion),
        )

    def _neighbourhoods(self, moves: Mask, linear: Fits) -> Iterator[_Batch]:
        """Group the moves that only free or fix some coefficients. The others, and doubtful fits, are left alone."""
        current = self._current
        if not (self._likelihood.is_convex and current.state is State.CONVERGED):
            return
        if current.deviance <= self._space.perfect and self._space.perfect:
            return
        group: dict[int, Ints] = {}
        entering = 0
        for term, columns in self._ranks.changed_columns(moves, linear).items():
            if not self._ranks.included[term]:
                if entering > max(_ENTERING_COLUMNS, self._ranks.basis.rank):
                    yield self._batch(group)
                    group = {}
                    entering = 0
                entering += len(columns)
            group[term] = columns
        if group:
            yield self._batch(group)

    def _batch(self, changed_columns: dict[int, Ints]) -> _Batch:
        before = self._active_columns()
        after = np.tile(before, (len(changed_columns), 1))
        for model, columns in zip(after, changed_columns.values()):
            model[columns] = ~before[columns]
        is_free = self._upper.by_parameter(before)
        models = self._upper.by_parameter(after)
        places = is_free | models.any(axis=0)
        if self._reference is None or not self._reference.serves(places, self._current.parameters):
            self._reference = None  # its columns may be a large copy
            may_bound = self._may_bound and len(models) * self._space.nobs > _WORTH_BOUNDING
            self._reference = Reference(self._upper, places, self._current.parameters, may_bound=may_bound)
        return _Batch(np.array(list(changed_columns)), Neighbourhood(self._reference, self._current, is_free, models))

    def _active_columns(self) -> Mask:
        is_active = np.zeros(len(self._space.layout.owners), bool)
        is_active[self._ranks.basis.active] = True
        return is_active

    def _solve(self, batch: _Batch, moves: Ints) -> None:
        if not len(moves):
            return
        current = self._current
        near = batch.neighbourhood
        if self._foresight is not None and near.reference.rate < np.inf:
            found = self._foresight.solve(near, moves)
        else:
            found = near.solve(moves)
        for term, parameters, deviance, is_certified in zip(batch.terms[moves].tolist(), *found):
            if is_certified:
                self._record(term, Point(parameters, deviance))
            elif self._ranks.included[term]:
                self._solve_alone(term, parameters if np.isfinite(deviance) else None)
            else:
                self._solve_alone(term, parameters if deviance < current.deviance else current.parameters)

    def _solve_alone(self, term: int, guess: Floats | None) -> None:
        space = self._space
        try:
            point = self._fit_alone(space.scope.after(self._ranks.model, term), guess)
        except FitError:
            self._deviance[term] = np.inf
            self._is_bound[term] = False
            space.note("failed", space.scope.label(term))
        else:
            self._record(term, point)
            space.note_state(point.state, space.scope.label(term), self._current.state)

    def _record(self, term: int, point: Point) -> None:
        """The last digits of two fits must not put a model above one that is nested in it."""
        self._solved[term] = point
        self._is_bound[term] = False
        current = self._current.deviance
        self._deviance[term] = (
            max(point.deviance, current) if self._ranks.included[term] else min(point.deviance, current)
        )

    def _escapes_local_optimum(self) -> bool:
        """If a smaller model fits better than the current one, fit that again from there."""
        drops = [point for term, point in self._solved.items() if self._ranks.included[term]]
        best = min(drops, key=lambda point: point.deviance, default=self._current)
        least = self._current.deviance - BOUND_SLACK * (abs(self._current.deviance) + self._likelihood.floor)
        if best.deviance >= least:
            return False
        again = self._upper.fit_alone(self._ranks.model, best.parameters)
        if again.deviance >= least:
            return False
        self._current = again
        return True

    def _fit_alone(self, model: Sequence[int], guess: Floats | None) -> Point:
        """A fit that ran away is a poor start for another model, which may have an ordinary optimum."""
        return self._upper.fit_alone(model, guess if self._current.state is State.CONVERGED else None)
