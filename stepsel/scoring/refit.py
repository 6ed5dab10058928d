"""The refit engine: every candidate is a fresh statsmodels fit."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from stepsel.arrays import Mask
from stepsel.design.sample import Sample
from stepsel.errors import FitError, StepselError
from stepsel.fitting.refit import Refit, refit
from stepsel.fitting.to_statsmodels import to_statsmodels
from stepsel.scoring.glm import glm_fits
from stepsel.scoring.press import press_of, without_copies
from stepsel.scoring.scorer import Fits, Space

Loss = Callable[[Sequence[int], Refit], float]


class RefitScorer:
    def __init__(self, space: Space, start: Sequence[int], *, scale: float = 0, loss: Loss | None = None) -> None:
        self._space, self._scale, self._loss = space, scale, loss
        self._sample = space.source.rows("Refitting each candidate (engine='refit', or a scope whose coding varies)")
        self._model = list(start)

    def try_moves(self, moves: Mask) -> Fits:
        space = self._space
        current, current_loss = self._score(self._model, "the starting model", None)
        deviance, rank, loss = (np.full(len(moves) + 1, v) for v in (current.deviance, current.rank, current_loss))
        for term in np.flatnonzero(moves).tolist():
            model = space.scope.after(self._model, term)
            try:
                fitted, loss[term] = self._score(model, space.scope.label(term), current)
                deviance[term], rank[term] = fitted.deviance, fitted.rank
            except FitError:
                deviance[term] = loss[term] = np.inf
                rank[term] += len(model) - len(self._model)
                space.note("failed", space.scope.label(term))
        if space.method.is_linear:
            fits = Fits(np.maximum(deviance, space.perfect), rank)
        else:
            fits = glm_fits(space, deviance, rank, current.misfit, current.dispersion, self._scale)
        return fits._replace(loss=None if self._loss is None else loss)

    def apply(self, move: int) -> None:
        self._model = self._space.scope.after(self._model, move)

    def _score(self, model: Sequence[int], subject: str, current: Refit | None) -> tuple[Refit, float]:
        space = self._space
        fitted = refit(space.method, self._sample, space.blocks_of(model), intercept=space.intercept)
        if fitted.separated and not (current.separated if current else "separated" in space.notes):
            space.note("separated", subject)
        elif not (fitted.converged or fitted.separated):
            space.note("unconverged", subject)
        return fitted, np.nan if self._loss is None else self._loss(model, fitted)


def press_loss(space: Space) -> Loss:
    sample = space.source.rows("PRESS")
    distinct = without_copies(sample)

    def loss(_model: Sequence[int], fitted: Refit) -> float:
        if distinct is not sample:
            fitted = refit(space.method, distinct, fitted.blocks, intercept=space.intercept)
        if fitted.results is None:
            return fitted.deviance
        model = fitted.results.model
        press = float(press_of(fitted.results.wresid, np.einsum("ij,ji->i", model.wexog, model.pinv_wexog)))
        return space.perfect if fitted.deviance <= space.perfect and np.isfinite(press) else press

    return loss


def held_out_loss(space: Space, held_out: Sample) -> Loss:
    return lambda _model, fitted: float(space.method.deviance(held_out, fitted.predictor(held_out, space.method)))


def function_loss(space: Space, function: Callable[[Any], float]) -> Loss:
    def loss(model: Sequence[int], _fitted: Refit) -> float:
        formula = space.scope.formula_of(model)
        fit = space.method.fit(space.source, space.source.blocks(formula), intercept=space.intercept)
        value = function(to_statsmodels(space.source, formula, space.method, fit))
        if not isinstance(value, Real) or np.isnan(float(value)):
            raise StepselError(f"The criterion must return a number, but gave {value!r} for {formula}.")
        return float(value)

    return loss
