"""The record of one fit: its coefficients and their covariance, and nothing of how they were found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.sample import Sample
from stepsel.fitting.absorption import Effects
from stepsel.formula.coding import Block
from stepsel.linalg.design_matrix import DesignMatrix
from stepsel.linalg.tabulation import pieces
from stepsel.sources.designs import groups_of, lay_out_in_pieces

_WHITENED_CELLS = 1_048_576


class State(Enum):
    """How a fit ended. The values are the keys of `Space.notes` and of `Family.troubles`."""

    CONVERGED = "converged"
    SEPARATED = "separated"  # the likelihood has its supremum at infinite coefficients
    AT_EDGE = "at edge"  # it has it on the edge of a predictor's or an extra's range
    UNCONVERGED = "unconverged"


@dataclass(frozen=True, eq=False)
class Fit:
    """Each predictor is its `level` plus its `slopes` times the columns less their `centre`, which keeps its digits.

    `slopes` has a row for each predictor, with NaN where a column is aliased. Unless the model `has_intercept`, the
    levels are not parameters. `extras` go with the centred predictors, as a `Likelihood` takes them.
    `root` times its transpose is the covariance, at a dispersion of 1, of the parameters in this form: each
    predictor's level and slopes, without the aliased ones, and then the extras. A penalised fit has none.
    The `effects` of absorbed factors count in the rank, and are not among the parameters.
    """

    levels: Floats
    slopes: Floats
    centre: Floats
    has_intercept: bool
    rank: int
    deviance: float
    root: Floats | None = None
    dispersion: float = 1.0
    extras: Floats = field(default_factory=lambda: np.empty(0))
    extras_per_level: Floats = field(default_factory=lambda: np.empty(0))
    state: State = State.CONVERGED
    iterations: int = 0
    effects: Effects | None = None

    def with_changes(self, **changes: Any) -> "Fit":
        """A plain fit with these fields changed, whatever else a subclass holds."""
        kept = {one.name: getattr(self, one.name) for one in fields(Fit) if one.name not in changes}
        return Fit(**kept, **changes)

    def guess_for(self, picks: Ints) -> "Fit":
        """A start for the fit of a neighbouring model, which has these of the columns, with -1 for each new one.

        The other parameters make up for those that leave, as far as the quadratic approximation says.
        """
        first = int(self.has_intercept)
        is_free = np.append(np.ones(first, bool), self.is_kept)
        is_leaving = is_free & ~np.isin(np.arange(len(is_free)) - first, np.append(picks[picks >= 0], -1))
        values = np.column_stack([self.levels, self.slopes])[:, 1 - first :]
        extras = self.extras
        if is_leaving.any() and self.root is not None:
            rows = self.root[np.flatnonzero(np.tile(is_leaving[is_free], len(values)))]
            sizes = np.hypot.reduce(rows, axis=1)
            change = self.root @ np.linalg.lstsq(rows / sizes[:, None], values[:, is_leaving].ravel() / sizes, None)[0]
            count = len(change) - len(extras)
            values[:, is_free] -= change[:count].reshape(len(values), -1)
            extras = extras - change[count:]
        return Fit(
            levels=values[:, 0] if first else self.levels,
            slopes=np.column_stack([values[:, first:], np.zeros(len(values))])[:, picks],
            centre=np.append(self.centre, 0)[picks],
            has_intercept=self.has_intercept,
            rank=0,
            deviance=np.nan,
            extras=extras,
            extras_per_level=self.extras_per_level,
        )

    @cached_property
    def is_kept(self) -> Mask:
        """Marks the columns that are not aliased."""
        return ~np.isnan(self.slopes[0])

    @cached_property
    def params(self) -> Floats:
        """In the data's units: each predictor's intercept and slopes, and then the extras. NaN where aliased."""
        at_centre = self.slopes[:, self.is_kept] @ self.centre[self.is_kept]
        columns = np.column_stack([self.levels - at_centre, self.slopes]) if self.has_intercept else self.slopes
        return np.append(columns, self.extras + self.extras_per_level * at_centre[0])

    @property
    def root_and_diagonal(self) -> tuple[Floats, Floats | None]:
        """A root that may have few columns, and what it leaves out of the variances of some dummies' slopes."""
        assert self.root is not None
        return self.root, None

    @cached_property
    def covariance_root(self) -> Floats:
        """As `root`, for the `params` that are not NaN."""
        assert self.root is not None
        return self._uncentred(self.root)

    def _uncentred(self, centred: Floats) -> Floats:
        root = centred.copy()
        first = int(self.has_intercept)
        size = first + int(self.is_kept.sum())
        for start in range(0, len(self.levels) * size, max(size, 1)):
            at_centre = self.centre[self.is_kept] @ centred[start + first : start + size]
            root[start : start + first] -= at_centre
            if start == 0 and len(self.extras):
                root[-len(self.extras) :] += np.outer(self.extras_per_level, at_centre)
        return root

    @property
    def unit_errors(self) -> Floats:
        """The standard errors of `params` at a dispersion of 1."""
        errors = self.params.copy()
        root, diagonal = self.root_and_diagonal
        lengths = np.hypot.reduce(self._uncentred(root), axis=1, initial=0.0)
        errors[~np.isnan(errors)] = lengths if diagonal is None else np.hypot(lengths, np.sqrt(diagonal))
        return errors

    def predictors(self, matrix: Floats) -> Floats:
        """The linear predictors, without any offset, a row for each, of the rows whose columns are in `matrix`."""
        centred = matrix[self.is_kept] - self.centre[self.is_kept, None]
        return self.levels[:, None] + self.slopes[:, self.is_kept] @ centred

    def predictors_on(self, sample: Sample, blocks: Sequence[Block]) -> Floats:
        """As `predictors`, for any rows, in little memory."""
        return self.levels[:, None] + self._about_levels(sample, blocks)

    def residuals(self, sample: Sample, blocks: Sequence[Block]) -> Floats:
        """The response less the offset and the first predictor."""
        return (sample.target - self.levels[0]) - self._about_levels(sample, blocks)[0]

    def unit_variances_on(self, sample: Sample, blocks: Sequence[Block]) -> Floats:
        """The variances of the first predictor at any rows, at a dispersion of 1, in little memory."""
        root, diagonal = self.root_and_diagonal
        first = int(self.has_intercept)
        own = slice(first, first + int(self.is_kept.sum()))
        groups = groups_of(sample)
        variances = np.zeros(len(sample))
        between = None
        if self.effects is not None and groups is not None:
            variances += self.effects.solver.variances(groups)
            between = root[own].T @ self.effects.loadings
        for design, rows in self.designs(sample, blocks):
            if diagonal is not None:
                variances[rows] += design.combine(diagonal[None, own])[0] + diagonal[own] @ self.centre[self.is_kept]
            for some in pieces(design.rows, max(_WHITENED_CELLS // max(root.shape[1], 1), 1024)):
                here = slice(rows.start + some.start, rows.start + some.stop)
                whitened = design.combine(root[own].T, some) + root[:first].sum(axis=0)[:, None]
                if between is not None and groups is not None:
                    whitened -= groups.spread(between, here)
                variances[here] += np.einsum("ij,ij->j", whitened, whitened)
        return variances

    def designs(self, sample: Sample, blocks: Sequence[Block]) -> Iterator[tuple[DesignMatrix, slice]]:
        """The centred columns that are not aliased, some rows at a time."""
        if self.effects is None:
            sample.require_no_absorbed()
        return lay_out_in_pieces(sample, blocks, self.centre, np.flatnonzero(self.is_kept))

    def _about_levels(self, sample: Sample, blocks: Sequence[Block]) -> Floats:
        predictors = np.empty((len(self.levels), len(sample)))
        for design, rows in self.designs(sample, blocks):
            predictors[:, rows] = design.combine(self.slopes[:, self.is_kept])
        if self.effects is not None and (groups := groups_of(sample)) is not None:
            predictors += groups.spread(self.effects.values[None])
        return predictors


def predictors_of(sample: Sample, blocks: Sequence[Block], fit: Fit) -> Floats:
    """A fit's linear predictors on some rows, the offset included."""
    return sample.with_offset(fit.predictors_on(sample, blocks))
