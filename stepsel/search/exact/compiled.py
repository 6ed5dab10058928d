"""What the compiled kernels share. Importing this module imports numba.

Several threads run one kernel on one problem. They share `board`, and each has its own `shelf` of results. The shared
arrays need no locks: any limit that a thread writes is valid, and a subtree claimed twice is only searched twice.
"""

from collections.abc import Callable
from typing import Any

import numba

from stepsel.search.exact.shortlist import BEST, Board, Shelf

# Kernels allocate nothing, so numba need not count references.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(function, nogil=True, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Any:
    """For functions that only kernels call; without a Python entry point they compile in half the time."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


@helper
def record(board: Board, shelf: Shelf, size: int, loss: float, present: Any) -> None:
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
