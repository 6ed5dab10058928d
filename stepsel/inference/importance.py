"""Splits a linear model's R² among its terms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, share, whole_number
from stepsel.arrays import Floats
from stepsel.errors import ScopeError
from stepsel.fitting.space import Space
from stepsel.inference.repeating import draw, repeat
from stepsel.public.accepting import spec_of
from stepsel.report.plots.averaging_plots import plot_shares
from stepsel.report.table import Report, Table
from stepsel.scoring.criteria import Aic
from stepsel.search.averaging.mixture import Request
from stepsel.search.averaging.orders import Orders
from stepsel.search.averaging.weighing import Weigher
from stepsel.search.lattice import Lattice
from stepsel.sources.clusters import take_units

_MOST_MODELS = 2**21


class RelativeImportance(Report):
    """The outcome of `relative_importance`.

    Attributes
    ----------
    shares : Series
        Each term's part of `rsquared`.
    rsquared : float
        The model's R²; with absorbed factors, that within them.
    resamples : DataFrame
        The shares in each bootstrap resample.
    seed : int
        Repeats the resamples.
    """

    def __init__(self, shares: pd.Series, resamples: pd.DataFrame, level: float, seed: int, asked: int) -> None:
        self.shares = shares
        self.rsquared = float(shares.sum())
        self.resamples = resamples
        self.seed = seed
        self._level = level
        self._asked = asked

    @property
    def table(self) -> Table:
        """Each term's `share`, that as a fraction of R², and after a bootstrap the percentile interval of the share."""
        columns = {"share": self.shares, "of R2": self.shares / (self.rsquared or np.nan)}
        footer = ""
        if count := len(self.resamples):
            tail = (1 - self._level) / 2
            columns |= {"lower": self.resamples.quantile(tail), "upper": self.resamples.quantile(1 - tail)}
            footer = f"\n{100 * self._level:g}% percentile intervals of the shares, from {count:,} resamples."
        if count < self._asked:
            footer += f"\n{self._asked - count:,} resamples had a constant response, and are left out."
        heading = f"Shares of R-squared = {self.rsquared:.4f}, averaged over the orders of entry (LMG)\n"
        return Table.build(columns, self.shares.index, heading=heading, footer=footer, layout="decimals")

    def plot(self, ax: Any = None) -> Any:
        """Draw the shares, with any intervals.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        if not len(self.resamples):
            return plot_shares(self.shares, "Share of R²", ax)
        title = f"Share of R², with its {100 * self._level:g}% interval"
        return plot_shares(self.shares, title, ax, bounds=self.table[["lower", "upper"]])

    def _parts(self) -> Iterator[Table]:
        yield self.table


def relative_importance(
    model: Any,
    *,
    n: int = 0,
    level: float = 0.95,
    seed: int | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    data: Any = None,
) -> RelativeImportance:
    """Split a linear model's R² among its terms: each one's gain, averaged over the orders of entry (LMG).

    A factor enters whole, and an interaction after its margins. The model may have 21 terms, or more if interactions
    leave no more than 2²¹ models within it. The terms are taken as given, even if a search chose them.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        A linear model. A formula needs `data`.
    n : int
        How many bootstrap resamples to draw for intervals; 1000 is usual. Clusters are drawn whole.
    level : float
        The intervals' confidence level.
    seed : int, optional
        The same seed gives the same resamples.
    n_jobs : int
        The processes for the resamples; -1 for all cores. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.
    data : DataFrame, optional
        Goes with a formula.

    Returns
    -------
    RelativeImportance

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> relative_importance(lm("rate ~ slim + acpt + lwid", datasets.load_highway())).shares.round(3).to_dict()
    {'slim': 0.26, 'acpt': 0.36, 'lwid': 0.002}
    """
    spec = spec_of(model, data)
    spec.family.require_squares("relative_importance, which splits R²,", "It takes a linear model of one data set.")
    count = whole_number("n", n)
    level = share("level", level)
    seed = fixed_seed(seed)
    space = spec.space.quiet()
    if not space.scope.terms:
        raise ScopeError("The model has no terms to split its R² among.")
    lattice = Lattice(space.scope)
    if lattice.count(_MOST_MODELS) > _MOST_MODELS:
        raise ScopeError(
            f"relative_importance fits every model within this one, and takes at most {_MOST_MODELS:,}: 21 terms "
            f"without interactions. This model has {len(lattice.free)} terms. Leave some out."
        )
    if count:
        space.source.rows("A bootstrap")
    orders = Orders(lattice)
    labels = list(map(space.scope.label, lattice.free))
    shares = pd.Series(_shares(space, orders, progress), labels)
    work = partial(_resampled, space, orders, seed)
    drawn = repeat(work, count, batch=50, title="Resampling", unit="resamples", n_jobs=n_jobs, progress=progress)
    resamples = pd.DataFrame([one for one in drawn if one is not None], columns=labels)
    return RelativeImportance(shares, resamples, level, seed, count)


def _shares(space: Space, orders: Orders, progress: bool = False) -> Floats:
    # Any criterion that is finite for every model will do: only the sums of squares are used.
    request = Request(np.iinfo(int).max, keep=_MOST_MODELS, estimates=False, progress=progress)
    weigher = Weigher(space, Aic(), request)
    models = weigher.every_model("Give the model an intercept, and each interaction its margins.").leaders
    return orders.mean_gains(models.masks, models.deviances) / models.deviances.max()


def _resampled(space: Space, orders: Orders, seed: int, job: int) -> Floats | None:
    sample = space.source.rows()
    resampled = space.on_rows(take_units(sample, draw(sample, seed, job)))
    return _shares(resampled, orders) if resampled.problem.response.any() else None
