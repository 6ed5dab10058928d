"""One model, written in two ways, gives one answer."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import stepsel
from stepsel import CrossValidation, DataError, FitWarning, choose_size, glm, lm, multinom, polr, step


def small_firms(firms, rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(firm=rng.integers(0, firms, rows))
    signal = rng.normal(size=firms)[data.firm] / 2 + data.a + data.b / 2
    data["won"] = (rng.logistic(size=rows) < signal) * 1
    data["count"] = rng.poisson(np.exp(signal / 2 - 0.5))
    data["grade"] = np.digitize(signal + rng.logistic(size=rows), [-1, 1])
    data["fold"] = np.arange(rows) % 3
    data["w"] = np.where(data.b > 0.5, 9, 1)
    return data


@pytest.mark.filterwarnings("ignore::stepsel.FitWarning")
@pytest.mark.parametrize(("response", "family"), [("won", "binomial"), ("count", "poisson")])
def test_effects_that_run_off_in_a_fold_do_not_choose_the_model(response, family):
    data = small_firms(60, 420)
    criterion = CrossValidation("fold")
    absorbed = step(glm(f"{response} ~ a + b + c + d | firm", data, family), criterion=criterion, trace=False)
    dummies = glm(f"{response} ~ factor(firm) + a + b + c + d", data, family)
    forced = step(dummies, {"lower": "~ factor(firm)"}, criterion=criterion, trace=False)
    assert {"a", "b"} <= set(absorbed.terms)
    np.testing.assert_allclose(absorbed.anova["CV"], forced.anova["CV"], rtol=0.01)
    assert absorbed.anova["CV"].max() < 2 * absorbed.model.null_deviance
    assert "a" in choose_size(absorbed, folds="fold", rule="min").terms
    assert stepsel.cross_validate(absorbed.model, folds="fold").troubles.doubtful == 3


def test_matched_pairs_leave_no_row_to_hold_out():
    data = small_firms(5, 60).assign(firm=np.arange(60) // 2, won=np.arange(60) % 2)
    with pytest.raises(DataError, match="No row can be held out"):
        step(glm("won ~ a | firm", data, "binomial"), criterion=CrossValidation("fold"), trace=False)


def test_a_class_in_one_fold_does_not_choose_the_size():
    data = small_firms(5, 150)
    data.loc[0, "grade"] = 3
    with warnings.catch_warnings(action="ignore"):
        result = step(polr("grade ~ a + b", data), criterion=CrossValidation("fold"), trace=False)
        errors = choose_size(result, folds="fold").table["error"]
    assert errors[2] == pytest.approx(result.anova["CV"].iloc[0] / 149)


def test_levels_without_counts_are_separated_however_many_levels_there_are():
    with pytest.warns(FitWarning, match="separated"):
        glm("count ~ a + b + factor(firm)", small_firms(520, 3000), "poisson")


def test_a_negative_binomials_null_deviance_has_no_absorbed_factors():
    data = small_firms(6, 300)
    data["count"] *= 3
    absorbed = glm("count ~ a | firm", data, "negative_binomial")
    dummies = glm("count ~ a + factor(firm)", data, "negative_binomial")
    assert absorbed.null_deviance == pytest.approx(dummies.null_deviance)


def test_an_absorbed_number_is_a_factor_in_effects():
    data = small_firms(7, 100)
    absorbed, dummies = lm("count ~ a | firm", data), lm("count ~ a + factor(firm)", data)
    for name in ("a", "firm"):
        assert_frame_equal(absorbed.effect(name), dummies.effect(name))


@pytest.mark.parametrize("fit", [polr, multinom])
def test_a_table_of_counts_is_described_as_its_cases_are(fit):
    data = small_firms(5, 90).assign(side=lambda rows: np.where(rows.b > 0.5, "few", "many"))
    counted = fit("grade ~ a + b + side", data, weights="w")
    written_out = fit("grade ~ a + b + side", data.loc[data.index.repeat(data.w)])
    assert_frame_equal(counted.effect("a"), written_out.effect("a"))
    assert str(stepsel.regression_table(counted, per="sd")) == str(stepsel.regression_table(written_out, per="sd"))
    pooled = fit("grade ~ a + b", stepsel.Imputations([data, data.assign(b=data.b + data.c / 9)]), weights="w")
    for other in (pooled, stepsel.lasso(counted, lambdas=[0.01])):
        assert str(data.w.sum()) in stepsel.regression_table(other).loc["Observations"].to_numpy()


def test_weights_with_a_mean_of_one_are_not_counts():
    data = small_firms(2, 40).assign(w=np.repeat([0.5, 1.5], 20), side=np.repeat(["left", "right"], 20))
    table = stepsel.univariable_table(lm("a ~ side", data, weights="w"))
    assert table.loc["side"][("", "n")].tolist()[-2:] == ["20", "20"]


def test_quantiles_are_the_fits_even_if_they_are_as_many_as_the_rows():
    data = small_firms(2, 5)
    model = lm("b ~ cut(a, quantile(a), include.lowest = TRUE)", data)
    pd.testing.assert_series_equal(model.predict(data[:2]), model.fittedvalues[:2])


def test_a_shift_changes_no_condition_index_of_a_cox_model():
    data = small_firms(2, 80)
    plain, shifted = (stepsel.coxph("Surv(exp(c), won) ~ a + b", rows) for rows in (data, data.assign(a=data.a + 100)))
    assert_frame_equal(stepsel.condition_indices(plain).table, stepsel.condition_indices(shifted).table)


def test_numbers_beyond_floating_point_are_refused_by_name():
    data = small_firms(2, 20)
    with pytest.raises(DataError, match="weights are too large"):
        lm("a ~ b", data, weights="w * 1e307")
    with pytest.raises(DataError, match="b holds a number that is out of"):
        lm("a ~ b", data.assign(b=pd.Series([10**400, *range(19)], dtype=object)))
