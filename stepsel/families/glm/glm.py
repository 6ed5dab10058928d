"""`glm`."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from stepsel.errors import StepselError, listing
from stepsel.families.glm.generalised import Glm
from stepsel.families.glm.glm_model import GeneralizedLinearModel
from stepsel.fitting.fit import Fit
from stepsel.fitting.registry import known_families
from stepsel.fitting.specification import Specification
from stepsel.public.accepting import specify
from stepsel.public.models import model_of


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    start: Any = None,
) -> GeneralizedLinearModel:
    """Fit a generalised linear model by maximum likelihood.

    Parameters
    ----------
    formula : str
        A binomial response is 0/1, boolean, two labels (the first is failure), `cbind(successes, failures)`, or a
        share with its trials as `weights`.
    data : DataFrame
        As for `lm`.
    family : str or statsmodels family
        `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"`, `"negative_binomial"`,
        `"quasipoisson"` or `"quasibinomial"`.
    link : str, optional
        R's name, such as `"log"`, `"probit"` or `"cloglog"`. The default is R's.
    subset, weights, offset : str, array or Series, optional
        As for `lm`.
    cov_type : {None, "HC0", "HC1", "HC2", "HC3"}
        Standard errors and tests that hold even if the family's variance is wrong.
    cluster : str, array or Series, optional
        As for `lm`. Tests are then z and chi-squared tests.
    start : array or Series, optional
        Coefficients to start from, in the order of `params` or by name. A fit rarely needs them.

    Returns
    -------
    GeneralizedLinearModel

    Examples
    --------
    >>> data = {"dose": [1, 2, 3, 4, 5, 6], "cured": [0, 0, 1, 0, 1, 1]}
    >>> glm("cured ~ dose", data, "binomial").params.round(3).to_dict()
    {'Intercept': -4.249, 'dose': 1.214}
    """
    options = {"subset": subset, "weights": weights, "offset": offset, "cluster": cluster}
    spec = specify(formula, data, _family(family, link), cov_type=cov_type, **options)
    if start is not None:
        spec = replace(spec, guess=_starting_fit(spec, start))
    return cast(GeneralizedLinearModel, model_of(spec).checked())


def _family(given: Any, link: str | None) -> Glm:
    name = given.lower().replace(".", "_").replace(" ", "_") if isinstance(given, str) else given
    names: list[str] = []
    for kind in known_families():
        if issubclass(kind, Glm):
            if (family := kind.named(name, link)) is not None:
                return family
            names += map(repr, kind.names)
    raise StepselError(f"family must be one of {', '.join(sorted(names))}, or a statsmodels family; got {given!r}.")


def _starting_fit(spec: Specification, start: Any) -> Fit:
    if isinstance(start, dict) or (isinstance(start, pd.Series) and not isinstance(start.index, pd.RangeIndex)):
        if absent := [name for name in spec.names if name not in start]:
            raise StepselError(f"start has no value for {listing(absent)}.")
        start = [start[name] for name in spec.names]
    values = pd.to_numeric(pd.Series(np.ravel(start)), errors="coerce").to_numpy(dtype=float)
    if len(values) != len(spec.names) or not np.isfinite(values).all():
        raise StepselError(f"start needs {len(spec.names)} numbers, one for each of {listing(spec.names)}.")
    first = int(spec.formula.intercept and not spec.formula.absorbed)
    sample = spec.sample("start=")
    likelihood = cast(Glm, spec.family).likelihood(sample)
    return Fit(
        levels=np.array([values[0] * first]),
        slopes=values[None, first:],
        centre=np.zeros(len(values) - first),
        has_intercept=bool(first),
        rank=0,
        deviance=np.nan,
        extras=likelihood.start()[1],
        extras_per_level=likelihood.extras_per_level,
    )
