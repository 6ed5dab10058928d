"""What all fitted models share. Each family's own class adds its predictions, residuals and summary lines."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from stepsel.arguments import share
from stepsel.arrays import Floats
from stepsel.design.frame import without_rows
from stepsel.design.variables import caller_namespace
from stepsel.distributions import critical_value
from stepsel.errors import FitWarning, StepselError, listing, warn
from stepsel.fitting.specification import Specification
from stepsel.fitting.wald import WHY_UNTESTABLE
from stepsel.formula.printing import wrap
from stepsel.public.procedure import Procedure, lost_selection
from stepsel.public.savable import Contents, Savable
from stepsel.report.numbers import format_numbers
from stepsel.report.shortening import folded
from stepsel.report.summary import Summary, coefficient_table, named_row
from stepsel.report.table import Report, Table, read_digits
from stepsel.search.selector import Plain
from stepsel.sources.in_memory import row_source

_EXPONENTIATED = ("estimate", "conf.low", "conf.high")


class Model(Report, Savable):
    """What all models share. A model is an immutable snapshot of its data.

    Models are made by `lm`, `glm`, `coxph`, `polr` and `multinom`, and by the searches.

    Attributes
    ----------
    search : ExactSearch or None
        If the model came from `best_model`, it has `proven`, the criterion's `value`, and the `bound` on the optimum.

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> model = lm("rate ~ slim + acpt", datasets.load_highway())
    >>> model.terms, model.nobs, model.rank
    (['slim', 'acpt'], 39, 3)
    """

    _function: str  # that makes it, for the printed call
    _usual_interval = "wald"  # the method that broom uses

    def __init__(
        self, spec: Specification, note: str = "", search: Any = None, procedure: Procedure | None = None
    ) -> None:
        self.spec = spec
        self.search = search
        self._note = note
        self._procedure = procedure

    def __getstate__(self) -> dict[str, Any]:
        """A model that is pickled apart from its search keeps only its own columns."""
        if self.search is not None:
            return vars(self)
        return vars(self) | {"spec": self.spec.narrowed(), "_procedure": None}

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
        return pd.Series(self.spec.params, self.spec.names, copy=True)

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
        return self._coefficient_table().iloc[:, 3].rename(None)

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
        """Each row's leverage, in a linear model or a GLM."""
        spec = self.spec
        return self._by_row(spec.leverages(spec.family.working_weights(spec.sample("Leverage"), spec.blocks, spec.fit)))

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the rows of the fit, offset included."""
        return self.predict()

    @property
    def absorbed_effects(self) -> dict[str, pd.Series]:
        """Each absorbed factor's effects, by level. The first factor's include the constant; the others' start at 0."""
        fit = self.spec.fit
        if fit.effects is None:
            return {}
        effects = fit.effects.by_factor(fit.levels[0] - fit.slopes[0, fit.is_kept] @ fit.centre[fit.is_kept])
        factors = self.spec.source.absorbed_levels.items()
        return {label: pd.Series(values, list(levels)) for (label, levels), values in zip(factors, effects)}

    @property
    def results(self) -> Any:
        """The statsmodels results, without any aliased columns. A linear model's offset is taken off its response."""
        return self.spec.results

    @property
    def procedure(self) -> Procedure:
        """All that made this model, which resampling repeats."""
        if self._procedure is not None:
            return self._procedure
        if self._note:
            raise lost_selection()
        space = self.spec.space
        return Procedure(self.spec, space, Plain(), space.scope.start)

    def conf_int(self, alpha: float | None = None, *, level: float | None = None, method: str = "wald") -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float, optional
            1 less the confidence level, as in statsmodels.
        level : float, optional
            The confidence level, in place of `alpha`; by default 0.95.
        method : {"wald", "profile"}
            A multiple of the standard error on each side, or the profile likelihood interval of R's `confint`, which
            can be infinite under separation. A linear model, and one with a robust or pooled covariance, gives the
            first for both.

        Returns
        -------
        DataFrame
            The columns are `lower` and `upper`.

        Examples
        --------
        >>> from stepsel import datasets, glm
        >>> model = glm("I(rate > 4) ~ slim", datasets.load_highway(), "binomial")
        >>> model.conf_int(method="profile").loc["slim"].round(2).tolist()
        [-0.54, -0.12]
        """
        from stepsel.public.intervals import is_profiled, profile_limits, read_level, wald_limits

        level = read_level(alpha, level)
        if is_profiled(self.spec, method):
            return pd.DataFrame(profile_limits(self.spec, level), self.spec.names, ["lower", "upper"])
        return wald_limits(self.params, self.bse, level, self._df_by_coefficient)

    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, robust or pooled if the standard errors are.

        Returns
        -------
        DataFrame
            As in R, an aliased coefficient's row and column are NaN.

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim", datasets.load_highway()).vcov().loc["slim"].round(4).to_dict()
        {'Intercept': -0.0919, 'slim': 0.0017}
        """
        from stepsel.public.intervals import covariance_table

        return covariance_table(self.spec)

    def summary(self) -> Any:
        """The summary, laid out as R's.

        Returns
        -------
        Summary
            Its `coefficients` is the table of estimates.

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> list(lm("rate ~ slim", datasets.load_highway()).summary().coefficients)
        ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
        """
        coefficients = self._coefficient_table()
        return Summary(coefficients, self._summary_parts(coefficients))

    def tidy(
        self, *, conf_int: bool = False, level: float = 0.95, exponentiate: bool = False, method: str | None = None
    ) -> pd.DataFrame:
        """One row for each coefficient, with the columns of R's broom.

        Parameters
        ----------
        conf_int : bool
            Adds `conf.low` and `conf.high`.
        level : float
            Their confidence level.
        exponentiate : bool
            Gives the estimates and limits as odds, rate or hazard ratios. As in broom, `std.error` is unchanged.
        method : {"wald", "profile"}, optional
            As in `conf_int`. By default it is broom's: profile for GLMs and ordinal models, and Wald for the rest.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from stepsel import datasets, glm
        >>> model = glm("I(rate > 4) ~ slim", datasets.load_highway(), "binomial")
        >>> ratios = model.tidy(conf_int=True, exponentiate=True).set_index("term")
        >>> ratios.loc["slim", ["estimate", "conf.low", "conf.high"]].round(2).tolist()
        [0.75, 0.59, 0.89]
        """
        columns = {"estimate": self.params, "std.error": self.bse, "statistic": self.tvalues, "p.value": self.pvalues}
        if conf_int:
            bounds = self.conf_int(level=level, method=method or self._usual_interval)
            columns |= {"conf.low": bounds["lower"], "conf.high": bounds["upper"]}
        if exponentiate:
            with np.errstate(over="ignore"):
                columns |= {name: np.exp(columns[name]) for name in columns.keys() & _EXPONENTIATED}
        return pd.DataFrame(columns).rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """One row for the model, with the columns of R's broom.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim", datasets.load_highway()).glance()["r.squared"].round(3).tolist()
        [0.464]
        """
        return pd.DataFrame([self._measures()])

    def predict(self, newdata: Any = None) -> Any:
        """Predict. Each kind of model has further options.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.

        Returns
        -------
        Series or DataFrame
            Indexed like `newdata`.

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim", datasets.load_highway()).predict({"slim": [50]}).round(2).tolist()
        [5.09]
        """
        raise NotImplementedError

    def effect(self, term: str, *, at: Mapping[str, Any] | None = None, level: float = 0.95) -> pd.DataFrame:
        """Predict over the range of the columns in a term, with the others at their medians or commonest levels.

        Parameters
        ----------
        term : str
            A term, a column of the data, or columns joined by colons.
        at : dict, optional
            For any column, a value to hold it at, or a list of values to predict at.
        level : float
            The intervals' confidence level.

        Returns
        -------
        DataFrame
            The columns that vary, and then `fit`, `lwr` and `upr`, or each class's probability.

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> model = lm("rate ~ log(len) + slim", datasets.load_highway())
        >>> model.effect("len", at={"len": [5, 20]})["fit"].round(2).tolist()
        [5.0, 3.1]
        """
        from stepsel.public.effects import Effects

        return Effects(self, at, level).table(term)

    def update(self, formula: str) -> Self:
        """Refit with a changed formula.

        Parameters
        ----------
        formula : str
            In it, `.` stands for the present response or terms.

        Returns
        -------
        Model

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim", datasets.load_highway()).update("~ . + acpt").formula
        'rate ~ slim + acpt'
        """
        return type(self)(self.spec.updated(formula, caller_namespace())).checked()

    def refit(self) -> Self:
        """Fit these terms on every row that is complete for them, with those that only a search's candidates cost.

        Returns
        -------
        Model

        Examples
        --------
        >>> import warnings
        >>> from stepsel import datasets, lm, step
        >>> highway = datasets.load_highway()
        >>> highway["lwid"] = highway["lwid"].mask(highway.index < 3)
        >>> with warnings.catch_warnings(action="ignore"):  # that lwid costs three rows
        ...     result = step(lm("rate ~ acpt + lwid", highway), trace=False)
        >>> result.nobs, result.refit().nobs
        (36, 39)
        """
        return type(self)(self.spec.on_all_rows(), self._note).checked()

    def plot_forest(
        self,
        ax: Any = None,
        *,
        terms: Sequence[str] | None = None,
        level: float = 0.95,
        exponentiate: bool | None = None,
        method: str | None = None,
        per: Mapping[str, float] | str | None = None,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
    ) -> Any:
        """Draw each estimate with its interval, factors grouped and reference levels shown.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure, as tall as the rows need.
        terms : list of str, optional
            The terms to show, in order; by default all.
        level : float
            The intervals' confidence level.
        exponentiate : bool, optional
            By default, ratios are shown if the link makes them.
        method : {"wald", "profile"}, optional
            How intervals are made; by default as in `tidy`.
        per : dict or "sd", optional
            Gives a numeric variable's effect for so many units, as in ``{"age": 10}``, or for one standard deviation.
        labels : dict, optional
            The names to print for variables.
        digits : int, optional
            The number of decimals in the figures beside the plot.

        Returns
        -------
        Axes

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim + htype", datasets.load_highway()).plot_forest(per="sd").get_xlabel()
        'Estimate (95% CI)'
        """
        from stepsel.public.estimates_by_term import Gathering
        from stepsel.report.plots.forest import plot_forest

        gathering = Gathering(level, exponentiate, method, per, labels, intercept=False)
        gathering.add("", self, {})
        return plot_forest(gathering.sheet(terms), read_digits(digits), ax)

    def plot_effects(
        self,
        ax: Any = None,
        *,
        terms: Sequence[str] | str | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> Any:
        """Draw each term's `effect`, on one vertical scale. A spline is one curve, and an interaction several.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each panel, or one to divide; by default a new figure.
        terms : str or list of str, optional
            Terms or columns, as `effect` takes them; by default each term that is not part of an interaction.
        at : dict, optional
            For any column, a value to hold it at, or a list of values to draw it at.
        level : float
            The pointwise confidence level of the bands.

        Returns
        -------
        Axes or array of Axes
            The axes if there is one panel, and otherwise their grid.

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> panels = lm("rate ~ rcs(acpt, 3) + slim * len", datasets.load_highway()).plot_effects()
        >>> [panel.get_xlabel() for panel in panels.flat]
        ['acpt', 'slim']
        """
        from stepsel.public.effects import Effects
        from stepsel.report.plots.effect_plots import plot_effects

        name, is_ratio = self._ordinary._effect_axis()
        return plot_effects(Effects(self, at, level).panels(terms), name, ax, is_ratio=is_ratio)

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """Draw R's four residual plots of a linear model or a GLM.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            Four, or one to divide; by default a new figure.

        Returns
        -------
        array of Axes

        Examples
        --------
        >>> from stepsel import datasets, lm
        >>> lm("rate ~ slim", datasets.load_highway()).plot_diagnostics().shape
        (2, 2)
        """
        raise self.spec.family.refusal("plot_diagnostics")

    def checked(self) -> Self:
        """Fit now, and warn if the fit is doubtful. A least-squares fit cannot be, and waits until it is needed."""
        troubles = self.spec.family.troubles
        if troubles and (trouble := troubles.get(self.spec.fit.state)):
            warn(trouble.format(f"the terms of {self.formula}"), FitWarning)
        return self

    # What a family's class may change

    @property
    def _ratio_name(self) -> str | None:
        """What the exponential of a coefficient is called, if the link makes it a ratio."""
        return None

    @property
    def _ordinary(self) -> "Model":
        """A model of this kind on one set of rows, which a pooled model is not."""
        return self

    @property
    def _predicts_intervals(self) -> bool:
        return not (self.spec.formula.absorbed and self.spec.is_robust)  # the absorbed effects have no robust errors

    def _effect_axis(self) -> tuple[str, bool]:
        """What `predict` gives, and whether that is a ratio."""
        return str(self.spec.formula.response), False

    def _contents(self) -> Contents:
        notes = [self.spec.covariance_note, self._note]
        return Contents([self], self.params, self.bse, self.spec.df_test, notes=notes)

    def _saved_parts(self, *, may_reveal_rows: bool = False) -> dict[str, Any]:
        """What `predict` needs besides the coefficients and the variables, as plain values that `_restore` takes."""
        return {}

    def _restore(self, parts: dict[str, Any]) -> None:
        pass

    def _call_arguments(self) -> list[str]:
        return []

    def _measures(self) -> dict[str, Any]:
        spec = self.spec
        bic = spec.information(math.log(spec.family.size(spec.source)))
        likelihood = {"logLik": spec.log_likelihood, "AIC": spec.information(2), "BIC": bic}
        return likelihood | {"deviance": self.deviance, "df.residual": self.df_resid, "nobs": self.nobs}

    def _coefficient_table(self) -> Table:
        return coefficient_table(self.spec.names, self.spec.params, self.spec.errors, self.spec.df_test)

    def _summary_parts(self, coefficients: Table) -> Iterator[str | Table]:
        yield f"\n{self._call()}\n"
        yield from self._before_coefficients()
        is_shown, lines = folded(self.spec)
        if not all(is_shown):
            shown = coefficients[is_shown]
            coefficients = Table.build(shown, shown.index, heading=coefficients.heading, layout=coefficients.layout)
        if len(coefficients) or all(is_shown):
            yield coefficients if len(coefficients) else "No Coefficients"
        yield from lines
        yield "\n" + "\n".join(self._after_coefficients())
        yield from self._caveats()

    def _before_coefficients(self) -> Iterator[str]:
        yield from ()

    def _after_coefficients(self) -> Iterator[str]:
        yield from self._deleted_rows()

    def _sequential_table(self, test: str | None) -> Table:
        from stepsel.public.deviance_tables import sequential_table

        return sequential_table(self.spec, test)

    def _comparison_table(self, specs: list[Specification], test: str | None) -> Table:
        from stepsel.public.deviance_tables import comparison_table

        return comparison_table(specs, test)

    def _partial_table(self, type: int, test: str | None) -> Table:
        from stepsel.public.deviance_tables import partial_table

        return partial_table(self.spec, type, test)

    def _parts(self) -> Iterator[str]:
        is_shown, lines = folded(self.spec)
        params = self.params if all(is_shown) else self.params[is_shown]
        coefficients = named_row(list(params.index), format_numbers(params, 4, "NA"), gap=2) if len(params) else ""
        heading = "Coefficients:" if is_shown else "No coefficients"
        yield "\n".join([f"\n{self._call()}\n", *filter(None, [heading, coefficients, *lines]), ""])
        if self.search is not None:
            yield str(self.search)
        if self.spec.is_robust:
            yield self.spec.covariance_note

    # What it may use

    def _call(self) -> str:
        written = [f"{name} = {text}" for name, text in self.spec.dataset.written.items()]
        arguments = ", ".join([f"formula = {self.formula}", *self._call_arguments(), *written])
        return f"Call:\n{wrap(f'{self._function}({arguments})')}"

    def _deleted_rows(self) -> Iterator[str]:
        if lost := self.spec.source.losses.rows:
            yield f"  ({lost} observation{'s' * (lost > 1)} deleted due to missingness)"

    def _caveats(self) -> Iterator[str]:
        if self.spec.is_robust:
            yield self.spec.covariance_note
            if untested := self.bse.index[self.bse.isna() & self.params.notna()].tolist():
                yield WHY_UNTESTABLE.format(listing(untested))
        yield f"\n{self._note}\n" if self._note else ""

    @property
    def _df_by_coefficient(self) -> float | Floats:
        """One number serves for all."""
        return self.spec.df_test

    def _critical_value(self, level: float) -> float:
        return critical_value(share("level", level), self.spec.df_test)

    def _by_partition(self, data: Any, **options: Any) -> Any:
        return by_partition(partial(self.predict, **options), data)

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, row_source(self.spec.source, "A value for each row").index, copy=True)


def selection_note(spec: Specification, *, is_stepwise: bool = False) -> str:
    """The caveat of a selected model. It names only the remedies that accept the model."""
    note = "These p-values and standard errors ignore the selection, so they overstate the evidence."
    if not spec.family.has_scores:
        return note
    if spec.is_robust:
        return f"{note}\nFor valid ones, see split_sample, bootstrap and cross_validate."
    exact = "selective_inference, " * (is_stepwise and spec.family.is_quadratic)
    return f"{note}\nFor valid ones, see {exact}split_sample, permutation_test, bootstrap and cross_validate."


def by_partition(predict: Callable[[Any], Any], data: Any) -> Any:
    # Predicting for no rows gives Dask the result's shape, and fits the model before the workers get it.
    return data.map_partitions(predict, meta=predict(without_rows(data)))


def refuse_intervals(options: Mapping[str, Any], reason: str) -> None:
    """For coefficients that have no covariance; `options` are those of `predict`."""
    if options.get("interval") not in (None, "none"):
        raise StepselError(reason)


def mean_prediction(models: Sequence[Model], newdata: Any, options: Mapping[str, Any]) -> Any:
    """Of models with the same coefficients, which differ in their own rows and in any baseline hazard."""
    first, *others = (model.predict(newdata, **options) for model in models)
    if not others:
        return first
    if options.get("type") != "class":
        return first + sum(other - first for other in others) / len(models)
    votes = pd.concat([first, *others], axis=1, ignore_index=True)
    return first if newdata is not None else votes.mode(axis=1)[0].astype(first.dtype).rename(first.name)


def model_of(spec: Specification, note: str = "", search: Any = None, procedure: Procedure | None = None) -> Model:
    return spec.family.model_class(spec, note, search, procedure)
