"""A fitted Cox model, as users see it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from stepsel.arguments import one_of, share
from stepsel.arrays import Floats, Ints
from stepsel.design.frame import is_dask
from stepsel.design.vectors import numbers
from stepsel.errors import MissingDataWarning, StepselError, listing, warn
from stepsel.families.cox.baseline import Baseline
from stepsel.families.cox.concordance import Concordance
from stepsel.families.cox.cox_plots import MOST_CURVES, plot_curves
from stepsel.families.cox.cox_summary import CoxSummary, in_r_layout, printout
from stepsel.families.cox.fitted_rows import FittedRows
from stepsel.families.cox.strata import match_strata, strata_of
from stepsel.fitting.prediction import NewRows, linear_predictor, new_rows
from stepsel.fitting.specification import Specification
from stepsel.public.models import Model
from stepsel.report.table import Table

if TYPE_CHECKING:
    from stepsel.families.cox.proportional_hazards import Cox

_MOST_CELLS = 100_000_000  # rows x times in a table of curves


class CoxModel(Model):
    """A Cox proportional hazards model; made by `coxph`. Its `deviance` is -2 times the log partial likelihood."""

    _function = "coxph"
    _ratio_name = "Hazard ratio"

    @property
    def ties(self) -> str:
        """The rule for tied events."""
        return self._cox.ties

    @property
    def n_events(self) -> int:
        """The number of events, weights not counted. It is the n of BIC and AICc."""
        return self._cox.size(self.spec.source)

    @property
    def null_deviance(self) -> float:
        """The deviance with only the strata and the offset."""
        return self.spec.null_deviance

    @property
    def concordance(self) -> float:
        """Harrell's C, within strata: the share of comparable pairs in which the higher risk has its event first."""
        return self._concordance.value

    @property
    def concordance_se(self) -> float:
        """The standard error of `concordance`, by the infinitesimal jackknife."""
        return self._concordance.se

    @property
    def resid(self) -> pd.Series:
        """The martingale residuals: each row's events, less those that the model expects of it."""
        return self.residuals()

    def residuals(self, type: str = "martingale") -> Any:
        """Residuals of R's kinds.

        Parameters
        ----------
        type : {"martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaledsch"}
            As in R, only `"dfbeta"` and `"dfbetas"`, each row's pull on the coefficients, include its weight.

        Returns
        -------
        Series or DataFrame
            The first two kinds are a Series, and the others have a column for each coefficient. The last two have a
            row for each event, by stratum and time, and are indexed by time.
        """
        one_of("type", type, ("martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaledsch"))
        rows = FittedRows(self.spec)
        found = getattr(rows, type)()
        if found.ndim == 1:
            return self._by_row(found)
        if type in ("schoenfeld", "scaledsch"):
            slots = rows.sets.last[rows.sets.is_event]
            order = np.argsort(slots, kind="stable")
            found = found[:, order]
            index = pd.Index(rows.sets.times[slots[order]], name="time")
        else:
            index = self._by_row(rows.predictors[0]).index
        names = self.params.index
        return pd.DataFrame(found.T, index, names[self.spec.fit.is_kept]).reindex(columns=names)

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "risk",
        times: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        offset: Any = None,
    ) -> Any:
        """Predict relative risks or survival curves.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit. Curves need the columns of `strata()` too.
        type : {"risk", "lp", "survival", "cumhaz"}
            The hazard relative to a row at the column means, but with 0 in each 0/1 column; its log; the chance of
            outliving each of `times`; or the cumulative hazard up to then.
        times : number, duration or list of them, optional
            For curves; by default every time with an event. A curve stays level after its stratum's last event.
        interval : {None, "confidence"}
            As in R, an interval is made for the log of the risk or of the survival.
        level : float
            The interval's confidence level.
        offset : number, str, array or Series, optional
            Stands in for the `offset` argument of the fit.

        Returns
        -------
        Series or DataFrame
            Indexed like `newdata`; curves have a column for each time. With an interval there are three of them,
            under `fit`, `lwr` and `upr`.
        """
        one_of("type", type, ("risk", "lp", "survival", "cumhaz"))
        one_of("interval for a Cox model", interval, (None, "none", "confidence"))
        if times is not None and type in ("risk", "lp"):
            raise StepselError("times goes with type='survival' or 'cumhaz'. A relative risk is the same at all times.")
        if is_dask(newdata):
            return self._by_partition(newdata, type=type, times=times, interval=interval, level=level, offset=offset)
        rows = new_rows(self.spec, newdata, offset)
        margin = self._critical_value(level) if interval == "confidence" else None
        with np.errstate(over="ignore", invalid="ignore"):
            parts = (
                self._risks(rows, type, margin) if type in ("risk", "lp") else self._curves(rows, type, times, margin)
            )
        return parts[0] if margin is None else pd.concat(parts, axis=1, keys=["fit", "lwr", "upr"])

    def plot_survival(self, newdata: Any, *, ax: Any = None, level: float | None = 0.95) -> Any:
        """Draw a survival curve for each of a few rows.

        Parameters
        ----------
        newdata : DataFrame
            Up to 20 rows. Its index labels the curves.
        ax : Axes, optional
            By default a new figure.
        level : float or None
            The pointwise confidence level of the bands; None for no bands.

        Returns
        -------
        Axes
        """
        if (count := len(new_rows(self.spec, newdata).index)) > MOST_CURVES:
            raise StepselError(f"A plot holds up to {MOST_CURVES} curves, and newdata has {count} rows. Pass a few.")
        curves = self.predict(newdata, type="survival", interval="confidence", level=0.95 if level is None else level)
        if lacking := curves.index[curves["fit"].isna().all(axis=1)].tolist():
            warn(f"The rows labelled {listing(lacking)} have missing values, and so no curve.", MissingDataWarning)
        return plot_curves(curves, min(self.baseline.times.min(), 0), level is not None, ax)

    def summary(self, *, level: float = 0.95) -> CoxSummary:
        """The summary, laid out as R's.

        Parameters
        ----------
        level : float
            The confidence level of the hazard ratios' intervals.

        Returns
        -------
        Summary
            Its `coefficients` and `hazard_ratios` are the tables.
        """
        notes = [text for text in self._caveats() if text != self.spec.covariance_note]  # R has its own words for that
        return CoxSummary(self, self._call(), "\n".join(notes), share("level", level))

    @cached_property
    def baseline(self) -> Baseline:
        """The baseline hazard and the reference row: all that predictions need beside the coefficients."""
        sample = self.spec.sample("The baseline hazard")
        return Baseline.estimate(self._cox.likelihood(sample), sample, sample.matrix(self.spec.blocks), self.spec.fit)

    @property
    def _cox(self) -> "Cox":
        return cast("Cox", self.spec.family)

    @cached_property
    def _concordance(self) -> Concordance:
        return FittedRows(self.spec).concordance()

    def _risks(self, rows: NewRows, type: str, margin: float | None) -> list[pd.Series]:
        reference = self.baseline.reference[:, None]
        logs = [linear_predictor(self.spec, rows)[0] - self.spec.fit.predictors(reference)[0]]
        if margin is not None:
            root = self.spec.estimate.as_fit.covariance_root
            errors = np.linalg.norm(root.T @ (rows.matrix - reference)[self.spec.fit.is_kept], axis=0)
            logs += [logs[0] - margin * errors, logs[0] + margin * errors]
        return [pd.Series(part if type == "lp" else np.exp(part), rows.index) for part in logs]

    def _curves(self, rows: NewRows, type: str, times: Any, margin: float | None) -> list[pd.DataFrame]:
        baseline = self.baseline
        fit = self.spec.fit
        labels, moments = _read_times(np.unique(baseline.times) if times is None else times)
        if len(moments) * len(rows.index) > _MOST_CELLS:
            raise StepselError(
                f"Curves for {len(rows.index):,} rows at {len(moments):,} times are past the limit of "
                f"{_MOST_CELLS:,} numbers. Give fewer times, or fewer rows."
            )
        strata = self._strata(rows)
        places = baseline.places(strata, moments)
        predictors = np.where(strata < 0, np.nan, linear_predictor(self.spec, rows)[0])
        hazards = [np.exp(baseline.log_hazard(places) + predictors[:, None])]
        if margin is not None:
            centred = (rows.matrix - fit.centre[:, None])[fit.is_kept]
            errors = margin * baseline.log_hazard_errors(places, centred, self.spec.estimate.as_fit.covariance_root)
            hazards += [hazards[0] * np.maximum(1 - errors, 0), hazards[0] * (1 + errors)]
        if type == "survival":
            hazards = [np.exp(-part) for part in (hazards[0], *hazards[:0:-1])]
        return [pd.DataFrame(part, rows.index, labels) for part in hazards]

    def _strata(self, rows: NewRows) -> Ints:
        if rows.frame is None:
            return strata_of(self.spec.sample()).codes
        values = self.spec.source.variables.evaluate(self.spec.formula.strata, rows.frame)
        return match_strata(values, len(rows.index), self.baseline.levels)

    def _effect_axis(self) -> tuple[str, bool]:
        return "Relative hazard", True

    def _saved_parts(self, *, may_reveal_rows: bool = False) -> dict[str, Any]:
        return {"baseline": vars(self.baseline) | ({} if may_reveal_rows else {"variances": None, "means": None})}

    def _restore(self, parts: dict[str, Any]) -> None:
        self.baseline = Baseline(**parts["baseline"])

    def _call_arguments(self) -> list[str]:
        return [] if self.ties == "efron" else [f'ties = "{self.ties}"']

    def _measures(self) -> dict[str, Any]:
        tests = self.summary().tests.reindex(["Likelihood ratio", "Score", "Wald", "Robust score"])
        measures: dict[str, Any] = {"n": self.nobs, "nevent": self.n_events}
        for name, (statistic, _, p) in zip(("log", "sc", "wald", "robust"), tests.to_numpy().tolist()):
            measures |= {f"statistic.{name}": statistic, f"p.value.{name}": p}
        measures["r.squared"] = -math.expm1((self.deviance - self.null_deviance) / self.nobs)
        measures["r.squared.max"] = -math.expm1(-self.null_deviance / self.nobs)
        measures |= {"concordance": self.concordance, "std.error.concordance": self.concordance_se}
        shared = super()._measures()
        return measures | {name: shared[name] for name in ("logLik", "AIC", "BIC")} | {"nobs": self.n_events}

    def _sequential_table(self, test: str | None) -> Table:
        heading = f" Cox model: response is {self.spec.formula.response}\nTerms added sequentially (first to last)\n"
        return in_r_layout(super()._sequential_table(test), heading)

    def _comparison_table(self, specs: list[Specification], test: str | None) -> Table:
        models = (f"\n Model {place}: ~ {spec.formula.right_side}" for place, spec in enumerate(specs, 1))
        heading = f" Cox model: response is  {self.spec.formula.response}{''.join(models)}"
        return in_r_layout(super()._comparison_table(specs, test), heading)

    def _parts(self) -> Iterator[Any]:
        yield f"{self._call()}\n"
        yield from printout(self)
        if self.search is not None:
            yield f"\n{self.search}"


def _read_times(times: Any) -> tuple[pd.Index, Floats]:
    """Return the columns' labels, and the times as numbers."""
    try:
        labels = pd.Index(times if pd.api.types.is_list_like(times) else [times])
        moments = numbers(labels.to_series())
    except (TypeError, ValueError) as error:
        raise StepselError(f"times must be numbers or durations; got {times!r}.") from error
    if np.isnan(moments).any():
        raise StepselError("times has a missing value.")
    return labels.rename("time"), moments
