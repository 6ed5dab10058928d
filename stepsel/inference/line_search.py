"""Where, along a line of responses, does the search select the same model? (Sugiyama, Duy and Takeuchi 2021.)

Along y + s·u every model's RSS is a quadratic in s, so each comparison that the search makes holds between two roots.
The search is run at one point of every gap not yet accounted for, until none is left that could change the answer.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.space import Space
from stepsel.inference.line_losses import LineLosses
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.scorer import Fits
from stepsel.search.records import Plan, Round
from stepsel.search.stepwise import walk
from stepsel.tolerances import LINE_LENGTH, LINE_RESOLUTION, SAME_ARITHMETIC

_FIRST_CUTS = np.arange(-7.5, 8)  # standard errors, around the observed response
_MAX_LANES = 256


class _LineScorer:
    """One lane for each point on the line. `history` has the number of each lane's model in each round."""

    def __init__(self, space: Space, losses: LineLosses, points: Floats) -> None:
        self._problem = space.problem
        self._losses = losses
        self._powers = np.vander(points, 3)[:, None]
        self._included = np.tile(np.append(space.scope.mask(space.scope.start), False), (len(points), 1))
        self.history: list[Ints] = []

    def try_moves(self, moves: Mask) -> Fits:
        numbers = self._losses.numbers(self._included[:, :-1])
        self.history.append(numbers)
        rss = (self._powers @ self._losses.quadratics[numbers])[:, 0]
        unit = self._problem.unit
        return Fits(np.clip(rss, self._problem.perfect, 1e307 / max(unit, 1)) * unit, self._losses.ranks[numbers])

    def apply(self, moves: Ints) -> None:
        self._included[np.arange(len(moves)), moves] ^= True


def selection_region(
    space: Space,
    plan: Plan,
    selected: Sequence[int],
    direction: Floats,
    *,
    unit: float,
    observed: float,
    lowest: float,
    matters: Callable[[Floats, Floats], Mask],
) -> Floats:
    """Return the stretches of the line above `lowest`, as rows of two ends, on which the search ends at `selected`.

    Places on the line are in standard errors of length `unit`, and the response is at `observed`. Given the stretches
    found so far and the gaps, `matters` marks the gaps that must still be searched.
    """
    losses = LineLosses(space, plan, direction, selected)
    target = plan.scope.mask(selected)
    form = cast(Criterion, plan.rule).linear_form(np.arange(space.nobs + space.layout.widths.max() + 2), space)
    # Until the end, places are measured from the observed response.
    cuts = np.array([lowest - observed, *_FIRST_CUTS[lowest - observed < _FIRST_CUTS], np.inf])
    probed = np.column_stack([cuts[:-1], cuts[1:]])
    gaps = found = np.empty((0, 2))
    while len(probed):
        lows, highs = probed.T
        points = _points_within(lows, highs)
        scorer = _LineScorer(space, losses, points * unit)
        rounds, included, _ = walk(plan, scorer, space, lanes=len(points))
        left, right = _stretches(rounds, scorer.history, losses, points * unit, form, space.problem.unit)
        slack = LINE_RESOLUTION * (1 + np.abs(points))
        left = np.maximum(np.minimum(left / unit, points - slack), lows)
        right = np.minimum(np.maximum(right / unit, points + slack), highs)
        found = _joined(np.vstack([found, np.column_stack([left, right])[(included == target).all(axis=1)]]))
        for low, high in ((lows, left), (right, highs)):
            with np.errstate(invalid="ignore"):
                is_open = (high - low > 4 * slack) & (np.minimum(np.abs(low), np.abs(high)) < LINE_LENGTH)
            gaps = np.vstack([gaps, np.column_stack([low, high])[is_open]])
        # The others wait, for what is found later can make them matter.
        chosen = np.flatnonzero(matters(np.maximum(found + observed, lowest), gaps + observed))[:_MAX_LANES]
        probed = gaps[chosen]
        gaps = np.delete(gaps, chosen, axis=0)
    return np.maximum(found + observed, lowest)


def _points_within(lows: Floats, highs: Floats) -> Floats:
    """The observed response, in its gap; in any other, somewhere unremarkable."""
    with np.errstate(invalid="ignore"):
        reach = np.minimum(0.47 * (highs - lows), np.maximum(1, np.minimum(np.abs(lows), np.abs(highs))))
        return np.where((lows < 0) & (highs > 0), 0, np.where(lows >= 0, lows + reach, highs - reach))


def _joined(stretches: Floats) -> Floats:
    """Sort them, and make one of those that touch."""
    lows, highs = stretches[np.argsort(stretches[:, 0])].T
    return np.column_stack([lows[~np.isin(lows, highs)], highs[~np.isin(highs, lows)]])


def _stretches(
    rounds: list[Round],
    history: list[Ints],
    losses: LineLosses,
    points: Floats,
    form: tuple[Floats, Floats],
    unit: float,
) -> tuple[Floats, Floats]:
    """For each lane, the nearest points on either side at which some comparison changes its outcome."""
    steps, lanes = np.nonzero([~one.is_forced & one.tried.any(axis=1) for one in rounds])
    numbers = np.array(history)[steps, lanes]
    moves = np.array([one.move for one in rounds])[steps, lanes]
    # Many lanes make the same move from the same model, and so share their roots.
    _, firsts, kinds = np.unique(numbers * losses.ranks.shape[1] + moves, return_index=True, return_inverse=True)
    offered = np.array([one.offered for one in rounds])[steps[firsts], lanes[firsts]]
    ranks = losses.ranks[numbers[firsts]]
    scores = losses.quadratics[numbers[firsts]] * form[0][ranks][:, None]
    scores[:, 2] += form[1][ranks] / unit
    winner = scores[np.arange(len(firsts)), :, moves[firsts]][:, :, None]
    gap = scores - winner
    gap[np.abs(gap) < SAME_ARITHMETIC * np.abs(winner).max(axis=1, keepdims=True)] = 0  # exact ties stay ties
    a, b, c = gap.swapaxes(0, 1)
    with np.errstate(all="ignore"):
        half = np.where(offered, -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2, np.nan)
        roots = np.hstack([half / a, c / half])
    edge = np.full((len(roots), 1), np.inf)
    roots = np.hstack([-edge, np.sort(np.where(np.isnan(roots), np.inf, roots), axis=1), edge])
    below = (roots[kinds] <= points[lanes, None]).argmin(axis=1)
    left = np.full(len(points), -np.inf)
    right = np.full(len(points), np.inf)
    np.maximum.at(left, lanes, roots[kinds, below - 1])
    np.minimum.at(right, lanes, roots[kinds, below])
    return left, right
