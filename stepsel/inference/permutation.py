"""Could noise have done this? The search, rerun on responses that the candidates cannot explain."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, whole_number
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.fitting.family import NullResponses
from stepsel.inference.repeating import generator, repeat_in_batches
from stepsel.inference.reruns import Rerun, Reruns, Troubles
from stepsel.inference.stacked_responses import SharedDesign, count_lanes
from stepsel.report.plots.inference import plot_null_distribution
from stepsel.report.table import Report, Table
from stepsel.tolerances import SAME_RESULT

_MEASURES = ["r2", "partial_r2", "size"]


class PermutationTest(Report):
    """`null` has a row for each rerun, and `observed` the same for the data: `r2`, `partial_r2` and `size`.

    `partial_r2` is the share explained of what the forced terms leave; without any it is `r2`. `pvalue` is based on it.
    For a GLM these are shares of the deviance. `troubles` counts the reruns that met a problem.
    """

    def __init__(self, observed: Floats, null: Floats, method: str, troubles: Troubles, seed: int) -> None:
        self.observed = pd.Series(observed, _MEASURES)
        self.null = pd.DataFrame(null, columns=_MEASURES)
        self.method = method
        self.troubles = troubles
        self.seed = seed
        # A rerun that failed counts against the model, so that the p-value stays valid.
        self.pvalue = float(1 + (~(null[:, 1] < observed[1] - SAME_RESULT)).sum()) / (len(null) + 1)

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution, and the observed value on it.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        is_forced = not np.isclose(self.observed["r2"], self.observed["partial_r2"])
        name = "Partial R² of the selected terms" if is_forced else "R² of the selected model"
        return plot_null_distribution(
            self.null["partial_r2"].dropna(), self.observed["partial_r2"], self.pvalue, name, ax
        )

    def _parts(self) -> Iterator[str | Table]:
        yield f"Permutation test of the whole search: {len(self.null)} reruns on {self.method}\n"
        rows = [name for name in _MEASURES if name != "partial_r2" or not np.allclose(self.null["r2"], self.null[name])]
        quantiles = self.null[rows].quantile([0.05, 0.5, 0.95]).set_axis(["Null 5%", "Null median", "Null 95%"])
        columns = {
            "Observed": self.observed[rows].to_numpy(),
            **{name: row.to_numpy() for name, row in quantiles.iterrows()},
        }
        yield Table.build(columns, rows, layout="decimals")
        yield f"\np-value: {self.pvalue:.4g}, for the hypothesis that no candidate term matters"
        yield from self.troubles.sentences(len(self.null), "reruns", failures="count as at least as large")


def permutation_test(
    result: Any, *, n: int = 999, seed: int | None = None, n_jobs: int = 1, progress: bool = True
) -> PermutationTest:
    """Test whether noise could have given a selected model this good, by rerunning the search on it.

    The response is permuted. With forced terms or weights, the forced model's weighted residuals are, which is
    approximate. A GLM's responses are simulated from the forced model's fit.

    Parameters
    ----------
    result : model, result or statsmodels fit
        A plain model is refitted. A search, a lasso's choice of λ or an averaging is run again.
    n : int
        The number of reruns. The smallest possible p-value is 1 / (n + 1).
    seed : int, optional
        The same seed gives the same answer. Without one, one is drawn and kept as the outcome's `seed`.
    n_jobs : int
        The number of processes, or -1 for one on each core. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    PermutationTest
        It has the `pvalue`, the `observed` measures and their `null` distribution.

    Examples
    --------
    >>> from stepsel import datasets, lm, step
    >>> noise = datasets.make_noise(100, 99, seed=2)
    >>> result = step(lm("y ~ 1", noise), "all", direction="forward", criterion="bic", steps=10, trace=False)
    >>> permutation_test(result, n=199, seed=0).pvalue
    0.445
    """
    reruns = Reruns.of(result, "permutation_test")
    seed = fixed_seed(seed)
    count = whole_number("n", n, least=1)
    space = reruns.space
    if space.covariance is not None and space.is_robust:
        raise space.covariance.refusal("permutation_test", "Use split_sample or bootstrap, which keep clusters whole.")
    forced = np.flatnonzero(space.scope.required()).tolist()
    draw = space.family.null_responses(reruns.sample, space.blocks_of(forced), space.fit(forced))
    lanes = count_lanes(reruns)
    work = partial(_reruns, reruns, forced, draw, seed, SharedDesign(reruns) if lanes else None)
    outcomes = repeat_in_batches(
        work, count, batch=lanes or 25, title="Permuting", unit="searches", n_jobs=n_jobs, progress=progress
    )
    null, troubles = zip(*outcomes)
    observed = _measure(reruns.original, forced)
    return PermutationTest(observed, np.array(null), draw.description, Troubles.total(troubles), seed)


def _reruns(
    reruns: Reruns, forced: list[int], draw: NullResponses, seed: int, shared: SharedDesign | None, jobs: range
) -> list[tuple[Floats, Troubles]]:
    def alone(sample: Sample) -> tuple[Floats, Troubles]:
        rerun, troubles = reruns.on(sample)
        return _measure(rerun, forced), troubles

    draws = (draw(generator(seed, job)) for job in jobs)
    if shared is None:
        return list(map(alone, draws))
    samples = list(draws)
    together = shared.measure(np.array([sample.y for sample in samples]), forced)
    return [alone(sample) if np.isnan(row[0]) else (row, Troubles()) for row, sample in zip(together, samples)]


def _measure(rerun: Rerun | None, forced: list[int]) -> Floats:
    if rerun is None:
        return np.full(3, np.nan)
    fit = rerun.selection.fit
    r2 = rerun.r_squared()
    is_partial = forced or rerun.space.source.absorbed_rank
    partial_r2 = max(0.0, 1 - fit.deviance / rerun.space.fit(forced).deviance) if is_partial else r2
    return np.array([r2, partial_r2, fit.rank])
