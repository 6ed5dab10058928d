"""How the compiled kernels record a model.

Several threads run one kernel on one problem. They share `board`, and each has its own `shelf` of results. The shared
arrays need no locks: any limit that a thread writes is valid, and a subtree claimed twice is only searched twice.
"""

from stepsel.arrays import Mask
from stepsel.compiled import helper
from stepsel.search.exact.shortlist import BEST, Board, Shelf


@helper(allocates=False)
def record(board: Board, shelf: Shelf, size: int, loss: float, present: Mask) -> None:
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
    goal = board.goal
    score = goal.slopes[size] * loss + goal.offsets[size]
    if score < board.signals[BEST]:
        board.signals[BEST] = score
        for other in range(len(board.limits)):
            limit = (score * goal.stretch + goal.margin - goal.offsets[other]) / goal.slopes[other]
            board.limits[other] = min(board.limits[other], limit)
