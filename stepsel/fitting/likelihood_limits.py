"""Profile likelihood limits: where the deviance, at its least over the other parameters, has risen by a given amount.

A reported parameter is a linear combination of the solver's, so holding it at a value confines them to a plane.
"""

import math

import numpy as np

from stepsel.arrays import Floats
from stepsel.fitting.fit import State
from stepsel.fitting.newton import climb, inverse_root
from stepsel.fitting.objective import Objective, Plane, Surface
from stepsel.tolerances import ENDLESS, FLAT_PROFILE, PROFILE_STEP

_MOST_QUICK_STEPS = 40
_MOST_STRIDES = 120


@np.errstate(all="ignore")  # far from the optimum a trial may overflow, and is then rejected
def distances_to_limits(
    objective: Objective, optimum: Floats, combinations: Floats, rise: float, state: State
) -> Floats:
    """How far each row of `combinations` can fall and how far it can grow; NaN where no limit could be found.

    There is a row for each parameter that is profiled. Any parameters past that number stay at the optimum.
    """
    count = len(combinations)
    if rise == 0:
        return np.zeros((count, 2))
    free = Plane(objective, optimum, np.eye(count, len(optimum)))
    directions = np.repeat(combinations[:, :count], 2, axis=0) * np.tile([-1, 1], count)[:, None]
    lengths = np.hypot.reduce(directions, axis=1, initial=0.0)
    directions /= lengths[:, None]
    least = float(free.evaluate(np.zeros((1, count)))[0][0])
    root = inverse_root(free.information(np.zeros(count)))[0]
    if not np.isfinite(root).all():  # absorbed effects that lie on the edge settle only behind a barrier
        if (found := climb(free, [np.zeros(count)])) is None or found.state is State.UNCONVERGED:
            return np.full((count, 2), np.nan)
        least = found.deviance
        root = found.root
    distances = np.full(2 * count, np.nan)
    if state is State.CONVERGED:
        distances = _solve_together(free, root, directions, least, rise)
    for place in np.flatnonzero(np.isnan(distances)):
        profile = _Profile(objective, free, root, directions[place], least, rise)
        distances[place] = profile.limit(float(np.linalg.norm(optimum)), is_separated=state is State.SEPARATED)
    return (distances * lengths).reshape(count, 2)


def _solve_together(surface: Surface, root: Floats, directions: Floats, least: float, rise: float) -> Floats:
    """Step to all the limits in one batch, on the optimum's curvature. A limit that does not settle is left NaN.

    At a limit the deviance has risen by `rise` and its gradient lies along the direction. Each step solves those
    equations for a quadratic deviance (Venzon and Moolgavkar 1988), so only a true solution can end it.
    """
    axes = directions @ root
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    points = math.sqrt(rise) * axes  # in units that make the curvature the identity
    distances = np.full(len(points), np.nan)
    active = np.arange(len(points))
    for _ in range(_MOST_QUICK_STEPS):
        deviances, scores = surface.evaluate(points[active] @ root.T)
        scores = scores @ root
        along = np.sqrt(least + rise - deviances + (scores**2).sum(axis=1))
        steps = scores + along[:, None] * axes[active]
        sizes = np.linalg.norm(steps, axis=1) / math.sqrt(rise)
        points[active] += steps
        settled = active[sizes < PROFILE_STEP]
        distances[settled] = np.einsum("ij,ij->i", points[settled] @ root.T, directions[settled])
        active = active[(sizes >= PROFILE_STEP) & (sizes < 1)]
        if not len(active):
            break
    return np.where(distances > 0, distances, np.nan)


class _Profile:
    """The least deviance at each distance from the optimum along one direction, by a full fit at each."""

    def __init__(
        self, objective: Objective, surface: Plane, root: Floats, direction: Floats, least: float, rise: float
    ) -> None:
        self._objective = objective
        self._surface = surface
        self._direction = direction
        self._least = least
        self._rise = rise
        self._across = np.linalg.qr(direction[:, None], mode="complete")[0].T[1:]
        self._error = float(np.linalg.norm(direction @ root))
        self._tangent = root @ (direction @ root) / self._error**2
        self._points = {0.0: np.zeros(len(direction))}
        self._shares = {0.0: 0.0}

    def limit(self, size: float, *, is_separated: bool) -> float:
        """Stride out until the limit is passed, and then close in. `size` is the length of the optimum's parameters."""
        from scipy.optimize import brentq

        # Under separation a standard error is an accident of where the solver stopped.
        stride = min(self._error, 1.0) if is_separated else self._error * math.sqrt(self._rise)
        far = max(size + 1, stride)
        inside = 0.0
        for _ in range(_MOST_STRIDES):
            distance = inside + stride
            share = self._share(distance)
            if math.isnan(share):
                stride /= 4
                if stride < PROFILE_STEP * min(inside, far) or stride < PROFILE_STEP**2 * far:
                    return inside if self._surface.likelihood.has_limits else math.nan
            elif share >= 1:
                try:
                    return float(brentq(self._excess, inside, distance, xtol=1e-300, rtol=PROFILE_STEP / 100))
                except (ValueError, RuntimeError):  # a fit between the two failed
                    return math.nan
            elif distance > far * (ENDLESS if share > FLAT_PROFILE else 10):
                return math.inf
            else:
                inside = distance
                stride *= 2
        return math.nan

    def _excess(self, distance: float) -> float:
        return math.sqrt(self._share(distance)) - 1  # nearly a straight line

    def _share(self, distance: float) -> float:
        """How much of the rise has been reached there; NaN if no fit can tell."""
        if distance in self._shares:
            return self._shares[distance]
        plane = Plane(self._surface, distance * self._direction, self._across)
        guesses = self._guesses(distance) @ self._across.T
        found = climb(plane, guesses[np.argsort(plane.evaluate(guesses)[0])])
        if found is None and plane.likelihood.has_limits:  # the profile has met the edge, and may run along it
            optimum = self._surface.origin
            inside = self._objective.inside_limits(self._direction, self._direction @ optimum + distance)
            found = climb(plane, [self._across @ (inside - optimum)])
        if found is None:
            return math.nan
        share = max(found.deviance - self._least, 0) / self._rise
        if found.state is State.UNCONVERGED and share >= 1:  # its deviance is only an upper bound
            return math.nan
        self._points[distance] = plane.lift(found.parameters)
        self._shares[distance] = share
        return share

    def _guesses(self, distance: float) -> Floats:
        nearest, *others = sorted(self._points, key=lambda known: abs(known - distance))
        point = self._points[nearest]
        slopes = [self._direction, self._tangent]
        slopes += [(self._points[other] - point) / (other - nearest) for other in others[:2]]
        return point + (distance - nearest) * np.array(slopes)
