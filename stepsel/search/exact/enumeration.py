"""The compiled kernel for when bounds cannot help: PRESS, held-out error, and more columns than rows."""

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.compiled import kernel
from stepsel.search.exact.shelving import record
from stepsel.search.exact.shortlist import NODES, STOP, Board, Shelf
from stepsel.tolerances import FULL_LEVERAGE, SAME_ARITHMETIC


@kernel(allocates=False)
def enumerate_models(
    vectors: Floats,
    fitted_on: int,
    floors: Floats,
    leverages: Floats,
    base_size: int,
    starts: Ints,
    forced: int,
    contains: Mask,
    is_margin: Mask,
    perfect: float,
    upcoming: Ints,
    sizes: Ints,
    present: Mask,
    board: Board,
    shelf: Shelf,
) -> None:
    """Visit every model, adding terms by modified Gram-Schmidt, which copes with any aliasing.

    `vectors[0]` has the shape (columns and the response, fits, coordinates); the other levels, like `upcoming`, `sizes`
    and `present`, are work space. Each fit is made on the first `fitted_on` coordinates, and the rest are carried
    along: held-out rows for every fit but the first, or, if there are `leverages`, the rows themselves. The first
    `forced` terms are in every model. `contains` is empty if there are no interactions.
    """
    terms = len(present)
    depth, response, fits, coordinates = vectors.shape
    response -= 1
    largest = len(shelf.losses) - 1
    level = 0
    nodes = 0
    sizes[0] = base_size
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
        child = level + 1
        size = sizes[level]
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
                    old = vectors[source, column, fit]
                    new = vectors[child, column, fit]
                    overlap = 0.0
                    for at in range(fitted_on):
                        overlap += direction[at] * old[at]
                    overlap *= weight
                    for at in range(coordinates):
                        new[at] = old[at] - overlap * direction[at]
                source = child
        is_idle = size == sizes[level] and term >= forced
        if size > largest or (is_idle and not is_margin[term]):
            continue
        present[term] = True
        sizes[child] = size
        upcoming[child] = term + 1
        level = child
        nodes += 1
        if nodes % 4096 == 0:
            board.signals[NODES] += 4096
        if child >= forced and not is_idle:
            loss = 0.0
            if leverages.shape[1]:
                for row in range(leverages.shape[1]):
                    slack = 1 - leverages[child, row]
                    error = vectors[child, response, 0, fitted_on + row] / slack
                    loss += error**2 if slack > FULL_LEVERAGE else np.inf
            for fit in range(1, fits):
                for at in range(fitted_on, coordinates):
                    loss += vectors[child, response, fit, at] ** 2
            for at in range(fitted_on if fitted_on == coordinates else 0):
                loss += vectors[child, response, 0, at] ** 2
            # Of models that tie, the first met stays.
            if max(loss, perfect) * (1 + SAME_ARITHMETIC) < board.limits[size]:
                record(board, shelf, size, max(loss, perfect), present)
    board.signals[NODES] += nodes % 4096
