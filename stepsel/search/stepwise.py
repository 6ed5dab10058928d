"""The stepwise loop. It advances any number of searches in step, so that resampling pays Python's costs only once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.formula.scope import Scope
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


def search(plan: Plan, space: Space, *, with_tables: bool = False) -> Path:
    best_only = (
        isinstance(plan.criterion, Press) and plan.engine == "auto" and plan.max_size is None and not with_tables
    )
    scorer = make_scorer(space, plan.scope.start, plan.criterion, plan.engine, best_only=best_only)
    rounds, _, (stop,) = walk(plan, OneLane(scorer), space, lanes=1)
    moves = [int(one.move[0]) for one in rounds[:-1]]
    path = Path(plan, rounds, moves, _explained(Stop(stop), plan, rounds[-1].lane(0), space), has_tables=not best_only)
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
    models, none = _Models(plan.scope, lanes), len(plan.scope.terms)
    visits = _Visits(lanes) if plan.forward and plan.backward else None
    stops = np.zeros(lanes, int)
    rounds: list[Round] = []
    for number in range(plan.steps + 1):
        tried = plan.moves(models.terms)
        if number == plan.steps:
            stops[stops == Stop.RUNNING], tried[:] = Stop.STEPS, False
        elif lanes > 1:
            tried[stops != Stop.RUNNING] = False
        fits = scorer.try_moves(tried)
        if number == 0:
            _check_start(plan, fits, context)
        this = _decide(plan, models, fits, tried, context)
        if fits.misfit is not None and rounds and not isinstance(plan.criterion, PartialF):
            worse = _has_worsened(rounds[-1], this, context)
            stops[worse], this.move[worse] = Stop.WORSENED, none
        if visits is not None and (again := visits.repeats(this.move, none)):
            stops[again], this.move[again] = Stop.REVISITED, none
        rounds.append(this)
        moving = this.move != none
        if np.count_nonzero(moving) < lanes:
            stops[~moving & (stops == Stop.RUNNING)] = Stop.NO_IMPROVEMENT
            if not moving.any():
                break
        scorer.apply(this.move)
        models.apply(this.move, moving, number)
    return Walk(rounds, models.terms, stops)


def _decide(plan: Plan, models: "_Models", fits: Fits, tried: Mask, context: Context) -> Round:
    values = plan.criterion.values(fits, context)
    offered, idle = _offers(plan, fits, tried, context)
    move = choose_move(plan.criterion, values, offered, models.included, models.places)
    if plan.max_size is not None:
        move[~offered[np.arange(len(move)), move]] = tried.shape[1]
    if idle is None:
        return Round(fits, values, tried, offered, move, np.zeros(len(move), bool))
    # As in R, the last term that is worth no degrees of freedom leaves before anything else happens.
    idle &= models.terms
    is_forced = np.asarray(idle.any(axis=1))
    last_idle = np.where(idle, models.places[:, :-1], -1).argmax(axis=1)
    return Round(fits, values, tried, offered, np.where(is_forced, last_idle, move), is_forced)


def _has_worsened(before: Round, after: Round, context: Context) -> Mask:
    """A GLM's table only estimates the AIC, so a move can turn out worse once it is fitted."""
    was_free = before.offered[:, -1] & ~before.is_forced
    return (
        was_free & (after.values[:, -1] > before.values[:, -1] + 1e-7) & (after.fits.deviance[:, -1] > context.perfect)
    )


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


class _Models:
    """Each lane's terms, and their places in its unsorted table. The last column stands for `<none>`."""

    def __init__(self, scope: Scope, lanes: int) -> None:
        count = len(scope.terms)
        self._first_cells = np.arange(lanes) * (count + 1)
        self._absent_places = np.append(_ABSENT + np.arange(count), 0)
        self._entry_places = np.append(scope.degrees * _DEGREE + count, 0)
        self.included = np.tile(np.append(scope.mask(scope.start), False), (lanes, 1))
        self.terms = self.included[:, :-1]
        self.places = np.tile(self._absent_places, (lanes, 1))
        self.places[:, scope.start] = scope.degrees[scope.start] * _DEGREE + np.arange(len(scope.start))

    def apply(self, moves: Ints, moving: Mask, number: int) -> None:
        cells = self._first_cells + moves
        leaves = self.included.take(cells)
        self.included.put(cells, leaves ^ moving)
        self.places.put(cells, np.where(leaves, self._absent_places[moves], self._entry_places[moves] + number))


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
