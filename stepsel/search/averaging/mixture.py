"""What is kept of many weighted models: sums that can be pooled, and the best few."""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.linalg.reduction import triangular_factor


class Mixture(NamedTuple):
    """Means over models, each weighted by exp(-criterion/2). `log_weight` is the log of the weights' sum.

    `terms` and `columns` have the share of the weight that holds each term, and that estimates each column.
    `parameters` are the upper model's, laid out as the rows of `Fit.root`, with zero where a model lacks one. `root`
    times its transpose is their covariance, within the models and between them. `effects` are those of any
    absorbed factors.
    A *stack* of mixtures has one more axis, the first, in every field. A single model is a mixture too.
    """

    log_weight: Floats
    terms: Floats
    columns: Floats
    rank: Floats
    dispersion: Floats
    effects: Floats
    parameters: Floats
    root: Floats


def pool(stack: Mixture) -> Mixture:
    top = stack.log_weight.max()
    weights = np.exp(stack.log_weight - top)
    total = weights.sum()
    weights /= total
    *means, parameters = (weights @ field for field in stack[1:-1])
    spread = np.concatenate([stack.root, (stack.parameters - parameters)[:, :, None]], axis=2)
    rows = (spread * np.sqrt(weights)[:, None, None]).swapaxes(1, 2)
    root = np.zeros((len(parameters), len(parameters)))
    if len(parameters):
        factor = triangular_factor(rows.reshape(-1, len(parameters)))
        root[:, : len(factor)] = factor.T
    return Mixture(top + np.log(total), *means, parameters, root)  # type: ignore[call-arg]


class Leaders(NamedTuple):
    """Some models: their terms, in a row for each, and their criteria."""

    masks: Mask
    values: Floats
    deviances: Floats
    ranks: Ints

    def best(self, count: int) -> "Leaders":
        """Of models that tie, the one with fewer terms comes first."""
        order = np.lexsort((self.masks.sum(axis=1), self.values))[:count]
        return Leaders(*(field[order] for field in self))


class Weighed(NamedTuple):
    """`count` models, of which `leaders` are the best, in order."""

    count: int  # type: ignore[assignment]
    mixture: Mixture
    leaders: Leaders

    def joined(self, other: "Weighed", keep: int) -> "Weighed":
        leaders = Leaders(*map(np.concatenate, zip(self.leaders, other.leaders)))
        stack = Mixture(*map(np.array, zip(self.mixture, other.mixture)))
        return Weighed(self.count + other.count, pool(stack), leaders.best(keep))


class Request(NamedTuple):
    """Weigh the models whose criterion is at most `ceiling` and whose rank is at most `largest`; list `keep` of them.

    Without `estimates`, a mixture has no parameters.
    """

    largest: int
    ceiling: float = np.inf
    keep: int = 1
    estimates: bool = True
    n_jobs: int = 1
    progress: bool = False
