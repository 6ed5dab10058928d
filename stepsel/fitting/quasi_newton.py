"""L-BFGS on a batch of models, which needs only their gradients. It only proposes: its callers certify the points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.fitting.objective import Surface
from stepsel.tolerances import FLAT

_MOST_STEPS = 11  # a fit that needs more is better served by its own curvature


class Approach(NamedTuple):
    """Where each model stopped, its next step, and the fall in deviance that the iteration expects of that step.

    A decrement is the fall that is left, were the curvature the given one. The iteration's own estimate can be fooled.
    """

    parameters: Floats
    deviances: Floats
    steps: Floats
    falls: Floats
    decrements: Floats


class _Secant(NamedTuple):
    """A step and the fall in the scores along it. Its weight is zero for a model that learnt nothing from it."""

    step: Floats
    change: Floats
    weight: Floats


@np.errstate(all="ignore")
def approach(
    surface: Surface, starts: Floats, solve: Callable[[Floats], Floats], tolerance: Callable[[Floats], Floats]
) -> Approach:
    """Step until each model's decrement is within the `tolerance` at its parameters.

    `solve` multiplies each model's scores by the inverse of an information that is near its own.
    """
    parameters = starts.copy()
    deviances, scores = surface.evaluate(parameters)
    slack = FLAT / 100 * (np.abs(deviances) + surface.likelihood.floor)
    damping = np.ones((len(starts), 1))
    history: list[_Secant] = []
    while True:
        plain = solve(scores)
        steps = _two_loops(solve, scores, history) if history else plain
        found = Approach(parameters, deviances, steps, _dot(steps, scores)[:, 0], _dot(plain, scores)[:, 0])
        (going,) = ((found.decrements > tolerance(parameters)) & np.isfinite(deviances + found.falls)).nonzero()
        if not len(going) or len(history) == _MOST_STEPS:
            return found
        steps = steps * damping
        new_deviances = np.full(len(starts), np.nan)
        new_scores = scores.copy()
        new_deviances[going], new_scores[going] = surface.evaluate(parameters[going] + steps[going])
        change = np.where(np.isfinite(new_deviances)[:, None], scores - new_scores, 0)
        bend = _dot(steps, change)
        history.append(_Secant(steps, change, np.where(bend > 0, 1 / bend, 0)))
        is_better = (new_deviances <= deviances + slack)[:, None]
        parameters = np.where(is_better, parameters + steps, parameters)
        scores = np.where(is_better, new_scores, scores)
        deviances = np.where(is_better[:, 0], new_deviances, deviances)
        damping = np.where(is_better, 1, damping / 4)


def _two_loops(solve: Callable[[Floats], Floats], scores: Floats, history: list[_Secant]) -> Floats:
    rest = scores.copy()
    shares = []
    for secant in reversed(history):
        shares.append(secant.weight * _dot(secant.step, rest))
        rest -= shares[-1] * secant.change
    steps = solve(rest)
    for secant, share in zip(history, reversed(shares)):
        steps += (share - secant.weight * _dot(secant.change, steps)) * secant.step
    return steps


def _dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("tk,tk->t", one, other)[:, None]
