"""Correlations among the predictors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stepsel.arguments import number
from stepsel.diagnostics.predictors import Predictors
from stepsel.errors import listing, warn
from stepsel.report.plots.collinearity import plot_heat_map, plot_scatter_matrix
from stepsel.report.table import Report, Table


class Correlations(Report):
    """`matrix` has every column's correlations, and `pairs` those past the threshold, the strongest first."""

    def __init__(self, predictors: Predictors, threshold: float) -> None:
        self._predictors, self.threshold = predictors, threshold
        vectors, names = predictors.centred.vectors[:-1], np.array(predictors.names, object)
        varies = vectors.any(axis=1)
        matrix = np.clip(vectors @ vectors.T, -1, 1)
        np.fill_diagonal(matrix, 1)
        matrix[~varies] = matrix[:, ~varies] = np.nan
        self.matrix = Table.build(dict(zip(names, matrix)), names, layout="decimals")
        owners = predictors.layout.owners
        # A factor's own dummies are correlated by construction.
        first, second = np.nonzero((np.abs(matrix) >= threshold) & (owners[:, None] < owners))
        order = np.argsort(-np.abs(matrix[first, second]), kind="stable")
        pairs = {"first": names[first[order]], "second": names[second[order]], "r": matrix[first, second][order]}
        self.pairs = Table.build(
            pairs, range(len(order)), heading=f"Pairs with |r| of {threshold:g} or more", layout="decimals"
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the matrix as a heat map."""
        return plot_heat_map(self.matrix, "Correlation", ax)

    def plot_scatter(self, ax: Any = None) -> Any:
        """Draw a scatterplot matrix on a square grid of axes, and return the grid."""
        return plot_scatter_matrix(self._predictors.matrix("A scatterplot matrix"), self._predictors.names, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield self.matrix
        yield ""
        yield self.pairs if len(self.pairs) else f"No pair has |r| of {self.threshold:g} or more."


def correlations(model: Any, data: Any = None, *, threshold: float = 0.7) -> Correlations:
    """Correlate the predictors' columns, for a model or for a formula and data, and list the strong pairs."""
    predictors = Predictors.of(model, data)
    if constant := predictors.constant_columns():
        warn(f"A constant column has no correlations: {listing(constant)}.")
    return Correlations(predictors, number("threshold", threshold, most=1))
