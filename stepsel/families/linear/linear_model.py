"""A fitted linear model, as users see it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import one_of
from stepsel.arrays import Floats, Ints
from stepsel.design.frame import is_dask
from stepsel.errors import DataError, warn
from stepsel.fitting.prediction import NewRows, linear_predictor, new_rows, numbers_for, predictor_variances
from stepsel.fitting.wald import WHY_UNTESTABLE
from stepsel.linalg.layout import Layout
from stepsel.linalg.solution import solve_all
from stepsel.public.models import Model
from stepsel.report.numbers import format_number, format_numbers, format_p_values, zap
from stepsel.report.summary import named_row
from stepsel.report.table import Table
from stepsel.scoring.criteria import unexplained_share
from stepsel.scoring.significance import f_test


class LinearModel(Model):
    """A least-squares fit; made by `lm`."""

    _function = "lm"

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        return self._by_row(self.spec.fit.residuals(self.spec.sample("Residuals"), self.spec.blocks))

    @property
    def rsquared(self) -> float:
        """R², about the mean if the formula has an intercept and otherwise about zero."""
        return 1 - self.deviance / self.spec.null_deviance if self.rank > self.spec.formula.intercept else 0.0

    @property
    def rsquared_adj(self) -> float:
        """Adjusted R²."""
        share = unexplained_share(1 - self.rsquared, self.rank, self.nobs, intercept=self.spec.formula.intercept)
        return 1 - float(share) if self.df_resid else math.nan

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
        """Predict the response.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        interval : {None, "confidence", "prediction"}
            An interval for the mean, or for a new response.
        level : float
            The interval's confidence level.
        offset : number, str, array or Series, optional
            Stands in for the `offset` argument of the fit.
        weights : number, str, array or Series, optional
            The new rows' weights, for a prediction interval.

        Returns
        -------
        Series or DataFrame
            Indexed like `newdata`. With an interval, the columns are `fit`, `lwr` and `upr`.
        """
        one_of("interval", interval, (None, "none", "confidence", "prediction"))
        if is_dask(newdata):
            return self._by_partition(newdata, interval=interval, level=level, offset=offset, weights=weights)
        rows = new_rows(self.spec, newdata, offset)
        fit = linear_predictor(self.spec, rows)[0]
        if interval in (None, "none"):
            return pd.Series(fit, rows.index)
        variance = predictor_variances(self.spec, rows)
        if interval == "prediction":
            variance = variance + self.spec.fit.dispersion / self._new_weights(rows, weights)
        margin = self._critical_value(level) * np.sqrt(variance)
        return pd.DataFrame({"fit": fit, "lwr": fit - margin, "upr": fit + margin}, rows.index)

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """Draw R's four residual plots.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            Four, or one to divide; by default a new figure.

        Returns
        -------
        array of Axes
        """
        from stepsel.report.plots.residuals import Residuals, plot_diagnostics

        sample = self.spec.sample("A residual plot")
        fit = self.spec.fit
        plain = self.resid.to_numpy()
        weighted = plain * np.sqrt(sample.prior_weights)
        residuals = Residuals(sample.y - plain, weighted, weighted, self.hatvalues, fit.dispersion, fit.rank)
        return plot_diagnostics(residuals, "Fitted values", "Residuals", ax)

    def _new_weights(self, rows: NewRows, weights: Any) -> Any:
        if rows.frame is None:
            if weights is not None:
                raise DataError("weights= goes with newdata; the model's own rows already have theirs.")
            return self.spec.sample("predict").prior_weights
        if weights is not None:
            numbers = numbers_for(weights, "weights", rows.frame)
            if (numbers <= 0).any():
                raise DataError("weights must be positive for a prediction interval.")
            return numbers
        if self.spec.source.is_weighted:
            warn("The fit is weighted, and these prediction intervals assume a weight of 1. Pass weights= to predict.")
        return 1.0

    def _overall_f(self) -> tuple[float, int, float]:
        """The F statistic against the null model, its numerator df and its p-value."""
        spec = self.spec
        # Absorbed effects have no robust covariance, so a robust test is of the slopes alone.
        df = int(spec.fit.is_kept.sum()) if spec.is_robust else self.rank - spec.formula.intercept
        if not (df and self.df_resid):
            return math.nan, df, math.nan
        if spec.is_robust:
            (f,), (df_resid,) = spec.estimate.test(np.flatnonzero(spec.fit.is_kept)[None])
            return float(f), df, float(np.exp(f_test(f * df, df, 1, df_resid)[1]))
        f, log_p = f_test(spec.null_deviance - self.deviance, df, spec.fit.dispersion, self.df_resid)
        return float(f), df, float(np.exp(log_p))

    def _measures(self) -> dict[str, Any]:
        f, df, p = self._overall_f()
        fit = {"r.squared": self.rsquared, "adj.r.squared": self.rsquared_adj, "sigma": self.sigma}
        return fit | {"statistic": f, "p.value": p, "df": df or math.nan} | super()._measures()

    def _before_coefficients(self) -> Iterator[str]:
        if not self.spec.source.has_rows:
            return
        weights = self.spec.sample().prior_weights
        residuals = self.resid * np.sqrt(weights)
        title = "Weighted Residuals:" if np.ptp(weights) else "Residuals:"
        if self.df_resid == 0:
            row = f"ALL {self.nobs} residuals are 0: no residual degrees of freedom!"
        elif self.df_resid <= 5:
            row = named_row(list(map(str, residuals.index)), format_numbers(residuals, 4))
        else:
            quartiles = zap(np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]), 5)
            row = named_row(["Min", "1Q", "Median", "3Q", "Max"], format_numbers(quartiles, 4))
        yield f"{title}\n{row}\n"

    def _after_coefficients(self) -> Iterator[str]:
        sigma = format_number(float(f"{self.sigma:.4g}"))
        yield f"Residual standard error: {sigma} on {self.df_resid} degrees of freedom"
        yield from self._deleted_rows()
        f, df, p = self._overall_f()
        df_resid = self.spec.df_test if self.spec.is_robust else self.df_resid
        if self.rank > self.spec.formula.intercept:
            yield f"Multiple R-squared:  {self.rsquared:5.4g},\tAdjusted R-squared:  {self.rsquared_adj:5.4g} "
        if df:
            yield f"F-statistic: {f:5.4g} on {df} and {df_resid:.12g} DF,  p-value: {format_p_values([p], 4, 'NA')[0]}"
            if self.spec.is_robust and self.df_resid and math.isnan(f):
                yield WHY_UNTESTABLE.format("all the terms together")
            elif self.spec.is_robust and self.spec.formula.absorbed:
                yield "The F test is of the coefficients shown, given the absorbed factors."
        if self.deviance <= self.spec.space.perfect:
            yield "The fit is perfect up to rounding, so the tests mean nothing."

    def _sequential_squares(self) -> tuple[Ints, Floats]:
        """The rank and the sum of squares that each term adds to those before it."""
        spec = self.spec
        if spec.space.many_level_terms:
            fits = [spec.space.fit_blocks(spec.blocks[:count]) for count in range(len(spec.blocks) + 1)]
            return np.diff([fit.rank for fit in fits]), np.maximum(-np.diff([fit.deviance for fit in fits]), 0)
        owners = Layout(spec.source.encoding.widths(spec.blocks)).owners
        by_column = solve_all(spec.space.problem).sequential_squares
        is_kept = ~np.isnan(by_column)
        df = np.bincount(owners[is_kept], minlength=len(spec.blocks))
        return df, np.bincount(owners[is_kept], by_column[is_kept], len(spec.blocks))

    def _sequential_table(self, test: str | None) -> Table:
        from stepsel.public.deviance_tables import change_tests

        spec = self.spec
        df, squares = self._sequential_squares()
        labels = [label for label, has_df in zip(self.terms, df) if has_df]
        squares = np.append(squares[df > 0], self.deviance)
        df = np.append(df[df > 0], self.df_resid)
        with np.errstate(all="ignore"):
            columns = {"Df": df, "Sum Sq": squares, "Mean Sq": np.where(df > 0, squares / df, np.nan)}
        columns |= change_tests(test, np.append(squares[:-1], np.nan), df, spec, "F value")
        heading = f"Analysis of Variance Table\n\nResponse: {spec.formula.response}"
        return Table.build(columns, [*labels, "Residuals"], heading=heading)

    def _partial_table(self, type: int, test: str | None) -> Table:
        from stepsel.public.deviance_tables import partial_changes, sum_coded

        one_of(f"test with type={type}", test, (None, "F"))
        spec = sum_coded(self.spec) if type == 3 else self.spec
        df, change = partial_changes(spec, type)
        labels = self.terms
        if type == 3 and spec.fit.has_intercept:
            labels = ["(Intercept)", *labels]
            df = np.append(1, df)
            change = np.append((spec.fit.params[0] / spec.fit.unit_errors[0]) ** 2, change)
        df = np.append(df, self.df_resid)
        f, log_p = f_test(np.append(change, np.nan), df, spec.fit.dispersion, self.df_resid)
        columns = {"Sum Sq": np.append(change, self.deviance), "Df": df, "F value": f, "Pr(>F)": np.exp(log_p)}
        heading = f"Anova Table (Type {'I' * type} tests)\n\nResponse: {spec.formula.response}"
        return Table.build(columns, [*labels, "Residuals"], heading=heading)
