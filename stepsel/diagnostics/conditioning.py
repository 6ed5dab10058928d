"""Condition indices and variance-decomposition proportions (Belsley, Kuh and Welsch 1980)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stepsel.arguments import flag, number
from stepsel.arrays import Floats
from stepsel.diagnostics.predictors import Predictors
from stepsel.errors import DataError, listing
from stepsel.report.table import Report, Table
from stepsel.tolerances import EXACT_DEPENDENCY, NO_LOADING, UNDERFLOW

# A dependency whose index is this many times another's takes nearly all of a shared variable's variance.
_DOMINATING = 3


class Dependency(NamedTuple):
    """The variables in one near dependency, or in all the exact ones."""

    condition_index: float
    variables: list[str]


class ConditionIndices(Report):
    """What `condition_indices` found.

    Attributes
    ----------
    indices : array
        The condition indices, rising from 1.
    proportions : DataFrame
        For each index, the share of each coefficient's variance that is due to it.
    table : DataFrame
        Both of those, as they are printed.
    dependencies : list of Dependency
        Each has its `condition_index` and the `variables` involved.
    threshold : float
        The index from which a dependency counts.
    """

    def __init__(self, predictors: Predictors, *, center: bool, threshold: float, share: float) -> None:
        vectors, names = _unit_columns(predictors, center)
        padded = np.hstack([vectors, np.zeros((len(vectors), max(0, len(vectors) - vectors.shape[1])))])
        directions, singular, _ = np.linalg.svd(padded, full_matrices=False)
        floor = EXACT_DEPENDENCY * (singular[0] or 1)
        self.indices = np.where(singular > floor, singular[0] / np.maximum(singular, floor), np.inf)
        parts = (np.where(np.abs(directions) > NO_LOADING, directions, 0) / np.maximum(singular, floor)) ** 2
        rows = range(1, len(names) + 1)
        shares = parts / parts.sum(axis=1, keepdims=True)
        self.proportions = Table.build(dict(zip(names, shares)), rows, layout="decimals")
        columns = [("Condition index", self.indices), *zip(names, shares)]
        self.table = Table.build(dict(columns), rows, heading="Variance-decomposition proportions\n", layout="decimals")
        self.threshold = threshold
        self.dependencies = _dependencies(self.indices, parts, np.array(names, object), threshold, share)

    def sentences(self) -> list[str]:
        """Each dependency in words."""
        sentences = []
        for index, variables in self.dependencies:
            kind = "An exact" if np.isinf(index) else "A strong near" if index >= 30 else "A moderate near"
            sentences.append(f"{kind} dependency (condition index {index:.3g}) among {listing(variables, 12)}.")
        return sentences or [f"No condition index of {self.threshold:g} or more ties variables together."]

    def _parts(self) -> Iterator[str | Table]:
        yield self.table
        yield "\n" + "\n".join(self.sentences())


def _unit_columns(predictors: Predictors, center: bool) -> tuple[Floats, list[str]]:
    problem = predictors.as_fitted
    if not problem.intercept:
        return (predictors.centred if center else problem).vectors[:-1], predictors.names
    spec = predictors.spec
    has_no_level = spec is not None and not spec.space.rank_of(0)  # as in a Cox model, which no shift changes
    if center or has_no_level or predictors.formula.absorbed:  # the constant is absorbed with the factors
        return problem.vectors[:-1], predictors.names
    # Put back each column's part along the constant, and the constant itself.
    spread = problem.scale[:-1] * problem.vectors[:-1].any(axis=1)
    along = (problem.shift + problem.rest)[:-1] * np.sqrt(problem.total_weight)
    lengths = np.hypot(along, spread)
    lengths[lengths == 0] = 1
    vectors = np.column_stack([along / lengths, problem.vectors[:-1] * (spread / lengths)[:, None]])
    return np.vstack([np.eye(1, vectors.shape[1]), vectors]), ["Intercept", *predictors.names]


def _dependencies(indices: Floats, parts: Floats, names: Any, threshold: float, share: float) -> list[Dependency]:
    found = []
    for index in np.unique(indices[indices >= threshold])[::-1].tolist():
        shares = parts[:, indices == index].sum(axis=1)
        shares /= np.maximum(parts[:, indices <= _DOMINATING * index].sum(axis=1), UNDERFLOW)
        least = min(share, np.sort(shares)[-2:][0]) if np.isfinite(index) else share
        found.append(Dependency(index, names[shares >= least].tolist()))
    return found


def condition_indices(
    model: Any, data: Any = None, *, center: bool = False, threshold: float = 15, share: float = 0.5
) -> ConditionIndices:
    """Find near dependencies among any number of columns.

    As Belsley advises, and as in SPSS and SAS, columns are scaled but not centred, and the intercept is one of them.
    A Cox model has no intercept, and its columns are centred.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        The model whose predictors are examined, or a formula, which needs no response.
    data : DataFrame, optional
        Needed with a formula.
    center : bool
        Centres the columns, which leaves the intercept out.
    threshold : float
        The condition index from which a dependency counts.
    share : float
        A dependency involves the variables that owe it at least this share of their variance, and always the two that
        owe it most.

    Returns
    -------
    ConditionIndices

    Examples
    --------
    >>> from stepsel import datasets
    >>> highway = datasets.load_highway()
    >>> condition_indices("~ acpt + slim + len", highway).dependencies[0].variables
    ['Intercept', 'acpt', 'slim']
    """
    predictors = Predictors.of(model, data)
    if len(predictors.names) >= predictors.source.nobs:
        raise DataError(
            f"With {len(predictors.names)} columns on {predictors.source.nobs} rows, every column is in an exact "
            "dependency. Examine fewer at a time, or use pca."
        )
    return ConditionIndices(
        predictors,
        center=flag("center", center),
        threshold=number("threshold", threshold, least=1),
        share=number("share", share, most=1),
    )
