"""Analysis of variance and of deviance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.distributions import chi2_log_tail, f_log_tail
from stepsel.errors import FitError, StepselError
from stepsel.fitting.fit import Fit
from stepsel.fitting.glm import Glm
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.public.measures import comparable, numbered
from stepsel.report.moves import checked_test
from stepsel.report.table import Table
from stepsel.scoring.scorer import Layout


def anova(*models: Any, test: str | None = None, type: int = 1) -> Table:
    """Analyse one model term by term, or compare several of the same rows.

    `type=1` is sequential; `type=2` and `type=3` are those of R's `car::Anova`. `test` is `"F"`, `"Chisq"`, `"LRT"`,
    `"Rao"` or `"none"`; the default is F where the dispersion is estimated and chi-squared where it is not.
    """
    one_of("type", type, (1, 2, 3))
    specs = comparable(models)
    spec = specs[0]
    if type > 1:
        if len(specs) > 1:
            raise StepselError(f"type={type} tests the terms of one model; got {len(specs)} models.")
        return _partial(spec, type, checked_test(test, spec.method))
    test = checked_test(test or ("F" if spec.method.estimates_dispersion else "Chisq"), spec.method)
    if len(specs) > 1:
        return _between(specs, test)
    return _sequential_squares(spec, test) if spec.method.is_linear else _sequential_deviance(spec, test)


def _tests(
    test: str | None, change: Floats, df: Floats, largest: Specification, f_name: str = "F"
) -> dict[str, Floats]:
    """Test changes in deviance against the largest model's dispersion."""
    if test is None:
        return {}
    with np.errstate(all="ignore"):
        scaled = np.where((df != 0) & (change * df >= 0), np.abs(change) / largest.fit.dispersion, np.nan)
        df = np.abs(df)
        p = np.exp(chi2_log_tail(scaled, df))
        if test != "F":
            return {"Pr(>Chi)": p}
        if largest.method.estimates_dispersion:
            p = np.exp(f_log_tail(scaled / df, df, np.array(largest.df_resid)))
        return {f_name: scaled / df, "Pr(>F)": p}


def _sequential_squares(spec: Specification, test: str | None) -> Table:
    owners, count = Layout(spec.source.encoding.widths(spec.blocks)).owners, len(spec.blocks)
    squares = spec.fit.solution.sequential_squares
    is_kept = ~np.isnan(squares)
    df, squares = (np.bincount(owners[is_kept], weights, count) for weights in (None, squares[is_kept]))
    labels = [label for label, has_df in zip(spec.formula.labels, df) if has_df]
    df, squares = np.append(df[df > 0], spec.df_resid), np.append(squares[df > 0], spec.fit.deviance)
    with np.errstate(all="ignore"):
        columns = {"Df": df, "Sum Sq": squares, "Mean Sq": np.where(df > 0, squares / df, np.nan)}
    columns |= _tests(test, np.append(squares[:-1], np.nan), df, spec, "F value")
    heading = f"Analysis of Variance Table\n\nResponse: {spec.formula.response}"
    return Table.build(columns, [*labels, "Residuals"], heading=heading)


def _sequential_deviance(spec: Specification, test: str | None) -> Table:
    nested = [spec.blocks[:count] for count in range(len(spec.blocks) + 1)]
    fits = [*map(spec.fit_blocks, nested[:-1]), spec.fit]
    df_resid, deviance, df, change = _steps(spec, fits)
    columns = {"Df": df, "Deviance": np.maximum(change, 0), "Resid. Df": df_resid, "Resid. Dev": deviance}
    if test == "Rao":
        columns["Rao"] = _rao([spec] * len(fits), fits, nested)
    columns |= _tests(test, columns.get("Rao", columns["Deviance"]), df, spec)
    kind = spec.method.name
    if isinstance(spec.method, Glm):
        kind = f"{spec.method.family.printed}, link: {spec.method.family.link}"
    heading = (
        f"Analysis of Deviance Table\n\nModel: {kind}\n\nResponse: {spec.formula.response}\n\n"
        "Terms added sequentially (first to last)\n\n"
    )
    return Table.build(columns, ["NULL", *spec.formula.labels], heading=heading)


def _between(specs: Sequence[Specification], test: str | None) -> Table:
    fits = [spec.fit for spec in specs]
    df_resid, deviance, df, change = _steps(specs[0], fits)
    if specs[0].method.is_linear:
        title, columns = "Variance", {"Res.Df": df_resid, "RSS": deviance, "Df": df, "Sum of Sq": change}
    else:
        title, columns = "Deviance", {"Resid. Df": df_resid, "Resid. Dev": deviance, "Df": df, "Deviance": change}
    if test == "Rao":
        change = columns["Rao"] = _rao(specs, fits, [spec.blocks for spec in specs])
    columns |= _tests(test, change, df, specs[int(df_resid.argmin())])
    return Table.build(columns, range(1, len(specs) + 1), heading=f"Analysis of {title} Table\n\n{numbered(specs)}")


def _steps(spec: Specification, fits: Sequence[Fit]) -> tuple[Floats, Floats, Floats, Floats]:
    df_resid, deviance = (
        np.array([spec.source.nobs - fit.rank for fit in fits]),
        np.array([fit.deviance for fit in fits]),
    )
    df, change = np.append(np.nan, -np.diff(df_resid)), np.append(np.nan, -np.diff(deviance))
    is_noise = (df == 0) & (np.abs(change) < 1e-9 * deviance)
    return df_resid, deviance, df + 0.0, np.where(is_noise, 0, change)


def _rao(specs: Sequence[Specification], fits: Sequence[Fit], blocks: Sequence[list[Block]]) -> Floats:
    scores = [np.nan]
    for place in range(1, len(fits)):
        smaller, larger = sorted([place - 1, place], key=lambda at: fits[at].rank)
        method, sample = specs[larger].method, specs[larger].sample("The Rao test")
        assert isinstance(method, Glm)
        matrix = sample.matrix(blocks[larger])
        score = method.rao_score(sample, fits[smaller], matrix, intercept=specs[larger].formula.intercept)
        scores.append(score if larger == place else -score)
    return np.array(scores)


def _partial(spec: Specification, type: int, test: str | None) -> Table:
    """Each term after all the others (type 3), or after all that do not contain it (type 2)."""
    one_of(f"test with type={type}", test, (None, "F") if spec.method.is_linear else (None, "F", "Chisq", "LRT"))
    fit, labels = spec.fit, list(spec.formula.labels)
    if type == 3 and len(fit.solution.kept) < fit.solution.width:
        raise FitError("Type 3 tests are not defined when the model has aliased coefficients. Use type=2.")
    pairs = []
    for block in spec.blocks:
        kept = [other for other in spec.blocks if type == 3 or not set(block[0]) < set(other[0])]
        larger = fit if len(kept) == len(spec.blocks) else spec.fit_blocks(kept)
        pairs.append((spec.fit_blocks([other for other in kept if other != block]), larger))
    if type == 3 and spec.method.is_linear and spec.formula.intercept:
        pairs.insert(0, (spec.method.fit(spec.source, spec.blocks, intercept=False), fit))
        labels.insert(0, "(Intercept)")
    df = np.array([larger.rank - smaller.rank for smaller, larger in pairs])
    change = np.array([max(smaller.deviance - larger.deviance, 0) for smaller, larger in pairs])
    change = np.where(df > 0, change, np.nan)
    title = "Anova Table" if spec.method.is_linear else "Analysis of Deviance Table"
    heading = f"{title} (Type {'I' * type} tests)\n\nResponse: {spec.formula.response}"
    if not (spec.method.is_linear or test == "F"):
        p = _tests("Chisq", change, df, spec)["Pr(>Chi)"]
        return Table.build({"LR Chisq": change / fit.dispersion, "Df": df, "Pr(>Chisq)": p}, labels, heading=heading)
    error = fit.deviance
    if isinstance(spec.method, Glm):
        error = spec.method.pearson(spec.sample("anova"), fit)
        heading += "\nError estimate based on Pearson residuals \n"
    with np.errstate(all="ignore"):
        f = np.append(change / df / (np.float64(error) / spec.df_resid), np.nan)
    df = np.append(df, spec.df_resid)
    p = np.exp(f_log_tail(f, df, df[-1]))
    columns = {"Sum Sq": np.append(change, error), "Df": df, "F value": f, "Pr(>F)": p}
    return Table.build(columns, [*labels, "Residuals"], heading=heading)
