"""Reruns a procedure on bootstrap resamples, and scores each one's model on its own rows and on the data."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.sample import Sample
from stepsel.fitting.fit import Fit
from stepsel.fitting.outcomes import Forecast
from stepsel.formula.coding import Block
from stepsel.inference.forecasts import bare, forecast_from, forecast_of, measure
from stepsel.inference.repeating import draw
from stepsel.inference.reruns import Rerun, Reruns, Troubles
from stepsel.inference.stacked_resamples import StackedFits, count_stacked, search_stacked
from stepsel.linalg.layout import Layout
from stepsel.sources.clusters import take_units
from stepsel.sources.designs import varying_columns


class Estimates(NamedTuple):
    """The coefficients of the selected terms by name, NaN if they could not be estimated; and what predicts."""

    params: dict[str, float]
    blocks: Sequence[Block]
    fit: Fit


class Resample(NamedTuple):
    """`scores` has a row for the resample and one for the data, and a column for each of `score`'s measures."""

    job: int
    model: tuple[int, ...]
    scores: Floats
    estimates: Callable[[], Estimates]  # put together only if someone asks


def resample(reruns: Reruns, seed: int, jobs: range) -> list[tuple[Resample | None, Troubles]]:
    """A resample is None if its selection failed."""
    sample = reruns.sample
    if not count_stacked(reruns):
        return [_alone(reruns, job, draw(sample, seed, job)) for job in jobs]
    draws = [draw(sample, seed, job) for job in jobs]
    counts = np.array([np.bincount(rows, minlength=len(sample)) for rows in draws], float)
    stacked = search_stacked(reruns, counts)
    together = {} if stacked is None else _together(reruns, jobs, counts[stacked.lanes], stacked)
    return [together.get(job) or _alone(reruns, job, rows) for job, rows in zip(jobs, draws)]


def score(
    reruns: Reruns, sample: Sample, forecast: Forecast, null_deviance: Floats | float, counts: Floats | None = None
) -> dict[str, Floats]:
    """The family's measures, after two of the deviance where that is a sum over rows."""
    measures = measure(reruns.space.family, sample, forecast, counts)
    if not reruns.is_by_row:
        return measures
    weight = sample.prior_weights.sum() if counts is None else counts @ sample.prior_weights
    with np.errstate(all="ignore"):
        return {"r2": 1 - forecast.deviance / null_deviance, "error": forecast.deviance / weight} | measures


def _scores(
    reruns: Reruns, sample: Sample, own: Forecast, null: Floats | float, on_data: Forecast, counts: Floats | None = None
) -> Floats:
    training = score(reruns, sample, own, null, counts)
    test = score(reruns, reruns.sample, on_data, reruns.space.null_deviance)
    scores = np.array([list(training.values()), list(test.values())]).transpose(2, 0, 1)
    scores[~np.isfinite(on_data.deviance)] = np.nan
    return scores


def _alone(reruns: Reruns, job: int, drawn: Ints) -> tuple[Resample | None, Troubles]:
    sample = take_units(reruns.sample, drawn)
    rerun, troubles = reruns.on(sample)
    if rerun is None:
        return None, troubles
    family = rerun.space.family
    model, blocks, fit = rerun.selection
    own = forecast_of(family, sample, blocks, fit, fit.deviance)
    on_data = forecast_of(family, reruns.sample, blocks, fit)
    (scores,) = _scores(reruns, sample, own, rerun.space.null_deviance, on_data)
    estimates = partial(Estimates, _params(reruns, rerun, troubles), blocks, bare(fit))
    return Resample(job, tuple(sorted(model)), scores, estimates), troubles


def _params(reruns: Reruns, rerun: Rerun, troubles: Troubles) -> dict[str, float]:
    _, blocks, fit = rerun.selection
    sample = rerun.space.source.rows()
    params = fit.params.copy()
    if troubles.singular and not sample.absorbed:
        is_lost = ~fit.is_kept & varying_columns(sample, blocks) & reruns.space.fit_blocks(blocks).is_kept
        by_predictor = params[: len(params) - len(fit.extras)].reshape(len(fit.levels), -1)
        _blank_shifted(by_predictor, np.tile(is_lost, (len(by_predictor), 1)), Layout(sample.encoding.widths(blocks)))
    return dict(zip(reruns.space.parameter_names(blocks), params.tolist()))


def _blank_shifted(params: Floats, is_lost: Mask, layout: Layout) -> None:
    """Without its baseline, a factor's coefficients and the intercept mean something else, so they are left out."""
    lane, column = np.nonzero(is_lost)
    is_shifted = np.zeros((len(params), len(layout.widths)), bool)
    is_shifted[lane, layout.owners[column]] = True
    intercepts = params.shape[1] - len(layout.owners)
    params[:, intercepts:][is_shifted[:, layout.owners]] = np.nan
    params[lane, :intercepts] = np.nan


def _together(
    reruns: Reruns, jobs: range, counts: Floats, stacked: StackedFits
) -> dict[int, tuple[Resample | None, Troubles]]:
    space = reruns.space
    sample = reruns.sample
    predictors = stacked.fit.predictors_on(sample, space.blocks)
    deviance, null_deviance, on_data = stacked.deviances.T
    own = forecast_from(space.family, sample, predictors[:, None], np.empty((len(counts), 0)), deviance)
    scores = _scores(reruns, sample, own, null_deviance, own._replace(deviance=on_data), counts)

    first = int(space.intercept)
    params = stacked.fit.params.reshape(len(counts), -1)
    params[:, first:][stacked.is_aliased] = np.nan
    _blank_shifted(params, stacked.is_lost, space.layout)
    is_shown = np.pad(stacked.included[:, space.layout.owners], ((0, 0), (first, 0)), constant_values=True)
    names = np.array(space.parameter_names(space.blocks), object)
    estimates = partial(_estimates_of_lane, names, params, is_shown, space.blocks, stacked.fit)

    lost_level = np.zeros(len(counts), bool)
    for _, factor in reruns.factors():
        lost_level |= (counts @ (factor.codes[:, None] == np.unique(factor.codes)) == 0).any(axis=1)
    troubles = map(cache(Troubles), (1 * lost_level).tolist(), (1 * stacked.is_singular).tolist())
    models = (tuple(compress(count(), included)) for included in stacked.included.tolist())
    return {
        jobs[lane]: (Resample(jobs[lane], model, scores[place], partial(estimates, place)), trouble)
        for place, (lane, model, trouble) in enumerate(zip(stacked.lanes.tolist(), models, troubles))
    }


def _estimates_of_lane(
    names: np.ndarray, params: Floats, is_shown: Mask, blocks: Sequence[Block], fit: Fit, lane: int
) -> Estimates:
    by_name = dict(zip(names[is_shown[lane]], params[lane, is_shown[lane]].tolist()))
    own = Fit(fit.levels[lane, None], fit.slopes[lane, None], fit.centre, fit.has_intercept, rank=0, deviance=np.nan)
    return Estimates(by_name, blocks, own)
