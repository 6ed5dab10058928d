"""What every search does before and after: read the criterion, fix the rows, pass on the warnings."""

from collections.abc import Mapping
from typing import Any

from stepsel.arguments import number, one_of
from stepsel.design.expression import caller_namespace
from stepsel.errors import FitWarning, MissingDataWarning, StepselError, listing, warn
from stepsel.fitting.fit import Method
from stepsel.fitting.specification import Specification
from stepsel.formula.scope import Scope, ScopeLike, bounds
from stepsel.formula.tokens import names_in
from stepsel.scoring.criteria import NAMED, Aic, Criterion, Custom, HeldOut
from stepsel.scoring.scorer import Space
from stepsel.scoring.significance import PartialF

_NOTES = {
    "separated": (
        "The outcome is separated by {}: some coefficients are infinite there and their tests mean nothing. "
        "The deviances used are the limits that the fits approach."
    ),
    "unconverged": "The fit did not converge for {}; the deviance reached was used, and may be too high.",
    "failed": "No fit could be found after moving {}, so that move was not considered.",
    "leverage": "Moving {} leaves a row with leverage 1, where PRESS is undefined, so that move was not considered.",
}


def read_criterion(criterion: Any, method: Method, *, k: float | None = None, scale: float = 0) -> Criterion:
    if isinstance(criterion, str):
        one_of("criterion", criterion.lower(), NAMED)
        rule = NAMED[criterion.lower()]
    elif isinstance(criterion, Criterion):
        rule = criterion
    elif isinstance(criterion, type) and issubclass(criterion, Criterion):
        rule = criterion()
    elif callable(criterion):
        rule = Custom(criterion)
    else:
        raise StepselError(
            f"criterion must be one of {listing([repr(name) for name in NAMED])}, a PartialF, CrossValidation or "
            f"Holdout, or a function; got {criterion!r}."
        )
    if k is not None or number("scale", scale):
        if not isinstance(rule, Aic):
            raise StepselError(f"k and scale go with criterion='aic', not with {rule.name}.")
        rule = Aic(2.0 if k is None else number("k", k), float(scale))
    rule.check(method)
    return rule


def free_columns(spec: Specification, scope: ScopeLike) -> list[str]:
    """The columns that `scope="all"` stands for."""
    upper = bounds(scope)[1]
    if not (isinstance(upper, str) and upper == "all"):
        return []
    used = spec.dataset.reserved_columns().union(*map(names_in, [spec.formula.response or "", *spec.formula.offsets]))
    return [name for name in spec.dataset.names if name not in used]


def open_space(spec: Specification, scope: Scope, *criteria: Criterion | None) -> tuple[Specification, Space]:
    """Fix the rows once, over the whole scope. Returns the model on those rows, and the space to search."""
    start = spec.widened(scope.upper, caller_namespace())
    for criterion in criteria:
        if isinstance(criterion, HeldOut):
            start.source.expect(criterion.folds)
        elif criterion is not None and not (criterion.is_of_rss_and_rank or isinstance(criterion, PartialF)):
            start.source.rows(criterion.name)
    return start, Space(start.source, scope, spec.method)


def warn_of_lost_rows(space: Space) -> None:
    losses = space.source.losses
    if losses.by_variable.keys() & set(space.scope.upper.variables if losses.rows else ()):
        worst = sorted(losses.by_variable.items(), key=lambda item: -item[1])
        warn(
            f"Missing values cost {losses.rows} of {losses.rows + space.nobs} rows, in "
            f"{listing([f'{label} ({count})' for label, count in worst])}. "
            f"Every model is fitted on the other {space.nobs}, so that they can be compared.",
            MissingDataWarning,
        )


def warn_of_notes(notes: Mapping[str, Mapping[str, None]]) -> None:
    for problem, message in _NOTES.items():
        if problem in notes:
            warn(message.format(listing(list(notes[problem]))), FitWarning)
    if "thin folds" in notes:
        terms = listing(list(notes.get("thin terms", ["the model"])))
        warn(
            f"In {len(notes['thin folds'])} of the folds the training rows cannot estimate every coefficient of "
            f"{terms}, as when they lack a rare level. Those coefficients count as zero there.",
            FitWarning,
        )
