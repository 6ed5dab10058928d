"""How well a model predicts: its own rows, or new ones."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design.columns import Factor, Values
from stepsel.design.frame import Frame
from stepsel.design.response import Response
from stepsel.design.rows import RowOptions, fix_rows
from stepsel.design.sample import Sample
from stepsel.design.variables import Variables, with_known_levels
from stepsel.errors import DataError, MissingDataWarning, listing, warn
from stepsel.fitting.prediction import numbers_for
from stepsel.fitting.specification import Specification
from stepsel.inference.forecasts import forecast_of, performance_of
from stepsel.inference.validated import Shrunk
from stepsel.public.accepting import spec_of
from stepsel.public.models import Model, model_of


def performance(model: Any, newdata: Any = None, *, weights: Any = None, offset: Any = None) -> pd.Series:
    """Measure how well a model predicts.

    On the model's own rows the figures are optimistic; `bootstrap` and `cross_validate` correct them.

    Parameters
    ----------
    model : model, result or statsmodels fit
        A lasso, an average or a shrunk model is judged by its own coefficients.
    newdata : DataFrame, optional
        Rows with the response and the model's variables; by default those of the fit. Incomplete rows are left out,
        with a warning. The fit's `subset` does not apply to them.
    weights, offset : number, str, array or Series, optional
        For `newdata`, in place of the fit's. They are needed if the fit's were given as numbers.

    Returns
    -------
    Series
        ==========  =======================================================================================
        Outcome     Measures, each with `calibration_slope` after them
        ==========  =======================================================================================
        Numbers     `r2`, `rmse`, `mae`
        Yes or no   `auc`, `brier`, `log_loss`, `calibration_intercept`
        Counts      `mean_deviance`, `rmse`, `mae`, `calibration_intercept`
        Survival    `concordance`
        Classes     `auc` or, if ordered, `concordance` and `rps`; `accuracy`, `brier`, `log_loss`,
                    `mean_deviance`
        ==========  =======================================================================================

        All are weighted, and a binomial row counts once for each trial. A measure that these rows cannot give, such as
        the AUC of rows that all say yes, is NaN.

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> highway = datasets.load_highway()
    >>> performance(lm("rate ~ slim + acpt", highway[::2]), highway[1::2]).round(2).to_dict()
    {'r2': 0.39, 'rmse': 1.45, 'mae': 1.16, 'calibration_slope': 1.27}
    """
    spec = _predicting_spec(model)
    family = model_of(spec)._ordinary.spec.family  # a pooled fit is judged as an ordinary one
    if newdata is None:
        if weights is not None or offset is not None:
            raise DataError("weights= and offset= go with newdata; the model's own rows already have theirs.")
        sample = spec.sample("performance without newdata")
    else:
        sample = _new_sample(spec, Frame.of(newdata), weights, offset)
        family.outcome().check(sample.y, str(spec.formula.response))
    return performance_of(family, sample, forecast_of(family, sample, spec.blocks, spec.fit))


def _predicting_spec(model: Any) -> Specification:
    """Its fit is the one that predicts, which need not be the ordinary fit of its terms."""
    if isinstance(model, Shrunk):
        return model.predicting_spec
    procedure = None if isinstance(model, Model) else getattr(model, "procedure", None)
    if procedure is not None and procedure.predicts_by is not None:
        return procedure.spec_of(procedure.predicts_by)
    return spec_of(model)


def _new_sample(spec: Specification, frame: Frame, weights: Any, offset: Any) -> Sample:
    spec.dataset.check_predicts()
    formula = spec.formula
    source = spec.source
    values = source.variables.evaluate([str(formula.response), *formula.strata], frame)
    values |= source.variables.evaluate_anew([*formula.variables, *formula.offsets], frame, source.encoding)
    for label, column in source.variables.evaluate(formula.absorbed, frame).items():
        values[label] = with_known_levels(label, column, spec.sample().absorbed[label].levels)
    offsets = spec.dataset.offset_for(frame) if offset is None else numbers_for(offset, "offset", frame)
    options = RowOptions(None, _new_weights(spec, frame, weights), offsets, {}, Variables({}))
    sample, losses = fix_rows(formula, values, frame, options, partial(_read_as_fitted, spec), source.encoding)
    if losses.rows:
        causes = listing(list(losses.by_variable))
        warn(f"{losses.rows} of the {len(frame)} new rows are left out, for missing {causes}.", MissingDataWarning)
    return sample


def _new_weights(spec: Specification, frame: Frame, given: Any) -> Floats | None:
    if given is not None:
        return numbers_for(given, "weights", frame)
    options = getattr(spec.dataset, "options", None)
    if options is None or (options.weights is None and "weights" not in options.written):
        return None
    label = options.written.get("weights")
    if label is None or not set(options.variables.columns(label)) <= set(frame.names):
        raise DataError(
            "The model was fitted with weights, which are not known for these rows. "
            "Pass weights= to performance; weights=1 counts every row alike."
        )
    return numbers_for(options.variables.evaluate([label], frame)[label], "weights", frame)


def _read_as_fitted(spec: Specification, values: Values, label: str) -> Response:
    """A class keeps the code that it had in the fit, whichever others the new rows have."""
    classes = spec.source.classes
    if not classes:
        if isinstance(values, Factor) and not values.is_logical:
            raise DataError(f"{label} was numeric in the fit, but here it holds {listing(values.levels, 3)}.")
        return spec.family.read_response(values, label)
    factor = Factor.of(values, label)
    if unseen := [repr(level) for level in factor.used_levels() if level not in classes]:
        raise DataError(
            f"{label} has the class {listing(unseen)}, which the model was not fitted with. "
            f"Its classes are {listing(list(map(repr, classes)))}."
        )
    # Reading one row of each class as well keeps a family from numbering only those that occur.
    codes = np.append(factor.with_levels(classes).codes, np.arange(len(classes)))
    response = spec.family.read_response(Factor(codes, classes, ordered=True), label)
    return response._replace(y=response.y[: len(factor)])
