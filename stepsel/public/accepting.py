"""Makes a model's specification from a formula, or from anything that stands for a model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, cast

from stepsel.design.variables import caller_namespace
from stepsel.errors import StepselError
from stepsel.fitting.family import Family
from stepsel.fitting.registry import family_named
from stepsel.fitting.sandwich import Sandwich
from stepsel.fitting.specification import Specification
from stepsel.formula.terms import Formula
from stepsel.public.models import Model, model_of
from stepsel.sources.opening import open_data


class Specifier(ABC):
    """Data that make their own specification of a model, from those of their parts."""

    @abstractmethod
    def _specify(self, formula: str, family: Family, cov_type: str | None, **row_options: Any) -> Specification: ...


def specify(
    formula: str, data: Any, family: Family, *, cov_type: str | None = None, **row_options: Any
) -> Specification:
    """`row_options` are `subset`, `weights`, `offset` and `cluster`."""
    if isinstance(data, Specifier):
        return data._specify(formula, family, cov_type, **row_options)
    namespace = caller_namespace()
    covariance = Sandwich.asked_for(cov_type, row_options.get("cluster"))
    dataset = open_data(data, namespace, **row_options)
    spec = Specification.build(dataset, Formula.read(formula, lambda: dataset.candidates), family, namespace)
    if covariance is None and family.needs_sandwich(spec.source):
        covariance = Sandwich("HC0")
    if covariance is None:
        return spec
    covariance.check(spec.source)
    return replace(spec, covariance=covariance)


def spec_of(model: Any, data: Any = None) -> Specification:
    """Accept a model, a search's result, a fitted statsmodels formula result, or a linear formula with its data."""

    if isinstance(model, str):
        if data is None:
            raise StepselError("A formula needs its data. Pass a model, as in lm(formula, data), or give data=.")
        return specify(model, data, cast(Family, family_named("linear")))
    if data is not None:
        raise StepselError("data= goes with a formula; a model already has its data.")
    if isinstance(spec := getattr(model, "spec", model), Specification):
        return spec
    if hasattr(model, "params") and hasattr(getattr(model, "model", None), "endog"):
        from stepsel.fitting.from_statsmodels import from_statsmodels

        return from_statsmodels(model, caller_namespace())
    hint = " Call .fit() on it first." if hasattr(model, "fit") and hasattr(model, "endog") else ""
    raise StepselError(f"Expected a model from lm, glm, step or statsmodels; got {type(model).__name__}.{hint}")


def update(model: Any, formula: str) -> Model:
    """Refit a model with a changed formula.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The model whose data, family and options the new one keeps.
    formula : str
        In it, `.` stands for the present response or terms.

    Returns
    -------
    Model

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> update(lm("rate ~ slim + acpt", datasets.load_highway()), "log(.) ~ . - acpt").formula
    'log(rate) ~ slim'
    """
    return model_of(spec_of(model)).update(formula)
