"""The lasso, the elastic net and ridge regression."""

from typing import Any

import numpy as np

from stepsel.arguments import flag, number, one_of, whole_number
from stepsel.arrays import Floats
from stepsel.errors import FitWarning, ScopeError, StepselError, warn
from stepsel.fitting.space import Space
from stepsel.formula.scope import ScopeLike
from stepsel.public.accepting import spec_of
from stepsel.public.penalised_results import LassoResult
from stepsel.public.searching import open_space, read_rule, resolve_scope, warn_of_lost_rows, warn_of_notes
from stepsel.scoring.criteria import CrossValidation, HeldOut, InformationCriterion
from stepsel.search.penalised.lasso import Lasso
from stepsel.search.penalised.path import Options


def lasso(
    model: Any,
    scope: ScopeLike = None,
    *,
    alpha: float = 1,
    lambdas: Any = None,
    criterion: Any = CrossValidation(),  # noqa: B008
    rule: str = "1se",
    adaptive: bool = False,
    relaxed: bool = False,
    max_terms: int | None = None,
    data: Any = None,
) -> LassoResult:
    """Shrink and select whole terms by the lasso. Factors enter whole, and interactions bring their margins.

    It minimises half the mean deviance plus λ Σ √rank ‖b‖ over the terms, where b has a term's coefficients on its
    centred, orthonormal columns. Where each term is one column, that is glmnet's lasso.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        It gives the response, the family and the rows. A formula, with `data`, is a linear model.
    scope : str, list or dict, optional
        As for `step`. The upper bound defaults to the model's terms, and the lower bound is not penalised.
    alpha : float
        The lasso's share of the penalty, the rest being ridge. Below 1 it is the elastic net, and 0 is ridge.
    lambdas : array or float, optional
        The penalties to try. By default 100, falling from the smallest that leaves every penalised term out.
    criterion : CrossValidation, Holdout, "aic", "aicc" or "bic"
        What chooses λ.
    rule : {"1se", "min"}
        The largest λ whose cross-validated error is within one standard error of the least, or the one with the least.
        Other criteria have no standard error, and take the least.
    adaptive : bool
        Whether to divide each term's penalty by its size in a first fit, so that strong terms are shrunk less.
    relaxed : bool
        Whether the penalty only selects: each λ's terms are then refitted without it, and that fit is judged.
    max_terms : int, optional
        End the path before it has more penalised terms than this.
    data : DataFrame, optional
        The data, if `model` is a formula.

    Returns
    -------
    LassoResult

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> model = lm("log(rate) ~ log(len) + slim + acpt + lwid + htype", datasets.load_highway())
    >>> lasso(model).terms
    ['log(len)', 'slim', 'acpt']
    """
    one_of("rule", rule, ("1se", "min"))
    options = Options(number("alpha", alpha, most=1), flag("adaptive", adaptive), flag("relaxed", relaxed))
    if not options.alpha and (adaptive or relaxed or max_terms is not None):
        raise StepselError(
            "Ridge regression (alpha=0) keeps every term, so it takes no adaptive, relaxed or max_terms."
        )
    most_terms = None if max_terms is None else whole_number("max_terms", max_terms, least=1)
    grid = None if lambdas is None else _checked_lambdas(lambdas)
    spec = spec_of(model, data)
    judge = read_rule(criterion, spec.family)
    if not isinstance(judge, HeldOut | InformationCriterion):
        raise StepselError(f"λ is chosen by CrossValidation, Holdout, 'aic', 'aicc' or 'bic', not by {judge.name}.")
    start, space = open_space(spec, resolve_scope(spec, scope))
    if space.scope.required().all():
        raise ScopeError("The scope has no term to penalise. Give an upper bound, or scope='all' for every column.")
    selector = Lasso(options, grid, judge.for_source(space.source), rule, most_terms)
    result = LassoResult(start, space, selector)
    warn_of_lost_rows(space)
    warn_of_notes(space)
    if result.record.df is not None:
        _warn_of_criterion(judge.name, result.record.df[result.record.best], space)
    return result


def _warn_of_criterion(name: str, df: float, space: Space) -> None:
    """An information criterion trusts the likelihood, as held-out rows need not."""
    if space.rank_of(len(space.layout.owners)) < space.nobs:
        space.family.warn_of_upper_model(space)
    elif df > space.nobs / 2:
        warn(
            f"{name} chose {df:.0f} degrees of freedom for {space.nobs} rows. With more "
            "columns than rows it rewards a fit that runs through the data. Use CrossValidation() or 'aicc'.",
            FitWarning,
        )


def _checked_lambdas(lambdas: Any) -> Floats:
    try:
        values = np.array(lambdas, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or not len(values) or not np.all((values >= 0) & (values < np.inf)):
        raise StepselError(f"lambdas must be one or more finite numbers, none below zero; got {lambdas!r}.")
    return np.unique(values)[::-1].copy()
