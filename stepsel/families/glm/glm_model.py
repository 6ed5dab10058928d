"""A fitted GLM, as users see it."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.frame import is_dask
from stepsel.families.glm.links import LINKS
from stepsel.fitting.fit import predictors_of
from stepsel.fitting.prediction import linear_predictor, new_rows, predictor_variances
from stepsel.public.deviance_tables import partial_changes
from stepsel.public.models import Model
from stepsel.report.numbers import format_number, format_numbers
from stepsel.report.plots.residuals import Residuals, plot_diagnostics
from stepsel.report.table import Table
from stepsel.scoring.significance import f_test

if TYPE_CHECKING:
    from stepsel.families.glm.generalised import Glm


class GeneralizedLinearModel(Model):
    """A GLM; made by `glm`."""

    _function = "glm"
    _usual_interval = "profile"

    def __getstate__(self) -> dict[str, Any]:
        self.spec.source.before_saving(lambda: (self.deviance, self.null_deviance))
        return super().__getstate__()

    @property
    def family(self) -> str:
        """The family's name."""
        return self._glm.key

    @property
    def link(self) -> str:
        """The link's name."""
        return self._glm.link.name

    @property
    def resid(self) -> pd.Series:
        """The deviance residuals, as in R."""
        sample = self.spec.sample("Residuals")
        mean = self._glm.link.inverse(self._predictor("Residuals"))
        with np.errstate(all="ignore"):
            squares = self._glm.distribution_at(self.spec.fit).unit_deviances(sample.y, mean) * sample.prior_weights
        return self._by_row(np.sign(sample.y - mean) * np.sqrt(np.maximum(squares, 0)))

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset."""
        return self.spec.null_deviance

    @property
    def dispersion(self) -> float:
        """1 for the binomial, Poisson and negative binomial families, and otherwise Pearson's estimate."""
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
        """Predict means, or the linear predictor.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        interval : {None, "confidence"}
            A confidence interval is made on the scale of the link. Under an inverse link it may have no upper limit.
        level : float
            The interval's confidence level.
        offset : number, str, array or Series, optional
            Stands in for the `offset` argument of the fit.
        type : {"response", "link"}
            The scale of the predictions.

        Returns
        -------
        Series or DataFrame
            Indexed like `newdata`. With an interval, the columns are `fit`, `lwr` and `upr`.
        """
        one_of("interval for a GLM", interval, (None, "none", "confidence"))
        one_of("type", type, ("response", "link"))
        if is_dask(newdata):
            return self._by_partition(newdata, interval=interval, level=level, offset=offset, type=type)
        rows = new_rows(self.spec, newdata, offset)
        predictor = linear_predictor(self.spec, rows)[0]
        link = LINKS["identity"] if type == "link" else self._glm.link
        if interval in (None, "none"):
            return pd.Series(link.inverse(predictor), rows.index)
        margin = self._critical_value(level) * np.sqrt(predictor_variances(self.spec, rows))
        lower, upper = link.interval(predictor, margin)
        return pd.DataFrame({"fit": link.inverse(predictor), "lwr": lower, "upr": upper}, rows.index)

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
        fit = self.spec.fit
        predictor = self._predictor("A residual plot")
        pearson = self._glm.pearson_residuals(self.spec.sample(), predictor, fit)
        residuals = Residuals(predictor, pearson, self.resid.to_numpy(), self.hatvalues, fit.dispersion, fit.rank)
        return plot_diagnostics(residuals, "Linear predictor", "Pearson residuals", ax)

    @property
    def _glm(self) -> "Glm":
        return cast("Glm", self.spec.family)

    def _predictor(self, purpose: str) -> Floats:
        return predictors_of(self.spec.sample(purpose), self.spec.blocks, self.spec.fit)[0]

    @property
    def _ratio_name(self) -> str | None:
        if self.link != "log":
            return "Odds ratio" if self.link == "logit" else None
        if self._glm.distribution.means == (0, 1):
            return "Risk ratio"
        return "Rate ratio" if self.family in ("poisson", "quasipoisson", "negative_binomial") else "Ratio of means"

    def _effect_axis(self) -> tuple[str, bool]:
        is_chance = self._glm.distribution.means == (0, 1)
        return "Probability" if is_chance else str(self.spec.formula.response), False

    def _call_arguments(self) -> list[str]:
        return [f"family = {self._glm.printed}(link = {self.link})"]

    def _measures(self) -> dict[str, Any]:
        null = {"null.deviance": self.null_deviance, "df.null": self.nobs - self.spec.formula.intercept}
        return null | super()._measures()

    def _before_coefficients(self) -> Iterator[str]:
        if classes := self.spec.source.classes:
            event = " or ".join(map(repr, classes[1:]))
            yield f"The event is {self.spec.formula.response} = {event}, against {classes[0]!r}.\n"

    def _after_coefficients(self) -> Iterator[str]:
        yield f"(Dispersion parameter for {self._glm.printed} family taken to be {format_number(self.dispersion)})\n"
        deviances = format_numbers([self.null_deviance, self.deviance], 5, "NaN")
        width = max(map(len, deviances))
        df_null = str(self.nobs - self.spec.formula.intercept)
        for name, deviance, df in zip(("    Null", "Residual"), deviances, (df_null, str(self.df_resid))):
            yield f"{name} deviance: {deviance:>{width}}  on {df:>{len(df_null)}}  degrees of freedom"
        yield from self._deleted_rows()
        yield f"AIC: {format_numbers([self.spec.information(2)], 5, 'NA')[0]}\n"
        yield f"Number of Newton iterations: {self.spec.fit.iterations}"

    def _partial_table(self, type: int, test: str | None) -> Table:
        if test != "F":
            return super()._partial_table(type, test)
        spec = self.spec
        df, change = partial_changes(spec, type)
        (dispersion,) = self._glm.pearson_dispersions(spec.source, spec.blocks, [spec.fit])
        f, log_p = f_test(np.append(change, np.nan), np.append(df, spec.df_resid), dispersion, spec.df_resid)
        columns = {
            "Sum Sq": np.append(change, dispersion * spec.df_resid),
            "Df": np.append(df, spec.df_resid),
            "F value": f,
            "Pr(>F)": np.exp(log_p),
        }
        heading = (
            f"Analysis of Deviance Table (Type {'I' * type} tests)\n\nResponse: {spec.formula.response}\n"
            "Error estimate based on Pearson residuals \n"
        )
        return Table.build(columns, [*self.terms, "Residuals"], heading=heading)
