"""Exact search: what to look for, by which route, and the winners in order."""

import math
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.errors import FitError, ScopeError
from stepsel.fitting.space import Space
from stepsel.formula.scope import Scope
from stepsel.linalg.problem import Problem
from stepsel.linalg.solution import residual_squares, solve_all
from stepsel.scoring.criteria import Aicc, Criterion
from stepsel.scoring.scorer import Fits
from stepsel.scoring.submodels import Submodels
from stepsel.search.exact.batched import BatchedSearch
from stepsel.search.exact.general import GeneralJudge, bound_slack, score_model
from stepsel.search.exact.kernels import Kernels
from stepsel.search.exact.linear import LinearJudge
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.shortlist import STOP, Goal, Shortlist
from stepsel.search.exact.tree import count_models, least_size, search_tree
from stepsel.search.records import Plan
from stepsel.search.stepwise import search
from stepsel.threads import one_blas_thread
from stepsel.tolerances import INFLATION_FOR_FITS, TIE

MAX_TERMS_ENUMERATED = 22
MAX_TERMS_BATCHED = 30
MAX_TERMS_BY_NODE = 20
MAX_TERMS_REFITTED = 15
MAX_NEAR = 10_000
_FEW_WINNERS = 8  # are refitted in less time than it takes to show that there is no need


@dataclass(frozen=True, eq=False, repr=False)
class ExactPlan:
    """Find `nbest` models of every size or, with a `margin`, all that come that close to the best criterion."""

    scope: Scope
    criterion: Criterion
    nbest: int = 1
    margin: float | None = None
    max_size: int | None = None
    time_limit: float | None = None
    n_jobs: int = -1
    progress: bool = True
    known: tuple[tuple[int, ...], ...] = ()  # models to consider even if the search is cut short


class Found(NamedTuple):
    """The models, sorted by size and loss or, with a margin, by `values`.

    If the search was cut short, `bounds` has, by size, the loss that an unseen model may reach, and `bound` the
    criterion.
    """

    models: list[tuple[int, ...]]
    fits: Fits
    values: Floats
    proven: bool
    bounds: Floats
    bound: float
    is_crowded: bool  # some size had more good models than there was room for


def search_exactly(plan: ExactPlan, space: Space) -> Found:
    per_size = min(plan.nbest, 2 ** len(plan.scope.terms)) if not plan.margin else 64
    if per_size > MAX_NEAR:
        raise ScopeError(f"nbest={plan.nbest:,} is more than the limit of {MAX_NEAR:,} models of each size.")
    is_small = space.nobs * len(space.scope.terms) ** 2 < 1e8
    while True:
        with one_blas_thread() if is_small else nullcontext():
            found = _search(plan, space, per_size)
        if not (found.proven and found.is_crowded):
            return found
        if per_size >= MAX_NEAR and not plan.margin:
            raise ScopeError(f"Aliased terms give more than {MAX_NEAR:,} ways to write one size's models. Remove some.")
        if per_size >= MAX_NEAR:
            raise ScopeError(f"More than {MAX_NEAR:,} models of one size are within the margin. Give a smaller margin.")
        per_size = min(16 * per_size, MAX_NEAR)


def _search(plan: ExactPlan, space: Space, per_size: int) -> Found:
    criterion = plan.criterion
    is_fixed = space.has_fixed_coding(())
    encoding = space.source.encoding
    factors = tuple(encoding.factors)
    widest = space.layout.widths if is_fixed else encoding.widths([(term, factors) for term in space.scope.terms])
    sizes = space.rank_of(min(int(np.sum(widest)), space.nobs - space.intercept)) + 1
    largest = min(sizes - 1, space.family.largest_rank(space.source), plan.max_size or sizes)
    has_kernel = space.family.is_quadratic and is_fixed and criterion.has_kernel
    required = space.scope.required()
    may_batch = criterion.is_of_deviance_and_rank and (~required).sum() <= MAX_TERMS_BATCHED
    submodels = Submodels.of(space) if may_batch else None
    if submodels is None:
        _check_size(plan, space, largest, has_kernel)
    least = least_size(space, required)
    _check_smallest(plan, space, least)
    unit = space.problem.unit if has_kernel else 1.0
    shortlist = Shortlist(_goal(plan, space, per_size, np.maximum(np.arange(sizes), least), unit), largest)
    runner = Runner(shortlist.signals, time_limit=plan.time_limit, n_jobs=plan.n_jobs, progress=plan.progress)
    with closing(runner):
        if submodels is not None:
            BatchedSearch(space, submodels, shortlist, runner).run()
        elif not has_kernel:
            search_tree(space, shortlist, runner, GeneralJudge(space, criterion, shortlist))
        elif criterion.is_of_deviance_and_rank:
            search_tree(space, shortlist, runner, LinearJudge(space, shortlist, Kernels(space, shortlist, runner)))
        else:
            smallest = tuple(np.flatnonzero(required).tolist())
            shortlist.add(least, _refit(space, criterion, [smallest]).loss_or_deviance[0] / unit, smallest)
            Kernels(space, shortlist, runner).enumerate_by(criterion)
    if has_kernel and shortlist.signals[STOP]:
        _add_stepwise_path(plan, space, shortlist)
        shortlist.bounds[: least + 1] = np.inf  # only the forced model is that small
    return _ranked(plan, space, *_winners(plan, space, shortlist, unit), shortlist, unit)


def _add_stepwise_path(plan: ExactPlan, space: Space, shortlist: Shortlist) -> None:
    """A search that was cut short should at least be no worse than a stepwise one."""
    forced = [plan.scope.terms[number] for number in np.flatnonzero(plan.scope.required())]
    scope = Scope(plan.scope.formula.with_terms(forced), plan.scope.terms, forced)
    path = search(Plan(scope, plan.criterion, max_size=plan.max_size), replace(space, scope=scope, notes={}))
    for model, visit in zip(path.models, path.rounds):
        loss = visit.fits.loss_or_deviance[-1]
        shortlist.add(int(visit.fits.rank[-1]), float(loss) / space.problem.unit, tuple(sorted(model)))


def _winners(plan: ExactPlan, space: Space, shortlist: Shortlist, unit: float) -> tuple[list[tuple[int, ...]], Fits]:
    """The models that are left on the shortlist. They are scored afresh unless its losses say all, in full accuracy."""
    left = {
        _without_idle_terms(space, model, size): (loss * unit, size)
        for size, shelved in enumerate(shortlist.models)
        for model, loss in sorted(shelved.items())
        if loss <= shortlist.limits[size]
    }
    if not left:
        raise FitError(
            f"No model could be scored by {plan.criterion.name} within the limits: the forced terms may exceed the "
            "rows, a row may have leverage 1, or time_limit may be too short."
        )
    models = list(dict.fromkeys([*left, *plan.known]))
    is_doubtful = space.family.is_quadratic and (len(models) < _FEW_WINNERS or not _is_well_conditioned(space.problem))
    if is_doubtful or plan.known or not plan.criterion.is_of_deviance_and_rank:
        fits = _refit(space, plan.criterion, models)
    else:
        fits = Fits(*map(np.array, zip(*left.values())))
    if space.family.is_quadratic:
        fits.deviance[fits.rank == space.intercept] = max(space.total, space.perfect)  # so that R² is exactly 0
    return models, fits


def _is_well_conditioned(problem: Problem) -> bool:
    if len(problem.vectors) > problem.vectors.shape[1]:
        return False
    upper = solve_all(problem)
    return len(upper.kept) == upper.width and upper.worst_inflation < INFLATION_FOR_FITS and not upper.is_perfect


def _without_idle_terms(space: Space, model: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """A search passes through terms that add nothing: aliased margins, and factors in which a later one is nested."""
    widths = space.layout.widths.take(model).tolist()
    if (rank < space.rank_of(sum(widths)) or 0 in widths) and space.has_fixed_coding(()):
        included = space.scope.mask(model)
        for term in np.flatnonzero(space.scope.movable(included[None])[0] & included)[::-1]:
            rest = tuple(other for other in model if other != term)
            if least_size(space, space.scope.mask(rest)) == rank:
                return _without_idle_terms(space, rest, rank)
    return model


def _ranked(
    plan: ExactPlan, space: Space, models: list[tuple[int, ...]], fits: Fits, shortlist: Shortlist, unit: float
) -> Found:
    criterion = plan.criterion
    values = criterion.values(fits, space)
    if plan.margin is None:
        order = np.lexsort((fits.loss_or_deviance, fits.rank))
        order = order[np.arange(len(order)) - np.searchsorted(fits.rank[order], fits.rank[order]) < plan.nbest]
    else:
        order = np.argsort(values, kind="stable")
        slack = TIE * (abs(values.min()) + criterion.tie_floor)
        order = order[values[order] <= values.min() + plan.margin + slack]
        if plan.margin == 0:
            order = np.sort(order)[:1]  # of models that tie, the smallest
    is_open = (shortlist.bounds < shortlist.limits) & bool(shortlist.signals[STOP])
    bounds = np.where(is_open, np.maximum(shortlist.bounds * unit, space.perfect), np.inf)
    bound = min(float(values.min()), _criterion_bound(plan, space, np.flatnonzero(is_open), bounds[is_open]))
    return Found(
        [models[place] for place in order],
        fits.pick(order),
        values[order],
        not is_open.any(),
        bounds,
        bound,
        _is_crowded(plan, shortlist, fits.rank, values),
    )


def _is_crowded(plan: ExactPlan, shortlist: Shortlist, ranks: Ints, values: Floats) -> bool:
    """A full size may hide more models: if its worst is within the margin, or if some were one model padded out."""
    full = [size for size, shelved in enumerate(shortlist.models) if len(shelved) == shortlist.goal.per_size]
    if not plan.margin:
        return plan.nbest > 1 and any(np.count_nonzero(ranks == size) < plan.nbest for size in full)
    return any(
        max(shortlist.models[size].values()) <= shortlist.limits[size]
        and values[ranks == size].max(initial=-np.inf) <= values.min() + plan.margin
        for size in full
    )


def _criterion_bound(plan: ExactPlan, space: Space, sizes: Ints, losses: Floats) -> float:
    if not len(sizes):
        return math.inf
    if not plan.criterion.is_of_deviance_and_rank:
        return float(losses.min())
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(plan.criterion.values(Fits(losses, sizes), space), nan=-np.inf).min())


def _refit(space: Space, criterion: Criterion, models: list[tuple[int, ...]]) -> Fits:
    """Score each model afresh; a linear one by QR."""
    if space.family.is_quadratic and criterion.is_of_deviance_and_rank and space.has_fixed_coding(()):
        rss, ranks = residual_squares(space.problem, [space.layout.columns(model) for model in models])
        return Fits(np.maximum(rss * space.problem.unit, space.perfect), ranks)
    scored = [score_model(space, criterion, model, space.scope.mask([])).pick(-1) for model in models]
    losses = None if scored[0].loss is None else np.array([one.loss for one in scored])
    return Fits(np.array([one.deviance for one in scored]), np.array([one.rank for one in scored]), losses)


def _goal(plan: ExactPlan, space: Space, per_size: int, ranks: Ints, unit: float) -> Goal:
    """Express the criterion as a score that is linear in the loss, so that it can prune."""
    criterion = plan.criterion
    family = space.family
    by_loss = Goal(per_size, np.ones(len(ranks)), np.zeros(len(ranks)), 1.0, math.inf)
    if plan.margin is None:
        return by_loss
    margin = plan.margin + bound_slack(space)
    if not criterion.is_of_deviance_and_rank:
        return by_loss._replace(margin=margin / unit)
    if not family.is_quadratic:
        if family.misfit_form(criterion.scale) != "linear":
            return by_loss
        slope = np.diff(family.misfit(np.array([0.0, 1e6]), space, criterion.scale))[0] / 1e6
        offsets = np.minimum(criterion.values(Fits(np.zeros(len(ranks)), ranks), space), 1e300)
        return Goal(per_size, np.full(len(ranks), slope), offsets, 1.0, margin)
    slopes, offsets = criterion.linear_form(ranks, space)
    if criterion.is_logarithmic(space):
        return Goal(per_size, slopes, offsets, (1 + TIE) * math.exp(min(margin / space.nobs, 50)), 0.0)
    return Goal(per_size, slopes * unit, offsets, 1 + TIE, margin)


def _check_smallest(plan: ExactPlan, space: Space, least: int) -> None:
    if plan.max_size is not None and least > plan.max_size:
        raise ScopeError(f"The forced terms need {least} coefficients, which is more than max_size={plan.max_size}.")
    is_aicc = plan.margin is not None and isinstance(plan.criterion, Aicc)
    if is_aicc and np.isinf(plan.criterion.values(Fits(np.ones(1), np.array([least])), space)).all():
        raise FitError(f"AICc is undefined for every model: {space.nobs} rows are too few. Use another criterion.")


def _check_size(plan: ExactPlan, space: Space, largest: int, has_kernel: bool) -> None:
    """Refuse a scope that is too large for a route other than the linear bounds and the batches."""
    criterion = plan.criterion
    widths = space.layout.widths[~space.scope.required()]
    if has_kernel:
        count = 0 if criterion.is_of_deviance_and_rank else count_models(widths, largest - space.rank_of(0))
        if count <= 2**MAX_TERMS_ENUMERATED:
            return
        most, reason = MAX_TERMS_ENUMERATED, f"by {criterion.name}"
    elif not (criterion.is_of_deviance_and_rank and space.has_fixed_coding(())):
        most, reason = MAX_TERMS_REFITTED, "that must refit every model"
    elif len(widths) > MAX_TERMS_BATCHED:
        most, reason = MAX_TERMS_BATCHED, f"for {space.family.name}"
    else:
        most = MAX_TERMS_BY_NODE
        reason = f"for {space.family.name} whose models cannot be fitted in batches, as when one is aliased,"
    if len(widths) > most:
        raise ScopeError(
            f"An exact search {reason} takes at most {most} free terms, and this scope has {len(widths)}. "
            f"Force or leave out some terms{', give max_size' * has_kernel}, or use step()."
        )
