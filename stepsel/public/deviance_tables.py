"""Analyses of deviance: term by term, each term last, and between models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor
from stepsel.design.encoding import Encoding, FactorEncoding
from stepsel.design.portable import Portable
from stepsel.errors import FitError
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.formula.printing import wrap
from stepsel.report.table import Table
from stepsel.scoring.engines import Engine
from stepsel.scoring.significance import f_test
from stepsel.tolerances import SAME_RESULT


def change_tests(
    test: str | None, change: Floats, df: Floats, largest: Specification, f_name: str = "F"
) -> dict[str, Floats]:
    """Test changes in deviance against the largest model's dispersion."""
    if test is None:
        return {}
    df_resid = largest.df_resid if test == "F" and largest.family.estimates_dispersion else np.inf
    with np.errstate(invalid="ignore"):
        sizes = np.where(change * df >= 0, np.abs(change), np.nan)
    f, log_p = f_test(sizes, np.abs(df), largest.fit.dispersion, df_resid)
    return {f_name: f, "Pr(>F)": np.exp(log_p)} if test == "F" else {"Pr(>Chi)": np.exp(log_p)}


def sequential_table(spec: Specification, test: str | None) -> Table:
    nested = [spec.blocks[:count] for count in range(len(spec.blocks) + 1)]
    fits = list(map(spec.space.fit_blocks, nested))
    df_resid, deviance, df, change = _steps(spec, fits)
    columns = {"Df": df, "Deviance": np.maximum(change, 0), "Resid. Df": df_resid, "Resid. Dev": deviance}
    if test == "Rao":
        columns["Rao"] = _rao([spec] * len(fits), fits, nested)
    columns |= change_tests(test, columns.get("Rao", columns["Deviance"]), df, spec)
    heading = (
        f"Analysis of Deviance Table\n\nModel: {spec.family.wording.model or spec.family.name}\n\n"
        f"Response: {spec.formula.response}\n\nTerms added sequentially (first to last)\n\n"
    )
    return Table.build(columns, ["NULL", *spec.formula.labels], heading=heading)


def comparison_table(specs: Sequence[Specification], test: str | None) -> Table:
    fits = [spec.fit for spec in specs]
    wording = specs[0].family.wording
    df_resid, deviance, df, change = _steps(specs[0], fits)
    df_name, deviance_name, change_name = wording.comparison
    columns = {df_name: df_resid, deviance_name: deviance, "Df": df, change_name: change}
    if test == "Rao":
        change = columns["Rao"] = _rao(specs, fits, [spec.blocks for spec in specs])
    columns |= change_tests(test, change, df, specs[int(df_resid.argmin())])
    heading = f"Analysis of {wording.analysis} Table\n\n{numbered(specs)}"
    return Table.build(columns, range(1, len(specs) + 1), heading=heading)


def numbered(specs: Sequence[Specification]) -> str:
    width = len(str(len(specs)))
    return "\n".join(f"Model {place:{width}}: {wrap(str(spec.formula))}" for place, spec in enumerate(specs, 1))


def partial_table(spec: Specification, type: int, test: str | None) -> Table:
    one_of(f"test with type={type}", test, (None, "F", "Chisq", "LRT"))
    df, change = partial_changes(spec, type)
    p = change_tests("Chisq", change, df, spec)["Pr(>Chi)"]
    columns = {"LR Chisq": change / spec.fit.dispersion, "Df": df, "Pr(>Chisq)": p}
    heading = f"Analysis of Deviance Table (Type {'I' * type} tests)\n\nResponse: {spec.formula.response}"
    return Table.build(columns, spec.formula.labels, heading=heading)


def partial_changes(spec: Specification, type: int) -> tuple[Ints, Floats]:
    """The df and the deviance of each term after all the others (type 3), or all that do not contain it (type 2)."""
    spec = type_3_model(spec) if type == 3 else spec
    space = spec.space.quiet()
    count = len(spec.blocks)
    inner, outer = space.scope.margins
    by_absent: dict[tuple[int, ...], list[int]] = {}
    for term in range(count):
        by_absent.setdefault(tuple(outer[inner == term]) if type == 2 else (), []).append(term)
    df = np.zeros(count, int)
    change = np.zeros(count)
    for absent, terms in by_absent.items():
        model = [term for term in range(count) if term not in absent]
        fits = Engine(slices=True).deviances(space, model).try_moves(space.scope.mask(terms))
        df[terms] = fits.df[terms]
        change[terms] = fits.deviance[terms] - fits.deviance[-1]
    return df, np.where(df > 0, np.maximum(change, 0), np.nan)


def type_3_model(spec: Specification, *, always: bool = False) -> Specification:
    """The model under the contrasts of type 3 tests. Without interactions they matter only to the intercept."""
    if always or spec.space.scope.has_interactions:
        spec = sum_coded(spec)
    if not spec.fit.is_kept.all():
        raise FitError("Type 3 tests are not defined when the model has aliased coefficients. Use type=2.")
    return spec


def sum_coded(spec: Specification) -> Specification:
    """The same model under sum-to-zero contrasts, with which a main effect is tested at the average of the others."""
    import patsy

    encoding = spec.source.encoding
    factors = {
        label: FactorEncoding(label, Factor(np.empty(0, int), coding.levels, contrast=Portable(patsy.Sum)))
        for label, coding in encoding.factors.items()
    }
    return (
        replace(spec, source=spec.source.recoded(Encoding(factors, encoding.matrices)), guess=None) if factors else spec
    )


def _steps(spec: Specification, fits: Sequence[Fit]) -> tuple[Floats, Floats, Floats, Floats]:
    df_resid = np.array([spec.family.size(spec.source) - fit.rank for fit in fits])
    deviance = np.array([fit.deviance for fit in fits])
    df = np.append(np.nan, -np.diff(df_resid))
    change = np.append(np.nan, -np.diff(deviance))
    is_noise = (df == 0) & (np.abs(change) < SAME_RESULT * deviance)
    return df_resid, deviance, df + 0.0, np.where(is_noise, 0, change)


def _rao(specs: Sequence[Specification], fits: Sequence[Fit], blocks: Sequence[list[Block]]) -> Floats:
    scores = [np.nan]
    for place in range(1, len(fits)):
        smaller, larger = sorted([place - 1, place], key=lambda at: fits[at].rank)
        spec = specs[larger]
        predictors = predictors_of(specs[smaller].sample("The Rao test"), blocks[smaller], fits[smaller])
        score = cast(LikelihoodFamily, spec.family).score_statistic(
            spec.source, blocks[larger], predictors, fits[smaller].extras, intercept=spec.formula.intercept
        )
        scores.append(score if larger == place else -score)
    return np.array(scores)
