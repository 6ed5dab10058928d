"""Fitted models."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from stepsel.arguments import one_of, share
from stepsel.arrays import Floats
from stepsel.design.expression import caller_namespace
from stepsel.design.frame import is_dask, without_rows
from stepsel.distributions import critical_value
from stepsel.errors import DataError, FitWarning, warn
from stepsel.fitting.glm import Glm
from stepsel.fitting.prediction import NewRows, linear_predictor, new_rows, numbers_for, predictor_variances
from stepsel.fitting.specification import Specification
from stepsel.report import broom
from stepsel.report.numbers import format_numbers
from stepsel.report.plots.residuals import plot_diagnostics
from stepsel.report.summary import Summary, call, coefficient_table, named_row
from stepsel.report.table import Report
from stepsel.sources.rows import row_source


class Model(Report):
    """What all models share. A model is an immutable snapshot of its data.

    If it came from `best_model`, `search` has `proven`, the criterion's `value`, and the `bound` on the optimum.
    """

    def __init__(self, spec: Specification, note: str = "", search: Any = None) -> None:
        self.spec, self._note, self.search = spec, note, search

    @property
    def formula(self) -> str:
        """The formula, as a string that can be refitted."""
        return str(self.spec.formula)

    @property
    def terms(self) -> list[str]:
        """The terms' labels, in R's order."""
        return list(self.spec.formula.labels)

    @property
    def params(self) -> pd.Series:
        """The coefficients; NaN where a column is aliased."""
        return pd.Series(self.spec.fit.solution.params, self.spec.names, copy=True)

    @property
    def bse(self) -> pd.Series:
        """The coefficients' standard errors."""
        return pd.Series(self.spec.errors, self.spec.names)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values: from t where the dispersion is estimated, and otherwise from z."""
        return coefficient_table(self.spec).iloc[:, 3].rename(None)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.spec.source.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self.spec.fit.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.spec.df_resid

    @property
    def deviance(self) -> float:
        """The deviance; for a linear model, the weighted residual sum of squares."""
        return self.spec.fit.deviance

    @property
    def hatvalues(self) -> pd.Series:
        """Each row's leverage."""
        return self._by_row(self.spec.leverages)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, offset included."""
        return self.predict()

    @property
    def results(self) -> Any:
        """The statsmodels results, without any aliased columns. A linear model's offset is taken off its response."""
        return self.spec.results

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals for the coefficients."""
        margin = critical_value(1 - share("alpha", alpha), self.spec.df_test) * self.bse
        return pd.DataFrame({"lower": self.params - margin, "upper": self.params + margin})

    def summary(self) -> Any:
        """The summary, laid out as R's."""
        return Summary(self.spec, self._note)

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """One row for each coefficient, with the columns of R's broom."""
        return broom.tidy(self.params, self.bse, self.pvalues, self.conf_int(1 - level) if conf_int else None)

    def glance(self) -> pd.DataFrame:
        """One row for the model, with the columns of R's broom."""
        return broom.glance(self.spec)

    def predict(
        self, newdata: Any = None, *, interval: str | None = None, level: float = 0.95, offset: Any = None
    ) -> Any:
        raise NotImplementedError

    def update(self, formula: str) -> Self:
        """Refit with a changed formula, in which `.` stands for the present response or terms."""
        return type(self)(self.spec.updated(formula, caller_namespace())).checked()

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """Draw R's four residual plots on four axes, and return those."""
        return plot_diagnostics(self.spec, ax)

    def checked(self) -> Self:
        """Warn of a doubtful fit."""
        return self

    def _by_partition(self, data: Any, **options: Any) -> Any:
        # Predicting for no rows gives Dask the result's shape, and fits the model before the workers get it.
        predict: Any = partial(self.predict, **options)
        return data.map_partitions(predict, meta=predict(without_rows(data)))

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, row_source(self.spec.source, "A value for each row").index, copy=True)

    def _parts(self) -> Iterator[str]:
        params = self.params
        coefficients = named_row(list(params.index), format_numbers(params, 4, "NA"), gap=2) if len(params) else ""
        yield f"\n{call(self.spec)}\n\n" + (f"Coefficients:\n{coefficients}\n" if coefficients else "No coefficients\n")
        if self.search is not None:
            yield str(self.search)


class LinearModel(Model):
    """A least-squares fit; made by `lm`."""

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        return self._by_row(self.spec.linear_residuals)

    @property
    def rsquared(self) -> float:
        """R², about the mean if the formula has an intercept and otherwise about zero."""
        return self.spec.r_squared

    @property
    def rsquared_adj(self) -> float:
        """Adjusted R²."""
        return self.spec.adjusted_r_squared

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.spec.fit.dispersion)

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        offset: Any = None,
        weights: Any = None,
    ) -> Any:
        """Predict; with `interval="confidence"` or `"prediction"`, return a DataFrame of `fit`, `lwr` and `upr`.

        `offset` stands in for the `offset` argument of the fit, and `weights` are the new rows' for a prediction
        interval: each a number, a column's name, an array or a Series.
        """
        one_of("interval", interval, (None, "none", "confidence", "prediction"))
        if is_dask(newdata):
            return self._by_partition(newdata, interval=interval, level=level, offset=offset, weights=weights)
        rows = new_rows(self.spec, newdata, offset)
        fit = linear_predictor(self.spec, rows)
        if interval in (None, "none"):
            return pd.Series(fit, rows.index)
        variance = predictor_variances(self.spec, rows)
        if interval == "prediction":
            variance = variance + self.spec.fit.dispersion / self._new_weights(rows, weights)
        margin = critical_value(share("level", level), self.spec.df_test) * np.sqrt(variance)
        return pd.DataFrame({"fit": fit, "lwr": fit - margin, "upr": fit + margin}, rows.index)

    def _new_weights(self, rows: NewRows, weights: Any) -> Any:
        if rows.frame is None:
            return self.spec.sample("predict").prior_weights
        if weights is not None:
            numbers = numbers_for(weights, "weights", rows.frame)
            if (numbers <= 0).any():
                raise DataError("weights must be positive for a prediction interval.")
            return numbers
        if self.spec.source.is_weighted:
            warn("The fit is weighted, and these prediction intervals assume a weight of 1. Pass weights= to predict.")
        return 1.0


class GeneralizedLinearModel(Model):
    """A GLM; made by `glm`."""

    @property
    def _glm(self) -> Glm:
        assert isinstance(self.spec.method, Glm)
        return self.spec.method

    @property
    def family(self) -> str:
        """The family's name."""
        return self._glm.family.name

    @property
    def link(self) -> str:
        """The link's name."""
        return self._glm.family.link

    @property
    def resid(self) -> pd.Series:
        """The deviance residuals, as in R."""
        sample, family = self.spec.sample("Residuals"), self._glm.family
        return self._by_row(family.deviance_residuals(sample.y, self.fittedvalues.to_numpy(), sample.prior_weights))

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset."""
        return self.spec.null_deviance

    @property
    def dispersion(self) -> float:
        """1 for the binomial and Poisson families, and otherwise Pearson's estimate."""
        return self.spec.fit.dispersion

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        offset: Any = None,
        type: str = "response",
    ) -> Any:
        """Predict means or, with `type="link"`, the linear predictor. A confidence interval is made on that scale."""
        one_of("interval for a GLM", interval, (None, "none", "confidence"))
        one_of("type", type, ("response", "link"))
        if is_dask(newdata):
            return self._by_partition(newdata, interval=interval, level=level, offset=offset, type=type)
        rows = new_rows(self.spec, newdata, offset)
        predictor = linear_predictor(self.spec, rows)
        convert: Any = np.asarray if type == "link" else self._glm.family.unchecked_mean
        if interval in (None, "none"):
            return pd.Series(convert(predictor), rows.index)
        margin = critical_value(share("level", level), self.spec.df_test) * np.sqrt(
            predictor_variances(self.spec, rows)
        )
        lower, upper = np.sort([convert(predictor - margin), convert(predictor + margin)], axis=0)
        return pd.DataFrame({"fit": convert(predictor), "lwr": lower, "upr": upper}, rows.index)

    def checked(self) -> Self:
        fit = self.spec.fit
        if fit.separated:
            warn(
                f"The terms of {self.formula} separate the outcome: some fitted means are at the edge of their range, "
                "so some coefficients are infinite and their tests mean nothing.",
                FitWarning,
            )
        elif not fit.converged:
            warn(f"The fit of {self.formula} did not converge in {fit.iterations} iterations.", FitWarning)
        return self


class LikelihoodModel(Model):
    """Any other statsmodels likelihood model, such as a negative binomial. Its numbers come from `results`."""

    @property
    def params(self) -> pd.Series:
        return self.results.params.copy()

    @property
    def bse(self) -> pd.Series:
        return self.results.bse.copy()

    @property
    def pvalues(self) -> pd.Series:
        return self.results.pvalues.copy()

    @property
    def resid(self) -> pd.Series:
        return self.spec.sample("Residuals").y - self.fittedvalues

    @property
    def hatvalues(self) -> pd.Series:
        raise DataError(f"Leverage is not defined for {self.spec.method.name}.")

    def summary(self) -> Any:
        summary = self.results.summary()
        summary.add_extra_txt(self._note.splitlines())
        return summary

    def predict(
        self, newdata: Any = None, *, interval: str | None = None, level: float = 0.95, offset: Any = None
    ) -> Any:
        one_of(f"interval for {self.spec.method.name}", interval, (None, "none"))
        spec = self.spec
        rows = new_rows(spec, newdata, offset)
        columns = np.vstack(
            [np.ones((int(spec.formula.intercept), len(rows.index))), rows.matrix[spec.fit.solution.kept]]
        )
        options = {"offset": np.where(rows.is_unknown, 0, rows.offset)} if rows.offset.any() else {}
        means = self.results.model.predict(np.asarray(self.results.params), columns.T, **options)
        return pd.Series(np.where(rows.is_unknown, np.nan, means), rows.index)

    def _parts(self) -> Iterator[str]:
        yield f"{self.spec.method.name.capitalize()}: {self.formula}\n\n{self.params.to_string()}"


def model_of(spec: Specification, note: str = "", search: Any = None) -> Model:
    kind = GeneralizedLinearModel if isinstance(spec.method, Glm) else LikelihoodModel
    return (LinearModel if spec.method.is_linear else kind)(spec, note, search)
