"""The one solver for every likelihood: Newton's method, safeguarded, and certified at its end point.

No step raises the deviance. A fit has converged only if the gradient and the curvature at that very point predict no
further fall and no further step.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.fitting.fit import State
from stepsel.fitting.objective import Objective, Plane, Surface
from stepsel.linalg.solution import invert_triangle
from stepsel.tolerances import (
    BOUND_SLACK,
    DEVIANCE_NOISE,
    EPS,
    FLAT,
    HIDDEN_FALL,
    NO_FALL,
    RUNNING_COEFFICIENT,
    SMALL_STEP,
    SUFFICIENT_FALL,
)

STEP_SHARES = [*(2.0**-n for n in range(7)), *(8.0**-n for n in range(3, 76))]  # tried in turn, until one pays
_MOST_ITERATIONS = 200
_MOST_DOUBLINGS = 30
_FEW_COLUMNS = 10  # so few that a fit without each of them costs little
_MOST_COLLISIONS = 6  # steps that left the predictors' range; after so many the optimum is probably on its edge
_RUNAWAY_STEPS = 4  # that gain nothing and do not shrink: the coefficients are on their way to infinity
_PLATEAU_STEP = 2  # the longest onto a plateau; toward an optimum at infinity, Newton's steps are near 1
_BARRIER_STRENGTHS = 10.0 ** -np.arange(3, 12)  # as shares of the deviance


class Optimum(NamedTuple):
    """`root` times its transpose is the inverse of the information there."""

    parameters: Floats
    deviance: float
    root: Floats
    state: State
    iterations: int


def climb(surface: Surface, starts: Iterable[Floats]) -> Optimum | None:
    """The best optimum that these starts lead to. Returns None if all are out of range."""
    ends = _ends(surface, starts)
    return _best(ends) if ends else None


def maximise(objective: Objective, guesses: Iterable[Floats] = ()) -> Optimum | None:
    """As `climb`, from the guesses and then from the objective's own starts.

    If the likelihood is not convex, it also starts from the best fit without each column that may hide a lower
    optimum: all of them, if the first starts ended apart.
    """
    ends = _ends(objective, chain(guesses, objective.starts()))
    if not ends:
        return None
    best = _best(ends)
    if objective.likelihood.is_convex:
        return best
    columns = range(1, len(best.parameters))
    is_ambiguous = max(end.deviance for end in ends) > best.deviance * (1 + BOUND_SLACK)
    suspects = [column for column in columns if is_ambiguous or _rests_on_few_rows(objective, column)]
    if suspects and len(columns) <= _FEW_COLUMNS:
        suspects = list(columns)
    return _best([best, *_ends(objective, _nested_optima(objective, best.parameters, suspects))])


def _ends(surface: Surface, starts: Iterable[Floats]) -> list[Optimum]:
    """The first fit that converges is the optimum of a convex likelihood. Of any other, every start is followed."""
    likelihood = surface.likelihood
    ends = []
    for start in starts:
        found = _iterate(surface, start)
        if found is None:
            continue
        if found.state is State.UNCONVERGED and likelihood.has_limits:
            found = _follow_to_edge(surface, start, found)
        elif found.state is State.UNCONVERGED and likelihood.is_convex:
            found = _follow_to_infinity(surface, found)
        ends.append(found)
        if likelihood.is_convex and found.state is not State.UNCONVERGED:
            break
    return ends


def _best(ends: list[Optimum]) -> Optimum:
    """Of those that tie for the least deviance, the first that converged."""
    least = min(end.deviance for end in ends)
    return min(ends, key=lambda end: (end.deviance > least + FLAT * abs(least), end.state is State.UNCONVERGED))


def _rests_on_few_rows(objective: Objective, column: int) -> bool:
    """Whether one row holds much of the column's variance, as with a heavy tail or a rare flag."""
    largest_square = objective.select(np.array([column])).reach(np.eye(1)) ** 2
    return largest_square > max(15, objective.rows / 20)


def _nested_optima(objective: Objective, parameters: Floats, columns: list[int]) -> Iterator[Floats]:
    """For a likelihood of one predictor and no extras."""
    for column in columns:
        others = np.delete(np.arange(len(parameters)), column)
        smaller = objective.select(others)
        if found := climb(smaller, chain([parameters[others]], smaller.starts())):
            yield np.insert(found.parameters, column, 0)


def diagonal_sizes(information: Floats) -> Floats:
    """What to divide the rows and the columns by, for a diagonal of unit size."""
    sizes = np.sqrt(np.abs(np.diagonal(information)))
    sizes[sizes == 0] = 1
    return sizes


def inverse_root(information: Floats) -> tuple[Floats, bool]:
    """Return R such that R R' inverts the information, and whether the deviance curves upward in every direction.

    If it does not, each curvature is taken by its size, so that a step still goes downhill.
    """
    sizes = diagonal_sizes(information)
    scaled = information / sizes / sizes[:, None]
    try:
        return invert_triangle(np.linalg.cholesky(scaled).T) / sizes[:, None], True
    except np.linalg.LinAlgError:
        values, axes = np.linalg.eigh(scaled)
        noise = 100 * EPS * max(np.abs(values).max(), 1)
        return axes / np.sqrt(np.maximum(np.abs(values), noise)) / sizes[:, None], bool(values[0] > -1e4 * noise)


def _iterate(surface: Surface, parameters: Floats, most_collisions: float = _MOST_COLLISIONS) -> Optimum | None:
    plateau = math.inf if isinstance(surface, Plane) else surface.likelihood.plateau  # a plane has its own axes
    if (parameters[-1:] > plateau).any():
        parameters = np.append(parameters[:-1], plateau)
    (deviance,), (score,) = surface.evaluate(parameters[None])
    if not math.isfinite(deviance):
        return None
    likelihood = surface.likelihood
    root = np.eye(len(parameters))
    state = State.UNCONVERGED
    runaway = collisions = 0
    is_blocked = False
    last_length = math.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):  # noqa: B007
        information = surface.information(parameters)
        if not np.isfinite(information).all():
            break
        root, is_minimum = inverse_root(information)
        step = root @ (score @ root)
        fall = float(step @ score)
        size = abs(deviance) + likelihood.floor
        length = np.abs(step).max(initial=0)
        is_flat = is_minimum and fall <= FLAT * size
        is_tiny = length <= SMALL_STEP * np.abs(parameters).max(initial=0) or fall <= NO_FALL * size
        if is_flat and is_tiny:
            if not likelihood.has_limits or np.isfinite(surface.evaluate((parameters + step)[None])[0][0]):
                parameters = parameters + step
            state = State.CONVERGED
            break
        runaway = runaway + 1 if is_flat and length > last_length / 2 else 0
        if runaway == _RUNAWAY_STEPS:
            if not (is_blocked and math.isfinite(most_collisions)):  # or the steps stay long for a limit in their way
                state = _runaway_state(step, likelihood.extras)
            break
        last_length = length
        if (parameters[-1:] + step[-1:] > plateau).any() and step[-1] > _PLATEAU_STEP:
            step *= max(plateau - parameters[-1], _PLATEAU_STEP) / step[-1]
            fall = float(step @ score)
        moved = _line_search(surface, parameters, step, deviance + DEVIANCE_NOISE * size, fall, size)
        if moved is None:
            break
        parameters, deviance, score, has_collided = moved
        is_blocked = has_collided and likelihood.has_limits
        collisions += is_blocked
        if collisions == most_collisions:
            break
    if (parameters[-1:] > plateau).any() and state is not State.SEPARATED:
        state = State.AT_EDGE
    return Optimum(parameters, deviance, root, state, iteration)


def _runaway_state(step: Floats, extras: int) -> State:
    lengths = np.abs(step)
    coefficients = lengths[: len(step) - extras]
    return State.SEPARATED if coefficients.max(initial=0) > RUNNING_COEFFICIENT * lengths.max() else State.AT_EDGE


def _line_search(
    surface: Surface, parameters: Floats, step: Floats, ceiling: float, fall: float, size: float
) -> tuple[Floats, float, Floats, bool] | None:
    """Shorten a step until it pays. Returns the point, its deviance and score, and whether a trial left the range."""
    has_collided = False
    for share in STEP_SHARES:
        trial = parameters + share * step
        (deviance,), (score,) = surface.evaluate(trial[None])
        has_collided |= not math.isfinite(deviance)
        # Near the optimum a deviance's rounding can hide the fall, while the slope along the step still shows it.
        is_nearer = (
            fall < HIDDEN_FALL * size and deviance < ceiling + fall + FLAT * size and abs(score @ step) < fall / 2
        )
        if deviance <= ceiling - SUFFICIENT_FALL * share * fall or is_nearer:
            return trial, float(deviance), score, has_collided
    return None


def _follow_to_infinity(surface: Surface, stalled: Optimum) -> Optimum:
    """Rows that are separated by a hair stall Newton's method in rounding, but doubling its end point still pays."""
    slack = FLAT * (abs(stalled.deviance) + surface.likelihood.floor)
    found = stalled
    for _ in range(_MOST_DOUBLINGS if stalled.parameters.any() else 0):
        deviance = float(surface.evaluate(2 * found.parameters[None])[0][0])
        if deviance > found.deviance + slack:
            break
        if deviance > found.deviance - slack:
            return found._replace(state=State.SEPARATED)
        found = found._replace(parameters=2 * found.parameters, deviance=deviance)
    return found


def _follow_to_edge(surface: Surface, start: Floats, stalled: Optimum) -> Optimum:
    """An interior-point method: minimise behind a barrier that weakens until it moves the deviance by nothing."""
    size = abs(stalled.deviance) + surface.likelihood.floor
    found = stalled._replace(parameters=start)
    iterations = stalled.iterations
    for strength in _BARRIER_STRENGTHS:
        inside = _iterate(surface.with_barrier(strength * size, start), found.parameters, math.inf)
        if inside is None:
            return stalled
        found = inside
        iterations += found.iterations
    free = _iterate(surface, found.parameters)
    if free is not None and free.state is not State.UNCONVERGED:
        return free._replace(iterations=iterations + free.iterations)  # the optimum was only near the edge
    deviance = float(surface.evaluate(found.parameters[None])[0][0])
    state = State.AT_EDGE if found.state is State.CONVERGED else found.state
    return Optimum(found.parameters, deviance, found.root, state, iterations)
