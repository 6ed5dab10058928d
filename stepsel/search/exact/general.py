"""Judges nodes with an ordinary scorer: for likelihoods, users' criteria, and scopes whose coding varies."""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Mask
from stepsel.errors import FitError
from stepsel.fitting.space import Space
from stepsel.linalg.solution import independent
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.engines import Engine
from stepsel.scoring.scorer import Fits
from stepsel.search.exact.shortlist import Shortlist
from stepsel.search.exact.tree import Node, Verdict, least_size
from stepsel.tolerances import BOUND_SLACK


class GeneralJudge:
    def __init__(self, space: Space, criterion: Criterion, shortlist: Shortlist) -> None:
        self._space = space
        self._criterion = criterion
        self._shortlist = shortlist
        # Only a deviance cannot fall when a term leaves, and only while the other terms keep their columns.
        self._has_bounds = (
            criterion.is_of_deviance_and_rank and space.has_fixed_coding(()) and not _is_barely_aliased(space)
        )
        self._scored: dict[bytes, Fits] = {}

    def __call__(self, node: Node) -> Verdict | None:
        free = np.flatnonzero(node.free)
        # Fixing a term leaves the largest model as it was, and that node comes next.
        key = node.present.tobytes()
        if key not in self._scored:
            model = np.flatnonzero(node.present).tolist()
            moves = node.free & self._space.scope.movable(node.present[None])[0] & self._has_bounds
            self._scored = {key: score_model(self._space, self._criterion, model, moves)}
        fits = self._scored[key]
        losses = fits.loss_or_deviance
        size = int(fits.rank[-1])
        loss = float(losses[-1])
        self._shortlist.add(size, loss, tuple(np.flatnonzero(node.present).tolist()))
        if not len(free):
            return None
        if not (self._has_bounds and np.isfinite(loss)):
            return Verdict(self._shortlist.largest, -np.inf, int(free[0]))
        term = int(free[losses[free].argmax()])
        slack = bound_slack(self._space) * (abs(loss) + 0.1)
        return Verdict(size, loss - slack, term, (losses[term] if np.isfinite(losses[term]) else loss) - slack)


def bound_slack(space: Space) -> float:
    """The share by which a bound is loosened, if the fits that it comes from are iterative."""
    return 0.0 if space.family.is_quadratic else BOUND_SLACK


def score_model(space: Space, criterion: Criterion, model: Sequence[int], moves: Mask) -> Fits:
    """Score a model and some moves from it. One that has no fit scores infinity, and the search goes on."""
    own = space.quiet()
    try:
        fits = criterion.scorer(own, model, Engine()).try_moves(moves)
    except FitError:
        own.note("failed", "the starting model")
        fits = Fits(
            np.full(len(moves) + 1, np.inf), np.full(len(moves) + 1, least_size(space, space.scope.mask(model)))
        )
    for problem, subjects in own.notes.items():
        for subject in subjects:
            space.note(problem, "some of the models" if subject == "the starting model" else subject)
    return fits


def _is_barely_aliased(space: Space) -> bool:
    """A column just inside the tolerance may count in a smaller model, which then fits better than the larger."""
    vectors = space.problem.vectors[:-1]
    floors = space.problem.floors[:-1]
    return len(independent(vectors, floors)[0]) < len(independent(vectors, floors / 100)[0])
