"""The table of single-term moves that `add1`, `drop1` and each round of `step` show."""

from collections.abc import Sequence

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.errors import StepselError
from stepsel.fitting.fit import Method
from stepsel.fitting.glm import Glm
from stepsel.scoring.criteria import Aic, Criterion, shown
from stepsel.scoring.scorer import Fits, Space
from stepsel.scoring.significance import PartialF, chi2_tests, f_tests, likelihood_ratio_tests


def checked_test(test: str | None, method: Method) -> str | None:
    one_of("test", test, (None, "none", "F", "Chisq", "LRT", "Rao"))
    if test == "Rao" and not isinstance(method, Glm):
        raise StepselError(f"The Rao score test is for GLMs, not {method.name}. Use test='Chisq'.")
    if test == "F" and not (method.is_linear or isinstance(method, Glm)):
        raise StepselError(f"The F test has no meaning for {method.name}. Use test='Chisq'.")
    return None if test == "none" else test


def column_name(criterion: Criterion, method: Method) -> str:
    return "Cp" if isinstance(criterion, Aic) and criterion.scale and method.is_linear else criterion.name


def move_columns(
    space: Space, model: Sequence[int], fits: Fits, rows: Sequence[int], criterion: Criterion, test: str | None
) -> dict[str, Floats]:
    """`rows` are term numbers, with -1 for `<none>`."""
    is_move = np.array(rows) >= 0
    df = np.abs(fits.rank - fits.rank[-1])
    columns = {"Df": np.where(is_move, df[rows], np.nan)}
    if space.method.is_linear:
        change = np.where(df > 0, np.abs(fits.deviance - fits.deviance[-1]), 0)
        columns |= {"Sum of Sq": np.where(is_move, change[rows], np.nan), "RSS": fits.deviance[rows]}
    else:
        columns["Deviance"] = fits.deviance[rows]
    if isinstance(criterion, PartialF):
        test = "F" if space.method.is_linear else "LRT"
    else:
        columns[column_name(criterion, space.method)] = shown(criterion, criterion.values(fits, space))[rows]
    if test is None:
        return columns
    scale = criterion.scale if isinstance(criterion, Aic) else 0
    is_scaled = space.method.estimates_dispersion or scale not in (0, 1)
    if test == "F":
        name, tests = "F value", f_tests(fits, space)
    elif test == "Rao":
        name, tests = "scaled Rao sc." if is_scaled else "Rao score", chi2_tests(_rao(space, model, rows, scale), fits)
    else:
        name, tests = "scaled dev." if is_scaled else "LRT", likelihood_ratio_tests(fits, space, scale)
    if test == "F" or not space.method.is_linear:
        columns[name] = np.where(is_move, tests.statistic[rows], np.nan)
    return columns | {"Pr(>F)" if test == "F" else "Pr(>Chi)": np.exp(tests.log_p[rows])}


def _rao(space: Space, model: Sequence[int], rows: Sequence[int], scale: float) -> Floats:
    assert isinstance(space.method, Glm)
    sample, current = space.source.rows("The Rao test"), space.fit(model)
    scores = np.zeros(len(space.scope.terms) + 1)
    for term in (row for row in rows if row >= 0):
        other = space.scope.after(model, term)
        smaller, larger = (space.fit(other), model) if term in model else (current, other)
        matrix = sample.matrix(space.blocks_of(larger))
        scores[term] = space.method.rao_score(sample, smaller, matrix, intercept=space.intercept)
    return scores / (scale or current.dispersion)
