"""What every search does before and after: read the rule, fix the rows, pass on the warnings."""

from collections.abc import Sequence
from typing import Any

from stepsel.arguments import number, one_of
from stepsel.design.variables import caller_namespace
from stepsel.errors import FitWarning, MissingDataWarning, ScopeError, StepselError, listing, warn
from stepsel.fitting.family import Family
from stepsel.fitting.held_out_rows import STRAY, WHY_STRAY
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.fitting.wald import UNTESTABLE, WHY_UNTESTABLE
from stepsel.formula.scope import Scope, ScopeLike, bounds
from stepsel.formula.tokens import unused_columns
from stepsel.scoring.criteria import NAMED, Aic, Criterion, Custom
from stepsel.scoring.partial_f import PartialF
from stepsel.scoring.rule import Rule

_NOTES = {
    UNTESTABLE: WHY_UNTESTABLE,
    "short fold": "Without fold {} the path ends early, so λ was chosen among those that every fold reached.",
    "short path": "No penalised fit was found at λ = {}, so the path ends before it.",
    STRAY: WHY_STRAY,
    "failed": "No fit could be found after moving {}, so that move was not considered.",
    "leverage": "Moving {} leaves a row with leverage 1, where PRESS is undefined, so that move was not considered.",
}


def read_rule(
    criterion: Any, family: Family, *, k: float | None = None, scale: float = 0, option: str = "criterion"
) -> Rule:
    """A criterion of None is the family's default. `option` is its name in messages."""
    rule: Rule
    if criterion is None:
        criterion = "aic" if family.has_scores else PartialF()
    if isinstance(criterion, str):
        name = criterion.lower().removeprefix(family.wording.score_prefix.lower())
        one_of(option, name, NAMED)
        rule = NAMED[name]
    elif isinstance(criterion, Rule):
        rule = criterion
    elif isinstance(criterion, type) and issubclass(criterion, Rule):
        rule = criterion()
    elif callable(criterion):
        rule = Custom(criterion)
    else:
        raise StepselError(
            f"{option} must be one of {listing([repr(name) for name in NAMED])}, a PartialF, CrossValidation or "
            f"Holdout, or a function; got {criterion!r}."
        )
    if isinstance(rule, Criterion) and not family.has_scores:
        raise family.refusal(rule.name, "Use step with PartialF(), its default rule there.")
    if k is not None or number("scale", scale):
        if not isinstance(rule, Aic):
            raise StepselError(f"k and scale go with criterion='aic', not with {rule.name}.")
        rule = Aic(2.0 if k is None else number("k", k), float(scale))
    return rule.for_family(family)


def as_criterion(rule: Rule, consequence: str) -> Criterion:
    """Refuse a rule that scores moves and not models."""
    if not isinstance(rule, Criterion):
        raise StepselError(f"{type(rule).__name__} tests moves and gives a model no score, so {consequence}")
    return rule


def resolve_scope(spec: Specification, scope: ScopeLike) -> Scope:
    return Scope.resolve(spec.formula, scope, free_columns(spec, scope))


def scope_with_terms(spec: Specification, scope: ScopeLike) -> Scope:
    resolved = resolve_scope(spec, scope)
    if not resolved.terms:
        raise ScopeError("The scope has no terms to choose among. For every column, use scope='all'.")
    return resolved


def free_columns(spec: Specification, scope: ScopeLike) -> Sequence[str]:
    """The columns that `scope="all"` stands for."""
    upper = bounds(scope)[1]
    if not (isinstance(upper, str) and upper == "all"):
        return []
    reserved = spec.dataset.reserved_columns()
    unused = unused_columns(spec.dataset.candidates, [spec.formula.response or "", *spec.formula.offsets])
    return [name for name in unused if name not in reserved]


def open_space(spec: Specification, scope: Scope) -> tuple[Specification, Space]:
    """Fix the rows once, over the whole scope. Returns the model on those rows, and the space to search."""
    start = spec.widened(scope.upper, caller_namespace())
    return start, start.space_of(scope)


def warn_after_search(space: Space, *, scale: float = 0) -> None:
    """A given `scale` already allows for a variance that the family does not describe."""
    warn_of_lost_rows(space)
    warn_of_notes(space)
    if not scale:
        space.family.warn_of_upper_model(space)


def warn_of_lost_rows(space: Space) -> None:
    losses = space.source.losses
    if losses.by_variable.keys() & set(space.scope.upper.variables if losses.rows else ()):
        warn(
            f"Missing values cost {losses.rows} of {losses.rows + space.nobs} rows, in {losses.causes}. "
            f"Every model is fitted on the other {space.nobs}, so that they can be compared. To get rows back, "
            "leave the worst of these out of the scope, refit() one chosen model, or give step Imputations.",
            MissingDataWarning,
        )


def warn_of_notes(space: Space) -> None:
    notes = space.notes
    for problem, message in ({state.value: text for state, text in space.family.troubles.items()} | _NOTES).items():
        if problem in notes:
            warn(message.format(listing(list(notes[problem]))), FitWarning)
    if "thin folds" in notes:
        terms = listing(list(notes.get("thin terms", ["the model"])))
        warn(
            f"In {len(notes['thin folds'])} of the folds the training rows cannot estimate every coefficient of "
            f"{terms}, as when they lack a rare level. Those coefficients count as zero there.",
            FitWarning,
        )
