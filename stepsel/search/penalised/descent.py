"""Minimises a quadratic plus a group penalty. Every penalised fit comes down to this.

The quadratic is known by its `hessian` and by `scores`, which is minus its gradient at the current `point`. Group g has
the entries from `starts[g]` to `starts[g + 1]`, and costs λ (lengths[g] ‖b‖ + squares[g] ‖b‖² / 2).

Coordinate descent finds the groups that are not zero. It crawls where columns are nearly collinear, and overlapping
groups are exactly so; once it has spent what a factorisation would cost, Newton's method on those groups takes over.
"""

import math

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.compiled import helper, kernel
from stepsel.tolerances import LASSO_DAMPING

_MOST_SWEEPS = 20_000
# A large problem that a few sweeps have not settled is ill-conditioned, and then longer steps pay. Any below 2 descend.
_OVERSHOOT = 1.5
_PLAIN_SWEEPS = 1
_MANY = 300


@kernel(allocates=False)
def descend(
    hessian: Floats,
    scores: Floats,
    point: Floats,
    starts: Ints,
    lengths: Floats,
    squares: Floats,
    lambdas: Floats,
    tolerances: Floats,
    points: Floats,
    work: Floats,
    triangle: Floats,
    places: Ints,
) -> int:
    """Write the minimum at each λ into `points`, and return how many were found. `point` and `scores` end at the last.

    A minimum is found when no group's optimality condition is off by more than the tolerance. `hessian` may have spare
    rows and columns. `work` has five rows, and `triangle` is square; they and `places` are as wide as `point`.
    """
    size = len(point)
    bounds = work[0]
    last_scores = work[1]
    _bound_curvatures(hessian, starts, bounds)
    for number in range(len(lambdas)):
        strength = lambdas[number]
        ratio = 0.0
        if number >= 2:
            ratio = min((strength - lambdas[number - 1]) / (lambdas[number - 1] - lambdas[number - 2]), 1.0)
        _extrapolate(hessian, scores, point, starts, last_scores, points[max(number - 2, 0)], ratio)
        waited = 0
        for sweep in range(_MOST_SWEEPS):
            reach = _OVERSHOOT if sweep >= _PLAIN_SWEEPS and size > _MANY else 1.0
            worst, active = _sweep(hessian, scores, point, starts, lengths, squares, strength, bounds, reach, work[2])
            if worst <= tolerances[number]:
                break
            waited += 1
            if waited > 3 + active * active / (3 * size):
                waited = 0
                while _newton(hessian, scores, point, starts, lengths, squares, strength, work, triangle, places):
                    pass
        else:
            return number
        for entry in range(size):
            points[number, entry] = point[entry]
    return len(lambdas)


@helper(allocates=False)
def _span(starts: Ints, group: int) -> tuple[np.uint64, np.uint64]:
    """Unsigned, which spares numba the test for negative indices."""
    return np.uint64(starts[group]), np.uint64(starts[group + 1])


@helper(allocates=False)
def _move(hessian: Floats, scores: Floats, point: Floats, entry: int, value: float) -> None:
    change = value - point[entry]
    point[entry] = value
    row = hessian[entry]
    for other in range(len(point)):
        scores[other] -= change * row[other]


@helper(allocates=False)
def _inner(left: Floats, right: Floats, first: int, last: int) -> float:
    left, right = left[first:last], right[first:last]
    total = 0.0
    for entry in range(len(left)):
        total += left[entry] * right[entry]
    return total


@helper(allocates=False)
def _bound_curvatures(hessian: Floats, starts: Ints, bounds: Floats) -> None:
    """Gershgorin's bound on each group's largest eigenvalue. It is exact for orthonormal columns."""
    for group in range(len(starts) - 1):
        bounds[group] = 0.0
        for entry in range(starts[group], starts[group + 1]):
            total = 0.0
            for other in range(starts[group], starts[group + 1]):
                total += abs(hessian[entry, other])
            if total > bounds[group]:
                bounds[group] = total


@helper(allocates=False)
def _extrapolate(
    hessian: Floats, scores: Floats, point: Floats, starts: Ints, last_scores: Floats, last_point: Floats, ratio: float
) -> None:
    """Carry on in a straight line, as a lasso's path does between its kinks. A group stops when it reaches zero."""
    for entry in range(len(point)):
        score = scores[entry]
        if ratio:
            scores[entry] += ratio * (score - last_scores[entry])
        last_scores[entry] = score
    for group in range(len(starts) - 1 if ratio else 0):
        first, last = _span(starts, group)
        agreement = 0.0
        for entry in range(first, last):
            value = point[entry]
            point[entry] += ratio * (value - last_point[entry])
            agreement += value * point[entry]
        for entry in range(first, last):
            if agreement <= 0 and point[entry]:
                _move(hessian, scores, point, entry, 0.0)


@helper(allocates=False)
def _sweep(
    hessian: Floats,
    scores: Floats,
    point: Floats,
    starts: Ints,
    lengths: Floats,
    squares: Floats,
    strength: float,
    bounds: Floats,
    reach: float,
    targets: Floats,
) -> tuple[float, int]:
    """Improve each group in turn. Returns the largest pull that any group felt, and how many entries are not zero."""
    worst = 0.0
    active = 0
    for group in range(len(starts) - 1):
        first, last = _span(starts, group)
        bound = bounds[group] / reach
        norm = 0.0
        for entry in range(first, last):
            targets[entry] = scores[entry] + bound * point[entry]
            norm += targets[entry] * targets[entry]
        norm = abs(targets[first]) if last - first == 1 else math.sqrt(norm)  # the next group waits for this
        curvature = bound + strength * squares[group]
        shrinkage = 0.0
        if norm > strength * lengths[group] and curvature > 0:
            shrinkage = (norm - strength * lengths[group]) / (norm * curvature)
            active += starts[group + 1] - starts[group]
        for entry in range(first, last):
            value = shrinkage * targets[entry]
            if value != point[entry]:
                pull = curvature * abs(value - point[entry])
                if pull > worst:
                    worst = pull
                _move(hessian, scores, point, entry, value)
    return worst, active


@helper(allocates=False)
def _newton(
    hessian: Floats,
    scores: Floats,
    point: Floats,
    starts: Ints,
    lengths: Floats,
    squares: Floats,
    strength: float,
    work: Floats,
    triangle: Floats,
    places: Ints,
) -> bool:
    """Take a Newton step on the groups that are not zero. Returns whether it was cut short by one that became so."""
    packed = work[2]
    step = work[3]
    trial = work[4]
    count = np.int64(0)  # for a literal, numba would compile `_solve` twice
    for group in range(len(starts) - 1):
        first, last = starts[group], starts[group + 1]
        norm = math.sqrt(_inner(point, point, first, last))
        if norm == 0:
            continue
        bend = strength * lengths[group] / norm
        for entry in range(first, last):
            places[count] = entry
            row = triangle[count]
            for column in range(count + 1):
                row[column] = hessian[entry, places[column]]
            for other in range(first, entry + 1):
                row[count + other - entry] += bend * ((other == entry) - point[entry] / norm * (point[other] / norm))
            row[count] += strength * squares[group]
            packed[count] = scores[entry] - (bend + strength * squares[group]) * point[entry]
            count += 1
    _solve(triangle, packed, count)
    for entry in range(len(point)):
        step[entry] = 0.0
    for place in range(count):
        step[places[place]] = packed[place]

    share = 1.0
    leaving = -1
    for group in range(len(starts) - 1):
        first, last = starts[group], starts[group + 1]
        square = _inner(point, point, first, last)
        inward = -_inner(point, step, first, last)
        if strength * lengths[group] > 0 and share * inward > square:
            share = square / inward
            leaving = group
    for _ in range(30):
        for group in range(len(starts) - 1):
            for entry in range(starts[group], starts[group + 1]):
                trial[entry] = -point[entry] if group == leaving else share * step[entry]
        if _rise(hessian, scores, point, starts, lengths, squares, strength, trial) < 0:
            for place in range(count):
                _move(hessian, scores, point, places[place], point[places[place]] + trial[places[place]])
            return leaving >= 0
        share /= 2
        leaving = -1
    return False


@helper(allocates=False)
def _rise(
    hessian: Floats,
    scores: Floats,
    point: Floats,
    starts: Ints,
    lengths: Floats,
    squares: Floats,
    strength: float,
    step: Floats,
) -> float:
    """What a step adds to the penalised quadratic, worked out from differences so that a small one keeps its digits."""
    rise = 0.0
    for group in range(len(starts) - 1):
        before = after = growth = 0.0
        for entry in range(starts[group], starts[group + 1]):
            if step[entry]:
                rise += step[entry] * (_inner(hessian[entry], step, 0, len(point)) / 2 - scores[entry])
            before += point[entry] * point[entry]
            after += (point[entry] + step[entry]) * (point[entry] + step[entry])
            growth += step[entry] * (2 * point[entry] + step[entry])
        if growth:
            rise += strength * growth * (lengths[group] / (math.sqrt(before) + math.sqrt(after)) + squares[group] / 2)
    return rise


@helper(allocates=False)
def _solve(triangle: Floats, right: Floats, count: int) -> None:
    """Solve in place, by Cholesky's method, a system of which the lower triangle is given."""
    for number in range(count):
        row = triangle[number]
        for column in range(number):
            row[column] = (row[column] - _inner(row, triangle[column], 0, column)) / triangle[column, column]
        pivot = row[number] - _inner(row, row, 0, number)
        row[number] = math.sqrt(abs(pivot) + LASSO_DAMPING * row[number]) if row[number] > 0 else np.inf
        right[number] = (right[number] - _inner(row, right, 0, number)) / row[number]
    for number in range(count - 1, -1, -1):
        row = triangle[number]
        value = right[number] / row[number]
        right[number] = value
        for column in range(number):
            right[column] -= value * row[column]


@kernel(allocates=False)
def orthonormalise(vectors: Floats, floors: Floats, starts: Ints, recipes: Floats) -> None:
    """Gram and Schmidt's method within each group, in place. A vector that falls below its floor becomes zero.

    `recipes`, which must come as zeros, gets each group's lower triangle, row by row: how much of each old vector is in
    each new one.
    """
    length = vectors.shape[1]
    top = 0
    for group in range(len(starts) - 1):
        first = starts[group]
        for own in range(starts[group + 1] - first):
            vector = vectors[first + own]
            recipe = recipes[top + own * (own + 1) // 2 :]
            recipe[own] = 1.0
            norm = 1.0
            for _ in range(2):  # the second round removes the first one's rounding
                for other in range(own):
                    earlier = vectors[first + other]
                    its_recipe = recipes[top + other * (other + 1) // 2 :]
                    overlap = _inner(vector, earlier, 0, length)
                    for entry in range(length):
                        vector[entry] -= overlap * earlier[entry]
                    for entry in range(other + 1):
                        recipe[entry] -= overlap * its_recipe[entry]
                norm = math.sqrt(_inner(vector, vector, 0, length))
                if norm > 0.5:
                    break
            factor = 1 / norm if norm > floors[first + own] else 0.0
            for entry in range(length):
                vector[entry] *= factor
            for entry in range(own + 1):
                recipe[entry] *= factor
        top += (starts[group + 1] - first) * (starts[group + 1] - first + 1) // 2
