"""Single numbers for a model, and a table of them for several."""

import math
from typing import Any

import numpy as np

from stepsel.arguments import number
from stepsel.errors import FitWarning, listing, warn
from stepsel.fitting.specification import Specification
from stepsel.public.accepting import spec_of
from stepsel.public.comparability import comparable
from stepsel.public.deviance_tables import numbered
from stepsel.public.models import model_of
from stepsel.report.table import Table
from stepsel.scoring.criteria import NAMED, Aic, Bic, akaike_weights
from stepsel.scoring.press import press_of
from stepsel.scoring.scorer import Fits
from stepsel.sources.in_memory import row_source
from stepsel.tolerances import SAME_RESULT


def extract_aic(model: Any, *, k: float = 2, scale: float = 0) -> tuple[int, float]:
    """Return the rank and the AIC that `step` prints: R's `extractAIC`.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The fitted model; of a search's result, its final one.
    k : float
        The penalty for each coefficient.
    scale : float
        A linear model's error variance, if it is known. The AIC is then Mallows' Cp.

    Returns
    -------
    tuple of int and float

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> rank, value = extract_aic(lm("rate ~ acpt", datasets.load_highway()))
    >>> rank, round(value, 2)
    (2, 23.99)
    """
    spec = _with_likelihood(model)
    misfit = spec.family.printed_misfit(spec.fit.deviance, spec.space, number("scale", scale))
    return spec.fit.rank, misfit + Aic(number("k", k)).penalty(spec.fit.rank, spec.space)


def aic(model: Any, *, k: float = 2) -> float:
    """R's `AIC`, from the full likelihood. For a linear model it differs from `extract_aic` by a constant.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The fitted model; of a search's result, its final one.
    k : float
        The penalty for each parameter, an estimated dispersion included.

    Returns
    -------
    float

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> round(aic(lm("rate ~ acpt", datasets.load_highway())), 2)
    136.67
    """
    return _with_likelihood(model).information(number("k", k))


def bic(model: Any) -> float:
    """R's `BIC`.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The fitted model; of a search's result, its final one.

    Returns
    -------
    float

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> round(bic(lm("rate ~ acpt", datasets.load_highway())), 2)
    141.66
    """
    spec = _with_likelihood(model)
    return spec.information(math.log(spec.family.size(spec.source)))


def _with_likelihood(model: Any) -> Specification:
    spec = spec_of(model)
    if math.isnan(spec.log_likelihood):
        advice = "It has no likelihood; step(...) gives its quasi form, as does compare(...) among its own kind."
        raise spec.family.refusal("AIC", advice)
    return spec


def press(model: Any) -> float:
    """Return the weighted sum of squared leave-one-out errors of a linear model.

    Parameters
    ----------
    model : model, result or statsmodels fit
        The fitted model; of a search's result, its final one.

    Returns
    -------
    float

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> round(press(lm("rate ~ acpt", datasets.load_highway())), 2)
    75.69
    """
    spec = spec_of(model)
    NAMED["press"].for_family(spec.family)
    source = row_source(spec.source, "PRESS")
    weights = source.sample.prior_weights
    leverages = spec.leverages(weights)
    value = float(press_of(spec.fit.residuals(source.sample, spec.blocks) * np.sqrt(weights), leverages))
    if math.isinf(value):
        rows = listing(source.index[leverages > 1 - SAME_RESULT].tolist(), 3)
        warn(
            f"PRESS is infinite: the rows labelled {rows} have leverage 1, so the others cannot predict them.",
            FitWarning,
        )
    return value


def compare(*models: Any) -> Table:
    """Tabulate models of the same rows: size, RSS, R², adjusted R², AIC, BIC, Cp, PRESS and Akaike weights.

    AIC and BIC are on the scale that `step` prints. Cp, and a quasi model's QAIC, take their dispersion from the
    largest model. Models other than linear ones show their deviance in place of the least-squares columns.
    Among negative binomial models it is -2 log likelihood, as in a search, because each has its own θ.

    Parameters
    ----------
    *models : models, results or statsmodels fits
        They must have the same response and rows.

    Returns
    -------
    Table

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> small = lm("rate ~ acpt", datasets.load_highway())
    >>> compare(small, small.update("~ . + slim"))["weight"].round(2).tolist()
    [0.18, 0.82]
    """
    specs = comparable(models, same_family=False)
    fits = Fits(np.array([spec.fit.deviance for spec in specs]), np.array([spec.fit.rank for spec in specs]))
    each = [fits.pick(np.array([place])) for place in range(len(specs))]
    largest = specs[fits.rank.argmax()]
    family = largest.family
    rules = [Aic().for_family(family), Bic().for_family(family)]
    criteria: dict[str, Any]
    with np.errstate(all="ignore"):
        if all(spec.family.name == family.name for spec in specs):
            deviances = fits.deviance.tolist()
            criteria = {rule.name: [rule.score(one, largest.space) for one in each] for rule in rules}
            weights = akaike_weights(Aic().values(fits, largest.space))
        else:  # each family's own constants and parameters must be counted too
            deviances = [model_of(spec).deviance for spec in specs]
            criteria = {
                rule.name: [_with_likelihood(spec).information(rule.penalty(1, spec.space)) for spec in specs]
                for rule in rules
            }
            weights = akaike_weights(np.array(criteria[rules[0].name]))
        columns: dict[str, Any] = {"size": fits.rank, family.wording.deviance or "Deviance": deviances}
        if family.is_quadratic:
            columns |= {"R2": 1 - fits.deviance / [spec.null_deviance for spec in specs]}
            columns["Adj R2"] = [NAMED["adjr2"].score(one, spec.space) for one, spec in zip(each, specs)]
            has_variance = not math.isnan(largest.space.upper_dispersion)
            criteria["Cp"] = NAMED["cp"].values(fits, largest.space) if has_variance else np.full(len(specs), np.nan)
            if largest.source.has_rows:
                criteria["PRESS"] = np.array([press(spec) for spec in specs])
    heading = f"Comparison on {largest.source.nobs} rows\n\n{numbered(specs)}"
    columns |= criteria | {"weight": weights}
    return Table.build(columns, range(1, len(specs) + 1), heading=heading, footer=largest.covariance_note)
