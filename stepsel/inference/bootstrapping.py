"""The bootstrap: how stable is the selection, and how optimistic is its fit?"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, whole_number
from stepsel.arrays import Floats
from stepsel.errors import DataError, FitError, FitWarning, warn
from stepsel.fitting.outcomes import Observed
from stepsel.inference.curves import Calibration, Roc, expected_on
from stepsel.inference.forecasts import forecast_of, without_noise
from stepsel.inference.repeating import draw, repeat_in_batches
from stepsel.inference.reruns import Reruns, Troubles
from stepsel.inference.resampling import Resample, resample, score
from stepsel.inference.stacked_resamples import count_stacked
from stepsel.inference.validated import Validated
from stepsel.report.plots.inference import plot_coefficient_spread, plot_resampled_terms
from stepsel.report.table import Table
from stepsel.sources.clusters import is_clustered, take_units

_PERCENTILES = {"2.5%": 0.025, "median": 0.5, "97.5%": 0.975}


class Bootstrap(Validated):
    """The outcome of `bootstrap`.

    Attributes
    ----------
    n : int
        The number of resamples drawn.
    seed : int
        The seed that repeats them.
    troubles : tuple
        How many of them `lost_level`, were `singular`, met a `doubtful` fit, or `failed`.
    """

    _label = "Corrected"

    def __init__(self, reruns: Reruns, outcomes: list[tuple[Resample | None, Troubles]], seed: int) -> None:
        self.n = len(outcomes)
        self.seed = seed
        self.troubles = Troubles.total(troubles for _, troubles in outcomes)
        self._reruns = reruns
        self._resamples = [one for one, _ in outcomes if one is not None]
        if not self._resamples:
            raise FitError(f"The search failed on all {self.n} resamples: they have too few distinct rows for it.")
        self._counts = Counter(one.model for one in self._resamples)

    @cached_property
    def inclusion(self) -> pd.Series:
        """The share of resamples that selected each term."""
        counts = np.zeros(len(self._reruns.procedure.labels))
        for model, count in self._counts.items():
            counts[list(model)] += count
        return pd.Series(counts / len(self._resamples), self._reruns.procedure.labels, name="inclusion")

    @cached_property
    def models(self) -> Table:
        """The models that were selected, the most frequent first."""
        models, counts = zip(*self._counts.most_common())
        labels = self._reruns.procedure.labels
        columns = {
            "share": np.array(counts) / len(self._resamples),
            "terms": [tuple(labels[n] for n in m) for m in models],
        }
        return Table.build(columns, range(len(models)), layout="decimals")

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """A row for each resample; NaN where a coefficient was not selected or could not be estimated."""
        frame = pd.DataFrame(self._params, range(len(self._params)))
        space = self._reruns.space
        return frame.reindex(columns=list(dict.fromkeys([*space.parameter_names(space.blocks), *frame])))

    @property
    def sign_stability(self) -> pd.Series:
        """Among the resamples that estimated a coefficient, the share with its commoner sign."""
        positive = (self.coefficients > 0).sum() / self.coefficients.count()
        return np.maximum(positive, 1 - positive).rename("sign_stability")

    @cached_property
    def table(self) -> Table:
        """For each coefficient, what Heinze, Wallisch and Dunkler (2018) ask authors to report.

        `share`, `same sign`, `2.5%`, `median` and `97.5%` are over the resamples that estimated it. `full` and
        `full se` are from the upper model on the data, and `selected` from the model that the data gave. The
        percentiles marked `all` count a term that was not selected as zero. So does `rmsd ratio`, the root mean squared
        difference from `full` over `full se`: above 1, selecting made the estimate less certain. `bias %` is by how
        much the mean of the resamples that selected it exceeds `full`.
        """
        frame = self.coefficients
        names = frame.columns
        with_zeros = pd.DataFrame([dict.fromkeys(names, 0.0) | params for params in self._params], columns=names)
        full, errors = self._full_model.reindex(names).to_numpy().T
        _, blocks, fit = self._reruns.procedure.selection
        selected = pd.Series(dict(zip(self._reruns.space.parameter_names(blocks), fit.params)), dtype=float)
        columns = {"share": frame.count() / len(frame), "same sign": self.sign_stability}
        columns |= {name: frame.quantile(share) for name, share in _PERCENTILES.items()}
        columns |= {"full": full, "full se": errors, "selected": selected.reindex(names, fill_value=0.0)}
        columns |= {f"{name} all": with_zeros.quantile(share) for name, share in _PERCENTILES.items()}
        columns["rmsd ratio"] = (((with_zeros - full) / errors) ** 2).mean() ** 0.5
        columns["bias %"] = 100 * (frame.mean() / full - 1)
        return Table.build({name: np.asarray(column) for name, column in columns.items()}, names, layout="plain")

    @cached_property
    def optimism(self) -> Table:
        """Harrell's correction, with a row for each measure of `performance`.

        Each resample's model is scored on that resample (`training`) and on the data (`test`). The mean difference is
        the `optimism`, which is taken off the `apparent` figure. `error` is the weighted mean squared error or mean
        deviance, and where `performance` has no `r2` that row is the share of the deviance explained.
        """
        reruns = self._reruns
        _, blocks, fit = reruns.procedure.selection
        forecast = forecast_of(reruns.space.family, reruns.sample, blocks, fit, fit.deviance)
        measures = score(reruns, reruns.sample, forecast, reruns.space.null_deviance)
        apparent = np.concatenate(list(measures.values()))
        scores = np.array([one.scores for one in self._resamples])
        is_scored = np.isfinite(scores).all(axis=1)
        training, test = _mean_where(scores, is_scored[:, None])
        columns = {"apparent": apparent, "training": training, "test": test, "optimism": training - test}
        columns["corrected"] = apparent - (training - test)
        columns = {name: without_noise(pd.Series(values, list(measures))) for name, values in columns.items()}
        return Table.build(columns, list(measures), footer=_unscored(is_scored, list(measures)), layout="plain")

    def plot(self, ax: Any = None) -> Any:
        """Draw each term's inclusion, marking those of the selected model.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        return plot_resampled_terms(self.inclusion, self._selected, ax)

    def plot_coefficients(self, ax: Any = None) -> Any:
        """Draw each slope's distribution over the resamples that selected it, times its column's standard deviation.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        space = self._reruns.space
        spreads = space.source.problem(space.blocks, intercept=True).spreads
        count = space.family.predictors(space.source)
        first = int(self._reruns.procedure.selection.fit.has_intercept)
        names = np.reshape(space.parameter_names(space.blocks)[: count * (first + len(spreads))], (count, -1))
        return plot_coefficient_spread(self.coefficients[names[:, first:].ravel()] * np.tile(spreads, count), ax)

    @cached_property
    def _params(self) -> list[dict[str, float]]:
        return [one.estimates().params for one in self._resamples]

    @property
    def _selected(self) -> list[str]:
        labels = self._reruns.procedure.labels
        return [labels[term] for term in self._reruns.procedure.selected]

    @property
    def _full_model(self) -> pd.DataFrame:
        """Its estimates and standard errors; none if the rows are too few for it."""
        space = self._reruns.space
        spec = self._reruns.procedure.start.with_formula(space.scope.formula_of(range(len(space.scope.terms))))
        try:
            if space.rank_of(int(space.layout.widths.sum())) < space.nobs or spec.df_resid > 0:
                return pd.DataFrame({"estimate": spec.params, "error": spec.errors}, spec.names)
        except FitError:
            pass
        return pd.DataFrame(columns=["estimate", "error"], dtype=float)

    def _validated_measures(self) -> pd.Series:
        return self.optimism["corrected"]

    def _validated_curve(self, curve: Calibration | Roc, apparent: Floats, observed: Observed, time: Any) -> Floats:
        family = self._reruns.space.family
        data = self._reruns.sample
        gaps = []
        for one in self._resamples:
            _, blocks, fit = one.estimates()
            own = take_units(data, draw(data, self.seed, one.job))
            try:
                training = curve(expected_on(family, own, blocks, fit, own, time), family.outcome().observed(own, time))
                gaps.append(training - curve(expected_on(family, data, blocks, fit, own, time), observed))
            except DataError:  # it lacks a stratum, or ends before the time
                gaps.append(np.full(apparent.shape, np.nan))
        return apparent - _mean_where(np.array(gaps), np.isfinite(gaps))

    def _parts(self) -> Iterator[str | Table]:
        unit = " of whole clusters" * is_clustered(self._reruns.sample)
        yield f"Bootstrap of {self._reruns.procedure.selector.described_as}: {self.n} resamples{unit}\n"
        if self._reruns.selects:
            top = self.inclusion.sort_values(ascending=False, kind="stable").head(20)
            columns = {
                "inclusion": top.to_numpy(),
                "selected": ["yes" * (term in self._selected) for term in top.index],
            }
            more = f"and {len(self.inclusion) - len(top)} more terms" * (len(top) < len(self.inclusion))
            yield Table.build(columns, top.index, footer=more, layout="decimals")
            models = self.models.head(5)
            heading = f"\nThe most frequent of {len(self.models)} models:"
            yield Table.build(dict(models.items()), models.index, heading=heading, layout="decimals")
        yield "\n" * self._reruns.selects + "Corrected for optimism:"
        yield self.optimism
        if sentences := self.troubles.sentences(self.n, "resamples"):
            yield "\n" + "\n".join(sentences)


def _mean_where(values: Floats, is_counted: Any) -> Floats:
    """Over the resamples; NaN where none counts."""
    with np.errstate(invalid="ignore"):
        return np.where(is_counted, values, 0).sum(axis=0) / is_counted.sum(axis=0)


def _unscored(is_scored: Any, names: list[str]) -> str:
    is_possible = is_scored.any(axis=1)
    lines = []
    if lost := np.sum(~is_possible):
        lines.append(f"{lost} resamples are left out here: their models give some row an impossible mean.")
    for name, lost in zip(names, np.sum(~is_scored[is_possible], axis=0)):
        if lost:
            lines.append(f"{lost} resamples have no finite {name}, and are left out of its row.")
    return "\n".join(lines)


def bootstrap(
    result: Any, *, n: int = 1000, seed: int | None = None, n_jobs: int = 1, progress: bool = True
) -> Bootstrap:
    """Repeat all that made a model on resamples, to see how stable it is and to correct its measures for optimism.

    A resample draws rows with replacement, or whole clusters if the model has `cluster=`. Where the procedure holds
    rows out, by cross-validation or PRESS, copies of a row are held out together. Cp's variance is estimated anew.

    Parameters
    ----------
    result : model, result or statsmodels fit
        A plain model is refitted. A search, a lasso's choice of λ or an averaging is run again.
    n : int
        The number of resamples.
    seed : int, optional
        The same seed gives the same answer. Without one, one is drawn and kept as the outcome's `seed`.
    n_jobs : int
        The number of processes, or -1 for one on each core. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    Bootstrap
        It has each term's `inclusion`, the coefficients' `table`, the `optimism` of each measure, calibration and ROC
        curves, and the `shrunk` model.

    Examples
    --------
    >>> from stepsel import datasets, glm, step
    >>> patients = datasets.make_cohort(300, seed=0).drop(columns="years")
    >>> result = step(glm("died ~ .", patients, "binomial"), trace=False)
    >>> bootstrap(result, n=200, seed=0).optimism.loc["auc"].round(2).to_dict()
    {'apparent': 0.77, 'training': 0.8, 'test': 0.76, 'optimism': 0.04, 'corrected': 0.73}
    """
    reruns = Reruns.of(result, "bootstrap")
    seed = fixed_seed(seed)
    count = whole_number("n", n, least=1)
    work = partial(resample, reruns, seed)
    batch = count_stacked(reruns) or 10
    outcomes = repeat_in_batches(
        work, count, batch=batch, title="Resampling", unit="searches", n_jobs=n_jobs, progress=progress
    )
    outcome = Bootstrap(reruns, outcomes, seed)
    if outcome.troubles.failed:
        warn(Troubles(failed=outcome.troubles.failed).sentences(count, "resamples")[0], FitWarning)
    return outcome
