"""What `average_models` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import flag, one_of, share
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import StepselError
from stepsel.fitting.covariance import Covariance, Estimate, Estimator
from stepsel.fitting.family import Family
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.public.intervals import read_level, wald_limits
from stepsel.public.models import Model, model_of, selection_note
from stepsel.public.procedure import Procedure
from stepsel.public.savable import Contents, Savable
from stepsel.report.plots.averaging_plots import plot_coefficients, plot_model_weights, plot_shares
from stepsel.report.table import Report, Table
from stepsel.scoring.criteria import Aicc, InformationCriterion
from stepsel.search.averaging.mixture import Leaders
from stepsel.search.averaging.weighing import Averaging, averaged
from stepsel.sources.base import Source
from stepsel.tolerances import TIE

_PRINTED = 10  # models
MOST_LISTED = 100_000
_UNDERFLOWED = 1e-250  # models with less of the weight have no average of their own: its squares would underflow


@dataclass(frozen=True)
class _Averaged(Covariance):
    """An averaged fit's root holds the models' own covariances already. This adds their degrees of freedom."""

    df: float
    kind = "averaged"

    def estimator(self, family: Family, source: Source) -> Estimator:
        return lambda blocks, fit: Estimate(fit, self.df)

    def twin_options(self, family: Family, sample: Sample) -> dict[str, Any]:
        return {}


class ModelAverage(Report, Savable):
    """The outcome of `average_models`. `bootstrap` and `cross_validate` repeat the averaging.

    The terms that they report as selected are those of the best model.

    Attributes
    ----------
    n_models : int
        How many models were averaged. One whose criterion is undefined is not among them.
    """

    def __init__(
        self, start: Specification, space: Space, selector: Averaging, *, nbest: int, n_jobs: int, progress: bool
    ) -> None:
        self._start = start
        self._space = space
        self._selector = selector
        self._nbest = nbest
        self._weigh = partial(selector.weigh, n_jobs=n_jobs, progress=progress)
        weighed = self._weigh(space, keep=nbest)
        self.n_models, self._mixture, self._leaders = weighed
        self._selection = averaged(space, weighed)

    @cached_property
    def _averaged_spec(self) -> Specification:
        """A model whose fit is the average, which is all that predictions need."""
        spec = self.procedure.spec_of(self._selection)
        if self._space.covariance is None:
            return spec
        return replace(spec, covariance=_Averaged(self.model(0).spec.df_test)).with_fit(spec.fit, blocks=spec.blocks)

    @property
    def procedure(self) -> Procedure:
        """All that made the average, which resampling repeats."""
        return Procedure(self._start, self._space, self._selector, self._selection.model, self._selection)

    @property
    def terms(self) -> list[str]:
        """The terms that any of the averaged models has."""
        return [label for label, weight in zip(self._space.scope.labels, self._mixture.terms) if weight > 0]

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._space.nobs

    @property
    def params(self) -> pd.Series:
        """The full average, in which a coefficient is zero in a model that lacks it."""
        return self._by_coefficient(self._selection.fit.params)

    @property
    def bse(self) -> pd.Series:
        """The full average's standard errors, which include the variance between models: √Σw(se² + (b - mean)²)."""
        fit = self._selection.fit
        return self._by_coefficient(fit.unit_errors * np.sqrt(fit.dispersion))

    @property
    def conditional(self) -> pd.Series:
        """The average over the models that have the coefficient; NaN if none has."""
        return self.params / self._coefficient_shares

    @property
    def conditional_bse(self) -> pd.Series:
        """The conditional average's standard errors."""
        shares = self._coefficient_shares
        whole = self.bse / np.sqrt(shares)
        by_absence = np.sqrt(1 - shares) * self.conditional.abs()
        return np.sqrt((whole - by_absence).clip(lower=0)) * np.sqrt(whole + by_absence)

    @property
    def importance(self) -> pd.Series:
        """For each term, the summed weight of the averaged models that have it."""
        return pd.Series(np.minimum(self._mixture.terms, 1), self._space.scope.labels)

    @cached_property
    def table(self) -> Table:
        """The best `nbest` models, each with its parameter count, log likelihood, criterion, Δ and weight."""
        return self._table_of(self._leaders.best(self._nbest))

    @property
    def membership(self) -> pd.DataFrame:
        """Which terms the model in each row of `table` has."""
        return pd.DataFrame(self._leaders.masks[: self._nbest], columns=self._space.scope.labels, copy=True)

    def confidence_set(self, level: float = 0.95) -> Table:
        """List the fewest models whose weights sum to at least `level`.

        Parameters
        ----------
        level : float
            The share of the weight.

        Returns
        -------
        Table
            With the columns and the row numbers of `table`.
        """
        wanted = share("level", level) * (1 - TIE)
        if self._weights(self._leaders).sum() < wanted and len(self._leaders.values) < min(self.n_models, MOST_LISTED):
            self._leaders = self._weigh(self._space.quiet(), keep=MOST_LISTED).leaders
        held = np.cumsum(self._weights(self._leaders))
        if held[-1] < wanted and len(held) < self.n_models:
            raise StepselError(
                f"The best {len(held):,} models hold only {held[-1]:.3g} of the weight, and no more can be listed. "
                "Give a lower level, or report importance."
            )
        return self._table_of(self._leaders.best(int(np.searchsorted(held, wanted)) + 1))

    def model(self, row: int) -> Model:
        """Fit one of the models.

        Parameters
        ----------
        row : int
            Its number in `table` or in a confidence set; 0 is the best.

        Returns
        -------
        Model
        """
        count = len(self._leaders.values)
        if not isinstance(row, Integral) or not 0 <= row < count:
            raise StepselError(f"The table has the rows 0 to {count - 1}; got {row!r}.")
        formula = self._space.scope.formula_of(np.flatnonzero(self._leaders.masks[row]).tolist())
        return model_of(self._start.with_formula(formula), selection_note(self._start))

    def conf_int(
        self, alpha: float | None = None, *, level: float | None = None, conditional: bool = False
    ) -> pd.DataFrame:
        """Wald intervals for the averaged coefficients. They are approximate, as a mixture is not normal.

        Parameters
        ----------
        alpha : float, optional
            1 less the confidence level, as in statsmodels.
        level : float, optional
            The confidence level, in place of `alpha`; by default 0.95.
        conditional : bool
            Whether they are for the conditional average.

        Returns
        -------
        DataFrame
            With the columns `lower` and `upper`.
        """
        params, bse = self._estimates(conditional)
        return wald_limits(params, bse, read_level(alpha, level), self._averaged_spec.df_test)

    def summary(self) -> "ModelAverage":
        """The average itself, which prints its best models, its coefficients and its terms' weights."""
        return self

    def tidy(
        self, *, conf_int: bool = True, level: float = 0.95, conditional: bool = False, exponentiate: bool = False
    ) -> pd.DataFrame:
        """One row for each averaged coefficient, with the columns of R's broom.

        Parameters
        ----------
        conf_int : bool
            Whether to give the intervals.
        level : float
            The intervals' confidence level.
        conditional : bool
            Whether to give the conditional average.
        exponentiate : bool
            Whether to give the estimates and their intervals as ratios. The standard errors stay as they are.

        Returns
        -------
        DataFrame
        """
        params, bse = self._estimates(conditional)
        bounds = self.conf_int(level=level, conditional=conditional)
        columns = {"estimate": params, "std.error": bse}
        if flag("conf_int", conf_int):
            columns |= {"conf.low": bounds["lower"], "conf.high": bounds["upper"]}
        if flag("exponentiate", exponentiate):
            with np.errstate(over="ignore"):
                columns |= {name: np.exp(columns[name]) for name in columns.keys() - {"std.error"}}
        return pd.DataFrame(columns).rename_axis("term").reset_index()

    def predict(self, newdata: Any = None, **options: Any) -> Any:
        """Predict from the weighted mean of the models' linear predictors, through the link.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        **options
            Those of the model's own `predict`. An interval includes the variance between the models.

        Returns
        -------
        Series or DataFrame
            As the model's own `predict` does.
        """
        return model_of(self._averaged_spec).predict(newdata, **options)

    def plot(self, ax: Any = None) -> Any:
        """Draw each term's summed weight.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        return plot_shares(self.importance, f"Summed {self._selector.criterion.name} weight{self._among}", ax, limit=1)

    def plot_weights(self, ax: Any = None) -> Any:
        """Draw the terms of the best models, each as wide as its weight.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        weights = self._weights(self._leaders)[: self._nbest]
        return plot_model_weights(self.membership, weights, self.importance, self._selector.criterion.name, ax)

    def plot_coefficients(self, ax: Any = None, *, level: float = 0.95, scale: str = "sd") -> Any:
        """Draw the full and the conditional average of each slope, with their intervals.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        level : float
            The intervals' confidence level.
        scale : {"sd", "raw"}
            The effect of one standard deviation of the column, so that slopes can share an axis, or of one unit.

        Returns
        -------
        Axes
        """
        one_of("scale", scale, ("sd", "raw"))
        spread = self._space.problem.spreads
        factors = self._by_column(spread if scale == "sd" else np.ones(len(spread)), np.nan)
        full, conditional = (
            self.tidy(level=level, conditional=kind).set_index("term").mul(factors, axis=0)[factors.notna()]
            for kind in (False, True)
        )
        return plot_coefficients(
            full, conditional, f"Effect of one {'standard deviation' if scale == 'sd' else 'unit'}", ax
        )

    def _estimates(self, conditional: bool) -> tuple[pd.Series, pd.Series]:
        return (self.conditional, self.conditional_bse) if flag("conditional", conditional) else (self.params, self.bse)

    @property
    def _among(self) -> str:
        return "" if self._selector.margin is None else f", among these {self.n_models:,} models"

    @cached_property
    def _names(self) -> list[str]:
        """Those of the upper model's coefficients."""
        return self._space.parameter_names(self._space.blocks)

    def _by_coefficient(self, values: Floats) -> pd.Series:
        """Spread the averaged fit's values over the upper model's coefficients."""
        is_present = self._by_column(self._mixture.terms[self._space.layout.owners], 1).to_numpy() > 0
        spread = np.zeros(len(self._names))
        spread[is_present] = values[: is_present.sum()]
        return pd.Series(spread, self._names)

    def _by_column(self, values: Floats, other: float) -> pd.Series:
        """Give each coefficient its column's value, or `other` if it has no column."""
        fit = self._selection.fit
        laid_out = np.tile(np.append([other] * fit.has_intercept, values), len(fit.levels))
        return pd.Series(np.append(laid_out, [other] * len(fit.extras))[: len(self._names)], self._names)

    @property
    def _coefficient_shares(self) -> pd.Series:
        shares = self._mixture.columns
        return self._by_column(np.where(shares > _UNDERFLOWED, np.minimum(shares, 1), np.nan), 1)

    def _weights(self, leaders: Leaders) -> Floats:
        return np.exp(-leaders.values / 2 - self._mixture.log_weight)

    def _table_of(self, leaders: Leaders) -> Table:
        space = self._space
        criterion = self._selector.criterion
        family = space.family
        labels = np.array(self._space.scope.labels, object)
        columns: dict[str, Any] = {
            "terms": [tuple(labels[mask]) for mask in leaders.masks],
            "df": leaders.ranks + family.uncounted_parameters,
        }
        delta = leaders.values - leaders.values[0]
        log_likelihoods = [family.log_likelihood(space.source, one) for one in leaders.deviances.tolist()]
        if np.isfinite(log_likelihoods[0]):
            # Journals print the criterion with the likelihood's constants and every parameter, as `aic` gives it.
            assert isinstance(criterion, InformationCriterion)
            penalty = criterion.penalty(columns["df"][0], space)
            if isinstance(criterion, Aicc):
                penalty = criterion.penalty(leaders.ranks[0], space) + 2 * family.uncounted_parameters
            columns |= {"logLik": log_likelihoods, criterion.name: delta + (penalty - 2 * log_likelihoods[0])}
        else:
            columns |= {"deviance": leaders.deviances, criterion.name: leaders.values}
        weights = self._weights(leaders)
        columns |= {"delta": delta, "weight": weights, "cumulative": np.minimum(np.cumsum(weights), 1)}
        heading = f"The best {len(delta):,} of {self.n_models:,} models, by {criterion.name}\n"
        return Table.build(columns, range(len(delta)), heading=heading, layout="decimals")

    @property
    def _covariance_note(self) -> str:
        if (covariance := self._space.covariance) is None or not covariance.is_robust:
            return ""
        described = covariance.describe(self._space.source)
        return f"Each model's standard errors are {described}. The weights keep the likelihood, and ignore that."

    def _contents(self) -> Contents:
        spec = self._averaged_spec
        made_by = f"averaged over {self.n_models:,} models"
        return Contents(
            [model_of(spec)], self.params, self.bse, spec.df_test, made_by, self.table, [self._covariance_note]
        )

    def _parts(self) -> Iterator[str | Table]:
        margin = self._selector.margin
        within = "" if margin is None else f" within {margin:g} of the best"
        count = f"{self.n_models:,} model{'s' * (self.n_models > 1)}"
        yield f"Average of {count}{within} for {self._start.formula.response}, on {self.nobs:,} rows\n"
        yield self._table_of(self._leaders.best(min(self._nbest, _PRINTED)))
        columns = {
            "full": self.params,
            "se": self.bse,
            "conditional": self.conditional,
            "cond. se": self.conditional_bse,
        }
        yield Table.build(columns, self._names, heading="\nAveraged coefficients", layout="plain")
        weights = self.importance.sort_values(ascending=False, kind="stable")
        yield Table.build(
            {"weight": weights}, weights.index, heading=f"\nSummed weight by term{self._among}", layout="decimals"
        )
        if self._covariance_note:
            yield f"\n{self._covariance_note}"
