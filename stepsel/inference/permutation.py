"""Could noise have done this? The search, rerun on responses that the candidates cannot explain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, whole_number
from stepsel.arrays import Floats
from stepsel.errors import FitError
from stepsel.fitting.glm import Glm
from stepsel.inference.procedure import Procedure, Rerun, Troubles
from stepsel.inference.repeating import generator, repeat
from stepsel.inference.shared_design import SharedDesign, count_lanes
from stepsel.report.plots.inference import plot_null_distribution
from stepsel.report.table import Report, Table

Draw = Callable[[np.random.Generator], Floats]
_MEASURES = ["r2", "partial_r2", "size"]


class PermutationTest(Report):
    """`null` has a row for each rerun, and `observed` the same for the data: `r2`, `partial_r2` and `size`.

    `partial_r2` is the share explained of what the forced terms leave; without any it is `r2`. `pvalue` is based on it.
    For a GLM these are shares of the deviance. `troubles` counts the reruns that met a problem.
    """

    def __init__(self, observed: Floats, null: Floats, method: str, troubles: Troubles, seed: int) -> None:
        self.observed, self.null = pd.Series(observed, _MEASURES), pd.DataFrame(null, columns=_MEASURES)
        self.method, self.troubles, self.seed = method, troubles, seed
        # A rerun that failed counts against the model, so that the p-value stays valid.
        self.pvalue = float(1 + (~(null[:, 1] < observed[1] - 1e-9)).sum()) / (len(null) + 1)

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution, and the observed value on it."""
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
        yield from self.troubles._replace(failed=0).sentences(len(self.null), "reruns")
        if self.troubles.failed:
            yield f"{self.troubles.failed} reruns could not be searched, and count as at least as large."


def permutation_test(
    result: Any, *, n: int = 999, seed: int | None = None, n_jobs: int = 1, progress: bool = True
) -> PermutationTest:
    """Test whether noise could have given a selected model this good, by rerunning the search `n` times.

    The response is permuted. With forced terms or weights, the forced model's weighted residuals are, which is
    approximate. A GLM's responses are simulated from the forced model's fit.
    """
    procedure, seed = Procedure.of(result, "permutation_test"), fixed_seed(seed)
    forced = np.flatnonzero(procedure.plan.scope.required()).tolist()
    draw, method = _null_responses(procedure, forced)
    count, lanes = whole_number("n", n, least=1), count_lanes(procedure)
    work = partial(_reruns, procedure, forced, draw, seed, SharedDesign(procedure) if lanes else None)
    outcomes = repeat(
        work, count, batch=lanes or 25, title="Permuting", unit="searches", n_jobs=n_jobs, progress=progress
    )
    null, troubles = zip(*outcomes)
    return PermutationTest(_measure(procedure.original, forced), np.array(null), method, Troubles.total(troubles), seed)


def _reruns(
    procedure: Procedure, forced: list[int], draw: Draw, seed: int, shared: SharedDesign | None, jobs: range
) -> list[tuple[Floats, Troubles]]:
    def alone(response: Floats) -> tuple[Floats, Troubles]:
        rerun = procedure.rerun(procedure.sample.with_response(response))
        return _measure(rerun, forced), rerun.troubles

    draws = (draw(generator(seed, job)) for job in jobs)
    if shared is None:
        return list(map(alone, draws))
    responses = np.array(list(draws))
    together = shared.measure(responses, forced)
    return [alone(response) if np.isnan(row[0]) else (row, Troubles()) for row, response in zip(together, responses)]


def _measure(rerun: Rerun, forced: list[int]) -> Floats:
    if rerun.fit is None:
        return np.full(3, np.nan)
    r2 = rerun.r_squared()
    partial_r2 = max(0.0, 1 - rerun.fit.deviance / rerun.space.fit(forced).deviance) if forced else r2
    return np.array([r2, partial_r2, rerun.fit.rank])


def _null_responses(procedure: Procedure, forced: list[int]) -> tuple[Draw, str]:
    sample, space = procedure.sample, procedure.space
    fit = space.fit(forced)
    if isinstance(space.method, Glm):
        assert fit.predictor is not None
        family = space.method.family
        draw = partial(family.simulate, family.mean(fit.predictor), sample.prior_weights, fit.dispersion)
        return draw, "responses simulated from the forced model (approximate)"
    if fit.solution.is_perfect:
        raise FitError("The forced terms fit the response exactly, so there are no residuals to permute.")
    residuals = fit.solution.residuals(sample.matrix(space.blocks_of(forced)), sample.target)
    roots = np.sqrt(sample.prior_weights)
    is_exact = not forced and np.ptp(roots) == 0
    method = "permuted responses" if is_exact else "permuted weighted residuals of the forced model (approximate)"
    return partial(_permuted, sample.y - residuals, residuals * roots, roots), method


def _permuted(fitted: Floats, residuals: Floats, roots: Floats, rng: np.random.Generator) -> Floats:
    return fitted + rng.permutation(residuals) / roots
