"""Data that are only means, standard deviations and correlations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import name_list, whole_number
from stepsel.arrays import Floats
from stepsel.design.encoding import Encoding
from stepsel.design.frame import Frame
from stepsel.design.response import ResponseReader, numeric_response
from stepsel.design.rows import RowOptions
from stepsel.design.variables import Namespace, Readers, Variables
from stepsel.errors import DataError, MissingDataWarning, listing, warn
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula, label
from stepsel.formula.tokens import column_name
from stepsel.linalg.reduction import Reduction
from stepsel.sources.base import Dataset, Source
from stepsel.sources.extremes import check_varies
from stepsel.sources.in_memory import FrameDataset
from stepsel.tolerances import NEGATIVE_EIGENVALUE, SYMMETRY, UNIT_DIAGONAL, ZERO_EIGENVALUE


class Moments:
    """Summary statistics that stand in for rows as `data`, for linear models of plain variables.

    Make one with `from_correlation`, `from_covariance` or `from_frame`. Variances have the divisor `nobs - 1`.

    Attributes
    ----------
    names : list of str
        The variables.
    nobs : int
        The number of rows that they summarise.
    """

    def __init__(
        self, names: Sequence[str], nobs: int, means: Floats, sds: Floats, root: Floats, has_means: bool = True
    ) -> None:
        self.names = list(names)
        self.nobs = nobs
        self.has_means = has_means
        self._means = means
        self._sds = sds
        self._root = root  # times its transpose, it is the correlations

    @classmethod
    def from_correlation(
        cls, corr: Any, *, nobs: int, means: Any = None, sds: Any = None, names: Sequence[str] | None = None
    ) -> "Moments":
        """From a labelled correlation matrix, of which one triangle may be empty, as in a published table.

        Parameters
        ----------
        corr : DataFrame or array
            The correlations.
        nobs : int
            The number of rows behind them.
        means, sds : mapping, Series or sequence, optional
            By name, or in the matrix's order. Without them the variables are standardised.
        names : sequence of str, optional
            The variables, if the matrix has no labels.

        Returns
        -------
        Moments

        Examples
        --------
        >>> Moments.from_correlation([[1, None], [0.5, 1]], nobs=30, names=["x", "y"])
        Moments of x, y on 30 rows
        """
        names, matrix = _read_matrix(corr, names, "correlation")
        np.fill_diagonal(matrix, np.nan_to_num(np.diagonal(matrix), nan=1))
        if odd := [name for name, value in zip(names, np.diagonal(matrix)) if abs(value - 1) > UNIT_DIAGONAL]:
            raise DataError(
                f"A correlation matrix has ones on its diagonal, but not at {listing(odd)}. See from_covariance."
            )
        spreads = _read_vector(sds, names, "sds", 1)
        if sds is None and _read_vector(means, names, "means", 0).any():
            raise DataError("means need sds, or the slopes and the intercept would be in different units. Give both.")
        if (spreads < 0).any():
            raise DataError(f"sds cannot be negative, as that of {names[spreads.argmin()]} is.")
        return cls._checked(names, nobs, means, spreads, matrix, "correlation")

    @classmethod
    def from_covariance(
        cls, cov: Any, *, nobs: int, means: Any = None, names: Sequence[str] | None = None
    ) -> "Moments":
        """From a labelled covariance matrix.

        Parameters
        ----------
        cov : DataFrame or array
            The covariances, of which one triangle may be empty.
        nobs : int
            The number of rows behind them.
        means : mapping, Series or sequence, optional
            By name, or in the matrix's order. Without them the variables are centred.
        names : sequence of str, optional
            The variables, if the matrix has no labels.

        Returns
        -------
        Moments

        Examples
        --------
        >>> Moments.from_covariance([[4, 1], [1, 9]], nobs=30, names=["x", "y"]).sds.tolist()
        [2.0, 3.0]
        """
        names, matrix = _read_matrix(cov, names, "covariance")
        if odd := [name for name, value in zip(names, np.diagonal(matrix)) if not value >= 0]:
            raise DataError(f"The covariance matrix is not positive semidefinite: see the variance of {listing(odd)}.")
        sds = np.sqrt(np.diagonal(matrix))
        divisor = np.where(sds > 0, sds, 1)
        return cls._checked(names, nobs, means, sds, matrix / divisor / divisor[:, None], "covariance")

    @classmethod
    def from_frame(cls, data: Any) -> "Moments":
        """From the complete rows of a frame of numeric columns.

        Parameters
        ----------
        data : DataFrame, Arrow table or dict of columns
            Numbers or booleans.

        Returns
        -------
        Moments

        Examples
        --------
        >>> Moments.from_frame({"x": [1, 2, 6], "y": [0, 3, 3]}).means.round(9).tolist()
        [3.0, 2.0]
        """
        frame = Frame.of(data)
        formula = Formula.read("~ .", frame.names)
        source = FrameDataset(frame, RowOptions.read(frame, {})).source(formula, {}, {})
        if odd := [name for name, factor in source.encoding.factors.items() if factor.levels != (False, True)]:
            raise DataError(f"Moments are of numbers. Leave out {listing(odd)}, or code it with pd.get_dummies.")
        if source.losses.rows:
            culprits = listing(list(source.losses.by_variable))
            warn(f"Missing values in {culprits} cost {source.losses.rows} rows.", MissingDataWarning)
        nobs = whole_number("nobs", source.nobs, least=2)
        problem = source.problem(source.blocks(formula), intercept=True)
        sds = problem.scale[:-1] * problem.vectors[:-1].any(axis=1) / np.sqrt(nobs - 1)
        return cls(frame.names, nobs, (problem.shift + problem.rest)[:-1], sds, problem.vectors[:-1])

    @classmethod
    def _checked(cls, names: list[str], nobs: int, means: Any, sds: Floats, matrix: Floats, kind: str) -> "Moments":
        for problem, is_bad in (
            ("has no number", ~np.isfinite(matrix)),
            ("is not symmetric", abs(matrix - matrix.T) > SYMMETRY),
        ):
            for row, column in np.argwhere(is_bad)[:1]:
                raise DataError(f"The {kind} matrix {problem} at {names[row]}, {names[column]}.")
        values, axes = np.linalg.eigh(matrix)
        if values[0] < -NEGATIVE_EIGENVALUE * len(values):
            culprits = [names[at] for at in np.argsort(-np.abs(axes[:, 0])) if axes[at, 0] ** 2 > 0.3 / len(names)]
            raise DataError(
                f"The {kind} matrix is not positive semidefinite (it has the eigenvalue {values[0]:.3g}), so no data "
                f"could give it. Check the entries of {listing(culprits)}; rounding and pairwise deletion can do this."
            )
        is_real = values > ZERO_EIGENVALUE * len(values) * values[-1]
        if is_real.sum() >= whole_number("nobs", nobs, least=2):
            raise DataError(f"The {kind} matrix has rank {is_real.sum()}, which nobs={nobs} rows cannot give.")
        root = axes[:, is_real] * np.sqrt(values[is_real])
        return cls(names, nobs, _read_vector(means, names, "means", 0), sds, root, means is not None)

    @property
    def means(self) -> pd.Series:
        """The means, by name."""
        return pd.Series(self._means, self.names, copy=True)

    @property
    def sds(self) -> pd.Series:
        """The standard deviations, by name."""
        return pd.Series(self._sds, self.names, copy=True)

    @property
    def corr(self) -> pd.DataFrame:
        """The correlation matrix."""
        return pd.DataFrame(self._root @ self._root.T, self.names, self.names)

    def reduction(self, positions: Sequence[int | None]) -> Reduction:
        """For these variables; None stands for a column of zeros."""
        pick = [-1 if position is None else position for position in positions]
        factor = np.zeros((len(self.names) + 2, self._root.shape[1] + 2))
        factor[0, 0] = np.sqrt(self.nobs)
        factor[1:-1, 1:-1] = self._root * self._sds[:, None] * np.sqrt(self.nobs - 1)
        return Reduction(np.vstack([factor[:1], factor[1:][pick]]), np.append(0, np.append(self._means, 0)[pick]))

    def __repr__(self) -> str:
        return f"Moments of {listing(self.names, 12)} on {self.nobs} rows"


def _read_matrix(given: Any, names: Sequence[str] | None, kind: str) -> tuple[list[str], Floats]:
    if not isinstance(given, pd.DataFrame) and names is None:
        raise DataError(f"The {kind} matrix needs names: pass a labelled DataFrame, or names=.")
    table = _labelled(pd.DataFrame, given, f"The {kind} matrix")
    labels = name_list("names", table.columns if names is None else names)
    if table.shape[0] != table.shape[1] or table.empty or len(labels) != len(table):
        raise DataError(f"The {kind} matrix must be square, with a name for each column; it is {table.shape}.")
    if len(set(labels)) < len(labels):
        raise DataError(f"The {kind} matrix has duplicate names.")
    if names is None and not isinstance(table.index, pd.RangeIndex):
        if set(table.index) != set(table.columns):
            raise DataError(f"The {kind} matrix's rows and columns must have the same names.")
        table = table.loc[table.columns]
    matrix = _numbers(table, f"The {kind} matrix")
    return labels, np.where(np.isnan(matrix), matrix.T, matrix)


def _read_vector(given: Any, names: list[str], name: str, default: float) -> Floats:
    if given is None:
        return np.full(len(names), float(default))
    series = _labelled(pd.Series, given, name)
    if isinstance(given, Mapping) or not isinstance(series.index, pd.RangeIndex):
        series = series.rename(str)
        if not series.index.is_unique:
            raise DataError(f"{name} has more than one value for {series.index[series.index.duplicated()][0]}.")
        series = series.reindex(names)
    if len(series) != len(names):
        raise DataError(f"{name} needs one value for each of the {len(names)} variables; it has {len(series)}.")
    values = _numbers(series, name)
    if absent := [variable for variable, value in zip(names, values) if not np.isfinite(value)]:
        raise DataError(f"{name} has no number for {listing(absent)}.")
    return values


def _labelled(kind: Any, given: Any, name: str) -> Any:
    try:
        return kind(given)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} cannot be read as a {kind.__name__} ({error}).") from error


def _numbers(given: Any, name: str) -> Floats:
    try:
        return np.array(given.astype(float))
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold only numbers ({error}).") from error


class MomentSource(Source):
    described_as = "summary statistics"
    encoding = Encoding({}, {})

    def __init__(self, moments: Moments, formula: Formula) -> None:
        self.nobs = moments.nobs
        self.response = formula.response
        frame = Frame(pd.DataFrame(columns=moments.names))
        self._moments = moments
        self._positions = {}
        for variable in [*filter(None, [formula.response]), *formula.mentioned]:
            if (name := column_name(variable)) is None:
                raise self.lacks_rows(variable)
            self._positions[variable] = frame.position(name)
        for term in (term for term in formula.terms if len(term) > 1):
            raise self.lacks_rows(label(term))
        self.variables = Variables({variable: moments.names[at] for variable, at in self._positions.items()})
        if formula.response is not None:
            at = self._positions[formula.response]
            mean, sd = moments.means.iloc[at], moments.sds.iloc[at]
            check_varies(np.array([mean - sd, mean + sd]), formula.response, moments.nobs)

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        positions = [self._positions[term[0]] for term, _ in blocks]
        return self._moments.reduction([*positions, self._positions.get(self.response or "")])


class MomentDataset(Dataset):
    def __init__(self, moments: Moments, **options: Any) -> None:
        for name in (name for name, value in options.items() if value is not None):
            raise DataError(f"{name} needs the individual rows, which summary statistics do not give.")
        self._moments = moments
        self.names = moments.names

    def source(
        self, formula: Formula, namespace: Namespace, known: Readers, response: ResponseReader = numeric_response
    ) -> Source:
        return MomentSource(self._moments, formula)

    def check_predicts(self) -> None:
        if not self._moments.has_means:
            raise DataError("Predictions need the variables' means. Pass means= to Moments; zeros, for centred rows.")
