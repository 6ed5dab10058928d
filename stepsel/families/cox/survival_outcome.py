"""How predictions of survival are judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.design.vectors import numbers
from stepsel.errors import DataError, StepselError
from stepsel.families.cox.baseline import Baseline
from stepsel.families.cox.concordance import concordance
from stepsel.families.cox.partial_likelihood import PartialLikelihood
from stepsel.families.cox.risk_sets import RiskSets
from stepsel.families.cox.strata import match_strata
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.outcomes import Forecast, Observed, Outcome
from stepsel.formula.coding import Block


@dataclass(frozen=True)
class Survival(Outcome):
    """What it expects is a risk, relative to that at the fit's column means. Its curves are of an event by a time."""

    likelihood: Callable[[Sample], PartialLikelihood]

    is_chance = True

    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        predictors = sample.with_offset(forecast.predictors[:, 0])
        models = zip(predictors, np.broadcast_to(weights, predictors.shape))
        return {"concordance": np.array([concordance(RiskSets.of(sample), *one).value for one in models])}

    def plotted(self, sample: Sample, blocks: Sequence[Block], fit: Fit, training: Sample, time: Any) -> Floats:
        baseline = Baseline.estimate(self.likelihood(training), training, training.matrix(blocks), fit)
        places = baseline.places(match_strata(sample.by_row, len(sample), baseline.levels), np.array([_read(time)]))
        return -np.expm1(-np.exp(baseline.log_hazard(places[:, 0]) + predictors_of(sample, blocks, fit)))

    def observed(self, sample: Sample, time: Any) -> Observed:
        """Rows censored by then count nothing. The others stand in for them, by their chance of not being censored."""
        horizon = _read(time)
        if sample.y.shape[1] == 3:
            raise StepselError(
                "These curves need one row for each subject, followed from time zero: Surv(time, status)."
            )
        times, status = sample.y.T
        has_event = (status > 0) & (times <= horizon)
        is_known = has_event | (times >= horizon)
        if not has_event.any() or (has_event == is_known).all():
            raise DataError(
                f"time={time} must lie between the first event, at {times[status > 0].min():g}, and the end of "
                f"follow-up, at {times.max():g}."
            )
        weights = sample.prior_weights
        distinct, places = np.unique(times, return_inverse=True)
        censored = np.bincount(places, weights * (1 - status))
        outliving = weights.sum() - np.bincount(places, weights).cumsum()
        staying = 1 - censored[:-1] / (censored + outliving)[:-1]
        followed = np.append(1, staying.cumprod())[np.searchsorted(distinct, np.minimum(times, horizon))]
        return Observed([""], 1.0 * has_event[None], weights * is_known / followed)


def _read(time: Any) -> float:
    if time is None or np.ndim(time) > 0 or isinstance(time, str) or pd.isna(time):
        raise StepselError(f"A survival model's curves are of an event by one time. Give it as time=; got {time!r}.")
    return float(numbers(pd.Series([time]))[0])
