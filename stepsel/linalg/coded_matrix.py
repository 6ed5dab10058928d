"""A design that keeps factors as their codes, so that a product costs the rows and not rows times levels.

Factors with few levels share one code for each row. That cuts the passes over the rows, and the two-way tables of a
cross-product, far enough for numpy to match a compiled loop.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stepsel.arrays import Floats, Ints
from stepsel.linalg.design_matrix import ALL, DesignMatrix, longest_column
from stepsel.linalg.reduction import triangular_factor
from stepsel.linalg.tabulation import as_array, pieces, sum_by, tabulate
from stepsel.tolerances import INFLATION_FOR_FITS

_MOST_SHARED_CELLS = 256  # so that a shared code is one byte, and the table of two of them stays in cache
_CHUNK_ROWS = 65_536
_DENSE_CELLS = 1_048_576
_CHUNK_CELLS = 98_304

SizeCheck = Callable[[int, int], None]


class Lookup(NamedTuple):
    """Columns whose entries for a row are the column of the sparse `table` at its code, times its `multiplier`."""

    codes: Ints
    table: Any
    multiplier: Floats | None = None

    @property
    def cells(self) -> int:
        return int(self.table.shape[1])

    def scaled(self, values: Floats, rows: slice) -> Floats:
        return values if self.multiplier is None else values * self.multiplier[rows]


class CodedMatrix(DesignMatrix):
    """The `transform`, sparse or not, times the raw columns: a constant, the `numbers`, and each lookup's columns.

    `check_size` refuses a dense matrix of too many columns and rows.
    """

    def __init__(self, numbers: Floats, lookups: Sequence[Lookup], transform: Any, check_size: SizeCheck) -> None:
        self._check_size = check_size
        self._numbers = numbers
        self._lookups = lookups
        self._transform = transform
        self._transposed = transform.T
        self._by_cell = [lookup.table.T for lookup in lookups]
        self._plain = 1 + len(numbers)
        ends = list(accumulate((lookup.table.shape[0] for lookup in lookups), initial=self._plain))
        self._spans = list(map(slice, ends, ends[1:]))
        self.width, self._raw_width = transform.shape
        self.rows = numbers.shape[1]
        self.stored = len(numbers) + len(lookups)

    @classmethod
    def build(cls, numbers: Floats, lookups: Sequence[Lookup], transform: Any, check_size: SizeCheck) -> "CodedMatrix":
        """As the constructor, but letting small lookups share their codes."""
        most = min(_MOST_SHARED_CELLS, math.isqrt(numbers.shape[1]))
        starts = list(accumulate((lookup.table.shape[0] for lookup in lookups), initial=1 + len(numbers)))
        shared: list[Lookup] = []
        places: list[list[int]] = []
        for lookup, start, stop in zip(lookups, starts, starts[1:]):
            for place, other in enumerate(shared):
                if other.multiplier is lookup.multiplier and other.cells * lookup.cells <= most:
                    shared[place] = _side_by_side(other, lookup)
                    places[place] += range(start, stop)
                    break
            else:
                shared.append(lookup)
                places.append(list(range(start, stop)))
        order = [*range(starts[0]), *(column for some in places for column in some)]
        return cls(numbers, shared, transform[:, order], check_size)

    def combine(self, coefficients: Floats, rows: slice = ALL) -> Floats:
        raw = self._transposed @ coefficients.T
        total = raw[1 : self._plain].T @ self._numbers[:, rows]
        total += raw[0, :, None]
        start, stop, _ = rows.indices(self.rows)
        for lookup, by_cell, span in zip(self._lookups, self._by_cell, self._spans):
            table = np.ascontiguousarray((by_cell @ raw[span]).T)
            for piece in pieces(stop - start, _CHUNK_ROWS):
                some = slice(start + piece.start, start + piece.stop)
                total[:, piece] += lookup.scaled(table.take(lookup.codes[some], axis=1, mode="clip"), some)
        return total

    def project(self, values: Floats, rows: slice = ALL) -> Floats:
        raw = [values.sum(axis=1)[None], self._numbers[:, rows] @ values.T]
        for lookup in self._lookups:
            raw.append(lookup.table @ sum_by(lookup.codes[rows], lookup.cells, lookup.scaled(values, rows)).T)
        return np.asarray(self._transform @ np.vstack(raw)).T

    def cross(self, weights: Floats) -> Floats:
        plain = slice(self._plain)
        raw = np.zeros((self._raw_width, self._raw_width))
        for rows in pieces(self.rows, min(_CHUNK_ROWS, max(_CHUNK_CELLS // self._plain, 8192))):
            weighted = self._weighted(weights, rows)
            raw[plain, 0] += weighted.sum(axis=1)
            raw[plain, 1 : self._plain] += weighted @ self._numbers[:, rows].T
            for lookup, span in zip(self._lookups, self._spans):
                raw[span, plain] += (
                    lookup.table @ sum_by(lookup.codes[rows], lookup.cells, lookup.scaled(weighted, rows)).T
                )
        raw[plain, self._plain :] = raw[self._plain :, plain].T
        for first, second in combinations_with_replacement(range(len(self._lookups)), 2):
            block = self._cross_of_lookups(self._lookups[first], self._lookups[second], weights)
            raw[self._spans[first], self._spans[second]] = block
            raw[self._spans[second], self._spans[first]] = block.T
        raw = self._transform @ raw
        return np.asarray(self._transform @ raw.T)

    def by_group(self, codes: Ints, count: int, weights: Floats) -> Floats:
        raw = np.zeros((self._raw_width, count))
        for rows in pieces(self.rows, max(count, _CHUNK_CELLS // self._plain, 8192)):
            raw[: self._plain] += sum_by(codes[rows], count, self._weighted(weights, rows))
        for lookup, span in zip(self._lookups, self._spans):
            for rows in pieces(self.rows, max(_CHUNK_ROWS, lookup.cells * count)):
                shape = lookup.cells, count
                table = tabulate(lookup.codes[rows], codes[rows], shape, lookup.scaled(weights[rows], rows))
                raw[span] += as_array(lookup.table @ table)
        return np.asarray(self._transform @ raw)

    def reach(self, root: Floats) -> float:
        """By the triangle inequality, after each lookup's mean has been moved to the constant."""
        images = np.asarray(self._transposed @ root.T)
        constant = images[0].copy()
        total = 0.0
        for lookup, by_cell, span in zip(self._lookups, self._by_cell, self._spans):
            image = by_cell @ images[span]
            if lookup.multiplier is None:
                mean = np.bincount(lookup.codes, minlength=lookup.cells) @ image / self.rows
                image -= mean
                constant += mean
            total += float(np.abs(lookup.scaled(np.linalg.norm(image, axis=1)[lookup.codes], ALL)).max())
        small = triangular_factor(np.vstack([constant, images[1 : self._plain]]).T)
        rest = (small[:, 1:] @ self._numbers[:, rows] + small[:, :1] for rows in pieces(self.rows, 8192))
        return total + longest_column(rest)

    def dense(self, rows: slice = ALL) -> Floats:
        start, stop, _ = rows.indices(self.rows)
        self._check_size(self.width, stop - start)
        columns = np.empty((self.width, stop - start))
        for piece in pieces(stop - start, max(_DENSE_CELLS // self._raw_width, 1024)):
            some = slice(start + piece.start, start + piece.stop)
            coded = (lookup.scaled(as_array(lookup.table[:, lookup.codes[some]]), some) for lookup in self._lookups)
            raw = np.vstack([np.ones(piece.stop - piece.start), self._numbers[:, some], *coded])
            columns[:, piece] = self._transform @ raw
        return columns

    def select(self, columns: Ints) -> "CodedMatrix":
        transform = self._transform[columns]
        is_used = abs(transform).sum(axis=0) > 0
        is_used[0] = True
        lookups = []
        for lookup, span in zip(self._lookups, self._spans):
            is_used[span] = is_used[span].any()
            lookups += [lookup] * bool(is_used[span].any())
        needed = is_used[1 : self._plain]
        numbers = self._numbers if needed.all() else self._numbers[needed]
        return CodedMatrix(numbers, lookups, transform[:, np.flatnonzero(is_used)], self._check_size)

    def mixed(self, mixing: Floats) -> "CodedMatrix":
        """`mixing` times these columns. Its long directions, in which the tables would cancel, are stored by row."""
        values, axes = np.linalg.eigh(mixing.T @ mixing)
        long = axes[:, values > INFLATION_FOR_FITS]
        images = mixing @ long
        sizes = np.linalg.norm(images, axis=0)
        rest = np.asarray((mixing - images @ long.T) @ self._transform)
        transform = np.hstack([rest[:, : self._plain], images / sizes, rest[:, self._plain :]])
        self._check_size(len(self._numbers) + len(sizes), self.rows)
        numbers = np.empty((len(self._numbers) + len(sizes), self.rows))
        numbers[: len(self._numbers)] = self._numbers
        for rows in pieces(self.rows, max(_DENSE_CELLS // max(len(sizes), 1), 4 * self.width)):
            numbers[len(self._numbers) :, rows] = self.combine((long * sizes).T, rows)
        return CodedMatrix(numbers, self._lookups, transform, self._check_size)

    def _weighted(self, weights: Floats, rows: slice) -> Floats:
        """The constant and the numbers, times the weights."""
        weighted = np.empty((self._plain, rows.stop - rows.start))
        weighted[0] = weights[rows]
        np.multiply(self._numbers[:, rows], weighted[0], out=weighted[1:])
        return weighted

    def _cross_of_lookups(self, first: Lookup, second: Lookup, weights: Floats) -> Floats:
        shape = first.cells, second.cells
        total: Any = None
        for rows in pieces(self.rows, max(_CHUNK_ROWS, 1 if first is second else 2 * shape[0] * shape[1])):
            scaled = first.scaled(second.scaled(weights[rows], rows), rows)
            if first is second:
                table = np.bincount(first.codes[rows], scaled, first.cells)
            else:
                table = tabulate(first.codes[rows], second.codes[rows], shape, scaled)
            total = table if total is None else total + table
        left = first.table * total if first is second else first.table @ total
        return as_array(second.table @ left.T).T


def _side_by_side(first: Lookup, second: Lookup) -> Lookup:
    cells = np.arange(first.cells * second.cells)
    table = sparse.vstack([first.table[:, cells % first.cells], second.table[:, cells // first.cells]], format="csr")
    codes = first.codes.astype(np.uint8) + second.codes.astype(np.uint8) * np.uint8(first.cells % 256)
    return Lookup(codes, sparse.csr_array(table), first.multiplier)
