"""A deviance as a function of the parameters: a likelihood joined to a design."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.fitting.barrier import Barrier
from stepsel.fitting.likelihood import Likelihood
from stepsel.linalg.design_matrix import ALL, DesignMatrix
from stepsel.linalg.tabulation import pieces

_CELLS = 32_768  # models x rows handled at a time, to stay in cache
_DESIGN_CELLS = 1_048_576  # columns x rows, so that both products with a chunk read it from memory once


class Surface(Protocol):
    """What Newton's method works on. A batch of parameters has a row for each model.

    Of its `likelihood` it reads only the attributes, which are the same for any part of the rows.
    """

    @property
    def likelihood(self) -> Likelihood: ...

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The deviances of a batch, and its scores: the gradients of the log likelihood."""

    def information(self, parameters: Floats) -> Floats:
        """One model's observed information."""

    def with_barrier(self, strength: float, parameters: Floats) -> "Surface":
        """The same with a `Barrier` at the likelihood's limits, which fades at the distance of these parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    """A surface at the parameters `origin + u @ axes`, as a function of u."""

    whole: Surface
    origin: Floats
    axes: Floats

    @property
    def likelihood(self) -> Likelihood:
        return self.whole.likelihood

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        deviances, scores = self.whole.evaluate(self.lift(parameters))
        return deviances, scores @ self.axes.T

    def information(self, parameters: Floats) -> Floats:
        whole = self.whole.information(self.lift(parameters))
        return self.axes @ whole @ self.axes.T if np.isfinite(whole).all() else whole  # NaN must show without axes too

    def with_barrier(self, strength: float, parameters: Floats) -> "Plane":
        return replace(self, whole=self.whole.with_barrier(strength, self.lift(parameters)))

    def lift(self, parameters: Floats) -> Floats:
        return self.origin + parameters @ self.axes


class Objective(Surface, Protocol):
    """A surface whose parameters are the coefficients of a design's columns, laid out as in `Coordinates`."""

    @property
    def rows(self) -> int: ...

    def starts(self) -> Iterator[Floats]:
        """Parameters to start from, the cheapest first. Some may be out of range."""

    def reported_information(self, parameters: Floats) -> Floats | None: ...

    def informations(self, parameters: Floats) -> Floats:
        """For each model of a batch, the reported information if it has a finite one, and otherwise the observed."""

    def least_curvature(self, parameters: Floats, reference: Floats) -> Floats:
        """For each model of a batch, a share of the reference model's curvature that it has on every row."""

    def reach(self, covariance: Floats) -> float:
        """The most that any predictor moves under a step of length 1 in the metric of this covariance's inverse."""

    def inside_limits(self, combination: Floats | None = None, value: float = 0) -> Floats:
        """The coefficients that keep every predictor furthest inside its limits, with this combination at `value`."""

    def select(self, columns: Ints) -> "Objective":
        """The same on some of the design's columns."""


class RowObjective:
    """An objective of rows in memory."""

    def __init__(self, likelihood: Likelihood, design: DesignMatrix, offset: Floats | None, has_constant: bool) -> None:
        self.likelihood = likelihood
        self.design = design
        self._partialled = design  # the columns behind the derivatives, which differ where factors are absorbed
        self.rows = design.rows
        self._offset = offset
        self._has_constant = has_constant
        self._count = likelihood.predictors * design.width

    def starts(self) -> Iterator[Floats]:
        levels, extras = self.likelihood.start()
        if self._has_constant:
            yield np.append(np.outer(levels, np.eye(1, self.design.width)), extras)
        else:
            ones = np.ones(self.rows)
            yield np.append(self._regress(np.outer(levels, ones), ones), extras)
        offset = 0 if self._offset is None else self._offset
        for predictor, weights in self.likelihood.rough_predictors():
            yield np.append(self._regress((predictor - offset)[None], weights), extras)
        if self.design.width and self.likelihood.has_limits:
            yield np.append(self.inside_limits(), extras)

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        deviances = np.zeros(len(parameters))
        scores = np.zeros(parameters.shape)
        with np.errstate(all="ignore"):
            for models, rows in self._chunks(len(parameters)):
                some = parameters[models]
                found = self.likelihood.evaluate(self.predictors(some, rows), some[:, self._count :], rows)
                deviances[models] += found.deviance
                by_predictor = self._partialled.project(found.scores.reshape(-1, found.scores.shape[-1]), rows)
                scores[models, : self._count] += by_predictor.reshape(len(some), self._count)
                if found.extra_scores is not None:
                    scores[models, self._count :] += found.extra_scores
            deviances[~np.isfinite(deviances + scores.sum(axis=1))] = np.inf
        return deviances, scores

    def information(self, parameters: Floats) -> Floats:
        with np.errstate(all="ignore"):
            predictors = self.predictors(parameters[None])[0]
            return self.likelihood.information(self._partialled, predictors, parameters[self._count :])

    def reported_information(self, parameters: Floats) -> Floats | None:
        with np.errstate(all="ignore"):
            predictors = self.predictors(parameters[None])[0]
            return self.likelihood.reported_information(self._partialled, predictors, parameters[self._count :])

    def informations(self, parameters: Floats) -> Floats:
        found = []
        for model in parameters:
            reported = self.reported_information(model)
            found.append(self.information(model) if reported is None or not np.isfinite(reported).all() else reported)
        return np.array(found)

    def least_curvature(self, parameters: Floats, reference: Floats) -> Floats:
        if not self.likelihood.is_by_row:
            moved = np.abs(self.predictors(parameters) - self.predictors(reference[None])).max(axis=(1, 2))
            return np.exp(-self.likelihood.curvature_rate * moved)
        least = np.full(len(parameters), np.inf)
        with np.errstate(all="ignore"):
            for models, rows in self._chunks(len(parameters)):
                some = np.vstack([parameters[models], reference])
                curvatures = self.likelihood.curvatures(self.predictors(some, rows), some[:, self._count :], rows)
                own, theirs = curvatures[:-1], curvatures[-1]
                ratios = np.where(theirs > 0, own / theirs, np.where(own < theirs, 0, 1))
                least[models] = np.minimum(least[models], ratios.min(axis=(1, 2)))
        return least

    def reach(self, covariance: Floats) -> float:
        width = self.design.width
        starts = range(0, self._count, max(width, 1))
        roots = (np.linalg.cholesky(covariance[start : start + width, start : start + width]) for start in starts)
        return max((self.design.reach(root.T) for root in roots), default=0.0)

    def select(self, columns: Ints) -> "RowObjective":
        return RowObjective(self.likelihood, self.design.select(columns), self._offset, self._has_constant)

    def with_barrier(self, strength: float, parameters: Floats) -> "RowObjective":
        barrier = Barrier(self.likelihood, strength, self.predictors(parameters[None])[0, 0])
        return RowObjective(barrier, self.design, self._offset, self._has_constant)

    def inside_limits(self, combination: Floats | None = None, value: float = 0) -> Floats:
        from scipy.optimize import linprog

        unit = abs(float(self.likelihood.start()[0][0])) or 1.0  # no predictor need be further inside than this
        columns = self.design.dense().T
        offset = np.zeros(self.rows) if self._offset is None else self._offset
        sides = [(sign, limit) for sign, limit in zip((-1, 1), self.likelihood.limits) if math.isfinite(limit)]
        left = np.vstack([np.column_stack([sign * columns, np.ones(self.rows)]) for sign, _ in sides])
        right = np.concatenate([sign * (limit - offset) / unit for sign, limit in sides])
        held = (None, None) if combination is None else ([np.append(combination, 0)], [value / unit])
        width = self.design.width
        found = linprog(-np.eye(1, width + 1, width)[0], left, right, *held, [(None, None)] * width + [(None, 1)])
        return found.x[:-1] * unit if found.success else np.zeros(width)

    def predictors(self, parameters: Floats, rows: slice = ALL) -> Floats:
        """A batch's predictors, the offset included."""
        count = len(parameters) * self.likelihood.predictors
        predictors = self.design.combine(parameters[:, : self._count].reshape(count, self.design.width), rows)
        if self._offset is not None:
            predictors += self._offset[rows]
        return predictors.reshape(len(parameters), self.likelihood.predictors, -1)

    def _chunks(self, models: int) -> list[tuple[slice, slice]]:
        if not self.likelihood.is_by_row:
            return [(some, ALL) for some in pieces(models, max(4, 4 * _CELLS // self.rows))]
        size = min(_CELLS // (models * self.likelihood.predictors), _DESIGN_CELLS // max(self.design.stored, 1))
        return [(ALL, some) for some in pieces(self.rows, max(size, 512))]

    def _regress(self, targets: Floats, weights: Floats) -> Floats:
        if not (targets.any() and self.design.width):
            return np.zeros(self._count)
        return np.linalg.lstsq(self.design.cross(weights), self.design.project(targets * weights).T, rcond=None)[0].T
