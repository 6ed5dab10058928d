"""The compiled branch and bound.

It searches the dropping tree of Gatu and Kontoghiorghes (2006), with the free terms sorted at every node by what
dropping them costs (Hofmann and others 2007). Child i drops the ith term, with the terms that contain it, and keeps
those before it for good. The inverse cross-product V is never copied: a drop adds a row to a Cholesky factor of V's
dropped block. Dropping a set of columns with slopes b costs b' V^-1 b, which is at least the sum of b²/d for any
diagonal d that dominates V. That sum prunes far more than the cost of one drop does.
"""

from typing import Any, NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.search.exact.compiled import helper, kernel, record
from stepsel.search.exact.shortlist import NODES, STOP, Board, Shelf


class Root(NamedTuple):
    """The largest model. Term t has the columns from `starts[t]` up to `starts[t + 1]`."""

    inverse: Floats
    weights: Floats  # 1/d
    slopes: Floats
    rss: float
    size: int
    starts: Ints
    contains: Mask
    has_margins: bool


class Stack(NamedTuple):
    """Work space, with a row for each level of the tree."""

    order: Ints  # the free terms, the costliest first
    costs: Floats
    slopes: Floats
    variances: Floats  # V's diagonal
    gains: Floats  # b²/d of the terms after the cursor, ascending
    counters: Ints
    rss: Floats
    reach: Floats  # the highest limit among the sizes that the children so far can reach
    factor: Floats
    work: Floats
    present: Mask

    @classmethod
    def start(cls, root: Root) -> "Stack":
        terms, columns = len(root.starts) - 1, len(root.slopes)
        slopes, variances, gains = np.zeros((3, terms + 1, columns + 1))
        slopes[0, :-1], variances[0, :-1] = root.slopes, np.diagonal(root.inverse)
        order, counters = np.tile(np.arange(terms), (terms + 1, 1)), np.full((terms + 1, 6), [terms, 0, 0, 0, 0, 0])
        rss, reach = np.full((2, terms + 1), root.rss)
        factor, work = np.empty((2, columns + 1, columns))
        costs, present = np.empty(order.shape), np.ones(terms, bool)
        return cls(order, costs, slopes, variances, gains, counters, rss, reach, factor, work, present)


# Columns of `Stack.counters`: free terms; the child being searched; columns dropped; the smallest size reachable; the
# first term in `gains`, and their number.
FREE, CURSOR, DROPPED, SMALLEST, RANKED, GAINS = range(6)


@kernel
def branch_and_bound(root: Root, stack: Stack, board: Board, shelf: Shelf) -> None:
    counters, order = stack.counters, stack.order
    level, nodes, is_new = 0, 0, True
    while level >= 0:
        if is_new:
            nodes += 1
            if nodes % 65536 == 0:
                board.signals[NODES] += 65536
            size = root.size - counters[level, DROPPED]
            if stack.rss[level] < board.limits[size]:
                record(board, shelf, size, stack.rss[level], stack.present)
            _sort(root, stack, level)
            counters[level, CURSOR] = counters[level, RANKED] = counters[level, FREE]
            counters[level, GAINS] = 0
            counters[level, SMALLEST], stack.reach[level] = size, board.limits[size]
        is_new = _advance(root, stack, board, shelf, level)
        if is_new:
            _descend(root, stack, level)
            level += 1
        else:
            level -= 1
            if level >= 0:
                cursor = counters[level, CURSOR]
                for place in range(cursor, counters[level, FREE] if root.has_margins else cursor + 1):
                    stack.present[order[level, place]] = True
    board.signals[NODES] += nodes % 65536


@helper
def _sort(root: Root, stack: Stack, level: int) -> None:
    order, costs, starts, free = stack.order[level], stack.costs[level], root.starts, stack.counters[level, FREE]
    for place in range(free):
        first, width = starts[order[place]], starts[order[place] + 1] - starts[order[place]]
        if width == 1:
            costs[place] = stack.slopes[level, first] ** 2 / stack.variances[level, first]
        else:
            costs[place] = _block_cost(root, stack, level, first, width)
    if root.has_margins:
        # A term costs at least what those that contain it cost, so the stable sort keeps it before them.
        for place in range(free):
            for later in range(place + 1, free):
                if root.contains[order[later], order[place]]:
                    costs[place] = max(costs[place], costs[later])
    for place in range(1, free):
        term, cost, to = order[place], costs[place], place
        while to > 0 and costs[to - 1] < cost:
            order[to], costs[to] = order[to - 1], costs[to - 1]
            to -= 1
        order[to], costs[to] = term, cost


@helper
def _advance(root: Root, stack: Stack, board: Board, shelf: Shelf, level: int) -> bool:
    """Move the cursor to the next child, cheapest first, that could beat the limit at some size."""
    counters, order, gains = stack.counters[level], stack.order[level], stack.gains[level]
    slopes, weights, starts, limits = stack.slopes[level], root.weights, root.starts, board.limits
    size, rss, reach = root.size - counters[DROPPED], stack.rss[level], stack.reach[level]
    place, smallest, ranked, count = counters[CURSOR], counters[SMALLEST], counters[RANKED], counters[GAINS]
    is_found = False
    while place > 0 and not is_found:
        place -= 1
        first, end = starts[order[place]], starts[order[place] + 1]
        for _ in range(end - first):
            smallest -= 1
            reach = max(reach, limits[smallest])
        bound = rss + stack.costs[level, place]
        if bound >= reach:
            continue
        while ranked > place + 1:
            ranked -= 1
            for column in range(starts[order[ranked]], starts[order[ranked] + 1]):
                gain, to = slopes[column] ** 2 * weights[column], count
                while to > 0 and gains[to - 1] > gain:
                    gains[to] = gains[to - 1]
                    to -= 1
                gains[to] = gain
                count += 1
        summed = rss
        for column in range(first, end):
            summed += slopes[column] ** 2 * weights[column]
        for further in range(count + 1):
            reached = size - (end - first) - further
            if max(bound, summed) < limits[reached]:
                if board.signals[STOP] == 0:
                    is_found = True
                    break
                shelf.bounds[reached] = min(shelf.bounds[reached], max(bound, summed))
            summed += gains[further]
            if summed >= reach:
                break
        if is_found and level == 1:
            is_found = not board.claimed[stack.counters[0, CURSOR], place]
            board.claimed[stack.counters[0, CURSOR], place] = True
    counters[CURSOR], counters[SMALLEST], counters[RANKED], counters[GAINS] = place, smallest, ranked, count
    stack.reach[level] = reach
    return is_found


@helper
def _descend(root: Root, stack: Stack, level: int) -> None:
    counters, order, factor, child = stack.counters[level], stack.order[level], stack.factor, level + 1
    slopes, variances, columns = stack.slopes[child], stack.variances[child], len(root.slopes)
    term, rows, free, rss = order[counters[CURSOR]], counters[DROPPED], 0, stack.rss[level]
    for column in range(columns):
        slopes[column], variances[column] = stack.slopes[level, column], stack.variances[level, column]
    for place in range(counters[CURSOR], counters[FREE]):
        other = order[place]
        if other != term and not (root.has_margins and root.contains[other, term]):
            stack.order[child, free] = other
            free += 1
            continue
        stack.present[other] = False
        for pivot in range(root.starts[other], root.starts[other + 1]):
            row = factor[rows]
            _current_row(root, factor, rows, pivot, row)
            scale = 1 / np.sqrt(row[pivot])
            effect = slopes[pivot] * scale
            for column in range(columns):
                row[column] *= scale
                slopes[column] -= effect * row[column]
                variances[column] -= row[column] * row[column]
            rss += effect * effect
            rows += 1
    stack.rss[child], stack.counters[child, FREE], stack.counters[child, DROPPED] = rss, free, rows


@helper
def _current_row(root: Root, factor: Any, rows: int, pivot: int, out: Any) -> None:
    """Write a row of V as it is after the drops in the first `rows` rows of the factor."""
    for column in range(len(out)):
        out[column] = root.inverse[pivot, column]
    for first in range(0, rows - 3, 4):  # four at a time, for a quarter of the stores
        a, b, c, d = factor[first], factor[first + 1], factor[first + 2], factor[first + 3]
        p, q, r, s = a[pivot], b[pivot], c[pivot], d[pivot]
        for column in range(len(out)):
            out[column] -= p * a[column] + q * b[column] + r * c[column] + s * d[column]
    for last in range(rows - rows % 4, rows):
        share = factor[last, pivot]
        for column in range(len(out)):
            out[column] -= share * factor[last, column]


@helper
def _block_cost(root: Root, stack: Stack, level: int, first: int, width: int) -> float:
    """Return b' V^-1 b for a term of several columns, by a Cholesky factorisation of its block, bordered by b."""
    work, factor, cost = stack.work, stack.factor, 0.0
    for row in range(width + 1):
        for column in range(min(row + 1, width)):
            entry = stack.slopes[level, first + column] if row == width else root.inverse[first + row, first + column]
            for earlier in range(stack.counters[level, DROPPED] if row < width else 0):
                entry -= factor[earlier, first + row] * factor[earlier, first + column]
            for earlier in range(column):
                entry -= work[row, earlier] * work[column, earlier]
            work[row, column] = np.sqrt(entry) if column == row else entry / work[column, column]
    for column in range(width):
        cost += work[width, column] ** 2
    return cost
