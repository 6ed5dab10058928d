"""A least-squares problem in standard form: columns centred (if there is an intercept) and of unit length."""

from dataclasses import dataclass, replace

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.linalg.reduction import Absorption, Reduction
from stepsel.tolerances import ALIASING, PERFECT, ROUNDING


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Each array has an entry for each column, and a last one for the response.

    A column's mean is `shift + rest`, kept apart for accuracy. `floors` are the lengths below which what remains of a
    column is rounding error. With an `absorption`, the vectors and their scale are what its groups leave.
    """

    vectors: Floats
    shift: Floats
    rest: Floats
    scale: Floats
    floors: Floats
    total_weight: float
    intercept: bool
    is_from_squares: bool
    absorption: Absorption | None = None

    @classmethod
    def standardize(cls, reduction: Reduction, *, intercept: bool) -> "Problem":
        """Takes over the reduction's memory."""
        constant = reduction.factor[0]
        vectors = reduction.factor[1:]
        shift = reduction.shift[1:]
        total_weight = float(constant @ constant)
        rest = vectors @ constant / total_weight if intercept else -shift
        if intercept and not constant[1:].any() and len(constant) > 1:
            vectors = vectors[:, 1:]  # in a triangular factor, the first coordinate is all there is to the means
        else:
            _subtract_outer(vectors, rest, constant)
        scale = _lengths(vectors)
        noise = ROUNDING * np.sqrt(total_weight) * np.abs(shift)
        if (absorption := reduction.absorption) is not None:
            noise = np.maximum(noise, absorption.lengths * np.append(np.full(len(scale) - 1, ALIASING), PERFECT))
        is_constant = scale <= noise
        if is_constant.any():
            vectors[is_constant] = 0
            scale[is_constant] = 1
            noise[is_constant] = 0
        vectors /= scale[:, None]
        floors = np.maximum(noise / scale, ALIASING)
        floors[-1] = max(noise[-1] / scale[-1], PERFECT)
        return cls(
            np.ascontiguousarray(vectors),
            shift,
            rest,
            scale,
            floors,
            total_weight,
            intercept,
            reduction.is_from_squares,
            absorption,
        )

    @property
    def base_rank(self) -> int:
        """The rank without any column."""
        return int(self.intercept) if self.absorption is None else self.absorption.solver.groups.rank

    @property
    def response(self) -> Floats:
        return self.vectors[-1]

    @property
    def spreads(self) -> Floats:
        """Each column's root mean square, which is its standard deviation if there is a constant."""
        return self.scale[:-1] / np.sqrt(self.total_weight)

    @property
    def unit(self) -> float:
        """What turns a sum of squares in standard form into one in the response's units."""
        return float(self.scale[-1]) ** 2

    @property
    def total(self) -> float:
        """The total sum of squares."""
        if self.absorption is not None:
            return float(self.absorption.lengths[-1]) ** 2
        return self.unit if self.response.any() else 0.0

    @property
    def perfect(self) -> float:
        """The residual sum of squares, in standard form, at which a fit is perfect."""
        return float(self.floors[-1]) ** 2

    def select(self, columns: Ints) -> "Problem":
        pick = np.append(columns, -1)
        absorption = self.absorption
        return replace(
            self,
            absorption=absorption
            and Absorption(absorption.solver, absorption.loadings[pick], absorption.lengths[pick]),
            vectors=self.vectors[pick],
            shift=self.shift[pick],
            rest=self.rest[pick],
            scale=self.scale[pick],
            floors=self.floors[pick],
        )

    def express(self, other: Reduction) -> Floats:
        """Return other rows' columns and response, centred and scaled as these are."""
        moved = (other.shift[1:] - self.shift) - self.rest
        expressed = other.factor[1:] / self.scale[:, None]
        _subtract_outer(expressed, -moved / self.scale, other.factor[0])
        return expressed


def _subtract_outer(matrix: Floats, left: Floats, right: Floats) -> None:
    # In pieces, so that a wide problem needs no second copy of itself.
    step = max(1, 32_768 // len(right))
    for start in range(0, len(matrix), step):
        matrix[start : start + step] -= left[start : start + step, None] * right


def _lengths(vectors: Floats) -> Floats:
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    extreme = ~((lengths > 1e-140) & (lengths < 1e140))
    if extreme.any():
        lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=1, initial=0.0)
    return lengths
