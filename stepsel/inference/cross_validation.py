"""The prediction error of the whole procedure, selecting anew in each fold."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed
from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.fit import State
from stepsel.fitting.outcomes import Forecast, Observed
from stepsel.inference.curves import Calibration, Roc, expected_on
from stepsel.inference.forecasts import bare, forecast_of, performance_of
from stepsel.inference.repeating import repeat
from stepsel.inference.reruns import Reruns, Troubles
from stepsel.inference.validated import Validated
from stepsel.report.plots.inference import plot_fold_errors
from stepsel.report.table import Table
from stepsel.search.selector import Selection
from stepsel.sources.folds import Folds


class _Fold(NamedTuple):
    """What was chosen without the fold, and what that says of its rows."""

    selection: Selection
    forecast: Forecast
    troubles: Troubles
    is_separated: bool


class CrossValidated(Validated):
    """The outcome of `cross_validate`.

    Attributes
    ----------
    error, in_sample_error : float
        The held-out weighted mean squared error or mean deviance, and the optimistic one of the fit itself. A Cox
        model's is what each fold adds to the partial deviance, and cannot be set against `in_sample_error`.
    standard_error : float
        That of `error`, over the folds.
    rsquared, in_sample_rsquared : float
        The same as shares explained of the null deviance.
    folds : DataFrame
        Each fold's `rows`, `error` and `terms`.
    inclusion : Series
        The share of folds that selected each term.
    seed : int
        The seed that repeats random folds.
    troubles : tuple
        How many training sets `lost_level`, were `singular` or met a `doubtful` fit.
    """

    _label = "Cross-validated"

    def __init__(self, reruns: Reruns, numbers: Ints, folds: list[_Fold], seed: int) -> None:
        self._reruns = reruns
        self._numbers = numbers
        self._folds = folds
        self.seed = seed
        self.troubles = Troubles.total(fold.troubles for fold in folds)

        weights = np.bincount(numbers, reruns.sample.prior_weights)
        deviances = np.concatenate([fold.forecast.deviance for fold in folds])
        means = deviances / weights
        self.error = float(deviances.sum() / weights.sum())
        self.in_sample_error = float(reruns.procedure.selection.fit.deviance / weights.sum())
        self.standard_error = standard_error(means)
        self.rsquared = float(1 - deviances.sum() / self._null_deviance())
        self.in_sample_rsquared = reruns.original.r_squared()

        labels = reruns.procedure.labels
        terms = [tuple(labels[term] for term in fold.selection.model) for fold in folds]
        columns = {"rows": np.bincount(numbers), "error": means, "terms": terms}
        self.folds = Table.build(columns, range(1, len(folds) + 1), layout="plain")
        self.inclusion = pd.Series([np.mean([label in one for one in terms]) for label in labels], labels, float)

    @property
    def predictions(self) -> pd.Series | pd.DataFrame:
        """Each row's prediction by the model chosen and fitted without its fold, indexed as the data are.

        They are means, or a column of probabilities for each class, or risks relative to the training rows' means.
        """
        (expected,) = self._pooled.expected
        index = self._reruns.source.index
        if expected.ndim == 1:
            return pd.Series(expected, index, copy=True)
        return pd.DataFrame(expected.T, index, list(self._reruns.sample.classes), copy=True)

    @cached_property
    def performance(self) -> pd.Series:
        """The measures of `stepsel.performance`, for all the held-out predictions together."""
        return performance_of(self._reruns.space.family, self._reruns.sample, self._pooled)

    def plot(self, ax: Any = None) -> Any:
        """Draw each fold's error beside the overall and the in-sample figures.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        in_sample = self.in_sample_error if self._reruns.is_by_row else None
        return plot_fold_errors(self.folds["error"], self.error, in_sample, ax)

    @cached_property
    def _pooled(self) -> Forecast:
        predictors, extras, expected, deviances = zip(*(fold.forecast for fold in self._folds))
        return Forecast(
            self._in_order(predictors), np.median(extras, axis=0), self._in_order(expected), np.sum(deviances, axis=0)
        )

    @cached_property
    def _slope_doubt(self) -> str:
        """Where a fold's own rows are all that ends a separation, their predictions are both certain and wrong."""
        space = self._reruns.space.quiet()
        models = (fold.selection.model for fold in self._folds if fold.is_separated)
        if all(space.fit(model).state is State.SEPARATED for model in models):
            return ""
        return (
            "A fold's model was separated, as by a rare level, and is certain of held-out rows that prove it wrong. "
            "Those few rows drag the calibration slope towards 0."
        )

    @property
    def _masks(self) -> Iterator[Mask]:
        return (self._numbers == number for number in range(len(self._folds)))

    def _in_order(self, by_fold: Any) -> Floats:
        joined = np.concatenate(by_fold, axis=-1)
        ordered = np.empty(joined.shape)
        ordered[..., np.argsort(self._numbers, kind="stable")] = joined
        return ordered

    def _null_deviance(self) -> float:
        """On the scale of the held-out deviances, which is not the fit's where rows depend on each other."""
        space = self._reruns.space
        sample = self._reruns.sample
        if self._reruns.is_by_row:
            return space.null_deviance
        null = space.fit([])
        return sum(space.family.held_out_deviance(sample, is_held_out, [], null) for is_held_out in self._masks)

    def _validated_measures(self) -> pd.Series:
        return self.performance

    def _validated_curve(self, curve: Calibration | Roc, apparent: Floats, observed: Observed, time: Any) -> Floats:
        family = self._reruns.space.family
        sample = self._reruns.sample
        by_fold = [
            expected_on(family, sample.take(is_held_out), *fold.selection[1:], sample.take(~is_held_out), time)
            for fold, is_held_out in zip(self._folds, self._masks)
        ]
        return curve(self._in_order(by_fold), observed)

    def _parts(self) -> Iterator[str | Table]:
        yield f"Cross-validation of {self._reruns.procedure.selector.described_as}: {len(self.folds)} folds\n"
        rows = {"r2": (self.in_sample_rsquared, self.rsquared), "error": (self.in_sample_error, self.error)}
        rows = rows if self._reruns.is_by_row else {}
        rows |= dict(zip(self.performance.index, zip(self._apparent_measures, self.performance)))
        apparent, validated = zip(*rows.values())
        yield Table.build({"apparent": apparent, "cross-validated": validated}, list(rows), layout="plain")
        yield ""
        if self._reruns.is_by_row:
            yield f"The error's standard error over folds is {self.standard_error:.3g}."
        if self._reruns.selects:
            yield f"Distinct models selected: {len(set(map(frozenset, self.folds['terms'])))}."
        yield from self.troubles.sentences(len(self.folds), "training sets")
        if self._slope_doubt:
            yield self._slope_doubt


def standard_error(means: Floats) -> float:
    """Of the mean of the folds' means, whose squares may overflow."""
    return math.hypot(*(means - means.mean())) / math.sqrt(len(means) * (len(means) - 1))


def cross_validate(
    result: Any, *, folds: Any = 10, seed: int | None = None, n_jobs: int = 1, progress: bool = True
) -> CrossValidated:
    """Predict each row from a model that was selected and fitted without its fold.

    Parameters
    ----------
    result : model, result or statsmodels fit
        A plain model is refitted. A search, a lasso's choice of λ or an averaging is run again.
    folds : int, array, Series or str
        A count, or one label for each row (or a column of them, by name). If the model has `cluster=`, a fold has
        whole clusters.
    seed : int, optional
        The same seed gives the same answer. Without one, one is drawn and kept as the outcome's `seed`.
    n_jobs : int
        The number of processes, or -1 for one on each core. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    CrossValidated
        It has the held-out `predictions`, their `performance` and `error`, calibration and ROC curves, and the
        `shrunk` model.

    Examples
    --------
    >>> from stepsel import datasets, glm, step
    >>> patients = datasets.make_cohort(300, seed=0).drop(columns="years")
    >>> result = step(glm("died ~ .", patients, "binomial"), trace=False)
    >>> cross_validate(result, seed=0).performance[["auc", "calibration_slope"]].round(2).to_dict()
    {'auc': 0.71, 'calibration_slope': 0.67}
    """
    reruns = Reruns.of(result, "cross_validate")
    seed = fixed_seed(seed)
    numbers = reruns.source.fold_numbers(Folds.checked(folds, seed, is_split=False))
    work = partial(_held_out, reruns, numbers)
    count = int(numbers.max()) + 1
    outcomes = repeat(work, count, title="Cross-validating", unit="folds", n_jobs=n_jobs, progress=progress)
    return CrossValidated(reruns, numbers, outcomes, seed)


def _held_out(reruns: Reruns, numbers: Ints, fold: int) -> _Fold:
    family = reruns.space.family
    sample = reruns.sample
    is_held_out = numbers == fold
    rerun, troubles = reruns.on(sample.take(~is_held_out))
    if rerun is None:
        raise FitError(
            f"The search fails on the {np.sum(~is_held_out)} rows outside fold {fold + 1}: they are too few for "
            "the starting model, or their response is constant. Use more folds or a smaller starting model."
        )
    _, blocks, fit = rerun.selection
    deviance = family.held_out_deviance(sample, is_held_out, blocks, fit)
    if not np.isfinite(deviance):
        raise FitError(
            f"The model chosen without fold {fold + 1} gives one of its rows an impossible mean. Try the log link."
        )
    forecast = forecast_of(family, sample.take(is_held_out), blocks, fit, deviance)
    return _Fold(rerun.selection._replace(fit=bare(fit)), forecast, troubles, fit.state is State.SEPARATED)
