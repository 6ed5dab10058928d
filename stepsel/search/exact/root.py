"""The largest model of a branch and bound, in the coordinates that give the tightest bounds."""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.linalg.solution import invert_triangle
from stepsel.tolerances import EPS

# Coordinate descent is slow where curvatures are small, and then pays only in a large tree. From trials, the least
# product of the median curvature and the squared number of terms:
_WORTH_RELAXING = 33


class Root(NamedTuple):
    """Term t has the columns from `starts[t]` up to `starts[t + 1]`, and they are orthonormal."""

    gram: Floats
    dual: Floats  # by column, the direction that the span loses with it
    effects: Floats  # the response, in the same coordinates
    inverse: Floats
    slopes: Floats
    curvatures: Floats  # by term: a diagonal that can be taken from `gram` and leave it positive semidefinite
    curvature: float  # their median
    rss: float
    size: int
    starts: Ints
    widest: int
    contains: Mask
    has_margins: bool
    is_relaxed: bool
    doubt: float  # the most that rounding can add to a cost priced from `inverse`, as a share of it

    @classmethod
    def of(cls, triangle: Floats, effects: Floats, rss: float, size: int, widths: Ints, contains: Mask) -> "Root":
        """Take the free columns' part of a QR factorisation, in which every term follows its margins."""
        starts = np.append(0, np.cumsum(widths))
        owners = np.repeat(np.arange(len(widths)), widths)
        basis = triangle / np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
        # A term comes whole and with its margins, so it may be rotated, and cleared of them, without changing a model.
        for term in np.flatnonzero((widths > 1) | (contains.any(axis=1) & (widths > 0))):
            chosen = contains[term, owners] | (owners == term)
            basis[:, owners == term] = np.linalg.qr(triangle[:, chosen])[0][:, -widths[term] :]
        dual = invert_triangle(np.triu(basis))
        inverse = dual @ dual.T
        # Rounding must never make a variance too small, for that would overstate the cost of a drop.
        inverse[np.diag_indices(len(dual))] *= 1 + 4 * len(dual) * EPS
        spreads = np.append(np.diagonal(inverse), 1)[starts[:-1]]
        for term in np.flatnonzero(widths > 1):
            own = slice(starts[term], starts[term + 1])
            spreads[term] = np.linalg.eigvalsh(inverse[own, own])[-1]
        scales = np.sqrt(spreads[owners])
        curvatures = 0.999 / spreads / np.linalg.eigvalsh(inverse / scales / scales[:, None])[-1]
        curvature = float(np.sort(curvatures)[len(widths) // 2])
        # An entry of a node's inverse is off by a few roundings of the largest for each column, and no eigenvalue is
        # below one over the number of columns.
        doubt = 4 * len(dual) ** 3 * EPS * float(np.diagonal(inverse).max())
        return cls(
            gram=basis.T @ basis,
            inverse=inverse,
            dual=dual,
            effects=np.ascontiguousarray(effects),
            slopes=dual @ effects,
            curvatures=curvatures,
            curvature=curvature,
            rss=rss,
            size=size,
            starts=starts,
            widest=int(widths.max()),
            contains=contains,
            has_margins=bool(contains.any()),
            is_relaxed=curvature * len(widths) ** 2 > _WORTH_RELAXING,
            doubt=doubt,
        )
