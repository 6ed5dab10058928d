"""Rebuilds a fitted statsmodels formula result, and checks that the rebuilt fit is the same one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor
from stepsel.design.frame import Frame
from stepsel.design.rows import RowOptions
from stepsel.design.transforms import PatsyScale
from stepsel.errors import DataError, StepselError
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Method
from stepsel.fitting.glm import Glm
from stepsel.fitting.least_squares import LeastSquares
from stepsel.fitting.likelihood import Likelihood
from stepsel.fitting.specification import Specification
from stepsel.fitting.to_statsmodels import Covariance
from stepsel.formula.terms import Formula
from stepsel.sources.rows import FrameDataset

_DISCRETE = {"Logit": ("binomial", "logit"), "Probit": ("binomial", "probit"), "Poisson": ("poisson", "log")}
_COVARIANCE_SETTINGS = ("maxlags", "use_correction", "df_correction", "weights_func", "scale", "scaling_factor")
_MOST_REPEATED_ROWS = 20_000_000


def from_statsmodels(results: Any, namespace: Mapping[str, Any]) -> Specification:
    model = results.model
    text, table = getattr(model, "formula", None), getattr(model.data, "frame", None)
    if not isinstance(text, str) or table is None:
        raise StepselError(
            "This statsmodels fit was not made from a formula string. Use statsmodels.formula.api or lm()."
        )
    frame, method = Frame(table), _method(results)
    used = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))
    if len(used) != len(model.endog):
        raise _changed("its number of rows differs")
    if method.is_binomial and np.ndim(model.data.orig_endog) == 2 and model.data.orig_endog.shape[1] == 2:
        text = _two_column_response(text, model, frame)

    def by_row(values: Any, fill: Any = np.nan) -> Any:
        if values is None:
            return None
        spread = np.full((len(frame), *np.shape(values)[1:]), fill)
        spread[used] = values
        return spread

    columns = {"weights": by_row(_weights(model)), "offset": by_row(_offset(model))}
    groups = {name: by_row(_codes(values), 0) for name, values in _covariance_groups(results).items()}
    repeats = _repeats(model, by_row)
    if repeats is not None:
        frame = Frame(frame.table.iloc[repeats])
        columns, groups = (
            {k: None if v is None else v[repeats] for k, v in part.items()} for part in (columns, groups)
        )
    dataset = FrameDataset(frame, RowOptions.read(frame, namespace, **columns))
    names = {**namespace, **_formula_namespace(model)}
    formula = Formula.read(text, frame.names)
    spec = Specification.build(dataset, formula, method, names, _covariance(results, groups))
    positions = spec.sample().positions
    _check_same_fit(spec, results, by_row(model.endog)[repeats], by_row(_fitted_means(results))[repeats], positions)
    return spec


def _method(results: Any) -> Method:
    from statsmodels.base.model import GenericLikelihoodModel
    from statsmodels.discrete.discrete_model import BinaryModel, CountModel, MultinomialModel

    model, kind = results.model, type(results.model).__name__
    if not hasattr(results, "cov_params") or "L1" in type(results).__name__:
        raise StepselError("A regularised fit has no likelihood to select by. Pass the result of .fit().")
    if kind in ("OLS", "WLS"):
        return LeastSquares()
    if kind == "GLM":
        return Glm(Family(model.family))
    if kind in _DISCRETE:
        return Glm(Family(*_DISCRETE[kind]), type(model))
    arguments = {k: v for k, v in model._get_init_kwds().items() if k not in ("offset", "exposure") and v is not None}
    is_simple = not isinstance(model, MultinomialModel) and kind != "OrderedModel"
    if not (isinstance(model, CountModel | BinaryModel | GenericLikelihoodModel) and is_simple):
        raise StepselError(f"stepsel cannot refit a {kind} model: it needs a likelihood with one linear predictor.")
    for name, value in list(arguments.items()):
        if np.ndim(value):
            if np.ptp(np.asarray(value)) > 0:
                raise StepselError(f"stepsel cannot refit a {kind} model that has its own {name}.")
            del arguments[name]
    return Likelihood(type(model), arguments, len(results.params) - model.exog.shape[1])


def _two_column_response(text: str, model: Any, frame: Frame) -> str:
    """statsmodels reads `s + f ~` as counts, and takes the first of two labels (or False) for a success."""
    response, _, right = text.partition("~")
    first, second = (str(name) for name in model.data.orig_endog.columns)
    if dummy := re.fullmatch(rf"{re.escape(response.strip())}\[(.*)\]", first):
        subject = re.sub(r"^C\((\w+)\)$", r"\1", response.strip())
        values = frame.read([subject])[0] if subject in frame.positions else None
        is_text = isinstance(values, Factor) and dummy[1] in values.levels
        is_literal = not is_text and re.fullmatch(r"False|True|-?[\d.]+", dummy[1])
        return f"I(({subject}) == {dummy[1] if is_literal else repr(dummy[1])}) ~{right}"
    return f"cbind({first}, {second}) ~{right}"


def _weights(model: Any) -> Floats | None:
    weights = model.weights if type(model).__name__ == "WLS" else getattr(model, "var_weights", None)
    return None if weights is None or np.all(weights == 1) else weights


def _offset(model: Any) -> Floats | None:
    parts = [getattr(model, name, None) for name in ("offset", "exposure")]  # exposure is stored as its log
    given = [np.asarray(part) for part in parts if part is not None]
    return np.sum(given, axis=0) if given else None


def _repeats(model: Any, by_row: Any) -> Ints | None:
    """A frequency weight stands for that many rows."""
    counts = getattr(model, "freq_weights", None)
    if counts is None or np.all(counts == 1):
        return None
    if np.any(counts != np.round(counts)) or counts.sum() > _MOST_REPEATED_ROWS:
        raise DataError(
            f"freq_weights must be whole numbers that sum to at most {_MOST_REPEATED_ROWS:,}. Use var_weights."
        )
    spread = by_row(counts, 0).astype(int)
    return np.repeat(np.arange(len(spread)), spread)


def _formula_namespace(model: Any) -> dict[str, Any]:
    """The names that patsy captured when the model was made."""
    info = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    names: dict[str, Any] = {}
    for factor in getattr(info, "factor_infos", {}).values():
        for layer in getattr((factor.state or {}).get("eval_env"), "_namespaces", []):
            names.update(layer)
    return names | ({"scale": PatsyScale} if names.get("scale") is patsy.standardize else {})


def _covariance_groups(results: Any) -> dict[str, Any]:
    settings = getattr(results, "cov_kwds", {})
    return {name: settings[name] for name in ("groups", "time") if settings.get(name) is not None}


def _codes(labels: Any) -> Ints:
    array = np.asarray(labels)
    return np.apply_along_axis(lambda column: pd.factorize(column, sort=True)[0], 0, array)


def _covariance(results: Any, groups: Mapping[str, Any]) -> Covariance | None:
    kind = getattr(results, "cov_type", "nonrobust")
    # Probit's errors come from the observed information, and a GLM's from the expected.
    if kind == "nonrobust" and type(results.model).__name__ != "Probit":
        return None
    given = getattr(results, "cov_kwds", {})
    settings = {name: given[name] for name in _COVARIANCE_SETTINGS if given.get(name) is not None}
    if kind == "cluster" and "adjust_df" in given:
        settings["df_correction"] = given["adjust_df"]
    return Covariance(kind, settings, groups, bool(results.use_t))


def _fitted_means(results: Any) -> Floats:
    if type(results.model).__name__ in ("OLS", "WLS"):
        return np.asarray(results.fittedvalues)
    return np.asarray(results.predict())


def _check_same_fit(spec: Specification, results: Any, endog: Floats, means: Floats, positions: Ints) -> None:
    endog, means = endog.ravel(), means.ravel()
    sample = spec.sample()
    weights = spec.dataset.options.weights  # type: ignore[attr-defined]
    expected = np.flatnonzero(~np.isnan(endog) & (True if weights is None else weights != 0))
    if not np.array_equal(expected, positions):
        raise _changed("other rows are complete now")
    if not np.allclose(endog[positions], sample.y, rtol=1e-9, atol=1e-12):
        raise _changed("the response differs")
    if isinstance(spec.method, Likelihood):
        is_same = abs(spec.fit.deviance + 2 * results.llf) < 1e-5 * abs(results.llf)
    elif isinstance(spec.method, Glm):
        gap = np.abs(spec.method.family.mean(spec.fit.predictor) - means[positions]).max()  # type: ignore[arg-type]
        is_same = gap < 1e-4 * np.ptp(sample.y)
    else:
        is_same = np.abs(sample.target - spec.linear_residuals - means[positions]).max() < 1e-6 * np.ptp(sample.y)
    if not is_same:
        raise _changed("the fitted values differ")
    has_scale = type(results.model).__name__ == "GLM" and results.df_resid == spec.df_resid > 0
    if has_scale and not np.isclose(results.scale, spec.fit.dispersion, rtol=1e-3, atol=1e-20):
        raise StepselError(
            f"This fit has its own scale, {results.scale:.4g}, and a quasi-likelihood has no AIC. Fit it without "
            "scale=, and allow for overdispersion with step(..., scale=...), a robust cov_type or a negative binomial."
        )
    # Rescaling a column leaves the fitted values alone.
    theirs = dict(zip(results.model.exog_names, results.model.exog.T))
    for label in theirs.keys() & sample.values.keys():
        ours = np.asarray(sample.values[label])
        if len(theirs[label]) == len(ours) and not np.allclose(theirs[label], ours, atol=0):
            raise _changed(f"{label} differs")


def _changed(symptom: str) -> DataError:
    return DataError(
        f"Refitting this statsmodels model does not give the fit that was passed in: {symptom}. Its DataFrame may have "
        "been edited since, the fit may not have converged, or patsy reads the formula otherwise than R (as with "
        "I(x^2)). Fit it again, or use lm() or glm()."
    )
