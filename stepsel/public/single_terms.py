"""`add1` and `drop1`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.errors import ScopeError
from stepsel.fitting.specification import Specification
from stepsel.formula.printing import wrap
from stepsel.formula.scope import Bound, Scope, read_bound
from stepsel.public.fit import spec_of
from stepsel.public.searching import free_columns, open_space, read_criterion, warn_of_lost_rows, warn_of_notes
from stepsel.report.moves import checked_test, move_columns
from stepsel.report.numbers import format_number
from stepsel.report.table import Table
from stepsel.scoring.engines import make_scorer


def add1(model: Any, scope: Bound, *, test: str | None = None, k: float = 2, scale: float = 0) -> Table:
    """Show the effect of adding each term of `scope` that marginality allows.

    `scope` is a formula, a list of terms or `"all"`. `test` is `"F"`, `"Chisq"`, `"LRT"` or `"Rao"`.
    """
    spec = spec_of(model)
    terms = Scope.upper_terms(spec.formula, scope, free_columns(spec, scope))
    resolved = Scope(spec.formula, spec.formula.terms).extended(terms)
    included = resolved.mask(resolved.start)
    moves = np.flatnonzero(resolved.movable(included[None])[0] & ~included).tolist()
    if not moves:
        raise ScopeError("The scope has no term to add. Name new terms, as in '~ . + x', or use scope='all'.")
    return _table(spec, resolved, moves, "additions", "auto", test, k, scale)


def drop1(model: Any, scope: Bound | None = None, *, test: str | None = None, k: float = 2, scale: float = 0) -> Table:
    """Show the effect of dropping each term that marginality allows, or each term of `scope`.

    A row describes the model that you would get by refitting without the term.
    """
    spec = spec_of(model)
    resolved = Scope(spec.formula, spec.formula.terms)
    moves = allowed = np.flatnonzero(resolved.movable(resolved.mask(resolved.start)[None])[0]).tolist()
    if scope is not None:
        moves = resolved.numbers(read_bound(spec.formula, scope), "is not a term of the model.")
    # Dropping a term that another contains can change how that one is coded.
    keeps_coding = set(moves) <= set(allowed) or not spec.source.encoding.factors
    return _table(spec, resolved, moves, "deletions", "auto" if keeps_coding else "refit", test, k, scale)


def _table(
    spec: Specification,
    scope: Scope,
    moves: Sequence[int],
    title: str,
    engine: str,
    test: str | None,
    k: float,
    scale: float,
) -> Table:
    test, criterion = checked_test(test, spec.method), read_criterion("aic", spec.method, k=k, scale=scale)
    _, space = open_space(spec, scope)
    fits = make_scorer(space, scope.start, criterion, engine).try_moves(scope.mask(moves))
    if space.nobs < spec.source.nobs if space.source.has_rows else title == "additions":
        warn_of_lost_rows(space)
    warn_of_notes(space.notes)
    heading = f"Single term {title}\n\nModel:\n{wrap(str(spec.formula))}"
    if scale:
        heading += f"\n\nscale:  {format_number(scale)} \n"
    columns = move_columns(space, scope.start, fits, [-1, *moves], criterion, test)
    return Table.build(columns, ["<none>", *map(scope.label, moves)], heading=heading)
