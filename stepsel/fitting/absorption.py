"""The effects of a fit's absorbed factors."""

from dataclasses import dataclass

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.linalg.groups import Groups, GroupSolver
from stepsel.sources.designs import groups_of


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """`values` has an effect for each level of each absorbed factor, which adds to the fit's centred predictor.

    `loadings` has the same for each column that is not aliased: its fit on the factors, under the weights of `solver`.
    Effects that `run_away` belong to levels whose outcomes are all at one end of their range.
    """

    values: Floats
    loadings: Floats
    solver: GroupSolver
    run_away: bool = False

    def __post_init__(self) -> None:
        """A level that a fold or a resample lacks gets its factor's mean effect."""
        totals = self.solver.totals
        for span in self.solver.groups.spans:
            if len(empty := np.flatnonzero(totals[span] == 0)) and totals[span].any():
                used = self.solver.groups.sums(np.ones((1, self.solver.groups.rows)))[0, span]
                self.values[span][empty[used[empty] == 0]] = np.average(self.values[span], weights=totals[span])

    def by_factor(self, constant: float) -> list[Floats]:
        """The first factor's effects take in the constant, and the first effect of each other factor."""
        first, *others = (self.values[span] for span in self.solver.groups.spans)
        return [first + (constant + sum(other[0] for other in others)), *(other - other[0] for other in others)]


def nested_rank(sample: Sample, clusters: Ints) -> int:
    """How many absorbed parameters a clustered covariance does not count: those of factors nested in the clusters."""
    groups = groups_of(sample)
    if groups is None:
        return 0
    others = []
    for codes, count in zip(groups.codes, groups.counts):
        cluster_of_level = np.empty(count, clusters.dtype)
        cluster_of_level[codes] = clusters
        if (cluster_of_level[codes] != clusters).any():
            others.append((codes, count))
    if len(others) == len(groups.codes):
        return 0
    return groups.rank - (Groups(*zip(*others)).rank if others else 1)
