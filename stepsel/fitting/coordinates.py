"""The parameters that the solvers work on, in which no column's units or mean matter, and the way back to a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.fitting.fit import Fit
from stepsel.formula.coding import Block
from stepsel.linalg.design_matrix import DesignMatrix
from stepsel.linalg.problem import Problem
from stepsel.linalg.solution import Solution
from stepsel.sources.designs import lay_out
from stepsel.tolerances import INFLATION_FOR_FITS


@dataclass(frozen=True, eq=False, repr=False)
class Coordinates:
    """A constant, if the model has one, and those of the blocks' columns that are `kept`, centred and scaled.

    `mixing`, if there is one, then makes ill-conditioned columns orthogonal: its transpose multiplies them.
    A vector of parameters has each predictor's coefficients on these, and then the extras.
    """

    blocks: Sequence[Block]
    centre: Floats
    spread: Floats
    kept: Ints
    has_constant: bool
    mixing: Floats | None = None

    @classmethod
    def of_all(cls, blocks: Sequence[Block], problem: Problem, *, has_constant: bool) -> "Coordinates":
        """Every column, aliased or not. Absorbed factors stand in for the constant."""
        has_constant = has_constant and problem.absorption is None
        spread = problem.spreads
        return cls(blocks, (problem.shift + problem.rest)[:-1], spread, np.arange(len(spread)), has_constant)

    @classmethod
    def of_model(cls, blocks: Sequence[Block], solution: Solution, *, has_constant: bool) -> "Coordinates":
        """Columns of full rank, on which Newton's method loses no more digits than QR would."""
        mixing = solution.inverse if solution.worst_inflation > INFLATION_FOR_FITS else None
        return replace(
            cls.of_all(blocks, solution.problem, has_constant=has_constant), kept=solution.kept, mixing=mixing
        )

    @property
    def width(self) -> int:
        return self.has_constant + len(self.kept)

    def design(self, sample: Sample) -> DesignMatrix:
        """Lay out any rows in these coordinates."""
        return lay_out(
            sample,
            self.blocks,
            self.centre,
            self.spread,
            constant=self.has_constant,
            kept=self.kept,
            mixing=self.mixing,
        )

    def columns_in_data_units(self, values: Floats) -> Floats:
        """Turn something linear in each column of a design without a constant into the same of the centred columns."""
        unmixed = values if self.mixing is None else np.linalg.solve(self.mixing.T, values)
        return unmixed * self.spread[self.kept, None]

    def to_fit(self, parameters: Floats, predictors: int, root: Floats | None = None) -> Fit:
        """Return a fit whose rank and deviance are still to be filled in."""
        count = predictors * self.width
        coefficients = self._in_data_units(parameters[:count].reshape(predictors, self.width, 1))[:, :, 0]
        slopes = np.full((predictors, len(self.centre)), np.nan)
        slopes[:, self.kept] = coefficients[:, int(self.has_constant) :]
        levels = coefficients[:, 0] if self.has_constant else np.zeros(predictors)
        if root is not None:
            by_predictor = self._in_data_units(root[:count].reshape(predictors, self.width, len(root)))
            root = np.vstack([*by_predictor, root[count:]])
        return Fit(levels, slopes, self.centre, self.has_constant, 0, np.nan, root, extras=parameters[count:])

    def from_fit(self, fit: Fit) -> Floats:
        """The parameters of a fit of the same blocks, whatever its centre. Its aliased columns count as zero."""
        slopes = np.nan_to_num(fit.slopes)
        moved = slopes @ (self.centre - fit.centre)
        standard = (slopes * self.spread)[:, self.kept]
        if self.mixing is not None:
            standard = np.linalg.solve(self.mixing, standard.T).T
        if self.has_constant:
            return np.append(np.column_stack([fit.levels + moved, standard]), fit.extras)
        return np.append(standard, fit.extras - fit.extras_per_level * moved[0])

    def _in_data_units(self, coefficients: Floats) -> Floats:
        """Convert along the middle one of three axes."""
        first = int(self.has_constant)
        slopes = coefficients[:, first:] if self.mixing is None else self.mixing @ coefficients[:, first:]
        return np.concatenate([coefficients[:, :first], slopes / self.spread[self.kept, None]], axis=1)
