"""Grambsch and Therneau's (1994) test of proportional hazards, in its exact form as a score test."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import flag, name_list, one_of
from stepsel.arrays import Floats
from stepsel.distributions import chi2_log_tail
from stepsel.errors import DataError, StepselError, suggestion
from stepsel.families.cox.cox_model import CoxModel
from stepsel.families.cox.cox_plots import plot_coefficients_over_time
from stepsel.families.cox.fitted_rows import FittedRows, quadratic_form
from stepsel.families.cox.risk_sets import RiskSets
from stepsel.fitting.newton import inverse_root
from stepsel.fitting.specification import Specification
from stepsel.formula.tokens import as_prose
from stepsel.public.accepting import spec_of
from stepsel.report.table import Report, Table
from stepsel.tolerances import SINGULAR_VARIANCE


class ProportionalHazardsTest(Report):
    """What `cox_zph` returns.

    Attributes
    ----------
    table : DataFrame
        `chisq`, `df` and `p` for each term, and for all of them in the row `GLOBAL`.
    residuals : DataFrame
        The scaled Schoenfeld residuals, indexed by the events' times. Each estimates a coefficient at its time.
    """

    def __init__(self, spec: Specification, table: Table, times: Floats, scale: Floats) -> None:
        self._model = CoxModel(spec)
        self.table = table
        self._times = times
        self._scale = scale

    @property
    def residuals(self) -> pd.DataFrame:
        return self._model.residuals("scaledsch").dropna(axis=1, how="all").sort_index(kind="stable")

    def plot(self, coefficients: str | list[str] | None = None, *, ax: Any = None, level: float = 0.95) -> Any:
        """Draw each coefficient over time: its scaled Schoenfeld residuals, a spline through them, and its band.

        Under proportional hazards the curve is flat, as is the dotted line at the model's coefficient.

        Parameters
        ----------
        coefficients : str or list of str, optional
            Names from the model's `params`, or a factor or a spline for each of its own; by default all.
        ax : Axes or array of Axes, optional
            One for each coefficient; by default a new figure.
        level : float
            The band's confidence level.

        Returns
        -------
        array of Axes
        """
        residuals = self.residuals
        wanted = name_list("coefficients", [] if coefficients is None else coefficients) or list(residuals)
        names = list(dict.fromkeys(name for one in wanted for name in _called(one, list(residuals))))
        return plot_coefficients_over_time(residuals[names], self._model.params, self._times, self._scale, ax, level)

    def _parts(self) -> Iterator[Table]:
        yield self.table


def _called(wanted: str, coefficients: list[str]) -> list[str]:
    if wanted in coefficients:
        return [wanted]
    spelling = re.escape(as_prose(wanted).replace(" ", "")) + r"(\[[^\[]*\])?"
    if found := [name for name in coefficients if re.fullmatch(spelling, as_prose(name).replace(" ", ""))]:
        return found
    raise StepselError(f"The model has no coefficient {wanted!r}.{suggestion(wanted, coefficients)}")


def cox_zph(model: Any, *, transform: str = "km", terms: bool = True) -> ProportionalHazardsTest:
    """Test whether a Cox model's hazards are proportional, as R's `cox.zph` does.

    For each term, it is the score test of adding that term times a function of time. A small p says that the term's
    effect changes over time. As in R, it uses the likelihood's variance, also where the model's errors are robust.

    Parameters
    ----------
    model : CoxModel, StepResult or statsmodels PHReg results
        The model to test.
    transform : {"km", "rank", "identity", "log"}
        The function of time. The default is one minus the Kaplan-Meier curve, which a few late times cannot dominate.
    terms : bool
        Whether to test whole terms, or else each coefficient.

    Returns
    -------
    ProportionalHazardsTest
        It prints as its `table`, and has a `plot`.

    Examples
    --------
    >>> from stepsel import coxph, datasets
    >>> cox_zph(coxph("Surv(years, died) ~ age + admitted", datasets.make_cohort(seed=1)))
             chisq df       p
    age        0.3  1    0.58
    admitted  21.1  1 4.5e-06
    GLOBAL    21.1  2 2.7e-05
    """
    one_of("transform", transform, ("km", "rank", "identity", "log"))
    flag("terms", terms)
    spec = spec_of(model)
    if not issubclass(spec.family.model_class, CoxModel):
        raise spec.family.refusal("A test of proportional hazards", "It needs a model from coxph.")
    if not spec.fit.rank:
        raise StepselError(f"{spec.formula} has no coefficients, so there are no hazard ratios to test.")
    rows = FittedRows(spec)
    times, places = np.unique(rows.sets.times, return_inverse=True)
    if len(times) < 2:
        raise DataError(f"All events of {spec.formula.response} have one time, so no effect can change over time.")
    scale = _transformed(times, rows.sample.y, transform)
    score, variance = _score_and_variance(rows, ((scale - scale[0]) / np.ptp(scale))[places])
    owners = np.repeat(spec.formula.labels, spec.source.encoding.widths(spec.blocks)) if terms else np.array(spec.names)
    owners = owners[spec.fit.is_kept]
    names = list(dict.fromkeys(owners.tolist()))
    tested = [*(np.flatnonzero(owners == name) for name in names), np.arange(len(owners))]
    chisq = np.array([quadratic_form(score[part], variance[np.ix_(part, part)]) for part in tested])
    df = np.array(list(map(len, tested)))
    table = Table.build(
        {"chisq": chisq, "df": df, "p": np.exp(chi2_log_tail(chisq, df))}, [*names, "GLOBAL"], layout="tests"
    )
    return ProportionalHazardsTest(spec, table, times, scale)


def _transformed(times: Floats, y: Floats, transform: str) -> Floats:
    """The function at the events' distinct times. As in R, it ignores strata and weights."""
    if transform == "km":
        sets = RiskSets(y)
        outliving, dying = sets.sum(sets.pieces(np.ones((1, len(y)))), sets.links)[0, :, :-1]
        return 1 - np.append(1, np.cumprod(outliving / (outliving + dying))[:-1])
    if transform == "rank":
        stops = np.sort(y[:, -2])
        return (np.searchsorted(stops, times) + np.searchsorted(stops, times, side="right") + 1) / 2
    if transform == "log" and times[0] <= 0:
        raise DataError(f"transform='log' needs positive times, and an event has the time {times[0]:g}. Use 'km'.")
    return np.log(times) if transform == "log" else times


def _score_and_variance(rows: FittedRows, factors: Floats) -> tuple[Floats, Floats]:
    """For the columns times these factors by slot, given the model's own columns."""
    likelihood = rows.likelihood
    is_event = rows.sets.is_event
    weights = likelihood.events[is_event] * factors[rows.sets.last[is_event]]
    score = likelihood.schoenfeld(rows.design, rows.predictors) @ weights
    own, mixed, added = (likelihood.weighted_information(rows.design, rows.predictors, factors**n) for n in range(3))
    explained = mixed @ inverse_root(own)[0]
    variance = added - explained @ explained.T
    is_lost = np.diagonal(variance) < SINGULAR_VARIANCE * np.diagonal(own)  # a column that only one time can see
    return score, np.where(is_lost, np.nan, variance)
