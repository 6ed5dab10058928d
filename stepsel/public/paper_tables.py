"""`regression_table` and `univariable_table`."""

from collections.abc import Mapping, Sequence
from typing import Any

from stepsel.arguments import name_list, one_of
from stepsel.errors import StepselError, listing
from stepsel.fitting.specification import Specification
from stepsel.formula.scope import Bound, Scope
from stepsel.formula.terms import Term
from stepsel.public.accepting import spec_of
from stepsel.public.estimates_by_term import Gathering, Per, measures_of
from stepsel.public.models import Model, model_of
from stepsel.public.results import Selected
from stepsel.public.savable import Contents, Savable
from stepsel.public.searching import free_columns, open_space, warn_of_lost_rows
from stepsel.report.estimates import EstimateTable
from stepsel.report.table import Report, read_digits

_SIZES = ("nobs", "nevent")


def regression_table(
    *models: Any,
    show: str = "interval",
    digits: int | None = None,
    level: float = 0.95,
    exponentiate: bool | None = None,
    method: str | None = None,
    per: Per = None,
    labels: Mapping[str, str] | None = None,
    terms: Sequence[str] | None = None,
    intercept: bool | None = None,
    measures: Sequence[str] | None = None,
) -> EstimateTable:
    """Set the estimates of one or more models side by side, with factors grouped and their reference levels shown.

    Parameters
    ----------
    *models : models, results or statsmodels fits
        Or one list of them, or one dict whose keys head the columns. An average shows its full average, and a lasso
        or a shrunk model its own coefficients, which have no standard errors.
    show : {"interval", "se"}
        Beside each estimate, its interval and p-value; or its stars and standard error.
    digits : int, optional
        The number of decimals. By default 2, but more where an interval would not show, and none where it is wide.
    level : float
        The intervals' confidence level.
    exponentiate : bool, optional
        By default, a model shows ratios if its link makes them.
    method : {"wald", "profile"}, optional
        How intervals are made; by default as in `tidy`.
    per : dict or "sd", optional
        Gives a numeric variable's effect for so many units, as in ``{"age": 10}``, or for one standard deviation.
    labels : dict, optional
        The names to print for variables.
    terms : list of str, optional
        The terms to show, in order; by default all.
    intercept : bool, optional
        Whether to show the intercept and any cut points. By default they are shown unless the estimates are ratios.
    measures : list of str, optional
        The columns of `glance` to show under the estimates.

    Returns
    -------
    EstimateTable
        It prints as text, and has `to_html`, `to_latex`, `to_markdown`, `plot` and `estimates`.

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> highway = datasets.load_highway()
    >>> models = {"Short": lm("rate ~ acpt", highway), "Long": lm("rate ~ acpt + slim", highway)}
    >>> regression_table(models, show="se", measures=["nobs"]).loc["acpt"].to_numpy().tolist()
    [['0.16***', '(0.02)', '0.11***', '(0.03)']]
    """
    one_of("show", show, ("interval", "se"))
    digits = read_digits(digits)
    named = _named(models)
    measures = None if measures is None else name_list("measures", measures)
    known = list(dict.fromkeys(name for model in named.values() for name in _measures(model))) if measures else []
    for measure in measures or ():
        one_of("measures", measure, known)
    gathering = Gathering(level, exponentiate, "wald" if show == "se" else method, per, labels, intercept)
    for name, model in named.items():
        if isinstance(model, Model):
            gathering.add(name, model, measures_of(model, measures))
        else:
            count = model.predictors[0].spec.observations
            gathering.add_given(name, model, {"Observations": count} if "nobs" in (measures or ["nobs"]) else {})
    return EstimateTable.of(gathering.sheet(terms), digits, shows_errors=show == "se")


def univariable_table(
    model: Any,
    scope: Bound | None = None,
    *,
    digits: int | None = None,
    level: float = 0.95,
    exponentiate: bool | None = None,
    method: str | None = None,
    per: Per = None,
    labels: Mapping[str, str] | None = None,
    terms: Sequence[str] | None = None,
) -> EstimateTable:
    """Set each candidate's estimate in a model of its own beside its estimate in the selected model.

    Each univariable model has the same family, rows, weights, offset, strata and covariance as the selected one.
    An interaction has no univariable estimate.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The candidates are the terms of a result's scope, or a plain model's own terms.
    scope : str or list, optional
        More candidates: a formula, a list of terms, or `"all"`. The univariable models then use the rows that are
        complete for all of them.
    digits : int, optional
        The number of decimals. By default 2, but more where an interval would not show, and none where it is wide.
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
    terms : list of str, optional
        The terms to show, in order; by default all.

    Returns
    -------
    EstimateTable
        It prints as text, and has `to_html`, `to_latex`, `to_markdown`, `plot` and `estimates`.

    Examples
    --------
    >>> from stepsel import datasets, lm, step
    >>> result = step(lm("rate ~ acpt + slim + lwid", datasets.load_highway()), trace=False)
    >>> univariable_table(result).estimates.groupby("model")["term"].agg(list).to_dict()
    {'Multivariable': ['acpt', 'slim'], 'Univariable': ['acpt', 'slim', 'lwid']}
    """
    digits = read_digits(digits)
    selected = _as_model(model)
    spec, candidates = _candidates(selected, scope)
    gathering = Gathering(level, exponentiate, method, per, labels, intercept=False)
    sizes = None
    for term in (term for term in candidates if len(term) == 1):
        alone = model_of(spec.with_formula(spec.formula.with_terms([term]))).checked()
        sizes = sizes or measures_of(alone, _SIZES)
        gathering.add("Univariable", alone, sizes)
    gathering.add("Multivariable", selected, measures_of(selected, _SIZES))
    return EstimateTable.of(gathering.sheet(terms, counted=spec), digits)


def _candidates(model: Model, scope: Bound | None) -> tuple[Specification, Sequence[Term]]:
    """The terms, and a model whose source has all their variables."""
    procedure = model._procedure
    spec = model.spec if procedure is None else procedure.start
    upper = Scope(spec.formula, spec.formula.terms) if procedure is None else procedure.space.scope
    if scope is None:
        return spec, upper.terms
    upper = upper.extended(Scope.upper_terms(model.spec.formula, scope, free_columns(spec, scope)))
    spec, space = open_space(spec, upper)
    if space.nobs < model.nobs:
        warn_of_lost_rows(space)
    return spec, upper.terms


def _as_model(given: Any) -> Model:
    if isinstance(given, Model):
        return given
    if isinstance(given, Selected):
        return given.model
    if isinstance(given, Report) and callable(getattr(type(given), "model", None)):
        raise StepselError(f"A {type(given).__name__} holds many models. Pass one of them, such as its model(0).")
    return model_of(spec_of(given))


def _measures(model: Model | Contents) -> list[str]:
    return list(model._measures()) if isinstance(model, Model) else ["nobs"]


def _estimates_of(given: Any) -> Model | Contents:
    if isinstance(given, Savable) and not isinstance(given, Model | Selected):
        return given._contents()
    return _as_model(given)


def _named(models: Sequence[Any]) -> dict[str, Model | Contents]:
    given = models[0] if len(models) == 1 and isinstance(models[0], Mapping | list | tuple) else models
    if not given:
        raise StepselError("Pass at least one model, as in regression_table(first, second).")
    if not isinstance(given, Mapping):
        given = {f"Model {place}" if len(given) > 1 else "": model for place, model in enumerate(given, 1)}
    named = {str(name): _estimates_of(model) for name, model in given.items()}
    if len(named) < len(given):
        raise StepselError(f"The models need names that print differently; got {listing(list(map(repr, given)))}.")
    return named
