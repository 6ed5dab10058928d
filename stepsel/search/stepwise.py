"""The stepwise loop. It advances any number of searches in step, so that resampling pays Python's costs only once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.scoring.criteria import Context, Criterion, Press
from stepsel.scoring.engines import make_scorer
from stepsel.scoring.scorer import Fits, Lanes, OneLane, Space
from stepsel.scoring.significance import PartialF
from stepsel.search.choice import choose_move, lowest
from stepsel.search.records import Path, Plan, Round, Stop

_ABSENT = 1 << 60  # places in the unsorted table: <none>, the model's terms by degree and entry, then the absent ones
_DEGREE = 1 << 40


class Walk(NamedTuple):
    rounds: list[Round]
    included: Mask
    stops: Ints


def search(plan: Plan, space: Space) -> Path:
    scorer = make_scorer(space, plan.scope.start, plan.criterion, plan.engine)
    rounds, _, (stop,) = walk(plan, OneLane(scorer), space, lanes=1)
    moves = [int(one.move[0]) for one in rounds[:-1]]
    path = Path(plan, rounds, moves, _explained(Stop(stop), plan, rounds[-1].lane(0), space))
    _check_finite(path, space)
    if plan.choose is None:
        return path
    values = values_along(path, plan.choose, space)
    if np.isinf(values).all():
        raise FitError(f"{plan.choose.name} is undefined for every model on the path, so it cannot choose one.")
    allowed = np.array([[one.offered[0, -1] for one in rounds[: path.length]]])
    chosen = lowest(values[None], allowed, np.arange(len(values)), plan.choose.tie_floor)[0]
    return replace(path, choose_values=values, chosen=int(chosen))


def walk(plan: Plan, scorer: Lanes, context: Context, *, lanes: int) -> Walk:
    scope, criterion = plan.scope, plan.criterion
    none = len(scope.terms)
    first_cells = np.arange(lanes) * (none + 1)
    included = np.zeros((lanes, none + 1), bool)
    included[:, scope.start] = True
    terms = included[:, :none]
    absent_places = np.append(_ABSENT + np.arange(none), 0)
    entry_places = np.append(scope.degrees * _DEGREE + none, 0)
    places = np.tile(absent_places, (lanes, 1))
    places[:, scope.start] = scope.degrees[scope.start] * _DEGREE + np.arange(len(scope.start))
    visits = _Visits(lanes) if plan.forward and plan.backward else None
    stops = np.zeros(lanes, int)
    rounds: list[Round] = []
    for number in range(plan.steps + 1):
        tried = plan.moves(terms)
        if number == plan.steps:
            stops[stops == 0], tried[:] = Stop.STEPS, False
        elif lanes > 1:
            tried[stops > 0] = False
        fits = scorer.try_moves(tried)
        if number == 0:
            _check_start(plan, fits, context)
        values = criterion.values(fits, context)
        offered, idle = _offers(plan, fits, tried, context)
        move = choose_move(criterion, values, offered, included, places)
        is_forced: Mask = np.zeros(lanes, bool)
        if idle is not None:
            idle &= terms
            is_forced = np.asarray(idle.any(axis=1))
            move = np.where(is_forced, np.where(idle, places[:, :none], -1).argmax(axis=1), move)
        if plan.max_size is not None:
            move[~(offered.take(first_cells + move) | is_forced)] = none
        if fits.misfit is not None and rounds and not isinstance(criterion, PartialF):
            # A GLM's table only estimates the AIC, so a move can turn out worse once it is fitted.
            before = rounds[-1]
            worse = (values[:, -1] > before.values[:, -1] + 1e-7) & before.offered[:, -1] & ~before.is_forced
            worse &= fits.deviance[:, -1] > context.perfect
            stops[worse], move[worse] = Stop.WORSENED, none
        if visits is not None:
            again = visits.repeats(move, none)
            stops[again], move[again] = Stop.REVISITED, none
        rounds.append(Round(fits, values, tried, offered, move, is_forced))
        staying = move == none
        if np.count_nonzero(staying):
            stops[staying & (stops == 0)] = Stop.NO_IMPROVEMENT
            if staying.all():
                break
        scorer.apply(move)
        cells = first_cells + move
        leaves = included.take(cells)
        included.put(cells, leaves ^ ~staying)
        places.put(cells, np.where(leaves, absent_places[move], entry_places[move] + number))
    return Walk(rounds, terms, stops)


def values_along(path: Path, criterion: Criterion, space: Space) -> Floats:
    """Score the models on a path by another criterion."""
    scope = path.plan.scope
    scorer = make_scorer(space, scope.start, criterion, path.plan.engine)
    values = []
    for move in [None, *path.moves][: path.length]:
        if move is not None:
            scorer.apply(move)
        values.append(criterion.values(scorer.try_moves(scope.mask([])), space)[-1])
    return np.array(values)


def _offers(plan: Plan, fits: Fits, tried: Mask, context: Context) -> tuple[Mask, Mask | None]:
    """Return the rows of the table, and the moves worth no degrees of freedom, if there are any."""
    offered = np.empty(fits.rank.shape, bool)
    offered[:, :-1], offered[:, -1] = tried, True
    ranks, current = fits.rank[:, :-1], fits.rank[:, -1:]
    idle = tried & (ranks == current)
    has_idle = np.count_nonzero(idle) > 0
    if has_idle:
        offered[:, :-1] ^= idle
    if plan.forward or plan.max_size is not None:
        offered[:, :-1] &= (ranks <= _largest_rank(plan, context)) | (ranks < current)
    if plan.max_size is not None:
        offered[:, -1:] = current <= plan.max_size
    if fits.tolerance is not None and isinstance(plan.criterion, PartialF):
        offered &= fits.tolerance >= plan.criterion.tolerance
    return offered, idle if has_idle else None


def _largest_rank(plan: Plan, context: Context) -> int:
    limit = context.nobs - context.method.estimates_dispersion
    return limit if plan.max_size is None else min(limit, plan.max_size)


def _check_start(plan: Plan, fits: Fits, context: Context) -> None:
    rank = int(fits.rank[:, -1].max())
    if context.method.estimates_dispersion and rank >= context.nobs:
        raise FitError(
            f"The starting model has rank {rank} on {context.nobs} rows, so no residual degrees of freedom are left. "
            "Use forward selection from a small model, as in step(lm('y ~ 1', data), scope='all', direction='forward')."
        )


def _check_finite(path: Path, space: Space) -> None:
    criterion = path.plan.criterion
    if isinstance(criterion, Press):
        for one in path.rounds:
            for term in np.flatnonzero(one.tried & np.isinf(one.values[:-1]) & np.isfinite(one.values[-1])).tolist():
                space.note("leverage", space.scope.label(term))
    if not isinstance(criterion, PartialF) and not path.all_rounds[-1].values[0, -1] < np.inf:
        cause = (
            "a row has leverage 1"
            if isinstance(criterion, Press)
            else "it has too few rows, or predictions out of range"
        )
        raise FitError(
            f"{criterion.name} is undefined for the starting model ({cause}), and no single move mends that. "
            "Start from a smaller model, or use another criterion."
        )


def _explained(stop: Stop, plan: Plan, last: Round, context: Context) -> Stop:
    """Say more exactly why no move was made."""
    if stop != Stop.NO_IMPROVEMENT:
        return stop
    if context.perfect and last.fits.deviance[-1] <= context.perfect:
        return Stop.PERFECT_FIT
    if not last.tried.any():
        return Stop.NO_CANDIDATES
    barred = last.tried & (last.fits.rank[:-1] > max(_largest_rank(plan, context), last.fits.rank[-1]))
    if isinstance(plan.criterion, PartialF):
        wanted = ~(last.values[:-1] > plan.criterion.limit(plan.criterion.enter))
    else:
        wanted = last.values[:-1] < last.values[-1]
    if (barred & (wanted | (last.fits.rank[:-1] >= context.nobs))).any():
        return Stop.MAX_SIZE if _largest_rank(plan, context) == plan.max_size else Stop.NO_RESIDUAL_DF
    return stop


class _Visits:
    """The models that each lane has seen, as bit sets of the terms that differ from the start."""

    def __init__(self, lanes: int) -> None:
        self._current = [0] * lanes
        self._seen = {(lane, 0) for lane in range(lanes)}

    def repeats(self, moves: Ints, none: int) -> list[int]:
        repeating = []
        for lane, move in enumerate(moves.tolist()):
            if move != none:
                self._current[lane] ^= 1 << move
                if (lane, self._current[lane]) in self._seen:
                    repeating.append(lane)
                self._seen.add((lane, self._current[lane]))
        return repeating
