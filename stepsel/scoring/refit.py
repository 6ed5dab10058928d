"""Scores moves by fitting every candidate afresh."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from stepsel.arrays import Mask
from stepsel.errors import FitError, StepselError
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.held_out_rows import HeldOutRows
from stepsel.fitting.space import Space
from stepsel.fitting.to_statsmodels import to_statsmodels
from stepsel.scoring.press import press_of, without_copies
from stepsel.scoring.scorer import Fits, Scorer
from stepsel.sources.in_memory import row_source

Loss = Callable[[Sequence[int], Fit], float]


class RefitScorer(Scorer):
    """`undefined_note` is the problem to note where a move makes the loss infinite."""

    def __init__(
        self,
        space: Space,
        start: Sequence[int],
        *,
        by_statsmodels: bool = False,
        slices: bool = False,
        loss: Loss | None = None,
        undefined_note: str = "",
    ) -> None:
        self._space = space
        self._model = list(start)
        self._fit = space.family.refit if by_statsmodels else space.family.fit
        self._slices = slices
        self._loss = loss
        self._undefined_note = undefined_note
        self._inherited = State.CONVERGED
        self._states: dict[int, State] = {}

    def try_moves(self, moves: Mask) -> Fits:
        space = self._space
        current, current_loss = self._score(self._model, "the starting model", self._inherited)
        self._inherited = current.state
        deviance, rank, loss = (np.full(len(moves) + 1, v) for v in (current.deviance, current.rank, current_loss))
        for term in np.flatnonzero(moves).tolist():
            model = space.scope.after(self._model, term)
            try:
                fit, loss[term] = self._score(model, space.scope.label(term), current.state)
                deviance[term] = fit.deviance
                rank[term] = fit.rank
                self._states[term] = fit.state
            except FitError:
                deviance[term] = loss[term] = np.inf
                rank[term] += len(model) - len(self._model)
                space.note("failed", space.scope.label(term))
        if self._undefined_note and np.isfinite(current_loss):
            for term in np.flatnonzero(np.isinf(loss) & np.isfinite(deviance)).tolist():
                space.note(self._undefined_note, space.scope.label(term))
        dispersion = np.full(len(rank), current.dispersion)
        deviance = np.maximum(deviance, space.perfect or -np.inf)
        return Fits(deviance, rank, None if self._loss is None else loss, dispersion=dispersion)

    def apply(self, move: int) -> None:
        self._model = self._space.scope.after(self._model, move)
        self._inherited = self._states.get(move, self._inherited)

    def _score(self, model: Sequence[int], subject: str, inherited: State) -> tuple[Fit, float]:
        space = self._space
        blocks = [space.blocks[term] for term in model] if self._slices else space.blocks_of(model)
        fit = self._fit(space.source, blocks, intercept=space.intercept)
        space.note_state(fit.state, subject, inherited)
        return fit, np.nan if self._loss is None else self._loss(model, fit)


def press_loss(space: Space) -> Loss:
    source = row_source(space.source, "PRESS")
    distinct = without_copies(source.sample)
    weights = distinct.prior_weights

    def loss(model: Sequence[int], fit: Fit) -> float:
        blocks = space.blocks_of(model)
        leverages = weights * fit.unit_variances_on(distinct, blocks)
        press = float(press_of(fit.residuals(distinct, blocks) * np.sqrt(weights), leverages))
        return space.perfect if fit.deviance <= space.perfect and np.isfinite(press) else press

    return loss


def held_out_loss(space: Space, is_held_out: Mask) -> Loss:
    held_out = HeldOutRows(space, is_held_out)
    return lambda model, fit: held_out.deviance(space.blocks_of(model), fit)


def function_loss(space: Space, function: Callable[[Any], float]) -> Loss:
    def loss(model: Sequence[int], fit: Fit) -> float:
        formula = space.scope.formula_of(model)
        if space.source.blocks(formula) != space.blocks_of(model):  # the formula spells an interaction otherwise
            fit = space.fit_blocks(space.source.blocks(formula))
        value = function(to_statsmodels(space.source, formula, space.family, fit, {}))
        if not isinstance(value, Real) or np.isnan(float(value)):
            raise StepselError(f"The criterion must return a number, but gave {value!r} for {formula}.")
        return float(value)

    return loss
