import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from designs import simple
from hypothesis import given, settings
from hypothesis import strategies as st

from stepsel import FormulaError, StepselError, StepselWarning, datasets, lm, step
from stepsel.formula.terms import Formula


@pytest.fixture
def data():
    return simple().assign(count=np.arange(80, dtype="int16") * 5, z=lambda data: np.exp(data.x4))


# The labels are those of R's terms().
@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("(a + b + c)^3", "a b c a:b a:c b:c a:b:c"),
        ("(a + b)**2", "a b a:b"),
        ("(a + b) * (c + d)", "a b c d a:c a:d b:c b:d"),
        ("(a + b)/(c + d)", "a b a:b:c a:b:d"),
        ("(a + b) %in% (c + d)", "a:c:d b:c:d"),
        ("a * b * c - a:b:c", "a b c a:b a:c b:c"),
        ("a:b + b + a", "b a a:b"),
        ("b + a + a:b", "b a b:a"),
        ("-a + b", "b"),
        ("a + + b + - - c + + - a", "b c"),
        ("I(a^2) + I(a ** 2) + `b`", "I(a^2) b"),
    ],
)
def test_terms_expand_as_in_r(written, labels):
    assert Formula.read(f"y ~ {written}").labels == tuple(labels.split())


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a * b", ". ~ . - a", "y ~ b + a:b"),
        ("y ~ offset(z) + a - 1", "~ . + b", "y ~ a + b + offset(z) - 1"),
        ("y ~ offset(z) + a - 1", "~ b", "y ~ b"),
        ("y ~ a + b + offset(z)", "log(.) ~ .^2", "log(y) ~ a + b + a:b + offset(z)"),
        ("y ~ a", "~ . - a", "y ~ 1"),
    ],
)
def test_update_is_rs(old, change, new):
    assert str(Formula.read(old).update(change)) == new


@pytest.mark.parametrize(
    ("written", "printed"),
    [(".", "a + b"), (". + log(a)", "a + b + log(a)"), (".^2", "(a + b)^2"), (".-a", "(a + b) - a")],
)
def test_a_dot_prints_expanded(written, printed):
    assert str(Formula.read(f"log(y) ~ {written}", ["y", "a", "b"])) == f"log(y) ~ {printed}"


@pytest.mark.parametrize("term", ["(1 | g)", "(x1 | g)", "(0 + x1 || g)", "(1 | g/z)", "x1:(1|g)"])
def test_a_random_effect_is_refused_as_one(term):
    with pytest.raises(FormulaError, match="mixed model"):
        Formula.read(f"y ~ x2 + {term}")


def test_factors_after_a_bar_are_absorbed_and_stay_through_updates():
    formula = Formula.read("y ~ . + I(a | b) | firm + year^`the state` + firm", ["y", "a", "firm", "year", "the state"])
    assert formula.labels == ("a", "I(a | b)")
    assert formula.absorbed == ("firm", "interaction(year, `the state`)")
    assert Formula.read(str(formula)) == formula
    assert formula.update("~ a").absorbed == formula.with_terms([]).absorbed == formula.absorbed
    assert str(Formula.read("y ~ a | f").update("~ . | . + g")) == "y ~ a | f + g"
    assert str(Formula.read("y ~ a | f").update("~ . | 0")) == "y ~ a"


@pytest.mark.parametrize("after", ["", "f | z", "f * g", "f[x]", "f - g", "."])
def test_only_a_sum_of_factors_may_follow_a_bar(after):
    with pytest.raises(FormulaError, match="factors to absorb"):
        Formula.read(f"y ~ x | {after}")


def test_strata_are_no_terms_and_print_where_r_has_them():
    formula = Formula.read("y ~ . + strata(g)", ["y", "a", "g", "b"])
    assert (formula.labels, formula.strata) == (("a", "b"), ("strata(g)",))
    assert str(formula.update("~ . + a:b")) == "y ~ a + b + strata(g) + a:b"
    assert str(formula.with_terms([("a",), ("c",)])) == "y ~ a + strata(g) + c"
    assert formula.update("~ . - strata(g)").strata == ()
    assert Formula.read("y ~ a:strata(g)").strata == ("strata(g)",)


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    "terms",
    [
        "C(g, Treatment(reference='b')) * x1",
        "C(g, Sum) + center(x1) + standardize(x2)",
        "C(g, levels=['c', 'a', 'b']) + Q('x1') + np.log(z)",
        "bs(x1, df=5) + double(x2)",
        "cr(x1, df=4, constraints='center') + I(x2 * x3)",
        "np.where(x1 > 0, x2, 0) + I((x1 > 0) & (x2 < 0))",
        "I(x1 - x2.abs()) + g.str.upper()",
        "0 + g + g:x1",
    ],
)
def test_patsy_formulas_give_patsys_fit_and_predictions(data, terms):
    ours, theirs = lm(f"y ~ {terms}", data), smf.ols(f"y ~ {terms}", data).fit()
    pd.testing.assert_series_equal(ours.params, theirs.params, check_like=True)
    for model in (ours, ours.results):
        pd.testing.assert_series_equal(model.predict(data[5:15]), theirs.predict(data[5:15]))


@pytest.mark.parametrize(
    ("written", "column"),
    [
        ("I(count^2)", lambda d: d["count"].astype(float) ** 2),
        ("I(count**2)", lambda d: d["count"].astype(float) ** 2),
        ("logb(z, base = 3)", lambda d: np.log(d.z) / np.log(3)),
        ("scale(x1)", lambda d: (d.x1 - d.x1.mean()) / d.x1.std(ddof=1)),
        ("I(x1 > 0 & x2 < 0 | !(x3 < 1))", lambda d: (d.x1 > 0) & (d.x2 < 0) | (d.x3 >= 1)),
        ("I((x1 > 0) + (x2 > 0))", lambda d: (d.x1 > 0) * 1 + (d.x2 > 0)),
        ('I(g %in% c("a", "c"))', lambda d: d.g != "b"),
        ("ifelse(x1 > 0, count %% 7, 1L)", lambda d: np.where(d.x1 > 0, d["count"] % 7, 1)),
        ("I(x1 * 1e-3)", lambda d: d.x1 / 1000),
    ],
)
def test_rs_spellings(data, written, column):
    assert lm(f"y ~ {written}", data).params.tolist() == pytest.approx(
        lm("y ~ v", data.assign(v=column)).params.tolist()
    )


def test_a_comparison_with_a_missing_value_is_missing_unless_logic_settles_it(data):
    data.loc[:9, "x1"] = np.nan
    assert lm("y ~ I(x1 > 0)", data).nobs == 70
    assert lm("y ~ x2", data, subset="x1 > 0 | x2 > -99").nobs == 80
    assert lm("y ~ ifelse(is.na(x1), 0, x1 > 0)", data).nobs == 80


def test_a_transform_learns_from_all_complete_rows_and_keeps_its_state(data):
    data.loc[3, "x1"] = np.nan
    model = lm("y ~ poly(x1, 2) + center(x1):g + ns(x2, 3)", data, subset="x3 > -1")
    pd.testing.assert_series_equal(model.predict(data.loc[model.resid.index[:4]]), model.fittedvalues[:4])


def test_columns_and_functions_are_looked_up_apart(data):
    from math import log  # noqa: F401  (a namesake that cannot take a column)

    renamed = data.rename(columns={"x1": "C", "x2": "I", "z": "log", "x3": "Sepal.Length", "x4": "yield"})
    model = lm("y ~ C(g) + C + I(I^2) + log(log) + abs(Sepal.Length) + exp(yield)", renamed)
    assert model.deviance == pytest.approx(lm("y ~ g + x1 + I(x2^2) + x4 + abs(x3) + z", data).deviance)


def test_the_callers_names_are_captured_when_the_model_is_made(data):
    cut = 0
    model = lm("y ~ I(x1 > cut)", data)
    before = model.predict(data)
    cut = 1
    assert model.predict(data).equals(before)
    assert model.update("~ .").deviance == lm(f"y ~ I(x1 > {cut})", data).deviance


def test_the_response_is_arithmetic_and_is_dropped_from_the_right_side(data):
    assert lm("y/z ~ x1", data).deviance == lm("v ~ x1", data.assign(v=data.y / data.z)).deviance
    with pytest.warns(StepselWarning, match="right side"):
        assert lm("y ~ y + x1", data).terms == ["x1"]


def test_thousands_of_terms_work_with_the_recursion_limit_left_alone():
    limit, noise = sys.getrecursionlimit(), datasets.make_noise(30, 3000, seed=0)
    result = step(lm("y ~ 1", noise), " + ".join(noise.columns[1:]), steps=1, trace=False)
    assert result.terms == [noise.corr()["y"][1:].abs().idxmax()] and sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    ("written", "spot"),
    [("y ~ x1 + ", 9), ("y ~ (x1 + x2", 4), ("y ~ log(x1))", 11), ("y ~ x1^x2", 7), ("y ~ 2 * x1", 4), ("y ~ `x1", 4)],
)
def test_a_syntax_error_points_at_the_spot(data, written, spot):
    with pytest.raises(FormulaError) as caught:
        lm(written, data)
    assert str(caught.value).endswith(f"\n    {written}\n    {' ' * spot}^")


PIECES = (
    "y x1 x2 g z nope . 0 1 2 1e3 -1 + - * / : ^ ** %in% ~ ( ) ( ) [ ] , = > & ! ` ' \" 'a' "
    "I( log( C( Q( poly( ns( bs( scale( offset( factor( cbind( np. TRUE é \\"
)


@pytest.mark.filterwarnings("ignore::stepsel.StepselWarning")
@settings(max_examples=1500)
@given(
    st.sampled_from(["", "y ~ ", "y ~ x1 + "]),
    st.lists(st.sampled_from([*PIECES.split(), " "]), max_size=8).map("".join) | st.text(max_size=8),
)
def test_any_string_gives_a_model_or_a_stepsel_error(start, rest):
    try:
        model = lm(start + rest, FUZZED)
        refitted = lm(model.formula, FUZZED)
    except StepselError as error:
        assert str(error)
    else:
        assert refitted.params.equals(model.params)


FUZZED = simple(20).assign(z=lambda data: np.exp(data.x4))


def test_another_frame_is_aligned_by_its_index(data):
    other = data.sample(frac=1, random_state=0)  # noqa: F841
    np.testing.assert_allclose(lm("y ~ I(x2 * other.x1)", data).params, lm("y ~ I(x2 * x1)", data).params)


@pytest.mark.parametrize("call", ["x1.groupby(x2 > 0).expanding().mean()", "running(x1, x2 > 0)"])
def test_a_result_in_another_order_is_refused_until_it_is_put_back(data, call):
    def running(x, group):
        return x.groupby(group).expanding().mean()

    data = data.assign(plain=running(data["x1"], data["x2"] > 0).droplevel(0), group=data["x2"] > 0)
    with pytest.raises(FormulaError, match="another order"):
        lm(f"y ~ I({call})", data)
    put_back = "I(x1.groupby(group).expanding().mean().sort_index(level=-1))"
    np.testing.assert_allclose(lm(f"y ~ {put_back}", data).params, lm("y ~ plain", data).params)


def test_a_bound_may_be_an_iterator(data):
    result = step(lm("y ~ x1 + x4", data), {"lower": iter(["x4"])}, k=1e6, trace=False)
    assert result.terms == ["x4"]


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        ("c(-1, 0, 1)", "must be a matrix"),
        ("cbind(c(-1, NA, 1))", "must be finite"),
        ("base = 'b'", "a level's position"),
        ("base = 1.5", "a level's position"),
        ("cbind(c(-1, 0, 1), c(1, -2, 1)), 1", "how.many go with"),
    ],
)
def test_contrasts_that_cannot_be_used_are_refused(data, contrast, message):
    with pytest.raises(StepselError, match=message):
        lm(f"y ~ C(g, {contrast})", data.assign(g=np.resize(list("abc"), 80))).fittedvalues  # noqa: B018


@pytest.mark.parametrize("response", ["y.1", "log(y.1, base = 2)", "I(y.1.abs())"])
def test_the_dot_leaves_out_only_the_columns_that_the_response_reads(data, response):
    table = pd.DataFrame({"y": data["x1"], "y.1": data["z"], "base": data["x2"]})
    assert lm(f"{response} ~ .", table).terms == ["y", "base"]
    searched = step(lm(f"{response} ~ 1", table), "all", k=0, trace=False)
    assert set(searched.terms) == {"y", "base"}


def test_an_update_keeps_the_response_whole(data):
    updated = lm("y + x2 ~ x1", data).update("I(.^2) ~ .")
    np.testing.assert_allclose(updated.params, lm("y ~ x1", data.assign(y=(data["y"] + data["x2"]) ** 2)).params)
