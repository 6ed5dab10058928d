"""To and from statsmodels' `PHReg`, which differs from R in one rule: a row is at risk at the time of its entry."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design.frame import Frame
from stepsel.design.sample import Sample
from stepsel.errors import FitError, warn
from stepsel.families.cox.strata import strata_of
from stepsel.fitting.family import Family
from stepsel.fitting.imported import Imported
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.formula.terms import Formula
from stepsel.formula.tokens import quote


def fit_twin(sample: Sample, exog: Any, ties: str, start: Floats | None) -> Any:
    from statsmodels.duration.hazard_regression import PHReg

    if sample.weights is not None and (sample.weights != 1).any():
        raise FitError(
            "statsmodels' PHReg takes no weights, so a weighted Cox model has no statsmodels result. "
            "Use the model's own params, bse, summary(), predict() and residuals()."
        )
    times = sample.y[:, :-1] - min(sample.y[:, :-1].min(), 0)  # PHReg refuses negative times
    entry = np.nextafter(times[:, 0], np.inf) if times.shape[1] == 2 else None
    strata = strata_of(sample)
    labels = np.array(strata.levels)[strata.codes] if len(strata.levels) > 1 else None
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        model = PHReg(labelled_like(exog, times[:, -1]), exog, sample.y[:, -1], entry, labels, sample.offset, ties)
        # From a certified optimum one step is enough, and more could only lead away from it.
        return model.fit(start_params=start, maxiter=35 if start is None else 1)


def read(results: Any, family: Family) -> Imported:
    """The fit got its status, entry times and strata as arrays. The formula needs them as columns of the frame."""
    model = results.model
    imported = Imported.of(family, model)
    frame = imported.frame
    names = {}
    for role, values in _outcome(model).items():
        if (name := _column_of(values, role, imported)) is None:
            name = role
            while name in frame.positions:
                name += "_"
            column = pd.Series(values, imported.used).reindex(range(len(frame)))
            frame = Frame(frame.table.assign(**{name: column.to_numpy()}))
        names[role] = quote(name)
    time, _, right = imported.text.partition("~")
    response = ", ".join(filter(None, [names.get("entry"), time.strip(), names["status"]]))
    text = f"Surv({response}) ~{right}" + (f" + strata({names['stratum']})" if "stratum" in names else "")
    formula = Formula.read(text, frame.names)
    return imported._replace(
        text=text if formula.intercept else str(formula.update(". ~ . + 1")),
        frame=frame,
        clusters=getattr(results, "groups", model.groups),  # before statsmodels 0.15, only the model has them
    )


def _outcome(model: Any) -> dict[str, Any]:
    outcome = {"status": model.status}
    if model.strata is not None:
        outcome["stratum"] = model.strata
    if model.entry is not None:
        times = np.unique(np.append(model.entry, model.endog))
        is_tied = np.isin(model.entry, model.endog[model.status == 1]) | (model.entry == model.endog)
        before = np.append(times[0] - 1, (times[1:] + times[:-1]) / 2)[np.searchsorted(times, model.entry)]
        outcome["entry"] = np.where(is_tied, before, model.entry)
        if is_tied.any():
            warn(
                "This PHReg fit has rows that enter at the time of an event or of their own exit. statsmodels counts "
                "them as at risk then, and so does this model. R and coxph('Surv(start, stop, status) ~ ...') do not, "
                "which is right if one subject's rows follow on from each other."
            )
    return outcome


def _column_of(values: Any, role: str, imported: Imported) -> str | None:
    """The column that holds these values; of several, rather one named for its role, or not in the fit's formula."""
    found = []
    for place, name in enumerate(imported.frame.names):
        column = imported.frame.table.iloc[imported.used, place]
        if not column.hasnans and column.iloc[0] == values[0] and np.array_equal(column.to_numpy(), values):
            found.append(name)
    return min(found, key=lambda name: (name != role, name in imported.text), default=None)
