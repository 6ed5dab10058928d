"""A family that is written by the steps in docs/architecture.md gets what that page promises."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import stepsel
from stepsel.fitting.likelihood import Evaluation, Likelihood
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.prediction import linear_predictor, new_rows
from stepsel.public.accepting import specify

TERMS = ["a", "b", "c", "g"]
SUBSETS = [list(terms) for size in range(5) for terms in combinations(TERMS, size)]
TWIN = sm.families.NegativeBinomial(alpha=1)


class GeometricLikelihood(Likelihood):
    def __init__(self, sample):
        self.y = sample.y

    def start(self):
        return np.log([self.y.mean()]), np.empty(0)

    def evaluate(self, predictors, extras, rows):
        y = self.y[rows]
        deviance = 2 * ((y + 1) * np.logaddexp(0, predictors) - y * predictors).sum(axis=(1, 2))
        return Evaluation(deviance, y - (y + 1) / (1 + np.exp(-predictors)))

    def curvatures(self, predictors, extras, rows):
        return (self.y[rows] + 1) / (2 + 2 * np.cosh(predictors))


class GeometricModel(stepsel.Model):
    _function = "geometric"

    def predict(self, newdata=None):
        return np.exp(linear_predictor(self.spec, new_rows(self.spec, newdata))[0])


class Geometric(LikelihoodFamily):
    name = "a geometric model"
    model_class = GeometricModel

    def likelihood(self, sample):
        return GeometricLikelihood(sample)

    def check_response(self, source, label):
        if (source.rows().y < 0).any():
            raise stepsel.DataError(f"{label} must be counts.")

    def twin(self, sample, exog, start=None, **options):
        return sm.GLM(self.endog(sample.y, exog), exog, TWIN).fit(start, **options)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=300), "b": rng.lognormal(size=300), "c": rng.normal(size=300)})
    data["g"] = rng.choice(["p", "q", "r"], 300)
    return data.assign(y=rng.geometric(1 / (1 + np.exp(0.7 * data.a + (data.g == "q")))) - 1)


@pytest.fixture(scope="module")
def model(data):
    return GeometricModel(specify("y ~ a + b + c + g", data, Geometric()))


def refit(data, terms):
    return smf.glm(f"y ~ {' + '.join(terms) or 1}", data, family=TWIN).fit(method="newton", tol=1e-12)


@pytest.mark.parametrize("search", [lambda model: stepsel.step(model, trace=False), stepsel.best_model])
def test_it_is_searched(data, model, search):
    best = min(SUBSETS, key=lambda terms: refit(data, terms).aic)
    result = search(model)
    expected = refit(data, best)
    assert result.terms == best != TERMS
    assert_allclose(result.params, expected.params[result.params.index], rtol=1e-6)
    assert_allclose(result.bse, expected.bse[result.params.index], rtol=1e-6)
    assert_allclose(result.predict(data.head()), expected.predict(data.head()), rtol=1e-6)


def test_its_terms_are_tested(data, model):
    smaller = [refit(data, [other for other in TERMS if other != term]).llf for term in TERMS]
    expected = 2 * (refit(data, TERMS).llf - np.array(smaller))
    assert_allclose(stepsel.drop1(model, test="Chisq")["LRT"][TERMS], expected, rtol=1e-5)


def test_it_is_averaged(data, model):
    aics = np.array([refit(data, terms).aic for terms in SUBSETS])
    weights = np.exp((aics.min() - aics) / 2)
    expected = [weights[[term in terms for terms in SUBSETS]].sum() / weights.sum() for term in TERMS]
    assert_allclose(stepsel.average_models(model).importance[TERMS], expected, rtol=1e-5)


def test_its_lasso_ends_at_the_ordinary_fit(data, model):
    end = stepsel.lasso(model, lambdas=[0.1, 1e-9], criterion="aic").path.iloc[-1]
    assert_allclose(end, refit(data, TERMS).params[end.index], atol=1e-5)


def test_its_inflation_is_that_of_its_covariance(data, model):
    covariance = refit(data, TERMS).cov_params().drop(index="Intercept", columns="Intercept")
    expected = covariance["a"]["a"] * np.linalg.inv(covariance)[(at := covariance.columns.get_loc("a")), at]
    assert stepsel.vif(model)["GVIF"]["a"] == pytest.approx(expected)


def test_its_profile_limit_costs_the_critical_deviance(data, model):
    limit = model.conf_int(method="profile")["upper"]["a"]
    held = smf.glm("y ~ b + c + g", data, family=TWIN, offset=limit * data.a).fit()
    assert 2 * (refit(data, TERMS).llf - held.llf) == pytest.approx(3.841459, rel=1e-4)


def test_it_prints(model):
    assert "geometric(formula = y ~ a + b + c + g)" in str(model.summary())


@pytest.mark.parametrize(
    "left_out",
    [
        lambda model, _: stepsel.performance(model),
        lambda model, _: stepsel.permutation_test(stepsel.step(model, trace=False), n=3),
        lambda model, folder: model.save(folder / "model.json"),
    ],
)
def test_what_it_leaves_out_is_refused_by_name(model, left_out, tmp_path):
    with pytest.raises(stepsel.StepselError, match="a geometric model"):
        left_out(model, tmp_path)
