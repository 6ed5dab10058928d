"""Refits a model with its own linear predictor as the only column. The coefficient is the calibration slope."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.sample import Sample
from stepsel.fitting.family import Family
from stepsel.fitting.fit import State
from stepsel.fitting.lane_newton import climb_together, suits_lanes
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.newton import climb
from stepsel.fitting.objective import Plane, RowObjective
from stepsel.fitting.outcomes import Forecast, mean
from stepsel.linalg.design_matrix import DenseMatrix
from stepsel.tolerances import FLAT, TIED_PREDICTORS


class Recalibration(NamedTuple):
    """For each model, the best predictors are `levels` plus `slope` times its own, beside the offset.

    All are NaN where there is no finite best, and the slope is NaN too for a model that says the same of every row.
    """

    levels: Floats
    slope: Floats
    extras: Floats


def recalibrate(
    family: Family, sample: Sample, forecast: Forecast, counts: Floats | None = None, slope: float | None = None
) -> Recalibration:
    """`counts` say how often each model's rows occur. A `slope` that is given is held."""
    predictors = forecast.predictors
    weights = np.broadcast_to(sample.prior_weights * (1 if counts is None else counts), predictors[:, 0].shape)
    with np.errstate(all="ignore"):
        centres = mean(predictors, weights[:, None])
        moved = predictors - centres[:, :, None]
        spreads = mean(np.abs(moved).mean(axis=1), weights)
        varies = spreads > TIED_PREDICTORS * np.abs(centres).max(axis=1)
        spreads[~varies] = 1
        centres *= family.has_constant
        columns = (moved if family.has_constant else predictors) / spreads[:, None, None]
        is_free = varies & (slope is None)
        start = np.column_stack([centres, spreads * (1 if slope is None else slope), forecast.extras])
        if family.is_quadratic:
            found = _by_least_squares(sample, columns[:, 0], weights, start, is_free)
        else:
            found = _by_likelihood(cast(LikelihoodFamily, family), sample, columns, counts, start, is_free)
    count = predictors.shape[1]
    slopes = found[:, count] / spreads
    levels = found[:, :count] - slopes[:, None] * centres
    return Recalibration(levels, np.where(varies, slopes, np.nan), found[:, count + 1 :])


def _by_least_squares(sample: Sample, column: Floats, weights: Floats, start: Floats, is_free: Mask) -> Floats:
    levels = mean(sample.target, weights)
    slopes = mean(column * (sample.target - levels[:, None]), weights) / mean(column**2, weights)
    return np.column_stack([levels, np.where(is_free, slopes, start[:, 1])])


def _by_likelihood(
    family: LikelihoodFamily, sample: Sample, columns: Floats, counts: Floats | None, start: Floats, is_free: Mask
) -> Floats:
    """Parameters are each predictor's level, the slope, and the extras."""
    likelihood = family.likelihood_on(sample)
    moves = np.ones(start.shape, bool)
    moves[:, : likelihood.predictors] = family.has_constant
    moves[:, likelihood.predictors] = is_free
    found = start.copy()
    is_done = np.zeros(len(start), bool)
    if suits_lanes(likelihood):
        lanes = _OwnColumns(columns[:, 0], sample.offset, counts)
        summits = climb_together(likelihood, lanes, np.arange(len(start)), start, moves)
        found = summits.optimum
        is_done = summits.is_certified
    for lane in np.flatnonzero(~is_done):
        rows = np.arange(len(sample)) if counts is None else np.repeat(np.arange(len(sample)), counts[lane].astype(int))
        own = sample if counts is None else sample.take(rows)
        design = DenseMatrix(np.vstack([np.ones(len(rows)), columns[lane][:, rows]]))
        whole = RowObjective(family.likelihood_on(own), design, own.offset, has_constant=True)
        found[lane] = _alone(whole, start[lane], moves[lane])
    return found


def _alone(whole: RowObjective, start: Floats, moves: Mask) -> Floats:
    """In `whole` every predictor has every column. Here each has only its own, and all share one slope."""
    if not moves.any():
        return start
    likelihood = whole.likelihood
    count = likelihood.predictors
    own = np.arange(count)
    axes = np.zeros((len(start), count * (count + 1) + likelihood.extras))
    axes[own, own * (count + 1)] = 1
    axes[count, own * (count + 1) + 1 + own] = 1
    axes[count + 1 :, count * (count + 1) :] = np.eye(likelihood.extras)
    plane = Plane(whole, (start * ~moves) @ axes, axes[moves])
    null_levels, null_extras = likelihood.start()
    optimum = climb(plane, [start[moves], np.concatenate([null_levels, [0], null_extras])[moves]])
    undefined = np.full(len(start), np.nan)
    # With neither deviance nor curvature the rows say nothing of the slope, as when none has an event.
    if optimum is None or (optimum.deviance == 0 and not plane.information(optimum.parameters).any()):
        return undefined
    if optimum.state in (State.SEPARATED, State.UNCONVERGED):
        # A fit that was itself separated is already as good as any multiple of it.
        deviance = plane.evaluate(start[moves][None])[0][0]
        return start if deviance - optimum.deviance <= 100 * FLAT * (abs(deviance) + likelihood.floor) else undefined
    found = start.copy()
    found[moves] = optimum.parameters
    return found


@dataclass(frozen=True, eq=False, repr=False)
class _OwnColumns:
    """For each lane, a constant and a column of its own."""

    columns: Floats
    offset: Floats | None
    counts: Floats | None

    def predictors(self, parameters: Floats, lanes: Ints) -> Floats:
        predictors = self.columns[lanes] * parameters[:, 1:]
        predictors += parameters[:, :1]
        return predictors if self.offset is None else predictors + self.offset

    def derivatives(self, scores: Floats, curvatures: Floats, lanes: Ints) -> tuple[Floats, Floats]:
        columns = self.columns[lanes]
        if self.counts is not None:
            scores = scores * self.counts[lanes]
            curvatures = curvatures * self.counts[lanes]
        gradient = np.column_stack([scores.sum(axis=1), np.einsum("ij,ij->i", scores, columns)])
        mixed = np.einsum("ij,ij->i", curvatures, columns)
        entries = [curvatures.sum(axis=1), mixed, mixed, np.einsum("ij,ij,ij->i", curvatures, columns, columns)]
        return gradient, np.column_stack(entries).reshape(-1, 2, 2)
