"""What `anova` shows when its tests are Wald tests, each made in the larger of its two models."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stepsel.arrays import Floats
from stepsel.errors import StepselError
from stepsel.fitting.specification import Specification
from stepsel.fitting.wald import Wald, WaldTest
from stepsel.formula.terms import Formula
from stepsel.public.deviance_tables import numbered, type_3_model
from stepsel.public.searching import warn_of_notes
from stepsel.report.table import Table
from stepsel.scoring.significance import wald_tests_of


def wald_table(specs: Sequence[Specification], type: int, test: str | None) -> Table:
    """Compare several models, or test the terms of one."""
    return _comparison(specs, test) if len(specs) > 1 else _by_term(specs[0], type, test)


def _by_term(spec: Specification, type: int, test: str | None) -> Table:
    tests_intercept = type == 3 and spec.family.wording.tests_intercept
    spec = type_3_model(spec, always=tests_intercept) if type == 3 else spec
    wald = Wald(spec.space.quiet())
    blocks = spec.blocks
    inner, outer = spec.space.scope.margins
    labels = list(spec.formula.labels)
    tests = []
    for term, label in enumerate(labels):
        absent = {1: range(term + 1, len(blocks)), 2: outer[inner == term].tolist(), 3: ()}[type]
        larger = [block for place, block in enumerate(blocks) if place not in absent]
        tests.append(wald.nested([block for block in larger if block != blocks[term]], larger, label))
    if tests_intercept and spec.fit.has_intercept:
        labels.insert(0, "(Intercept)")
        tests.insert(0, WaldTest((spec.params[0] / spec.errors[0]) ** 2, 1, spec.df_test))
    warn_of_notes(wald.space)
    order = "terms added sequentially" if type == 1 else f"Type {'I' * type}"
    heading = f"Wald tests ({order})\n\nResponse: {spec.formula.response}"
    return Table.build(_columns(tests, test, spec), labels, heading=heading, footer=_footer(spec))


def _comparison(specs: Sequence[Specification], test: str | None) -> Table:
    tests = [WaldTest(np.nan, 0, specs[0].df_test)]
    for place, pair in enumerate(pairwise(specs), 1):
        smaller, larger = sorted(pair, key=lambda spec: spec.fit.rank)
        tests.append(_between(smaller, larger, f"the step between models {place} and {place + 1}"))
    df_resid = np.array([spec.df_resid for spec in specs])
    df_name = specs[0].family.wording.comparison[0]
    columns = {df_name: df_resid} | _columns(tests, test, specs[0]) | {"Df": np.append(np.nan, -np.diff(df_resid))}
    heading = f"Wald tests\n\n{numbered(specs)}"
    footer = _footer(specs[int(df_resid.argmin())])
    return Table.build(columns, range(1, len(specs) + 1), heading=heading, footer=footer)


def _between(smaller: Specification, larger: Specification, subject: str) -> WaldTest:
    if smaller.is_robust and not larger.is_robust:
        raise StepselError(
            f"{smaller.formula} has a robust covariance, and the larger {larger.formula}, in which the test is made, "
            "has none. Fit both with the same cov_type or cluster."
        )
    if _fixed_parts(smaller.formula) != _fixed_parts(larger.formula) or not _same_offset(smaller, larger):
        raise StepselError(
            f"A Wald test compares models that differ only in their terms, and {subject} changes the intercept, an "
            "offset, the strata or the absorbed factors."
        )
    terms = [*larger.formula.terms, *smaller.formula.terms]
    union = larger.formula.with_terms({frozenset(term): term for term in terms}.values())
    both = larger.widened(union, smaller.source.variables.captured())
    wald = Wald(both.space.quiet())
    test = wald.nested(both.source.blocks(smaller.formula), both.blocks, subject)
    warn_of_notes(wald.space)
    return test


def _fixed_parts(formula: Formula) -> tuple[bool, set[str], set[str], set[str]]:
    return formula.intercept, set(formula.offsets), set(formula.strata), set(formula.absorbed)


def _same_offset(first: Specification, other: Specification) -> bool:
    if not (first.source.has_rows and other.source.has_rows):
        return first.dataset.written.get("offset") == other.dataset.written.get("offset")
    ours, theirs = (0 if (offset := spec.sample().offset) is None else offset for spec in (first, other))
    return np.allclose(ours, theirs)


def _columns(tests: Sequence[WaldTest], test: str | None, spec: Specification) -> dict[str, Floats]:
    f, df, df_resid = np.array(tests, float).reshape(-1, 3).T
    if test is None:
        return {"Df": df}
    found = wald_tests_of(f, df, df_resid, test, spec.family)
    return {"Df": df, str(found.name): found.statistic, found.p_name: np.exp(found.log_p)}


def _footer(spec: Specification) -> str:
    if spec.covariance is None or not spec.is_robust:
        return ""
    return f"Standard errors are {spec.covariance.describe(spec.source)}."
