"""The compiled branch and bound.

It searches the dropping tree of Gatu and Kontoghiorghes (2006), with the free terms sorted at every node by what
dropping them costs (Hofmann and others 2007). Child i drops the ith term, with the terms that contain it, and keeps
those before it for good. A child is searched only for the sizes that neither its own RSS nor `relaxation.py` rules out.

A drop takes one direction from the span: the column's dual vector, less the directions already lost. So an RSS is as
accurate as a QR fit of the root. The inverse cross-product V, which loses twice the digits, only prices drops.
"""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.compiled import helper, kernel, section
from stepsel.search.exact.relaxation import Relaxation, descend, expand, price_at
from stepsel.search.exact.root import Root
from stepsel.search.exact.screening import Screen, is_hopeless
from stepsel.search.exact.shelving import record
from stepsel.search.exact.shortlist import NODES, STOP, Board, Shelf

_PATIENCE = 2  # rounds of descent in a row that rule out no size

# Columns of `Stack.counters`: the places of the first free term, of the child being searched and after the last term;
# and the number of columns dropped.
FREE, CURSOR, END, DROPPED = range(4)


class Stack(NamedTuple):
    """Work space, with a row for each level of the tree."""

    order: Ints  # the terms kept for good, then the free ones, the costliest first
    costs: Floats
    smallest: Ints  # by place, the sizes that are open to that child
    largest: Ints
    slopes: Floats
    variances: Floats  # V's diagonal
    counters: Ints
    rss: Floats
    lost: Floats  # orthonormal directions, one for each column dropped
    factor: Floats  # their inner products with the dual vectors
    work: Floats
    present: Mask
    gains: Floats  # by place, what leaving the term out puts back
    floors: Floats  # bounds by size on the whole tree

    @classmethod
    def start(cls, root: Root) -> "Stack":
        terms = len(root.starts) - 1
        columns = len(root.slopes)
        slopes, variances, lost, factor = np.empty((4, max(terms, columns) + 1, columns))
        order, smallest, largest = np.empty((3, terms + 1, terms), int)
        counters = np.empty((terms + 1, 4), int)
        rss = np.empty(terms + 1)
        costs = np.empty(order.shape)
        slopes[0] = root.slopes
        variances[0] = np.diagonal(root.inverse)
        order[0] = np.arange(terms)
        counters[0] = [0, 0, terms, 0]
        rss[0] = root.rss
        rest = np.empty((columns + 1, columns + 1)), np.empty(terms, bool), np.empty(terms), np.zeros(root.size + 1)
        return cls(order, costs, smallest, largest, slopes, variances, counters, rss, lost, factor, *rest)


@kernel(allocates=False)
def branch_and_bound(
    root: Root,
    stack: Stack,
    relaxation: Relaxation | None,
    screen: Screen | None,
    is_greedy: bool,
    board: Board,
    shelf: Shelf,
) -> None:
    """With `is_greedy`, only eliminate backward: that gives every size a limit to start from.

    There is either a `relaxation` or a `screen`, and numba compiles nothing that serves the other.
    """
    level = smallest = np.int64(0)  # for a literal, numba would compile every helper twice
    nodes = 0
    is_new = True
    largest = root.size
    while level >= 0:
        counters = stack.counters[level]
        if is_new:
            nodes += 1
            if nodes % 1024 == 0:
                board.signals[NODES] += 1024
            _offer(root, stack, board, shelf, level)
            _sort(root, stack, level)
            if is_greedy:
                if counters[END] == 0:
                    return
                counters[CURSOR] = counters[END] - 1
            else:
                _open_children(root, stack, relaxation, board, level, smallest, largest)
                if screen is not None:
                    _screen_children(root, stack, screen, board, level)
        is_new = is_greedy or _advance(stack, board, shelf, level)
        if is_new:
            smallest, largest = stack.smallest[level, counters[CURSOR]], stack.largest[level, counters[CURSOR]]
            _drop(root, stack, relaxation, level)
            level += 1
            stack.counters[level, FREE] = 0 if is_greedy else counters[CURSOR]
        else:
            level -= 1
    board.signals[NODES] += nodes % 1024


@section
def _offer(root: Root, stack: Stack, board: Board, shelf: Shelf, level: int) -> None:
    size = root.size - stack.counters[level, DROPPED]
    if stack.rss[level] < board.limits[size]:
        for term in range(len(stack.present)):
            stack.present[term] = False
        for place in range(stack.counters[level, END]):
            stack.present[stack.order[level, place]] = True
        record(board, shelf, size, stack.rss[level], stack.present)


@section
def _sort(root: Root, stack: Stack, level: int) -> None:
    order = stack.order[level]
    costs = stack.costs[level]
    starts = root.starts
    free = stack.counters[level, FREE]
    end = stack.counters[level, END]
    for place in range(free, end):
        first = starts[order[place]]
        width = starts[order[place] + 1] - starts[order[place]]
        if width == 1:
            costs[place] = stack.slopes[level, first] ** 2 / stack.variances[level, first]
        else:
            costs[place] = _block_cost(root, stack, level, first, width)
    if root.has_margins:
        # A term costs at least what those that contain it cost, so the stable sort keeps it before them.
        for place in range(free, end):
            for later in range(place + 1, end):
                if root.contains[order[later], order[place]]:
                    costs[place] = max(costs[place], costs[later])
    for place in range(free + 1, end):
        term = order[place]
        cost = costs[place]
        to = place
        while to > free and costs[to - 1] < cost:
            order[to] = order[to - 1]
            costs[to] = costs[to - 1]
            to -= 1
        order[to] = term
        costs[to] = cost


@section
def _open_children(
    root: Root, stack: Stack, relaxation: Relaxation | None, board: Board, level: int, smallest: int, largest: int
) -> None:
    """Bound the children from the node's own fit. Then keep one term after another for good, and relax the rest."""
    counters = stack.counters[level]
    starts = root.starts
    terms = stack.order[level, : counters[END]]
    kept = counters[FREE]
    size = root.size - counters[DROPPED]
    least = size
    for place in range(len(terms) - 1, kept - 1, -1):
        width = starts[terms[place] + 1] - starts[terms[place]]
        least -= width
        stack.smallest[level, place] = max(smallest, least)
        stack.largest[level, place] = min(largest, size - width)
    counters[CURSOR] = len(terms)
    failures = 0
    is_exact = True
    while True:
        base = stack.rss[level] + expand(root, relaxation, level, terms, stack.slopes[level], is_exact, stack.gains)
        target = smallest
        smallest, largest = _close_sizes(root, stack, board, level, kept, largest - least, base, stack.gains)
        if relaxation is None:
            return
        failures = 0 if is_exact or smallest > target else failures + 1
        if failures == _PATIENCE:
            failures = 0
            is_whole = True
            while kept < counters[CURSOR] and is_whole:
                is_whole = relaxation.is_whole[terms[kept]]
                least += starts[terms[kept] + 1] - starts[terms[kept]]
                kept += 1
            smallest = max(smallest, least)
        if smallest > largest or kept >= counters[CURSOR] or not root.is_relaxed or board.signals[STOP]:
            return
        price = price_at(root, board.limits, smallest)
        is_exact = False
        if price < np.inf:
            descend(root, relaxation, level, terms, kept, price)


@helper(allocates=False)
def _close_sizes(
    root: Root, stack: Stack, board: Board, level: int, kept: int, room: int, base: float, gains: Floats
) -> tuple[int, int]:
    """Narrow the sizes of the children from `kept` on, and return the range that is still open to any of them."""
    counters = stack.counters[level]
    limits = board.limits
    starts = root.starts
    # A knapsack: old[k] is the least that the terms after a place put back when k of their columns are kept.
    old = stack.work[0]
    new = stack.work[1]
    count = 1
    old[0] = base
    least = root.size - counters[DROPPED]
    lowest = root.size + 1
    highest = -1
    for place in range(counters[END] - 1, kept - 1, -1):
        term = stack.order[level, place]
        gain = gains[place]
        width = starts[term + 1] - starts[term]
        least -= width
        if place < counters[CURSOR]:
            rss = stack.rss[level] + stack.costs[level, place]
            smallest, largest = stack.smallest[level, place], min(stack.largest[level, place], least + count - 1)
            while smallest <= largest and max(old[largest - least] + gain, rss) >= limits[largest]:
                largest -= 1
            while smallest <= largest and max(old[smallest - least] + gain, rss) >= limits[smallest]:
                smallest += 1
            stack.smallest[level, place] = smallest
            stack.largest[level, place] = largest
            if smallest <= largest:
                lowest, highest = min(lowest, smallest), max(highest, largest)
            elif place == counters[CURSOR] - 1:
                counters[CURSOR] = place
        grown = min(count + width, room + 1)
        for extra in range(count, grown):
            old[extra] = np.inf
        count = grown
        for within in range(min(width, count)):
            new[within] = old[within] + gain
        for within in range(np.uint64(width), np.uint64(count)):  # unsigned, so that it vectorises
            new[within] = min(old[within] + gain, old[within - np.uint64(width)])
        old, new = new, old
    for within in range(count if level == kept == 0 else 0):
        stack.floors[least + within] = max(stack.floors[least + within], old[within])
    return lowest, highest


@section
def _screen_children(root: Root, stack: Stack, screen: Screen, board: Board, level: int) -> None:
    """Close all the children if the screen clears the terms from the first open one on."""
    counters = stack.counters[level]
    first = counters[FREE]
    while first < counters[CURSOR] and stack.smallest[level, first] > stack.largest[level, first]:
        first += 1
    if first < counters[CURSOR]:
        terms = stack.order[level, first : counters[END]]
        lost = stack.factor[: counters[DROPPED]]
        size = root.size - counters[DROPPED]
        if is_hopeless(root, screen, terms, stack.slopes[level], lost, stack.rss[level], size, board.limits):
            counters[CURSOR] = counters[FREE]


@helper(allocates=False)
def _advance(stack: Stack, board: Board, shelf: Shelf, level: int) -> bool:
    """Move the cursor to the next child, cheapest first, whose RSS is below the limit at one of its sizes."""
    counters = stack.counters[level]
    while counters[CURSOR] > counters[FREE]:
        place = counters[CURSOR] = counters[CURSOR] - 1
        rss = stack.rss[level] + stack.costs[level, place]
        smallest = stack.smallest[level]
        largest = stack.largest[level]
        while smallest[place] <= largest[place] and rss >= board.limits[largest[place]]:
            largest[place] -= 1
        if smallest[place] > largest[place]:
            continue
        if board.signals[STOP]:
            for size in range(smallest[place], largest[place] + 1):
                shelf.bounds[size] = min(shelf.bounds[size], max(rss, stack.floors[size]))
        elif level != 1:
            return True
        elif not board.claimed[stack.counters[0, CURSOR], place]:
            board.claimed[stack.counters[0, CURSOR], place] = True
            return True
    return False


@section
def _drop(root: Root, stack: Stack, relaxation: Relaxation | None, level: int) -> None:
    """Build the child at the cursor."""
    counters = stack.counters[level]
    order = stack.order[level]
    factor = stack.factor
    child = level + 1
    slopes = stack.slopes[child]
    variances = stack.variances[child]
    columns = len(root.slopes)
    term = order[counters[CURSOR]]
    rows = counters[DROPPED]
    end = 0
    rss = stack.rss[level]
    for column in range(columns):
        slopes[column] = stack.slopes[level, column]
        variances[column] = stack.variances[level, column]
        if relaxation is not None:
            relaxation.slopes[child, column] = relaxation.slopes[level, column]
            relaxation.overlaps[child, column] = relaxation.overlaps[level, column]
    for other in order[: counters[END]]:
        if other != term and not (root.has_margins and root.contains[other, term]):
            stack.order[child, end] = other
            end += 1
            continue
        for pivot in range(root.starts[other], root.starts[other + 1]):
            row = factor[rows]
            effect = _lose(root, stack, rows, pivot)
            for column in range(columns):
                slopes[column] -= effect * row[column]
                variances[column] -= row[column] * row[column]
            if relaxation is not None:
                relaxed = relaxation.slopes[child]
                shift = relaxed[pivot] / row[pivot]
                for column in range(columns):
                    relaxed[column] -= shift * row[column]  # which leaves the other overlaps as they are
            rss += effect * effect
            rows += 1
    stack.rss[child] = rss
    stack.counters[child, END] = end
    stack.counters[child, DROPPED] = rows


@helper(allocates=False)
def _lose(root: Root, stack: Stack, rows: int, pivot: int) -> float:
    """Add the direction that goes with a column to the first `rows`, and return the response's part along it."""
    lost = stack.lost
    factor = stack.factor
    new = stack.lost[rows]
    for at in range(len(new)):
        new[at] = root.dual[pivot, at]
    for earlier in range(rows):
        share = factor[earlier, pivot]
        for at in range(len(new)):
            new[at] -= share * lost[earlier, at]
    # Where half of the square cancels, Gram-Schmidt needs a second pass.
    for earlier in range(rows if _dot(new, new) < 0.5 * root.inverse[pivot, pivot] else 0):
        share = _dot(new, lost[earlier])
        for at in range(len(new)):
            new[at] -= share * lost[earlier, at]
    scale = 1 / np.sqrt(_dot(new, new))
    for at in range(len(new)):
        new[at] *= scale
    for column in range(len(new)):
        factor[rows, column] = _dot(root.dual[column], new)
    return _dot(root.effects, new)


@helper(allocates=False)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@helper(allocates=False)
def _block_cost(root: Root, stack: Stack, level: int, first: int, width: int) -> float:
    """Return b' V^-1 b for a term of several columns, by a Cholesky factorisation of its block, bordered by b."""
    work = stack.work
    factor = stack.factor
    cost = 0.0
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
