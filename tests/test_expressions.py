"""The language inside a call: against R's recorded values, against patsy, and on new rows."""

import json
import math  # noqa: F401  (a formula calls it)
import pickle
from pathlib import Path

import expression_cases as cases
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from designs import simple

from stepsel import DataError, FormulaError, StepselWarning, glm, lm
from stepsel.design.expression import Expression
from stepsel.design.frame import Frame
from stepsel.design.functions import FUNCTIONS
from stepsel.design.splines import harrell_knots

RECORDED = Path(__file__).parent / "recorded"
# In R, a logical divided by a logical zero is missing and not infinite.
DEPARTURES = {"TRUE %/% flag / sum(z)"}


@pytest.fixture
def data():
    return simple().assign(
        k=np.resize([4, 6, 8, 8, 6], 80),
        z=lambda data: np.exp(data.x4),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(80) * 7 % 300, "D"),
        grade=pd.Categorical(np.resize(["low", "mid", "high"], 80), ["low", "mid", "high"], ordered=True),
    )


def test_random_expressions_have_rs_values():
    records = [json.loads(line) for line in (RECORDED / "expressions.jsonl").read_text().splitlines()]
    assert {
        record["text"] for record in records if not cases.agree(cases.answer(record), record["answer"])
    } == DEPARTURES


def test_knots_under_ties_are_hmiscs():
    for seed, theirs in enumerate(json.loads((RECORDED / "knots.json").read_text())):
        case = cases.knot_case(seed)
        ours = harrell_knots(np.array(case["x"]), case["count"]).tolist()
        assert ours == pytest.approx(theirs) if theirs else len(ours) < 3, seed


@pytest.mark.parametrize(
    "text",
    [
        "x1.apply(lambda x1: x1 ** 2 if x1 > 0 and x1 < 1 else 0)",
        "np.array([max(u, v) for u, v in zip(x1, x2)])",
        "[v in 'ab' and v.upper() != 'A' for v in g]",
        "[{'a': 1}.get(v, -2) for v in g if v]",
        "sum(column / 2 for column in (x1, x2))",
        "x1.map(lambda v: -1 < v <= 0.5)",
    ],
)
def test_lambdas_and_comprehensions_are_pythons(data, text):
    expected = lm("y ~ v", data.assign(v=eval(text, {"np": np, **data})))
    np.testing.assert_allclose(lm(f"y ~ I({text})", data).params, expected.params)


@pytest.mark.parametrize(
    "terms",
    [
        "C(g, [[1, 0], [0, 1], [-1, -1]]) + C(k, Poly([1, 2, 5]))",
        "C(g + '_' + k.astype(str))",
        "I(2 * k % 3) + I(-k ** 2) + I(~(x1 > 0))",
        "z.map(math.log) + x1.apply(abs) + x2.clip(lower=0)",
        "g.map({'a': 1, 'b': 2, 'c': 7}) + I(x3 + sum([x1, x2]))",
        "np.vander(x1, 3)[:, :2] + np.select([x2 > 1, x2 > 0], [2, 1], 0)",
        "I((day - pd.Timestamp('2020-01-01')).dt.days) + C(day.dt.quarter) + I(day > '2020-05-05')",
        "bs(x1, knots=(0,), lower_bound=-9, upper_bound=9) + bs(x2, df=3, degree=0)",
        "te(cr(x1, df=3), cr(x2, df=3), constraints='center')",
    ],
)
def test_pythons_own_syntax_gives_patsys_fit(data, terms):
    theirs = smf.ols(f"y ~ {terms}", data).fit()
    pd.testing.assert_series_equal(lm(f"y ~ {terms}", data).params, theirs.params, check_like=True)


@pytest.mark.parametrize(
    "term",
    [
        "I(x1 - mean(x1))",
        "I(x1 / x1.std()) + I(x2 > np.median(x2))",
        "cut(x1, 3) + cut(z, quantile(z), include.lowest = TRUE)",
        "as.numeric(factor(g)) + as.integer(grade)",
        "factor(k, labels = c('four', 'six', 'eight'))",
        "relevel(factor(g), ref = 3)",
        "I(grade > 'low')",
        "bs(x1, knots = -1:1 / 2) + ns(x2, knots = quantile(x2, 1:3 / 4))",
        "poly(x1, x2, degree = 2) + rcs(z, 4)",
        "interaction(g, k) + I(day - min(day))",
    ],
)
@pytest.mark.parametrize("rows", [[7], [1, 2, 3]])
def test_a_prediction_does_not_depend_on_the_other_new_rows(data, term, rows):
    model = lm(f"y ~ {term}", data)
    new = data.loc[rows].astype({"grade": str})
    np.testing.assert_allclose(model.predict(new), model.fittedvalues[rows])


def test_a_level_that_the_fit_never_numbered_is_refused(data):
    with pytest.raises(FormulaError, match="'d' is not among the levels"):
        lm("y ~ as.numeric(factor(g))", data).predict(data.assign(g="d"))


def test_splines_extrapolate(data):
    model = lm("I(x1^3) ~ bs(x1, df = 5)", data)
    np.testing.assert_allclose(model.predict({"x1": [0.0, 9.0]}), [0, 729], atol=1e-6)


def test_relevel_reorders_a_response(data):
    data["answer"] = np.where(data.y > data.y.median(), "Yes", "no")
    plain = glm("answer ~ x1", data, "binomial").params
    assert plain["x1"] > 0
    for ref in ("'Yes'", "2"):
        np.testing.assert_allclose(glm(f"relevel(factor(answer), {ref}) ~ x1", data, "binomial").params, -plain)


@pytest.mark.parametrize("maker", ["factor", "C"])
def test_new_levels_override_an_earlier_reference(data, maker):
    names = lm(f"y ~ {maker}(relevel(g, 'b'), levels = c('c', 'a', 'b'))", data).params.index[1:]
    assert [name[-2] for name in names] == ["a", "b"]


def test_only_ordered_asks_for_polynomials(data):
    assert lm("y ~ grade", data).params.index[1:].tolist() == ["grade[T.mid]", "grade[T.high]"]
    np.testing.assert_allclose(lm("y ~ ordered(grade)", data).params, smf.ols("y ~ C(grade, Poly)", data).fit().params)


def test_text_that_a_formula_makes_is_meant_as_labels(data):
    assert lm("y ~ as.character(k)", data).rank == 3  # and no warning


def test_as_numeric_counts_the_text_that_it_cannot_read(data):
    data["typed"] = ["n/a", *map(repr, data.x1[1:])]
    with pytest.warns(StepselWarning, match="such as 'n/a'"):
        assert lm("y ~ as.numeric(typed)", data).deviance == pytest.approx(lm("y ~ x1", data[1:]).deviance)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(g == c('a', 'b'))", "use %in%"),
        ("I(x1 * c(1, 2))", "only single values are recycled"),
        ("np.maximum(x1, x2, x3)", "pmin and pmax"),
        ("sqrt(z, x1)", r"sqrt\(\) takes 1"),
        ("relevel(factor(g), 'd')", "one of the levels a, b, c"),
        ("I(g * 2)", "holds the labels"),
        ("I(factor(k) > 4)", "ordered factor"),
        ("I(grade > 'top')", "'top' is not among the ordered levels"),
        ("I(g:k)", "interaction"),
        ("mgcv::s(x1)", "package mgcv"),
        ("log(scale)", "no column named 'scale'"),
        ("rcs(k, 3)", "fewer than 3 distinct knots"),
        ("cut(x1, c(0, 0, 1))", "distinct"),
        ("I(x1 %in% 1:1e9)", "at most 1,000,000"),
    ],
)
def test_a_likely_mistake_is_refused_with_its_cause(data, term, message):
    before = data.copy()
    with pytest.raises(FormulaError, match=message):
        lm(f"y ~ {term}", data)
    pd.testing.assert_frame_equal(data, before)


def test_a_column_may_be_called_lambda(data):
    assert lm("y ~ exp(lambda)", data.rename(columns={"x4": "lambda"})).deviance == pytest.approx(
        lm("y ~ z", data).deviance
    )


def test_a_long_sum_inside_a_call_works(data):
    assert lm(f"y ~ I({' + '.join(['x1'] * 1000)})", data).deviance == pytest.approx(lm("y ~ x1", data).deviance)


def test_a_pickled_expression_has_none_of_the_callers_rows(data):
    names = {"outside": data.x2.to_numpy(), "whole": data, "limit": 0.5}
    for text in ("scale(outside) > limit", "whole.x2 * x1", "whole$x2"):
        expression = Expression(text, Frame(data), names)
        expression.evaluate(Frame(data))
        saved = pickle.dumps(expression)
        assert data.x2.to_numpy()[:1].tobytes() not in saved
        with pytest.raises(DataError, match="not saved with the model"):
            pickle.loads(saved).evaluate(Frame(data))
    loaded = pickle.loads(pickle.dumps(Expression("outside * limit", Frame(data), names)))
    assert loaded.evaluate(Frame.of({"outside": [4.0]})).tolist() == [2.0]


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[1] / "docs" / "formulas.md").read_text()
    assert [name for name in FUNCTIONS if f"`{name}`" not in manual and name not in ("Surv", "strata")] == []
