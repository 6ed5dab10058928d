"""Branch and bound for likelihoods, which fits the models of many nodes in one batch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.fitting.space import Space
from stepsel.scoring.submodels import Submodels, batch_size
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.shortlist import NODES, Shortlist
from stepsel.search.lattice import Lattice
from stepsel.tolerances import BOUND_SLACK

_BATCH = 96  # more would fit models that a better one in the same batch rules out


class _Branch(NamedTuple):
    """The models between two codes, and those codes' ranks. None has a deviance below `bound`."""

    fixed: int
    present: int
    smallest: int
    largest: int
    bound: float


class BatchedSearch:
    """Dropping a term cannot lower the deviance, so a model bounds all those within it."""

    def __init__(self, space: Space, submodels: Submodels, shortlist: Shortlist, runner: Runner) -> None:
        self._space = space
        self._submodels = submodels
        self._shortlist = shortlist
        self._runner = runner
        self._known: dict[bytes, float] = {}

    def run(self) -> None:
        space = self._space
        shortlist = self._shortlist
        self._lattice = lattice = Lattice(space.scope, self._by_importance())
        self._ranks = (space.rank_of(space.layout.widths[lattice.free]) - space.rank_of(0)).tolist()
        smallest = space.rank_of(int(space.layout.widths[lattice.required].sum()))
        stack = [_Branch(0, lattice.upper, smallest, smallest + sum(self._ranks), -np.inf)]
        room = min(batch_size(space), _BATCH)
        while stack and not self._runner.should_stop():
            batch: list[_Branch] = []
            while stack and len(batch) < room:
                branch = stack.pop()
                if shortlist.could_improve(branch.bound, branch.smallest, branch.largest):
                    batch.append(branch)
            deviances = self._fit(lattice.masks(np.array([branch.present for branch in batch], np.int64)))
            sizes = np.abs(np.nan_to_num(deviances)) + 0.1
            bounds = deviances - BOUND_SLACK * sizes  # iterative fits are not exact
            for branch, bound in zip(reversed(batch), bounds[::-1].tolist()):
                stack += self._children(branch._replace(bound=bound) if bound < np.inf else branch)
        for branch in stack:
            shortlist.leave_open(branch.bound, branch.smallest, branch.largest)

    def _by_importance(self) -> list[int]:
        """Eliminate backward. That gives every size a deviance to beat, and the terms that are dearest to lose."""
        scope = self._space.scope
        model = np.ones(len(scope.terms), bool)
        (deviance,) = self._fit(model[None])
        dropped: list[int] = []
        while len(terms := np.flatnonzero(scope.movable(model[None])[0] & model)):
            if self._runner.should_stop():
                break
            smaller = np.tile(model, (len(terms), 1))
            smaller[np.arange(len(terms)), terms] = False
            deviances = self._fit(smaller)
            with np.errstate(invalid="ignore"):
                place = int(np.argmin((deviances - deviance) / np.maximum(self._space.layout.widths[terms], 1)))
            model = smaller[place]
            deviance = deviances[place]
            dropped.append(int(terms[place]))
        return sorted(np.flatnonzero(model).tolist(), key=scope.degrees.__getitem__) + dropped[::-1]

    def _children(self, branch: _Branch) -> Iterator[_Branch]:
        """Each lacks one free term and keeps those before it. The first has the most models and the worst fit."""
        fixed, present, smallest, largest, bound = branch
        for place, rank in enumerate(self._ranks):
            if (present & ~fixed) >> place & 1:
                if self._shortlist.could_improve(bound, smallest, largest - rank):
                    lost = present & self._lattice.containers[place]
                    rest = largest - rank - sum(self._ranks[at] for at in range(lost.bit_length()) if lost >> at & 1)
                    yield _Branch(fixed, present & ~lost & ~(1 << place), smallest, rest, bound)
                # A term's margins come before it, so they are fixed already.
                fixed |= 1 << place
                smallest += rank

    def _fit(self, masks: Mask) -> Floats:
        keys = [mask.tobytes() for mask in masks]
        new = [place for place, key in enumerate(keys) if key not in self._known]
        if new:
            points = self._submodels.fit(masks[new])
            self._shortlist.signals[NODES] += len(new)
            for place, deviance, rank in zip(new, points.deviances.tolist(), points.ranks.tolist()):
                self._known[keys[place]] = deviance
                if deviance <= self._shortlist.limits[rank]:
                    self._shortlist.add(rank, deviance, tuple(masks[place].nonzero()[0].tolist()))
        return np.array([self._known[key] for key in keys])
