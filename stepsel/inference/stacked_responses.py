"""Reruns a search on many responses side by side, on one design."""

import numpy as np

from stepsel.arrays import Floats
from stepsel.inference.reruns import Reruns
from stepsel.linalg.reduction import keep_rows
from stepsel.linalg.sweeps import has_tolerance
from stepsel.scoring.criteria import Cp
from stepsel.scoring.stacked import StackedContext, StackedScorer
from stepsel.search.stepwise import walk
from stepsel.sources.in_memory import reduce_sample

_CELLS = 8_000_000  # of work space for reruns side by side
_LARGEST_START = 128  # columns, which every lane must sweep in before it starts
_WIDEST_TERM = 32


def count_lanes(reruns: Reruns) -> int:
    """How many reruns go side by side; 0 if they are quicker one at a time."""
    plan = reruns.stackable_plan
    space = reruns.space
    if plan is None or not space.family.is_quadratic or isinstance(plan.rule, Cp):
        return 0
    columns = int(space.layout.widths.sum())
    start = len(space.layout.columns(plan.scope.start))
    widest = int(space.layout.widths.max())
    sweeps = start + min(columns, plan.steps) * widest
    lanes = min(_CELLS // max(space.nobs, columns * sweeps), 250)
    fits_in_memory = columns * max(space.nobs, columns) <= 4 * _CELLS
    if lanes < 10 or start > _LARGEST_START or widest > _WIDEST_TERM or not fits_in_memory:
        return 0
    if not plan.rule.tolerance:
        return lanes
    vectors = space.problem.vectors[:-1]
    return lanes if columns < space.nobs and has_tolerance(vectors @ vectors.T, plan.rule.tolerance) else 0


class SharedDesign:
    """The columns are reduced once, and each response then costs one product with them."""

    def __init__(self, reruns: Reruns) -> None:
        self._reruns = reruns
        space = reruns.space
        self._columns = space.problem.express(reduce_sample(reruns.sample, space.blocks, keep_rows))[:-1]
        self._gram = space.problem.vectors[:-1] @ space.problem.vectors[:-1].T

    def measure(self, responses: Floats, forced: list[int]) -> Floats:
        """Return R², partial R² and the size for each response; an R² is NaN where sweeping was not safe."""
        sample = self._reruns.sample
        space = self._reruns.space
        plan = self._reruns.stackable_plan
        assert plan is not None
        problem = space.problem
        weights = sample.prior_weights
        targets = (responses - (0 if sample.offset is None else sample.offset) - problem.shift[-1]) - problem.rest[-1]
        targets -= (targets @ weights)[:, None] * (space.intercept / problem.total_weight)
        targets *= np.sqrt(weights) / problem.scale[-1]
        border = np.column_stack([targets @ self._columns.T, np.einsum("ij,ij->i", targets, targets)])
        smallest = StackedScorer(space, forced, self._gram, border)
        scorer = StackedScorer(space, plan.scope.start, self._gram, border)
        total = border[:, -1] * problem.unit
        walk(plan, plan.rule.stacked(space, scorer), StackedContext.of(space, total[:, None]), lanes=len(total))
        is_safe = (scorer.is_safe & smallest.is_safe)[:, None]
        references = np.where(is_safe, np.column_stack([total, smallest.rss]), np.nan)
        return np.column_stack([np.maximum(1 - scorer.rss[:, None] / references, 0), scorer.rank])
