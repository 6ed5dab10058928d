"""Picks the next move. Every array has a row for each lane, and a last column for making no move."""

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.significance import PartialF

TIE = 1e-10
_LAST = np.iinfo(np.int64).max


def lowest(values: Floats, among: Mask, places: Ints, tie_floor: float) -> Ints:
    """Return the column of each row's lowest value; ties go to the earliest place in the unsorted table."""
    best = np.fmin.reduce(values, axis=1, keepdims=True, where=among, initial=np.inf)
    tied = values <= best * (1 + np.copysign(TIE, best)) + TIE * tie_floor
    return np.where(tied & among, places, _LAST).argmin(axis=1)


def choose_move(criterion: Criterion, values: Floats, offered: Mask, included: Mask, places: Ints) -> Ints:
    if not isinstance(criterion, PartialF):
        return lowest(values, offered, places, criterion.tie_floor)
    # A model that is too large has no option to stay, and loses its weakest term whatever the limit.
    failing = offered & included & ((values > criterion.limit(criterion.remove)) | ~offered[:, -1:])
    passing = offered & ~included & (values <= criterion.limit(criterion.enter))
    options = [(failing, -values), (passing, values)]
    move = np.full(len(values), values.shape[1] - 1)
    for among, ranking in options if criterion.order == "add_first" else reversed(options):
        move = np.where(among.any(axis=1), lowest(ranking, among, places, 0.0), move)
    return move


def table_order(values: Floats, tie_floor: float) -> Ints:
    """Sort a table's rows stably, with values that tie counting as equal."""
    order = np.argsort(values, kind="stable")
    ranked = values[order]
    with np.errstate(invalid="ignore"):
        is_new = np.diff(ranked) > TIE * (np.abs(ranked[:-1]) + tie_floor)
    return order[np.lexsort((order, np.append(0, np.cumsum(is_new | np.isnan(ranked[1:])))))]
