"""Stepwise selection."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stepsel.arguments import one_of, whole_number
from stepsel.design.variables import caller_namespace
from stepsel.errors import ScopeError, StepselError, warn
from stepsel.fitting.specification import Specification
from stepsel.formula.scope import Scope, ScopeLike, bounds
from stepsel.public.accepting import spec_of
from stepsel.public.models import Model
from stepsel.public.results import StepResult
from stepsel.public.searching import (
    as_criterion,
    open_space,
    read_rule,
    resolve_scope,
    warn_after_search,
    warn_of_lost_rows,
)
from stepsel.report.numbers import format_numbers
from stepsel.report.table import Report
from stepsel.scoring.significance import checked_test
from stepsel.search.records import Plan, Stop
from stepsel.search.stepwise import search


def step(
    model: Any,
    scope: ScopeLike = None,
    *,
    direction: str | None = None,
    criterion: Any = None,
    k: float | None = None,
    scale: float = 0,
    steps: int = 1000,
    max_size: int | None = None,
    choose: Any = None,
    test: str | None = None,
    keep: Callable[[Model, float], Any] | None = None,
    trace: bool = True,
    engine: str = "auto",
    data: Any = None,
) -> StepResult:
    """Select terms stepwise, as R's `step` does. Factors move whole, and interactions obey marginality.

    Parameters
    ----------
    model : model, result, statsmodels fit or str
        The starting model, or a linear model's formula with `data`.
    scope : str, list or dict, optional
        The upper bound, or a dict of `"lower"` and `"upper"`. A bound is a formula, in which `.` means the starting
        terms, or a list of terms. `"all"` means every column that the response, weights, offset and clusters
        do not use.
    direction : {None, "forward", "backward", "both"}
        By default both with a scope, and backward without.
    criterion : str, rule or function
        `"aic"`, `"bic"`, `"aicc"`, `"cp"`, `"adjr2"`, `"press"`, a `PartialF`, `CrossValidation` or `Holdout`, or a
        function from a statsmodels result to a number to minimise. The default is AIC, and for `Imputations`
        `PartialF()`.
    k : float, optional
        With `"aic"`, the penalty for each coefficient; by default 2.
    scale : float
        With `"aic"`, the dispersion, if it is known.
    steps : int
        The most moves to make.
    max_size : int, optional
        The most coefficients, the intercept included.
    choose : str, rule or function, optional
        A second criterion, which picks the model along the finished path.
    test : {None, "F", "Chisq", "LRT", "Rao", "Wald"}
        Adds a test to the tables. With a robust covariance, it is a Wald test in the larger of the two models.
    keep : function, optional
        Called with each model on the path and its criterion; the answers are in the result's `keep`.
    trace : bool
        Whether to print the trace. It changes nothing else.
    engine : {"auto", "refit"}
        `"auto"` updates one fit, and `"refit"` fits every candidate afresh with statsmodels.
    data : DataFrame, optional
        The data, if `model` is a formula.

    Returns
    -------
    StepResult

    Examples
    --------
    >>> from stepsel import datasets, lm
    >>> model = lm("log(rate) ~ log(len) + slim + acpt + htype", datasets.load_highway())
    >>> step(model, trace=False).terms
    ['log(len)', 'slim', 'acpt']
    """
    one_of("direction", direction, (None, "forward", "backward", "both"))
    one_of("engine", engine, ("auto", "refit"))
    if keep is not None and not callable(keep):
        raise StepselError(
            "keep is a function of each model and its criterion. To force terms, use scope={'lower': ...}."
        )
    spec = spec_of(model, data)
    test = checked_test(test, spec.family)
    resolved = _resolve(spec, scope)
    direction = direction or ("backward" if scope is None else "both")
    may_add = scope is None or bounds(scope)[1] is not None
    rule = read_rule(criterion, spec.family, k=k, scale=scale)
    chooser = (
        None
        if choose is None
        else as_criterion(read_rule(choose, spec.family, option="choose"), "it cannot be choose=.")
    )
    steps = whole_number("steps", steps)
    max_size = None if max_size is None else whole_number("max_size", max_size, least=1)
    if len(resolved.start) == len(resolved.terms) and (direction == "forward" or not resolved.terms):
        warn("The scope has no term to add: in a scope, '.' means the current terms. For every column use scope='all'.")
    start, space = open_space(spec, resolved)
    plan = Plan(
        resolved,
        rule.for_source(space.source),
        forward=direction != "backward" and may_add,
        backward=direction != "forward",
        steps=steps,
        max_size=max_size,
        choose=chooser and chooser.for_source(space.source),
        refits=engine == "refit",
    )
    result = StepResult(start, space, search(plan, space), test)
    _check_size(result)
    warn_after_search(space, scale=rule.scale)
    if result.path.stop in (Stop.PERFECT_FIT, Stop.NO_RESIDUAL_DF, Stop.REVISITED):
        warn(result.stop_reason)  # the trace is R's, and has no line for this
    if keep is not None:
        result.keep = list(map(keep, result.models, result.criterion_values))
    if trace:
        print(result.trace, end="")
    return result


def _resolve(spec: Specification, scope: ScopeLike) -> Scope:
    resolved = resolve_scope(spec, scope)
    for term in (resolved.forced & ~resolved.mask(resolved.start)).nonzero()[0].tolist():
        raise ScopeError(
            f"{resolved.label(term)!r} is in the lower scope but not in the model. Add it to the starting formula."
        )
    return resolved


def _check_size(result: StepResult) -> None:
    limit = result.path.plan.max_size
    if limit is not None and (rank := result.path.rounds[result.path.end].fits.rank[-1]) > limit:
        raise ScopeError(
            f"The search cannot get down to max_size={limit}: it ends at {rank} coefficients. "
            "Start from a smaller model, force fewer terms, or let the search go backward."
        )


@dataclass(frozen=True, repr=False)
class BothEnds(Report):
    """Two searches of one scope: `from_smallest` and `from_largest`."""

    from_smallest: StepResult
    from_largest: StepResult

    @property
    def meet(self) -> bool:
        """Whether both end at the same terms."""
        return set(self.from_smallest.path.selected) == set(self.from_largest.path.selected)

    def _parts(self) -> Iterator[str]:
        results = {"From the smallest model": self.from_smallest, "From the largest model": self.from_largest}
        yield "The two searches meet." if self.meet else "The two searches do not meet."
        values = format_numbers([result.criterion_values[result.path.end] for result in results.values()], 4)
        for (title, result), value in zip(results.items(), values):
            yield f"\n{title}:  {result.criterion_name}={value}\n{result.formula}"


def step_from_both_ends(model: Any, scope: ScopeLike = None, *, data: Any = None, **options: Any) -> BothEnds:
    """Search from the scope's lower bound and from its upper bound, on the same rows, and say whether they meet.

    Parameters
    ----------
    model, scope, data
        As for `step`. The upper bound defaults to the model's terms.
    **options
        For `step`. The direction is both and the trace is off unless they say otherwise.

    Returns
    -------
    BothEnds

    Examples
    --------
    >>> from stepsel import datasets
    >>> step_from_both_ends("rate ~ slim + acpt + lwid", data=datasets.load_highway()).meet
    True
    """
    spec = spec_of(model, data)
    resolved = resolve_scope(spec, scope)
    start, space = open_space(spec, resolved)
    warn_of_lost_rows(space)
    lower = resolved.required().nonzero()[0].tolist()
    upper = list(range(len(resolved.terms)))
    limits: Mapping[str, Any] = {"lower": list(map(resolved.label, lower)), "upper": list(map(resolved.label, upper))}
    ends = (start.updated(str(resolved.formula_of(terms)), caller_namespace()) for terms in (lower, upper))
    return BothEnds(*(step(end, limits, **{"trace": False, **options}) for end in ends))
