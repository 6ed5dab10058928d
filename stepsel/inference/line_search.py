"""Where, along a line of responses, does the search select the same model? (Sugiyama, Duy and Takeuchi 2021.)

Along y + s·u every model's RSS is a quadratic in s, so each comparison that the search makes holds between two roots.
The search is run at one point of every stretch not yet accounted for, until none is left.
"""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.scoring.scorer import Fits, Space
from stepsel.scoring.updating import UpdatingScorer
from stepsel.search.records import Plan, Round
from stepsel.search.stepwise import walk

_RESOLUTION = 1e-9  # relative; narrower stretches are not searched
_MAX_LANES = 256


class _Line:
    """Each visited model's moves as quadratics in s, in standard form: coefficients of s², s and 1."""

    def __init__(self, space: Space, plan: Plan, direction: Floats, selected: Sequence[int]) -> None:
        self.space, self._plan, self._direction = space, plan, direction
        self._selected = plan.scope.mask(selected)
        self._known: dict[bytes, tuple[Floats, Ints]] = {}

    def at(self, included: Mask) -> tuple[Floats, Ints]:
        key = included.tobytes()
        if key not in self._known:
            self._known[key] = self._compute(included)
        return self._known[key]

    def _compute(self, included: Mask) -> tuple[Floats, Ints]:
        space, count = self.space, len(included)
        has_extra, lacks_some = (included & ~self._selected).any(), (self._selected & ~included).any()
        if (has_extra and not self._plan.backward) or (lacks_some and not self._plan.forward):
            # A one-way search cannot come back to the selected model, so it may as well stop here.
            return np.outer([0, 0, 1], np.ones(count + 1)), np.append(np.ones(count, int), 0)
        moves = self._plan.moves(included[None])[0]
        vectors, pair = space.problem.vectors, np.array([self._direction, space.problem.response])
        scorer = UpdatingScorer(space.problem, space.layout, space.scope, np.flatnonzero(included).tolist())
        fits, active = scorer.try_moves(moves), vectors[scorer.basis.active]
        quadratics = np.repeat(_quadratic((pair - pair @ scorer.basis.dual.T @ active).T)[:, None], count + 1, axis=1)
        turns, irregular = scorer.turns(moves, fits, most=4096)
        for terms, turn in turns:
            quadratics[:, terms] -= turn.sign * _quadratic(turn.directions(active, vectors) @ pair.T)
        for term in irregular:
            solution = scorer.solve_after(term)
            quadratics[:, term] = _quadratic((pair - pair @ solution.dual_basis().T @ vectors[solution.columns]).T)
        return quadratics, fits.rank


def _quadratic(pairs: Floats) -> Floats:
    """The squared length of s·u + y, given u and y in the last axis."""
    u, y = pairs[..., 0], pairs[..., 1]
    return np.array([(u * u).sum(axis=-1), 2 * (u * y).sum(axis=-1), (y * y).sum(axis=-1)])


class _LineScorer:
    """One lane for each point on the line."""

    def __init__(self, line: _Line, points: Floats) -> None:
        self._line, self._points = line, points[:, None]
        self._included = np.tile(np.append(line.space.scope.mask(line.space.scope.start), False), (len(points), 1))
        self.history: list[Floats] = []

    def try_moves(self, moves: Mask) -> Fits:
        models = self._included[:, :-1]
        quadratics, ranks = map(np.array, zip(*map(self._line.at, models)))
        self.history.append(quadratics)
        rss = (quadratics[:, 0] * self._points + quadratics[:, 1]) * self._points + quadratics[:, 2]
        problem = self._line.space.problem
        return Fits(np.clip(rss, problem.perfect, 1e307 / max(problem.unit, 1)) * problem.unit, ranks)

    def apply(self, moves: Ints) -> None:
        self._included[np.arange(len(moves)), moves] ^= True


def selection_region(
    space: Space, plan: Plan, selected: Sequence[int], direction: Floats, lowest: float, unit: float
) -> Floats:
    """Return the stretches of s above `lowest`, as rows of two ends, on which the search ends at `selected`.

    `unit` is a typical distance along the line.
    """
    line, target = _Line(space, plan, direction, selected), plan.scope.mask(selected)
    form = plan.criterion.linear_form(np.arange(space.nobs + space.layout.widths.max() + 2), space)
    gaps, found = [(lowest, np.inf)], []
    while gaps:
        (lows, highs), gaps = np.array(gaps[:_MAX_LANES]).T, gaps[_MAX_LANES:]
        # The observed response first; after that, somewhere unremarkable inside each gap.
        with np.errstate(invalid="ignore"):
            reach = np.minimum(0.47 * (highs - lows), np.maximum(unit, np.minimum(np.abs(lows), np.abs(highs))))
            points = np.where((lows < 0) & (highs > 0), 0, np.where(lows >= 0, lows + reach, highs - reach))
        scorer = _LineScorer(line, points)
        rounds, included, _ = walk(plan, scorer, space, lanes=len(points))
        left, right = _stretches(rounds, scorer.history, points, form, space.problem.unit)
        slack = _RESOLUTION * (unit + np.abs(points))
        left, right = (
            np.maximum(np.minimum(left, points - slack), lows),
            np.minimum(np.maximum(right, points + slack), highs),
        )
        found += np.column_stack([left, right])[(included == target).all(axis=1)].tolist()
        for low, high in ((lows, left), (right, highs)):
            with np.errstate(invalid="ignore"):
                is_open = (high - low > 4 * slack) & (np.minimum(np.abs(low), np.abs(high)) < 1e7 * unit)
            gaps += zip(low[is_open].tolist(), high[is_open].tolist())
    return np.array(sorted(found)).reshape(-1, 2)


def _stretches(
    rounds: list[Round], history: list[Floats], points: Floats, form: tuple[Floats, Floats], unit: float
) -> tuple[Floats, Floats]:
    """For each lane, the nearest points on either side at which some comparison changes its outcome."""
    lanes = np.arange(len(points))
    left, right = np.full(len(points), -np.inf), np.full(len(points), np.inf)
    for one, quadratics in zip(rounds, history):
        scores = quadratics * form[0][one.fits.rank][:, None]
        scores[:, 2] += form[1][one.fits.rank] / unit
        winner = scores[lanes, :, one.move][:, :, None]
        gap = scores - winner
        gap[np.abs(gap) < 1e-12 * np.abs(winner).max(axis=1, keepdims=True)] = 0  # exact ties stay ties
        a, b, c = gap.swapaxes(0, 1)
        with np.errstate(all="ignore"):
            half = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
            counts = one.offered & ~one.is_forced[:, None] & one.tried.any(axis=1, keepdims=True)
            roots = np.where(counts, np.array([half / a, c / half]), np.nan)
        left = np.maximum(left, np.max(roots, axis=(0, 2), where=roots <= points[:, None], initial=-np.inf))
        right = np.minimum(right, np.min(roots, axis=(0, 2), where=roots > points[:, None], initial=np.inf))
    return left, right
