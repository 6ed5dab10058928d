"""Picks the quickest scorer that a family's abilities allow."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stepsel.fitting.space import Space
from stepsel.scoring.many_level_moves import ManyLevelScorer
from stepsel.scoring.refit import RefitScorer, function_loss, held_out_loss, press_loss
from stepsel.scoring.scorer import Scorer
from stepsel.scoring.updating import UpdatingScorer
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.sources.in_memory import row_source


class Engine(NamedTuple):
    """With `refits`, statsmodels fits every candidate. With `may_bound`, a move that cannot win need not be fitted.

    With `slices`, each term keeps the columns that it has in the upper model, whatever R's coding rule would say.
    """

    refits: bool = False
    may_bound: bool = False
    slices: bool = False

    def deviances(self, space: Space, start: Sequence[int]) -> Scorer:

        if space.many_level_terms and not self.refits:
            return ManyLevelScorer(space, start, self.deviances)
        if self._updates_squares(space, start):
            return UpdatingScorer.of(space, start)
        if self._updates_likelihood(space, start):
            from stepsel.scoring.likelihood_moves import LikelihoodScorer

            return LikelihoodScorer(space, start, may_bound=self.may_bound)
        return self._refitting(space, start)

    def press(self, space: Space, start: Sequence[int]) -> Scorer:
        from stepsel.scoring.press import PressScorer

        if self._updates_squares(space, start) and not space.absorbs:
            return PressScorer(space, UpdatingScorer.of(space, start), may_bound=self.may_bound)
        return self._refitting(space, start, loss=press_loss(space), undefined_note="leverage")

    def by_function(self, space: Space, start: Sequence[int], function: Callable[[Any], float]) -> Scorer:
        return self._refitting(space, start, loss=function_loss(space, function))

    def held_out(self, space: Space, start: Sequence[int], folds: Folds) -> Scorer:
        from stepsel.scoring.held_out import CrossValidationScorer, LinearFold, training_problems

        parts: list[Scorer] = []
        if self._updates_squares(space, start) and not space.absorbs:
            parts += (LinearFold(space, start, *pair) for pair in training_problems(space, folds))
        else:
            from stepsel.scoring.likelihood_moves import LikelihoodScorer

            sample = row_source(space.source, "Holding rows out and refitting").sample
            numbers = space.folds_for_choosing(folds)
            for fold in np.unique(numbers[numbers != TRAINING_ONLY]):
                training = space.on_rows(sample.take(numbers != fold))
                training.notes = space.notes
                if self._updates_likelihood(space, start) and not space.absorbs:
                    parts.append(LikelihoodScorer(training, start, held_out=(space, numbers == fold)))
                else:
                    parts.append(self._refitting(training, start, loss=held_out_loss(space, numbers == fold)))
        return CrossValidationScorer(space, self._replace(may_bound=False).deviances(space, start), parts)

    @property
    def _refitting(self) -> Callable[..., Scorer]:
        return partial(RefitScorer, by_statsmodels=self.refits, slices=self.slices)

    def _updates_squares(self, space: Space, start: Sequence[int]) -> bool:
        return space.family.is_quadratic and self._may_update(space, start)

    def _updates_likelihood(self, space: Space, start: Sequence[int]) -> bool:
        return space.family.as_likelihood is not None and self._may_update(space, start)

    def _may_update(self, space: Space, start: Sequence[int]) -> bool:
        return not self.refits and (self.slices or space.has_fixed_coding(start))
