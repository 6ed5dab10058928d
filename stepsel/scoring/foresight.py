"""Where reading the rows costs more than a model's arithmetic, fits a search's next several removals with this one.

A guess that proves wrong costs only arithmetic: each fit is certified by its own gradient, as any other is.
"""

import math

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.space import Space
from stepsel.scoring.neighbourhood import Neighbourhood, Proposals

_MOST_MODELS = 64  # in a pass; with more, the arithmetic costs several readings
_CACHED_CELLS = 20_000_000  # rows x terms; more come from main memory at every pass
_LEAST_TERMS = 32  # for each predictor; with fewer, reading a row is the smaller part of evaluating it


def is_dear_to_read(space: Space) -> bool:
    terms = len(space.scope.terms)
    is_large = space.nobs * terms > _CACHED_CELLS and terms >= _LEAST_TERMS * space.family.predictors(space.source)
    return is_large or not space.source.has_rows


class Foresight:
    """Keeps certified fits by their free parameters. A convex likelihood has one optimum, whatever the path to it."""

    def __init__(self, rows: int) -> None:
        self._dearest = math.log(rows)  # BIC's price for a parameter; few searches remove a term that is worth more
        self._known: dict[bytes, tuple[Floats, float, bool]] = {}

    def solve(self, near: Neighbourhood, moves: Ints) -> Proposals:
        """As `near.solve`."""
        wanted = near.models[moves]
        known = [self._known.get(model.tobytes()) for model in wanted]
        if all(known):
            return Proposals._make(map(np.array, zip(*known)))
        if not near.is_removal[moves].all():
            return near.solve(moves)
        likely = [model for model in self._likely(near) if not (wanted == model).all(axis=1).any()]
        models = np.vstack([wanted, *likely])
        found = near.towards(models).solve(np.arange(len(models)))
        for model, parameters, deviance, is_certified in zip(models, *found):
            if is_certified:
                self._known[model.tobytes()] = parameters, deviance, True
        return Proposals._make(part[: len(moves)] for part in found)

    def _likely(self, near: Neighbourhood) -> list[Mask]:
        """Search backward by AIC on the quadratic model, and list the models that it would fit."""
        likely: list[Mask] = []
        near = near.towards(near.models[near.is_removal])
        while near.is_usable.all() and len(likely) < _MOST_MODELS:
            scores = near.estimates - 2 * near.widths
            best = int(scores.argmin())
            if near.statistics[best] > self._dearest * near.widths[best]:
                break
            likely.extend(near.models[near.lower_bounds() - 2 * near.widths <= scores[best]])
            smaller = near.models & near.models[best]
            if not (is_smaller := (smaller != near.models[best]).any(axis=1)).any():
                break
            near = near.after(best, smaller[is_smaller])
        return likely[:_MOST_MODELS]
