"""Select on some rows; estimate and test on the others."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stepsel.arguments import fixed_seed, positive, share
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.distributions import critical_value, two_sided_p
from stepsel.errors import FitError, StepselError
from stepsel.fitting.specification import Specification
from stepsel.inference.reruns import Reruns, Troubles
from stepsel.linalg.solution import solve_all
from stepsel.public.models import model_of, selection_note
from stepsel.public.results import Selected
from stepsel.report.plots.inference import plot_intervals
from stepsel.report.table import Table
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.tolerances import NEGLIGIBLE_PART


def _estimable(spec: Specification) -> Floats:
    """The coefficients, with NaN also for those that an aliased column changes, as a lost baseline level does."""
    solution = solve_all(spec.space.problem)
    params = spec.params.copy()
    is_shifted = (np.abs(solution.dependencies[1]) > NEGLIGIBLE_PART).any(axis=0)
    if is_shifted.any():
        first = int(spec.fit.has_intercept)
        by_predictor = params[: len(spec.fit.params) - len(spec.fit.extras)].reshape(len(spec.fit.levels), -1)
        by_predictor[:, :first] = by_predictor[:, first + solution.kept[is_shifted]] = np.nan
    return params


class SplitSample(Selected):
    """`model` is the selected model fitted on the validation rows, where its tests are valid, and `table` has them.

    `selection` is the same model on the rows that chose it.
    """

    def __init__(
        self,
        chosen: Specification,
        tested: Specification,
        level: float,
        sigma: float | None,
        troubles: Troubles,
        seed: int,
    ) -> None:
        self.selection = model_of(chosen, selection_note(chosen))
        self.model = model_of(tested).checked()
        self.level = level
        self.troubles = troubles
        self.seed = seed
        params = _estimable(tested)
        errors = tested.errors if sigma is None else sigma * tested.fit.unit_errors
        df = tested.df_test if sigma is None else math.inf
        margin = critical_value(level, df) * errors
        columns = {"estimate": params, "std_error": errors, "lower": params - margin, "upper": params + margin}
        columns |= {"pvalue": two_sided_p(params / errors, df), "selection_estimate": _estimable(chosen)}
        self.table = Table.build(columns, tested.names, layout="plain")

    def plot(self, ax: Any = None) -> Any:
        """Draw the valid intervals beside those from the rows that chose the model.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        naive = self.selection.conf_int(1 - self.level).assign(estimate=self.selection.params)
        tables = {"Selection rows (naive)": naive, "Validation rows": self.table}
        return plot_intervals({name: table.drop("Intercept", errors="ignore") for name, table in tables.items()}, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield f"Selected on {self.selection.nobs} rows, and tested on the other {self.model.nobs}:"
        yield f"{self.model.formula}\n"
        yield self.table
        yield f"\nIntervals are at {100 * self.level:g}%."
        yield from self.troubles.sentences(2, "parts")


def split_sample(
    result: Any, *, validation: Any = 0.5, seed: int | None = None, level: float = 0.95, sigma: float | None = None
) -> SplitSample:
    """Rerun the search on part of the rows, and fit its choice on the rest, where the usual tests are valid.

    The model chosen may differ from the one in `result`.

    Parameters
    ----------
    result : model, result or statsmodels fit
        A plain model is refitted. A search, a lasso's choice of λ or an averaging is run again.
    validation : float, array, Series or str
        The share of rows kept for testing, or a boolean mask (or a column of it, by name). If the model has
        `cluster=`, each part has whole clusters.
    seed : int, optional
        The same seed gives the same answer. Without one, one is drawn and kept as the outcome's `seed`.
    level : float
        The intervals' confidence level.
    sigma : float, optional
        A linear model's error standard deviation, if it is known.

    Returns
    -------
    SplitSample
        Its `table` has the valid tests and intervals, and it answers everything that its `model` does.

    Examples
    --------
    >>> from stepsel import datasets, lm, step
    >>> result = step(lm("rate ~ len + slim + acpt + lwid", datasets.load_highway()), trace=False)
    >>> split_sample(result, seed=0).table["pvalue"].round(3).to_dict()
    {'Intercept': 0.887, 'len': 0.082, 'acpt': 0.0, 'lwid': 0.614}
    """
    reruns = Reruns.of(result, "split_sample")
    seed = fixed_seed(seed)
    level = share("level", level)
    sigma = None if sigma is None else positive("sigma", sigma)
    if sigma is not None and not reruns.space.family.is_quadratic:
        raise StepselError("sigma goes with a linear model.")
    is_selecting = reruns.source.fold_numbers(Folds.checked(validation, seed, is_split=True)) == TRAINING_ONLY
    selecting = reruns.sample.take(is_selecting)
    testing = reruns.sample.take(~is_selecting)
    rerun, troubles = reruns.on(selecting)
    if rerun is None:
        raise FitError(
            f"The search fails on only {len(selecting)} rows. Give a smaller validation share, or start smaller."
        )
    chosen = _on(reruns, selecting, rerun.selection.model)
    tested = _on(reruns, testing, rerun.selection.model)
    if tested.df_resid == 0 and sigma is None and tested.family.estimates_dispersion:
        raise FitError(f"{len(testing)} validation rows are too few to test {tested.formula}. Give a larger share.")
    is_singular = tested.fit.rank < reruns.space.fit(rerun.selection.model).rank
    troubles = Troubles.total([troubles, Troubles(reruns.loses_level(testing), int(is_singular))])
    return SplitSample(chosen, tested, level, sigma, troubles, seed)


def _on(reruns: Reruns, sample: Sample, model: list[int]) -> Specification:
    start = reruns.procedure.start
    source = reruns.source.with_sample(sample)
    formula = reruns.space.scope.formula_of(model)
    return replace(start, dataset=start.dataset.restricted(source), formula=formula, source=source, guess=None)
