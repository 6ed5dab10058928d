"""Stability selection: the terms that a selector keeps on most halves of the rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, number, whole_number
from stepsel.arrays import Mask
from stepsel.errors import FitError, StepselError
from stepsel.inference.repeating import generator, repeat
from stepsel.inference.reruns import Reruns, Troubles
from stepsel.public.models import Model, model_of, selection_note
from stepsel.report.plots.inference import plot_stability
from stepsel.report.table import Report, Table
from stepsel.sources.folds import Folds
from stepsel.tolerances import SAME_RESULT

_MOST_LEFT_OUT = 5  # of the terms below the threshold, in a printout


class StabilitySelection(Report):
    """The outcome of `stability_selection`.

    Attributes
    ----------
    shares : Series
        For each term that is not forced, the share of halves that select it, the largest first.
    terms : list of str
        Those whose share reaches `threshold`, and the forced ones.
    mean_size : float
        How many terms a half selects on average, the forced ones not counted.
    bound : float
        The most false selections to expect among `terms` (Meinshausen and Bühlmann 2010).
    unimodal_bound : float
        Shah and Samworth's (2013) tighter bound. It also assumes that the share of pairs in which both halves select
        a false term has a unimodal distribution.
    """

    def __init__(self, reruns: Reruns, included: Mask, threshold: float, troubles: Troubles, seed: int) -> None:
        procedure = reruns.procedure
        is_free = ~procedure.space.scope.required()
        shares = included.mean(axis=0)
        self._procedure = procedure
        self._selected = np.flatnonzero(~is_free | (shares >= threshold)).tolist()
        self._pairs = len(included) // 2
        self.threshold = threshold
        self.troubles = troubles
        self.seed = seed
        self.shares = pd.Series(shares, procedure.labels)[is_free].sort_values(ascending=False, kind="stable")
        self.terms = list(map(procedure.space.scope.label, self._selected))
        self.mean_size = float(self.shares.sum())
        by_chance = self.mean_size / max(len(self.shares), 1)
        self.bound = self.mean_size * by_chance / (2 * threshold - 1)
        factor = _unimodal_factor(threshold, self._pairs, by_chance)
        self.unimodal_bound = min(self.bound, self.mean_size * by_chance * factor)

    @cached_property
    def model(self) -> Model:
        """The ordinary fit of `terms` on all the rows. Its p-values ignore the selection."""
        spec = self._procedure.start.with_formula(self._procedure.space.scope.formula_of(self._selected))
        return model_of(spec, selection_note(spec)).checked()

    def plot(self, ax: Any = None) -> Any:
        """Draw the largest shares, and the threshold.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        return plot_stability(self.shares, self.threshold, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield f"Stability selection: {self._pairs} pairs of complementary halves\n"
        count = int((self.shares >= self.threshold).sum())
        shown = self.shares.head(count + _MOST_LEFT_OUT)
        columns = {"Share": shown.to_numpy(), "Stable": np.where(shown >= self.threshold, "*", "")}
        yield Table.build(columns, shown.index, layout="decimals")
        yield f"\nA half selects {self.mean_size:.1f} of the {len(self.shares):,} candidates on average."
        yield f"At a threshold of {self.threshold:g}, {count} {'is' if count == 1 else 'are'} stable."
        yield f"Expected false selections: at most {self.bound:.2f}, or {self.unimodal_bound:.2f} under unimodality."
        if self.bound >= max(count, 1):
            yield "That promises little. Raise the threshold, or let each half select fewer terms."
        yield from self.troubles.sentences(2 * self._pairs, "halves", failures="count as selecting nothing")


def stability_selection(
    result: Any,
    *,
    threshold: float = 0.75,
    max_terms: int | None = None,
    n: int = 50,
    seed: int | None = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> StabilitySelection:
    """Rerun a selection on many halves of the rows, and keep the terms that most of them choose.

    If a half selects q of p candidates, at most q² / ((2 threshold - 1) p) false terms are expected to be kept. A false
    term is one that a half selects no more often than the average term, as noise is where it is exchangeable.

    Parameters
    ----------
    result : result
        That of `lasso`, `step`, `best_model` or any other selector.
    threshold : float
        The share of halves that must select a term; above 0.5.
    max_terms : int, optional
        For a lasso, take this many terms from the start of each half's path and choose no λ. It fixes the bound in
        advance, and is much quicker.
    n : int
        The number of splits into two halves.
    seed : int, optional
        The same seed gives the same halves.
    n_jobs : int
        The number of cores, or -1 for all. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    StabilitySelection

    Examples
    --------
    >>> from stepsel import datasets, lasso
    >>> data = datasets.make_noise(100, 200, seed=0).eval("y = y + x1 - x2")
    >>> stable = stability_selection(lasso("y ~ .", data=data), max_terms=8, seed=0)
    >>> stable.terms, stable.bound < 1
    (['x1', 'x2'], True)
    """
    if number("threshold", threshold, least=0.5, most=1) == 0.5:
        raise StepselError("threshold must be above 0.5, or there is no bound on false selections.")
    count = whole_number("n", n, least=1)
    seed = fixed_seed(seed)
    reruns = Reruns.of(result, "stability_selection")
    if max_terms is not None:
        selector = reruns.procedure.selector.limited(whole_number("max_terms", max_terms, least=1))
        if selector is None:
            raise StepselError("max_terms goes with a lasso or an elastic net. Give a search max_size= instead.")
        reruns = Reruns(replace(reruns.procedure, selector=selector))
    work = partial(_halves, reruns, seed)
    pairs = repeat(work, count, batch=5, title="Selecting on halves", unit="pairs", n_jobs=n_jobs, progress=progress)
    troubles = Troubles.total(troubles for _, troubles in pairs)
    if troubles.failed == 2 * count:
        raise FitError(f"The selection fails on halves of the {reruns.space.nobs} rows. Start from a smaller model.")
    return StabilitySelection(reruns, np.vstack([included for included, _ in pairs]), float(threshold), troubles, seed)


def _halves(reruns: Reruns, seed: int, job: int) -> tuple[Mask, Troubles]:
    folds = Folds.checked(2, int(generator(seed, job).integers(2**32)), is_split=False)
    numbers = reruns.source.fold_numbers(folds)
    found = [reruns.on(reruns.sample.take(numbers == half)) for half in range(2)]
    included = [reruns.space.scope.mask(rerun.selection.model if rerun else []) for rerun, _ in found]
    return np.array(included), Troubles.total(troubles for _, troubles in found)


def _unimodal_factor(threshold: float, pairs: int, by_chance: float) -> float:
    """What stands for 1 / (2 threshold - 1) in Shah and Samworth's bound; infinite where that does not hold."""
    threshold = math.ceil(threshold * 2 * pairs - SAME_RESULT) / (2 * pairs)  # the least share that reaches it
    step = 1 / (2 * pairs)
    if by_chance > 1 / math.sqrt(3) or threshold < 0.5 + 2 * step:
        return math.inf
    if threshold > 0.75:
        return 4 * (1 - threshold + step) / (1 + 2 * step)
    if threshold > 0.5 + min(by_chance**2, step + 0.75 * by_chance**2):
        return 1 / (2 * (2 * threshold - 1 - step))
    return math.inf
