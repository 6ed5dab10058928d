"""Principal components of the correlation matrix, unrotated or varimax."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import flag, number, one_of, whole_number
from stepsel.arrays import Floats
from stepsel.diagnostics.predictors import Predictors
from stepsel.errors import DataError, FitError, StepselError, listing
from stepsel.report.plots.collinearity import plot_heat_map, plot_scree
from stepsel.report.table import Report, Table
from stepsel.sources.in_memory import row_source
from stepsel.tolerances import ALIASING, NO_LOADING, SAME_ARITHMETIC, VARIMAX_ANGLE

_MAX_SWEEPS = 5000


def principal_axes(vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition, without the directions that have no variance."""
    axes, singular, coordinates = np.linalg.svd(vectors, full_matrices=False)
    rank = int((singular > ALIASING * singular[0]).sum())
    return axes[:, :rank], singular[:rank], coordinates[:rank]


def checked_count(n_components: object, rank: int, *, least: int) -> int:
    count = whole_number("n_components", n_components, least=least)
    if count > rank:
        raise StepselError(f"n_components is {count}, but the columns have only {rank} dimensions.")
    return count


def varimax(loadings: Floats) -> Floats:
    """Return the rotation that Kaiser's (1958) method finds: plane by plane, on rows scaled to unit length."""
    lengths = np.hypot.reduce(loadings, axis=1, initial=0.0)
    rows, count = loadings.shape
    joined = np.vstack([loadings / np.where(lengths > NO_LOADING, lengths, np.inf)[:, None], np.eye(count)]).T.copy()
    for _ in range(_MAX_SWEEPS):
        largest = 0.0
        for one, other in combinations(range(count), 2):
            plane = joined[one] + 1j * joined[other]
            squares = plane[:rows] ** 2
            moment = squares @ squares - squares.sum() ** 2 / rows
            if abs(moment) > SAME_ARITHMETIC:
                plane *= np.exp(-0.25j * np.angle(moment))
                joined[one], joined[other] = plane.real, plane.imag
                largest = max(largest, abs(np.angle(moment)))
        if largest < VARIMAX_ANGLE:
            return joined.T[rows:]
    raise FitError("The varimax rotation did not converge. Rotate fewer components.")


class PrincipalComponents(Report):
    """What `pca` found.

    Attributes
    ----------
    variances : Series
        All the eigenvalues of the correlation matrix.
    loadings : DataFrame
        Each variable's correlation with each component.
    rotation : str or None
        The rotation that was asked for.
    """

    def __init__(self, predictors: Predictors, n_components: int | None, rotation: str | None) -> None:
        self._predictors = predictors
        self.rotation = rotation
        axes, singular, _ = principal_axes(predictors.centred.vectors[:-1])
        names = predictors.names
        eigenvalues = np.append(singular**2, np.zeros(len(names) - len(singular)))
        self.variances = pd.Series(eigenvalues, [f"PC{place + 1}" for place in range(len(names))])
        if n_components is None:
            n_components = max(1, int((singular > 1).sum())) if rotation else len(singular)
        count = checked_count(n_components, len(singular), least=1)
        loadings = axes[:, :count] * singular[:count]
        weights = axes[:, :count]
        if rotation:
            turn = varimax(loadings)
            loadings = loadings @ turn
            weights = weights / singular[:count] @ turn
        order = np.argsort(-(loadings**2).sum(axis=0), kind="stable") if rotation else np.arange(count)
        signs = np.where(loadings.sum(axis=0) < 0, -1, 1)
        labels = [f"{'RC' if rotation else 'PC'}{place + 1}" for place in range(count)]
        self.loadings = Table.build(dict(zip(labels, (loadings * signs).T[order])), names, layout="decimals")
        self._weights = (weights * signs)[:, order]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each row's components: with their eigenvalues as variances, as in R's prcomp, or with 1 if rotated."""
        source = row_source(self._predictors.source, "scores")
        problem = self._predictors.centred
        centred = self._predictors.matrix("scores").T - problem.shift[:-1] - problem.rest[:-1]
        standard = centred / problem.scale[:-1] * np.sqrt(problem.total_weight * (1 - 1 / source.nobs))
        return pd.DataFrame(standard @ self._weights, source.index, self.loadings.columns)

    def show(self, cutoff: float = 0.3, *, sort: bool = True) -> Table:
        """The loadings, laid out for reading.

        Parameters
        ----------
        cutoff : float
            Smaller loadings are left blank.
        sort : bool
            Whether to group the variables by the component on which they load most.

        Returns
        -------
        Table
        """
        sizes = self.loadings.abs().to_numpy()
        order = np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1))) if flag("sort", sort) else np.arange(len(sizes))
        shown = self.loadings.where(sizes >= number("cutoff", cutoff)).iloc[order]
        return Table.build(dict(shown.items()), shown.index, heading="Loadings:", layout="decimals")

    def plot_scree(self, ax: Any = None) -> Any:
        """Draw the eigenvalues.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.

        Returns
        -------
        Axes
        """
        return plot_scree(self.variances, ax)

    def plot_loadings(self, ax: Any = None) -> Any:
        """Draw the loadings as a heat map.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.

        Returns
        -------
        Axes
        """
        return plot_heat_map(self.show(0), "Loading", ax)

    plot = plot_scree

    def _parts(self) -> Iterator[str | Table]:
        squares = (self.loadings**2).sum()
        shares = squares / len(self.variances)
        yield f"Principal components of the correlation matrix{', rotated by varimax' if self.rotation else ''}\n"
        yield self.show(0, sort=False)
        totals = pd.DataFrame([squares, shares, shares.cumsum()], ["SS loadings", "Proportion Var", "Cumulative Var"])
        yield Table.build(dict(totals.items()), totals.index, heading=" ", layout="decimals")


def pca(
    formula: Any, data: Any = None, *, n_components: int | None = None, rotation: str | None = None
) -> PrincipalComponents:
    """Find the principal components of the correlation matrix.

    Parameters
    ----------
    formula : str or model
        Numeric or two-level variables, as in ``"~ a + b"``, or a model whose predictors they are.
    data : DataFrame, optional
        Needed with a formula.
    n_components : int, optional
        How many to keep: by default all, or with a rotation those whose eigenvalue is above 1.
    rotation : {None, "varimax"}
        Rotates the components that are kept.

    Returns
    -------
    PrincipalComponents

    Examples
    --------
    >>> from stepsel import datasets
    >>> highway = datasets.load_highway()
    >>> pca("~ acpt + slim + len", highway).variances.round(2).tolist()
    [1.8, 0.89, 0.32]
    """
    one_of("rotation", rotation, (None, "none", "varimax"))
    predictors = Predictors.of(formula, data)
    factors = predictors.source.encoding.factors
    if wide := [name for name in predictors.formula.variables if name in factors and len(factors[name].levels) > 2]:
        raise DataError(
            f"Components depend on how a factor is coded. Leave out {listing(wide)}, or code it as numbers."
        )
    if constant := predictors.constant_columns():
        raise DataError(f"A constant column has no correlations. Leave out {listing(constant)}.")
    return PrincipalComponents(predictors, n_components, None if rotation == "none" else rotation)
