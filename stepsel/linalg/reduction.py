"""Reduces rows, in one pass, to a small factor that has the same inner products."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.linalg.groups import GroupSolver
from stepsel.tolerances import INFLATION_FOR_FITS, LARGEST_SQUARES, SMALLEST_SQUARES

Reader = Callable[[Floats, slice], None]  # writes some rows of each column, the response last, into an array

_SMALL_WORK = 50_000  # rows x columns², below which QR costs no more than the cross-product
_CHUNK_ROWS = 4096


class Absorption(NamedTuple):
    """What some groups took from the columns and the response.

    `loadings` has the effects of each, less its mean, and `lengths` its length about its mean before they were taken.
    """

    solver: GroupSolver
    loadings: Floats
    lengths: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """The weighted columns, less `shift`, in orthonormal coordinates. The constant is first and the response last."""

    factor: Floats
    shift: Floats
    is_from_squares: bool = False
    absorption: Absorption | None = None

    def shifted(self, shift: Floats) -> Floats:
        return self.factor + np.outer(self.shift - shift, self.factor[0])


def reduce_rows(read: Reader, *, rows: int, columns: int, weights: Floats | None) -> Reduction:
    chunks = _Chunks(read, rows, columns, weights)
    if rows <= columns + 1:
        return chunks.whole()
    if rows * columns**2 > _SMALL_WORK:
        factor = _cholesky_if_safe(chunks)
        if factor is not None:
            return Reduction(factor, chunks.shift, is_from_squares=True)
    factor = np.empty((columns + 1, 0))
    for chunk in chunks:
        factor = _compress(np.hstack([factor, chunk]) if factor.size else chunk)
    return Reduction(factor, chunks.shift)


def keep_rows(read: Reader, *, rows: int, columns: int, weights: Floats | None) -> Reduction:
    """The trivial reduction, whose coordinates are the rows themselves."""
    return _Chunks(read, rows, columns, weights).whole()


def merge(parts: Sequence[Reduction]) -> Reduction:
    """Combine the reductions of disjoint rows, by QR, which loses no digits."""
    shift = parts[0].shift
    stacked = np.hstack([part.shifted(shift) for part in parts])
    return Reduction(_compress(stacked) if stacked.shape[1] > len(stacked) else stacked, shift)


def triangular_factor(matrix: Floats) -> Floats:
    """The R of a QR factorisation, of one matrix or of a stack."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _compress(columns: Floats) -> Floats:
    return triangular_factor(columns.T).T


def _cholesky_if_safe(chunks: "_Chunks") -> Floats | None:
    cross = np.zeros((len(chunks.shift),) * 2)
    is_used = np.zeros(len(chunks.shift), bool)
    with np.errstate(all="ignore"):
        for chunk in chunks:
            cross += chunk @ chunk.T
            is_used |= np.diagonal(cross) != 0
            is_used[~is_used] = chunk[~is_used].any(axis=1)  # its squares may have underflowed
    (empty,) = (~is_used).nonzero()
    cross[empty, empty] = 1
    squares = np.diagonal(cross)
    if not np.all((squares > SMALLEST_SQUARES) & (squares < LARGEST_SQUARES)):
        return None
    norms = np.sqrt(squares)
    cosines = cross / norms / norms[:, None]
    try:
        # The smallest eigenvalue bounds every inflation, and this factor exists only if it is large enough.
        np.linalg.cholesky(cosines - np.eye(len(norms)) / INFLATION_FOR_FITS)
    except np.linalg.LinAlgError:
        return None
    return np.linalg.cholesky(cosines) * (norms * is_used)[:, None]


class _Chunks:
    """Shifted, weighted rows, a cache-sized piece at a time. The shift keeps a large mean from costing digits."""

    def __init__(self, read: Reader, rows: int, columns: int, weights: Floats | None) -> None:
        self._read = read
        self._rows = rows
        self._roots = None if weights is None else np.sqrt(weights)
        self._size = min(rows, max(_CHUNK_ROWS, 4 * columns))
        self.shift = np.zeros(columns + 1)

    def whole(self) -> Reduction:
        self._size = self._rows
        return Reduction(next(iter(self)), self.shift)

    def __iter__(self) -> Iterator[Floats]:
        buffer = np.empty((len(self.shift), self._size))
        for start in range(0, self._rows, self._size):
            rows = slice(start, min(start + self._size, self._rows))
            chunk = buffer[:, : rows.stop - start]
            chunk[0] = 1
            self._read(chunk[1:], rows)
            if start == 0:
                self.shift[1:] = chunk[1:].sum(axis=1) / self._size
            chunk -= self.shift[:, None]
            if self._roots is not None:
                chunk *= self._roots[rows]
            yield chunk
