"""Making models: from a formula, or from anything that stands for a model."""

from typing import Any

from stepsel.design.expression import caller_namespace
from stepsel.errors import StepselError
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Method
from stepsel.fitting.from_statsmodels import from_statsmodels
from stepsel.fitting.glm import Glm
from stepsel.fitting.least_squares import LeastSquares
from stepsel.fitting.specification import Specification
from stepsel.formula.terms import Formula
from stepsel.public.models import GeneralizedLinearModel, LinearModel, Model, model_of
from stepsel.sources.opening import open_data


def lm(formula: str, data: Any, *, subset: Any = None, weights: Any = None, offset: Any = None) -> LinearModel:
    """Fit a linear model.

    `subset`, `weights` and `offset` are each an expression over the columns, an array, or a Series, which aligns by
    index. Rows with a missing value or a weight of zero are left out.

    >>> lm("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 10]}).params.round(2).to_dict()
    {'Intercept': 0.5, 'x': 2.3}
    """
    return LinearModel(_specify(formula, data, LeastSquares(), subset=subset, weights=weights, offset=offset))


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> GeneralizedLinearModel:
    """Fit a generalised linear model.

    `family` is `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"` or a statsmodels family, and
    `link` has R's names and defaults. A binomial response is 0/1, boolean, two labels (the first is failure),
    `cbind(successes, failures)`, or a share with its trials as `weights`.
    """
    spec = _specify(formula, data, Glm(Family(family, link)), subset=subset, weights=weights, offset=offset)
    return GeneralizedLinearModel(spec).checked()


def update(model: Any, formula: str) -> Model:
    """Refit a model with a changed formula, in which `.` stands for the present response or terms."""
    return model_of(spec_of(model)).update(formula)


def spec_of(model: Any, data: Any = None) -> Specification:
    """Accept a model, a search's result, a fitted statsmodels formula result, or a formula with its data."""
    if isinstance(model, str):
        if data is None:
            raise StepselError("A formula needs its data. Pass a model, as in lm(formula, data), or give data=.")
        return lm(model, data).spec
    if data is not None:
        raise StepselError("data= goes with a formula; a model already has its data.")
    if isinstance(spec := getattr(model, "spec", model), Specification):
        return spec
    if hasattr(model, "params") and hasattr(getattr(model, "model", None), "endog"):
        return from_statsmodels(model, caller_namespace())
    hint = " Call .fit() on it first." if hasattr(model, "fit") and hasattr(model, "endog") else ""
    raise StepselError(f"Expected a model from lm, glm, step or statsmodels; got {type(model).__name__}.{hint}")


def _specify(formula: str, data: Any, method: Method, **options: Any) -> Specification:
    namespace = caller_namespace()
    dataset = open_data(data, namespace, **options)
    return Specification.build(dataset, Formula.read(formula, dataset.names), method, namespace)
