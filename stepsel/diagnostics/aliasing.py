"""Exact linear dependencies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.diagnostics.predictors import Predictors
from stepsel.linalg.solution import solve_all
from stepsel.report.table import Report
from stepsel.tolerances import NEGLIGIBLE_PART, SAME_ARITHMETIC


class Aliases(Report):
    """What `alias` found. It iterates over its equations, and is false if there is none.

    Attributes
    ----------
    equations : list of str
        One for each dependency.
    table : DataFrame
        Their coefficients: a row for each aliased column, and a column for each of the others.
    """

    def __init__(self, predictors: Predictors) -> None:
        problem = predictors.as_fitted
        names = np.array(predictors.names, object)
        solution = solve_all(problem)
        aliased, combinations = solution.plain_dependencies()
        slopes = combinations * problem.scale[aliased, None] / problem.scale[solution.kept]
        self.table = pd.DataFrame(slopes, names[aliased], names[solution.kept])
        absorbed = predictors.formula.absorbed
        if problem.intercept and not absorbed:
            means = problem.shift + problem.rest
            constants = means[aliased] - slopes @ means[solution.kept]
            spread = problem.scale[aliased] / np.sqrt(problem.total_weight) * combinations.any(axis=1)
            noise = SAME_ARITHMETIC * (np.abs(slopes) @ np.abs(means[solution.kept])) + NEGLIGIBLE_PART * spread
            self.table.insert(0, "Intercept", np.where(np.abs(constants) > noise, constants, 0))
        self.equations = [_equation(str(name), row[row != 0], absorbed) for name, row in self.table.iterrows()]

    def __len__(self) -> int:
        return len(self.equations)

    def __iter__(self) -> Iterator[str]:
        return iter(self.equations)

    def _parts(self) -> list[str]:
        return self.equations or ["No column is an exact combination of others."]


def _equation(name: str, coefficients: pd.Series, absorbed: Sequence[str]) -> str:
    parts = []
    for column, value in coefficients.items():
        size = f"{abs(value):.7g}"
        parts += [
            "-" if value < 0 else "+",
            size if column == "Intercept" else column if size == "1" else f"{size}*{column}",
        ]
    if absorbed:
        parts += ["+", f"effects of {', '.join(absorbed)}"]
    return f"{name} = " + ("-" * (parts[0] == "-") + " ".join(parts[1:]) if parts else "0")


def alias(model: Any, data: Any = None) -> Aliases:
    """Write each exact dependency among the columns as an equation.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        The model whose predictors are examined, or a formula, which needs no response.
    data : DataFrame, optional
        Needed with a formula.

    Returns
    -------
    Aliases

    Examples
    --------
    >>> alias("~ a + b + c", {"a": [1, 2, 4, 8, 3], "b": [1, 0, 1, 5, 2], "c": [2, 5, 8, 12, 5]})
    c = 1 + 2*a - b
    """
    return Aliases(Predictors.of(model, data))
