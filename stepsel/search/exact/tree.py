"""The top of the search tree, in Python. It works with any scorer, and hands to the kernels whatever suits them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Ints, Mask
from stepsel.fitting.space import Space
from stepsel.formula.scope import Scope
from stepsel.linalg.solution import Solution
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.shortlist import NODES, Shortlist
from stepsel.tolerances import ALIASED_HANDICAP


class Node(NamedTuple):
    """The models that hold every `fixed` term and no term outside `present`. None has a loss below `bound`."""

    fixed: Mask
    present: Mask
    bound: float
    handicap: float = 1.0  # on the losses; it decides exact ties against the later of two aliased terms

    @property
    def free(self) -> Mask:
        return self.present & ~self.fixed


class Verdict(NamedTuple):
    """What is known of a node's largest model, and the term to branch on."""

    size: int
    bound: float
    term: int
    bound_without: float = -np.inf
    is_aliased: bool = False


def containment(scope: Scope, terms: Ints) -> Mask:
    """`contains[outer, inner]`, by the places of these terms."""
    places = np.full(len(scope.terms), -1)
    places[terms] = np.arange(len(terms))
    inner, outer = places[np.array(scope.margins)]
    is_among = (inner >= 0) & (outer >= 0)
    contains = np.zeros((len(terms), len(terms)), bool)
    contains[outer[is_among], inner[is_among]] = True
    return contains


def search_tree(space: Space, shortlist: Shortlist, runner: Runner, judge: Callable[[Node], Verdict | None]) -> None:
    """Split each node into the models with a term and those without it. A finished node gets no verdict."""
    scope = space.scope
    inner, outer = scope.margins
    stack = [Node(scope.required(), np.ones(len(scope.terms), bool), -np.inf)]
    is_first = True
    while stack:
        node = stack.pop()
        smallest = least_size(space, node.fixed)
        if not shortlist.could_improve(node.bound, smallest, shortlist.largest):
            continue
        if not is_first and runner.should_stop():
            shortlist.leave_open(node.bound, smallest, shortlist.largest)
            continue
        is_first = False
        verdict = judge(node)
        shortlist.signals[NODES] += 1
        if verdict is None or not shortlist.could_improve(verdict.bound, smallest, verdict.size):
            continue
        fixed = node.fixed.copy()
        present = node.present.copy()
        fixed[[verdict.term, *inner[outer == verdict.term]]] = True
        present[[verdict.term, *outer[inner == verdict.term]]] = False
        without = Node(node.fixed, present, max(verdict.bound, verdict.bound_without), node.handicap)
        stack += [
            without,
            Node(fixed, node.present, verdict.bound, node.handicap + ALIASED_HANDICAP * verdict.is_aliased),
        ]


def least_size(space: Space, fixed: Mask) -> int:
    if not fixed.any() or not space.has_fixed_coding(()):
        return space.rank_of(0)
    return space.rank_of(len(Solution(space.problem, space.layout.columns(np.flatnonzero(fixed).tolist())).kept))


def count_models(widths: Ints, room: int) -> float:
    """Count the sets of terms that have at most `room` columns; with marginality, fewer are models."""
    counts = np.zeros(max(min(room, int(widths.sum())), 0) + 1)
    counts[0] = 1
    with np.errstate(over="ignore"):
        for width in widths[widths < len(counts)].tolist():
            counts[width:] = counts[width:] + counts[: len(counts) - width]
    return float(counts.sum())
