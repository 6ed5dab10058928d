"""Lays out the arguments of the compiled kernels, runs them on threads, and collects what they find."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.fitting.space import Space
from stepsel.linalg.solution import rss_floor
from stepsel.scoring.criteria import Criterion, HeldOut
from stepsel.scoring.held_out import training_problems
from stepsel.scoring.press import rows_and_leverages
from stepsel.search.exact.root import Root
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.shortlist import STOP, Shortlist
from stepsel.search.exact.tree import Node, containment, least_size

_BRIEF = 2**20  # less work than this is not worth a thread, and ends too soon to need the clock or Ctrl-C
_compiled: set[tuple[Any, ...]] = set()


class Kernels:
    """Losses are in standard form."""

    def __init__(self, space: Space, shortlist: Shortlist, runner: Runner) -> None:
        self._space = space
        self._shortlist = shortlist
        self._runner = runner
        self._problem = space.problem

    def bound(self, root: Root, terms: Ints, fixed: list[int]) -> None:
        from stepsel.search.exact.bounding import Stack, branch_and_bound
        from stepsel.search.exact.relaxation import Relaxation
        from stepsel.search.exact.screening import Screen

        def arguments(is_greedy: bool) -> tuple[Any, ...]:
            screen = Screen.start(root)
            return root, Stack.start(root), Relaxation.start(root) if screen is None else None, screen, is_greedy

        is_brief = 2 ** len(root.slopes) * self._shortlist.goal.per_size <= _BRIEF
        self._run(branch_and_bound, partial(arguments, True), terms, fixed, is_brief=True)
        self._run(branch_and_bound, partial(arguments, False), terms, fixed, is_brief)

    def enumerate_by_rss(self, node: Node) -> None:
        vectors = self._problem.vectors
        self._enumerate(node, vectors[:, None], vectors.shape[1], self._problem.floors[:, None])

    def enumerate_by(self, criterion: Criterion) -> None:
        """Rank every model by PRESS or by its held-out error."""
        space = self._space
        problem = self._problem
        root = Node(space.scope.required(), np.ones(len(space.scope.terms), bool), 0)
        fitted = [problem.vectors]
        carried = []
        floors = [problem.floors]
        leverages = None
        if isinstance(criterion, HeldOut):
            carried.append(np.empty((len(problem.vectors), 0)))
            for training, held_out in training_problems(space, criterion.folds):
                # Every fold's errors must be in one unit before they are added.
                units = np.append(np.ones(len(held_out) - 1), training.scale[-1] / problem.scale[-1])[:, None]
                fitted.append(training.vectors * units)
                carried.append(held_out * units)
                floors.append(training.floors)
        else:
            rows, leverages = rows_and_leverages(space)
            carried.append(rows)
        parts = [_stacked(fitted), _stacked(carried)]
        self._enumerate(root, np.concatenate(parts, axis=2), parts[0].shape[2], np.column_stack(floors), leverages)

    def _enumerate(
        self, node: Node, vectors: Floats, fitted_on: int, floors: Floats, leverages: Floats | None = None
    ) -> None:
        from stepsel.search.exact.enumeration import enumerate_models

        space = self._space
        shortlist = self._shortlist
        forced = int(node.fixed.sum())
        terms = np.append(np.flatnonzero(node.fixed), np.flatnonzero(node.free))
        pick = np.append(space.layout.columns(terms.tolist()), -1)
        widths = space.layout.widths[terms]
        contains = containment(space.scope, terms if space.scope.has_interactions else terms[:0])
        inner, outer = space.scope.margins
        is_margin = space.scope.mask(inner[node.present[outer]].tolist())[terms]
        least = least_size(space, node.fixed)
        depth = 1 + min(len(terms), forced + shortlist.largest - least + int(is_margin.sum()))
        space.source.encoding.check_size(space.blocks, len(pick), depth * vectors[0].size)

        def arguments() -> tuple[Any, ...]:
            stack = np.empty((depth, len(pick), *vectors.shape[1:]))
            stack[0] = vectors[pick]
            hats = np.empty((depth, 0)) if leverages is None else np.tile(leverages, (depth, 1))
            start = (stack, fitted_on, np.ascontiguousarray(floors[pick]), hats, self._problem.base_rank)
            work = (np.zeros(depth, int), np.zeros(depth, int), np.zeros(len(terms), bool))
            return *start, np.append(0, np.cumsum(widths)), forced, contains, is_margin, self._problem.perfect, *work

        is_brief = 2 ** min(len(terms) - forced, 60) * vectors[0].size < _BRIEF
        self._run(enumerate_models, arguments, terms, [], is_brief)
        if shortlist.signals[STOP]:
            is_above_rss = vectors.shape[1] == 1
            bound = rss_floor(self._problem, pick[:-1]) if is_above_rss else 0
            shortlist.leave_open(bound, least, shortlist.largest)

    def _run(
        self, kernel: Any, arguments: Callable[[], tuple[Any, ...]], terms: Ints, fixed: list[int], is_brief: bool
    ) -> None:
        shortlist = self._shortlist
        runner = self._runner
        board = shortlist.board(len(terms))
        shelves = [shortlist.shelf(len(terms)) for _ in range(1 if is_brief else runner.threads)]
        calls = [(*arguments(), board, shelf) for shelf in shelves]
        if (variant := (kernel, *map(type, calls[0]))) not in _compiled:
            started = time.monotonic()
            kernel.compile(tuple(map(kernel.typeof_pyval, calls[0])))
            runner.discount(time.monotonic() - started)
            _compiled.add(variant)
        if is_brief:
            kernel(*calls[0])
        else:
            runner.run([partial(kernel, *call) for call in calls])
        for shelf in shelves:
            shortlist.collect(shelf, terms, fixed)


def _stacked(matrices: list[Floats]) -> Floats:
    """Pad with zero coordinates to one length."""
    stack = np.zeros((len(matrices[0]), len(matrices), max(matrix.shape[1] for matrix in matrices)))
    for place, matrix in enumerate(matrices):
        stack[:, place, : matrix.shape[1]] = matrix
    return stack
