"""Rebuilds a fitted statsmodels formula result, and accepts it only if the rebuilt fit has the same numbers."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins as patsy_builtins

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor
from stepsel.design.frame import Frame
from stepsel.design.rows import CLUSTER, RowOptions
from stepsel.design.splines import PATSY_MEANINGS
from stepsel.distributions import two_sided_p
from stepsel.errors import DataError, StepselError, warn
from stepsel.fitting.covariance import ImportedCovariance
from stepsel.fitting.fit import State
from stepsel.fitting.imported import Imported, not_the_same_fit
from stepsel.fitting.registry import known_families
from stepsel.fitting.sandwich import Sandwich
from stepsel.fitting.specification import Specification
from stepsel.formula.terms import Formula
from stepsel.sources.in_memory import FrameDataset
from stepsel.tolerances import (
    IMPORTED_COEFFICIENT,
    IMPORTED_DEVIANCE,
    IMPORTED_ERROR,
    IMPORTED_P_VALUE,
    IMPORTED_ROUNDING,
    IMPORTED_RUNAWAY,
    SAME_ARITHMETIC,
    SMALL_STEP,
)

_COVARIANCE_SETTINGS = ("maxlags", "use_correction", "df_correction", "weights_func", "scale", "scaling_factor")
_MOST_REPEATED_ROWS = 20_000_000


def from_statsmodels(results: Any, namespace: Mapping[str, Any]) -> Specification:
    model = results.model
    if isinstance(own := getattr(getattr(model, "data", None), "specification", None), Specification):
        return own
    if not hasattr(results, "cov_params") or "L1" in type(results).__name__:
        raise StepselError("A regularised fit has no likelihood to select by. Pass the result of .fit().")
    imported = _read(results)
    frame = imported.frame
    used = imported.used
    formula = Formula.read(imported.text, frame.names)

    # Each of our rows is a row of the frame, and one of the fit's unless statsmodels dropped it.
    counts = np.ones(len(frame), int)
    counts[used] = _frequencies(model)
    rows = np.repeat(np.arange(len(frame)), counts)
    theirs = np.minimum(np.searchsorted(used, rows), len(used) - 1)
    frame = _with_patsys_levels(Frame(frame.table.iloc[rows]) if (counts != 1).any() else frame, formula)
    given = {name: values[theirs] for name, values in _weights_and_offset(model, imported.weights).items()}
    groups = {name: values[theirs] for name, values in _covariance_groups(results).items()}
    if imported.clusters is not None:
        groups[CLUSTER] = pd.factorize(imported.clusters)[0][theirs]
    is_used = used[theirs] == rows
    options = replace(RowOptions.read(frame, namespace, **given), chosen=is_used, by_row=groups)

    names = {**namespace, **_patsys_names(model)}
    spec = Specification.build(FrameDataset(frame, options), formula, imported.family, names)
    if spec.source.nobs != np.count_nonzero(is_used & (given.get("weights", 1) != 0)):
        raise not_the_same_fit("other rows are complete now")
    shortfall = _check_same_fit(spec, results)
    if imported.clusters is not None:
        return replace(spec, covariance=Sandwich("cluster")).with_fit(spec.fit)
    if imported.correction:
        warn(imported.correction)
        return spec
    for covariance in _covariances(results, imported, tuple(groups)):
        candidate = replace(spec, covariance=covariance).with_fit(spec.fit)
        if _has_same_tests(candidate, results, IMPORTED_ERROR + shortfall):
            return candidate
    raise _other_errors(
        results, is_repeated=bool((counts != 1).any()), has_zero_weights=not np.all(given.get("weights", 1))
    )


def _read(results: Any) -> Imported:
    for kind in known_families():
        if (imported := kind.of_statsmodels(results)) is not None:
            return imported
    kind_name = type(results.model).__name__
    raise StepselError(f"stepsel cannot refit a {kind_name} model: it needs a likelihood with one linear predictor.")


def _frequencies(model: Any) -> Any:
    """A frequency weight stands for that many rows."""
    counts = np.asarray(getattr(model, "freq_weights", 1))
    if np.any(counts != np.round(counts)) or counts.sum() > _MOST_REPEATED_ROWS:
        raise DataError(
            f"freq_weights must be whole numbers that sum to at most {_MOST_REPEATED_ROWS:,}. Use var_weights."
        )
    return counts


def _weights_and_offset(model: Any, weights: Any) -> dict[str, Floats]:
    given = {}
    if weights is not None and np.any(weights != 1):
        given["weights"] = np.asarray(weights)
    parts = [getattr(model, name, None) for name in ("offset", "exposure")]  # exposure is stored as its log
    if offsets := [np.asarray(part) for part in parts if part is not None]:
        given["offset"] = np.sum(offsets, axis=0)
    return given


def _with_patsys_levels(frame: Frame, formula: Formula) -> Frame:
    """patsy sorts text by code point, which can give a factor another baseline than R's order does."""
    bare = (re.sub(r"^C\((\w+)(,.*)?\)$", r"\1", label) for label in formula.variables)
    names = [name for name in dict.fromkeys(bare) if name in frame.positions]
    changed = {}
    for name, values in zip(names, frame.read(names)):
        if isinstance(values, Factor) and not values.declared and all(isinstance(v, str) for v in values.levels):
            changed[name] = pd.Categorical(frame.series(name), sorted(values.levels))
    return Frame(frame.table.assign(**changed)) if changed else frame


def _patsys_names(model: Any) -> dict[str, Any]:
    """The names that patsy captured when the model was made. Its `scale` and `bs` are not R's."""
    info = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    names: dict[str, Any] = {}
    for factor in getattr(info, "factor_infos", {}).values():
        for layer in getattr((factor.state or {}).get("eval_env"), "_namespaces", []):
            names.update(layer)
    return names | {
        name: ours for name, ours in PATSY_MEANINGS.items() if names.get(name) is getattr(patsy_builtins, name)
    }


def _covariance_groups(results: Any) -> dict[str, Ints]:
    settings = getattr(results, "cov_kwds", {})
    given = {name: np.asarray(settings[name]) for name in ("groups", "time") if settings.get(name) is not None}
    codes = {
        name: np.apply_along_axis(lambda column: pd.factorize(column, sort=True)[0], 0, labels)
        for name, labels in given.items()
    }
    if "groups" in codes:  # of two ways of clustering, folds and resamples can keep only one whole
        codes[CLUSTER] = codes["groups"].reshape(len(codes["groups"]), -1)[:, 0]
    return codes


def _covariances(results: Any, imported: Imported, by_row: tuple[str, ...]) -> Iterator[ImportedCovariance | None]:
    """Those that the fit may have, the likeliest first; None is the family's own.

    The way that it was fitted sets the order, since its numbers may not tell: without terms, both informations agree.
    """
    given = getattr(results, "cov_kwds", {})
    settings = {name: given[name] for name in _COVARIANCE_SETTINGS if given.get(name) is not None}
    kind = getattr(results, "cov_type", "nonrobust")
    if given.get("adjust_df") is False and kind in ("cluster", "hac-panel", "hac-groupsum"):
        settings["df_correction"] = False
    theirs = ImportedCovariance(kind, settings, by_row, bool(results.use_t))
    if imported.has_other_information:
        yield replace(theirs, is_observed=True)
    if kind == "nonrobust":
        yield None
    yield theirs


def _shared(spec: Specification, results: Any, name: str) -> Floats | None:
    """One of their columns in the order of our coefficients; None if the two fits code the model differently."""
    theirs = getattr(results, name)
    is_comparable = spec.fit.state is State.CONVERGED and spec.fit.is_kept.all() and isinstance(theirs, pd.Series)
    if not is_comparable or not set(spec.names) <= set(theirs.index):
        return None
    return theirs[spec.names].to_numpy()


def _check_same_fit(spec: Specification, results: Any) -> float:
    """Returns how far short of the optimum statsmodels stopped, in standard errors."""
    fit = spec.fit
    unit = fit.dispersion if spec.family.estimates_dispersion and fit.dispersion > 0 else 1.0
    # With an estimated dispersion, statsmodels' likelihood of a GLM is not R's, so the deviances are compared.
    for name in ("ssr", "deviance"):
        if hasattr(results, name):
            excess = getattr(results, name) - fit.deviance
            break
    else:
        excess = 2 * (spec.log_likelihood - results.llf)
    allowed = IMPORTED_DEVIANCE + IMPORTED_RUNAWAY * spec.source.nobs * (excess > 0 and fit.state is State.AT_EDGE)
    if not abs(excess) <= allowed * unit + IMPORTED_ROUNDING * abs(fit.deviance) + spec.space.perfect:
        raise not_the_same_fit(f"its deviance is {abs(excess):.3g} {'above' if excess > 0 else 'below'} the optimum's")
    if (params := _shared(spec, results, "params")) is not None:
        rounding = SMALL_STEP * np.abs(params) + SAME_ARITHMETIC * np.abs(params).max()
        slack = IMPORTED_COEFFICIENT * np.nan_to_num(spec.errors) + rounding
        for place in np.flatnonzero(np.abs(params - spec.params) > slack)[:1]:
            raise not_the_same_fit(f"the coefficient of {spec.names[place]} differs")
    return math.sqrt(min(abs(excess) / unit, IMPORTED_DEVIANCE))


def _has_same_tests(spec: Specification, results: Any, slack: float) -> bool:
    if spec.covariance is None and bool(results.use_t) == np.isinf(spec.df_test):
        return False
    errors = _shared(spec, results, "bse")
    pvalues = _shared(spec, results, "pvalues")
    if spec.df_resid <= 0 or spec.fit.deviance <= spec.space.perfect:
        return True
    if errors is None or pvalues is None:
        has_scale = hasattr(results, "deviance") and spec.covariance is None and results.df_resid == spec.df_resid
        return not has_scale or bool(np.isclose(results.scale, spec.fit.dispersion, rtol=slack))
    ours = two_sided_p(_shared(spec, results, "params") / errors, spec.df_test)
    return np.allclose(spec.errors, errors, rtol=slack, atol=0) and np.allclose(ours, pvalues, rtol=IMPORTED_P_VALUE)


def _other_errors(results: Any, *, is_repeated: bool, has_zero_weights: bool) -> StepselError:
    kind = getattr(results, "cov_type", "nonrobust")
    if kind == "nonrobust" and getattr(results.model, "scaletype", None) is not None:
        return StepselError(
            f"This fit has its own scale, {results.scale:.4g}, which other models of the search would not share. Fit "
            "it without scale=, or give the figure to the search as step(..., scale=...). For a Poisson or binomial "
            "family, scale='X2' works too."
        )
    if has_zero_weights:
        return StepselError(
            "statsmodels counts this fit's rows of zero weight in its degrees of freedom, and R does not, so the "
            "standard errors differ. Leave those rows out, or use lm() or glm()."
        )
    cause = "with freq_weights, which stepsel takes as repeated rows" if is_repeated else "with these settings"
    return StepselError(
        f"stepsel cannot reproduce the standard errors and p-values of this fit's {kind} covariance {cause}. "
        "Fit it with statsmodels' defaults, or use lm() or glm()."
    )
