"""Decides, for each node of a linear model's tree, between bounding, enumerating and branching further."""

import math

import numpy as np

from stepsel.arrays import Ints
from stepsel.errors import ScopeError
from stepsel.fitting.space import Space
from stepsel.linalg.solution import Solution, independent, rss_floor
from stepsel.search.exact.kernels import Kernels
from stepsel.search.exact.root import Root
from stepsel.search.exact.shortlist import Shortlist
from stepsel.search.exact.tree import Node, Verdict, containment, count_models
from stepsel.tolerances import ALIASING, INFLATION_FOR_RANKING, INFLATION_OVER_RSS

MAX_COLUMNS = 1000
MAX_ENUMERATED = 10**10
_MODELS_PER_NODE = 40_000  # enumerated in the time that one node takes in Python
_TEXTBOOK_MODELS = 2**15  # are enumerated in a millisecond, by the kernel that is by far the quicker to compile
_FEW_MODELS = 3_000_000  # are enumerated in a tenth of a second
_WEAK_CURVATURE = 0.05  # below it bounds are weak, and in trials enumeration won up to terms⁵ / 1000 models


class LinearJudge:
    """Losses are in standard form."""

    def __init__(self, space: Space, shortlist: Shortlist, kernels: Kernels) -> None:
        self._space = space
        self._problem = space.problem
        self._shortlist = shortlist
        self._kernels = kernels

    def __call__(self, node: Node) -> Verdict | None:
        """Finish a well-conditioned node in a kernel; otherwise branch on the term that is most nearly aliased."""
        space = self._space
        problem = self._problem
        shortlist = self._shortlist
        fixed = np.flatnonzero(node.fixed).tolist()
        free = np.flatnonzero(node.free)
        base = Solution(problem, space.layout.columns(fixed))
        shortlist.add(base.rank, max(base.relative_rss, problem.perfect) * node.handicap, tuple(fixed))
        widths = space.layout.widths[free]
        room = shortlist.largest - base.rank
        is_wide = widths.sum() > problem.vectors.shape[1] + 8 or widths.sum() > MAX_COLUMNS
        if not len(free) or room < 0:
            return None
        count = count_models(widths, room)
        is_shallow = 3 * room < widths.sum()
        if count > MAX_ENUMERATED and is_wide:
            raise ScopeError(
                f"With {widths.sum():,} candidate columns on {space.nobs:,} rows, bounds cannot help, and there "
                f"are {count:.3g} models to visit; the limit is {MAX_ENUMERATED:.0e}. Give a smaller max_size."
            )
        if is_wide or count <= _TEXTBOOK_MODELS or (is_shallow and count < _FEW_MODELS):
            self._kernels.enumerate_by_rss(node)
            return None
        whole, owners = self._largest(base, free)
        if len(whole.kept) < whole.width:
            return self._judge_aliased(node, whole, owners, count)
        rss = max(whole.relative_rss, problem.perfect)
        first = len(base.kept)
        if not len(owners):
            return None
        terms, widths = self._live_terms(free, owners)
        triangle = whole.triangle[first:, first:]
        effects = whole.effects[first:]
        root = Root.of(triangle, effects, rss * node.handicap, whole.rank, widths, containment(space.scope, terms))
        inflation = np.diagonal(root.inverse)
        most = INFLATION_FOR_RANKING if root.is_relaxed else max(INFLATION_FOR_RANKING, INFLATION_OVER_RSS * rss)
        fragile = np.count_nonzero(inflation > most)
        is_weak = is_shallow and root.curvature < _WEAK_CURVATURE and count < len(terms) ** 5 / 1000
        if is_weak or (fragile and count < min(_FEW_MODELS, _MODELS_PER_NODE << int(fragile))):
            self._kernels.enumerate_by_rss(node)
        elif fragile:
            return Verdict(whole.rank, rss, int(owners[inflation.argmax()]))
        else:
            self._kernels.bound(root, terms, fixed)
        return None

    def _largest(self, base: Solution, free: Ints) -> tuple[Solution, Ints]:
        """Fit the node's largest model, and say which term owns each free column.

        It leaves out columns that are aliased in every model with their term: by the fixed terms, or by its margins.
        """
        layout = self._space.layout
        problem = self._problem
        inner, outer = self._space.scope.margins
        whole = Solution(problem, np.append(base.columns, layout.columns(free.tolist())))
        if len(whole.kept) < whole.width:
            live = [base.columns]
            for term in free.tolist():
                margins = np.sort(inner[outer == term]).tolist()
                chosen = np.concatenate([base.columns, layout.columns(margins), layout.of(term)])
                kept = independent(problem.vectors[chosen], problem.floors[chosen])[0]
                live.append(chosen[kept[kept >= len(chosen) - layout.widths[term]]])
            if len(columns := np.concatenate(live)) < whole.width:
                whole = Solution(problem, columns)
        return whole, layout.owners[whole.chosen[len(base.columns) :]]

    def _judge_aliased(self, node: Node, whole: Solution, owners: Ints, count: float) -> Verdict | None:
        aliased, combinations = whole.dependencies
        first = whole.width - len(owners)
        # Each dependency multiplies the nodes by the number of ways to break it.
        ways = 1 + (np.abs(combinations[:, whole.kept >= first]) > ALIASING).sum(axis=1)
        if count <= MAX_ENUMERATED and math.log(count / _MODELS_PER_NODE) < np.log(ways).sum():
            self._kernels.enumerate_by_rss(node)
            return None
        size = whole.width + self._problem.base_rank
        bound = rss_floor(self._problem, whole.chosen)
        return Verdict(size, bound, int(owners[aliased[0] - first]), is_aliased=True)

    def _live_terms(self, free: Ints, owners: Ints) -> tuple[Ints, Ints]:
        """Return them with their widths. A term without live columns matters only as the margin of another."""
        widths = np.bincount(owners, minlength=free[-1] + 1)[free]
        is_used = (widths > 0) | containment(self._space.scope, free)[widths > 0].any(axis=0)
        return free[is_used], widths[is_used]
