"""Least squares on the dummies of some factors, without forming them.

The factor with the most levels is eliminated by group means. What that leaves of the others is factorised if it is
small, and otherwise solved by conjugate gradients.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.errors import DataError, FitError
from stepsel.linalg.design_matrix import ALL, DesignMatrix
from stepsel.linalg.tabulation import as_array, pieces, sum_by, tabulate
from stepsel.tolerances import FREE_DIRECTION, LEVEL_ALIASING, LEVEL_RESIDUAL, UNDERFLOW

MOST_FACTORISED = 2000  # levels, beside those of the largest factor
_CHUNK_CELLS = 1_048_576


class Groups:
    """Some factors on the same rows. A vector of effects has the levels of each in turn, as in `spans`."""

    def __init__(self, codes: Sequence[Ints], counts: Sequence[int]) -> None:
        self.codes = [some.astype(np.intp, copy=False) for some in codes]
        self.counts = list(counts)
        ends = list(accumulate(counts, initial=0))
        self.spans = list(map(slice, ends, ends[1:]))
        self.size = ends[-1]
        self.rows = len(codes[0])

    def sums(self, values: Floats, rows: slice = ALL) -> Floats:
        """D' v for each row v of `values`, where D has the dummies."""
        return np.hstack([sum_by(codes[rows], count, values) for codes, count in zip(self.codes, self.counts)])

    def sums_of(self, design: DesignMatrix, weights: Floats) -> Floats:
        """X' W D."""
        return np.hstack([design.by_group(codes, count, weights) for codes, count in zip(self.codes, self.counts)])

    def spread(self, effects: Floats, rows: slice = ALL) -> Floats:
        """D a for each row a of `effects`."""
        parts = (effects[:, span].take(codes[rows], axis=1, mode="clip") for codes, span in zip(self.codes, self.spans))
        total = next(parts)
        for part in parts:
            total += part
        return total

    @cached_property
    def rank(self) -> int:
        """The rank of the dummies, which span the constant."""
        return self.unweighted.rank

    @cached_property
    def free_direction(self) -> Floats:
        """Effects that vanish on these rows. On any row whose sum of effects the data do not settle, they do not."""
        return self.unweighted.free_directions(1)[0]

    @cached_property
    def unweighted(self) -> "GroupSolver":
        return GroupSolver(self, np.ones(self.rows))


class GroupSolver:
    """Solves D' W D a = s. Where the factors overlap there are many solutions, all with the same sums on the rows."""

    def __init__(self, groups: Groups, weights: Floats) -> None:
        self.groups = groups
        self.totals = groups.sums(weights[None])[0]
        self._weights = weights
        self._largest = int(np.argmax(groups.counts))
        self._others = [place for place in range(len(groups.counts)) if place != self._largest]
        self._main = groups.spans[self._largest]
        self._rest = np.delete(np.arange(groups.size), self._main)
        self._inverses = np.divide(1, self.totals, out=np.zeros(groups.size), where=self.totals > UNDERFLOW)
        self._is_small = len(self._rest) <= MOST_FACTORISED

    def solve(self, sums: Floats, squares: Floats | float = 0.0, residual: float = LEVEL_RESIDUAL) -> Floats:
        """The effects for each row of `sums`.

        An iteration stops at the share `residual` of them, or at the rounding of values that had these `squares`.
        """
        effects = sums * self._inverses
        if self._others:
            left = sums[:, self._rest].T - self._links.T @ effects[:, self._main].T
            if self._is_small:
                rest = self._root @ (self._root.T @ left)
            else:
                rest = self._iterate(
                    left, np.maximum(residual**2 * sums**2 @ self._inverses, LEVEL_RESIDUAL**2 * squares)
                )
            effects[:, self._rest] = rest.T
            effects[:, self._main] -= (self._means @ rest).T
        return effects

    def variances(self, groups: Groups) -> Floats:
        """The variance of the sum of the effects, on these or any other rows, at a dispersion of 1."""
        main = groups.codes[self._largest]
        variances = self._inverses[self._main][main]
        if not self._is_small:
            raise DataError(
                f"Leverages and intervals allow {MOST_FACTORISED:,} absorbed levels beside the largest factor's; "
                f"there are {len(self._rest):,}."
            )
        if self._others:
            starts = list(accumulate((groups.counts[place] for place in self._others), initial=0))
            for rows in pieces(groups.rows, _CHUNK_CELLS // len(self._rest)):
                whitened = -(self._means[main[rows]] @ self._root)
                for place, start in zip(self._others, starts):
                    whitened += self._root[start + groups.codes[place][rows]]
                variances[rows] += np.einsum("ij,ij->i", whitened, whitened)
        return variances

    @property
    def rank(self) -> int:
        is_used = self.totals > 0
        if self._is_small:
            return int(is_used[self._main].sum()) + (self._root.shape[1] if self._others else 0)
        return int(is_used.sum()) - self._overlap(is_used)

    def free_directions(self, count: int, among: Any = True) -> Floats:
        """Random solutions of D a = 0."""
        draws = np.random.default_rng(0).standard_normal((count, self.groups.size)) * among
        sums = [self.groups.sums(self.groups.spread(draw[None]) * self._weights) for draw in draws]
        return draws - self.solve(np.vstack(sums))

    def _overlap(self, is_used: Any) -> int:
        """Count the dependencies. Two factors have one for each connected set of levels; more can have others."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        is_left = is_used.copy()
        for place in self._others:
            links = sparse.csr_array(self._table(self._largest, place))
            labels = connected_components(sparse.bmat([[None, links], [links.T, None]]), directed=False)[1]
            is_left[self.groups.spans[place]][np.unique(labels[links.shape[0] :], return_index=True)[1]] = False
        known = int(is_used.sum() - is_left.sum())
        if len(self._others) == 1 or not is_left[self._rest].any():
            return known
        # Without one level of each connected set, the dependencies that remain span the random free directions.
        pinned = GroupSolver(self.groups, self._weights)
        pinned._inverses = self._inverses * is_left
        count = 2
        while (found := np.linalg.matrix_rank(pinned.free_directions(count, is_left), tol=FREE_DIRECTION)) == count:
            count *= 4
        return known + int(found)

    def _table(self, first: int, second: int) -> Any:
        codes = self.groups.codes
        counts = self.groups.counts
        return tabulate(codes[first], codes[second], (counts[first], counts[second]), self._weights)

    @cached_property
    def _links(self) -> Any:
        """The weight that each level of the largest factor shares with each other level."""
        return _join([[self._table(self._largest, place) for place in self._others]])

    @cached_property
    def _means(self) -> Any:
        means = self._links * self._inverses[self._main, None]
        return means if isinstance(means, np.ndarray) else means.tocsr()

    @cached_property
    def _among_rest(self) -> Any:
        return _join([[self._table(first, second) for second in self._others] for first in self._others])

    @cached_property
    def _root(self) -> Floats:
        """Times its transpose, it inverts what remains of the other factors, without their aliased levels."""
        from scipy.linalg.lapack import dpstrf, dtrtri

        scale = np.sqrt(self._inverses[self._rest])
        remaining = (as_array(self._among_rest) - as_array(self._links.T @ self._means)) * scale * scale[:, None]
        if not np.diagonal(remaining).max() > LEVEL_ALIASING:  # LAPACK takes its first pivot whatever the tolerance
            return np.zeros((len(scale), 0))
        factor, order, rank, _ = dpstrf(remaining, tol=LEVEL_ALIASING)
        root = np.zeros((len(scale), rank))
        root[order[:rank] - 1] = np.triu(dtrtri(factor[:rank, :rank])[0])
        return root * scale[:, None]

    def _iterate(self, left: Floats, limits: Floats) -> Floats:
        """Conjugate gradients, for all columns of `left` together. Each stops by its own residual."""
        inverses = self._inverses[self._rest, None]
        solution = np.zeros(left.shape)
        active = np.arange(left.shape[1])
        residual = np.array(left, order="C")
        direction = np.zeros(left.shape)
        previous = np.ones(len(active))
        for _ in range(1000 + 10 * len(left)):
            scaled = residual * inverses
            size = np.einsum("ij,ij->j", residual, scaled)
            direction = scaled + direction * (size / previous)
            image = self._among_rest @ direction - self._links.T @ (self._means @ direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            goes_on = (size > limits[active]) & (curvature > 0)
            if not goes_on.all():
                active = active[goes_on]
                size = size[goes_on]
                curvature = curvature[goes_on]
                residual = residual[:, goes_on]
                direction = direction[:, goes_on]
                image = image[:, goes_on]
            if not len(active):
                return solution
            solution[:, active] += direction * (size / curvature)
            residual -= image * (size / curvature)
            previous = size
        raise FitError("The absorbed factors are too weakly connected to be told apart. Absorb fewer of them.")


def _join(blocks: list[list[Any]]) -> Any:
    if all(isinstance(block, np.ndarray) for row in blocks for block in row):
        return np.block(blocks)
    from scipy import sparse

    return sparse.csr_array(sparse.bmat([[sparse.coo_array(block) for block in row] for row in blocks]))


class PartialledMatrix(DesignMatrix):
    """A design less its weighted fit on some groups' dummies. `loadings` has each column's effects."""

    def __init__(self, design: DesignMatrix, groups: Groups, loadings: Floats) -> None:
        self.design = design
        self.groups = groups
        self.loadings = loadings
        self.width = design.width
        self.rows = design.rows
        self.stored = design.stored

    def project(self, values: Floats, rows: slice = ALL) -> Floats:
        return self.design.project(values, rows) - self.groups.sums(values, rows) @ self.loadings.T

    def by_group(self, codes: Ints, count: int, weights: Floats) -> Floats:
        sums = self.design.by_group(codes, count, weights)
        for own, size, span in zip(self.groups.codes, self.groups.counts, self.groups.spans):
            sums -= self.loadings[:, span] @ tabulate(own, codes, (size, count), weights)
        return sums

    def dense(self, rows: slice = ALL) -> Floats:
        return self.design.dense(rows) - self.groups.spread(self.loadings, rows)
