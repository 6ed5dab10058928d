"""The products with a model's columns that iterative fitting needs, whichever way the columns are stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.linalg.tabulation import pieces

ALL = slice(None)
_CHUNK_CELLS = 229_376  # columns x rows handled at a time, to stay in cache


class DesignMatrix(ABC):
    """Centred columns of unit variance, after a column of ones if the model has a constant.

    Every product can be had from `dense`. A matrix overrides those for which its storage has a quicker way.
    """

    width: int
    rows: int
    stored: int  # entries for each row

    @abstractmethod
    def dense(self, rows: slice = ALL) -> Floats:
        """The columns, one in each row of the result. Do not write to it."""

    def combine(self, coefficients: Floats, rows: slice = ALL) -> Floats:
        """X b for each row b of `coefficients`."""
        return coefficients @ self.dense(rows)

    def project(self, values: Floats, rows: slice = ALL) -> Floats:
        """X' v for each row v of `values`."""
        return values @ self.dense(rows).T

    def cross(self, weights: Floats) -> Floats:
        """X' W X. The weights may have either sign."""
        total = np.zeros((self.width, self.width))
        is_signed = weights.min(initial=0) < 0
        for rows in self._chunks():
            columns = self.dense(rows)
            if is_signed:
                total += (columns * weights[rows]) @ columns.T
            else:
                weighted = columns * np.sqrt(weights[rows])
                total += weighted @ weighted.T  # BLAS does half the work when both sides are one array
        return total

    def by_group(self, codes: Ints, count: int, weights: Floats) -> Floats:
        """The weighted sums of each column within each of `count` groups."""
        codes = codes.astype(np.intp, copy=False)
        sums = [np.bincount(codes, column * weights, count) for column in self.dense()]
        return np.reshape(sums, (self.width, count))

    def reach(self, root: Floats) -> float:
        """An upper bound on the length of `root @ x` over the rows x."""
        return longest_column(self.combine(root, rows) for rows in self._chunks())

    def select(self, columns: Ints) -> "DesignMatrix":
        return self if np.array_equal(columns, np.arange(self.width)) else DenseMatrix(self.dense()[columns])

    def _chunks(self) -> list[slice]:
        return pieces(self.rows, max(1024, _CHUNK_CELLS // max(self.width, 1)))


class DenseMatrix(DesignMatrix):
    def __init__(self, columns: Floats) -> None:
        self._columns = columns
        self.width, self.rows = columns.shape
        self.stored = self.width

    def dense(self, rows: slice = ALL) -> Floats:
        return self._columns[:, rows]


def longest_column(matrices: Iterable[Floats]) -> float:
    """The greatest length of a column in any of the matrices."""
    return float(np.sqrt(max(np.einsum("ij,ij->j", matrix, matrix).max() for matrix in matrices)))
