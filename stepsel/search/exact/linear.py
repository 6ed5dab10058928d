"""Sets up the kernels for linear models."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import ScopeError
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import keep_rows, triangular_factor
from stepsel.linalg.solution import Solution, independent
from stepsel.scoring.criteria import Criterion, HeldOut
from stepsel.scoring.held_out import training_problems
from stepsel.scoring.press import without_copies
from stepsel.scoring.scorer import Space
from stepsel.search.exact.root import Root
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.shortlist import STOP, Shortlist
from stepsel.search.exact.tree import Node, Verdict, containment, count_models
from stepsel.sources.rows import reduce_sample

MAX_COLUMNS = 1000
MAX_ENUMERATED = 10**10
# The kernel works on the inverse cross-product, so it loses as many digits as the largest variance inflation has.
_MAX_INFLATION = 1e5
_FEW_MODELS = 3_000_000  # with max_size, fewer than this are quicker to enumerate than to reach from the top
_WEAK_CURVATURE = 0.05  # below it bounds are weak, and in trials enumeration won up to terms⁵ / 1000 models
_BRIEF = 2**12  # a search of fewer models is not worth a thread


class LinearJudge:
    """Losses are in standard form."""

    def __init__(self, space: Space, shortlist: Shortlist, runner: Runner) -> None:
        self._space, self._shortlist, self._runner = space, shortlist, runner
        self._problem, self._contains = space.problem, containment(space)

    def __call__(self, node: Node) -> Verdict:
        """Finish a well-conditioned node in a kernel; otherwise branch on the term that is most nearly aliased."""
        space, problem, shortlist = self._space, self._problem, self._shortlist
        fixed, free = np.flatnonzero(node.fixed).tolist(), np.flatnonzero(node.free)
        base = Solution(problem, space.layout.columns(fixed))
        shortlist.add(base.rank, max(base.relative_rss, problem.perfect) * node.handicap, tuple(fixed))
        widths, room = space.layout.widths[free], shortlist.largest - base.rank
        is_wide = widths.sum() > problem.vectors.shape[1] + 8 or widths.sum() > MAX_COLUMNS
        if not len(free) or room < 0:
            return Verdict(base.rank, node.bound, None)
        count = count_models(widths, room) if is_wide or 3 * room < widths.sum() else np.inf
        if count > MAX_ENUMERATED and is_wide:
            raise ScopeError(
                f"With {widths.sum():,} candidate columns on {space.nobs:,} rows, bounds cannot help, and there "
                f"are {count:.3g} models to visit; the limit is {MAX_ENUMERATED:.0e}. Give a smaller max_size."
            )
        if is_wide or count < _FEW_MODELS:
            self._enumerate_by_rss(node)
            return Verdict(base.rank, node.bound, None)
        columns, owners = self._live_columns(base, free)
        whole = Solution(problem, np.append(base.columns, columns))
        rss, first = max(whole.relative_rss, problem.perfect), len(base.kept)
        if whole.rank < base.rank + len(columns):
            return Verdict(whole.rank, rss, self._first_aliased(whole, owners), is_aliased=True)
        if len(columns):
            terms, widths = self._live_terms(free, owners)
            triangle, effects = whole.triangle[first:, first:], whole.effects[first:]
            root = Root.of(triangle, effects, rss * node.handicap, whole.rank, widths, self._among(terms))
            inflation = np.diagonal(root.inverse)
            if root.curvature < _WEAK_CURVATURE and count < len(terms) ** 5 / 1000:
                self._enumerate_by_rss(node)
            elif inflation.max() > _MAX_INFLATION:
                return Verdict(whole.rank, rss, int(owners[inflation.argmax()]))
            else:
                self._bound(root, terms, fixed)
        return Verdict(whole.rank, rss, None)

    def _enumerate_by_rss(self, node: Node) -> None:
        vectors = self._problem.vectors
        self._enumerate(node, vectors[:, None], vectors.shape[1], self._problem.floors[:, None])

    def _enumerate(
        self, node: Node, vectors: Floats, fitted_on: int, floors: Floats, leverages: Floats | None = None
    ) -> None:
        from stepsel.search.exact.enumeration import enumerate_models

        space, shortlist = self._space, self._shortlist
        forced, terms = int(node.fixed.sum()), np.append(np.flatnonzero(node.fixed), np.flatnonzero(node.free))
        pick, widths = np.append(space.layout.columns(terms.tolist()), -1), space.layout.widths[terms]
        contains = self._among(terms) if self._contains.size else self._contains
        is_margin = contains.any(axis=0) if contains.size else np.zeros(len(terms), bool)
        least = Solution(self._problem, pick[: widths[:forced].sum()]).rank
        depth = 1 + min(len(terms), forced + shortlist.largest - least + int(is_margin.sum()))
        space.source.encoding.check_size(space.blocks, len(pick), depth * vectors[0].size)

        def arguments() -> tuple[Any, ...]:
            stack = np.empty((depth, len(pick), *vectors.shape[1:]))
            stack[0] = vectors[pick]
            hats = np.empty((depth, 0)) if leverages is None else np.tile(leverages, (depth, 1))
            start = (stack, fitted_on, np.ascontiguousarray(floors[pick]), hats, int(space.intercept))
            work = (np.zeros(depth, int), np.zeros(depth, int), np.zeros(len(terms), bool))
            return *start, np.append(0, np.cumsum(widths)), forced, contains, is_margin, self._problem.perfect, *work

        is_brief = 2 ** min(len(terms) - forced, 60) * vectors[0].size < 256 * _BRIEF
        self._run(enumerate_models, arguments, terms, [], is_brief, min(shortlist.largest + 1, len(shortlist.limits)))
        if shortlist.signals[STOP]:
            is_above_rss = vectors.shape[1] == 1
            bound = Solution(self._problem, pick[:-1]).relative_rss if is_above_rss else 0
            shortlist.leave_open(bound, least, shortlist.largest)

    def enumerate_by(self, criterion: Criterion) -> None:
        """Rank every model by PRESS or by its held-out error."""
        space, problem = self._space, self._problem
        root = Node(space.scope.required(), np.ones(len(space.scope.terms), bool), 0)
        fitted, carried, floors, leverages = [problem.vectors], [], [problem.floors], None
        if isinstance(criterion, HeldOut):
            carried.append(np.empty((len(problem.vectors), 0)))
            for training, held_out in training_problems(space, criterion.folds):
                # Every fold's errors must be in one unit before they are added.
                units = np.append(np.ones(len(held_out) - 1), training.scale[-1] / problem.scale[-1])[:, None]
                fitted.append(training.vectors * units)
                carried.append(held_out * units)
                floors.append(training.floors)
        else:
            sample = without_copies(space.source.rows("PRESS"))
            carried.append(problem.express(reduce_sample(sample, space.blocks, keep_rows)))
            leverages = sample.prior_weights * (space.intercept / problem.total_weight)
        parts = [_stacked(fitted), _stacked(carried)]
        self._enumerate(root, np.concatenate(parts, axis=2), parts[0].shape[2], np.column_stack(floors), leverages)

    def _live_columns(self, base: Solution, free: Ints) -> tuple[Ints, Ints]:
        """Leave out columns that are aliased in every model with their term: by the fixed terms, or by its margins."""
        layout, problem = self._space.layout, self._problem
        columns = layout.columns(free.tolist())
        everything = np.append(base.columns, columns)
        if len(everything) > problem.vectors.shape[1] or _has_aliasing(problem, everything):
            live = []
            for term in free.tolist():
                margins = np.flatnonzero(self._contains[term]).tolist() if self._contains.size else []
                chosen = np.concatenate([base.columns, layout.columns(margins), layout.of(term)])
                kept = independent(problem.vectors[chosen], problem.floors[chosen])[0]
                live.append(chosen[kept[kept >= len(chosen) - layout.widths[term]]])
            columns = np.concatenate(live)
        return columns, layout.owners[columns]

    @staticmethod
    def _first_aliased(whole: Solution, owners: Ints) -> int:
        aliased, _ = whole.dependencies
        return int(owners[aliased[0] - (whole.width - len(owners))])

    def _live_terms(self, free: Ints, owners: Ints) -> tuple[Ints, Ints]:
        """Return them with their widths. A term without live columns matters only as the margin of another."""
        widths = np.bincount(owners, minlength=free[-1] + 1)[free]
        is_used = (widths > 0) | self._among(free)[widths > 0].any(axis=0)
        return free[is_used], widths[is_used]

    def _bound(self, root: Root, terms: Ints, fixed: list[int]) -> None:
        from stepsel.search.exact.bounding import Stack, branch_and_bound
        from stepsel.search.exact.relaxation import Relaxation

        def arguments(is_greedy: bool) -> tuple[Any, ...]:
            return root, Stack.start(root), Relaxation.start(root), is_greedy

        self._run(branch_and_bound, partial(arguments, True), terms, fixed, True, None)
        self._run(branch_and_bound, partial(arguments, False), terms, fixed, len(terms) <= 24, None)

    def _among(self, terms: Ints) -> Mask:
        return self._contains[np.ix_(terms, terms)] if self._contains.size else np.zeros((len(terms),) * 2, bool)

    def _run(
        self,
        kernel: Any,
        arguments: Callable[[], tuple[Any, ...]],
        terms: Ints,
        fixed: list[int],
        is_brief: bool,
        sizes: int | None,
    ) -> None:
        shortlist, runner = self._shortlist, self._runner
        board = shortlist.board(len(terms), sizes)
        shelves = [shortlist.shelf(len(terms)) for _ in range(1 if is_brief else runner.threads)]
        calls = [(*arguments(), board, shelf) for shelf in shelves]
        if not kernel.signatures:
            started = time.monotonic()
            kernel.compile(tuple(map(kernel.typeof_pyval, calls[0])))
            runner.discount(time.monotonic() - started)
        if is_brief:
            kernel(*calls[0])
        else:
            runner.run([partial(kernel, *call) for call in calls])
        for shelf in shelves:
            shortlist.collect(shelf, terms, fixed)


def _has_aliasing(problem: Problem, columns: Ints) -> bool:
    pivots = np.abs(np.diagonal(triangular_factor(problem.vectors[columns].T)))
    return bool((pivots <= problem.floors[columns]).any())


def _stacked(matrices: list[Floats]) -> Floats:
    """Pad with zero coordinates to one length."""
    stack = np.zeros((len(matrices[0]), len(matrices), max(matrix.shape[1] for matrix in matrices)))
    for place, matrix in enumerate(matrices):
        stack[:, place, : matrix.shape[1]] = matrix
    return stack
