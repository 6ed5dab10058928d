"""Single numbers for a model, and a table of them for several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arguments import number
from stepsel.arrays import Floats
from stepsel.errors import DataError, FitWarning, StepselError, listing, warn
from stepsel.fitting.specification import Specification
from stepsel.formula.printing import wrap
from stepsel.public.fit import spec_of
from stepsel.report.table import Table
from stepsel.scoring.criteria import NAMED
from stepsel.scoring.press import press_of
from stepsel.sources.rows import row_source


def extract_aic(model: Any, *, k: float = 2, scale: float = 0) -> tuple[int, float]:
    """Return the rank and the AIC that `step` prints: R's `extractAIC`."""
    spec = spec_of(model)
    fit, nobs = spec.fit, spec.source.nobs
    k, scale = number("k", k), number("scale", scale)
    if not spec.method.is_linear:
        misfit = fit.misfit
    elif scale:
        misfit = fit.deviance / scale - nobs
    else:
        misfit = nobs * (math.log(fit.deviance) - math.log(nobs)) if fit.deviance else -math.inf
    return fit.rank, misfit + k * fit.rank


def aic(model: Any) -> float:
    """R's `AIC`, from the full likelihood. For a linear model it differs from `extract_aic` by a constant."""
    return spec_of(model).information(2)


def bic(model: Any) -> float:
    """R's `BIC`."""
    spec = spec_of(model)
    return spec.information(math.log(spec.source.nobs))


def press(model: Any) -> float:
    """Return the weighted sum of squared leave-one-out errors of a linear model."""
    spec = spec_of(model)
    NAMED["press"].check(spec.method)
    source = row_source(spec.source, "PRESS")
    value = float(press_of(spec.linear_residuals * np.sqrt(source.sample.prior_weights), spec.leverages))
    if math.isinf(value):
        rows = listing(source.index[spec.leverages > 1 - 1e-9].tolist(), 3)
        warn(
            f"PRESS is infinite: the rows labelled {rows} have leverage 1, so the others cannot predict them.",
            FitWarning,
        )
    return value


def compare(*models: Any) -> Table:
    """Tabulate models of the same rows: size, RSS, R², adjusted R², AIC, BIC, Cp, PRESS and Akaike weights.

    AIC and BIC are on the scale that `step` prints, and Cp takes its variance from the largest model. GLMs show their
    deviance in place of the least-squares columns.
    """
    specs = comparable(models, same_method=False)
    nobs = specs[0].source.nobs
    size, deviance = np.array([spec.fit.rank for spec in specs]), np.array([spec.fit.deviance for spec in specs])
    criteria = {
        name: np.array([extract_aic(spec, k=k)[1] for spec in specs])
        for name, k in (("AIC", 2), ("BIC", math.log(nobs)))
    }
    if specs[0].method.is_linear:
        columns = {"size": size, "RSS": deviance, "R2": [spec.r_squared for spec in specs]}
        columns |= {"Adj R2": [spec.adjusted_r_squared for spec in specs], **criteria}
        columns["Cp"] = deviance / (specs[size.argmax()].fit.dispersion or math.nan) - nobs + 2 * size
        if specs[0].source.has_rows:
            columns["PRESS"] = [press(spec) for spec in specs]
    else:
        columns = {"size": size, "Deviance": deviance, **criteria}
    columns["weight"] = akaike_weights(criteria["AIC"])
    return Table.build(columns, range(1, len(specs) + 1), heading=f"Comparison on {nobs} rows\n\n{numbered(specs)}")


def akaike_weights(values: Floats) -> Floats:
    best = values.min()
    likelihoods = np.exp(-np.subtract(values, best, out=np.zeros(len(values)), where=values > best) / 2)
    return likelihoods / likelihoods.sum()


def numbered(specs: Sequence[Specification]) -> str:
    width = len(str(len(specs)))
    return "\n".join(f"Model {place:{width}}: {wrap(str(spec.formula))}" for place, spec in enumerate(specs, 1))


def comparable(models: Sequence[Any], *, same_method: bool = True) -> list[Specification]:
    """Check that models describe the same response on the same rows."""
    if not models:
        raise StepselError("Give at least one model.")
    first, *others = specs = [spec_of(model) for model in models]
    for place, other in enumerate(others, 2):
        pair = f"Models 1 and {place}"
        if other.method.is_linear != first.method.is_linear or (same_method and other.method.name != first.method.name):
            raise StepselError(f"{pair} are of different kinds: {first.method.name} and {other.method.name}.")
        if other.source.nobs != first.source.nobs or not _same_places(first, other):
            raise DataError(
                f"{pair} were fitted on different rows ({first.source.nobs} and {other.source.nobs}). After a search, "
                "compare with result.start, which has the search's rows; otherwise drop the incomplete rows first."
            )
        if first.source.has_rows and other.source.has_rows:
            ours, theirs = first.sample(), other.sample()
            if not np.allclose(ours.y, theirs.y, rtol=0, atol=1e-9 * np.ptp(ours.y)):
                raise DataError(
                    f"{pair} have different responses ({first.formula.response} and {other.formula.response}), "
                    "or the same one on different rows."
                )
            if not np.allclose(ours.prior_weights, theirs.prior_weights, rtol=1e-9, atol=0):
                raise DataError(f"{pair} have different weights.")
        elif first.formula.response != other.formula.response:
            raise DataError(f"{pair} have different responses: {first.formula.response} and {other.formula.response}.")
    return specs


def _same_places(first: Specification, other: Specification) -> bool:
    if not (first.source.has_rows and other.source.has_rows):
        return True
    ours, theirs = row_source(first.source), row_source(other.source)
    is_same_frame = ours.frame.table.index.equals(theirs.frame.table.index)
    return not is_same_frame or np.array_equal(ours.sample.positions, theirs.sample.positions)
