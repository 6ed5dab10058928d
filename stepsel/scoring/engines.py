"""Picks the scorer for a model, a criterion and an engine."""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Mask
from stepsel.design.sample import Sample
from stepsel.fitting.glm import Glm
from stepsel.scoring.criteria import Aic, Criterion, Custom, HeldOut, Press
from stepsel.scoring.glm import GlmScorer
from stepsel.scoring.held_out import CrossValidationScorer, LinearFold, training_problems
from stepsel.scoring.press import PressScorer
from stepsel.scoring.refit import RefitScorer, function_loss, held_out_loss, press_loss
from stepsel.scoring.scorer import Fits, Scorer, Space
from stepsel.scoring.significance import PartialF
from stepsel.scoring.updating import UpdatingScorer
from stepsel.sources.folds import TRAINING_ONLY
from stepsel.sources.rows import row_source


def make_scorer(
    space: Space, start: Sequence[int], criterion: Criterion, engine: str = "auto", *, best_only: bool = False
) -> Scorer:
    """With `best_only`, the scorer need be exact only for the current model and the best move."""
    is_known = space.method.is_linear or isinstance(space.method, Glm)
    is_fast = engine == "auto" and is_known and space.has_fixed_coding(start)
    if isinstance(criterion, Custom):
        return RefitScorer(space, start, loss=function_loss(space, criterion.function))
    if isinstance(criterion, Press):
        return (
            PressScorer(space, _updating(space, start), best_only=best_only)
            if is_fast
            else RefitScorer(space, start, loss=press_loss(space))
        )
    if isinstance(criterion, HeldOut):
        if is_fast and space.method.is_linear:
            folds: list[Scorer] = [
                LinearFold(space, start, *pair) for pair in training_problems(space, criterion.folds)
            ]
        else:
            folds = [_fold(part, start, held_out, is_fast) for part, held_out in _splits(space, criterion)]
        return CrossValidationScorer(space, _plain(space, start, 0, is_fast), folds)
    scorer = _plain(space, start, criterion.scale if isinstance(criterion, Aic) else 0, is_fast)
    return _WithTolerance(space, start, scorer) if isinstance(criterion, PartialF) else scorer


def _updating(space: Space, start: Sequence[int]) -> UpdatingScorer:
    return UpdatingScorer(space.problem, space.layout, space.scope, start)


def _plain(space: Space, start: Sequence[int], scale: float, is_fast: bool) -> Scorer:
    if not is_fast:
        return RefitScorer(space, start, scale=scale)
    return _updating(space, start) if space.method.is_linear else GlmScorer(space, start, scale=scale)


def _splits(space: Space, criterion: HeldOut) -> list[tuple[Space, Sample]]:
    source = row_source(space.source, "Holding rows out and refitting")
    numbers = source.fold_numbers(criterion.folds)
    return [
        (
            Space(source.with_sample(source.sample.take(numbers != fold)), space.scope, space.method, space.notes),
            source.sample.take(numbers == fold),
        )
        for fold in np.unique(numbers[numbers != TRAINING_ONLY])
    ]


def _fold(training: Space, start: Sequence[int], held_out: Sample, is_fast: bool) -> Scorer:
    if is_fast:
        return GlmScorer(training, start, held_out=held_out)
    return RefitScorer(training, start, loss=held_out_loss(training, held_out))


class _WithTolerance:
    """Adds SPSS's tolerance, which is a property of the columns and so the same for every engine and family."""

    def __init__(self, space: Space, start: Sequence[int], inner: Scorer) -> None:
        self._inner = inner
        self._columns = inner if isinstance(inner, UpdatingScorer) else _updating(space, start)

    def try_moves(self, moves: Mask) -> Fits:
        return self._inner.try_moves(moves)._replace(tolerance=self._columns.tolerances(moves))

    def apply(self, move: int) -> None:
        self._inner.apply(move)
        if self._columns is not self._inner:
            self._columns.apply(move)
