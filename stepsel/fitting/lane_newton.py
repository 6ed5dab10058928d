"""Newton's method for many small fits at once, each with its own count of every row.

It has no safeguards. It only says which lanes it can certify, and the others must go to `maximise`. The likelihood
must be convex and a sum over rows, with one predictor, no extras and no limits.
"""

from typing import NamedTuple, Protocol

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.likelihood import Likelihood
from stepsel.linalg.design_matrix import ALL
from stepsel.tolerances import EPS, FLAT, SETTLED_STEP, UNDERFLOW

_MOST_ITERATIONS = 12


class LaneDesign(Protocol):
    """Columns of unit spread. Arrays have a row for each of `lanes`."""

    def predictors(self, parameters: Floats, lanes: Ints) -> Floats:
        """The offset included."""

    def derivatives(self, scores: Floats, curvatures: Floats, lanes: Ints) -> tuple[Floats, Floats]:
        """The gradients and informations, from each row's score and curvature."""


class Summits(NamedTuple):
    """For each lane, a point, the derivatives there in every column, and the last `step`, which reaches the optimum."""

    point: Floats
    gradient: Floats
    information: Floats
    step: Floats
    is_certified: Mask

    @property
    def optimum(self) -> Floats:
        return self.point + self.step

    @property
    def fall(self) -> Floats:
        """By how much that step lowers the deviance."""
        return np.einsum("ij,ij->i", self.step, self.gradient)

    def pick(self, lanes: Ints) -> "Summits":
        return Summits(*(part[lanes] for part in self))

    def put(self, lanes: Ints, others: "Summits") -> None:
        for part, new in zip(self, others):
            part[lanes] = new


def suits_lanes(likelihood: Likelihood) -> bool:
    is_simple = likelihood.predictors == 1 and not likelihood.extras and not likelihood.has_limits
    return bool(is_simple and likelihood.is_by_row and likelihood.is_convex)


def climb_together(likelihood: Likelihood, design: LaneDesign, lanes: Ints, start: Floats, is_free: Mask) -> Summits:
    """Move each lane's free parameters from `start` to their optimum."""
    count, width = start.shape
    found = Summits(
        start.copy(),
        np.zeros(start.shape),
        np.zeros((count, width, width)),
        np.zeros(start.shape),
        np.zeros(count, bool),
    )
    going = np.arange(count)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ITERATIONS):
            point = found.point[going] + found.step[going]
            predictors = design.predictors(point, lanes[going])[:, None]
            extras = np.empty((len(going), 0))
            curvatures = likelihood.curvatures(predictors.copy(), extras, ALL)
            deviance, scores, _ = likelihood.evaluate(predictors, extras, ALL)
            gradient, information = design.derivatives(scores[:, 0], curvatures[:, 0], lanes[going])
            is_lost = ~np.isfinite(deviance + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
            gradient[is_lost] = 0
            information[is_lost] = 0
            step = solve_free(information, gradient, is_free[going])
            # The deviance counts each row once, which is near enough for the size of a tolerance.
            is_flat = np.einsum("ij,ij->i", step, gradient) <= FLAT * (np.abs(deviance) + likelihood.floor)
            is_settled = is_flat & (np.abs(step).max(axis=1, initial=0) <= SETTLED_STEP) & ~is_lost
            is_settled &= ((np.diagonal(information, axis1=1, axis2=2) > 0) | ~is_free[going]).all(axis=1)
            found.put(going, Summits(point, gradient, information, step, is_settled))
            going = going[~is_settled & ~is_lost]
            if not len(going):
                break
    return found


def solve_free(information: Floats, right: Floats, is_free: Mask) -> Floats:
    """Solve each lane's equations in its free parameters; the others get zero."""
    return np.linalg.solve(_among_free(information, is_free), (right * is_free)[:, :, None])[:, :, 0]


def invert_free(information: Floats, is_free: Mask) -> Floats:
    return np.linalg.inv(_among_free(information, is_free)) * is_free[:, None]


def _among_free(information: Floats, is_free: Mask) -> Floats:
    """A ridge of a few roundings keeps one singular lane from stopping all the others."""
    part = information * (is_free[:, None] & is_free[:, :, None])
    own = np.arange(part.shape[1])
    diagonal = part[:, own, own]
    part[:, own, own] = np.where(diagonal > UNDERFLOW, diagonal * (1 + 64 * EPS), 1)
    return part
