"""The likelihood of some rows, as a function of their linear predictors: all that the solvers know of a family."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.linalg.design_matrix import DesignMatrix
from stepsel.tolerances import DEVIANCE_NOISE, FLAT


class Evaluation(NamedTuple):
    """For each model of a batch, the deviance and the log likelihood's derivatives, which are the deviance's over -2.

    `scores` has the shape of the predictors, and `extra_scores` that of the extras; it is None if there are none.
    """

    deviance: Floats
    scores: Floats
    extra_scores: Floats | None = None


class Likelihood(ABC):
    """A batch of predictors has the shape (models, `predictors`, rows), and includes the offset.

    Extras are the parameters beside the coefficients, such as cut points; a batch has the shape (models, `extras`).
    The deviance is minus twice the log likelihood, up to a constant that is a sum over rows. Outside the parameters'
    range it is infinite or NaN. Floating-point warnings are off while these methods run.
    """

    predictors = 1
    extras = 0
    # Whether the deviance is a sum over rows. If not, `rows` is always all of them.
    is_by_row = True
    # If not, there may be several optima, and the solver tries every start.
    is_convex = True
    # The range of a predictor, if the optimum can lie on its edge.
    limits = (-math.inf, math.inf)
    # Past this the last extra is as good as infinite, and the derivatives may not show the way back to an optimum.
    plateau = math.inf
    # Optional: c such that moving no predictor by more than d changes the information by a factor of at most exp(c d).
    # It damps the steps of absorbed effects and, unless there are extras, bounds a move's deviance without a fit.
    curvature_rate = math.inf
    # Added to a deviance wherever a tolerance is relative to it, since a deviance can be zero.
    floor = 0.1
    # The response's spread, if the predictors are in its units. A ridge penalty is divided by it, as in glmnet.
    predictor_unit = 1.0

    @property
    def has_limits(self) -> bool:
        return any(map(math.isfinite, self.limits))

    def rounding(self, deviance: float) -> float:
        """By how much a step may seem to raise this deviance. Large terms that cancel in it leave their error."""
        return DEVIANCE_NOISE * abs(deviance) + FLAT * self.floor

    @abstractmethod
    def start(self) -> tuple[Floats, Floats]:
        """Return the null model, or one near it: each predictor's constant, beside the offset, and the extras."""

    def rough_predictors(self) -> list[tuple[Floats, Floats]]:
        """Other places to start from: each a predictor for every row, and the weights with which to regress it."""
        return []

    @abstractmethod
    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        """Evaluate a batch on some of the rows. It may overwrite the predictors."""

    @abstractmethod
    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        """Minus the log likelihood's second derivative in each predictor. It may overwrite the predictors.

        A likelihood with its own `information` may give any number of weights for each row instead, provided that a
        model that keeps some share of each of them keeps that share of the information.
        """

    def information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats:
        """One model's observed information: on each predictor's coefficients in turn, and last on the extras."""
        return design.cross(self.curvatures(predictors[None], extras[None], slice(None))[0, 0])

    def reported_information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats | None:
        """The information behind standard errors and score tests, if it is not the observed one."""
        return None

    @property
    def penalised_contrasts(self) -> Floats:
        """A column's coefficients on the predictors are b @ this, for the b whose length is penalised."""
        return np.eye(self.predictors)

    def row_scores(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats | None:
        """Each row's share of one model's score on each column, if that is not just the column times its `scores`."""
        return None

    @property
    def extras_per_level(self) -> Floats:
        """How far each extra must move to make up for adding 1 to the predictor, as a cut point does."""
        return np.zeros(self.extras)
