"""Several selectors side by side, on the same folds."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, one_of
from stepsel.errors import StepselError
from stepsel.fitting.space import Space
from stepsel.formula.scope import ScopeLike
from stepsel.inference.cross_validation import CrossValidated, cross_validate, standard_error
from stepsel.inference.reruns import Reruns
from stepsel.public.accepting import spec_of
from stepsel.public.best_subsets import best_model
from stepsel.public.models import Model, model_of
from stepsel.public.penalised import lasso
from stepsel.public.searching import open_space, resolve_scope, warn_of_lost_rows
from stepsel.public.step import step
from stepsel.report.plots.inference import plot_selectors
from stepsel.report.table import Report, Table
from stepsel.tolerances import TIE

_Selector = Callable[[Model, Mapping[str, list[str]]], Any]
_MOST_SHOWN = 20  # terms in a printout
# The most free terms for which the default runs an exact search in every fold: of a linear model, and of any other.
_MOST_EXACT = (40, 12)


def _full(model: Model, scope: Mapping[str, list[str]]) -> Model:
    return model.update(f". ~ {' + '.join(['.', *scope['upper']])}")


_NAMED: dict[str, _Selector] = {
    "Full model": _full,
    "Stepwise AIC": partial(step, trace=False),
    "Stepwise BIC": partial(step, criterion="bic", trace=False),
    "Best subset BIC": partial(best_model, criterion="bic", progress=False),
    "Lasso min": partial(lasso, rule="min"),
    "Lasso 1se": lasso,
    "Relaxed lasso": partial(lasso, relaxed=True),
    "Adaptive lasso": partial(lasso, adaptive=True),
    "Elastic net": partial(lasso, alpha=0.5, rule="min"),
    "Ridge": partial(lasso, alpha=0, rule="min"),
}


class SelectorComparison(Report):
    """The outcome of `compare_selectors`.

    Attributes
    ----------
    table : Table
        By selector: its number of `terms` on all the rows, its held-out `error` and that error's `se`, and its `excess`
        over the least error. `excess_se` comes from the folds' differences, so it is the one by which to judge a gap.
    kept : DataFrame
        Whether each selector keeps each term, for the terms that any keeps.
    results : dict
        Each selector's own result on all the rows.
    validations : dict
        Each selector's `cross_validate`.
    """

    def __init__(self, results: dict[str, Any], validations: dict[str, CrossValidated], seed: int) -> None:
        self.results = results
        self.validations = validations
        self.seed = seed
        procedures = [Reruns.of(result, "compare_selectors").procedure for result in results.values()]
        chosen = [set(map(one.space.scope.label, one.selected)) for one in procedures]
        labels = list(dict.fromkeys(label for one in procedures for label in one.labels))
        kept = pd.DataFrame(
            {name: [label in terms for label in labels] for name, terms in zip(results, chosen)}, labels
        )
        self.kept = kept[kept.any(axis=1)]
        self._error_name = f"Held-out mean {procedures[0].space.family.wording.error}"
        errors = np.array([one.error for one in validations.values()])
        by_fold = np.array([one.folds["error"] for one in validations.values()])
        gaps = by_fold - by_fold[errors.argmin()]
        gaps[np.abs(gaps) <= TIE * np.abs(by_fold)] = 0
        columns = {
            "terms": list(map(len, chosen)),
            "error": errors,
            "se": list(map(standard_error, by_fold)),
            "excess": np.where(gaps.any(axis=1), errors - errors.min(), 0),
            "excess_se": list(map(standard_error, gaps)),
        }
        heading = f"{self._error_name}, selecting anew in each of {by_fold.shape[1]} folds"
        self.table = Table.build(columns, list(results), heading=heading, layout="plain")

    def plot(self, ax: Any = None) -> Any:
        """Draw each selector's held-out error.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        return plot_selectors(self.table["error"], self.table["se"], self.table["terms"].tolist(), self._error_name, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield self.table
        selecting = self.kept.loc[:, ~self.kept.all()] if not self.kept.all(axis=None) else self.kept
        counts = selecting.sum(axis=1).sort_values(ascending=False, kind="stable")
        shown = selecting.loc[counts[counts > 0].index[:_MOST_SHOWN]]
        if len(shown):
            rest = int((counts > 0).sum()) - len(shown)
            columns = {name: np.where(column, "*", "") for name, column in shown.items()}
            yield "\nTerms kept on all the rows:"
            yield Table.build(columns, shown.index, footer=f"and {rest:,} more" * (rest > 0), layout="plain")
        for name, validation in self.validations.items():
            yield from (f"{name}: {line}" for line in validation.troubles.sentences(len(validation.folds), "folds"))


def compare_selectors(
    model: Any,
    scope: ScopeLike = None,
    *,
    selectors: Sequence[str] | Mapping[str, Any] | None = None,
    folds: Any = 10,
    seed: int | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    data: Any = None,
) -> SelectorComparison:
    """Run several selectors on one scope, and cross-validate each whole procedure on the same folds.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        The model from which stepwise searches start, or a linear model's formula with `data`.
    scope : str, list or dict, optional
        As for `step`. The upper bound defaults to the model's terms.
    selectors : list or dict, optional
        Names from "Full model", "Stepwise AIC", "Stepwise BIC", "Best subset BIC", "Lasso min", "Lasso 1se",
        "Relaxed lasso", "Adaptive lasso", "Elastic net" and "Ridge". A dict gives names of your own to those, to
        functions of a model and a scope, or to results on the same rows. The default is the first seven, less those
        that the data are too wide for.
    folds : int, array, Series or str
        A count, or a label for each row.
    seed : int, optional
        The same seed gives the same folds.
    n_jobs : int
        The number of cores, or -1 for all. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.
    data : DataFrame, optional
        The data, if `model` is a formula.

    Returns
    -------
    SelectorComparison

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> model = lm("log(rate) ~ log(len) + slim + acpt + lwid + htype", datasets.load_highway())
    >>> compare_selectors(model, selectors=["Stepwise BIC", "Lasso 1se"], seed=0).table["terms"].tolist()
    [3, 3]
    """
    spec = spec_of(model, data)
    start, space = open_space(spec, resolve_scope(spec, scope))
    warn_of_lost_rows(space)
    labels = np.array(space.scope.labels, object)
    bounds = {"lower": labels[space.scope.required()].tolist(), "upper": labels.tolist()}
    first = model_of(start)
    if selectors is None:
        selectors = _defaults(space)
    elif isinstance(selectors, str) or not isinstance(selectors, Collection) or not len(selectors):
        raise StepselError(f"selectors must be a list of names, or a dict; got {selectors!r}.")
    results = {}
    for name, selector in selectors.items() if isinstance(selectors, Mapping) else zip(selectors, selectors):
        if isinstance(selector, str) or not isinstance(selectors, Mapping):
            one_of("Each of selectors", selector, _NAMED)
            selector = _NAMED[selector]
        results[name] = selector(first, bounds) if callable(selector) else selector
        _check_comparable(name, Reruns.of(results[name], "compare_selectors"), space)
    seed = fixed_seed(seed)
    validate = partial(cross_validate, folds=folds, seed=seed, n_jobs=n_jobs, progress=progress)
    return SelectorComparison(results, {name: validate(result) for name, result in results.items()}, seed)


def _defaults(space: Space) -> dict[str, _Selector]:
    chosen = {name: _NAMED[name] for name in list(_NAMED)[:7]}
    room = int(space.family.size(space.source)) // 2
    if space.rank_of(len(space.layout.owners)) > room:
        # On wide data, AIC and BIC reward a fit that runs through the rows.
        del chosen["Full model"], chosen["Stepwise AIC"], chosen["Best subset BIC"]
        chosen["Stepwise BIC"] = partial(_forward, max_size=room // 2)
    elif (~space.scope.required()).sum() > _MOST_EXACT[not space.family.is_quadratic]:
        del chosen["Best subset BIC"]
    return chosen


def _forward(model: Model, scope: Mapping[str, list[str]], max_size: int) -> Any:
    smallest = model.update(f". ~ {' + '.join(scope['lower']) or 1}" + " - 1" * (not model.spec.formula.intercept))
    return step(smallest, scope, criterion="bic", max_size=max(max_size, smallest.rank + 1), trace=False)


def _check_comparable(name: str, reruns: Reruns, space: Space) -> None:
    theirs = reruns.sample
    ours = space.source.rows("compare_selectors")
    parts = ("positions", "y", "prior_weights")
    if reruns.space.family.name != space.family.name or not all(
        np.array_equal(getattr(theirs, part), getattr(ours, part)) for part in parts
    ):
        raise StepselError(
            f"{name} does not have the model's family, rows, response and weights, so its errors cannot be compared. "
            "Give it as a function of a model and a scope."
        )
