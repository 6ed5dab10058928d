"""The groups of columns that are penalised together, and the orthonormal axes on which they are solved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.formula.scope import Scope
from stepsel.linalg.problem import Problem
from stepsel.tolerances import ALIASING


def runs(firsts: Ints, sizes: Ints) -> Ints:
    """Join ranges of whole numbers.

    >>> runs(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    return np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    """Group 0 has the columns of the `forced` terms, and may be empty. Each other group stands for one of `terms`.

    Such a group has a copy of the columns of the term's margins and then the term's own, so that an interaction cannot
    enter without its margins (the latent group lasso of Jacob, Obozinski and Vert 2009). `columns` lists them all.
    """

    scope: Scope
    forced: Mask
    terms: Ints
    sizes: Ints
    columns: Ints
    is_own: Mask
    owners: Ints  # the term of each of the model's columns

    @classmethod
    def of(cls, scope: Scope, widths: Ints) -> "Groups":
        forced = scope.required()
        terms = np.flatnonzero(~forced & (widths > 0))
        number = np.full(len(widths), -1)
        number[forced] = 0
        number[terms] = 1 + np.arange(len(terms))
        inner, outer = scope.margins
        inner, outer = inner[number[outer] > 0], outer[number[outer] > 0]
        own = np.flatnonzero(number >= 0)
        members = np.append(inner, own)
        groups = number[np.append(outer, own)]
        order = np.lexsort((members, scope.degrees[members], groups))
        is_own = np.repeat(order >= len(inner), widths[members[order]])
        columns = runs((np.cumsum(widths) - widths)[members[order]], widths[members[order]])
        sizes = np.bincount(groups, widths[members], minlength=len(terms) + 1).astype(int)
        return cls(scope, forced, terms, sizes, columns, is_own, np.repeat(np.arange(len(widths)), widths))

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, np.cumsum(self.sizes))

    @cached_property
    def are_plain_columns(self) -> bool:
        return self.sizes.max() <= 1 and np.array_equal(self.columns, np.arange(len(self.owners)))

    @cached_property
    def triangles(self) -> tuple[Ints, Ints]:
        """The column indices and row pointers of a sparse matrix that has a lower triangle for each group."""
        firsts = np.repeat(self.starts[:-1], self.sizes)
        counts = np.arange(len(firsts)) - firsts + 1
        return self.columns[runs(firsts, counts)].astype(np.int32), np.append(0, np.cumsum(counts)).astype(np.int32)

    def terms_with(self, is_active: Mask) -> Mask:
        """Mark the scope's terms that are in each model, given which of the penalised groups are."""
        included = np.tile(self.forced, (len(is_active), 1))
        included[:, self.terms] = is_active
        inner, outer = self.scope.margins
        model, pair = np.nonzero(included[:, outer])
        included[model, inner[pair]] = True
        return included


@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """Orthonormal axes for each group in turn, as `vectors` in a problem's coordinates. An aliased column's is zero.

    `recipes` is the matrix that makes them from the problem's columns, and `ranks` is by penalised group.
    """

    vectors: Floats
    recipes: Any
    free: int
    sizes: Ints
    ranks: Ints

    @classmethod
    def of(cls, problem: Problem, groups: Groups) -> "Axes":
        from scipy.sparse import csr_array

        from stepsel.search.penalised.descent import orthonormalise

        indices, pointers = groups.triangles
        if groups.are_plain_columns:
            vectors = problem.vectors[:-1]  # of unit length already, and a wide problem is not worth copying
            weights = np.einsum("ij,ij->i", vectors, vectors).round()
        else:
            vectors = problem.vectors[groups.columns]
            weights = np.zeros(len(indices))
            orthonormalise(vectors, problem.floors[groups.columns], groups.starts, weights)
        recipes = csr_array((weights, indices, pointers), shape=(len(vectors), len(groups.owners)))
        kept = np.append(0, np.cumsum(weights[pointers[1:] - 1] != 0))
        return cls(vectors, recipes, int(groups.sizes[0]), groups.sizes[1:], np.diff(kept[groups.starts[1:]]))

    def without_copies(self, groups: Groups) -> "Axes":
        """Keep of each group only what its term adds to its margins."""
        (own,) = groups.is_own.nonzero()
        firsts = np.searchsorted(own, groups.starts[1:])
        kept = np.append(0, np.cumsum(self.vectors[own].any(axis=1)))
        return Axes(self.vectors[own], self.recipes[own], self.free, np.diff(firsts), np.diff(kept[firsts]))

    def principal(self) -> tuple["Axes", Floats]:
        """Turn the penalised axes into principal components, which ridge regression shrinks one by one.

        There are no more of those than rows. The matrix that is returned with them makes them from the old axes.
        """
        weights = np.repeat(np.maximum(self.ranks, 1), self.sizes) ** -0.25
        left, values, right = np.linalg.svd(self.vectors[self.free :] * weights[:, None], full_matrices=False)
        count = int(np.sum(values > ALIASING))
        turn = left[:, :count].T * weights
        vectors = np.vstack([self.vectors[: self.free], right[:count] * values[:count, None]])
        recipes = np.vstack([self.recipes[: self.free].toarray(), turn @ self.recipes[self.free :]])
        return Axes(vectors, recipes, self.free, np.ones(count, int), np.ones(count, int)), turn
