"""The compiled walk over all linear models, which costs the same few operations for each, whatever its size.

Models are the leaves of a tree whose levels take in or leave out one group of columns. On the way down, each node has
the triangular factor of the later columns and the response, less their fit on the columns taken in. On the way up, it
has a triangular root of the weighted second moments of 1 and the later columns' coefficients. Back substitution is
linear, so it extends that root to an earlier column for all the node's models at once. Nearly all nodes are deep, where
both triangles are tiny; and only rotations change them, so no more digits are lost than by a QR of each model.
"""

import math

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.compiled import helper, kernel
from stepsel.tolerances import UNDERFLOW


@kernel(allocates=False)
def fold_models(
    starts: Ints,
    bits: Ints,
    margins: Ints,
    containers: Ints,
    floors: Floats,
    perfect: float,
    log_slope: float,
    slope: float,
    penalties: Floats,
    variance_factors: Floats,
    ceiling: float,
    decided: int,
    prefix: int,
    estimates: bool,
    factors: Floats,
    roots: Floats,
    sums: Floats,
    shares: Floats,
    path: Ints,
    is_kept: Mask,
    heap: Floats,
    heap_codes: Ints,
) -> int:
    """Weigh the models that agree with `prefix` in the `decided` bits, and return their count.

    Group g has the columns from `starts[g]`, and the bit `bits[g]`, or 0 if it is in every model. The criterion is
    `log_slope` log RSS + `slope` RSS + `penalties[its columns]`. `factors[0]` is the factor of all the columns.

    The answer is left at level 0. `sums` has the best criterion, the summed weight relative to the best's, and the mean
    variance and column count. `shares` has those of the columns and then the groups. In `roots`, place 0 is the 1, and
    the columns follow, last first. `heap` has the criterion, RSS and column count of the best models, the worst on top.
    """
    groups = len(bits)
    response = len(floors)
    count = 0
    level = taken = np.int64(0)  # for a literal, numba would compile the helpers twice
    left = 0
    # For each level, `path` has the columns taken in above it, and how many of its two branches have been tried.
    path[0, 0] = 0
    path[0, 1] = 0
    sums[0, 1] = 0.0
    while True:
        if level == groups:
            size = path[level, 0]
            rss = factors[level, response, response] ** 2
            value = log_slope * math.log(max(rss, perfect)) + slope * rss + penalties[size]
            if value <= ceiling and value < np.inf:
                count += 1
                sums[level, 0] = value
                sums[level, 1] = 1.0
                sums[level, 2] = rss * variance_factors[size]
                sums[level, 3] = size
                roots[level, 0, 0] = 1.0
                if value < heap[0, 0]:
                    _replace_worst(heap, heap_codes, value, rss, size, taken)
        elif path[level, 1] < 2:
            takes = path[level, 1] == 0
            path[level, 1] += 1
            bit = bits[level]
            if takes:
                is_allowed = left & margins[level] == 0 and decided & ~prefix & bit == 0
            else:
                is_allowed = bit != 0 and taken & containers[level] == 0 and prefix & bit == 0
            if is_allowed:
                child = level + 1
                size = path[level, 0]
                for row in range(starts[level], response + 1):
                    for column in range(row, response + 1):
                        factors[child, row, column] = factors[level, row, column]
                for column in range(starts[level], starts[child]):
                    is_kept[column] = takes and abs(factors[child, column, column]) > floors[column]
                    if is_kept[column]:
                        size += 1
                    else:
                        _rotate_in(factors, child, child, column, column + 1, response + 1)
                if penalties[size] < np.inf:
                    taken |= bit if takes else 0
                    left |= 0 if takes else bit
                    level = child
                    path[level, 0] = size
                    path[level, 1] = 0
                    sums[level, 1] = 0.0
            continue
        if level == 0:
            return count
        child = level
        level -= 1
        taken &= ~bits[level]
        left &= ~bits[level]
        if sums[child, 1] == 0:
            continue
        shares[child, response + level] = path[level, 1] == 1
        for column in range(starts[child] - 1, starts[level] - 1, -1):
            shares[child, column] = is_kept[column]
            if estimates:
                _substitute(factors, roots, child, column, response, is_kept[column], sums[child, 2])
        _merge(roots, sums, shares, level, starts[level], response, estimates)


@helper(allocates=False)
def _rotate_in(triangles: Floats, target: int, source: int, row: int, first: int, end: int) -> None:
    """Add a row of one triangle, from its place `first`, to another, by Givens rotations. The row is used up."""
    for pivot in range(first, end):
        own = triangles[target, pivot, pivot]
        new = triangles[source, row, pivot]
        square = own * own + new * new
        if new != 0 and square > UNDERFLOW:
            length = math.sqrt(square)
            triangles[target, pivot, pivot] = length
            if pivot + 1 < end:
                cosine = own / length
                sine = new / length
                for at in range(pivot + 1, end):
                    own = triangles[target, pivot, at]
                    new = triangles[source, row, at]
                    triangles[target, pivot, at] = cosine * own + sine * new
                    triangles[source, row, at] = cosine * new - sine * own


@helper(allocates=False)
def _substitute(
    factors: Floats, roots: Floats, level: int, column: int, response: int, is_kept: bool, variance: float
) -> None:
    """Extend a root by a column's coefficient, which is linear in the later ones, plus an error of its own."""
    place = response - column
    if not is_kept:
        for row in range(place + 1):
            roots[level, row, place] = 0.0
        return
    inverse = 1 / factors[level, column, column]
    for row in range(place):
        total = factors[level, column, response] if row == 0 else 0.0
        for later in range(max(row, 1), place):
            total -= roots[level, row, later] * factors[level, column, response - later]
        roots[level, row, place] = total * inverse
    roots[level, place, place] = math.sqrt(variance) * inverse


@helper(allocates=False)
def _merge(roots: Floats, sums: Floats, shares: Floats, level: int, first: int, response: int, estimates: bool) -> None:
    """Pool the models of a node's child with those that it has already."""
    child = level + 1
    side = response - first + 1 if estimates else 0
    if sums[level, 1] == 0:
        for at in range(4):
            sums[level, at] = sums[child, at]
        for at in range(first, response):
            shares[level, at] = shares[child, at]
        for at in range(response + level, shares.shape[1]):
            shares[level, at] = shares[child, at]
        for row in range(side):
            for at in range(row, side):
                roots[level, row, at] = roots[child, row, at]
        return
    gap = sums[child, 0] - sums[level, 0]
    ratio = math.exp(-abs(gap) / 2)
    old = sums[level, 1] * (ratio if gap < 0 else 1.0)
    new = sums[child, 1] * (1.0 if gap < 0 else ratio)
    sums[level, 0] = min(sums[level, 0], sums[child, 0])
    sums[level, 1] = old + new
    old /= sums[level, 1]
    new /= sums[level, 1]
    for at in range(2, 4):
        sums[level, at] = old * sums[level, at] + new * sums[child, at]
    for at in range(first, response):
        shares[level, at] = old * shares[level, at] + new * shares[child, at]
    for at in range(response + level, shares.shape[1]):
        shares[level, at] = old * shares[level, at] + new * shares[child, at]
    if estimates:
        old_root = math.sqrt(old)
        new_root = math.sqrt(new)
        for row in range(1, side):
            for at in range(row, side):
                roots[level, row, at] *= old_root
                roots[child, row, at] *= new_root
        # Row 0 has the means. Their difference is one more source of variance.
        for at in range(1, side):
            difference = roots[child, 0, at] - roots[level, 0, at]
            roots[level, 0, at] = old * roots[level, 0, at] + new * roots[child, 0, at]
            roots[child, 0, at] = old_root * new_root * difference
        for row in range(side):
            _rotate_in(roots, level, child, row, max(row, 1), side)


@helper(allocates=False)
def _replace_worst(heap: Floats, codes: Ints, value: float, rss: float, size: int, code: int) -> None:
    place = 0
    while 2 * place + 1 < len(codes):
        below = 2 * place + 1
        if below + 1 < len(codes) and heap[below + 1, 0] > heap[below, 0]:
            below += 1
        if heap[below, 0] <= value:
            break
        for at in range(3):
            heap[place, at] = heap[below, at]
        codes[place] = codes[below]
        place = below
    heap[place, 0] = value
    heap[place, 1] = rss
    heap[place, 2] = size
    codes[place] = code
