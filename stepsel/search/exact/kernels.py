"""The compiled inner loops. Importing this module imports numba.

Several threads run one kernel on one problem. They share `board`, and each has its own `shelf` of results. The shared
arrays need no locks: any limit that a thread writes is valid, and a subtree claimed twice is only searched twice.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from stepsel.search.exact.shortlist import BEST, NODES, STOP, Board, Shelf


def _compiled(function: Callable[..., Any]) -> Any:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(function, **options)


@_compiled
def _record(board: Board, shelf: Shelf, size: int, loss: float, present: Any) -> None:
    """Shelve a model in place of the worst of its size, and tighten the limits."""
    losses = shelf.losses[size]
    worst = 0
    for place in range(len(losses)):
        if losses[place] > losses[worst]:
            worst = place
    if loss >= losses[worst]:
        return
    losses[worst] = loss
    for term in range(len(present)):
        shelf.members[size, worst, term] = present[term]
    limit = loss
    for other in losses:
        limit = max(limit, other)
    board.limits[size] = min(board.limits[size], limit)
    score = board.slopes[size] * loss + board.offsets[size]
    if score < board.signals[BEST]:
        board.signals[BEST] = score
        for other in range(len(board.limits)):
            limit = (score * board.stretch + board.margin - board.offsets[other]) / board.slopes[other]
            board.limits[other] = min(board.limits[other], limit)


@_compiled
def _drop_cost(block: Any, slopes: Any, width: int, work: Any) -> float:
    """Return b' V^-1 b for a term of several columns, by a Cholesky factorisation of its block."""
    cost = 0.0
    for row in range(width):
        effect = slopes[row]
        for column in range(row + 1):
            entry = block[row * width + column]
            for earlier in range(column):
                entry -= work[row, earlier] * work[column, earlier]
            if column < row:
                work[row, column] = entry / work[column, column]
                effect -= work[row, column] * work[width, column]
            else:
                work[row, row] = np.sqrt(entry)
        work[width, row] = effect / work[row, row]
        cost += work[width, row] ** 2
    return cost


@_compiled
def branch_and_bound(
    inverse: Any,
    root_slopes: Any,
    root_rss: float,
    root_size: int,
    widths: Any,
    contains: Any,
    gain_factors: Any,
    board: Board,
    shelf: Shelf,
) -> None:
    """Search the dropping tree of Gatu and Kontoghiorghes (2006), with the terms reordered at every node.

    A node's free terms are sorted by what dropping them costs. Child i drops the ith term, with the terms that contain
    it, and keeps those before it for good. The inverse cross-product is never copied: a drop adds a row to a Cholesky
    factor of the dropped block. Dropping several columns costs at least the sum of their squared slopes times
    `gain_factors`, which prunes far more than the cost of one drop does.
    """
    terms, columns = len(widths), len(root_slopes)
    starts, block_starts = np.zeros(terms + 1, np.int64), np.zeros(terms + 1, np.int64)
    widest, has_margins = 1, False
    for term in range(terms):
        starts[term + 1] = starts[term] + widths[term]
        block_starts[term + 1] = block_starts[term] + widths[term] ** 2
        widest = max(widest, widths[term])
        for other in range(terms):
            has_margins |= contains[term, other]
    # One row of each array for each level of the tree.
    slopes, blocks = np.empty((terms + 1, columns)), np.empty((terms + 1, block_starts[terms]))
    gains, costs = np.empty((terms + 1, columns + 1)), np.empty((terms + 1, terms))
    order = np.zeros((terms + 1, terms), np.int64)
    rss, reach = np.empty(terms + 1), np.empty(terms + 1)
    count, cursor, dropped = np.zeros(terms + 1, np.int64), np.zeros(terms + 1, np.int64), np.zeros(terms + 1, np.int64)
    lowest, ranked, gain_count = (
        np.zeros(terms + 1, np.int64),
        np.zeros(terms + 1, np.int64),
        np.zeros(terms + 1, np.int64),
    )
    factor, work = np.empty((columns, columns)), np.empty((widest + 1, widest))
    present, left_at = np.empty(terms, np.bool_), np.zeros(terms, np.int64)
    limits, signals = board.limits, board.signals
    for term in range(terms):
        order[0, term], present[term] = term, True
        for row in range(widths[term]):
            slopes[0, starts[term] + row] = root_slopes[starts[term] + row]
            for column in range(widths[term]):
                blocks[0, block_starts[term] + row * widths[term] + column] = inverse[
                    starts[term] + row, starts[term] + column
                ]
    level, nodes, is_new = 0, 0, True
    count[0], rss[0] = terms, root_rss
    while level >= 0:
        size = root_size - dropped[level]
        if is_new:
            is_new = False
            nodes += 1
            if nodes % 65536 == 0:
                signals[NODES] += 65536
            if rss[level] < limits[size]:
                _record(board, shelf, size, rss[level], present)
            free = count[level]
            for place in range(free):
                term = order[level, place]
                if widths[term] == 1:
                    costs[level, place] = slopes[level, starts[term]] ** 2 / blocks[level, block_starts[term]]
                else:
                    costs[level, place] = _drop_cost(
                        blocks[level, block_starts[term] :], slopes[level, starts[term] :], widths[term], work
                    )
            if has_margins:
                # A term costs at least what those that contain it cost, so the stable sort keeps it before them.
                for place in range(free):
                    for later in range(place + 1, free):
                        if contains[order[level, later], order[level, place]]:
                            costs[level, place] = max(costs[level, place], costs[level, later])
            for place in range(1, free):
                term, cost, to = order[level, place], costs[level, place], place
                while to > 0 and costs[level, to - 1] < cost:
                    order[level, to], costs[level, to] = order[level, to - 1], costs[level, to - 1]
                    to -= 1
                order[level, to], costs[level, to] = term, cost
            cursor[level], ranked[level], gain_count[level] = free, free, 0
            lowest[level], reach[level] = size, limits[size]

        # Find the next child, cheapest first, whose bound is below the limit at some size that it can reach.
        place, low, highest_limit, term, bound = cursor[level], lowest[level], reach[level], -1, 0.0
        while place > 0:
            place -= 1
            candidate = order[level, place]
            for _ in range(widths[candidate]):
                low -= 1
                highest_limit = max(highest_limit, limits[low])
            bound = rss[level] + costs[level, place]
            if bound >= highest_limit:
                continue
            while ranked[level] > place + 1:
                ranked[level] -= 1
                other = order[level, ranked[level]]
                for column in range(starts[other], starts[other + 1]):
                    gain, to = slopes[level, column] ** 2 * gain_factors[column], gain_count[level]
                    while to > 0 and gains[level, to - 1] > gain:
                        gains[level, to] = gains[level, to - 1]
                        to -= 1
                    gains[level, to] = gain
                    gain_count[level] += 1
            summed, is_promising = rss[level], False
            for column in range(starts[candidate], starts[candidate + 1]):
                summed += slopes[level, column] ** 2 * gain_factors[column]
            for further in range(gain_count[level] + 1):
                reached = size - widths[candidate] - further
                if max(bound, summed) < limits[reached]:
                    if signals[STOP] == 0:
                        is_promising = True
                        break
                    shelf.bounds[reached] = min(shelf.bounds[reached], max(bound, summed))
                summed += gains[level, further]
            if is_promising and level == 1:
                is_promising = not board.claimed[cursor[0], place]
                board.claimed[cursor[0], place] = True
            if is_promising:
                term = candidate
                break
        cursor[level], lowest[level], reach[level] = place, low, highest_limit
        if term < 0:
            if level > 0:
                for later in range(cursor[level - 1], count[level - 1] if has_margins else cursor[level - 1] + 1):
                    if left_at[order[level - 1, later]] == level:
                        present[order[level - 1, later]], left_at[order[level - 1, later]] = True, 0
            level -= 1
            continue

        child, rows, free = level + 1, dropped[level], 0
        rss[child] = rss[level]
        for column in range(columns):
            slopes[child, column] = slopes[level, column]
        for later in range(place, count[level]):
            other = order[level, later]
            if other != term and not (has_margins and contains[other, term]):
                order[child, free] = other
                free += 1
                continue
            present[other], left_at[other] = False, child
            for pivot in range(starts[other], starts[other + 1]):
                for column in range(columns):
                    factor[rows, column] = inverse[pivot, column]
                for earlier in range(rows):
                    share = factor[earlier, pivot]
                    for column in range(columns):
                        factor[rows, column] -= share * factor[earlier, column]
                scale = 1 / np.sqrt(factor[rows, pivot])
                effect = slopes[child, pivot] * scale
                for column in range(columns):
                    factor[rows, column] *= scale
                    slopes[child, column] -= effect * factor[rows, column]
                rss[child] += effect * effect
                rows += 1
        for later in range(free):
            other = order[child, later]
            entry = block_starts[other]
            for row in range(starts[other], starts[other + 1]):
                for column in range(starts[other], starts[other + 1]):
                    value = blocks[level, entry]
                    for new in range(dropped[level], rows):
                        value -= factor[new, row] * factor[new, column]
                    blocks[child, entry] = value
                    entry += 1
        count[child], dropped[child], level, is_new = free, rows, child, True
    signals[NODES] += nodes % 65536


@_compiled
def enumerate_models(
    vectors: Any,
    fitted_on: int,
    floors: Any,
    leverages: Any,
    base_size: int,
    widths: Any,
    forced: int,
    contains: Any,
    is_margin: Any,
    perfect: float,
    board: Board,
    shelf: Shelf,
) -> None:
    """Visit every model, adding terms by modified Gram-Schmidt, which copes with any aliasing.

    `vectors[0]` has the shape (columns and the response, fits, coordinates); the other levels are work space. Each fit
    is made on the first `fitted_on` coordinates, and the rest are carried along: held-out rows for every fit but the
    first, or, if there are `leverages`, the rows themselves. The first `forced` terms are in every model.
    """
    terms = len(widths)
    depth, response, fits, coordinates = vectors.shape
    response -= 1
    starts = np.zeros(terms + 1, np.int64)
    for term in range(terms):
        starts[term + 1] = starts[term] + widths[term]
    upcoming, sizes = np.zeros(depth, np.int64), np.zeros(depth, np.int64)
    present = np.zeros(terms, np.bool_)
    largest = len(board.limits) - 1
    level, nodes, sizes[0] = 0, 0, base_size
    while level >= 0 and board.signals[STOP] == 0:
        term = upcoming[level]
        if term == terms or level == depth - 1 or (level < forced and term > level):
            level -= 1
            if level >= 0:
                present[upcoming[level] - 1] = False
            continue
        upcoming[level] += 1
        is_allowed = True
        for earlier in range(term if contains.size else 0):
            is_allowed &= present[earlier] or not contains[term, earlier]
        if is_allowed and level == forced + 1:
            is_allowed = not board.claimed[upcoming[forced] - 1, term]
            board.claimed[upcoming[forced] - 1, term] = True
        if not is_allowed:
            continue
        child, size = level + 1, sizes[level]
        # At the last level only the response needs to follow.
        needed = starts[term + 1] if child == depth - 1 else response
        for row in range(leverages.shape[1]):
            leverages[child, row] = leverages[level, row]
        for fit in range(fits):
            source = level
            for pivot in range(starts[term], starts[term + 1] + 1):
                direction = vectors[source, min(pivot, response), fit]
                square = 0.0
                if pivot < starts[term + 1]:
                    for at in range(fitted_on):
                        square += direction[at] * direction[at]
                is_new = square > 0 and square > floors[pivot, fit] ** 2
                if not is_new and (pivot < starts[term + 1] or source == child):
                    continue
                weight = 1 / square if is_new else 0.0
                size += is_new and fit == 0
                for row in range(leverages.shape[1]):
                    leverages[child, row] += weight * direction[fitted_on + row] ** 2
                for step in range(min(pivot + 1, starts[term + 1]), needed + 1):
                    column = response if step == needed else step
                    old, new, overlap = vectors[source, column, fit], vectors[child, column, fit], 0.0
                    for at in range(fitted_on):
                        overlap += direction[at] * old[at]
                    overlap *= weight
                    for at in range(coordinates):
                        new[at] = old[at] - overlap * direction[at]
                source = child
        is_idle = size == sizes[level] and term >= forced
        if size > largest or (is_idle and not is_margin[term]):
            continue
        present[term], sizes[child], upcoming[child], level = True, size, term + 1, child
        nodes += 1
        if nodes % 4096 == 0:
            board.signals[NODES] += 4096
        if child >= forced and not is_idle:
            loss = 0.0
            if leverages.shape[1]:
                for row in range(leverages.shape[1]):
                    slack = 1 - leverages[child, row]
                    loss += (vectors[child, response, 0, fitted_on + row] / slack) ** 2 if slack > 1e-10 else np.inf
            for fit in range(1, fits):
                for at in range(fitted_on, coordinates):
                    loss += vectors[child, response, fit, at] ** 2
            for at in range(fitted_on if fitted_on == coordinates else 0):
                loss += vectors[child, response, 0, at] ** 2
            if max(loss, perfect) < board.limits[size]:
                _record(board, shelf, size, max(loss, perfect), present)
    board.signals[NODES] += nodes % 4096
