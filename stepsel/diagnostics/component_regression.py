"""Principal-components regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import flag
from stepsel.arrays import Floats
from stepsel.diagnostics.components import checked_count, principal_axes
from stepsel.errors import FormulaError, StepselError
from stepsel.families.linear.lm import lm
from stepsel.fitting.prediction import new_rows
from stepsel.fitting.specification import Specification
from stepsel.linalg.problem import Problem
from stepsel.report.plots.collinearity import plot_component_errors
from stepsel.report.table import Report, Table
from stepsel.scoring.held_out import training_problems
from stepsel.sources.folds import Folds


def _slope_paths(problem: Problem, scale: bool) -> Floats:
    """Slopes in standard form: row k is the fit on the first k components."""
    lengths = np.ones(len(problem.scale) - 1) if scale else problem.scale[:-1] / problem.scale[:-1].max()
    axes, singular, coordinates = principal_axes(problem.vectors[:-1] * lengths[:, None])
    steps = (axes * (coordinates @ problem.response / singular)).T * lengths
    return np.vstack([np.zeros(len(lengths)), np.cumsum(steps, axis=0)])


class ComponentRegression(Report):
    """A regression on principal components; made by `pcr`.

    Attributes
    ----------
    formula : str
        The response and the variables that the components are made of.
    nobs : int
        The number of rows used.
    n_components : int
        How many components the fit has.
    rsquared : float
        Its R² on those rows.
    cv_errors : Series or None
        The held-out mean squared error by number of components, if that chose the number.
    """

    def __init__(self, spec: Specification, n_components: int | None, folds: Folds, scale: bool) -> None:
        self._spec = spec
        self.formula = str(spec.formula)
        self.nobs = spec.source.nobs
        problem = spec.space.problem
        paths = _slope_paths(problem, scale)
        self.cv_errors: pd.Series | None = None
        if n_components is None:
            errors = []
            for training, held_out in training_problems(spec.space, folds):
                residuals = held_out[-1] - _slope_paths(training, scale) @ held_out[:-1]
                errors.append((residuals**2).sum(axis=1) * training.unit)
            summed = np.sum([error[: min(map(len, errors))] for error in errors], axis=0)[: len(paths)]
            self.cv_errors = pd.Series(summed / problem.total_weight)
            n_components = int(summed.argmin())
        self.n_components = checked_count(n_components, len(paths) - 1, least=0)
        residual = problem.response - paths[self.n_components] @ problem.vectors[:-1]
        self.rsquared = 1 - float(residual @ residual)
        self._slopes = paths[self.n_components] * problem.scale[-1] / problem.scale[:-1]
        self._means = problem.shift + problem.rest

    @property
    def params(self) -> pd.Series:
        """The intercept and the slopes, in the data's units."""
        return pd.Series([self._means[-1] - self._slopes @ self._means[:-1], *self._slopes], self._spec.names)

    def predict(self, newdata: Any = None, *, offset: Any = None) -> pd.Series:
        """Predict from the original columns.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        offset : number, str, array or Series, optional
            Added to the predictions, beside any offset in the formula.

        Returns
        -------
        Series
        """
        rows = new_rows(self._spec, newdata, offset)
        fit = self._means[-1] + self._slopes @ (rows.matrix - self._means[:-1, None]) + rows.offset
        return pd.Series(np.where(rows.is_unknown, np.nan, fit), rows.index)

    def plot(self, ax: Any = None) -> Any:
        """Draw the held-out error against the number of components.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.

        Returns
        -------
        Axes
        """
        if self.cv_errors is None:
            raise StepselError("n_components was given, so there are no held-out errors to draw.")
        return plot_component_errors(self.cv_errors, self.n_components, ax)

    def _parts(self) -> Iterator[str | Table]:
        how = "" if self.cv_errors is None else ", chosen by cross-validation"
        yield f"{self.formula}\n{self.n_components} principal components{how}; R-squared {self.rsquared:.4f}\n"
        yield Table.build({"Estimate": self.params.to_numpy()}, self._spec.names, layout="coefficients")


def pcr(
    formula: str,
    data: Any,
    *,
    n_components: int | None = None,
    folds: Any = 10,
    seed: int = 0,
    scale: bool = True,
    subset: Any = None,
    weights: Any = None,
) -> ComponentRegression:
    """Regress on the predictors' first principal components.

    Parameters
    ----------
    formula : str
        A linear model with an intercept.
    data : DataFrame
        Its variables.
    n_components : int, optional
        By default, cross-validation picks how many.
    folds : int, str or array
        The folds, as in `CrossValidation`.
    seed : int
        Fixes how rows are dealt to the folds.
    scale : bool
        Whether the predictors are standardised first, anew in each fold.
    subset : str, array or Series, optional
        The rows to use, as in `lm`.
    weights : str, array or Series, optional
        The rows' weights, as in `lm`.

    Returns
    -------
    ComponentRegression

    Examples
    --------
    >>> from stepsel import datasets
    >>> highway = datasets.load_highway()
    >>> round(pcr("rate ~ acpt + slim + len", highway, n_components=1).rsquared, 2)
    0.69
    """
    spec = lm(formula, data, subset=subset, weights=weights).spec
    if spec.formula.absorbed:
        spec.sample().require_no_absorbed("Principal-components regression")
    if not (spec.formula.intercept and len(spec.names) > 1):
        raise FormulaError("Principal-components regression needs an intercept and at least one predictor.")
    return ComponentRegression(spec, n_components, Folds.checked(folds, seed, is_split=False), flag("scale", scale))
