"""What the bootstrap and cross-validation share: curves beside the apparent ones, and shrunk coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.errors import FitError
from stepsel.fitting.outcomes import Observed
from stepsel.fitting.recalibration import recalibrate
from stepsel.inference.curves import Calibration, Roc, as_frame, expected_on
from stepsel.inference.forecasts import forecast_of, performance_of
from stepsel.inference.reruns import Reruns
from stepsel.public.models import model_of, refuse_intervals
from stepsel.public.procedure import Procedure
from stepsel.public.savable import Contents, Savable
from stepsel.report.numbers import format_numbers
from stepsel.report.plots.validation_plots import plot_calibration, plot_roc
from stepsel.report.summary import named_row
from stepsel.report.table import Report

_NO_INFERENCE = "Shrunk coefficients have no standard errors, so there are no intervals. They are for predicting."


class Shrunk(Report, Savable):
    """A model whose slopes are multiplied by its validated calibration slope, and whose intercept is then refitted.

    Attributes
    ----------
    factor : float
        What the slopes were multiplied by.
    """

    def __init__(self, procedure: Procedure, factor: float) -> None:
        family = procedure.space.family
        sample = procedure.space.source.rows()
        sample.require_no_absorbed("Shrinking")
        _, blocks, fit = selection = procedure.selection
        found = recalibrate(family, sample, forecast_of(family, sample, blocks, fit), slope=factor)
        if np.isnan(found.levels).any():
            raise FitError(f"With the slopes multiplied by {factor:.3g}, no intercept gives every row a possible mean.")
        shrunk = fit.with_changes(
            levels=found.levels[0] + factor * fit.levels,
            slopes=factor * fit.slopes,
            extras=found.extras[0],
            has_intercept=family.has_constant,
            root=None,
        )
        shrunk = replace(shrunk, deviance=family.deviance(sample, blocks, shrunk))
        self.factor = factor
        self.predicting_spec = procedure.spec_of(selection._replace(fit=shrunk))

    @property
    def formula(self) -> str:
        """The formula of the terms."""
        return str(self.predicting_spec.formula)

    @property
    def terms(self) -> list[str]:
        """The terms' labels."""
        return list(self.predicting_spec.formula.labels)

    @property
    def params(self) -> pd.Series:
        """The shrunk coefficients. There is an intercept even if the formula had none."""
        spec = self.predicting_spec
        names = spec.family.parameter_names(spec.source, spec.source.encoding.names(spec.blocks), intercept=True)
        return pd.Series(spec.fit.params[: len(names)], names, copy=True)

    def predict(self, newdata: Any = None, **options: Any) -> Any:
        """Predict from the shrunk coefficients. A Cox model's baseline hazard is estimated for them.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        **options
            Those of the model's own `predict`, such as `type` or `times`. There are no intervals.
        """
        refuse_intervals(options, _NO_INFERENCE)
        return model_of(self.predicting_spec).predict(newdata, **options)

    def _contents(self) -> Contents:
        return Contents([model_of(self.predicting_spec)], self.params, made_by=f"shrunk by {self.factor:.3f}")

    def _parts(self) -> Iterator[str]:
        params = self.params
        yield f"{self.formula}\n\nCoefficients, with the slopes shrunk by {self.factor:.3f}:"
        yield named_row(list(params.index), format_numbers(params, 4, "NA"), gap=2) if len(params) else "None"


class Validated(Report, ABC):
    """An estimate of how a procedure's model will do on new rows."""

    _reruns: Reruns
    _label: str  # of the validated curve

    @abstractmethod
    def _validated_measures(self) -> pd.Series: ...

    @abstractmethod
    def _validated_curve(self, curve: Calibration | Roc, apparent: Floats, observed: Observed, time: Any) -> Floats: ...

    @property
    def _slope_doubt(self) -> str:
        """Why the validated calibration slope is no guide to shrinking, if it is not."""
        return ""

    def shrunk(self) -> Shrunk:
        """Return the model with its slopes multiplied by the validated calibration slope, kept between 0 and 1.

        The intercept, or the cut points, are refitted, so that predictions stay right on average.

        Returns
        -------
        Shrunk
            It has `params` and `predict`, and `performance` takes it.
        """
        slope = self._validated_measures()["calibration_slope"]
        if np.isnan(slope):
            raise FitError("There is no validated slope to shrink by: the model says the same of every row.")
        if self._slope_doubt:
            raise FitError(
                f"{self._slope_doubt} Shrinking by it would flatten every effect. Merge the rare levels, or use lasso."
            )
        return Shrunk(self._reruns.procedure, float(np.clip(slope, 0, 1)))

    def calibration(self, *, time: Any = None) -> pd.DataFrame:
        """The calibration curve: the mean outcome of the rows that get each prediction, smoothed.

        Parameters
        ----------
        time : number or duration, optional
            For a survival model, whose prediction is then the risk of an event by this time.

        Returns
        -------
        DataFrame
            The columns are `predicted`, `apparent` and `validated`. Each class of a response has rows of its own.
        """
        return self._curve(Calibration, "predicted", time)

    def roc(self, *, time: Any = None) -> pd.DataFrame:
        """The ROC curve: the sensitivity at each false positive rate.

        Parameters
        ----------
        time : number or duration, optional
            For a survival model, whose outcome is then an event by this time.

        Returns
        -------
        DataFrame
            The columns are `false_positive_rate`, `apparent` and `validated`. Each class of a response has rows of
            its own, against the rest.
        """
        family = self._reruns.space.family
        if not family.outcome().is_chance:
            raise family.refusal("A ROC curve", "Use plot_calibration.")
        return self._curve(Roc, "false_positive_rate", time)

    def plot_calibration(self, ax: Any = None, *, time: Any = None) -> Any:
        """Draw the apparent and the validated calibration curve, over the distribution of the predictions.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure. Classes get one each.
        time : number or duration, optional
            For a survival model, whose prediction is then the risk of an event by this time.
        """
        noun = "probability" if self._reruns.space.family.outcome().is_chance else "mean"
        noun = noun if time is None else f"risk by {time}"
        labels = self._labels("calibration_slope", "slope")
        return plot_calibration(self.calibration(time=time), self._apparent_expected(time), noun, labels, ax)

    def plot_roc(self, ax: Any = None, *, time: Any = None) -> Any:
        """Draw the apparent and the validated ROC curve.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure. Classes get one each.
        time : number or duration, optional
            For a survival model, whose outcome is then an event by this time.
        """
        return plot_roc(self.roc(time=time), self._labels("auc", "AUC"), ax)

    def _labels(self, measure: str, name: str) -> dict[str, str]:
        labels = {"apparent": "Apparent", "validated": self._label}
        for curve, measures in zip(labels, (self._apparent_measures, self._validated_measures())):
            if np.isfinite(measures.get(measure, np.nan)):
                labels[curve] += f" ({name} {measures[measure]:.2f})"
        return labels

    @cached_property
    def _apparent_measures(self) -> pd.Series:
        family = self._reruns.space.family
        sample = self._reruns.sample
        _, blocks, fit = self._reruns.procedure.selection
        return performance_of(family, sample, forecast_of(family, sample, blocks, fit))

    def _apparent_expected(self, time: Any) -> Floats:
        _, blocks, fit = self._reruns.procedure.selection
        sample = self._reruns.sample
        return expected_on(self._reruns.space.family, sample, blocks, fit, sample, time)

    def _curve(self, kind: type[Calibration] | type[Roc], axis: str, time: Any) -> pd.DataFrame:
        outcome = self._reruns.space.family.outcome()
        self._reruns.sample.require_no_absorbed("A validated curve")
        observed = outcome.observed(self._reruns.sample, time)
        expected = self._apparent_expected(time)
        curve = kind(expected)
        apparent = curve(expected, observed)
        curves = {"apparent": apparent, "validated": self._validated_curve(curve, apparent, observed, time)}
        if outcome.is_chance:
            curves = {name: np.clip(values, 0, 1) for name, values in curves.items()}
        return as_frame(observed.names, {axis: curve.points} | curves)
