"""Absorbed factors and terms with many levels, against fixest and against the same models with plain dummies."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import CASES, panel

from stepsel import (
    CrossValidation,
    DataError,
    FitWarning,
    PartialF,
    StepselError,
    add1,
    anova,
    average_models,
    best_model,
    bootstrap,
    cross_validate,
    drop1,
    glm,
    lm,
    permutation_test,
    step,
)
from stepsel.design import encoding
from stepsel.fitting import head_start, many_levels
from stepsel.linalg import groups
from stepsel.sources import designs

RECORDED = json.loads((Path(__file__).parent / "recorded" / "fixest.json").read_text())
DATA = panel(400, 20)
RESPONSES = {None: "y", "poisson": "count", "binomial": "event", "gamma": "cost", "gaussian": "cost"}


def fit(formula, data, family=None, link=None, **options):
    link = link or {"gamma": "log", "gaussian": "log"}.get(family)
    return lm(formula, data, **options) if family is None else glm(formula, data, family, link=link, **options)


def close(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100)


@pytest.mark.filterwarnings("ignore:The response event gives counts that are not whole")
@pytest.mark.parametrize(("case", "answer"), list(zip(CASES, RECORDED)))
def test_fits_agree_with_fixest(case, answer):
    model = fit(case["formula"], panel(), case["family"], weights=case["weights"], cluster=case["cluster"])
    assert model.nobs == answer["nobs"]
    close(model.params, answer["params"], 1e-5)
    close(model.deviance, answer["deviance"])
    close(model.fittedvalues[:3], answer["fitted"], 1e-5)
    close(model.bse, answer["bse"], 1e-5)
    if case["family"] is None:
        close(np.log(model.pvalues), np.log(answer["pvalues"]), 1e-5)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("absorbed", ["firm", "firm + year", "industry + year + firm + region"])
def test_every_number_is_that_of_the_fit_with_dummies(family, absorbed):
    left, right = RESPONSES[family], "x * kind + z + offset(w / 9)"
    options = {} if family == "binomial" else {"weights": "w"}
    model = fit(f"{left} ~ {right} | {absorbed}", DATA, family, **options)
    dummies = fit(f"{left} ~ {absorbed.replace('year', 'factor(year)')} + {right}", DATA, family, **options)
    names = model.params.index
    assert list(names) == ["x", "kind[T.b]", "kind[T.c]", "z", "x:kind[T.b]", "x:kind[T.c]"]
    close(model.conf_int(), dummies.conf_int().loc[names])
    close(model.glance(), dummies.glance())
    close(model.resid, dummies.resid, 1e-6)
    close(model.hatvalues, dummies.hatvalues, 1e-6)
    new = DATA.iloc[:40].assign(x=np.linspace(-2, 2, 40), year=2003)
    close(model.predict(new, interval="confidence"), dummies.predict(new, interval="confidence"), 1e-6)
    close(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))
    test = "F" if family is None else "Rao"
    close(drop1(model, test=test), drop1(dummies, test=test).loc[["<none>", "z", "x:kind"]], 1e-5)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_iterating_on_the_factors_gives_what_factorising_does(monkeypatch, family):
    formula = f"{RESPONSES[family]} ~ x + z | firm + year + region"
    expected = fit(formula, DATA, family).tidy()
    monkeypatch.setattr(groups, "MOST_FACTORISED", 0)
    model = fit(formula, DATA, family)
    pd.testing.assert_frame_equal(model.tidy(), expected, rtol=1e-6)
    with pytest.raises(DataError, match="Leverages and intervals allow 0 absorbed levels"):
        _ = model.hatvalues


@pytest.mark.parametrize(
    ("family", "criterion"),
    [(None, rule) for rule in ("aic", "bic", "cp", "adjr2", "press", PartialF(), CrossValidation(5, seed=1))]
    + [("poisson", "aic"), ("gamma", "aic"), ("binomial", PartialF()), ("poisson", CrossValidation(5, seed=1))],
)
def test_a_search_takes_the_path_of_forced_dummies(family, criterion):
    left, terms = RESPONSES[family], "x + z + kind + w + x:kind"
    options = {"criterion": criterion, "trace": False}
    start = fit(f"{left} ~ z | firm + year", DATA, family)
    found = step(start, f"~ {terms}", **options)
    forced = "firm + factor(year)"
    scope = {"lower": f"~ {forced}", "upper": f"~ {forced} + {terms}"}
    expected = step(fit(f"{left} ~ {forced} + z", DATA, family), scope, **options)
    assert found.model.formula.endswith("| firm + year")
    close(found.criterion_values, expected.criterion_values)
    close(found.params, expected.params[found.params.index])
    close(step(start, f"~ {terms}", engine="refit", **options).criterion_values, expected.criterion_values)


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("binomial", "logit"), ("binomial", "probit")])
def test_levels_whose_outcomes_never_vary_say_nothing_of_the_slopes(family, link):
    left = RESPONSES[family]
    is_idle = DATA.firm < "f0005"
    data = DATA.assign(**{left: DATA[left].where(~is_idle, 0)})
    model = fit(f"{left} ~ x + z | firm + year", data, family, link)
    expected = fit(f"{left} ~ x + z | firm + year", data[~is_idle], family, link)
    assert model.nobs == len(data)
    close(model.conf_int(), expected.conf_int(), 1e-6)
    close(model.deviance, expected.deviance, 1e-10)
    assert model.fittedvalues[is_idle].max() < 1e-9


@pytest.mark.parametrize("family", [None, "poisson"])
def test_huge_differences_between_levels_cost_no_digits(family):
    level = DATA.firm.str[1:].astype(int)
    formula = f"{RESPONSES[family]} ~ x + z | firm"
    moved = DATA.assign(x=DATA.x + 1e4 * level, z=(DATA.z + 1e6) * 1e120, y=DATA.y - 1e5 * level)
    close(fit(formula, moved, family).tvalues, fit(formula, DATA, family).tvalues, 1e-8)


def test_what_the_factors_explain_is_aliased_and_cannot_be_predicted_elsewhere():
    data = DATA.assign(size=DATA.groupby("firm").w.transform("mean"))
    model = lm("y ~ size + x + industry | firm", data)
    assert list(model.params.dropna().index) == ["x"]
    close(model.predict(data), lm("y ~ x | firm", data).fittedvalues)
    with pytest.warns(FitWarning, match="arbitrary"):
        model.predict(data.assign(size=0.1))
    with pytest.warns(FitWarning, match="arbitrary"):
        lm("y ~ x | firm + industry", data).predict(data.assign(industry="i0000"))


def test_missing_and_unseen_levels():
    data = DATA.assign(year=DATA.year.where(DATA.index > 4))
    model = lm("y ~ . - count - event - cost - industry | firm + year", data)
    assert model.nobs == len(data) - 5
    assert model.predict(data).isna().sum() == 5
    assert len(model.predict(data.iloc[:0])) == 0
    with pytest.raises(DataError, match="year has the level 1999"):
        model.predict(data.assign(year=1999))
    with pytest.raises(DataError, match="year has numbers too long to be told apart"):
        lm("y ~ x | year", DATA.assign(year=DATA.year + 10**17))


@pytest.mark.parametrize("family", [None, "poisson"])
def test_a_model_may_have_only_absorbed_factors(family):
    left = RESPONSES[family]
    model = fit(f"{left} ~ 1 | firm:kind", DATA.assign(count=DATA["count"] + 1), family)
    assert model.params.empty
    close(model.fittedvalues, DATA.groupby(["firm", "kind"])[left].transform("mean") + (family is not None))
    assert "No Coefficients" in str(model.summary())


def test_what_needs_every_column_says_so():
    with pytest.raises(StepselError, match="the absorbed firm has none"):
        _ = lm("y ~ x | firm", DATA).results
    with pytest.raises(StepselError, match="include the constant"):
        lm("y ~ 0 + x | firm", DATA)


def everything(model):
    new = DATA.iloc[:30].assign(x=1.0, size=lambda data: SIZES[data.index])
    centred = model.spec.fit.centre, model.spec.fit.levels
    numbers = [model.params, model.bse, model.hatvalues, model.glance(), model.predict(new, interval="confidence")]
    return np.concatenate([np.ravel(part) for part in (*numbers, model.spec.estimate.matrix, *centred)])


SIZES = DATA.groupby("firm").w.transform("mean")


@pytest.mark.parametrize("way", ["absorbed", "coded"])
@pytest.mark.parametrize("family", [None, "poisson", "gamma"])
@pytest.mark.parametrize(
    "right",
    [
        "firm",
        "x + firm + kind * z",
        "0 + x + firm + kind",
        "0 + kind + firm",
        "size + industry + firm + x + I(2 * x) + I(0 * x + 1.1)",
        "firm + size + industry",
        "0 + size + firm + I(size + z)",
        "I(z + 2000) + I((z + 2000)^2) + relevel(firm, 'f0007')",
        "firm * z",
    ],
)
def test_a_term_with_many_levels_has_the_coefficients_of_its_dummies(monkeypatch, right, family, way):
    arguments = f"{RESPONSES[family]} ~ {right}", DATA.assign(size=SIZES), family
    expected = everything(fit(*arguments, weights="w"))
    monkeypatch.setattr(designs, "_LEAST_CELLS", 1)
    monkeypatch.setattr(designs, "_PIECE_CELLS", 1)
    if way == "absorbed":
        monkeypatch.setattr(many_levels, "MANY_LEVELS", 20)
    close(everything(fit(*arguments, weights="w")), expected, 1e-5 if "2000" in right else 1e-6)


@pytest.mark.parametrize(
    ("family", "criterion"),
    [(None, rule) for rule in ("aic", "cp", "press", PartialF())] + [("poisson", "bic"), ("gamma", PartialF())],
)
def test_terms_with_many_levels_enter_and_leave(monkeypatch, family, criterion):
    def search():
        start = fit(f"{RESPONSES[family]} ~ region + z + industry", DATA, family)
        scope = "~ region + z + industry + x + firm + kind"
        result = step(start, scope, criterion=criterion, trace=False)
        return str(result.trace), str(add1(start, scope)), str(anova(result.model))

    expected = search()
    assert "- region" in expected[0]
    monkeypatch.setattr(many_levels, "MANY_LEVELS", 10)
    assert search() == expected


def test_effects_are_the_coefficients_of_the_dummies():
    effects = glm("count ~ x | firm + year", DATA, "poisson").absorbed_effects
    params = glm("count ~ 0 + firm + factor(year) + x", DATA, "poisson").params
    close(effects["firm"], params[:20])
    close(effects["year"].loc[2001:], params[20:-1])


def test_printouts_fold_hundreds_of_dummies_and_name_what_is_absorbed():
    model = lm("y ~ x + firm | year", panel(600, 150))
    for text in (str(model), str(model.summary())):
        assert "firm: 149 coefficients are not shown" in text
        assert "Absorbed: year (8 levels)" in text
        assert "firm[" not in text
    assert len(model.summary().coefficients) == 150


@pytest.mark.parametrize("family", [None, "poisson"])
def test_exact_search_and_tables_are_those_of_forced_dummies(family):
    left = RESPONSES[family]
    model = fit(f"{left} ~ x + z + kind + w | firm", DATA, family)
    dummies = fit(f"{left} ~ firm + x + z + kind + w", DATA, family)
    assert ["firm", *best_model(model).terms] == best_model(dummies, {"lower": "~ firm"}).terms
    close(best_model(model).search.value, best_model(dummies, {"lower": "~ firm"}).search.value)
    for kind in (1, 2, 3):
        close(anova(model, type=kind).loc[model.terms], anova(dummies, type=kind).loc[model.terms], 1e-6)
    assert "(Intercept)" not in anova(model, type=3).index


@pytest.mark.parametrize("is_rare", [False, True])
def test_a_head_start_changes_no_number(monkeypatch, is_rare):
    data = panel(6000, 12)
    if is_rare:  # the thinned rows lack this level
        data.loc[1:4, ["kind", "event"]] = [["d", 0], ["d", 1]] * 2
    expected = glm("event ~ x + z + kind + firm", data, "binomial")
    monkeypatch.setattr(head_start, "_LEAST_ROWS", 0)
    monkeypatch.setattr(head_start, "_LEAST_ROWS_PER_COLUMN", 0)
    model = glm("event ~ x + z + kind + firm", data, "binomial")
    close(model.conf_int(), expected.conf_int(), 1e-6)
    assert is_rare or model.spec.fit.iterations < expected.spec.fit.iterations


def wide_frame(rows, **levels):
    rng = np.random.default_rng(0)
    factors = {name: pd.Categorical(rng.permutation(rows) % count) for name, count in levels.items()}
    return pd.DataFrame({**factors, "x": rng.normal(size=rows), "y": rng.poisson(30, rows)})


def test_memory_follows_the_rows_and_not_the_levels():
    def job(data):
        model = step(lm("y ~ x + g", data), "~ x + g + h", k=0.1, direction="forward", steps=0, trace=False).model
        coded = glm("y ~ x + h", data, "poisson")
        return model.bse, str(model.summary()), model.predict(data, interval="confidence"), coded.predict(data)

    job(wide_frame(12_000, g=600, h=200))  # imports
    data = wide_frame(60_000, g=20_000, h=200)
    tracemalloc.start()
    job(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60_000 * 20_000 / 50


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: lm("y ~ g + h", data).params, "factorisation of 5,999 columns; the limit is 5,000"),
        (lambda data: lm("y ~ C(g, Sum)", data).params, "6,000 levels; the limit is 5,000 for a matrix of contrasts"),
        (lambda data: lm("y ~ g", data).spec.estimate.matrix, "covariance of 6,000 coefficients; the limit is 5,000"),
        (lambda data: lm("y ~ k | id", data).params, "more than 100,000,000 means"),
    ],
)
def test_a_job_past_a_limit_is_refused(call, message):
    with pytest.raises(DataError, match=message):
        call(wide_frame(60_000, g=6000, h=6000, k=4000, id=30_000))


@pytest.mark.parametrize("family", [None, "poisson"])
def test_cross_validation_is_that_of_plain_dummies(monkeypatch, family):
    def validated(right):
        return str(cross_validate(fit(f"{RESPONSES[family]} ~ {right}", DATA, family), folds=5, seed=1)).split("\n")[1:]

    expected = validated("x + firm")
    assert validated("x | firm") == expected
    monkeypatch.setattr(many_levels, "MANY_LEVELS", 10)
    monkeypatch.setattr(encoding, "MAX_COLUMNS", 10)
    assert validated("x + firm") == expected


@pytest.mark.parametrize("family", [None, "poisson"])
def test_resampling_and_averaging_are_those_of_forced_dummies(monkeypatch, family):
    def numbers(right, scope=None):
        model = fit(f"{RESPONSES[family]} ~ {right}", DATA, family)
        result = step(model, scope, trace=False)
        permuted = permutation_test(result, n=5, seed=1, progress=False)
        tables = permuted.null, bootstrap(result, n=3, seed=1, progress=False).optimism
        predicted = average_models(model, scope).predict(DATA.head())
        return np.concatenate([*map(np.ravel, tables), predicted, ["approximate" in str(permuted)]])

    with monkeypatch.context() as patch:
        patch.setattr(many_levels, "MANY_LEVELS", 5)
        eliminated = numbers("industry + x + z + w", {"lower": "~ industry"})
    expected = numbers("industry + x + z + w", {"lower": "~ industry"})
    close(eliminated, expected, 1e-5)
    close(numbers("x + z + w | industry"), expected, 1e-5)
