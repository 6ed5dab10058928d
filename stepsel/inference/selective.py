"""P-values and intervals that are valid given that the search selected this model."""

import math
from functools import partial
from typing import Any

import numpy as np

from stepsel.arguments import positive, share
from stepsel.distributions import chi2_log_tail, critical_value, f_log_tail
from stepsel.errors import FitError, ScopeError, StepselError
from stepsel.fitting.space import Space
from stepsel.inference import truncated
from stepsel.inference.line_search import selection_region
from stepsel.inference.repeating import repeat
from stepsel.linalg.solution import independent
from stepsel.public.results import StepResult
from stepsel.report.plots.inference import plot_intervals
from stepsel.report.table import Table
from stepsel.search.records import Plan

_COLUMNS = ["Df", "estimate", "pvalue", "lower", "upper", "naive_pvalue", "naive_lower", "naive_upper"]


class SelectiveTable(Table):
    """A table by term, from `selective_inference`. `sigma` is the error standard deviation that it used."""

    _metadata = [*Table._metadata, "sigma"]  # noqa: RUF012
    sigma = math.nan

    def plot(self, ax: Any = None) -> Any:
        """Draw the selective intervals beside the naive ones.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        shown = self.dropna(subset="estimate")
        naive = shown[["estimate", "naive_lower", "naive_upper"]].rename(
            columns=lambda name: name.removeprefix("naive_")
        )
        return plot_intervals({"Naive": naive, "Selective": shown}, ax)


def selective_inference(
    result: Any, *, level: float = 0.95, sigma: float | None = None, n_jobs: int = 1, progress: bool = True
) -> SelectiveTable:
    """Test each selected term, and bound its coefficient, given that the search ended at this model.

    The targets are the coefficients of the true mean's projection on the selected terms. A term of several columns gets
    one joint p-value and no interval.

    Parameters
    ----------
    result : StepResult
        Of a linear model with normal errors, searched in any direction by AIC, BIC, any `k`, AICc, Cp or adjusted R².
    level : float
        The intervals' confidence level.
    sigma : float, optional
        The error standard deviation; by default the upper model's estimate.
    n_jobs : int
        The number of processes, or -1 for one on each core. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    SelectiveTable
        A row for each term, with the selective p-value and interval beside the naive ones.

    Examples
    --------
    >>> from stepsel import datasets, lm, step
    >>> result = step(lm("rate ~ len + slim + acpt + lwid", datasets.load_highway()), trace=False)
    >>> selective_inference(result).loc["slim", ["pvalue", "naive_pvalue"]].round(3).to_dict()
    {'pvalue': 0.102, 'naive_pvalue': 0.023}
    """
    _check(result)
    space = result.space
    path = result.path
    level = share("level", level)
    if sigma is None:
        used = math.sqrt(space.upper_dispersion)
        naive_sigma = result.model.sigma
        naive_df = result.model.df_resid
        if math.isnan(used):
            raise FitError("The upper model fits these rows exactly, so it cannot estimate sigma. Pass sigma=.")
    else:
        used = naive_sigma = positive("sigma", sigma)
        naive_df = math.inf
    work = partial(_infer, space, path.plan, path.selected, level, used, naive_sigma, naive_df)
    rows = repeat(work, len(path.selected), title="Conditioning", unit="terms", n_jobs=n_jobs, progress=progress)
    heading = (
        f"Inference given the selection, with {100 * level:g}% intervals\n"
        f"sigma = {used:.5g} ({'estimated from the upper model' if sigma is None else 'given'})\n"
    )
    columns = {name: np.array([row.get(name, np.nan) for row in rows], float) for name in _COLUMNS}
    table = SelectiveTable.build(columns, result.terms, heading=heading, layout="plain")
    table.sigma = used
    return table


def _check(result: Any) -> None:
    if not isinstance(result, StepResult):
        raise StepselError("selective_inference needs the result of step. For best_model, use split_sample.")
    plan = result.path.plan
    space = result.space
    instead = "Use split_sample, which works for any search."
    if space.covariance is not None and space.is_robust:
        raise space.covariance.refusal("selective_inference", instead)
    if not space.family.is_quadratic:
        raise StepselError(f"selective_inference is for models from lm, not {space.family.name}. {instead}")
    if plan.choose is not None or not plan.rule.is_of_deviance_and_rank:
        name = plan.rule.name if plan.choose is None else "choose="
        raise StepselError(f"selective_inference covers AIC, BIC and their like, not {name}. {instead}")
    if not space.has_fixed_coding(plan.scope.start):
        raise ScopeError(f"selective_inference needs a scope in which each term keeps its coding. {instead}")
    if result.deviance <= space.perfect:
        raise FitError("The selected model fits exactly, so there is no error to make inferences about.")


def _infer(
    space: Space,
    plan: Plan,
    selected: list[int],
    level: float,
    sigma: float,
    naive_sigma: float,
    naive_df: float,
    place: int,
) -> dict[str, float]:
    """The columns that the term at this place among the selected ones has."""
    problem = space.problem
    layout = space.layout
    term = selected[place]
    others = layout.columns([other for other in selected if other != term])
    columns = np.append(others, layout.of(term))
    kept, basis = independent(problem.vectors[columns], problem.floors[columns])
    own = basis[kept >= len(others)]  # the directions that only this term gives the model
    if not (df := len(own)):
        return {"Df": 0}
    effects = own @ problem.response
    unit = sigma / problem.scale[-1]
    naive = effects @ effects * (problem.scale[-1] / naive_sigma) ** 2
    tail = chi2_log_tail(naive, df) if math.isinf(naive_df) else f_log_tail(naive / df, df, naive_df)  # type: ignore[arg-type]
    row = {"Df": df, "naive_pvalue": float(np.exp(tail))}
    region_along = partial(selection_region, space, plan, selected, unit=unit)

    if layout.widths[term] > 1:
        size = float(np.linalg.norm(effects))
        observed = size / unit
        matters = partial(truncated.chi_gaps_that_matter, observed=observed, df=df)
        region = region_along(effects @ own / size, observed=observed, lowest=0.0, matters=matters)
        return row | {"pvalue": truncated.chi_p_value(region, observed, df)}

    observed = float(effects[0]) / unit
    matters = partial(truncated.normal_gaps_that_matter, observed=observed, level=level)
    region = region_along(own[0], observed=observed, lowest=-np.inf, matters=matters)
    column = layout.starts[term]
    error = sigma / (problem.scale[column] * (own[0] @ problem.vectors[column]))
    margin = critical_value(level, naive_df) * error * (naive_sigma / sigma)
    row["estimate"] = observed * error
    row["pvalue"] = truncated.normal_p_value(region, observed)
    row["lower"], row["upper"] = np.multiply(truncated.normal_interval(region, observed, level), error)
    row["naive_lower"], row["naive_upper"] = observed * error - margin, observed * error + margin
    return row
