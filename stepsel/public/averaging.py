"""Model averaging: every model of a scope, weighted by an information criterion."""

from typing import Any

import numpy as np

from stepsel.arguments import job_count, number, whole_number
from stepsel.errors import FitWarning, ScopeError, StepselError, listing, warn
from stepsel.fitting.space import Space
from stepsel.formula.scope import ScopeLike
from stepsel.linalg.solution import solve_all
from stepsel.public.accepting import spec_of
from stepsel.public.averaging_results import MOST_LISTED, ModelAverage
from stepsel.public.searching import open_space, read_rule, scope_with_terms, warn_after_search
from stepsel.scoring.criteria import InformationCriterion
from stepsel.search.averaging.weighing import Averaging


def average_models(
    model: Any,
    scope: ScopeLike = None,
    *,
    criterion: Any = "aic",
    margin: float | None = None,
    nbest: int = 100,
    n_jobs: int = -1,
    progress: bool = True,
    data: Any = None,
) -> "ModelAverage":
    """Average every model of a scope, each weighted by exp(-Δ/2), as MuMIn's `dredge` and `model.avg` do.

    Factors stay whole, interactions obey marginality, and all models share one set of rows. Without a `margin`, a
    linear model's scope may have 2³⁰ models and another family's 2¹⁸. Where each model must be fitted on its own, as
    with a robust covariance, it may have 2¹⁵.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        Of any family. A formula needs `data`, and means a linear model.
    scope : str, list or dict, optional
        As in `step`. The upper bound defaults to the model's terms, and the lower bound is in every model.
    criterion : {"aic", "aicc", "bic"}
        For a quasi family, its quasi form.
    margin : float, optional
        Average only the models whose criterion is within this of the best. They are found by exact search, so the
        scope may be as large as for `near_best`.
    nbest : int
        How many of the best models `table` lists. It does not change the average.
    n_jobs : int
        The threads for linear models; -1 for all cores. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.
    data : DataFrame, optional
        Goes with a formula.

    Returns
    -------
    ModelAverage

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> average = average_models(lm("rate ~ slim + acpt + lwid", datasets.load_highway()), criterion="aicc")
    >>> average.n_models
    8
    >>> average.importance.round(2).to_dict()
    {'slim': 0.79, 'acpt': 1.0, 'lwid': 0.23}
    """
    spec = spec_of(model, data)
    rule = read_rule(criterion, spec.family)
    if not isinstance(rule, InformationCriterion):
        raise StepselError(f"Akaike weights need criterion='aic', 'aicc' or 'bic', not {rule.name}.")
    width = None if margin is None else number("margin", margin)
    if whole_number("nbest", nbest, least=1) > MOST_LISTED:
        raise StepselError(f"A table lists at most {MOST_LISTED:,} models; got nbest={nbest:,}.")
    threads = job_count(n_jobs)
    resolved = scope_with_terms(spec, scope)
    start, space = open_space(spec, resolved)
    if not space.has_fixed_coding(()):
        raise ScopeError(
            "A factor's columns differ between the models of this scope, so its coefficients cannot be averaged. "
            "Give the model an intercept, and each interaction its margins."
        )
    selector = Averaging(rule.for_source(space.source), width)
    average = ModelAverage(start, space, selector, nbest=nbest, n_jobs=threads, progress=progress)
    warn_after_search(space)
    _warn_of_aliasing(space)
    return average


def _warn_of_aliasing(space: Space) -> None:
    aliased = np.delete(space.layout.owners, solve_all(space.problem).kept)
    if len(aliased):
        terms = listing(list(map(space.scope.label, np.unique(aliased).tolist())))
        warn(
            f"In the largest model, columns of {terms} are aliased. Such a coefficient counts as zero wherever it is "
            "aliased, so the averages of the terms involved depend on their order, and a model that an aliased term "
            "only repeats is weighted twice. Leave the redundant terms out of the scope.",
            FitWarning,
        )
