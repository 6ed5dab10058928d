"""Variance inflation factors, and Fox and Monette's (1992) generalisation to terms of several columns."""

from typing import Any

import numpy as np

from stepsel.arguments import number
from stepsel.arrays import Floats
from stepsel.diagnostics.aliasing import Aliases
from stepsel.diagnostics.predictors import Predictors
from stepsel.errors import listing, warn
from stepsel.linalg.reduction import triangular_factor
from stepsel.linalg.solution import solve_all
from stepsel.report.plots.collinearity import plot_inflation
from stepsel.report.table import Table


class VifTable(Table):
    """A table by term, from `vif`."""

    @property
    def comparable(self) -> Any:
        """GVIF^(1/Df), which is the VIF of a one-column term and on the same scale for the others."""
        return self["GVIF^(1/(2*Df))"] ** 2

    def plot(self, ax: Any = None, *, threshold: float = 10) -> Any:
        """Draw a bar for each term, the most inflated on top.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        threshold : float
            Marked with a line; bars past it get another colour.

        Returns
        -------
        Axes
        """
        return plot_inflation(self.comparable, number("threshold", threshold), ax)


def vif(model: Any, data: Any = None) -> VifTable:
    """Tabulate each term's variance inflation.

    Terms in an exact dependency get infinity, with a warning that gives the dependency.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        The model whose predictors are examined, or a formula, which needs no response.
    data : DataFrame, optional
        Needed with a formula.

    Returns
    -------
    VifTable
        A row for each term. `Tolerance` is 1/`GVIF` and `R2` is 1 less that, so a one-column term has Var(b) = σ² /
        (`Tolerance` · `SXX`).

    Examples
    --------
    >>> from stepsel import datasets
    >>> highway = datasets.load_highway()
    >>> vif("~ acpt + slim + len", highway)["GVIF"].round(2).to_dict()
    {'acpt': 1.91, 'slim': 1.87, 'len': 1.06}
    """
    predictors = Predictors.of(model, data)
    table = inflation_table(predictors)
    if np.isinf(table["GVIF"]).any():
        if len(predictors.names) >= predictors.source.nobs:
            cause = f"there are {len(predictors.names)} columns on {predictors.source.nobs} rows"
        else:
            cause = listing(Aliases(predictors).equations, 4)
        warn(f"Some columns are exactly collinear, so their inflation is infinite: {cause}.")
    return table


def _log_volume(stack: Floats) -> Floats:
    """The log determinant of each set of vectors' cross-product."""
    pivots = np.diagonal(triangular_factor(stack.swapaxes(1, 2)), axis1=1, axis2=2)
    return 2 * np.log(np.abs(pivots)).sum(axis=1)


def log_inflations(predictors: Predictors) -> Floats:
    problem = predictors.as_fitted
    layout = predictors.layout
    solution = solve_all(problem)
    aliased, combinations = solution.plain_dependencies()
    is_exact = np.zeros(len(layout.widths), bool)
    is_exact[layout.owners[np.append(aliased, solution.kept[combinations.any(axis=0)])]] = True
    slots = np.zeros(solution.width, int)
    slots[solution.kept] = np.arange(len(solution.kept))
    logs = np.where(is_exact, np.inf, np.nan)
    for terms, columns in layout.groups:
        is_finite = ~is_exact[terms]
        # GVIF is the determinant of a term's own cross-product times that of its block of the inverse.
        if is_finite.any():
            own = _log_volume(problem.vectors[columns[is_finite]])
            logs[terms[is_finite]] = np.maximum(own + _log_volume(solution.inverse[slots[columns[is_finite]]]), 0)
    return logs


def inflation_table(predictors: Predictors) -> VifTable:
    problem = predictors.as_fitted
    layout = predictors.layout
    logs = log_inflations(predictors)
    with np.errstate(over="ignore"):
        inflation = np.exp(logs)
    squares = np.append(problem.scale[:-1] ** 2 * problem.vectors[:-1].any(axis=1), np.nan)
    by_term = {
        "GVIF": inflation,
        "Df": layout.widths,
        "GVIF^(1/(2*Df))": np.exp(logs / (2 * np.maximum(layout.widths, 1))),
        "Tolerance": np.exp(-logs),
        "R2": -np.expm1(-logs),
        "SXX": squares[np.where(layout.widths == 1, layout.starts, -1)],
    }
    return VifTable.build(by_term, predictors.formula.labels, layout="plain")
