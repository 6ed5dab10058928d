"""A penalty on groups of parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.search.penalised.penalised_groups import runs


@dataclass(frozen=True, eq=False, repr=False)
class Penalty:
    """At λ, a group b of consecutive parameters costs λ (`lengths` ‖b‖ + `squares` ‖b‖² / 2)."""

    sizes: Ints
    lengths: Floats
    squares: Floats

    @classmethod
    def after(cls, free: int, sizes: Ints, lengths: Floats, squares: Floats) -> "Penalty":
        """Each of the first `free` parameters is a group of its own, which costs nothing."""
        nothing = np.zeros(free)
        return cls(np.append(np.ones(free, int), sizes), np.append(nothing, lengths), np.append(nothing, squares))

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, np.cumsum(self.sizes))

    def entries(self, groups: Ints) -> Ints:
        return runs(self.starts[groups], self.sizes[groups])

    def select(self, groups: Ints) -> "Penalty":
        return Penalty(self.sizes[groups], self.lengths[groups], self.squares[groups])

    def norms(self, points: Floats) -> Floats:
        """The length of each group, along the last axis."""
        if len(self.sizes) == points.shape[-1]:
            return np.abs(points)
        return np.sqrt(np.add.reduceat(points * points, self.starts[:-1], axis=-1))

    def cost(self, point: Floats) -> float:
        norms = self.norms(point)
        return float(norms @ (self.lengths + self.squares / 2 * norms))

    def curvature(self, point: Floats) -> Floats:
        """The second derivatives of `cost`, at a point where no group with a kink is zero."""
        norms = np.maximum(self.norms(point), np.finfo(float).tiny)
        owners = np.repeat(np.arange(len(norms)), self.sizes)
        direction = point / norms[owners]
        across = np.eye(len(point)) - np.outer(direction, direction) * (owners == owners[:, None])
        return across * (self.lengths / norms)[owners] + np.diag(self.squares[owners])

    def minimise(self, hessian: Floats, scores: Floats, point: Floats, lambdas: Floats, tolerances: Floats) -> Floats:
        """Return the minimum of a quadratic plus this penalty at each λ, or at as many as converged.

        `point` and its `scores` move along.
        """
        from stepsel.search.penalised.descent import descend

        points = np.empty((len(lambdas), len(point)))
        groups = self.starts, self.lengths, self.squares
        return points[: descend(hessian, scores, point, *groups, lambdas, tolerances, points, *self._work_space)]

    @cached_property
    def _work_space(self) -> tuple[Floats, Floats, Ints]:
        size = int(self.starts[-1])
        return np.empty((5, size)), np.empty((size, size)), np.empty(size, int)
