"""Searches many resamples of a small problem side by side. A lane that cannot be trusted is left out."""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.inference.reruns import Reruns
from stepsel.linalg.design_matrix import ALL
from stepsel.linalg.layout import Layout
from stepsel.linalg.sweeps import eliminate, has_tolerance
from stepsel.scoring.stacked import StackedContext, StackedScorer
from stepsel.scoring.stacked_likelihood import StackedLikelihoodScorer, can_stack_likelihood
from stepsel.search.records import Plan
from stepsel.search.stepwise import walk
from stepsel.sources.clusters import is_clustered
from stepsel.tolerances import VANISHED

_MOST_COLUMNS = 48
_MOST_PRODUCTS = 4_000_000  # rows x columns²
_MOST_CELLS = 2_000_000  # rows x lanes
_MOST_LANES = 250


class StackedFits(NamedTuple):
    """A row for each of the `lanes` that were safe.

    `fit` has a predictor for each, on all the upper model's columns, with zero for those outside the model or aliased.
    A column `is_lost` if it is aliased though it varies. `deviances` are the model's, the null model's, and the
    model's on the data.
    """

    lanes: Ints
    included: Mask
    fit: Fit
    is_aliased: Mask
    is_lost: Mask
    is_singular: Mask
    deviances: Floats


def count_stacked(reruns: Reruns) -> int:
    """How many resamples go side by side; 0 if they must go one at a time, as when their sizes differ."""
    space = reruns.space
    if reruns.stackable_plan is None or is_clustered(reruns.sample):
        return 0
    columns = int(space.layout.widths.sum()) + 1
    if columns > _MOST_COLUMNS or space.nobs * columns**2 > _MOST_PRODUCTS:
        return 0
    if not (space.family.is_quadratic or (can_stack_likelihood(space) and reruns.rank == space.rank_of(columns - 1))):
        return 0
    return min(_MOST_LANES, _MOST_CELLS // space.nobs)


def search_stacked(reruns: Reruns, counts: Floats) -> StackedFits | None:
    """`counts` say how often each resample has each row."""
    assert reruns.stackable_plan is not None
    search = _by_sweeping if reruns.space.family.is_quadratic else _by_newton
    return search(reruns, reruns.stackable_plan, counts)


def _by_newton(reruns: Reruns, plan: Plan, counts: Floats) -> StackedFits | None:
    space = reruns.space
    scorer = StackedLikelihoodScorer(space, plan.scope.start, counts)
    if plan.rule.tolerance:
        scorer.is_safe &= has_tolerance(_cross_products(reruns, counts)[2][:, :-1, :-1], plan.rule.tolerance)
    context = StackedContext.of(space, scorer.null_deviance)
    included = walk(plan, plan.rule.stacked(space, scorer), context, lanes=len(counts)).included
    if not len(lanes := np.flatnonzero(scorer.is_safe)):
        return None
    parameters = scorer.parameters[lanes]
    predictors = scorer.design.predictors(parameters, lanes)[:, None]
    with np.errstate(all="ignore"):
        on_data = scorer.likelihood.evaluate(predictors, np.empty((len(lanes), 0)), ALL).deviance
    slopes = parameters[:, int(space.intercept) :] / scorer.coordinates.spread
    return StackedFits(
        lanes,
        included[lanes],
        _as_fit(space, parameters[:, 0] * space.intercept, slopes),
        is_aliased=np.zeros(slopes.shape, bool),
        is_lost=np.zeros(slopes.shape, bool),
        is_singular=np.zeros(len(lanes), bool),
        deviances=np.column_stack([scorer.deviance[lanes], scorer.null_deviance[lanes], on_data]),
    )


def _cross_products(reruns: Reruns, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """The rows in standard form, with the response last; and each lane's means and cross-product about them."""
    space = reruns.space
    sample = reruns.sample
    problem = space.problem
    rows = (np.vstack([sample.matrix(space.blocks), sample.target]).T - problem.shift - problem.rest) / problem.scale
    weights = counts * sample.prior_weights
    totals = weights.sum(axis=1)
    means = weights @ rows / totals[:, None] * space.intercept
    products = (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
    cross = (weights @ products).reshape(len(counts), rows.shape[1], -1)
    cross -= totals[:, None, None] * means[:, :, None] * means[:, None]
    return rows, means, cross


def _by_sweeping(reruns: Reruns, plan: Plan, counts: Floats) -> StackedFits | None:
    space = reruns.space
    sample = reruns.sample
    problem = space.problem
    rows, means, cross = _cross_products(reruns, counts)
    gram, border, is_live = _with_dead_columns_idle(cross, space.layout)

    # Whether the whole resample is singular must be known too, whichever models the search visits.
    upper = StackedScorer(space, range(len(space.scope.terms)), gram, border, is_live)
    upper.try_moves(np.zeros((len(counts), len(space.scope.terms)), bool))  # checks the inflations
    is_safe = upper.is_safe & has_tolerance(gram, plan.rule.tolerance)
    if not is_safe.any():
        return None
    is_singular = upper.rank < reruns.rank
    with np.errstate(all="ignore"):
        total, variance = np.where(is_safe, [border[:, -1] * problem.unit, upper.rss / (space.nobs - upper.rank)], 1)
    starts_at_upper = len(plan.scope.start) == len(plan.scope.terms)
    scorer = upper if starts_at_upper else StackedScorer(space, plan.scope.start, gram, border, is_live)
    scorer.is_safe &= is_safe
    context = StackedContext.of(space, total[:, None], variance[:, None])
    included = walk(plan, plan.rule.stacked(space, scorer), context, lanes=len(counts)).included

    if not len(lanes := np.flatnonzero(scorer.is_safe)):
        return None
    included = included[lanes]
    slopes = scorer.slopes[lanes]
    levels = means[lanes, -1] - np.einsum("bj,bj->b", slopes, means[lanes, :-1])
    on_data = (rows[:, -1] - levels[:, None] - slopes @ rows[:, :-1].T) ** 2 @ sample.prior_weights * problem.unit
    is_aliased = included[:, space.layout.owners] & ~is_live[lanes]
    levels = problem.shift[-1] + (problem.rest[-1] + levels * problem.scale[-1])
    return StackedFits(
        lanes,
        included,
        _as_fit(space, levels, slopes * problem.scale[-1] / problem.scale[:-1]),
        is_aliased,
        is_lost=is_aliased & (np.diagonal(cross[lanes], axis1=1, axis2=2)[:, :-1] > VANISHED),
        is_singular=is_singular[lanes],
        deviances=np.column_stack([scorer.rss[lanes], total[lanes], on_data]),
    )


def _as_fit(space: Space, levels: Floats, slopes: Floats) -> Fit:
    centre = (space.problem.shift + space.problem.rest)[:-1]
    return Fit(levels, slopes, centre, space.intercept, rank=0, deviance=np.nan)


def _with_dead_columns_idle(cross: Floats, layout: Layout) -> tuple[Floats, Floats, Mask]:
    """A column that its own term makes redundant is the same in every model, so it can be one that explains nothing."""
    gram = cross[:, :-1, :-1].copy()
    border = cross[:, -1].copy()
    is_live = np.ones(gram.shape[:2], bool)
    for _, columns in layout.groups:
        pivots, _ = eliminate(gram[:, columns[:, :, None], columns[:, None]], border[:, columns])
        is_live[:, columns] = pivots > VANISHED
    lane, dead = np.nonzero(~is_live)
    gram[lane, dead] = gram[lane, :, dead] = border[lane, dead] = 0
    gram[lane, dead, dead] = 1
    return gram, border, is_live
