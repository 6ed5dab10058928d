"""Model summaries, laid out as R's `summary.lm` and `summary.glm`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stepsel.distributions import f_log_tail, two_sided_p
from stepsel.fitting.glm import Glm
from stepsel.fitting.specification import Specification
from stepsel.formula.printing import wrap
from stepsel.report.numbers import format_number, format_numbers, format_p_values, zap
from stepsel.report.table import Report, Table
from stepsel.sources.rows import row_source

SELECTION_NOTE = (
    "These p-values and standard errors ignore the selection, so they overstate the evidence.\n"
    "For valid ones, see {}split_sample, permutation_test, bootstrap and cross_validate."
)


def coefficient_table(spec: Specification) -> Table:
    params, errors = spec.fit.solution.params, spec.errors
    with np.errstate(all="ignore"):
        statistic = params / errors
    letter = "z" if math.isinf(spec.df_test) else "t"
    aliased = int(np.isnan(params).sum())
    return Table.build(
        {
            "Estimate": params,
            "Std. Error": errors,
            f"{letter} value": statistic,
            f"Pr(>|{letter}|)": two_sided_p(statistic, spec.df_test),
        },
        spec.names,
        heading="Coefficients:" + (f" ({aliased} not defined because of singularities)" if aliased else ""),
        layout="coefficients",
    )


def overall_f(spec: Specification) -> tuple[float, int, float]:
    """Return the F statistic against the null model, its numerator df and its p-value."""
    df = spec.fit.rank - spec.formula.intercept
    if not (df and spec.df_resid):
        return math.nan, df, math.nan
    if spec.covariance is not None:
        return float(np.squeeze(spec.results.fvalue)), df, float(spec.results.f_pvalue)
    f = (spec.null_deviance - spec.fit.deviance) / df / spec.fit.dispersion if spec.fit.dispersion else math.inf
    return f, df, float(np.exp(f_log_tail(np.array(f), np.array(df), np.array(spec.df_resid))))


def call(spec: Specification) -> str:
    arguments = [f"formula = {spec.formula}"]
    if isinstance(spec.method, Glm):
        arguments.append(f"family = {spec.method.family.printed}(link = {spec.method.family.link})")
    arguments += [f"{name} = {text}" for name, text in spec.dataset.written.items()]
    return f"Call:\n{wrap(('lm(' if spec.method.is_linear else 'glm(') + ', '.join(arguments) + ')')}"


def named_row(names: Sequence[str], texts: Sequence[str], gap: int = 1, width: int = 80) -> str:
    """Print values under their names, as R prints a named vector."""
    cell = max(map(len, [*names, *texts]))
    count = max(1, width // (cell + gap))
    lines = (row[start : start + count] for start in range(0, len(names), count) for row in (names, texts))
    return "\n".join("".join(text.rjust(cell) + " " * gap for text in line) for line in lines)


class Summary(Report):
    """A model's summary. `coefficients` is its table of estimates."""

    def __init__(self, spec: Specification, note: str = "") -> None:
        self._spec, self._note = spec, note
        self.coefficients = coefficient_table(spec)

    def _parts(self) -> Iterator[str | Table]:
        spec = self._spec
        yield f"\n{call(spec)}\n"
        if spec.method.is_linear and spec.source.has_rows:
            yield _residuals(spec) + "\n"
        yield self.coefficients if len(self.coefficients) else "No Coefficients"
        yield "\n" + "\n".join(_linear_lines(spec) if spec.method.is_linear else _glm_lines(spec))
        if spec.covariance is not None and spec.covariance.kind != "nonrobust":
            yield f"Standard errors are robust ({spec.covariance.kind})."
        if spec.method.is_linear and spec.fit.solution.is_perfect:
            yield "The fit is perfect up to rounding, so the tests mean nothing."
        yield f"\n{self._note}\n" if self._note else ""


def _residuals(spec: Specification) -> str:
    source = row_source(spec.source, "Residuals")
    weights = source.sample.prior_weights
    residuals = spec.linear_residuals * np.sqrt(weights)
    title = "Weighted Residuals:\n" if np.ptp(weights) else "Residuals:\n"
    if spec.df_resid == 0:
        return f"{title}ALL {source.nobs} residuals are 0: no residual degrees of freedom!"
    if spec.df_resid <= 5:
        return title + named_row(list(map(str, source.index)), format_numbers(residuals, 4))
    quartiles = zap(np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]), 5)
    return title + named_row(["Min", "1Q", "Median", "3Q", "Max"], format_numbers(quartiles, 4))


def _deleted(spec: Specification) -> Iterator[str]:
    if lost := spec.source.losses.rows:
        yield f"  ({lost} observation{'s' * (lost > 1)} deleted due to missingness)"


def _linear_lines(spec: Specification) -> Iterator[str]:
    sigma = format_number(float(f"{math.sqrt(spec.fit.dispersion):.4g}"))
    yield f"Residual standard error: {sigma} on {spec.df_resid} degrees of freedom"
    yield from _deleted(spec)
    f, df, p = overall_f(spec)
    if df:
        yield f"Multiple R-squared:  {spec.r_squared:5.4g},\tAdjusted R-squared:  {spec.adjusted_r_squared:5.4g} "
        yield f"F-statistic: {f:5.4g} on {df} and {spec.df_resid} DF,  p-value: {format_p_values([p], 4, 'NA')[0]}"


def _glm_lines(spec: Specification) -> Iterator[str]:
    assert isinstance(spec.method, Glm)
    fit = spec.fit
    family = spec.method.family.printed
    yield f"(Dispersion parameter for {family} family taken to be {format_number(fit.dispersion)})\n"
    deviances = format_numbers([spec.null_deviance, fit.deviance], 5, "NaN")
    width, df_null = max(map(len, deviances)), str(spec.source.nobs - spec.formula.intercept)
    for name, deviance, df in zip(("    Null", "Residual"), deviances, (df_null, str(spec.df_resid))):
        yield f"{name} deviance: {deviance:>{width}}  on {df:>{len(df_null)}}  degrees of freedom"
    yield from _deleted(spec)
    yield f"AIC: {format_number(fit.misfit + 2 * fit.rank, 5)}\n"
    yield f"Number of Fisher Scoring iterations: {fit.iterations}"
