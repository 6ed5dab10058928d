"""A least-squares fit that is updated as columns enter and leave.

It keeps the dual basis: for each active column, the vector in the model's span that has inner product 1 with that
column and 0 with the others. The dual vector is the direction that the span loses with the column, so every drop is
priced at once and a move is a rank-one update. Unlike a swept cross-product, it never squares the condition number.
"""

import math
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.linalg.problem import Problem
from stepsel.linalg.solution import Solution, independent
from stepsel.tolerances import CANCELLATION, INFLATION_FOR_FITS, INFLATION_FOR_UPDATES

_MAX_UPDATES = 400
_MAX_PENDING = 24


class Turn(NamedTuple):
    """The orthonormal directions that each of several moves adds to the span or takes from it.

    Arrays are indexed by move and direction. A direction is a combination of the active columns and, for an addition,
    of the move's own. The move changes the fitted values by `loadings` times the directions.
    """

    loadings: Floats
    on_active: Floats
    on_own: Floats | None
    own: Ints

    @property
    def sign(self) -> int:
        return -1 if self.on_own is None else 1

    def directions(self, active: Floats, vectors: Floats) -> Floats:
        """Evaluate the directions on other rows, given the active columns there, and all the columns."""
        directions = _times(self.on_active, active)
        if self.on_own is not None:
            own = vectors[self.own]
            directions += np.multiply(own, self.on_own, out=own) if self.own.shape[1] == 1 else self.on_own @ own
        return directions


class Basis:
    """Methods that price moves take `columns` with one row for each move. Sums of squares are in standard form."""

    slopes: Floats
    rss: float
    _inflation: Floats
    _worst_inflation: float

    def __init__(self, problem: Problem, columns: Ints) -> None:
        self.problem = problem
        self._vectors = problem.vectors
        self._response = problem.response
        self._slots = np.zeros(len(self._vectors), int)
        # Directions that have left but are not yet projected out of the dual vectors; several at once is faster.
        self._pending = np.empty((_MAX_PENDING, len(self._response)))
        self.refactorise(columns)

    def refactorise(self, columns: Ints) -> None:
        solution = Solution(self.problem, columns)
        self.rank = len(solution.kept)
        self.aliased: list[int] = np.delete(columns, solution.kept).tolist() if self.rank < len(columns) else []
        capacity = min(self._vectors.shape)
        self._active = np.empty(capacity, int)
        self._dual = np.empty((capacity, len(self._response)))
        self._active[: self.rank] = solution.columns
        self._slots[solution.columns] = np.arange(self.rank)
        self._dual[: self.rank] = solution.dual_basis()
        self._pending_count = self._updates = 0
        self.residual = self._residualise(self._response[None])[0][0]
        self._remaining: Floats | None = None
        self._measure()

    @property
    def active(self) -> Ints:
        return self._active[: self.rank]

    @property
    def dual(self) -> Floats:
        self._flush()
        return self._dual[: self.rank]

    def remove(self, columns: Ints) -> None:
        aliased = self.aliased
        for column in columns.tolist():
            if column in aliased:
                aliased.remove(column)
            else:
                self._remove_one(column)
        # A column that was aliased may no longer be.
        self.aliased = []
        if aliased or self._pending_count == 0:  # after a flush, measure afresh
            self.add(np.array(aliased, int))

    def add(self, columns: Ints) -> None:
        for column in columns.tolist():
            self._add_one(column)
        was_fragile = self._worst_inflation > INFLATION_FOR_UPDATES
        self._measure()
        if was_fragile or self._worst_inflation > INFLATION_FOR_UPDATES or self._updates >= _MAX_UPDATES:
            self.refactorise(np.append(self.active, np.array(self.aliased, int)))

    def rss_without(self, columns: Ints) -> Floats:
        slots = self._slots[columns]
        if columns.shape[1] == 1:
            return self.rss + (self.slopes * self.slopes / self._inflation)[slots.ravel()]
        count, width = columns.shape
        lost = self._up_to_date(self._dual.take(slots.ravel(), axis=0)).reshape(count, width, -1)
        if self._worst_inflation > INFLATION_FOR_FITS:
            return self.rss + _squares(_with_last(lost, self._response)[:, :-1, -1])
        slopes = self.slopes[slots][:, None]
        return self.rss + (slopes @ np.linalg.solve(lost @ lost.swapaxes(1, 2), slopes.swapaxes(1, 2))).ravel()

    def rss_with(self, columns: Ints) -> tuple[Floats, Ints]:
        """Return each addition's residual sum of squares and the rank that it adds."""
        count, width = columns.shape
        rss = np.empty(count)
        added = np.full(count, width)
        unsure = np.arange(count)
        if width == 1:
            remaining = self.remaining()[columns[:, 0]]
            rss = self.rss - (self._vectors @ self.residual)[columns[:, 0]] ** 2 / np.maximum(remaining, 1e-300)
            least = CANCELLATION + self.problem.floors[columns[:, 0]] ** 2
            unsure = np.flatnonzero((remaining < least) | (rss < CANCELLATION * self.rss))
        if len(unsure):
            leftovers = self._residualise(self._vectors[columns[unsure]])[0]
            floors = self.problem.floors[columns[unsure]]
            pivots = np.abs(np.diagonal(_with_last(leftovers, self.residual), axis1=1, axis2=2))
            rss[unsure] = pivots[:, -1] ** 2
            for position in np.flatnonzero((pivots[:, :-1] <= floors).any(axis=1)):
                kept, span = independent(leftovers[position], floors[position])
                residual = self.residual - (span @ self.residual) @ span
                rss[unsure[position]] = residual @ residual
                added[unsure[position]] = len(kept)
        return rss, added

    def remaining(self) -> Floats:
        """The squared length of each column outside the span, to within rounding of its whole length."""
        if self._remaining is None:
            inside = self._vectors @ np.linalg.qr(self._vectors[self.active].T)[0]
            self._remaining = _squares(self._vectors) - _squares(inside)
        return self._remaining

    def tolerances(self, columns: Ints) -> Floats:
        """The share of each addition that the model does not explain; for several columns, the least."""
        if columns.shape[1] == 1:
            return np.maximum(self.remaining()[columns[:, 0]], 0)
        own = self._vectors[columns]
        alone, given = (
            np.diagonal(_with_last(vectors, self.residual), axis1=1, axis2=2)[:, :-1] ** 2
            for vectors in (own, self._residualise(own)[0])
        )
        counts = given > self.problem.floors[columns] ** 2
        return np.divide(given, alone, out=np.ones_like(given), where=counts).min(axis=1)

    def leaving(self, columns: Ints) -> Turn:
        directions, _ = _orthonormalise(self.dual[self._slots[columns]])
        return Turn(-(directions @ self._response), _times(directions, self.dual.T), None, columns)

    def entering(self, columns: Ints) -> Turn:
        """Every column must add to the rank."""
        if columns.shape[1] == 1 and self._worst_inflation < INFLATION_FOR_FITS:
            remaining = self.remaining()[columns]
            if remaining.min() > 1 / INFLATION_FOR_FITS:  # nothing cancels, so the leftovers need not be formed
                on_own = 1 / np.sqrt(remaining)[:, :, None]
                products = (self._vectors[columns[:, 0]] @ np.vstack([self.dual, self.residual]).T)[:, None] * on_own
                return Turn(products[:, :, -1], -products[:, :, :-1], on_own, columns)
        leftovers, explained = self._residualise(self._vectors[columns])
        directions, on_own = _orthonormalise(leftovers)
        return Turn(directions @ self.residual, -on_own @ explained, on_own, columns)

    def entangled(self) -> Mask:
        """Mark the aliased columns and the active ones that they depend on: dropping those may cost no rank."""
        mask = np.zeros(len(self._vectors), bool)
        mask[self.aliased] = True
        freed = np.abs(self._vectors[self.aliased] @ self.dual.T) / np.sqrt(self._inflation)
        mask[self.active] = (freed > 0.01 * self.problem.floors[self.aliased, None]).any(axis=0)
        return mask

    def _residualise(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Split vectors into what lies outside the span, and their coefficients on the active columns."""
        active = self._vectors[self.active]
        dual = self.dual.T
        explained = _times(vectors, dual)
        leftovers = vectors - _times(explained, active)
        correction = _times(leftovers, dual)  # a second pass removes the first one's rounding error
        return leftovers - _times(correction, active), explained + correction

    def _up_to_date(self, dual: Floats) -> Floats:
        pending = self._pending[: self._pending_count]
        return dual - dual.dot(pending.T).dot(pending) if self._pending_count else dual

    def _flush(self) -> None:
        if self._pending_count:
            self._dual[: self.rank] = self._up_to_date(self._dual[: self.rank])
            self._pending_count = 0

    def _remove_one(self, column: int) -> None:
        slot = int(self._slots[column])
        last = self.rank - 1
        lost = self._up_to_date(self._dual[slot])
        lost = lost / math.sqrt(lost.dot(lost))
        moved = self._active[slot] = self._active[last]
        self._dual[slot] = self._dual[last]
        self._slots[moved] = slot
        self.slopes[slot] = self.slopes[last]
        self._inflation[slot] = self._inflation[last]
        self.rank = last
        self._updates += 1
        overlap = self._dual[:last].dot(lost)
        effect = float(lost.dot(self._response))
        self.slopes = self.slopes[:last] - effect * overlap
        self._inflation = self._inflation[:last] - overlap * overlap
        self.residual = self.residual + effect * lost
        self.rss = self.rss + effect * effect
        self._pending[self._pending_count] = lost
        self._pending_count += 1
        if self._pending_count == _MAX_PENDING or self._worst_inflation > INFLATION_FOR_FITS:
            self._flush()
        if self._remaining is not None:
            self._remaining += (self._vectors @ lost) ** 2

    def _add_one(self, column: int) -> None:
        (leftover,), (explained,) = self._residualise(self._vectors[column, None])
        length = np.sqrt(leftover @ leftover)
        if length <= self.problem.floors[column] or self.rank == len(self._dual):
            self.aliased.append(column)
            return
        gained = leftover / length
        dual = self.dual
        dual -= np.dot((explained / length)[:, None], gained[None])
        self._dual[self.rank] = gained / length
        self._active[self.rank] = column
        self._slots[column] = self.rank
        self.rank += 1
        self._updates += 1
        self.residual = self.residual - (gained @ self.residual) * gained
        if self._remaining is not None:
            self._remaining -= (self._vectors @ gained) ** 2

    def _measure(self) -> None:
        dual = self.dual
        self.slopes = dual @ self._response
        self._inflation = _squares(dual)
        self.rss = float(self.residual @ self.residual)
        self._worst_inflation = self._inflation.max(initial=0)


def _squares(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)


def _times(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one BLAS call."""
    if stack.ndim == 2:
        return stack @ matrix
    count, width, size = stack.shape
    return (stack.reshape(count * width, size) @ matrix).reshape(count, width, matrix.shape[1])


def _with_last(stack: Floats, last: Floats) -> Floats:
    """For each set of vectors, the square R of its QR factorisation with one more vector, on and above the diagonal."""
    count, width, size = stack.shape
    joined = np.zeros((count, width + 1, max(size, width + 1)))
    joined[:, :-1, :size] = stack
    joined[:, -1, :size] = last
    return np.linalg.qr(joined.swapaxes(1, 2), mode="raw")[0][:, :, : width + 1].swapaxes(1, 2)


def _orthonormalise(stack: Floats) -> tuple[Floats, Floats]:
    """Return orthonormal vectors for each set, and the matrices that make them from it."""
    if stack.shape[1] == 1:
        scale = 1 / np.sqrt(_squares(stack[:, 0]))[:, None, None]
        return stack * scale, scale
    basis, triangle = np.linalg.qr(stack.transpose(0, 2, 1))
    return basis.transpose(0, 2, 1), np.linalg.inv(triangle).transpose(0, 2, 1)
