import json

import numpy as np
import pandas as pd
import pytest
from lasso_cases import CASES, COLUMNS, LAMBDAS, RECORDED, frame
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit

import stepsel
from stepsel import CrossValidation, StepselError, lasso

RIGHT = " + ".join(COLUMNS)


def graded():
    data = frame()
    return data.assign(grade=pd.qcut(data.y, 4, labels=list("ABCD")), spread=data["count"] * (1 + data.index % 3))


MODELS = {
    "cox": lambda data: stepsel.coxph("Surv(time, won) ~ x1 + x2 * g + strata(w)", data),
    "ordinal": lambda data: stepsel.polr("grade ~ x1 + x3 + x4 * g", data),
    "multinomial": lambda data: stepsel.multinom("grade ~ x1 * x4 + x3", data),
    "negative binomial": lambda data: stepsel.glm("spread ~ x1 + x3 + g", data, "negative_binomial"),
    "quasi": lambda data: stepsel.glm("spread ~ x1 + x3 + g", data, "quasipoisson"),
}


@pytest.mark.parametrize("name", CASES)
def test_single_columns_give_glmnets_path_and_errors(name):
    function, left, options, alpha, _ = CASES[name]
    expected = json.loads(RECORDED.read_text())[name]
    model = getattr(stepsel, function)(f"{left} {RIGHT}", frame(), **options)
    result = lasso(model, alpha=alpha, lambdas=LAMBDAS, criterion=CrossValidation("fold"))
    assert np.allclose(result.path, expected["path"], rtol=0, atol=2e-5)
    if function != "coxph":
        assert np.allclose(result.cv[["error", "se"]].T, [expected["error"], expected["se"]], rtol=1e-5)
    elif options.get("ties") == "breslow":  # glmnet measures from the saturated model, which shifts every λ alike
        assert np.allclose(np.diff(result.cv["error"]), np.diff(expected["error"]), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_the_path_runs_from_the_null_model_to_the_ordinary_fit(name):
    data = graded()
    model = MODELS[name](data)
    result = lasso(model, criterion=CrossValidation(3))
    assert np.isfinite(result.cv).all(axis=None)
    assert result.at(result.path.index[0]).deviance == pytest.approx(model.spec.null_deviance)
    end = result.at(0)
    assert np.allclose(end.params, model.params, atol=1e-4)
    assert np.allclose(end.predict(data), model.predict(data), rtol=1e-3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("options", [{"adaptive": True}, {"relaxed": True}, {"alpha": 0}])
def test_every_variant_predicts_better_than_the_null_model(name, options):
    model = MODELS[name](graded())
    assert lasso(model, criterion="aic", **options).deviance < model.spec.null_deviance


def test_a_multinomial_lasso_ignores_which_class_is_first():
    data = graded()
    other = data.assign(grade=pd.Categorical(data.grade, list("CADB")))
    one, two = (lasso(MODELS["multinomial"](rows), rule="min") for rows in (data, other))
    assert one.terms
    assert np.allclose(one.predict(), two.predict()[list("ABCD")], atol=1e-6)


def test_an_ordinal_lasso_is_at_the_optimum_of_its_likelihood():
    data = graded()
    params = lasso(stepsel.polr(f"grade ~ {RIGHT}", data), lambdas=0.05).params.to_numpy()

    def loss(values):
        cuts, codes = np.r_[-np.inf, values[4:], np.inf], data.grade.cat.codes.to_numpy()
        predictor = data[COLUMNS].to_numpy() @ values[:4]
        return -np.log(expit(cuts[codes + 1] - predictor) - expit(cuts[codes] - predictor)).mean()

    pulls = -approx_fprime(params, loss) / np.r_[data[COLUMNS].std(ddof=0), 1, 1, 1] / 0.05
    is_in = params[:4] != 0
    assert 0 < is_in.sum() < 4
    assert np.allclose(pulls[:4][is_in], np.sign(params[:4][is_in]), atol=1e-3)
    assert np.all(np.abs(pulls[:4][~is_in]) < 1)
    assert np.allclose(pulls[4:], 0, atol=1e-3)


def test_a_negative_binomial_lasso_estimates_theta_at_each_lambda():
    data = graded()
    result = lasso(MODELS["negative binomial"](data), lambdas=0.1)
    mean = result.predict()
    thetas = np.geomspace(0.5, 20, 2000)[:, None]
    best = stats.nbinom.logpmf(data.spread, thetas, thetas / (thetas + mean.to_numpy())).sum(axis=1).max()
    assert result.deviance == pytest.approx(-2 * best, rel=1e-7)


@pytest.mark.filterwarnings("ignore:.*not overdispersed")
def test_a_negative_binomial_path_goes_on_where_theta_is_infinite():
    text = f"count ~ {RIGHT} + g + offset(log(exposure))"
    data = frame().assign(count=lambda rows: np.round(rows.exposure * np.exp(1 + rows.x1 / 2)))
    free, poisson = (lasso(stepsel.glm(text, data, family)) for family in ("negative_binomial", "poisson"))
    assert np.isfinite(free.cv).all(axis=None)
    assert np.allclose(free.at(0.05).params, poisson.at(0.05).params, atol=1e-5)


def test_a_path_that_meets_the_limit_of_a_link_ends_with_a_warning():
    with pytest.warns(stepsel.FitWarning) as caught:
        result = lasso(stepsel.glm("won ~ 1", frame(), "binomial", link="log"), COLUMNS)
    assert any("the path ends before it" in str(one.message) for one in caught)
    assert 0 < result.at(result.path.index[-1]).predict().max() <= 1


def test_a_cox_lasso_gives_survival_curves_from_its_own_coefficients():
    data = frame()
    result = lasso(stepsel.coxph(f"Surv(time, won) ~ {RIGHT}", data, ties="breslow"), lambdas=0.05)
    risks = np.exp(data[COLUMNS] @ result.params)
    hazard = sum(1 / risks[data.time >= time].sum() for time in data.time[(data.won == 1) & (data.time <= 8)])
    assert np.allclose(result.predict(data, type="survival", times=[8]).iloc[:, 0], np.exp(-hazard * risks))


def test_absorbed_factors_are_refused():
    with pytest.raises(StepselError, match="absorbed factors"):
        lasso(stepsel.lm("y ~ x1 + x2 | g", frame()), criterion="bic")
